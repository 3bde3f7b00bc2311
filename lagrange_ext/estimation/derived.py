"""The errors of quantities that a user's functions derive from the solution."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lagrange_ext.approximation.protocols import Iterate

MIN_ERROR = 1e-15
# A quantity counts as zero below ZERO_MARGIN times its error, and below a fraction of its change
# when a random function of the solution's size is added: tol, or at least ZERO_FRACTION.
ZERO_MARGIN, ZERO_FRACTION = 10, 1e-7
CACHE_SIZE = 8


class DerivedErrors(NamedTuple):
    """Each array has one entry for each quantity. An error is NaN if there is no value."""

    errors: np.ndarray  # relative to `magnitudes`
    magnitudes: np.ndarray  # the quantity's own, or its scale where `is_zero`
    is_zero: np.ndarray


class DerivedEstimator:
    """`evaluate` returns the quantities of an iterate, with NaN for those that fail."""

    def __init__(self, evaluate: Callable[[Iterate], np.ndarray], tol: float) -> None:
        self._evaluate, self._zero_fraction = evaluate, max(tol, ZERO_FRACTION)
        self._recent: list[tuple[Iterate, np.ndarray]] = []

    def estimate_errors(self, coarse: Iterate, fine: Iterate, ratio: float) -> DerivedErrors:
        """Those of `coarse`, if the errors of `fine` are `ratio` times as large."""
        values, fine_values = self._get_values(coarse), self._get_values(fine)
        errors, magnitudes = np.abs(values - fine_values) / (1 - ratio), np.abs(fine_values)
        is_zero = magnitudes <= ZERO_MARGIN * errors
        if is_zero.any():
            scales = np.abs(self._evaluate(fine.perturb()) - fine_values)
            is_zero &= magnitudes < self._zero_fraction * scales
            magnitudes = np.where(is_zero, scales, magnitudes)
        errors = np.maximum(errors / (magnitudes + 1e-300), MIN_ERROR)
        errors[np.isfinite(values) & ~np.isfinite(fine_values)] = np.inf
        return DerivedErrors(np.where(np.isfinite(values), errors, np.nan), magnitudes, is_zero)

    def _get_values(self, iterate: Iterate) -> np.ndarray:
        for known, values in self._recent:
            if known is iterate:
                return values
        self._recent = [(iterate, self._evaluate(iterate)), *self._recent[: CACHE_SIZE - 1]]
        return self._recent[0][1]
