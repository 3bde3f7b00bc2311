"""Penalty weights that make the residual orthogonal to linear functions on each cell and face.

Plain least squares leaves a net force or flux in an unresolved cell, whose effect reaches across
the domain. With these weights the error of a singular point stays local, as in a Galerkin method.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from lagrange_ext.cells.legendre import Degrees, evaluate_polynomials, get_exponents
from lagrange_ext.cells.partition import concatenate_ranges
from lagrange_ext.discretization.context import Context
from lagrange_ext.discretization.rows import RowSet

MOMENT_WEIGHT = 1e4  # must exceed the problem's amplification of a net force
SPARE_DEGREES = 3
LOCAL_ATOL = 1e-9  # in local coordinates


def choose_moment_degree(context: Context, degrees: Degrees) -> int:
    """A flux with kinks leaves a residual that no cell resolves, and that would spread."""
    return max(min(degrees) - SPARE_DEGREES, 1) if context.interfaces.has_rough_flux else 1


class Conservation:
    """The weight matrix I + w MᵀM, where the rows of M are moments. It keeps the sparsity.

    Args:
        row_sets: Those whose rows it weights, in order. With none, it is I.
        component_counts: Of each.
        degree: Of the polynomials whose moments are weighted.
    """

    def __init__(
        self, row_sets: Sequence[RowSet], component_counts: Sequence[int], degree: int
    ) -> None:
        self._moments = None
        if row_sets:
            blocks = [
                sparse.kron(_build_moments(row_set, degree), sparse.eye_array(count), "coo")
                for row_set, count in zip(row_sets, component_counts, strict=True)
            ]
            self._moments = sparse.block_diag(blocks, "csr").T.tocsr()

    def weight_rows(self, matrix: np.ndarray) -> np.ndarray:
        """Apply it to `matrix`, which has all rows."""
        if (moments := self._moments) is None:
            return matrix
        return matrix + moments @ (MOMENT_WEIGHT * (moments.T @ matrix))

    def weight_block(self, block: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Apply it to `block` in place. That has the `rows` that touch one cell."""
        if self._moments is not None:
            moments = self.get_moments(rows)
            block += moments @ (MOMENT_WEIGHT * moments.T @ block)
        return block

    def get_moments(self, rows: np.ndarray) -> np.ndarray:
        """Those `rows` of Mᵀ, without the columns that are zero in them."""
        if (moments := self._moments) is None:
            return np.empty((len(rows), 0))
        starts, stops = moments.indptr[rows], moments.indptr[rows + 1]
        entries = concatenate_ranges(starts, stops)
        used, columns = np.unique(moments.indices[entries], return_inverse=True)
        dense = np.zeros((len(rows), len(used)))
        dense[np.arange(len(rows)).repeat(stops - starts), columns] = moments.data[entries]
        return dense


def _build_moments(row_set: RowSet, degree: int) -> sparse.coo_array:
    """(moments, groups), on each patch: a cell, its part of a side of the boundary, or a face."""
    size, points = row_set.group_count, row_set.points
    if row_set.is_observed:
        return sparse.coo_array((0, size))
    if len(points) > 2 * size:
        return sparse.eye_array(size, format="coo")  # each row is a moment already
    local, measures = points.local[:size], row_set.measures
    sides = np.trunc(local * (1 + LOCAL_ATOL)).astype(int)
    keys = [*points.cells.reshape(-1, size), *sides.T + 1]
    patches = np.unique(np.ravel_multi_index(keys, np.max(keys, 1) + 1), return_inverse=True)[1]

    def average(values: np.ndarray) -> np.ndarray:
        sums = np.stack([np.bincount(patches, measures * column) for column in values.T], 1)
        return (sums / np.bincount(patches, measures)[:, None])[patches]

    offsets = local - average(local)
    deviations = np.sqrt(average(offsets**2))
    linear = offsets / np.where(deviations > LOCAL_ATOL, deviations, np.inf)
    tests = [np.ones(size), *linear.T]
    if degree > 1:
        series = evaluate_polynomials(local.clip(-1, 1), degree)
        series[..., 1:] *= deviations[..., None] > LOCAL_ATOL
        tests += [
            series[:, range(len(exponents)), exponents].prod(1) / np.linalg.norm(exponents)
            for exponents in get_exponents((degree,) * local.shape[1])
            if exponents.sum() > 1
        ]
    if len(points) > size and points.partition.dim == 2:
        # The values at a face's ends: under a mixed derivative, a jump there is a point force.
        top = int(np.bincount(patches).min()) - 1
        ends = evaluate_polynomials(np.array([-1.0, 1.0]), top) / (top + 1)
        tests += list(ends @ evaluate_polynomials((linear.sum(1) / 3**0.5).clip(-1, 1), top).T)
    values = np.array(tests) * np.sqrt(measures)
    kinds, groups = np.nonzero(values)
    rows = np.unique(patches[groups] * len(tests) + kinds, return_inverse=True)[1]
    return sparse.coo_array((values[kinds, groups], (rows, groups)), (rows.max() + 1, size))
