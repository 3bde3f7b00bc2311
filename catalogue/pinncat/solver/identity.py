"""What a stored run must match to be resumed."""

import hashlib
import inspect
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import lagrange_ext as ext
from pinncat.errors import InputError
from pinncat.io.identity import check_identity
from pinncat.modeling.observations import create_observations
from pinncat.results.result import Result
from pinncat.solver.preparation import split_job, translate_problem_errors
from pinncat.specification.fingerprint import compute_fingerprint
from pinncat.specification.job import Job
from pinncat.specification.settings import LIMIT_SETTINGS
from pinncat.specification.user_modules import list_user_modules
from pinncat.version import __version__

FINGERPRINT_DENSITY = 20


def describe_origin(job: Job) -> dict[str, Any]:
    """Return the fields `identity` and `source` of a run's manifest."""
    text, settings = __version__, sorted(job.overrides.items())
    with suppress(OSError, TypeError):
        text += "".join(inspect.findsource(function := job.definition.function)[0])
        modules = [] if job.definition.is_entry else list_user_modules(function)
        text += "".join(sorted(Path(str(m.__file__)).read_bytes().hex() for m in modules))
    with translate_problem_errors(), ext.use_float64(job.device), ext.use_seed(0):
        identity = {
            "problem": job.definition.name,
            "parameters": dict(job.params),
            "code": None
            if job.definition.is_entry
            else compute_fingerprint(job.build(), FINGERPRINT_DENSITY),
            "observations": None if job.observations is None else _hash_observations(job),
            "preset": job.preset,
            "settings": {k: v for k, v in settings if k not in ("tol", *LIMIT_SETTINGS)},
        }
    return {"identity": identity, "source": hashlib.sha256(text.encode()).hexdigest()}


def check_origin(directory: Path, manifest: dict[str, Any], origin: dict[str, Any]) -> bool:
    """Raise `InputError` unless the identities match. Returns whether the sources do too."""
    if "identity" not in manifest:
        raise InputError(
            f"{directory} was saved without checkpoints, so it cannot be resumed. Begin from it by "
            "--start, with a new --out."
        )
    check_identity(str(directory), manifest["identity"], origin["identity"])
    return manifest.get("source") == origin["source"]


def discard_resume_state(result: Result) -> Result:
    """Also discard the estimate and the status "converged", so that `result` is just a warm start.

    For an edited source: a fingerprint misses derived quantities and some narrow changes.
    """
    modes = list(map(discard_resume_state, result.modes))
    status = ext.Status.INTERRUPTED if result.status == ext.Status.CONVERGED else result.status
    return replace(result, status=status, error_estimate=None, resume_state={}, modes=modes)


def _hash_observations(job: Job) -> str:
    """Of the values as they were read, so the file may be renamed or saved again."""
    problem, digest = job.build(), hashlib.sha256()
    for part in split_job(job, problem):
        for name, series in create_observations(part.observations, problem).items():
            digest.update(f"{part.label} {name}".encode())
            for array in (series.points, series.values, series.sigma):
                digest.update(np.array(() if array is None else array.tolist()).tobytes())
    return digest.hexdigest()
