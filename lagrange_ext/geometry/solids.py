"""Closed point sets in float64, from which the queries of DeepXDE's geometries are computed.

Points and normals have shape (N, dim), masks (N,), and bounds (2, dim). Tolerances have shape
(dim,), and are proportional to the solid's extent on each axis, so that units do not matter.
"""

from collections.abc import Callable
from itertools import pairwise, product

import numpy as np

lazy from lagrange_ext.backend import dde

FLOAT64_EPSILON = float(np.finfo(float).eps)
BOUNDARY_RTOL = 1e-6  # largest distance of a boundary point from the boundary, over the extent
MAX_ROUNDING_RTOL = 1e-2  # caps the rounding tolerance of a shape far from the origin
MIN_RESOLUTION_RTOL = 256 * FLOAT64_EPSILON  # exceeds the rounding error of a projection
BISECTION_STEP_COUNT = 54  # one more than the bits of a float64 significand
DIAGONAL_RATIO = 0.87  # between successive components; avoids edges at 45° and other usual angles

type ArrayPair = tuple[np.ndarray, np.ndarray]


class Solid:
    """A closed set. A subclass implements membership, projection and line intersection."""

    bounds: np.ndarray  # the lower and the upper corner, of shape (2, dim)
    epsilon = FLOAT64_EPSILON  # of the dtype in which the parameters were stored

    @property
    def dim(self) -> int:
        return self.bounds.shape[1]

    @property
    def extent(self) -> np.ndarray:
        return self.bounds[1] - self.bounds[0]

    @property
    def magnitude(self) -> np.ndarray:
        """The largest absolute coordinate on each axis, to which rounding is proportional."""
        return np.abs(self.bounds).max(0)

    @property
    def diameter(self) -> float:
        return float(np.linalg.norm(self.extent))

    @property
    def boundary_measure(self) -> float:
        """The length or area of the boundary; in one dimension, its number of points."""
        raise NotImplementedError

    def contains(self, points: np.ndarray) -> np.ndarray:
        """Membership without a tolerance."""
        raise NotImplementedError

    def project(self, points: np.ndarray) -> ArrayPair:
        """A boundary point for each point, and the outward unit normal there.

        For a point close to the boundary, it approximates the nearest boundary point.
        """
        raise NotImplementedError

    def sample_boundary(self, count: int, sampler: str) -> np.ndarray:
        """Boundary points, uniform in measure. `sampler` is as in `dde.geometry.sample`."""
        raise NotImplementedError

    def discretize_boundary(self, count: int) -> np.ndarray:
        """About `count` evenly spaced boundary points."""
        return self.sample_boundary(count, "Halton")

    def intersect_lines(self, points: np.ndarray, axis: int) -> ArrayPair:
        """A superset of the boundary points on the lines through `points` parallel to `axis`.

        Returns the index of the line and the coordinate on `axis`, both of shape (intersections,).
        """
        raise NotImplementedError

    def restrict(self, bounds: np.ndarray) -> Solid:
        """A solid that equals this one within `bounds`, with less boundary if possible."""
        return self

    def slice_at(self, coordinate: float, axis: int) -> Solid | None:
        """The cross-section at a coordinate on `axis`, or None if it is known to be empty."""
        raise NotImplementedError

    def find_breakpoints(self) -> np.ndarray:
        """Points between whose coordinates on an axis the cross-sections vary smoothly."""
        return self.bounds

    def find_strips(self, axis: int) -> list[tuple[float, float]]:
        """The intervals on `axis` between successive breakpoints, if wider than the resolution."""
        intervals = pairwise(np.unique(self.find_breakpoints()[:, axis]))
        return [(low, high) for low, high in intervals if high - low > self.resolution[axis]]

    def get_tolerance(self, query_epsilon: float = FLOAT64_EPSILON) -> np.ndarray:
        """The distance on each axis within which a point is on the boundary.

        `query_epsilon` is the machine epsilon of the dtype of the query points.
        """
        rounding = (self.epsilon / 2 + 2 * query_epsilon) * self.magnitude
        return BOUNDARY_RTOL * self.extent + np.minimum(rounding, MAX_ROUNDING_RTOL * self.extent)

    @property
    def resolution(self) -> np.ndarray:
        """The width below which a gap or a sliver is attributed to rounding."""
        rounding = max(2 * self.epsilon, MIN_RESOLUTION_RTOL) * self.magnitude
        return np.minimum(rounding, MAX_ROUNDING_RTOL * self.extent)

    def contains_rounded(self, points: np.ndarray, query_epsilon: float) -> np.ndarray:
        """Membership that includes boundary points rounded to the precision `query_epsilon`."""
        is_inside = self.contains(points)
        for step in get_diagonals(self.dim) * 4 * query_epsilon * self.magnitude:
            is_inside[~is_inside] = self.contains(points[~is_inside] + step)
        return is_inside

    def is_on_boundary(self, points: np.ndarray, tolerance: np.ndarray) -> np.ndarray:
        return self.compute_normals(points, tolerance).any(1)

    def compute_normals(self, points: np.ndarray, tolerance: np.ndarray) -> np.ndarray:
        """Outward unit normals, and zero for points that are not on the boundary."""
        projections, normals = self.project(points)
        return normals * is_within(points - projections, tolerance)[:, None]

    def find_chords(self, points: np.ndarray, axis: int) -> ArrayPair:
        """The intervals inside the solid of the lines through `points` parallel to `axis`.

        Returns the index of each chord's line, (chords,), and its end coordinates, (chords, 2),
        sorted by line and then by coordinate.
        """
        lines, ends = self.intersect_lines(points, axis)
        order = np.lexsort((ends, lines))
        lines, ends = lines[order], ends[order]
        is_interval = (np.diff(lines) == 0) & (np.diff(ends) > self.resolution[axis])
        lines = lines[:-1][is_interval]
        intervals = np.column_stack([ends[:-1], ends[1:]])[is_interval]
        is_inside = self.contains(replace_coordinate(points[lines], axis, intervals.mean(1)))
        return lines[is_inside], intervals[is_inside]

    def find_periodic_images(
        self, points: np.ndarray, axis: int, tolerance: np.ndarray
    ) -> np.ndarray:
        """Exchange the first and the last boundary point of each line parallel to `axis`.

        Other points are returned unchanged.
        """
        lines, intervals = self.find_chords(points, axis)
        first, last = np.full(len(points), np.inf), np.full(len(points), -np.inf)
        np.minimum.at(first, lines, intervals[:, 0])
        np.maximum.at(last, lines, intervals[:, 1])
        coordinates = points[:, axis]
        is_end = [np.abs(coordinates - end) <= tolerance[axis] for end in (first, last)]
        return replace_coordinate(points, axis, np.select(is_end, [last, first], coordinates))


