"""Sets of least-squares rows on piecewise polynomials and their linearizations."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, override

import numpy as np
import torch
from torch import Tensor

from lagrange_ext.assembly.evaluation import BlockEvaluator
from lagrange_ext.assembly.residual_blocks import ResidualBlock
from lagrange_ext.autodiff.taylor import MultiIndex, MultiIndexSet
from lagrange_ext.cells.collocation_points import WeightedPoints
from lagrange_ext.cells.iterate import PiecewiseIterate, get_factorials, to_jet
from lagrange_ext.cells.points import CellPoints

MAX_BATCH_ENTRIES = 100_000  # points times series, that are evaluated at once


class LinearRows(NamedTuple):
    """A `Linearization` in NumPy, in the partial derivatives and not the Taylor coefficients."""

    indices: tuple[MultiIndex, ...]
    residual: np.ndarray  # (components, groups)
    sensitivity: np.ndarray  # (components, indices, outputs, points)
    variable_jacobian: np.ndarray  # (variables, components, groups)


class RowSet:
    """Rows at groups of points. Row `group * components + component` is one residual.

    Attributes:
        block: That of the problem, unless the rows join cells or slabs.
        measures: The quadrature weight of each group.
    """

    block: ResidualBlock | None = None

    def __init__(self, points: WeightedPoints) -> None:
        self.points, self.measures = points

    @property
    def group_count(self) -> int:
        return len(self.measures)

    @property
    def is_observed(self) -> bool:
        return self.block is not None and self.block.is_observed

    def compute_residual(self, iterate: PiecewiseIterate) -> np.ndarray:
        raise NotImplementedError

    def linearize(self, iterate: PiecewiseIterate) -> LinearRows:
        raise NotImplementedError

    def propagate_series(self, series: np.ndarray) -> np.ndarray:
        """For rows that match the slab before: as `apply_to_series`, for series on that slab."""
        raise NotImplementedError

    def sum_groups(self, values: np.ndarray) -> np.ndarray:
        """Reduce (..., points) to (..., groups)."""
        return values.reshape(*values.shape[:-1], -1, self.group_count).sum(-2)

    def apply_jacobian(self, rows: LinearRows, step: PiecewiseIterate) -> np.ndarray:
        """The linearized change of the residual: (components, groups)."""
        changes = self.apply_to_series(rows, step.coefficients[..., None])[0]
        return changes + np.tensordot(step.variables.numpy(force=True), rows.variable_jacobian, 1)

    def apply_to_series(self, rows: LinearRows, series: np.ndarray) -> np.ndarray:
        """The same at fixed variables, for k steps along a last axis: (k, components, groups)."""
        return self.sum_groups(_apply_sensitivity(self.points, rows, series))


class BlockRows(RowSet):
    """The rows of the equation or of a condition. `evaluator` is at the same points."""

    block: ResidualBlock

    def __init__(self, points: WeightedPoints, evaluator: BlockEvaluator) -> None:
        super().__init__(points)
        self.block, self._evaluator = evaluator.block, evaluator
        self._source: CellJets | None = None

    @override
    def compute_residual(self, iterate: PiecewiseIterate) -> np.ndarray:
        return self._evaluator.compute_residual(self._get_source(iterate)).numpy(force=True)

    @override
    def linearize(self, iterate: PiecewiseIterate) -> LinearRows:
        rows = self._evaluator.linearize(self._get_source(iterate))
        return LinearRows(
            tuple(rows.terms.indices),
            rows.residual.numpy(force=True),
            rows.sensitivity.numpy(force=True) / get_factorials(rows.terms),
            rows.variable_jacobian.numpy(force=True),
        )

    def _get_source(self, iterate: PiecewiseIterate) -> CellJets:
        """The evaluator caches its last result by this object's identity."""
        if self._source is None or self._source.iterate is not iterate:
            self._source = self._create_source(iterate)
        return self._source

    def _create_source(self, iterate: PiecewiseIterate) -> CellJets:
        return CellJets(iterate, self.points)


class CarriedJumpRows(BlockRows):
    """The interface conditions at a breakpoint in time, whose earlier side is `previous`."""

    def __init__(
        self, points: WeightedPoints, evaluator: BlockEvaluator, previous: PiecewiseIterate
    ) -> None:
        super().__init__(points, evaluator)
        self._earlier = CellJets(previous, self.points.relocate(previous.partition))

    @override
    def linearize(self, iterate: PiecewiseIterate) -> LinearRows:
        rows = super().linearize(iterate)
        earlier, own = np.split(rows.sensitivity, 2, 3)
        self._earlier_rows = rows._replace(sensitivity=earlier)
        return rows._replace(sensitivity=own)

    @override
    def propagate_series(self, series: np.ndarray) -> np.ndarray:
        """At the last linearization."""
        return _apply_sensitivity(self._earlier.points, self._earlier_rows, series)

    @override
    def _create_source(self, iterate: PiecewiseIterate) -> CellJets:
        return CellJets(iterate, self.points, self._earlier)


