"""The matrices A and M of a problem in space alone: implementations of `Pencil`."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from lagrange_ext.cells.legendre import Degrees, evaluate_basis, get_exponents
from lagrange_ext.discretization.cell_jacobian import CellJacobian, WeightedRows
from lagrange_ext.discretization.conservation import Conservation
from lagrange_ext.discretization.context import Context
from lagrange_ext.linalg.chain_least_squares import ChainFactors
from lagrange_ext.linalg.sylvester import Solve

FILL_RATIO = 16  # of the bytes of a complex LU factorization, to those of the real matrix


class SpatialOperator(NamedTuple):
    """A and M as rows.

    Attributes:
        parts: Those of A; the equation's first, whose first index is that of the value.
        mass: The sensitivity of M to the value at its points: (points, components, outputs).
    """

    context: Context
    parts: Sequence[WeightedRows]
    mass: np.ndarray
    conservation: Conservation
    degrees: Degrees
    is_cut: np.ndarray

    def get_mass_rows(self) -> WeightedRows:
        equation = self.parts[0]
        return WeightedRows(equation.row_set, equation.indices[:1], self.mass[..., None])

    def solve_weighted(self, solve: Solve, right_side: np.ndarray) -> np.ndarray:
        """Pad `right_side` with zero rows, weight it as the matrices are, and call `solve`."""
        padded = np.zeros(
            (sum(p.row_count for p in self.parts), right_side.shape[1]), right_side.dtype
        )
        padded[: len(right_side)] = right_side
        return solve(self.conservation.weight_rows(padded))


class IntervalPencil:
    """Sparse matrices."""

    def __init__(self, operator: SpatialOperator) -> None:
        self._operator = operator
        self._stiffness = sparse.vstack(list(map(self._assemble, operator.parts)))
        self._mass = self._assemble(operator.get_mass_rows())

    def apply_mass(self, x: np.ndarray) -> np.ndarray:
        return (self._mass @ np.ascontiguousarray(x).view(float)).view(x.dtype)

    def factorize(self, shifts: list[complex]) -> list[Solve]:
        operator, mass = self._operator, self._mass.copy()
        mass.resize(self._stiffness.shape)
        stiffness, mass = map(operator.conservation.weight_rows, (self._stiffness, mass))
        operator.context.check_memory(FILL_RATIO * len(shifts) * stiffness.data.nbytes)
        factors = (ChainFactors(stiffness + shift * mass) for shift in shifts)
        return [partial(operator.solve_weighted, part.solve) for part in factors]

    def _assemble(self, part: WeightedRows) -> sparse.csr_array:
        points, (point_count, component_count, *_) = part.row_set.points, part.sensitivity.shape
        basis = evaluate_basis(points.local, self._operator.degrees, part.indices)
        blocks = (part.sensitivity @ basis[:, None]).reshape(point_count, component_count, -1)
        owners, components, columns = np.nonzero(blocks)
        rows = owners % part.row_set.group_count * component_count + components
        indices = rows, points.cells[owners] * blocks.shape[2] + columns
        shape = part.row_count, len(points.partition) * blocks.shape[2]
        return sparse.csr_array((blocks[owners, components, columns], indices), shape)


class CellPencil:
    """A dense block for each cell, and a multifrontal QR factorization.

    Attributes:
        flops: Of the factorization at `real_shift`.
    """

    def __init__(self, operator: SpatialOperator, real_shift: float) -> None:
        self._operator, self._exponents = operator, get_exponents(operator.degrees)
        self._real_shift, self._real_jacobian = real_shift, self._create_jacobian(real_shift)
        self.flops = self._real_jacobian.qr.flops
        self._batches = [
            (cells, members, self._evaluate_basis(members, operator.is_cut[cells].any()))
            for cells, members in operator.parts[0].row_set.points.batches
        ]

    def apply_mass(self, x: np.ndarray) -> np.ndarray:
        mass, columns = self._operator.mass, np.ascontiguousarray(x).view(float)
        series = columns.reshape(-1, mass.shape[2], len(self._exponents), columns.shape[1])
        values = np.empty((len(mass), mass.shape[2], columns.shape[1]))
        for cells, members, basis in self._batches:
            values[members] = (basis[:, None] @ series[cells]).swapaxes(1, 2)
        products = mass * values if mass.shape[2] == 1 else mass @ values
        return products.reshape(-1, columns.shape[1]).view(x.dtype)

    def factorize(self, shifts: list[complex]) -> list[Solve]:
        operator = self._operator
        width = sum(1 + isinstance(shift, complex) for shift in shifts)
        operator.context.check_memory(width * self._real_jacobian.qr.byte_count)
        is_real = shifts == [self._real_shift]
        jacobians = [self._real_jacobian] if is_real else list(map(self._create_jacobian, shifts))
        for jacobian in jacobians:
            jacobian.factorize(operator.context.check_deadline)
        return [partial(operator.solve_weighted, partial(_solve, j)) for j in jacobians]

    def _evaluate_basis(self, members: np.ndarray, is_cut: bool) -> np.ndarray:
        """At the points (cells, m): (cells, m, basis size); whole cells share the first's."""
        equation, members = self._operator.parts[0], members if is_cut else members[:1]
        points = equation.row_set.points.local[members.ravel()]
        basis = evaluate_basis(points, self._operator.degrees, equation.indices[:1])
        return basis.reshape(*members.shape, -1)

    def _create_jacobian(self, shift: complex) -> CellJacobian:
        _, (equation, *others), mass, conservation, degrees, is_cut = self._operator
        sensitivity = equation.sensitivity.astype(type(shift))
        sensitivity[..., 0] += shift * mass
        parts = [equation._replace(sensitivity=sensitivity), *others]
        is_active = np.ones((mass.shape[2], len(self._exponents)), bool)
        return CellJacobian(parts, conservation, degrees, is_active, is_cut)


def _solve(jacobian: CellJacobian, right_side: np.ndarray) -> np.ndarray:
    return jacobian.qr.solve(right_side)[0].reshape(-1, right_side.shape[1])
