"""Atomic writes: no file is overwritten by mistake or left partially written."""

import os
import re
import secrets
import shutil
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path

lazy from matplotlib.figure import Figure

from pinncat.errors import InputError

TEMPORARY_PREFIX = ".partial-"


def check_output_directory(directory: Path) -> None:
    """Raise `InputError` unless `directory` is new or empty, and writable. Creates nothing."""
    with _translate_write_errors(directory):
        if os.path.lexists(directory) and (not directory.is_dir() or any(directory.iterdir())):
            raise InputError(f"{directory} already exists. Name a new or empty directory.")
        existing_ancestor = next(
            filter(os.path.lexists, [directory, *directory.absolute().parents])
        )
        tempfile.TemporaryFile(dir=existing_ancestor).close()


def find_unused_path(path: Path) -> Path:
    """Return the first of `path`, `path`-2, `path`-3, ... that does not exist."""
    candidates = (path if i == 1 else Path(f"{path.absolute()}-{i}") for i in count(1))
    return next(candidate for candidate in candidates if not os.path.lexists(candidate))


def get_default_directory(name: str) -> Path:
    """Return `runs/<name>`, with the characters that are unsafe in a path replaced."""
    return Path("runs", re.sub(r"[^\w-]", "_", name))


@contextmanager
def create_directory_atomically(directory: Path, marker_name: str) -> Iterator[Path]:
    """Yield a staging directory, whose content moves to `directory` if the block succeeds.

    The file `marker_name` moves last, so its presence shows that `directory` is complete.
    """
    check_output_directory(directory)
    exists = directory.exists()
    with _create_staging_directory(
        directory if exists else directory.parent, directory
    ) as staging_directory:
        yield staging_directory
        if not exists:
            staging_directory.rename(directory)
        elif list(directory.iterdir()) != [staging_directory]:
            raise InputError(f"Another process has written to {directory}.")
        else:  # not replaced: it may be a mount point or a shell's working directory
            for path in sorted(staging_directory.iterdir(), key=lambda p: p.name == marker_name):
                path.rename(directory / path.name)


@contextmanager
def create_files_atomically(directory: Path, overwrite: bool) -> Iterator[Path]:
    """Yield a staging directory, whose files move into `directory` if the block succeeds."""
    with _create_staging_directory(directory, directory) as staging_directory:
        yield staging_directory
        names = sorted(path.name for path in staging_directory.iterdir())
        for name in names:
            if not overwrite and os.path.lexists(directory / name):
                raise InputError(
                    f"{directory / name} already exists. Name another file, or give overwrite."
                )
        for name in names:
            (staging_directory / name).replace(directory / name)


def write_text(path: Path, text: str) -> None:
    """Replace the file `path` atomically by `text` in UTF-8."""
    with _replace_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="")


def write_files(directory: Path, files: Mapping[str, bytes]) -> None:
    """Replace each file atomically, in order, once its content is on the disk."""
    for name, content in files.items():
        with _replace_atomically(directory / name) as temporary_path:
            temporary_path.parent.mkdir(parents=True, exist_ok=True)
            with temporary_path.open("wb") as stream:
                stream.write(content)
                stream.flush()
                os.fsync(stream.fileno())


def write_figure(path: Path, figure: Figure) -> None:
    """Replace the file `path` atomically by `figure` as a PNG image."""
    with _replace_atomically(path) as temporary_path:
        figure.savefig(temporary_path, format="png")


@contextmanager
def warn_on_failure(output_name: str | Path) -> Iterator[None]:
    """Turn any failure to write the figure or report `output_name` into a warning."""
    try:
        yield
    except Exception as error:
        cause = error.__context__ if isinstance(error.__context__, OSError) else error
        warnings.warn(f"{output_name} is left out: {type(cause).__name__}: {cause}", stacklevel=3)


@contextmanager
def _create_staging_directory(parent: Path, destination: Path) -> Iterator[Path]:
    """Yield a temporary directory in `parent`. Write errors name `destination`."""
    staging_directory = parent / _create_temporary_name()
    try:
        with _translate_write_errors(destination):
            staging_directory.mkdir(parents=True)
            yield staging_directory
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


@contextmanager
def _replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` if the block succeeds."""
    temporary_path = path.with_name(_create_temporary_name())
    with _translate_write_errors(path):
        try:
            yield temporary_path
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)


def _create_temporary_name() -> str:
    return TEMPORARY_PREFIX + secrets.token_hex(4)


@contextmanager
def _translate_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write to {path}: {error.strerror}. Name another path.") from None
