"""Tracing of the user's functions: their non-smooth operations, derivatives and graph cuts.

Random points miss a narrow feature, and autograd differentiates a jump to zero. Both can be located
from the operands of the operations that produce them.
"""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch._C._functorch import is_functorch_wrapped_tensor
from torch.autograd.graph import Node
from torch.overrides import TorchFunctionMode

PACKAGE_NAME = __name__.partition(".")[0]
LIBRARY_PACKAGES = {"torch", "numpy", "scipy", "deepxde"}
# Functions of this package that a user's expression calls: `Unknown.value` and an `Interpolant`.
HOOK_NAMES = "__torch_function__", "value", "__call__"
# A transition is O(1) wide in its argument. Over a larger range, the points may not resolve it.
STEEP_ARGUMENT_RANGE = 100

type Operand = np.ndarray | float
type SwitchKey = tuple[str, int]


class SwitchKind(StrEnum):
    """The type of a localized feature. The value is its name in messages."""

    JUMP = "jump"
    KINK = "kink"
    TRANSITION = "steep transition"  # smooth, and O(1) wide in the switching function
    EDGE = "edge of an interior condition"
    UNTRACED = "narrow or discontinuous data"
    JUNCTION = "junction with another condition"
    SMALL_PART = "small hole or thin slot"
    BOUNDARY_FEATURE = "feature of a condition"


@dataclass(frozen=True)
class Switch:
    """An operation that changes branch where its switching functions change sign.

    Attributes:
        values: The k switching functions at the traced points, of shape (points, k).
        is_index: Whether `values` are branch indices instead, so that any change is a switch.
        location: The file and line of the operation in the user's code, if known.
        argument: For indices, the smooth function whose levels separate the branches, if any.
        occurrence: The number of earlier switches with the same description.
    """

    kind: SwitchKind
    values: np.ndarray
    is_index: bool
    location: str | None
    node: Node | None = None  # in the autograd graph, if the operation is differentiable
    argument: np.ndarray | None = None
    occurrence: int = 0

    @property
    def key(self) -> SwitchKey:
        """The same in each call of the function."""
        return str(self), self.occurrence

    @property
    def is_active(self) -> bool:
        """Whether the branch may change between the traced points.

        A jump is always active, since it may bound a region that contains none of them.
        """
        if self.kind == SwitchKind.TRANSITION:
            return bool((np.ptp(self.values, 0) > STEEP_ARGUMENT_RANGE).any())
        branches = self.values if self.is_index else np.sign(self.values)
        return self.kind == SwitchKind.JUMP or bool((np.ptp(branches, 0) > 0).any())

    def __str__(self) -> str:
        return describe_switch(self.kind, self.location)


def describe_switch(kind: str, location: str | None) -> str:
    """A noun phrase for messages, such as "the jump at model.py, line 12"."""
    return f"the {kind}" + (f" at {location}" if location else "")


@dataclass(frozen=True)
class Derivative:
    """A call of `torch.autograd.grad` in the user's code.

    Attributes:
        quantity: The differentiated values, of shape (points,).
        gradient: Their gradient according to autograd, of shape (points, dim).
        perturbation: A zero leaf tensor added to the gradient. The derivative of a residual with
            respect to it is nonzero in the components that the residual uses.
        location: The file and line of the call.
    """

    quantity: np.ndarray
    gradient: np.ndarray
    perturbation: Tensor
    node: Node | None  # of the quantity, in the autograd graph
    location: str
    switch_count: int  # the numbers of switches and graph cuts recorded before it;
    cut_count: int  # later ones cannot affect it


def _subtract(a: Operand, b: Operand = 0.0, *_: object) -> list[Operand]:
    return [1.0 * a - b]  # the factor converts a Boolean or unsigned operand


def _get_argument(a: Operand, *_: object) -> list[Operand]:
    return [a]


def _subtract_bounds(a: Operand, *bounds: Operand | None) -> list[Operand]:
    return [a - bound for bound in bounds if bound is not None]


def _find_knot_interval(a: np.ndarray, knots: np.ndarray, *_: object) -> list[Operand]:
    return [np.searchsorted(np.ravel(knots), a)]


