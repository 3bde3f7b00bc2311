"""Runs tasks in this process, on local workers, or on any `concurrent.futures.Executor`."""

import pickle
from collections.abc import Callable, Generator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Executor, Future, wait
from contextlib import ExitStack
from types import ModuleType
from typing import Any

import cloudpickle

from pinncat.batch.process_pool import POLL_SECONDS, WorkerCrash, check_worker_count, run_tasks
from pinncat.errors import InputError
from pinncat.specification.user_modules import list_user_modules


def check_executor(workers: int | None, executor: Executor | None) -> None:
    """Raise `InputError` unless these are valid arguments of `sweep` or `compare`."""
    check_worker_count(1 if workers is None else workers)
    if executor is not None and not isinstance(executor, Executor):
        raise InputError(
            f"executor must be a concurrent.futures.Executor, not a {type(executor).__name__}. "
            "For a Dask client, pass client.get_executor()."
        )


def run_batch[Task, Value](
    queue: list[Task],
    function: Callable[[Task], Value],
    workers: int | None,
    executor: Executor | None,
    problem: Callable[..., Any],
) -> Generator[tuple[Task, Value | WorkerCrash]]:
    """As `run_tasks`. One worker, or None, means this process.

    Args:
        problem: The problem function that the tasks hold. An executor gets its modules too.
    """
    if executor is not None:
        yield from _run_on_executor(queue, function, executor, list_user_modules(problem))
    elif workers and workers > 1:
        yield from run_tasks(queue, function, workers)
    while queue:
        task = queue.pop(0)
        yield task, function(task)


def _run_on_executor[Task, Value](
    queue: list[Task],
    function: Callable[[Task], Value],
    executor: Executor,
    modules: list[ModuleType],
) -> Generator[tuple[Task, Value | WorkerCrash]]:
    pending: dict[Future[Value], Task] = {}
    try:
        while queue or pending:
            while queue:
                task = queue.pop(0)
                payload = _serialize_call(function, task, modules)
                try:
                    pending[executor.submit(_execute_call, payload)] = task
                except Exception as error:  # it is broken or closed; the type is the executor's
                    yield task, _describe_crash(error)
            wait(pending, POLL_SECONDS, FIRST_COMPLETED)
            for future in [future for future in pending if future.done()]:
                failure = CancelledError() if future.cancelled() else future.exception()
                if isinstance(failure, KeyboardInterrupt):
                    raise failure
                yield pending.pop(future), _describe_crash(failure) if failure else future.result()
    finally:
        for future in pending:
            future.cancel()


def _describe_crash(error: BaseException) -> WorkerCrash:
    return WorkerCrash(f"The executor failed: {type(error).__name__}: {error}".rstrip(": "))


def _serialize_call(function: Callable[..., Any], task: object, modules: list[ModuleType]) -> bytes:
    """With the code of `modules`, which a worker cannot import."""
    with ExitStack() as stack:
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            return cloudpickle.dumps((function, task))
        except (pickle.PicklingError, TypeError) as error:
            raise InputError(
                f"The problem cannot be sent to a worker: {error}. Create that object inside the "
                "problem function, or omit executor."
            ) from None


def _execute_call(payload: bytes) -> Any:
    function, task = pickle.loads(payload)
    return function(task)