def get_diagonals(dim: int) -> np.ndarray:
    """A direction in each orthant of the first three axes, of shape (2^min(dim, 3), dim).

    Row `-1 - i` is the negative of row `i`.
    """
    signs = np.array(list(product((-1, 1), repeat=min(dim, 3))))
    return signs[:, np.arange(dim) % 3] * DIAGONAL_RATIO ** np.arange(dim)


def is_within(offsets: np.ndarray, tolerance: np.ndarray) -> np.ndarray:
    """Whether each offset d is within the tolerance in its direction: ‖d‖² ≤ Σ |dᵢ| tolᵢ."""
    return np.square(offsets).sum(1) <= np.abs(offsets) @ tolerance


def normalize_rows(vectors: np.ndarray) -> np.ndarray:
    """Unit vectors. A zero row stays zero."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)


def compute_bounds(points: np.ndarray) -> np.ndarray:
    """The lower and the upper corner of the bounding box of `points`, of shape (2, dim)."""
    return np.array([points.min(0), points.max(0)])


def pad_bounds(bounds: np.ndarray, margin: np.ndarray) -> np.ndarray:
    """`bounds`, of shape (2, dim), extended on both sides by `margin`, of shape (dim,)."""
    return bounds + np.outer([-1, 1], margin)


def replace_coordinate(points: np.ndarray, axis: int, values: np.ndarray) -> np.ndarray:
    """A copy of `points` with `values` in column `axis`."""
    replaced = points.copy()
    replaced[:, axis] = values
    return replaced


def bisect_transitions(
    predicate: Callable[[np.ndarray], np.ndarray],
    start: np.ndarray,
    stop: np.ndarray,
    compute_midpoint: Callable[[np.ndarray, np.ndarray], np.ndarray] = lambda a, b: (a + b) / 2,
    step_count: int = BISECTION_STEP_COUNT,
) -> np.ndarray:
    """For each bracket, the last value from `start` towards `stop` at which `predicate` is true.

    Args:
        predicate: Maps one value per bracket to a mask that broadcasts against `start`.
        start: The end of each bracket at which `predicate` is true, of shape (N, ...).
        stop: The end at which it is false, of the same shape.
        compute_midpoint: Divides the brackets; the default is the arithmetic mean.
        step_count: The number of divisions.
    """
    for _ in range(step_count if len(start) else 0):
        midpoint = compute_midpoint(start, stop)
        is_true = predicate(midpoint)
        start, stop = np.where(is_true, midpoint, start), np.where(is_true, stop, midpoint)
    return start


def locate_transitions(
    classify: Callable[[np.ndarray, np.ndarray], np.ndarray], grid: np.ndarray, labels: np.ndarray
) -> ArrayPair:
    """Locate the jumps of K piecewise constant functions, by bisection of the cells of a grid.

    Args:
        classify: `classify(indices, t)` evaluates function `indices[i]` at `t[i]`, for each i.
        grid: Sorted arguments, of shape (G,). At most one jump is located in each cell.
        labels: The functions' values on `grid`, of shape (K, G).

    Returns:
        The index of the function and the argument of each jump, both of shape (jumps,).
    """
    indices, cells = np.nonzero(np.diff(labels))
    start_labels = labels[indices, cells]
    return indices, bisect_transitions(
        lambda t: classify(indices, t) == start_labels, grid[cells], grid[cells + 1]
    )


def sample_unit_cube(count: int, dim: int, sampler: str) -> np.ndarray:
    """Points of shape (count, dim) in float64, from `dde.geometry.sample`. `count` may be 0."""
    points = dde.geometry.sample(count, dim, sampler) if count else np.empty((0, dim))
    return points.astype(float)
