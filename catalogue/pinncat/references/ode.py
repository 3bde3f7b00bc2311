"""Ordinary differential equations."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
lazy from scipy.integrate import solve_ivp
lazy from scipy.optimize import brentq

from pinncat.references.aliases import Field
from pinncat.references.radau import STAGE_COUNT, integrate_stiff_ode

RTOL = 3e-14  # just above the smallest that `solve_ivp` accepts
BRATU_TURNING_POINT = 4.798714561  # the θ at which the two branches of solutions meet


def _integrate_ode(
    derivatives: Callable[[float, np.ndarray], list[float]],
    initial_state: Sequence[float],
    end: float,
    rtol: float,
) -> Field:
    """The dense output of DOP853 on [0, end], from (N, 1) to (N, len(initial_state))."""
    result = solve_ivp(
        derivatives,
        (0, end),
        initial_state,
        "DOP853",
        dense_output=True,
        rtol=rtol,
        atol=rtol / 100,
    )
    return lambda points: result.sol(points[:, 0]).T


@lru_cache(maxsize=2)
def solve_blasius(rtol: float = RTOL) -> Field:
    """Solve f''' + f f'' / 2 = 0 with f(0) = f'(0) = 0 and f'(∞) = 1.

    The initial value problem with f''(0) = 1 is integrated to the relative tolerance `rtol`, and
    rescaled. Returns f(η), from (N, 1) to (N, 1).

    Source: Töpfer, Zeitschrift für Mathematik und Physik 60, 397 (1912).
    """
    unscaled = _integrate_ode(lambda _, f: [f[1], f[2], -f[0] * f[2] / 2], [0, 0, 1], 100, rtol)
    scale = unscaled(np.array([[15.0]]))[0, 1] ** -0.5
    return lambda eta: scale * unscaled(scale * eta)[:, :1]


@lru_cache(maxsize=32)
def solve_lorenz(sigma: float, rho: float, beta: float, end: float, rtol: float = RTOL) -> Field:
    """Solve x' = σ (y - x), y' = x (ρ - z) - y and z' = x y - β z from (-8, 7, 27).

    DOP853 integrates over [0, `end`] to the relative tolerance `rtol`. Returns (x, y, z) as a
    function of t, from (N, 1) to (N, 3).

    Source: Lorenz, Journal of the Atmospheric Sciences 20, 130 (1963).
    """

    def compute_derivatives(_: float, state: np.ndarray) -> list[float]:
        x, y, z = state
        return [sigma * (y - x), x * (rho - z) - y, x * y - beta * z]

    return _integrate_ode(compute_derivatives, [-8, 7, 27], end, rtol)


@lru_cache(maxsize=8)
def solve_robertson(end: float, stage_count: int = STAGE_COUNT) -> Field:
    """Solve Robertson's three rate equations from (1, 0, 0) on [0, `end`].

    `stage_count` is that of the Radau method. Returns the concentrations, from (N, 1) to (N, 3).
    """

    def compute_derivatives(y: np.ndarray) -> list[np.ndarray]:
        production, consumption = 0.04 * y[0] - 1e4 * y[1] * y[2], 3e7 * y[1] ** 2
        return [-production, production - consumption, consumption]

    return integrate_stiff_ode(compute_derivatives, [1, 0, 0], end, stage_count)


@lru_cache(maxsize=8)
def solve_van_der_pol(mu: float, end: float, stage_count: int = STAGE_COUNT) -> Field:
    """Solve y'' = μ (1 - y²) y' - y with y(0) = 2 and y'(0) = 0 on [0, `end`].

    `stage_count` is that of the Radau method. Returns y(t), from (N, 1) to (N, 1).
    """
    solution = integrate_stiff_ode(
        lambda y: [y[1], mu * (1 - y[0] ** 2) * y[1] - y[0]], [2, 0], end, stage_count
    )
    return lambda t: solution(t)[:, :1]


def solve_bratu(x: np.ndarray, strength: float) -> np.ndarray:
    """Solve u'' + λ exp(u) = 0 with u(0) = u(1) = 0, on the lower branch; λ is `strength`.

    u = -2 log(cosh((x - 1/2) θ / 2) / cosh(θ / 4)), where θ is the smaller root of
    θ = √(2λ) cosh(θ / 4). `x` and the result have shape (N, 1).

    Source: Bratu, Bulletin de la Société Mathématique de France 42, 113 (1914).
    """
    theta = brentq(
        lambda a: a - (2 * strength) ** 0.5 * np.cosh(a / 4), 0, BRATU_TURNING_POINT, xtol=1e-16
    )
    return -2 * np.log(np.cosh((x - 0.5) * theta / 2) / np.cosh(theta / 4))


def solve_steady_diffusion(
    x: np.ndarray, diffusivity: Callable[[np.ndarray], np.ndarray], node_count: int = 200
) -> np.ndarray:
    """Solve (k u')' = -1 with u(0) = 0 and k u' = 1 at x = 1, as u = ∫₀ˣ (2 - s) / k(s) ds.

    Args:
        x: Coordinates, of shape (N, 1).
        diffusivity: The elementwise function k.
        node_count: Of the Gauss-Legendre rule.

    Returns:
        u, of shape (N, 1).
    """
    nodes, weights = np.polynomial.legendre.leggauss(node_count)
    s = x * (nodes + 1) / 2
    return x / 2 * ((2 - s) / diffusivity(s) @ weights[:, None])
