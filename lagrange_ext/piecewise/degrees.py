"""The degrees that the piecewise solver begins with."""

import math

from lagrange_ext.cells.legendre import Degrees
from lagrange_ext.discretization.context import Context

DEGREE_INCREMENT = 2  # of the solution that estimates the error; it adds an even and an odd term
# By the number of coordinates: the degree is a + b digits, where digits = -log10(tol).
STEADY_DEGREES = {1: (8, 1.0), 2: (6, 0.8), 3: (4, 0.5)}
SPACE_DEGREES = {1: (0, 0.0), 2: (9, 1.0), 3: (6, 0.7)}
TIME_DEGREES = {1: (24, 0.0), 2: (3, 0.8), 3: (4, 0.6)}


def choose_degrees(context: Context, tol: float, is_marching: bool) -> Degrees:
    """More digits favor higher degrees; an equation of higher order needs more for continuity."""
    dim, digits = context.problem.domain.dim, max(-math.log10(tol), 3)
    rules = [STEADY_DEGREES[dim]] * dim
    if is_marching:
        rules = [SPACE_DEGREES[dim]] * (dim - 1) + [TIME_DEGREES[dim]]
    extras = (context.orders.max(0) - 2).clip(0).tolist()
    if is_marching and dim > 1:
        extras[-1] = 4 * max(int(context.orders[:, -1].max()) - 1, 0)
    return tuple(round(a + b * digits) + extra for (a, b), extra in zip(rules, extras, strict=True))


def raise_degrees(degrees: Degrees) -> Degrees:
    return tuple(degree + DEGREE_INCREMENT for degree in degrees)
