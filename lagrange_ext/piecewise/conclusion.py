"""The last checks of a piecewise run: its status, its message and the estimate to report."""

import math

from lagrange_ext.cells.iterate import PiecewiseIterate
from lagrange_ext.estimation.unresolved.shocks import POINTS_PER_LINE, find_shock
from lagrange_ext.piecewise.tracker import Tracker
from lagrange_ext.termination.final_checks import (
    MESSAGES,
    SolutionChecks,
    Termination,
    format_termination,
)
from lagrange_ext.termination.status import Status


def conclude_run(
    checks: SolutionChecks, tracker: Tracker, status: Status, advice: str
) -> Termination:
    """Confirm the solver's `status` or overrule it."""
    domain, best, level = checks.problem.domain, tracker.best, tracker.get_result()
    message = format_termination(status, advice)
    if level.end < math.inf:
        message += (
            f" The solution ends at {domain.coords[-1]} = {level.end:g}, of {domain.upper[-1]:g}; "
            "later predictions are NaN."
        )
    if best is None:
        return Termination(status, message)
    if level.end == math.inf and (
        failure := checks.find_failure(status, level.iterate, best.estimate)
    ):
        return failure
    error = best.estimate.max_error
    if status is Status.CONVERGED:
        if objection := _find_objection(checks, level.iterate):
            return Termination(Status.STALLED, objection)
        if any(misfit.is_significant for misfit in level.misfits):
            return Termination(Status.MISFIT, MESSAGES[Status.MISFIT], error)
    is_confirmed = best.is_verified and best.estimate.is_reliable
    is_confirmed &= status is not Status.UNDETERMINED
    return Termination(status, message, error if is_confirmed or error > tracker.tol else None)


def _find_objection(checks: SolutionChecks, iterate: PiecewiseIterate) -> str | None:
    """What two solutions that agree cannot show."""
    shock, interfaces = find_shock(checks.problem, iterate), checks.preflight.interfaces
    if interfaces and len(
        shock := shock[~interfaces.has_conditions_at(shock, 1 / (POINTS_PER_LINE - 1))]
    ):
        return (
            f"The solution jumps at {checks.problem.domain.format_region(shock)}, and the equation "
            "as written does not fix where. Add a small diffusion term."
        )
    for block, switch in checks.features.find_integrand_switches(iterate).items():
        return (
            f"No quadrature rule resolves {switch} in the integrand of {block.name}. Give the "
            "Integral the part of the geometry on which its integrand is smooth."
        )
    return None
