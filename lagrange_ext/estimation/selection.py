"""Which of the estimated iterates of a run is the result."""

from dataclasses import dataclass, replace

from lagrange_ext.approximation.protocols import DenseIterate
from lagrange_ext.estimation.correction import Correction
from lagrange_ext.estimation.error_estimator import ErrorEstimate
from lagrange_ext.estimation.goodness_of_fit import Misfit

UNRELIABLE_PENALTY = 10  # on an estimate that no finer iterate confirmed
CLEAR_MISFIT_RATIO = 100  # of a misfit to the estimated error, above which digits cannot remove it


@dataclass(frozen=True)
class EstimatedIterate:
    """An iterate with its error estimate.

    Attributes:
        correction: The finer solution that the estimate rests on.
        residual_norm: The iterate's, on the points of that correction or of an earlier one.
        is_scanned: Whether the estimate includes the features that random points miss.
        fallback: A scanned iterate that this one displaced, and that may yet prove better.
    """

    iterate: DenseIterate
    estimate: ErrorEstimate
    correction: Correction
    residual_norm: float
    is_scanned: bool = False
    fallback: EstimatedIterate | None = None

    @property
    def selection_error(self) -> float:
        return self.estimate.max_error * (1 if self.estimate.is_reliable else UNRELIABLE_PENALTY)

    @property
    def significant_misfits(self) -> list[Misfit]:
        return [misfit for misfit in self.correction.misfits if misfit.is_significant]

    @property
    def has_clear_misfit(self) -> bool:
        threshold = CLEAR_MISFIT_RATIO * self.estimate.max_error
        is_clear = any(misfit.magnitude_ratio > threshold for misfit in self.significant_misfits)
        return self.estimate.is_reliable and is_clear


def select_best(best: EstimatedIterate | None, candidate: EstimatedIterate) -> EstimatedIterate:
    """The better of the two. A new estimate of the same iterate replaces the old one."""
    if best is None:
        return candidate
    is_better = candidate.selection_error < best.selection_error
    if candidate.iterate is best.iterate:
        if best.is_scanned and (is_better or not candidate.estimate.is_reliable):
            return best  # the new estimate lacks what the scan found
        return select_over_fallback(replace(candidate, fallback=best.fallback), best.fallback)
    if not is_better:
        return best
    fallback = best if best.is_scanned else best.fallback
    return select_over_fallback(replace(candidate, fallback=fallback), fallback)


def select_over_fallback(
    candidate: EstimatedIterate, fallback: EstimatedIterate | None
) -> EstimatedIterate:
    """`candidate`, unless `fallback` has the smaller `selection_error`."""
    if fallback is not None and fallback.selection_error < candidate.selection_error:
        return fallback
    return candidate
