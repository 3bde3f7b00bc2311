"""The rows of a problem's conditions on a partition."""

from collections.abc import Iterator, Sequence

import numpy as np

from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.assembly.residual_blocks import ResidualBlock
from lagrange_ext.cells.collocation_points import CollocationPoints, WeightedPoints
from lagrange_ext.cells.legendre import get_gauss_rule
from lagrange_ext.cells.partition import Partition
from lagrange_ext.cells.points import CellPoints
from lagrange_ext.discretization.interior_conditions import InteriorConditions
from lagrange_ext.discretization.rows import BlockRows, RowSet
from lagrange_ext.geometry.domain import Domain
from lagrange_ext.geometry.queries import has_time, move_off_edges

MIN_SAMPLED_NODES = 4  # in time, to test a predicate at only some
MEASURE_RTOL = 1e-6  # up to which an integral's geometry is taken to be the problem's
MAX_INTEGRAL_NODES = {1: 4000, 2: 40_000, 3: 100_000}  # of a rule that ignores the cells


def create_condition_rows(
    problem: LeastSquaresProblem,
    points: CollocationPoints,
    time_count: int,
    excluded: Sequence[ResidualBlock],
    interior: InteriorConditions,
) -> Iterator[RowSet]:
    """The rows of each condition that holds within the partition's range of time.

    Args:
        time_count: The number of points in each interval of time, for a gauge at every time.
    """
    domain, partition = problem.domain, points.partition
    is_first = partition.lower[:, -1].min() == domain.lower[-1]
    coordinates, boundary = points.sample_boundary()
    is_lateral = np.ones(len(coordinates), bool)
    node_count = (
        len(boundary.points.time_nodes) if has_time(domain.geometry) and len(coordinates) else 0
    )
    if is_first and has_time(domain.geometry):
        coordinates = np.concatenate([coordinates, points.start.points.coordinates])
        is_lateral = np.arange(len(coordinates)) < len(is_lateral)
        boundary = _concatenate_points(boundary, points.start)
    for block in (block for block in problem.conditions if block not in excluded):
        if block.is_periodic:
            yield from _create_periodic_rows(problem, block, coordinates, boundary, is_lateral)
        elif block.is_boundary and len(block.points) == 1:
            flags = coordinates[:, -1] == domain.lower[-1] if block.is_initial else is_lateral
            x, candidates = coordinates, boundary
            mask = _select_boundary(block, domain, x, flags, int(is_lateral.sum()), node_count)
            if block.selects_interior:
                inner = points.interior.points.coordinates
                mask = np.append(
                    mask & (is_lateral | block.is_initial), interior.select_volume(block)
                )
                x, candidates = (
                    np.vstack([x, inner]),
                    _concatenate_points(boundary, points.interior),
                )
            if mask.any():
                evaluator = problem.create_evaluator(block, x[None, mask])
                yield interior.release_condition(BlockRows(candidates.select(mask), evaluator))
        elif block.is_integral:
            yield _create_integral_rows(problem, block, points)
        elif block.is_gauge and block.group_count > 1:
            groups = _repeat_in_time(block.points[:, 0], partition, time_count)
            yield locate_rows(problem, block, partition, groups)
        elif is_first:
            yield locate_rows(problem, block, partition, block.points)


def locate_rows(
    problem: LeastSquaresProblem,
    block: ResidualBlock,
    partition: Partition,
    groups: np.ndarray,
    measures: np.ndarray | None = None,
) -> BlockRows:
    """The block at `groups`, (group size, groups, dim). By default a cell's rows share 1."""
    points = CellPoints.from_coordinates(partition, groups.reshape(-1, partition.dim))
    if measures is None:
        owners = points.cells[: groups.shape[1]] * (not block.is_observed)
        measures = 1 / np.bincount(owners)[owners]
    return BlockRows(WeightedPoints(points, measures), problem.create_evaluator(block, groups))


