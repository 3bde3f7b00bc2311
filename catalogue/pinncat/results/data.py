"""The data of a finished run, as plotting and serialization take it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

import lagrange_ext as ext
from lagrange_ext.backend import dde
from lagrange_ext.geometry.records import Record, restore_geometry
from pinncat.errors import InputError
from pinncat.modeling.builder import NetworkLayout
from pinncat.modeling.model import Model
from pinncat.results.fields import FieldEstimate
from pinncat.specification.measurements import format_params
from pinncat.specification.problem import Geometry, Problem
from pinncat.specification.settings import MLP

NON_JSON_FIELDS = ("history", "model", "problem", "series", "resume_state")


@dataclass(frozen=True)
class UnknownEstimate:
    """An unknown's value, and its standard error where observations determine it."""

    value: float
    stderr: float | None = None
    correlations: dict[str, float] = field(default_factory=dict)  # with the other unknowns
    bound: str | None = None  # "lower" or "upper", if the fit ends on that bound


class FittedSeries(NamedTuple):
    """The observations of one quantity, and the fit's values there: each (N,)."""

    name: str
    points: np.ndarray  # (N, coords)
    values: np.ndarray
    sigma: np.ndarray | None
    fitted: np.ndarray

    @property
    def residuals(self) -> np.ndarray:
        """Observed minus fitted, in standard deviations if there are any."""
        return (self.values - self.fitted) / (1 if self.sigma is None else self.sigma)


@dataclass(frozen=True, repr=False)
class ResultData:
    """The fields of a `Result`, which docs/python.md describes. Their names are JSON keys."""

    name: str
    is_entry: bool
    is_eigenproblem: bool
    description: str
    command: str
    params: dict[str, Any]
    preset: str | None
    settings: dict[str, Any]
    layout: NetworkLayout
    region: str | None
    observations: str | None
    status: ext.Status
    message: str
    notes: list[str]
    error_estimate: float | None
    seconds: float
    unknowns: dict[str, UnknownEstimate]
    errors: dict[str, float]
    derived: dict[str, float]
    history: list[ext.HistoryRecord]
    model: Model
    problem: Problem | None
    modes: Sequence[Self] = field(default_factory=list)
    table: dict[str, Any] | None = None
    architecture: str = MLP  # format 1 has no other, and does not store it
    solved_end: float | None = None  # of the last coordinate, if the run was cut short in it
    derived_error_estimates: dict[str, float | None] = field(default_factory=dict)
    derived_stderr: dict[str, float | None] = field(default_factory=dict)
    interfaces: Sequence[ext.Interface] = ()
    geometry_records: list[Record] | None = None  # None for a user's class, and before format 3
    unknown_fields: dict[str, FieldEstimate] = field(default_factory=dict)
    chi_square: float | None = None
    degrees_of_freedom: float | None = None
    series: Sequence[FittedSeries] = ()
    experiments: Sequence[Self] = field(default_factory=list)
    experiment_params: Sequence[str] = ()  # the names of those that a table gave
    # Of an unfinished run: its `ResumeState`, with the architecture and a dot before each key.
    resume_state: dict[str, np.ndarray] = field(default_factory=dict)

    @cached_property
    def geometry(self) -> Geometry | None:
        """The problem's or, without that, the stored one."""
        if self.problem:
            return self.problem.geometry
        with ext.use_float64():
            return restore_geometry(self.geometry_records) if self.geometry_records else None

    def get_geometry(self, action: str) -> Geometry:
        """Return `geometry`, or raise an `InputError` that says that `action` needs it."""
        if self.geometry is None:
            raise InputError(
                f"{action} needs the geometry, which this run does not hold. Pass its problem: "
                "--problem FILE.py, or pinncat.load(folder, problem)."
            )
        return self.geometry

    def is_outside(self, points: np.ndarray) -> np.ndarray:
        """Mark the N `points` outside the geometry or, without that, its bounding box."""
        with ext.use_float64():
            box = dde.geometry.Hypercube(self.layout.lower, self.layout.upper)
            return ext.is_outside(self.geometry or box, points)

    @property
    def experiment_label(self) -> str:
        return format_params({name: self.params[name] for name in self.experiment_params})

    @property
    def correlations(self) -> np.ndarray:
        """The matrix, in the order of `unknowns`; NaN for those without a standard error."""
        rows = [
            [
                math.nan
                if unknown.stderr is None
                else ({name: 1.0} | unknown.correlations).get(other, math.nan)
                for other in self.unknowns
            ]
            for name, unknown in self.unknowns.items()
        ]
        return np.reshape(rows, (len(rows), len(rows)))

    @property
    def has_band(self) -> bool:
        return len(self.model.net.scatter) > 0

    def propagate_covariance(self, evaluate: Callable[[], np.ndarray]) -> np.ndarray:
        """Return the standard error of `evaluate()`, which reads the solution and the unknowns."""
        items = self.problem.variables.values() if self.problem else ()
        return self.model.propagate_covariance(evaluate, [item.variable for item in items])

    @property
    def weight_count(self) -> int:
        """The number of fitted values: weights with the correction's, or coefficients."""
        return self.model.count_weights()

    @property
    def solved_upper(self) -> list[float]:
        """The upper corner of the bounding box of the solved part of the domain."""
        *upper, end = self.layout.upper
        return [*upper, end if self.solved_end is None else self.solved_end]

    def format_solved_end(self) -> str:
        """Return, for example, "t = 0.25"."""
        return f"{self.layout.coords[-1]} = {self.solved_upper[-1]:g}"

    def as_dict(self) -> dict[str, Any]:
        """Return the fields as built-in types, without the history, model, problem and arrays."""
        names = [item.name for item in fields(self) if item.name not in NON_JSON_FIELDS]
        return {name: getattr(self, name) for name in names} | {
            "status": str(self.status),
            "layout": asdict(self.layout),
            "unknowns": {name: asdict(unknown) for name, unknown in self.unknowns.items()},
            "interfaces": list(map(asdict, self.interfaces)),
            "modes": [mode.as_dict() for mode in self.modes],
            "unknown_fields": {name: f.as_dict() for name, f in self.unknown_fields.items()},
            "experiments": [experiment.as_dict() for experiment in self.experiments],
        }
