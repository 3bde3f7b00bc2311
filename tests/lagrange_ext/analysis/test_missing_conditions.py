"""A boundary that needs a condition and has none is named; those that need none are accepted."""

import deepxde as dde
import numpy as np
import pytest
import torch

import lagrange_ext
import pinncat
from pinncat.shorthand import everywhere, laplacian, over_time
from pinncat.solver.validation import MISSING_LABEL
from problem_helpers import (
    DISK,
    LEFT,
    RIGHT,
    ROD,
    SLAB,
    SQUARE,
    assert_solved,
    compute_heat_residual,
    compute_sine,
    create_dirichlet,
    create_initial,
    create_problem,
    solve_with_step_limit,
)
from user_problems import Neumann, d, dd

PLATE = dde.geometry.Rectangle([-1, -1], [1, 1]) - dde.geometry.Disk([0, 0], 0.25)


def compute_advection(x, u):
    return d(u, x, j=1) + d(u, x, j=0)


def compute_wave_residual(x, u):
    return dd(u, x, i=1, j=1) - dd(u, x)


def create_unsteady(pde, *boundary, **fields):
    """`boundary` holds predicates of Dirichlet conditions, or conditions."""

    def create_conditions(slab):
        lateral = [create_dirichlet(slab, where=b) if callable(b) else b for b in boundary]
        return [create_initial(slab, compute_sine), *lateral]

    return create_problem(SLAB, pde, create_conditions, **fields)


def create_steady(geometry, pde, where=everywhere, extra=()):
    return create_problem(geometry, pde, lambda g: [create_dirichlet(g, where=where), *extra])


def create_periodic(order):
    return dde.icbc.PeriodicBC(SLAB, 0, LEFT, derivative_order=order)


def select_outer_boundary(x, on_boundary):
    return on_boundary and np.hypot(*x) > 0.5


MISSING_CASES = {
    "hole": (create_steady(PLATE, laplacian, select_outer_boundary), "x from -0.25"),
    "heat": (create_unsteady(compute_heat_residual, LEFT), "x = 1, t from"),
    "inflow": (create_unsteady(compute_advection, RIGHT), "x = 0, t from"),
    "velocity": (create_unsteady(compute_wave_residual, everywhere), "t = 0"),
    "periodic derivative": (create_unsteady(compute_heat_residual, create_periodic(0)), "x = 0, t"),
    "initial": (create_steady(SLAB, compute_heat_residual), "t = 0"),
    "plate": (create_steady(DISK, lambda x, w: laplacian(x, laplacian(x, w)) - 1), "x from -1"),
    "layer": (create_steady(ROD, lambda x, u: 1e-6 * dd(u, x) - u + x, LEFT), "at x = 1."),
    "decoupled output": (
        create_problem(
            SQUARE,
            lambda x, y: [laplacian(x, output) for output in y.split(1, dim=1)],
            lambda g: [create_dirichlet(g), Neumann(g, lambda x: 0, everywhere)],
            outputs="u v",
        ),
        "the equation for v",
    ),
    "distant data": (
        create_unsteady(
            lambda x, u: d(u, x, j=1) - dd(u, x) / 50,
            LEFT,
            lagrange_ext.Observations(np.linspace([0.1, 0.02], [0.1, 0.25], 9), np.zeros(9)),
        ),
        "too far away",
    ),
    "constraint": (
        create_unsteady(compute_heat_residual, hard_constraint=lambda x, y: x[:, :1] * y),
        "1 more at x = 1, t from",
    ),
}
INTERIOR = np.random.default_rng(0).random((30, 2))
WELL_POSED_CASES = {
    "outflow": create_unsteady(compute_advection, LEFT),
    "thin outflow layer": create_unsteady(
        lambda x, u: compute_advection(x, u) - dd(u, x) / 500, LEFT
    ),
    "periodic": create_unsteady(compute_heat_residual, create_periodic(0), create_periodic(1)),
    "periodic coordinate": create_unsteady(compute_heat_residual, periodic=("x",)),
    "axis": create_unsteady(
        lambda x, u: compute_heat_residual(x, u) - d(u, x, j=0) / x[:, :1], RIGHT
    ),
    "degenerate end": create_unsteady(lambda x, u: d(u, x, j=1) - x[:, :1] ** 2 * dd(u, x), RIGHT),
    "constraint": create_unsteady(
        compute_heat_residual, hard_constraint=lambda x, y: x[:, :1] * (1 - x[:, :1]) * y
    ),
    "time on a rectangle": create_steady(
        SQUARE, compute_heat_residual, lambda x, on: on and x[1] < 1
    ),
    "data": create_steady(
        SQUARE, laplacian, LEFT, [lagrange_ext.Observations(INTERIOR, INTERIOR[:, 0])]
    ),
    "initial values": create_steady(
        ROD, lambda x, u: dd(u, x) - 900 * u, LEFT, [Neumann(ROD, lambda x: 1, LEFT)]
    ),
    "short sides": create_problem(
        dde.geometry.Rectangle([0, 0], [1, 5e-4]),
        laplacian,
        lambda g: (
            [create_dirichlet(g, where=side) for side in (LEFT, RIGHT)]
            + [Neumann(g, lambda x: 0, lambda x, on: on and 0 < x[0] < 1)]
        ),
    ),
    "center": create_steady(ROD, lambda r, u: r * dd(u, r) + 2 * d(u, r) + r, RIGHT),
}


