"""The weights file of a run, and the names of its parts. It needs no torch."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

WEIGHTS_FILE, NETWORK_PREFIX = "weights.safetensors", "net."
AIDS_IN_NETWORK = {"hard_constraint", "features"}  # a prediction evaluates them
CHECK_RTOL = 1e-7  # relative to the largest of the stored predictions


def get_part_name(kind: str, index: int) -> str:
    """Return the subdirectory for the zero-based `index` among a run's modes or experiments."""
    return f"{kind.removesuffix('s')}-{index + 1}"


def read_arrays(directory: Path, manifest: dict[str, Any]) -> dict[str, np.ndarray]:
    """Read the weights file. Raises `ValueError` unless its digest is that in `manifest`."""
    content = (directory / WEIGHTS_FILE).read_bytes()
    if hashlib.sha256(content).hexdigest() != manifest["weights_sha256"]:
        raise ValueError(f"{WEIGHTS_FILE} is not the file that was saved")
    return safetensors.numpy.load(content)


def reproduces_check_values(
    predict: Callable[[np.ndarray], np.ndarray], arrays: dict[str, np.ndarray]
) -> bool:
    """Whether `predict` gives the values that were stored with the weights."""
    expected = arrays["check.values"]
    atol = CHECK_RTOL * np.abs(np.nan_to_num(expected)).max()
    return np.allclose(predict(arrays["check.points"]), expected, 0, atol, equal_nan=True)
