"""The adaptive loop on all cells at once: solve, estimate, refine."""

import logging
import math
from contextlib import suppress
from functools import partial
from itertools import compress

import numpy as np

from lagrange_ext.estimation.amplification import classify_amplification
from lagrange_ext.piecewise.cell_solver import CellSolver, Solution
from lagrange_ext.piecewise.degrees import raise_degrees
from lagrange_ext.piecewise.failures import NewtonFailure, Unbalanced
from lagrange_ext.piecewise.refinement import select_cells
from lagrange_ext.piecewise.resumption import pack_iterate
from lagrange_ext.piecewise.tracker import ROUNDING_INDICATOR, Tracker
from lagrange_ext.termination.failures import SolverFailure, Undetermined

logger = logging.getLogger(__name__)

CALIBRATION_RATIO = 3  # of two indicators, above which the finer solution estimates the coarser
CALIBRATION_RANGE = 1e-3, 1e3  # of the error over the indicator
SAFETY_FRACTION = 0.5  # of tol, that a refinement aims at
GOAL_MARGIN = 0.6  # so that a verification seldom fails
LOCALIZED_FRACTION = 0.2  # of the cells, below which those that hold the error are split at once
SATURATION_RATIO = 0.4  # of the indicator, that the solution of higher degree must reach
MAX_ENRICHMENTS = 8  # refinements toward that
MAX_DEGREE_RAISES = 2  # of the solution that the refinement continues from
# Below this indicator, it must halve within so many refinements, and such a growth of the cells.
RESOLVED_INDICATOR, STALL_REFINEMENTS, STALL_GROWTH = 1e-2, 10, 20
CONSTANT_RTOL, UNBALANCED_GROWTH = 0.1, 4  # of the imbalance, over such a growth of the cells
UNBALANCED_RATIO = 0.7  # of the imbalance after and before the enrichment


