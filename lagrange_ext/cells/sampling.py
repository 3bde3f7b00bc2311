"""Quadrature rules on the part of a box that lies in a geometry, from chords along the axes.

Boxes here have only the spatial coordinates: their corners are (boxes, spatial dim). If they have
regions, the geometry is each box's region.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lagrange_ext.cells.legendre import Rule, get_gauss_rule
from lagrange_ext.cells.partition import Partition
from lagrange_ext.geometry.queries import get_spatial_geometry
from lagrange_ext.geometry.reentrant_corners import (
    MIN_INTERIOR_FRACTION,
    PROBE_DIRECTIONS,
    PROBE_RELATIVE_RADIUS,
)
from lagrange_ext.geometry.solid_shapes import get_solid
from lagrange_ext.geometry.solids import MIN_RESOLUTION_RTOL, replace_coordinate
from lagrange_ext.geometry.types import Geometry

SCAN_LINE_COUNTS = {1: 1, 2: 33, 3: 9}  # on each axis, by dimension, to find a box's occupied part
INSET = 1e-7  # in local coordinates; keeps a line off a face that may lie on the boundary
MIN_CONTACT = 100 * INSET  # the length of a chord along a face, if the geometry crosses that
PADDING = 0.05  # of a shrunk box, for what the scan lines miss
INTERFACE_RTOL = 2e-12  # of the coordinates' magnitude; bounds the error of an interface's position
MIN_REGION_FRACTION = 1e-6  # of a box's width; a thinner part of a region is left to its neighbor


class BoxSample(NamedTuple):
    interior: Rule  # in local coordinates; the weights sum to the fraction inside
    boundary: Rule  # in global coordinates; the weights on a face sum to 1
    interface: Rule  # likewise, on the boundary of the box's region
    is_cut: bool


class Markers(NamedTuple):
    """Points on the curved interfaces, each listed for the regions on both sides."""

    points: np.ndarray  # (N, spatial dim)
    regions: np.ndarray  # (N,)
    sizes: np.ndarray  # (N,), in box fractions: the extent of the connected part of the interface
    centers: np.ndarray  # (parts, spatial dim), of those


class Chords(NamedTuple):
    boxes: np.ndarray  # sorted
    lines: np.ndarray
    ends: np.ndarray  # (chords, 2, dim), clipped to the box
    is_on_boundary: np.ndarray  # (chords, 2)
    is_on_interface: np.ndarray  # (chords, 2)


class BoxSampler:
    """Samples boxes in `geometry`, and caches each result.

    Args:
        breakpoints: For each coordinate, the sorted values at which to split cells by preference.
        markers: They keep a small part of a region from being missed.

    Attributes:
        vertices: The boundary's corners and extreme points: (N, dim).
        attractors: Those, and the centers of inclusions. A cut near one is moved onto it.
    """

    def __init__(
        self,
        geometry: Geometry,
        breakpoints: Sequence[np.ndarray] = (),
        markers: Markers | None = None,
    ) -> None:
        self.breakpoints, self.markers = breakpoints or [np.empty(0)] * geometry.dim, markers
        solid = self._solid = get_solid(get_spatial_geometry(geometry))
        self.dim, self._tolerance = solid.dim, MIN_RESOLUTION_RTOL * solid.magnitude
        extremes = solid.find_breakpoints()
        self.vertices = extremes[solid.is_on_boundary(extremes, solid.get_tolerance())]
        self.attractors = np.vstack([self.vertices, markers.centers]) if markers else self.vertices
        self._samples: dict[tuple[bytes, tuple[int, ...]], BoxSample] = {}

    @cached_property
    def corners(self) -> np.ndarray:
        """Those `vertices` of a plane shape at which the boundary is not smooth; else none."""
        if self.dim != 2:
            return self.vertices[:0]
        offsets = PROBE_RELATIVE_RADIUS * np.column_stack(
            [PROBE_DIRECTIONS.real, PROBE_DIRECTIONS.imag]
        )
        probes = (self.vertices[:, None] + offsets * self._solid.extent).reshape(-1, 2)
        fractions = self._solid.contains(probes).reshape(len(self.vertices), len(offsets)).mean(1)
        return self.vertices[np.abs(fractions - 0.5) > MIN_INTERIOR_FRACTION - 0.5]

    def shrink_boxes(self, boxes: Partition) -> Partition:
        """The bounding box of each one's part in the geometry; an empty one has lower > upper.

        It stays off a face that the part only touches: the boundary there may be another cell's.
        """
        lower, upper = np.full((2, len(boxes), self.dim), [[[np.inf]], [[-np.inf]]])
        ticks = np.linspace(INSET - 1, 1 - INSET, SCAN_LINE_COUNTS[self.dim])
        grid = ticks[np.indices((len(ticks),) * self.dim).reshape(self.dim, -1).T]
        line_sets = [grid[grid[:, axis] == ticks[0]] for axis in range(self.dim)]
        scans = [self.find_chords(boxes, axis, lines) for axis, lines in enumerate(line_sets)]
        for chords in scans:
            np.minimum.at(lower, chords.boxes, chords.ends[:, 0])
            np.maximum.at(upper, chords.boxes, chords.ends[:, 1])
        if boxes.region_map is not None:
            is_sliver = (upper - lower < MIN_REGION_FRACTION * boxes.widths).any(1)
            lower[is_sliver], upper[is_sliver] = np.inf, -np.inf
        is_flat, is_open = np.zeros((2, 2, *lower.shape), bool)  # by side, box and axis
        for axis, (lines, chords) in enumerate(zip(line_sets, scans, strict=True)):
            local = boxes.to_local(chords.boxes, chords.ends.swapaxes(0, 1))[..., axis]
            is_long = (local[1] - local[0] > MIN_CONTACT)[:, None] & (np.arange(self.dim) != axis)
            for side, bound in enumerate((lower, upper)):
                is_extreme = chords.ends[:, side, axis] == bound[chords.boxes, axis]
                counts = np.bincount(chords.boxes[is_extreme], minlength=len(boxes))
                is_flat[side, :, axis] = counts > 2 * (self.dim - 1)
                is_contact = is_long & (lines[chords.lines] == ticks[-side])
                is_contact[:, axis] = np.abs(local[side]) == 1
                np.logical_or.at(is_open[side], chords.boxes, is_contact)
        margin = PADDING * np.maximum(upper - lower, 0)
        lower, upper = lower - margin * ~is_flat[0], upper + margin * ~is_flat[1]
        owners, points = self._find_feature_points(boxes)
        np.minimum.at(lower, owners, points)
        np.maximum.at(upper, owners, points)
        gaps = ~is_open * np.minimum(4 * self._tolerance, INSET * boxes.widths)
        lower = np.maximum(lower, boxes.lower + gaps[0])
        upper = np.minimum(upper, boxes.upper - gaps[1])
        return replace(boxes, lower=lower, upper=upper)

    def find_vertices(self, boxes: Partition) -> np.ndarray:
        """Whether a vertex is strictly within a box's range on an axis: (boxes, vertices, dim)."""
        return self._find_within(boxes, self.vertices)

    def find_markers(self, boxes: Partition) -> np.ndarray:
        """Whether each marker lies strictly within each box, in its region: (boxes, markers)."""
        assert self.markers is not None
        is_within = self._find_within(boxes, self.markers.points).all(2)
        return is_within & (boxes.regions[:, None] == self.markers.regions)

    def sample_boxes(self, boxes: Partition, counts: tuple[int, ...]) -> list[BoxSample]:
        """Rules with `counts` points on each axis; a cut box gets one such rule for each axis."""
        table = np.column_stack([boxes.lower, boxes.upper, boxes.regions])
        keys = [(row.tobytes(), counts) for row in table]
        if new := [index for index, key in enumerate(keys) if key not in self._samples]:
            samples = self._create_samples(boxes.select(np.array(new)), counts)
            self._samples.update(zip((keys[index] for index in new), samples, strict=True))
        return [self._samples[key] for key in keys]

    def sample_sections(self, boxes: Partition, counts: tuple[int, ...], axis: int) -> list[Rule]:
        """Rules in local coordinates on the boxes' middle sections across `axis`."""
        counts = (*counts[:axis], 1, *counts[axis + 1 :])
        if not (tangents := [other for other in range(self.dim) if other != axis]):
            return [get_gauss_rule(counts)] * len(boxes)
        return self._create_rules(boxes, counts, tangents)[0]

    def compute_normals(self, points: np.ndarray) -> np.ndarray:
        """The outward unit normals at points that lie on the boundary up to rounding."""
        solid = self._solid
        normals = solid.compute_normals(
            points, 100 * self._tolerance
        )  # tells the faces of a corner apart
        if (is_missed := ~normals.any(1)).any():
            normals[is_missed] = solid.compute_normals(points[is_missed], solid.get_tolerance())
        return normals

    def _find_within(self, boxes: Partition, points: np.ndarray) -> np.ndarray:
        is_above = points > boxes.lower[:, None, : self.dim] + self._tolerance
        return is_above & (points < boxes.upper[:, None, : self.dim] - self._tolerance)

    def _find_feature_points(self, boxes: Partition) -> tuple[np.ndarray, np.ndarray]:
        """The vertices and the markers strictly within the boxes: their boxes, and coordinates."""
        points, is_within = self.vertices, self.find_vertices(boxes).all(2)
        if boxes.region_map is not None and self.markers is not None:
            is_within &= boxes.regions[:, None] == boxes.region_map.classify(points)
            is_within = np.hstack([is_within, self.find_markers(boxes)])
            points = np.vstack([points, self.markers.points])
        owners, indices = np.nonzero(is_within)
        return owners, points[indices]

    def _create_samples(self, boxes: Partition, counts: tuple[int, ...]) -> list[BoxSample]:
        rules, samples = self._create_rules(boxes, counts, list(range(self.dim))), []
        has_feature_point = np.isin(np.arange(len(boxes)), self._find_feature_points(boxes)[0])
        for interior, boundary, interface, is_cut in zip(*rules, has_feature_point, strict=True):
            is_cut = bool(is_cut or abs(interior[1].sum() - 1) > 1e-13)
            interior = interior if is_cut else get_gauss_rule(counts)
            samples.append(BoxSample(interior, boundary, interface, is_cut))
        return samples

    def _create_rules(
        self, boxes: Partition, counts: tuple[int, ...], axes: list[int]
    ) -> list[list[Rule]]:
        """For each box, the mean of the chord rules along `axes`; and the chords' ends.

        Those on the boundary come before those on an interface.
        """
        interior: list[tuple[np.ndarray, ...]] = []
        ends: list[list[tuple[np.ndarray, ...]]] = [[], []]
        for axis in axes:
            lines, line_weights = get_gauss_rule((*counts[:axis], 1, *counts[axis + 1 :]))
            nodes, node_weights = get_gauss_rule(counts[axis : axis + 1])
            chords = self.find_chords(boxes, axis, lines)
            start, stop = boxes.to_local(chords.boxes, chords.ends.swapaxes(0, 1))[..., axis, None]
            points = lines[chords.lines].repeat(len(nodes), 0)
            points[:, axis] = ((start + stop) / 2 + (stop - start) / 2 * nodes.T).ravel()
            weights = line_weights[chords.lines, None] * node_weights * (stop - start) / 2
            interior.append((chords.boxes.repeat(len(nodes)), points, weights.ravel() / len(axes)))
            for parts, mask in zip(ends, chords[-2:], strict=True):
                indices = np.nonzero(mask)
                end_weights = line_weights[chords.lines[indices[0]]]
                parts.append((chords.boxes[indices[0]], chords.ends[indices], end_weights))
        return [_split_by_box(parts, len(boxes)) for parts in (interior, *ends)]

    def find_chords(self, boxes: Partition, axis: int, lines: np.ndarray) -> Chords:
        """`lines`, (lines, dim), has a point of each in local coordinates."""
        owners = np.arange(len(boxes)).repeat(len(lines))
        points = boxes.to_global(owners, np.tile(lines, (len(boxes), 1)))
        indices, intervals = self._solid.find_chords(points, axis)
        tolerance = self._tolerance[axis]
        is_gap = (np.diff(indices) > 0) | (intervals[1:, 0] > intervals[:-1, 1] + tolerance)
        is_first, is_last = (np.insert(is_gap, at, True)[: len(indices)] for at in (0, len(is_gap)))
        indices = indices[is_first]
        intervals = np.column_stack([intervals[is_first, 0], intervals[is_last, 1]])
        is_root = np.zeros(intervals.shape, bool)
        if boxes.region_map is not None:
            tolerance = INTERFACE_RTOL * self._solid.magnitude[axis]
            parts, intervals, is_root = _restrict_to_regions(
                boxes.select(owners[indices]), points[indices], intervals, axis, tolerance
            )
            indices = indices[parts]
        low, high = (corner[owners[indices], axis, None] for corner in (boxes.lower, boxes.upper))
        tolerance = np.minimum(tolerance, 1e-3 * (high - low))
        is_end = (intervals >= low - tolerance) & (intervals <= high + tolerance)
        intervals = np.where(intervals <= low + tolerance, low, intervals)
        intervals = np.where(intervals >= high - tolerance, high, intervals)
        is_kept = intervals[:, 1] > intervals[:, 0]
        indices, ends = indices[is_kept], points[indices[is_kept], None].repeat(2, 1)
        ends[..., axis] = intervals[is_kept]
        masks = (is_end & ~is_root)[is_kept], (is_end & is_root)[is_kept]
        return Chords(owners[indices], indices % len(lines), ends, *masks)


