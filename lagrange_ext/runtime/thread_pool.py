"""A thread pool for coarse-grained tasks, in place of the pools of torch and BLAS.

Those pools busy-wait, which is slow when cores are oversubscribed; these threads block. The
division into tasks does not depend on the thread count, so neither does any result.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache

import torch
from threadpoolctl import ThreadpoolController

from lagrange_ext.runtime.timer import check_grace_period

MAX_THREADS = 8  # more would mostly wait for the global interpreter lock

_executor: ContextVar[ThreadPoolExecutor | None] = ContextVar("executor", default=None)


@contextmanager
def use_thread_pool() -> Iterator[None]:
    """Limit torch and BLAS to one thread within the block, and start a pool for `parallel_map`.

    The pool has torch's previous thread count, up to `MAX_THREADS`. It is used only on the CPU.
    """
    thread_count = torch.get_num_threads()
    is_cpu = torch.get_default_device().type == "cpu"
    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, thread_count)
        torch.set_num_threads(1)
        stack.enter_context(_get_threadpool_controller().limit(limits=1, user_api="blas"))
        if thread_count > 1 and is_cpu:
            executor = ThreadPoolExecutor(
                min(thread_count, MAX_THREADS), initializer=torch.set_num_threads, initargs=(1,)
            )
            stack.enter_context(executor)
            stack.callback(_executor.reset, _executor.set(executor))
        yield


def parallel_map[Task, Result](
    function: Callable[[Task], Result], tasks: Sequence[Task]
) -> Iterator[Result]:
    """Yield `function(task)` for each of `tasks` in order, concurrently within `use_thread_pool`.

    `function` must not draw random numbers or use the global cache of `dde.grad`.
    """
    executor = _executor.get()
    if executor is None or len(tasks) < 2:
        for task in tasks:
            check_grace_period()
            yield function(task)
        return
    pending: deque[Future[Result]] = deque()
    try:
        pending.extend(executor.submit(function, task) for task in tasks)
        while pending:
            check_grace_period()
            yield pending[0].result()
            pending.popleft()
    finally:  # after an exception or Ctrl-C, no task may still be using the network
        wait([future for future in pending if not future.cancel()])


@cache
def _get_threadpool_controller() -> ThreadpoolController:
    return ThreadpoolController()
