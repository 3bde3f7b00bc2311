"""The trust-region subproblem of a small least-squares problem."""

import math

import numpy as np
from scipy.optimize import brentq

MIN_SINGULAR_VALUE = 1e-12  # for columns whose norm is about 1; a smaller one is noise
MAX_EXPONENT = 700  # of e, within the range of float64


def solve_within_radius(matrix: np.ndarray, right_side: np.ndarray, radius: float) -> np.ndarray:
    """Minimize |A x - b| over |x| ≤ radius, for b of shape (rows, 1), by Levenberg's damping."""
    left, singular_values, right = np.linalg.svd(matrix, full_matrices=False)
    gradient = (singular_values * (singular_values > MIN_SINGULAR_VALUE))[:, None] * (
        left.T @ right_side
    )

    def solve_damped(exponent: float) -> np.ndarray:
        return right.T @ (gradient / (singular_values[:, None] ** 2 + math.exp(exponent)))

    if not radius < np.linalg.norm(solution := solve_damped(-MAX_EXPONENT)) < math.inf:
        return solution
    bracket = -MAX_EXPONENT, MAX_EXPONENT
    return solve_damped(brentq(lambda x: np.linalg.norm(solve_damped(x)) - radius, *bracket))
