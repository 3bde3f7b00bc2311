"""The weighted Jacobian of a discretization, factorized."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from lagrange_ext.cells.iterate import PiecewiseIterate
from lagrange_ext.cells.legendre import get_exponents
from lagrange_ext.discretization.cell_jacobian import CellJacobian, WeightedRows
from lagrange_ext.discretization.conservation import Conservation, choose_moment_degree
from lagrange_ext.discretization.observations import equalize_weights
from lagrange_ext.discretization.system import Discretization
from lagrange_ext.discretization.weights import (
    CELL_WAVENUMBER,
    compute_decay_ratios,
    compute_row_weights,
    compute_scale_floor,
    measure_gains,
    scale_conductor_weights,
)
from lagrange_ext.linalg.multifrontal_qr import MultifrontalQR

# Times a cell's width. A lower value weights the equation above continuity, which keeps the error
# of a singular corner local. Waves need the higher one, or they drift.
STEADY_WAVENUMBER, SLAB_WAVENUMBER = 1.5, 3.0


class NonFiniteRows(Exception):
    """A residual or one of its derivatives is NaN or infinite."""


class Factorization:
    """The Jacobian at `iterate`. Its weights stay fixed, also for the residuals of other iterates.

    Args:
        min_scale: For each output, a lower bound on the magnitude that errors are relative to.
        observation_weight: Multiplies the rows of observations.
        fixes_variables: Whether the variables' columns are left out.

    Attributes:
        smooth_norm: The weighted norm of a smooth residual that would change the solution by 1.

    Raises:
        NonFiniteRows: If the rows are not finite at `iterate`.
    """

    def __init__(
        self,
        discretization: Discretization,
        iterate: PiecewiseIterate,
        min_scale: np.ndarray | float = 0.0,
        observation_weight: float = 1.0,
        fixes_variables: bool = False,
    ) -> None:
        self.discretization, self._template, self._min_scale = discretization, iterate, min_scale
        row_sets = discretization.row_sets
        self.rows = [row_set.linearize(iterate) for row_set in row_sets]
        if not all(np.isfinite(array).all() for rows in self.rows for array in rows[1:]):
            raise NonFiniteRows
        self.gains = list(map(measure_gains, row_sets, self.rows, strict=True))
        self.scale = self.compute_scale(iterate)
        self.observation_weight = observation_weight
        self.weights = self._compute_weights(observation_weight)
        self._variable_count = 0 if fixes_variables else len(iterate.variables)

    @cached_property
    def conservation(self) -> Conservation:
        """It has no effect on an interval, whose system is square; a whole slab gains nothing."""
        system = self.discretization
        row_sets = () if system.partition.dim == 1 or system.is_slab else system.row_sets
        degree = choose_moment_degree(system.context, system.degrees)
        return Conservation(row_sets, list(map(len, self.weights)), degree)

    def compute_scale(self, iterate: PiecewiseIterate) -> np.ndarray:
        """The magnitude of each output that its errors are relative to: (outputs,)."""
        magnitudes = self.discretization.measure_outputs(iterate.coefficients)
        scale = np.maximum(magnitudes, self._min_scale)
        if len(scale) > 1:
            widths = self.discretization.partition.widths
            scale = np.maximum(scale, compute_scale_floor(self.gains[0], widths, magnitudes))
        return np.where(scale > 0, scale, iterate.output_scale.numpy(force=True))

    def weight_residuals(self, residuals: Sequence[np.ndarray]) -> np.ndarray:
        """All rows along one last axis, from each row set's (..., components, groups)."""
        pairs = zip(residuals, self.weights, strict=True)
        parts = [(residual * weights).swapaxes(-1, -2) for residual, weights in pairs]
        return np.concatenate([part.reshape(*part.shape[:-2], -1) for part in parts], -1)

    def compute_steps(
        self, residuals: np.ndarray, radius: float = math.inf
    ) -> list[PiecewiseIterate]:
        """The step that minimizes each column, (rows, k), of weighted residuals.

        Args:
            radius: For one column, a bound on the norm of the variables' step.
        """
        return self._create_steps(*self.qr.solve(-self.conservation.weight_rows(residuals), radius))

    def compute_series(self, residuals: np.ndarray) -> np.ndarray:
        """The coefficients of the steps of `compute_steps`, along a last axis."""
        return self._create_series(self.qr.solve(-self.conservation.weight_rows(residuals))[0])

    def compute_inverse_columns(self) -> list[PiecewiseIterate]:
        """The variables' columns of (JᵀJ)⁻¹, as steps."""
        return self._create_steps(*self.qr.compute_inverse_columns())

    def _compute_weights(self, observation_weight: float) -> list[np.ndarray]:
        discretization = self.discretization
        widths, row_sets = discretization.partition.widths, discretization.row_sets
        extent = discretization.context.problem.domain.extent
        own = (SLAB_WAVENUMBER if discretization.is_slab else STEADY_WAVENUMBER) / widths
        decay, factors = compute_decay_ratios(self.gains[0], widths, extent, self.scale)
        cells, conditions = row_sets[0].points.cells, zip(row_sets[1:], self.gains[1:], strict=True)
        weights = [
            compute_row_weights(row_sets[0], self.gains[0], own, self.scale) * factors[:, cells]
        ]
        weights += [compute_row_weights(*pair, decay * own, self.scale) for pair in conditions]
        if discretization.partition.dim > 1 and discretization.context.interfaces.has_flux_jumps:
            scale_conductor_weights(row_sets, weights, self.gains[0], self._template, self.scale)
        longest = np.broadcast_to(CELL_WAVENUMBER / extent, widths.shape)
        symbols = self.gains[0].compute_symbols(longest, self.scale).sum((1, 2))
        self.smooth_norm = float(np.linalg.norm(weights[0] * symbols[:, cells]))
        equalize_weights(row_sets, weights)
        for row_set, row_weights in zip(row_sets, weights, strict=True):
            row_weights *= observation_weight * self.smooth_norm if row_set.is_observed else 1
        return weights

    @cached_property
    def qr(self) -> MultifrontalQR:
        """Computed on first use, when the caller has released the factors that it replaces.

        Raises:
            MemoryLimitExceeded: If the factors would be too large.
        """
        system, count = self.discretization, self._variable_count
        parts = [
            WeightedRows.create(row_set, rows.indices, rows.sensitivity, weights, self.scale)
            for row_set, rows, weights in zip(system.row_sets, self.rows, self.weights, strict=True)
        ]
        jacobian = CellJacobian(
            parts, self.conservation, system.degrees, system.is_active, system.is_cut, count
        )
        system.context.check_memory(jacobian.qr.byte_count)
        dense = np.empty((sum(part.row_count for part in parts), count))
        for index, column in enumerate(dense.T):
            column[:] = self.weight_residuals([rows.variable_jacobian[index] for rows in self.rows])
        jacobian.factorize(system.context.check_deadline, dense)
        return jacobian.qr

    def _create_series(self, blocks: np.ndarray) -> np.ndarray:
        outputs, functions = np.nonzero(self.discretization.is_active)
        series = np.zeros((*self._template.coefficients.shape, blocks.shape[2]))
        exponents = get_exponents(self.discretization.degrees)[functions]
        series[:, *exponents.T, outputs] = blocks * self.scale[outputs, None]
        return series

    def _create_steps(self, blocks: np.ndarray, dense: np.ndarray) -> list[PiecewiseIterate]:
        template, steps = self._template, []
        for index, coefficients in enumerate(
            np.moveaxis(self._create_series(blocks), -1, 0).copy()
        ):
            variables = torch.as_tensor(dense[:, index]) if len(dense) else 0 * template.variables
            steps.append(replace(template, coefficients=coefficients, variables=variables))
        return steps
