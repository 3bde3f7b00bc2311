"""Stiff initial value problems, by adaptive Radau IIA collocation in extended precision.

The time, the state and the residuals are `np.longdouble`, so that rounding does not shift the fast
transitions of a relaxation oscillation. Where that type is float64, the accuracy is lower.

Source: Hairer and Wanner, Solving Ordinary Differential Equations II (1996), section IV.5.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from pinncat.references.aliases import Field

# From states (outputs, N) to a derivative (N,) per output. It must accept complex states.
RightHandSide = Callable[[np.ndarray], Sequence[np.ndarray]]

STAGE_COUNT = 16
RTOL = 1e-13  # of a step's two highest Legendre coefficients, relative to the output's magnitude
ATOL = 1e-40  # prevents a division by zero
INITIAL_STEP_FRACTION = 1e-9  # of the time interval
STEP_SAFETY_FACTOR, MIN_STEP_FACTOR, MAX_STEP_FACTOR = 0.8, 0.3, 3.0
MIN_STEP_ULPS = 10  # rounding could undo the reduction of a shorter step
MAX_NEWTON_ITERATIONS = 10
COMPLEX_STEP = 1e-100


class RadauScheme(NamedTuple):
    integration_matrix: np.ndarray  # (stages, stages): the Butcher matrix
    interpolation_matrix: np.ndarray  # (stages + 1, stages): from increments to Legendre series


def _invert_matrix(matrix: np.ndarray) -> np.ndarray:
    """LAPACK's float64 inverse, refined to the precision of `matrix` by a Newton-Schulz step."""
    inverse = np.linalg.inv(matrix.astype(float))
    return inverse + inverse @ (np.eye(len(matrix)) - matrix @ inverse)


@lru_cache(maxsize=2)
def create_radau_scheme(stage_count: int) -> RadauScheme:
    """Return the matrices of the Radau IIA method with `stage_count` stages, for a unit step."""
    interior_nodes = legendre.legroots([0] * (stage_count - 1) + [-1, 1])[:-1]
    nodes = np.array([-1, *interior_nodes.real, 1], np.longdouble)
    vandermonde = legendre.legvander(nodes, stage_count)
    lagrange_basis = _invert_matrix(vandermonde[1:, :-1])
    return RadauScheme(
        vandermonde[1:] @ legendre.legint(lagrange_basis, lbnd=-1) / 2,
        _invert_matrix(vandermonde)[:, 1:],
    )


def _solve_stages(
    compute_derivatives: RightHandSide, state: np.ndarray, step_matrix: np.ndarray
) -> np.ndarray | None:
    """Solve Z = `step_matrix` f(`state` + Z) for the increments Z, of shape (stages, outputs).

    Returns None if Newton's method does not converge. Its Jacobian is a complex-step derivative.
    """
    increments = np.zeros((len(step_matrix), len(state)), np.longdouble)
    perturbations = 1j * COMPLEX_STEP * np.eye(len(state))[:, :, None]
    for _ in range(MAX_NEWTON_ITERATIONS):
        stages = (state + increments).T
        residual = increments - step_matrix @ np.array(compute_derivatives(stages)).T
        perturbed = np.array(compute_derivatives(stages.astype(float)[:, None] + perturbations))
        coupling = np.einsum("ij,abj->iajb", step_matrix.astype(float), perturbed.imag)
        jacobian = np.eye(residual.size) - coupling.reshape(residual.size, -1) / COMPLEX_STEP
        update = np.linalg.solve(jacobian, residual.astype(float).ravel()).reshape(residual.shape)
        increments -= update
        if (abs(update) <= RTOL * abs(state + increments).max(0) + ATOL).all():
            return increments
    return None


def integrate_stiff_ode(
    compute_derivatives: RightHandSide,
    initial_state: Sequence[float],
    end: float,
    stage_count: int = STAGE_COUNT,
) -> Field:
    """Solve the autonomous system y' = f(y) on [0, `end`].

    Args:
        compute_derivatives: The function f.
        initial_state: y(0).
        end: The final time.
        stage_count: The degree of each step's polynomial. The order is 2 `stage_count` - 1.

    Returns:
        y(t), from (N, 1) to (N, len(initial_state)).
    """
    scheme, state = create_radau_scheme(stage_count), np.array(initial_state, np.longdouble)
    times, polynomials, step = [np.longdouble(0)], [], np.longdouble(INITIAL_STEP_FRACTION * end)
    while (time := times[-1]) < end:
        if step < MIN_STEP_ULPS * np.spacing(time):
            raise FloatingPointError(f"The step size underflows at t = {time}, before end = {end}.")
        next_time = np.minimum(time + step, end)
        step = next_time - time
        with np.errstate(all="ignore"):  # a divergent Newton iteration only rejects the step
            increments = _solve_stages(compute_derivatives, state, step * scheme.integration_matrix)
        if increments is None:
            step *= MIN_STEP_FACTOR
            continue
        coefficients = scheme.interpolation_matrix @ increments
        coefficients[0] += state
        error = (abs(coefficients[-2:]) / (RTOL * abs(coefficients).max(0) + ATOL)).max()
        if error <= 1:
            times.append(next_time)
            polynomials.append(coefficients.astype(float))
            state = state + increments[-1]
        factor = STEP_SAFETY_FACTOR * (error + ATOL) ** (-1 / stage_count)
        step *= np.clip(factor, MIN_STEP_FACTOR, MAX_STEP_FACTOR)
    return create_piecewise_polynomial(np.array(times), np.array(polynomials))


def create_piecewise_polynomial(breakpoints: np.ndarray, coefficients: np.ndarray) -> Field:
    """Join Legendre series, of shape (intervals, degree + 1, outputs), into a function of time."""

    def evaluate_solution(points: np.ndarray) -> np.ndarray:
        index = np.searchsorted(breakpoints[1:-1], points[:, 0])
        local = 2 * (points[:, 0] - breakpoints[index]) / np.diff(breakpoints)[index] - 1
        basis = legendre.legvander(local.astype(float), coefficients.shape[1] - 1)
        values = np.zeros((len(points), coefficients.shape[2]), coefficients.dtype)
        for degree in range(coefficients.shape[1]):
            values += basis[:, [degree]] * coefficients[index, degree]
        return values

    return evaluate_solution
