"""Functions of the coordinates that are fitted to observations, under a Gaussian process prior."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from lagrange_ext.backend import dde
from lagrange_ext.errors import ProblemError

MODE_COUNTS = {1: 64, 2: 16, 3: 7}  # on each axis, by the number of axes
PADDING_FRACTION = 0.15  # of the box, on each side; the cosines have zero slope at its ends
SMOOTHNESS = 2.5  # the parameter ν of the Matérn covariance


@dataclass(frozen=True)
class CosineBasis:
    """Products of cosines on a box around `lower` to `upper`; a Fourier series where periodic.

    A stationary covariance is diagonal in it (Solin and Särkkä, doi:10.1007/s11222-019-09886-w).
    The functions and their order are part of the stored format.
    """

    lower: Sequence[float]
    upper: Sequence[float]
    is_periodic: Sequence[bool]
    mode_count: int  # on each axis

    @cached_property
    def wavenumbers(self) -> np.ndarray:
        """(axes, modes)"""
        modes, is_periodic = np.arange(self.mode_count), np.array(self.is_periodic)[:, None]
        half_waves = np.where(
            is_periodic, 2 * ((modes + 1) // 2), modes / (1 + 2 * PADDING_FRACTION)
        )
        return np.pi * half_waves / np.subtract(self.upper, self.lower)[:, None]

    def evaluate_series(self, points: Tensor, coefficients: Tensor) -> Tensor:
        """At `points`, (N, axes): (N,). `coefficients` is a vector, or has a row for each point."""
        subscripts, factors = "ijk"[: len(self.lower)], self._evaluate_factors(points)
        operands = ["n" * (coefficients.ndim - 1) + subscripts, *(f"n{i}" for i in subscripts)]
        series = coefficients.unflatten(-1, (self.mode_count,) * len(factors))
        return torch.einsum(f"{','.join(operands)}->n", series, *factors)

    def evaluate_functions(self, points: Tensor) -> Tensor:
        """At `points`, (N, axes): (N, basis size)."""
        values, *factors = self._evaluate_factors(points)
        for factor in factors:
            values = (values[:, :, None] * factor[:, None]).flatten(1)
        return values

    def compute_variances(self, correlation_lengths: np.ndarray) -> np.ndarray:
        """Of the coefficients of a Matérn field whose mean variance is 1: (basis size,)."""
        squares = np.square(self.wavenumbers * correlation_lengths[:, None])
        total = np.sum(np.meshgrid(*squares, indexing="ij"), 0).ravel()
        density = (1 + total / (2 * SMOOTHNESS)) ** -(SMOOTHNESS + len(squares) / 2)
        return density / density.sum()

    def _evaluate_factors(self, points: Tensor) -> list[Tensor]:
        """Each has a mean square of 1."""
        modes, factors = np.arange(self.mode_count), []
        amplitudes = points.new_tensor(np.where(modes, math.sqrt(2), 1))
        for axis, wavenumbers in enumerate(self.wavenumbers):
            phases = -np.pi / 2 * (modes % 2)
            if not self.is_periodic[axis]:
                phases = wavenumbers * PADDING_FRACTION * (self.upper[axis] - self.lower[axis])
            angles = (points[:, axis, None] - self.lower[axis]) * points.new_tensor(wavenumbers)
            factors.append(amplitudes * torch.cos(angles + points.new_tensor(phases)))
        return factors


class UnknownField:
    """A function to fit, such as a coefficient or a source. Use `.value(x)` in equations.

    For the Gaussian process g, its value is `start + g`, or `start exp(g)` if `positive`.

    Args:
        coords: The names of the one to three coordinates that it depends on.
        start: The constant that the fit begins with.
        correlation_length: Of g: one number, or one for each of `coords`; None to estimate it.
        prior_stddev: Of g, whose mean is then 0; None to estimate it, and the mean.

    Attributes:
        variable: The `dde.Variable` that holds the coefficients of g in `basis`.
        axes: The indices of `coords` among the problem's.
    """

    def __init__(
        self,
        coords: str | Sequence[str],
        start: float,
        positive: bool = False,
        correlation_length: float | Sequence[float] | None = None,
        prior_stddev: float | None = None,
    ) -> None:
        self.coords = (coords,) if isinstance(coords, str) else tuple(coords)
        self.start, self.positive = start, positive
        self.correlation_length, self.prior_stddev = correlation_length, prior_stddev
        size = MODE_COUNTS.get(len(self.coords), 1) ** len(self.coords)
        self.variable: Tensor = dde.Variable([0.0] * size, dtype=torch.float64)
        self.axes: list[int] = []
        self._expansions: list[Tensor] | None = None

    @property
    def definition(self) -> tuple:
        """What two experiments that share it must agree on."""
        lengths = np.array(self.correlation_length).tolist()
        return self.coords, self.start, self.positive, lengths, self.prior_stddev, self.basis

    def bind(
        self, name: str, coords: Sequence[str], bounds: np.ndarray, periodic: Sequence[int] = ()
    ) -> None:
        """Validate the arguments, and create `basis` within `bounds`, (2, dim), of `coords`."""
        if message := self._describe_invalid_argument(coords):
            raise ProblemError(f"The unknown field {name}: {message}.")
        self.axes, self._dim = [coords.index(coord) for coord in self.coords], len(coords)
        lower, upper = bounds[:, self.axes].tolist()
        is_periodic = [axis in periodic for axis in self.axes]
        self.basis = CosineBasis(lower, upper, is_periodic, MODE_COUNTS[len(self.axes)])

    def value(self, x: Tensor | np.ndarray) -> Tensor:
        """(N, 1), at the problem's points, (N, dim), or at points in its own coordinates."""
        if not self.axes:
            raise ProblemError(
                "The value of an UnknownField is read before it belongs to a problem. List it in "
                "unknown_fields, and call value(x) inside the equation or a condition's function."
            )
        points, coefficients = torch.as_tensor(x).double(), self.variable
        if points.ndim != 2 or points.shape[1] not in (self._dim, len(self.axes)):
            raise ProblemError(
                f"value(x) of an UnknownField needs x of shape (N, {self._dim}), not "
                f"{tuple(points.shape)}."
            )
        if self._expansions is not None:
            self._expansions.append(coefficients := coefficients.expand(len(points), -1))
        points = points[:, self.axes] if points.shape[1] == self._dim else points
        series = self.basis.evaluate_series(points, coefficients)[:, None]
        return transform_series(series, self.start, self.positive)

    @contextmanager
    def record_expansions(self) -> Iterator[list[Tensor]]:
        """Within the block, `value` uses a copy of the coefficients for each point, and lists it.

        One reverse pass to those copies then gives the derivatives of every row.
        """
        self._expansions = []
        try:
            yield self._expansions
        finally:
            self._expansions = None

    def _describe_invalid_argument(self, coords: Sequence[str]) -> str | None:
        count = len(self.coords)
        if len(set(self.coords) & set(coords)) < count or count not in MODE_COUNTS:
            return f"coords must name one to three of {', '.join(coords)}, not {self.coords}"
        if not is_finite_number(self.start) or (self.positive and self.start <= 0):
            return f"start must be a finite number{' above 0' * self.positive}, not {self.start!r}"
        for label, argument, size in (
            ("correlation_length", self.correlation_length, count),
            ("prior_stddev", self.prior_stddev, 1),
        ):
            values = np.ravel(np.array(1 if argument is None else argument))
            if len(values) not in (1, size) or not all(
                is_finite_number(v) and v > 0 for v in values
            ):
                each = ", or one for each coordinate" * (size > 1)
                return f"{label} must be a number above 0{each}, not {argument!r}"
        return None


def transform_series(series: Tensor, start: float, is_positive: bool) -> Tensor:
    """The value of a field, from that of its Gaussian process."""
    return start * torch.exp(series) if is_positive else start + series


def is_finite_number(value: object) -> bool:
    return isinstance(value, int | float | np.number) and math.isfinite(value)
