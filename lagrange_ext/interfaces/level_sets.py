"""Approximates level-set functions by polynomials near their zeros, and labels the regions.

A box is divided until each function has no zero in it, or is resolved and monotone along an axis,
as in Saye's quadrature (doi:10.1137/140966290). No part of a zero set is then too small to find.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from lagrange_ext.cells.legendre import get_derivative_matrix, get_gauss_rule, project_values
from lagrange_ext.cells.partition import Partition
from lagrange_ext.cells.regions import RegionMap
from lagrange_ext.cells.sampling import INTERFACE_RTOL
from lagrange_ext.geometry.solids import replace_coordinate

DEGREES = {2: 14, 3: 10}  # by dimension
POSITION_RTOL = INTERFACE_RTOL / 10
TAIL_MARGIN = 10  # on the highest coefficients, as a bound on the error of a series
CUT_FRACTION = 0.4871  # keeps the leaves' faces off any straight interface
MIN_WIDTH, MIN_MONOTONE_WIDTH = 1e-11, 1e-6  # in box fractions, at a corner and a saddle point
MAX_LEAVES = {2: 5000, 3: 2500}  # at one level
POINTS_PER_PASS = 50_000
MAX_SLOTS = 8  # interfaces that may share a leaf
LINE_TICKS = np.array([-0.999, -0.5, 0.0, 0.5, 0.999])  # in each leaf, of the lines that sample it

type LevelFunctions = Callable[[np.ndarray], np.ndarray]  # from (N, dim) to (N, functions)


class SurfacePoints(NamedTuple):
    points: np.ndarray  # (N, dim)
    normals: np.ndarray
    functions: np.ndarray  # (N,), that vanishes at each
    leaves: np.ndarray  # (N,)


@dataclass(frozen=True, eq=False)
class LevelSets:
    """The fields of a `RegionMap` before its regions are numbered.

    Attributes:
        functions: The one in each slot, or -1: (leaves, slots).
        is_positive: The sign of each function in the leaves where it has no slot.
        is_failed: For each function, whether it needed too many leaves.
    """

    leaves: Partition
    coefficients: np.ndarray
    functions: np.ndarray
    is_positive: np.ndarray
    is_failed: np.ndarray

    @cached_property
    def surface(self) -> SurfacePoints:
        """Points on the zero sets, in every leaf that they cross."""
        unlabeled, dim = RegionMap(self.leaves, self.coefficients, np.empty(0)), self.leaves.dim
        active, parts = np.flatnonzero(self.functions[:, 0] >= 0), []
        ticks = np.array(list(product(LINE_TICKS[:: dim - 1], repeat=dim - 1)))
        for axis in range(dim):
            owners, lines = active.repeat(len(ticks)), np.tile(ticks, (len(active), 1))
            ends = [self.leaves.to_global(owners, np.insert(lines, axis, s, 1)) for s in (-1, 1)]
            segments, roots, slots = unlabeled.intersect_segments(np.stack(ends, 1), axis)
            points, owners = replace_coordinate(ends[0][segments], axis, roots), owners[segments]
            parts.append((points, self.functions[owners, slots], owners))
        points, functions, owners = map(np.concatenate, zip(*parts, strict=True))
        return SurfacePoints(points, unlabeled.compute_normals(points), functions, owners)

    def create_region_map(self) -> RegionMap:
        """A region is a pattern of all functions' signs."""
        slot_count = self.functions.shape[1]
        patterns = np.arange(2**slot_count)[:, None] >> np.arange(slot_count) & 1
        padded = np.pad(self.is_positive, ((0, 0), (0, 1)))  # the last column takes spare slots
        signs = padded[:, None].repeat(len(patterns), 1)
        np.put_along_axis(signs, self.functions[:, None], patterns[None], 2)
        keys = np.packbits(signs[..., :-1], axis=2).reshape(len(signs) * len(patterns), -1)
        labels = np.unique(keys, axis=0, return_inverse=True)[1]
        return RegionMap(self.leaves, self.coefficients, labels.reshape(len(signs), -1))

    def measure_parts(self) -> tuple[np.ndarray, np.ndarray]:
        """The size in box fractions of the connected part of each point of `surface`; and the
        center of each part.
        """
        points, _, functions, leaves = self.surface
        nodes, members = np.unique(functions * len(self.leaves) + leaves, return_inverse=True)
        faces = np.hstack([self.leaves.find_faces(a).cells for a in range(self.leaves.dim)])
        links = (faces[:, None] + np.unique(functions)[:, None] * len(self.leaves)).reshape(2, -1)
        links = np.searchsorted(nodes, links[:, np.isin(links, nodes).all(0)])
        graph = sparse.coo_array((np.ones(links.shape[1]), tuple(links)), (len(nodes),) * 2)
        count, labels = connected_components(graph, directed=False)
        lower, upper = np.full((2, count, self.leaves.dim), [[[np.inf]], [[-np.inf]]])
        np.minimum.at(lower, labels[members], points)
        np.maximum.at(upper, labels[members], points)
        extent = self.leaves.upper.max(0) - self.leaves.lower.min(0)
        return ((upper - lower) / extent).max(1)[labels[members]], (lower + upper) / 2


class _Analysis(NamedTuple):
    """The masks are (boxes, functions)."""

    series: np.ndarray  # of those that `has_zero` selects
    has_zero: np.ndarray
    is_positive: np.ndarray
    is_pending: np.ndarray


