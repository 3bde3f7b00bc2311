"""Cells that remember their ancestors, so that they can be split and merged again."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lagrange_ext.cells.partition import Partition
from lagrange_ext.cells.regions import RegionMap
from lagrange_ext.cells.sampling import BoxSampler
from lagrange_ext.geometry.solids import replace_coordinate

MAX_VERTEX_OFFSET = 0.3  # from a cell's center, over its width, of a vertex that attracts a cut
MIN_BREAKPOINT_MARGIN = 0.02  # from a cell's faces, over its width, of a breakpoint that does


@dataclass(frozen=True, eq=False)
class Cell:
    """A box with the corners `lower` and `upper`, (dim,). The spatial coordinates come first.

    `region` and `region_map` are as in `Partition`.
    """

    lower: np.ndarray
    upper: np.ndarray
    region: int = 0
    region_map: RegionMap | None = None
    parent: Cell | None = None

    @property
    def root(self) -> Cell:
        return self.parent.root if self.parent else self


def create_partition(cells: Sequence[Cell]) -> Partition:
    lower, upper = np.array([c.lower for c in cells]), np.array([c.upper for c in cells])
    return Partition(lower, upper, np.array([c.region for c in cells]), cells[0].region_map)


def create_cells(boxes: Partition, sampler: BoxSampler) -> list[Cell]:
    """The boxes, fitted to the geometry, as cells that cannot be merged."""
    lower, upper = _shrink_in_space(boxes, sampler)
    return [
        Cell(lower[i], upper[i], int(boxes.regions[i]), boxes.region_map)
        for i in np.flatnonzero((upper > lower).all(1))
    ]


def split_cells(cells: Sequence[Cell], marks: np.ndarray, sampler: BoxSampler) -> list[Cell]:
    """Bisect each cell across its marked axes, (cells, dim), and fit the parts to the geometry.

    A cut passes through a breakpoint if the cell holds one. Else it passes through a vertex of
    the geometry that is near the middle, so that corners come to lie on the cells' corners.
    """
    result = list(cells)
    for axis in range(marks.shape[1]):
        if not marks[:, axis].any():
            continue
        is_marked = marks[:, axis]
        parents = [cell for cell, flag in zip(result, is_marked, strict=True) if flag]
        lower, upper = _bisect_boxes(create_partition(parents), axis, sampler)
        kept = np.flatnonzero((upper > lower).all(1))
        result = [cell for cell, flag in zip(result, is_marked, strict=True) if not flag]
        result += [
            replace(parent, lower=lower[i], upper=upper[i], parent=parent)
            for i in kept
            for parent in [parents[i % len(parents)]]
        ]
        marks = np.concatenate([marks[~is_marked], marks[is_marked][kept % len(parents)]])
    return result


def find_mergeable_parents(cells: Sequence[Cell]) -> list[Cell]:
    """The parents that have both their children among `cells`."""
    counts = Counter(cell.parent for cell in cells)
    return [parent for parent, count in counts.items() if parent is not None and count == 2]


def _bisect_boxes(boxes: Partition, axis: int, sampler: BoxSampler) -> tuple[np.ndarray, ...]:
    """The corners of all lower halves, then of all upper halves."""
    space, cuts = slice(sampler.dim), boxes.lower[:, axis] + boxes.widths[:, axis] / 2
    if axis < sampler.dim and len(vertices := sampler.attractors):
        is_within = (vertices >= boxes.lower[:, None, space]).all(2)
        is_within &= (vertices <= boxes.upper[:, None, space]).all(2)
        offsets = np.where(is_within, np.abs(vertices[:, axis] - cuts[:, None]), np.inf)
        is_near = offsets.min(1) <= MAX_VERTEX_OFFSET * boxes.widths[:, axis]
        cuts = np.where(is_near, vertices[offsets.argmin(1), axis], cuts)
    if len(breakpoints := sampler.breakpoints[axis]):
        offsets = np.abs(breakpoints - cuts[:, None])
        margins = MIN_BREAKPOINT_MARGIN * boxes.widths[:, axis, None]
        is_within = breakpoints > boxes.lower[:, axis, None] + margins
        is_within &= breakpoints < boxes.upper[:, axis, None] - margins
        nearest = breakpoints[np.where(is_within, offsets, np.inf).argmin(1)]
        cuts = np.where(is_within.any(1), nearest, cuts)
    lower = np.concatenate([boxes.lower, replace_coordinate(boxes.lower, axis, cuts)])
    upper = np.concatenate([replace_coordinate(boxes.upper, axis, cuts), boxes.upper])
    halves = Partition(lower, upper, np.tile(boxes.regions, 2), boxes.region_map)
    return _shrink_in_space(halves, sampler) if axis < sampler.dim else (lower, upper)


def _shrink_in_space(boxes: Partition, sampler: BoxSampler) -> tuple[np.ndarray, np.ndarray]:
    shrunk = sampler.shrink_boxes(boxes.select(slice(None), sampler.dim))
    time = slice(sampler.dim, None)
    return np.hstack([shrunk.lower, boxes.lower[:, time]]), np.hstack(
        [shrunk.upper, boxes.upper[:, time]]
    )
