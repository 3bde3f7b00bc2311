"""Adaptive Monte Carlo quadrature, refined toward the jumps, kinks and peaks of a function.

Overlapping cells around random points cover the domain, or a part of its boundary. A cell that a
switch may cross is split along one axis. Russian roulette bounds the number of cells at each
level and keeps the weights unbiased.
"""

from collections.abc import Callable, Container
from dataclasses import dataclass, fields, replace

import numpy as np
from scipy.spatial import KDTree

from lagrange_ext.autodiff.tracing import Switch, SwitchKey, SwitchKind, describe_switch
from lagrange_ext.geometry.domain import Domain

OVERLAP = 16  # cells that cover a typical point; none does with probability exp(-OVERLAP)
MIN_HALF_WIDTH, WIDE_HALF_WIDTH = 1e-9, 1e-3  # in box fractions
CELLS_PER_SWITCH = 96  # refined at each level, for each dimension
PRIORITY_DECAY = 3  # of a cell's probability, with its distance from the switch in cell widths
PROBE_OFFSETS = np.array([-1.0, -0.5, 0.5, 1.0])  # along each axis, in half-widths
CHILD_OFFSETS = np.array([-0.75, -0.25, 0.25, 0.75])
FINEST_FRACTION = 0.2  # of the cells near a feature; the smallest lie on it
SPACING_SAMPLE_COUNT = 50  # uniform points, whose neighbors give the spacing of all
BOUNDARY_CLEARANCE = 3  # in half-widths; nearer, a singular boundary would look like a feature
EXTRAPOLATION_MARGIN = 1.5  # on a switching function's variation over a cell, to reach its zero
# A transition is O(1) wide in its argument. It is unresolved where that varies by more than
# TRANSITION_VARIATION over a cell, and may come within TRANSITION_RANGE of zero.
TRANSITION_VARIATION, TRANSITION_RANGE = 2, 4
# A fourth difference is significant above NOISE_MARGIN times this quantile of the first cells',
# plus a fraction of the values.
NOISE_SAMPLE_COUNT, NOISE_QUANTILE, NOISE_MARGIN, NOISE_RTOL = 500, 0.8, 30, 1e-6

# Maps points, (N, dim), to the switches at them, and to values, (N, k), that should be smooth.
TracedFunction = Callable[[np.ndarray], tuple[list[Switch], np.ndarray]]


@dataclass(frozen=True)
class Cells:
    """Boxes of dimension m in the domain or in tangent planes. Lengths are box fractions."""

    centers: np.ndarray  # (cells, dim), in the user's units
    normals: np.ndarray  # (cells, dim), inward; zero for interior cells
    axes: np.ndarray  # (cells, m, dim), orthonormal
    half_widths: np.ndarray  # (cells, m)
    weights: np.ndarray  # (cells,), the measure that each represents
    kinds: np.ndarray  # (cells,), of the switch for which its parent was split; empty if none
    locations: np.ndarray  # (cells,), of that switch in the user's code; empty if none

    def __len__(self) -> int:
        return len(self.centers)

    def __getitem__(self, index: np.ndarray) -> Cells:
        return Cells(*(getattr(self, field.name)[index] for field in fields(self)))

    @property
    def is_near(self) -> np.ndarray:
        """The mask of the cells that were refined toward a feature."""
        return self.kinds != ""

    def group_by_switch(self, *excluded: SwitchKind) -> dict[str, np.ndarray]:
        """The description of each switch, and the mask of the cells refined toward it."""
        return {
            describe_switch(kind, location): (self.kinds == kind) & (self.locations == location)
            for kind, location in sorted(set(zip(self.kinds, self.locations, strict=True)))
            if kind and kind not in excluded
        }

    def find_finest_centers(self) -> np.ndarray:
        """The centers of the smallest cells, which lie on the features: (N, dim)."""
        volumes = self.half_widths.prod(1)
        return self.centers[volumes <= np.quantile(volumes, FINEST_FRACTION)]

    def subsample(self, probabilities: np.ndarray | float) -> Cells:
        """Russian roulette: keep each cell with its probability, and divide its weight by that."""
        probabilities = np.minimum(probabilities, 1.0)
        is_kept = np.random.random(len(self)) < probabilities
        return replace(self, weights=self.weights / probabilities)[is_kept]


def _concatenate_cells(parts: list[Cells]) -> Cells:
    return Cells(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(Cells)))


def compute_tangents(normals: np.ndarray) -> np.ndarray:
    """Orthonormal tangents, (points, dim - 1, dim), for unit normals, (points, dim).

    They are rows of a Householder reflection, and are exact for a normal along an axis.
    """
    count, dim = normals.shape
    is_pivot = np.arange(dim) == np.abs(normals).argmax(1)[:, None]
    reflectors = normals + is_pivot * np.sign(normals)
    outer = (
        reflectors[:, :, None] * reflectors[:, None] / np.square(reflectors).sum(1)[:, None, None]
    )
    return (np.eye(dim) - 2 * outer)[~is_pivot].reshape(count, dim - 1, dim)


