"""The validated description of a run, shared by `solve`, `compare`, `tune` and their workers."""

import inspect
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from pinncat.errors import InputError, create_name_error
from pinncat.specification import auto
from pinncat.specification.fingerprint import compute_fingerprint
from pinncat.specification.loader import Definition, ProblemSource, load_definition
from pinncat.specification.measurements import Measurements
from pinncat.specification.parameters import inspect_parameters, validate_arguments
from pinncat.specification.problem import Problem
from pinncat.specification.settings import (
    AUTO,
    GAUSS_NEWTON,
    MLP,
    PIECEWISE,
    Settings,
    list_network_settings,
    merge_problem_settings,
    validate_settings,
)
lazy import lagrange_ext as ext
lazy from pinncat.tables.reader import read_table

PRESETS = ("paper",)
SETTINGS_WITH_OPTIONS = ("tol", "time_limit", "seed", "samples", "modes", "device", "architecture")

# A table's file, a dict of columns, or ready-made conditions; or one experiment's part of these.
type ObservationSource = (
    str
    | Path
    | Mapping[str, ArrayLike]
    | ext.Observations
    | Sequence[ext.Observations]
    | Measurements
)


@dataclass(frozen=True)
class Job:
    """A problem function, its arguments, and the settings that the caller overrides.

    Attributes:
        given_names: Of the parameters that the caller has set.
    """

    definition: Definition
    params: Mapping[str, Any]
    overrides: Mapping[str, Any] = field(default_factory=dict)
    preset: str | None = None
    observations: ObservationSource | None = None
    given_names: Collection[str] = ()

    @property
    def label(self) -> str:
        """The parameters that distinguish it, if it is one experiment of a table."""
        return self.observations.label if isinstance(self.observations, Measurements) else ""

    @property
    def device(self) -> str:
        """The caller's choice. A problem cannot choose it, since it is built on that device."""
        return self.overrides.get("device", Settings.device)

    def __post_init__(self) -> None:
        if self.overrides.get("architecture") == PIECEWISE and (names := self._network_arguments):
            raise InputError(
                f"{', '.join(names)} cannot be combined with architecture piecewise, which has no "
                "network to configure. Omit one of them."
            )

    @property
    def _network_arguments(self) -> list[str]:
        """The caller's arguments that imply the architecture mlp."""
        return list_network_settings(self.overrides) + (["preset"] if self.preset else [])

    def with_overrides(self, **overrides: Any) -> Job:
        """Return a copy with further settings overridden."""
        return replace(self, overrides={**self.overrides, **validate_settings(overrides)})

    def build(self) -> Problem:
        """Call the problem function. Each run needs a new `Problem`: DeepXDE caches state in it."""
        try:
            return self.definition.build(self.params)
        except Exception as error:
            if self.label and error.args and isinstance(error.args[0], str):
                error.args = (f"For {self.label}: {error.args[0]}", *error.args[1:])
            raise

    def resolve_architectures(self, problem: Problem) -> tuple[str, ...]:
        """Return the architecture to run first, followed by its fallback if there is one."""
        defaults = merge_problem_settings(problem.settings, None)
        requested = self.overrides.get("architecture", defaults.get("architecture", AUTO))
        if requested == MLP or self._network_arguments:
            return (MLP,)
        network_defaults, traits = (
            list_network_settings(defaults),
            auto.inspect_traits(problem, bool(self.label)),
        )
        if requested == AUTO:
            return (MLP,) if network_defaults else auto.select_architectures(traits)
        if network_defaults:
            raise InputError(
                f"The problem's settings give {', '.join(network_defaults)}, which architecture "
                'piecewise does not take. Nest them under the key "mlp", or omit architecture.'
            )
        if not traits.supports_piecewise:
            raise InputError(
                f"architecture piecewise needs a pde on at most {auto.MAX_PIECEWISE_DIM} "
                "coordinates, and a geometry other than a point cloud. Use architecture mlp."
            )
        return (PIECEWISE,)

    def resolve_settings(self, problem: Problem, architecture: str | None = None) -> Settings:
        """Apply the overrides to the preset's settings or, without a preset, to the problem's.

        The result names `architecture` or, by default, the one to run first; never "auto".
        """
        architecture = architecture or self.resolve_architectures(problem)[0]
        defaults = merge_problem_settings(problem.settings, architecture)
        has_observations = self.overrides.get("samples") or self.observations is not None
        is_baseline = self.overrides.get("optimizer", GAUSS_NEWTON) != GAUSS_NEWTON
        if has_observations or is_baseline:  # either finds one eigenpair at most
            defaults = {name: value for name, value in defaults.items() if name != "modes"}
        if self.preset:
            if problem.paper is None:
                raise InputError(f"{self.definition.name} has no paper preset. Omit preset.")
            defaults = {"time_limit": None, "aids": False, **problem.paper}
        resolved: dict[str, Any] = {"device": self.device, "architecture": architecture}
        return Settings(**{**validate_settings(defaults), **self.overrides, **resolved})

    def compute_identity(self, problem: Problem) -> dict[str, Any]:
        """Return the values that a stored comparison or study must match to be resumed.

        `architecture` is not among them: each method or study has a fixed one.
        """
        if self.observations is not None or "modes" in self.overrides:
            raise InputError(
                "compare and tune take neither observations nor modes. Put Observations among "
                "the problem's conditions instead."
            )
        return {
            "problem": self.definition.name,
            "parameters": dict(self.params),
            "code": None if self.definition.is_entry else compute_fingerprint(problem),
            "preset": self.preset,
            "settings": {k: v for k, v in sorted(self.overrides.items()) if k != "architecture"},
        }

    def format_command(
        self, subcommand: str = "run", *extra_arguments: str, columns: Collection[str] = ()
    ) -> str:
        """Return the command line that repeats the job. Its table has the parameters `columns`."""
        address = self.definition.address or f"FILE.py:{self.definition.name}"
        arguments = ["pinncat", subcommand, address]
        for name, value in self.params.items():
            if name in self.given_names or name not in columns:
                arguments += ["--set", f"{name}={value}"]
        if self.preset:
            arguments += ["--preset", self.preset]
        if self.observations is not None:
            is_file = isinstance(self.observations, str | Path)
            arguments += ["--observations", str(self.observations) if is_file else "FILE"]
        for name, value in self.overrides.items():
            if name in SETTINGS_WITH_OPTIONS:
                arguments += [f"--{name.replace('_', '-')}", "inf" if value is None else str(value)]
            else:
                arguments += ["--with", f"{name}={value}"]
        return shlex.join([*arguments, *extra_arguments])


