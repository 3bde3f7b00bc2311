"""The solid of a geometry with a user-defined `inside`."""

from functools import cached_property

import numpy as np

from lagrange_ext.geometry.solids import (
    ArrayPair,
    Solid,
    bisect_transitions,
    get_diagonals,
    locate_transitions,
    normalize_rows,
    replace_coordinate,
)
lazy from lagrange_ext.backend import dde

SEARCH_RTOL = 1e-5  # the relative tolerance of DeepXDE's boundary tests
SCAN_POINT_COUNT = 2001  # per line; a part thinner than their spacing may be missed
SCAN_MARGIN = 1e-3  # fraction of the extent by which a scan starts and ends outside the bounds
SEGMENT_COUNT = 100_000  # gives the boundary measure to a few percent
SEGMENT_RELATIVE_LENGTH = 0.02  # short enough that a segment rarely crosses the boundary twice


class CustomSolid(Solid):
    """A user's geometry, whose boundary is located by bisection on its `inside`."""

    def __init__(self, geometry: dde.geometry.Geometry) -> None:
        self.geometry = geometry
        self.bounds = np.array(geometry.bbox, dtype=float).reshape(2, -1)

    @cached_property
    def boundary_measure(self) -> float:
        """A Monte Carlo estimate by the Cauchy-Crofton formula: A = V p / E|s · n|.

        Isotropic segments s are uniform in a box of volume V, p is the fraction that cross the
        boundary, and n is any unit vector.
        """
        generator, shape = np.random.default_rng(0), (SEGMENT_COUNT, self.dim)
        length = SEGMENT_RELATIVE_LENGTH * self.extent.min()
        padded_extent = self.extent + length
        centers = self.bounds.mean(0) + padded_extent * (generator.random(shape) - 0.5)
        steps = length / 2 * normalize_rows(generator.normal(size=shape))
        is_crossing = self.contains(centers - steps) != self.contains(centers + steps)
        return float(padded_extent.prod() * is_crossing.mean() / np.abs(2 * steps).mean())

    def contains(self, points: np.ndarray) -> np.ndarray:
        if not len(points):
            return np.zeros(0, dtype=bool)
        return np.array(self.geometry.inside(points), dtype=bool).ravel()

    def project(self, points: np.ndarray) -> ArrayPair:
        """Bisect along the mean of the diagonals, each signed by the membership of its probe.

        The normals are within 60° of the exact ones. A point outside the search radius gets a zero
        normal, and a projection that fails every boundary tolerance.
        """
        diagonals = get_diagonals(self.dim)
        radii = SEARCH_RTOL * self.extent + self.get_tolerance()
        signs = np.column_stack(
            [1 - 2 * self.contains(points + step) for step in diagonals * radii]
        )
        steps = radii * normalize_rows((signs - signs[:, ::-1]) @ diagonals)
        is_near = self.contains(points - steps) & ~self.contains(points + steps)
        centers, steps = points[is_near], steps[is_near]
        fractions = bisect_transitions(
            lambda fraction: self.contains(centers + fraction[:, None] * steps),
            -np.ones(len(steps)),
            np.ones(len(steps)),
        )
        projections, normals = points + self.extent, np.zeros_like(points)
        projections[is_near] = centers + fractions[:, None] * steps
        normals[is_near] = normalize_rows(steps)
        return projections, normals

    def sample_boundary(self, count: int, sampler: str) -> np.ndarray:
        return np.asarray(self.geometry.random_boundary_points(count, random=sampler), dtype=float)

    def intersect_lines(self, points: np.ndarray, axis: int) -> ArrayPair:
        fractions = np.linspace(-SCAN_MARGIN, 1 + SCAN_MARGIN, SCAN_POINT_COUNT)
        grid = self.bounds[0, axis] + self.extent[axis] * fractions
        scan = replace_coordinate(points.repeat(len(grid), 0), axis, np.tile(grid, len(points)))
        is_inside = self.contains(scan).reshape(len(points), len(grid))

        def evaluate_membership(lines: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
            return self.contains(replace_coordinate(points[lines], axis, coordinates))

        return locate_transitions(evaluate_membership, grid, is_inside)
