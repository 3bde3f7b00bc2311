"""Evaluates and linearizes a block's residual at fixed points."""

from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lagrange_ext.approximation.linearization import Linearization
from lagrange_ext.approximation.protocols import JetSource
from lagrange_ext.approximation.unknowns import Variables
from lagrange_ext.assembly.residual_blocks import ResidualBlock
from lagrange_ext.autodiff.jet_proxy import JetProxy, MissingDerivatives
from lagrange_ext.autodiff.output_transform import AffineTransform, Transform
from lagrange_ext.autodiff.taylor import MultiIndexSet
from lagrange_ext.backend import dde
from lagrange_ext.errors import ProblemError
from lagrange_ext.runtime.timer import check_grace_period

MAX_SQUARE_SIZE = 8  # a larger square residual is taken to be a broadcast
COUPLING_RTOL = 1e-8


class _Evaluation(NamedTuple):
    proxy: JetProxy
    residual: Tensor  # (components, groups)
    parts: list[Tensor]  # its rows as the function returned them, each with its own graph
    expansions: dict[str, list[Tensor]]  # by field; see `UnknownField.record_expansions`

    def compute_sensitivity(self) -> Tensor:
        components = (component for part in self.parts for component in part)
        return torch.stack([self.proxy.compute_sensitivity(row.sum()) for row in components])


