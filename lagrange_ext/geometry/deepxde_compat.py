"""Subclasses of DeepXDE's geometries, whose queries are correct at any size and in any dtype.

Each keeps its parent's class name, which `Interface2DBC` tests, and inherits the samplers that are
correct, so that a seed gives the same points as in DeepXDE.
"""

import copy
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import cache, cached_property, partial
from typing import Any, SupportsIndex

import numpy as np
from scipy.spatial import KDTree

from lagrange_ext.backend import dde
from lagrange_ext.geometry.outlines import PolarOutline, PolygonOutline
from lagrange_ext.geometry.primitives import Box
from lagrange_ext.geometry.solid_shapes import (
    OPERAND_ATTRIBUTES,
    BallShape,
    BoxShape,
    CombinedShape,
    ResampledShape,
    SolidShape,
    cast_like_query,
    cast_to_default_float,
    get_epsilon,
    get_operands,
    get_solid,
)
from lagrange_ext.geometry.solids import Solid, normalize_rows
from lagrange_ext.geometry.types import Geometry

PART_ATTRIBUTES = "geometry", "timedomain", *OPERAND_ATTRIBUTES


def mended(geometry: Geometry) -> Geometry:
    """Wrap a DeepXDE geometry, to correct its bounds, boundary tests, normals and samplers.

    Args:
        geometry: A shape, a CSG combination or a `GeometryXTime`. It is not modified.

    Returns:
        A copy whose class is a subclass of the original's. Methods that a user's subclass
        overrides take precedence over the corrections. A geometry that is already wrapped, or
        derives from no DeepXDE class, is returned itself.
    """
    if isinstance(geometry, Wrapped) or not isinstance(geometry, tuple(WRAPPER_CLASSES)):
        return geometry
    wrapped: Geometry = copy.copy(geometry)
    for name in vars(wrapped).keys() & PART_ATTRIBUTES:
        setattr(wrapped, name, mended(getattr(wrapped, name)))
    # A point cloud has no `Solid`, so a combination with one keeps DeepXDE's implementation.
    if any(map(_contains_point_cloud, get_operands(geometry))):
        return wrapped
    wrapped.__class__ = _get_wrapper_class(wrapped.__class__)
    wrapped._initialize()
    return wrapped


def _contains_point_cloud(shape: Geometry) -> bool:
    is_cloud = isinstance(shape, dde.geometry.PointCloud)
    return is_cloud or any(map(_contains_point_cloud, get_operands(shape)))


@cache
def _get_wrapper_class(original_class: type) -> type:
    """The wrapper of a DeepXDE class. For a user's subclass, it is inserted after that class."""
    if original_class in WRAPPER_CLASSES:
        return WRAPPER_CLASSES[original_class]
    parent = next(base for base in original_class.__mro__ if base in WRAPPER_CLASSES)
    bases = original_class, WRAPPER_CLASSES[parent]
    return type(original_class.__name__, bases, {"_user_class": original_class})


def _allocate_wrapper(original_class: type) -> Wrapped:
    return object.__new__(_get_wrapper_class(original_class))


def _call_silently(method: Callable[..., np.ndarray], *args: object) -> np.ndarray:
    """Call `method` without DeepXDE's warning that a grid has a different size than requested."""
    with redirect_stdout(None):
        return method(*args)


class Wrapped:
    """The base class of all geometries that `mended` creates."""

    _user_class: type | None = None

    def _initialize(self) -> None:
        """Complete a copy after its `__class__` is assigned; `__init__` is not called."""

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        if self._user_class is None:
            return super().__reduce_ex__(protocol)
        # pickle cannot import a class that was created at run time.
        return _allocate_wrapper, (self._user_class,), self.__getstate__()


