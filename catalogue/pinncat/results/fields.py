"""An unknown field, as a fit has determined it."""

import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

import lagrange_ext as ext
from lagrange_ext.approximation.fields import CosineBasis, transform_series
from pinncat.errors import InputError

BATCH_SIZE = 8192  # points; bounds the memory of the basis
OUTSIDE_RTOL = 1e-6  # of the extent


@dataclass(frozen=True, repr=False)
class FieldEstimate:
    """`UnknownField` documents the shared fields.

    Attributes:
        coefficients: In `basis`.
        covariance: Theirs, if the fit converged.
        correlation_length: For each of `coords`, as given or estimated, if the fit converged.
    """

    coords: Sequence[str]
    start: float
    positive: bool
    basis: CosineBasis
    coefficients: np.ndarray
    covariance: np.ndarray | None = None
    prior_stddev: float | None = None
    correlation_length: Sequence[float] | None = None

    def predict(self, points: ArrayLike) -> np.ndarray:
        """Return the field, of shape (N, 1), at `points` in its own coordinates, (N, coords)."""
        return self._evaluate(self._validate_points(points), False)

    def band(self, points: ArrayLike) -> np.ndarray:
        """Return the standard error of `predict(points)`: that of the linearized posterior."""
        if self.covariance is None:
            raise InputError("The field has no band. The notes of its result say why.")
        return self._evaluate(self._validate_points(points), True)

    def as_dict(self) -> dict[str, Any]:
        """Return every field but the arrays, as built-in types."""
        return {k: v for k, v in asdict(self).items() if k not in ("coefficients", "covariance")}

    def __repr__(self) -> str:
        text = f"a field in {', '.join(self.coords)}"
        if self.correlation_length is None:
            return text
        lengths = ", ".join(f"{length:.3g}" for length in self.correlation_length)
        scale = " in its logarithm" * self.positive
        return (
            f"{text}; correlation length {lengths}; prior deviation {self.prior_stddev:.2g}{scale}"
        )

    def _evaluate(self, points: np.ndarray, is_band: bool) -> np.ndarray:
        parts = []
        with ext.use_float64():
            for batch in torch.as_tensor(points).split(BATCH_SIZE):
                functions = self.basis.evaluate_functions(batch)
                series = functions @ torch.as_tensor(self.coefficients)
                values = transform_series(series, self.start, self.positive)
                if is_band:
                    variances = (functions @ torch.as_tensor(self.covariance) * functions).sum(1)
                    values = variances.clamp_min(0).sqrt() * (values if self.positive else 1)
                parts.append(values.numpy())
        return np.concatenate(parts)[:, None]

    def _validate_points(self, points: ArrayLike) -> np.ndarray:
        x = validate_points(points, self.coords)
        if outside_count := self.is_outside(x).sum():
            warnings.warn(
                f"{outside_count} points lie outside the domain, where the field is undefined.",
                stacklevel=3,
            )
        return x

    def is_outside(self, points: np.ndarray) -> np.ndarray:
        """Mark the N `points` outside the field's bounding box."""
        lower, upper = np.array(self.basis.lower), np.array(self.basis.upper)
        margin = OUTSIDE_RTOL * (upper - lower)
        return ((points < lower - margin) | (points > upper + margin)).any(1)


def validate_points(points: ArrayLike, coords: Sequence[str]) -> np.ndarray:
    """Return `points` in the shape (N, coords). With one coordinate, they may be a vector."""
    x = np.array(points, dtype=float)
    if x.ndim < 2 and len(coords) == 1:
        x = x.reshape(-1, 1)
    if x.ndim != 2 or x.shape[1] != len(coords):
        raise InputError(
            f"points must have shape (N, {len(coords)}): {', '.join(coords)}; not {x.shape}."
        )
    if not np.isfinite(x).all():
        raise InputError("points must be finite numbers.")
    return x
