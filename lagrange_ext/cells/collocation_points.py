"""The collocation points of a partition: in its cells, on the boundary and on the faces."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lagrange_ext.cells.legendre import Rule, get_gauss_rule, multiply_rules
from lagrange_ext.cells.partition import Faces, Partition
from lagrange_ext.cells.points import MAX_LOCAL_COORDINATE, CellPoints
from lagrange_ext.cells.sampling import INSET, BoxSampler

SIZE_TIE_BREAK = 1e-9
GOLDEN_RATIO = (1 + 5**0.5) / 2


class WeightedPoints(NamedTuple):
    """Points with quadrature weights that sum to at most 1 on each cell or face.

    A row may join several points. These are then ordered by their index within the row's group,
    and there is one weight for each group.
    """

    points: CellPoints
    weights: np.ndarray

    def select(self, mask: np.ndarray) -> WeightedPoints:
        """The groups that `mask` selects."""
        points, members = self.points, np.resize(mask, len(self.points))
        selected = CellPoints(points.partition, points.cells[members], points.local[members])
        return WeightedPoints(selected, self.weights[mask])


class CollocationPoints:
    """Gauss rules with `counts` points on each axis, in the cells, and one fewer on the faces.

    Attributes:
        is_cut: Whether the boundary passes through each cell.
    """

    def __init__(self, partition: Partition, sampler: BoxSampler, counts: tuple[int, ...]) -> None:
        self.partition, self._sampler, self._counts = partition, sampler, counts
        space = slice(sampler.dim)
        boxes = partition.select(slice(None), sampler.dim)
        self._samples = sampler.sample_boxes(boxes, counts[space])
        self._time_rule = get_gauss_rule(counts[sampler.dim :])
        self.is_cut = np.array([sample.is_cut for sample in self._samples])

    @cached_property
    def interior(self) -> WeightedPoints:
        full_rule = get_gauss_rule(self._counts)
        return self.distribute_rules(
            [
                multiply_rules(sample.interior, self._time_rule) if sample.is_cut else full_rule
                for sample in self._samples
            ]
        )

    def thin_interior(self, count: int) -> WeightedPoints:
        """`count` of each cell's `interior` points, by a lattice rule over their weights."""
        indices = np.arange(count) + 0.5
        fractions, rules = np.stack([indices / count, indices / GOLDEN_RATIO % 1]), []
        for sample in self._samples:
            factors = zip((sample.interior, self._time_rule), fractions, strict=True)
            columns = [x[np.searchsorted(w.cumsum(), w.sum() * f)] for (x, w), f in factors]
            rules.append((np.hstack(columns), np.full(count, sample.interior[1].sum() / count)))
        return self.distribute_rules(rules)

    @cached_property
    def start(self) -> WeightedPoints:
        """Those at the first value of the last coordinate, which is the time."""
        partition, node = self.partition, (np.full((1, 1), -1.0), np.ones(1))
        cells = np.flatnonzero(partition.lower[:, -1] == partition.lower[:, -1].min())
        if partition.dim == self._sampler.dim:
            return self.distribute_rules([node] * len(cells), cells)
        rules = [multiply_rules(self._samples[cell].interior, node) for cell in cells]
        return self.distribute_rules(rules, cells)

    def sample_boundary(self) -> tuple[np.ndarray, WeightedPoints]:
        """Those on the spatial boundary, with their exact coordinates, (N, dim)."""
        return self._extend_in_time([sample.boundary for sample in self._samples])

    def sample_interfaces(self, offsets: np.ndarray) -> WeightedPoints:
        """Pairs of points on the curved interfaces. `offsets`, (dim,), suffice to cross them."""
        partition, region_map = self.partition, self.partition.region_map
        assert region_map is not None
        x, (own, weights) = self._extend_in_time([sample.interface for sample in self._samples])
        steps = np.zeros(x.shape)
        steps[:, : self._sampler.dim] = region_map.compute_normals(x)
        sides = np.array([region_map.classify(x + sign * steps * offsets) for sign in (-1, 1)])
        other = CellPoints.from_coordinates(partition, x, sides.sum(0) - own.regions)
        is_valid = ((sides == own.regions).sum(0) == 1) & (
            other.regions == sides.sum(0) - own.regions
        )
        is_valid &= (np.abs(other.local) < MAX_LOCAL_COORDINATE).all(1)
        sizes = partition.widths.prod(1) * (1 + SIZE_TIE_BREAK * partition.regions)
        is_valid &= sizes[own.cells] <= sizes[other.cells]  # the smaller cell's points suffice
        # The side that the normal points to comes second, whichever cell the point is from.
        is_first = np.array([sides[0] == own.regions, sides[0] != own.regions])[:, is_valid]
        cells = np.where(is_first, own.cells[is_valid], other.cells[is_valid]).ravel()
        local = partition.to_local(cells, np.tile(x[is_valid], (2, 1)))
        return WeightedPoints(CellPoints(partition, cells, local), weights[is_valid])

    def _extend_in_time(self, spatial_rules: list[Rule]) -> tuple[np.ndarray, WeightedPoints]:
        """From a rule for each cell, in global coordinates. Returns the coordinates too."""
        partition, space = self.partition, slice(self._sampler.dim)
        rules = [multiply_rules(rule, self._time_rule) for rule in spatial_rules]
        mixed, weights = self.distribute_rules(rules)  # global in space, and local in time
        coordinates, local = mixed.coordinates, mixed.local.copy()
        coordinates[:, space] = mixed.local[:, space]
        local[:, space] = partition.to_local(mixed.cells, coordinates)[:, space]
        return coordinates, WeightedPoints(CellPoints(partition, mixed.cells, local), weights)

    def sample_faces(self, axis: int, is_periodic: bool) -> WeightedPoints:
        """Pairs of points, one in each cell, on the faces across `axis`."""
        partition = self.partition
        faces = partition.find_faces(axis, is_periodic)
        rules = self._create_face_rules(faces, axis)
        owners = np.arange(len(rules)).repeat([len(weights) for _, weights in rules])
        nodes = np.concatenate([np.empty((0, partition.dim)), *(rule[0] for rule in rules)])
        sides = []
        for cells, position in zip(faces.cells, (1, -1), strict=True):
            low, high = (partition.to_local(cells, c)[owners] for c in (faces.lower, faces.upper))
            sides.append((low + high) / 2 + (high - low) / 2 * nodes)
            sides[-1][:, axis] = position
        points = CellPoints(partition, faces.cells[:, owners].ravel(), np.concatenate(sides))
        pairs = WeightedPoints(points, np.concatenate([np.empty(0), *(rule[1] for rule in rules)]))
        if not is_periodic or partition.region_map is None:
            return pairs
        inner = partition.to_global(points.cells, points.local * (1 - INSET))
        is_in_region = partition.region_map.classify(inner) == points.regions
        return pairs.select(is_in_region.reshape(2, -1).all(0))

    def distribute_rules(
        self, rules: list[Rule], cells: np.ndarray | None = None
    ) -> WeightedPoints:
        """One rule in local coordinates for each of `cells`; by default, for each cell."""
        cells = np.arange(len(rules)) if cells is None else cells
        nodes, weights = map(np.concatenate, zip(*rules, strict=True))
        owners = cells.repeat([len(rule[1]) for rule in rules])
        return WeightedPoints(CellPoints(self.partition, owners, nodes), weights)

    def _create_face_rules(self, faces: Faces, axis: int) -> list[Rule]:
        """In each face's own local coordinates."""
        counts = tuple(1 if a == axis else count - 1 for a, count in enumerate(self._counts))
        rules, dim = [get_gauss_rule(counts)] * len(faces.lower), self._sampler.dim
        if not len(cut := np.flatnonzero(self.is_cut[faces.cells].any(0))):
            return rules
        lower, upper = faces.lower[cut, :dim], faces.upper[cut, :dim]
        boxes = replace(self.partition.select(faces.cells[0, cut]), lower=lower, upper=upper)
        if axis < dim:  # a thin box within the cut cell, since the face may end on the boundary
            below, above = faces.cells[:, cut]
            cells = np.where(self.is_cut[above], above, below)
            starts = self.partition.lower[cells, axis]
            widths = self.partition.widths[cells, axis]
            lower[:, axis] = starts + widths * np.where(self.is_cut[above], 0, 1 - INSET)
            upper[:, axis] = lower[:, axis] + INSET * widths
            boxes = replace(boxes, regions=self.partition.regions[cells])
            sections = self._sampler.sample_sections(boxes, counts[:dim], axis)
        else:
            samples = self._sampler.sample_boxes(boxes, counts[:dim])
            sections = [sample.interior for sample in samples]
        for index, section in zip(cut, sections, strict=True):
            rules[index] = multiply_rules(section, get_gauss_rule(counts[dim:]))
        return rules
