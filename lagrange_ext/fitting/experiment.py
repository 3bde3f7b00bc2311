"""The interface between a fit and the solver of each of its experiments."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.termination.failures import SolverFailure

MAX_STEP_GROWTH = 8


@dataclass(frozen=True)
class Response:
    """The solution at given variables, as each block of observations sees it.

    Attributes:
        residuals: (components, groups) for each block.
        jacobians: Their total derivatives: (variables, components, groups).
    """

    variables: np.ndarray
    residuals: list[np.ndarray]
    jacobians: list[np.ndarray]


class StepLimit:
    """Ends a solve that takes far more steps than any before it at its tolerance.

    The variables are then far from those of earlier solves, so the minimizer shortens its step.
    """

    def __init__(self, min_limit: int) -> None:
        self._min_limit, self._count, self._limit = min_limit, 0, math.inf
        self._largest_counts: dict[float, int] = {}

    @property
    def has_solved(self) -> bool:
        return bool(self._largest_counts)

    @contextmanager
    def apply(self, tolerance: float) -> Iterator[None]:
        """Within the block, `count_step` raises a `SolverFailure` at the limit."""
        largest, self._count = self._largest_counts.get(tolerance), 0
        self._limit = (
            math.inf if largest is None else max(MAX_STEP_GROWTH * largest, self._min_limit)
        )
        try:
            yield
        finally:
            self._limit = math.inf
        self._largest_counts[tolerance] = max(largest or 0, self._count)

    def count_step(self) -> None:
        self._count += 1
        if self._count > self._limit:
            raise SolverFailure("The solution is far harder to resolve than at other values.")


class Experiment[R: Response](Protocol):
    """Solves `problem` at given values of its own variables, and holds the run's result.

    Attributes:
        is_cheap: Whether a search can afford many solves.
        max_tolerance: Of a solution that `solve_finer` can verify.
    """

    problem: LeastSquaresProblem
    is_cheap: bool
    max_tolerance: float

    def solve(self, variables: np.ndarray, tolerance: float, previous: R | None) -> R:
        """To about this relative error, and from `previous`. It may raise a `SolverFailure`."""

    def solve_finer(self, variables: np.ndarray, coarse: R) -> R:
        """Several times more accurately than `coarse`, whose variables are near these."""

    def select(self, response: R, variables: np.ndarray) -> None:
        """Make the result that of `response`, moved to `variables` to first order."""

    def verify(self, fine: R, variables: np.ndarray) -> float:
        """Estimate the result's error by `fine`, moved likewise. Returns the least tol it meets."""

    def store(self, covariance_factor: np.ndarray | None = None) -> None:
        """Write the result into the model. The factor F, (columns, variables), gives FᵀF."""
