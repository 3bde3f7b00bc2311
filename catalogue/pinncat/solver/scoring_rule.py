"""A quadrature rule in one coordinate, refined where a function varies quickly."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev, legendre

INITIAL_CELL_COUNT, MAX_CELL_COUNT = 2_000, 10_000
NODE_COUNT = 10  # per cell
MAX_DEPTH = 30  # bisections of a cell
REFINEMENT_TOLERANCE = 1e-8  # relative to each output's largest magnitude
PROBE_EXTENT = 1 - 1e-9  # of a cell: detects a layer at its end, and avoids a singularity there


def create_adaptive_rule(
    evaluate: Callable[[np.ndarray], np.ndarray], lower: float, upper: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the points (N, 1) and weights (N,) of a composite Gauss rule on [`lower`, `upper`].

    A cell is bisected while the two highest Chebyshev coefficients of `evaluate`, which maps
    (N, 1) to (N, outputs), exceed `REFINEMENT_TOLERANCE` on it.
    """
    probes = PROBE_EXTENT * chebyshev.chebpts2(NODE_COUNT)
    to_highest_coefficients = np.linalg.inv(chebyshev.chebvander(probes, NODE_COUNT - 1))[-2:]
    edges = np.linspace(lower, upper, INITIAL_CELL_COUNT + 1)
    left, right, magnitudes = edges[:-1], edges[1:], 0.0
    for _ in range(MAX_DEPTH):
        values = evaluate(_map_nodes(probes, left, right)).reshape(len(left), NODE_COUNT, -1)
        magnitudes = np.maximum(magnitudes, np.abs(values).max((0, 1)))
        errors = np.abs(to_highest_coefficients @ values)
        is_unresolved = (errors > REFINEMENT_TOLERANCE * magnitudes).any((1, 2))
        left, right = left[is_unresolved], right[is_unresolved]
        if not 0 < len(left) <= MAX_CELL_COUNT - (len(edges) - 1):
            break
        midpoints = (left + right) / 2
        edges = np.union1d(edges, midpoints)
        left, right = np.append(left, midpoints), np.append(midpoints, right)
    nodes, weights = legendre.leggauss(NODE_COUNT)
    return _map_nodes(nodes, edges[:-1], edges[1:]), np.outer(np.diff(edges) / 2, weights).ravel()


def _map_nodes(nodes: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Map `nodes` from [-1, 1] to each cell, as points of shape (cells × nodes, 1)."""
    return (left[:, None] + np.outer(right - left, (nodes + 1) / 2)).reshape(-1, 1)
