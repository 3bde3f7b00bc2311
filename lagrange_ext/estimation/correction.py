"""What a solver reports of one linearized solve: all that the error estimate needs."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from lagrange_ext.approximation.protocols import Basis, DenseIterate
from lagrange_ext.estimation.goodness_of_fit import Misfit


@dataclass(frozen=True)
class ResidualSummary:
    """Weighted L2 norms on test points, most of which were not solved on.

    Attributes:
        initial_norm: Of the equation and the conditions, before the solve.
        final_norm: The same after it.
        linearized_norm: The same as the linearization predicts it.
        data_norm: Of the observations, before the solve.
        is_unbalanced: Whether much of the linearized residual is constant over each block.
        block_losses: Each block's part of `final_norm` squared, by name.
        peaks: By name, the few points, (N, dim), that hold most of a block's loss, if any do.
    """

    initial_norm: float
    final_norm: float
    linearized_norm: float
    data_norm: float
    is_unbalanced: bool
    block_losses: dict[str, float]
    peaks: dict[str, np.ndarray]

    @property
    def ratio(self) -> float:
        """The norm after the solve over that before it."""
        return self.final_norm / (self.initial_norm + 1e-300)


@dataclass(frozen=True)
class Perturbations:
    """The solve's response to random right-hand sides as large as its remaining residual.

    Attributes:
        steps: One for each right-hand side.
        noise_level: Their standard deviation in each row.
        bias_factor: How many times further than by `steps` a fitted unknown may have moved.
    """

    steps: list[Tensor]
    noise_level: float
    bias_factor: float


@dataclass(frozen=True)
class Correction:
    """An improved iterate.

    Attributes:
        basis: The space that all steps here belong to.
        misfits: One for each block of observations.
        covariance_factor: F, (variables, basis size), where the noise in the observations gives
            the step the covariance FᵀF.
        interior_points: Those that were solved on: (N, dim).
    """

    iterate: DenseIterate
    basis: Basis
    residual: ResidualSummary
    perturbations: Perturbations
    misfits: list[Misfit]
    covariance_factor: Tensor | None = None
    interior_points: np.ndarray | None = None
