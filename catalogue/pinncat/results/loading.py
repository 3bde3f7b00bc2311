"""From a run directory to a `Result`. Loading never runs code that the directory names."""

import tempfile
from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import lagrange_ext as ext
from lagrange_ext.geometry.records import record_geometry
from pinncat.errors import InputError
from pinncat.io.files import write_files
from pinncat.io.manifest import RUN_MANIFEST, get_data_directory, read_manifest, report_corruption
from pinncat.io.text_formats import format_json
from pinncat.modeling.builder import NetworkLayout
from pinncat.results.data import UnknownEstimate
from pinncat.results.result import Result
from pinncat.results.serialization import (
    PART_KINDS,
    RunFiles,
    read_history,
    restore_fields,
    restore_model,
    restore_resume_state,
    restore_series,
)
from pinncat.results.weights import AIDS_IN_NETWORK, get_part_name, read_arrays
from pinncat.specification.job import Job, create_job
from pinncat.specification.loader import ProblemSource, load_definition, load_entry
from pinncat.specification.parameters import inspect_parameters
from pinncat.specification.problem import Problem
from pinncat.specification.settings import MLP


def load(
    folder: str | Path,
    problem: ProblemSource | None = None,
    params: Mapping[str, Any] | None = None,
) -> Result:
    """Open a saved run.

    Args:
        folder: A directory that `pinncat run` or `Result.save` wrote.
        problem: The run's problem, as `solve` takes it. It is required only for a problem outside
            the catalogue that has features or a hard constraint.
        params: The parameters that JSON cannot hold, such as functions.

    Raises:
        InputError: If the directory is corrupt, has a newer format, or is of another problem.
    """
    directory = Path(folder)
    manifest = read_manifest(directory, RUN_MANIFEST)
    with ext.use_float64(), ext.use_seed(0):
        with report_corruption(directory):
            stored = manifest["result"]
            layout = NetworkLayout(**stored["layout"])
            name, stored_params = stored["name"], dict(stored["params"])
            data_directory = get_data_directory(directory, manifest)
            arrays = read_arrays(data_directory, manifest)
            history = read_history(data_directory, manifest)
            if problem is None and stored["is_entry"]:
                problem = load_entry(name).function
        instance = (
            None if problem is None else _rebuild_problem(problem, stored_params, params or {})
        )
        if instance and stored["is_entry"] and list(instance.outputs) != list(layout.outputs):
            # The entry has been rewritten since; the run opens as one of a user's problem does.
            stored["geometry_records"], instance = record_geometry(instance.geometry), None
        _check_aids(directory, layout, instance)
        with report_corruption(directory, uses_problem=instance is not None):
            model = restore_model(stored.get("architecture", MLP), layout, instance, arrays)
            converted = {
                "status": ext.Status(stored["status"]),
                "layout": layout,
                "unknowns": {k: UnknownEstimate(**v) for k, v in stored["unknowns"].items()},
                "interfaces": [ext.Interface(**found) for found in stored.get("interfaces", ())],
                "unknown_fields": restore_fields(stored, arrays),
                "series": restore_series(manifest, arrays),
                "resume_state": restore_resume_state(arrays),
            }
            for kind in PART_KINDS:
                names = (get_part_name(kind, index) for index in range(len(stored.get(kind, ()))))
                converted[kind] = [load(data_directory / name, problem, params) for name in names]
            return Result(**stored | converted, history=history, model=model, problem=instance)


def load_for_job(directory: Path, job: Job) -> Result:
    """Open a run; with the problem function of `job`, if the run has its name."""
    manifest = read_manifest(directory, RUN_MANIFEST)
    with report_corruption(directory):
        name = manifest["result"]["name"]
    if name != job.definition.name:
        return load(directory)
    objects = {k: v for k, v in job.params.items() if not isinstance(v, Real | str | None)}
    return load(directory, job.definition.function, objects)


def decode_run(files: RunFiles, job: Job) -> Result:
    """The inverse of `encode_run`, for a run of the problem function of `job`."""
    with tempfile.TemporaryDirectory() as name:
        write_files(Path(name), files)
        return load_for_job(Path(name), job)


def _rebuild_problem(
    source: ProblemSource, stored_params: dict[str, Any], params: Mapping[str, Any]
) -> Problem:
    """A parameter stored at its default keeps the default object, which JSON may not represent."""
    function = load_definition(source).function
    defaults = {name: format_json(p.default) for name, p in inspect_parameters(function).items()}
    changed = {k: v for k, v in stored_params.items() if format_json(v) != defaults.get(k)}
    return create_job(function, changed | dict(params)).build()


def _check_aids(directory: Path, layout: NetworkLayout, problem: Problem | None) -> None:
    missing = AIDS_IN_NETWORK.intersection(layout.aids) - set(problem.aids if problem else ())
    if missing:
        raise InputError(
            f"The run in {directory} needs its problem's {' and '.join(sorted(missing))}. Pass "
            "that problem: --problem FILE.py, or pinncat.load(folder, problem)."
        )
