"""The status "converged" of the piecewise solver, against exact solutions."""

import deepxde as dde
import numpy as np
import pytest
import torch
from scipy.optimize import brentq
from scipy.special import j0

from hard_problems import crack_tip
from lagrange_ext import Integral
from piecewise_helpers import assert_accurate, solve_piecewise
from pinncat.shorthand import at, everywhere, laplacian, over_time
from problem_helpers import create_dirichlet, create_initial, create_problem
from user_problems import PI, Interval, Neumann, Rectangle, Robin, Time, d, dd

pytestmark = pytest.mark.usefixtures("float64")
g = dde.geometry


def assert_solves(*arguments, tol=1e-6, **fields):
    """The arguments are those of `create_problem`."""
    result = solve_piecewise(create_problem(*arguments, **fields), tol)
    assert_accurate(result, tol)
    return result


def compute_wave(x):
    """It has the period 1 in x, and satisfies Δu = -(4π² + 1) u."""
    return np.sin(2 * PI * x[:, :1] + 1) * np.cos(x[:, 1:])


def compute_wave_slope(x):
    """The derivative of `compute_wave` in x."""
    return 2 * PI * np.cos(2 * PI * x[:, :1] + 1) * np.cos(x[:, 1:])


def compute_poisson_residual(x, u):
    """Its solution is `compute_wave`."""
    return laplacian(x, u) + (4 * PI**2 + 1) * torch.sin(2 * PI * x[:, :1] + 1) * torch.cos(
        x[:, 1:]
    )


def is_on_horizontal_edge(point, on_boundary):
    return on_boundary and point[1] in (0, 1)


def create_fixed_left(square):
    return create_dirichlet(square, compute_wave, at(0))


def compute_robin_flux(x, u):
    return torch.as_tensor(compute_wave_slope(x) + 3 * compute_wave(x)) - 3 * u


def compute_oblique_residual(x, u, points):
    expected = compute_wave_slope(points) - np.sin(2 * PI * points[:, :1] + 1) * np.sin(
        points[:, 1:]
    )
    return d(u, x, j=0) + d(u, x, j=1) - torch.as_tensor(expected)


VERTICAL_EDGE_CONDITIONS = {
    "dirichlet": lambda s: [create_fixed_left(s), create_dirichlet(s, compute_wave, at(1))],
    "neumann": lambda s: [create_fixed_left(s), Neumann(s, compute_wave_slope, at(1))],
    "robin": lambda s: [create_fixed_left(s), Robin(s, compute_robin_flux, at(1))],
    "operator": lambda s: [
        create_fixed_left(s),
        dde.icbc.OperatorBC(s, compute_oblique_residual, at(1)),
    ],
    "PeriodicBC": lambda s: [dde.icbc.PeriodicBC(s, 0, at(0), order) for order in (0, 1)],
    "periodic": lambda s: [],
}


@pytest.mark.parametrize("kind", VERTICAL_EDGE_CONDITIONS)
def test_boundary_condition(kind):
    def create_conditions(square):
        horizontal = create_dirichlet(square, compute_wave, is_on_horizontal_edge)
        return [horizontal, *VERTICAL_EDGE_CONDITIONS[kind](square)]

    assert_solves(
        Rectangle([0, 0], [1, 1]),
        compute_poisson_residual,
        create_conditions,
        compute_wave,
        periodic=["x"] if kind == "periodic" else [],
    )


@pytest.mark.parametrize(
    "create_condition",
    [
        lambda rod: Integral(rod, lambda x, u: u, (1 - np.cos(20)) / 20),
        lambda rod: dde.icbc.PointSetBC(np.array([[0.37]]), np.sin([[20 * 0.37]])),
    ],
    ids=["integral", "point set"],
)
def test_condition_in_the_interior(create_condition):
    assert_solves(
        Interval(0, 1),
        lambda x, u: dd(u, x) + 400 * u,
        lambda rod: [create_dirichlet(rod, where=at(0)), create_condition(rod)],
        lambda x: np.sin(20 * x),
    )


