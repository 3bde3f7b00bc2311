"""Context managers that set and restore the global state of DeepXDE, torch and NumPy."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

import numpy as np
import torch

from lagrange_ext.backend import dde
from lagrange_ext.errors import ProblemError
from lagrange_ext.runtime.warning_filter import redirect_warnings

_LOCK = threading.RLock()  # serializes `use_float64` blocks, since the state is process-wide


class RandomStream(IntEnum):
    """The solver's streams for `use_seed`."""

    TRAINING = 3
    CHECKS = 4
    ESTIMATE = 5
    COVARIANCE = 6


@contextmanager
def use_float64(device: str | torch.device = "cpu") -> Iterator[None]:
    """Make float64, `device` and reverse-mode differentiation the defaults within the block.

    The warnings that DeepXDE prints go to standard error. Other threads wait to enter the block.

    Raises:
        ProblemError: If DeepXDE's backend is not PyTorch, or `device` cannot compute in float64.
    """
    if dde.backend.backend_name != "pytorch":
        raise ProblemError(
            f"DeepXDE was imported with the {dde.backend.backend_name} backend. "
            "Set DDE_BACKEND=pytorch before importing it."
        )
    with _LOCK, _use_default_device(_validate_device(device)), redirect_warnings():
        previous_precision = dde.config.real.precision
        previous_dtype = torch.get_default_dtype()
        previous_autodiff = dde.config.autodiff
        dde.config.real.set_float64()
        torch.set_default_dtype(torch.float64)
        dde.config.autodiff = "reverse"
        try:
            yield
        finally:
            getattr(dde.config.real, f"set_float{previous_precision}")()
            torch.set_default_dtype(previous_dtype)
            dde.config.autodiff = previous_autodiff


def _validate_device(device: str | torch.device) -> torch.device:
    """`device` with its index resolved, after a test computation in float64."""
    try:
        probe = torch.ones(1, dtype=torch.float64, device=device)
        probe.item()
    except Exception as error:  # the exception type depends on the device type
        reason = str(error).splitlines()[0].split(". ")[0].rstrip(".")
        raise ProblemError(
            f"The device {str(device)!r} is missing or has no float64: {reason}. Use 'cpu'."
        ) from None
    return probe.device


@contextmanager
def _use_default_device(device: torch.device) -> Iterator[None]:
    def set_default_device(device: torch.device) -> None:
        # Any explicit device installs a function mode, which slows every torch call.
        torch.set_default_device(None if device.type == "cpu" else device)

    previous_device = torch.get_default_device()
    if device != previous_device:
        set_default_device(device)
    try:
        yield
    finally:
        if device != previous_device:
            set_default_device(previous_device)


@contextmanager
def use_seed(seed: int, stream: int = 0) -> Iterator[None]:
    """Seed the global generators of NumPy and torch within the block, and restore them after it.

    DeepXDE's geometries and networks draw from these generators.

    Args:
        seed: A non-negative integer.
        stream: Selects one of the statistically independent sequences of `seed`.
    """
    device, previous_state = torch.get_default_device(), np.random.get_state()
    stream_seed = np.random.SeedSequence([seed, stream]).generate_state(1).item()
    accelerators = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(accelerators, device_type=device.type):
        np.random.seed(stream_seed)
        (torch if accelerators else torch.default_generator).manual_seed(stream_seed)
        try:
            yield
        finally:
            np.random.set_state(previous_state)
