"""The piecewise solver on two spatial coordinates and time."""

import deepxde as dde
import numpy as np
import pytest
import torch
from scipy.special import j0, jn_zeros

import pinncat
from lagrange_ext.discretization import batched_rows, stages, system
from piecewise_helpers import assert_accurate, solve_piecewise
from pinncat.shorthand import divergence, initial_and_boundary, over_time, spatial_laplacian
from problem_helpers import create_problem
from user_problems import PI, Rectangle, d, dd

pytestmark = pytest.mark.usefixtures("float64")
SOLVER_LIMITS = {"direct": np.inf, "iterative": 0}


@pytest.fixture(params=SOLVER_LIMITS)
def _stage_solver(request, monkeypatch):
    limits = dict.fromkeys(stages.MAX_DIRECT_FLOPS, SOLVER_LIMITS[request.param])
    monkeypatch.setattr(stages, "MAX_DIRECT_FLOPS", limits)


def solve_exactly_posed(space, duration, pde, evaluate_exact, tol, *condition_factories):
    def create_conditions(geometry):
        conditions = initial_and_boundary(geometry, evaluate_exact).values()
        return [*conditions, *(create(geometry) for create in condition_factories)]

    problem = create_problem(over_time(space, duration), pde, create_conditions, evaluate_exact)
    result = solve_piecewise(problem, tol)
    assert_accurate(result, tol)
    return result


@pytest.mark.usefixtures("_stage_solver")
def test_heat_equation_on_cut_cells():
    root = jn_zeros(0, 1)[0]
    solve_exactly_posed(
        dde.geometry.Disk([0, 0], 1),
        0.3,
        lambda x, u: d(u, x, j=2) - spatial_laplacian(x, u),
        lambda x: j0(root * np.hypot(x[:, :1], x[:, 1:2])) * np.exp(-(root**2) * x[:, 2:]),
        1e-4,
    )


@pytest.mark.usefixtures("_stage_solver")
@pytest.mark.parametrize("damping", [0, 0.4])
def test_wave_equation(damping):
    frequency = np.sqrt(2 * PI**2 - damping**2)

    def evaluate_exact(x):
        phase = frequency * x[:, 2:]
        amplitude = np.exp(-damping * x[:, 2:]) * (
            np.cos(phase) + damping / frequency * np.sin(phase)
        )
        return np.sin(PI * x[:, :2]).prod(1, keepdims=True) * amplitude

    def pde(x, u):
        return dd(u, x, i=2, j=2) + 2 * damping * d(u, x, j=2) - spatial_laplacian(x, u)

    def create_rest_condition(geometry):
        return dde.icbc.OperatorBC(geometry, lambda x, u, _: d(u, x, j=2), lambda x, _: x[2] == 0)

    square = Rectangle([0, 0], [1, 1])
    result = solve_exactly_posed(square, 6, pde, evaluate_exact, 1e-4, create_rest_condition)
    assert len(result.history) < 20  # whole slabs would be short, and take minutes


def test_a_start_that_the_first_cell_cannot_represent_is_refined_in_space():
    result = solve_piecewise("heat-multiscale", 1e-3)
    assert_accurate(result, 1e-3)


def test_batches_of_the_equation_change_no_value(monkeypatch):
    def solve_front():
        result = pinncat.solve("burgers-2d", {"nu": 0.5}, tol=1e-3, architecture="piecewise")
        return result.predict([[0.3, 0.4, 1.0], [0.9, 0.1, 2.5]])

    expected = solve_front()
    for module in (batched_rows, system):
        monkeypatch.setattr(module, "POINTS_PER_BATCH", 300)
    assert solve_front() == pytest.approx(expected, rel=1e-10)


def test_a_table_of_pixels_is_refused():
    geometry = over_time(Rectangle([0, 0], [1, 1]), 1)

    def pde(x, u):
        conductivity = 1 + torch.floor(200 * x[:, :2]).sum(1, keepdim=True) % 2
        return d(u, x, j=2) - divergence(x, conductivity * d(u, x, i=0)[:, :2]) - 1

    problem = create_problem(geometry, pde, lambda g: initial_and_boundary(g, lambda x: 0).values())
    with pytest.raises(pinncat.InputError, match=r"200 × 200.* boxes, and the limit is 10,000"):
        solve_piecewise(problem)
