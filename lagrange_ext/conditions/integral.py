"""A condition on an integral over the geometry."""

import copy
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from lagrange_ext.errors import ProblemError
from lagrange_ext.geometry.quadrature import build_quadrature
from lagrange_ext.geometry.types import Geometry

# Node counts of the initial rule; `Integral.refine_rule` gives rules of other sizes.
NODE_COUNT_1D = 200
NODE_COUNT_ND = 600


class Integral:
    """The condition ∫ integrand(x, y) dx = value, which also works with `dde.Model.train`.

    Args:
        geometry: The domain of integration, time included.
        integrand: Maps the points x, of shape (N, dim), and the outputs y, of shape (N, outputs),
            to values of shape (N,) or (N, 1).
        value: The required value of the integral.
    """

    def __init__(
        self, geometry: Geometry, integrand: Callable[[Tensor, Tensor], Tensor], value: float
    ) -> None:
        self.geometry, self.integrand, self.value = geometry, integrand, value
        node_count = NODE_COUNT_1D if geometry.dim == 1 else NODE_COUNT_ND
        self.points, self.weights = build_quadrature(geometry, node_count)

    def refine_rule(self, count: int) -> Integral:
        """A copy of the condition, with a quadrature rule of about `count` nodes."""
        return self.with_rule(*build_quadrature(self.geometry, count))

    def with_rule(self, points: np.ndarray, weights: np.ndarray) -> Integral:
        """A copy of the condition, on the nodes `points`, (N, dim)."""
        condition = copy.copy(self)
        condition.points, condition.weights = points, weights
        return condition

    def collocation_points(self, candidates: np.ndarray) -> np.ndarray:
        """The quadrature nodes, in the dtype of `candidates`."""
        return self.points.astype(candidates.dtype)

    def error(
        self, points: np.ndarray, x: Tensor, y: Tensor, begin: int, end: int, aux_var: object = None
    ) -> Tensor:
        """The residual Σ wᵢ integrand(xᵢ, yᵢ) - value over rows `begin:end`, of shape (1, 1)."""
        values = self.integrand(x, y)
        if tuple(values.shape) not in ((len(x),), (len(x), 1)):
            raise ProblemError(
                f"An integrand has shape {tuple(values.shape)} on {len(x)} points. Return one "
                f"column, of shape ({len(x)}, 1)."
            )
        integral = torch.as_tensor(self.weights).to(y) @ values[begin:end].ravel()
        return (integral - self.value).reshape(1, 1)
