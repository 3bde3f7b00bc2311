"""Chooses the cells to split, and the axes to split them across."""

import math
from dataclasses import replace
from itertools import pairwise, product

import numpy as np

from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.cells.mesh import Cell, create_cells, create_partition, split_cells
from lagrange_ext.cells.partition import Partition
from lagrange_ext.discretization.context import Context
from lagrange_ext.errors import ProblemError

MAX_BOX_COUNT = 10_000  # between the breakpoints of several coordinates
AXIS_FRACTION = 0.3  # of a cell's largest tail, above which an axis is split
MIN_RELATIVE_WIDTH = 1e-12  # to a cell's coordinates, which are rounded
MIN_WIDTH = 1e-30  # in box fractions
INITIAL_SPLITS = {1: 2, 2: 1, 3: 0}  # of each axis, by dimension
MAX_INITIAL_WIDTH = 0.6  # in box fractions, before the first of those splits
MAX_GRADED_VERTICES, MIN_PART_SIZE = 100, 1e-5  # the size is in box fractions
MAX_PART_RATIO = 4  # of a cell to the distance between vertices beside it
MAX_INCLUSION_RATIO = 1.3  # of a cell to an inclusion that it touches
LIMIT_RATIO = 7  # of the widths, over three bisections toward one point
WAVES_PER_CELL = 1.6  # of the finest function of an unknown field
CORNER_ATOL = 1e-3  # in local coordinates


def choose_max_widths(problem: LeastSquaresProblem) -> dict[int, float]:
    """See `Context.max_widths`. The cells resolve each function of a field before it has any."""
    widths: dict[int, float] = {}
    for field in problem.variables.fields.values():
        wavelengths = 2 * np.pi / field.basis.wavenumbers.max(1)
        for axis, wavelength in zip(field.axes, wavelengths.tolist(), strict=True):
            widths[axis] = min(widths.get(axis, np.inf), WAVES_PER_CELL * wavelength)
    return widths


def create_initial_cells(context: Context, dim: int) -> list[Cell]:
    """On the first `dim` axes. Separate intervals, layers and regions get cells of their own."""
    domain, sampler = context.problem.domain, context.sampler
    if not dim:
        return [Cell(domain.lower[:0], domain.upper[:0])]
    cells = _divide_at_interfaces(context, dim)
    for level in range(INITIAL_SPLITS[dim] - (dim < domain.dim == 3)):
        marks = create_partition(cells).widths > MAX_INITIAL_WIDTH / 2**level * domain.extent[:dim]
        cells = split_cells(cells, marks, sampler)
    limits = [context.max_widths.get(axis, np.inf) for axis in range(dim)]
    while (marks := create_partition(cells).widths > limits).any():
        cells = split_cells(cells, marks, sampler)
    if np.isfinite(limits).any():  # so that they are never merged
        cells = [replace(cell, parent=None) for cell in cells]
    while sampler.markers is not None:
        boxes = create_partition(cells)
        sizes = np.where(sampler.find_markers(boxes), sampler.markers.sizes, 1).min(1)
        marks = (
            boxes.widths / domain.extent[:dim]
            > MAX_INCLUSION_RATIO * sizes.clip(MIN_PART_SIZE)[:, None]
        )
        marks[:, sampler.dim :] = False
        if not marks.any():
            break
        cells = split_cells(cells, marks, sampler)
    while sampler.dim == 1:
        boxes = create_partition(cells)
        marks = np.zeros((len(cells), dim), bool)
        marks[:, 0] = sampler.find_vertices(boxes)[..., 0].any(1)
        if not marks.any():
            break
        cells = split_cells(cells, marks, sampler)
    return _grade_toward_small_parts(context, cells) if sampler.dim == 2 else cells


def _divide_at_interfaces(context: Context, dim: int) -> list[Cell]:
    """A cell for each region's part of each box between the breakpoints."""
    interfaces, domain = context.interfaces, context.problem.domain
    edges = [[domain.lower[a], *interfaces.breakpoints[a], domain.upper[a]] for a in range(dim)]
    counts = [len(values) - 1 for values in edges]
    if math.prod(counts) > max(MAX_BOX_COUNT, *counts):
        raise ProblemError(
            f"The equation's breakpoints divide the domain into {' × '.join(map(str, counts))} "
            f"boxes, and the limit is {MAX_BOX_COUNT:,}. Describe each material by a smooth "
            "function that is positive in it, as in torch.where(f(x) > 0, a, b)."
        )
    boxes = np.array(list(product(*map(pairwise, edges))))
    if interfaces.markers is None and len(boxes) == 1:
        return [Cell(*boxes[0].T)]
    regions = (
        np.zeros(1, int) if interfaces.markers is None else np.unique(interfaces.markers.regions)
    )
    lower, upper = boxes.repeat(len(regions), 0).transpose(2, 0, 1)
    parts = Partition(lower, upper, np.tile(regions, len(boxes)), interfaces.region_map)
    return create_cells(parts, context.sampler)


