"""What `train` and `check` return."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from lagrange_ext.analysis.free_constants import FreeOutput
from lagrange_ext.analysis.missing_conditions import MissingConditions
from lagrange_ext.estimation.derived import DerivedErrors
from lagrange_ext.estimation.goodness_of_fit import Misfit
from lagrange_ext.termination.status import Status

MAX_LISTED_VALUES = 6


class HistoryRecord(NamedTuple):
    """The state after a step or an estimate. `error_estimate` is the best so far, if any."""

    step: int
    seconds: float
    loss: float
    error_estimate: float | None


def join_histories(
    first: list[HistoryRecord], second: list[HistoryRecord], elapsed_seconds: float = 0.0
) -> list[HistoryRecord]:
    """The steps of `second` follow those of `first`, and its seconds follow `elapsed_seconds`."""
    offset = first[-1].step if first else 0
    return first + [
        r._replace(step=offset + r.step, seconds=elapsed_seconds + r.seconds) for r in second
    ]


@dataclass(frozen=True)
class Interface:
    """The breakpoints of one operation in a coordinate; without `coord`, its curved interface.

    Attributes:
        cause: The operation, such as "the jump at model.py, line 12".
    """

    cause: str
    coord: str | None = None
    values: list[float] = field(default_factory=list)

    def __str__(self) -> str:
        if self.coord is None:
            return f"a surface that is oblique or curved, from {self.cause}"
        if len(self.values) > MAX_LISTED_VALUES:
            span = f"{self.values[0]:g} to {self.values[-1]:g}"
            return f"{len(self.values)} values of {self.coord}, {span}, from {self.cause}"
        return (
            f"{self.coord} = {', '.join(f'{value:g}' for value in self.values)}, from {self.cause}"
        )


# Receives each record of the history, and a function that stores the best solution so far.
Monitor = Callable[[HistoryRecord, Callable[[], None]], None]


class FitSummary(NamedTuple):
    """What bounds and priors did in a fit.

    Attributes:
        active_bounds: "lower" or "upper", for each unknown that ends on a bound.
        effective_count: The number of variables that the observations determine.
        field_priors: For each field, the standard deviation and then the correlation lengths.
    """

    active_bounds: dict[str, str]
    effective_count: float
    field_priors: dict[str, list[float]]


@dataclass(frozen=True)
class TrainingResult:
    """The end of a run. The solution itself is in the model.

    Attributes:
        message: Why the run ended, and what to try.
        error_estimate: The largest estimated relative error; None where it means nothing.
        covariance: That of the variables, if observations determine them.
        free_outputs: Those that are determined only up to a constant.
        interfaces: The breakpoints and interfaces that the piecewise solver found.
        derived_errors: Of the quantities that `derive` returns, if there is an `error_estimate`.
        misfits: Of each block of observations.
        experiments: The result of each, from `train_experiments`. `covariance` is then of all
            their variables, in the order of first appearance.
        deepxde_state: From `train`: the model's `losshistory` and `train_state`, into which the
            result also unpacks, as that of `dde.Model.train` does.
    """

    status: Status
    message: str
    error_estimate: float | None
    history: list[HistoryRecord] = field(repr=False)
    seconds: float
    covariance: np.ndarray | None = field(default=None, repr=False)
    notes: list[str] = field(default_factory=list)
    is_eigenproblem: bool = False
    free_outputs: list[FreeOutput] = field(default_factory=list, repr=False)
    interfaces: list[Interface] = field(default_factory=list)
    derived_errors: DerivedErrors | None = field(default=None, repr=False)
    misfits: list[Misfit] = field(default_factory=list, repr=False)
    fit: FitSummary | None = None
    experiments: list[TrainingResult] = field(default_factory=list, repr=False)
    deepxde_state: tuple[Any, ...] = field(default=(), repr=False)

    def __iter__(self) -> Iterator[Any]:
        if self.status is not Status.CONVERGED:  # a script that unpacks it never sees the status
            estimate = (
                "" if self.error_estimate is None else f" at an error of {self.error_estimate:.1e}"
            )
            warnings.warn(f"Training ended {self.status}{estimate}. {self.message}", stacklevel=2)
        return iter(self.deepxde_state)


class CheckReport(NamedTuple):
    """What `check` learns of a problem that can be trained."""

    notes: list[str]
    is_eigenproblem: bool
    free_outputs: list[FreeOutput]
    missing: MissingConditions | None
    interfaces: list[Interface]
    interface_points: np.ndarray  # (N, dim)
    interior_points: dict[int, np.ndarray]  # by its index, those of a condition that holds inside
