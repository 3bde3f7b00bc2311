"""The derivatives of a network's solution in the variables."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.estimation.goodness_of_fit import compute_observation_weight
from lagrange_ext.linalg.incremental_qr import IncrementalQR
from lagrange_ext.optimization.row_selection import CandidateRows
from lagrange_ext.optimization.subspace_correction import NetworkCorrection, compute_damping


def differentiate_correction(
    problem: LeastSquaresProblem,
    correction: NetworkCorrection,
    variables: Tensor,
    check_deadline: Callable[[], None],
) -> Tensor:
    """A step for each variable, (variables, variables + basis size), that keeps the rows solved.

    `problem` and `correction` have no variables. A step begins with a row of the identity.
    """
    count, residual = len(variables), correction.residual
    iterate = correction.iterate.with_variables(variables)
    basis = replace(correction.basis, variable_count=count)
    if not count:
        return torch.zeros(0, basis.size)
    factorization = IncrementalQR(basis.size - 1, compute_damping(residual.initial_norm))
    for block in problem.training_blocks:
        rows = CandidateRows(problem, block, iterate, basis, correction.interior_points)
        if block.is_observed:
            rows.scale_rows(compute_observation_weight(residual.final_norm, residual.data_norm))
        for batch in basis.create_row_batches(list(rows.linearization.split())):
            factorization.add_rows(batch()[:-1].roll(-count, 0), check_deadline)
    return torch.cat([torch.eye(count), factorization.solve_last_columns(count).T], 1)
