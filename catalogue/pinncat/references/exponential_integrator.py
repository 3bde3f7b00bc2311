"""ETDRK4 of Cox and Matthews, doi:10.1006/jcph.2002.6995, for u' = L u + N(t, u)."""

from collections.abc import Callable, Iterator
from math import factorial

import numpy as np
from numpy.polynomial.polynomial import polyval

Stage = tuple[float, int]  # a duration and its number of time steps


def iterate_steps(
    u: np.ndarray,
    linear: np.ndarray,
    nonlinear: Callable[[float, np.ndarray], np.ndarray],
    stages: list[Stage],
) -> Iterator[tuple[float, np.ndarray]]:
    """Yield the time and u, at t = 0 and after each step. `linear` is the diagonal of L."""
    time = 0.0
    yield time, u
    for duration, step_count in stages:
        h = duration / step_count
        half_propagator = np.exp(linear * h / 2)
        half_phi1 = _evaluate_phi(1, linear * h / 2) * h / 2
        phi1, phi2, phi3 = (h * _evaluate_phi(order, linear * h) for order in (1, 2, 3))
        propagator, end_weight, middle_weight = half_propagator**2, 4 * phi3 - phi2, phi2 - 2 * phi3
        for _ in range(step_count):
            n_u = nonlinear(time, u)
            n_a = nonlinear(time + h / 2, a := half_propagator * u + half_phi1 * n_u)
            n_b = nonlinear(time + h / 2, half_propagator * u + half_phi1 * n_a)
            n_c = nonlinear(time + h, half_propagator * a + half_phi1 * (2 * n_b - n_u))
            u = propagator * u + phi1 * n_u + end_weight * (n_c - n_u)
            u += 2 * middle_weight * (n_a + n_b - 2 * n_u)
            time += h
            yield time, u


def _evaluate_phi(order: int, z: np.ndarray) -> np.ndarray:
    """φ(z) = Σ zⁿ / (n + order)!: by that series for |z| < 1, where the closed form cancels."""
    coefficients = [1 / factorial(n) for n in range(order + 18)]
    is_small = abs(z) < 1
    small, large = np.where(is_small, z, 0), np.where(is_small, 1, z)
    closed_form = (np.exp(large) - polyval(large, coefficients[:order])) / large**order
    return np.where(is_small, polyval(small, coefficients[order:]), closed_form)
