"""The last checks of a run: its final status, the reason for it, and the estimate to report."""

from dataclasses import dataclass
from typing import NamedTuple

from lagrange_ext.analysis.derivative_checks import recheck_derivatives
from lagrange_ext.analysis.preflight import PreflightResult
from lagrange_ext.analysis.table_ranges import describe_table_overrun
from lagrange_ext.approximation.protocols import Iterate
from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.estimation.error_estimator import (
    MAX_LINEARIZATION_ERROR,
    ErrorEstimate,
    ErrorEstimator,
)
from lagrange_ext.estimation.unresolved.feature_scan import FeatureScan
from lagrange_ext.estimation.verifier import Verifier
from lagrange_ext.runtime.timer import TimeLimitExceeded
from lagrange_ext.termination.diagnosis import Diagnosis, RunSummary
from lagrange_ext.termination.status import Status
from lagrange_ext.termination.trivial_solutions import describe_trivial_solution
from lagrange_ext.termination.unknown_checks import UnknownChecks

MESSAGES = {
    Status.CONVERGED: "The estimated error is within the tolerance.",
    Status.TIME_LIMIT: "The time limit came first; the best model so far is kept.",
    Status.INTERRUPTED: "Interrupted. The best model so far is kept.",
    Status.STALLED: "The error has stopped falling.",
    Status.PRECISION: "The model's own float type cannot hold the solution this closely. Call "
    'dde.config.set_default_float("float64") first, or ask for a larger tol.',
    Status.MISFIT: "The equation is solved, but its solution is far from the observations. Check "
    "the equation, the units and the unknowns' starts, and that every unknown is declared.",
}


def format_termination(status: Status, advice: str) -> str:
    return advice if status is Status.UNDETERMINED else f"{MESSAGES[status]} {advice}".strip()


class Termination(NamedTuple):
    status: Status
    message: str
    error_estimate: float | None = None


def create_unchecked_termination(estimate: ErrorEstimate | None, tol: float) -> Termination:
    """For a run whose grace period has expired during its last checks."""
    advice = "No time was left to check its error estimate. Raise the time limit."
    error = estimate.max_error if estimate and estimate.max_error > tol else None
    return Termination(Status.TIME_LIMIT, format_termination(Status.TIME_LIMIT, advice), error)


@dataclass(frozen=True)
class SolutionChecks:
    """Looks for evidence that an accurate solution of the rows is not that of the problem."""

    problem: LeastSquaresProblem
    estimator: ErrorEstimator
    features: FeatureScan
    preflight: PreflightResult
    unknown_checks: UnknownChecks

    def find_failure(
        self, status: Status, iterate: Iterate, estimate: ErrorEstimate
    ) -> Termination | None:
        """What overrules the solver's `status`, if anything. Raises as `recheck_derivatives`."""
        problem, error = self.problem, estimate.max_error
        if status is Status.CONVERGED:
            recheck_derivatives(
                problem, self.preflight.recheck_blocks, iterate, self.preflight.interfaces
            )
        if status is not Status.INTERRUPTED and error < MAX_LINEARIZATION_ERROR:
            if missing := self.preflight.conditions.check_solution(iterate):
                return Termination(Status.UNDETERMINED, missing.message)
            if message := describe_trivial_solution(problem, self.estimator, iterate, estimate):
                return Termination(Status.TRIVIAL, message, error)
            if message := describe_table_overrun(problem, iterate, error):
                return Termination(Status.EXTRAPOLATED, f"The solution leaves a table. {message}")
        if status is Status.CONVERGED and (
            message := self.unknown_checks.describe_wrong_solution(iterate, error, self.features)
        ):
            return Termination(Status.STALLED, message)
        return None


@dataclass(frozen=True)
class FinalChecks:
    """Concludes a run whose estimates came from a `Verifier`."""

    problem: LeastSquaresProblem
    verifier: Verifier
    preflight: PreflightResult
    unknown_checks: UnknownChecks

    def conclude_run(self, run: RunSummary) -> Termination:
        """Confirm the solver's status or overrule it. Raises if autograd changed the equation."""
        try:
            return self._conclude_run(run)
        except KeyboardInterrupt:
            return Termination(Status.INTERRUPTED, MESSAGES[Status.INTERRUPTED])
        except TimeLimitExceeded:
            best = self.verifier.best
            return create_unchecked_termination(best.estimate if best else None, self.verifier.tol)

    def _conclude_run(self, run: RunSummary) -> Termination:
        status = run.status
        if status is not Status.INTERRUPTED:
            self.verifier.scan_best()
        if missing := self.preflight.conditions.missing:
            return Termination(Status.UNDETERMINED, missing.message)
        if (best := self.verifier.best) is None or run.last_level is None:
            advice = "Raise the time limit, for a first estimate." * (status is Status.TIME_LIMIT)
            return Termination(status, format_termination(status, advice))
        estimator, features = self.verifier.estimator, self.verifier.features
        checks = SolutionChecks(
            self.problem, estimator, features, self.preflight, self.unknown_checks
        )
        if failure := checks.find_failure(status, best.iterate, best.estimate):
            return failure
        error = best.estimate.max_error
        unconfirmed_error = error if error > self.verifier.tol else None
        diagnosis = Diagnosis(self.problem, self.verifier, self.unknown_checks, run, run.last_level)
        if status is Status.UNDETERMINED:
            return Termination(*diagnosis.explain_undetermined(), unconfirmed_error)
        message = MESSAGES[status]
        if status in (Status.TIME_LIMIT, Status.STALLED):
            message += f" {diagnosis.explain_unconverged()}"
        if best.estimate.is_reliable or status is Status.PRECISION:
            return Termination(status, message, error)
        message += (
            f" No better solution confirmed the error estimate of {error:.0e}; the error may be "
            "far larger."
        )
        return Termination(status, message, unconfirmed_error)