class WrappedGeometry(Wrapped, dde.geometry.Geometry):
    """The corrections that apply to every time-independent geometry, including a user's."""

    def on_initial(self, x: np.ndarray) -> np.ndarray:
        """Whether the last coordinate is at its lower bound."""
        box = Box(np.array(self.bbox, dtype=float).reshape(2, -1)[:, -1:])
        return (x[:, -1:] <= box.bounds[0] + box.get_tolerance(get_epsilon(x))).ravel()

    def uniform_points(self, n: int, boundary: bool = True) -> np.ndarray:
        return _call_silently(super().uniform_points, n, boundary)

    def uniform_boundary_points(self, n: int) -> np.ndarray:
        return _call_silently(super().uniform_boundary_points, n)

    def union(self, other: Geometry) -> Geometry:
        return mended(super().union(other))

    def difference(self, other: Geometry) -> Geometry:
        return mended(super().difference(other))

    def intersection(self, other: Geometry) -> Geometry:
        return mended(super().intersection(other))

    __or__, __sub__, __and__ = union, difference, intersection


class Interval(SolidShape, WrappedGeometry, dde.geometry.Interval):
    def _build_solid(self) -> Solid:
        return Box(np.array([[self.l], [self.r]], dtype=float))


class TimeDomain(Interval, dde.geometry.TimeDomain):
    pass


class Hypercube(ResampledShape, BoxShape, WrappedGeometry, dde.geometry.Hypercube):
    pass


class Rectangle(BoxShape, WrappedGeometry, dde.geometry.Rectangle):
    def random_boundary_points(self, n: int, random: str = "pseudo") -> np.ndarray:
        # DeepXDE discards the samples near a corner, and may return fewer than `n`.
        points = super().random_boundary_points(n, random)
        replacements = self._solid.sample_boundary(n - len(points), "pseudo")
        return cast_to_default_float(np.vstack([points, replacements]))


class Cuboid(BoxShape, WrappedGeometry, dde.geometry.Cuboid):
    pass


class Hypersphere(BallShape, WrappedGeometry, dde.geometry.Hypersphere):
    def uniform_boundary_points(self, n: int) -> np.ndarray:
        return cast_to_default_float(self._solid.discretize_boundary(n))


class Sphere(Hypersphere, dde.geometry.Sphere):
    pass


class Disk(BallShape, WrappedGeometry, dde.geometry.Disk):
    pass


class Ellipse(ResampledShape, WrappedGeometry, dde.geometry.Ellipse):
    def _initialize(self) -> None:
        angles, lengths, _ = self._ellipse_arc()
        # DeepXDE stores a closure, which cannot be pickled.
        self.theta_from_arc_length = partial(np.interp, xp=lengths, fp=angles)
        super()._initialize()

    def _build_solid(self) -> Solid:
        matrix = self.rotation_mat * [self.semimajor, self.semiminor]
        return PolarOutline(self.center.astype(float), matrix)


class StarShaped(ResampledShape, WrappedGeometry, dde.geometry.StarShaped):
    def _build_solid(self) -> Solid:
        return PolarOutline(self.center.astype(float), np.eye(2), self._r_theta, self._dr_theta)


class Triangle(ResampledShape, WrappedGeometry, dde.geometry.Triangle):
    def _build_solid(self) -> Solid:
        return PolygonOutline(np.array([self.x2, self.x3, self.x1], dtype=float))


class Polygon(ResampledShape, WrappedGeometry, dde.geometry.Polygon):
    def _build_solid(self) -> Solid:
        return PolygonOutline(self.vertices.astype(float))


class CSGUnion(CombinedShape, WrappedGeometry, dde.geometry.CSGUnion):
    pass


class CSGDifference(CombinedShape, WrappedGeometry, dde.geometry.CSGDifference):
    pass


class CSGIntersection(CombinedShape, WrappedGeometry, dde.geometry.CSGIntersection):
    pass


