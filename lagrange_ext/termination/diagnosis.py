"""Why a run did not converge, and what to try."""

from dataclasses import dataclass

import numpy as np

from lagrange_ext.analysis.derivative_checks import find_detached_solution
from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.estimation.error_estimator import MAX_LINEARIZATION_ERROR
from lagrange_ext.estimation.hierarchy import UNDERDETERMINED_THRESHOLD, RefinementLevel
from lagrange_ext.estimation.verifier import Verifier
from lagrange_ext.termination.result import HistoryRecord
from lagrange_ext.termination.status import Status
from lagrange_ext.termination.unknown_checks import (
    MIN_TREND_ITERATIONS,
    UnknownChecks,
    VariableHistory,
)

MIN_IMPROVEMENT = 2  # of the estimate, over the last two thirds of a run that is still improving
LARGE_GROWTH = 1e6
SATISFIED_RESIDUAL = 1e-6
MAX_PEAK_WIDTH = 0.3  # in box fractions, along some coordinate
NEAR_ROUNDING_ERROR = 1e-8

NULL_SPACE_ADVICE = (
    "Add the missing boundary or initial condition, or a support against rigid rotation; or move "
    "the frequency off a resonance. If a layer can shift, fix its position."
)
TRANSIENT_ADVICE = (
    "Add the missing boundary or initial condition; or shorten the time, if the solution changes "
    "only in a small part of it."
)


@dataclass(frozen=True)
class RunSummary:
    """What a solver reports when it stops. `last_level` is None before the first estimate."""

    status: Status
    last_level: RefinementLevel | None
    history: list[HistoryRecord]
    variable_history: VariableHistory


