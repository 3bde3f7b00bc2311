"""Finds the jumps, kinks and narrow peaks in the equation and in each condition."""

from collections.abc import Mapping

import numpy as np
import torch
from scipy.spatial import KDTree

from lagrange_ext.analysis.adaptive_cells import Cells, create_cells, refine_cells
from lagrange_ext.approximation.protocols import DenseIterate, Iterate
from lagrange_ext.assembly.collocation import GENERIC_VALUE
from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.assembly.residual_blocks import ResidualBlock
from lagrange_ext.autodiff.taylor import MultiIndexSet
from lagrange_ext.autodiff.tracing import Switch, SwitchKey, SwitchKind
from lagrange_ext.estimation.unresolved.boundary_features import (
    PARALLEL_COSINE,
    SwitchFunction,
    create_distance_switches,
    create_junction_switches,
    find_small_parts,
)
from lagrange_ext.estimation.unresolved.corner_layers import measure_edge_residual
from lagrange_ext.geometry.queries import is_cloud

INTERIOR_CELL_COUNT, BOUNDARY_CELL_COUNT = 2500, 2500
MIN_BOUNDARY_CELLS = 100  # fewer mean that the geometry has no normals
SAMPLE_POINT_COUNT = 200  # that show which switches are active
# A predicate takes one point at a time, so it is applied to few, and a cell takes its neighbors'.
LABELED_POINT_COUNT, NEIGHBOR_COUNT = 600, 6
HIGH_DENSITY = 12  # lowers the sampling noise about threefold


class FeatureScan:
    """Refines a quadrature toward each block's features.

    The result is cached, unless a feature's position can depend on the solution or on a variable.

    Args:
        known: For each block, the switches that the solver resolves by other means.
        skips_fixed: Whether to leave out each block whose features cannot move with the solution.
    """

    def __init__(
        self,
        problem: LeastSquaresProblem,
        known: Mapping[ResidualBlock, set[SwitchKey]] | None = None,
        skips_fixed: bool = False,
    ) -> None:
        self._known, self._skips_fixed = known or {}, skips_fixed
        self._problem, self._density = problem, 1
        self._cells: dict[ResidualBlock, Cells] | None = None
        self._layer_blocks: set[ResidualBlock] = set()  # violated next to an edge of a box
        self._moving_blocks: set[ResidualBlock] = set()  # with a switch on the solution

    @property
    def density(self) -> int:
        """The argument of `refine_cells`."""
        return self._density

    @property
    def has_corner_layers(self) -> bool:
        return bool(self._layer_blocks)

    def has_moving_features(self, block: ResidualBlock) -> bool:
        """Whether a scan found a switch in `block` that depends on the solution."""
        return block in self._moving_blocks

    def increase_density(self) -> None:
        self._density, self._cells = HIGH_DENSITY, None

    def detect_corner_layers(self, iterate: DenseIterate, collocation_residual: float) -> None:
        """From now on, refine toward a box's edges each condition that is violated next to them.

        Args:
            collocation_residual: The residual norm that the violation must exceed.
        """
        problem, domain = self._problem, self._problem.domain
        if domain.dim == 1 or not domain.is_box:
            return
        for block in problem.conditions:
            if not block.has_predicate or block in self._layer_blocks:
                continue
            if measure_edge_residual(problem, block, iterate) > collocation_residual:
                self._layer_blocks.add(block)
                self._cells = None

    def find_cells(self, iterate: Iterate) -> dict[ResidualBlock, Cells]:
        """The refined quadrature of each block that has a feature."""
        problem, domain = self._problem, self._problem.domain
        if is_cloud(domain.geometry):
            return {}
        if self._cells is None or self._moving_blocks or problem.variables.size:
            problem.variables.assign(iterate.variables)
            refined = self._scan_conditions(iterate) if domain.dim > 1 else {}
            if problem.equation is not None:
                refined[problem.equation] = self._scan_equation(problem.equation, iterate, refined)
            self._cells = {block: cells for block, cells in refined.items() if cells.is_near.any()}
        return self._cells

    def find_integrand_switches(self, iterate: Iterate) -> dict[ResidualBlock, Switch]:
        """A jump or kink of each integrand that has one, on which a Gauss rule converges slowly."""
        problem, switches = self._problem, {}
        for block in problem.conditions:
            if block.is_integral and not block.is_gauge:
                points = problem.domain.sample_interior(SAMPLE_POINT_COUNT)
                trace, evaluator = problem.create_trace(block.create_integrand_block(), points)
                with trace:
                    evaluator.linearize(iterate.drop_correction())
                for switch in trace.switches:
                    if switch.is_active and switch.kind != SwitchKind.TRANSITION:
                        switches[block] = switch
        return switches

    def describe_first_feature(self) -> str | None:
        """The first feature of the last scan that is not a junction of conditions, if any."""
        for block, cells in (self._cells or {}).items():
            for switch in cells.group_by_switch(SwitchKind.JUNCTION, SwitchKind.BOUNDARY_FEATURE):
                return self.describe_feature(block, switch)
        return None

    def describe_feature(self, block: ResidualBlock, switch: str) -> str:
        """A noun phrase with the feature's region. `switch` is a key of `Cells.group_by_switch`."""
        cells = (self._cells or {})[block]
        cells = cells[cells.group_by_switch()[switch]]
        region = self._problem.domain.format_region(cells.find_finest_centers())
        context = "" if cells.kinds[0] == SwitchKind.SMALL_PART else f" in {block.name}"
        return f"{switch}{context}, at {region}"

    def _scan_equation(
        self, equation: ResidualBlock, iterate: Iterate, conditions: dict[ResidualBlock, Cells]
    ) -> Cells:
        """Also refined toward the boundary's features, where the solution may be singular."""
        problem, domain = self._problem, self._problem.domain
        cells = create_cells(domain, domain.sample_interior(INTERIOR_CELL_COUNT))
        feature_cells = [leaves[leaves.is_near] for leaves in conditions.values()]
        centers = [leaves.find_finest_centers() for leaves in feature_cells if len(leaves)]
        boundary_points = problem.boundary_points[:LABELED_POINT_COUNT]
        targets = {
            SwitchKind.SMALL_PART: find_small_parts(domain, boundary_points),
            SwitchKind.BOUNDARY_FEATURE: np.concatenate([cells.centers[:0], *centers]),
        }
        switches = create_distance_switches(domain, targets)
        return self._refine_block(equation, cells, iterate, switches)

    def _scan_conditions(self, iterate: Iterate) -> dict[ResidualBlock, Cells]:
        """The cells of each condition that has a feature, or a junction with another."""
        problem, domain, refined = self._problem, self._problem.domain, {}
        points = domain.sample_boundary(BOUNDARY_CELL_COUNT)
        labeled = problem.boundary_points[:LABELED_POINT_COUNT]
        normals, labeled_normals = domain.compute_normals(points), domain.compute_normals(labeled)
        points, normals = points[normals.any(1)], normals[normals.any(1)]
        if len(points) < MIN_BOUNDARY_CELLS:
            return {}
        tree = KDTree(domain.to_fractions(labeled))
        neighbors = tree.query(domain.to_fractions(points), NEIGHBOR_COUNT)[1]
        is_coplanar = np.einsum("pnd,pd->pn", labeled_normals[neighbors], normals) > PARALLEL_COSINE
        for block in problem.conditions:
            if not block.has_predicate or block.selects_interior:
                continue
            is_member = block.apply_predicate(labeled)[neighbors]
            # On a box, conditions meet at every edge; only a layer counts there.
            is_other = ~is_member & (is_coplanar | (not domain.is_box))
            is_other |= ~is_coplanar & (block in self._layer_blocks)
            is_covered = (is_member & is_coplanar).any(1)
            if is_covered.sum() < 2:
                continue
            cells = create_cells(domain, points[is_covered], normals[is_covered])
            junctions, radius = points[is_covered & is_other.any(1)], 2 * cells.half_widths.max()
            switches = create_junction_switches(domain, block, junctions, radius)
            leaves = self._refine_block(block, cells, iterate, switches)
            if leaves.is_near.any():
                refined[block] = leaves[block.apply_predicate(leaves.centers)]
        return refined

    def _refine_block(
        self, block: ResidualBlock, cells: Cells, iterate: Iterate, extra_switches: SwitchFunction
    ) -> Cells:
        """Refine toward the switches in the block's functions, and toward `extra_switches`."""
        problem, coarse = self._problem, iterate.drop_correction()
        known = self._known.get(block, set())
        is_moving = _has_moving_switch(
            problem, block, coarse, cells.centers[:SAMPLE_POINT_COUNT], known
        )
        if is_moving:
            self._moving_blocks.add(block)
        elif self._skips_fixed:
            return cells
        trace_block = _trace_iterate if is_moving else _trace_constant

        def evaluate(points: np.ndarray) -> tuple[list[Switch], np.ndarray]:
            switches, values = trace_block(problem, block, coarse, points)
            return switches + extra_switches(points), values

        return refine_cells(problem.domain, cells, evaluate, self._density, known)


