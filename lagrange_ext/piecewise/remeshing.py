"""Rebuilds the mesh of an earlier solution from the cells of the present problem."""

from collections.abc import Callable

import numpy as np

from lagrange_ext.cells.iterate import PiecewiseIterate
from lagrange_ext.cells.mesh import Cell, create_partition, split_cells
from lagrange_ext.cells.partition import Partition
from lagrange_ext.discretization.context import Context
from lagrange_ext.discretization.indicators import compute_tail_weights

NARROWER_RATIO = 0.9  # of a cell's width to its parent's, on the axis of the cut


def match_cells(
    context: Context,
    cells: list[Cell],
    target: Partition,
    needs_split: Callable[[Partition], np.ndarray] | None = None,
) -> list[Cell]:
    """Split `cells` until they are as fine as `target`.

    Its boxes cannot be used themselves: the geometry and the interfaces may have moved.

    Args:
        needs_split: Returns the mask of those of the given boxes that are worth splitting.
    """
    centers = (target.lower + target.upper) / 2
    while True:
        boxes = create_partition(cells)
        owners = boxes.locate(centers, target.regions)
        widest = np.zeros(boxes.lower.shape)
        np.maximum.at(widest, owners, target.widths)
        marks = widest < NARROWER_RATIO * boxes.widths
        marks &= (np.bincount(owners, minlength=len(cells)) > 1)[:, None]
        if needs_split and (indices := np.flatnonzero(marks.any(1))).size:
            marks[indices] &= needs_split(boxes.select(indices))[:, None]
        if not marks.any():
            return cells
        cells = split_cells(cells, marks, context.sampler)


def find_unresolved(solution: PiecewiseIterate, threshold: float, boxes: Partition) -> np.ndarray:
    """The mask of the boxes on which the tail of `solution` exceeds `threshold`, relative."""
    degrees = solution.degrees
    weights = np.linalg.norm(compute_tail_weights(np.array([degrees])), axis=0)
    tails = np.abs(solution.project(boxes, degrees).coefficients * weights)
    magnitudes = np.abs(solution.coefficients).reshape(-1, tails.shape[-1]).max(0)
    return (tails > threshold * magnitudes).reshape(len(boxes), -1).any(1)
