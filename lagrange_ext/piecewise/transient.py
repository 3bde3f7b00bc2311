"""Solves an initial-value problem by marches with ever smaller local tolerances.

The error estimate is the distance between two marches, of which the second has higher degrees and
a smaller local tolerance. It takes its cells and its guesses from the first, but each slab starts
from its own last one. So the estimate includes all that a slab passes on to the next.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from lagrange_ext.analysis.preflight import needs_observations
from lagrange_ext.approximation.protocols import Iterate
from lagrange_ext.cells.iterate import PiecewiseIterate
from lagrange_ext.cells.legendre import Degrees
from lagrange_ext.discretization.context import Context
from lagrange_ext.discretization.probes import Probes
from lagrange_ext.discretization.stages import may_use_stages
from lagrange_ext.estimation.goodness_of_fit import measure_misfit
from lagrange_ext.estimation.growth import estimate_hidden_growth, has_free_end
from lagrange_ext.initialization.resume_state import ResumeState, add_prefix, select_prefix
from lagrange_ext.piecewise.degrees import choose_degrees, raise_degrees
from lagrange_ext.piecewise.failures import RoundingStall
from lagrange_ext.piecewise.marching import Marcher, StoredSlab, create_slabs
from lagrange_ext.piecewise.tracker import TOL_MARGIN, Level, Tracker

logger = logging.getLogger(__name__)

# For an ODE, where digits cost little; for a PDE; for one of first order that stages solve, whose
# local errors in time are not passed on; and for such a one in a plane, where digits cost most.
FIRST_FRACTIONS = 1e-3, 0.1, 0.5, 0.5  # of tol, for the first local tolerance
SAFETY_FRACTION = 0.3  # of tol, that a repeated march aims at
TOLERANCE_RATIOS = 20, 20, 8, 5  # between two marches that are compared
MIN_TOLERANCE, MAX_TOLERANCES = 2e-13, (1e-4, 1e-4, 2e-3)  # of the first; by the coordinates
# See `Marcher`; for an ODE and a PDE. A solution that can grow again gets the last.
DECAY_FLOORS, MIN_DECAY_FLOOR = (1e-20, 1e-6), 1e-140
REUSE_MARGIN = 3  # the finished second march is often more accurate than its tolerance implies
STATE_PREFIXES = "coarse.", "fine."


def can_march(context: Context, generic: Iterate) -> bool:
    """Whether the solution at any time depends on earlier times alone.

    Args:
        generic: A random function.
    """
    problem, domain = context.problem, context.problem.domain
    if not (context.orders[:, -1].any() and has_free_end(problem, generic)):
        return False
    if domain.dim - 1 in context.periodic or problem.variables.size:
        return False
    if needs_observations(problem, generic):
        return False
    return all(
        block.is_observed
        or (block.is_gauge and block.group_count > 1)
        or (
            domain.dim > 1 and (block.is_periodic or (block.is_boundary and len(block.points) == 1))
        )
        or (block.points[..., -1] == domain.lower[-1]).all()
        for block in problem.conditions
    )


def get_local_tolerance(context: Context, tol: float) -> float:
    """That of a first march, whose error should be within `tol`."""
    return max(FIRST_FRACTIONS[_get_kind(context)] * tol, MIN_TOLERANCE)


def get_tolerance_ratio(context: Context) -> float:
    return TOLERANCE_RATIOS[_get_kind(context)]


def may_hide_growth(context: Context, marcher: Marcher) -> bool:
    """Below the floor two marches lose the solution, and neither would follow its return."""
    return (
        marcher.has_reached_floor
        and estimate_hidden_growth(context.problem, marcher.get_level().iterate) > 0
    )


def _get_kind(context: Context) -> int:
    dim = context.problem.domain.dim
    is_damped = may_use_stages(context) and context.orders[:, -1].max() == 1
    return dim if is_damped else min(dim - 1, 1)


def _pack_marchers(*marchers: Marcher) -> ResumeState:
    state: ResumeState = {}
    for prefix, marcher in zip(STATE_PREFIXES, marchers, strict=True):
        state |= add_prefix(prefix, marcher.pack()) if marcher.slabs else {}
    return state


class TransientLoop:
    """`start` is the first slab's initial guess."""

    def __init__(
        self, context: Context, tracker: Tracker, probes: Probes, start: PiecewiseIterate
    ) -> None:
        self._context, self._tracker, self._probes, self._start = context, tracker, probes, start
        self._problem = context.problem
        self._decay_floor = DECAY_FLOORS[self._problem.domain.dim > 1]

    def run(self, earlier: PiecewiseIterate | None, state: ResumeState) -> None:
        """Return once the tracker has converged, or raise a `SolverFailure`.

        Args:
            earlier: The solution of a similar march, whose slabs both marches then begin with.
            state: Of an unfinished run to continue; or empty.
        """
        tol, plan = self._tracker.tol, self._create_plan(earlier)
        tolerance = min(
            get_local_tolerance(self._context, tol), MAX_TOLERANCES[self._problem.domain.dim - 1]
        )
        coarse, resumed = (self._resume_marcher(state, prefix) for prefix in STATE_PREFIXES)
        degrees = choose_degrees(self._context, tol, True)
        coarse = coarse or self._create_marcher(degrees, tolerance, plan)
        while True:
            fine = resumed or self._create_marcher(
                raise_degrees(coarse.degrees),
                coarse.tolerance / get_tolerance_ratio(self._context),
                coarse.slabs,
            )
            resumed = None
            error = self._compare_marches(coarse, fine)
            if self._decay_floor > MIN_DECAY_FLOOR and may_hide_growth(self._context, fine):
                self._tracker.discard_best()
                self._decay_floor = MIN_DECAY_FLOOR
                coarse = self._create_marcher(coarse.degrees, coarse.tolerance)
                continue
            if self._tracker.is_converged:
                return
            if coarse.tolerance < 2 * MIN_TOLERANCE:
                raise RoundingStall
            sufficient = coarse.tolerance * tol / (TOL_MARGIN * error)
            is_sufficient = MIN_TOLERANCE <= fine.tolerance < REUSE_MARGIN * sufficient
            tolerance = max(SAFETY_FRACTION * min(sufficient, coarse.tolerance), MIN_TOLERANCE)
            coarse = fine if is_sufficient else self._create_marcher(fine.degrees, tolerance)

    def _create_marcher(
        self, degrees: Degrees, tolerance: float, plan: Sequence[StoredSlab] = ()
    ) -> Marcher:
        logger.info("March with degrees %s at the local tolerance %.1e", degrees, tolerance)
        return Marcher(
            self._context, self._probes, self._start, degrees, tolerance, self._decay_floor, plan
        )

    def _create_plan(self, earlier: PiecewiseIterate | None) -> list[StoredSlab]:
        """Empty unless `earlier` was marched, and has a slab begin at each breakpoint."""
        if earlier is None:
            return []
        starts, stops = earlier.partition.lower[:, -1], earlier.partition.upper[:, -1]
        is_marched = ((np.diff(starts) == 0) & (np.diff(stops) == 0)) | (starts[1:] == stops[:-1])
        if is_marched.all() and np.isin(self._context.interfaces.breakpoints[-1], stops).all():
            return create_slabs(self._context, earlier)
        return []

    def _resume_marcher(self, state: ResumeState, prefix: str) -> Marcher | None:
        if not (part := select_prefix(prefix, state)):
            return None
        marcher = Marcher.unpack(part, self._context, self._probes, self._start)
        logger.info("Resume a march with degrees %s at %g", marcher.degrees, marcher.time)
        self._decay_floor = marcher.decay_floor
        return marcher

    def _compare_marches(self, coarse: Marcher, fine: Marcher) -> float:
        """Advance whichever is behind, so that a run that is cut short has an estimate too."""
        tracker, error = self._tracker, np.inf
        tracker.get_latest = coarse.get_level
        tracker.get_state = partial(_pack_marchers, coarse, fine)
        try:
            if not coarse.slabs:
                tracker.record_step(coarse.add_slab())
            while not (coarse.is_finished and fine.is_finished):
                tracker.record_step((coarse if coarse.time <= fine.time else fine).add_slab())
        finally:
            end = min(coarse.time, fine.time)
            if end > self._problem.domain.lower[-1]:
                levels = [self._get_level(marcher, end) for marcher in (coarse, fine)]
                estimate = tracker.compare_levels(*levels)
                tracker.submit(levels[0], estimate, is_verified=True)
                error = estimate.min_certifiable_tol
        return error

    def _get_level(self, marcher: Marcher, end: float) -> Level:
        problem, level, misfits = self._problem, marcher.get_level(end), []
        for block in problem.observed_blocks if level.end == np.inf else ():
            rows = problem.create_evaluator(block, block.points).linearize(level.iterate)
            misfits.append(measure_misfit(block, rows.residual.numpy(force=True), problem.domain))
        return replace(level, misfits=misfits)