class AdaptiveLoop:
    """Refines toward the indicator at which the error is expected to meet the tolerance.

    Args:
        is_calibrated: Whether the first mesh has met the tolerance for a similar problem.
    """

    def __init__(self, solver: CellSolver, tracker: Tracker, is_calibrated: bool = False) -> None:
        self._solver, self._tracker = solver, tracker
        self._solutions: list[Solution] = []
        # The indicator at which to verify.
        self._goal = tracker.tol / (CALIBRATION_RANGE[0] if is_calibrated else 1)
        self._failure_count = 0  # of verifications

    def run(self, solution: Solution) -> None:
        """Return once the tracker has converged, or raise a `SolverFailure`."""
        tracker, previous_failure = self._tracker, None
        while True:
            solution = self.reach_goal(solution)
            coarse = next((s for s in self._solutions if s.indicator <= self._goal), solution)
            fine = self.enrich(coarse)
            estimate = tracker.compare_levels(coarse.level, fine.level)
            failure = self.find_verification_failure(coarse, fine)
            tracker.submit(coarse.level, estimate.as_unreliable() if failure else estimate, True)
            if tracker.is_converged:
                return
            if self.has_stalled() or (failure and previous_failure):
                raise failure or self._solver.create_stall(fine)
            ratio = min(tracker.tol / estimate.min_certifiable_tol, SAFETY_FRACTION)
            self._goal, previous_failure = ratio * coarse.indicator, failure
            self._failure_count += 1
            is_slow = fine.level.iterate.partition.dim > 1 and _find_localized(coarse) is not None
            if self._failure_count > MAX_DEGREE_RAISES or is_slow:  # to converge with the degree
                solution = self._solver.refine(solution, SAFETY_FRACTION * self._goal)
            elif fine.indicator < solution.indicator or coarse is solution:
                solution = fine

    def reach_goal(self, solution: Solution, max_count: float = math.inf) -> Solution:
        """Refine until the solution is worth verifying, or has stalled.

        Raises:
            NewtonFailure: After `max_count` solutions, which may then be on a spurious branch.
        """
        while True:
            self._add_solution(solution)
            if self._has_constant_imbalance():
                raise Unbalanced
            if solution.indicator <= self._goal or self.has_stalled():
                return solution
            if len(self._solutions) >= max_count:
                raise NewtonFailure
            solution = self._solver.refine(solution, SAFETY_FRACTION * self._goal)

    def _add_solution(self, solution: Solution) -> None:
        """It estimates an earlier solution, which gives the ratio of the error to the indicator."""
        tracker, threshold = self._tracker, CALIBRATION_RATIO * solution.indicator
        coarser = [other for other in self._solutions if other.indicator > threshold]
        self._solutions.append(solution)
        tracker.get_latest = lambda: solution.level
        tracker.get_state = partial(pack_iterate, solution.level.iterate)
        if not coarser:
            tracker.record_step(solution.indicator)
            return
        estimate = tracker.compare_levels(coarser[-1].level, solution.level)
        tracker.submit(coarser[-1].level, estimate, is_verified=False)
        if not self._failure_count:
            ratio = estimate.min_certifiable_tol / coarser[-1].indicator
            self._goal = GOAL_MARGIN * tracker.tol / float(np.clip(ratio, *CALIBRATION_RANGE))

    def _has_constant_imbalance(self) -> bool:
        """Without a solution, smaller cells lower the indicator but leave the mean residual."""
        count = len(self._solutions[-1].cells)
        earlier = enumerate(self._solutions[:-2])
        starts = [index for index, s in earlier if UNBALANCED_GROWTH * len(s.cells) <= count]
        recent = [s.indicators for s in self._solutions[max(starts, default=-1) :]]
        values = [part.imbalance * part.scale.max() for part in recent]
        is_large = recent[-1].imbalance > max(self._tracker.tol, self._solutions[-1].indicator)
        return is_large and len(values) > 2 and bool(np.ptp(values) < CONSTANT_RTOL * values[-1])

    def has_stalled(self) -> bool:
        *earlier, last = self._solutions
        recent = [last]
        while earlier and earlier[-1].indicator < 2 * min(s.indicator for s in recent):
            recent.append(earlier.pop())
        if last.indicator < ROUNDING_INDICATOR:
            return len(recent) > 2
        is_long = len(recent) > STALL_REFINEMENTS
        has_grown = len(last.cells) > STALL_GROWTH * len(recent[-1].cells)
        return last.indicator < RESOLVED_INDICATOR and (is_long or has_grown)

    def enrich(self, coarse: Solution) -> Solution:
        """A solution of higher degrees, refined where those help little, as at a singularity."""
        iterate, cells = coarse.level.iterate, coarse.cells
        goal = SATURATION_RATIO * coarse.indicator
        if (is_dominant := _find_localized(coarse)) is not None:
            with suppress(SolverFailure):
                cells = self._solver.split_cells(coarse, is_dominant)
        degrees, expected = raise_degrees(iterate.degrees), min(goal, self._tracker.tol) / 3
        fine = self._solver.solve(cells, degrees, iterate, expected, coarse.observation_weight / 2)
        for _ in range(MAX_ENRICHMENTS):
            is_growing = len(fine.cells) > 2 * len(cells) and fine.indicator > coarse.indicator
            if fine.indicator <= max(goal, ROUNDING_INDICATOR) or is_growing or self.has_stalled():
                break
            fine = self._solver.refine(fine, goal)
        return fine

    def find_verification_failure(self, coarse: Solution, fine: Solution) -> SolverFailure | None:
        """Evidence that the two agree for another reason than that they are accurate."""
        imbalance = fine.indicators.imbalance
        if imbalance > max(UNBALANCED_RATIO * coarse.indicators.imbalance, self._tracker.tol / 10):
            return Unbalanced()
        factor, previous = fine.sensitivity.factor, coarse.sensitivity.factor
        logger.info(
            "Amplification %.1e after %.1e; imbalance %.1e after %.1e",
            factor,
            previous,
            imbalance,
            coarse.indicators.imbalance,
        )
        if classify_amplification(factor, previous).is_stable:
            return None
        problem, is_free = self._solver.context.problem, fine.sensitivity.variables > 1e-3 * factor
        return Undetermined(problem, compress(problem.variables.names, is_free))


def _find_localized(solution: Solution) -> np.ndarray | None:
    """The mask of the cells that hold nearly all of the error, if they are few."""
    is_dominant = select_cells(solution.errors, solution.indicator / 5)
    return is_dominant if is_dominant.mean() < LOCALIZED_FRACTION else None
