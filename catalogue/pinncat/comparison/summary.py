"""The result of a comparison: its runs, and their statistics over seeds."""

import math
from collections import Counter
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from statistics import median
from typing import Any

import lagrange_ext as ext
from pinncat.io.table_format import format_html_table, format_text_table

HEADER = ("method", "samples", "error", "range", "seconds", "to stock's error", "weights", "status")
TARGET_ERROR_FACTOR = 1.1  # an error within this factor of a target counts as reaching it

type RunRecord = dict[str, Any]  # as `ComparisonCase.create_record` returns it


class CaseStatus(StrEnum):
    """The statuses of a comparison's run, besides those of `lagrange_ext.Status`."""

    FAILED = "failed"  # it raised an exception, or its worker crashed


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` returns.

    Attributes:
        rows: For each method and sample count, the statistics over seeds.
        runs: For each run, its status, its errors and its `trace` of the error against time.
        notes: Qualifications of the table.
        folder: The output directory.
    """

    rows: list[dict[str, Any]]
    runs: list[RunRecord]
    notes: list[str]
    folder: Path

    def format_rows(self) -> list[tuple[str, ...]]:
        """Return the cells of the printed table, header first."""
        return [HEADER, *map(_format_row, self.rows)]

    def __repr__(self) -> str:
        return format_text_table(self.format_rows(), self.notes)

    def _repr_html_(self) -> str:
        return format_html_table(self.format_rows(), self.notes)


def group_runs(runs: list[RunRecord]) -> dict[tuple[str, int], list[RunRecord]]:
    """Group `runs` by method and sample count."""
    groups: dict[tuple[str, int], list[RunRecord]] = {}
    for run in runs:
        groups.setdefault((run["method"], run["samples"]), []).append(run)
    return groups


def summarize_runs(runs: list[RunRecord]) -> list[dict[str, Any]]:
    """Return a row for each method and sample count: medians over the seeds that gave a result."""
    baseline_errors = {run["seed"]: run["error"] for run in runs if run["method"] == "stock"}
    rows = []
    for (method, sample_count), group in group_runs(runs).items():
        scored = [run for run in group if run["error"] is not None]
        errors = [run["error"] for run in scored]
        seconds_to_baseline = [
            find_time_to_error(run, baseline_errors[run["seed"]])
            for run in scored
            if baseline_errors.get(run["seed"])
        ]
        failures = [
            run for run in group if run["status"] in (CaseStatus.FAILED, ext.Status.DIVERGED)
        ]
        messages = {run["message"] for run in failures}
        if any(run.get("solved_end") is not None for run in group):  # absent in format 1
            messages.add("A run that was cut short is scored on its solved part only.")
        row = {
            "method": method,
            "samples": sample_count,
            "seeds": len(group),
            "error": _compute_median(errors),
            "error_min": min(errors, default=None),
            "error_max": max(errors, default=None),
            "seconds": _compute_median([run["seconds"] for run in scored]),
            "seconds_to_stock_error": _compute_median(seconds_to_baseline),
            "weights": _compute_median([run["weights"] for run in scored]),
            "status": _format_statuses(group),
            "message": " ".join(sorted(messages)),
        }
        rows.append(row)
    return rows


def find_time_to_error(run: RunRecord, target_error: float) -> float:
    """Return the seconds after which `run` first reached `target_error`, or infinity."""
    times = (seconds for seconds, error in run["trace"] if reaches_target(error, target_error))
    return next(times, math.inf)


def reaches_target(error: float | None, target_error: float) -> bool:
    """Test whether `error` is at most 10% above `target_error`."""
    return error is not None and error <= TARGET_ERROR_FACTOR * target_error


def _compute_median(values: list[float]) -> float | None:
    return median(values) if values else None


def _format_statuses(runs: list[RunRecord]) -> str:
    counts = Counter(run["status"] for run in runs)
    return ", ".join(
        status if len(counts) == 1 else f"{n} {status}" for status, n in counts.items()
    )


def _format_row(row: dict[str, Any]) -> tuple[str, ...]:
    def format_cell(key: str, format_spec: str) -> str:
        if row[key] is None:
            return "-"
        return "never" if row[key] == math.inf else format(row[key], format_spec)

    error_range = f"{format_cell('error_min', '.1e')} to {format_cell('error_max', '.1e')}"
    return (
        row["method"],
        str(row["samples"]),
        format_cell("error", ".1e"),
        error_range if row["seeds"] > 1 and row["error"] is not None else "-",
        format_cell("seconds", ".1f"),
        format_cell("seconds_to_stock_error", ".2f"),
        format_cell("weights", ".0f"),
        f"{row['status']}: {row['message']}" if row["message"] else row["status"],
    )
