"""The dense matrices at the nodes of a `MultifrontalQR`.

A front's columns are its pivots, which it eliminates, then its links, then the dense columns. Its
update is the triangular factor without the pivots' rows and columns.
"""

from collections.abc import Hashable
from itertools import combinations_with_replacement, pairwise
from typing import NamedTuple, override

import numpy as np

from lagrange_ext.linalg.householder import (
    BLOCK_SIZE,
    absorb_rows,
    factorize_matrix,
    reflect_columns,
    reflect_stacked_columns,
    solve_upper,
)

DAMPING = 1e-13  # for columns whose norm is about 1
MIN_PIVOT = 1e-100  # replaces an exact zero


class FrontFactors(NamedTuple):
    triangle: np.ndarray  # begins with the pivots' rows of R; what is below its diagonal is not R
    vectors: np.ndarray  # with `blocks`, Q in LAPACK's compact form
    blocks: np.ndarray


class Front:
    """A node of the tree.

    Attributes:
        links: The indices of the rows that also touch leaves outside the subtree.
        leaf_counts: For each of them, the number of its leaves within the subtree.
        entry_count: Of the factors that it keeps.
        twin: The first front that has the same matrix, and whose factors it uses; or itself.
        update: Of a twin, until its last parent is factorized. Only its upper triangle is valid.
    """

    links: np.ndarray
    leaf_counts: np.ndarray
    pivot_count: int
    dense_count: int
    entry_count: int
    flops: float
    twin: Front
    factors: FrontFactors
    update: np.ndarray
    children: tuple[Front, ...] = ()
    height = 0

    @property
    def column_count(self) -> int:
        return self.pivot_count + len(self.links) + self.dense_count

    def order_columns(self) -> None:
        """Called after the parent has put `links` in their final order."""
        raise NotImplementedError

    def create_key(self) -> Hashable:
        """Equal keys imply equal matrices. Called after the children have their twins."""
        raise NotImplementedError

    def reduce(self, right_side: np.ndarray, reduced: dict[Front, np.ndarray]) -> np.ndarray:
        """Apply Qᵀ to the rows of `right_side`, or to the children's results: (columns, k)."""
        raise NotImplementedError

    def substitute_back(self, reduced: np.ndarray, known: np.ndarray) -> dict[Front, np.ndarray]:
        """From the unknowns of the update, those of each child's; or a leaf's own block."""
        raise NotImplementedError

    def _guard_pivots(self, triangle: np.ndarray) -> None:
        zeros = np.flatnonzero(triangle.diagonal()[: self.pivot_count] == 0)
        triangle[zeros, zeros] = MIN_PIVOT

    def _solve_pivots(self, reduced: np.ndarray, known: np.ndarray) -> np.ndarray:
        count, triangle = self.pivot_count, self.twin.factors.triangle
        values = np.asfortranarray(reduced[:count] - triangle[:count, count:] @ known)
        if count:
            solve_upper(triangle, values)
        return values


class LeafFront(Front):
    """Its pivots are a block. `total_counts` has the number of leaves that each row touches."""

    def __init__(
        self,
        rows: np.ndarray,
        is_damped: bool,
        label: Hashable,
        total_counts: np.ndarray,
        size: int,
        dense_count: int,
    ) -> None:
        self.rows, self.pivot_count, self.dense_count = rows, size, dense_count
        self._counts, self._label = total_counts[rows], label
        self.links = rows[self._counts > 1]
        self.leaf_counts, columns = np.ones(len(self.links), int), self.column_count
        self._is_damped = is_damped or len(rows) < size
        self._row_count = max(len(rows) + size * self._is_damped, columns)
        self.entry_count = (self._row_count + BLOCK_SIZE) * columns
        self.flops = 2 * columns**2 * (self._row_count - columns / 3)

    @override
    def order_columns(self) -> None:
        self._linked = _find_positions(self.rows, self.links)

    @override
    def create_key(self) -> Hashable:
        if self._label is None or self.dense_count:
            return self
        return self._label, self._is_damped, self._counts.tobytes(), self._linked.tobytes()

    def factorize(self, block: np.ndarray, dense: np.ndarray) -> None:
        size, count, linked = self.pivot_count, len(self.rows), self._linked
        matrix = np.zeros((self._row_count, self.column_count), block.dtype, "F")
        matrix[:count, :size], matrix[:count, size + len(linked) :] = block, dense
        matrix[linked, :size] *= np.sqrt(self._counts[linked, None])
        matrix[linked, size + np.arange(len(linked))] = -1
        if self._is_damped:
            np.fill_diagonal(matrix[count:, :size], DAMPING)
        self.factors = FrontFactors(matrix, matrix, factorize_matrix(matrix))
        self.update = matrix[size : self.column_count, size:]
        self._guard_pivots(matrix)

    @override
    def reduce(self, right_side: np.ndarray, reduced: dict[Front, np.ndarray]) -> np.ndarray:
        _, vectors, blocks = self.twin.factors
        padded = np.zeros((len(vectors), right_side.shape[1]), vectors.dtype, "F")
        padded[: len(self.rows)] = right_side[self.rows]
        reflect_columns(vectors, blocks, padded)
        return padded[: vectors.shape[1]]

    @override
    def substitute_back(self, reduced: np.ndarray, known: np.ndarray) -> dict[Front, np.ndarray]:
        return {self: self._solve_pivots(reduced, known)}


