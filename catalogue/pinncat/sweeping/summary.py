"""The result of a sweep, and its table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from lagrange_ext import Status
from pinncat.io.table_format import format_html_table, format_text_table
from pinncat.results.result import Result
from pinncat.results.summary import format_value
from pinncat.specification.measurements import format_params
from pinncat.sweeping.grid import Grid
from pinncat.sweeping.plots import plot_sweep
from pinncat.sweeping.point import PointRun

RUN_COLUMNS = "status", "architecture", "error_estimate", "seconds"
ESTIMATE_SUFFIX, STDERR_SUFFIX = "_error_estimate", "_stderr"


@dataclass(frozen=True, repr=False)
class Sweep:
    """`runs`, `rows` and `results` are in the order of the grid's points.

    Attributes:
        folder: The output directory, if there is one.
    """

    grid: Grid
    runs: Sequence[PointRun]
    folder: Path | None

    @cached_property
    def results(self) -> list[Result | None]:
        """None for a point that failed or was skipped."""
        pairs = zip(self.grid.list_points(), self.runs, strict=True)
        return [
            run.load_result(self.grid.create_job(p)) if run.source else None for p, run in pairs
        ]

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        """They have the same keys. One that a parameter has taken gets the prefix "result_"."""
        rows = []
        for point, run in zip(self.grid.list_points(), self.runs, strict=True):
            cells = {name: run.summary.get(name) for name in RUN_COLUMNS}
            for name, value, estimate, stderr in _iterate_quantities(run.summary):
                name = self._get_quantity_key(name)
                cells |= {name: value, name + ESTIMATE_SUFFIX: estimate}
                cells |= {} if stderr is None else {name + STDERR_SUFFIX: stderr}
            rows.append(point | {self._get_key(name): value for name, value in cells.items()})
        keys, message = dict.fromkeys(key for row in rows for key in row), self._get_key("message")
        return [
            keys | row | {message: run.summary["message"]}
            for row, run in zip(rows, self.runs, strict=True)
        ]

    @cached_property
    def quantities(self) -> list[str]:
        """The keys of the unknowns and the derived quantities in `rows`."""
        names = (item[0] for run in self.runs for item in _iterate_quantities(run.summary))
        return list(map(self._get_quantity_key, dict.fromkeys(names)))

    @property
    def notes(self) -> list[str]:
        """Why each point that did not converge ended, and the runs' notes, each text once."""
        pairs = zip(self.grid.list_points(), self.runs, strict=True)
        messages: dict[str, list[str]] = {}
        for point, run in pairs:
            is_converged = run.summary["status"] == Status.CONVERGED
            reasons = [] if is_converged else [run.summary["message"]]
            for text in reasons + run.summary.get("notes", []):
                messages.setdefault(text, []).append(format_params(point))
        return [
            f"For {labels[0]}{f' and {len(labels) - 1} more' * (len(labels) > 1)}: {text}"
            for text, labels in messages.items()
        ]

    def plot(self, x: str | None = None, y: str | Sequence[str] | None = None) -> Figure:
        """Plot keys of `rows`. By default: each quantity, against the longest swept parameter."""
        default = [*self.quantities, self._get_key("error_estimate")]
        names = [y] if isinstance(y, str) else y or default
        statuses = [run.summary["status"] for run in self.runs]
        return plot_sweep(self.grid, self.rows, statuses, x, names)

    def format_rows(self) -> list[list[str]]:
        """The table as text, with a header. A value has the digits that its estimate supports."""
        table = [[*self.grid.over, "status", "estimated error", *self.quantities, "seconds"]]
        for row, run in zip(self.rows, self.runs, strict=True):
            estimate, seconds = map(run.summary.get, ("error_estimate", "seconds"))
            table.append(
                [
                    *(_format_parameter(row[name]) for name in self.grid.over),
                    run.summary["status"],
                    "" if estimate is None else f"{estimate:.1e}",
                    *(_format_quantity(row, name) for name in self.quantities),
                    "" if seconds is None else f"{seconds:.2f}",
                ]
            )
        return table

    def _get_key(self, name: str) -> str:
        return f"result_{name}" if name in self.grid.over else name

    def _get_quantity_key(self, name: str) -> str:
        return f"result_{name}" if name in (*RUN_COLUMNS, "message") else self._get_key(name)

    def __repr__(self) -> str:
        return format_text_table(self.format_rows(), self.notes)

    def _repr_html_(self) -> str:
        return format_html_table(self.format_rows(), self.notes)


def _iterate_quantities(summary: dict[str, Any]) -> Iterator[tuple[str, Any, Any, Any]]:
    """The name, value, error estimate and standard error of each unknown and derived quantity."""
    for number, mode in enumerate(summary.get("modes") or [summary], 1):
        suffix = f"_mode_{number}" if number > 1 else ""
        for name, unknown in mode.get("unknowns", {}).items():
            yield name + suffix, unknown["value"], mode["error_estimate"], unknown["stderr"]
        for name, value in mode.get("derived", {}).items():
            estimate, stderr = mode["derived_error_estimates"], mode["derived_stderr"]
            yield name + suffix, value, estimate.get(name), stderr.get(name)


def _format_parameter(value: object) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def _format_quantity(row: dict[str, Any], name: str) -> str:
    if row[name] is None:
        return ""
    text = format_value(row[name], row[name + ESTIMATE_SUFFIX])
    stderr = row.get(name + STDERR_SUFFIX)
    return text if stderr is None else f"{text} ± {stderr:.2g}"
