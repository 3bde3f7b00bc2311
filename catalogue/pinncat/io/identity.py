"""Output directories of batches of runs, which only the same call may resume."""

import hashlib
from pathlib import Path
from typing import Any

from pinncat.errors import InputError
from pinncat.io.files import create_directory_atomically, get_default_directory, write_text
from pinncat.io.manifest import FORMAT_VERSION, read_manifest
from pinncat.io.text_formats import format_json, normalize_json

SINGULAR_KEYS = ("problem", "space", "preset")  # of an identity, for the grammar of a message
DIGEST_KEYS = ("code", "observations")


def compute_digest(data: object) -> str:
    """Return eight hexadecimal digits, for the name of a directory."""
    return hashlib.sha256(format_json(data).encode()).hexdigest()[:8]


def derive_directory(subcommand: str, identity: dict[str, Any]) -> Path:
    """Return the default output directory, which the same call finds again."""
    return get_default_directory(f"{subcommand}-{identity['problem']}-{compute_digest(identity)}")


def open_output_directory(
    path: str | Path | None, subcommand: str, identity: dict[str, Any]
) -> Path:
    """Create the directory `path`, or check that it was created with the same `identity`."""
    marker_name = f"{subcommand}-identity.json"
    directory = Path(path or derive_directory(subcommand, identity))
    try:
        with create_directory_atomically(directory, marker_name) as staging_directory:
            manifest = {"format": FORMAT_VERSION, "identity": identity}
            write_text(staging_directory / marker_name, format_json(manifest))
    except InputError:
        if not (directory / marker_name).exists():
            raise
    stored_identity = read_manifest(directory, marker_name).get("identity", {})
    check_identity(str(directory), stored_identity, identity)
    return directory


def check_identity(location: str, stored: dict[str, Any], requested: dict[str, Any]) -> None:
    """Raise `InputError`, naming `location`, unless `stored` holds every `requested` value."""
    for key, value in normalize_json(requested).items():
        if stored.get(key) != value:
            subject = f"another {key}" if key in SINGULAR_KEYS else f"other {key}"
            detail = "" if key in DIGEST_KEYS else f" ({stored.get(key)}, not {value})"
            raise InputError(
                f"{location} was started with {subject}{detail}. Repeat that call to resume it, "
                "or name another directory or study."
            )
