"""The baseline: training by DeepXDE's `compile` and `train`, with its silent failures detected."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.optim.lr_scheduler import ReduceLROnPlateau

import lagrange_ext as ext
from lagrange_ext import Status
from lagrange_ext.approximation.unknowns import Variables
from lagrange_ext.backend import dde
from lagrange_ext.solver.driver import Monitor
from pinncat.errors import InputError
from pinncat.modeling.model import Model
from pinncat.solver.preparation import PreparedRun
from pinncat.specification.settings import Settings

OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adam": torch.optim.Adam,
    "sgd": torch.optim.SGD,
    "rmsprop": torch.optim.RMSprop,
    "adagrad": torch.optim.Adagrad,
}
PLATEAU_OPTIONS: dict[str, Any] = {"factor": 0.5, "patience": 2000, "min_lr": 1e-7}
RECORD_INTERVAL = 100  # steps; also the most iterations in one call of L-BFGS
MAX_EVALUATIONS_PER_ITERATION = 25  # of L-BFGS: the limit of torch's line search
MESSAGES = {
    Status.FINISHED: "The training ran to its end. The DeepXDE baseline gives no error estimate.",
    Status.TIME_LIMIT: "The time limit ended the training. Raise time_limit, or lower epochs.",
    Status.INTERRUPTED: "Interrupted. The model with the lowest loss so far is kept.",
    Status.DIVERGED: "The loss is no longer finite. Lower learning_rate.",
}


def run_baseline(
    run: PreparedRun, monitor: Monitor, start: ext.WarmStart | None, completed_steps: int
) -> ext.TrainingResult:
    """Check the problem, and train for the steps that remain. The optimizer's state is reset."""
    settings, variables = run.settings, Variables(run.problem.variables)
    if settings.modes or run.job.label:
        raise InputError(
            f"{'modes' if settings.modes else 'A column of parameters'} needs optimizer lm, not "
            f"{settings.optimizer}. Omit preset and optimizer."
        )
    if start is not None and not start.is_compatible:
        raise InputError(
            f"The optimizer {settings.optimizer} needs a start that DeepXDE trained, with the same "
            "depth, width, nodes, activation and aids. Omit start, or preset and optimizer."
        )
    report = run.check()
    notes = report.notes + ([report.missing.message] if report.missing else [])
    if variables.is_bounded or variables.names_with_priors:
        notes.append(f"The optimizer {settings.optimizer} ignores the unknowns' bounds and priors.")
    if start is not None:
        state = start.net.state_dict().items()
        layers = {name: value for name, value in state if name.startswith("linears.")}
        run.model.net.load_state_dict(run.model.net.state_dict() | layers)
        variables.assign(start.compute_vector(variables))
    epochs = max(settings.epochs - completed_steps, 0)
    lbfgs = max(settings.epochs + settings.lbfgs - completed_steps - epochs, 0)
    remaining = replace(settings, epochs=epochs, lbfgs=lbfgs)
    return replace(
        train_baseline(run.model, variables.tensors, remaining, monitor),
        notes=notes,
        is_eigenproblem=report.is_eigenproblem,
        free_outputs=report.free_outputs,
    )


def train_baseline(
    model: Model, variables: list[Tensor], settings: Settings, monitor: Monitor
) -> ext.TrainingResult:
    """Run `settings.epochs` steps of a first-order optimizer, then `settings.lbfgs` of L-BFGS.

    The network and `variables` are left at the lowest training loss. The timer is paused during
    calls of `monitor`.
    """
    torch.optim.SGD(model.net.parameters())  # triggers slow imports before the timer starts
    parameters = [*model.net.parameters(), *variables]
    callback = TrainingCallback(parameters, settings, monitor)
    options = {"display_every": 2**62, "callbacks": [callback], "verbose": 0}
    try:
        with model.data.observe_losses(callback.on_loss):
            if settings.epochs:
                # An object, since DeepXDE has no Adagrad. It must be given the variables itself.
                optimizer = OPTIMIZERS[settings.optimizer](parameters, lr=settings.learning_rate)
                if settings.plateau:
                    callback.schedule_learning_rate(optimizer)
                model.compile(optimizer, verbose=0)
                model.train(iterations=settings.epochs, **options)
            if settings.lbfgs and callback.status == Status.FINISHED:
                callback.begin_lbfgs()
                with _use_lbfgs_iterations(settings.lbfgs):
                    model.compile("L-BFGS", external_trainable_variables=variables, verbose=0)
                    model.train(**options)
    except KeyboardInterrupt:
        callback.abort_training(Status.INTERRUPTED)
    except ext.TimeLimitExceeded:
        callback.abort_training(Status.TIME_LIMIT)
    callback.restore_best()
    return ext.TrainingResult(
        status=callback.status,
        message=MESSAGES[callback.status],
        error_estimate=None,
        history=callback.history,
        seconds=callback.timer.seconds,
    )


