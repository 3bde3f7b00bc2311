"""The pairing of the points on the two edges of an `Interface2DBC`."""

import numpy as np

from lagrange_ext.backend import dde
from lagrange_ext.errors import ProblemError

SPACING_RTOL = 1e-2  # allows for rounding of float32 points, relative to their spacing


def pair_interface_points(condition: dde.icbc.Interface2DBC, candidates: np.ndarray) -> np.ndarray:
    """Select from `candidates`, of shape (N, 2), the P points on each edge of `condition`.

    Returns points of shape (2 P, 2), in which row i is paired with row P + i.
    """
    return np.vstack(_select_edges(condition, candidates))


def check_interface_pairs(
    name: str, condition: dde.icbc.Interface2DBC, candidates: np.ndarray
) -> None:
    """Raise `ProblemError` unless the two edges have equally many points with equal spacings."""
    edges = _select_edges(condition, candidates)
    spacings = [np.linalg.norm(np.diff(edge, axis=0), axis=1) for edge in edges]
    if len(edges[0]) != len(edges[1]) or not np.allclose(
        spacings[0], spacings[1], rtol=SPACING_RTOL, atol=0
    ):
        raise ProblemError(
            f"The {len(edges[0])} and {len(edges[1])} points on the two edges of {name} cannot "
            "be paired. Interface2DBC requires two edges of equal length of a Rectangle or a "
            'Polygon, and train_distribution="uniform".'
        )


def _select_edges(condition: dde.icbc.Interface2DBC, candidates: np.ndarray) -> list[np.ndarray]:
    """The `candidates` on each of the two edges, sorted along it.

    As in DeepXDE, the first edge is ordered counterclockwise and the second clockwise, except on a
    `Rectangle`, where both are in ascending order.
    """
    geometry = condition.geom
    is_boundary = geometry.on_boundary(candidates)
    edges = [
        candidates[predicate(candidates, is_boundary)]
        for predicate in (condition.on_boundary1, condition.on_boundary2)
    ]
    if geometry.dim != 2 or len(edges[0]) != len(edges[1]):
        return edges
    for index, sign in enumerate((1, -1)):
        normal = geometry.boundary_normal(edges[index]).sum(0)
        tangent = sign * normal[::-1] * [-1, 1]
        if isinstance(geometry, dde.geometry.Rectangle):
            tangent = np.abs(tangent)
        edges[index] = edges[index][np.argsort(edges[index] @ tangent, kind="stable")]
    return edges
