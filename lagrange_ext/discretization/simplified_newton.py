"""Newton's method on a slab, with the approximate Jacobian of a `StageSolver`."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lagrange_ext.cells.iterate import PiecewiseIterate
from lagrange_ext.discretization.newton import MIN_STEP, ROUNDING_STEP
from lagrange_ext.discretization.stages import StageSolver
from lagrange_ext.discretization.system import Discretization
from lagrange_ext.linalg.anderson import AndersonMixer

MAX_STEPS = 25
TAIL_FRACTION = 3e-3  # of the highest term in time; a slab with a large one will be rejected
# Of a step in the domain to its coefficients. Below it, those of a thin cut cell cancel to noise.
NOISE_RATIO = 1e-10
RATE_WINDOW = 3  # steps, whose rate must promise convergence within `MAX_STEPS`


class StageResult(NamedTuple):
    iterate: PiecewiseIterate
    residuals: list[np.ndarray]  # of each row set, before the last, negligible step
    is_converged: bool
    step_count: int


@np.errstate(all="ignore")  # a step may overflow
def solve_stages(
    stages: StageSolver,
    compute_residuals: Callable[[PiecewiseIterate], list[np.ndarray]],
    iterate: PiecewiseIterate,
    tolerance: float,
) -> StageResult:
    """Iterate until a step is below `tolerance`, relative to the solution."""
    factorization, sizes = stages.factorization, []
    system = factorization.discretization
    is_last = np.arange(system.degrees[-1] + 1)[:, None] == system.degrees[-1]
    for count in range(MAX_STEPS):
        system.context.check_deadline()
        residuals = compute_residuals(iterate)
        step = stages.compute_step(residuals)
        image = iterate.with_coefficients(iterate.coefficients + step)
        if count < 2:
            scale = np.maximum(
                factorization.compute_scale(image), factorization.scale * (not count)
            )
        size, tail = (
            np.sqrt((system.measure_cells(series) / scale**2).mean(0).sum())
            for series in (step, image.coefficients * is_last)
        )
        sizes.append(size)
        noise = max(ROUNDING_STEP, NOISE_RATIO * np.abs(step / scale).max())
        is_noise = count > 0 and sizes[-2] / 2 < size < noise
        if size <= max(tolerance, TAIL_FRACTION * tail, MIN_STEP) or is_noise:
            return StageResult(image, residuals, True, count)
        has_rate = count >= RATE_WINDOW
        rate = (size / sizes[-RATE_WINDOW - 1]) ** (1 / RATE_WINDOW) if has_rate else 0
        if not size * rate ** (MAX_STEPS - count) <= max(tolerance, ROUNDING_STEP):
            break
        if not count:
            mixer = AndersonMixer(factorization.scale * _measure_excess(system, step))
        iterate = iterate.with_coefficients(mixer.extrapolate(iterate.coefficients, step))
    return StageResult(iterate, residuals, False, count)


def _measure_excess(system: Discretization, series: np.ndarray) -> np.ndarray:
    """The ratio of its norms on each cell's box and on its part in the domain, to broadcast."""
    squares = np.square(series).sum(tuple(range(1, series.ndim)), keepdims=True)
    inside = system.measure_cells(series).sum(1).reshape(squares.shape)
    return np.sqrt((squares + 1e-300) / (inside + 1e-300))
