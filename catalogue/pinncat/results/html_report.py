"""A self-contained HTML page of a run, a sweep or a comparison, made from its directory alone."""

from base64 import b64encode
from pathlib import Path
from typing import Any

import jinja2

from pinncat.io.files import write_text
from pinncat.io.manifest import (
    COMPARISON_MANIFEST,
    RUN_MANIFEST,
    SWEEP_MANIFEST,
    read_manifest,
    report_corruption,
)
from pinncat.specification.settings import MLP

REPORT_FILE = "report.html"
CORRELATION_LABEL = "correlations of"  # begins a row of the summary that the page has a table for
BATCH_KINDS = {COMPARISON_MANIFEST: "comparison", SWEEP_MANIFEST: "sweep"}
FIGURE_NAMES = (
    "sweep",
    "fit",
    "residuals",
    "fields",
    "correlations",
    "solution",
    "error",
    "error-time",
    "error-observations",
    "snapshots",
    "cells",
    "loss",
)


def write_report(directory: Path) -> Path:
    """Write the page into `directory`, with the figures that it holds, and return its path."""
    filename = next((n for n in BATCH_KINDS if (directory / n).exists()), RUN_MANIFEST)
    manifest, kind = read_manifest(directory, filename), BATCH_KINDS.get(filename)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("pinncat.results"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    with report_corruption(directory):
        context = _get_batch_context(manifest, kind) if kind else _get_run_context(manifest)
        context["settings"] |= {key: manifest[key] for key in ("versions", "hardware")}
        paths = [directory / f"{name}.png" for name in FIGURE_NAMES]
        figures = [(p.stem, b64encode(p.read_bytes()).decode()) for p in paths if p.exists()]
        page = templates.get_template("report.html").render(**context, figures=figures)
    write_text(directory / REPORT_FILE, page)
    return directory / REPORT_FILE


def _get_run_context(manifest: dict[str, Any]) -> dict[str, Any]:
    result, rows = manifest["result"], manifest["summary"]
    if manifest["format"] == 1:
        rows = [*rows[:2], ("architecture", MLP), *rows[2:]]
    return {key: result[key] for key in ("name", "description", "command")} | {
        "kind": "run",
        "header": None,
        "rows": [row for row in rows if not row[0].startswith(CORRELATION_LABEL)],
        "correlations": {
            name: {name: 1.0} | unknown["correlations"]
            for name, unknown in result["unknowns"].items()
            if unknown["correlations"]
        },
        "notes": [],
        "settings": {"parameters": result["params"], "settings": result["settings"]},
    }


def _get_batch_context(manifest: dict[str, Any], kind: str) -> dict[str, Any]:
    header, *rows = manifest["table"]
    settings = manifest["methods"] if kind == "comparison" else {"settings": manifest["settings"]}
    return {key: manifest[key] for key in ("name", "description", "command", "notes")} | {
        "kind": kind,
        "header": header,
        "correlations": {},
        "rows": rows,
        "settings": {"parameters": manifest["params"], **settings},
    }
