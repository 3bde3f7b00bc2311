"""Jets and per-point gradients of any torch module, by `torch.func`. Slower than `MLP`."""

import copy
import inspect
import threading
import warnings
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.func import functional_call, grad, jvp, vmap

from lagrange_ext.autodiff.taylor import (
    Function,
    MultiIndex,
    MultiIndexSet,
    compute_index_factorial,
)
from lagrange_ext.backend import dde
from lagrange_ext.runtime.dtype_promotion import with_dtype_promotion

# Torch's forward mode warns of its own use of TorchScript.
warnings.filterwarnings("ignore", "`torch.jit.script`", FutureWarning, r"torch\.")

_LOCK = threading.Lock()  # `functional_call` swaps the module's parameters during the call


@dataclass(frozen=True)
class GenericModule:
    """A module without its output transform. See `Architecture`.

    Attributes:
        initial_weights: All trainable parameters, flattened, as they were before training.
        trained_indices: The entries of that vector that are trained.
        scale: Ones: the outputs cannot be rescaled.
    """

    module: torch.nn.Module
    initial_weights: Tensor
    trained_indices: Tensor
    scale: Tensor

    @classmethod
    def from_network(cls, net: dde.nn.NN, point: Tensor, max_weights: int) -> GenericModule:
        """Train a random subset of at most `max_weights`. `point` is any input, (1, dim)."""
        module = copy.copy(net)
        module._output_transform = None
        if inspect.isfunction(net._input_transform):
            module._input_transform = with_dtype_promotion(net._input_transform)
        weights = torch.cat([p.detach().ravel() for p in net.parameters() if p.requires_grad])
        indices = torch.randperm(len(weights))[:max_weights].sort().values
        return cls(module, weights, indices, torch.ones(module(point).shape[1]))

    @property
    def weight_count(self) -> int:
        return len(self.trained_indices)

    @property
    def activations(self) -> tuple[Function, ...]:
        return (getattr(self.module, "activation", torch.tanh),)

    def with_scale(self, scale: Tensor) -> GenericModule:
        return self

    def unflatten_weights(self, weights: Tensor) -> dict[str, Tensor]:
        """The module's trainable parameters by name, given the trained entries."""
        named = {name: p for name, p in self.module.named_parameters() if p.requires_grad}
        vector = self.initial_weights.index_put((self.trained_indices,), weights)
        parts = vector.split([p.numel() for p in named.values()])
        return {name: part.view_as(p) for (name, p), part in zip(named.items(), parts, strict=True)}

    def draw_weights(self) -> Tensor:
        return torch.randn(self.weight_count) * self.initial_weights.square().mean().sqrt()

    def encode_points(self, points: Tensor, terms: MultiIndexSet) -> Tensor:
        return points.T.expand(len(terms), -1, -1)

    def run_forward(
        self, weights: Tensor, inputs: Tensor, terms: MultiIndexSet
    ) -> ModuleForwardPass:
        return ModuleForwardPass(self, weights, inputs[0].T.contiguous(), terms)


class ModuleForwardPass:
    """See `ForwardPass`."""

    def __init__(
        self, architecture: GenericModule, weights: Tensor, points: Tensor, terms: MultiIndexSet
    ) -> None:
        self._architecture, self._weights = architecture, weights
        self._points, self._terms = points, terms
        with _LOCK:
            self.jet = self._compute_jet(weights, points)

    def jvp(self, direction: Tensor) -> Tensor:
        compute_jet = partial(self._compute_jet, points=self._points)
        with _LOCK:
            return jvp(compute_jet, (self._weights,), (direction,))[1]

    def compute_per_point_vjp(self, sensitivity: Tensor, out: Tensor) -> None:
        def compute_row(weights: Tensor, point: Tensor, cotangent: Tensor) -> Tensor:
            return (self._compute_jet(weights, point[None])[..., 0] * cotangent).sum()

        compute_gradients = vmap(grad(compute_row), (None, 0, 2), chunk_size=256)
        with _LOCK:
            for index, component in enumerate(sensitivity):
                out[:, index] = compute_gradients(self._weights, self._points, component).T

    def _compute_jet(self, weights: Tensor, points: Tensor) -> Tensor:
        parameters = self._architecture.unflatten_weights(weights)
        network = partial(functional_call, self._architecture.module, parameters)
        terms = [
            _differentiate(network, index)(points).T / compute_index_factorial(index)
            for index in self._terms.indices
        ]
        return torch.stack(terms)


def _differentiate(function: Function, index: MultiIndex) -> Function:
    """A partial derivative of a function that treats each point by itself, in forward mode."""

    def differentiate_along(f: Function, axis: int) -> Function:
        unit = torch.eye(len(index))[axis]
        return lambda x: jvp(f, (x,), (unit.repeat(len(x), 1),))[1]

    for axis, order in enumerate(index):
        for _ in range(order):
            function = differentiate_along(function, axis)
    return function
