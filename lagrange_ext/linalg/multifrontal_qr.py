"""Sparse least squares by dense QR factorizations along a nested dissection.

The columns form blocks, one for each leaf of a binary tree, and a few dense columns. A row that
touches several blocks is a link. Each of its leaves gets an auxiliary unknown for its part of the
row's sum; where two subtrees meet, the difference of their parts is eliminated.
Fronts with equal matrices, as equal cells give under constant coefficients, share their factors.
"""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from lagrange_ext.linalg.fronts import DAMPING, Front, LeafFront, UnionFront
from lagrange_ext.linalg.trust_region import solve_within_radius
from lagrange_ext.runtime.thread_pool import parallel_map

MIN_PARALLEL_FLOPS = 2e6  # of a task; smaller ones would mostly wait for the interpreter lock
MIN_PARALLEL_ENTRIES = 30_000  # likewise, of the mean front in a solve
TASK_DEPTH = 3  # of the subtrees that threads solve


class Leaf(NamedTuple):
    """The rows that touch a block.

    Attributes:
        is_damped: Whether the block may be rank deficient.
        label: Leaves that share one, other than None, have the same entries.
    """

    rows: np.ndarray
    is_damped: bool = False
    label: Hashable = None


class MultifrontalQR:
    """Analyzes the sparsity on construction, so that the cost is known before `factorize`.

    Args:
        leaves: One for each block.
        children: Of the tree's inner nodes, which follow the leaves: (leaves - 1, 2).
        row_count: Of the matrix.
        block_size: The number of columns in each block.
        dense_count: The number of dense columns.
    """

    def __init__(
        self,
        leaves: Sequence[Leaf],
        children: np.ndarray,
        row_count: int,
        block_size: int,
        dense_count: int = 0,
    ) -> None:
        counts = np.bincount(np.concatenate([leaf.rows for leaf in leaves]), minlength=row_count)
        # With these factors, a link whose parts may differ has the weight of a single row.
        self._row_factors, self._dense_count = np.sqrt(np.maximum(counts, 1))[:, None], dense_count
        self._leaves = [LeafFront(*leaf, counts, block_size, dense_count) for leaf in leaves]
        self._fronts: list[Front] = list(self._leaves)
        for first, second in children.tolist():
            self._fronts.append(UnionFront(self._fronts[first], self._fronts[second], counts))
        for front in reversed(self._fronts):
            front.order_columns()
        twins: dict[Hashable, Front] = {}
        for front in self._fronts:
            front.twin = twins.setdefault(front.create_key(), front)
        self._twins = sorted(twins.values(), key=lambda front: front.height)

    @property
    def byte_count(self) -> int:
        """The memory that the factors take, with the largest front's work space."""
        largest = max(front.column_count for front in self._fronts)
        return 8 * (sum(front.entry_count for front in self._twins) + 3 * largest**2)

    @property
    def flops(self) -> float:
        """The cost of `factorize`."""
        return sum(front.flops for front in self._twins)

    def factorize(
        self,
        build_block: Callable[[int], np.ndarray],
        dense_columns: np.ndarray,
        check_deadline: Callable[[], None] = lambda: None,
    ) -> None:
        """Compute the factors.

        Args:
            build_block: Maps a leaf's index to its entries: (leaf's rows, block size). It is
                called from several threads.
            dense_columns: (rows, dense count).
            check_deadline: Called between fronts; it may raise.
        """
        indices = {leaf: index for index, leaf in enumerate(self._leaves)}
        dense_columns = dense_columns / self._row_factors

        def factorize_front(front: Front) -> None:
            if isinstance(front, LeafFront):
                front.factorize(build_block(indices[front]), dense_columns[front.rows])
            elif isinstance(front, UnionFront):
                front.factorize()

        uses = Counter(child.twin for front in self._twins for child in front.children)
        for _, group in groupby(self._twins, lambda front: front.height):
            level = list(group)
            is_parallel = sum(front.flops for front in level) > MIN_PARALLEL_FLOPS * len(level)
            tasks = (parallel_map if is_parallel else map)(factorize_front, level)
            for front, _ in zip(level, tasks, strict=True):
                check_deadline()
                for child in front.children:
                    uses[child.twin] -= 1
                    if not uses[child.twin]:
                        del child.twin.update
        update = np.triu(self._fronts[-1].update)
        self._root = np.vstack([update, DAMPING * np.eye(self._dense_count)])

    def solve(
        self, right_side: np.ndarray, radius: float = math.inf
    ) -> tuple[np.ndarray, np.ndarray]:
        """Minimize |A x - b| for each column b of `right_side`, (rows, k).

        Args:
            radius: For one column, a bound on the norm of the dense unknowns.

        Returns:
            The blocks' unknowns, (leaves, block size, k), and the dense ones, (dense count, k).
        """
        shares, reduced = right_side / self._row_factors, dict[Front, np.ndarray]()

        def reduce_fronts(fronts: list[Front]) -> None:
            for front in fronts:
                reduced[front] = front.reduce(shares, reduced)

        for subtrees in self._schedule:
            list(parallel_map(reduce_fronts, subtrees))
        dense = reduced[self._fronts[-1]][self._fronts[-1].pivot_count :]
        if self._dense_count:
            padded = np.vstack([dense, 0 * dense])
            dense = solve_within_radius(self._root, padded, radius)
        return self._substitute_back(reduced, dense), dense

    def compute_inverse_columns(self) -> tuple[np.ndarray, np.ndarray]:
        """The columns of (AᵀA)⁻¹ that belong to the dense unknowns, in the shapes of `solve`."""
        inverse = lapack.dtrtri(np.linalg.qr(self._root, "r"))[0]
        dense = inverse @ inverse.T
        zeros = {f: np.zeros((f.pivot_count, self._dense_count)) for f in self._fronts}
        return self._substitute_back(zeros, dense), dense

    def _substitute_back(self, reduced: dict[Front, np.ndarray], dense: np.ndarray) -> np.ndarray:
        known = {self._fronts[-1]: dense}

        def solve_fronts(fronts: list[Front]) -> None:
            for front in reversed(fronts):
                known.update(front.substitute_back(reduced[front], known[front]))

        for subtrees in reversed(self._schedule):
            list(parallel_map(solve_fronts, subtrees))
        return np.stack([known[leaf] for leaf in self._leaves])

    @cached_property
    def _schedule(self) -> list[list[list[Front]]]:
        """The phases of a solve. Each has independent tasks, which list children before parents."""
        entry_count = sum(front.entry_count for front in self._fronts)
        if (
            entry_count < MIN_PARALLEL_ENTRIES * len(self._fronts)
            or len(self._leaves) < 2**TASK_DEPTH
        ):
            return [[self._fronts]]
        phases, roots = [], self._fronts[-1:]
        for _ in range(TASK_DEPTH):
            phases.append([[root] for root in roots])
            roots = [child for root in roots for child in root.children]
        return [list(map(_list_subtree, roots)), *reversed(phases)]


def _list_subtree(root: Front) -> list[Front]:
    return [*(front for child in root.children for front in _list_subtree(child)), root]
