"""`pinncat export`."""

from pathlib import Path

import click

from pinncat.cli import options
from pinncat.cli.streams import isolate_user_code
lazy from pinncat.results.loading import load
lazy from pinncat.results.summary import list_caveats


@click.command()
@options.directory
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--problem", help="The run's problem, if it has aids or a geometry of its own class.")
@click.option("--points", type=int, help="The number of grid points on each spatial axis.")
@click.option("--times", type=int, help="The number of equally spaced times.  [default: 21]")
@click.option("--overwrite", is_flag=True, help="Replace files that exist.")
def export(
    directory: Path,
    file: Path,
    problem: str | None,
    points: int | None,
    times: int | None,
    overwrite: bool,
) -> None:
    """Write a saved solution on a grid, for ParaView, xarray or a spreadsheet.

    FILE ends in .vtu, .nc or .csv. With time, .vtu gives a file for each time and a .pvd index.
    """
    with isolate_user_code(problem):
        result = load(directory, problem)
        path = result.export(file, points=points, times=times, overwrite=overwrite)
    for label, text in list_caveats(result):
        click.echo(f"{label}: {text}", err=True)
    click.echo(f"Wrote {path}")
