"""The smooth part of the error that a narrow residual causes, from one linearized solve.

A least-squares solve underestimates the response to a narrow residual, or one in a corner. So
each block's residual is replaced by a smooth function that has the same low moments and vanishes
toward the edges. Both cause the same error as far as the Green's function is a polynomial.
"""

from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np
import torch
from torch import Tensor

from lagrange_ext.analysis.adaptive_cells import Cells
from lagrange_ext.approximation.protocols import DenseIterate
from lagrange_ext.assembly.collocation import allocate_groups, sample_candidates
from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.assembly.residual_blocks import ResidualBlock
from lagrange_ext.estimation.error_estimator import ErrorEstimator
from lagrange_ext.geometry.domain import Domain

MAX_BASIS_SIZE, ROWS_PER_COLUMN = 500, 3
MOMENT_DEGREE = 2  # higher moments of a residual at an edge make the smooth function overshoot
INTERVAL_MOMENT_DEGREE = 5  # a switch may change the Green's function abruptly
DAMPING = 1e-7  # low, since the slow mode of a nearly insulated body changes the rows little
OBSERVATION_WEIGHT = 1e-2  # enough for the variables to respond
# Several rules, since the error of one at a jump may be small by coincidence.
QUADRATURE_SIZES, INTERVAL_SIZE_DIVISOR = (9000, 13_000, 19_000), 6
GRAM_RCOND = 1e-10  # the monomials are linearly dependent on a boundary
FACE_TOL = 1e-12


def estimate_long_waves(
    problem: LeastSquaresProblem,
    estimator: ErrorEstimator,
    iterate: DenseIterate,
    residuals: dict[ResidualBlock, tuple[Cells, Tensor]],
    integral_blocks: list[ResidualBlock],
) -> Tensor:
    """The absolute error of each output in the L2 norm, then of each variable.

    Args:
        residuals: For each block with a feature, its quadrature and the residual on it, of shape
            (components, cells).
        integral_blocks: The blocks whose own quadrature rule may be inaccurate.
    """
    # An adapted basis resolves a kink in the response; above 1D it overestimates the error.
    basis = iterate.create_response_basis(MAX_BASIS_SIZE, is_adapted=problem.domain.dim == 1)
    linearizations = []
    for block in problem.blocks:
        group_count = allocate_groups(problem, block, ROWS_PER_COLUMN * basis.size)
        points = sample_candidates(problem, block, group_count)
        rows = problem.create_evaluator(block, points).linearize(iterate.drop_correction())
        residual = 0 * rows.residual  # the ordinary estimate covers a block without a feature
        if block in residuals:
            residual = _smooth_residual(problem.domain, *residuals[block], points[0])
        elif block in integral_blocks:
            residual = _compute_quadrature_residual(problem, block, iterate)
        weights = problem.scaling.compute_weights(block, rows, iterate) / rows.group_count**0.5
        weights = weights * (OBSERVATION_WEIGHT if block.is_observed else 1)
        linearizations.append(replace(rows, residual=residual).scale_rows(weights))
    step = basis.solve_least_squares(linearizations, DAMPING)
    return estimator.measure_steps(iterate, basis, [step])


def _smooth_residual(domain: Domain, cells: Cells, residual: Tensor, points: np.ndarray) -> Tensor:
    """The function w p with the residual's low moments, at `points`, (N, dim): (components, N).

    For the window w and each monomial m, the polynomial p solves ∫ m w p = ∫ m r on the cells.
    """
    moments = _evaluate_monomials(domain, cells.centers).T * cells.weights
    gram = moments @ _evaluate_windowed_monomials(domain, cells.centers)
    values = residual.nan_to_num(0.0, 0.0, 0.0).numpy(force=True).T
    coefficients = np.linalg.lstsq(gram, moments @ values, rcond=GRAM_RCOND)[0]
    return torch.as_tensor((_evaluate_windowed_monomials(domain, points) @ coefficients).T)


def _evaluate_monomials(domain: Domain, points: np.ndarray) -> np.ndarray:
    """(points, monomials), in coordinates that map the bounding box to [-1, 1]."""
    factors = np.column_stack([np.ones(len(points)), 2 * domain.to_fractions(points) - 1])
    degree = MOMENT_DEGREE if domain.dim > 1 else INTERVAL_MOMENT_DEGREE
    powers = list(combinations_with_replacement(range(domain.dim + 1), degree))
    return factors[:, powers].prod(2)


def _evaluate_windowed_monomials(domain: Domain, points: np.ndarray) -> np.ndarray:
    """The monomials times Π 4 f (1 - f), over the box fractions f that are neither 0 nor 1."""
    fractions = domain.to_fractions(points)
    parabolas = 4 * fractions * (1 - fractions)
    window = np.where(parabolas < FACE_TOL, 1, parabolas).prod(1, keepdims=True)
    return window * _evaluate_monomials(domain, points)


def _compute_quadrature_residual(
    problem: LeastSquaresProblem, block: ResidualBlock, iterate: DenseIterate
) -> Tensor:
    """The largest residual that several fine rules give."""
    divisor = INTERVAL_SIZE_DIVISOR if problem.domain.dim == 1 else 1
    refined = [block.refine_quadrature(count // divisor) for count in QUADRATURE_SIZES]
    residuals = [problem.create_evaluator(b, b.points).compute_residual(iterate) for b in refined]
    return max(residuals, key=torch.norm)
