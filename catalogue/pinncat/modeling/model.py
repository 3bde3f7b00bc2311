"""Subclasses of DeepXDE's model and data classes."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

import lagrange_ext as ext
from lagrange_ext.backend import dde

PREDICTION_BATCH_SIZE = 8192  # points; bounds the memory of a forward pass
DIFFERENCE_STEP = 0.1  # in standard errors, to each side

type LossObserver = Callable[[Sequence[Tensor]], None]


class Model(dde.Model):
    """A model that predicts in float64, whatever DeepXDE's default is, and needs no `compile`."""

    def predict(
        self,
        x: ArrayLike,
        operator: Callable[..., Any] | None = None,
        callbacks: list[dde.callbacks.Callback] | None = None,
    ) -> np.ndarray:
        """Return the outputs, of shape (N, outputs), or `operator(x, y)` at the N points `x`."""
        with ext.use_float64(next(self.net.parameters()).device):
            if operator is not None or callbacks is not None:
                return super().predict(x, operator or (lambda _, y: y), callbacks)
            points = torch.as_tensor(np.array(x, dtype=float))
            with ext.use_thread_pool():
                forward = torch.no_grad()(self.net.__call__)  # the gradient mode is thread-local
                batches = list(ext.parallel_map(forward, points.split(PREDICTION_BATCH_SIZE)))
            return torch.cat(batches).numpy(force=True)

    def count_weights(self) -> int:
        """Count a network's weights and its correction's, or the cells' nonzero coefficients."""
        if isinstance(self.net, ext.PiecewiseLagrange):
            return int(self.net.coefficients.count_nonzero())
        return self.net.num_trainable_parameters() + int(self.net.directions.count_nonzero())

    def get_solved_end(self) -> float | None:
        """Return the last coordinate at which a solution that was cut short ends; else None."""
        has_cells = isinstance(self.net, ext.PiecewiseLagrange) and self.net.cell_count
        end = float(self.net.end) if has_cells else math.inf
        return end if end < math.inf else None

    def propagate_covariance(
        self, evaluate: Callable[[], np.ndarray], variables: Sequence[Tensor]
    ) -> np.ndarray:
        """Return the standard error of `evaluate()`, which reads the model and `variables`.

        With their covariance factored as L Lᵀ, the variance is the sum over the columns of L of
        the squared change that each causes. Those are found by central differences.
        """
        variance = np.zeros(())
        for index in range(len(self.net.scatter)):
            values = []
            for size in (DIFFERENCE_STEP, -DIFFERENCE_STEP):
                with self.net.apply_covariance_step(index, variables, size):
                    values.append(evaluate())
            variance = variance + np.square((values[0] - values[1]) / (2 * DIFFERENCE_STEP))
        return np.sqrt(variance)


class ObservablePDE(dde.data.PDE):
    """A `dde.data.PDE` whose training losses can be observed as they are computed."""

    _loss_observer: LossObserver | None = None

    def losses_train(self, *args: Any, **kwargs: Any) -> list[Tensor]:
        losses = super().losses_train(*args, **kwargs)
        if self._loss_observer is not None:
            self._loss_observer(losses)
        return losses

    @contextmanager
    def observe_losses(self, observer: LossObserver) -> Iterator[None]:
        """Within the block, call `observer` with the terms of every training loss."""
        self._loss_observer = observer
        try:
            yield
        finally:
            self._loss_observer = None


class ObservableTimePDE(ObservablePDE, dde.data.TimePDE):
    """A `dde.data.TimePDE` whose training losses can be observed as they are computed."""
