"""The files that docs/run-directory.md describes. None holds code or a pickle."""

import csv
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

import lagrange_ext as ext
from lagrange_ext.approximation.fields import CosineBasis
from lagrange_ext.initialization.resume_state import add_prefix
from pinncat.io.files import create_directory_atomically, warn_on_failure, write_figure, write_files
from pinncat.io.manifest import FORMAT_VERSION, RUN_MANIFEST, describe_environment
from pinncat.io.text_formats import format_csv, format_json
from pinncat.modeling.builder import (
    NetworkLayout,
    build_data,
    build_network,
    build_piecewise_network,
)
from pinncat.modeling.model import Model
from pinncat.results.data import FittedSeries, ResultData
from pinncat.results.fields import FieldEstimate
from pinncat.results.fit_plots import select_fit_plots
from pinncat.results.html_report import REPORT_FILE, write_report
from pinncat.results.plots import select_plots
from pinncat.results.summary import summarize_result
from pinncat.results.weights import (
    NETWORK_PREFIX,
    WEIGHTS_FILE,
    get_part_name,
    reproduces_check_values,
)
from pinncat.specification.problem import Problem
from pinncat.specification.settings import PIECEWISE, Settings

HISTORY_FILE = "history.csv"
SERIES_ARRAYS, FIELD_ARRAYS = FittedSeries._fields[1:], ("coefficients", "covariance")
PART_KINDS = "modes", "experiments"  # the fields of a result that hold other results
CHECK_POINT_COUNT = 16  # stored with their predictions, which a restored model must reproduce
RESUME_PREFIX = "resume."

type RunFiles = dict[str, bytes]  # by their paths in the run directory


def write_run(result: ResultData, directory: Path) -> Path:
    """Write `result` to the new or empty `directory`, and return that.

    The data are committed first, so that a failure in a figure or a report cannot discard them.
    """
    write_run_files(directory, encode_run(result))
    write_figures_and_report(result, directory)
    return directory


def write_run_files(directory: Path, files: RunFiles) -> Path:
    """Create the new or empty `directory` from the result of `encode_run`, and return it."""
    with create_directory_atomically(directory, RUN_MANIFEST) as staging_directory:
        write_files(staging_directory, files)
    return directory


def read_run_files(directory: Path) -> RunFiles:
    """The inverse of `write_run_files`."""
    paths = (
        p for name in (WEIGHTS_FILE, HISTORY_FILE, RUN_MANIFEST) for p in directory.rglob(name)
    )
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def encode_run(result: ResultData, **manifest_fields: Any) -> RunFiles:
    """Return the files that `load` reads. The manifest is the last."""
    files = {
        f"{name}/{path}": content
        for name, part in _list_parts(result).items()
        for path, content in encode_run(part).items()
    }
    weights = safetensors.torch.save(_collect_tensors(result))
    manifest = {
        "format": FORMAT_VERSION,
        "result": result.as_dict(),
        "summary": summarize_result(result),
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
        "series": [series.name for series in result.series],
        "history_rows": len(result.history),
        **describe_environment(),
        **manifest_fields,
    }
    return files | {
        WEIGHTS_FILE: weights,
        HISTORY_FILE: format_csv(ext.HistoryRecord._fields, result.history).encode(),
        RUN_MANIFEST: format_json(manifest).encode(),
    }


def write_figures_and_report(result: ResultData, directory: Path) -> None:
    """Add the figures and the reports to the data in `directory`. A failure is a warning."""
    _write_figures(result, directory)
    for run_directory in (directory, *(directory / name for name in _list_parts(result))):
        with warn_on_failure(run_directory / REPORT_FILE):
            write_report(run_directory)


def read_history(directory: Path, manifest: dict[str, Any]) -> list[ext.HistoryRecord]:
    """Read the history file. Raises `ValueError` unless its length is that in `manifest`."""
    _, *rows = csv.reader((directory / HISTORY_FILE).read_text(encoding="utf-8").splitlines())
    if len(rows) != manifest["history_rows"]:
        raise ValueError(f"{HISTORY_FILE} has {len(rows)} rows, not {manifest['history_rows']}")
    return [
        ext.HistoryRecord(int(step), float(seconds), float(loss), float(error) if error else None)
        for step, seconds, loss, error in rows
    ]


