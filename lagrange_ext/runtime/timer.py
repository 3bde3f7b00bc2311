"""The elapsed and the remaining wall-clock time of a run."""

import copy
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# After the time limit, a run may finish its step, its estimate and its checks for the longer one.
GRACE_SECONDS, GRACE_FRACTION = 1.3, 0.06

_enforced_timer: ContextVar[Timer | None] = ContextVar("enforced_timer", default=None)


class TimeLimitExceeded(BaseException):
    """The time limit of a `Timer` has expired. A handler of the user's errors must not catch it."""


def check_grace_period() -> None:
    """Within `Timer.enforce`, raise `TimeLimitExceeded` once the grace period has expired too."""
    if (timer := _enforced_timer.get()) and timer.remaining_seconds < -timer.grace_seconds:
        raise TimeLimitExceeded


class Timer:
    """Starts on construction. `limit` is in seconds, or None for no time limit."""

    def __init__(self, limit: float | None) -> None:
        self._limit = math.inf if limit is None else limit
        self.grace_seconds = max(GRACE_SECONDS, GRACE_FRACTION * self._limit)
        self._start = time.perf_counter()

    @property
    def seconds(self) -> float:
        """The elapsed time, excluding pauses."""
        return time.perf_counter() - self._start

    @property
    def remaining_seconds(self) -> float:
        return self._limit - self.seconds

    def check_deadline(self) -> None:
        """Raise `TimeLimitExceeded` if no time remains."""
        if self.remaining_seconds <= 0:
            raise TimeLimitExceeded

    @contextmanager
    def enforce(self) -> Iterator[None]:
        """Let any evaluation in the block raise `TimeLimitExceeded`, after the grace period."""
        with _enforced_timer.set(self):
            yield

    def create_partial(self, fraction: float) -> Timer:
        """A timer with the same start, which expires after `fraction` of the remaining time."""
        timer = copy.copy(self)
        timer._limit = self.seconds + fraction * self.remaining_seconds
        return timer

    @contextmanager
    def unpause(self) -> Iterator[None]:
        """Within `pause`, count the duration of the block nevertheless."""
        block_start = time.perf_counter()
        try:
            yield
        finally:
            self._start -= time.perf_counter() - block_start

    @contextmanager
    def pause(self) -> Iterator[None]:
        """Exclude the duration of the block from the elapsed time."""
        pause_start = time.perf_counter()
        try:
            with _enforced_timer.set(None):
                yield
        finally:
            self._start += time.perf_counter() - pause_start
