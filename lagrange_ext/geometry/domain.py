"""Random points in and on a DeepXDE geometry.

Points have the shape (N, dim). Box fractions are coordinates that map the bounding box to [0, 1].
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property

import numpy as np

from lagrange_ext.backend import dde
from lagrange_ext.geometry.deepxde_compat import mended
from lagrange_ext.geometry.queries import (
    OFF_FACE_DISTANCE,
    ON_FACE_DISTANCE,
    contains_points,
    get_bounds,
    get_spatial_geometry,
    has_time,
    is_box,
    is_cloud,
    sample_boundary_parts,
)
from lagrange_ext.geometry.reentrant_corners import find_reentrant_corners
from lagrange_ext.geometry.solids import bisect_transitions, normalize_rows

FLAT_FACE_DISTANCE = 1e-13  # in box fractions
MIN_GRADED_EXPONENT = -8


class Domain:
    """The geometry of `data`, whose coordinates have the names `coords` in messages.

    Attributes:
        data_points: The points that DeepXDE sampled.
    """

    def __init__(self, data: dde.data.PDE, coords: Sequence[str] = ()) -> None:
        self.geometry, self.dim = mended(data.geom), data.geom.dim
        self.is_box = is_box(get_spatial_geometry(self.geometry))
        self.coords = list(coords) or [f"x[{axis}]" for axis in range(self.dim)]
        self.lower, self.upper = get_bounds(self.geometry)
        self.extent = self.upper - self.lower
        self.magnitude = np.maximum(np.abs(self.lower), np.abs(self.upper))  # sets the rounding
        self.data_points = np.asarray(data.train_x_all, dtype=float)
        anchors = np.empty((0, self.dim)) if data.anchors is None else data.anchors
        self._anchors = np.asarray(anchors, dtype=float)
        self.time_horizon = 1.0

    def to_fractions(self, points: np.ndarray) -> np.ndarray:
        return (points - self.lower) / self.extent

    def format_region(self, points: np.ndarray) -> str:
        """The range of each coordinate, for a message."""
        resolution = 10 ** np.floor(np.log10(self.extent / 3000))
        rounded = np.round(points / resolution) * resolution + 0.0
        return ", ".join(
            f"{name} = {low:g}" if low == high else f"{name} from {low:g} to {high:g}"
            for name, low, high in zip(self.coords, rounded.min(0), rounded.max(0), strict=True)
        )

    def contains(self, points: np.ndarray) -> np.ndarray:
        return contains_points(self.geometry, points)

    def compute_normals(self, points: np.ndarray) -> np.ndarray:
        """Inward unit normals in box fractions, on the boundary or at the initial time; else 0."""
        normals, geometry = np.zeros_like(points), self.geometry
        if (is_lateral := geometry.on_boundary(points)).any():
            # A user's own geometry, or a point cloud, may have no normals.
            with suppress(NotImplementedError, ValueError):
                normals[is_lateral] = -geometry.boundary_normal(points[is_lateral]) * self.extent
        if has_time(self.geometry):
            normals[geometry.on_initial(points)] = np.eye(self.dim)[-1]
        return normalize_rows(normals)

    def is_initial(self, normals: np.ndarray) -> np.ndarray:
        """Which of the normals from `compute_normals` belong to the initial time."""
        return (normals[:, -1] == 1) & has_time(self.geometry)

    def project(
        self, points: np.ndarray, normals: np.ndarray, distances: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Move points along inward normals onto the boundary, if it lies within `distances`.

        Normals and distances are in box fractions. Returns the points, and which reached it.
        """
        direction = normals * self.extent
        offset = np.maximum(distances, 1e-12)[:, None] * direction
        outer, inner = points - offset, points + offset
        is_valid = self.contains(inner) & ~self.contains(outer)
        # A point on a flat face keeps its exact coordinates, which a predicate may compare.
        step = FLAT_FACE_DISTANCE * direction
        is_flat = self.contains(points + step) & ~self.contains(points - step)
        if (is_flat | ~is_valid).all():
            return points, is_valid
        inner = bisect_transitions(lambda x: self.contains(x)[:, None], inner, outer)
        return np.where(is_flat[:, None], points, inner), is_valid

    @contextmanager
    def limit_time(self, horizon: float) -> Iterator[None]:
        """During the block, sample the interior only up to this box fraction of the last axis."""
        previous, self.time_horizon = self.time_horizon, horizon
        try:
            yield
        finally:
            self.time_horizon = previous

    def is_within_horizon(self, points: np.ndarray) -> np.ndarray:
        horizon = self.time_horizon
        return (self.to_fractions(points)[..., -1] <= horizon) | (horizon >= 1)

    def sample_interior(self, count: int) -> np.ndarray:
        """`count` uniform points."""
        points = np.asarray(self.geometry.random_points(count), dtype=float)
        if self.time_horizon < 1:
            points[:, -1] = self.lower[-1] + self.time_horizon * (points[:, -1] - self.lower[-1])
        return points

    def sample_boundary(self, count: int) -> np.ndarray:
        """About `count` distinct points on the boundary or at the initial time, and the anchors."""
        initial_count = count // 3 if has_time(self.geometry) else 0
        parts = [sample_boundary_parts(self.geometry, count - initial_count)]
        if initial_count:
            parts.append(self.geometry.random_initial_points(initial_count))
        points = np.concatenate([self._anchors, *parts])
        distances = 0.5 - np.abs(self.to_fractions(points) - 0.5)
        is_ambiguous = ((distances > ON_FACE_DISTANCE) & (distances < OFF_FACE_DISTANCE)).any(1)
        is_on_edge = (distances < ON_FACE_DISTANCE).sum(1) > 1  # where conditions may conflict
        return np.unique(points[~is_ambiguous & ~is_on_edge], axis=0)

    def sample_near(self, points: np.ndarray, count: int, min_distance: float = 1e-4) -> np.ndarray:
        """At most `count` interior points, each a random step from one of `points`.

        The step's scale is log-uniform from `min_distance` to 0.1 box fractions, and independent
        for each coordinate, so that some steps follow a front.
        """
        origins = points[np.random.randint(len(points), size=count)]
        scales = 10 ** np.random.uniform(np.log10(min_distance), -1, origins.shape)
        steps = scales * self.extent * np.random.normal(size=origins.shape)
        return self._select_interior(origins + steps)

    def sample_graded(self, count: int) -> np.ndarray:
        """At most `count` interior points, at log-uniform distances from the corners.

        Without them, a singular solution of the homogeneous equation can hide in a corner.
        """
        distances = 10 ** np.random.uniform(MIN_GRADED_EXPONENT, 0, (count, self.dim)) / 2
        fractions = np.where(np.random.random(distances.shape) < 0.5, distances, 1 - distances)
        points, corners = self.lower + fractions * self.extent, self.reentrant_corners
        if len(corners):
            centers = corners[np.random.randint(len(corners), size=count // 2)]
            steps = np.sqrt(distances[: count // 2, :1]) * np.random.normal(size=centers.shape) / 4
            points[: count // 2] = centers + steps * self.extent
        return self._select_interior(points)

    @cached_property
    def reentrant_corners(self) -> np.ndarray:
        positions = [corner.position for corner in find_reentrant_corners(self.geometry)]
        return np.column_stack([np.real(positions), np.imag(positions)])

    def _select_interior(self, points: np.ndarray) -> np.ndarray:
        if is_cloud(self.geometry):
            return points[:0]
        return points[self.contains(points) & self.is_within_horizon(points)]
