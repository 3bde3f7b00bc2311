"""Evaluates piecewise polynomials at fixed points.

Coefficients have the shape (cells, degrees[0] + 1, ..., degrees[-1] + 1, outputs).
"""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np

from lagrange_ext.cells.legendre import evaluate_polynomials, get_derivative_matrix
from lagrange_ext.cells.partition import Partition
lazy from lagrange_ext.autodiff.taylor import MultiIndex

MAX_LOCAL_COORDINATE = 1.05  # a polynomial of high degree cannot be extrapolated further
POINTS_PER_PASS = 32_768  # bounds the memory of the Vandermonde matrices
NODE_ATOL, MAX_TIME_NODES = 1e-14, 200


class CellPoints:
    """Points by their cell, (N,), and their local coordinates in it, (N, dim)."""

    def __init__(self, partition: Partition, cells: np.ndarray, local: np.ndarray) -> None:
        self.partition, self.cells, self.local = partition, cells, local
        self._vandermonde: dict[tuple[int, int, int], np.ndarray] = {}
        self._scales: dict[tuple[MultiIndex, ...], np.ndarray] = {}

    @classmethod
    def from_coordinates(
        cls, partition: Partition, points: np.ndarray, regions: np.ndarray | None = None
    ) -> CellPoints:
        """The arguments are those of `Partition.locate`."""
        return cls.from_cells(partition, partition.locate(points, regions), points)

    @classmethod
    def from_cells(cls, partition: Partition, cells: np.ndarray, points: np.ndarray) -> CellPoints:
        local = partition.to_local(cells, points).clip(-MAX_LOCAL_COORDINATE, MAX_LOCAL_COORDINATE)
        return cls(partition, cells, local)

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def coordinates(self) -> np.ndarray:
        return self.partition.to_global(self.cells, self.local)

    @property
    def regions(self) -> np.ndarray:
        return self.partition.regions[self.cells]

    def relocate(self, partition: Partition) -> CellPoints:
        """The same points in other cells of their regions."""
        return CellPoints.from_coordinates(partition, self.coordinates, self.regions)

    def get_cell_indices(self, cell: int) -> np.ndarray:
        """The indices of the points in one cell."""
        order, starts = self._sorted
        return order[starts[cell] : starts[cell + 1]]

    def sum_by_cell(self, values: np.ndarray) -> np.ndarray:
        """Reduce (..., N) to (..., cells)."""
        sums = np.zeros((*values.shape[:-1], len(self.partition)))
        for cells, points in self.batches:
            sums[..., cells] = values[..., points].sum(-1)
        return sums

    def average_by_cell(self, values: np.ndarray) -> np.ndarray:
        """Reduce (..., N) to (..., cells); a cell without points gets 0."""
        return self.sum_by_cell(values) / np.maximum(np.diff(self._sorted[1]), 1)

    def compute_derivative_scales(self, indices: Sequence[MultiIndex]) -> np.ndarray:
        """The factors from local derivatives to global ones: (indices, cells)."""
        if (key := tuple(indices)) not in self._scales:
            self._scales[key] = ((2 / self.partition.widths) ** np.array(key)[:, None]).prod(2)
        return self._scales[key]

    def evaluate(self, coefficients: np.ndarray, indices: Sequence[MultiIndex]) -> np.ndarray:
        """The partial derivatives with these multi-indices: (indices, outputs, N).

        The axes are contracted one at a time, in one batch for cells with equally many points.
        """
        if len(self.time_nodes):
            return self._evaluate_product(coefficients, indices)
        sizes, scales = coefficients.shape[1:-1], self.compute_derivative_scales(indices)
        values = np.empty((len(indices), len(self), coefficients.shape[-1]))
        for batch, (cells, points) in enumerate(self.batches):
            partial_sums: dict[MultiIndex, np.ndarray] = {
                (): coefficients[cells].reshape(len(cells), sizes[0], -1)
            }
            for axis, size in enumerate(sizes):
                previous, partial_sums = partial_sums, {}
                for prefix in {index[: axis + 1] for index in indices}:
                    basis = self._get_vandermonde(batch, axis, prefix[-1], size - 1)
                    series = previous[prefix[:-1]]
                    if axis:
                        series = series.reshape(*basis.shape, -1)
                        partial_sums[prefix] = np.einsum("cpk,cpkr->cpr", basis, series)
                    else:
                        partial_sums[prefix] = basis @ series
            for term, index in enumerate(indices):
                values[term, points] = partial_sums[index] * scales[term, cells, None, None]
        return values.transpose(0, 2, 1)

    @cached_property
    def time_nodes(self) -> np.ndarray:
        """The local values of the last coordinate, if the points repeat at each; else none."""
        times = self.local[:, -1]
        count = int(np.append(np.diff(times[:MAX_TIME_NODES]) <= 0, True).argmax()) + 1
        if self.partition.dim == 1 or count == 1 or len(self) % count:
            return times[:0]
        grid = self.local.reshape(-1, count, self.partition.dim)
        cells = self.cells.reshape(-1, count)
        is_product = (grid[:, 1:, :-1] == grid[:, :1, :-1]).all() and (cells == cells[:, :1]).all()
        is_product = is_product and np.abs(grid[..., -1] - times[:count]).max() <= NODE_ATOL
        return times[: count * bool(is_product)]

    @cached_property
    def section(self) -> CellPoints:
        """Those at one of `time_nodes`, without the last coordinate."""
        partition, step = self.partition.select(slice(None), -1), len(self.time_nodes)
        return CellPoints(partition, self.cells[::step], self.local[::step, :-1])

    def _evaluate_product(
        self, coefficients: np.ndarray, indices: Sequence[MultiIndex]
    ) -> np.ndarray:
        """The values at each of `time_nodes` are further outputs on `section`."""
        *shape, size, output_count = coefficients.shape
        values = np.empty((len(indices), output_count, len(self)))
        basis = _get_time_basis(self.time_nodes.tobytes(), size - 1)
        for order in {index[-1] for index in indices}:
            terms = [term for term, index in enumerate(indices) if index[-1] == order]
            series = (
                coefficients.swapaxes(-1, -2).reshape(-1, size)
                @ (basis @ get_derivative_matrix(size - 1, order)).T
            )
            series = (
                series.reshape(len(coefficients), -1) * (2 / self.partition.widths[:, -1:]) ** order
            )
            parts = self.section.evaluate(
                series.reshape(*shape, -1), [indices[term][:-1] for term in terms]
            )
            values[terms] = (
                parts.reshape(len(terms), output_count, len(basis), -1)
                .swapaxes(2, 3)
                .reshape(len(terms), output_count, -1)
            )
        return values

    @cached_property
    def _sorted(self) -> tuple[np.ndarray, np.ndarray]:
        """The points in the order of their cells, and where each cell starts in that order."""
        counts = np.bincount(self.cells, minlength=len(self.partition))
        return np.argsort(self.cells, kind="stable"), np.append(0, counts.cumsum())

    @cached_property
    def batches(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each number m of points in a cell: those cells, and their points, (cells, m)."""
        order, starts = self._sorted
        counts, batches = starts[1:] - starts[:-1], []
        for count in sorted(set(counts.tolist()) - {0}):
            cells = np.flatnonzero(counts == count)
            batches.append((cells, order[starts[cells, None] + np.arange(count)]))
        return batches

    def _get_vandermonde(self, batch: int, axis: int, order: int, degree: int) -> np.ndarray:
        """The polynomials' derivatives at a batch's points: (cells, m, degree + 1)."""
        matrix = self._vandermonde.get((batch, axis, order))
        if matrix is None or matrix.shape[-1] != degree + 1:
            if order:
                values = self._get_vandermonde(batch, axis, 0, degree)
                matrix = values @ get_derivative_matrix(degree, order)
            else:
                x = self.local[self.batches[batch][1], axis]
                matrix = np.ascontiguousarray(evaluate_polynomials(x, degree))
            self._vandermonde[batch, axis, order] = matrix
        return matrix


def evaluate_derivatives(
    partition: Partition,
    coefficients: np.ndarray,
    points: np.ndarray,
    indices: Sequence[MultiIndex],
    cells: np.ndarray | None = None,
) -> np.ndarray:
    """The partial derivatives, (indices, outputs, N), at points (N, dim), in their `cells`."""
    cells = partition.locate(points) if cells is None else cells
    chunks = np.array_split(np.arange(len(points)), len(points) // POINTS_PER_PASS + 1)
    located = (CellPoints.from_cells(partition, cells[i], points[i]) for i in chunks)
    return np.concatenate([chunk.evaluate(coefficients, indices) for chunk in located], -1)


@lru_cache(maxsize=32)
def _get_time_basis(nodes: bytes, degree: int) -> np.ndarray:
    return evaluate_polynomials(np.frombuffer(nodes), degree)