def create_cells(domain: Domain, points: np.ndarray, normals: np.ndarray | None = None) -> Cells:
    """A cube around each random point that holds about `OVERLAP` others.

    Args:
        points: (N, dim).
        normals: Inward, (N, dim), for cells in the boundary's tangent planes.
    """
    count, dim = points.shape
    axes = np.tile(np.eye(dim), (count, 1, 1)) if normals is None else compute_tangents(normals)
    fractions, neighbor_count = domain.to_fractions(points), min(OVERLAP, count - 1)
    tree = KDTree(fractions, balanced_tree=False)
    is_uniform = normals is None or domain.is_box
    queries = fractions[:SPACING_SAMPLE_COUNT] if is_uniform else fractions
    distances = tree.query(queries, [neighbor_count + 1], p=np.inf)[0]
    half_widths = np.full(axes.shape[:2], np.median(distances) if is_uniform else distances)
    weights = (2 * half_widths).prod(1) / neighbor_count
    normals = np.zeros_like(points) if normals is None else normals
    return Cells(points, normals, axes, half_widths, weights, *np.full((2, count), "", object))


def refine_cells(
    domain: Domain,
    cells: Cells,
    evaluate: TracedFunction,
    density: int = 1,
    known: Container[SwitchKey] = (),
) -> Cells:
    """Split cells until none holds a feature, and return the leaves.

    A feature is a traced switch, or values whose fourth difference exceeds half their second.

    Args:
        density: Multiplies the number of wide cells that are split, to lower the sampling noise.
        known: Switches that are no features, and explain any roughness of the values near them.
    """
    leaves, noise_floor = [], None
    while len(cells):
        probes, is_interior = _create_probes(domain, cells)
        with np.errstate(all="ignore"):
            switches, values = evaluate(probes)
            fourth, second = _compute_differences(values, cells)
            if noise_floor is None:
                noise_floor = _estimate_noise_floor(values, fourth)
            roughness = np.where(fourth > second / 2 + noise_floor, fourth, 0).max(2, initial=0)
            indicators = [
                (s.kind, s.location or "", _score_axes(s, cells))
                for s in switches
                if s.key not in known
            ]
            for switch in (s for s in switches if s.key in known):
                is_interior &= ~_score_axes(switch, cells).any(1, keepdims=True)
        scores = is_interior * roughness / (roughness.max(1, keepdims=True) + 1e-300)
        indicators.append((SwitchKind.UNTRACED, "", scores))
        labeled, split_axes, probabilities = _select_splits(cells, indicators, density)
        leaves.append(cells[probabilities == 0])
        selected = np.flatnonzero(np.random.random(len(cells)) < probabilities)
        weights = cells.weights[selected] / probabilities[selected]
        parents = replace(labeled[selected], weights=weights)
        cells = _split_cells(domain, parents, split_axes[selected])
    return _concatenate_cells(leaves)


def _create_probes(domain: Domain, cells: Cells) -> tuple[np.ndarray, np.ndarray]:
    """The centers, then the probes along each axis; and a mask of the axes off the boundary."""
    steps = cells.axes * cells.half_widths[..., None] * domain.extent
    centers = cells.centers[:, None, None]
    probes = centers + PROBE_OFFSETS[:, None] * steps[:, :, None]
    ends = centers + BOUNDARY_CLEARANCE * np.array([[-1], [1]]) * steps[:, :, None]
    is_interior = ((ends >= domain.lower) & (ends <= domain.upper)).all((2, 3))
    probes = np.clip(probes, domain.lower, domain.upper)
    if not (cells.normals.any() or domain.is_box):
        is_inside = domain.contains(probes.reshape(-1, domain.dim)).reshape(probes.shape[:3])
        probes = np.where(is_inside[..., None], probes, centers)
        is_interior &= is_inside.all(2)
    return np.concatenate([cells.centers, probes.reshape(-1, domain.dim)]), is_interior


def _split_probes(values: np.ndarray, cells: Cells) -> tuple[np.ndarray, np.ndarray]:
    """The centers' values, (cells, k), and the probes' differences from them, (cells, m, 4, k)."""
    center = values[: len(cells)]
    probe_values = values[len(cells) :].reshape(*cells.half_widths.shape, len(PROBE_OFFSETS), -1)
    return center, probe_values - center[:, None, None]


def _compute_differences(values: np.ndarray, cells: Cells) -> tuple[np.ndarray, np.ndarray]:
    """The fourth difference along each axis, and the largest second one: (cells, m, k) each."""
    a, b, c, d = np.moveaxis(_split_probes(values, cells)[1], 2, 0)
    second = abs(np.stack([a - 2 * b, d - 2 * c, b + c])).max(0)
    return np.abs(a + d - 4 * (b + c)), second


