"""Finds a problem's breakpoints and interfaces, from the operations in the user's functions."""

from collections import defaultdict
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from lagrange_ext.analysis.eigenproblem import is_eigenproblem
from lagrange_ext.approximation.protocols import Iterate
from lagrange_ext.approximation.unknowns import NONZERO_SHIFT
from lagrange_ext.assembly.collocation import GENERIC_VALUE
from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.assembly.residual_blocks import ResidualBlock
from lagrange_ext.autodiff.tracing import Switch, SwitchKind
from lagrange_ext.cells.sampling import Markers
from lagrange_ext.geometry.domain import Domain
from lagrange_ext.geometry.queries import get_spatial_geometry
from lagrange_ext.interfaces.crossings import CROSSING_RTOL, find_crossings
from lagrange_ext.interfaces.curves import Curves, extend_in_time, find_curves, find_inside
from lagrange_ext.interfaces.equation_probe import EquationProbe
from lagrange_ext.interfaces.jump_conditions import create_jump_block
from lagrange_ext.interfaces.model import CURVE_OFFSET, Interfaces, InteriorCondition
from lagrange_ext.interfaces.predicates import GRID_SIZE as PREDICATE_GRID_SIZE
from lagrange_ext.interfaces.predicates import InteriorPredicate
from lagrange_ext.interfaces.switch_table import SwitchTable
from lagrange_ext.termination.result import Interface

GRID_SIZE = 4097
MERGE_RTOL = 4 * CROSSING_RTOL  # breakpoints that differ by rounding are one

type _Planes = dict[tuple[str, int], list[float]]  # by the switch's name and the axis


def find_interfaces(
    problem: LeastSquaresProblem, generic: Iterate, predicates: list[InteriorPredicate]
) -> Interfaces:
    """Raises `ProblemError` if an interface would need conditions that cannot be derived.

    Args:
        generic: A smooth random function.
        predicates: The result of `find_interior_predicates`.
    """
    domain, probe = problem.domain, EquationProbe(problem, generic)
    equation = _create_table(problem, probe.equation, generic)
    curves = find_curves([equation, *(p.table for p in predicates)], domain, probe.has_kink)
    planes = _find_planes(equation, domain, GRID_SIZE, curves)
    hints: _Planes = {}
    for predicate in predicates:
        planes |= _find_planes(predicate.table, domain, PREDICATE_GRID_SIZE, curves)
    known, space_dim = {}, get_spatial_geometry(domain.geometry).dim
    for block in (block for block in problem.conditions if block.has_predicate and domain.dim > 1):
        table = _create_table(problem, block, generic)
        known[block] = table.get_fixed_keys(table.dependencies[:, :space_dim].any(1))
        for key, values in _find_data_planes(domain, block.points[0], table).items():
            (planes if key[1] >= space_dim else hints).setdefault(key, []).extend(values)
    breakpoints = _merge_planes(planes, domain)
    is_resolved = [
        (equation, column) in curves.resolved_columns for column in range(len(equation.names))
    ]
    resolved = equation.get_fixed_keys(
        (equation.dependencies.sum(1) > 1) & ~np.array(is_resolved, bool)
    )
    rough = [s for s in probe.list_differentiated_switches() if s.key not in resolved]
    known[probe.equation] = resolved | {s.key for s in rough if s.kind == SwitchKind.KINK}
    interfaces = Interfaces(
        domain,
        breakpoints,
        _merge_planes(hints, domain),
        resolved_switches=resolved,
        has_rough_flux=bool(rough),
        known_switches=known,
        interior_conditions=[_describe_condition(problem, p, probe) for p in predicates],
        found=[
            Interface(name, domain.coords[axis], _merge_values(values, domain, axis).tolist())
            for (name, axis), values in (hints | planes).items()
        ],
    )
    for axis in range(domain.dim):
        has_jump = len(breakpoints[axis]) and (probe.has_jump(breakpoints, axis) or predicates)
        if has_jump or curves.surfaces:  # two regions may meet at the ends of a periodic axis too
            normal = np.eye(domain.dim)[axis]
            interfaces.jump_blocks[axis] = create_jump_block(probe.equation, probe.order, [normal])
    return _add_curves(interfaces, curves, probe)


