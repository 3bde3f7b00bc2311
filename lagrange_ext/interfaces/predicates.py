"""Finds the interior surfaces and regions on which a condition's predicate holds."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.assembly.residual_blocks import ResidualBlock
from lagrange_ext.autodiff.tracing import Switch, SwitchKind, TracedArray, find_user_location
from lagrange_ext.geometry.domain import Domain
from lagrange_ext.interfaces.crossings import find_crossings
from lagrange_ext.interfaces.switch_table import SwitchTable

GRID_SIZE, LINE_COUNT = 65, 5  # a predicate takes one point at a time
SIDE_DISTANCE = 1e-4  # of the coordinates' magnitude; beyond the tolerance of `np.isclose`
SURFACE_POINT_COUNT, VOLUME_POINT_COUNT = 40, 600
TOLERANCE_RATIO = 1e-5  # to the extent; a smaller bound in a comparison is a tolerance
COMPARISONS = {"less", "less_equal", "greater", "greater_equal", "equal", "isclose", "allclose"}


class InteriorPredicate(NamedTuple):
    block: ResidualBlock
    table: SwitchTable
    has_volume: bool  # or else it holds on surfaces alone


class _TracedPoint(TracedArray):
    """Its elements are traced too, and its truth is forced, so that `and` and `or` run on."""

    recorder: _PredicateRecorder  # type: ignore[assignment]

    def __getitem__(self, index: Any) -> Any:
        return self.recorder.wrap_array(self.view(np.ndarray)[index])

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __bool__(self) -> bool:
        return self.recorder.truth


class _PredicateRecorder:
    """The switching functions in one call of a predicate, by line and occurrence."""

    def __init__(self, truth: bool, tolerance: float) -> None:
        self.truth, self._tolerance = truth, tolerance
        self.values: dict[str | None, list[float]] = defaultdict(list)

    def wrap_array(self, value: Any) -> Any:
        if not isinstance(value, np.ndarray | np.generic):
            return value
        traced = np.asarray(value).view(_TracedPoint)
        traced.recorder = self
        return traced

    def record_switch(self, name: str, args: Sequence[Any], *_: object) -> None:
        if name == "absolute":
            self.values[find_user_location()] += np.ravel(args[0]).tolist()
        elif name in COMPARISONS and not any(map(self._is_tolerance, args[:2])):
            self.values[find_user_location()] += np.ravel(1.0 * args[0] - args[1]).tolist()

    def _is_tolerance(self, operand: object) -> bool:
        return isinstance(operand, float) and 0 < abs(operand) <= self._tolerance


def _trace_predicate(block: ResidualBlock, domain: Domain, points: np.ndarray) -> list[Switch]:
    """Its comparisons at interior points, along the paths on which all hold, and none does."""
    columns: dict[tuple[bool, str | None, int], np.ndarray] = defaultdict(
        lambda: np.full((len(points), 1), np.nan)
    )
    for row, point in enumerate(points):
        for truth in (True, False):
            recorder = _PredicateRecorder(truth, TOLERANCE_RATIO * domain.extent.min())
            with suppress(ArithmeticError, LookupError, TypeError, ValueError):  # a forced path
                block.predicate(recorder.wrap_array(point[None]), np.zeros(1, bool))
            for location, values in recorder.values.items():
                for index, value in enumerate(values):
                    columns[truth, location, index][row] = value
            if not recorder.values:
                break
    return [
        Switch(SwitchKind.EDGE, values, False, location, occurrence=2 * index + truth)
        for (truth, location, index), values in columns.items()
    ]


def select_near(block: ResidualBlock, points: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The predicate, off the boundary, at `points` - `steps`, `points` and `points` + `steps`."""
    shifted = (points + sign * steps for sign in (-1, 0, 1))
    return np.array([np.ravel(block.predicate(x, np.zeros(len(x), bool))) for x in shifted], bool)


def find_interior_predicates(problem: LeastSquaresProblem) -> list[InteriorPredicate]:
    """The conditions that hold on or beside an interior surface. Each gets points there."""
    domain, predicates = problem.domain, []
    for block in (block for block in problem.conditions if block.has_predicate):
        table = SwitchTable(domain, partial(_trace_predicate, block, domain))
        below, on, above = _sample_surfaces(block, table, domain)
        if len(points := np.unique(np.vstack([below, on, above]), axis=0)):
            has_volume = len(below) + len(above) > len(on) / 2
            problem.add_condition_points(block, points[None])
            problem.impose_in_interior(block, VOLUME_POINT_COUNT if has_volume else 1)
            predicates.append(InteriorPredicate(block, table, has_volume))
    return predicates


def _sample_surfaces(block: ResidualBlock, table: SwitchTable, domain: Domain) -> list[np.ndarray]:
    """The interior points below, on and above the table's surfaces that the predicate selects."""
    parts = [[np.empty((0, domain.dim))] * 3]
    for axis, step in enumerate(np.diag(SIDE_DISTANCE * domain.magnitude)):
        if not len(columns := np.flatnonzero(table.dependencies[:, axis])):
            continue
        is_planar = (table.dependencies[columns].sum(1) == 1).all()
        origins = domain.sample_interior(1 if is_planar else LINE_COUNT)
        if not is_planar:  # a line through a small shape passes where its function is least
            candidates = domain.sample_interior(50 * LINE_COUNT)
            values = np.nan_to_num(table.evaluate(candidates).arguments[:, columns])
            origins = np.vstack([origins, candidates[np.abs(values).argmin(0)]])
        points = find_crossings(table, columns, domain, origins, axis, GRID_SIZE).points
        if is_planar and len(points):
            coordinates = np.resize(points[:, axis], SURFACE_POINT_COUNT * len(points))
            points = domain.sample_interior(len(coordinates))
            points[:, axis] = coordinates
        points = points[domain.contains(points - step) & domain.contains(points + step)]
        masks = enumerate(select_near(block, points, step), -1)
        parts.append([points[mask] + sign * step for sign, mask in masks])
    return list(map(np.concatenate, zip(*parts, strict=True)))
