"""The points of a sweep, and an order in which each follows a neighbor."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import islice, product
from numbers import Real
from typing import Any

from pinncat.errors import InputError, create_name_error
from pinncat.io.text_formats import format_json
from pinncat.specification.job import Job, create_job
from pinncat.specification.loader import ProblemSource, load_definition
from pinncat.specification.parameters import Parameter, inspect_parameters, validate_arguments
from pinncat.specification.settings import LIMIT_SETTINGS

MAX_POINTS = 10_000


@dataclass(frozen=True)
class Grid:
    """`job` is that of one point, and `over` has each swept parameter's values."""

    job: Job
    over: dict[str, list[Any]]

    @property
    def fixed_params(self) -> dict[str, Any]:
        return {name: value for name, value in self.job.params.items() if name not in self.over}

    @property
    def identity(self) -> dict[str, Any]:
        """What a stored sweep must match to be resumed. Each of its runs checks the code."""
        overrides = sorted(self.job.overrides.items())
        return {
            "problem": self.job.definition.name,
            "swept parameters": sorted(self.over),
            "parameters": self.fixed_params,
            "preset": self.job.preset,
            "settings": {name: value for name, value in overrides if name not in LIMIT_SETTINGS},
        }

    def list_points(self) -> list[dict[str, Any]]:
        """The product of the values. The last parameter varies fastest."""
        return [
            dict(zip(self.over, values, strict=True)) for values in product(*self.over.values())
        ]

    def list_path(self) -> list[int]:
        """Indices into `list_points`. Each step changes one parameter to an adjacent value."""
        path = [0]
        for values in self.over.values():
            order = list(range(len(values)))
            if all(isinstance(value, Real) for value in values):
                order.sort(key=values.__getitem__, reverse=values[0] > values[-1])
            path = [
                index * len(values) + offset
                for turn, index in enumerate(path)
                for offset in order[:: (-1) ** turn]
            ]
        return path

    def create_job(self, point: Mapping[str, Any]) -> Job:
        """Raises `InputError` for a value outside its parameter's range."""
        params = validate_arguments(self.job.definition.function, {**self.job.params, **point})
        return replace(self.job, params=params)

    def format_command(self) -> str:
        pairs = (("--over", f"{k}={','.join(map(str, v))}") for k, v in self.over.items())
        job = replace(self.job, params=self.fixed_params)
        return job.format_command("sweep", *(argument for pair in pairs for argument in pair))


def create_grid(
    problem: ProblemSource,
    over: Mapping[str, Iterable[Any]],
    params: Mapping[str, Any] | None,
    **settings: Any,
) -> Grid:
    """Validate the arguments of `sweep`. One value of each parameter must be within its range."""
    if not isinstance(over, Mapping) or not over:
        raise InputError(f'over must be a dict of lists, such as {{"n": [1, 2]}}, not {over!r}.')
    if settings.get("observations") is not None:
        raise InputError(
            "sweep takes no observations. Put Observations among the problem's conditions instead."
        )
    definition, params = load_definition(problem), params or {}
    parameters, values = inspect_parameters(definition.function), {}
    for name, items in over.items():
        if name not in parameters:
            raise create_name_error("parameter", name, parameters)
        if name in params:
            raise InputError(f"Parameter {name} is both swept and fixed. Omit one of them.")
        values[name] = _validate_values(parameters[name], items)
    if (count := math.prod(map(len, values.values()))) > MAX_POINTS:
        raise InputError(f"over spans {count:,} points; the limit is {MAX_POINTS:,}. Give fewer.")
    valid = {name: _find_valid_value(parameters[name], items) for name, items in values.items()}
    return Grid(create_job(definition, {**params, **valid}, **settings), values)


def _validate_values(parameter: Parameter, items: Any) -> list[Any]:
    """Their type, but not their range."""
    items = items.tolist() if hasattr(items, "tolist") else items
    is_list = isinstance(items, Iterable) and not isinstance(items, str | Mapping)
    if not is_list or not (items := list(islice(items, MAX_POINTS + 1))):
        raise InputError(f"over[{parameter.name!r}] must be a list of one or more values.")
    values = list(map(replace(parameter, range=None).validate, items))
    if len(set(map(format_json, values))) < len(values):
        raise InputError(f"over repeats a value of {parameter.name}. Give each once.")
    return values


def _find_valid_value(parameter: Parameter, values: list[Any]) -> Any:
    """The first within the range, or else the first."""
    limits = parameter.range
    return next((v for v in values if not limits or v is None or v in limits), values[0])
