"""Finds the requested mode of a linear eigenvalue problem in a random basis."""

from dataclasses import replace
from functools import partial
from itertools import islice

import torch

from lagrange_ext.analysis.mode_selection import Mode, offset_start, select_mode
from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.conditions.integral import Integral
from lagrange_ext.initialization.matrix_pencil import EXTRA_PAIR_COUNT, iterate_eigenpairs
from lagrange_ext.networks.iterate import NetworkIterate


def find_mode(
    problem: LeastSquaresProblem, iterate: NetworkIterate, index: int | None
) -> Mode[NetworkIterate] | None:
    """The mode that `select_mode` chooses. A larger basis is tried if the first has too few."""
    iterate = offset_start(problem, iterate)
    for level in (0, 1):
        candidates = iterate_eigenpairs(problem, iterate, level, is_nearest_first=index is None)
        pairs = list(islice(candidates, (index or 0) + EXTRA_PAIR_COUNT))
        if len(pairs) > (index or 0) + 1:
            break
    return select_mode(problem, pairs, index, partial(_orthogonalize_pairs, problem))


def _orthogonalize_pairs(
    problem: LeastSquaresProblem, pairs: list[NetworkIterate]
) -> list[NetworkIterate]:
    """Combinations of the pairs whose eigenfunctions are orthonormal, by QR."""
    rule = Integral(problem.domain.geometry, torch.mul, 0)
    outputs, root_weights = (
        problem.create_output_evaluator(rule.points),
        torch.as_tensor(rule.weights).sqrt(),
    )
    values = torch.stack([(outputs.compute_residual(p) * root_weights).ravel() for p in pairs], 1)
    directions = torch.stack([torch.stack(pair.directions) for pair in pairs])
    combinations = torch.tensordot(torch.linalg.qr(values).R.inverse().T, directions, 1)
    return [replace(p, directions=tuple(d)) for p, d in zip(pairs, combinations, strict=True)]
