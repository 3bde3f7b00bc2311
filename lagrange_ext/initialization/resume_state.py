"""The named arrays from which an unfinished run of the same problem resumes."""

import numpy as np

type ResumeState = dict[str, np.ndarray]  # the keys are part of the stored format


def add_prefix(prefix: str, state: ResumeState) -> ResumeState:
    return {prefix + key: value for key, value in state.items()}


def select_prefix(prefix: str, state: ResumeState) -> ResumeState:
    """The inverse of `add_prefix`."""
    return {key.removeprefix(prefix): v for key, v in state.items() if key.startswith(prefix)}
