"""Random-feature bases for coarse solutions: the tangents of a few random networks."""

import torch
from torch import Tensor

from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.networks.iterate import NetworkIterate
from lagrange_ext.networks.tangent_basis import TangentBasis

# For each level: the size, and the factor on the random weights. Larger ones resolve finer detail.
INTERVAL_LEVELS, LEVELS = ((250, 3), (700, 4)), ((700, 1.5), (1500, 2))


def create_random_basis(
    problem: LeastSquaresProblem, iterate: NetworkIterate, level: int
) -> TangentBasis:
    """A basis on the iterate's architecture: coarse at `level` 0, and finer at 1."""
    size, weight_scale = (INTERVAL_LEVELS if problem.domain.dim == 1 else LEVELS)[level]
    architecture, variable_count = iterate.architecture, len(iterate.variables)
    point_count = size // iterate.weight_count + 1
    points = tuple(weight_scale * architecture.draw_weights() for _ in range(point_count))
    basis = TangentBasis(architecture, variable_count, points)
    return basis.enrich(max(size, iterate.weight_count + variable_count))


def combine_basis(iterate: NetworkIterate, basis: TangentBasis, step: Tensor) -> NetworkIterate:
    """The linear combination `step` of `basis` alone, from the iterate's variables."""
    return iterate.with_weights(torch.zeros_like(iterate.weights)).apply_correction(basis, step)
