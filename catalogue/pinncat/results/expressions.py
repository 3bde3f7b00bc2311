"""Values and integrals of a user's expressions in a solution and its derivatives."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

import lagrange_ext as ext
from lagrange_ext.autodiff.interpolant import describe_extrapolation, find_extrapolations
from lagrange_ext.backend import dde
from lagrange_ext.cells.cubature import Cubature, divide_at_vertices
from lagrange_ext.cells.partition import Partition
from lagrange_ext.cells.sampling import BoxSampler
from lagrange_ext.geometry.quadrature import build_quadrature
from lagrange_ext.geometry.queries import has_time, is_cloud, move_off_edges
from pinncat.errors import InputError
from pinncat.modeling.model import PREDICTION_BATCH_SIZE, Model
from pinncat.results.data import ResultData

TOL_FRACTION, MIN_RTOL = 0.01, 1e-13  # of the quadrature
EXTRA_NODES = 4  # on each axis of a cell, beyond its degree
NETWORK_NODE_COUNTS = {1: 24, 2: 16, 3: 12, 4: 8, 5: 6, 6: 5, 7: 4, 8: 4}  # by dimension
SOLID_NODE_COUNTS = 5000, 20_000  # of two Gauss rules that follow a solid's shape
ROUGH_WARNING = "is too rough for the quadrature"
OVERRUN_RTOL = 1e-4  # of a table's range, by which the solution's error may take it outside
MAX_COLUMNS = 8  # a larger square result is taken to be a broadcast
MAX_QUIET_ERROR = 10  # times tol; the estimate of a quadrature's error is about that generous

type Expression = Callable[..., Any]
type Predicate = Callable[[np.ndarray, bool], bool]


def evaluate_expression(
    model: Model, expression: Expression, points: np.ndarray, *arrays: np.ndarray
) -> np.ndarray:
    """Return `expression(x, y, *arrays)` at `points`, of shape (N, columns)."""
    parts = []
    for rows in np.array_split(np.arange(len(points)), len(points) // PREDICTION_BATCH_SIZE + 1):
        values = partial(_evaluate_batch, model, expression, *(a[rows] for a in (points, *arrays)))
        part, reads = find_extrapolations(values)
        parts.append(part)
        for read in reads.values():
            if read.measure_overrun().max() > OVERRUN_RTOL * np.ptp(read.table.x):
                warnings.warn(f"{describe_extrapolation(read)}.", stacklevel=3)
    return np.concatenate(parts)


def integrate_expression(
    result: ResultData, expression: Expression, on: Predicate | None, time: float | None
) -> float:
    """`Result.integrate` documents the arguments."""
    geometry, layout = result.get_geometry("integrate"), result.layout
    if is_cloud(geometry) or len(layout.coords) not in NETWORK_NODE_COUNTS:
        raise InputError(
            f"integrate needs at most {max(NETWORK_NODE_COUNTS)} coordinates, and no point cloud."
        )
    if time is not None and not (
        has_time(geometry) and layout.lower[-1] <= time <= layout.upper[-1]
    ):
        raise InputError(f"time must lie in the time domain of a GeometryXTime; {time!r} does not.")
    if result.solved_end is not None and (time is None or time > result.solved_end):
        raise InputError(
            f"The solution ends at {result.format_solved_end()}. Give a time up to that."
        )
    value = _integrate(result, expression, on, time)
    if value is not None:
        return value
    assert on is not None
    if time is None and has_time(geometry):  # it may select the initial or the final time
        ends = zip((layout.lower[-1], layout.upper[-1]), (-1, 1), strict=True)
        values = [_integrate(result, expression, on, *end) for end in ends]
        if values != [None, None]:
            return sum(filter(None, values))
    raise InputError(
        "The predicate `on` selects no part of the boundary. Check it; for an integral at one "
        "time, give `time`."
    )


def _integrate(
    result: ResultData,
    expression: Expression,
    on: Predicate | None,
    time: float | None,
    time_normal: int = 0,
) -> float | None:
    """None if `on` selects nothing. With `time_normal`, the boundary is the face at `time`."""
    geometry, selected_count = result.get_geometry("integrate"), 0
    sampler, bounds = BoxSampler(geometry), ext.get_bounds(geometry)

    def compute_integrand(x: np.ndarray, normals: np.ndarray | None) -> np.ndarray:
        nonlocal selected_count
        x = x if time is None else np.column_stack([x, np.full(len(x), time)])
        values, mask, arrays = np.zeros(len(x)), np.ones(len(x), bool), []
        if on is not None:
            mask = np.array(
                [
                    on(point, not time_normal)
                    for point in move_off_edges(x, *bounds, has_time(geometry) and time is None)
                ],
                bool,
            ).ravel()
            full_normals = np.zeros(x.shape)
            full_normals[:, -1] = time_normal
            full_normals[:, : sampler.dim] = 0 if normals is None else normals
            arrays = [full_normals[mask]]
        if mask.any():
            selected_count += 1
            x = x[mask] if time is None else move_off_faces(result, x[mask], [x.shape[1] - 1])
            columns = evaluate_expression(result.model, expression, x, *arrays)
            if columns.shape[1] != 1:
                raise InputError(
                    f"The integrand has {columns.shape[1]} columns. Integrate one at a time."
                )
            values[mask] = columns[:, 0]
        return values

    boxes, counts = _list_boxes(result, sampler, time)
    cubature = Cubature(sampler, counts, compute_integrand, on is not None and not time_normal)
    tol = result.settings["tol"]
    value, error = cubature.integrate(boxes, max(TOL_FRACTION * tol, MIN_RTOL))
    if (
        error > tol and on is None and time is None and sampler.dim > 2
    ):  # chords converge slowly at a silhouette
        rules = (build_quadrature(geometry, count) for count in SOLID_NODE_COUNTS)
        coarse, fine = (float(weights @ compute_integrand(x, None)) for x, weights in rules)
        error, value = min((error, value), (abs(fine - coarse) / (abs(fine) + 1e-300), fine))
    if error > MAX_QUIET_ERROR * max(tol, MIN_RTOL):
        warnings.warn(
            f"The integrand {ROUGH_WARNING}: the integral may be off by {error:.0e} of its value.",
            stacklevel=4,
        )
    return value if selected_count else None


def _list_boxes(
    result: ResultData, sampler: BoxSampler, time: float | None
) -> tuple[Partition, tuple[int, ...]]:
    """Those to begin with, and the number of nodes on each axis. With `time`, they have none."""
    network, layout = result.model.net, result.layout
    dim = len(layout.coords) - (time is not None)
    if not isinstance(network, ext.PiecewiseLagrange):
        box = Partition(np.array([layout.lower[:dim]]), np.array([layout.upper[:dim]]))
        return divide_at_vertices(box, sampler), (NETWORK_NODE_COUNTS[dim],) * dim
    cells, mask = network.partition, np.ones(network.cell_count, bool)
    if time is not None:
        starts = cells.lower[:, -1]
        mask = ((starts < time) | (starts == starts.min())) & (time <= cells.upper[:, -1])
    return cells.select(mask, dim), tuple(degree + EXTRA_NODES for degree in network.degrees[:dim])


def move_off_faces(
    result: ResultData, points: np.ndarray, axes: list[int] | None = None
) -> np.ndarray:
    """Move each point on an interface to one side, whose data the expression then takes."""
    network = result.model.net
    if not (isinstance(network, ext.PiecewiseLagrange) and result.interfaces):
        return points
    return network.partition.move_off_faces(points, axes)


def _evaluate_batch(model: Model, expression: Expression, *arrays: np.ndarray) -> np.ndarray:
    with ext.use_float64(next(model.net.parameters()).device), torch.enable_grad():
        x, *others = (torch.tensor(array, dtype=torch.float64) for array in arrays)
        try:
            values = expression(x.requires_grad_(), model.net(x), *others)
        finally:
            dde.grad.clear()
    items = values if isinstance(values, list | tuple) else [values]
    columns = [torch.as_tensor(item).double().numpy(force=True) for item in items]
    for column in columns:
        is_square = column.shape == (len(x), len(x)) and len(x) > MAX_COLUMNS
        if column.ndim > 2 or (column.ndim and len(column) != len(x)) or is_square:
            raise InputError(
                f"The expression has shape {column.shape} on {len(x)} points, and needs a row "
                "for each. Mixing shapes (N,) and (N, 1) does this: write x[:, 0:1], not x[:, 0]."
            )
    return np.column_stack(
        [column if column.ndim else np.full(len(x), column) for column in columns]
    )