@pytest.mark.parametrize(("problem", "region"), MISSING_CASES.values(), ids=MISSING_CASES)
def test_check_names_the_boundary_whose_condition_is_missing(problem, region):
    message = pinncat.check(problem).fault
    assert "missing boundary or initial condition" in message
    assert region in message


@pytest.mark.parametrize("problem", WELL_POSED_CASES.values(), ids=WELL_POSED_CASES)
def test_a_boundary_that_needs_no_condition_is_accepted(problem):
    assert pinncat.check(problem).fault is None


def test_check_plots_the_missing_condition_and_a_run_ends_undetermined():
    problem = MISSING_CASES["hole"][0]
    report = pinncat.check(problem)
    np.testing.assert_allclose(np.hypot(*report.points[MISSING_LABEL].T), 0.25)
    assert MISSING_LABEL in [text.get_text() for text in report.plot().legends[0].get_texts()]
    result = pinncat.solve(problem)
    assert (result.status, result.error_estimate) == ("undetermined", None)
    assert "x from -0.25" in result.message


@pytest.mark.parametrize(("end", "status"), [(LEFT, "converged"), (RIGHT, "undetermined")])
def test_the_inflow_of_a_nonlinear_equation_follows_its_solution(end, status):
    def compute_exact(x):
        return (1 + x[:, :1]) / (1 + x[:, 1:])

    problem = create_problem(
        SLAB,
        lambda x, u: d(u, x, j=1) + u * d(u, x, j=0),
        lambda g: [create_initial(g, compute_exact), create_dirichlet(g, compute_exact, end)],
    )
    assert pinncat.solve(problem, tol=1e-4).status == status


def test_an_output_that_is_free_up_to_a_constant_is_named_and_measured_without_it():
    problem = create_problem(
        SQUARE,
        lambda x, u: laplacian(x, u) + 2 * np.pi**2 * torch.cos(np.pi * x).prod(1, keepdim=True),
        lambda square: [Neumann(square, lambda x: 0, everywhere)],
        lambda x: 7 + np.cos(np.pi * x).prod(1),
    )
    assert "u appears only under derivatives" in assert_solved(problem).notes[0]


def test_a_pressure_may_be_free_up_to_a_function_of_time():
    def pde(x, y):
        u, p = y.split(1, dim=1)
        return [d(u, x, j=1) + d(p, x, j=0), d(u, x, j=0)]

    def compute_exact(points):
        x, t = points.T
        return np.column_stack([1 + np.sin(t), -x * np.cos(t) + 5 * t**2])

    problem = create_problem(
        over_time(ROD, 1),
        pde,
        lambda g: [create_dirichlet(g, lambda x: 1 + np.sin(x[:, 1:]), LEFT)],
        compute_exact,
        outputs="u p",
    )
    assert (
        "p appears only under derivatives, so it is free up to a function of time"
        in (assert_solved(problem, 1e-4).notes[0])
    )


def test_a_predicate_that_selects_interior_points_is_applied_there():
    def create_conditions(rod):
        return [create_dirichlet(rod, compute_sine, lambda x, on: on or x[0] > 0.8)]

    def pde(x, u):
        return dd(u, x) + np.pi**2 * torch.sin(np.pi * x)

    result = assert_solved(
        create_problem(ROD, pde, create_conditions, compute_sine), architecture="mlp"
    )
    assert "also selects interior points, at x from 0.8" in result.notes[0]
    conflicting = create_problem(ROD, lambda x, u: dd(u, x), create_conditions)
    result = solve_with_step_limit(conflicting, 12, tol=1e-3)
    assert "may contradict the equation" in result.message
    assert result.error_estimate > 1e-2


def test_a_predicate_that_selects_an_interior_line_is_rejected_for_a_network():
    problem = create_steady(SQUARE, laplacian, lambda x, on: on or np.isclose(x[0], 0.5))
    assert "interior points, at x = 0.5" in pinncat.check(problem, architecture="mlp").fault
