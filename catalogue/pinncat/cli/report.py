"""`pinncat report`."""

from pathlib import Path

import click

from pinncat.cli import options
lazy from pinncat.results.html_report import write_report


@click.command()
@options.directory
def report(directory: Path) -> None:
    """Write one HTML page of a run, a sweep or a comparison, and print its path."""
    click.echo(write_report(directory))
