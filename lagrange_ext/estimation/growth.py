"""How strongly an initial-value problem amplifies a perturbation.

The correction's basis cannot represent a mode that grows by much more than 1e8. The error estimate
then misses it, and an iterate may stay on an unstable equilibrium that the solution leaves.
"""

from functools import reduce
from math import comb

import numpy as np
import torch

from lagrange_ext.analysis.symbol import compute_term_units, has_symbol
from lagrange_ext.approximation.linearization import Linearization
from lagrange_ext.approximation.protocols import Iterate
from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem

VISIBLE_GROWTH = 1e8  # the largest that the error estimate accounts for
SEGMENT_COUNT, STEPS_PER_SEGMENT = 20, 20
STEP_COUNT = SEGMENT_COUNT * STEPS_PER_SEGMENT
POSITION_COUNT = 3  # in space; the least growth among them counts
MAX_GROWTH = 1e40  # keeps the result finite
MAX_ADVECTIVE_FRACTION = 0.5  # of the points, at which advection may exceed the time derivatives
TEST_TIMES = np.array([0, 0.43, 1])  # the start, a generic time and the end, in box fractions
FIXED_GAIN_RTOL, PERIODIC_ATOL = 1e-6, 1e-9


def estimate_hidden_growth(problem: LeastSquaresProblem, iterate: Iterate) -> float:
    """The growth factor of the longest wave, or 0 if it is at most `VISIBLE_GROWTH`.

    The equation is linearized about `iterate`, and its coefficients are frozen in space. A half
    wavelength across the box then obeys a linear ODE, which backward differences integrate.
    Frozen coefficients are wrong for a traveling wave, so an advective problem gives 0.
    """
    domain, equation = problem.domain, problem.equation
    if equation is None or problem.is_inverse or not has_free_end(problem, iterate):
        return 0.0
    positions = domain.sample_interior(POSITION_COUNT if domain.dim > 1 else 1)
    points = np.repeat(positions[:, None], STEP_COUNT, 1)
    times = (np.arange(STEP_COUNT) + 0.5) / STEP_COUNT
    points[..., -1] = domain.lower[-1] + times * domain.extent[-1]
    rows = problem.create_evaluator(equation, points.reshape(1, -1, domain.dim)).linearize(iterate)
    if not has_symbol(rows) or not any(index[-1] for index in rows.terms.indices):
        return 0.0
    symbol = _compute_temporal_symbol(rows, domain.extent, iterate)
    advection, rate = np.abs(symbol.imag).sum((0, 3)), np.abs(symbol[1:]).sum((0, 3))
    if (advection > rate).mean(0).max() > MAX_ADVECTIVE_FRACTION:
        return 0.0
    with np.errstate(all="ignore"):
        paths = np.split(_compute_step_matrices(symbol.real), len(positions))
        growth = min(_measure_growth(steps, len(iterate.output_scale)) for steps in paths)
    return min(growth, MAX_GROWTH) if growth > VISIBLE_GROWTH else 0.0


def has_free_end(problem: LeastSquaresProblem, iterate: Iterate) -> bool:
    """Whether no condition, periodic feature or hard constraint applies at the final time."""
    if not problem.is_initial_value_problem:
        return False
    domain = problem.domain
    points = np.repeat(domain.sample_interior(1), len(TEST_TIMES), 0)
    points[:, -1] = domain.lower[-1] + TEST_TIMES * domain.extent[-1]
    rows = problem.create_output_evaluator(points).linearize(iterate.drop_correction())
    is_fixed_at_end = (rows.gains[:, 2] < FIXED_GAIN_RTOL * rows.gains[:, 1]).any()
    is_periodic = torch.allclose(rows.inputs[..., 0], rows.inputs[..., 2], 0, PERIODIC_ATOL)
    return not (is_fixed_at_end or is_periodic)


def _compute_temporal_symbol(
    rows: Linearization, extent: np.ndarray, iterate: Iterate
) -> np.ndarray:
    """The matrix of each time derivative for half a wave across the box, on scaled outputs.

    Its shape is (time orders, points, equations, outputs).
    """
    indices, scaled = rows.terms.indices, rows.sensitivity * iterate.output_scale[:, None]
    values = scaled.nan_to_num(0, 0, 0).numpy(force=True).transpose(1, 3, 0, 2)
    symbol = np.zeros((1 + max(index[-1] for index in indices), *values.shape[1:]), complex)
    units = compute_term_units(rows.terms, extent)
    for index, value, unit in zip(indices, values, units, strict=True):
        symbol[index[-1]] += value / unit * (1j * np.pi) ** sum(index[:-1])
    return symbol


def _compute_step_matrices(symbol: np.ndarray) -> np.ndarray:
    """Backward differences, as companion matrices that act on the last `order` values.

    Their shape is (points, order * outputs, order * outputs).
    """
    order, (point_count, size, _) = len(symbol) - 1, symbol.shape[1:]
    lags = range(order + 1)
    stencil = [[(-1) ** lag * comb(k, lag) * STEP_COUNT**k for k in lags] for lag in lags]
    current, *earlier = np.tensordot(np.array(stencil, float), symbol, 1)
    norms = np.abs(current).max(2, keepdims=True) + 1e-300
    steps = np.tile(np.eye(order * size, k=-size), (point_count, 1, 1))
    steps[:, :size] = -np.linalg.pinv(current / norms) @ (np.concatenate(earlier, 2) / norms)
    return steps


def _measure_growth(steps: np.ndarray, output_count: int) -> float:
    """The largest response to a constant perturbation at the start of any segment."""
    by_segment = steps.reshape(SEGMENT_COUNT, STEPS_PER_SEGMENT, *steps.shape[1:])
    segments = reduce(lambda product, step: step @ product, by_segment.swapaxes(0, 1))
    start = np.tile(np.eye(output_count), (steps.shape[1] // output_count, 1))
    responses, growth = start[:, :0], 0.0
    for segment in segments:
        responses = segment @ np.hstack([responses, start])
        growth = np.fmax(growth, np.abs(responses).max())
    return float(growth)
