"""How a problem is solved: the architecture, the optimizer and the stopping criteria."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from pinncat.errors import InputError, create_name_error
from pinncat.io.text_formats import read_json
from pinncat.specification.parameters import Range, inspect_parameters

GAUSS_NEWTON = "lm"  # the optimizer of `lagrange_ext.train`; any other is the DeepXDE baseline's
AUTO, MLP, PIECEWISE = "auto", "mlp", "piecewise"
ARCHITECTURES = (MLP, PIECEWISE)
CHOICES = {
    "architecture": (AUTO, *ARCHITECTURES),
    "optimizer": (GAUSS_NEWTON, "adam", "sgd", "rmsprop", "adagrad"),
    "activation": ("tanh", "sigmoid", "silu", "sin", "gelu", "relu"),
}
NETWORK_SETTINGS = ("depth", "width", "nodes", "activation", "points", "optimizer")
BASELINE_SETTINGS = ("boundary_points", "learning_rate", "epochs", "lbfgs", "plateau")
LIMIT_SETTINGS = ("time_limit", "memory_limit", "device")  # a resumed run may change them
MIN_TIME_LIMIT = 1e-3  # seconds
MAX_SAMPLES = 100_000


@dataclass(frozen=True)
class Settings:
    """The settings of one run. docs/commands.md describes each field."""

    tol: Annotated[float, Range(1e-15, 1, "the relative error to reach", below_high=True)] = 1e-6
    time_limit: Annotated[float, Range(MIN_TIME_LIMIT, 1e9, "seconds")] | None = 300.0
    seed: Annotated[int, Range(0, 2**63)] = 0
    samples: Annotated[int, Range(0, MAX_SAMPLES)] = 0
    modes: Annotated[int, Range(1, 30)] | None = None
    architecture: str = AUTO
    memory_limit: Annotated[float, Range(1e-3, 1e6, "gigabytes")] = 4.0
    depth: Annotated[int, Range(1, 20, "hidden layers")] | None = None
    width: Annotated[int, Range(2, 1000)] | None = None
    nodes: Annotated[int, Range(0, 200, "Lagrange nodes; 0 for none")] = 3
    activation: str = "tanh"
    points: Annotated[int, Range(10, 200_000, "interior points")] | None = None
    aids: bool = True
    device: str = "cpu"
    optimizer: str = GAUSS_NEWTON
    # Only the DeepXDE baseline reads the remaining fields.
    boundary_points: Annotated[int, Range(2, 100_000)] = 240
    learning_rate: Annotated[float, Range(1e-12, 10)] = 1e-3
    epochs: Annotated[int, Range(0, 1e9)] = 15_000
    lbfgs: Annotated[int, Range(0, 1e9, "L-BFGS iterations")] = 0
    plateau: bool = False

    @property
    def is_baseline(self) -> bool:
        """Whether DeepXDE's `compile` and `train` do the training."""
        return self.optimizer != GAUSS_NEWTON

    def get_active_values(self) -> dict[str, Any]:
        """Return the fields by name, without those that the architecture or optimizer ignores."""
        ignored = ["tol"] if self.is_baseline else [*BASELINE_SETTINGS]
        ignored += NETWORK_SETTINGS if self.architecture == PIECEWISE else ["memory_limit"]
        return {name: value for name, value in asdict(self).items() if name not in ignored}


def validate_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """Convert some fields of `Settings`, or their text, to their types; or raise `InputError`."""
    parameters, validated = inspect_parameters(Settings), {}
    for name, value in values.items():
        if name not in parameters:
            raise create_name_error("setting", name, parameters)
        if name == "time_limit" and value == math.inf:
            value = None
        validated[name] = parameters[name].validate(value)
        if name in CHOICES:
            validated[name] = str(value).lower()
            if validated[name] not in CHOICES[name]:
                raise create_name_error(name, value, CHOICES[name])
    if validated.get("nodes") == 1:
        raise InputError("nodes must be at least 2, or 0 for no Lagrange features, not 1.")
    return validated


def list_network_settings(values: Mapping[str, Any]) -> list[str]:
    """Return the names of the validated `values` that imply the architecture mlp."""
    return [name for name in NETWORK_SETTINGS if values.get(name) not in (None, GAUSS_NEWTON)]


def merge_problem_settings(values: Mapping[str, Any], architecture: str | None) -> dict[str, Any]:
    """Validate `Problem.settings`, and override the shared ones by those of `architecture`."""
    shared = validate_settings({k: v for k, v in values.items() if k not in ARCHITECTURES})
    for key in ARCHITECTURES:
        if not isinstance(nested := values.get(key, {}), Mapping):
            raise InputError(f"settings[{key!r}] must be a dict of settings, not {nested!r}.")
        nested = validate_settings(nested)
        invalid_names = list_network_settings(nested) if key == PIECEWISE else []
        if invalid_names := invalid_names + ["architecture"] * ("architecture" in nested):
            raise InputError(f"settings[{key!r}] cannot hold {', '.join(invalid_names)}.")
        if key == architecture:
            shared |= nested
    return shared


def read_settings(path: str | Path) -> dict[str, Any]:
    """Read and validate a JSON object of settings."""
    values = read_json(path)
    if not isinstance(values, dict):
        raise InputError(f'{path} must hold one JSON object, such as {{"width": 16}}.')
    return validate_settings(values)
