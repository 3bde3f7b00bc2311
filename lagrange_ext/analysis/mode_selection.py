"""Selects the requested mode from approximate eigenpairs, as a start for a solver."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from lagrange_ext.analysis.eigenproblem import compute_eigenvalue_scale, find_normalizations
from lagrange_ext.approximation.protocols import Iterate
from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.assembly.residual_blocks import ResidualBlock, create_condition_block
from lagrange_ext.conditions.integral import Integral
from lagrange_ext.errors import ProblemError

# Relative to `compute_eigenvalue_scale`:
DEGENERACY_RTOL = 1e-4  # the gap below which two eigenvalues are one
EIGENVALUE_RTOL = 3e-3  # how far an eigenvalue of the pencil may be from the true one
START_OFFSET = 0.0137  # the pencil is singular at an eigenvalue, and a round start may be one
PEAK_POINT_COUNT = 500


@dataclass(frozen=True)
class Mode[Pair: Iterate]:
    """An eigenpair, to a few digits.

    Attributes:
        pair: The normalized eigenfunction, with the eigenvalue as its variable.
        orthogonality_constraints: Conditions that single it out of a degenerate eigenspace.
        index: The number of eigenvalues that were found below it.
        eigenvalue_bracket: The values that are nearer to it than to any other eigenvalue.
    """

    pair: Pair
    orthogonality_constraints: list[ResidualBlock]
    index: int
    eigenvalue_bracket: tuple[float, float]


def offset_start[Pair: Iterate](problem: LeastSquaresProblem, iterate: Pair) -> Pair:
    """Move the variable slightly, to the origin of a pencil."""
    offset = START_OFFSET * min(compute_eigenvalue_scale(problem, iterate), 1)
    return iterate.with_variables(iterate.variables + offset)


def select_mode[Pair: Iterate](
    problem: LeastSquaresProblem,
    pairs: list[Pair],
    index: int | None,
    orthogonalize: Callable[[list[Pair]], list[Pair]],
) -> Mode[Pair] | None:
    """The mode with this index from the lowest eigenvalue up, or else the one nearest the start.

    Args:
        orthogonalize: Maps pairs of one eigenvalue to an orthonormal basis of their span.

    Returns:
        None if `index` is None and there are no pairs.
    """
    if index is None and not pairs:
        return None
    variables = problem.variables
    eigenvalues = np.array([float(variables.compute_values(pair.variables)) for pair in pairs])
    order = np.argsort(eigenvalues, kind="stable")
    eigenvalues, pairs = eigenvalues[order], [pairs[i] for i in order]
    if index is None:
        index = int(np.abs(eigenvalues - float(variables.start_values)).argmin())
    if index >= len(pairs):
        raise ProblemError(f"Only the first {len(pairs)} modes could be resolved. Ask for fewer.")
    eigenvalue = eigenvalues[index]
    derivative = variables.compute_derivatives(pairs[index].variables)
    scale = compute_eigenvalue_scale(problem, pairs[index]) * abs(float(derivative))
    cluster = np.flatnonzero(np.abs(eigenvalues - eigenvalue) <= DEGENERACY_RTOL * scale)
    eigenspace = orthogonalize([pairs[i] for i in cluster]) if len(cluster) > 1 else [pairs[index]]
    pair = eigenspace.pop(int(np.searchsorted(cluster, index)))
    constraints = [_create_orthogonality_constraint(problem, other) for other in eigenspace]
    neighbors = np.concatenate([[-np.inf], eigenvalues, [np.inf]])[[cluster[0], cluster[-1] + 2]]
    below, above = np.maximum(abs(neighbors - eigenvalue) / 2, EIGENVALUE_RTOL * scale)
    bracket = eigenvalue - below, eigenvalue + above
    return Mode(_normalize_pair(problem, pair), constraints, index, bracket)


def _normalize_pair[Pair: Iterate](problem: LeastSquaresProblem, pair: Pair) -> Pair:
    """Scale it to a linear or quadratic normalization; a free sign makes its peak positive."""
    points = problem.domain.sample_interior(PEAK_POINT_COUNT)
    values = problem.create_output_evaluator(points).compute_residual(pair).ravel()
    pair = pair.scale_outputs(1 / float(values[values.abs().argmax()]))
    for block in find_normalizations(problem, pair):
        evaluator = problem.sample_block(block)
        constant, plus, minus = (
            float(evaluator.linearize(pair.scale_outputs(f)).residual.mean()) for f in (0, 1, -1)
        )
        linear, quadratic = (plus - minus) / 2, (plus + minus) / 2 - constant
        if quadratic * constant < 0 and abs(quadratic) > abs(linear):
            return pair.scale_outputs((-constant / quadratic) ** 0.5)
        if linear:
            return pair.scale_outputs(-constant / linear)
    return pair


def _create_orthogonality_constraint(problem: LeastSquaresProblem, other: Iterate) -> ResidualBlock:
    evaluate_other = problem.create_solution_function(other)
    cache: dict[int, Tensor] = {}  # by the number of points, which identifies the quadrature rule

    def multiply_modes(x: Tensor, y: Tensor) -> Tensor:
        if len(x) not in cache:
            cache[len(x)] = evaluate_other(x)
        return (y * cache[len(x)]).sum(1)

    condition = Integral(problem.domain.geometry, multiply_modes, 0.0)
    name = "the choice within the eigenspace"
    block = create_condition_block(name, condition, problem.domain, problem.boundary_points)
    return replace(block, is_gauge=True)