def _select(
    block: ResidualBlock, domain: Domain, points: np.ndarray, flags: np.ndarray
) -> np.ndarray:
    moved = move_off_edges(points, domain.lower, domain.upper, has_time(domain.geometry))
    return np.asarray(block.predicate(moved, flags), dtype=bool).ravel()


def _select_boundary(
    block: ResidualBlock,
    domain: Domain,
    points: np.ndarray,
    flags: np.ndarray,
    lateral_count: int,
    node_count: int,
) -> np.ndarray:
    """The first `lateral_count` points repeat at `node_count` times, unless that is 0.

    A predicate is slow. So it is tested at each point's first and last time and at one between;
    and at all times only if any of those differ.
    """
    if node_count >= MIN_SAMPLED_NODES:
        starts, others = (
            np.arange(0, lateral_count, node_count),
            np.arange(lateral_count, len(points)),
        )
        inner = starts + 1 + np.arange(len(starts)) % (node_count - 2)
        indices = np.concatenate([starts, inner, starts + node_count - 1, others])
        mask = _select(block, domain, points[indices], flags[indices])
        masks = mask[: 3 * len(starts)].reshape(3, -1)
        if (masks == masks[0]).all():
            return np.append(masks[0].repeat(node_count), mask[masks.size :])
    return _select(block, domain, points, flags)


def _create_periodic_rows(
    problem: LeastSquaresProblem,
    block: ResidualBlock,
    points: np.ndarray,
    boundary: WeightedPoints,
    is_lateral: np.ndarray,
) -> Iterator[BlockRows]:
    """The points of both ends are paired with their images, since the cells may differ."""
    points, weights = points[is_lateral], boundary.weights[is_lateral]
    if not len(points):
        return
    images = block.condition.geom.periodic_point(points, block.condition.component_x)
    is_paired = (images != points).any(1)
    is_selected = _select(block, problem.domain, points, is_paired)
    is_paired &= is_selected | _select(block, problem.domain, images, is_paired)
    if points.shape[1] == 1 + has_time(problem.domain.geometry):
        is_paired &= (images > points).any(1) | (np.ptp(boundary.points.partition.lower[:, -1]) > 0)
    if is_paired.any():
        groups = np.stack([points, images])[:, is_paired]
        yield locate_rows(problem, block, boundary.points.partition, groups, weights[is_paired])


def _create_integral_rows(
    problem: LeastSquaresProblem, block: ResidualBlock, points: CollocationPoints
) -> BlockRows:
    """On the cells' own rules if those are exact, and else on the geometry's."""
    partition, (interior, weights) = points.partition, points.interior
    weights = weights * partition.widths.prod(1)[interior.cells]
    is_whole = np.isclose(weights.sum(), block.condition.weights.sum(), MEASURE_RTOL, 0)
    if is_whole and not points.is_cut.any():
        block = block.with_quadrature(interior.coordinates, weights)
        evaluator = problem.create_evaluator(block, block.points)
        return BlockRows(WeightedPoints(interior, np.ones(1)), evaluator)
    block = block.refine_quadrature(min(len(interior) // 2, MAX_INTEGRAL_NODES[partition.dim]))
    return locate_rows(problem, block, partition, block.points)


def _repeat_in_time(points: np.ndarray, partition: Partition, count: int) -> np.ndarray:
    """Points, (N, dim), at Gauss nodes of each interval between cells: (N, times, dim)."""
    edges = np.unique([partition.lower[:, -1], partition.upper[:, -1]])
    times = edges[:-1, None] + np.diff(edges)[:, None] * (get_gauss_rule((count,))[0].T + 1) / 2
    groups = points[:, None].repeat(times.size, 1)
    groups[..., -1] = times.ravel()
    return groups


def _concatenate_points(first: WeightedPoints, second: WeightedPoints) -> WeightedPoints:
    cells = np.concatenate([first.points.cells, second.points.cells])
    local = np.concatenate([first.points.local, second.points.local])
    weights = np.concatenate([first.weights, second.weights])
    return WeightedPoints(CellPoints(first.points.partition, cells, local), weights)
