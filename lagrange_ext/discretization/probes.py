"""Test points where collocation points may miss a narrow feature or a small part of a boundary."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lagrange_ext.approximation.protocols import Iterate
from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.assembly.residual_blocks import ResidualBlock
from lagrange_ext.autodiff.tracing import SwitchKind
from lagrange_ext.cells.collocation_points import CollocationPoints, WeightedPoints
from lagrange_ext.cells.iterate import PiecewiseIterate
from lagrange_ext.cells.points import CellPoints
from lagrange_ext.discretization.conditions import locate_rows
from lagrange_ext.discretization.context import Context
from lagrange_ext.discretization.rows import BlockRows
from lagrange_ext.discretization.system import EXTRA_POINTS
from lagrange_ext.discretization.weak_derivatives import create_equation_rows
from lagrange_ext.discretization.weights import CELL_WAVENUMBER, compute_row_weights, measure_gains
from lagrange_ext.estimation.unresolved.boundary_features import PARALLEL_COSINE
from lagrange_ext.estimation.unresolved.feature_scan import FeatureScan

GEOMETRIC_KINDS = SwitchKind.SMALL_PART, SwitchKind.BOUNDARY_FEATURE, SwitchKind.JUNCTION


class _ProbeSet(NamedTuple):
    """Lengths are in box fractions."""

    block: ResidualBlock
    points: np.ndarray  # (N, dim)
    measures: np.ndarray  # (N,), that each represents
    normals: np.ndarray  # (N, dim), of the boundary; zero in the interior
    widths: np.ndarray | None  # (N, dim), of the features; None for a condition's random points
    is_narrow: bool = False  # whether the collocation points may miss its effect altogether


@dataclass(frozen=True)
class Probes:
    context: Context
    sets: tuple[_ProbeSet, ...]

    @property
    def problem(self) -> LeastSquaresProblem:
        return self.context.problem

    def __add__(self, other: Probes) -> Probes:
        return Probes(self.context, self.sets + other.sets)

    def measure_residual(self, iterate: PiecewiseIterate, scale: np.ndarray) -> np.ndarray:
        """The weighted root mean square in each cell, by the axis to split: (cells, dim)."""
        partition, extent = iterate.partition, self.problem.domain.extent
        start, stop = partition.lower[:, -1].min(), partition.upper[:, -1].max()
        squares = np.zeros(partition.lower.shape)
        for probes in self.sets:
            is_within = (probes.points[:, -1] >= start) & (probes.points[:, -1] <= stop)
            if not is_within.any():
                continue
            points, normals = probes.points[is_within], probes.normals[is_within]
            row_set = self._create_rows(probes.block, points, iterate)
            cells = row_set.points.cells
            sizes = partition.widths[cells] / extent
            fractions = probes.measures[is_within] / sizes.prod(1)
            fractions /= np.where(normals.any(1), np.linalg.norm(normals / sizes, axis=1), 1)
            fractions /= np.maximum(row_set.points.sum_by_cell(fractions), 1)[cells]
            values = fractions * self._weight_squares(row_set, iterate, scale, probes.is_narrow)
            if probes.widths is None:
                np.add.at(squares, cells, values[:, None] / partition.dim)
            else:
                np.add.at(squares, (cells, (probes.widths[is_within] / sizes).argmin(1)), values)
        return np.sqrt(squares)

    def _create_rows(
        self, block: ResidualBlock, points: np.ndarray, iterate: PiecewiseIterate
    ) -> BlockRows:
        partition, measures = iterate.partition, np.ones(len(points))
        if not (block.is_interior and self.context.interfaces.has_rough_flux):
            return locate_rows(self.problem, block, partition, points[None], measures)
        located = WeightedPoints(CellPoints.from_coordinates(partition, points), measures)
        counts = tuple(degree + EXTRA_POINTS for degree in iterate.degrees)
        is_cut = CollocationPoints(partition, self.context.sampler, counts).is_cut
        return create_equation_rows(
            self.context, located, points, is_cut, tuple(c - 1 for c in counts)
        )

    def _weight_squares(
        self, row_set: BlockRows, iterate: PiecewiseIterate, scale: np.ndarray, is_narrow: bool
    ) -> np.ndarray:
        """A missed feature acts as a smooth residual does, at the sensitivity outside it."""
        rows, partition = row_set.linearize(iterate), iterate.partition
        gains = measure_gains(row_set, rows)
        if row_set.block.is_interior:
            centers = (partition.lower + partition.upper)[None] / 2
            outside = locate_rows(self.problem, row_set.block, partition, centers)
            typical = measure_gains(outside, outside.linearize(iterate)).values
            gains = gains._replace(
                values=np.where(
                    typical.any((1, 2), keepdims=True), np.fmin(typical, gains.values), gains.values
                )
            )
        wavenumbers = (
            CELL_WAVENUMBER if is_narrow else np.array(iterate.degrees)
        ) / partition.widths
        weighted = rows.residual * compute_row_weights(row_set, gains, wavenumbers, scale)
        return np.nan_to_num(np.square(weighted).sum(0), posinf=0)


def find_features(context: Context, iterate: Iterate, is_moving: bool = False) -> Probes:
    """Probes at the jumps, kinks and peaks of the equation and the conditions, for `iterate`.

    Args:
        is_moving: Whether to keep only those whose positions may depend on `iterate`.
    """
    problem = context.problem
    skips_fixed = is_moving and not problem.variables.size
    scan, sets = FeatureScan(problem, context.interfaces.known_switches, skips_fixed), []
    for block, found in scan.find_cells(iterate).items():
        if not skips_fixed or scan.has_moving_features(block):
            cells = found[found.is_near & ~np.isin(found.kinds, GEOMETRIC_KINDS)]
            widths = (np.abs(cells.axes) * cells.half_widths[..., None]).sum(1)
            widths[np.abs(cells.normals) > PARALLEL_COSINE] = np.inf
            # The points do sample a kink that moves with the solution; and a table has many.
            is_moving_kink = (cells.kinds == SwitchKind.KINK) & scan.has_moving_features(block)
            is_free = ~_is_prescribed(context, cells.centers)
            for is_narrow in (False, True):
                if len(part := cells[mask := is_free & (is_moving_kink != is_narrow)]):
                    sets.append(
                        _ProbeSet(
                            block, part.centers, part.weights, part.normals, widths[mask], is_narrow
                        )
                    )
    return Probes(context, tuple(sets))


def sample_conditions(context: Context) -> Probes:
    """Probes at each condition's random points, which cover small holes and patches too."""
    problem, sets = context.problem, []
    for block in problem.conditions if problem.domain.dim > 1 else ():
        if block.has_predicate and len(block.points) == 1 and not block.selects_interior:
            points = block.points[0][~_is_prescribed(context, block.points[0])]
            measures = np.full(len(points), 1 / len(problem.boundary_points))
            sets.append(
                _ProbeSet(block, points, measures, problem.domain.compute_normals(points), None)
            )
    return Probes(context, tuple(sets))


def _is_prescribed(context: Context, points: np.ndarray) -> np.ndarray:
    """Whether each point is in a region where a condition replaces the other rows."""
    is_prescribed = np.zeros(len(points), bool)
    for block, has_volume, output, _ in context.interfaces.interior_conditions:
        if has_volume and output is not None and len(points):
            is_prescribed |= block.apply_predicate(points)
    return is_prescribed
