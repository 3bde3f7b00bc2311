"""Disjoint boxes that arise from recursive bisection: point location and adjacency."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lagrange_ext.geometry.solids import get_diagonals

if TYPE_CHECKING:
    from lagrange_ext.cells.regions import RegionMap

TIE_OFFSET = 1e-12  # of the extent
# Relative to the coordinates' magnitude; they exceed the uncertainty of an interface's position.
FACE_OFFSET = 3e-14
REGION_OFFSET = 1e-11
MIN_BALANCE = 0.3  # the smaller part of a set of overlapping cells that is dissected


class KDTree(NamedTuple):
    """The inner nodes, children before parents. Node i < cell count is cell i."""

    axes: np.ndarray  # (inner nodes,)
    cuts: np.ndarray  # (inner nodes,), the coordinate between the two children
    children: np.ndarray  # (inner nodes, 2)


class Faces(NamedTuple):
    """Where pairs of cells touch across one axis."""

    cells: np.ndarray  # (2, faces): the cell below each face, and the one above
    lower: np.ndarray  # (faces, dim); on the axis itself, both corners are on the cell below
    upper: np.ndarray


@dataclass(frozen=True, eq=False)
class Partition:
    """Cells with the corners `lower` and `upper`, each (cells, dim). They may leave gaps.

    With a `region_map`, a cell is the part of its box that lies in its region, and the boxes of
    different regions may overlap.
    """

    lower: np.ndarray
    upper: np.ndarray
    regions: np.ndarray = None  # type: ignore[assignment]  # (cells,); by default all 0
    region_map: RegionMap | None = None

    def __post_init__(self) -> None:
        if self.regions is None:
            object.__setattr__(self, "regions", np.zeros(len(self), int))

    def __len__(self) -> int:
        return len(self.lower)

    def __add__(self, other: Partition) -> Partition:
        lower, upper = np.vstack([self.lower, other.lower]), np.vstack([self.upper, other.upper])
        return Partition(lower, upper, np.append(self.regions, other.regions), self.region_map)

    def has_same_cells(self, other: Partition) -> bool:
        own, others = ((part.lower, part.upper, part.regions) for part in (self, other))
        return all(map(np.array_equal, own, others, strict=True))

    def select(self, cells: np.ndarray | slice, dim: int | None = None) -> Partition:
        """Some of the cells, in the first `dim` coordinates."""
        lower, upper = self.lower[cells, :dim], self.upper[cells, :dim]
        return replace(self, lower=lower, upper=upper, regions=self.regions[cells])

    @property
    def dim(self) -> int:
        return self.lower.shape[1]

    @cached_property
    def widths(self) -> np.ndarray:
        return self.upper - self.lower

    @cached_property
    def tree(self) -> KDTree:
        """A nested dissection of the cells. Without regions, it is a balanced k-d tree."""
        bisect = self._bisect if self.region_map is None else self._bisect_overlapping
        nodes: list[tuple[int, float, tuple[int, int]]] = []

        def add_subtree(members: np.ndarray) -> int:
            if len(members) == 1:
                return int(members[0])
            axis, cut, below, above = bisect(members)
            children = add_subtree(below), add_subtree(above)
            nodes.append((axis, cut, children))
            return len(self) + len(nodes) - 1

        add_subtree(np.arange(len(self)))
        axes, cuts, children = zip(*nodes, strict=True) if nodes else ((), (), ())
        return KDTree(np.array(axes, int), np.array(cuts), np.array(children, int).reshape(-1, 2))

    def locate(self, points: np.ndarray, regions: np.ndarray | None = None) -> np.ndarray:
        """The cell of each point, (N, dim). A point outside all cells gets a nearby one.

        Args:
            regions: Those of the cells to choose from, if not the points' own.
        """
        if self.region_map is not None:
            regions = self.region_map.classify(points) if regions is None else regions
            cells, parts = np.empty(len(points), int), self._parts
            for region in np.unique(regions).tolist():
                members, part = parts.get(region) or parts[self.regions[0]]
                cells[regions == region] = members[part.locate(points[regions == region])]
            return cells
        cells = self._descend_tree(points)
        if len(outside := np.flatnonzero(self._measure_distances(cells, points))):
            points, best = points[outside], cells[outside]
            offset = TIE_OFFSET * (self.upper.max(0) - self.lower.min(0))
            for signs in product((-1, 1), repeat=self.dim):  # it may lie on a cut beside a gap
                other = self._descend_tree(points + offset * signs)
                distances = (self._measure_distances(c, points) for c in (other, best))
                best = np.where(np.less(*distances), other, best)
            cells[outside] = best
        return cells

    def move_off_faces(self, points: np.ndarray, axes: list[int] | None = None) -> np.ndarray:
        """Those between two cells, or regions, moved just below; by default, along all axes."""
        magnitudes = np.maximum(np.abs(self.lower), np.abs(self.upper)).max(0)
        direction = (
            magnitudes
            * get_diagonals(self.dim)[-1]
            * np.isin(range(self.dim), axes or range(self.dim))
        )
        tests: list[tuple[Callable, float]] = [(self.locate, FACE_OFFSET)]
        tests += [(self.region_map.classify, REGION_OFFSET)] if self.region_map else []
        for classify, offset in tests:
            is_on = classify(points - offset / 2 * direction) != classify(
                points + offset / 2 * direction
            )
            points = points - offset * direction * is_on[:, None]
        return points

    @cached_property
    def _parts(self) -> dict[int, tuple[np.ndarray, Partition]]:
        """For each region, the indices of its cells, and their boxes."""
        members = {r: np.flatnonzero(self.regions == r) for r in np.unique(self.regions).tolist()}
        return {r: (m, Partition(self.lower[m], self.upper[m])) for r, m in members.items()}

    def _measure_distances(self, cells: np.ndarray, points: np.ndarray) -> np.ndarray:
        return np.maximum(self.lower[cells] - points, points - self.upper[cells]).clip(0).sum(1)

    def _descend_tree(self, points: np.ndarray) -> np.ndarray:
        tree, count = self.tree, len(self)
        nodes = np.full(len(points), count + len(tree.axes) - 1)
        active = np.flatnonzero(nodes >= count)
        while len(active):
            inner = nodes[active] - count
            is_above = points[active, tree.axes[inner]] > tree.cuts[inner]
            nodes[active] = tree.children[inner, is_above.astype(int)]
            active = active[nodes[active] >= count]
        return nodes

    def to_local(self, cells: np.ndarray | slice, points: np.ndarray) -> np.ndarray:
        """Map each point by the affine function that takes its cell to [-1, 1]^dim."""
        return 2 * ((points - self.lower[cells]) / self.widths[cells]) - 1

    def to_global(self, cells: np.ndarray, local: np.ndarray) -> np.ndarray:
        """The inverse of `to_local`. It is exact on the faces."""
        points = self.lower[cells] + self.widths[cells] * (local + 1) / 2
        return np.where(local == 1, self.upper[cells], points)

    def find_faces(self, axis: int, is_periodic: bool = False) -> Faces:
        """Those within a region. With `is_periodic`, the two ends of the axis touch too."""
        starts, ends = self.lower[:, axis], self.upper[:, axis]
        if is_periodic:
            ends = np.where(ends == ends.max(), starts.min(), ends)
        order = np.argsort(starts, kind="stable")
        first, last = (np.searchsorted(starts[order], ends, side) for side in ("left", "right"))
        below = np.arange(len(self)).repeat(last - first)
        above = order[concatenate_ranges(first, last)]
        lower = np.maximum(self.lower[below], self.lower[above])
        upper = np.minimum(self.upper[below], self.upper[above])
        is_face = np.delete(upper > lower, axis, 1).all(1)
        is_face &= (self.regions[below] == self.regions[above]) | (
            starts[above] < self.upper[below, axis]
        )
        lower[:, axis] = upper[:, axis] = self.upper[below, axis]
        return Faces(np.stack([below, above])[:, is_face], lower[is_face], upper[is_face])

    def _bisect(self, members: np.ndarray) -> tuple[int, float, np.ndarray, np.ndarray]:
        """An even cut between cells. An axis with many cuts is preferred: its cut is short."""
        candidates, count = [], len(members)
        for axis in range(self.dim):
            order = members[np.argsort(self.lower[members, axis], kind="stable")]
            reached = np.maximum.accumulate(self.upper[order[:-1], axis])
            sizes = np.flatnonzero(reached <= self.lower[order[1:], axis]) + 1
            if len(sizes):
                size = sizes[np.abs(2 * sizes - count).argmin()]
                cut = (reached[size - 1] + self.lower[order[size], axis]) / 2
                score = min(size, count - size) * len(sizes) ** 0.5
                candidates.append((score, axis, cut, order[:size], order[size:]))
        return max(candidates, key=lambda candidate: candidate[0])[1:]

    def _bisect_overlapping(self, members: np.ndarray) -> tuple[int, float, np.ndarray, np.ndarray]:
        """A fairly even cut between the cells' centers that touches few of them."""
        lower, upper, count = self.lower[members], self.upper[members], len(members)
        first = max(round(MIN_BALANCE * count), 1)
        sizes, candidates = np.arange(first, count - first + 1), []
        for axis in range(self.dim):
            order = np.argsort(lower[:, axis] + upper[:, axis], kind="stable")
            cuts = lower[order[sizes], axis]
            costs = np.searchsorted(np.sort(lower[:, axis]), cuts, "right")
            costs -= np.searchsorted(np.sort(upper[:, axis]), cuts, "left")
            scores = costs / np.minimum(sizes, count - sizes)
            below, above = np.split(members[order], [sizes[best := scores.argmin()]])
            candidates.append((scores[best], axis, cuts[best], below, above))
        return min(candidates, key=lambda candidate: candidate[0])[1:]


def concatenate_ranges(starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """The integers of each range from `starts[i]` to `stops[i]`, one range after another."""
    lengths = stops - starts
    return np.arange(lengths.sum()) + (stops - lengths.cumsum()).repeat(lengths)
