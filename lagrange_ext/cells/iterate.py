"""A polynomial on each cell of a partition: an implementation of `Iterate`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from lagrange_ext.approximation.protocols import Iterate, evaluate_jet
from lagrange_ext.autodiff.taylor import MultiIndexSet, compute_index_factorial
from lagrange_ext.cells.legendre import (
    Degrees,
    get_exponents,
    get_gauss_rule,
    project_values,
)
from lagrange_ext.cells.partition import Partition
from lagrange_ext.cells.points import MAX_LOCAL_COORDINATE, evaluate_derivatives

RANDOM_DEGREE = 16  # represents one period of a sine to 1e-9

type Field = Callable[[np.ndarray], np.ndarray]  # from points, (N, dim), to values, (N, outputs)


@dataclass(frozen=True, eq=False)
class PiecewiseIterate:
    """`Iterate` documents the shared methods.

    Attributes:
        coefficients: Of Legendre series: (cells, degrees[0] + 1, ..., degrees[-1] + 1, outputs).
        periodic: The axes whose two ends are joined.
    """

    partition: Partition
    coefficients: np.ndarray
    variables: Tensor
    output_scale: Tensor
    periodic: tuple[int, ...] = ()

    is_scalable = True
    is_piecewise_linear = False

    @property
    def degrees(self) -> Degrees:
        return tuple(size - 1 for size in self.coefficients.shape[1:-1])

    def evaluate_values(self, points: np.ndarray) -> np.ndarray:
        """The outputs, (N, outputs), at points of shape (N, dim)."""
        partition, indices = self.partition, [(0,) * self.partition.dim]
        return evaluate_derivatives(partition, self.coefficients, points, indices)[0].T

    def encode_points(self, points: Tensor, terms: MultiIndexSet) -> Tensor:
        return points.detach().T.expand(len(terms), -1, -1)

    def compute_jet(self, inputs: Tensor, terms: MultiIndexSet) -> Tensor:
        points = inputs[0].T.numpy(force=True)
        return to_jet(
            evaluate_derivatives(self.partition, self.coefficients, points, terms.indices), terms
        )

    def with_variables(self, variables: Tensor) -> PiecewiseIterate:
        return replace(self, variables=variables)

    def with_coefficients(self, coefficients: np.ndarray) -> PiecewiseIterate:
        return replace(self, coefficients=coefficients)

    def with_field(self, field: Field, partition: Partition, degrees: Degrees) -> PiecewiseIterate:
        """The projection of `field` on other cells. Non-finite values count as 0."""
        sizes = tuple(degree + 1 for degree in degrees)
        nodes = get_gauss_rule(sizes)[0]
        cells = np.arange(len(partition)).repeat(len(nodes))
        values = field(partition.to_global(cells, np.tile(nodes, (len(partition), 1))))
        values = np.where(np.isfinite(values), values, 0)
        series = project_values(values.reshape(len(partition), *sizes, -1))
        return replace(self, partition=partition, coefficients=truncate_series(series, degrees))

    def project(self, partition: Partition, degrees: Degrees) -> PiecewiseIterate:
        """On other cells. One takes no values from beyond an interface, or beyond its parent.

        Outside the domain, the polynomials of two cut cells may be far apart.
        """
        if (
            partition.has_same_cells(self.partition)
            and min(np.subtract(degrees, self.degrees)) >= 0
        ):
            return replace(
                self, partition=partition, coefficients=pad_series(self.coefficients, degrees)
            )
        count, source = math.prod(degree + 1 for degree in degrees), self.partition
        parents = source.locate((partition.lower + partition.upper) / 2, partition.regions)
        corners = source.to_local(parents, np.stack([partition.lower, partition.upper]))
        is_inner = (np.abs(corners) <= MAX_LOCAL_COORDINATE).all((0, 2)).repeat(count)

        def evaluate(points: np.ndarray) -> np.ndarray:
            cells, regions = parents.repeat(count), partition.regions.repeat(count)
            cells[~is_inner] = source.locate(points[~is_inner], regions[~is_inner])
            indices = [(0,) * source.dim]
            return evaluate_derivatives(source, self.coefficients, points, indices, cells)[0].T

        return self.with_field(evaluate, partition, degrees)

    def scale_outputs(self, factor: float) -> PiecewiseIterate:
        scale = factor * self.output_scale
        return replace(self, coefficients=factor * self.coefficients, output_scale=scale)

    def drop_correction(self) -> PiecewiseIterate:
        return self

    def randomize(self) -> PiecewiseIterate:
        """A sum of ridge functions on one cell, with one period along each periodic axis."""
        lower, upper = self.partition.lower.min(0), self.partition.upper.max(0)
        dim, scale = len(lower), self.output_scale.numpy(force=True)
        wavenumbers = np.random.normal(size=(dim, 4)) * 2
        wavenumbers[list(self.periodic)] = 2 * np.pi
        phases = np.random.uniform(0, 2 * np.pi, 4)
        amplitudes = np.random.normal(size=(4, len(scale))) * scale / 2

        def evaluate(points: np.ndarray) -> np.ndarray:
            return np.sin((points - lower) / (upper - lower) @ wavenumbers + phases) @ amplitudes

        box = Partition(lower[None], upper[None])
        return self.with_field(evaluate, box, (RANDOM_DEGREE,) * dim)

    def perturb(self) -> PiecewiseIterate:
        random = self.with_field(self.randomize().evaluate_values, self.partition, self.degrees)
        return self.with_coefficients(self.coefficients + random.coefficients)


def pad_series(series: np.ndarray, degrees: Degrees) -> np.ndarray:
    """The same polynomials with zero coefficients up to `degrees`; cells are the first axis."""
    dim = len(degrees)
    padded = np.zeros((len(series), *np.add(degrees, 1), *series.shape[dim + 1 :]))
    padded[*map(slice, series.shape)] = series
    return padded


def truncate_series(series: np.ndarray, degrees: Degrees) -> np.ndarray:
    """The terms of `get_exponents`, and zeros for the others; cells are the first axis."""
    truncated, kept = np.zeros(series.shape), (slice(None), *get_exponents(degrees).T)
    truncated[kept] = series[kept]
    return truncated


def create_field(iterate: Iterate) -> Field:
    """The values of any iterate, before the output transform."""

    def evaluate(points: np.ndarray) -> np.ndarray:
        jet = evaluate_jet(iterate, torch.as_tensor(points), MultiIndexSet(points.shape[1]))
        return jet[0].numpy(force=True).T

    return evaluate


def to_jet(derivatives: np.ndarray, terms: MultiIndexSet) -> Tensor:
    """Convert partial derivatives, (terms, outputs, N), to Taylor coefficients."""
    return torch.as_tensor(np.divide(derivatives, get_factorials(terms), order="C"))


def get_factorials(terms: MultiIndexSet) -> np.ndarray:
    """α! for each term: (terms, 1, 1)."""
    return np.reshape([compute_index_factorial(index) for index in terms.indices], (-1, 1, 1))


def join_iterates(parts: Sequence[PiecewiseIterate]) -> PiecewiseIterate:
    """One function from those on disjoint cells, which have the same degrees."""
    lower = np.concatenate([part.partition.lower for part in parts])
    upper = np.concatenate([part.partition.upper for part in parts])
    regions = np.concatenate([part.partition.regions for part in parts])
    return replace(
        parts[-1],
        partition=Partition(lower, upper, regions, parts[-1].partition.region_map),
        coefficients=np.concatenate([part.coefficients for part in parts]),
        output_scale=torch.stack([part.output_scale for part in parts]).amax(0),
    )
