"""Converts between the user's torch module and a `NetworkIterate`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import Linear

from lagrange_ext.approximation.protocols import Basis, Iterate
from lagrange_ext.approximation.unknowns import Variables
from lagrange_ext.backend import dde
from lagrange_ext.errors import ProblemError
from lagrange_ext.geometry.domain import Domain
from lagrange_ext.networks.features import LagrangeFeatures
from lagrange_ext.networks.generic_module import GenericModule
from lagrange_ext.networks.iterate import NetworkIterate
from lagrange_ext.networks.mlp import MLP
from lagrange_ext.networks.network import Network
from lagrange_ext.networks.parallel_mlp import LayeredArchitecture, join_branches, split_branches
from lagrange_ext.networks.tangent_basis import TangentBasis
from lagrange_ext.runtime.dtype_promotion import with_dtype_promotion

MAX_WEIGHTS = 2500  # trained at once; a step costs the cube of this
WIDTH_GROWTH = 1.25  # of each hidden layer, when the network is widened
INITIAL_WEIGHTS = (150, 500, 700)  # of a wide network's active part in 1, 2 and more dimensions
MIN_WIDTH = 8  # of that part
FEATURE_SAMPLE_COUNT = 500
FEATURE_QUANTILES = (0.002, 0.998)  # mapped to ±1; the extremes may be singular


class NetworkAdapter:
    """The user's network and variables. Of a wide `FNN`, only part of each layer is active.

    Attributes:
        keeps_correction: Whether the network can store a linear correction.
        dtype: The network's own float type.
    """

    def __init__(
        self, net: dde.nn.NN, variables: Variables, dtype: torch.dtype | None = None
    ) -> None:
        self.net, self.variables = net, variables
        self.keeps_correction = isinstance(net, Network)
        self.dtype = dtype or next(net.parameters()).dtype
        self._variable_dtypes = [tensor.dtype for tensor in variables.tensors]

    @property
    def is_untrained(self) -> bool:
        """Whether all biases are zero, as DeepXDE initializes them."""
        return not any(p.any() for name, p in self.net.named_parameters() if name.endswith("bias"))

    @contextmanager
    def use_float64(self) -> Iterator[None]:
        """Hold the network and the variables in float64 during the block."""
        self._convert_dtype(to_float64=True)
        try:
            yield
        finally:
            self._convert_dtype(to_float64=False)

    def load_iterate(self, domain: Domain) -> NetworkIterate:
        """The network as it stands; or, if it is untrained or too large, a narrow one of zeros."""
        points = torch.as_tensor(domain.sample_interior(FEATURE_SAMPLE_COUNT))
        if not (branch_layers := self._get_branch_layers()):
            module = GenericModule.from_network(self.net, points[:1], MAX_WEIGHTS)
            weights = module.initial_weights[module.trained_indices]
            return NetworkIterate(module, weights, self.variables.start)
        template = self._create_template(branch_layers[0], points)
        branches = [_load_branch(layers, template) for layers in branch_layers]
        weight_count = sum(mlp.weight_count for mlp, _ in branches)
        if self.keeps_correction and weight_count > MAX_WEIGHTS:
            raise ProblemError(
                f"A network of {weight_count:,} weights is over the limit of {MAX_WEIGHTS:,}. "
                "Start narrower: the solver widens it as needed."
            )
        if not self.keeps_correction and (self.is_untrained or weight_count > MAX_WEIGHTS):
            output_count = sum(mlp.sizes[-1] for mlp, _ in branches)
            limit = INITIAL_WEIGHTS[min(domain.dim, 3) - 1] * output_count**0.5 / len(branches)
            narrow = [_narrow_mlp(mlp, limit) for mlp, _ in branches]
            branches = [(mlp, torch.zeros(mlp.weight_count)) for mlp in narrow]
        return NetworkIterate(*join_branches(branches), self.variables.start)

    @torch.no_grad()
    def store_iterate(self, iterate: Iterate) -> None:
        """Write the weights, the variables and, if the network keeps one, the correction."""
        assert isinstance(iterate, NetworkIterate)
        architecture = iterate.architecture
        self.variables.assign(iterate.variables)
        if isinstance(architecture, GenericModule):
            for name, value in architecture.unflatten_weights(iterate.weights).items():
                self.net.get_parameter(name).copy_(value)
            return
        assert isinstance(architecture, LayeredArchitecture)
        if self.keeps_correction:
            assert isinstance(architecture, MLP)
            self.net.resize(architecture.sizes)
            self.net.anchors = _denormalize_rows(architecture, iterate.linearization_points)
            self.net.directions = _denormalize_rows(architecture, iterate.directions)
        branches = split_branches(architecture, iterate.weights)
        for (mlp, weights), layers in zip(branches, self._get_branch_layers(), strict=True):
            matrices = mlp.split_layers(mlp.denormalize_weights(weights))
            for layer, matrix in zip(layers, matrices, strict=True):
                layer.weight[: len(matrix)] = 0
                layer.weight[: len(matrix), : matrix.shape[1] - 1] = matrix[:, :-1]
                layer.bias[: len(matrix)] = matrix[:, -1]

    def store_covariance(self, basis: Basis, covariance_factor: Tensor) -> None:
        """Write the steps, (variables, basis size), from which a `Network` computes error bands."""
        if not self.keeps_correction:
            return
        assert isinstance(basis, TangentBasis)
        mlp = basis.architecture
        assert isinstance(mlp, MLP)
        variable_steps, directions = zip(*map(basis.split_step, covariance_factor), strict=True)
        self.net.scatter_anchors = _denormalize_rows(mlp, basis.linearization_points)
        self.net.scatter = torch.stack([_denormalize_rows(mlp, step) for step in directions])
        self.net.scatter_variables = torch.stack(variable_steps) * self.variables.unit

    def predict_rounded(self, iterate: Iterate, points: Tensor) -> list[Tensor]:
        """Store the iterate; return its outputs, (N,), and variables, (1,), in the model's type."""
        self.store_iterate(iterate)
        return [*self.predict_stored(points), *self.variables.get_values()[:, None]]

    def predict_stored(self, points: Tensor) -> Tensor:
        """Round the model to its own float type, and return its outputs: (outputs, N)."""
        self._convert_dtype(to_float64=False)
        try:
            return self.net(points.to(self.dtype)).detach().double().T
        finally:
            self._convert_dtype(to_float64=True)

    def can_widen(self, iterate: NetworkIterate) -> bool:
        """Whether the module, and `MAX_WEIGHTS`, leave room for wider layers."""
        weight_count = sum(mlp.weight_count for mlp, _ in self._plan_widening(iterate))
        return iterate.weight_count < weight_count <= MAX_WEIGHTS

    def widen(self, iterate: NetworkIterate) -> NetworkIterate:
        """The same function on wider layers. Requires `can_widen`."""
        branches = [(mlp, mlp.pad_weights(layers)) for mlp, layers in self._plan_widening(iterate)]
        return NetworkIterate(*join_branches(branches), iterate.variables)

    def _plan_widening(self, iterate: NetworkIterate) -> list[tuple[MLP, list[Tensor]]]:
        """For each branch: the wider architecture, and the present weight matrices."""
        if not isinstance(iterate.architecture, LayeredArchitecture):
            return []
        plan, branches = [], split_branches(iterate.architecture, iterate.weights)
        for (mlp, weights), layers in zip(branches, self._get_branch_layers(), strict=True):
            widths = [round(width * WIDTH_GROWTH + 0.5) for width in mlp.sizes[1:-1]]
            if not self.keeps_correction:
                widths = [
                    min(w, layer.out_features) for w, layer in zip(widths, layers[:-1], strict=True)
                ]
            plan.append((mlp.with_hidden_sizes(widths), mlp.split_layers(weights)))
        return plan

    def _get_branch_layers(self) -> list[list[Linear]]:
        """The layers of each branch; none unless the network is a plain `FNN` or `PFNN`."""
        net, branches = self.net, []
        if type(net).forward in (dde.nn.FNN.forward, Network.forward):
            branches = [list(net.linears)]
        elif type(net).forward is dde.nn.PFNN.forward and all(
            isinstance(layer, torch.nn.ModuleList) for layer in net.layers
        ):
            branches = [list(layers) for layers in zip(*net.layers, strict=True)]
        is_trainable = [p.requires_grad for p in net.parameters()]
        is_plain = all(is_trainable) and len(is_trainable) == 2 * sum(map(len, branches))
        return branches if is_plain and len(branches[0]) > 1 else []

    def _create_template(self, layers: list[Linear], points: Tensor) -> MLP:
        """The features, their normalization and the activations, which all branches share."""
        net = self.net
        features = net._input_transform or (lambda x: x)
        if self.dtype != torch.float64 and not isinstance(features, LagrangeFeatures):
            features = with_dtype_promotion(features)
        values = features(points).detach()
        sizes = (layers[0].in_features, *(layer.out_features for layer in layers))
        if values.shape[1] != sizes[0]:
            raise ProblemError(
                f"The network's first layer takes {sizes[0]} inputs, but there are "
                f"{values.shape[1]} features. Make {values.shape[1]} the first layer size."
            )
        low, high = values.quantile(torch.tensor(FEATURE_QUANTILES), dim=0)
        center, radius = (high + low) / 2, torch.where(high > low, (high - low) / 2, 1.0)
        if isinstance(features, LagrangeFeatures):  # these are already of order one
            count = features.nodes * points.shape[1]
            center[:count], radius[:count] = 0, 1
        listed = net.activation if isinstance(net.activation, list) else [net.activation]
        depth = len(sizes) - 2
        activations = tuple((listed * depth)[:depth])
        return MLP(sizes, activations, features, center, radius, torch.ones(sizes[-1]))

    def _convert_dtype(self, to_float64: bool) -> None:
        """Convert the network and the variables to float64, or back to their own types."""
        self.net.to(torch.float64 if to_float64 else self.dtype)
        for tensor, dtype in zip(self.variables.tensors, self._variable_dtypes, strict=True):
            tensor.data = tensor.data.to(torch.float64 if to_float64 else dtype)


