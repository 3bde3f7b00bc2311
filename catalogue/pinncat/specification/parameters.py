"""The keyword arguments of a problem function: their types, defaults and ranges."""

import inspect
from annotationlib import Format, ForwardRef
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from types import NoneType
from typing import Any, get_args

from pinncat.errors import InputError, create_name_error
lazy from pinncat.specification.schemas import create_schema, validate_value

LITERALS = {"true": True, "false": False, "none": None}


@dataclass(frozen=True)
class Range:
    """The allowed values of a parameter, declared as `n: Annotated[float, Range(0, 5)] = 3.0`.

    Attributes:
        low: The inclusive lower bound.
        high: The upper bound, inclusive unless `below_high` is true.
        meaning: A description for `pinncat show` and for error messages.
    """

    low: float
    high: float
    meaning: str = ""
    below_high: bool = False

    def __contains__(self, value: Any) -> bool:
        return self.low <= value <= self.high and not (self.below_high and value == self.high)

    def __str__(self) -> str:
        return f"[{self.low:g}, {self.high:g}{')' if self.below_high else ']'}"


@dataclass(frozen=True)
class Parameter:
    """One parameter of a problem function, or one field of `Settings`."""

    name: str
    default: Any  # `inspect.Parameter.empty` if there is none
    value_type: object
    range: Range | None
    is_optional: bool

    @property
    def is_numeric(self) -> bool:
        return self.value_type in (int, float, Real)

    def validate(self, value: object) -> Any:
        """Convert `value`, or its text, to the parameter's type; or raise `InputError`."""
        if value is inspect.Parameter.empty:
            raise InputError(f"Parameter {self.name} has no default. Give it a value.")
        if self.value_type is str:
            return value
        if isinstance(value, str):
            value = parse_literal(value)
        meaning = f" ({self.range.meaning})" if self.range and self.range.meaning else ""
        schema = create_schema(self.value_type, self.range, self.is_optional)
        return validate_value(self.name + meaning, value, schema)


def parse_literal(text: str) -> object:
    """Parse a number, "true", "false" or "none". Any other text is returned unchanged."""
    for number_type in (int, float):
        with suppress(ValueError):
            return number_type(text)
    return LITERALS.get(text.strip().lower(), text)


def inspect_parameters(function: Callable[..., Any]) -> dict[str, Parameter]:
    """Read the named parameters of `function` from its signature and annotations."""
    signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
    return {
        name: _create_parameter(declaration, function)
        for name, declaration in signature.parameters.items()
        if declaration.kind not in (declaration.VAR_POSITIONAL, declaration.VAR_KEYWORD)
    }


def validate_arguments(
    function: Callable[..., Any], arguments: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the validated value of every parameter of `function`, defaults included."""
    parameters = inspect_parameters(function)
    for name in arguments:
        if name not in parameters:
            raise create_name_error("parameter", name, parameters)
    return {
        name: parameter.validate(arguments.get(name, parameter.default))
        for name, parameter in parameters.items()
    }


def _create_parameter(declaration: inspect.Parameter, function: Callable[..., Any]) -> Parameter:
    hint, default = _resolve_annotation(declaration.annotation, function), declaration.default
    is_optional = default is None or NoneType in get_args(hint)
    if NoneType in get_args(hint):
        hint = next(member for member in get_args(hint) if member is not NoneType)
    ranges = (item for item in getattr(hint, "__metadata__", ()) if isinstance(item, Range))
    value_type = hint.__origin__ if hasattr(hint, "__metadata__") else hint
    if value_type is declaration.empty:  # an integer default, as in `length=1`, need not be a count
        value_type = Real if type(default) is int else type(default)
    return Parameter(declaration.name, default, value_type, next(ranges, None), is_optional)


def _resolve_annotation(annotation: Any, function: Callable[..., Any]) -> Any:
    """Resolve an annotation that `from __future__ import annotations` left as a string."""
    if not isinstance(annotation, str):
        return annotation
    try:
        return ForwardRef(annotation).evaluate(globals=getattr(function, "__globals__", {}))
    except NameError:
        return inspect.Parameter.empty
