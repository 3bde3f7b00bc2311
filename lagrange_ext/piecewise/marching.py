"""Chooses the duration and the cells of one slab of time after another."""

import logging
import math
from bisect import bisect
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lagrange_ext.cells.iterate import PiecewiseIterate, join_iterates
from lagrange_ext.cells.legendre import Degrees
from lagrange_ext.cells.mesh import Cell, create_partition, find_mergeable_parents
from lagrange_ext.cells.partition import Partition
from lagrange_ext.discretization.context import Context, MemoryLimitExceeded
from lagrange_ext.discretization.indicators import compute_tail_weights
from lagrange_ext.discretization.probes import Probes
from lagrange_ext.initialization.resume_state import ResumeState
from lagrange_ext.piecewise.durations import DurationController
from lagrange_ext.piecewise.failures import Stall
from lagrange_ext.piecewise.layers import grade_toward_layers
from lagrange_ext.piecewise.refinement import create_initial_cells, refine_cells
from lagrange_ext.piecewise.remeshing import match_cells
from lagrange_ext.piecewise.resumption import pack_iterate, split_slabs, unpack_iterate
from lagrange_ext.piecewise.slab_guess import extrapolate_slab, project_slab
from lagrange_ext.piecewise.slab_solver import Slab, SlabSolver
from lagrange_ext.piecewise.tracker import Level

logger = logging.getLogger(__name__)

# Fractions of the local tolerance:
NEWTON_FRACTIONS = {1: 0.01, 2: 0.01, 3: 0.05}  # by the number of coordinates
SAFETY_FRACTION = 0.2  # above which a rejection splits a cell, and below which it may be merged
MERGE_FRACTION = 0.3  # for the tail of a merged cell
NOISE_FRACTION = 1e-10  # of an output's expected scale; until it has exceeded that, it may be noise
# Of an output's expected scale; while it rises to that, its errors are relative to that.
RISE_FRACTION = 0.5
TIME_FRACTION = 0.5  # of the largest tail; above it in time, a rejected slab is shortened
# Of the largest error, below which a rejection splits no cell; by the number of coordinates. In a
# plane, it would split the many neighbors that an unresolved cell pollutes.
SPLIT_FRACTIONS = {1: 1e-3, 2: 1e-3, 3: 0.2}
PEAK_FRACTION = (
    0.2  # of an output's magnitude in any one cell: the least that errors are relative to
)
# In box fractions, for an ODE and a PDE. A shorter slab, as at a singular start, counts for less.
SHORT_DURATIONS = 1e-10, 1e-2
# Likewise for the slabs at the start and after breakpoints, together; by the number of coordinates.
RESTART_SHARES = {2: 0.2, 3: 0.7}
STORAGE_FRACTION = 0.02  # of the memory limit; the estimate takes many times the coefficients'
MAX_DEPARTURE = 0.5  # of a slab from its plan, relative


class StoredSlab(NamedTuple):
    cells: list[Cell]  # in space
    iterate: PiecewiseIterate

    @property
    def stop(self) -> float:
        return float(self.iterate.partition.upper[0, -1])


