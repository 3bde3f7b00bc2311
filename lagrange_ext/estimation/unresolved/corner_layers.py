"""Detects a thin layer in which an iterate violates a condition, next to an edge of a box.

Such a layer lies between the edge and the nearest collocation point, so training does not see it.
"""

import numpy as np

from lagrange_ext.approximation.protocols import DenseIterate
from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.assembly.residual_blocks import ResidualBlock

POINT_COUNT = 200
MIN_DISTANCE, MAX_DISTANCE = 3e-6, 3e-2  # from an edge, in box fractions
FACE_DISTANCE = 1e-9  # up to which a point lies on a face


def measure_edge_residual(
    problem: LeastSquaresProblem, block: ResidualBlock, iterate: DenseIterate
) -> float:
    """The L2 norm of the block's weighted residual next to the edges of the bounding box.

    It is integrated by importance sampling, with log-uniform distances from an edge.
    """
    domain, log_range = problem.domain, np.log(MAX_DISTANCE / MIN_DISTANCE)
    points = block.points[0, np.random.randint(block.group_count, size=POINT_COUNT)]
    distances = MIN_DISTANCE * np.exp(log_range * np.random.random((POINT_COUNT, 1)))
    # Each point moves within its face, toward the nearest edge.
    fractions = domain.to_fractions(points)
    face_distances = np.minimum(fractions, 1 - fractions)
    axes = np.where(face_distances > FACE_DISTANCE, face_distances, 1).argmin(1, keepdims=True)
    targets = domain.lower + np.where(fractions < 0.5, distances, 1 - distances) * domain.extent
    points = np.where(np.arange(domain.dim) == axes, targets, points)
    if not (is_selected := block.apply_predicate(points)).any():
        return 0.0
    rows = problem.create_evaluator(block, points[is_selected][None]).linearize(iterate)
    residual = rows.residual * problem.scaling.compute_weights(block, rows, iterate)
    squares = residual.square().nansum(0)
    weights = 2 * log_range * distances[is_selected, 0] / POINT_COUNT
    return float(squares.numpy(force=True) @ weights) ** 0.5
