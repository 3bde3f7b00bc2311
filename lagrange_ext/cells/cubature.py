"""Adaptive integration over the parts of boxes that lie in a geometry, or on its boundary.

Each box has an iterated rule along chords. It is quartered across the axis on which the integrand's
Legendre series has the largest tail, so a kink at which the boundary meets a face costs only as
much as in one dimension. The rule includes the ends of each axis, so that no jump is overlooked.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from lagrange_ext.cells.legendre import evaluate_polynomials, get_lobatto_rule
from lagrange_ext.cells.partition import Partition
from lagrange_ext.cells.sampling import BoxSampler

END_INSET = 1e-8  # keeps the outermost nodes within their cell and region
STALL_ROUNDS = 5  # in which the error must halve
MAX_EXTRA_POINTS = 2_000_000  # beyond the first round
CHEAP_RTOL, CHEAP_POINTS = 1e-9, 300_000  # it is aimed at while no more points are needed
POINTS_PER_PASS = 200_000
MIN_MAGNITUDE_FRACTION = 1e-4  # of the absolute value's integral, that errors are relative to
NORMAL_POWER = 8  # of the partition of unity that assigns the boundary to the axes
MAX_STRIP_BOXES = 2000

# From points, (N, dim), and on the boundary their outward normals, to values, (N,).
type Integrand = Callable[[np.ndarray, np.ndarray | None], np.ndarray]


class Quadrature(NamedTuple):
    value: float
    error: float  # relative; the root of the sum of the boxes' squared errors


@dataclass(frozen=True)
class Cubature:
    """`counts` is the number of nodes on each axis of the boxes, whose time may be left out."""

    sampler: BoxSampler
    counts: tuple[int, ...]
    integrand: Integrand
    is_boundary: bool = False

    def integrate(self, boxes: Partition, rtol: float) -> Quadrature:
        """On the boundary, the chords along each axis give a part of the integral."""
        chord_axes = np.arange(self.sampler.dim if self.is_boundary else 1)
        axes = chord_axes.repeat(len(boxes))
        boxes = boxes.select(np.tile(np.arange(len(boxes)), len(chord_axes)))
        sums, point_count, history = self._apply_rules(boxes, axes), 0, [math.inf] * STALL_ROUNDS
        while True:
            value, errors = sums[:, 0].sum(), sums[:, 2:].sum(1)
            magnitude = max(abs(value), MIN_MAGNITUDE_FRACTION * sums[:, 1].sum(), 1e-300)
            goal = magnitude * (min(rtol, CHEAP_RTOL) if point_count < CHEAP_POINTS else rtol)
            order, is_split = np.argsort(errors), np.zeros(len(boxes), bool)
            is_split[order] = errors[order].cumsum() > max(goal / 2, errors.sum() / 30)
            point_count += 4 * int(is_split.sum()) * math.prod(self.counts[self.is_boundary :])
            history.append(errors.sum())
            is_falling = history[-1] < history[-1 - STALL_ROUNDS] / 2  # or else it is rounding
            if not (errors.sum() > goal and is_falling and point_count < MAX_EXTRA_POINTS):
                break
            split_axes = sums[is_split, 2:].argmax(1)
            parts = _bisect_boxes(
                _bisect_boxes(boxes.select(is_split), split_axes), np.tile(split_axes, 2)
            )
            new_axes = np.tile(axes[is_split], 4)
            sums = np.vstack([sums[~is_split], self._apply_rules(parts, new_axes)])
            axes, boxes = np.append(axes[~is_split], new_axes), boxes.select(~is_split) + parts
        return Quadrature(float(value), float(np.linalg.norm(errors) / magnitude))

    def _apply_rules(self, boxes: Partition, axes: np.ndarray) -> np.ndarray:
        """For each box: the integral, that of the absolute value, and the error of each axis."""
        sums = np.empty((len(boxes), 2 + boxes.dim))
        for axis in np.unique(axes).tolist():
            members = np.flatnonzero(axes == axis)
            for chunk in np.array_split(
                members, -(-len(members) // max(POINTS_PER_PASS // math.prod(self.counts), 1))
            ):
                values = self._evaluate(boxes.select(chunk), axis)
                rules = [_get_rule(count) for count in values.shape[1:]]
                weights = [rule[1][0] for rule in rules]
                sums[chunk, 0] = _contract(values, weights)
                sums[chunk, 1] = _contract(abs(values), weights)
                for index, (_, moments) in enumerate(rules):
                    tails = [
                        _contract(values, [*weights[:index], row, *weights[index + 1 :]])
                        for row in moments[1:]
                    ]
                    sums[chunk, 2 + index] = np.abs(tails).sum(0)
        return sums

    def _evaluate(self, boxes: Partition, axis: int) -> np.ndarray:
        """The integrand times the Jacobian, summed over a line's chords: (boxes, *nodes)."""
        dim, counts = self.sampler.dim, list(self.counts)
        counts[axis] = 1
        lines = np.array(list(product(*(_get_rule(count)[0] for count in counts[:dim]))))
        chords = self.sampler.find_chords(boxes.select(slice(None), dim), axis, lines)
        factors = np.delete(boxes.widths, axis, 1).prod(1)[chords.boxes, None]
        starts, steps, normals = chords.ends[:, :1], np.diff(chords.ends, axis=1), None
        if self.is_boundary:
            x = chords.ends
            normals = self.sampler.compute_normals(chords.ends.reshape(-1, dim)).reshape(
                chords.ends.shape
            )
            shares = np.abs(normals[..., axis]) ** (NORMAL_POWER - 1) / (
                (normals**NORMAL_POWER).sum(2) + 1e-300
            )
            factors = np.where(chords.is_on_boundary, factors * shares, 0)
        else:
            x = starts + steps * (_get_rule(self.counts[axis])[0][:, None] + 1) / 2
            factors = factors * steps[..., axis] * np.ones(x.shape[:2])
        times = np.array(list(product(*(_get_rule(count)[0] for count in counts[dim:]))))
        owners, nodes = np.nonzero(factors > 0)
        cells = chords.boxes[owners].repeat(len(times))
        points = boxes.to_global(
            cells, np.tile(np.pad(times, ((0, 0), (dim, 0))), (len(owners), 1))
        )
        points[:, :dim] = x[owners, nodes].repeat(len(times), 0)
        normals = None if normals is None else normals[owners, nodes].repeat(len(times), 0)
        values = self.integrand(points, normals) if len(points) else np.empty(0)
        sums = np.zeros((len(boxes), len(lines), factors.shape[1], len(times)))
        terms = values.reshape(-1, len(times)) * factors[owners, nodes, None]
        np.add.at(sums, (chords.boxes[owners], chords.lines[owners], nodes), terms)
        sums = sums.sum(2, keepdims=True) if self.is_boundary else sums
        shape = len(boxes), *counts[:dim], sums.shape[2], *counts[dim:]
        return sums.reshape(shape).swapaxes(1 + axis, 1 + dim).squeeze(1 + dim)


