"""The table, manifest, figure and report of a sweep."""

from pathlib import Path
from typing import Any

from pinncat.io.files import warn_on_failure, write_figure, write_text
from pinncat.io.manifest import FORMAT_VERSION, SWEEP_MANIFEST, describe_environment
from pinncat.io.text_formats import format_csv, format_json, normalize_json
from pinncat.results.html_report import REPORT_FILE, write_report
from pinncat.sweeping.point import get_point_directory
from pinncat.sweeping.summary import Sweep


def describe_sweep(sweep: Sweep) -> dict[str, Any]:
    """Return the manifest."""
    grid = sweep.grid
    run_directories = [
        get_point_directory(Path(), point).as_posix() if run.source else None
        for point, run in zip(grid.list_points(), sweep.runs, strict=True)
    ]
    return {
        "format": FORMAT_VERSION,
        "name": grid.job.definition.name,
        "description": grid.job.definition.description,
        "over": grid.over,
        "params": grid.fixed_params,
        "settings": grid.job.overrides,
        "command": grid.format_command(),
        "rows": normalize_json(sweep.rows),
        "runs": run_directories,
        "notes": sweep.notes,
        **describe_environment(),
        "table": sweep.format_rows(),
    }


def write_sweep(sweep: Sweep, directory: Path) -> None:
    """Write or replace the files. The runs are stored already."""
    rows = (manifest := describe_sweep(sweep))["rows"]
    write_text(directory / "sweep.csv", format_csv(list(rows[0]), (list(r.values()) for r in rows)))
    write_text(directory / SWEEP_MANIFEST, format_json(manifest))
    with warn_on_failure(path := directory / "sweep.png"):
        path.unlink(missing_ok=True)
        write_figure(path, sweep.plot())
    with warn_on_failure(directory / REPORT_FILE):
        write_report(directory)