class Marcher:
    """Keeps each cell's local error indicator below `tolerance`.

    Args:
        start: The first slab's initial guess.
        decay_floor: Of an output's largest magnitude so far; errors are relative down to it.
        plan: The slabs of a similar march, whose ends, cells and solutions each slab begins with.
        is_plan_resolved: Whether those resolve this solution's features. If not, they are probed
            again, and the plan is dropped once the solution departs from it.

    Attributes:
        time: The end of the last slab.
        slabs: Those so far; `last` is the latest, with its discretization.
        has_reached_floor: Whether an output has decayed to `decay_floor`.
    """

    def __init__(
        self,
        context: Context,
        probes: Probes,
        start: PiecewiseIterate,
        degrees: Degrees,
        tolerance: float,
        decay_floor: float,
        plan: Sequence[StoredSlab] = (),
        is_plan_resolved: bool = False,
    ) -> None:
        self.decay_floor, self.has_reached_floor = decay_floor, False
        self._context, self._start, self._domain = context, start, context.problem.domain
        self.degrees, self.tolerance, self.time = degrees, tolerance, float(self._domain.lower[-1])
        self._solver, self._probes = (
            SlabSolver(context, NEWTON_FRACTIONS[self._domain.dim] * tolerance),
            probes,
        )
        self._durations = DurationController(context, degrees[-1], tolerance)
        self._cells = create_initial_cells(context, self._domain.dim - 1)
        self._cells = grade_toward_layers(context, self._cells, start)
        self.slabs: list[StoredSlab] = []
        self._plan, self._is_plan_resolved = plan, is_plan_resolved
        self._peak, self._byte_count = np.zeros(len(context.orders)), 0
        self._magnitudes, self._is_rising = self._peak, np.ones(len(self._peak), bool)
        self.last: Slab | None = None
        self._merged: list[Cell] = []  # by the last merge
        self._merge_delay = self._merge_countdown = 0  # in slabs
        self._merge_savings = 0.0  # likewise

    @property
    def is_finished(self) -> bool:
        return bool(self.time >= self._domain.upper[-1])

    def get_level(self, end: float = math.inf) -> Level:
        """The slabs so far that begin before `end`."""
        end = min(end, self.time)
        slabs = [slab for _, slab in self.slabs if slab.partition.lower[0, -1] < end]
        iterate = join_iterates(slabs) if slabs else self._start
        return Level(iterate, self.tolerance, end if end < self._domain.upper[-1] else math.inf)

    def add_slab(self) -> float:
        """Solve the next slab, after as many rejected attempts as needed. Returns its indicator."""
        slab, durations = None, self._durations
        previous = self.slabs[-1].iterate if self.slabs else None
        durations.begin_slab(self.time)
        index = bisect(self._plan, self.time, key=lambda slab: slab.stop)
        planned = self._plan[index] if index < len(self._plan) else None
        if planned and planned.iterate.partition.lower[0, -1] == self.time:
            self._adopt_mesh(planned)
        limit = planned.stop if planned else math.inf
        while True:
            if (stop := durations.choose_stop(self.time, limit)) is None:
                boxes = _extrude_cells(self._cells, self.time, self.time)
                raise Stall(self._domain, np.concatenate([boxes.lower, boxes.upper]))
            partition = _extrude_cells(self._cells, self.time, stop)
            guess = self._create_guess(partition, slab or planned)
            is_probed = planned and partition.has_same_cells(planned.iterate.partition)
            probes = self._probes
            probes = replace(probes, sets=()) if is_probed and self._is_plan_resolved else probes
            slab = self._solver.solve(guess, previous, self._compute_min_scale(slab), probes)
            if slab is None:
                durations.record_failure()
                continue
            (errors, spread), tails = self._measure_errors(slab), slab.indicators.tails
            time_error = (errors * tails[:, -1] / (tails.max(1) + 1e-300)).max() + 1e-300
            logger.debug(
                "Slab at %g, %.2e long, of %d cells: indicator %.1e, %.1e in time",
                self.time,
                stop - self.time,
                len(partition),
                errors.max(),
                time_error,
            )
            if not durations.record_attempt(time_error, slab.growth_rate, slab.stages is not None):
                continue
            if errors.max() <= self.tolerance:
                break
            self._reject_slab(slab, errors)
        self._accept_slab(slab)
        if planned is None:
            self._merge_cells(slab, errors, spread)
        elif not self._is_plan_resolved and _has_departed(slab, planned.iterate):
            logger.info("The solution departs from the planned one at %g", self.time)
            self._plan = ()
        durations.accept(self._solver.estimate_refactorization_cost())
        return float(errors.max())

    def pack(self) -> ResumeState:
        """Requires a slab."""
        return pack_iterate(self.get_level().iterate) | {
            "settings": np.array([self.tolerance, self.decay_floor, self.has_reached_floor]),
            "scales": np.stack([self._peak, self._magnitudes, self._is_rising]),
        }

    @classmethod
    def unpack(
        cls, state: ResumeState, context: Context, probes: Probes, start: PiecewiseIterate
    ) -> Marcher:
        """The march that `pack` described, of the same problem."""
        solution = unpack_iterate(state, start)
        tolerance, decay_floor, has_reached_floor = state["settings"].tolist()
        marcher = cls(context, probes, start, solution.degrees, tolerance, decay_floor)
        marcher.slabs = create_slabs(context, solution)
        marcher.time, marcher.has_reached_floor = marcher.slabs[-1].stop, bool(has_reached_floor)
        marcher._peak, marcher._magnitudes, is_rising = state["scales"]
        marcher._is_rising, marcher._byte_count = is_rising > 0, solution.coefficients.nbytes
        marcher._adopt_mesh(marcher.slabs[-1])
        return marcher

    def _adopt_mesh(self, slab: StoredSlab) -> None:
        self._cells = slab.cells
        self._durations.plan(float(slab.iterate.partition.widths[0, -1]))

    def _compute_min_scale(self, attempt: Slab | None) -> np.ndarray:
        """A thin front that enters a zero state has next to no L2 norm itself."""
        zero = NOISE_FRACTION * self._start.output_scale.numpy(force=True)
        floor = np.where(self._peak > zero, self.decay_floor * self._peak, zero)
        if self._domain.dim == 1 or (nearest := attempt or self.last) is None:
            return floor
        if nearest.stages and nearest.growth_rate <= 0:
            expected = RISE_FRACTION * self._start.output_scale.numpy(force=True)
            floor = np.where(self._is_rising, np.maximum(expected, floor), floor)
        squares = nearest.discretization.measure_cells(nearest.iterate.coefficients)
        return np.maximum(floor, PEAK_FRACTION * np.sqrt(squares.max(0)))

    def _create_guess(
        self, partition: Partition, similar: Slab | StoredSlab | None
    ) -> PiecewiseIterate:
        """A rejected attempt or a planned slab, if any; else the last, extrapolated by a cubic."""
        if similar:
            return project_slab(similar.iterate, partition, self.degrees)
        if self.slabs:
            return extrapolate_slab(self.slabs[-1].iterate, partition, self.degrees)
        return self._start.project(partition, self.degrees)

    def _measure_errors(self, slab: Slab) -> tuple[np.ndarray, float]:
        """Each cell's, to compare with the tolerance; and the factor on them for their number.

        In a plane, so many cells share an error that their norm must meet the tolerance.
        """
        partition, scale = slab.iterate.partition, slab.indicators.scale
        errors = slab.indicators.errors * self._measure_cells(slab, partition)
        errors *= (scale / np.maximum(scale, self._compute_min_scale(slab))).max()
        spread = np.linalg.norm(errors) / (errors.max() + 1e-300) if partition.dim > 2 else 1.0
        return spread * errors, float(spread)

    def _measure_cells(self, slab: Slab, partition: Partition) -> np.ndarray:
        """The factors from root mean squares to the cells' parts of the L2 norm.

        An error counts for the slab's duration, or for as long as it takes to die out.
        """
        sizes, duration = partition.widths / self._domain.extent, partition.widths[0, -1]
        lifetimes = slab.indicators.lifetimes if partition is slab.iterate.partition else 0
        fractions = np.maximum(duration, lifetimes) / self._domain.extent[-1]
        sizes[:, -1] = np.minimum(fractions / SHORT_DURATIONS[partition.dim > 1], 1) ** 1.5
        if slab.stages and self._durations.is_at_restart:
            count = 1 + len(self._context.interfaces.breakpoints[-1])
            share = max(RESTART_SHARES[partition.dim] / count, SHORT_DURATIONS[1])
            sizes[:, -1] = np.minimum(fractions / share, 1)
        return np.sqrt(sizes.prod(1))

    def _reject_slab(self, slab: Slab, errors: np.ndarray) -> None:
        """Shorten it, or else split its cells."""
        tails, worst = slab.indicators.tails, errors.argmax()
        is_in_time = tails[worst, -1] >= TIME_FRACTION * tails[worst].max()
        is_in_space = tails[worst, :-1].max(initial=0) >= TIME_FRACTION * tails[worst, -1]
        if is_in_time and not (is_in_space and self._durations.undo_shortening()):
            self._durations.shorten()
            return
        threshold = SPLIT_FRACTIONS[self._domain.dim] * errors[worst]
        is_selected = errors > max(SAFETY_FRACTION * self.tolerance, threshold)
        is_selected &= tails[:, :-1].max(1) >= TIME_FRACTION**3 * tails[:, -1]
        if not (cells := refine_cells(self._context, self._cells, is_selected, tails[:, :-1])):
            raise Stall(self._domain, slab.iterate.partition.lower[worst, None])
        self._cells = cells
        if any(cell.parent in self._merged for cell in cells):  # refinement reverts a merge
            self._merge_delay = self._merge_countdown = 2 * self._merge_delay + 1
            self._merged = []

    def _accept_slab(self, slab: Slab) -> None:
        iterate, scale, self.last = slab.iterate, slab.indicators.scale, slab
        self.slabs.append(StoredSlab(self._cells, iterate))
        self.time = float(iterate.partition.upper[0, -1])
        self.has_reached_floor |= bool((scale <= self.decay_floor * self._peak).any())
        is_nonzero = iterate.coefficients.reshape(-1, len(scale)).any(0)
        self._peak = np.maximum(self._peak, scale * is_nonzero)
        magnitudes = slab.discretization.measure_outputs(iterate.coefficients)
        self._magnitudes = np.maximum(self._magnitudes, magnitudes)
        self._is_rising &= magnitudes >= self._magnitudes / 2
        self._byte_count += iterate.coefficients.nbytes
        if self._byte_count > STORAGE_FRACTION * self._context.max_bytes:
            raise MemoryLimitExceeded(self._context.max_bytes)

    def _merge_cells(self, slab: Slab, errors: np.ndarray, spread: float) -> None:
        """Replace two cells by their parent if the slab's projection on it has a small tail.

        Costly factors are kept until fewer cells would have saved as much as new ones cost.
        """
        if self._merge_countdown:
            self._merge_countdown -= 1
            return
        fine = np.flatnonzero(errors < SAFETY_FRACTION * self.tolerance)
        if not (parents := find_mergeable_parents([self._cells[index] for index in fine])):
            return
        iterate = slab.iterate
        boxes = _extrude_cells(parents, self.time, iterate.partition.upper[0, -1])
        series = project_slab(iterate, boxes, self.degrees).coefficients
        weights = np.linalg.norm(compute_tail_weights(np.array([self.degrees]))[:-1], axis=0)
        highest = (series * weights / slab.indicators.scale).reshape(len(parents), -1)
        tails = spread * np.linalg.norm(highest, axis=1) * self._measure_cells(slab, boxes)
        merged = [parents[i] for i in np.flatnonzero(tails < MERGE_FRACTION * self.tolerance)]
        self._merge_savings += len(merged) / len(self._cells)
        if merged and self._merge_savings >= self._solver.estimate_refactorization_cost():
            self._cells = [cell for cell in self._cells if cell.parent not in merged] + merged
            self._merge_savings = 0.0
            self._merge_delay //= 2 if self._merged else 1
            self._merged, self._merge_countdown = merged, self._merge_delay