class UnionFront(Front):
    """Its pivots are the links that both children have.

    The children order their columns as it does. So their updates interleave into one triangle and
    a few further rows, which LAPACK's tpqrt factorizes several times faster than a full matrix.
    Links keep the order of the leaves, so that a child's columns form few contiguous ranges.
    """

    def __init__(self, first: Front, second: Front, total_counts: np.ndarray) -> None:
        self.children, self.dense_count = (first, second), first.dense_count
        links = np.append(first.links, second.links)
        _, starts, positions = np.unique(links, return_index=True, return_inverse=True)
        counts = np.bincount(positions, np.append(first.leaf_counts, second.leaf_counts))[positions]
        is_first = starts[positions] == np.arange(len(links))
        self._shared = links[is_first & (np.bincount(positions)[positions] == 2)]
        is_kept = is_first & (counts < total_counts[links])
        self.links, self.leaf_counts = links[is_kept], counts[is_kept]
        self.pivot_count, self.height = len(self._shared), max(first.height, second.height) + 1
        extra_count, size = self.pivot_count + self.dense_count, self.column_count
        self.entry_count = (2 * extra_count + BLOCK_SIZE) * size
        self.flops = 2.0 * extra_count * (size**2 - extra_count * size + extra_count**2 / 3)

    @override
    def order_columns(self) -> None:
        labels, count = np.append(self._shared, self.links), self.pivot_count
        dense = len(labels) + np.arange(self.dense_count)
        self._columns = []
        for child in self.children:
            columns = _find_positions(labels, child.links)  # a link that is also a pivot finds that
            child.links = child.links[np.argsort(columns)]
            self._columns.append(np.append(np.sort(columns), dense))
        # The second child's part of a shared link is the sum, if that goes on, less the pivot.
        carried = np.flatnonzero(np.isin(self.links, self._shared, assume_unique=True))
        self._carried = _find_positions(self._shared, self.links[carried]), count + carried
        # Of the second child's update: the rows that fit into the triangle, and the others.
        end = len(self.children[1].links)
        self._inner = slice(count, end)
        self._extra = np.append(end + np.arange(self.dense_count), np.arange(count))

    @override
    def create_key(self) -> Hashable:
        layout = (indices.tobytes() for indices in (*self._columns, *self._carried))
        return *(child.twin for child in self.children), self.pivot_count, *layout

    def factorize(self) -> None:
        (first, second), (first_update, second_update) = self._columns, self._get_updates()
        size, count, dtype = self.column_count, self.pivot_count, first_update.dtype
        triangle = np.zeros((size, size), dtype, "F")
        _scatter_triangle(triangle, second[count:], second_update[count:, count:])
        _scatter_triangle(triangle, first, first_update)  # it replaces the dense columns' rows
        rows = np.zeros((len(self._extra), size), dtype, "F")
        is_upper = np.arange(len(second))[:, None] >= self._extra
        rows.T[second] = np.where(is_upper, second_update.T[:, self._extra], 0)
        rows[:, self._carried[1]] = rows[:, self._carried[0]]
        rows[:, :count] *= -1
        blocks = absorb_rows(triangle, rows, count) if len(rows) else rows
        self._guard_pivots(triangle)
        self.factors = FrontFactors(triangle[:count].copy("F"), rows, blocks)
        self.update = triangle[count:, count:]

    @override
    def reduce(self, right_side: np.ndarray, reduced: dict[Front, np.ndarray]) -> np.ndarray:
        first, second = (reduced[child][child.pivot_count :] for child in self.children)
        _, vectors, blocks = self.twin.factors
        values = np.zeros((vectors.shape[1], right_side.shape[1]), vectors.dtype, "F")
        values[self._columns[0]] = first
        values[self._columns[1][self._inner]] = second[self._inner]
        if len(vectors):
            extra = np.asfortranarray(second[self._extra])
            reflect_stacked_columns(vectors, blocks, self.pivot_count, values, extra)
        return values

    @override
    def substitute_back(self, reduced: np.ndarray, known: np.ndarray) -> dict[Front, np.ndarray]:
        unknowns = np.concatenate([self._solve_pivots(reduced, known), known])
        first, second = unknowns[self._columns[0]], unknowns[self._columns[1]]
        second[: self.pivot_count] *= -1
        if len(self._carried[0]):
            second[self._carried[0]] += unknowns[self._carried[1]]
        return {self.children[0]: first, self.children[1]: second}

    def _get_updates(self) -> list[np.ndarray]:
        return [child.twin.update for child in self.children]


def _find_positions(labels: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """The index of the first occurrence of each of `keys` in `labels`."""
    order = np.argsort(labels, kind="stable")
    return order[np.searchsorted(labels, keys, sorter=order)]


def _scatter_triangle(target: np.ndarray, indices: np.ndarray, source: np.ndarray) -> None:
    """Copy the upper triangle of `source` to the ascending rows and columns `indices`."""
    edges = [*np.flatnonzero(np.diff(indices, prepend=-2) > 1).tolist(), len(indices)]
    ranges = [(slice(a, b), slice(indices[a], indices[b - 1] + 1)) for a, b in pairwise(edges)]
    for (rows, target_rows), (columns, target_columns) in combinations_with_replacement(ranges, 2):
        target[target_rows, target_columns] = source[rows, columns]
