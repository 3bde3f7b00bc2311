"""What `dde.Model.train` updates: the loss history, the train state and the callbacks."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from lagrange_ext.assembly.residual_blocks import create_equation_block
from lagrange_ext.backend import dde
from lagrange_ext.conditions.deepxde_compat import wrap_condition
from lagrange_ext.errors import ProblemError
from lagrange_ext.runtime.dtype_promotion import with_dtype_promotion

MAX_EQUATION_POINTS = 1000  # of a loss; DeepXDE's own evaluation can take seconds
STEP_RATIO = 1.3  # between two entries of the history, unless callbacks need every step


class HistoryRecorder:
    """Each step of the solver is one epoch. The losses are DeepXDE's, on the script's points.

    Attributes:
        has_stopped: Whether a callback has ended the training.
    """

    def __init__(self, model: dde.Model, callbacks: Sequence[dde.callbacks.Callback]) -> None:
        if not isinstance(callbacks, Sequence) or not all(
            isinstance(callback, dde.callbacks.Callback) for callback in callbacks
        ):
            raise ProblemError(f"callbacks must be a list of dde.callbacks, not {callbacks!r}.")
        self._model, self._callbacks = model, dde.callbacks.CallbackList(callbacks)
        self._first_step: int | None = None
        self._due_count, self.has_stopped = 1.0, False

    def record_step(self, store_latest: Callable[[], None]) -> None:
        """See `Goal.on_step`. Raises `KeyboardInterrupt` once, if a callback stops the training."""
        model, state = self._model, self._model.train_state
        if self._first_step is None:
            return self._begin()
        state.step, state.iteration = state.step + 1, state.iteration + 1
        if self.has_stopped or (count := state.step - self._first_step) < self._due_count:
            return
        self._due_count = 0 if self._callbacks.callbacks else STEP_RATIO * count
        store_latest()
        if self._append_losses():
            self._end_epoch()
        if model.stop_training:
            self.has_stopped = True
            raise KeyboardInterrupt

    def finish(self) -> None:
        """Record the result as the last and best epoch, which every `ModelCheckpoint` saves."""
        state = self._model.train_state
        state.step, state.iteration = state.step + 1, state.iteration + 1
        state.disregard_best()
        self._append_losses(is_final=True)
        for callback in self._callbacks.callbacks:
            if isinstance(callback, dde.callbacks.ModelCheckpoint):
                callback.epochs_since_last_save, callback.best = callback.period, math.inf
            if not isinstance(callback, dde.callbacks.EarlyStopping | dde.callbacks.Timer):
                callback.on_epoch_end()
        self._callbacks.on_train_end()

    def _begin(self) -> None:
        model, state = self._model, self._model.train_state
        state.set_data_train(*model.data.train_next_batch(None))
        state.set_data_test(*model.data.test())
        self._first_step, model.stop_training, model.callbacks = state.step, False, self._callbacks
        self._callbacks.set_model(model)
        if getattr(model.net, "cell_count", 1):
            self._append_losses()
        self._callbacks.on_train_begin()

    def _end_epoch(self) -> None:
        self._callbacks.on_epoch_begin()
        self._callbacks.on_batch_begin()
        self._callbacks.on_batch_end()
        self._callbacks.on_epoch_end()

    def _append_losses(self, is_final: bool = False) -> bool:
        """Returns False, and appends nothing, while a march has not reached all the points."""
        model, state, data = self._model, self._model.train_state, self._model.data
        if not is_final and float(getattr(model.net, "end", math.inf)) < math.inf:
            return False
        offsets = np.cumsum([0, *data.num_bcs])
        conditions = [
            self._compute_condition_loss(condition, state.X_train[begin:end])
            for condition, begin, end in zip(data.bcs, offsets, offsets[1:], strict=False)
        ]
        state.loss_train, state.loss_test = (
            np.array([*self._compute_equation_losses(points[offsets[-1] :]), *conditions])
            * (1 if model.loss_weights is None else model.loss_weights)
            for points in (state.X_train, state.X_test)
        )
        if is_final or model.metrics:
            state.y_pred_test = self._predict(state.X_test)
        if is_final:
            state.y_pred_train = self._predict(state.X_train)
        state.metrics_test = [m(state.y_test, state.y_pred_test) for m in model.metrics or ()]
        state.update_best()
        model.losshistory.append(state.step, state.loss_train, state.loss_test, state.metrics_test)
        return True

    def _compute_equation_losses(self, points: np.ndarray) -> list[float]:
        if self._model.data.pde is None:
            return []
        points = points[np.random.default_rng(0).permutation(len(points))[:MAX_EQUATION_POINTS]]
        function = create_equation_block(self._model.data, with_dtype_promotion).bind(points)
        return self._compute_losses(function, points)

    def _compute_condition_loss(self, condition: object, points: np.ndarray) -> float:
        wrapped = wrap_condition(condition)
        if getattr(condition, "batch_size", None):
            points = wrapped.points
        return sum(
            self._compute_losses(lambda x, y: wrapped.error(points, x, y, 0, len(points)), points)
        )

    def _compute_losses(self, function: Callable, points: np.ndarray) -> list[float]:
        """The mean square of each residual; 0 for no points."""
        x = self._to_tensor(points).requires_grad_()
        try:
            residuals = function(x, self._evaluate_network(x))
        finally:
            dde.grad.clear()
        parts = residuals if isinstance(residuals, list | tuple) else [residuals]
        return [part.square().nanmean().item() if len(points) else 0.0 for part in parts]

    @torch.no_grad()
    def _predict(self, points: np.ndarray) -> np.ndarray:
        return self._evaluate_network(self._to_tensor(points)).numpy(force=True)

    def _evaluate_network(self, x: Tensor) -> Tensor:
        return with_dtype_promotion(self._model.net.forward)(x)

    def _to_tensor(self, points: np.ndarray) -> Tensor:
        return next(self._model.net.parameters()).new_tensor(points)
