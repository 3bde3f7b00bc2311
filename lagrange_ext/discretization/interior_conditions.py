"""A condition on an interior line or region takes the place of the equation there.

An electrode, or a support under a beam, supplies whatever flux its value needs. So the equation
does not hold within it, and the flux is not continuous across its edge.
"""

from collections.abc import Iterator

import numpy as np

from lagrange_ext.assembly.residual_blocks import ResidualBlock
from lagrange_ext.cells.collocation_points import WeightedPoints
from lagrange_ext.cells.points import CellPoints
from lagrange_ext.discretization.context import Context
from lagrange_ext.discretization.rows import BlockRows, MaskedRows, RowSet
from lagrange_ext.interfaces.predicates import SIDE_DISTANCE, select_near


class InteriorConditions:
    """Those of `context`, on the partition whose interior points are `points`."""

    def __init__(self, context: Context, points: CellPoints) -> None:
        self._context, self._points = context, points
        self._conditions = context.interfaces.interior_conditions
        self._is_covered: dict[ResidualBlock, np.ndarray] = {}  # by cell
        for block, has_volume, *_ in self._conditions:
            self._is_covered[block] = np.zeros(len(points.partition), bool)
            if has_volume:  # the point nearest to a cell's center stands for the cell
                order = np.argsort(-np.abs(points.local).max(1))
                cells, first = np.unique(points.cells[order][::-1], return_index=True)
                centers = points.coordinates[order[::-1][first]]
                self._is_covered[block][cells] = block.apply_predicate(centers)

    def select_volume(self, block: ResidualBlock) -> np.ndarray:
        """The interior points at which `block` holds."""
        if block not in self._is_covered:  # its predicate could not be traced
            return block.apply_predicate(self._points.coordinates)
        return self._is_covered[block][self._points.cells]

    def release_condition(self, rows: BlockRows) -> RowSet:
        """Without the rows in a region where another condition gives their output."""
        mask = np.ones(rows.group_count, bool)
        for block, _, output, _ in self._conditions:
            if rows.block is not block and rows.block.output_indices == [output]:
                mask &= ~self._is_covered[block][rows.points.cells]
        return rows if mask.all() else MaskedRows(rows, mask[None])

    def release_equation(self, equation: RowSet) -> RowSet:
        """Without the components that a condition replaces."""
        mask = np.ones((len(self._context.orders), equation.group_count), bool)
        for block, _, output, component in self._conditions:
            if output is not None:
                mask[component] &= ~self._is_covered[block][equation.points.cells]
        return equation if mask.all() else MaskedRows(equation, mask)

    def release_interface(self, rows: BlockRows, normals: np.ndarray) -> Iterator[RowSet]:
        """`rows` without the fluxes that a condition supplies; and that condition on both sides."""
        problem, orders, count = self._context.problem, self._context.orders, rows.group_count
        assert problem.equation is not None
        levels = np.arange(1, max(problem.equation.terms.order, 1) + 1)[:, None]
        mask = np.ones((len(orders), len(levels), count), bool)
        coordinates = rows.points.coordinates
        for block, has_volume, output, component in self._conditions:
            if has_volume:
                is_prescribed = self._is_covered[block][rows.points.cells].reshape(2, count).any(0)
            else:
                step = SIDE_DISTANCE * problem.domain.magnitude * normals
                below, on, above = select_near(block, coordinates[:count], step)
                is_prescribed = on & ~(below & above)
            if output is not None:
                order = (orders[output] * (normals != 0)).max(-1)
                released_levels = order // 2 if has_volume else order > 1
                mask[component] &= ~(is_prescribed & (levels <= released_levels))
            if (is_selected := np.tile(is_prescribed, 2)).any():
                points = WeightedPoints(rows.points, np.tile(rows.measures, 2)).select(is_selected)
                yield BlockRows(
                    points, problem.create_evaluator(block, coordinates[None, is_selected])
                )
        yield rows if mask.all() else MaskedRows(rows, mask.reshape(-1, count))