class BlockEvaluator:
    """A block at `points`, (group size, groups, dim). Residuals are (components, groups).

    The user's function runs on a `JetProxy`, so its graph holds no part of the approximation. An
    iterate without variables is evaluated at their present values, and has no derivatives in them.
    """

    def __init__(
        self, block: ResidualBlock, points: np.ndarray, transform: Transform, variables: Variables
    ) -> None:
        self.block, self.points = block, points
        self._transform, self._variables = transform, variables
        flat_points = np.ascontiguousarray(points.reshape(-1, points.shape[-1]))
        self._x, self._function = torch.as_tensor(flat_points), block.bind(flat_points)
        # Each cache is valid for the multi-index set that it holds.
        self._inputs: tuple[tuple[type, MultiIndexSet], Tensor] | None = None
        self._transform_jets: tuple[MultiIndexSet, Tensor, Tensor] | None = None
        self._last: tuple[JetSource, MultiIndexSet, _Evaluation] | None = None
        self._has_constant_width = False

    @property
    def group_count(self) -> int:
        return self.points.shape[1]

    def encode_points(self, iterate: JetSource) -> Tensor:
        """The cached result of `iterate.encode_points`."""
        key = type(iterate), self.block.terms
        if self._inputs is None or self._inputs[0] != key:
            self._inputs = key, iterate.encode_points(self._x, self.block.terms)
        return self._inputs[1]

    def compute_residual(self, iterate: JetSource, jet: Tensor | None = None) -> Tensor:
        """The residual of a trial step. Only `linearize` detects a derivative that the jet lacks.

        Args:
            jet: The iterate's jet at the points, if the caller has computed it.
        """
        return self._evaluate(iterate, jet).residual.detach()

    def compute_jet_residual(self, jet: Tensor, terms: MultiIndexSet) -> Tensor:
        """The residual of a jet, (terms, outputs, points), with placeholders for other terms."""
        return self._call_function(jet, terms).residual.detach()

    def evaluate_graph(self, iterate: JetSource) -> Tensor:
        """The residual, still attached to the autograd graph."""
        return self._evaluate(iterate).residual

    def linearize(self, iterate: JetSource) -> Linearization:
        """The residual and its derivatives. Adds any derivative that it uses to `block.terms`.

        A row depends only on its own group, so one reverse pass per component gives all rows.
        """
        while True:
            evaluation = self._evaluate(iterate)
            try:
                residual, sensitivity = evaluation.residual, evaluation.compute_sensitivity()
                break
            except MissingDerivatives as missing:
                self.block.add_terms(missing.indices)
        if self._transform_jets is not None:
            terms, _, gain = self._transform_jets
            sensitivity = torch.stack([terms.multiply_adjoint(gain, part) for part in sensitivity])
        variable_jacobian = (
            self._compute_variable_jacobian(evaluation)
            if len(iterate.variables)
            else torch.zeros(0, *residual.shape)
        )
        inputs = self.encode_points(iterate)
        return Linearization(
            self.block.terms, residual.detach(), sensitivity, variable_jacobian, inputs
        )

    def couples_groups(self, iterate: JetSource) -> bool:
        """Whether a row depends on the solution in other groups, as a mean or a difference does."""
        self.linearize(iterate)
        proxy, residual, *_ = evaluation = self._evaluate(iterate)
        sensitivity = evaluation.compute_sensitivity()
        weights = torch.rand_like(residual)
        actual = proxy.compute_sensitivity((weights * residual).sum())
        expected = (sensitivity * weights.repeat(1, len(self.points))[:, None, None]).sum(0)
        return bool((actual - expected).norm() > COUPLING_RTOL * expected.norm())

    def _evaluate(self, iterate: JetSource, jet: Tensor | None = None) -> _Evaluation:
        """The last result is cached, since an accepted trial step is linearized next."""
        if has_variables := len(iterate.variables) > 0:
            self._variables.assign(iterate.variables)
        terms = self.block.terms
        if self._last is None or self._last[0] is not iterate or self._last[1] is not terms:
            if jet is None:
                jet = iterate.compute_jet(self.encode_points(iterate), terms)
            self._last = iterate, terms, self._call_function(jet, terms, has_variables)
        return self._last[2]

    def _call_function(
        self, jet: Tensor, terms: MultiIndexSet, expands_fields: bool = False
    ) -> _Evaluation:
        check_grace_period()
        if isinstance(self._transform, AffineTransform):
            if self._transform_jets is None or self._transform_jets[0] is not terms:
                self._transform_jets = terms, *self._transform.compute_jets(self._x, terms)
            _, offset, gain = self._transform_jets
            jet = offset + terms.multiply(gain, jet)
        proxy = JetProxy(self._x, jet, terms)
        with ExitStack() as stack:
            stack.callback(dde.grad.clear)
            fields = self._variables.fields.items() if expands_fields else ()
            expansions = {name: stack.enter_context(f.record_expansions()) for name, f in fields}
            y = self._transform(proxy.x, proxy.y) if self._transform_jets is None else proxy.y
            result = self._function(proxy.x, y)
        items = result if isinstance(result, list | tuple) else [result]
        parts = [self._validate_part(item, jet, terms) for item in items]
        return _Evaluation(proxy, torch.cat(parts), parts, expansions)

    def _validate_part(self, part: object, jet: Tensor, terms: MultiIndexSet) -> Tensor:
        """One item of the function's result, as (components, groups)."""
        count, name = self.group_count, self.block.name
        if not isinstance(part, Tensor):
            raise ProblemError(
                f"The residual of {name} is a {type(part).__name__}. Return a torch tensor."
            )
        shape = tuple(part.shape)
        is_broadcast = count > 1 and shape == (count, count) and self._is_broadcast(jet, terms)
        if shape[:1] != (count,) or len(shape) > 2 or is_broadcast:
            raise ProblemError(
                f"The residual of {name} has shape {shape} on {count} points, not ({count}, 1). "
                "Mixing shapes (N,) and (N, 1) does this: write x[:, 0:1], not x[:, 0]."
            )
        return part.reshape(count, -1).T

    def _is_broadcast(self, jet: Tensor, terms: MultiIndexSet) -> bool:
        """Whether a square residual has a column per group, and not as many by coincidence."""
        count = self.group_count
        if count > MAX_SQUARE_SIZE or isinstance(self.block.condition, dde.icbc.PointSetOperatorBC):
            return True
        if self.block.is_fixed or self._has_constant_width:  # fixed points cannot be repeated
            return False
        indices = [i % count for i in range(MAX_SQUARE_SIZE + 1)]
        repeated = BlockEvaluator(
            self.block, self.points[:, indices], self._transform, self._variables
        )
        try:
            repeated._call_function(jet.unflatten(-1, (-1, count))[..., indices].flatten(-2), terms)
        except ProblemError:
            return True
        except RuntimeError, ValueError:  # the function holds an array with a row per group
            pass
        self._has_constant_width = True
        return False

    def _compute_variable_jacobian(self, evaluation: _Evaluation) -> Tensor:
        """(variables, components, groups)."""
        variables, residual = self._variables, evaluation.residual
        jacobian = torch.zeros(variables.size, *residual.shape)
        if not residual.requires_grad:
            return jacobian
        tensors = dict(zip(variables.items, variables.tensors, strict=True))
        for name, copies in evaluation.expansions.items():
            if all(len(copy) == len(self._x) for copy in copies):  # each belongs to one row
                self._add_field_jacobian(jacobian[variables.slices[name]], residual, copies)
                del tensors[name]
        if tensors:  # Jᵀv is differentiated in v, once for each entry
            seed = torch.ones_like(residual, requires_grad=True)
            gradients = torch.autograd.grad(
                (seed * residual).sum(), [*tensors.values()], create_graph=True, allow_unused=True
            )
            for name, gradient in zip(tensors, gradients, strict=True):
                entries = [] if gradient is None else gradient.ravel()
                for index, entry in enumerate(entries, variables.slices[name].start):
                    (jacobian[index],) = torch.autograd.grad(entry, seed, retain_graph=True)
        return jacobian.mul_(variables.unit[:, None, None])

    def _add_field_jacobian(self, jacobian: Tensor, residual: Tensor, copies: list[Tensor]) -> None:
        for component, row in enumerate(residual if copies else ()):
            for gradient in torch.autograd.grad(
                row.sum(), copies, retain_graph=True, allow_unused=True
            ):
                if gradient is not None:
                    jacobian[:, component] += gradient.unflatten(0, (-1, self.group_count)).sum(0).T
