"""Finds where lines cross a table's switches, to the last bits."""

from typing import NamedTuple

import numpy as np

from lagrange_ext.errors import ProblemError
from lagrange_ext.geometry.domain import Domain
from lagrange_ext.geometry.solids import FLOAT64_EPSILON, replace_coordinate
from lagrange_ext.interfaces.switch_table import SwitchTable

MAX_CROSSINGS = 100_000
POINTS_PER_PASS, MIN_PARTS, MAX_PARTS = 500, 4, 32  # into which each bracket is divided
CROSSING_RTOL = 8 * FLOAT64_EPSILON  # of the coordinates' magnitude
BOUNDARY_MARGIN = 1e-11  # in box fractions; a switch nearer to the box's faces is on them
GRID_DISTORTION = 0.0731  # keeps the first grid off round coordinates and periodic patterns


class Crossings(NamedTuple):
    points: np.ndarray  # (N, dim)
    columns: np.ndarray  # (N,), of the table


def find_crossings(
    table: SwitchTable,
    columns: np.ndarray,
    domain: Domain,
    origins: np.ndarray,
    axis: int,
    grid_size: int,
) -> Crossings:
    """Subdivide each bracket in which a branch changes, or an argument may reach zero unseen.

    Args:
        columns: The indices of those to search.
        origins: A point, (lines, dim), of each line along `axis` through the bounding box.
        grid_size: The number of points on a line in the first pass.

    Raises:
        ProblemError: If there are more than `MAX_CROSSINGS`.
    """
    tolerance = CROSSING_RTOL * domain.magnitude[axis]
    fractions = np.linspace(BOUNDARY_MARGIN, 1 - BOUNDARY_MARGIN, grid_size)
    fractions += GRID_DISTORTION * fractions * (1 - fractions)
    grid = np.tile(domain.lower[axis] + domain.extent[axis] * fractions, (len(origins), 1))
    found = [(origins[:0], columns[:0])]
    while len(grid) and len(columns):
        points = replace_coordinate(origins.repeat(grid.shape[1], 0), axis, grid.ravel())
        branches, arguments = (
            a[:, columns].reshape(*grid.shape, -1) for a in table.evaluate(points)
        )
        is_change = np.abs(np.diff(branches, axis=1)) > 0
        is_final = np.diff(grid) <= tolerance
        rows, starts, changed = np.nonzero(is_change & is_final[..., None])
        roots = _round_within(grid[rows, starts], 2 * tolerance)
        found.append((replace_coordinate(origins[rows], axis, roots), columns[changed]))
        is_dip = _find_dips(arguments[..., ~table.is_index[columns]]) & ~is_final[:, 1:]
        changes, dips = np.argwhere(is_change.any(2) & ~is_final), np.argwhere(is_dip)
        rows, starts = np.vstack([changes, dips]).T
        if len(rows) > MAX_CROSSINGS:
            raise ProblemError(
                f"There are more than {MAX_CROSSINGS:,} breakpoints in {domain.coords[axis]}, from "
                f"{table.names[columns[is_change.sum((0, 1)).argmax()]]}. Use fewer knots or steps."
            )
        stops = starts + np.repeat([1, 2], [len(changes), len(dips)])
        count = int(np.clip(POINTS_PER_PASS // max(len(rows), 1), MIN_PARTS, MAX_PARTS))
        count = min(count, max(grid_size // 16, MIN_PARTS))
        origins = origins[rows]
        grid = np.linspace(grid[rows, starts], grid[rows, stops], count + 1).T
    return Crossings(*map(np.concatenate, zip(*found, strict=True)))


def _find_dips(arguments: np.ndarray) -> np.ndarray:
    """The inner nodes, of (lines, nodes, columns), with a minimum that may hide two roots."""
    signed = arguments[:, 1:-1]
    rises = np.sign(signed) * (np.stack([arguments[:, :-2], arguments[:, 2:]]) - signed)
    return ((rises[0] > 0) & (rises[1] >= 0) & (rises.max(0) > np.abs(signed))).any(2)


def _round_within(values: np.ndarray, tolerance: float) -> np.ndarray:
    """The number with the fewest digits near each value, which is probably what the user wrote."""
    rounded = values.copy()
    for digits in range(17, 0, -1):
        candidates = np.array([float(f"{value:.{digits}g}") for value in values])
        rounded = np.where(np.abs(candidates - values) <= tolerance, candidates, rounded)
    return np.where(np.abs(values) <= tolerance, 0.0, rounded)