@dataclass(frozen=True)
class Diagnosis:
    problem: LeastSquaresProblem
    verifier: Verifier
    unknown_checks: UnknownChecks
    run: RunSummary
    level: RefinementLevel

    def explain_undetermined(self) -> tuple[Status, str]:
        """The status and the message of a run whose rows left something free."""
        variables, response = self.problem.variables, self.level.perturbation_error
        output_count = len(response.errors) - variables.size
        if variables.size and response.is_zero[:output_count].all():
            return Status.TRIVIAL, (
                "The network fell to zero, which solves the equation for any value of the "
                "unknowns. Add a condition that rules zero out, such as an Integral of its square."
            )
        errors = zip(variables.names, response.errors[output_count:], strict=True)
        free_names = [name for name, error in errors if error > UNDERDETERMINED_THRESHOLD / 10]
        message = self._describe_instability() or describe_undetermined(self.problem, free_names)
        return Status.UNDETERMINED, message

    def explain_unconverged(self) -> str:
        """The most specific cause of a stall, or of reaching the time limit."""
        return (
            self._describe_instability()
            or self._describe_detached_solution()
            or self._describe_sensitivity()
            or " ".join(self._list_findings())
            or self._describe_residual()
        )

    def _describe_instability(self) -> str | None:
        """An unknown that diverges, or a perturbation that grows."""
        if message := self.unknown_checks.describe_divergence(self.run.variable_history):
            return message
        growth, factor = self.level.hidden_growth, self.level.amplification.factor
        if not growth and self.problem.is_initial_value_problem and self.problem.domain.dim == 1:
            growth = factor if factor > LARGE_GROWTH else 0
        if not growth:
            return None
        return (
            f"The solution that was found is unstable: a perturbation grows {growth:.0e} times, "
            "which magnifies the residual beyond tol. Shorten the time, start later, or solve for "
            "the logarithm of an output that becomes very small."
        )

    def _describe_detached_solution(self) -> str | None:
        location = find_detached_solution(self.problem, self.level.correction.iterate)
        return location and (
            f"The equation reads the solution outside the autograd graph, at {location}, so "
            "its Jacobian is wrong. Compute that term with torch, without .detach() or NumPy."
        )

    def _describe_sensitivity(self) -> str | None:
        amplification, residual = self.level.amplification, self.level.correction.residual
        is_sensitive = not (amplification.is_stable or self.problem.is_initial_value_problem)
        if not (is_sensitive and residual.linearized_norm < SATISFIED_RESIDUAL):
            return None
        return (
            f"The solution is very sensitive, and may not be unique: it moves "
            f"{amplification.factor:.0e} times as far as a row's residual. {NULL_SPACE_ADVICE}"
        )

    def _list_findings(self) -> list[str]:
        findings = [
            f"The predicate of {block.name} also selects interior points, where it may contradict "
            "the equation: test its second argument, or cut that region out of the geometry."
            for block in self.problem.conditions
            if block.selects_interior
        ]
        if (
            feature := self.verifier.unresolved_feature
            or self.verifier.features.describe_first_feature()
        ):
            findings.append(
                f"The network does not resolve {feature}. Smooth or widen it, add a feature for "
                "it, or ask for a larger tol."
            )
        if self.level.correction.residual.is_unbalanced and self._has_trend:
            findings.append(
                "The residual does not average to zero: a layer is too thin for the network, or "
                "there is no smooth solution. Add a feature for the layer; or check that sources "
                "and fluxes balance, and that a hard constraint fixes no more than the conditions."
            )
        elif self.run.status is Status.TIME_LIMIT and self._is_improving():
            findings.append("The error was still falling. Raise the time limit.")
        return findings

    def _describe_residual(self) -> str:
        is_time_limit = self.run.status is Status.TIME_LIMIT
        if is_time_limit and not self._has_trend:
            return "The run was too short to show a trend. Give it more time."
        domain, residual = self.problem.domain, self.level.correction.residual
        name = max(residual.block_losses, key=residual.block_losses.__getitem__)
        finding = f"Most of the residual is in {name}"
        if is_time_limit:
            finding = f"The error was no longer falling. {finding}"
        peak, best = residual.peaks[name], self.verifier.best
        if len(peak) and np.ptp(domain.to_fractions(peak), 0).min() < MAX_PEAK_WIDTH:
            return (
                f"{finding}, at {domain.format_region(peak)}. Look there for a jump, a "
                "singularity or a blow-up: leave it out of the domain or the scored region, or add "
                "a feature for it; or ask for a larger tol."
            )
        if best is not None and best.estimate.max_error < NEAR_ROUNDING_ERROR:
            return f"{finding}, and is near the rounding error. Ask for a larger tol."
        return (
            f"{finding}, with no peak. Either the network cannot represent the solution, or there "
            "is no solution. Give a guess, or a feature for a thin layer; make the domain shorter "
            "or less slender; and check that the equation and the conditions can all hold."
        )

    @property
    def _has_trend(self) -> bool:
        return len(self.run.variable_history) >= MIN_TREND_ITERATIONS

    def _is_improving(self) -> bool:
        records = [
            (r.seconds, r.error_estimate) for r in self.run.history if r.error_estimate is not None
        ]
        total_seconds, last_error = records[-1]
        earlier = [error for seconds, error in records if seconds <= total_seconds / 3]
        first_error = earlier[-1] if earlier else records[0][1]
        return last_error < min(first_error / MIN_IMPROVEMENT, MAX_LINEARIZATION_ERROR)


def describe_undetermined(problem: LeastSquaresProblem, free_names: list[str]) -> str:
    """The message for rows that hold and leave these unknowns free; if none, the solution."""
    advice = TRANSIENT_ADVICE if problem.is_initial_value_problem else NULL_SPACE_ADVICE
    if len(free_names) > 1:
        advice = "The data fix only a combination of them: fix one, or observe something more."
    elif free_names:
        advice = "Add a condition or observations that depend on it."
    return (
        f"The equation and conditions hold, but do not determine "
        f"{' and '.join(free_names) or 'the solution'}: there are many solutions, or one too "
        f"sensitive to compute. {advice}"
    )
