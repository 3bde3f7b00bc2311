"""The output directory of a run in progress: its checkpoints, and then its result.

The manifest names the checkpoint that holds the data. It is replaced last and atomically, so the
directory opens at every moment.
"""

import json
import math
import shutil
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

import lagrange_ext as ext
from lagrange_ext.runtime.signals import defer_interrupts, ignore_interrupts
from pinncat.errors import InputError
from pinncat.io.files import (
    TEMPORARY_PREFIX,
    check_output_directory,
    find_unused_path,
    write_files,
)
from pinncat.io.manifest import CHECKPOINT_PREFIX, RUN_MANIFEST, read_manifest
from pinncat.io.text_formats import format_json
from pinncat.results.html_report import FIGURE_NAMES, REPORT_FILE
from pinncat.results.loading import load_for_job
from pinncat.results.result import Result
from pinncat.results.serialization import (
    RunFiles,
    encode_run,
    write_figures_and_report,
    write_run_files,
)
from pinncat.solver.identity import (
    check_origin,
    describe_origin,
    discard_resume_state,
)
from pinncat.solver.runner import Observer, run_job
from pinncat.solver.warm_start import is_finished
from pinncat.specification.job import Job

LOCK_FILE = ".lock"
COST_RATIO = 100  # of the interval between two checkpoints to the time that one takes
MIN_INTERVAL, MAX_INTERVAL = 2.0, 20.0  # seconds
PRESENTATION_FILES = REPORT_FILE, *(f"{name}.png" for name in FIGURE_NAMES)


class RunDirectory:
    """A context manager. Nothing is created before the first checkpoint.

    Args:
        resume: Whether to resume from the run in `path`, if there is one.
        is_explicit: Whether the caller has named `path`, and must be warned if another is used.
    """

    def __init__(self, path: Path, job: Job, resume: bool, is_explicit: bool = True) -> None:
        self.path, self._job, self._resume, self._is_explicit = path, job, resume, is_explicit
        self._stack, self._is_owned, self._has_warned = ExitStack(), False, False
        self._previous: Result | None = None
        self._number: int | None = None  # of the checkpoint that the manifest names
        self._due_time = -math.inf

    def __enter__(self) -> Self:
        has_run = (self.path / RUN_MANIFEST).is_file()
        if has_run and not self._resume:
            raise InputError(
                f"{self.path} already exists. Name a new or empty directory, or go on with that "
                "run by --resume."
            )
        if has_run:
            with self._stack:
                self._lock()
                self._previous = self._open_previous()
                self._stack = self._stack.pop_all()
        else:
            for path in self.path.glob(f"{TEMPORARY_PREFIX}*") if self._resume else ():
                _remove_path(path)
            check_output_directory(self.path)
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def run(self, start: Result | None, observer: Observer | None) -> Result:
        """Solve the job: from the stored run, or else from `start`."""
        previous = self._previous
        if previous and is_finished(previous, self._job):
            return previous
        return run_job(
            self._job,
            observer,
            start=previous or start,
            is_resumed=previous is not None,
            on_checkpoint=self._save_checkpoint,
        )

    @ignore_interrupts()
    def save(self, result: Result) -> Path:
        """Write the final result; if `path` is unusable, beside it or to a temporary directory."""
        if result is self._previous and self._number is None and (self.path / REPORT_FILE).exists():
            return self.path
        files = encode_run(result, **self._manifest_fields)
        try:
            self._write_result(files)
        except InputError as error:
            self.path = _save_to_fallback_directory(files, self.path)
            self._warn_of_move(error)
        write_figures_and_report(result, self.path)
        return self.path

    @cached_property
    def _manifest_fields(self) -> dict[str, Any]:
        return describe_origin(self._job)

    def _open_previous(self) -> Result:
        manifest = read_manifest(self.path, RUN_MANIFEST)
        is_unedited = check_origin(self.path, manifest, self._manifest_fields)
        previous, self._number = load_for_job(self.path, self._job), manifest.get("checkpoint")
        return previous if is_unedited else discard_resume_state(previous)

    def _lock(self) -> None:
        lock = FileLock(self.path / LOCK_FILE, blocking=False)
        try:
            self._stack.enter_context(lock)
        except Timeout:
            raise InputError(f"Another process is still running in {self.path}.") from None
        except OSError as error:
            raise InputError(f"Cannot write to {self.path}: {error.strerror}.") from None
        self._stack.callback(_remove_path, self.path / LOCK_FILE)
        self._is_owned = True

    def _save_checkpoint(self, create_result: Callable[[], Result]) -> None:
        """A failure, as on a full disk, leaves the last checkpoint and does not end the run."""
        if time.monotonic() < self._due_time:
            return
        with ext.use_seed(0):
            fields, start_time = self._manifest_fields, time.monotonic()
            try:
                self._write_checkpoint(encode_run(create_result(), **fields))
            except InputError as error:
                if not self._has_warned:
                    warnings.warn(f"A checkpoint is left out. {error}", stacklevel=2)
                self._has_warned = True
        interval = COST_RATIO * (time.monotonic() - start_time)
        self._due_time = start_time + min(max(interval, MIN_INTERVAL), MAX_INTERVAL)

    @defer_interrupts()
    def _write_checkpoint(self, files: RunFiles) -> None:
        number = (self._number or 0) + 1
        manifest = json.loads(files[RUN_MANIFEST]) | {"checkpoint": number}
        files = {f"{CHECKPOINT_PREFIX}{number}/{name}": data for name, data in files.items()}
        try:
            self._write_files(files | {RUN_MANIFEST: format_json(manifest).encode()})
            self._number = number
        finally:  # a reader may be opening the one before
            kept = self._number or 0
            self._remove_checkpoints(kept, kept - 1)
        for name in PRESENTATION_FILES:  # of an earlier call
            _remove_path(self.path / name)

    def _write_result(self, files: RunFiles) -> None:
        if self._is_owned and self._number is None:  # the manifest names the files to replace
            self._write_checkpoint(files)
        self._write_files(files)
        self._remove_checkpoints()

    def _write_files(self, files: RunFiles) -> None:
        if self._is_owned:
            return write_files(self.path, files)
        try:
            write_run_files(self.path, files)
        except InputError as error:
            if not (self.path.is_dir() and any(self.path.iterdir())):
                raise
            self.path = write_run_files(find_unused_path(self.path), files)
            self._warn_of_move(error)
        self._lock()

    def _remove_checkpoints(self, *kept_numbers: int) -> None:
        kept = [f"{CHECKPOINT_PREFIX}{number}" for number in kept_numbers]
        for prefix in (CHECKPOINT_PREFIX, TEMPORARY_PREFIX) if self._is_owned else ():
            for path in self.path.glob(f"{prefix}*"):
                if path.name not in kept:
                    _remove_path(path)

    def _warn_of_move(self, error: InputError) -> None:
        if self._is_explicit:
            warnings.warn(f"{error} Saving elsewhere: to {self.path}.", stacklevel=2)


def _save_to_fallback_directory(files: RunFiles, path: Path) -> Path:
    with suppress(InputError):
        return write_run_files(find_unused_path(path), files)
    return write_run_files(
        find_unused_path(Path(tempfile.gettempdir(), f"pinncat-{path.name}")), files
    )


def _remove_path(path: Path) -> None:
    with suppress(OSError):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
