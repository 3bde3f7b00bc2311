"""Recognizes a linear eigenvalue problem, and measures its scale."""

import numpy as np
from scipy.optimize import newton
from torch import Tensor

from lagrange_ext.approximation.protocols import Iterate, compute_residual_terms
from lagrange_ext.assembly.evaluation import BlockEvaluator
from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.assembly.residual_blocks import ResidualBlock
from lagrange_ext.errors import ProblemError

HOMOGENEITY_RTOL = 1e-10
VARIABLE_STEP = 0.5  # in a pencil A + sB, B is the change of the rows over this step


def is_eigenproblem(problem: LeastSquaresProblem, iterate: Iterate) -> bool:
    """Whether there is one unknown, no data, a homogeneous linear equation and a normalization."""
    if problem.variables.size != 1 or problem.equation is None or not iterate.is_scalable:
        return False
    if problem.is_inverse or (block := find_eigenvalue_block(problem, iterate)) is None:
        return False
    evaluators = map(problem.sample_block, (problem.equation, block))
    is_linear = all(_is_homogeneous(evaluator, iterate) for evaluator in evaluators)
    normalization_count = len(find_normalizations(problem, iterate))
    if is_linear and not normalization_count:
        raise ProblemError(
            "Zero solves this eigenvalue problem for any value of the unknown, and the solver "
            "would return it. Add a normalisation, such as an Integral of the square."
        )
    return is_linear and normalization_count == 1


def find_eigenvalue_block(problem: LeastSquaresProblem, iterate: Iterate) -> ResidualBlock | None:
    """The first block that depends on the unknown. In a Steklov problem, it is a condition."""
    for evaluator in [problem.sample_block(block) for block in problem.blocks]:
        if evaluator.linearize(iterate).variable_jacobian.any():
            return evaluator.block
    return None


def find_normalizations(problem: LeastSquaresProblem, iterate: Iterate) -> list[ResidualBlock]:
    """The conditions that zero does not satisfy."""
    zero = iterate.scale_outputs(0)
    return [b for b in problem.conditions if problem.sample_block(b).linearize(zero).residual.any()]


def compute_eigenvalue_scale(problem: LeastSquaresProblem, iterate: Iterate) -> float:
    """The step of the variable that changes the rows as much as their derivative terms do.

    For -Δu = λu it is λ; unlike λ, it does not grow with a constant added to the potential.
    """
    block = find_eigenvalue_block(problem, iterate)
    assert block is not None
    rows = problem.sample_block(block).linearize(iterate)
    terms = compute_residual_terms(iterate, rows)[:, 1:].abs()
    ratios = terms.nansum((1, 2, 3)) / rows.variable_jacobian[0].abs().nansum(1)
    ratios = ratios[ratios.isfinite() & (ratios > 0)]
    return float(ratios.min()) if len(ratios) else 1.0


def _is_homogeneous(evaluator: BlockEvaluator, iterate: Iterate) -> bool:
    """Whether r(-2u) = -2 r(u)."""
    first, second = (evaluator.linearize(iterate.scale_outputs(f)).residual for f in (1, -2))
    return bool((second + 2 * first).norm() <= HOMOGENEITY_RTOL * first.norm())


def solve_for_variable(evaluator: BlockEvaluator, iterate: Iterate, shift: float) -> Tensor | None:
    """The variable at which the rows are A + shift B: the unknown may enter as k² or 1 / λ."""
    base = evaluator.compute_residual(iterate).ravel()

    def compute_change(step: float) -> Tensor:
        moved = iterate.with_variables(iterate.variables + step)
        return evaluator.compute_residual(moved).ravel() - base

    def compute_mismatch(step: float) -> float:
        return np.arcsinh(float(compute_change(step) @ unit / (unit @ unit))) - np.arcsinh(shift)

    unit = compute_change(VARIABLE_STEP)
    try:
        return iterate.variables + newton(compute_mismatch, 0.0, x1=0.1, tol=1e-12, rtol=1e-7)
    except RuntimeError:
        return None
