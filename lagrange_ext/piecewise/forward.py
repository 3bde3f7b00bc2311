"""Solves a problem at the present values of its variables, and differentiates it in them."""

import logging
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from lagrange_ext.cells.iterate import PiecewiseIterate, pad_series
from lagrange_ext.cells.legendre import Degrees
from lagrange_ext.cells.mesh import Cell
from lagrange_ext.discretization.context import Context
from lagrange_ext.discretization.probes import Probes
from lagrange_ext.discretization.system import Discretization
from lagrange_ext.piecewise.adaptive import AdaptiveLoop
from lagrange_ext.piecewise.cell_solver import CellSolver, Solution
from lagrange_ext.piecewise.degrees import choose_degrees, raise_degrees
from lagrange_ext.piecewise.derivatives import differentiate_slab, differentiate_solution
from lagrange_ext.piecewise.failures import NewtonFailure
from lagrange_ext.piecewise.marching import Marcher, StoredSlab
from lagrange_ext.piecewise.tracker import Level, Tracker
from lagrange_ext.piecewise.transient import (
    DECAY_FLOORS,
    MIN_DECAY_FLOOR,
    get_local_tolerance,
    get_tolerance_ratio,
    may_hide_growth,
)
from lagrange_ext.termination.failures import SolverFailure

logger = logging.getLogger(__name__)

MAX_SOLVES = 6  # on all cells at once, before an ODE is marched
MAX_PREDICTED_CHANGE = 0.3  # of a solution; after a larger one, its slabs are chosen anew
# Of the derivatives, over the local tolerance. Their error moves a fit by a part of its standard
# errors only.
DERIVATIVE_RATIO, MAX_DERIVATIVE_ERROR = 30, 3e-3


@dataclass(frozen=True)
class ForwardSolution:
    """The iterate of `level` has no variables. `piecewise.derivatives` describes `derivatives`.

    Attributes:
        failure: Evidence that it agrees with the coarser solution without being accurate.
    """

    level: Level
    derivatives: np.ndarray
    variables: np.ndarray
    failure: SolverFailure | None

    def predict_iterate(self, variables: np.ndarray) -> PiecewiseIterate:
        """The solution at other variables, to first order."""
        iterate, change = self.level.iterate, self.derivatives @ (variables - self.variables)
        return iterate.with_coefficients(iterate.coefficients + change)


class ForwardSolver[S: ForwardSolution](Protocol):
    """`Experiment` documents the methods."""

    probes: Probes

    def solve(self, variables: np.ndarray, tolerance: float, previous: S | None) -> S: ...

    def solve_finer(self, variables: np.ndarray, coarse: S) -> S: ...


@dataclass(frozen=True)
class _CellSolution(ForwardSolution):
    solution: Solution
    loop: AdaptiveLoop


@dataclass
class CellForwardSolver:
    """On all cells at once.

    Attributes:
        create_tracker: For a tolerance.
        list_starts: Returns the ways to a first solution of a solver at given degrees.
        can_march: Whether the last of those is a march, which replaces a long refinement.
    """

    context: Context
    probes: Probes
    start: PiecewiseIterate
    create_tracker: Callable[[float], Tracker]
    list_starts: Callable[[CellSolver, Degrees], list[Callable[[], Solution]]]
    can_march: bool

    def solve(
        self, variables: np.ndarray, tolerance: float, previous: _CellSolution | None
    ) -> _CellSolution:
        solver = CellSolver(self.context, self.probes, self.start, tolerance)
        degrees = choose_degrees(self.context, tolerance, is_marching=False)
        attempts = self.list_starts(solver, degrees)
        if previous is not None:
            degrees, last = max(degrees, previous.level.iterate.degrees), previous.solution
            attempts[:0] = (
                partial(
                    solver.solve, last.cells, degrees, guess, tolerance, last.observation_weight
                )
                for guess in (previous.predict_iterate(variables), last.level.iterate)
            )
        for attempt in attempts:
            with suppress(NewtonFailure):
                loop = AdaptiveLoop(solver, self.create_tracker(tolerance))
                is_limited = self.can_march and attempt is not attempts[-1]
                solution = loop.reach_goal(attempt(), MAX_SOLVES if is_limited else math.inf)
                if solution.indicator > tolerance and loop.has_stalled():
                    raise solver.create_stall(solution)
                return self._differentiate(variables, solution, loop, None)
        raise NewtonFailure

    def solve_finer(self, variables: np.ndarray, coarse: _CellSolution) -> _CellSolution:
        fine = coarse.loop.enrich(coarse.solution)
        failure = coarse.loop.find_verification_failure(coarse.solution, fine)
        return self._differentiate(variables, fine, coarse.loop, failure)

    def _differentiate(
        self,
        variables: np.ndarray,
        solution: Solution,
        loop: AdaptiveLoop,
        failure: SolverFailure | None,
    ) -> _CellSolution:
        iterate, weight = solution.level.iterate, solution.observation_weight
        system = Discretization(self.context, iterate.partition, iterate.degrees)
        derivatives = differentiate_solution(system, iterate, variables, None, weight)
        return _CellSolution(solution.level, derivatives, variables, failure, solution, loop)


