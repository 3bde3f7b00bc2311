"""Re-entrant corners of a plane geometry, at which solutions of elliptic problems are singular.

Points and directions are complex numbers x + iy.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from lagrange_ext.backend import dde
from lagrange_ext.geometry.deepxde_compat import mended
from lagrange_ext.geometry.queries import contains_points, get_bounds, has_time
from lagrange_ext.geometry.solid_shapes import get_operands
from lagrange_ext.geometry.solids import bisect_transitions
from lagrange_ext.geometry.types import Geometry

# Saved networks recompute their corner features, so a change to these constants invalidates them.
PROBE_DIRECTIONS = np.exp(2j * np.pi * (np.arange(360) + 0.37) / 360)  # offset from whole degrees
PROBE_RELATIVE_RADIUS = 1e-4  # of the diameter; the circle should meet only the vertex's two edges
MIN_INTERIOR_FRACTION = 0.51  # of the probes; a smooth boundary has 0.5
ANGLE_BISECTION_STEP_COUNT = 45  # reduces one degree to the rounding error of a unit vector
RAY_RELATIVE_DISTANCES = np.geomspace(1e-3, 4, 200)  # of the diameter; the last is outside


@dataclass(frozen=True)
class Corner:
    """A boundary vertex whose interior angle exceeds π."""

    position: complex
    exterior_bisector: complex  # a unit vector
    interior_angle: float  # in radians


def find_reentrant_corners(geometry: Geometry) -> list[Corner]:
    """The re-entrant corners, sorted by x and then y; none unless `geometry` is a plane shape.

    The candidates are the vertices of its polygons, triangles and rectangles, and the intersections
    of the sides of two combined rectangles.
    """
    if geometry.dim != 2 or has_time(geometry):
        return []
    geometry = mended(geometry)
    vertices = np.unique(_list_candidate_vertices(geometry))
    return [corner for vertex in vertices if (corner := _measure_corner(geometry, vertex))]


def find_branch_cut_end(geometry: Geometry, corner: Corner) -> complex:
    """The end of a segment from `corner` along its exterior bisector, outside `geometry`.

    It is halfway to the first point at which the bisector re-enters the geometry, if any.
    """
    # Saved networks depend on DeepXDE's `diam`, which is zero for a circular Ellipse.
    diameter = geometry.diam or mended(geometry).diam
    ray = corner.position + corner.exterior_bisector * diameter * RAY_RELATIVE_DISTANCES
    interior_points = ray[_contains_complex(geometry, ray)]
    return (corner.position + (interior_points[0] if len(interior_points) else ray[-1])) / 2


def _measure_corner(geometry: Geometry, vertex: complex) -> Corner | None:
    """The re-entrant corner at `vertex`, if any, from membership on a small circle around it."""
    radius = PROBE_RELATIVE_RADIUS * geometry.diam

    def contains_probes(directions: np.ndarray) -> np.ndarray:
        return _contains_complex(geometry, vertex + radius * directions)

    is_inside = contains_probes(PROBE_DIRECTIONS)
    transitions = np.flatnonzero(is_inside != np.roll(is_inside, -1))
    if len(transitions) != 2 or is_inside.mean() <= MIN_INTERIOR_FRACTION:
        return None
    edge_directions = bisect_transitions(
        lambda directions: contains_probes(directions) == is_inside[transitions],
        PROBE_DIRECTIONS[transitions],
        np.roll(PROBE_DIRECTIONS, -1)[transitions],
        compute_midpoint=lambda a, b: (a + b) / abs(a + b),
        step_count=ANGLE_BISECTION_STEP_COUNT,
    )
    first_edge, second_edge = edge_directions
    exterior_angle = abs(np.angle(first_edge / second_edge))
    bisector = edge_directions.sum()
    return Corner(vertex, bisector / abs(bisector), 2 * np.pi - exterior_angle)


def _list_candidate_vertices(geometry: Geometry) -> list[complex]:
    operands = get_operands(geometry)
    rectangles = [operand for operand in operands if isinstance(operand, dde.geometry.Rectangle)]
    corners = [corner for rectangle in rectangles for corner in get_bounds(rectangle)]
    points = list(product(*np.transpose(corners))) if corners else []
    points += [getattr(geometry, name) for name in ("x1", "x2", "x3") if hasattr(geometry, name)]
    points += list(getattr(geometry, "vertices", []))
    nested = [vertex for operand in operands for vertex in _list_candidate_vertices(operand)]
    return [complex(*point) for point in points] + nested


def _contains_complex(geometry: Geometry, z: np.ndarray) -> np.ndarray:
    return contains_points(geometry, np.column_stack([z.real, z.imag]))
