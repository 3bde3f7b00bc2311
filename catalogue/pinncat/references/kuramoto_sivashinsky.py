"""The Kuramoto-Sivashinsky equation, by a Fourier method in x and Radau IIA collocation in t.

Chaos amplifies every error, so the method has a high order and works in `np.longdouble`.
"""

from functools import lru_cache

import numpy as np
lazy from scipy.fft import irfft, rfft

from pinncat.references.aliases import Field
from pinncat.references.radau import create_piecewise_polynomial, create_radau_scheme

STAGE_COUNT = 10
MODE_COUNT = 160
STEPS_PER_UNIT_TIME = 250
ITERATION_TOLERANCE = 100 * np.finfo(np.longdouble).eps  # of an update to a Fourier coefficient
MAX_ITERATIONS = 40


@lru_cache(maxsize=2)
def solve_kuramoto_sivashinsky(duration: float, resolution_factor: float = 1) -> Field:
    """Solve u_t + (100/16) u u_x + (100/16²) u_xx + (100/16⁴) u_xxxx = 0, with period 2π in x.

    The initial condition is cos x (1 + sin x). The stage equations are solved by a fixed-point
    iteration in which only the linear terms are implicit.

    Args:
        duration: The final time.
        resolution_factor: Scales the number of Fourier modes and of time steps.

    Returns:
        u(x, t), from (N, 2) to (N, 1).
    """
    k = np.arange(round(resolution_factor * MODE_COUNT))[:, None]
    step_count = int(np.ceil(resolution_factor * STEPS_PER_UNIT_TIME * duration))
    step, scheme = np.longdouble(duration) / step_count, create_radau_scheme(STAGE_COUNT)
    linear_symbol, step_matrix = (
        100 * (k**2 / 16**2 - k**4 / 16**4),
        step * scheme.integration_matrix,
    )
    jacobians = np.eye(STAGE_COUNT) - linear_symbol[:, :, None] * step_matrix
    inverses = np.linalg.inv(jacobians.astype(float))

    def compute_derivatives(spectra: np.ndarray) -> np.ndarray:
        u = irfft(spectra, 3 * len(k), axis=0, norm="forward")  # padded against aliasing
        squares = rfft(u * u, axis=0, norm="forward")[: len(k)]
        return linear_symbol * spectra - 100j / 32 * k * squares

    spectrum, polynomials = np.zeros((len(k), 1), np.clongdouble), []
    spectrum[1:3, 0] = 1 / 2, -1j / 4
    for _ in range(step_count):
        increments = np.zeros((len(k), STAGE_COUNT), np.clongdouble)
        for _ in range(MAX_ITERATIONS):
            residual = increments - compute_derivatives(spectrum + increments) @ step_matrix.T
            update = np.matvec(inverses, residual.astype(complex))
            increments -= update
            if abs(update).max() < ITERATION_TOLERANCE:
                break
        coefficients = scheme.interpolation_matrix @ increments.T
        coefficients[0] += spectrum[:, 0]
        polynomials.append(coefficients.astype(complex))
        spectrum = spectrum + increments[:, -1:]
    evaluate_spectra = create_piecewise_polynomial(
        step * np.arange(step_count + 1), np.array(polynomials)
    )

    def evaluate_solution(points: np.ndarray) -> np.ndarray:
        times, time_index = np.unique(points[:, 1], return_inverse=True)
        terms = evaluate_spectra(times[:, None])[time_index] * np.exp(1j * points[:, :1] * k.T)
        return 2 * terms.real.sum(1, keepdims=True)  # the mean of u is zero

    return evaluate_solution
