"""A proxy for the solution, which autograd can differentiate from a jet alone.

The user's `pde(x, y)` and conditions run unchanged on it, on a graph that holds no part of the
approximation. Each derivative that they request becomes a leaf of that graph.
"""

import weakref
from functools import lru_cache, partial
from itertools import compress, product
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from lagrange_ext.autodiff.taylor import MultiIndex, MultiIndexSet, compute_index_factorial

# The value of a derivative that is not in the jet. It is nonzero, so that the gradient reveals
# even a residual that uses only its square.
PLACEHOLDER = 0.7390851332
MIN_SPARSE_SIZE = 10_000  # entries of a gradient, above which its zero rows are worth finding


class MissingDerivatives(Exception):
    """A residual depends on derivatives that were not propagated."""

    def __init__(self, indices: set[MultiIndex]) -> None:
        self.indices = indices


class JetProxy:
    """Tensors `x`, (N, dim), and `y`, (N, outputs), for which autograd returns a jet's derivatives.

    Args:
        points: (N, dim).
        jet: (terms, outputs, N).

    Attributes:
        is_frozen: Whether the user's code has finished. A reverse pass then ignores `x`.
    """

    def __init__(self, points: Tensor, jet: Tensor, terms: MultiIndexSet) -> None:
        self.x = points.detach().requires_grad_()
        self.is_frozen = False
        self._jet, self._terms = jet, terms
        self._leaves: list[Tensor] = []  # by order
        self.y = self.create_derivatives(0)[0].T

    def create_derivatives(self, order: int) -> Tensor:
        """All partial derivatives of one order, as a graph node: (dim ** order, outputs, N)."""
        if order == len(self._leaves):
            table = _create_derivative_table(self._terms, order, self.x.device)
            leaf = self._jet[table.positions]
            if order > 1:
                leaf *= table.factorials
            if table.missing_indices:
                leaf[table.missing_rows] = PLACEHOLDER
            self._leaves.append(leaf.requires_grad_())
        return _Derivatives.apply(self.x, self._leaves[order], self, order)

    def compute_sensitivity(self, total: Tensor) -> Tensor:
        """The gradient of the scalar `total` with respect to the jet: (terms, outputs, N).

        Raises:
            MissingDerivatives: If `total` depends on a derivative that is not in the jet.
        """
        self.is_frozen = True
        sensitivity, missing = torch.zeros_like(self._jet), set[MultiIndex]()
        if not total.requires_grad:
            return sensitivity
        gradients = torch.autograd.grad(total, self._leaves, retain_graph=True, allow_unused=True)
        for order, gradient in enumerate(gradients):
            if gradient is not None:
                table = _create_derivative_table(self._terms, order, self.x.device)
                if table.missing_indices:
                    is_used = (gradient[table.missing_rows].abs() > 0).flatten(1).any(1)
                    missing.update(compress(table.missing_indices, is_used.tolist()))
                sensitivity.index_add_(0, table.positions, gradient * table.factorials)
        if missing:
            raise MissingDerivatives(missing)
        return sensitivity


class _Context(Protocol):
    proxy: JetProxy
    order: int


class _Derivatives(torch.autograd.Function):
    """The derivatives of one order as a function of `x`, whose derivative is the next order."""

    @staticmethod
    def forward(ctx: _Context, x: Tensor, leaf: Tensor, proxy: JetProxy, order: int) -> Tensor:
        ctx.proxy, ctx.order = weakref.proxy(proxy), order  # the proxy owns the graph
        return leaf.view_as(leaf)

    @staticmethod
    def backward(ctx: _Context, gradient: Tensor) -> tuple[Tensor | None, Tensor, None, None]:
        if ctx.proxy.is_frozen:
            return None, gradient, None, None
        higher = ctx.proxy.create_derivatives(ctx.order + 1)
        count = gradient.shape[0] * gradient.shape[1]
        higher, rows = higher.view(-1, count, gradient.shape[2]), gradient.reshape(count, -1)
        if count > 1 and rows.numel() > MIN_SPARSE_SIZE and not rows.requires_grad:
            used = rows.any(1).nonzero()[:, 0].tolist()  # a constant seed often selects one row
            if len(used) == 1:
                return (higher[:, used[0]] * rows[used[0]]).T, gradient, None, None
        products = higher * rows
        return (products.sum(1) if count > 1 else products[:, 0]).T, gradient, None, None


class _DerivativeTable(NamedTuple):
    """Relates a jet to the derivatives of one order, which have a row for each tuple of axes."""

    positions: Tensor  # of each row's term in the jet; 0 if it is missing
    factorials: Tensor  # (rows, 1, 1)
    missing_rows: Tensor
    missing_indices: list[MultiIndex]  # of those rows


@lru_cache(maxsize=256)
def _create_derivative_table(
    terms: MultiIndexSet, order: int, device: torch.device
) -> _DerivativeTable:
    axes = range(terms.dim)
    indices = [tuple(map(path.count, axes)) for path in product(axes, repeat=order)]
    missing_rows = [row for row, index in enumerate(indices) if index not in terms.positions]
    # The default device does not apply within a reverse pass.
    to_tensor = partial(torch.tensor, dtype=torch.long, device=device)
    return _DerivativeTable(
        to_tensor([terms.positions.get(index, 0) for index in indices]),
        to_tensor([compute_index_factorial(index) for index in indices]).double().view(-1, 1, 1),
        to_tensor(missing_rows),
        [indices[row] for row in missing_rows],
    )