@dataclass(frozen=True)
class _MarchedSolution(ForwardSolution):
    slabs: list[StoredSlab]


@dataclass
class MarchingForwardSolver:
    """Slab by slab. A march begins with the slabs of the last, if that was similar."""

    context: Context
    probes: Probes
    start: PiecewiseIterate

    def __post_init__(self) -> None:
        self._decay_floor = DECAY_FLOORS[self.context.problem.domain.dim > 1]

    def solve(
        self, variables: np.ndarray, tolerance: float, previous: _MarchedSolution | None
    ) -> _MarchedSolution:
        degrees = choose_degrees(self.context, tolerance, is_marching=True)
        local_tolerance = get_local_tolerance(self.context, tolerance)
        if previous is not None:
            series = previous.level.iterate.coefficients
            change = np.linalg.norm(previous.predict_iterate(variables).coefficients - series)
            is_similar = change <= MAX_PREDICTED_CHANGE * np.linalg.norm(series)
            previous = (
                previous if is_similar and previous.level.indicator == local_tolerance else None
            )
        return self._march(variables, degrees, local_tolerance, previous)

    def solve_finer(self, variables: np.ndarray, coarse: _MarchedSolution) -> _MarchedSolution:
        tolerance = coarse.level.indicator / get_tolerance_ratio(self.context)
        return self._march(
            variables, raise_degrees(coarse.level.iterate.degrees), tolerance, coarse
        )

    def _march(
        self,
        variables: np.ndarray,
        degrees: Degrees,
        tolerance: float,
        similar: _MarchedSolution | None,
    ) -> _MarchedSolution:
        logger.info("March with degrees %s at the local tolerance %.1e", degrees, tolerance)
        plan, guesses = _predict_slabs(similar, variables) if similar else ([], {})
        marcher = Marcher(
            self.context,
            self.probes,
            self.start,
            degrees,
            tolerance,
            self._decay_floor,
            plan,
            is_plan_resolved=True,
        )
        parts, rtol = list[np.ndarray](), min(DERIVATIVE_RATIO * tolerance, MAX_DERIVATIVE_ERROR)
        while not marcher.is_finished:
            planned, guess = guesses.get(marcher.time, (None, None))
            marcher.add_slab()
            slab = marcher.last
            assert slab is not None
            is_planned = planned is not None and planned.has_same_cells(slab.iterate.partition)
            guess = pad_series(guess, degrees) if is_planned else None
            parts.append(
                differentiate_slab(slab, variables, parts[-1] if parts else None, guess, rtol)
            )
        if self._decay_floor > MIN_DECAY_FLOOR and may_hide_growth(self.context, marcher):
            self._decay_floor = MIN_DECAY_FLOOR
            return self._march(variables, degrees, tolerance, None)
        level, derivatives = marcher.get_level(), np.concatenate(parts)
        return _MarchedSolution(level, derivatives, variables, None, marcher.slabs)


def solve_from_march(solver: CellSolver, degrees: Degrees) -> Solution:
    """For an ODE: on the slabs of a march as cells, which later solves take all at once."""
    context = solver.context
    marching = MarchingForwardSolver(context, solver.probes, solver.origin)
    iterate = marching.solve(np.empty(0), 1.0, None).level.iterate
    cells = list(map(Cell, iterate.partition.lower, iterate.partition.upper, strict=True))
    return solver.solve(cells, max(degrees, iterate.degrees), iterate)


def _predict_slabs(
    solution: _MarchedSolution, variables: np.ndarray
) -> tuple[list[StoredSlab], dict[float, Any]]:
    """Its slabs at `variables`; and by their start, their partitions and derivatives."""
    offsets = np.cumsum([len(slab.cells) for slab in solution.slabs[:-1]], dtype=int)
    series = np.split(solution.predict_iterate(variables).coefficients, offsets)
    plan = [
        slab._replace(iterate=replace(slab.iterate, coefficients=coefficients))
        for slab, coefficients in zip(solution.slabs, series, strict=True)
    ]
    partitions = (slab.iterate.partition for slab in plan)
    pairs = zip(partitions, np.split(solution.derivatives, offsets), strict=True)
    return plan, {float(p.lower[0, -1]): (p, derivatives) for p, derivatives in pairs}
