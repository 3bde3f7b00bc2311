"""`pinncat predict`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import numpy as np

from pinncat.cli import options
from pinncat.cli.streams import isolate_user_code
from pinncat.errors import InputError, create_name_error
from pinncat.io.manifest import RUN_MANIFEST, read_manifest, report_corruption
from pinncat.io.text_formats import write_csv
from pinncat.specification.measurements import format_params
from pinncat.specification.parameters import parse_literal
from pinncat.specification.settings import MLP
from pinncat.tables.reader import Table, describe_table, read_table
lazy from pinncat.results.loading import load
lazy from pinncat.results.result import Result
lazy from pinncat.results.stored_solution import StoredSolution, load_solution

EXPERIMENT_LABEL = "solution for"
# Those of `list_caveats`, whose lines the manifest holds.
CAVEAT_LABELS = {
    EXPERIMENT_LABEL,
    "scored region",
    "solved part",
    "observations",
    "measurements",
    "note",
}


@click.command()
@options.directory
@click.argument("points_file", metavar="POINTS.csv")
@click.option("--problem", help="The run's problem, if it has aids and is not an entry.")
@click.option("--band", is_flag=True, help="Add the standard error due to the observations.")
@click.option("--field", metavar="NAME", help="Print this unknown field, and not the solution.")
def predict(
    directory: Path, points_file: str, problem: str | None, band: bool, field: str | None
) -> None:
    """Print, as CSV, a saved solution at the points of a table.

    The table has a column named for each coordinate; a column named for the parameter of a fit's
    experiments selects one for each row. BOOK.xlsx:SHEET names a sheet.
    """
    manifest = read_manifest(directory, RUN_MANIFEST)
    with report_corruption(directory):
        stored = manifest["result"]
        coords, outputs = (list(stored["layout"][key]) for key in ("coords", "outputs"))
        fields = {name: list(f["coords"]) for name, f in stored.get("unknown_fields", {}).items()}
        params = {name: stored["params"][name] for name in stored.get("experiment_params", ())}
        layout, summary = stored["layout"], [(label, text) for label, text in manifest["summary"]]
    if field is not None:
        if field not in fields:
            raise create_name_error("unknown field", field, fields)
        coords, outputs, params = fields[field], [field], {}
    text_names = [name for name, value in params.items() if isinstance(value, str | bool)]
    table = read_table(points_file, coords, list(params), reserved=outputs, text_names=text_names)
    points = np.column_stack([table.columns[name] for name in coords])
    keys = [name for name in params if name in table.columns]
    values = np.empty((len(points), len(outputs) * (1 + band)))

    with isolate_user_code(problem):
        solution = None if problem or field else load_solution(directory, band)
        result = solution or load(directory, problem)
        for part, mask in _select_experiments(result, table, keys):
            source = part.unknown_fields[field] if field else part
            if (is_outside := source.is_outside(points[mask])).any():
                bounds = zip(*(layout[key] for key in ("coords", "lower", "upper")), strict=True)
                ranges = ", ".join(f"{name} from {low:g} to {high:g}" for name, low, high in bounds)
                raise InputError(
                    f"{points_file}, row {table.rows[mask][is_outside][0]} lies outside the domain "
                    f"({ranges}). Remove it, or check its units."
                )
            methods = [source.predict, *[source.band] * band]
            values[mask] = np.hstack([method(points[mask]) for method in methods])
    lines = [("architecture", dict(summary).get("architecture", MLP))]
    lines += describe_table(table.create_report([*coords, *keys]))
    labels = CAVEAT_LABELS - ({EXPERIMENT_LABEL} if len(keys) == len(params) else set())
    for label, text in lines + [(label, text) for label, text in summary if label in labels]:
        click.echo(f"{label}: {text}", err=True)
    header = [*keys, *coords, *outputs, *(f"{name}_stderr" for name in outputs if band)]
    write_csv(sys.stdout, header, np.column_stack([*map(table.columns.get, keys), points, values]))


def _select_experiments(
    result: Result | StoredSolution, table: Table, keys: list[str]
) -> Iterator[tuple[Any, np.ndarray]]:
    """Yield each solution with the mask of its rows, by the columns of the parameters `keys`."""
    is_pending = np.ones(len(table.rows), bool)
    columns = {
        key: np.array(list(map(parse_literal, table.columns[key])), object)
        if table.columns[key].dtype == object
        else table.columns[key]
        for key in keys
    }
    parts: list[Any] = [result, *result.experiments]
    for part in parts:
        mask = is_pending.copy()
        for key, column in columns.items():
            mask &= column == (parse_literal(v) if isinstance(v := part.params[key], str) else v)
        is_pending &= ~mask
        if mask.any():
            yield part, mask
    if is_pending.any():
        row = is_pending.argmax()
        raise InputError(
            f"{table.source_name}, row {table.rows[row]}: the run has no solution for "
            f"{format_params({key: table.columns[key][row] for key in keys})}. Use the values of "
            "an experiment, or run the fit with --set for these."
        )
