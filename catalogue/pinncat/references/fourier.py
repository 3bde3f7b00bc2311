"""Periodic evolution equations, by a Fourier spectral method and exponential time differencing.

Each solver returns a function from points (x, t) of shape (N, 2) to values (N, outputs). Its
`resolution_factor` scales the resolution in both space and time.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
lazy from scipy.fft import fft, fftfreq, ifft
lazy from scipy.interpolate import NdBSpline, make_interp_spline
lazy from scipy.signal import resample

from pinncat.references.aliases import Field
from pinncat.references.exponential_integrator import Stage, iterate_steps

ElementwiseFunction = Callable[[np.ndarray], np.ndarray]

SPLINE_DEGREE = 5
INITIAL_OVERSAMPLING = 64  # limits the aliasing of a kink in the initial condition


@dataclass(frozen=True)
class EvolutionEquation:
    """u_t = L(∂x) u + M(∂x) N(u), periodic on [-half_width, half_width]."""

    initial_condition: ElementwiseFunction
    half_width: float
    linear_symbol: ElementwiseFunction  # L
    nonlinearity: ElementwiseFunction  # N
    nonlinear_symbol: ElementwiseFunction = np.ones_like  # M

    def solve(self, mode_count: int, stages: list[Stage], knots_per_mode: int = 1) -> Field:
        """A spline in (x, t) through every time step of u, or of Re u and Im u if u is complex."""
        times, spectra = zip(*self._iterate_steps(mode_count, stages), strict=True)
        knot_count = knots_per_mode * mode_count
        values = resample(np.array(spectra), knot_count, axis=1, domain="freq")
        values = np.append(values, values[:, :1], 1)
        is_complex = np.iscomplexobj(self.initial_condition(np.zeros(1)))
        outputs = [values.real, values.imag] if is_complex else [values.real]
        x = np.linspace(-self.half_width, self.half_width, knot_count + 1)
        time_spline = make_interp_spline(times, np.stack(outputs, -1), SPLINE_DEGREE)
        space_spline = make_interp_spline(x, time_spline.c, SPLINE_DEGREE, axis=1)
        return NdBSpline((space_spline.t, time_spline.t), space_spline.c, SPLINE_DEGREE)

    def _iterate_steps(
        self, mode_count: int, stages: list[Stage]
    ) -> Iterator[tuple[float, np.ndarray]]:
        """The time and the Fourier coefficients (mode_count,), at t = 0 and after each step."""
        wavenumbers = fftfreq(mode_count, 1 / mode_count).round().astype(int)
        derivative = 1j * np.pi * wavenumbers / self.half_width
        linear, multiplier = self.linear_symbol(derivative), self.nonlinear_symbol(derivative)

        def compute_nonlinear_term(_: float, spectrum: np.ndarray) -> np.ndarray:
            return multiplier * fft(self.nonlinearity(ifft(spectrum)))

        sample_count = INITIAL_OVERSAMPLING * mode_count
        x = np.linspace(-self.half_width, self.half_width, sample_count, endpoint=False)
        spectrum = fft(self.initial_condition(x))[wavenumbers] / INITIAL_OVERSAMPLING
        return iterate_steps(spectrum, linear, compute_nonlinear_term, stages)


@lru_cache(maxsize=2)
def solve_allen_cahn(diffusivity: float, resolution_factor: float = 1) -> Field:
    """Solve u_t = d u_xx + 5 u - 5 u³ on [-1, 1] × [0, 1] with u(x, 0) = x² cos πx.

    d is `diffusivity`. The first time steps are short, to resolve the initial kink at x = ±1.
    """
    equation = EvolutionEquation(
        initial_condition=lambda x: x**2 * np.cos(np.pi * x),
        half_width=1,
        linear_symbol=lambda d: diffusivity * d**2 + 5,
        nonlinearity=lambda u: -5 * u * u * u,
    )
    base_stages = [(1e-4, 10), (9e-4, 20), (9e-3, 30), (0.09, 60), (0.9, 300)]
    stages = [(duration, int(resolution_factor * count)) for duration, count in base_stages]
    mode_count = 1024 * round(6 * resolution_factor * max(1e-4 / diffusivity, 0.1) ** 0.5)
    return equation.solve(mode_count, stages)


@lru_cache(maxsize=2)
def solve_kdv(delta: float, resolution_factor: float = 1) -> Field:
    """Solve u_t + u u_x + δ² u_xxx = 0 on [-1, 1] × [0, 1] with u(x, 0) = cos πx."""
    equation = EvolutionEquation(
        initial_condition=lambda x: np.cos(np.pi * x),
        half_width=1,
        linear_symbol=lambda d: -(delta**2) * d**3,
        nonlinearity=np.square,
        nonlinear_symbol=lambda d: -d / 2,
    )
    mode_count = 32 * max(round(0.22 * resolution_factor / delta), 3)
    return equation.solve(mode_count, [(1, int(5000 * resolution_factor))], knots_per_mode=3)


@lru_cache(maxsize=2)
def solve_nls(half_width: float, resolution_factor: float = 1) -> Field:
    """Solve i h_t + h_xx / 2 + |h|² h = 0 with h(x, 0) = 2 sech x, for Re h and Im h.

    The domain is [-`half_width`, `half_width`] × [0, π/2].
    """
    equation = EvolutionEquation(
        initial_condition=lambda x: 2 / np.cosh(x) + 0j,
        half_width=half_width,
        linear_symbol=lambda d: 0.5j * d**2,
        nonlinearity=lambda h: 1j * abs(h) ** 2 * h,
    )
    stages = [(np.pi / 2, int(4000 * resolution_factor**2))]
    return equation.solve(int(512 * resolution_factor), stages, knots_per_mode=2)
