"""One problem over a grid of parameters, each run started from its neighbor."""

import math
import sys
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import lagrange_ext as ext
from lagrange_ext import Status
from lagrange_ext.runtime.signals import (
    has_received_sigterm,
    ignore_interrupts,
    interrupt_on_sigterm,
)
from pinncat.batch.executors import check_executor, run_batch
from pinncat.batch.process_pool import WorkerCrash
from pinncat.io.files import warn_on_failure
from pinncat.io.identity import open_output_directory
from pinncat.results.result import Result
from pinncat.results.serialization import encode_run
from pinncat.solver.progress import should_show_progress
from pinncat.solver.warm_start import check_start, open_start
from pinncat.specification.loader import ProblemSource
from pinncat.specification.measurements import format_params
from pinncat.sweeping.grid import Grid, create_grid
from pinncat.sweeping.output import write_sweep
from pinncat.sweeping.point import PointRun, run_point
from pinncat.sweeping.schedule import Schedule
from pinncat.sweeping.summary import Sweep

SKIPPED_RUN = PointRun(
    {"status": str(Status.INTERRUPTED), "message": "The sweep was interrupted before this point."}
)


def sweep(
    problem: ProblemSource,
    over: Mapping[str, Iterable[Any]],
    params: Mapping[str, Any] | None = None,
    *,
    start: Result | str | Path | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    out: str | Path | None = None,
    progress: bool | None = None,
    **settings: Any,
) -> Sweep:
    """Solve a problem at each point of a grid. A point that fails is a row that says why.

    After an interrupt it returns the points so far. `problem`, `params`, `progress` and `settings`
    are as for `solve`.

    Args:
        over: The values of each swept parameter. The grid is their product.
        start: For the first point, as for `solve`; it selects the branch to follow.
        workers: The number of runs at once, in worker processes or on `executor`. By default 1;
            with an executor, the square root of the number of points.
        executor: Runs the points, as on a cluster.
        out: A directory for the runs, the table, a figure and a report. The same call resumes it,
            also with further values.
    """
    grid = create_grid(problem, over, params, **settings)
    path = None if out is None else Path(out)
    return run_sweep(grid, start, workers, executor, path, should_show_progress(progress))


@interrupt_on_sigterm()
def run_sweep(
    grid: Grid,
    start: Result | str | Path | None,
    workers: int | None,
    executor: Executor | None,
    path: Path | None,
    shows_progress: bool,
) -> Sweep:
    """`sweep` documents the arguments."""
    check_executor(workers, executor)
    points, is_remote = grid.list_points(), executor is not None or (workers or 1) > 1
    if (first := open_start(start, grid.job)) is not None:
        with ext.use_float64():
            check_start(first, grid.job.build())
    directory = path and open_output_directory(path, "sweep", grid.identity)
    chain_count = workers or (math.ceil(math.sqrt(len(points))) if executor else 1)
    portable = encode_run(first) if first and is_remote else first
    schedule = Schedule(grid, portable, directory, chain_count, is_remote)
    if shows_progress:
        print(f"{schedule.pending_count} of {len(points)} points to do", file=sys.stderr)
    function = grid.job.definition.function
    completed = run_batch(schedule.queue, run_point, workers, executor, function)
    with suppress(KeyboardInterrupt), closing(completed):
        for task, outcome in completed:
            run = PointRun.from_error(outcome) if isinstance(outcome, WorkerCrash) else outcome
            schedule.record_run(task, run)
            if shows_progress:
                label = f"[{len(schedule.runs)}/{len(points)}] {format_params(points[task.index])}"
                print(f"{label}: {run.summary['status']}", file=sys.stderr)
            if run.summary["status"] == Status.INTERRUPTED or has_received_sigterm():
                break
    runs = [schedule.runs.get(index, SKIPPED_RUN) for index in range(len(points))]
    result = Sweep(grid, runs, directory)
    if directory:
        with ignore_interrupts(), warn_on_failure(f"The table in {directory}"):
            write_sweep(result, directory)
    return result
