"""`pinncat compare`."""

import sys
from typing import Any

import click

import pinncat
from pinncat.cli import options
from pinncat.cli.cluster import connect_scheduler
from pinncat.cli.exit_status import ExitStatus
from pinncat.cli.streams import isolate_user_code
from pinncat.cli.value_lists import parse_value_list
from pinncat.comparison.methods import METHODS
from pinncat.io.manifest import COMPARISON_MANIFEST
from pinncat.specification.parameters import parse_literal

_METHOD_HELP = "\n".join(f"  {name:<15}{method.description}" for name, method in METHODS.items())


def _parse_sample_counts(
    ctx: click.Context, option: click.Parameter, text: str | None
) -> list[object] | None:
    """Parse `0,50,100`, or `0,50,...,300` for equal steps."""
    if text is None:
        return None
    return list(map(parse_literal, parse_value_list("--samples", text)))


@click.command(epilog=f"\b\nMethods:\n{_METHOD_HELP}")
@options.problem
@options.params
@click.option("--methods", metavar="A,B", multiple=True, help="[default: all that apply]")
@click.option("--architecture", metavar="NAME", help="Only the methods of mlp, or of piecewise.")
@click.option(
    "--samples", metavar="0,50,100", callback=_parse_sample_counts, help="Numbers of observations."
)
@click.option("--seeds", type=int, default=3, show_default=True, help="The number of seeds to run.")
@options.tol
@options.create_time_limit_option(300)
@options.preset
@options.settings
@options.workers
@options.scheduler
@options.out
@options.as_json
def compare(
    problem: str,
    methods: tuple[str, ...],
    settings: dict[str, str],
    scheduler: str | None,
    as_json: bool,
    **option_values: Any,
) -> None:
    """Solve one problem by several methods. The same command resumes."""
    names = [name.strip() for group in methods for name in group.split(",")]
    with connect_scheduler(scheduler) as (executor, _), isolate_user_code(problem):
        arguments = options.merge_settings(settings, option_values)
        comparison = pinncat.compare(
            problem, methods=names, executor=executor, progress=True, **arguments
        )
    if as_json:
        click.echo((comparison.folder / COMPARISON_MANIFEST).read_text(encoding="utf-8"), nl=False)
    else:
        click.echo(f"{comparison}\nSaved to {comparison.folder}")
    has_result = any(run["error"] is not None for run in comparison.runs)
    sys.exit(ExitStatus.SUCCESS if has_result else ExitStatus.NOT_CONVERGED)