def _has_moving_switch(
    problem: LeastSquaresProblem,
    block: ResidualBlock,
    iterate: Iterate,
    points: np.ndarray,
    known: set[SwitchKey],
) -> bool:
    """Whether an active switch has other values for `iterate` than for a constant solution."""
    switches = _trace_constant(problem, block, iterate, points)[0]
    if not switches:
        return False
    # Only the operations in both traces count: the iterate's features have switches too.
    descriptions = set(map(str, switches))
    constant_values = {(str(switch), switch.values.tobytes()) for switch in switches}
    return any(
        switch.is_active
        and switch.key not in known
        and str(switch) in descriptions
        and (str(switch), switch.values.tobytes()) not in constant_values
        for switch in _trace_iterate(problem, block, iterate, points)[0]
    )


def _trace_constant(
    problem: LeastSquaresProblem, block: ResidualBlock, iterate: Iterate, points: np.ndarray
) -> tuple[list[Switch], np.ndarray]:
    """The switches and the residual, (N, components), for a constant at the iterate's scale."""
    # A condition gets zero derivatives, so that a jump of the normal is not one of its residual.
    terms = MultiIndexSet(problem.domain.dim) if block.is_interior else block.terms
    jet = torch.zeros(len(terms), len(iterate.output_scale), 1)
    jet[0, :, 0] = GENERIC_VALUE * iterate.output_scale
    trace, evaluator = problem.create_trace(block, points)
    with trace:
        residual = evaluator.compute_jet_residual(jet.expand(-1, -1, len(points)), terms)
    return trace.switches, residual.numpy(force=True).T


def _trace_iterate(
    problem: LeastSquaresProblem, block: ResidualBlock, iterate: Iterate, points: np.ndarray
) -> tuple[list[Switch], np.ndarray]:
    """The switches for `iterate`, and no values: its residual need not be smooth."""
    trace, evaluator = problem.create_trace(block, points)
    with trace:
        evaluator.compute_residual(iterate)
    return trace.switches, np.empty((len(points), 0))
