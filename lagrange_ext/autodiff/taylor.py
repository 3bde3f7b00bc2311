"""Taylor-mode differentiation: arithmetic on truncated Taylor series in the coordinates.

A jet is a tensor of shape (terms, width, points). The term with the multi-index α holds ∂^α f / α!,
so that jets multiply as polynomials do. For the method, see Johnson, Bettencourt, Maclaurin and
Duvenaud, "Taylor-made higher-order automatic differentiation".
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count, cycle, product
from math import comb, factorial, prod

import torch
from torch import Tensor

from lagrange_ext.backend import dde

MultiIndex = tuple[int, ...]
Function = Callable[[Tensor], Tensor]
PartialDerivative = Callable[[int], Tensor]  # maps an axis to a derivative: (points, columns)

MAX_SEPARATE_COLUMNS = 4  # up to this many, one reverse pass for each is faster than two for all


def compute_index_factorial(index: MultiIndex) -> int:
    """α! = α₁! α₂! ..."""
    return prod(map(factorial, index))


class MultiIndexSet:
    """A downward closed set of multi-indices: the terms of a jet.

    Args:
        required: It holds these, every multi-index below one of them, and zero.

    Attributes:
        indices: Sorted by order, so that the function's value is term 0.
        order: The highest order of a derivative.
        positions: The inverse of `indices`.
    """

    def __init__(self, dim: int, required: Iterable[MultiIndex] = ()) -> None:
        closure = {b for a in required for b in product(*(range(n + 1) for n in a))} | {(0,) * dim}
        self.dim = dim
        self.indices: list[MultiIndex] = sorted(closure, key=lambda a: (sum(a), a))
        self.order = sum(self.indices[-1])
        self.positions = {a: i for i, a in enumerate(self.indices)}
        # (i, j, k): term i times term j adds to term k. Products with the value are omitted.
        self._products = [
            (i, j, self.positions[total])
            for (i, a), (j, b) in product(enumerate(self.indices), repeat=2)
            if i and j and (total := tuple(map(sum, zip(a, b, strict=True)))) in self.positions
        ]

    def __len__(self) -> int:
        return len(self.indices)

    def get_indices(self, subset: MultiIndexSet) -> list[int]:
        """The position in this set of each multi-index of `subset`."""
        return [self.positions[index] for index in subset.indices]

    def multiply(self, a: Tensor, b: Tensor) -> Tensor:
        """The Cauchy product of two jets: c[γ] = Σ a[α] b[β] over α + β = γ."""
        if not self.order:
            return a * b
        result = a[0] * b
        result[1:].addcmul_(a[1:], b[0])
        for i, j, k in self._products:
            result[k].addcmul_(a[i], b[j])
        return result

    def multiply_adjoint(self, a: Tensor, cotangent: Tensor) -> Tensor:
        """The transpose of `multiply(a, .)`."""
        result = a[0] * cotangent
        for k in range(1, len(self)):
            result[0].addcmul_(a[k], cotangent[k])
        for i, j, k in self._products:
            result[j].addcmul_(a[i], cotangent[k])
        return result

    def compose(self, derivatives: Sequence[Tensor], z: Tensor) -> Tensor:
        """The jet of f(z) = Σ f⁽ᵏ⁾(z₀) (z - z₀)ᵏ / k!, where z₀ is term 0 of the jet z.

        Args:
            derivatives: f⁽ᵏ⁾(z₀) for k from 0 to `order`, each of shape (width, points).
        """
        if not self.order:
            return derivatives[0][None]
        result = derivatives[1] * z
        result[0] = derivatives[0]
        terms = z.unbind()
        power = dict(enumerate(terms))  # the terms of (z - z₀) ** degree
        for degree in range(2, self.order + 1):
            previous, power = power, {}
            for i, j, k in self._products:
                if i in previous:
                    term = previous[i] * terms[j]
                    power[k] = power[k] + term if k in power else term
            for k, term in power.items():
                result[k].addcmul_(derivatives[degree], term, value=1 / factorial(degree))
        return result


def iterate_derivatives(activation: Function, z: Tensor) -> Iterator[Tensor]:
    """Lazily yield f(z), f'(z), f''(z), ... for an elementwise function f."""
    if activation in (torch.tanh, dde.backend.tanh):
        return _iterate_tanh_derivatives(z)
    if activation in (torch.sin, dde.backend.sin):
        sine, cosine = z.sin(), z.cos()
        return cycle([sine, cosine, -sine, -cosine])
    return _iterate_autograd_derivatives(activation, z)


