"""The piecewise polynomial as a DeepXDE network."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn.modules.module import _IncompatibleKeys

from lagrange_ext.approximation.unknowns import split_entries
from lagrange_ext.autodiff.taylor import MultiIndex
from lagrange_ext.backend import dde
from lagrange_ext.cells.iterate import PiecewiseIterate
from lagrange_ext.cells.partition import Partition
from lagrange_ext.cells.points import evaluate_derivatives
from lagrange_ext.cells.stored_partition import REGION_BUFFER_NAMES, restore_partition
from lagrange_ext.errors import ProblemError

BUFFER_NAMES = ("lower", "upper", "end", "scatter", "scatter_variables")


class PiecewiseLagrange(dde.nn.NN):
    """A polynomial on each cell of a partition, which `lagrange_ext.train` chooses and fits.

    It takes an output transform, but no feature transform, and its outputs are float64. The names
    of the parameter and the buffers are part of the stored format.

    Args:
        outputs: Their number.
        periodic: The indices of the coordinates whose two ends are joined.

    Attributes:
        coefficients: Of Legendre series: (cells, degrees[0] + 1, ..., degrees[-1] + 1, outputs).
        lower: The lower corner of each cell: (cells, dim).
        upper: The upper corner.
        end: The last coordinate up to which there is a solution. Beyond it, the outputs are NaN.
        scatter: The change of `coefficients` for each column of the variables' covariance factor.
        scatter_variables: That of the variables: (variables, variables).
        regions: That of each cell; None unless there are curved interfaces. The other buffers
            of `REGION_BUFFER_NAMES` then hold the `RegionMap`.
    """

    lower: Tensor
    upper: Tensor
    end: Tensor
    scatter: Tensor
    scatter_variables: Tensor

    def __init__(self, outputs: int = 1, periodic: Sequence[int] = ()) -> None:
        super().__init__()
        if not isinstance(outputs, int | np.integer) or outputs < 1:
            raise ValueError(f"outputs must be a positive integer, not {outputs!r}.")
        self.output_count, self.periodic = int(outputs), tuple(periodic)
        self.coefficients = torch.nn.Parameter(torch.zeros(0, outputs, dtype=torch.float64))
        for name in BUFFER_NAMES:
            self.register_buffer(name, torch.zeros(0, 0, dtype=torch.float64))
        for name in REGION_BUFFER_NAMES:
            self.register_buffer(name, None)
        self._partition: Partition | None = None

    @property
    def partition(self) -> Partition:
        if self._partition is None:
            buffers = {name: buffer.numpy(force=True) for name, buffer in self.named_buffers()}
            self._partition = restore_partition(buffers)
        return self._partition

    @property
    def cell_count(self) -> int:
        return len(self.lower)

    @property
    def degrees(self) -> tuple[int, ...]:
        return tuple(size - 1 for size in self.coefficients.shape[1:-1])

    def apply_feature_transform(self, transform: object) -> None:
        raise ProblemError(
            "PiecewiseLagrange takes no feature transform, since its cells adapt to the solution. "
            "Remove the call, or use lagrange_ext.Network."
        )

    def store_iterate(self, iterate: PiecewiseIterate, end: float = math.inf) -> None:
        """Adopt the cells and the coefficients of `iterate`, and discard the covariance factor."""
        to_tensor, self._partition = self.coefficients.new_tensor, iterate.partition
        self.coefficients = torch.nn.Parameter(to_tensor(iterate.coefficients))
        self.lower, self.upper = to_tensor(self._partition.lower), to_tensor(self._partition.upper)
        self.end = to_tensor(end)
        self.scatter, self.scatter_variables = to_tensor([]), to_tensor([])
        arrays = []
        if (region_map := self._partition.region_map) is not None:
            arrays = [self._partition.regions, region_map.leaves.lower, region_map.leaves.upper]
            arrays += [region_map.coefficients, region_map.labels]
        for name, array in zip_longest(REGION_BUFFER_NAMES, arrays):
            setattr(self, name, None if array is None else torch.tensor(array).to(self.end.device))

    @contextmanager
    def apply_covariance_step(
        self, index: int, variables: Sequence[Tensor], size: float = 1.0
    ) -> Iterator[None]:
        """Temporarily add `size` times a column of the factor to the solution and `variables`."""
        tensors = [self.coefficients, *variables]
        saved = [tensor.data.clone() for tensor in tensors]
        steps = [self.scatter[index], *split_entries(self.scatter_variables[index], variables)]
        for tensor, step in zip(tensors, steps, strict=True):
            tensor.data.add_(step, alpha=size)
        try:
            yield
        finally:
            for tensor, value in zip(tensors, saved, strict=True):
                tensor.data.copy_(value)

    def load_state_dict(
        self, state: Mapping[str, Tensor], strict: bool = True, assign: bool = False
    ) -> _IncompatibleKeys:
        """Load a state, and adopt its cells and degrees."""
        self.coefficients = torch.nn.Parameter(
            self.coefficients.new_empty(state["coefficients"].shape)
        )
        for name in BUFFER_NAMES:
            setattr(self, name, self.coefficients.new_empty(state[name].shape))
        for name in REGION_BUFFER_NAMES:
            setattr(self, name, torch.empty_like(state[name]) if name in state else None)
        self._partition = None
        return super().load_state_dict(state, strict, assign)

    def forward(self, inputs: Tensor) -> Tensor:
        """Map points, (N, dim), to outputs, (N, outputs). It is differentiable in the points."""
        if not self.cell_count:
            raise ProblemError("PiecewiseLagrange has no cells yet. Call lagrange_ext.train first.")
        x = inputs.double()
        y = _Derivative.apply(x, self, (0,) * x.shape[1])
        return y if self._output_transform is None else self._output_transform(x, y)

    def compute_derivative(self, x: Tensor, index: MultiIndex) -> Tensor:
        """One partial derivative of the outputs before any transform: (N, outputs)."""
        points, coefficients = x.numpy(force=True), self.coefficients.numpy(force=True)
        values = evaluate_derivatives(self.partition, coefficients, points, [index])[0].T
        values[points[:, -1] > float(self.end)] = np.nan
        return x.new_tensor(values)


class _Context(Protocol):
    network: PiecewiseLagrange
    index: MultiIndex
    saved_tensors: tuple[Tensor, ...]

    def save_for_backward(self, *tensors: Tensor) -> None: ...


class _Derivative(torch.autograd.Function):
    """A partial derivative of the network as a function of `x`, whose gradient is the next."""

    @staticmethod
    def forward(ctx: _Context, x: Tensor, network: PiecewiseLagrange, index: MultiIndex) -> Tensor:
        ctx.network, ctx.index = network, index
        ctx.save_for_backward(x)
        return network.compute_derivative(x, index)

    @staticmethod
    def backward(ctx: _Context, gradient: Tensor) -> tuple[Tensor, None, None]:
        (x,), columns = ctx.saved_tensors, []
        for axis in range(x.shape[1]):
            index = tuple(order + (i == axis) for i, order in enumerate(ctx.index))
            columns.append((gradient * _Derivative.apply(x, ctx.network, index)).sum(1))
        return torch.stack(columns, 1), None, None
