"""Plane solids that are bounded by one closed curve."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
lazy import shapely
lazy from scipy.spatial.distance import pdist

from lagrange_ext.geometry.solids import (
    ArrayPair,
    Solid,
    compute_bounds,
    locate_transitions,
    normalize_rows,
    sample_unit_cube,
)

ARC_TABLE_SIZE = 10_000  # as in DeepXDE's Ellipse, whose samples are reproduced
SCAN_POINT_COUNT = 2048  # per curve; two transitions within one cell cancel
VERTEX_DECIMALS = 12  # a parameter that equals a knot to this many decimals is on a vertex
EDGE_LENGTH_RTOL = 1e-5  # exceeds float32 rounding, so that equal edges get equal point counts


class Outline(Solid):
    """A solid bounded by a counterclockwise curve, with a parameter from 0 to 1."""

    @property
    def knots(self) -> np.ndarray:
        """Sorted parameters, 0 and 1 included, between which both coordinates are monotonic."""
        raise NotImplementedError

    def trace(self, parameters: np.ndarray) -> ArrayPair:
        """The points of the curve at `parameters`, (N,), and their outward normals, each (N, 2)."""
        raise NotImplementedError

    @cached_property
    def scan_parameters(self) -> np.ndarray:
        """A fine grid with a point in each knot interval, offset by 1/π to avoid vertices."""
        grid = (np.arange(SCAN_POINT_COUNT) + 1 / np.pi) / SCAN_POINT_COUNT
        return np.union1d(grid, self.knots[:-1] + np.diff(self.knots) / np.pi)

    @cached_property
    def diameter(self) -> float:
        return compute_diameter(self.trace(np.append(self.knots, self.scan_parameters))[0])

    def find_breakpoints(self) -> np.ndarray:
        return self.trace(self.knots)[0]

    def intersect_lines(self, points: np.ndarray, axis: int) -> ArrayPair:
        """A line meets the curve at most once between two knots, so bisection is exhaustive."""
        levels = points[:, 1 - axis]

        def compute_sides(lines: np.ndarray, parameters: np.ndarray) -> np.ndarray:
            return np.sign(self.trace(parameters)[0][:, 1 - axis] - levels[lines])

        knot_sides = compute_sides(np.arange(len(points))[:, None], self.knots)
        lines, parameters = locate_transitions(compute_sides, self.knots, knot_sides)
        return lines, self.trace(parameters)[0][:, axis]


class PolygonOutline(Outline):
    """A simple polygon with `vertices` of shape (V, 2), in either orientation.

    The parameter is proportional to arc length, and starts at the last counterclockwise vertex.
    """

    def __init__(self, vertices: np.ndarray) -> None:
        vertices = vertices if shapely.LinearRing(vertices).is_ccw else vertices[::-1]
        starts = np.roll(vertices, 1, 0)
        is_edge = (starts != vertices).any(1)
        self.starts, stops = starts[is_edge], vertices[is_edge]
        self.edges = stops - self.starts
        self.lengths = np.linalg.norm(self.edges, axis=1)
        self.normals = compute_right_normals(self.edges)
        self.bounds = compute_bounds(vertices)
        self._polygon = shapely.Polygon(self.starts)
        self._edge_tree = shapely.STRtree(shapely.linestrings(np.stack([self.starts, stops], 1)))

    @property
    def boundary_measure(self) -> float:
        return float(self.lengths.sum())

    @cached_property
    def knots(self) -> np.ndarray:
        positions = np.append(0, self.lengths.cumsum())
        return positions / positions[-1]

    def trace(self, parameters: np.ndarray) -> ArrayPair:
        indices = np.searchsorted(self.knots[1:-1], parameters, side="right")
        positions = np.interp(parameters, self.knots, np.arange(len(self.knots)))
        return self._interpolate_edges(indices, positions - indices), self.normals[indices]

    def contains(self, points: np.ndarray) -> np.ndarray:
        shapely.prepare(self._polygon)  # the index does not survive pickling
        return shapely.intersects_xy(self._polygon, points)

    def project(self, points: np.ndarray) -> ArrayPair:
        indices = self._edge_tree.nearest(shapely.points(np.nan_to_num(points)))
        starts, edges = self.starts[indices], self.edges[indices]
        fractions = np.vecdot(points - starts, edges) / self.lengths[indices] ** 2
        return self._interpolate_edges(indices, fractions.clip(0, 1)), self.normals[indices]

    def sample_boundary(self, count: int, sampler: str) -> np.ndarray:
        # The additional samples replace those that a quasirandom sequence puts on a vertex.
        parameters = sample_unit_cube(count + len(self.starts), 1, sampler).ravel()
        is_vertex = np.isin(parameters.round(VERTEX_DECIMALS), self.knots.round(VERTEX_DECIMALS))
        return self.trace(np.sort(parameters[~is_vertex][:count]))[0]

    def discretize_boundary(self, count: int) -> np.ndarray:
        """Includes the vertices. Edges of equal length get the same number of points."""
        counts = np.ceil(count * np.diff(self.knots) * (1 - EDGE_LENGTH_RTOL)).astype(int)
        indices = np.arange(len(counts)).repeat(counts)
        fractions = np.concatenate([np.linspace(0, 1, n, endpoint=False) for n in counts])
        return self._interpolate_edges(indices, fractions)

    def _interpolate_edges(self, indices: np.ndarray, fractions: np.ndarray) -> np.ndarray:
        return self.starts[indices] + fractions[:, None] * self.edges[indices]


class PolarOutline(Outline):
    """The image of the curve r = radius(θ) under `center + matrix @ x`. The parameter is θ / 2π.

    `radius` and its derivative default to those of the unit circle.
    """

    def __init__(
        self,
        center: np.ndarray,
        matrix: np.ndarray,
        radius: Callable[[np.ndarray], np.ndarray] = np.ones_like,
        radius_derivative: Callable[[np.ndarray], np.ndarray] = np.zeros_like,
    ) -> None:
        self.center, self.matrix, self._inverse = center, matrix, np.linalg.inv(matrix)
        self._radius, self._radius_derivative = radius, radius_derivative
        self.bounds = compute_bounds(self.find_breakpoints())

    @property
    def boundary_measure(self) -> float:
        return float(self._arc_lengths[-1])

    @cached_property
    def knots(self) -> np.ndarray:
        """The parameters at which a component of the normal changes sign, and 0 and 1."""

        def is_positive(axes: np.ndarray, parameters: np.ndarray) -> np.ndarray:
            normals = self.trace(parameters)[1]
            return normals[np.arange(len(parameters)), axes] > 0

        grid = np.linspace(0, 1, SCAN_POINT_COUNT + 1)
        _, roots = locate_transitions(is_positive, grid, self.trace(grid)[1].T > 0)
        return np.union1d(roots, [0, 1])

    def trace(self, parameters: np.ndarray) -> ArrayPair:
        angles = 2 * np.pi * (parameters % 1)
        cosines, sines = np.cos(angles), np.sin(angles)
        radial, angular = np.column_stack([cosines, sines]), np.column_stack([-sines, cosines])
        radii = np.maximum(self._radius(angles), 0)[:, None]
        tangents = self._radius_derivative(angles)[:, None] * radial + radii * angular
        points = self.center + radii * radial @ self.matrix.T
        return points, compute_right_normals(tangents @ self.matrix.T)

    def contains(self, points: np.ndarray) -> np.ndarray:
        radii, angles = self._to_polar(points)
        return radii <= self._radius(angles)

    def project(self, points: np.ndarray) -> ArrayPair:
        _, angles = self._to_polar(points)
        return self.trace(angles / (2 * np.pi))

    def sample_boundary(self, count: int, sampler: str) -> np.ndarray:
        return self._trace_by_arc_length(sample_unit_cube(count, 1, sampler).ravel())

    def discretize_boundary(self, count: int) -> np.ndarray:
        return self._trace_by_arc_length(np.linspace(0, 1, count, endpoint=False))

    @cached_property
    def _arc_lengths(self) -> np.ndarray:
        points = self.trace(np.linspace(0, 1, ARC_TABLE_SIZE))[0]
        return np.append(0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum())

    def _to_polar(self, points: np.ndarray) -> ArrayPair:
        """The polar coordinates r and θ of the preimages of `points`."""
        x, y = self._inverse @ (points - self.center).T
        return np.hypot(x, y), np.arctan2(y, x)

    def _trace_by_arc_length(self, fractions: np.ndarray) -> np.ndarray:
        grid = np.linspace(0, 1, ARC_TABLE_SIZE)
        return self.trace(np.interp(fractions * self.boundary_measure, self._arc_lengths, grid))[0]


def compute_right_normals(tangents: np.ndarray) -> np.ndarray:
    """The unit tangents rotated clockwise by 90°: outward on a counterclockwise curve."""
    return normalize_rows(tangents[:, ::-1] * [1, -1])


def compute_diameter(points: np.ndarray) -> float:
    """The largest distance between two of `points`, of shape (N, 2)."""
    hull = shapely.multipoints(points).convex_hull
    return float(pdist(shapely.get_coordinates(hull)).max())
