"""A weighted Jacobian as one dense block for each cell, and its QR factorization."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lagrange_ext.autodiff.taylor import MultiIndex
from lagrange_ext.cells.legendre import Degrees, evaluate_basis
from lagrange_ext.discretization.conservation import Conservation
from lagrange_ext.discretization.rows import RowSet
from lagrange_ext.linalg.multifrontal_qr import Leaf, MultifrontalQR

BASIS_CACHE_SIZE = 48  # cells that the boundary does not cut share their points
EQUALITY_RTOL = 1e-12  # of two cells' entries; Newton's method removes such a difference
KEY_DIGITS = 8


class WeightedRows(NamedTuple):
    """A row set's Jacobian in the local derivatives and the scaled outputs."""

    row_set: RowSet
    indices: tuple[MultiIndex, ...]
    sensitivity: np.ndarray  # (points, components, outputs, indices)

    @classmethod
    def create(
        cls,
        row_set: RowSet,
        indices: tuple[MultiIndex, ...],
        sensitivity: np.ndarray,
        weights: np.ndarray,
        scale: np.ndarray,
    ) -> WeightedRows:
        """From the fields of `LinearRows`; `weights` is (components, groups)."""
        points = row_set.points
        weights = np.tile(weights, len(points) // row_set.group_count)
        scales = points.compute_derivative_scales(indices)[:, None, points.cells]
        scaled = sensitivity * (scales * scale[:, None]) * weights[:, None, None]
        return cls(row_set, indices, np.ascontiguousarray(scaled.transpose(3, 0, 2, 1)))

    @property
    def row_count(self) -> int:
        return self.row_set.group_count * self.sensitivity.shape[1]


class _CellRows(NamedTuple):
    """The part of `WeightedRows` in one cell, ordered by group."""

    part: WeightedRows
    members: np.ndarray  # the indices of the points
    starts: np.ndarray  # of each group among `members`


class CellJacobian:
    """The rows of `parts`, one after another, each ordered by group and then by component.

    Args:
        is_active: Which basis functions each output uses: (outputs, basis size).
        is_cut: For each cell, whether its basis may be nearly dependent on its points.
        dense_count: The number of further columns.
    """

    def __init__(
        self,
        parts: Sequence[WeightedRows],
        conservation: Conservation,
        degrees: Degrees,
        is_active: np.ndarray,
        is_cut: np.ndarray,
        dense_count: int = 0,
    ) -> None:
        self._conservation, self._degrees = conservation, degrees
        self._is_active = is_active.ravel()
        offsets = np.cumsum([0, *(part.row_count for part in parts)])
        self._cells, self._rows, self._row_count = [], [], offsets[-1]
        for cell in range(len(is_cut)):
            selected, rows = [], []
            for part, offset in zip(parts, offsets, strict=False):
                if len(members := part.row_set.points.get_cell_indices(cell)):
                    members, groups, starts = _sort_by_group(members, part.row_set)
                    count = part.sensitivity.shape[1]
                    selected.append(_CellRows(part, members, starts))
                    rows.append((offset + count * groups[:, None] + np.arange(count)).ravel())
            self._cells.append(selected)
            self._rows.append(np.concatenate(rows))
        labels = self._label_cells(~is_cut & (not dense_count) & (len(is_cut) > 1))
        leaves = list(map(Leaf, self._rows, is_cut.tolist(), labels, strict=True))
        children = parts[0].row_set.points.partition.tree.children
        self.qr = MultifrontalQR(leaves, children, offsets[-1], int(is_active.sum()), dense_count)

    def factorize(
        self, check_deadline: Callable[[], None], dense: np.ndarray | None = None
    ) -> None:
        """Compute the factors of `qr`. `dense` has the further columns: (rows, dense count)."""
        dense = np.empty((self._row_count, 0)) if dense is None else dense
        self.qr.factorize(self._build_block, self._conservation.weight_rows(dense), check_deadline)

    def _build_block(self, cell: int) -> np.ndarray:
        """The entries in one cell's columns: (its rows, active functions)."""
        blocks = []
        for (row_set, indices, sensitivity), members, starts in self._cells[cell]:
            basis = _get_basis(row_set.points.local[members].tobytes(), self._degrees, indices)
            block = sensitivity[members].reshape(len(members), -1, len(indices)) @ basis
            block = np.add.reduceat(block, starts) if len(starts) < len(members) else block
            blocks.append(block.reshape(-1, len(self._is_active)))
        block = np.vstack(blocks)
        block = block if self._is_active.all() else block[:, self._is_active]
        return self._conservation.weight_block(block, self._rows[cell])

    def _label_cells(self, is_candidate: np.ndarray) -> list[int | None]:
        """For each candidate, the first cell that has the same block."""
        labels: list[int | None] = [None] * len(is_candidate)
        originals = defaultdict[tuple, list[tuple[int, np.ndarray]]](list)
        for cell in np.flatnonzero(is_candidate).tolist():
            parts = self._cells[cell]
            values = np.concatenate([p.part.sensitivity[p.members] for p in parts], None)
            layout = tuple((id(p.part), len(p.members), p.starts.tobytes()) for p in parts)
            similar = originals[layout, f"{np.abs(values).sum():.{KEY_DIGITS}e}"]
            equal = (
                other
                for other, expected in similar
                if self._is_equal(cell, other, values, expected)
            )
            labels[cell] = next(equal, cell)
            similar += [(cell, values)] * (labels[cell] == cell)
        return labels

    def _is_equal(self, cell: int, other: int, values: np.ndarray, expected: np.ndarray) -> bool:
        """`values` and `expected` are the two cells' sensitivities."""
        if (np.abs(values - expected) > EQUALITY_RTOL * np.abs(expected)).any():
            return False
        first, second = (
            np.concatenate(
                [p.part.row_set.points.local[p.members] for p in self._cells[index]]
                + [self._conservation.get_moments(self._rows[index])],
                None,
            )
            for index in (cell, other)
        )
        return first.shape == second.shape and np.abs(first - second).max() < EQUALITY_RTOL


def _sort_by_group(members: np.ndarray, row_set: RowSet) -> tuple[np.ndarray, ...]:
    """The points `members`, sorted; their distinct groups; and where each of those starts."""
    if len(row_set.points) == row_set.group_count:
        return members, members, np.arange(len(members))
    members = members[np.argsort(members % row_set.group_count, kind="stable")]
    groups = members % row_set.group_count
    starts = np.flatnonzero(np.append(True, groups[1:] != groups[:-1]))
    return members, groups[starts], starts


@lru_cache(maxsize=BASIS_CACHE_SIZE)
def _get_basis(local: bytes, degrees: Degrees, indices: tuple[MultiIndex, ...]) -> np.ndarray:
    return evaluate_basis(np.frombuffer(local).reshape(-1, len(degrees)), degrees, indices)
