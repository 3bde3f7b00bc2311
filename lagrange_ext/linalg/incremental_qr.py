"""Damped least squares by QR, which keeps the digits that normal equations lose."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise, starmap
from operator import call

import torch
from scipy.linalg import lapack
from torch import Tensor

from lagrange_ext.linalg.kernels import compute_gram, solve_triangular
from lagrange_ext.runtime.thread_pool import parallel_map

PANEL_WIDTH, STRIP_WIDTH = 48, 240  # columns that are factorized, and updated, at a time
MIN_PARALLEL_SIZE = 900  # columns. LAPACK's QR is faster on one thread, but holds the GIL.

Reflector = Callable[[slice], None]  # applies a panel's reflections to a range of later columns


class IncrementalQR:
    """Minimizes |r + J s|² + damping² |s|² over s of length `size`.

    The rows of [J r] arrive in batches, and only the triangular factor R is kept.
    """

    def __init__(self, size: int, damping: float) -> None:
        self.damping, self.row_count = damping, 0
        self._lower = torch.zeros(size + 1, size + 1).fill_diagonal_(damping)  # Rᵀ

    def add_rows(self, rows: Tensor, check_deadline: Callable[[], None] = lambda: None) -> None:
        """Update R by blocked Householder QR with a lookahead of one panel.

        Args:
            rows: [J r]ᵀ, of shape (size + 1, rows). It is overwritten.
            check_deadline: Called between panels.
        """
        self.row_count += rows.shape[1]
        size = len(rows)
        if rows.is_cpu and size < MIN_PARALLEL_SIZE:
            upper, added = self._lower.numpy().T, rows.numpy().T
            lapack.dtpqrt(0, min(PANEL_WIDTH, size), upper, added, overwrite_a=1, overwrite_b=1)
            return
        reflect = self._factorize_panel(rows, slice(0, PANEL_WIDTH))
        for start in range(PANEL_WIDTH, size, PANEL_WIDTH):
            check_deadline()
            edges = [start, *range(start + PANEL_WIDTH, size, STRIP_WIDTH), size]
            panel, *strips = starmap(slice, pairwise(edges))
            tasks: list[Callable] = [partial(self._factorize_panel, rows, panel, reflect)]
            tasks += [partial(reflect, strip) for strip in strips]
            reflect, *_ = parallel_map(call, tasks)

    def solve(self) -> Tensor:
        """The step s: (size,)."""
        return self._back_substitute(-self._lower[-1, :-1])

    def solve_last_columns(self, count: int) -> Tensor:
        """The steps, (size + 1 - count, count), if the last `count` columns are each a residual."""
        upper, right_sides = self._lower[:-count, :-count].T, self._lower[-count:, :-count].T
        return -torch.linalg.solve_triangular(upper, right_sides, upper=True)

    def solve_gradient(self, gradient: Tensor) -> Tensor:
        """The step for another residual r on the same rows, given Jᵀr: seminormal equations."""
        whitened = solve_triangular(self._lower, _append_zero(gradient), upper=False)
        return self._back_substitute(-whitened[:-1])

    def solve_random_rhs(self) -> Tensor:
        """R⁻¹z for a standard normal z: the response to unit white noise in every row."""
        return self._back_substitute(torch.randn(len(self._lower) - 1))

    def whiten(self, columns: Tensor) -> Tensor:
        """R⁻ᵀ columns, for columns of shape (size, count)."""
        return torch.linalg.solve_triangular(self._lower[:-1, :-1], columns, upper=False)

    def unwhiten(self, columns: Tensor) -> Tensor:
        """R⁻¹ columns, for columns of shape (size, count)."""
        return torch.linalg.solve_triangular(self._lower[:-1, :-1].T, columns, upper=True)

    def _back_substitute(self, vector: Tensor) -> Tensor:
        return solve_triangular(self._lower.T, _append_zero(vector), upper=True)[:-1]

    def _factorize_panel(
        self, rows: Tensor, panel: slice, pending: Reflector | None = None
    ) -> Reflector:
        """Apply the `pending` reflections to the panel, and factorize it."""
        if pending is not None:
            pending(panel)
        diagonal = self._lower[panel, panel]
        packed, factors = torch.geqrf(torch.cat([diagonal, rows[panel]], 1).T)
        diagonal.copy_(packed[: len(diagonal)].T)
        vectors = packed[len(diagonal) :]
        # The compact WY form I - Y T Yᵀ, where Y is `vectors` below an identity.
        overlaps = factors[:, None] * compute_gram(vectors.T)
        t = torch.linalg.solve_triangular(overlaps, factors.diag(), upper=True, unitriangular=True)

        def reflect(strip: slice) -> None:
            update = (self._lower[strip, panel] + (vectors.T @ rows[strip].T).T) @ t
            self._lower[strip, panel] -= update
            rows[strip].addmm_(update, vectors.T, alpha=-1)

        return reflect


def _append_zero(vector: Tensor) -> Tensor:
    return torch.nn.functional.pad(vector, (0, 1))
