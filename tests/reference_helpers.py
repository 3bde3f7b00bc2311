"""The residuals of a problem's reference in its equation and conditions."""

import deepxde as dde
import numpy as np
import torch
from numpy.polynomial import chebyshev

import lagrange_ext
from lagrange_ext.assembly.residual_blocks import select_condition_points
from lagrange_ext.autodiff.jet_proxy import JetProxy
from lagrange_ext.autodiff.taylor import MultiIndexSet, compute_index_factorial

FIT_WIDTHS = (4e-2, 1e-2, 1e-3, 1e-4)  # relative to the domain
LAYER_FIT_WIDTHS = (1e-6, 1e-8)  # for the thin layers of problems with one coordinate


def compute_reference_jet(problem, points, relative_step):
    """The reference as the equation's `x` and `y`, through a local polynomial fit."""
    dim, (lower, upper) = points.shape[1], lagrange_ext.get_bounds(problem.geometry)
    radius = relative_step * (upper - lower)
    centres = np.clip(points, lower + radius, upper - radius)
    node_count = 13 if dim < 3 else 11 if dim == 3 else 6
    nodes = chebyshev.chebpts1(node_count)
    offsets = np.stack(np.meshgrid(*[nodes] * dim, indexing="ij"), -1).reshape(-1, dim)
    values = problem.evaluate_reference((centres[:, None] + radius * offsets).reshape(-1, dim))
    values = values.reshape(len(points), *[node_count] * dim, -1)
    inverse_vandermonde = np.linalg.inv(chebyshev.chebvander(nodes, node_count - 1))
    terms = MultiIndexSet(
        dim, [index for index in np.ndindex(*[5] * dim) if sum(index) < (5 if dim < 3 else 3)]
    )
    jet = []
    for index in terms.indices:
        term = values
        for axis, order in enumerate(index):
            series = chebyshev.chebder(inverse_vandermonde, order, 1 / radius[axis])
            weights = chebyshev.chebval((points - centres)[:, axis] / radius[axis], series)
            term = np.einsum("kn,nk...->n...", weights, term)
        jet.append(term.T / compute_index_factorial(index))
    jet = np.ascontiguousarray(jet)
    jet[0] = problem.evaluate_reference(points).T
    return JetProxy(torch.tensor(points), torch.tensor(jet), terms), torch.tensor(jet)


def compute_relative_residuals(problem, points, compute_residual):
    """Each point's residual relative to the size of its terms, minimised over the fit's width."""
    relative_residuals = []
    for step in FIT_WIDTHS + (LAYER_FIT_WIDTHS if points.shape[1] == 1 else ()):
        proxy, jet = compute_reference_jet(problem, points, step)
        residuals = compute_residual(proxy.x, proxy.y)
        columns = torch.cat(residuals if isinstance(residuals, list) else [residuals], 1).T
        magnitudes = [
            (proxy.compute_sensitivity(column.sum()) * jet).abs().sum((0, 1)) for column in columns
        ]
        relative_residuals.append(
            columns.detach().abs() / (torch.stack(magnitudes)[:, : columns.shape[1]] + 1)
        )
        dde.grad.clear()
    return torch.stack(relative_residuals).amin(0)


def assert_condition_holds(problem, condition, tolerance):
    if isinstance(condition, lagrange_ext.Integral):
        condition = condition.refine_rule(20_000 if problem.geometry.dim > 1 else 1000)
    boundary_points = lagrange_ext.Domain(
        dde.data.PDE(problem.geometry, None, [], 1)
    ).sample_boundary(40)
    points = select_condition_points(condition, boundary_points).reshape(-1, problem.geometry.dim)

    def compute_error(x, y):
        return condition.error(points, x, y, 0, len(points))

    if isinstance(condition, lagrange_ext.Integral | lagrange_ext.Observations):
        errors = compute_error(
            torch.tensor(points), torch.tensor(problem.evaluate_reference(points))
        ).abs()
        assert errors.max() < (tolerance if getattr(condition, "sigma", None) is None else 5)
    else:
        assert compute_relative_residuals(problem, points, compute_error).max() < tolerance
