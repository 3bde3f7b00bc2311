"""Checks the conditions against each other and against the output transform."""

from itertools import combinations

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from lagrange_ext.analysis.validation import format_point
from lagrange_ext.approximation.protocols import Iterate
from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.assembly.residual_blocks import ResidualBlock, create_output_block
from lagrange_ext.errors import ProblemError

MAX_SHARED_POINTS, MAX_CORNER_POINTS = 50, 30  # at which two conditions are compared
CORNER_DISTANCE, FACE_DISTANCE = 0.1, 1e-6  # in box fractions
PARALLEL_RTOL, CONFLICT_RTOL = 1e-9, 1e-6  # on two rows' gradients, and on their residuals
GAIN_POINT_COUNT = 50
# Relative to a row's response without the transform: the largest response of a row that the
# transform fixes, and the largest residual of one that it satisfies.
FIXED_RTOL, SATISFIED_RTOL = 1e-6, 1e-5


def check_agreement(problem: LeastSquaresProblem, iterate: Iterate) -> list[str]:
    """Raise `ProblemError` if two conditions conflict where both hold.

    Returns:
        A note on each pair of conditions on values that conflict at a corner of the bounding box.
    """
    notes, domain = [], problem.domain
    blocks = [block for block in problem.conditions if block.is_boundary and len(block.points) == 1]
    for a, b in combinations(blocks, 2):
        if (a.selects_interior and b.is_initial) or (a.is_initial and b.selects_interior):
            continue  # the region is switched on at the start
        points_a, points_b = a.points[0], b.points[0]
        fractions_b = domain.to_fractions(points_b)
        distances, nearest = KDTree(fractions_b).query(domain.to_fractions(points_a))
        if len(shared := points_a[distances == 0][:MAX_SHARED_POINTS]):
            if len(conflicts := _find_conflicts(problem, a, b, shared, iterate)):
                raise ProblemError(
                    f"The {a.name} and the {b.name} disagree where both hold, as at "
                    f"{format_point(conflicts[0])}. Narrow where one of them holds."
                )
        elif distances.min() < CORNER_DISTANCE and a.terms.order == b.terms.order == 0:
            closest = np.argsort(distances)[:MAX_CORNER_POINTS]
            is_on_face = np.abs(fractions_b[nearest[closest]] - 0.5) > 0.5 - FACE_DISTANCE
            corners = np.where(is_on_face, points_b[nearest[closest]], points_a[closest])
            corners = corners[is_on_face.any(1) & (distances[closest] < CORNER_DISTANCE)]
            if len(corners) and len(conflicts := _find_conflicts(problem, a, b, corners, iterate)):
                corner = format_point(conflicts[0])
                notes.append(f"The solution jumps at {corner}, where {a.name} meets {b.name}.")
    return notes


def _find_conflicts(
    problem: LeastSquaresProblem,
    a: ResidualBlock,
    b: ResidualBlock,
    points: np.ndarray,
    iterate: Iterate,
) -> np.ndarray:
    """Those points, (N, dim), where two blocks have parallel gradients but no common zero."""
    first, second = (problem.create_evaluator(c, points[None]).linearize(iterate) for c in (a, b))
    has_same_shape = first.sensitivity.shape == second.sensitivity.shape
    if first.terms.indices != second.terms.indices or not has_same_shape:
        return points[:0]
    u, v = (
        torch.cat([rows.sensitivity[0].flatten(0, 1), rows.variable_jacobian[:, 0]])
        for rows in (first, second)
    )
    factor = (u * v).sum(0) / v.square().sum(0)
    is_parallel = ((u - factor * v).abs() <= PARALLEL_RTOL * u.abs()).all(0)
    difference = (first.residual[0] - factor * second.residual[0]).abs()
    is_different = difference > CONFLICT_RTOL * first.residual[0].abs().max()
    return points[(is_parallel & is_different).numpy(force=True)]


def remove_satisfied_conditions(problem: LeastSquaresProblem, iterate: Iterate) -> None:
    """Remove the conditions that the output transform satisfies for every iterate.

    Raises:
        ProblemError: If the transform fixes a condition's residual at a nonzero value.
    """
    if not problem.has_transform:
        return
    output_block = create_output_block(problem.domain.sample_interior(GAIN_POINT_COUNT))
    rows = problem.sample_block(output_block).linearize(iterate)
    gain = float(rows.sensitivity[:, 0].abs().mean())
    satisfied = [b for b in problem.conditions if _is_satisfied(problem, b, iterate, gain)]
    problem.remove_conditions(satisfied)


def _is_satisfied(
    problem: LeastSquaresProblem, block: ResidualBlock, iterate: Iterate, gain: float
) -> bool:
    """Compares each row's response to the iterate with that under a transform that fixes nothing.

    Args:
        gain: The transform's mean derivative in the outputs.
    """

    def apply_relaxed_transform(x: Tensor, y: Tensor) -> Tensor:
        return problem.transform(x, y) + gain * y.sum(1, keepdim=True)

    if block.is_observed:
        return False
    relaxed = problem.create_evaluator(block, block.points, apply_relaxed_transform)
    relaxed_norms = relaxed.linearize(iterate).compute_input_norms(iterate.output_scale)
    rows = problem.create_evaluator(block, block.points).linearize(iterate)
    is_fixed = rows.compute_input_norms(iterate.output_scale) < FIXED_RTOL * relaxed_norms
    violation = torch.where(is_fixed, rows.residual.abs() / relaxed_norms, 0.0).max()
    if violation > SATISFIED_RTOL:
        raise ProblemError(
            f"The hard constraint fixes the solution where {block.name} holds, but at another "
            "value. Make the two agree."
        )
    return bool(is_fixed.all())
