"""How a solver ends a run without converging."""

from collections.abc import Callable, Iterable

from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.runtime.timer import TimeLimitExceeded, Timer
from lagrange_ext.termination.diagnosis import describe_undetermined
from lagrange_ext.termination.status import Status


class SolverFailure(Exception):
    """Ends a run with `status`. Its text is the advice."""

    status = Status.STALLED


class Undetermined(SolverFailure):
    """The rows hold, and leave free the variables of `free_names`, or else the solution."""

    status = Status.UNDETERMINED

    def __init__(self, problem: LeastSquaresProblem, free_names: Iterable[str] = ()) -> None:
        super().__init__(describe_undetermined(problem, list(free_names)))


class MissingCondition(SolverFailure):
    status = Status.UNDETERMINED


def run_until_stop(solve: Callable[[], None], timer: Timer) -> tuple[Status, str]:
    """Call `solve`, which returns once it has converged. Returns the status and the advice."""
    try:
        with timer.enforce():
            solve()
    except TimeLimitExceeded:
        return Status.TIME_LIMIT, "Raise the time limit, or ask for a larger tol."
    except KeyboardInterrupt:
        return Status.INTERRUPTED, ""
    except SolverFailure as failure:
        return failure.status, str(failure)
    return Status.CONVERGED, ""
