"""Grades the first cells toward the outflow layers that the equation's symbol predicts.

A least-squares solution that cannot resolve such a layer is wrong everywhere upstream of it, so
the error indicators would not show where to refine.
"""

import numpy as np

from lagrange_ext.analysis.symbol import compute_roots, has_symbol
from lagrange_ext.approximation.protocols import Iterate
from lagrange_ext.cells.mesh import Cell, create_partition
from lagrange_ext.discretization.context import Context
from lagrange_ext.piecewise.refinement import refine_cells

MAX_LAYER_WIDTHS = 16  # in a cell at the boundary
MIN_DECAY_RATE = 100  # in box fractions, of a layer that counts
OFFSET = 1e-3  # from the boundary, in box fractions, where a singular coefficient is moderate


def grade_toward_layers(context: Context, cells: list[Cell], start: Iterate) -> list[Cell]:
    """Split `cells` along each flat boundary that has a layer and a condition on values."""
    problem, domain, dim = context.problem, context.problem.domain, len(cells[0].lower)
    blocks = [b for b in problem.conditions if b.has_predicate and b.terms.order == 0]
    points = np.concatenate([np.empty((0, domain.dim)), *(block.points[0] for block in blocks)])
    normals = domain.compute_normals(points)
    is_flat = (np.abs(normals[:, :dim]) == 1).any(1) & ~domain.is_initial(normals)
    if not (is_flat.any() and problem.equation):
        return cells
    points, normals = points[is_flat], normals[is_flat]
    inner = points + OFFSET * normals * domain.extent
    rows = problem.create_evaluator(problem.equation, inner[None]).linearize(start)
    if not has_symbol(rows):
        return cells
    rates = np.nan_to_num(compute_roots(rows, domain.extent, normals, 0j * normals).real)
    is_layer = (rates < -MIN_DECAY_RATE).sum(1) > (rates > MIN_DECAY_RATE).sum(1)
    points, decay_rates = points[is_layer, :dim], -rates[is_layer].min(1, keepdims=True, initial=0)
    densities = (decay_rates * np.abs(normals[is_layer]) / domain.extent)[:, :dim]
    while True:
        boxes, marks = create_partition(cells), np.zeros((len(cells), dim))
        owners = boxes.locate(points)
        np.maximum.at(marks, owners, boxes.widths[owners] * densities > MAX_LAYER_WIDTHS)
        if not (refined := refine_cells(context, cells, marks.any(1), marks)):
            return cells
        cells = refined