def _restrict_to_regions(
    boxes: Partition, points: np.ndarray, intervals: np.ndarray, axis: int, tolerance: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The parts, near its box and in that box's region, of the chord through each of `points`.

    Returns:
        Each part's chord; its ends on `axis`, (parts, 2); and which of these are on an interface.
    """
    assert boxes.region_map is not None
    low = boxes.lower[:, axis, None] - 3 * tolerance
    high = boxes.upper[:, axis, None] + 3 * tolerance
    intervals, ends = intervals.clip(low, high), points[:, None].repeat(2, 1)
    ends[..., axis] = intervals + tolerance * np.array([1, -1])
    chords, roots, _ = boxes.region_map.intersect_segments(ends, axis)
    owners = np.concatenate([np.arange(len(points)).repeat(2), chords])
    cuts = np.concatenate([intervals.ravel(), roots])
    order = np.lexsort((cuts, owners))
    pairs = np.column_stack([order[:-1], order[1:]])
    pairs = pairs[(np.diff(owners[order]) == 0) & (np.diff(cuts[order]) > tolerance)]
    middles = replace_coordinate(points[owners[pairs[:, 0]]], axis, cuts[pairs].mean(1))
    pairs = pairs[boxes.region_map.classify(middles) == boxes.regions[owners[pairs[:, 0]]]]
    return owners[pairs[:, 0]], cuts[pairs], pairs >= intervals.size


def _split_by_box(parts: Sequence[tuple[np.ndarray, ...]], box_count: int) -> list[Rule]:
    """Each part holds the owning boxes, the nodes and the weights."""
    owners, nodes, weights = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(owners, kind="stable")
    groups = np.split(order, np.bincount(owners, minlength=box_count).cumsum()[:-1])
    return [(nodes[group], weights[group]) for group in groups]
