"""Solves a slab as problems in space alone.

In time, the method is discontinuous Galerkin: M (T u - l u₀) + A u = f, where T differentiates a
series and adds the lift l of its first value. It damps what it cannot resolve, so an error made
after a jump in the data stays local. A second derivative is integrated by parts twice, with both
initial values upwind (Cheng and Shu, doi:10.1090/S0025-5718-07-02045-5). With the Jacobian
averaged over the slab, a step solves a Sylvester equation in A, M and T.
"""

from collections.abc import Sequence
from functools import cache, cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from lagrange_ext.cells.collocation_points import WeightedPoints
from lagrange_ext.cells.legendre import (
    evaluate_polynomials,
    get_derivative_matrix,
    get_exponents,
    get_gauss_rule,
    get_projection_matrix,
)
from lagrange_ext.discretization.cell_jacobian import WeightedRows
from lagrange_ext.discretization.conservation import Conservation, choose_moment_degree
from lagrange_ext.discretization.context import Context
from lagrange_ext.discretization.factorization import Factorization
from lagrange_ext.discretization.pencils import CellPencil, IntervalPencil, SpatialOperator
from lagrange_ext.discretization.rows import RowSet
from lagrange_ext.linalg.sylvester import (
    KrylovSolver,
    SchurSolver,
    SylvesterSolver,
    compute_real_shift,
)

NODE_ATOL = 1e-5  # in local coordinates; the times in a very short slab are rounded
# Of a real factorization, for each right side and by the order in time. Below it, a complex one
# for each pair of stages costs less than an iteration, which is slow for waves.
MAX_DIRECT_FLOPS = {1: 5e7, 2: 1e9}
# Of the rows other than the equation's, by the order in time. Without it, a wave in a short slab
# meets the equation at their cost, and grows.
CONSTRAINT_WEIGHTS = {1: 1, 2: 100}
ITERATIVE_COST, DIRECT_COSTS = 0.6, {2: 0, 3: 3}  # the latter by the number of coordinates


class _TimeScheme(NamedTuple):
    """On a slab of unit duration."""

    matrix: np.ndarray  # T: (stages, stages)
    lifts: np.ndarray  # (order, stages); the k-th tests a series' k-th derivative at the start


@cache
def _get_time_scheme(degree: int, order: int) -> _TimeScheme:
    derivatives = [2**k * get_derivative_matrix(degree, k) for k in range(order + 1)]
    traces = evaluate_polynomials(np.array([-1.0]), degree)[0] @ np.array(derivatives[:-1])
    lifts = traces * (-1) ** np.arange(order)[:, None]
    return _TimeScheme(derivatives[-1] + lifts[::-1].T @ traces, lifts)


def may_use_stages(context: Context) -> bool:
    """For a PDE of first order in time; in a plane, also for one of second order in all outputs.

    A hard constraint would make M vary too much.
    """
    problem, orders = context.problem, set(context.orders[:, -1].tolist()) - {0}
    is_supported = orders == {1} or (orders == {2} and problem.domain.dim > 2)
    return problem.domain.dim > 1 and is_supported and not problem.has_transform


def create_stage_solver(factorization: Factorization) -> StageSolver | None:
    """None unless the slab's rows have the structure that a `StageSolver` needs."""
    system = factorization.discretization
    if not may_use_stages(system.context):
        return None
    counts = list(map(_count_time_nodes, system.row_sets))
    if 0 not in counts or any(count and count <= system.degrees[-1] for count in counts):
        return None
    start_count = system.row_sets[0].group_count // counts[0]
    for index, (rows, count) in enumerate(zip(factorization.rows, counts, strict=True)):
        terms = list(compress(rows.indices, rows.sensitivity.any((0, 2, 3))))
        if count and any(term[-1] and (index or any(term[:-1])) for term in terms):
            return None
        has_slope = any(any(t[:-1]) or t[-1] >= system.context.orders[:, -1].max() for t in terms)
        if not count and (has_slope or rows.sensitivity.shape[-1] != start_count):
            return None
    solver = StageSolver(factorization)
    return None if solver.lift_matrix is None else solver


