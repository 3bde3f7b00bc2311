"""Queries on any DeepXDE geometry. Points have shape (N, dim), with time as the last coordinate."""

from functools import partial

import numpy as np

from lagrange_ext.backend import dde
from lagrange_ext.geometry.csg import Combination
from lagrange_ext.geometry.deepxde_compat import mended
from lagrange_ext.geometry.membership import contains_all, find_outside
from lagrange_ext.geometry.primitives import Box
from lagrange_ext.geometry.solid_shapes import get_solid
from lagrange_ext.geometry.types import Geometry

# In box fractions. A user's `np.isclose` would take a point between the two to be on the face.
ON_FACE_DISTANCE, OFF_FACE_DISTANCE = 1e-6, 1e-4


def get_bounds(geometry: Geometry) -> tuple[np.ndarray, np.ndarray]:
    """The lower and the upper corner of the bounding box, each of shape (dim,), time included."""
    lower, upper = mended(geometry).bbox
    return np.array(lower, dtype=float), np.array(upper, dtype=float)


def contains_points(geometry: Geometry, points: np.ndarray) -> np.ndarray:
    """Whether each point is in `geometry` or on its boundary, of shape (N,)."""
    return np.asarray(mended(geometry).inside(points), dtype=bool).ravel()


def is_outside(geometry: Geometry, points: np.ndarray) -> np.ndarray:
    """Whether each point is outside `geometry` by more than rounding, of shape (N,).

    A point cloud is represented by its bounding box.
    """
    geometry = mended(geometry)
    contains = contains_all if is_cloud(geometry) else partial(contains_points, geometry)
    return find_outside(points, *get_bounds(geometry), contains)


def move_off_edges(
    points: np.ndarray, lower: np.ndarray, upper: np.ndarray, has_time: bool
) -> np.ndarray:
    """Boundary points, moved off the box's edges, where `np.isclose` would select either face."""
    distances = 0.5 - np.abs((points - lower) / (upper - lower) - 0.5)
    is_near = (distances > 0) & (distances < OFF_FACE_DISTANCE)
    is_moved = is_near & (distances == 0).any(1, keepdims=True)
    is_moved[:, -1] |= is_near[:, -1] & has_time
    margin = OFF_FACE_DISTANCE * (upper - lower)
    return np.where(is_moved, points.clip(lower + margin, upper - margin), points)


def sample_boundary_parts(geometry: Geometry, count: int) -> np.ndarray:
    """Random boundary points of shape (count, dim), which oversample small parts of a combination.

    Half are uniform in measure, and half are proposed equally by all leaves. In proportion to
    measure alone, a small hole would get too few points to impose its condition.
    """
    geometry = mended(geometry)
    solid = get_solid(get_spatial_geometry(geometry))
    if not isinstance(solid, Combination):
        return geometry.random_boundary_points(count)
    points = solid.sample_boundary(count // 2, "pseudo", by_measure=False)
    if has_time(geometry):
        points = np.hstack([points, geometry.timedomain.random_points(len(points))])
    return np.vstack([points, geometry.random_boundary_points(count - len(points))])


def get_spatial_geometry(geometry: Geometry) -> Geometry:
    """The spatial factor of a `GeometryXTime`, or any other geometry itself."""
    return geometry.geometry if has_time(geometry) else geometry


def is_cloud(geometry: Geometry) -> bool:
    """Whether the spatial geometry is a `PointCloud`."""
    return isinstance(get_spatial_geometry(geometry), dde.geometry.PointCloud)


def has_time(geometry: Geometry) -> bool:
    """Whether `geometry` is a `GeometryXTime`. A `TimeDomain` alone is an interval."""
    return isinstance(geometry, dde.geometry.GeometryXTime)


def is_box(geometry: Geometry) -> bool:
    """Whether `geometry` is a time-independent interval, rectangle, cuboid or hypercube."""
    return not has_time(geometry) and isinstance(get_solid(mended(geometry)), Box)
