"""Sparse least squares, real or complex, for blocks of columns that touch only their neighbors."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from lagrange_ext.linalg.fronts import DAMPING

RESIDUAL_SCALE = 1e-4  # of the augmented system; best near the smallest singular value


class ChainFactors:
    """By LU of the augmented system, whose narrow factors cost less than a front for each block."""

    def __init__(self, matrix: sparse.csc_array) -> None:
        entries, (self._row_count, column_count) = matrix.tocoo(), matrix.shape
        rows, columns = entries.row, self._row_count + entries.col
        diagonal = np.arange(self._row_count + column_count)
        scales = np.repeat([RESIDUAL_SCALE, -(DAMPING**2) / RESIDUAL_SCALE], matrix.shape)
        values = np.concatenate([entries.data, entries.data.conj(), scales])
        indices = (
            np.concatenate([rows, columns, diagonal]),
            np.concatenate([columns, rows, diagonal]),
        )
        self._factors = splu(sparse.csc_array((values, indices)))

    def solve(self, right_side: np.ndarray) -> np.ndarray:
        """The x that minimizes |A x - b|, for each column b of `right_side`."""
        padded = np.zeros((self._factors.shape[0], right_side.shape[1]), right_side.dtype)
        padded[: len(right_side)] = right_side
        return self._factors.solve(padded)[self._row_count :]
