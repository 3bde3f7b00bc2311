"""Autograd must not change the equation: a jump or a graph cut under a derivative is an error."""

import inspect

import deepxde as dde
import numpy as np
import pytest
import torch

import lagrange_ext
import pinncat
from lagrange_ext.autodiff.tracing import SwitchKind, Trace
from problem_helpers import (
    DISK,
    ROD,
    SLAB,
    assert_solved,
    compute_heat_residual,
    compute_sine,
    create_dirichlet,
    create_initial,
    create_problem,
)
from user_problems import d, dd


def create_conduction(conductivity, reference=None):
    """A rod between 300 K and 1000 K."""
    return create_problem(
        ROD,
        lambda x, u: d(conductivity(x, u) * d(u, x), x),
        lambda rod: [create_dirichlet(rod, lambda x: 300 + 700 * x)],
        reference,
    )


JUMPS = {
    "where": (lambda x, u: torch.where(x < 0.25, 1.0, 20.0), "x = 0.25"),
    "sign": (lambda x, u: 2 + torch.sign(x - 0.6), "x = 0.6"),
    "floor": (lambda x, u: 1 + torch.floor(2 * x), "x = 0.5"),
    "thin layer": (lambda x, u: 1e-6 + ((x - 0.613).abs() > 1e-6), "x = 0.613"),
    "small step": (lambda x, u: 1 + 1e-4 * (x > 0.4), "x = 0.4"),
    "threshold": (lambda x, u: torch.where(u > 900, 30.0, 45.0), "x = 0.85"),
    "mask": (lambda x, u: torch.ones_like(x).masked_fill(x > 0.3, 5), "x = 0.3"),
    "numpy": (lambda x, u: torch.tensor(1.0 + (x.numpy(force=True) < 0.3)), "x = 0.3"),
}


@pytest.mark.parametrize(("conductivity", "position"), JUMPS.values(), ids=JUMPS)
def test_a_jump_under_a_derivative_is_rejected_for_a_network_at_its_line(conductivity, position):
    message = pinncat.check(create_conduction(conductivity), architecture="mlp").fault
    line = inspect.getsourcelines(conductivity)[1]
    assert f"the jump at test_derivative_checks.py, line {line}" in message
    assert f"discontinuity at {position}" in message


@pytest.mark.parametrize(
    ("conductivity", "expected"),
    [
        (lambda x, u: torch.tensor([[1.0 + (v < 0.3)] for (v,) in x.tolist()]), "at x = 0.3"),
        (lambda x, u: 1 + u.detach(), "left the autograd graph at test_derivative_checks.py"),
        (lambda x, u: torch.from_numpy(np.exp(x.data.numpy())), "left the autograd graph"),
    ],
)
def test_a_run_rejects_what_autograd_would_drop(conductivity, expected):
    with pytest.raises(pinncat.InputError, match=expected):
        pinncat.solve(create_conduction(conductivity))


def test_a_curved_interface_is_rejected_for_a_network():
    def pde(x, u):
        conductivity = 1 + 9 * (x.square().sum(1, keepdim=True) < 0.01)
        return sum(d(conductivity * d(u, x, j=j), x, j=j) for j in (0, 1))

    problem = create_problem(DISK, pde, lambda disk: [create_dirichlet(disk, lambda x: x[:, :1])])
    assert "across a discontinuity" in pinncat.check(problem, architecture="mlp").fault


def test_a_kink_in_a_hard_constraint_under_two_derivatives_is_rejected():
    def hard_constraint(points, y):
        x, t = points.split(1, dim=1)
        return 0.5 - (x - 0.5).abs() + t * x * (1 - x) * y

    problem = create_problem(
        SLAB, compute_heat_residual, lambda _: [], hard_constraint=hard_constraint
    )
    assert "discontinuity at x = 0.5" in pinncat.check(problem, architecture="mlp").fault


def test_train_rejects_an_auxiliary_variable_under_a_derivative():
    data = dde.data.PDE(
        ROD,
        lambda x, u, k: d(k * d(u, x), x),
        create_dirichlet(ROD, lambda x: x),
        num_domain=8,
        num_boundary=2,
        auxiliary_var_function=lambda x: 1 + x,
    )
    model = dde.Model(data, dde.nn.FNN([1, 8, 8, 1], "tanh", "Glorot normal"))
    with pytest.raises(lagrange_ext.ProblemError, match="left the autograd graph"):
        lagrange_ext.train(model)


def test_a_threshold_that_the_solution_does_not_reach_is_solved():
    def compute_conductivity(x, u):
        return torch.where(u > 1300, 30.0, 45.0)

    assert_solved(create_conduction(compute_conductivity, lambda x: 300 + 700 * x))


def test_a_piecewise_weight_and_a_detached_source_are_solved():
    def pde(x, u):
        return torch.where(x < 0.5, 1.0, 3.0) * (dd(u, x) + np.pi**2 * (np.pi * x.detach()).sin())

    assert_solved(create_problem(ROD, pde, lambda rod: [create_dirichlet(rod)], compute_sine))


def test_a_continuous_kink_and_a_step_in_another_coordinate_are_accepted():
    def pde(x, u):
        diffusivity = torch.where(x[:, 1:] < 0.1, 1.0, 2.0) + x[:, 1:].detach()
        return d(u, x, j=1) - d(diffusivity * d(u, x, j=0), x, j=0)

    def create_conditions(slab):
        return [create_dirichlet(slab), create_initial(slab, compute_sine)]

    assert pinncat.check(create_problem(SLAB, pde, create_conditions)).ok
    assert pinncat.check(create_conduction(lambda x, u: 1 + torch.relu(x - 0.4))).ok


@pytest.mark.parametrize("read_unknown", [lambda k: 2 * k.value, lambda k: k.value.item()])
def test_an_unknown_read_outside_the_equation_is_rejected_at_that_line(read_unknown):
    def problem():
        k, t = pinncat.Unknown(1.0), np.linspace(0.1, 1, 9)
        rate, data = read_unknown(k), lagrange_ext.Observations(t, np.exp(-3 * t))
        return create_problem(
            ROD,
            lambda x, u: d(u, x) + rate * u,
            lambda rod: [create_dirichlet(rod, lambda x: 1, lambda x, on: x[0] == 0), data],
            unknowns={"k": k},
        )()

    line = inspect.getsourcelines(read_unknown)[1]
    assert (
        f"first read at test_derivative_checks.py, line {line}"
        in pinncat.check(problem, architecture="mlp").fault
    )


def test_a_trace_gives_the_switching_functions_of_tensors_and_arrays():
    points = np.linspace(0, 1, 5)[:, None]
    with Trace(len(points)) as trace:
        torch.as_tensor(points).clamp(max=0.5)
        values = np.where(trace.wrap_array(points)[:, 0] > 0.25, 1, 0)
    assert [switch.kind for switch in trace.switches] == [SwitchKind.KINK, SwitchKind.JUMP]
    np.testing.assert_array_equal([s.values for s in trace.switches], [points - 0.5, points - 0.25])
    np.testing.assert_array_equal(values, [0, 0, 1, 1, 1])