def fit_level_sets(evaluate: LevelFunctions, box: Partition, limits_slots: bool) -> LevelSets:
    """Approximate the functions in `box`; with `limits_slots`, at most `MAX_SLOTS` in a leaf."""
    boxes, levels, is_failed = box, [], np.zeros(1, bool)
    chunk_size = POINTS_PER_PASS // (DEGREES[box.dim] + 1) ** box.dim
    while len(boxes):
        chunks = (boxes.select(slice(i, i + chunk_size)) for i in range(0, len(boxes), chunk_size))
        parts = [_analyze_boxes(evaluate, chunk, box) for chunk in chunks]
        series, has_zero, is_positive, is_pending = map(np.concatenate, zip(*parts, strict=True))
        is_pending |= has_zero & (limits_slots and has_zero.sum(1, keepdims=True) > MAX_SLOTS)
        is_pending &= (boxes.widths > MIN_WIDTH * box.widths).all(1, keepdims=True)
        is_failed = is_failed | np.zeros(is_pending.shape[1], bool)
        while 2**box.dim * (is_pending & ~is_failed).any(1).sum() > MAX_LEAVES[box.dim]:
            is_failed[(is_pending & ~is_failed).sum(0).argmax()] = True
        is_leaf = ~(is_pending & ~is_failed).any(1)
        is_kept = has_zero & is_leaf[:, None] & ~is_pending
        leaves = boxes.select(is_leaf)
        masks = is_kept[is_leaf], is_positive[is_leaf]
        levels.append((leaves.lower, leaves.upper, series[is_kept[has_zero]], *masks))
        boxes = _divide_boxes(boxes.select(~is_leaf))
    lower, upper, series, is_kept, is_positive = map(np.concatenate, zip(*levels, strict=True))
    size = 1 + int(np.argwhere(series.any(0)).max(initial=1))
    owners, indices = np.nonzero(is_kept)
    slots = is_kept.cumsum(1)[owners, indices] - 1
    functions = np.full((len(lower), slots.max(initial=0) + 1), -1)
    coefficients = np.zeros((*functions.shape, *[size] * box.dim))
    coefficients.reshape(*functions.shape, -1)[..., 0] = -1
    functions[owners, slots] = indices
    coefficients[owners, slots] = series[:, *[slice(size)] * box.dim]
    return LevelSets(Partition(lower, upper), coefficients, functions, is_positive, is_failed)


def _analyze_boxes(evaluate: LevelFunctions, boxes: Partition, root: Partition) -> _Analysis:
    dim, degree = boxes.dim, DEGREES[boxes.dim]
    nodes = get_gauss_rule((degree + 1,) * dim)[0]
    owners = np.arange(len(boxes)).repeat(len(nodes))
    values = evaluate(boxes.to_global(owners, np.tile(nodes, (len(boxes), 1))))
    values = np.nan_to_num(values, nan=1, posinf=1, neginf=-1)
    series = project_values(values.reshape(len(boxes), *[degree + 1] * dim, -1))
    series = np.moveaxis(series, -1, 1)
    is_high = np.indices(series.shape[2:]).max(0) >= degree - 1
    tails = np.abs(series[..., is_high]).max(2)
    has_zero = _may_vanish(series, TAIL_MARGIN * tails)
    is_positive = series.reshape(*has_zero.shape, -1)[..., 0] > 0
    series, tails, widths = series[has_zero], tails[has_zero], boxes.widths[has_zero.nonzero()[0]]
    matrix, slopes = get_derivative_matrix(degree, 1), np.zeros(len(series))
    is_monotone = (widths < MIN_MONOTONE_WIDTH * root.widths).all(1)
    magnitudes = np.maximum(np.abs(root.lower), np.abs(root.upper))[0]
    for axis in range(dim):
        derivatives = np.moveaxis(np.tensordot(series, matrix, (axis + 1, 1)), -1, axis + 1)
        is_monotone |= ~_may_vanish(derivatives[:, None], 0)[:, 0]
        norms = np.sqrt(np.square(derivatives).sum(tuple(range(1, dim + 1))))
        slopes += norms * 2 * magnitudes[axis] / widths[:, axis]
    is_pending = has_zero.copy()
    is_pending[has_zero] = ~is_monotone | (tails > POSITION_RTOL * slopes)
    noise = (POSITION_RTOL / 100 * slopes).reshape(-1, *[1] * dim)
    return _Analysis(np.where(np.abs(series) > noise, series, 0), has_zero, is_positive, is_pending)


def _may_vanish(series: np.ndarray, errors: np.ndarray | float) -> np.ndarray:
    """From the largest value of each basis function; `series` is (boxes, functions, ...)."""
    peaks = reduce(np.multiply.outer, [np.sqrt(2 * np.arange(n) + 1) for n in series.shape[2:]])
    bounds = (np.abs(series) * peaks).reshape(*series.shape[:2], peaks.size)
    return bounds[..., 0] < bounds[..., 1:].sum(2) + errors


def _divide_boxes(boxes: Partition) -> Partition:
    cuts = boxes.lower + CUT_FRACTION * boxes.widths
    is_upper = np.array(list(product((False, True), repeat=boxes.dim)))[:, None]
    lower, upper = np.where(is_upper, cuts, boxes.lower), np.where(is_upper, boxes.upper, cuts)
    return Partition(lower.reshape(-1, boxes.dim), upper.reshape(-1, boxes.dim))
