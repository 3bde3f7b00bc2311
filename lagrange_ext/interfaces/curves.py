"""Sorts the switches that depend on several coordinates into planes and curved interfaces."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from lagrange_ext.cells.partition import Partition
from lagrange_ext.geometry.domain import Domain
from lagrange_ext.geometry.queries import get_spatial_geometry
from lagrange_ext.interfaces.crossings import find_crossings
from lagrange_ext.interfaces.level_sets import DEGREES, LevelSets, fit_level_sets
from lagrange_ext.interfaces.model import CURVE_OFFSET
from lagrange_ext.interfaces.switch_table import SwitchTable

LEVEL_LINE_COUNT, LEVEL_GRID_SIZE = 20, 257  # on each axis, to find the levels of an index
MAX_LEVELS, LEVEL_RTOL = 30, 1e-9
MIN_LEAF_WIDTH = 1e-4  # in box fractions; smaller leaves surround a corner
AXIS_ATOL = 1e-7  # of the other components of a normal along an axis
INSIDE_DISTANCE = 1e-6  # in box fractions


class Surface(NamedTuple):
    """Where the argument of a table's column equals `level`."""

    table: SwitchTable
    column: int
    level: float = 0.0

    @property
    def name(self) -> str:
        return self.table.names[self.column]


class Curves(NamedTuple):
    """What `find_curves` returns.

    Attributes:
        level_sets: Those of `surfaces`.
        planes: For each, its surface, its axis and a point near it.
        resolved_columns: The tables' columns that have no other effect than those.
    """

    surfaces: Sequence[Surface] = ()
    level_sets: LevelSets | None = None
    planes: Sequence[tuple[Surface, int, np.ndarray]] = ()
    resolved_columns: Collection[tuple[SwitchTable, int]] = ()


def find_curves(
    tables: Sequence[SwitchTable],
    domain: Domain,
    has_effect: Callable[[np.ndarray, np.ndarray], bool],
) -> Curves:
    """Those that do not move in time, and that polynomials can represent.

    Args:
        has_effect: Whether a kink at these points, with these normals, reaches the residual.
    """
    dim = get_spatial_geometry(domain.geometry).dim
    candidates = [s for table in tables for s in _list_surfaces(table, domain, dim)]
    if not candidates or dim not in DEGREES:
        return Curves()
    box = Partition(domain.lower[None, :dim], domain.upper[None, :dim])
    level_sets = fit_level_sets(partial(_evaluate_surfaces, candidates, domain), box, False)
    points, normals, functions, leaves = level_sets.surface
    points = extend_in_time(domain, points)
    normals = np.pad(normals, ((0, 0), (0, domain.dim - dim)))
    is_regular = (level_sets.leaves.widths / box.widths).min(1)[leaves] > MIN_LEAF_WIDTH
    is_inside = find_inside(domain, points, normals)
    offsets = CURVE_OFFSET * domain.magnitude * normals
    below, above = (_evaluate_surfaces(candidates, domain, points + s * offsets) for s in (-1, 1))
    kept, planes = list[int](), []
    for index, surface in enumerate(candidates):
        is_own = (functions == index) & is_inside
        members = np.flatnonzero(is_own & (is_regular | ~(is_own & is_regular).any()))
        if not len(members):
            continue
        if (np.sort(np.abs(normals[members]))[:, -2] < AXIS_ATOL).all():
            axes = np.abs(normals[members]).argmax(1)
            positions = domain.to_fractions(points[members])[np.arange(len(axes)), axes]
            firsts = np.unique(axes + positions.round(9) / 2, return_index=True)[1]
            planes += [(surface, int(axes[i]), points[members[i]]) for i in firsts]
            continue
        is_duplicate = ((below * above)[np.ix_(members, kept)] < 0).all(0).any()
        is_kink = surface.table.is_kink[surface.column]
        if not (level_sets.is_failed[index] or is_duplicate) and (
            not is_kink or has_effect(points[members], normals[members])
        ):
            kept.append(index)
    failed = [s for s, flag in zip(candidates, level_sets.is_failed, strict=True) if flag]
    resolved_columns = {s[:2] for s in candidates} - {s[:2] for s in failed} | {
        s[:2] for s, *_ in planes
    }
    if not (surfaces := [candidates[index] for index in kept]):
        return Curves([], None, planes, resolved_columns)
    level_sets = fit_level_sets(partial(_evaluate_surfaces, surfaces, domain), box, True)
    return (
        Curves(planes=planes)
        if level_sets.is_failed.any()
        else Curves(surfaces, level_sets, planes, resolved_columns)
    )


def extend_in_time(domain: Domain, points: np.ndarray) -> np.ndarray:
    """Points in space with a random time, if the domain has one."""
    dim = points.shape[1]
    times = np.random.uniform(
        domain.lower[dim:], domain.upper[dim:], (len(points), domain.dim - dim)
    )
    return np.hstack([points, times])


def find_inside(domain: Domain, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Whether the geometry lies on both sides of each point of a surface."""
    steps = INSIDE_DISTANCE * domain.extent * normals
    return domain.contains(points - steps) & domain.contains(points + steps)


def _list_surfaces(table: SwitchTable, domain: Domain, dim: int) -> list[Surface]:
    """An index has a surface for each level at which it changes along random lines."""
    is_candidate = (table.dependencies.sum(1) > 1) & ~table.dependencies[:, dim:].any(1)
    surfaces = [Surface(table, int(i)) for i in np.flatnonzero(is_candidate & ~table.is_index)]
    if not len(indexed := np.flatnonzero(is_candidate & table.is_index)):
        return surfaces
    origins = domain.sample_interior(LEVEL_LINE_COUNT)
    parts = [
        find_crossings(table, indexed, domain, origins, a, LEVEL_GRID_SIZE) for a in range(dim)
    ]
    points, columns = map(np.concatenate, zip(*parts, strict=True))
    arguments = table.evaluate(np.vstack([points, origins])).arguments
    for column in indexed.tolist():
        levels = np.sort(arguments[: len(points)][columns == column, column])
        levels = levels[
            np.diff(levels, prepend=-np.inf) > LEVEL_RTOL * np.ptp(arguments[:, column])
        ]
        surfaces += [Surface(table, column, level) for level in levels if len(levels) <= MAX_LEVELS]
    return surfaces


def _evaluate_surfaces(surfaces: list[Surface], domain: Domain, points: np.ndarray) -> np.ndarray:
    """At points in space, or with a time: (N, surfaces)."""
    points = extend_in_time(domain, points)
    values = {table: table.evaluate(points).arguments for table in {s.table for s in surfaces}}
    return np.column_stack([values[table][:, column] - level for table, column, level in surfaces])
