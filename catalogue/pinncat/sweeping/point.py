"""One run of a sweep: on a worker, and in the output directory."""

import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pinncat.batch.process_pool import WorkerCrash
from pinncat.errors import InputError
from pinncat.io.files import find_unused_path
from pinncat.io.identity import compute_digest
from pinncat.io.text_formats import normalize_json
from pinncat.results.loading import decode_run
from pinncat.results.result import Result
from pinncat.results.serialization import RunFiles, encode_run, read_run_files, write_run_files
from pinncat.solver.identity import discard_resume_state
from pinncat.solver.runner import run_job
from pinncat.specification.job import Job

FAILED_STATUS = "failed"  # of a point whose problem or worker raised an error
MAX_LABEL_LENGTH = 60  # in the name of a point's directory


@dataclass(frozen=True)
class PointRun:
    """`summary` is `Result.as_dict`; without a result, just a status and a message.

    Attributes:
        source: The result: itself, as files, or as its directory.
    """

    summary: dict[str, Any]
    source: Result | RunFiles | Path | None = None

    @classmethod
    def from_error(cls, error: BaseException) -> PointRun:
        is_explained = isinstance(error, InputError | WorkerCrash)
        message = str(error) if is_explained else f"{type(error).__name__}: {error}"
        return cls({"status": FAILED_STATUS, "message": message})

    def read_source(self) -> Result | RunFiles | None:
        """Return `source`, with a directory replaced by its files."""
        return read_run_files(self.source) if isinstance(self.source, Path) else self.source

    def load_result(self, job: Job) -> Result | None:
        return _decode_result(self.read_source(), job)


@dataclass(frozen=True)
class PointTask:
    """`run_job` documents `start` and `is_resumed`.

    Attributes:
        index: Of the point in the grid.
        is_remote: Whether it runs in another process, and so must return files.
        origin: The result of `describe_origin`, if the run will be stored.
        is_unedited: Whether the problem's file is unchanged since the resumed run was stored.
    """

    index: int
    job: Job
    start: Result | RunFiles | None
    is_remote: bool
    origin: dict[str, Any]
    is_resumed: bool
    is_unedited: bool


def run_point(task: PointTask) -> PointRun:
    """An error in the problem's code is the point's result."""
    try:
        result = _solve_point(task)
        source = encode_run(result, **task.origin) if task.is_remote else result
    except Exception as error:
        return PointRun.from_error(error)
    return PointRun(normalize_json(result.as_dict()), source)


def get_point_directory(directory: Path, point: Mapping[str, Any]) -> Path:
    point = dict(sorted(point.items()))
    label = re.sub(
        r"[^\w.=+-]", "_", ",".join(f"{k}={v}" for k, v in normalize_json(point).items())
    )
    return directory / "runs" / f"{label[:MAX_LABEL_LENGTH]}-{compute_digest(point)}"


def store_point(run: PointRun, directory: Path, origin: dict[str, Any]) -> PointRun:
    """Write a run that has a result, in place of any unfinished one."""
    if not isinstance(source := run.source, Result | dict):
        return run
    files = encode_run(source, **origin) if isinstance(source, Result) else source
    written = write_run_files(find_unused_path(directory), files)
    if written != directory:
        shutil.rmtree(directory)
        written.rename(directory)
    return run if isinstance(source, Result) else PointRun(run.summary, directory)


def _solve_point(task: PointTask) -> Result:
    """A start that does not suit the point, as with other outputs, is ignored."""
    if task.start is not None:
        with suppress(InputError):
            start = _decode_result(task.start, task.job)
            start = start if task.is_unedited or not start else discard_resume_state(start)
            return run_job(task.job, start=start, is_resumed=task.is_resumed)
    return run_job(task.job)


def _decode_result(source: Result | RunFiles | None, job: Job) -> Result | None:
    return decode_run(source, job) if isinstance(source, dict) else source
