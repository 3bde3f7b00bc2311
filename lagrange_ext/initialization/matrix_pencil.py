"""Approximate eigenpairs, from the rectangular pencil A + sB of the rows in a random basis."""

from collections.abc import Iterator

import numpy as np
import scipy.linalg
import torch
from torch import Tensor

from lagrange_ext.analysis.eigenproblem import (
    VARIABLE_STEP,
    find_eigenvalue_block,
    find_normalizations,
    solve_for_variable,
)
from lagrange_ext.assembly.collocation import allocate_groups, sample_candidates
from lagrange_ext.assembly.evaluation import BlockEvaluator
from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.initialization.random_basis import combine_basis, create_random_basis
from lagrange_ext.networks.iterate import NetworkIterate
from lagrange_ext.networks.tangent_basis import TangentBasis

MAX_EIGENPAIR_RESIDUAL = 0.1  # relative; below it, an eigenpair of the pencil is the problem's
MARGINAL_RESIDUAL = 0.3  # below it, the pair may be a poorly resolved mode
EXTRA_PAIR_COUNT = 8  # beyond the requested one, which may share its eigenvalue
ROWS_PER_COLUMN = 2
CONDITION_WEIGHT = 10  # relative to the equation
RANK_RTOL = 1e-10
VALUE_POINT_COUNT = 300


def iterate_eigenpairs(
    problem: LeastSquaresProblem, iterate: NetworkIterate, level: int, is_nearest_first: bool
) -> Iterator[NetworkIterate]:
    """The eigenvectors of A⁺B that nearly satisfy (A + sB) v = 0, with their eigenvalues.

    Args:
        iterate: Gives the architecture, and the variable at s = 0.
        level: Of the basis. At level 0, the pairs end before the first marginal one.
        is_nearest_first: Whether the order is that of |s|, and not of s.
    """
    basis = create_random_basis(problem, iterate, level)
    evaluators = _sample_rows(problem, iterate, basis.size)
    parts = [_assemble_block(problem, iterate, basis, evaluator) for evaluator in evaluators]
    a, b = (torch.cat(matrices, 1).T.numpy(force=True) for matrices in zip(*parts, strict=True))

    # In coordinates that make [A; B] orthonormal, no direction is negligible in both.
    _, singular_values, axes = scipy.linalg.svd(np.vstack([a, b / np.linalg.norm(b)]), False)
    is_kept = singular_values > RANK_RTOL * singular_values[0]
    whitening = axes[is_kept].T / singular_values[is_kept]
    a, b, values = (
        a @ whitening,
        b @ whitening,
        _evaluate_basis(problem, iterate, basis) @ whitening,
    )
    inverses, vectors = scipy.linalg.eig(scipy.linalg.lstsq(a, b, lapack_driver="gelsy")[0])
    vectors = np.where(inverses.imag < 0, vectors.imag, vectors.real)  # a double one may split
    b_vectors, shifts = b @ vectors, -1 / (inverses.real + 1e-300)
    residuals = np.linalg.norm(inverses.real * (a @ vectors) - b_vectors, axis=0)
    # A residual is relative to the pair's shift, but not to one far below those of its neighbours.
    neighbor_shift = np.sort(np.abs(shifts))[:EXTRA_PAIR_COUNT].max()
    allowances = np.maximum(1, neighbor_shift / np.abs(shifts) / 100)
    residuals /= allowances * np.linalg.norm(b_vectors, axis=0) + 1e-300
    # At a large shift the equation's rows dwarf the conditions', so those are tested separately.
    conditions = slice(parts[0][0].shape[1], None)
    condition_rows = a[conditions] @ vectors + shifts * b_vectors[conditions]
    boundary_residuals = np.linalg.norm(condition_rows, axis=0) / CONDITION_WEIGHT
    norms = np.linalg.norm(values @ vectors, axis=0)
    is_candidate = boundary_residuals < MAX_EIGENPAIR_RESIDUAL * norms
    is_candidate &= residuals < (MAX_EIGENPAIR_RESIDUAL if level else MARGINAL_RESIDUAL)

    block = find_eigenvalue_block(problem, iterate)
    evaluator = next(evaluator for evaluator in evaluators if evaluator.block is block)
    probe = problem.create_evaluator(evaluator.block, evaluator.points[:, :4])
    order = np.argsort(np.abs(shifts) if is_nearest_first else shifts)
    for index in order[is_candidate[order]]:
        if residuals[index] >= MAX_EIGENPAIR_RESIDUAL:
            return
        if (variables := solve_for_variable(probe, iterate, shifts[index])) is not None:
            step = torch.as_tensor(np.append(0, whitening @ vectors[:, index]))
            yield combine_basis(iterate, basis, step).with_variables(variables)


def _sample_rows(
    problem: LeastSquaresProblem, iterate: NetworkIterate, basis_size: int
) -> list[BlockEvaluator]:
    """The equation, then the homogeneous conditions."""
    normalizations = find_normalizations(problem, iterate)
    problem.extend_boundary_points(basis_size)
    evaluators = []
    for block in problem.blocks:
        if block not in normalizations:
            count = allocate_groups(problem, block, ROWS_PER_COLUMN * basis_size)
            points = sample_candidates(problem, block, count)
            evaluators.append(problem.create_evaluator(block, points))
    return evaluators


def _assemble_block(
    problem: LeastSquaresProblem,
    iterate: NetworkIterate,
    basis: TangentBasis,
    evaluator: BlockEvaluator,
) -> tuple[Tensor, Tensor]:
    """One block's part of Aᵀ and of Bᵀ: (basis functions, rows)."""
    block, rows = evaluator.block, evaluator.linearize(iterate)
    problem.scaling.equilibrate(block, rows, iterate)
    weights = problem.scaling.compute_weights(block, rows, iterate) / rows.group_count**0.5
    weights *= 1 if block.is_interior else CONDITION_WEIGHT
    shifted = evaluator.linearize(iterate.with_variables(iterate.variables + VARIABLE_STEP))
    a = basis.compute_jacobian(rows.scale_rows(weights))[1:]
    return a, basis.compute_jacobian(shifted.scale_rows(weights))[1:] - a


def _evaluate_basis(
    problem: LeastSquaresProblem, iterate: NetworkIterate, basis: TangentBasis
) -> np.ndarray:
    """The basis functions at random points, weighted as a block is: (points, basis functions)."""
    points = problem.domain.sample_interior(VALUE_POINT_COUNT)
    rows = problem.create_output_evaluator(points).linearize(iterate)
    norm = iterate.create_tangent_basis().compute_jacobian(rows).norm()
    return (basis.compute_jacobian(rows)[1:].T / norm).numpy(force=True)
