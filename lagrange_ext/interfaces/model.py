"""Where a problem's data are not smooth, as the piecewise solver needs to know it."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lagrange_ext.assembly.residual_blocks import ResidualBlock
from lagrange_ext.autodiff.tracing import SwitchKey
from lagrange_ext.cells.regions import RegionMap
from lagrange_ext.cells.sampling import INTERFACE_RTOL, Markers
from lagrange_ext.geometry.domain import Domain
from lagrange_ext.geometry.solids import replace_coordinate
from lagrange_ext.interfaces.crossings import CROSSING_RTOL
from lagrange_ext.termination.result import Interface

# Of the coordinates' magnitude: from an interface to where the data of one side are evaluated.
PLANE_OFFSET, CURVE_OFFSET = 16 * CROSSING_RTOL, 5 * INTERFACE_RTOL
PLANE_POINT_COUNT, MAX_POINT_COUNT = 500, 20_000  # for a figure


class InteriorCondition(NamedTuple):
    """A condition that holds on an interior surface, or in a region.

    Attributes:
        output: The one that it prescribes, in place of the equation; None if it holds besides.
        component: Of the equation, which has the highest derivatives of that output.
    """

    block: ResidualBlock
    has_volume: bool
    output: int | None = None
    component: int = 0


@dataclass(frozen=True)
class Interfaces:
    """Each list of arrays has sorted values for each coordinate.

    Attributes:
        breakpoints: No cell may reach across one.
        hints: The breakpoints of a condition's data in space, where cells are split by preference.
        jump_blocks: The conditions at the breakpoints of each axis on which a flux may jump.
        curve_block: The conditions at the interfaces of `region_map`.
        resolved_switches: Those of the equation that lie on the breakpoints and the interfaces.
        has_rough_flux: Whether any other is within a derivative.
        known_switches: For each block, those that need no probes: the resolved ones, and the kinks
            that weak derivatives integrate.
        found: What a result lists.
    """

    domain: Domain
    breakpoints: list[np.ndarray]
    hints: list[np.ndarray]
    jump_blocks: dict[int, ResidualBlock] = field(default_factory=dict)
    region_map: RegionMap | None = None
    markers: Markers | None = None
    curve_block: ResidualBlock | None = None
    interior_conditions: list[InteriorCondition] = field(default_factory=list)
    resolved_switches: set[SwitchKey] = field(default_factory=set)
    has_rough_flux: bool = False
    known_switches: dict[ResidualBlock, set[SwitchKey]] = field(default_factory=dict)
    found: list[Interface] = field(default_factory=list)

    @classmethod
    def create_empty(cls, domain: Domain) -> Interfaces:
        return cls(domain, [np.empty(0)] * domain.dim, [np.empty(0)] * domain.dim)

    @property
    def has_flux_jumps(self) -> bool:
        return bool(self.jump_blocks or self.curve_block)

    def sample_points(self) -> np.ndarray:
        """Points in the domain, (N, dim), that show the breakpoints and the interfaces."""
        domain, parts = self.domain, []
        for axis, values in enumerate(map(np.union1d, self.breakpoints, self.hints, strict=True)):
            count = min(PLANE_POINT_COUNT ** (domain.dim > 1) * len(values), MAX_POINT_COUNT)
            points = np.random.uniform(domain.lower, domain.upper, (count, domain.dim))
            parts.append(replace_coordinate(points, axis, np.resize(values, count)))
        if (regions := self.region_map) is not None:
            dim = regions.leaves.dim
            for axis in range(dim):
                points = np.random.uniform(
                    domain.lower, domain.upper, (PLANE_POINT_COUNT, domain.dim)
                )
                ends = [
                    replace_coordinate(points[:, :dim], axis, end[axis])
                    for end in (domain.lower, domain.upper)
                ]
                lines, roots, _ = regions.intersect_segments(np.stack(ends, 1), axis)
                parts.append(replace_coordinate(points[lines], axis, roots))
        points = np.concatenate(parts)
        return points[domain.contains(points)]

    def has_conditions_at(self, points: np.ndarray, distance: float) -> np.ndarray:
        """Whether jump conditions hold within `distance` box fractions of each point."""
        steps, is_on = distance * self.domain.extent, np.zeros(len(points), bool)
        for axis in self.jump_blocks:
            ends = points[:, axis] + steps[axis] * np.array([[-1], [1]])
            is_on |= np.diff(np.searchsorted(self.breakpoints[axis], ends), axis=0)[0] > 0
        if (regions := self.region_map) is not None:
            for step in np.diag(steps):
                is_on |= regions.classify(points - step) != regions.classify(points + step)
        return is_on
