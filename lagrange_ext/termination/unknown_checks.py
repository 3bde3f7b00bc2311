"""The final checks that depend on what a problem's unknown constants are."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import override

import numpy as np

from lagrange_ext.analysis.eigenproblem import find_normalizations
from lagrange_ext.analysis.mode_count import count_skipped_modes
from lagrange_ext.approximation.protocols import Iterate
from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.estimation.unresolved.feature_scan import FeatureScan

MIN_TREND_ITERATIONS = 3  # outer iterations, before a run can be said to have a trend
DIVERGENCE_RATIO = 30  # of a still receding unknown to its start; cubed for any other
MIN_LOG_STEP = 0.1  # in each outer iteration, of an unknown that is receding

VariableHistory = Sequence[Sequence[float]]  # the variables' values in each outer iteration


@dataclass(frozen=True)
class UnknownChecks:
    """For unknowns that conditions or observations determine."""

    problem: LeastSquaresProblem

    def describe_wrong_solution(
        self, iterate: Iterate, error: float, features: FeatureScan
    ) -> str | None:
        """A message if a converged iterate, with this `error`, is not the requested solution."""
        return None

    def describe_divergence(self, history: VariableHistory) -> str | None:
        """A message if an unknown is far from its start and still receding, or extremely far."""
        variables = self.problem.variables
        starts = variables.start_values.tolist()
        for index, values in enumerate(np.transpose(history[-MIN_TREND_ITERATIONS:])):
            with np.errstate(divide="ignore", invalid="ignore"):
                distances = np.log(np.abs(values / (starts[index] or 1)))
                distances = np.abs(distances) if variables.is_positive[index] else distances
                is_receding = (np.diff(distances) > MIN_LOG_STEP).sum() == MIN_TREND_ITERATIONS - 1
            if distances[-1] > np.log(DIVERGENCE_RATIO ** (1 if is_receding else 3)):
                return (
                    f"The unknown {variables.names[index]} diverges: from {starts[index]:.3g} to "
                    f"{values[-1]:.3g}. No finite value may satisfy the conditions and "
                    "observations: check their signs and units, and the unknown's start."
                )
        return None


@dataclass(frozen=True)
class EigenvalueChecks(UnknownChecks):
    """For an eigenvalue.

    Attributes:
        mode_index: How many eigenvalues the mode search found below it; None without a search.
        is_nearest: Whether the request was for the mode nearest the start, and not for an index.
    """

    mode_index: int | None
    is_nearest: bool

    @override
    def describe_wrong_solution(
        self, iterate: Iterate, error: float, features: FeatureScan
    ) -> str | None:
        problem = self.problem
        if self.mode_index is None or problem.equation is None:
            return None
        normalizations = find_normalizations(problem, iterate)
        if any(b.is_fixed and not b.is_gauge and b not in normalizations for b in problem.blocks):
            return None  # a further constraint removes modes that the grid would count
        cells = features.find_cells(iterate).get(problem.equation)
        points = cells.centers[cells.is_near] if cells else np.empty((0, problem.domain.dim))
        count = count_skipped_modes(
            problem, iterate, self.mode_index, error, points, self.is_nearest
        )
        if not count:
            return None
        value = float(problem.variables.compute_values(iterate.variables))
        expected = "the one nearest the start" if self.is_nearest else f"mode {self.mode_index + 1}"
        return (
            f"The eigenvalue {value:.6g} is not {expected}: an independent count shows at least "
            f"{count} more below it, whose modes are too localised or singular for the search. "
            "Shorten the domain, or add a feature such as corner_features; or, without modes, give "
            "a guess of the mode and a start near its eigenvalue."
        )

    @override
    def describe_divergence(self, history: VariableHistory) -> str | None:
        return None  # an eigenvalue may lie at any distance from its start