def create_slabs(context: Context, solution: PiecewiseIterate) -> list[StoredSlab]:
    """Those of the solution of a march, with cells of the present problem."""
    dim, slabs, previous = solution.partition.dim - 1, [], None
    cells = initial = list(dict.fromkeys(c.root for c in create_initial_cells(context, dim)))
    for iterate in split_slabs(solution):
        boxes = iterate.partition.select(slice(None), dim)
        if dim and not (previous and boxes.has_same_cells(previous)):
            cells, previous = match_cells(context, initial, boxes), boxes
        slabs.append(StoredSlab(cells, iterate))
    return slabs


def _has_departed(slab: Slab, planned: PiecewiseIterate) -> bool:
    solution, measure = slab.iterate, slab.discretization.measure_outputs
    change = (
        project_slab(planned, solution.partition, solution.degrees).coefficients
        - solution.coefficients
    )
    return bool((measure(change) > MAX_DEPARTURE * slab.indicators.scale).all())


def _extrude_cells(cells: list[Cell], start: float, stop: float) -> Partition:
    boxes, ones = create_partition(cells), np.ones((len(cells), 1))
    lower, upper = np.hstack([boxes.lower, start * ones]), np.hstack([boxes.upper, stop * ones])
    return replace(boxes, lower=lower, upper=upper)