class TrainingCallback(dde.callbacks.Callback):
    """Records the history, keeps the best parameters, and decides when to stop.

    `on_loss` must receive every training loss: the loss in DeepXDE's `train_state` is stale.
    """

    def __init__(self, parameters: list[Tensor], settings: Settings, monitor: Monitor) -> None:
        super().__init__()
        self._parameters, self._settings, self._monitor = parameters, settings, monitor
        self.timer = ext.Timer(settings.time_limit)
        self.status = Status.FINISHED
        self.history: list[ext.HistoryRecord] = []
        self._scheduler: ReduceLROnPlateau | None = None
        self._loss = self._best_loss = math.inf
        self._best_parameters = self._copy_parameters()
        self._is_lbfgs, self._step = False, 0

    def schedule_learning_rate(self, optimizer: torch.optim.Optimizer) -> None:
        self._scheduler = ReduceLROnPlateau(optimizer, **PLATEAU_OPTIONS)

    def abort_training(self, status: Status) -> None:
        """Record that an exception ended the training, so that DeepXDE called no hook."""
        self.status = status
        if status is Status.TIME_LIMIT:
            self.on_train_end()

    def begin_lbfgs(self) -> None:
        self._is_lbfgs, self._scheduler = True, None

    def on_loss(self, terms: Sequence[Tensor]) -> None:
        self._loss = sum(term.item() for term in terms)
        if self._loss < self._best_loss:
            self._best_loss, self._best_parameters = self._loss, self._copy_parameters()
        if self._is_lbfgs:  # one epoch of which is many iterations
            self.timer.check_deadline()

    def on_epoch_end(self) -> None:
        step = self.model.train_state.step
        has_stalled, self._step = step == self._step, step  # L-BFGS would then never return
        is_finite = math.isfinite(self._loss)
        if self._scheduler:
            self._scheduler.step(self._loss)
        if not is_finite and not self._is_lbfgs:
            self.status = Status.DIVERGED
        elif self.timer.remaining_seconds <= 0:
            self.status = Status.TIME_LIMIT
        if has_stalled or not is_finite or self.status != Status.FINISHED or self._is_lbfgs_due():
            self.model.stop_training = True
        if self._is_lbfgs or step % RECORD_INTERVAL == 0:
            self._append_record()

    def on_train_end(self) -> None:
        if not self.history or self.history[-1].step != self._step:
            self._append_record()

    def restore_best(self) -> None:
        self._assign_parameters(self._best_parameters)

    def _is_lbfgs_due(self) -> bool:
        """L-BFGS gets at least half of the time limit."""
        is_pending = self._settings.lbfgs > 0 and not self._is_lbfgs
        return is_pending and self.timer.seconds > self.timer.remaining_seconds

    def _append_record(self) -> None:
        self.history.append(ext.HistoryRecord(self._step, self.timer.seconds, self._loss, None))
        with self.timer.pause():
            current_parameters = self._copy_parameters()
            self._monitor(self.history[-1], self.restore_best)
            self._assign_parameters(current_parameters)

    def _copy_parameters(self) -> list[Tensor]:
        return [parameter.detach().clone() for parameter in self._parameters]

    def _assign_parameters(self, values: list[Tensor]) -> None:
        for parameter, value in zip(self._parameters, values, strict=True):
            parameter.data.copy_(value)


@contextmanager
def _use_lbfgs_iterations(iteration_count: int) -> Iterator[None]:
    """Split the iterations into equal epochs: DeepXDE checks the count only between those."""
    options = dde.optimizers.LBFGS_options
    previous_options = dict(options)
    epoch_length = math.ceil(iteration_count / math.ceil(iteration_count / RECORD_INTERVAL))
    options.update(
        maxiter=iteration_count,
        iter_per_step=epoch_length,
        fun_per_step=MAX_EVALUATIONS_PER_ITERATION * epoch_length,
    )
    try:
        yield
    finally:
        options.update(previous_options)
