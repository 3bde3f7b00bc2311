"""`pinncat check`."""

from dataclasses import asdict
from pathlib import Path

import click

import pinncat
from pinncat.cli import options
from pinncat.cli.streams import isolate_user_code
from pinncat.errors import InputError
from pinncat.io.files import create_directory_atomically, find_unused_path, get_default_directory
from pinncat.io.text_formats import format_json

FIGURE_FILE = "conditions.png"


@click.command()
@options.problem
@options.params
@options.observations
@options.architecture
@options.settings
@options.out
@options.as_json
def check(
    problem: str,
    params: dict[str, str],
    observations: str | None,
    architecture: str | None,
    settings: dict[str, str],
    out: Path | None,
    as_json: bool,
) -> None:
    """Detect the errors that need no training, and plot where each condition holds."""
    with isolate_user_code(problem):
        result = pinncat.check(
            problem,
            params,
            observations=observations,
            **options.merge_settings(settings, {"architecture": architecture}),
        )
    directory = out or find_unused_path(get_default_directory(f"check-{result.name}"))
    with create_directory_atomically(directory, FIGURE_FILE) as staging_directory:
        result.plot().savefig(staging_directory / FIGURE_FILE)
    if as_json:
        interfaces = [asdict(interface) for interface in result.interfaces]
        document = {"ok": result.ok, "fault": result.fault, "notes": result.notes}
        details = {"interfaces": interfaces, "figure": directory / FIGURE_FILE}
        click.echo(format_json(document | details), nl=False)
    else:
        if result.ok:
            click.echo(result)
        click.echo(f"The conditions are drawn in {directory / FIGURE_FILE}")
    if result.fault:
        raise InputError(result.fault)
