"""A condition on measured values of the solution."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from lagrange_ext.errors import ProblemError


class Observations:
    """Measured values of one quantity, as a condition that also works with `dde.Model.train`.

    This is the small-sample loss of LaNets (Li et al., doi:10.32604/cmes.2022.021277).

    Args:
        points: The coordinates of the measurements, of shape (N, dim), or (N,) in one dimension.
        values: The measured values, of shape (N,) or (N, 1).
        component: The index of the measured output.
        sigma: The standard deviation of each value, or one for all. It divides the residuals.
        observable: The measured quantity, if it is not an output: a function of x and y, written
            as the equation is, whose result has shape (N, 1).

    Raises:
        ProblemError: If an array has another shape or is not finite, or `sigma` is not positive.
    """

    def __init__(
        self,
        points: ArrayLike,
        values: ArrayLike,
        component: int = 0,
        sigma: ArrayLike | None = None,
        observable: Callable[[Tensor, Tensor], Tensor] | None = None,
    ) -> None:
        self.points = np.array(points, dtype=float)
        if self.points.ndim == 1:
            self.points = self.points[:, None]
        point_count = len(self.points)
        if self.points.ndim != 2 or not point_count or not np.isfinite(self.points).all():
            raise ProblemError(
                "The observation points must be finite, of shape (N, dim) with N > 0; "
                f"they have shape {self.points.shape}."
            )
        self.values = _to_column("values", values, point_count)
        self.component, self.observable = component, observable
        self.sigma = (
            None if sigma is None else _to_column("sigma", sigma, point_count, broadcast=True)
        )
        if self.sigma is not None and (self.sigma <= 0).any():
            raise ProblemError(
                f"The observations' sigma must be positive, not {self.sigma.min():g}."
            )

    def collocation_points(self, candidates: np.ndarray) -> np.ndarray:
        """The observation points, in the dtype of `candidates`."""
        if candidates.shape[1] != self.points.shape[1]:
            raise ProblemError(
                f"The observation points have {self.points.shape[1]} coordinates, but the "
                f"geometry has {candidates.shape[1]}."
            )
        return self.points.astype(candidates.dtype)

    def error(
        self, points: np.ndarray, x: Tensor, y: Tensor, begin: int, end: int, aux_var: object = None
    ) -> Tensor:
        """The residuals (y - values) / sigma over rows `begin:end`, of shape (N, 1)."""
        residual = self.evaluate_quantity(x, y)[begin:end] - torch.as_tensor(self.values).to(y)
        return residual if self.sigma is None else residual / torch.as_tensor(self.sigma).to(y)

    def evaluate_quantity(self, x: Tensor, y: Tensor) -> Tensor:
        """The measured quantity, of shape (N, 1), for the outputs `y` at any points `x`."""
        if self.observable is not None:
            values = self.observable(x, y)
            if (shape := getattr(values, "shape", None)) not in ((len(x),), (len(x), 1)):
                actual = f"a {type(values).__name__}" if shape is None else f"shape {tuple(shape)}"
                raise ProblemError(
                    f"An observable must return a tensor of shape ({len(x)}, 1), not {actual}. "
                    "Select one column, as in y[:, 0:1]."
                )
            return values.reshape(-1, 1)
        if not 0 <= self.component < y.shape[1]:
            raise ProblemError(
                f"The observations' component must be an output index from 0 to {y.shape[1] - 1}, "
                f"not {self.component}."
            )
        return y[:, self.component, None]


def _to_column(
    name: str, argument: ArrayLike, point_count: int, broadcast: bool = False
) -> np.ndarray:
    """Validate the argument `name`, and reshape it. With `broadcast`, it may be a scalar."""
    values = np.array(argument, dtype=float)
    if broadcast and values.size == 1:
        values = np.full(point_count, values.item())
    if values.shape not in ((point_count,), (point_count, 1)) or not np.isfinite(values).all():
        raise ProblemError(
            f"The observations' {name} must be {point_count} finite numbers, one for each point; "
            f"they have shape {values.shape}."
        )
    return values.reshape(point_count, 1)
