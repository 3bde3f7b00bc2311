"""The versioned JSON file that describes the directory of a run or of a batch of runs."""

import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any
lazy from importlib.metadata import version

from pinncat.errors import InputError
from pinncat.io.text_formats import read_json
from pinncat.version import __version__

FORMAT_VERSION = 5
RUN_MANIFEST, COMPARISON_MANIFEST, STUDY_MANIFEST = "run.json", "comparison.json", "study.json"
SWEEP_MANIFEST = "sweep.json"
CHECKPOINT_PREFIX = "checkpoint-"


def read_manifest(directory: Path, filename: str) -> dict[str, Any]:
    """Read a manifest. Raises `InputError` if it is missing, corrupt or of a newer format."""
    if not directory.is_dir():
        raise InputError(f"There is no directory {directory}.")
    if not (directory / filename).is_file():
        raise InputError(f"{directory} has no {filename}. Name a directory that pinncat wrote.")
    with report_corruption(directory):
        manifest = read_json(directory / filename)
        is_newer = manifest["format"] > FORMAT_VERSION
    if is_newer:
        raise InputError(
            f"{directory} has format {manifest['format']}, newer than format {FORMAT_VERSION}, "
            "which this pinncat reads. Upgrade pinncat."
        )
    return manifest


def get_data_directory(directory: Path, manifest: dict[str, Any]) -> Path:
    """Return the directory of a run's weights: its own or, until it has ended, a checkpoint's."""
    number = manifest.get("checkpoint")
    return directory if number is None else directory / f"{CHECKPOINT_PREFIX}{number:d}"


@cache
def describe_environment() -> dict[str, Any]:
    """Return the `versions` and `hardware` fields of a manifest."""
    libraries = {name: version(name) for name in ("deepxde", "torch", "numpy", "scipy")}
    return {
        "versions": {"pinncat": __version__, "python": platform.python_version()} | libraries,
        "hardware": {
            "system": platform.system(),
            "cpu": platform.machine(),
            "cores": os.cpu_count(),
        },
    }


@contextmanager
def report_corruption(directory: Path, uses_problem: bool = False) -> Iterator[None]:
    """Raise `InputError` for any failure to interpret the content of `directory`.

    `uses_problem` says that the block uses a problem function, which may be the cause instead.
    """
    try:
        yield
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RuntimeError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
        alternative = ", or was made by another problem" if uses_problem else ""
        raise InputError(
            f"{directory} is corrupt{alternative}: {' '.join(cause.split())}. "
            "Restore it, or run again."
        ) from None
