"""A DeepXDE network that the solver may widen, and that stores the solver's correction."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import cast

import torch
from torch import Tensor
from torch.nn.modules.module import _IncompatibleKeys

from lagrange_ext.approximation.unknowns import split_entries
from lagrange_ext.autodiff.taylor import MultiIndexSet
from lagrange_ext.backend import dde
from lagrange_ext.networks.mlp import MLPForwardPass, split_layers

BUFFER_NAMES = ("anchors", "directions", "scatter_anchors", "scatter", "scatter_variables")
VALUE_ONLY = MultiIndexSet(dim=0)


class Network(dde.nn.FNN):
    """An `FNN` with a linear correction: u(x) = N(x; θ) + Σₖ ∂N(x; θₖ)/∂θ · dₖ.

    The correction gains two to five digits, and needs float64. The names of the buffers are part
    of the stored format.

    Args:
        layer_sizes: The width of the input, of each hidden layer and of the output.
        activation: A name that DeepXDE knows.

    Attributes:
        anchors: The linearization points θₖ: (K, weights).
        directions: The dₖ: (K, weights).
        scatter_anchors: The linearization points of the covariance factor: (M, weights).
        scatter: Its directions, for each of its columns: (variables, M, weights).
        scatter_variables: Its steps in the variables: (variables, variables).
    """

    linears: torch.nn.ModuleList
    anchors: Tensor
    directions: Tensor
    scatter_anchors: Tensor
    scatter: Tensor
    scatter_variables: Tensor

    def __init__(self, layer_sizes: Sequence[int], activation: str = "tanh") -> None:
        super().__init__(list(layer_sizes), activation, "Glorot normal")
        self.double()
        for name in BUFFER_NAMES:
            self.register_buffer(name, torch.zeros(0, 0, dtype=torch.float64))

    @property
    def sizes(self) -> tuple[int, ...]:
        layers = cast(Sequence[torch.nn.Linear], self.linears)
        return (layers[0].in_features, *(layer.out_features for layer in layers))

    @contextmanager
    def apply_covariance_step(
        self, index: int, variables: Sequence[Tensor], size: float = 1.0
    ) -> Iterator[None]:
        """Temporarily add `size` times a column of the factor to the solution and `variables`."""
        saved = self.anchors, self.directions, [variable.data.clone() for variable in variables]
        self.anchors = torch.stack([*self.anchors, *self.scatter_anchors])
        self.directions = torch.stack([*self.directions, *size * self.scatter[index]])
        for variable, step in zip(
            variables, split_entries(self.scatter_variables[index], variables), strict=True
        ):
            variable.data += size * step
        try:
            yield
        finally:
            self.anchors, self.directions, values = saved
            for variable, value in zip(variables, values, strict=True):
                variable.data = value

    def resize(self, sizes: Sequence[int]) -> None:
        """Replace the layers by uninitialized ones of these sizes, if they differ."""
        if tuple(sizes) != self.sizes:
            with torch.random.fork_rng(devices=[]):
                layers = [torch.nn.Linear(a, b, dtype=torch.float64) for a, b in pairwise(sizes)]
            self.linears = torch.nn.ModuleList(layers)

    def load_state_dict(
        self, state: Mapping[str, Tensor], strict: bool = True, assign: bool = False
    ) -> _IncompatibleKeys:
        """Load a state, and adopt its layer sizes."""
        depth = sum(name.startswith("linears.") and name.endswith(".bias") for name in state)
        self.resize([self.sizes[0], *(len(state[f"linears.{i}.bias"]) for i in range(depth))])
        for name in BUFFER_NAMES:
            setattr(self, name, torch.empty_like(state[name]))
        return super().load_state_dict(state, strict, assign)

    def forward(self, inputs: Tensor) -> Tensor:
        """Map points, (N, dim), to outputs, (N, outputs)."""
        features = inputs if self._input_transform is None else self._input_transform(inputs)
        *hidden_layers, output_layer = self.linears
        y = features
        for layer in hidden_layers:
            y = self.activation(layer(y))
        y = output_layer(y)
        activations, scale = [self.activation] * len(hidden_layers), y.new_ones(y.shape[1])
        for weights, direction in zip(self.anchors, self.directions, strict=True):
            layers = split_layers(weights, self.sizes)
            forward_pass = MLPForwardPass(layers, activations, features.T[None], VALUE_ONLY, scale)
            y = y + forward_pass.jvp(direction)[0].T
        return y if self._output_transform is None else self._output_transform(inputs, y)
