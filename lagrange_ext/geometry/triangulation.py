"""A mesh of simplices for display: a grid whose outermost nodes are moved onto the boundary."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np

from lagrange_ext.geometry.queries import contains_points
from lagrange_ext.geometry.solids import bisect_transitions
from lagrange_ext.geometry.types import Geometry

MIN_VOLUME_RATIO = 1e-6  # of a simplex, to its volume in the grid


def triangulate(geometry: Geometry, ticks: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Mesh a time-independent geometry, given the grid's coordinates on each axis.

    Returns:
        The nodes, (N, dim), and those of each positively oriented simplex, (simplices, dim + 1).
    """
    nodes = np.stack(np.meshgrid(*ticks, indexing="ij"), -1).reshape(-1, len(ticks))
    simplices = _divide_grid([len(values) for values in ticks])
    volumes = _measure_volumes(nodes[simplices])
    simplices[volumes < 0, :2] = simplices[volumes < 0, 1::-1]
    is_kept = contains_points(geometry, nodes[simplices].mean(1))
    _move_onto_boundary(geometry, nodes, simplices, is_kept)
    is_kept &= _measure_volumes(nodes[simplices]) > MIN_VOLUME_RATIO * np.abs(volumes)
    is_kept[is_kept] = contains_points(geometry, nodes[simplices[is_kept]].mean(1))
    used, indices = np.unique(simplices[is_kept], return_inverse=True)
    return nodes[used], indices


def _move_onto_boundary(
    geometry: Geometry, nodes: np.ndarray, simplices: np.ndarray, is_kept: np.ndarray
) -> None:
    """Move each node that differs in side from an adjacent centroid, to the nearest crossing."""
    is_inside = contains_points(geometry, nodes)
    owners, corners = np.nonzero(is_inside[simplices] != is_kept[:, None])
    moved, is_node_outside = simplices[owners, corners], is_kept[owners, None]
    ends = nodes[moved], nodes[simplices[owners]].mean(1)
    inner, outer = np.where(is_node_outside, *ends[::-1]), np.where(is_node_outside, *ends)
    crossings = bisect_transitions(lambda x: contains_points(geometry, x)[:, None], inner, outer)
    order = np.argsort(np.linalg.norm(crossings - ends[0], axis=1))
    indices, firsts = np.unique(moved[order], return_index=True)
    nodes[indices] = crossings[order[firsts]]


def _divide_grid(sizes: list[int]) -> np.ndarray:
    """Kuhn's triangulation: a simplex for each monotone path along the edges of each box."""
    indices = np.arange(np.prod(sizes)).reshape(sizes)
    corners = indices[(slice(-1),) * len(sizes)].ravel()
    strides = np.array(indices.strides) // indices.itemsize
    paths = [np.append(0, np.cumsum(order)) for order in permutations(strides)]
    return np.add.outer(corners, paths).reshape(-1, len(sizes) + 1)


def _measure_volumes(vertices: np.ndarray) -> np.ndarray:
    """Signed, and up to a constant factor."""
    return np.linalg.det(vertices[:, 1:] - vertices[:, :1])
