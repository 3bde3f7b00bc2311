"""The equation's rows at many points, evaluated a batch at a time."""

from collections.abc import Iterator
from typing import override

import numpy as np

from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.cells.collocation_points import WeightedPoints
from lagrange_ext.cells.iterate import PiecewiseIterate
from lagrange_ext.cells.points import CellPoints
from lagrange_ext.discretization.rows import BlockRows, LinearRows, RowSet

POINTS_PER_BATCH = 30_000  # the equation's graph then fits the cache, and its memory is used again


class BatchedRows(RowSet):
    """`points` are ordered by cell. `coordinates`, (N, dim), are where the equation sees them."""

    def __init__(
        self, problem: LeastSquaresProblem, points: WeightedPoints, coordinates: np.ndarray
    ) -> None:
        super().__init__(points)
        self.block, self._problem, self._batches = problem.equation, problem, []
        owners, partition = self.points.cells, self.points.partition
        starts = np.searchsorted(owners, np.unique(owners[::POINTS_PER_BATCH])).tolist()
        for part in map(slice, starts, [*starts[1:], len(owners)], strict=True):
            cells = slice(owners[part][0], owners[part][-1] + 1)
            own = CellPoints(
                partition.select(cells), owners[part] - cells.start, self.points.local[part]
            )
            self._batches.append(
                (cells, WeightedPoints(own, self.measures[part]), coordinates[part])
            )
        self._last: tuple[PiecewiseIterate, np.ndarray] | None = None

    @override
    def compute_residual(self, iterate: PiecewiseIterate) -> np.ndarray:
        if self._last is None or self._last[0] is not iterate:
            parts = [rows.compute_residual(own) for rows, own in self._iterate_batches(iterate)]
            self._last = iterate, np.hstack(parts)
        return self._last[1]

    @override
    def linearize(self, iterate: PiecewiseIterate) -> LinearRows:
        parts = [rows.linearize(own) for rows, own in self._iterate_batches(iterate)]
        indices, *arrays = zip(*parts, strict=True)
        if len(set(indices)) > 1:  # a later batch has used a further derivative
            return self.linearize(iterate)
        rows = LinearRows(indices[0], *(np.concatenate(array, -1) for array in arrays))
        self._last = iterate, rows.residual
        return rows

    def _iterate_batches(
        self, iterate: PiecewiseIterate
    ) -> Iterator[tuple[BlockRows, PiecewiseIterate]]:
        assert self.block is not None
        for cells, points, coordinates in self._batches:
            rows = BlockRows(points, self._problem.create_evaluator(self.block, coordinates[None]))
            yield rows, iterate.with_coefficients(iterate.coefficients[cells])
