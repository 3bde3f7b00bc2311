"""Boxes and balls of any dimension."""

from itertools import product

import numpy as np
lazy from scipy.special import gamma, ndtri

from lagrange_ext.geometry.outlines import Outline, PolarOutline, PolygonOutline
from lagrange_ext.geometry.solids import ArrayPair, Solid, normalize_rows, sample_unit_cube

MIN_QUANTILE = 1e-12  # the inverse normal distribution function is infinite at 0 and 1


class Box(Solid):
    """An axis-aligned box with `bounds` of shape (2, dim)."""

    def __init__(self, bounds: np.ndarray) -> None:
        self.bounds = bounds

    @property
    def boundary_measure(self) -> float:
        return float(2 * self._face_measures.sum())

    @property
    def _face_measures(self) -> np.ndarray:
        return self.extent.prod() / self.extent

    def contains(self, points: np.ndarray) -> np.ndarray:
        return ((self.bounds[0] <= points) & (points <= self.bounds[1])).all(1)

    def project(self, points: np.ndarray) -> ArrayPair:
        projections, rows = points.clip(*self.bounds), np.arange(len(points))
        depths = np.hstack([points - self.bounds[0], self.bounds[1] - points])
        sides, axes = np.divmod(depths.argmin(1), self.dim)
        projections[rows, axes] = self.bounds[sides, axes]
        return projections, np.eye(self.dim)[axes] * (2 * sides - 1)[:, None]

    def compute_normals(self, points: np.ndarray, tolerance: np.ndarray) -> np.ndarray:
        """Where faces meet, the normalized sum of their normals, as in DeepXDE."""
        below, above = self.bounds[0] - points, points - self.bounds[1]
        is_inside = (np.maximum(below, above) <= tolerance).all(1, keepdims=True)
        return normalize_rows(is_inside * (1.0 * (above >= -tolerance) - (below >= -tolerance)))

    def sample_boundary(self, count: int, sampler: str) -> np.ndarray:
        samples = sample_unit_cube(count, self.dim, sampler)
        thresholds = np.tile(self._face_measures, 2).cumsum() / self.boundary_measure
        faces = np.searchsorted(thresholds[:-1], samples[:, 0])
        sides, axes = np.divmod(faces, self.dim)
        # The first column selects the face, and the others are the coordinates within it.
        rows = np.arange(count)
        samples[:, 0] = samples[rows, axes]
        points = self.bounds[0] + samples * self.extent
        points[rows, axes] = self.bounds[sides, axes]
        return points

    def discretize_boundary(self, count: int) -> np.ndarray:
        """The centers of the cells of a grid on each face."""
        spacing = (self.boundary_measure / max(count, 1)) ** (1 / max(self.dim - 1, 1))
        counts = np.maximum(np.round(self.extent / spacing), 1)
        centers = [
            lower + (np.arange(n) + 0.5) * width / n
            for lower, width, n in zip(self.bounds[0], self.extent, counts, strict=True)
        ]
        faces = (
            product(*centers[:axis], self.bounds[:, axis], *centers[axis + 1 :])
            for axis in range(self.dim)
        )
        return np.array([point for face in faces for point in face])

    def intersect_lines(self, points: np.ndarray, axis: int) -> ArrayPair:
        return np.arange(len(points)).repeat(2), np.tile(self.bounds[:, axis], len(points))

    def restrict(self, bounds: np.ndarray) -> Solid:
        clipped = self.bounds.clip(*bounds)
        return Box(clipped) if (clipped[0] < clipped[1]).all() else self

    def slice_at(self, coordinate: float, axis: int) -> Solid | None:
        is_intersected = self.bounds[0, axis] < coordinate < self.bounds[1, axis]
        return Box(np.delete(self.bounds, axis, 1)) if is_intersected else None


class Ball(Solid):
    """A Euclidean ball with `center` of shape (dim,)."""

    def __init__(self, center: np.ndarray, radius: float) -> None:
        self.center, self.radius = center, radius
        self.bounds = np.array([center - radius, center + radius])

    @property
    def diameter(self) -> float:
        return 2 * self.radius

    @property
    def boundary_measure(self) -> float:
        return 2 * np.pi ** (self.dim / 2) / gamma(self.dim / 2) * self.radius ** (self.dim - 1)

    def contains(self, points: np.ndarray) -> np.ndarray:
        offsets = points - self.center
        return np.einsum("ij,ij->i", offsets, offsets) <= self.radius**2

    def project(self, points: np.ndarray) -> ArrayPair:
        normals = normalize_rows(points - self.center)
        normals[~normals.any(1), 0] = 1
        return self.center + self.radius * normals, normals

    def sample_boundary(self, count: int, sampler: str) -> np.ndarray:
        """Normalized Gaussian vectors are uniform on the sphere (Muller, Commun. ACM 2, 1959)."""
        quantiles = sample_unit_cube(count, self.dim, sampler)
        gaussians = ndtri(quantiles.clip(MIN_QUANTILE, 1 - MIN_QUANTILE))
        return self.project(self.center + self.radius * gaussians)[0]

    def discretize_boundary(self, count: int) -> np.ndarray:
        if self.dim == 2:
            return get_outline(self).discretize_boundary(count)
        return super().discretize_boundary(count)

    def intersect_lines(self, points: np.ndarray, axis: int) -> ArrayPair:
        offsets = np.delete(points - self.center, axis, 1)
        discriminants = self.radius**2 - np.square(offsets).sum(1)
        lines = np.flatnonzero(discriminants > 0)
        half_lengths = discriminants[lines] ** 0.5
        return lines.repeat(2), self.center[axis] + np.outer(half_lengths, [-1, 1]).ravel()

    def slice_at(self, coordinate: float, axis: int) -> Solid | None:
        squared_radius = self.radius**2 - (coordinate - self.center[axis]) ** 2
        if squared_radius > 0:
            return Ball(np.delete(self.center, axis), squared_radius**0.5)
        return None


def get_outline(solid: Solid) -> Outline:
    """The parametrized form of a plane box, ball or outline."""
    if isinstance(solid, Box):
        return PolygonOutline(solid.bounds[[[0, 0], [1, 0], [1, 1], [0, 1]], [0, 1]])
    if isinstance(solid, Ball):
        return PolarOutline(solid.center, solid.radius * np.eye(2))
    assert isinstance(solid, Outline)
    return solid
