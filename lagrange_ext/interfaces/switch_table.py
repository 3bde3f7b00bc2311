"""The switching functions of a traced function, as columns that can be evaluated at any points."""

from collections.abc import Callable
from itertools import compress
from typing import NamedTuple

import numpy as np

from lagrange_ext.autodiff.tracing import Switch, SwitchKey, SwitchKind
from lagrange_ext.geometry.domain import Domain
from lagrange_ext.geometry.solids import replace_coordinate

SAMPLE_COUNT = 61  # a prime, so that no constant array has as many rows by chance
SMALL_STEP = 1e-7  # in box fractions

type Tracer = Callable[[np.ndarray], list[Switch]]  # from points, (N, dim)
type _Key = tuple[str, int, int]  # a switch's description, its occurrence, and a column of it


class SwitchValues(NamedTuple):
    """Both are (N, columns), and NaN where the operation was not reached."""

    branches: np.ndarray  # they differ across a switch
    arguments: np.ndarray  # continuous; across a switch they pass a level, by default 0


class SwitchTable:
    """The jumps and kinks that lie at fixed coordinates.

    Args:
        trace: The function for one solution and one value of the variables.
        trace_other: For others. A switch that differs between the two is left out.

    Attributes:
        names: Of the columns, for messages.
        dependencies: Whether each column depends on each coordinate: (columns, dim).
    """

    def __init__(self, domain: Domain, trace: Tracer, trace_other: Tracer | None = None) -> None:
        self._trace = trace
        points, others = np.random.uniform(
            domain.lower, domain.upper, (2, SAMPLE_COUNT, domain.dim)
        )
        switches = _index_switches(trace, points)
        self._keys = list(switches)
        self.dependencies = np.zeros((len(switches), domain.dim), bool)
        self._all_keys, self._moving_keys = {key[:2] for key in switches}, set[SwitchKey]()
        if switches:
            base = self.evaluate(points)
            for axis in range(domain.dim):
                moved = self.evaluate(replace_coordinate(points, axis, others[:, axis]))
                self.dependencies[:, axis] = _find_changes(base, moved)
            is_fixed = ~_find_changes(base, self._evaluate(trace_other or trace, points))
            self._moving_keys = {key[:2] for key in compress(switches, ~is_fixed)}
            # A function of earlier switches alone is piecewise constant, and adds nothing to them.
            is_fixed &= _find_changes(base, self.evaluate(points + SMALL_STEP * (others - points)))
            self._keys = list(compress(switches, is_fixed))
            self.dependencies = self.dependencies[is_fixed]
        self.names = [key[0] for key in self._keys]
        self.is_index = np.array([switches[key].is_index for key in self._keys], bool)
        self.is_kink = np.array([switches[key].kind == SwitchKind.KINK for key in self._keys], bool)

    def get_fixed_keys(self, excluded: np.ndarray) -> set[SwitchKey]:
        """Those of the switches that neither move nor have a column in the mask `excluded`."""
        return (
            self._all_keys - self._moving_keys - {key[:2] for key in compress(self._keys, excluded)}
        )

    def evaluate(self, points: np.ndarray) -> SwitchValues:
        return self._evaluate(self._trace, points)

    def _evaluate(self, trace: Tracer, points: np.ndarray) -> SwitchValues:
        switches = _index_switches(trace, points)
        branches, arguments = np.full((2, len(self._keys), len(points)), np.nan)
        for index, key in enumerate(self._keys):
            if (switch := switches.get(key)) is not None:
                values = switch.values[:, key[2]]
                branches[index] = values if switch.is_index else np.sign(values)
                arguments[index] = values if switch.argument is None else switch.argument[:, key[2]]
        return SwitchValues(branches.T, arguments.T)


def _index_switches(trace: Tracer, points: np.ndarray) -> dict[_Key, Switch]:
    with np.errstate(all="ignore"):
        switches = [switch for switch in trace(points) if switch.kind != SwitchKind.TRANSITION]
    return {(*s.key, column): s for s in switches for column in range(s.values.shape[1])}


def _find_changes(first: SwitchValues, second: SwitchValues) -> np.ndarray:
    """Which columns differ at any point: (columns,)."""
    return (np.abs(np.subtract(first, second)) > 0).any((0, 1))
