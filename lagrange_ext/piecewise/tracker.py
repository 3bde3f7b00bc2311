"""The history of a run, its error estimates and its best solution."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from lagrange_ext.cells.collocation_points import CollocationPoints
from lagrange_ext.cells.iterate import PiecewiseIterate
from lagrange_ext.discretization.context import Context
from lagrange_ext.estimation.error_estimator import (
    MAX_LINEARIZATION_ERROR,
    MAX_RESIDUAL_RATIO,
    ErrorEstimate,
    ErrorEstimator,
)
from lagrange_ext.estimation.goodness_of_fit import Misfit
from lagrange_ext.estimation.selection import UNRELIABLE_PENALTY
from lagrange_ext.initialization.resume_state import ResumeState
from lagrange_ext.runtime.timer import Timer
from lagrange_ext.termination.result import HistoryRecord

logger = logging.getLogger(__name__)

MAX_LOCAL_RATIO = 0.75  # at a jump it is 1, although the error falls
DERIVED_RANGE = 30  # times tol; at a larger error, derived quantities would steer nothing yet
TOL_MARGIN = 1.25  # an estimate may be this much too low at a singularity
# Of the rule that compares two solutions in time; their difference spreads over many cells.
MAX_POINT_COUNT, MIN_POINTS_PER_CELL = 100_000, 34
ROUNDING_INDICATOR = 1e-12  # below it, a finer solution need not be better


@dataclass(frozen=True)
class Level:
    """A discrete solution.

    Attributes:
        indicator: The norm of its local error indicators.
        end: The time up to which it exists, if that is before the end of the domain.
        covariance_steps: One for each column of the factor of the variables' covariance.
        worst_error: The local indicator of the cell that adds most to `indicator`.
    """

    iterate: PiecewiseIterate
    indicator: float
    end: float = math.inf
    misfits: list[Misfit] = field(default_factory=list)
    covariance_steps: list[PiecewiseIterate] = field(default_factory=list)
    worst_error: float = 0.0


@dataclass(frozen=True)
class EstimatedLevel:
    """`is_verified` says that a solution of higher degree, on other points, gave the estimate."""

    level: Level
    estimate: ErrorEstimate
    is_verified: bool

    @property
    def rank(self) -> tuple[bool, float]:
        """Lower is better: first a usable solution on the whole domain, then the error."""
        error = self.estimate.max_error * (1 if self.estimate.is_reliable else UNRELIABLE_PENALTY)
        return self.level.end < math.inf or error > MAX_LINEARIZATION_ERROR, error


class Tracker:
    """The owner of `best` and `history`.

    Attributes:
        on_record: Called with each record of the history, while the timer is paused.
        get_latest: Returns the newest solution, which is the result until one has an estimate.
        get_state: Returns what another run needs to continue this one.
    """

    def __init__(
        self,
        context: Context,
        estimator: ErrorEstimator,
        tol: float,
        timer: Timer,
        start: PiecewiseIterate,
    ) -> None:
        self.estimator, self.tol = estimator, tol
        self._context, self._timer = context, timer
        self.history: list[HistoryRecord] = []
        self.best: EstimatedLevel | None = None
        self.get_latest: Callable[[], Level] = lambda: Level(start, math.inf)
        self.get_state: Callable[[], ResumeState] = dict
        self.on_record: Callable[[HistoryRecord], None] = lambda _: None

    @property
    def is_converged(self) -> bool:
        best = self.best
        return best is not None and best.is_verified and self._meets_tol(best)

    def get_result(self) -> Level:
        return self.get_latest() if self.best is None else self.best.level

    def discard_best(self) -> None:
        """Keep it only as a solution without an estimate."""
        level, self.best = self.get_result(), None
        self.get_latest = lambda: level

    def record_step(self, indicator: float) -> None:
        """Add a record for one solve, or one slab. Its loss is the indicator's square."""
        error = None if self.best is None else self.best.estimate.max_error
        record = HistoryRecord(len(self.history) + 1, self._timer.seconds, indicator**2, error)
        self.history.append(record)
        with self._timer.pause():
            self.on_record(record)

    def compare_levels(self, coarse: Level, fine: Level) -> ErrorEstimate:
        """The error of `coarse` in the L2 norm, by quadrature on the cells of `fine`."""
        partition, counts = fine.iterate.partition, tuple(d + 1 for d in fine.iterate.degrees)
        rules = CollocationPoints(partition, self._context.sampler, counts)
        count = max(MAX_POINT_COUNT // len(partition), MIN_POINTS_PER_CELL)
        is_thinned = partition.dim > self._context.sampler.dim and count < math.prod(counts) / 2
        points, weights = rules.thin_interior(count) if is_thinned else rules.interior
        weights, coordinates = weights * partition.widths.prod(1)[points.cells], points.coordinates
        is_solved = coordinates[:, -1] <= coarse.end
        is_eigenproblem = self._context.is_eigenproblem  # whose mode may be a constant
        self.estimator.update_error_scales(
            fine.iterate.randomize() if is_eigenproblem else fine.iterate
        )
        estimator = self.estimator.with_quadrature(coordinates[is_solved], weights[is_solved])
        values, fine_values = (estimator.evaluate_iterate(part.iterate) for part in (coarse, fine))
        residual = fine.indicator * (coarse.indicator > ROUNDING_INDICATOR)
        estimate = estimator.estimate_error(
            values,
            fine_values,
            estimator.measure_rounding(fine.iterate),
            coarse.indicator,
            residual,
        )
        # At a singularity the errors are parallel, and may fall as slowly as the worst cell's.
        ratio = min(residual / (coarse.indicator + 1e-300), MAX_RESIDUAL_RATIO)
        local_ratio = min(fine.worst_error / (coarse.worst_error + 1e-300), MAX_LOCAL_RATIO)
        factor = (1 - ratio**2) / (1 - max(ratio, local_ratio * (residual > 0)))
        estimate = replace(estimate, errors=factor * estimate.errors)
        if coarse.end < math.inf:
            return estimate
        estimate = estimator.attach_derived(
            estimate, coarse.iterate, fine.iterate, max(ratio, local_ratio)
        )
        return (
            estimate.with_derived() if estimate.max_error < DERIVED_RANGE * self.tol else estimate
        )

    def submit(self, level: Level, estimate: ErrorEstimate, is_verified: bool) -> None:
        """Keep the better of this and `best`. An unverified one yields to any finer level."""
        candidate, best = EstimatedLevel(level, estimate, is_verified), self.best
        logger.info(
            "%d cells of degrees %s: estimate %.1e%s",
            len(level.iterate.partition),
            level.iterate.degrees,
            estimate.max_error,
            "" if estimate.is_reliable else ", unconfirmed",
        )
        if (
            best is None
            or (not best.is_verified and level.indicator <= best.level.indicator)
            or candidate.rank < best.rank
            or (is_verified and self._meets_tol(candidate))
        ):
            self.best = candidate
        self.record_step(level.indicator)

    def _meets_tol(self, candidate: EstimatedLevel) -> bool:
        is_complete, estimate = candidate.level.end == math.inf, candidate.estimate
        return (
            is_complete
            and estimate.is_reliable
            and TOL_MARGIN * estimate.min_certifiable_tol <= self.tol
        )