class PointCloud(WrappedGeometry, dde.geometry.PointCloud):
    """Matches query points to stored points, in any order and to a relative tolerance."""

    def inside(self, x: np.ndarray) -> np.ndarray:
        is_inside = self._find_indices(self.points, x) >= 0
        return is_inside if self.boundary_points is None else is_inside | self.on_boundary(x)

    def on_boundary(self, x: np.ndarray) -> np.ndarray:
        if self.boundary_points is None:
            return super().on_boundary(x)  # raises DeepXDE's error
        return self._find_indices(self.boundary_points, x) >= 0

    def boundary_normal(self, x: np.ndarray) -> np.ndarray:
        if self.boundary_normals is None:
            return super().boundary_normal(x)  # raises DeepXDE's error
        indices = self._find_indices(self.boundary_points, x)
        normals = normalize_rows(self.boundary_normals[indices].astype(float))
        return cast_like_query(x, normals * (indices >= 0)[:, None])

    def _find_indices(self, cloud: np.ndarray, x: np.ndarray) -> np.ndarray:
        """The index in `cloud` of each point of `x`, or -1."""
        box = Box(np.array(self.bbox, dtype=float))
        box.epsilon = get_epsilon(cloud)
        tolerance = box.get_tolerance(get_epsilon(x))
        tolerance[tolerance == 0] = tolerance.max() or 1  # the cloud may have no extent on an axis
        distances, indices = KDTree(cloud / tolerance).query(x / tolerance, p=np.inf)
        return np.where(distances <= 1, indices, -1)


class GeometryXTime(Wrapped, dde.geometry.GeometryXTime):
    """Its grids have about equally many points on each axis, regardless of the units."""

    @cached_property
    def bbox(self) -> tuple[np.ndarray, ...]:
        return tuple(map(np.append, self.geometry.bbox, self.timedomain.bbox, strict=True))

    @cached_property
    def diam(self) -> float:
        return float(np.hypot(self.geometry.diam, self.timedomain.diam))

    def inside(self, x: np.ndarray) -> np.ndarray:
        return np.ravel(self.geometry.inside(x[:, :-1])) & self.timedomain.inside(x[:, -1:])

    def boundary_normal(self, x: np.ndarray) -> np.ndarray:
        return cast_like_query(x, super().boundary_normal(x))

    def uniform_points(self, n: int, boundary: bool = True) -> np.ndarray:
        count = int(np.ceil(n ** (1 - 1 / self.dim)))
        return self._extrude(self.geometry.uniform_points(count, boundary), n, boundary)

    def uniform_boundary_points(self, n: int) -> np.ndarray:
        count = 2 * int(np.ceil(n ** (1 - 1 / (self.dim - 1))))
        if self.dim == 2 and isinstance(self.geometry, CombinedShape):  # a union of intervals
            count = len(np.unique(get_solid(self.geometry).find_breakpoints()))
        return self._extrude(self.geometry.uniform_boundary_points(count), n, False)

    def uniform_initial_points(self, n: int) -> np.ndarray:
        return _call_silently(super().uniform_initial_points, n)

    def _extrude(self, points: np.ndarray, count: int, has_initial_time: bool) -> np.ndarray:
        """The product of spatial `points` and equally spaced times, with about `count` rows."""
        time = self.timedomain
        time_count = -(-count // len(points))
        times = np.linspace(time.t1, time.t0, time_count, endpoint=has_initial_time)
        columns = [np.tile(points, (len(times), 1)), times.repeat(len(points))]
        return cast_to_default_float(np.column_stack(columns))


WRAPPER_CLASSES: dict[type, type] = {  # keyed by the DeepXDE class that each one extends
    subclass.__bases__[-1]: subclass
    for subclass in (
        WrappedGeometry,
        Interval,
        TimeDomain,
        Hypercube,
        Rectangle,
        Cuboid,
        Hypersphere,
        Sphere,
        Disk,
        Ellipse,
        StarShaped,
        Triangle,
        Polygon,
        CSGUnion,
        CSGDifference,
        CSGIntersection,
        PointCloud,
        GeometryXTime,
    )
}