def _count_time_nodes(row_set: RowSet) -> int:
    """0 for rows at the start of the slab; -1 unless they repeat at Gauss nodes in time."""
    times = row_set.points.time_nodes
    if (row_set.points.local[:, -1] == -1).all():
        return 0
    is_regular = len(times) and row_set.group_count % len(times) == 0
    return (
        len(times)
        if is_regular and np.allclose(times, get_gauss_rule((len(times),))[0].T, 0, NODE_ATOL)
        else -1
    )


class StageSolver:
    """Uses the rows, the scale and the weights of `factorization`, but not its QR factors.

    A time derivative below the highest is left out of the steps, and to their iteration.
    """

    def __init__(self, factorization: Factorization) -> None:
        self.factorization, self._system = factorization, factorization.discretization
        self._degree, self._order = (
            self._system.degrees[-1],
            self._system.context.orders[:, -1].max(),
        )
        self._scheme = _get_time_scheme(self._degree, int(self._order))
        self._counts = list(map(_count_time_nodes, self._system.row_sets))
        self._duration = float(self._system.partition.widths[0, -1])
        self._solver: SylvesterSolver | None = None
        self._weights = {
            index: np.sqrt(np.square(weights.reshape(len(weights), -1, count)).sum(2))
            * (CONSTRAINT_WEIGHTS[self._order] if index else 1)
            for index, weights in enumerate(factorization.weights)
            if (count := self._counts[index]) > 0
        }

    @property
    def relative_cost(self) -> float:
        """That of its factors, in slabs that use them again."""
        is_iterative = isinstance(self._solver, KrylovSolver)
        return ITERATIVE_COST if is_iterative else DIRECT_COSTS[self._system.partition.dim]

    def release_factors(self) -> None:
        """A later step would compute them again."""
        self._solver = None
        vars(self).pop("_pencil", None)

    def compute_step(self, residuals: Sequence[np.ndarray]) -> np.ndarray:
        """The change of the coefficients that removes `residuals`, to first order."""
        return self.compute_series([residual[None] for residual in residuals])[..., 0]

    def compute_series(self, residuals: Sequence[np.ndarray]) -> np.ndarray:
        """The same along a last axis, for k residuals of shape (k, components, groups)."""
        lifted, parts, size = self.lift_residuals(residuals), [], len(residuals[0])
        for index, weights in self._weights.items():
            count = self._counts[index]
            series = lifted[index].reshape(-1, count) @ get_projection_matrix(count, self._degree).T
            series = series.reshape(size, *weights.shape, -1) * -weights[..., None]
            parts.append(series.transpose(2, 1, 3, 0).reshape(weights.size, -1, size))
        degrees, scale = self._system.degrees, self.factorization.scale
        series = self._get_solver(size).solve(np.concatenate(parts))
        exponents = get_exponents(degrees[:-1])
        series = series.reshape(-1, len(scale), len(exponents), self._degree + 1, size)
        step = np.zeros((len(series), *np.add(degrees, 1), len(scale), size))
        step[:, *exponents.T] = series.transpose(0, 2, 3, 1, 4) * scale[:, None]
        return step

    def lift_residuals(self, residuals: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The same, with the jumps at the start of the slab moved into the equation's."""
        assert self.lift_matrix is not None
        at_start = np.concatenate(
            [r for r, count in zip(residuals, self._counts, strict=True) if not count], -2
        )
        jumps = np.einsum("pckr,...rp->...cpk", self.lift_matrix, at_start)
        nodes = get_gauss_rule((self._counts[0],))[0][:, 0]
        profiles = self._scheme.lifts @ evaluate_polynomials(nodes, self._degree).T
        profiles /= self._duration ** np.arange(1, self._order + 1)[:, None]
        others = (
            r if count else 0 * r for r, count in zip(residuals[1:], self._counts[1:], strict=True)
        )
        lifts = jumps.reshape(-1, self._order) @ profiles
        return [residuals[0] + lifts.reshape(residuals[0].shape), *others]

    @cached_property
    def lift_matrix(self) -> np.ndarray | None:
        """From the rows at the start to the factor on each lift: (points, components, order, rows).

        It is None unless those rows determine the factors.
        """
        order, pairs = self._order, zip(self.factorization.rows, self._counts, strict=True)
        parts = [self._select_time_terms(r.indices, r.sensitivity) for r, n in pairs if not n]
        start = np.concatenate(parts, 1)[:, :, :order]
        start = start.reshape(*start.shape[:2], -1)
        # Lift k takes the jump of derivative j, times the coefficient of derivative k + 1 + j.
        factors = self._masses[:, :, 1 + np.add.outer(range(order), range(order))]
        factors = factors.reshape(len(start), -1, start.shape[2])
        if start.shape[1:] == (1, 1):
            matrix = factors / np.where(start == 0, np.inf, start)
        else:
            is_uniform = (start == start[:1]).all()
            matrix = factors @ np.linalg.pinv(start[:1] if is_uniform else start)
        if not np.allclose(matrix @ start, factors, 1e-8, 1e-12 * np.abs(factors).max()):
            return None
        return matrix.reshape(len(start), -1, order, start.shape[1])

    @cached_property
    def _masses(self) -> np.ndarray:
        """The equation's mean coefficients, as `_select_time_terms` gives them."""
        return self._select_time_terms(self.factorization.rows[0].indices, self._means[0])

    def _select_time_terms(self, indices: Sequence[tuple], sensitivity: np.ndarray) -> np.ndarray:
        """By the order of the derivative in time alone: (points, components, 2 order, outputs)."""
        count, _, output_count, point_count = sensitivity.shape
        terms = np.zeros((point_count, count, 2 * self._order, output_count))
        for position, (*in_space, in_time) in enumerate(indices):
            if not any(in_space) and in_time <= self._order:
                terms[:, :, in_time] = sensitivity[:, position].transpose(2, 0, 1)
        return terms

    @cached_property
    def _means(self) -> dict[int, np.ndarray]:
        """The sensitivities, averaged over the slab, of each row set that extends over it."""
        means = {}
        for index in self._weights:
            values, count = self.factorization.rows[index].sensitivity, self._counts[index]
            mean = values.reshape(-1, count) @ get_gauss_rule((count,))[1]
            means[index] = mean.reshape(*values.shape[:3], -1)
        return means

    def _create_operator(self) -> SpatialOperator:
        system, scale, parts = self._system, self.factorization.scale, []
        for index, weights in self._weights.items():
            row_set, indices = system.row_sets[index], self.factorization.rows[index].indices
            measures = row_set.measures.reshape(-1, self._counts[index]).sum(1)
            section = RowSet(WeightedPoints(row_set.points.section, measures))
            is_spatial = [not term[-1] for term in indices]
            terms = tuple(term[:-1] for term in compress(indices, is_spatial))
            parts.append(
                WeightedRows.create(
                    section, terms, self._means[index][:, is_spatial], weights, scale
                )
            )
        context, degrees = system.context, system.degrees[:-1]
        # On an interval, the moments' weights would add more rounding error than they remove.
        is_weighted = len(degrees) > 1 or context.interfaces.has_rough_flux
        conservation = Conservation(
            [part.row_set for part in parts if is_weighted],
            list(map(len, self._weights.values())),
            choose_moment_degree(context, degrees),
        )
        factors = self._weights[0].T[..., None] * scale / self._duration**self._order
        mass = self._masses[:, :, self._order] * factors
        return SpatialOperator(context, parts, mass, conservation, degrees, system.is_cut)

    def _get_solver(self, right_side_count: int) -> SylvesterSolver:
        """Raises `MemoryLimitExceeded` if its factors would be too large."""
        pencil, matrix = self._pencil, self._scheme.matrix
        max_flops = right_side_count * MAX_DIRECT_FLOPS[self._order]
        is_direct = isinstance(pencil, IntervalPencil) or pencil.flops < max_flops
        if self._solver is None or (is_direct and isinstance(self._solver, KrylovSolver)):
            self._solver = (SchurSolver if is_direct else KrylovSolver)(pencil, matrix)
        return self._solver

    @cached_property
    def _pencil(self) -> IntervalPencil | CellPencil:
        operator = self._create_operator()
        if len(operator.degrees) == 1:
            return IntervalPencil(operator)
        return CellPencil(operator, compute_real_shift(self._scheme.matrix))
