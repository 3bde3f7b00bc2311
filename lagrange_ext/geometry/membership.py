"""Whether points lie outside a domain. It needs neither torch nor DeepXDE."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

lazy from lagrange_ext.geometry.csg import Combination
lazy from lagrange_ext.geometry.csg_expression import Expression, Operation, Operator
lazy from lagrange_ext.geometry.outlines import PolygonOutline
lazy from lagrange_ext.geometry.primitives import Ball, Box

OUTSIDE_RTOL = 1e-5  # of the extent; accepts boundary points that were rounded to six digits
BOXES = {"Interval", "TimeDomain", "Rectangle", "Cuboid", "Hypercube"}
BALLS = {"Disk", "Sphere", "Hypersphere"}
OPERATORS: dict[str, Operator] = {"CSGUnion": "|", "CSGDifference": "-", "CSGIntersection": "&"}

type Membership = Callable[[np.ndarray], np.ndarray]  # from points, (N, dim), to a mask


def find_outside(
    points: np.ndarray, lower: np.ndarray, upper: np.ndarray, contains: Membership
) -> np.ndarray:
    """The mask of those outside a domain, with these bounds, by more than `OUTSIDE_RTOL`."""
    tolerance, clipped = OUTSIDE_RTOL * (upper - lower), np.clip(points, lower, upper)
    is_exterior = np.ones(len(points), bool)
    for offset in [0, *np.diag(tolerance), *-np.diag(tolerance), tolerance, -tolerance]:
        if is_exterior.any():
            is_exterior[is_exterior] = ~contains(clipped[is_exterior] + offset)
    return is_exterior | (np.abs(points - clipped) > tolerance).any(1)


def contains_all(points: np.ndarray) -> np.ndarray:
    """The `Membership` of a domain that fills its bounds."""
    return np.ones(len(points), bool)


def restore_membership(records: Sequence[Sequence[Any]]) -> Membership | None:
    """From the result of `record_geometry`; None if only DeepXDE's class defines a part."""
    records = records[:-2] if records[-1][0] == "GeometryXTime" else records
    if len(records) == 1 and records[0][0] in BOXES:
        return contains_all
    stack: list[Expression] = []
    for name, *arguments in records:
        if name in OPERATORS:
            stack.append(Operation(OPERATORS[name], stack.pop(-2), stack.pop()))
        elif name in BOXES:
            stack.append(Box(np.array(arguments, float).reshape(2, -1)))
        elif name in BALLS:
            stack.append(Ball(np.array(arguments[0], float), float(arguments[1])))
        elif name in ("Triangle", "Polygon"):
            stack.append(PolygonOutline(np.array(arguments, float).reshape(-1, 2)))
        else:
            return None
    solid = Combination(stack[0]) if isinstance(stack[0], Operation) else stack[0]
    return lambda points: solid.contains(points[:, : solid.dim])
