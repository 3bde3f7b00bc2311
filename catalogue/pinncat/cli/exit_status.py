"""The command's exit statuses. That of SIGTERM is in `lagrange_ext.runtime.signals`."""

from collections.abc import Collection
from enum import IntEnum

lazy from lagrange_ext import Status
lazy from lagrange_ext.runtime import signals
lazy from lagrange_ext.termination.status import SUCCESSFUL_STATUSES


class ExitStatus(IntEnum):
    SUCCESS = 0
    NOT_CONVERGED = 1
    INVALID_INPUT = 2
    INTERRUPTED = 130


def get_exit_status(statuses: Collection[str]) -> int:
    """Return that of runs which ended so. Call it within `interrupt_on_sigterm`."""
    if signals.has_received_sigterm():
        return signals.SIGTERM_EXIT_STATUS
    if set(statuses).issubset(SUCCESSFUL_STATUSES):
        return ExitStatus.SUCCESS
    return ExitStatus.INTERRUPTED if Status.INTERRUPTED in statuses else ExitStatus.NOT_CONVERGED