@pytest.mark.parametrize(
    "create_geometry",
    [
        lambda: g.Ellipse([1, 0.1], 1, 0.4, 0.4),
        lambda: g.Triangle([0, 0], [1, 0.2], [0.3, 1]),
        lambda: g.Disk([0, 0], 0.5) | Rectangle([0, -0.2], [1, 0.2]),
        lambda: Rectangle([0, 0], [1, 1]) - g.Disk([0.4, 0.5], 0.2),
    ],
    ids=["ellipse", "triangle", "union", "hole"],
)
def test_cut_geometry(create_geometry):
    assert_solves(
        create_geometry(),
        compute_poisson_residual,
        lambda shape: [create_dirichlet(shape, compute_wave)],
        compute_wave,
    )


def test_disjoint_intervals_are_not_coupled():
    def compute_solution(x):
        return np.where(x < 1.005, x, 5 - x)

    assert_solves(
        Interval(0, 1) | Interval(1.01, 3),
        lambda x, u: dd(u, x),
        lambda rods: [create_dirichlet(rods, compute_solution)],
        compute_solution,
    )


def test_hard_constraint_holds_exactly():
    result = assert_solves(
        Interval(0, 1),
        lambda x, u: dd(u, x) + 49 * PI**2 * torch.sin(7 * PI * x),
        lambda rod: [],
        lambda x: np.sin(7 * PI * x),
        hard_constraint=lambda x, y: x * (1 - x) * y,
    )
    assert not result.model.predict(np.array([[0.0], [1.0]])).any()


def test_nonlinear_system():
    def compute_solution(x):
        return np.hstack([np.tanh(8 * x), 1 / np.cosh(8 * x)])

    def compute_residual(x, y):
        u, v = y.split(1, 1)
        return [dd(y, x, component=0) + 128 * u * v**2, d(y, x, i=1) + 8 * u * v]

    assert_solves(
        Interval(0, 1),
        compute_residual,
        lambda rod: [
            create_dirichlet(rod, lambda x: np.tanh(8 * x)),
            create_dirichlet(rod, lambda x: 1, at(0), 1),
        ],
        compute_solution,
        "u v",
    )


def test_fourth_order_with_mixed_derivatives():
    def compute_solution(x):
        return x[:, :1] * np.exp(x[:, :1]) * np.sin(x[:, 1:])

    def compute_flux(x):
        (a, b), normals = np.hsplit(x, 2), square.boundary_normal(x)
        gradient = np.exp(a) * np.hstack([(1 + a) * np.sin(b), a * np.cos(b)])
        return (gradient * normals).sum(1, keepdims=True)

    square = Rectangle([0, 0], [1, 1])
    assert_solves(
        square,
        lambda x, u: laplacian(x, laplacian(x, u)),
        lambda s: [create_dirichlet(s, compute_solution), Neumann(s, compute_flux, everywhere)],
        compute_solution,
    )


@pytest.mark.parametrize(("amplitude", "bracket"), [(0, (0, 4)), (4, (4, 20))])
def test_guess_selects_a_branch_of_bratus_equation(amplitude, bracket):
    theta = brentq(lambda t: t - 2**0.5 * np.cosh(t / 4), *bracket, xtol=1e-15)
    assert_solves(
        Interval(0, 1),
        lambda x, u: dd(u, x) + torch.exp(u),
        lambda rod: [create_dirichlet(rod)],
        lambda x: -2 * np.log(np.cosh((x - 0.5) * theta / 2) / np.cosh(theta / 4)),
        guess=lambda x: amplitude * torch.sin(PI * x),
    )


def test_singular_end_needs_no_condition():
    assert_solves(
        Interval(0, 20),
        lambda x, u: dd(u, x) + d(u, x) / x + u,
        lambda rod: [create_dirichlet(rod, lambda x: j0(x), at(20))],
        j0,
    )


def test_fourth_root_singularity():
    assert_solves(
        Interval(0, 1),
        lambda x, u: dd(u, x) + 3 / 16 * x**-1.75,
        lambda rod: [create_dirichlet(rod, lambda x: x**0.25)],
        lambda x: x**0.25,
        tol=1e-2,
    )


def test_start_at_which_the_equation_is_degenerate():
    assert_solves(
        Interval(0, 1),
        lambda x, u: d(d(u, x) ** 3, x) - 64 / 27,
        lambda rod: [create_dirichlet(rod, lambda x: (1 + x) ** (4 / 3))],
        lambda x: (1 + x) ** (4 / 3),
    )