def restore_series(manifest: dict[str, Any], arrays: dict[str, np.ndarray]) -> list[FittedSeries]:
    return [
        FittedSeries(name, **_get_arrays(arrays, f"series.{index}", SERIES_ARRAYS))
        for index, name in enumerate(manifest.get("series", ()))
    ]


def restore_fields(
    stored: dict[str, Any], arrays: dict[str, np.ndarray]
) -> dict[str, FieldEstimate]:
    return {
        name: FieldEstimate(
            **values | {"basis": CosineBasis(**values["basis"])},
            **_get_arrays(arrays, f"field.{name}", FIELD_ARRAYS),
        )
        for name, values in stored.get("unknown_fields", {}).items()
    }


def restore_resume_state(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {
        key.removeprefix(RESUME_PREFIX): array
        for key, array in arrays.items()
        if key.startswith(RESUME_PREFIX)
    }


def restore_model(
    architecture: str, layout: NetworkLayout, problem: Problem | None, arrays: dict[str, np.ndarray]
) -> Model:
    """Rebuild the model, and assign the stored values to the unknowns of `problem`.

    Raises `ValueError` unless the model reproduces the stored predictions.
    """
    network = (  # resized by `load_state_dict`
        build_piecewise_network(layout, problem)
        if architecture == PIECEWISE
        else build_network(layout, problem, hidden_sizes=[1])
    )
    network.load_state_dict(
        {
            key.removeprefix(NETWORK_PREFIX): torch.tensor(value)
            for key, value in arrays.items()
            if key.startswith(NETWORK_PREFIX)
        }
    )
    for name, unknown in problem.variables.items() if problem else ():
        if f"unknown.{name}" in arrays:
            unknown.variable.data.copy_(torch.tensor(arrays[f"unknown.{name}"]))
    model = Model(problem and build_data(problem, Settings(), []), network)
    if not reproduces_check_values(model.predict, arrays):
        raise ValueError("the network does not reproduce its stored predictions")
    return model


def _get_arrays(arrays: dict[str, np.ndarray], prefix: str, keys: Sequence[str]) -> dict[str, Any]:
    """By key; None for one that is not stored."""
    return {k: arrays[name] if (name := f"{prefix}.{k}") in arrays else None for k in keys}


def _list_parts(result: ResultData) -> dict[str, ResultData]:
    return {
        get_part_name(kind, index): part
        for kind in PART_KINDS
        for index, part in enumerate(getattr(result, kind))
    }


def _write_figures(result: ResultData, directory: Path) -> None:
    with warn_on_failure(f"A figure in {directory}"):
        for name, plot in (select_plots(result) | select_fit_plots(result)).items():
            with warn_on_failure(path := directory / f"{name}.png"):
                write_figure(path, plot(result))


def _collect_tensors(result: ResultData) -> dict[str, Tensor]:
    """Return the weights, the unknowns, the observations, and the check points."""
    tensors = {
        NETWORK_PREFIX + name: value for name, value in result.model.net.state_dict().items()
    }
    for name, unknown in result.problem.variables.items() if result.problem else ():
        tensors[f"unknown.{name}"] = unknown.variable.detach()
    arrays = {
        f"series.{index}.{key}": getattr(series, key)
        for index, series in enumerate(result.series)
        for key in SERIES_ARRAYS
    } | {
        f"field.{name}.{key}": getattr(field, key)
        for name, field in result.unknown_fields.items()
        for key in FIELD_ARRAYS
    }
    arrays |= add_prefix(RESUME_PREFIX, result.resume_state)
    tensors |= {key: torch.tensor(array) for key, array in arrays.items() if array is not None}
    lower, upper = result.layout.lower, result.solved_upper
    points = np.random.default_rng(0).uniform(lower, upper, (CHECK_POINT_COUNT, len(lower)))
    tensors["check.points"] = torch.from_numpy(points)
    tensors["check.values"] = torch.from_numpy(result.model.predict(points))
    return {name: tensor.cpu().clone().contiguous() for name, tensor in tensors.items()}