def _compute_quotient(a: Operand, b: Operand = 1, *_: object) -> list[Operand]:
    return [a // b]


class _SwitchRule(NamedTuple):
    """How to record an operation. Without `compute_values`, its result is the branch index."""

    kind: SwitchKind
    compute_values: Callable[..., list[Operand]] | None
    is_index: bool = False


_INTEGER_RESULT_RULE = _SwitchRule(SwitchKind.JUMP, None, is_index=True)
# Keyed by the name of the operation in torch or NumPy.
_SWITCH_RULES = {
    name: rule
    for names, rule in {
        "lt le gt ge less less_equal greater greater_equal": _SwitchRule(
            SwitchKind.JUMP, _subtract
        ),
        "sign sgn signbit heaviside": _SwitchRule(SwitchKind.JUMP, _get_argument),
        "floor ceil round rint trunc fix floor_divide floordiv": _INTEGER_RESULT_RULE,
        "bucketize searchsorted digitize long int argmax argmin": _INTEGER_RESULT_RULE,
        "remainder mod fmod frac": _SwitchRule(SwitchKind.JUMP, _compute_quotient, is_index=True),
        "abs absolute fabs relu leaky_relu": _SwitchRule(SwitchKind.KINK, _get_argument),
        "maximum minimum fmax fmin max min": _SwitchRule(SwitchKind.KINK, _subtract),
        "clamp clip clamp_min clamp_max": _SwitchRule(SwitchKind.KINK, _subtract_bounds),
        "interp": _SwitchRule(SwitchKind.KINK, _find_knot_interval, is_index=True),
        "interp_previous": _SwitchRule(SwitchKind.JUMP, _find_knot_interval, is_index=True),
        "exp tanh cosh sigmoid expit erf erfc ndtr atan arctan softplus": _SwitchRule(
            SwitchKind.TRANSITION, _get_argument
        ),
    }.items()
    for name in names.split()
}
_DETACHING_OPERATIONS = {"detach", "numpy", "array", "data", "item", "tolist", "tensor"}


def find_user_location() -> str | None:
    """The file and line of the calling user code; None if this package is the caller."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        module = frame.f_globals.get("__name__", "")
        package = module.partition(".")[0]
        is_hook = module == __name__ or frame.f_code.co_name in HOOK_NAMES
        if package == PACKAGE_NAME and not is_hook:
            return None
        if package not in LIBRARY_PACKAGES and package != PACKAGE_NAME:
            path = Path(frame.f_code.co_filename)  # Jupyter names a cell's file by a hash
            name = "a cell" if path.parent.name.startswith("ipykernel_") else path.name
            return f"{name}, line {frame.f_lineno}"
        frame = frame.f_back
    return None


def mark_sum(func: object, args: Sequence[Any], result: Any) -> None:
    """Let a scalar sum remember its terms, since `grad(q.sum(), x)` differentiates each of them."""
    if func in (torch.sum, Tensor.sum) and not result.ndim:
        result.summands = args[0]


def get_differentiated_values(args: Sequence[Any], kwargs: dict[str, Any], count: int) -> Tensor:
    """The quantity in a call of `torch.autograd.grad`: (count,), if it has a row for each point."""
    output, seeds = args[0][0], kwargs.get("grad_outputs")
    seed = seeds[0] if isinstance(seeds, Sequence) else seeds
    values = getattr(output, "summands", output) * (1 if seed is None else seed)
    return values.reshape(count, -1).sum(1) if values.shape[:1] == (count,) else values


class Trace(TorchFunctionMode):
    """A context manager that records operations on tensors, and on arrays from `wrap_array`.

    Switches and derivatives are recorded only if they have `point_count` rows.
    """

    def __init__(self, point_count: int) -> None:
        super().__init__()
        self.switches: list[Switch] = []
        self.derivatives: list[Derivative] = []
        self.cuts: list[str] = []  # locations at which a value left the autograd graph
        self._point_count, self._occurrences = point_count, Counter[object]()
        self._root_nodes: list[Node | None] = []  # the graph nodes of all differentiated tensors

    def find_differentiated_switches(self) -> list[Switch]:
        """The jumps and kinks on which a differentiated quantity may depend.

        A switch without an autograd node is included if it precedes the last derivative.
        """
        earlier = self.switches[: self.derivatives[-1].switch_count] if self.derivatives else []
        has_nodes = any(switch.node for switch in earlier)
        ancestors = _find_ancestors(self._root_nodes) if has_nodes else set()
        return [
            switch
            for switch in earlier
            if switch.kind != SwitchKind.TRANSITION
            and (switch.node is None or switch.node in ancestors)
        ]

    def find_jump_free_tables(self) -> set[SwitchKey]:
        """The tables with kinks that are differentiated at most once, which gives no jump."""
        leaves = {id(getattr(node, "variable", None)) for node in _find_ancestors(self._root_nodes)}
        inner = [d.node for d in self.derivatives if id(d.perturbation) in leaves]
        ancestors = _find_ancestors(inner)
        return {s.key for s in self.switches if s.is_index and s.node and s.node not in ancestors}

    def wrap_array(self, value: Any) -> Any:
        """A view of a NumPy array whose operations are recorded. Other values are unchanged."""
        if not isinstance(value, np.ndarray):
            return value
        traced = value.view(TracedArray)
        traced.recorder = self
        return traced

    def __torch_function__(
        self,
        func: Any,
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs, name = kwargs or {}, getattr(func, "__name__", "").strip("_")
        if name == "get":  # the `__get__` of a property, such as `data`
            name = func.__self__.__name__
        result = func(*args, **kwargs)
        mark_sum(func, args, result)
        if func is torch.autograd.grad:
            return self._record_derivative(args, kwargs, result)
        is_cut = name in _DETACHING_OPERATIONS or (
            isinstance(result, Tensor) and not torch.is_grad_enabled()
        )
        is_tracked = any(getattr(arg, "requires_grad", False) for arg in args)
        if is_cut and is_tracked and (location := find_user_location()):
            self.cuts.append(location)
        if not any(isinstance(a, Tensor) and is_functorch_wrapped_tensor(a) for a in args):
            self.record_switch(name, args, kwargs, result)
        return self.wrap_array(result) if name == "numpy" else result

    def record_switch(
        self, name: str, args: Sequence[Any], kwargs: dict[str, Any], result: object
    ) -> None:
        """Record the call of operation `name`, if it is non-smooth and made by the user's code."""
        if name not in _SWITCH_RULES or (location := find_user_location()) is None:
            return
        kind, compute_values, is_index = _SWITCH_RULES[name]
        operands = [_to_array(operand) for operand in [*args, *kwargs.values()]]
        with np.errstate(all="ignore"):
            if name in ("max", "min") and not (len(args) == 2 and isinstance(args[1], Tensor)):
                # A reduction switches where the index of its extremum changes.
                is_index, switching_values = True, [_to_array(getattr(result, "indices", None))]
            else:
                switching_values = (
                    [_to_array(result)] if compute_values is None else compute_values(*operands)
                )
        node = getattr(result, "grad_fn", None) if kind == SwitchKind.KINK else None
        for values in switching_values:
            if np.shape(values)[:1] == (self._point_count,):
                arguments = (a for a in operands if is_index and np.shape(a) == np.shape(values))
                columns = [
                    np.array(np.real(array), dtype=float).reshape(self._point_count, -1)
                    for array in (values, *arguments)
                ]
                argument = columns[1] if columns[1:] else None
                count = self._occurrences[kind, location]
                self.switches.append(
                    Switch(kind, columns[0], is_index, location, node, argument, count)
                )
                self._occurrences[kind, location] += 1

    def _record_derivative(
        self, args: Sequence[Any], kwargs: dict[str, Any], gradients: Sequence[Tensor]
    ) -> Sequence[Tensor]:
        gradient, *other_gradients = gradients
        self._root_nodes.append(args[0][0].grad_fn)
        output = get_differentiated_values(args, kwargs, self._point_count)
        is_pointwise = output.numel() == self._point_count and gradient is not None
        if not is_pointwise or len(gradient.shape) != 2 or not (location := find_user_location()):
            return gradients
        perturbation = torch.zeros_like(gradient, requires_grad=True)
        counts = len(self.switches), len(self.cuts)
        quantity, values = _to_array(output).ravel(), _to_array(gradient)
        self.derivatives.append(
            Derivative(quantity, values, perturbation, self._root_nodes[-1], location, *counts)
        )
        return gradient + perturbation, *other_gradients


class TracedArray(np.ndarray):
    """An array whose operations are recorded, for condition functions that take NumPy arrays."""

    recorder: Trace | None = None

    def __array_finalize__(self, source: object) -> None:
        self.recorder = getattr(source, "recorder", None)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        name = ufunc.__name__ if method == "__call__" else ""
        return self._call_and_record(getattr(ufunc, method), name, args, kwargs)

    def __array_function__(
        self,
        func: Callable[..., Any],
        types: Iterable[type],
        args: Iterable[Any],
        kwargs: Mapping[str, Any],
    ) -> Any:
        return self._call_and_record(
            func, "" if func in (np.max, np.min) else func.__name__, args, kwargs
        )

    def _call_and_record(
        self, func: Callable[..., Any], name: str, args: Iterable[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        args = [_unwrap(value) for value in args]
        kwargs = {key: _unwrap(value) for key, value in kwargs.items()}
        result = func(*args, **kwargs)
        if self.recorder is None:
            return result
        self.recorder.record_switch(name, args, kwargs, result)
        if type(result) in (list, tuple):
            return type(result)(map(self.recorder.wrap_array, result))
        return self.recorder.wrap_array(result)


def _find_ancestors(root_nodes: list[Node | None]) -> set[Node]:
    """The nodes of the autograd graph on which `root_nodes` depend, including themselves."""
    visited: set[Node] = set()
    pending = list(root_nodes)
    while pending:
        node = pending.pop()
        if node is not None and node not in visited:
            visited.add(node)
            pending += [parent for parent, _ in node.next_functions]
    return visited


def _unwrap(value: Any) -> Any:
    """`value` with each `TracedArray` replaced by a plain view, also in lists and tuples."""
    if type(value) in (list, tuple):
        return type(value)(map(_unwrap, value))
    return value.view(np.ndarray) if isinstance(value, TracedArray) else value


def _to_array(value: Any) -> Any:
    """`value` with a tensor or a `TracedArray` converted to a plain array, without being traced."""
    with torch._C.DisableTorchFunction():
        return value.numpy(force=True) if isinstance(value, Tensor) else _unwrap(value)
