"""How a run can end."""

from enum import StrEnum


class Status(StrEnum):
    """Each member equals its string, which is what stored runs and JSON hold."""

    CONVERGED = "converged"
    TIME_LIMIT = "time-limit"
    INTERRUPTED = "interrupted"
    STALLED = "stalled"
    UNDETERMINED = "undetermined"
    TRIVIAL = "trivial"
    MISFIT = "misfit"
    EXTRAPOLATED = "extrapolated"
    PRECISION = "precision"
    FINISHED = "finished"  # this and the next end DeepXDE's own training
    DIVERGED = "diverged"

    def __repr__(self) -> str:
        return repr(self.value)


SUCCESSFUL_STATUSES = Status.CONVERGED, Status.FINISHED
UNFINISHED_STATUSES = Status.TIME_LIMIT, Status.INTERRUPTED  # such a run can be resumed
