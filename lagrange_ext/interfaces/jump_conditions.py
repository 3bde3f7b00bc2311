"""The conditions at an interface that the form of the equation implies.

Across a surface with normal n, the derivative ∂ⱼq of a quantity q holds nⱼ [q] δ, where [q] is the
jump. The coefficient of δ in each residual must vanish: that is the condition of level 1, such as
[k ∂T/∂n] = 0. A derivative within q gives δ', whose coefficient is that of level 2: [T] = 0.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from lagrange_ext.assembly.residual_blocks import (
    BlockKind,
    ResidualBlock,
    ResidualFunction,
    stack_residual,
)
from lagrange_ext.autodiff.derivative_recorder import DerivativeRecorder
from lagrange_ext.autodiff.taylor import MultiIndexSet

# A vector, (dim,); one for each pair, (N, dim); or a function of one side's points for those.
type Direction = np.ndarray | Callable[[np.ndarray], np.ndarray]


def create_jump_block(
    equation: ResidualBlock,
    level_count: int,
    directions: Sequence[Direction],
    is_scaled: bool = True,
) -> ResidualBlock:
    """A block at pairs of points, whose row `component * level_count + level - 1` is a condition.

    Args:
        level_count: The order of the equation.
        directions: The normal; or one for each level, of which the last is repeated.
        is_scaled: Whether a row is divided by the sum of the coefficients of its jumps.
    """

    def bind(points: np.ndarray) -> ResidualFunction:
        function = equation.bind(points)
        side = points[: len(points) // 2]
        vectors = [torch.as_tensor(d(side) if callable(d) else d) for d in directions]
        vectors += vectors[-1:] * (level_count - len(vectors))

        def compute_rows(x: Tensor, y: Tensor) -> list[Tensor]:
            with DerivativeRecorder(x) as recorder:
                residual = function(x, y)
            components = stack_residual(residual).T
            return [r for c in components for r in _compute_jumps(recorder, c, vectors, is_scaled)]

        return compute_rows

    terms = MultiIndexSet(equation.terms.dim)
    return ResidualBlock(
        "an interface", BlockKind.INTERFACE, bind, terms, np.empty((2, 0, terms.dim))
    )


def _compute_jumps(
    recorder: DerivativeRecorder, residual: Tensor, directions: list[Tensor], is_scaled: bool
) -> Iterator[Tensor]:
    """One row for each level. A coefficient outside a derivative is averaged over both sides."""
    quantities = torch.stack(recorder.quantities).unflatten(1, (2, -1))
    outputs, seeds = residual, torch.ones_like(residual)
    for direction in directions:
        gradients = torch.autograd.grad(
            outputs, recorder.perturbations, seeds, create_graph=True, materialize_grads=True
        )
        weights = (torch.stack(gradients).unflatten(1, (2, -1)) * direction).sum(3).mean(1)
        if is_scaled:
            weights = weights / weights.abs().sum(0).clamp_min(1e-100)
        yield (weights * (quantities[:, 1] - quantities[:, 0])).sum(0)
        outputs, seeds = quantities, weights[:, None].expand(-1, 2, -1)
