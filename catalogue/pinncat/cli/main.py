"""The `pinncat` command. Slow imports are lazy, so that help and input errors need no torch."""

import atexit
import gc
import sys
from typing import Any

import click

import pinncat
from pinncat.cli.check import check
from pinncat.cli.compare import compare
from pinncat.cli.entries import list_entries, show
from pinncat.cli.exit_status import ExitStatus
from pinncat.cli.export import export
from pinncat.cli.predict import predict
from pinncat.cli.report import report
from pinncat.cli.run import run
from pinncat.cli.sweep import sweep
from pinncat.cli.tune import tune
from pinncat.errors import InputError


class _ErrorReportingGroup(click.Group):
    """Reports an input error or an interrupt by a message and an exit status, with no traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            click.echo(f"Error: {error}", err=True)
            sys.exit(ExitStatus.INVALID_INPUT)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            sys.exit(ExitStatus.INTERRUPTED)


@click.group(
    cls=_ErrorReportingGroup,
    commands=[list_entries, show, check, run, predict, export, report, sweep, compare, tune],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(pinncat.__version__, prog_name="pinncat")
def main() -> None:
    """Solve differential equations to many digits, with an estimate of the error.

    PROBLEM is an entry's name, file.py:function, or file.py if it holds one problem.

    Exit status: 0 success, 1 not converged, 2 invalid input, 130 interrupted by Ctrl-C,
    143 by SIGTERM.
    """
    atexit.register(gc.freeze)  # garbage collection of torch's modules at exit takes seconds