def _create_table(
    problem: LeastSquaresProblem, block: ResidualBlock, generic: Iterate
) -> SwitchTable:
    """The block is evaluated on given jets, which costs less than a network."""

    def trace_block(is_random: bool, points: np.ndarray) -> list[Switch]:
        problem.variables.assign(generic.variables + NONZERO_SHIFT * (1 + is_random))
        jet = torch.full((len(terms), len(generic.output_scale), len(points)), GENERIC_VALUE)
        jet = jet + torch.randn_like(jet) if is_random else jet
        trace, evaluator = problem.create_trace(block, points)
        with trace:
            evaluator.compute_jet_residual(jet * generic.output_scale[:, None], terms)
        return trace.switches

    terms = block.terms
    return SwitchTable(problem.domain, partial(trace_block, False), partial(trace_block, True))


def _find_planes(table: SwitchTable, domain: Domain, grid_size: int, curves: Curves) -> _Planes:
    """Of the columns that depend on one coordinate, and of the others that `curves` found flat."""
    planes: _Planes = defaultdict(list)
    for axis in range(domain.dim):
        flat = [(s.column, x) for s, a, x in curves.planes if s.table is table and a == axis]
        columns = np.flatnonzero(table.dependencies[:, axis] & (table.dependencies.sum(1) == 1))
        columns = np.union1d(columns, [column for column, _ in flat]).astype(int)
        origins = np.array([x for _, x in flat] or domain.sample_interior(1))
        for point, column in zip(
            *find_crossings(table, columns, domain, origins, axis, grid_size), strict=True
        ):
            planes[table.names[column], axis].append(point[axis])
    return dict(planes)


def _find_data_planes(domain: Domain, points: np.ndarray, table: SwitchTable) -> _Planes:
    """Of the data of a condition at `points`, across the axes along which those extend."""
    planes = _find_planes(table, domain, GRID_SIZE, Curves())
    distinct_counts = [len(np.unique(column)) for column in points.T]
    return {
        (name, axis): within
        for (name, axis), values in planes.items()
        if distinct_counts[axis] > 2
        and (within := [v for v in values if _is_covered(domain, points[:, axis], axis, v)])
    }


def _is_covered(domain: Domain, coordinates: np.ndarray, axis: int, value: float) -> bool:
    """Whether `value` lies within the range that the random `coordinates` are drawn from."""
    margin = 10 * domain.extent[axis] / len(coordinates)
    return bool(coordinates.min() - margin < value < coordinates.max() + margin)


def _merge_planes(planes: _Planes, domain: Domain) -> list[np.ndarray]:
    return [
        _merge_values([v for key in planes if key[1] == axis for v in planes[key]], domain, axis)
        for axis in range(domain.dim)
    ]


def _merge_values(values: list[float], domain: Domain, axis: int) -> np.ndarray:
    ordered = np.sort(values)
    return ordered[np.diff(ordered, prepend=-np.inf) > MERGE_RTOL * domain.magnitude[axis]]


def _add_curves(interfaces: Interfaces, curves: Curves, probe: EquationProbe) -> Interfaces:
    if (level_sets := curves.level_sets) is None:
        return interfaces
    domain, region_map = interfaces.domain, level_sets.create_region_map()
    dim, padding = region_map.leaves.dim, ((0, 0), (0, domain.dim - region_map.leaves.dim))
    points = extend_in_time(domain, level_sets.surface.points)
    normals = np.pad(level_sets.surface.normals, padding)
    is_inside = find_inside(domain, points, normals)
    offsets = CURVE_OFFSET * domain.magnitude * normals
    probe.check_tangential_terms(points[is_inside], normals[is_inside], offsets[is_inside])
    sides = np.concatenate([(points + sign * offsets)[is_inside, :dim] for sign in (-1, 1)])
    sizes, centers = level_sets.measure_parts()
    block = create_jump_block(
        probe.equation, probe.order, [lambda x: np.pad(region_map.compute_normals(x), padding)]
    )
    names = dict.fromkeys(surface.name for surface in curves.surfaces)
    return replace(
        interfaces,
        region_map=region_map,
        markers=Markers(sides, region_map.classify(sides), np.tile(sizes[is_inside], 2), centers),
        curve_block=block,
        found=interfaces.found + [Interface(name) for name in names],
    )


def _describe_condition(
    problem: LeastSquaresProblem, predicate: InteriorPredicate, probe: EquationProbe
) -> InteriorCondition:
    """One output's values replace its equation, unless they are data that determine an unknown."""
    block, _, has_volume = predicate
    rows = problem.sample_block(block).linearize(probe.generic)
    outputs = rows.sensitivity.any((0, 1, 3)).nonzero().ravel().tolist()
    is_data = problem.variables.size > 0 and not is_eigenproblem(problem, probe.generic)
    if rows.terms.order or len(outputs) != 1 or is_data:
        return InteriorCondition(block, has_volume)
    return InteriorCondition(block, has_volume, outputs[0], probe.find_component(outputs[0]))