def _grade_toward_small_parts(context: Context, cells: list[Cell]) -> list[Cell]:
    """Until a small hole is resolved, the solution can ignore it at little cost in the residual."""
    vertices, extent = context.sampler.vertices, context.problem.domain.extent[:2]
    if not 1 < len(vertices) <= MAX_GRADED_VERTICES:
        return cells
    distances = np.abs((vertices[:, None] - vertices) / extent).max(2)
    sizes = np.where(distances > MIN_PART_SIZE, distances, 1).min(1)
    while True:
        boxes = create_partition(cells)
        lower, upper = boxes.lower[:, None, :2], boxes.upper[:, None, :2]
        gaps = (np.maximum(lower - vertices, vertices - upper) / extent).max(2)
        limits = MAX_PART_RATIO * np.where(gaps < sizes, sizes, 1).min(1, keepdims=True)
        marks = np.zeros(boxes.lower.shape, bool)
        marks[:, :2] = boxes.widths[:, :2] / extent > limits
        if not marks.any():
            return cells
        cells = split_cells(cells, marks, context.sampler)


def select_cells(errors: np.ndarray, remainder: float) -> np.ndarray:
    """The fewest cells without which the errors have a norm of at most `remainder`.

    This is the bulk criterion of Dörfler, doi:10.1137/0733054.
    """
    ascending = np.sort(errors)
    index = np.searchsorted(np.square(ascending).cumsum(), remainder**2, "right")
    return (
        errors >= 0.99 * ascending[min(int(index), len(errors) - 1)]
    )  # equal cells are treated alike


def refine_cells(
    context: Context, cells: list[Cell], is_selected: np.ndarray, tails: np.ndarray
) -> list[Cell] | None:
    """Split each selected cell across the axes with large `tails`; None if none can be split."""
    boxes = create_partition(cells)
    magnitudes = np.maximum(np.abs(boxes.lower), np.abs(boxes.upper))
    extent = context.problem.domain.extent[: boxes.dim]
    marks = is_selected[:, None] & (tails >= AXIS_FRACTION * tails.max(1, keepdims=True))
    marks &= boxes.widths > np.maximum(MIN_RELATIVE_WIDTH * magnitudes, MIN_WIDTH * extent)
    return split_cells(cells, marks, context.sampler) if marks.any() else None


def split_at_corners(
    context: Context, cells: list[Cell], sources: list[Cell], level_count: int
) -> list[Cell]:
    """Add levels of cells at those corners of `sources` at which the solution seems singular.

    These are the corners of a plane shape, and any other points that refinement has been
    approaching. Each level would otherwise take a solve of its own.
    """
    if len(sources[0].lower) != 2 or context.sampler.dim != 2:
        return cells
    corners = np.concatenate([context.sampler.corners, *map(_find_limit_corners, sources)])
    corners = corners[_find_shared_corners(create_partition(sources), corners).any(1)]
    for _ in range(level_count):
        boxes = create_partition(cells)
        is_selected = _find_shared_corners(boxes, corners).any(0)
        cells = refine_cells(context, cells, is_selected, np.square(boxes.widths)) or cells
    return cells


def _find_limit_corners(cell: Cell) -> np.ndarray:
    """The corner that `cell` shares with a much larger ancestor, if any: (0 or 1, dim)."""
    ancestor: Cell | None = cell
    while (
        ancestor
        and (ancestor.upper - ancestor.lower < LIMIT_RATIO * (cell.upper - cell.lower)).any()
    ):
        ancestor = ancestor.parent
    if ancestor is None:
        return np.empty((0, len(cell.lower)))
    is_lower, is_upper = cell.lower == ancestor.lower, cell.upper == ancestor.upper
    return np.where(is_lower, cell.lower, cell.upper)[None][[(is_lower | is_upper).all()]]


def _find_shared_corners(boxes: Partition, points: np.ndarray) -> np.ndarray:
    """Whether each point is a corner of each box: (points, boxes)."""
    local = boxes.to_local(slice(None), points[:, None])
    return (np.abs(np.abs(local) - 1) < CORNER_ATOL).all(2)
