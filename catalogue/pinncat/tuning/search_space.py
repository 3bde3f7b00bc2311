"""Search spaces: the settings that a study varies, and those that it holds fixed."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
    distribution_to_json,
)

from pinncat.errors import InputError, create_name_error
from pinncat.io.text_formats import read_json
from pinncat.specification.parameters import inspect_parameters
from pinncat.specification.problem import Problem
from pinncat.specification.settings import (
    GAUSS_NEWTON,
    MLP,
    Settings,
    merge_problem_settings,
    validate_settings,
)

DEFAULT_SPACE = {"depth": (2, 6), "width": (6, 18), "nodes": [0, 3, 4, 6, 10]}
DEFAULT_POINT_RANGE, DEFAULT_POINT_RANGE_1D = (500, 5_000), (100, 1_500)
# Joel, Harley and Momoniat, arXiv:2507.03961.
PAPER_SPACE = {
    "depth": [2, 3, 4, 5],
    "width": [20, 30, 40, 50],
    "activation": ["tanh", "relu", "sigmoid", "silu"],
    "optimizer": ["adam", "sgd", "rmsprop", "adagrad"],
    "learning_rate": [0.05, 0.01, 0.005, 0.001, 0.0001],
}
PAPER_FIXED_SETTINGS = {"nodes": 0, "aids": False, "plateau": True, "epochs": 2_000}
UNTUNABLE_SETTINGS = (
    "tol",
    "time_limit",
    "seed",
    "samples",
    "modes",
    "architecture",
    "memory_limit",
)

type SpaceSource = str | Path | Mapping[str, Any]  # "default", "paper", a JSON file or its content


@dataclass(frozen=True)
class SearchSpace:
    """The distribution of each varied setting, and the values of those that the space fixes."""

    distributions: dict[str, BaseDistribution]
    fixed_settings: dict[str, Any]
    is_baseline: bool  # whether DeepXDE's optimizers train, so that trials are scored by loss

    def as_dict(self) -> dict[str, str]:
        """Serialize the distributions, for the identity of a study."""
        return {name: distribution_to_json(d) for name, d in sorted(self.distributions.items())}


def build_search_space(
    source: SpaceSource | None, problem: Problem, overrides: Mapping[str, Any]
) -> SearchSpace:
    """Validate the space `source` for `problem`. The settings in `overrides` are not varied."""
    domains, fixed_settings = _resolve_source(source, problem)
    if not isinstance(domains, Mapping):
        raise InputError('space must give each setting its choices, as in {"width": [8, 12, 16]}.')
    distributions = {
        name: _create_distribution(name, domain)
        for name, domain in domains.items()
        if name not in overrides
    }
    if not distributions:
        raise InputError("The space leaves no setting to vary.")
    defaults = merge_problem_settings(problem.settings, MLP)
    optimizer = overrides.get("optimizer", defaults.get("optimizer", GAUSS_NEWTON))
    optimizers = getattr(distributions.get("optimizer"), "choices", [optimizer])
    if GAUSS_NEWTON in optimizers and len(optimizers) > 1:
        raise InputError("lm is scored by time and the other optimizers by loss: use two studies.")
    return SearchSpace(distributions, fixed_settings, is_baseline=GAUSS_NEWTON not in optimizers)


def _resolve_source(source: SpaceSource | None, problem: Problem) -> tuple[object, dict[str, Any]]:
    """Return the unvalidated domain of each setting, and the fixed settings."""
    if source in (None, "default"):
        low, high = DEFAULT_POINT_RANGE_1D if len(problem.coords) == 1 else DEFAULT_POINT_RANGE
        return DEFAULT_SPACE | {"points": {"low": low, "high": high, "log": True}}, {}
    if source == "paper":
        point_counts = {k: v for k, v in (problem.paper or {}).items() if k.endswith("points")}
        return PAPER_SPACE, PAPER_FIXED_SETTINGS | point_counts
    if isinstance(source, str | Path):
        if not Path(source).exists():
            raise create_name_error("space or file", str(source), ["default", "paper"])
        return read_json(source), {}
    return source, {}


def _create_distribution(name: str, domain: Any) -> BaseDistribution:
    """A list is a choice; a pair, or a dict with `low` and `high`, is a range."""
    if name in UNTUNABLE_SETTINGS:
        raise InputError(f"{name} cannot be tuned: it defines the task. Remove it from the space.")

    def validate(value: object) -> Any:
        return validate_settings({name: value})[name]

    if isinstance(domain, CategoricalDistribution):
        domain = list(domain.choices)
    elif isinstance(domain, IntDistribution | FloatDistribution):
        domain = {key: getattr(domain, key) for key in ("low", "high", "log", "step")}
    elif isinstance(domain, tuple) and len(domain) == 2 and not isinstance(domain[0], str):
        domain = {"low": domain[0], "high": domain[1]}
    try:
        if not isinstance(domain, Mapping):
            choices = domain if isinstance(domain, list | tuple | range) else [domain]
            return CategoricalDistribution([validate(choice) for choice in choices])
        bounds = {key: validate(domain[key]) for key in ("low", "high")}
        is_integer = inspect_parameters(Settings)[name].value_type is int
        return (IntDistribution if is_integer else FloatDistribution)(**{**domain, **bounds})
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f'The space for {name} must be a list of choices, or a range such as {{"low": 8, '
            f'"high": 16}}: {error}'
        ) from None
