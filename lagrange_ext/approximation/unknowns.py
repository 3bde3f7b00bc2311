"""Constants that are trained together with the solution."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from numbers import Real

import numpy as np
import torch
from torch import Tensor

from lagrange_ext.approximation.fields import UnknownField, is_finite_number
from lagrange_ext.autodiff.tracing import find_user_location
from lagrange_ext.backend import dde
from lagrange_ext.errors import ProblemError

DIFFERENCE_STEP = 1e-4  # for central differences in a variable, whose scale is 1
NEAR_ZERO_RATIO = 1e-3  # of a positive unknown to its start
NONZERO_SHIFT = 0.1  # added to the variables, since a coefficient may start at zero


class Unknown:
    """A constant to solve for. Use `.value` in equations; `.variable` is the `dde.Variable`.

    For the variable v, which starts at 0, the value is `start + |start| v`, with 1 in place of a
    zero `|start|`; or `start exp(v)` if `positive`.

    Args:
        lower: The least value that a fit may give it; `upper` is the greatest.
        prior: The mean and the standard deviation of a Gaussian prior on its value.
    """

    def __init__(
        self,
        start: float = 1.0,
        positive: bool = False,
        lower: float | None = None,
        upper: float | None = None,
        prior: tuple[float, float] | None = None,
    ) -> None:
        if not math.isfinite(start) or (positive and start <= 0):
            expected = "a finite number above zero" if positive else "a finite number"
            raise ProblemError(f"The start of an unknown must be {expected}, not {start}.")
        self.start, self.positive, self.prior = float(start), positive, prior
        self.lower = -math.inf if lower is None else lower
        self.upper = math.inf if upper is None else upper
        self.variable: Tensor = dde.Variable(0.0, dtype=torch.float64)
        self.first_read_location: str | None = None  # the file and line that first read `value`

    @property
    def value(self) -> Tensor:
        self.first_read_location = self.first_read_location or find_user_location()
        if self.positive:
            return self.start * torch.exp(self.variable)
        return self.start + (abs(self.start) or 1.0) * self.variable

    @property
    def definition(self) -> tuple:
        """What two experiments that share it must agree on."""
        prior = None if self.prior is None else tuple(self.prior)
        return self.start, self.positive, self.lower, self.upper, prior

    @property
    def is_bounded(self) -> bool:
        return self.lower > (0 if self.positive else -math.inf) or self.upper < math.inf

    def to_variable(self, value: float) -> float:
        """The inverse of `value`."""
        if self.positive:
            return math.log(value / self.start) if value > 0 else -math.inf
        return (value - self.start) / (abs(self.start) or 1.0)

    def validate(self, name: str) -> None:
        """Raise a `ProblemError`, which calls it `name`, unless its bounds and prior are valid."""
        lower, upper, prior = self.lower, self.upper, self.prior
        if not (isinstance(lower, Real) and isinstance(upper, Real) and lower < upper):
            raise ProblemError(
                f"The unknown {name} needs numbers with lower < upper, not {lower!r} and {upper!r}."
            )
        if not lower <= self.start <= upper:
            raise ProblemError(
                f"The unknown {name} starts at {self.start:g}, outside its bounds, {lower:g} to "
                f"{upper:g}. Change start, or the bounds."
            )
        if prior is not None and not (
            np.shape(prior) == (2,) and all(map(is_finite_number, prior)) and prior[1] > 0
        ):
            raise ProblemError(
                f"The prior of the unknown {name} must be a mean and a standard deviation above 0, "
                f"not {prior!r}."
            )


type VariableItem = Unknown | UnknownField | Tensor
type VariableSpec = VariableItem | Iterable[VariableItem] | Mapping[str, VariableItem]


class Variables:
    """`Unknown`s, bare `dde.Variable`s and the coefficients of fields as one vector.

    The entries of constants have a scale of 1.

    Attributes:
        slices: By name, the entries of each of `items`.
        tensors: The leaves that the user's functions read.
        names: Of each entry, for messages.
        unit: The tensors' entries are the vector times this: (size,).
        start: The initial vector: (size,).
        start_values: What the equations read at `start`: (size,).
    """

    def __init__(self, items: VariableSpec) -> None:
        if not isinstance(items, Mapping):
            sequence = [items] if isinstance(items, Unknown | UnknownField | Tensor) else items
            items = {f"variable {i}": item for i, item in enumerate(sequence, 1)}
        self.items = dict(items)
        self.unknowns = {name: i for name, i in items.items() if isinstance(i, Unknown)}
        self.fields = {name: i for name, i in items.items() if isinstance(i, UnknownField)}
        self.tensors = [
            i.variable if isinstance(i, Unknown | UnknownField) else i for i in items.values()
        ]
        if not all(isinstance(t, Tensor) and t.is_leaf and t.requires_grad for t in self.tensors):
            raise ProblemError("Each variable must be a dde.Variable or an Unknown.")
        for name, unknown in self.unknowns.items():
            unknown.validate(name)
        self.names, self.slices = list[str](), dict[str, slice]()
        for name, tensor in zip(items, self.tensors, strict=True):
            self.slices[name] = slice(len(self.names), len(self.names) + tensor.numel())
            self.names += [name] * tensor.numel()
        self.is_positive = [n in self.unknowns and self.unknowns[n].positive for n in self.names]
        self.is_constant = np.array([name not in self.fields for name in self.names], bool)
        start = _flatten_tensors(self.tensors)
        self.unit = torch.where((start != 0) & torch.as_tensor(self.is_constant), start.abs(), 1.0)
        self.start = start / self.unit
        self.size = len(start)
        self.start_values = self.get_values()

    @property
    def is_bounded(self) -> bool:
        return any(unknown.is_bounded for unknown in self.unknowns.values())

    @property
    def names_with_priors(self) -> list[str]:
        return [*(n for n, u in self.unknowns.items() if u.prior is not None), *self.fields]

    @cached_property
    def bounds(self) -> np.ndarray:
        """Of the vector: (2, size)."""
        bounds = np.repeat([[-np.inf], [np.inf]], self.size, 1)
        for name, unknown in self.unknowns.items():
            limits = map(unknown.to_variable, (unknown.lower, unknown.upper))
            bounds[:, self.slices[name].start] = list(limits)
        return bounds / self.unit.numpy(force=True)

    def assign(self, vector: Tensor) -> None:
        """Write a vector, (size,), into the tensors."""
        parts = split_entries(vector * self.unit, self.tensors) if self.size else []
        for tensor, part in zip(self.tensors, parts, strict=True):
            tensor.data.copy_(part)

    def compute_values(self, vector: Tensor) -> Tensor:
        """Assign the vector, and return the values that the equations then read: (size,)."""
        self.assign(vector)
        return self.get_values()

    def compute_derivatives(self, vector: Tensor) -> Tensor:
        """The derivative of each value with respect to its entry of the vector."""
        above = self.compute_values(vector + DIFFERENCE_STEP)
        below = self.compute_values(vector - DIFFERENCE_STEP)
        return (above - below) / (2 * DIFFERENCE_STEP)

    def describe_first_read(self, name: str) -> str:
        """A sentence on where the unknown was first read, or an empty string."""
        location = self.unknowns[name].first_read_location if name in self.unknowns else None
        return f"Its value is first read at {location}. " if location else ""

    def find_near_zero(self, vector: np.ndarray) -> np.ndarray:
        """The mask of the positive unknowns that are far below their starts."""
        return np.array(self.is_positive, bool) & (vector < math.log(NEAR_ZERO_RATIO))

    def get_vector(self) -> Tensor:
        return _flatten_tensors(self.tensors) / self.unit

    def get_values(self) -> Tensor:
        """Those of a field are its coefficients."""
        pairs = zip(self.items.values(), self.tensors, strict=True)
        return _flatten_tensors([i.value if isinstance(i, Unknown) else t for i, t in pairs])

    def describe_bound_violation(self) -> str | None:
        """A message if an unknown's present value is outside its bounds."""
        for name, unknown in self.unknowns.items():
            if not unknown.lower <= (value := unknown.value.item()) <= unknown.upper:
                return (
                    f"The conditions hold for {name} = {value:.6g}, outside its bounds, "
                    f"{unknown.lower:g} to {unknown.upper:g}. Try another start or a guess, or "
                    "widen the bounds."
                )
        return None


def split_entries(vector: Tensor, tensors: Sequence[Tensor]) -> list[Tensor]:
    """The leading entries of `vector`, in the shapes of `tensors`."""
    ends = accumulate(tensor.numel() for tensor in tensors)
    return [vector[end - t.numel() : end].view_as(t) for t, end in zip(tensors, ends, strict=True)]


def _flatten_tensors(tensors: list[Tensor]) -> Tensor:
    return torch.cat([torch.zeros(0).double(), *(t.detach().double().ravel() for t in tensors)])
