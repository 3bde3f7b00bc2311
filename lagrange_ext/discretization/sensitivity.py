"""How a discrete solution responds to noise in its rows, and in the observations."""

from typing import NamedTuple

import numpy as np
import torch

from lagrange_ext.cells.iterate import PiecewiseIterate
from lagrange_ext.discretization.newton import NewtonResult
from lagrange_ext.discretization.observations import ObservedRows, compute_covariance_steps
from lagrange_ext.estimation.goodness_of_fit import (
    Misfit,
    compute_observation_weight,
    measure_misfit,
)
from lagrange_ext.linalg.trust_region import MIN_SINGULAR_VALUE

NOISE_COUNT = 12  # random right-hand sides; with fewer, the response varies too much by chance
EXPECTED_REDUCTION = 10  # of the residual by the next refinement, assumed in weighting the data


class Sensitivity(NamedTuple):
    """Relative changes, over the noise in each weighted row or in the observations."""

    outputs: float
    variables: np.ndarray

    @property
    def factor(self) -> float:
        return float(np.max(self.variables, initial=self.outputs))


def measure_sensitivity(result: NewtonResult) -> Sensitivity:
    factorization, discretization = result.factorization, result.factorization.discretization
    weight = factorization.observation_weight * factorization.smooth_norm
    weight = weight if discretization.context.problem.has_observations else 1.0
    noise = np.random.normal(size=(sum(w.size for w in factorization.weights), NOISE_COUNT))
    steps = factorization.compute_steps(noise)
    changes = np.array([discretization.measure_outputs(step.coefficients) for step in steps])
    outputs = np.sqrt(np.square(changes / factorization.compute_scale(result.iterate)).mean(0))
    variances = np.zeros(0)
    if len(values := result.iterate.variables.numpy(force=True)):
        columns = [step.variables for step in factorization.compute_inverse_columns()]
        variances = torch.stack(columns).diagonal().numpy(force=True)
        is_frozen = variances > (10 * MIN_SINGULAR_VALUE) ** -2
        variances = np.where(is_frozen, 1e100, variances / np.maximum(values**2, 1))
    return Sensitivity(weight * float(outputs.max()), weight * np.sqrt(variances))


def choose_observation_weight(result: NewtonResult) -> float:
    """From the residual and the misfit, both as the relative errors that they could cause."""
    factorization, squares = result.factorization, np.zeros(2)
    row_sets, weights = factorization.discretization.row_sets, factorization.weights
    for row_set, residual, row_weights in zip(row_sets, result.residuals, weights, strict=True):
        squares[int(row_set.is_observed)] += np.square(residual * row_weights).sum()
    residual_norm, data_norm = np.sqrt(squares) / factorization.smooth_norm
    data_norm /= factorization.observation_weight
    return compute_observation_weight(residual_norm / EXPECTED_REDUCTION, data_norm)


def analyze_fit(result: NewtonResult) -> tuple[list[Misfit], list[PiecewiseIterate]]:
    """The misfits, and the result of `compute_covariance_steps`."""
    factorization, domain = (
        result.factorization,
        result.factorization.discretization.context.problem.domain,
    )
    parts = zip(
        factorization.discretization.row_sets,
        factorization.rows,
        factorization.weights,
        result.residuals,
        strict=True,
    )
    observed = [
        ObservedRows(row_set.block, row_set, rows._replace(residual=residual), weights)
        for row_set, rows, weights, residual in parts
        if row_set.block and row_set.is_observed
    ]
    misfits = [measure_misfit(part.block, part.rows.residual, domain) for part in observed]
    has_columns = observed and len(result.iterate.variables)
    columns = factorization.compute_inverse_columns() if has_columns else []
    return misfits, compute_covariance_steps(observed, columns)
