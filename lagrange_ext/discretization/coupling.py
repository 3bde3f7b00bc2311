"""The rows that join cells and slabs: continuity, and the conditions at interfaces."""

from collections.abc import Iterator

import numpy as np

from lagrange_ext.assembly.residual_blocks import ResidualBlock
from lagrange_ext.cells.collocation_points import CollocationPoints, WeightedPoints
from lagrange_ext.cells.iterate import PiecewiseIterate
from lagrange_ext.cells.points import CellPoints
from lagrange_ext.discretization.context import Context
from lagrange_ext.discretization.interior_conditions import InteriorConditions
from lagrange_ext.discretization.rows import BlockRows, CarriedJumpRows, ContinuityRows, RowSet
from lagrange_ext.interfaces.model import CURVE_OFFSET, PLANE_OFFSET


def create_coupling_rows(
    context: Context, points: CollocationPoints, interior_conditions: InteriorConditions
) -> Iterator[RowSet]:
    """On the faces between the cells, and on the curved interfaces."""
    interfaces, domain = context.interfaces, context.problem.domain
    for axis in np.flatnonzero(context.orders.any(0)).tolist():
        is_periodic = axis in context.periodic
        if len(points.partition) == 1 and not is_periodic:
            continue
        faces = points.sample_faces(axis, is_periodic)
        if block := interfaces.jump_blocks.get(axis):
            below = faces.points.coordinates[: len(faces.weights), axis]
            is_interface = np.isin(below, [*interfaces.breakpoints[axis], domain.upper[axis]])
            normal = np.eye(domain.dim)[axis]
            yield from _create_jump_rows(
                context,
                block,
                faces.select(is_interface),
                normal,
                PLANE_OFFSET,
                interior_conditions,
            )
            faces = faces.select(~is_interface)
        if len(faces.weights):
            yield ContinuityRows(faces, axis, context.orders[:, axis])
    if interfaces.curve_block is not None and interfaces.region_map is not None:
        dim = context.sampler.dim
        pairs = points.sample_interfaces(CURVE_OFFSET * domain.magnitude)
        normals = np.zeros((len(pairs.weights), domain.dim))
        normals[:, :dim] = interfaces.region_map.compute_normals(
            pairs.points.coordinates[: len(normals)]
        )
        yield from _create_jump_rows(
            context, interfaces.curve_block, pairs, normals, CURVE_OFFSET, interior_conditions
        )


def create_carried_rows(
    context: Context, start: WeightedPoints, previous: PiecewiseIterate
) -> RowSet:
    """Those that join a slab, at its points `start`, to the one before it."""
    interfaces, domain = context.interfaces, context.problem.domain
    axis, coordinates = domain.dim - 1, start.points.coordinates
    if axis not in interfaces.jump_blocks or coordinates[0, -1] not in interfaces.breakpoints[-1]:
        return ContinuityRows(start, axis, context.orders[:, -1], previous)
    offset = PLANE_OFFSET * domain.magnitude * np.eye(domain.dim)[-1]
    sides = np.stack([coordinates - offset, coordinates + offset])
    evaluator = context.problem.create_evaluator(interfaces.jump_blocks[axis], sides)
    return CarriedJumpRows(start, evaluator, previous)


def move_off_breakpoints(context: Context, points: CellPoints) -> np.ndarray:
    """Their coordinates; one at the end of its slab gets the data of that slab, not of the next."""
    coordinates = points.coordinates
    is_on = np.isin(coordinates[:, -1], context.interfaces.breakpoints[-1]) & (
        points.local[:, -1] == 1
    )
    coordinates[is_on, -1] -= PLANE_OFFSET * context.problem.domain.magnitude[-1]
    return coordinates


def _create_jump_rows(
    context: Context,
    block: ResidualBlock,
    pairs: WeightedPoints,
    normals: np.ndarray,
    offset: float,
    interior_conditions: InteriorConditions,
) -> Iterator[RowSet]:
    """The user's function is evaluated just off the interface, and the polynomials on it."""
    if not len(pairs.weights):
        return
    problem = context.problem
    coordinates = pairs.points.coordinates.reshape(2, len(pairs.weights), -1)
    steps = offset * problem.domain.magnitude * normals
    sides = np.stack([coordinates[0] - steps, coordinates[1] + steps])
    yield from interior_conditions.release_interface(
        BlockRows(pairs, problem.create_evaluator(block, sides)), normals
    )
