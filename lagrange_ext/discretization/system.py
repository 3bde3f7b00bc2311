"""A problem on one partition at fixed degrees: its rows and its unknowns."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from lagrange_ext.assembly.residual_blocks import ResidualBlock
from lagrange_ext.cells.collocation_points import CollocationPoints, WeightedPoints
from lagrange_ext.cells.iterate import PiecewiseIterate
from lagrange_ext.cells.legendre import Degrees, get_exponents, get_gauss_rule, get_radau_rule
from lagrange_ext.cells.partition import Partition
from lagrange_ext.discretization.batched_rows import POINTS_PER_BATCH, BatchedRows
from lagrange_ext.discretization.conditions import create_condition_rows
from lagrange_ext.discretization.context import Context
from lagrange_ext.discretization.coupling import (
    create_carried_rows,
    create_coupling_rows,
    move_off_breakpoints,
)
from lagrange_ext.discretization.interior_conditions import InteriorConditions
from lagrange_ext.discretization.rows import RowSet
from lagrange_ext.discretization.weak_derivatives import create_equation_rows

EXTRA_POINTS = 2  # on each axis, beyond the degree
ROW_BYTES = 12  # for each coordinate and sensitivity of a point, with some of their copies


class Discretization:
    """Least-squares collocation; on an interval, square collocation if the conditions allow it.

    A square system is invariant under row scaling, which a stiff system needs. There, as in COLSYS
    (Ascher, Christiansen and Russell, doi:10.1145/355945.355950), an output of lower order has a
    lower degree. A slab that follows another uses Radau points, which damp stiff components.

    Args:
        previous: The solution on the slab before this one, if any.
        excluded: Conditions to leave out.

    Attributes:
        row_sets: The equation's first.
        carried_rows: Those among them that match `previous`.
    """

    def __init__(
        self,
        context: Context,
        partition: Partition,
        degrees: Degrees,
        previous: PiecewiseIterate | None = None,
        excluded: Sequence[ResidualBlock] = (),
    ) -> None:
        self.context, self.partition, self.degrees = context, partition, degrees
        problem, orders = context.problem, context.orders
        self.is_slab = (
            np.ptp([partition.lower[:, -1], partition.upper[:, -1]]) < problem.domain.extent[-1]
        )
        assert problem.equation is not None
        counts = tuple(degree + EXTRA_POINTS for degree in degrees)
        entry_count = partition.dim + len(problem.equation.terms) * len(orders) ** 2  # for a point
        context.check_memory(ROW_BYTES * entry_count * len(partition) * math.prod(counts))
        points = CollocationPoints(partition, context.sampler, counts)
        self.is_cut, self.interior = points.is_cut, points.interior
        interior_conditions = InteriorConditions(context, points.interior.points)
        conditions: list[RowSet] = list(
            create_condition_rows(problem, points, counts[-1] - 1, excluded, interior_conditions)
        )
        self.carried_rows = None
        if previous is not None:
            self.carried_rows = create_carried_rows(context, points.start, previous)
            conditions.append(self.carried_rows)
        self.is_square = partition.dim == 1 and self._has_enough_conditions(conditions, excluded)
        collocation = points.interior
        if self.is_square:
            count = degrees[0] + 1 - int(orders.max())
            rule = get_gauss_rule((count,)) if previous is None else get_radau_rule(count)
            collocation = points.distribute_rules([rule] * len(partition))
        coordinates = move_off_breakpoints(context, collocation.points)
        weak_degrees = (count - 1,) if self.is_square else tuple(c - 1 for c in counts)
        equation: RowSet
        if len(coordinates) > 2 * POINTS_PER_BATCH and not context.interfaces.has_rough_flux:
            equation = BatchedRows(problem, collocation, coordinates)
        else:
            equation = create_equation_rows(
                context, collocation, coordinates, self.is_cut, weak_degrees
            )
        self.row_sets = [interior_conditions.release_equation(equation), *conditions]
        self.row_sets += create_coupling_rows(context, points, interior_conditions)

    @cached_property
    def output_degrees(self) -> np.ndarray:
        """(outputs, dim)"""
        orders = self.context.orders
        return np.add(self.degrees, (orders - orders.max()) * self.is_square)

    @cached_property
    def is_active(self) -> np.ndarray:
        """Which basis functions each output uses: (outputs, basis size)."""
        return (get_exponents(self.degrees) <= self.output_degrees[:, None]).all(2)

    def compute_residuals(self, iterate: PiecewiseIterate) -> list[np.ndarray]:
        return [row_set.compute_residual(iterate) for row_set in self.row_sets]

    def measure_cells(self, coefficients: np.ndarray) -> np.ndarray:
        """The mean square of each output in each cell: (cells, outputs)."""
        squares = np.square(coefficients).reshape(len(self.partition), -1, coefficients.shape[-1])
        squares = squares.sum(1)
        if self.is_cut.any():
            points, weights = self._cut_interior
            values = points.evaluate(coefficients, [(0,) * self.partition.dim])[0]
            squares[self.is_cut] = points.sum_by_cell(np.square(values) * weights).T[self.is_cut]
        return squares

    def measure_outputs(self, coefficients: np.ndarray) -> np.ndarray:
        """The root mean square of each output: (outputs,)."""
        return np.sqrt(self._volume_fractions @ self.measure_cells(coefficients))

    @cached_property
    def _cut_interior(self) -> WeightedPoints:
        return self.interior.select(self.is_cut[self.interior.points.cells])

    @cached_property
    def _volume_fractions(self) -> np.ndarray:
        volumes = self.partition.widths.prod(1)
        return volumes / volumes.sum()

    def _has_enough_conditions(
        self, conditions: list[RowSet], excluded: Sequence[ResidualBlock]
    ) -> bool:
        """If not, regularity replaces some, and only further points can impose that."""
        context, problem = self.context, self.context.problem
        if self.is_cut.any() or self.carried_rows or context.interfaces.interior_conditions:
            return not self.is_cut.any()
        count = sum(rows.group_count for rows in conditions if not rows.is_observed)
        count += sum(not block.is_observed for block in excluded)
        count -= problem.variables.size * (not problem.is_inverse)
        return bool(context.periodic) or count >= context.orders.sum()
