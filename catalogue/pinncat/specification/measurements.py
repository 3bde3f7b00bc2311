"""Observations that have been read, and belong to no instance of a problem yet."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np


class Series(NamedTuple):
    """The measurements of one output or observable."""

    name: str
    points: np.ndarray  # (N, coords)
    values: np.ndarray  # (N,)
    sigma: np.ndarray | None  # (N,)


class Measurements(NamedTuple):
    """Those of one experiment.

    Attributes:
        params: The values of the parameters that have a column.
        report: On the file that they come from, if any.
    """

    series: Sequence[Series]
    params: Mapping[str, Any]
    report: dict[str, Any] | None = None

    @property
    def label(self) -> str:
        return format_params(self.params)


def format_params(params: Mapping[str, Any]) -> str:
    """Return, for example, "temperature = 1173, steel = 8620"."""
    return ", ".join(
        f"{name} = {value:.15g}" if isinstance(value, float) else f"{name} = {value}"
        for name, value in params.items()
    )
