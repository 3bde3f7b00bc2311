"""The values of a `Network` with `LagrangeFeatures`, from its state as arrays, without torch."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import chebyshev

POINTS_PER_PASS = 4096


def _evaluate_sigmoid(z: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(z / 2)) / 2


# Each gives its value and its derivative.
ACTIVATIONS: dict[str, Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]] = {
    "tanh": lambda z: (a := np.tanh(z), 1 - a * a),
    "sigmoid": lambda z: (s := _evaluate_sigmoid(z), s * (1 - s)),
    "silu": lambda z: (z * (s := _evaluate_sigmoid(z)), s * (1 + z * (1 - s))),
    "sin": lambda z: (np.sin(z), np.cos(z)),
}


@dataclass(frozen=True)
class StoredMLP:
    """The fields after `state` are the arguments of the features and of the network."""

    state: Mapping[str, np.ndarray]
    lower: Sequence[float]
    upper: Sequence[float]
    nodes: int
    periodic: Sequence[int]
    activation: str

    def evaluate(self, points: np.ndarray) -> np.ndarray:
        """The outputs, with the correction: (N, outputs)."""
        return self._evaluate(points, self.state["anchors"], self.state["directions"], self._layers)

    def evaluate_scatter(self, index: int, points: np.ndarray) -> np.ndarray:
        """Their change for a column of the covariance factor."""
        return self._evaluate(points, self.state["scatter_anchors"], self.state["scatter"][index])

    @cached_property
    def _layers(self) -> list[np.ndarray]:
        """Each has its bias as its last column."""
        depth = sum(key.endswith(".bias") for key in self.state)
        names = ([f"linears.{i}.weight", f"linears.{i}.bias"] for i in range(depth))
        return [np.column_stack([self.state[weight], self.state[bias]]) for weight, bias in names]

    def _evaluate(
        self,
        points: np.ndarray,
        anchors: np.ndarray,
        directions: np.ndarray,
        layers: Sequence[np.ndarray] = (),
    ) -> np.ndarray:
        parts = []
        for batch in np.array_split(points, len(points) // POINTS_PER_PASS + 1):
            features = self._compute_features(batch)
            terms = (
                [self._propagate(features, zip(layers, layers, strict=True))[0]] if layers else []
            )
            for pair in zip(anchors, directions, strict=True):
                terms.append(
                    self._propagate(features, zip(*map(self._split, pair), strict=True))[1]
                )
            parts.append(np.sum(terms, 0))
        return np.concatenate(parts)

    def _split(self, weights: np.ndarray) -> list[np.ndarray]:
        parts = np.split(weights, np.cumsum([layer.size for layer in self._layers[:-1]]))
        return [part.reshape(layer.shape) for part, layer in zip(parts, self._layers, strict=True)]

    def _propagate(
        self, inputs: np.ndarray, layers: Iterable[tuple[np.ndarray, np.ndarray]]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The outputs, and their derivative as each layer moves along its direction."""
        change = np.zeros(inputs.shape)
        for index, (layer, direction) in enumerate(layers):
            if index:
                inputs, slopes = ACTIVATIONS[self.activation](inputs)
                change *= slopes
            change = change @ layer[:, :-1].T + inputs @ direction[:, :-1].T + direction[:, -1]
            inputs = inputs @ layer[:, :-1].T + layer[:, -1]
        return inputs, change

    def _compute_features(self, points: np.ndarray) -> np.ndarray:
        fractions = (points - self.lower) / np.subtract(self.upper, self.lower)
        inverse = np.linalg.inv(
            chebyshev.chebvander(chebyshev.chebpts2(self.nodes), self.nodes - 1)
        )
        bases = chebyshev.chebvander(2 * fractions - 1, self.nodes - 1) @ inverse
        for axis in self.periodic:
            phases = -2j * np.pi * fractions[:, axis, None] * np.arange(self.nodes // 2 + 1)
            bases[:, axis] = np.fft.irfft(np.exp(phases), self.nodes)
        return bases.reshape(len(points), -1)