def _iterate_tanh_derivatives(z: Tensor) -> Iterator[Tensor]:
    """Leibniz's rule on tanh' = 1 - tanh², with equal products merged."""
    derivatives = [z.tanh()]
    for n in count():
        yield derivatives[n]
        total = z.new_full((), n == 0)
        for k in range(n // 2 + 1):
            coefficient = comb(n, k) * (1 if 2 * k == n else 2)
            total = torch.addcmul(total, derivatives[k], derivatives[n - k], value=-coefficient)
        derivatives.append(total)


@torch.inference_mode(False)
@torch.enable_grad()
def _iterate_autograd_derivatives(activation: Function, z: Tensor) -> Iterator[Tensor]:
    is_attached = z.requires_grad
    z = z if is_attached else z.clone().requires_grad_()  # a copy is no inference tensor
    derivative = activation(z)
    while True:
        yield derivative if is_attached else derivative.detach()
        derivative = _compute_gradient(derivative, z)


def compute_autograd_jet(function: Function, points: Tensor, terms: MultiIndexSet) -> Tensor:
    """The jet of any pointwise function, by nested reverse-mode differentiation.

    Args:
        function: Maps (N, dim) to (N, width). Each row may depend only on its own point.
        points: (N, dim).

    Returns:
        (terms, width, N), detached from the graph.
    """
    with torch.enable_grad():
        x = points.detach().requires_grad_()
        values = function(x)
        if values.shape[1] > MAX_SEPARATE_COLUMNS:
            return _compute_jet(values, x, terms, _differentiate_columns)
        columns = values.split(1, 1)
        return torch.cat([_compute_jet(c, x, terms, _differentiate_column) for c in columns], 1)


def _compute_jet(
    values: Tensor,
    x: Tensor,
    terms: MultiIndexSet,
    differentiate: Callable[[Tensor, Tensor, bool], PartialDerivative],
) -> Tensor:
    """Each term from one of the next lower order: c[α] = ∂ᵢ c[α - eᵢ] / αᵢ."""
    coefficients, partials = {terms.indices[0]: values}, {}
    for index in terms.indices[1:]:
        axis = next(i for i, n in enumerate(index) if n)
        parent = tuple(n - (i == axis) for i, n in enumerate(index))
        if parent not in partials:
            partials[parent] = differentiate(coefficients[parent], x, sum(index) < terms.order)
        coefficients[index] = partials[parent](axis) / index[axis]
    return torch.stack([term.detach().T for term in coefficients.values()])


def _differentiate_column(column: Tensor, x: Tensor, create_graph: bool) -> PartialDerivative:
    gradient = _compute_gradient(column, x, create_graph)
    return lambda axis: gradient[:, axis, None]


def _differentiate_columns(columns: Tensor, x: Tensor, create_graph: bool) -> PartialDerivative:
    """Differentiating Jᵀv in v gives the derivative of every column at once."""
    seed = torch.ones_like(columns, requires_grad=True)
    gradient = _compute_gradient(columns, x, seed=seed)
    return lambda axis: _compute_gradient(gradient[:, axis], seed, create_graph)


def _compute_gradient(
    output: Tensor, x: Tensor, create_graph: bool = True, seed: Tensor | None = None
) -> Tensor:
    """The gradient in `x` of the sum of `output`, weighted by `seed`; zero if it is constant."""
    if not output.requires_grad:
        return torch.zeros_like(x)
    total = (output if seed is None else output * seed).sum()
    return torch.autograd.grad(
        total, x, retain_graph=True, create_graph=create_graph, materialize_grads=True
    )[0]
