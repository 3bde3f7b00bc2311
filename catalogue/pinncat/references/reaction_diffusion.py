"""Reaction-diffusion on a rectangle with zero walls, by sine series and exponential differencing.

Each solver returns a function from points (x, y, t) of shape (N, 3) to values (N, outputs). Its
`resolution_factor` scales the resolution in both space and time.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from math import ceil

import numpy as np
lazy from scipy.fft import dstn
lazy from scipy.interpolate import BSpline, make_interp_spline

from pinncat.references.aliases import Field
from pinncat.references.exponential_integrator import iterate_steps

SPLINE_DEGREE = 5
MIN_KNOT_COUNT, STEPS_PER_KNOT = 10, 2


@dataclass(frozen=True)
class ReactionDiffusion:
    """u_t = D Δu + f(t, u) on [0, a] × [0, b]. u has the shape (outputs, x, y)."""

    widths: tuple[float, float]
    diffusivities: Sequence[float]
    mode_counts: tuple[int, int]

    def create_grid(self) -> tuple[np.ndarray, np.ndarray]:
        """The collocation points' x, of shape (modes, 1), and y, of shape (1, modes)."""
        x, y = (
            width * np.arange(1, count + 1) / (count + 1)
            for width, count in zip(self.widths, self.mode_counts, strict=True)
        )
        return x[:, None], y[None]

    def solve(
        self,
        initial_values: np.ndarray,
        reaction: Callable[[float, np.ndarray], np.ndarray],
        stages: list[tuple[float, float]],
    ) -> Field:
        """A sine series whose coefficients are splines in time.

        Args:
            stages: The duration of each, and the longest time between two knots of the splines.
        """
        x_wavenumbers, y_wavenumbers = self._compute_wavenumbers()
        symbol = -(x_wavenumbers[:, None] ** 2 + y_wavenumbers**2)

        def transform(u: np.ndarray) -> np.ndarray:
            return dstn(u, 1, axes=(1, 2), norm="ortho")  # its own inverse

        steps = iterate_steps(
            transform(initial_values),
            np.multiply.outer(self.diffusivities, symbol),
            lambda time, spectrum: transform(reaction(time, transform(spectrum))),
            [
                (length, STEPS_PER_KNOT * max(ceil(length / gap), MIN_KNOT_COUNT))
                for length, gap in stages
                if length > 0
            ],
        )
        times, spectra = zip(*islice(steps, None, None, STEPS_PER_KNOT), strict=True)
        spline = make_interp_spline(times, np.array(spectra), SPLINE_DEGREE)
        return lambda points: self._evaluate_series(spline, points)

    def _compute_wavenumbers(self) -> list[np.ndarray]:
        sizes = zip(self.widths, self.mode_counts, strict=True)
        return [np.pi / width * np.arange(1, count + 1) for width, count in sizes]

    def _evaluate_sines(self, x: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
        """For each axis, the sines of shape (points, modes), orthonormal on the grid."""
        axes = zip((x, y), self._compute_wavenumbers(), strict=True)
        return [np.sqrt(2 / (len(k) + 1)) * np.sin(np.outer(points, k)) for points, k in axes]

    def _evaluate_series(self, spline: BSpline, points: np.ndarray) -> np.ndarray:
        (x, x_indices), (y, y_indices) = map(np.unique_inverse, points.T[:2])
        x_sines, y_sines = self._evaluate_sines(x, y)
        weights = BSpline.design_matrix(points[:, 2], spline.t, spline.k, extrapolate=True).tocsc()
        values = np.zeros((len(points), len(self.diffusivities)))
        for index in np.flatnonzero(np.diff(weights.indptr)):
            column = slice(*weights.indptr[index : index + 2])
            rows = weights.indices[column]
            pairs, inverse = np.unique_inverse(x_indices[rows] * len(y) + y_indices[rows])
            columns, positions = np.unique_inverse(pairs // len(y))  # points on a grid share them
            lines = (x_sines[columns] @ spline.c[index])[:, positions]
            terms = np.vecdot(lines, y_sines[pairs % len(y)])[:, inverse]
            values[rows] += (weights.data[column] * terms).T
        return values


@lru_cache(maxsize=1)
def solve_forced_heat(duration: float, resolution_factor: float = 1) -> Field:
    """Solve u_t = Δu / 1000 + 5 sin(u²) (1 + 2 sin(πt/4)) sin 4πx sin 2πy on [0, 1]².

    The initial condition is sin 4πx sin 3πy. u is odd about x = 1/4, as its series is.
    """
    mode_counts = round(40 * resolution_factor) - 1, round(160 * resolution_factor) - 1
    equation = ReactionDiffusion((1 / 4, 1), [1e-3], mode_counts)
    x, y = equation.create_grid()
    pattern = 5 * np.sin(4 * np.pi * x) * np.sin(2 * np.pi * y)
    return equation.solve(
        (np.sin(4 * np.pi * x) * np.sin(3 * np.pi * y))[None],
        lambda time, u: np.sin(u * u) * (1 + 2 * np.sin(np.pi * time / 4)) * pattern,
        [(duration, 0.05 / resolution_factor)],
    )


@lru_cache(maxsize=1)
def solve_gray_scott(duration: float, resolution_factor: float = 1) -> Field:
    """Solve the Gray-Scott equations of the entry `gray-scott`, for (u, v) on [-1, 1]².

    Up to t = 200, 1 - u and v are negligible outside [-0.5, 0.5]², and are set to zero there.
    """
    half_width, mode_count = 0.5, round(256 * resolution_factor) - 1
    equation = ReactionDiffusion((2 * half_width,) * 2, [1e-5, 5e-6], (mode_count,) * 2)
    x, y = (axis - half_width for axis in equation.create_grid())

    def compute_reaction(_: float, fields: np.ndarray) -> np.ndarray:
        depletion, v = fields
        rate = (1 - depletion) * v * v
        return np.stack([rate - 0.04 * depletion, rate - 0.1 * v])

    spots = [np.exp(-80 * ((x + sign * 0.05) ** 2 + (y + sign * 0.02) ** 2)) for sign in (1, -1)]
    stages = [(min(duration, 15), 0.25 / resolution_factor), (duration - 15, 2 / resolution_factor)]
    evaluate_fields = equation.solve(np.stack(spots), compute_reaction, stages)

    def evaluate_solution(points: np.ndarray) -> np.ndarray:
        offsets = np.clip(points[:, :2] + half_width, 0, 2 * half_width)
        return [1, 0] + evaluate_fields(np.hstack([offsets, points[:, 2:]])) * [-1, 1]

    return evaluate_solution
