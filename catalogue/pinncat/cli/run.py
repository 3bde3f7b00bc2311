"""`pinncat run`."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from pinncat.cli import options
from pinncat.cli.exit_status import get_exit_status
from pinncat.cli.streams import isolate_user_code, log_to_stderr
from pinncat.errors import InputError
from pinncat.io.files import check_output_directory, find_unused_path, get_default_directory
from pinncat.io.manifest import RUN_MANIFEST
from pinncat.io.text_formats import format_json
from pinncat.specification.job import create_job
from pinncat.specification.settings import read_settings
lazy from lagrange_ext.runtime import signals
lazy from pinncat.solver.progress import show_progress
lazy from pinncat.solver.run_directory import RunDirectory
lazy from pinncat.solver.warm_start import open_start


@click.command()
@options.problem
@options.params
@options.tol
@options.create_time_limit_option(300)
@options.seed
@options.architecture
@options.preset
@click.option("--samples", type=int, metavar="N", help="Also train on N values of the reference.")
@options.observations
@options.modes
@options.device
@click.option(
    "--settings", "settings_file", metavar="FILE", help="Settings as JSON, such as `tune` writes."
)
@options.settings
@options.start
@options.out
@click.option("--resume", is_flag=True, help="Go on from the last checkpoint in --out.")
@options.as_json
@click.option("--verbose", is_flag=True, help="Log the solver's decisions to standard error.")
def run(
    problem: str,
    params: dict[str, str],
    preset: str | None,
    observations: str | None,
    settings_file: str | None,
    settings: dict[str, str],
    start: Path | None,
    out: Path | None,
    resume: bool,
    as_json: bool,
    verbose: bool,
    **option_values: Any,
) -> None:
    """Solve a problem and save the run to a directory."""
    if verbose:
        click.get_current_context().with_resource(log_to_stderr())
    overrides = read_settings(settings_file) if settings_file else {}
    overrides |= options.merge_settings(settings, option_values)
    if resume and out is None:
        raise InputError("--resume needs --out, the directory of the run to resume.")
    with isolate_user_code(problem):
        job = create_job(problem, params, preset, observations).with_overrides(**overrides)
    path = out or find_unused_path(get_default_directory(job.definition.name))
    if not (path / RUN_MANIFEST).exists() and not resume:
        check_output_directory(path)  # before the slow imports
    with signals.interrupt_on_sigterm(), ExitStack() as stack:
        with isolate_user_code(problem), show_progress(job.definition.name, True) as observer:
            directory = stack.enter_context(RunDirectory(path, job, resume, out is not None))
            result = directory.run(open_start(start, job), observer)
        exit_status = get_exit_status([result.status])
        with signals.ignore_interrupts():
            try:
                with isolate_user_code(problem):
                    path = directory.save(result)
            finally:  # printed after saving, as stdout may be a closed pipe or on a full disk
                if not as_json:
                    click.echo(result)
            if as_json:
                click.echo(format_json(result.as_dict() | {"folder": path}), nl=False)
            else:
                click.echo(f"Saved to {path}")
    sys.exit(exit_status)
