"""The Tolman-Oppenheimer-Volkoff equations for the polytrope P = K ρ₀², in cgs units."""

from functools import lru_cache

import numpy as np
lazy from scipy.integrate import solve_ivp

from pinncat.references.aliases import Field
from pinncat.references.ode import RTOL

GRAVITATIONAL_CONSTANT = 6.6743e-8  # cm³ / (g s²), CODATA 2018
SPEED_OF_LIGHT = 2.99792458e10  # cm / s
SOLAR_MASS = 1.3271244e26 / GRAVITATIONAL_CONSTANT  # g, from the IAU's nominal G M☉
LENGTH_UNIT = GRAVITATIONAL_CONSTANT * SOLAR_MASS / SPEED_OF_LIGHT**2  # cm, for G = c = M☉ = 1
DENSITY_UNIT = SOLAR_MASS / LENGTH_UNIT**3  # g / cm³, for G = c = M☉ = 1
GEOMETRIC_K = 100
START_RADIUS = 1e-8  # in `LENGTH_UNIT`; the central values hold to rounding error up to it


@lru_cache(maxsize=128)
def solve_neutron_star(central_density: float, rtol: float = RTOL) -> tuple[float, Field]:
    """Integrate outward from the rest-mass density `central_density`, in g / cm³, to ρ₀ = 0.

    DOP853 integrates q = K ρ₀ and w = K m / r³ to the relative tolerance `rtol`, in units with
    G = c = M☉ = 1. Both are regular at the centre and at the surface.

    Returns:
        The radius R in cm, and (ρ₀, m) as a function of r / R, from (N, 1) to (N, 2).
    """

    def compute_derivatives(r: float, state: np.ndarray) -> list[float]:
        q, w = state
        gravity = r * (w + 4 * np.pi * q**2) / (GEOMETRIC_K - 2 * w * r**2)
        return [-(0.5 + q) * gravity, (4 * np.pi * q * (1 + q) - 3 * w) / r]

    def get_density(_: float, state: np.ndarray) -> float:
        return float(state[0])

    get_density.terminal = True  # type: ignore[attr-defined]
    central_q = GEOMETRIC_K * central_density / DENSITY_UNIT
    result = solve_ivp(
        compute_derivatives,
        (START_RADIUS, np.inf),
        [central_q, 4 * np.pi / 3 * central_q * (1 + central_q)],
        "DOP853",
        dense_output=True,
        events=get_density,
        rtol=rtol,
        atol=rtol * central_q / 100,
    )
    radius = float(result.t[-1])

    def evaluate_profile(points: np.ndarray) -> np.ndarray:
        r = radius * points[:, 0]
        q, w = result.sol(r.clip(START_RADIUS, radius)) / GEOMETRIC_K
        return np.column_stack([np.where(r < radius, DENSITY_UNIT * q, 0), SOLAR_MASS * w * r**3])

    return LENGTH_UNIT * radius, evaluate_profile