def create_job(
    problem: ProblemSource,
    params: Mapping[str, Any] | None = None,
    preset: str | None = None,
    observations: ObservationSource | None = None,
    **overrides: Any,
) -> Job:
    """Validate the arguments of `solve`. An override of None keeps the setting's default."""
    if preset is not None and preset not in PRESETS:
        raise create_name_error("preset", preset, PRESETS)
    overrides = validate_settings({k: v for k, v in overrides.items() if v is not None})
    definition = load_definition(problem)
    params = params or {}
    if hasattr(observations, "keys"):  # such as a data frame
        observations = dict(cast(Mapping, observations))
    arguments = {**_read_missing_params(definition, params, observations), **params}
    arguments = validate_arguments(definition.function, arguments)
    return Job(definition, arguments, overrides, preset, observations, list(params))


def _read_missing_params(
    definition: Definition, params: Mapping[str, Any], observations: ObservationSource | None
) -> dict[str, Any]:
    """A parameter without a default or a value takes the first of its column, if it has one."""
    missing = {
        name: parameter
        for name, parameter in inspect_parameters(definition.function).items()
        if parameter.default is inspect.Parameter.empty and name not in params
    }
    if missing and isinstance(observations, str | Path):
        text_names = [name for name, parameter in missing.items() if not parameter.is_numeric]
        try:
            observations = read_table(observations, list(missing), text_names=text_names).columns
        except InputError as error:
            raise InputError(
                f"Parameter {', '.join(missing)} has no default. Give it a value, "
                f"or a column: {error}"
            ) from None
    columns = observations if isinstance(observations, Mapping) else {}
    return {
        name: np.ravel(columns[name]).tolist()[0]
        for name in missing
        if np.size(columns.get(name, ()))
    }