def divide_at_vertices(box: Partition, sampler: BoxSampler) -> Partition:
    """Boxes within which a small hole cannot lie between the lines of a rule."""
    columns = [*sampler.vertices.T, *[np.empty(0)] * (box.dim - sampler.dim)]
    limit, intervals = round(MAX_STRIP_BOXES ** (1 / sampler.dim)), []
    for low, column, high in zip(box.lower[0], columns, box.upper[0], strict=True):
        inner = np.unique(((column - low) / (high - low)).round(9))
        inner = inner[(inner > 0) & (inner < 1)]
        inner = inner if len(inner) < limit else np.linspace(0, 1, limit + 1)[1:-1]
        edges = [low, *low + (high - low) * inner, high]
        intervals.append(np.column_stack([edges[:-1], edges[1:]]))
    return Partition(*np.array(list(product(*intervals))).transpose(2, 0, 1))


@cache
def _get_rule(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The nodes; and the rows that give a series' mean, and then its two highest coefficients."""
    if count == 1:
        return np.zeros(1), np.array([[1.0], [0.0]])
    nodes = get_lobatto_rule(count)[0] * (1 - END_INSET)
    return nodes, np.linalg.inv(evaluate_polynomials(nodes, count - 1))[[0, -2, -1]]


def _contract(values: np.ndarray, vectors: list[np.ndarray]) -> np.ndarray:
    return reduce(np.matmul, reversed(vectors), values)


def _bisect_boxes(boxes: Partition, axes: np.ndarray) -> Partition:
    is_cut, centers = np.arange(boxes.dim) == axes[:, None], boxes.lower + boxes.widths / 2
    return replace(boxes, upper=np.where(is_cut, centers, boxes.upper)) + replace(
        boxes, lower=np.where(is_cut, centers, boxes.lower)
    )
