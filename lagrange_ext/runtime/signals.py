"""SIGTERM, which a cluster scheduler sends before it kills a job, handled like Ctrl-C."""

import logging
import multiprocessing
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

SIGTERM_EXIT_STATUS = 128 + signal.SIGTERM


class _SigtermHandler:
    has_fired = False

    def __call__(self, *_: object) -> None:
        # A signal sent to both a process and its group arrives twice; the repeat would abort
        # the cleanup that the first one started.
        if not self.has_fired:
            self.has_fired = True
            raise KeyboardInterrupt


@contextmanager
def interrupt_on_sigterm() -> Iterator[None]:
    """Raise `KeyboardInterrupt` in the block on SIGTERM. If it escapes, exit with status 143.

    Has no effect outside the main thread, under another SIGTERM handler, or in a child of
    `multiprocessing`, whose `Pool.terminate` would block on a worker that survives the signal.
    """
    if (
        not _is_main_thread()
        or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL
        or multiprocessing.parent_process() is not None
    ):
        yield
        return
    handler = _SigtermHandler()
    try:
        signal.signal(signal.SIGTERM, handler)
        yield
    except KeyboardInterrupt:
        if handler.has_fired:
            raise SystemExit(SIGTERM_EXIT_STATUS) from None
        raise
    finally:
        if signal.getsignal(signal.SIGTERM) is handler:  # the block may have installed another
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if handler.has_fired:
            logging.getLogger(__name__).warning("Interrupted by SIGTERM.")


def has_received_sigterm() -> bool:
    """Whether the enclosing `interrupt_on_sigterm` block has received the signal."""
    handler = signal.getsignal(signal.SIGTERM)
    return isinstance(handler, _SigtermHandler) and handler.has_fired


@contextmanager
def ignore_interrupts() -> Iterator[list[int]]:
    """Record SIGINT and SIGTERM in the yielded list. Has no effect outside the main thread."""
    received: list[int] = []
    with ExitStack() as stack:
        if _is_main_thread():
            for signal_number in (signal.SIGINT, signal.SIGTERM):
                previous_handler = signal.signal(signal_number, lambda n, _: received.append(n))
                stack.callback(signal.signal, signal_number, previous_handler)
        yield received


@contextmanager
def defer_interrupts() -> Iterator[None]:
    """Deliver SIGINT and SIGTERM only after the block."""
    try:
        with ignore_interrupts() as received:
            yield
    finally:
        for signal_number in received[:1]:
            signal.raise_signal(signal_number)


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
