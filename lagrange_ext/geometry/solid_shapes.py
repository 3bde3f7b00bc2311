"""Mixins that implement the methods of a DeepXDE geometry with a `Solid`."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from lagrange_ext.backend import dde
from lagrange_ext.geometry.csg import Combination
from lagrange_ext.geometry.csg_expression import Expression, Operation, Operator
from lagrange_ext.geometry.custom_solid import CustomSolid
from lagrange_ext.geometry.primitives import Ball, Box
from lagrange_ext.geometry.solids import Solid
from lagrange_ext.geometry.types import Geometry

OPERAND_ATTRIBUTES = "geom1", "geom2"
# Each of DeepXDE's primitives stores coordinates in one of these, whose dtype is its precision.
COORDINATE_ATTRIBUTES = {"l", "xmin", "center", "x1", "vertices"}
OPERATORS: dict[type, Operator] = {
    dde.geometry.CSGUnion: "|",
    dde.geometry.CSGDifference: "-",
    dde.geometry.CSGIntersection: "&",
}


class SolidShape(dde.geometry.Geometry):
    """Computes bounds, membership, normals and periodic images from a `Solid`.

    As in DeepXDE, query points `x` have shape (N, dim) or (dim,), and any floating-point dtype.
    """

    def _build_solid(self) -> Solid:
        raise NotImplementedError

    def _initialize(self) -> None:
        declared_bounds = self.bbox
        del self.bbox, self.diam  # DeepXDE's values would shadow the cached properties
        if not is_standard_shape(self):  # the user's shape may be larger than its parent's
            corners = np.vstack([declared_bounds, self.bbox])
            self.bbox = corners.min(0), corners.max(0)

    @cached_property
    def _solid(self) -> Solid:
        solid = self._build_solid()
        for name in vars(self).keys() & COORDINATE_ATTRIBUTES:
            solid.epsilon = get_epsilon(getattr(self, name))
        return solid

    @cached_property
    def bbox(self) -> tuple[np.ndarray, ...]:
        return tuple(self._solid.bounds)

    @cached_property
    def diam(self) -> float:
        return self._solid.diameter

    def inside(self, x: np.ndarray) -> np.ndarray:
        is_inside = self._solid.contains_rounded(self._to_rows(x), get_epsilon(x))
        return is_inside.reshape(np.shape(x)[:-1])

    def on_boundary(self, x: np.ndarray) -> np.ndarray:
        is_boundary = self._solid.is_on_boundary(self._to_rows(x), self._get_tolerance(x))
        return is_boundary.reshape(np.shape(x)[:-1])

    def boundary_normal(self, x: np.ndarray) -> np.ndarray:
        normals = self._solid.compute_normals(self._to_rows(x), self._get_tolerance(x))
        return cast_like_query(x, normals)

    def periodic_point(self, x: np.ndarray, component: int = 0) -> np.ndarray:
        rows, tolerance = self._to_rows(x), self._get_tolerance(x)
        return cast_like_query(x, self._solid.find_periodic_images(rows, component, tolerance))

    def random_points(self, n: int, random: str = "pseudo") -> np.ndarray:
        return cast_to_default_float(super().random_points(n, random))

    def _to_rows(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(x, dtype=float).reshape(-1, self.dim)

    def _get_tolerance(self, x: np.ndarray) -> np.ndarray:
        return self._solid.get_tolerance(get_epsilon(x))


class ResampledShape(SolidShape):
    """Replaces DeepXDE's boundary samplers as well, for classes in which they are incorrect."""

    def random_boundary_points(self, n: int, random: str = "pseudo") -> np.ndarray:
        return cast_to_default_float(self._solid.sample_boundary(n, random))

    def uniform_boundary_points(self, n: int) -> np.ndarray:
        return cast_to_default_float(self._solid.discretize_boundary(n))


class BoxShape(SolidShape):
    def _build_solid(self) -> Solid:
        return Box(np.array([self.xmin, self.xmax], dtype=float))


class BallShape(SolidShape):
    def _build_solid(self) -> Solid:
        return Ball(self.center.astype(float), float(self.radius))


class CombinedShape(ResampledShape):
    """A union, difference or intersection. Nested operations form one `Combination`."""

    _solid: Combination

    def _build_solid(self) -> Solid:
        return Combination(self._build_expression())

    def _build_expression(self) -> Expression:
        left, right = (
            operand._build_expression()
            if isinstance(operand, CombinedShape) and is_standard_shape(operand)
            else get_solid(operand)
            for operand in get_operands(self)
        )
        csg_class = next(base for base in OPERATORS if isinstance(self, base))
        return Operation(OPERATORS[csg_class], left, right)

    @cached_property
    def bbox(self) -> tuple[np.ndarray, ...]:
        return tuple(self._solid.tight_bounds)

    def random_points(self, n: int, random: str = "pseudo") -> np.ndarray:
        if not is_standard_shape(self):  # DeepXDE's sampler calls the user's `inside`
            return super().random_points(n, random)
        return cast_to_default_float(self._solid.sample_interior(n, random))


def get_solid(shape: Geometry) -> Solid:
    """The point set of a time-independent geometry that `mended` returned."""
    return shape._solid if is_standard_shape(shape) else CustomSolid(shape)


def is_standard_shape(shape: Geometry) -> bool:
    """Whether the parameters of a DeepXDE class define `shape`, and `inside` is not overridden."""
    return isinstance(shape, SolidShape) and type(shape).inside is SolidShape.inside


def get_operands(shape: Geometry) -> list[Geometry]:
    """The two operands of a CSG geometry. The list is empty for any other geometry."""
    return [getattr(shape, name) for name in OPERAND_ATTRIBUTES if hasattr(shape, name)]


def get_epsilon(values: ArrayLike) -> float:
    """The machine epsilon of the dtype of `values`, promoted to at least float32."""
    return float(np.finfo(_get_float_dtype(values)).eps)


def cast_to_default_float(points: np.ndarray) -> np.ndarray:
    """`points` in the floating-point dtype of DeepXDE's configuration."""
    return points.astype(dde.config.real(np), copy=False)


def cast_like_query(x: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`rows`, with the shape and the precision of the query points `x`."""
    return rows.reshape(np.shape(x)).astype(_get_float_dtype(x))


def _get_float_dtype(values: ArrayLike) -> np.dtype:
    return np.result_type(np.asarray(values), np.float32)
