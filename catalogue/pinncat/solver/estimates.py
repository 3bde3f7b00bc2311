"""What a run has found of its unknowns, and how well it fits its observations."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

import lagrange_ext as ext
from lagrange_ext.approximation.unknowns import Variables
from lagrange_ext.backend import dde
from lagrange_ext.conditions.deepxde_compat import POINT_SET_CLASSES
from lagrange_ext.estimation.goodness_of_fit import get_observed_values
from pinncat.modeling.observations import name_quantity
from pinncat.results.data import FittedSeries, UnknownEstimate
from pinncat.results.fields import FieldEstimate
from pinncat.solver.preparation import PreparedRun
from pinncat.solver.reference_error import TINY

INTEGER_ATOL = 1e-6  # of the degrees of freedom


def collect_unknowns(
    items: Mapping[str, Any], training: ext.TrainingResult
) -> tuple[dict[str, UnknownEstimate], dict[str, FieldEstimate]]:
    """Return the constants and the fields among `items`, in the order of `training.covariance`."""
    variables, covariance, fit = Variables(items), training.covariance, training.fit
    bounds, constants, fields = fit.active_bounds if fit else {}, {}, {}
    indices = {n: variables.slices[n].start for n in variables.unknowns if n not in bounds}
    for name, unknown in variables.unknowns.items():
        if name in bounds:
            value = float(max(getattr(unknown, bounds[name]), 0 if unknown.positive else -math.inf))
            constants[name] = UnknownEstimate(value, bound=bounds[name])
        elif covariance is None:
            constants[name] = UnknownEstimate(unknown.value.item())
        else:
            index, stderr = indices[name], covariance.diagonal() ** 0.5
            row = covariance[index] / (stderr[index] * stderr + TINY)
            correlations = {other: float(row[i]) for other, i in indices.items() if other != name}
            constants[name] = UnknownEstimate(
                unknown.value.item(), float(stderr[index]), correlations
            )
    for name, field in variables.fields.items():
        entries, prior = variables.slices[name], fit.field_priors[name] if fit else None
        fields[name] = FieldEstimate(
            field.coords,
            field.start,
            field.positive,
            field.basis,
            field.variable.numpy(force=True).copy(),
            None if covariance is None else covariance[entries, entries],
            prior[0] if prior else None,
            prior[1:] if prior else None,
        )
    return constants, fields


def evaluate_series(run: PreparedRun, training: ext.TrainingResult) -> list[FittedSeries]:
    """Return the observations of a fit with the model's values; none for any other run."""
    if not (run.problem.variables or run.measurements):
        return []
    series, assessed = [], {misfit.name for misfit in training.misfits}
    for name, condition in zip(run.condition_names, run.model.data.bcs, strict=True):
        is_point_set = (
            isinstance(condition, POINT_SET_CLASSES) and f"condition {name!r}" in assessed
        )
        if is_point_set or isinstance(condition, ext.Observations):
            series += _evaluate_condition(run, name, condition)
    return series


def measure_fit(
    series: Sequence[FittedSeries], fitted_count: float | None
) -> tuple[float | None, float | None]:
    """Return chi-square and the degrees of freedom, if every value has a standard deviation."""
    if not series or any(part.sigma is None for part in series) or fitted_count is None:
        return None, None
    residuals = np.concatenate([part.residuals for part in series])
    if not math.isfinite(chi_square := float(residuals @ residuals)):
        return None, None
    freedom = len(residuals) - fitted_count
    return chi_square, round(freedom) if abs(freedom - round(freedom)) < INTEGER_ATOL else freedom


def count_fitted_variables(items: Mapping[str, Any], training: ext.TrainingResult) -> float | None:
    """Return how many the observations determine, if that is known."""
    if training.fit is not None:
        return training.fit.effective_count
    return None if Variables(items).names_with_priors else len(items)


def _evaluate_condition(run: PreparedRun, name: str, condition: Any) -> list[FittedSeries]:
    """One series for each column of its residual."""
    points = np.asarray(condition.points, dtype=float)
    x = torch.tensor(points, requires_grad=True)
    try:
        errors = condition.error(points, x, run.model.net(x), 0, len(x)).numpy(force=True)
    finally:
        dde.grad.clear()
    values = get_observed_values(condition, errors.T).T
    sigma, outputs = getattr(condition, "sigma", None), run.problem.outputs
    if isinstance(condition, ext.Observations):
        names = [name_quantity(condition, run.problem) or name]
    else:
        names = [outputs[index] for index in np.ravel(getattr(condition, "component", []))]
    fitted = values + errors * (1 if sigma is None else sigma)
    return [
        FittedSeries(
            label, points, values[:, i], None if sigma is None else sigma[:, 0], fitted[:, i]
        )
        for i, label in enumerate(names or [name] * errors.shape[1])
    ]