def create_shallow_template(iterate: NetworkIterate) -> NetworkIterate:
    """Zero weights on two hidden layers, slightly wider than the first of the iterate's `MLP`."""
    mlp = iterate.architecture
    assert isinstance(mlp, MLP)
    shallow = replace(
        mlp.with_hidden_sizes([mlp.sizes[1] + 2] * 2), activations=mlp.activations[:1] * 2
    )
    return NetworkIterate(shallow, torch.zeros(shallow.weight_count), iterate.variables)


def _load_branch(layers: list[Linear], template: MLP) -> tuple[MLP, Tensor]:
    """The branch without the hidden units whose output weights are all zero."""
    matrices = [torch.cat([layer.weight, layer.bias[:, None]], 1).detach() for layer in layers]
    for i in range(len(matrices) - 1, 0, -1):
        is_active = matrices[i].any(0)
        is_active[[0, -1]] = True  # at least one unit, and the bias
        matrices[i], matrices[i - 1] = matrices[i][:, is_active], matrices[i - 1][is_active[:-1]]
    sizes = (template.sizes[0], *map(len, matrices))
    mlp = replace(template, sizes=sizes, scale=torch.ones(sizes[-1]))
    return mlp, mlp.normalize_weights(torch.cat([matrix.ravel() for matrix in matrices]))


def _narrow_mlp(mlp: MLP, max_weights: float) -> MLP:
    while mlp.weight_count > max_weights and (width := max(mlp.sizes[1:-1])) > MIN_WIDTH:
        mlp = mlp.with_hidden_sizes([min(size, width - 1) for size in mlp.sizes[1:-1]])
    return mlp


def _denormalize_rows(mlp: MLP, vectors: Sequence[Tensor]) -> Tensor:
    return (
        torch.stack(list(map(mlp.denormalize_weights, vectors))) if vectors else torch.zeros(0, 0)
    )