def test_crack_tip_does_not_pollute_the_elastic_body():
    """Without the conservation of moments, the error stays above 1e-2 on hundreds of cells."""
    result = solve_piecewise(crack_tip, 1e-3)
    assert_accurate(result, 1e-3)
    assert result.model.net.cell_count < 80


def test_jump_in_the_boundary_values():
    def compute_angle(x):
        return np.arctan2(x[:, 1:], x[:, :1])

    square = Rectangle([0, 0], [1, 1])
    problem = create_problem(square, laplacian, lambda s: [create_dirichlet(s, compute_angle)])
    result, points = solve_piecewise(problem, 1e-5), np.array([[0.01, 0.02], [0.5, 0.3]])
    assert result.status == "converged", result.message
    np.testing.assert_allclose(result.predict(points), compute_angle(points), rtol=1e-5)


def test_stiff_ode():
    assert_solves(
        Time(0, 10),
        lambda t, u: d(u, t) + 1e6 * (u - torch.cos(t)) + torch.sin(t),
        lambda time: [create_initial(time, lambda t: 1)],
        np.cos,
    )


def test_differential_algebraic_system():
    assert_solves(
        Time(0, 10),
        lambda t, y: [d(y, t, i=0) + y[:, 1:], y[:, 1:] - y[:, :1] ** 2],
        lambda time: [create_initial(time, lambda t: 1)],
        lambda t: (1 + t) ** [-1, -2],
        "y z",
    )


def test_logistic_growth_from_1e_minus_9():
    assert_solves(
        Time(0, 40),
        lambda t, u: d(u, t) - u * (1 - u),
        lambda time: [create_initial(time, lambda t: 1e-9)],
        lambda t: 1 / (1 + (1e9 - 1) * np.exp(-t)),
    )


def test_growth_after_decay_to_2e_minus_22():
    assert_solves(
        Time(0, 2),
        lambda t, u: d(u, t) - 100 * (t - 1) * u,
        lambda time: [create_initial(time, lambda t: 1)],
        lambda t: np.exp(50 * t * (t - 2)),
    )


def test_growth_from_an_unstable_equilibrium():
    start = 1 + 1e-8
    assert_solves(
        over_time(Interval(0, 1), 1),
        lambda x, u: d(u, x, j=1) - dd(u, x) - 1000 * (u - 1) * (2 - u),
        lambda slab: [
            Neumann(slab, lambda x: 0, everywhere),
            create_initial(slab, lambda x: start),
        ],
        lambda x: 1 + 1 / (1 + (1 / (start - 1) - 1) * np.exp(-1000 * x[:, 1:])),
        tol=1e-4,
    )


def test_wave_over_ten_periods():
    def compute_solution(x):
        return np.sin(PI * x[:, :1]) * np.cos(PI * x[:, 1:])

    assert_solves(
        over_time(Interval(0, 1), 20),
        lambda x, u: dd(u, x, i=1, j=1) - dd(u, x),
        lambda slab: [
            create_dirichlet(slab),
            create_initial(slab, compute_solution),
            dde.icbc.OperatorBC(slab, lambda x, u, _: d(u, x, j=1), lambda x, _: x[1] == 0),
        ],
        compute_solution,
    )


@pytest.mark.parametrize(
    ("start", "length", "amplitude"), [(0, 1e-9, 1e-20), (0, 1e15, 1e30), (1e3, 1, 1)]
)
def test_heat_equation_in_extreme_units(start, length, amplitude):
    def compute_solution(x):
        local = (x - start) / length
        return amplitude * np.sin(3 * PI * local[:, :1]) * np.exp(-local[:, 1:])

    assert_solves(
        g.GeometryXTime(Interval(start, start + length), Time(start, start + length)),
        lambda x, u: d(u, x, j=1) - length / (3 * PI) ** 2 * dd(u, x),
        lambda slab: [create_dirichlet(slab), create_initial(slab, compute_solution)],
        compute_solution,
    )


def test_three_coordinates():
    def compute_solution(x):
        return np.exp(2**0.5 * x[:, :1]) * np.sin(x[:, 1:2]) * np.cos(x[:, 2:])

    assert_solves(
        g.Cuboid([0, 0, 0], [1, 1, 1]),
        laplacian,
        lambda cube: [create_dirichlet(cube, compute_solution)],
        compute_solution,
        tol=1e-4,
    )
