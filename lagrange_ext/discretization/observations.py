"""The rows of observations: their weights, their misfits, and the covariance of a fit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from lagrange_ext.assembly.residual_blocks import ResidualBlock
from lagrange_ext.cells.iterate import PiecewiseIterate
from lagrange_ext.discretization.rows import LinearRows, RowSet


class ObservedRows(NamedTuple):
    """A block of observations, linearized at a solution. `weights` is (components, groups)."""

    block: ResidualBlock
    row_set: RowSet
    rows: LinearRows
    weights: np.ndarray

    def apply_jacobian(self, step: PiecewiseIterate) -> np.ndarray:
        """The weighted change of the residual, as a vector."""
        return (self.row_set.apply_jacobian(self.rows, step) * self.weights).ravel()


def equalize_weights(row_sets: Sequence[RowSet], weights: Sequence[np.ndarray]) -> None:
    """Make each block's `weights` uniform, and equal for all with stated standard deviations."""
    blocks = [(s.block, w) for s, w in zip(row_sets, weights, strict=True) if s.block]
    common = min((w.mean() for block, w in blocks if block.has_sigma), default=0)
    for block, block_weights in blocks:
        if block.is_observed:
            block_weights[:] = common if block.has_sigma else block_weights.mean(1, keepdims=True)


def compute_covariance_steps(
    observed: Sequence[ObservedRows], columns: Sequence[PiecewiseIterate]
) -> list[PiecewiseIterate]:
    """A step for each column of a factor of the variables' covariance; none if it is unknown.

    With M = JᵀJ, the variables have the sandwich covariance M⁻¹JᵀΣJM⁻¹. The noise Σ is as stated,
    or else is estimated from each block's misfit. The solution follows the variables as M implies.

    Args:
        columns: The variables' columns of M⁻¹.
    """
    freedom = sum(part.weights.size for part in observed) - len(columns)
    if not (observed and columns and (freedom > 0 or all(p.block.has_sigma for p in observed))):
        return []
    influences = []
    for part in observed:
        squares = np.square(part.rows.residual).mean(1, keepdims=True)
        variances = 1 if part.block.has_sigma else squares * (1 + len(columns) / freedom)
        deviations = (part.weights * np.sqrt(variances)).ravel()
        influences.append([part.apply_jacobian(column) * deviations for column in columns])
    influence = np.concatenate(influences, 1)
    eigenvalues, axes = np.linalg.eigh(influence @ influence.T)
    inverse = torch.stack([column.variables for column in columns]).numpy(force=True)
    factor = (axes * np.sqrt(eigenvalues.clip(0))).T
    return combine_steps(factor @ np.linalg.pinv(inverse, 0, hermitian=True), columns)


def combine_steps(matrix: np.ndarray, steps: Sequence[PiecewiseIterate]) -> list[PiecewiseIterate]:
    """The linear combination of `steps` that each row of `matrix` gives."""
    series = np.tensordot(matrix, np.stack([step.coefficients for step in steps]), 1)
    variables = torch.as_tensor(matrix) @ torch.stack([step.variables for step in steps])
    pairs = zip(series, variables, strict=True)
    return [replace(steps[0], coefficients=c, variables=v) for c, v in pairs]
