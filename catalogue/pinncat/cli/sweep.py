"""`pinncat sweep`."""

import sys
from pathlib import Path
from typing import Any

import click

from pinncat.cli import options
from pinncat.cli.cluster import connect_scheduler
from pinncat.cli.exit_status import get_exit_status
from pinncat.cli.streams import isolate_user_code
from pinncat.cli.value_lists import parse_value_list
from pinncat.io.identity import derive_directory
from pinncat.io.text_formats import format_json
from pinncat.sweeping.grid import create_grid
lazy from lagrange_ext.runtime import signals
lazy from pinncat.sweeping.output import describe_sweep
lazy from pinncat.sweeping.runner import run_sweep


@click.command()
@options.problem
@options.over
@options.params
@options.tol
@options.create_time_limit_option(300)
@options.seed
@options.architecture
@options.modes
@options.device
@options.settings
@options.start
@click.option("--workers", type=int, help="The number of runs at once.  [default: 1, or Dask's]")
@options.scheduler
@options.out
@options.as_json
def sweep(
    problem: str,
    over: dict[str, str],
    params: dict[str, str],
    settings: dict[str, str],
    start: Path | None,
    workers: int | None,
    scheduler: str | None,
    out: Path | None,
    as_json: bool,
    **option_values: Any,
) -> None:
    """Solve over a grid of parameters, each from its neighbor. The same command resumes."""
    values = {name: parse_value_list("--over", text) for name, text in over.items()}
    with isolate_user_code(problem):
        grid = create_grid(
            problem, values, params, **options.merge_settings(settings, option_values)
        )
    path = out or derive_directory("sweep", grid.identity)
    with connect_scheduler(scheduler) as (executor, worker_count), signals.interrupt_on_sigterm():
        workers = worker_count if workers is None else workers
        with isolate_user_code(problem):
            result = run_sweep(grid, start, workers, executor, path, True)
        exit_status = get_exit_status([row["status"] for row in result.rows])
    if as_json:
        click.echo(format_json(describe_sweep(result)), nl=False)
    else:
        click.echo(f"{result}\nSaved to {result.folder}")
    sys.exit(exit_status)