class ContinuityRows(RowSet):
    """The jumps of each output's normal derivatives, up to one below its order in the equation.

    A group is a pair of points across a face; or one point, which must match `previous`.

    Args:
        orders: Of each output along `axis`.
    """

    def __init__(
        self,
        points: WeightedPoints,
        axis: int,
        orders: np.ndarray,
        previous: PiecewiseIterate | None = None,
    ) -> None:
        super().__init__(points)
        dim = self.points.partition.dim
        self._indices = tuple(
            tuple(k * (a == axis) for a in range(dim)) for k in range(max(orders))
        )
        self._is_used = np.arange(max(orders))[:, None] < orders
        self._signs = np.where(np.arange(len(self.points)) < self.group_count, 1.0, -1.0)
        self._target: np.ndarray | float = 0.0
        if previous is not None:
            self._earlier = self.points.relocate(previous.partition)
            self._target = self._earlier.evaluate(previous.coefficients, self._indices)[
                self._is_used
            ]

    @override
    def propagate_series(self, series: np.ndarray) -> np.ndarray:
        return -_evaluate_columns(self._earlier, series, self._indices)[self._is_used].swapaxes(
            0, 1
        )

    @override
    def compute_residual(self, iterate: PiecewiseIterate) -> np.ndarray:
        derivatives = self.points.evaluate(iterate.coefficients, self._indices)
        return self.sum_groups(derivatives[self._is_used] * self._signs) - self._target

    @override
    def linearize(self, iterate: PiecewiseIterate) -> LinearRows:
        residual = self.compute_residual(iterate)
        variable_jacobian = np.zeros((len(iterate.variables), *residual.shape))
        return LinearRows(self._indices, residual, self._sensitivity, variable_jacobian)

    @cached_property
    def _sensitivity(self) -> np.ndarray:
        selectors = np.eye(self._is_used.size)[self._is_used.ravel()]
        return selectors.reshape(-1, *self._is_used.shape, 1) * self._signs


class MaskedRows(RowSet):
    """`rows`, of which those outside `mask`, (components, groups), are zero."""

    def __init__(self, rows: RowSet, mask: np.ndarray) -> None:
        super().__init__(WeightedPoints(rows.points, rows.measures))
        self.block, self._rows, self._mask = rows.block, rows, mask

    @override
    def compute_residual(self, iterate: PiecewiseIterate) -> np.ndarray:
        return self._rows.compute_residual(iterate) * self._mask

    @override
    def linearize(self, iterate: PiecewiseIterate) -> LinearRows:
        indices, residual, sensitivity, variable_jacobian = self._rows.linearize(iterate)
        mask = np.tile(self._mask, len(self.points) // self.group_count)[:, None, None]
        return LinearRows(
            indices, residual * self._mask, sensitivity * mask, variable_jacobian * self._mask
        )

    @override
    def propagate_series(self, series: np.ndarray) -> np.ndarray:
        return self._rows.propagate_series(series) * self._mask


class HomotopyRows(RowSet):
    """`fraction` times the residual, plus the rest of its linearization about `origin`."""

    def __init__(self, rows: RowSet, origin: PiecewiseIterate, fraction: float) -> None:
        super().__init__(WeightedPoints(rows.points, rows.measures))
        self.block, self._rows, self._fraction = rows.block, rows, fraction
        self._linear = rows.linearize(origin)
        self._offset = self._linear.residual - self.apply_jacobian(self._linear, origin)

    @override
    def compute_residual(self, iterate: PiecewiseIterate) -> np.ndarray:
        linear = self._offset + self.apply_jacobian(self._linear, iterate)
        return self._blend(self._rows.compute_residual(iterate), linear)

    @override
    def linearize(self, iterate: PiecewiseIterate) -> LinearRows:
        rows = self._rows.linearize(iterate)
        return LinearRows(
            rows.indices,
            self.compute_residual(iterate),
            self._blend(rows.sensitivity, self._linear.sensitivity),
            self._blend(rows.variable_jacobian, self._linear.variable_jacobian),
        )

    def _blend(self, nonlinear: np.ndarray, linear: np.ndarray) -> np.ndarray:
        return self._fraction * nonlinear + (1 - self._fraction) * linear


@dataclass(frozen=True)
class CellJets:
    """A `JetSource` for points whose cells are known. Those of `preceding` come before them."""

    iterate: PiecewiseIterate
    points: CellPoints
    preceding: CellJets | None = None

    @property
    def variables(self) -> Tensor:
        return self.iterate.variables

    def encode_points(self, points: Tensor, terms: MultiIndexSet) -> Tensor:
        return torch.empty(len(terms), 0, len(points))

    def compute_jet(self, inputs: Tensor, terms: MultiIndexSet) -> Tensor:
        jet = to_jet(self.points.evaluate(self.iterate.coefficients, terms.indices), terms)
        return (
            torch.cat([self.preceding.compute_jet(inputs, terms), jet], 2)
            if self.preceding
            else jet
        )


def _apply_sensitivity(points: CellPoints, rows: LinearRows, series: np.ndarray) -> np.ndarray:
    """(k, components, points), for k series along the last axis."""
    batch_size = max(MAX_BATCH_ENTRIES // len(points), 1)
    batches = (
        series[..., i : i + batch_size] for i in range(0, max(series.shape[-1], 1), batch_size)
    )
    return np.concatenate(
        [
            np.einsum(
                "cton,tokn->kcn", rows.sensitivity, _evaluate_columns(points, b, rows.indices)
            )
            for b in batches
        ]
    )


def _evaluate_columns(
    points: CellPoints, series: np.ndarray, indices: tuple[MultiIndex, ...]
) -> np.ndarray:
    """(indices, outputs, k, points), for k series along the last axis."""
    values = points.evaluate(series.reshape(*series.shape[:-2], -1), indices)
    return values.reshape(len(indices), *series.shape[-2:], len(points))
