"""Fits variables by the solutions at given values of them, for either architecture."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
import torch

from lagrange_ext.fitting.driver import Fit
from lagrange_ext.fitting.evidence import estimate_hyperparameters
from lagrange_ext.fitting.experiment import Experiment
from lagrange_ext.fitting.minimizer import Minimum
from lagrange_ext.fitting.subproblem import Subproblem
from lagrange_ext.termination.failures import run_until_stop
from lagrange_ext.termination.final_checks import MESSAGES
from lagrange_ext.termination.result import FitSummary, HistoryRecord, TrainingResult
from lagrange_ext.termination.status import Status
from lagrange_ext.training.setup import Goal

MIN_FINE_LEVERAGE = 0.5  # of any one of a field's finest functions, at which a note is given
FINE_MODE_COUNT = 2  # on each axis


class Trainer(Protocol):
    """Of one experiment."""

    @property
    def experiment(self) -> Experiment[Any]: ...

    def conclude(self, status: Status, advice: str) -> TrainingResult:
        """Check the experiment's result, for a fit that ended so. It has no history."""


def train_fit(
    trainers: Sequence[Trainer],
    labels: Sequence[str],
    goal: Goal,
    start: np.ndarray | None = None,
) -> TrainingResult:
    """Its `experiments` has the result of each. `start` is tried before the variables' own."""
    experiments, history = [trainer.experiment for trainer in trainers], list[HistoryRecord]()

    def store_experiments() -> None:
        for experiment in experiments:
            experiment.store()

    def record_solve(loss: float) -> None:
        history.append(HistoryRecord(len(history) + 1, goal.timer.seconds, loss, None))
        with goal.timer.pause():
            goal.report(history[-1], store_experiments, store_experiments)

    fit = Fit(experiments, labels, goal.tol, record_solve)
    starts = [fit.layout.variables.start.numpy(force=True)]
    status, advice = run_until_stop(
        lambda: fit.run(starts if start is None else [start, *starts]), goal.timer
    )
    results = [trainer.conclude(status, advice) for trainer in trainers]
    result, factor = _merge_results(results, labels, status), None
    if result.status is Status.CONVERGED:
        assert fit.minimum is not None
        result, factor = _analyze_minimum(result, fit.minimum)
    for experiment, indices in zip(experiments, fit.layout.indices, strict=True):
        experiment.store(None if factor is None else np.linalg.qr(factor[:, indices], "r"))
    if history:
        history[-1] = history[-1]._replace(error_estimate=result.error_estimate)
    if result.status is Status.MISFIT:
        results = [replace(part, status=result.status, message=result.message) for part in results]
    return replace(result, history=history, experiments=results)


def _merge_results(
    results: Sequence[TrainingResult], labels: Sequence[str], status: Status
) -> TrainingResult:
    """With the status of the first experiment whose checks overruled the fit's `status`."""
    estimates = [result.error_estimate for result in results if result.error_estimate is not None]
    merged = replace(
        results[0],
        error_estimate=max(estimates) if len(estimates) == len(results) else None,
        notes=list(dict.fromkeys(note for result in results for note in result.notes)),
    )
    for index, result in enumerate(results):
        if result.status is not status:
            prefix = f"For {labels[index]}: " if labels else ""
            return replace(merged, status=result.status, message=prefix + result.message)
    return merged


def _analyze_minimum(
    result: TrainingResult, minimum: Minimum
) -> tuple[TrainingResult, np.ndarray | None]:
    """Add the misfits and the statistics. Also returns the factor of the vector's covariance."""
    fit, weights, vector = minimum.subproblem.fit, minimum.subproblem.weights, minimum.vector
    variables, misfits = fit.layout.variables, fit.measure_misfits(vector)
    notes = result.notes + [str(misfit) for misfit in misfits if misfit.is_notable]
    sides = {
        variables.names[index]: ("lower", "upper")[side]
        for side, index in zip(*np.nonzero(variables.bounds == vector), strict=True)
    }
    weights = weights if variables.fields else estimate_hyperparameters(fit, weights)
    subproblem = Subproblem(fit, weights, minimum.subproblem.tolerance)
    factor = subproblem.compute_covariance_factor(~np.isin(variables.names, list(sides)))
    effective_count = float(np.square(weights.weight_observations(fit)[:, :-1] @ factor.T).sum())
    summary = FitSummary(
        sides, effective_count, {n: p.tolist() for n, p in weights.field_priors.items()}
    )
    result = replace(
        result,
        notes=notes + _describe_fine_detail(subproblem, factor),
        fit=summary,
        misfits=misfits,
    )
    if any(misfit.is_significant for misfit in misfits):
        return replace(result, status=Status.MISFIT, message=MESSAGES[Status.MISFIT]), None
    row_count = sum(group.row_count for group in fit.groups.values())
    if not len(factor) or (set(fit.groups) != {None} and row_count < effective_count + 0.5):
        return result, None
    scaled = factor * variables.compute_derivatives(torch.as_tensor(vector)).numpy(force=True)
    return replace(result, covariance=scaled.T @ scaled), factor


def _describe_fine_detail(subproblem: Subproblem, factor: np.ndarray) -> list[str]:
    """A note on each field whose finest functions the observations determine."""
    variables, notes = subproblem.fit.layout.variables, []
    leverages = 1 - np.square(factor / subproblem.weights.stddevs).sum(0)
    for name, field in variables.fields.items():
        size = field.basis.mode_count
        modes = np.indices((size,) * len(field.axes)).max(0).ravel()
        if (
            leverages[variables.slices[name]][modes >= size - FINE_MODE_COUNT].max()
            > MIN_FINE_LEVERAGE
        ):
            notes.append(
                f"The observations resolve the finest detail that the field {name} can hold, so "
                "its band omits any finer detail."
            )
    return notes
