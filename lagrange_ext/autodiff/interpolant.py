"""A table of values as a differentiable function."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, overload

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline
from torch import Tensor
from torch.overrides import handle_torch_function, has_torch_function

from lagrange_ext.autodiff.tracing import TracedArray, find_user_location
from lagrange_ext.errors import ProblemError

KINDS, EXTRAPOLATIONS = ("linear", "cubic", "previous"), (None, "constant", "linear")
# Of the outermost intervals. The slope continues so far, or an iterate that overshoots a little
# would meet a kink at the table's end.
END_MARGIN = 0.1


class Interpolant:
    """The function through the points (x[i], y[i]), in any order. It takes tensors or arrays.

    Args:
        kind: "linear"; "cubic", for a not-a-knot spline; or "previous", for steps that each last
            from their x to the next, and the last one forever.
        extrapolate: "constant" or "linear". By default, a solution must stay within the table.
    """

    def __init__(
        self,
        x: ArrayLike,
        y: ArrayLike,
        kind: Literal["linear", "cubic", "previous"] = "linear",
        extrapolate: Literal["constant", "linear"] | None = None,
    ) -> None:
        for name, value, choices in (
            ("kind", kind, KINDS),
            ("extrapolate", extrapolate, EXTRAPOLATIONS),
        ):
            if value not in choices:
                raise ProblemError(f"Interpolant's {name} must be one of {choices}, not {value!r}.")
        self.x, self.y = _sort_table(_to_column("x", x), _to_column("y", y))
        self.kind, self.extrapolate = kind, extrapolate
        self._starts, self._series = self._create_pieces()

    @overload
    def __call__(self, x: Tensor) -> Tensor: ...
    @overload
    def __call__(self, x: ArrayLike) -> np.ndarray: ...
    def __call__(self, x: Any) -> Any:
        """The values, in the shape of `x`."""
        function = interp_previous if self.kind == "previous" else interp
        if isinstance(x, Tensor) and has_torch_function((x,)):  # a trace sees one operation
            values = handle_torch_function(function, (x,), x, self.x, self)
        elif isinstance(x, TracedArray):
            values = x.__array_function__(function, (), (x, self.x, self), {})
        else:
            values = self.evaluate(x)
        return values if (audit := _AUDIT.get()) is None else audit.record(self, x, values)

    def evaluate(self, x: Any) -> Any:
        """By Horner's rule on each piece."""
        is_tensor = isinstance(x, Tensor)
        x = x * 1.0 if is_tensor else np.asarray(x, dtype=float)
        points = x.numpy(force=True) if is_tensor else x
        pieces = np.searchsorted(self._starts[1:], points, "right")
        convert: Callable[[np.ndarray], Any] = x.new_tensor if is_tensor else np.asarray
        offsets, values = x - convert(self._starts[pieces]), convert(self._series[0, pieces])
        for coefficients in self._series[1:]:
            values = values * offsets + convert(coefficients[pieces])
        return values

    def __repr__(self) -> str:
        return (
            f"Interpolant({len(self.x)} points from {self.x[0]:g} to {self.x[-1]:g}, {self.kind})"
        )

    def _create_pieces(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each starts, and its polynomial about that point: (powers, pieces), descending."""
        x, y, steps = self.x, self.y, np.diff(self.x)
        if self.kind == "cubic":
            series, slopes = (spline := CubicSpline(x, y)).c, spline(x[[0, -1]], 1)
        else:
            series = np.stack([np.diff(y) / steps * (self.kind == "linear"), y[:-1]])
            slopes = series[0, [0, -1]]
        slopes = slopes * (self.extrapolate != "constant")
        margins = END_MARGIN * steps[[0, -1]] * [-1, 1]
        (first, last), (low, high) = x[[0, -1]] + margins, y[[0, -1]] + slopes * margins
        outer = slopes * (self.extrapolate == "linear")
        ends = np.zeros((len(series), 4))
        ends[-2:] = [[outer[0], *slopes, outer[1]], [low, low, y[-1], high]]
        return np.array([first, first, *x, last]), np.hstack([ends[:, :2], series, ends[:, 2:]])


def interp(x: Any, knots: np.ndarray, table: Interpolant) -> Any:
    """A trace takes it for NumPy's function of this name, with a kink at each of `knots`."""
    return table.evaluate(x)


def interp_previous(x: Any, knots: np.ndarray, table: Interpolant) -> Any:
    """Likewise, with a jump."""
    return table.evaluate(x)


class TableRead(NamedTuple):
    table: Interpolant
    location: str | None
    arguments: np.ndarray

    @property
    def excess(self) -> np.ndarray:
        """The distance of each argument from the table's range."""
        return np.abs(self.arguments - self.arguments.clip(*self.table.x[[0, -1]]))

    def measure_overrun(self) -> np.ndarray:
        """`excess`, except beyond the last of a table's steps."""
        return self.excess * ((self.table.kind != "previous") | (self.arguments < self.table.x[0]))


@dataclass
class TableAudit:
    """Lists the calls of tables that must not extrapolate.

    Attributes:
        altered: The index of a call that returns other values outside its table. That shows
            whether they are used, or discarded as by `torch.where`.
    """

    altered: int | None = None
    reads: list[TableRead] = field(default_factory=list)

    def record(self, table: Interpolant, x: Any, values: Any) -> Any:
        if table.extrapolate is not None:
            return values
        arguments = x.numpy(force=True) if isinstance(x, Tensor) else x
        self.reads.append(TableRead(table, find_user_location(), np.array(arguments, dtype=float)))
        if self.altered != len(self.reads) - 1:
            return values
        change = (self.reads[-1].excess > 0) * (np.abs(table.y).max() or 1)
        return values + (values.new_tensor(change) if isinstance(values, Tensor) else change)


_AUDIT = ContextVar[TableAudit | None]("audit", default=None)


@contextmanager
def audit_tables(altered: int | None = None) -> Iterator[TableAudit]:
    with _AUDIT.set(audit := TableAudit(altered)):
        yield audit


def find_extrapolations(
    evaluate: Callable[[], np.ndarray],
) -> tuple[np.ndarray, dict[int, TableRead]]:
    """Call `evaluate`, which returns a row for each point.

    Returns:
        Its result; and by their index, the calls whose values outside the table reach that. Their
        other arguments are moved into the table.
    """
    with audit_tables() as audit:
        result, found = evaluate(), {}
    for index, read in enumerate(audit.reads):
        if (read.excess > 0).any():
            with audit_tables(index):
                is_changed = np.abs(evaluate() - result).reshape(len(result), -1).sum(1) > 0
            arguments = read.arguments
            if arguments.shape[:1] == is_changed.shape:
                arguments = np.where(
                    is_changed, arguments.T, arguments.T.clip(*read.table.x[[0, -1]])
                ).T
            if is_changed.any():
                found[index] = read._replace(arguments=arguments)
    return result, found


def describe_extrapolation(read: TableRead) -> str:
    """A sentence without its full stop."""
    name = f"The Interpolant at {read.location}" if read.location else "An Interpolant"
    value = read.arguments.ravel()[np.nanargmax(read.excess)]
    first, last = read.table.x[[0, -1]]
    return f"{name} is read at {value:.6g}, and its table runs from {first:g} to {last:g}"


def _to_column(name: str, values: ArrayLike) -> np.ndarray:
    try:
        column = np.array(values, dtype=float)
    except (RuntimeError, TypeError, ValueError) as error:
        raise ProblemError(f"Interpolant's {name} must be constant numbers: {error}") from None
    if column.size < 2 or column.size not in column.shape:
        raise ProblemError(
            f"Interpolant's {name} must be one column of at least 2 numbers, "
            f"not of shape {column.shape}."
        )
    if len(invalid := np.flatnonzero(~np.isfinite(column := column.ravel()))):
        raise ProblemError(
            f"Interpolant's {name}[{invalid[0]}] is {column[invalid[0]]}. Remove that row."
        )
    return column


def _sort_table(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if len(x) != len(y):
        raise ProblemError(
            f"Interpolant's x has {len(x)} values, and its y {len(y)}. Give as many of each."
        )
    order = np.argsort(x, kind="stable")
    if len(repeats := np.flatnonzero(np.diff(x[order]) == 0)):
        first, second = order[repeats[0] :][:2]
        raise ProblemError(
            f"Interpolant's x[{first}] and x[{second}] are both {x[first]:g}. Remove one; "
            'for steps, use kind="previous".'
        )
    return x[order], y[order]
