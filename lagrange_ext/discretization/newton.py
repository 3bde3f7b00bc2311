"""Damped Gauss-Newton iteration, which reuses a factorization while that is cheaper.

A step is accepted if the next one, with the same factors, is shorter: the natural monotonicity
test of Deuflhard, Newton Methods for Nonlinear Problems (2004), section 3.3. Unlike the residual,
it does not depend on the scaling of the rows.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from lagrange_ext.cells.iterate import PiecewiseIterate
from lagrange_ext.discretization.factorization import Factorization, NonFiniteRows
from lagrange_ext.discretization.system import Discretization

RESIDUAL_FRACTION = 0.01  # a step below this fraction of the least-squares residual is negligible
MIN_STEP, ROUNDING_STEP = 1e-14, 1e-9  # below the second, a step that does not shrink is noise
STATIONARY_RTOL, ROUNDING_LOSS = 1e-4, 1e-22  # of the loss, which a null vector does not change
DORMANT_FRACTION = 1e-8  # of an output's scale, below which it is still zero
MIN_DESCENT = 0.05  # of the loss, by which a step that fails the test is accepted too
MIN_CHORD_STEPS, FLOPS_PER_BYTE = 3, 10  # a factorization costs 3 + flops / (10 bytes) chord steps


class NewtonLimits(NamedTuple):
    max_factorizations: int
    min_damping: float


class NewtonResult(NamedTuple):
    iterate: PiecewiseIterate
    residuals: list[np.ndarray]  # of each row set, before the last, negligible step
    factorization: Factorization
    is_converged: bool
    refactorization_count: int


class _Point(NamedTuple):
    """An iterate, with the step from it that one factorization gives."""

    iterate: PiecewiseIterate
    residuals: list[np.ndarray]
    step: PiecewiseIterate
    loss: float  # of all weighted rows
    residual_norm: float  # the root mean square over the cells, without the observations


@np.errstate(all="ignore")  # a trial step may overflow
def solve_newton(
    discretization: Discretization,
    iterate: PiecewiseIterate,
    factorize: Callable[[PiecewiseIterate], Factorization],
    tolerance: float,
    limits: NewtonLimits,
    factorization: Factorization | None = None,
) -> NewtonResult:
    """Iterate until a step is below `tolerance`, relative to the solution.

    Args:
        factorization: One to begin with, of a discretization that has the same rows.

    Raises:
        NonFiniteRows: If the rows are not finite at `iterate`.
    """
    factorization, count, damping = factorization or factorize(iterate), 0, 1.0
    is_current = factorization.discretization is discretization
    point = _evaluate_point(discretization, factorization, iterate)
    while damping >= limits.min_damping:
        discretization.context.check_deadline()
        iterate = add_step(point.iterate, point.step, damping)
        trial = _evaluate_point(discretization, factorization, iterate)
        size, ratio, goal = _compare_steps(factorization, point, trial, tolerance)
        if damping == 1 and size <= goal:
            solution = add_step(trial.iterate, trial.step)
            return NewtonResult(solution, trial.residuals, factorization, True, count)
        if damping == 1 and is_current and ratio > 0.5 and _is_noise(point, trial, size):
            return NewtonResult(point.iterate, point.residuals, factorization, True, count)
        is_descent = (
            limits.min_damping < 1 and trial.loss < (1 - MIN_DESCENT * damping) * point.loss
        )
        if ratio <= 1 - damping / 4 or is_descent:
            point, is_current = trial, False
            if damping == 1 and ratio ** _count_chord_steps(factorization) < goal / size:
                continue
            damping = min(1.0, 3 * damping)
        elif is_current:
            damping *= 0.5 if ratio < 3 else 0.2
            continue
        if (count := count + 1) > limits.max_factorizations:
            break
        try:
            factorization, is_current = factorize(point.iterate), True
        except NonFiniteRows:
            break
        point = _evaluate_point(discretization, factorization, point.iterate)
    return NewtonResult(point.iterate, point.residuals, factorization, False, count)


def get_trust_radius(iterate: PiecewiseIterate) -> float:
    """The longest step of the variables, which start at 0 or ±1 and have a scale of 1."""
    return 1 + float(iterate.variables.norm()) / 2


def add_step(
    iterate: PiecewiseIterate, step: PiecewiseIterate, factor: float = 1.0
) -> PiecewiseIterate:
    coefficients = iterate.coefficients + factor * step.coefficients
    variables = iterate.variables + factor * step.variables
    return replace(iterate, coefficients=coefficients, variables=variables)


def _evaluate_point(
    discretization: Discretization, factorization: Factorization, iterate: PiecewiseIterate
) -> _Point:
    residuals = discretization.compute_residuals(iterate)
    rows = factorization.weight_residuals(residuals)
    radius = get_trust_radius(iterate) if len(iterate.variables) else math.inf
    sets = zip(discretization.row_sets, residuals, factorization.weights, strict=True)
    loss = sum(np.square(r * w).sum() for row_set, r, w in sets if not row_set.is_observed)
    step = factorization.compute_steps(rows[:, None], radius)[0]
    residual_norm = math.sqrt(loss / len(discretization.partition))
    return _Point(iterate, residuals, step, float(rows @ rows), residual_norm)


def _compare_steps(
    factorization: Factorization, point: _Point, trial: _Point, tolerance: float
) -> tuple[float, float, float]:
    """The relative size of the trial's step, its ratio to the last, and a negligible size.

    Small cells count as much as large ones. An output that leaves zero only with the trial's step,
    as the product of a product does, has no ratio yet.
    """
    scale = np.maximum(*(factorization.compute_scale(p.iterate) for p in (point, trial)))
    measure_cells = factorization.discretization.measure_cells
    outputs = np.array([measure_cells(p.step.coefficients).mean(0) for p in (point, trial)])
    outputs /= scale**2
    is_dormant = measure_cells(trial.iterate.coefficients).mean(0) < (DORMANT_FRACTION * scale) ** 2
    squares = (outputs * (~is_dormant | is_dormant.all())).sum(1)
    if len(trial.step.variables):
        steps = torch.stack([point.step.variables, trial.step.variables])
        relative = steps / trial.iterate.variables.abs().clamp_min(1)
        squares += relative.square().sum(1).numpy(force=True)
    size = np.sqrt(squares[1] + outputs[1, is_dormant & ~is_dormant.all()].sum())
    residual_norm = trial.residual_norm * (factorization.scale / scale).min()
    return (
        size,
        np.sqrt(squares[1] / squares[0]),
        max(tolerance, RESIDUAL_FRACTION * residual_norm, MIN_STEP),
    )


def _is_noise(point: _Point, trial: _Point, size: float) -> bool:
    """Whether steps that do not shrink are rounding errors, or lie along a null vector."""
    is_stationary = abs(trial.loss - point.loss) <= STATIONARY_RTOL * point.loss
    return size < ROUNDING_STEP or is_stationary or point.loss < ROUNDING_LOSS


def _count_chord_steps(factorization: Factorization) -> float:
    """How many steps with the present factors cost as much as new ones."""
    return MIN_CHORD_STEPS + factorization.qr.flops / (FLOPS_PER_BYTE * factorization.qr.byte_count)