def _estimate_noise_floor(values: np.ndarray, fourth_differences: np.ndarray) -> np.ndarray:
    """The largest fourth difference that smooth values explain: (k,)."""
    differences = np.nan_to_num(fourth_differences[:NOISE_SAMPLE_COUNT])
    magnitudes = np.abs(np.nan_to_num(values[:NOISE_SAMPLE_COUNT]))
    typical = np.quantile(differences, NOISE_QUANTILE, axis=(0, 1))
    return NOISE_MARGIN * typical + NOISE_RTOL * magnitudes.mean(0)


def _score_axes(switch: Switch, cells: Cells) -> np.ndarray:
    """Scores, (cells, m): highest on the axis to split, and zero if the cell cannot switch."""
    center, changes = _split_probes(switch.values, cells)
    distance, variation = abs(center), abs(changes).max(2)
    total = variation.sum(1)
    if switch.kind == SwitchKind.TRANSITION:
        # A monotone argument that blows up on one side does not thereby reach zero on the other.
        steps = np.diff(np.insert(changes, len(PROBE_OFFSETS) // 2, 0, axis=2), axis=2)
        is_monotone = ((steps >= 0).all(2) | (steps <= 0).all(2)).all(1)
        descent = (-np.sign(center)[:, None, None] * changes).max(2).sum(1)
        radius = EXTRAPOLATION_MARGIN * np.where(is_monotone, descent, total) + TRANSITION_RANGE
        is_flagged = (total > TRANSITION_VARIATION) & (distance < radius)
    elif switch.kind == SwitchKind.KINK and not switch.is_index:
        # A probe clipped to the boundary finds an exact zero there, which has no interior side.
        is_nonzero = (changes != -center[:, None, None]).all((1, 2))
        is_flagged = (distance < EXTRAPOLATION_MARGIN * total) & is_nonzero
    else:
        is_flagged = (total > 0) & (switch.is_index | (distance < EXTRAPOLATION_MARGIN * total))
    if switch.is_index:  # an index has no gradient: split the longest axis along which it changes
        variation, priority = (variation > 0) * cells.half_widths[..., None], 1.0
    else:
        priority = np.exp(-PRIORITY_DECAY * np.minimum(distance / total, EXTRAPOLATION_MARGIN))
    scores = variation * (priority / variation.max(1))[..., None, :]
    return np.where(is_flagged[:, None] & np.isfinite(scores), scores, 0).max(2)


def _select_splits(
    cells: Cells, indicators: list[tuple[SwitchKind, str, np.ndarray]], density: int
) -> tuple[Cells, np.ndarray, np.ndarray]:
    """The cells, labeled by their first switch; the axis to split; and each split's probability."""
    kinds, locations = cells.kinds.copy(), cells.locations.copy()
    axes = np.zeros(len(cells), dtype=int)
    probabilities, rows = np.zeros(len(cells)), np.arange(len(cells))
    is_wide = cells.half_widths.min(1) > WIDE_HALF_WIDTH
    counts = CELLS_PER_SWITCH * cells.half_widths.shape[1] * np.where(is_wide, density, 1)
    for kind, location, scores in indicators:
        axis = scores.argmax(1)
        is_divisible = cells.half_widths[rows, axis] > MIN_HALF_WIDTH
        importance = cells.weights * scores[rows, axis] * is_divisible
        is_new = (importance > 0) & (probabilities == 0)
        kinds[is_new], locations[is_new], axes[is_new] = kind, location, axis[is_new]
        if importance.any():
            expected_counts = counts * importance / importance.sum()
            probabilities = np.maximum(probabilities, np.minimum(expected_counts, 1))
    return replace(cells, kinds=kinds, locations=locations), axes, probabilities


def _split_cells(domain: Domain, parents: Cells, split_axes: np.ndarray) -> Cells:
    """Those children whose centers lie in the domain, or can be projected onto its boundary."""
    count = len(CHILD_OFFSETS)
    cells, axis = parents[np.repeat(np.arange(len(parents)), count)], np.repeat(split_axes, count)
    rows, half_widths = np.arange(len(cells)), cells.half_widths.copy()
    distances = np.tile(CHILD_OFFSETS, len(parents)) * half_widths[rows, axis]
    centers = cells.centers + distances[:, None] * cells.axes[rows, axis] * domain.extent
    half_widths[rows, axis] /= count
    # Reflection keeps the coverage uniform up to the faces of the bounding box.
    centers = 2 * centers.clip(domain.lower, domain.upper) - centers
    if cells.normals.any():
        centers, is_valid = domain.project(centers, cells.normals, np.abs(distances))
    else:
        is_valid = domain.contains(centers)
    children = replace(cells, centers=centers, half_widths=half_widths)
    return replace(children, weights=cells.weights / count)[is_valid]
