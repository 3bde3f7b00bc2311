"""DeepXDE's standard geometries as plain data, so that a stored run keeps its shape."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lagrange_ext.backend import dde
from lagrange_ext.geometry.deepxde_compat import mended
from lagrange_ext.geometry.queries import has_time
from lagrange_ext.geometry.solid_shapes import get_operands, is_standard_shape
from lagrange_ext.geometry.types import Geometry

# By class: the attributes that hold its constructor's arguments. The others take two geometries.
PARAMETERS = {
    "Interval": ("l", "r"),
    "TimeDomain": ("t0", "t1"),
    **dict.fromkeys(("Rectangle", "Cuboid", "Hypercube"), ("xmin", "xmax")),
    **dict.fromkeys(("Disk", "Sphere", "Hypersphere"), ("center", "radius")),
    "Ellipse": ("center", "semimajor", "semiminor", "angle"),
    "StarShaped": ("center", "radius", "coeffs_cos", "coeffs_sin"),
    "Triangle": ("x1", "x2", "x3"),
    "Polygon": ("vertices",),
    **dict.fromkeys(("CSGUnion", "CSGDifference", "CSGIntersection", "GeometryXTime"), ()),
}

type Record = Sequence[Any]  # a class's name, and then the arguments


def record_geometry(geometry: Geometry) -> list[Record] | None:
    """Its parts in postfix order; None if any is a user's class or a point cloud."""
    records, pending = list[Record](), [mended(geometry)]
    while pending:
        part = pending.pop()
        if getattr(part, "_user_class", True) or not (has_time(part) or is_standard_shape(part)):
            return None
        name = type(part).__name__
        records.append(
            [name, *(np.asarray(getattr(part, key)).tolist() for key in PARAMETERS[name])]
        )
        pending += [part.geometry, part.timedomain] if has_time(part) else get_operands(part)
    return records[::-1]


def restore_geometry(records: Sequence[Record]) -> Geometry:
    """The inverse of `record_geometry`."""
    stack: list[Geometry] = []
    for name, *arguments in records:
        arguments = arguments if PARAMETERS[name] else [stack.pop(-2), stack.pop()]
        stack.append(getattr(dde.geometry, name)(*arguments))
    return mended(stack.pop())
