"""The regions into which curved interfaces divide the bounding box of a geometry."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
lazy from scipy.optimize.elementwise import find_root

from lagrange_ext.cells.legendre import evaluate_polynomials, get_derivative_matrix
from lagrange_ext.cells.partition import Partition
from lagrange_ext.geometry.solids import normalize_rows

ROOT_GRID = np.linspace(-1, 1, 9)  # at most one extremum is expected between two of its nodes
POINTS_PER_PASS = 8192  # bounds the memory of the gathered coefficients


class Intersections(NamedTuple):
    segments: np.ndarray  # (N,), indices
    coordinates: np.ndarray  # (N,), on the segments' axis
    slots: np.ndarray  # (N,), of the level set in its leaf


@dataclass(frozen=True, eq=False)
class RegionMap:
    """Level-set functions as polynomials on boxes, so that it needs none of the user's code.

    Attributes:
        leaves: They cover the bounding box, in the spatial coordinates.
        coefficients: Of Legendre series, for the functions that may vanish in each leaf:
            (leaves, slots, degree + 1, ..., degree + 1). A spare slot holds a constant.
        labels: The region for each pattern of their signs, read as bits: (leaves, 2 ** slots).
    """

    leaves: Partition
    coefficients: np.ndarray
    labels: np.ndarray

    def classify(self, points: np.ndarray) -> np.ndarray:
        """The region of each point, (N, dim). A further column, for the time, is ignored."""
        points = points[:, : self.leaves.dim]
        leaves = self.leaves.locate(points)
        patterns, is_cut = np.zeros(len(points), int), self._is_active.any(1)[leaves]
        signs = self._evaluate(leaves[is_cut], points[is_cut]) > 0
        patterns[is_cut] = signs @ 2 ** np.arange(signs.shape[1])
        return self.labels[leaves, patterns]

    def compute_normals(self, points: np.ndarray) -> np.ndarray:
        """A unit normal, in either direction, of the interface nearest to each point."""
        points = points[:, : self.leaves.dim]
        leaves = self.leaves.locate(points)
        gradients = np.stack([self._evaluate(leaves, points, a) for a in range(points.shape[1])], 2)
        slopes = np.linalg.norm(gradients, axis=2) / (
            np.abs(self._evaluate(leaves, points)) + 1e-99
        )
        return normalize_rows(gradients[np.arange(len(points)), slopes.argmax(1)])

    def intersect_segments(self, ends: np.ndarray, axis: int) -> Intersections:
        """Where interfaces cross segments parallel to `axis`; `ends` is (segments, 2, dim)."""
        leaves, slots = np.nonzero(self._is_active)
        overlaps = np.ones((len(ends), len(leaves)), bool)
        for index in range(self.leaves.dim):
            overlaps &= ends[:, 0, index, None] < self.leaves.upper[leaves, index]
            overlaps &= ends[:, 1, index, None] >= self.leaves.lower[leaves, index]
        segments, pairs = np.nonzero(overlaps)
        leaves, slots = leaves[pairs], slots[pairs]
        series = np.moveaxis(self.coefficients[leaves, slots], axis + 1, 1)
        local = np.delete(self.leaves.to_local(leaves, ends[segments, 0]), axis, 1)
        for column in local.T[::-1]:
            series = np.einsum("p...k,pk->p...", series, evaluate_polynomials(column, self._degree))
        owners, roots = _find_roots(series)
        segments, leaves = segments[owners], leaves[owners]
        roots = self.leaves.lower[leaves, axis] + self.leaves.widths[leaves, axis] * (roots + 1) / 2
        is_within = (roots > ends[segments, 0, axis]) & (roots < ends[segments, 1, axis])
        return Intersections(segments[is_within], roots[is_within], slots[owners][is_within])

    @property
    def _degree(self) -> int:
        return self.coefficients.shape[-1] - 1

    @cached_property
    def _is_active(self) -> np.ndarray:
        """Which slots are not spare: (leaves, slots)."""
        return self.coefficients.reshape(*self.coefficients.shape[:2], -1)[..., 1:].any(2)

    def _evaluate(self, leaves: np.ndarray, points: np.ndarray, axis: int = -1) -> np.ndarray:
        """The functions in the leaves' slots, or their derivatives along `axis`: (N, slots)."""
        values = np.empty((len(points), self.coefficients.shape[1]))
        for start in range(0, len(points), POINTS_PER_PASS):
            part = slice(start, start + POINTS_PER_PASS)
            series = self.coefficients[leaves[part]]
            local = self.leaves.to_local(leaves[part], points[part]).clip(-1.001, 1.001)
            for index in reversed(range(self.leaves.dim)):
                basis = evaluate_polynomials(local[:, index], self._degree)
                if index == axis:
                    basis = basis @ get_derivative_matrix(self._degree, 1)
                    basis *= 2 / self.leaves.widths[leaves[part], axis, None]
                series = np.einsum("p...k,pk->p...", series, basis)
            values[part] = series
        return values


def _find_roots(series: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sign changes in [-1, 1] of each row's Legendre series: their rows and positions."""
    nodes = np.tile(np.linspace(-1, 1, 2 * len(ROOT_GRID) - 1), (len(series), 1))
    slopes = series @ get_derivative_matrix(series.shape[1] - 1, 1).T
    rows, intervals, extrema = _solve_brackets(slopes, nodes[:, ::2])
    nodes[rows, 2 * intervals + 1] = extrema  # separates two roots that are close
    rows, _, roots = _solve_brackets(series, nodes)
    return rows, roots


def _solve_brackets(series: np.ndarray, nodes: np.ndarray) -> tuple[np.ndarray, ...]:
    """A root between any two successive `nodes` of a row at which its series differs in sign."""

    def evaluate(x: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return (evaluate_polynomials(x, series.shape[1] - 1) * series[rows.astype(int)]).sum(-1)

    rows, intervals = np.nonzero(np.diff(evaluate(nodes, np.arange(len(nodes))[:, None]) > 0))
    brackets = nodes[rows, intervals], nodes[rows, intervals + 1]
    if not len(rows):
        return rows, intervals, brackets[0]
    return (
        rows,
        intervals,
        find_root(evaluate, brackets, args=(rows,), tolerances={"xatol": 1e-15}).x,
    )
