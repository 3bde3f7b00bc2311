"""The equation's rows, for a flux with kinks that no cell's face can follow.

With a table k(T), the derivative of k(T) ∇T jumps wherever T passes a knot. Its values at points
then give the net flux out of a cell to first order only. So it is replaced by its projection on
polynomials, computed by parts from the flux itself, as in a Galerkin method. The Jacobian remains
that of the pointwise derivative, which costs a few more steps of Newton's method.
"""

from dataclasses import replace
from functools import cache
from typing import override

import numpy as np
import torch
from torch import Tensor

from lagrange_ext.assembly.residual_blocks import ResidualFunction
from lagrange_ext.autodiff.derivative_recorder import DerivativeRecorder
from lagrange_ext.cells.collocation_points import WeightedPoints
from lagrange_ext.cells.iterate import PiecewiseIterate
from lagrange_ext.cells.legendre import (
    Degrees,
    evaluate_polynomials,
    get_derivative_matrix,
    get_lobatto_rule,
)
from lagrange_ext.cells.points import CellPoints
from lagrange_ext.discretization.context import Context
from lagrange_ext.discretization.rows import BlockRows, CellJets
from lagrange_ext.interfaces.model import PLANE_OFFSET

OVERSAMPLING = {1: 8, 2: 3, 3: 1.5}  # by dimension: quadrature nodes for each degree


def create_equation_rows(
    context: Context,
    points: WeightedPoints,
    coordinates: np.ndarray,
    is_cut: np.ndarray,
    degrees: Degrees,
) -> BlockRows:
    """With weak derivatives, of `degrees`, if the problem needs them. Cut cells have none."""
    problem = context.problem
    assert problem.equation is not None
    if not context.interfaces.has_rough_flux or is_cut[points.points.cells].all():
        return BlockRows(points, problem.create_evaluator(problem.equation, coordinates[None]))
    return _WeakRows(
        context,
        points,
        coordinates,
        np.setdiff1d(points.points.cells, np.flatnonzero(is_cut)),
        degrees,
    )


class _WeakRows(BlockRows):
    def __init__(
        self,
        context: Context,
        points: WeightedPoints,
        coordinates: np.ndarray,
        cells: np.ndarray,
        degrees: Degrees,
    ) -> None:
        problem = context.problem
        partition = points.points.partition
        equation = context.problem.equation
        assert equation is not None
        self._equation, self._cells, self._degrees = equation, cells, degrees
        self._replacements: dict[int, Tensor] = {}
        super().__init__(
            points,
            problem.create_evaluator(replace(equation, bind=self._bind_weak), coordinates[None]),
        )
        self.block = equation
        self._counts = tuple(
            round(OVERSAMPLING[partition.dim] * (degree + 2)) for degree in degrees
        )
        axes = np.meshgrid(*(get_lobatto_rule(count)[0] for count in self._counts), indexing="ij")
        nodes = np.stack(axes, -1).reshape(-1, partition.dim)
        grid = CellPoints(partition, cells.repeat(len(nodes)), np.tile(nodes, (len(cells), 1)))
        inner = grid.coordinates - PLANE_OFFSET * problem.domain.magnitude * np.trunc(grid.local)
        fluxes = replace(equation, bind=self._bind_fluxes)
        self._fluxes = BlockRows(
            WeightedPoints(grid, np.ones(len(grid))), problem.create_evaluator(fluxes, inner[None])
        )

    @override
    def _create_source(self, iterate: PiecewiseIterate) -> CellJets:
        """The replacements are needed until the evaluator has run on the result."""
        partition, dim = iterate.partition, len(self._degrees)
        fluxes = self._fluxes.compute_residual(iterate).reshape(-1, len(self._cells), *self._counts)
        series = np.full((len(partition), *np.add(self._degrees, 1), len(fluxes), dim), np.nan)
        for direction in range(dim):
            values = fluxes
            for count, degree, axis in zip(self._counts, self._degrees, range(dim), strict=True):
                values = np.tensordot(
                    values, _get_projection(count, degree, axis == direction), (2, 1)
                )
            scales = 2 / partition.widths[self._cells, direction].reshape(-1, *[1] * dim)
            series[self._cells, ..., direction] = np.moveaxis(values * scales, 0, -1)
        (gradients,) = self.points.evaluate(series.reshape(*series.shape[:-2], -1), [(0,) * dim])
        parts = torch.as_tensor(gradients).T.split(dim, 1)
        self._replacements = dict(zip(self._calls, parts, strict=True))
        return super()._create_source(iterate)

    def _bind_fluxes(self, points: np.ndarray) -> ResidualFunction:
        function = self._equation.bind(points)

        def compute_fluxes(x: Tensor, y: Tensor) -> list[Tensor]:
            with DerivativeRecorder(x) as recorder:
                function(x, y)
            self._calls = recorder.find_outermost_calls()
            return [recorder.quantities[index].detach() for index in self._calls]

        return compute_fluxes

    def _bind_weak(self, points: np.ndarray) -> ResidualFunction:
        function = self._equation.bind(points)

        def compute_residual(x: Tensor, y: Tensor) -> Tensor | list[Tensor]:
            with DerivativeRecorder(x, self._replacements):
                return function(x, y)  # type: ignore[return-value]

        return compute_residual


@cache
def _get_projection(count: int, degree: int, is_derivative: bool) -> np.ndarray:
    """From a function's values at Lobatto nodes to its series, or its derivative's by parts."""
    nodes, weights = get_lobatto_rule(count)
    basis = evaluate_polynomials(nodes, degree)
    if not is_derivative:
        return basis.T * weights
    matrix = -(basis @ get_derivative_matrix(degree, 1)).T * weights
    matrix[:, [0, -1]] += basis[[0, -1]].T * [-0.5, 0.5]
    return matrix
