"""A pool of worker processes. DeepXDE's state is global, so threads cannot run jobs at once."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Generator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait

from loky import ProcessPoolExecutor

from pinncat.errors import InputError

MAX_WORKERS = 256
POLL_SECONDS = 0.5  # the longest interval between calls of `on_poll`
PARENT_POLL_SECONDS = 0.2  # between a worker's checks that its parent is alive
KILLED_MESSAGE = "The worker process was killed, perhaps for lack of memory."


class WorkerCrash(Exception):
    """The result of a task that its worker did not finish. Its text is the reason."""


def check_worker_count(count: int) -> None:
    """Raise `InputError` unless `count` is a valid `workers` argument."""
    if not isinstance(count, int) or not 1 <= count <= MAX_WORKERS:
        raise InputError(f"workers must be an integer from 1 to {MAX_WORKERS}, not {count!r}.")


def run_tasks[Task, Value](
    queue: list[Task],
    function: Callable[[Task], Value],
    worker_count: int,
    on_poll: Callable[[], None] = lambda: None,
) -> Generator[tuple[Task, Value | WorkerCrash]]:
    """Yield each task with `function(task)`, or with `WorkerCrash`, in order of completion.

    Tasks are removed from `queue`, to which the caller and `on_poll` may append meanwhile. Each
    worker has a separate executor, so that a crash does not break the other workers.
    """
    idle: list[ProcessPoolExecutor] = []
    busy: dict[Future[Value], tuple[Task, ProcessPoolExecutor]] = {}
    try:
        while queue or busy:
            while queue and len(busy) < worker_count:
                executor = idle.pop() if idle else _create_executor()
                try:
                    future = executor.submit(function, queue[0])
                    busy[future] = queue.pop(0), executor
                except BrokenExecutor:  # its worker crashed while idle
                    executor.shutdown(kill_workers=True)
            for future in wait(busy, timeout=POLL_SECONDS, return_when=FIRST_COMPLETED).done:
                task, executor = busy.pop(future)
                idle.append(executor)
                has_crashed = isinstance(future.exception(), BrokenExecutor)
                yield task, WorkerCrash(KILLED_MESSAGE) if has_crashed else future.result()
            on_poll()
    finally:
        for executor in idle:
            executor.shutdown()
        for _, executor in busy.values():
            executor.shutdown(kill_workers=True)


def _create_executor() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, initializer=_initialize_worker, initargs=(os.getpid(),))


def _initialize_worker(parent_id: int) -> None:
    """Leave SIGINT and SIGTERM to the parent, send stdout to stderr, and exit with the parent."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a scheduler signals every process of a job
    os.dup2(2, 1)
    sys.stdout = sys.stderr  # line-buffered, so that a killed worker's prints are not lost

    def exit_with_parent() -> None:
        while os.getppid() == parent_id:
            time.sleep(PARENT_POLL_SECONDS)
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()
