"""Layers, inclusions, steps, tables and interior conditions, solved as written."""

import math

import numpy as np
import pytest
import torch

import lagrange_ext
import materials
import pinncat
from materials import (
    compute_divergence,
    create_problem,
    d,
    dd,
    extend_in_time,
    icbc,
    select_all,
    shapes,
)
from piecewise_helpers import TOL, assert_accurate, measure_error, solve_piecewise


@pytest.mark.parametrize(
    ("problem", "tol"),
    [
        (materials.laminate, TOL),
        (materials.coated_fibre, TOL),
        (materials.dipping_layer, TOL),
        (materials.wavy_interface, TOL),
        (materials.pulse_across_media, 1e-4),
        (materials.stepped_cantilever, TOL),
        (materials.continuous_beam, TOL),
        (materials.coaxial_cable, 1e-4),
        (materials.heated_line, TOL),
        (materials.repeated_doses, TOL),
        (materials.two_part_string, TOL),
        (materials.tabulated_conductivity, TOL),
    ],
    ids=lambda value: getattr(value, "__name__", None),
)
def test_example_converges_with_an_accurate_estimate(problem, tol):
    assert_accurate(solve_piecewise(problem, tol), tol)


def test_bars_in_contact_converge_despite_the_jump_at_the_start():
    result = solve_piecewise(materials.bars_in_contact, 1e-4)
    assert result.status == "converged"
    assert measure_error(result) < 1e-4


def test_auto_begins_piecewise_on_three_coordinates_with_an_interface():
    result = pinncat.solve(materials.cooling_inclusion, tol=1e-3, time_limit=math.inf)
    assert result.architecture == "piecewise"
    assert not result.notes
    assert_accurate(result, 1e-3)


def test_a_boundary_history_ends_a_slab_at_each_knot():
    result = solve_piecewise(lambda: materials.logged_surface(count=20), 1e-5)
    assert result.status == "converged"
    assert measure_error(result) < 1e-5
    (knots,) = result.interfaces
    np.testing.assert_allclose(knots.values, np.linspace(0, 1, 20)[1:-1], atol=1e-14)
    assert np.isin(knots.values, result.model.net.upper[:, -1]).all()


def create_rod(pde, exact=lambda x: x, **fields):
    return lambda: create_problem("x", shapes.Interval(0, 1), pde, exact, **fields)


def create_plate(conductivity):
    def pde(x, u):
        return compute_divergence(conductivity(x[:, :1], x[:, 1:]), u, x)

    return lambda: create_problem("xy", shapes.Rectangle([-1, -1], [1, 1]), pde, lambda x: x[:, :1])


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (lambda x: (x > 0.3) & (x < 0.3000001), [0.3, 0.3000001]),
        (lambda x: (x - 0.6) ** 2 < 1e-12, [0.6 - 1e-6, 0.6 + 1e-6]),
        (lambda x: (x - 0.4).abs() < 1e-5, [0.4 - 1e-5, 0.4, 0.4 + 1e-5]),
        (lambda x: x % 0.4 < 0.1, [0.1, 0.4, 0.5, 0.8, 0.9]),
        (lambda x: torch.sign(torch.sin(7 * x)) > 0, [np.pi / 7, 2 * np.pi / 7]),
        (lambda x: torch.as_tensor(np.digitize(x.detach().numpy(), [0.25, 0.7])), [0.25, 0.7]),
    ],
)
def test_breakpoints_are_found_however_close(step, expected):
    report = pinncat.check(create_rod(lambda x, u: d((1.0 + step(x)) * d(u, x), x)))
    assert report.ok, report.fault
    found = np.unique(np.concatenate([interface.values for interface in report.interfaces]))
    np.testing.assert_allclose(found, expected, 1e-10)
    assert "test_materials.py, line" in str(report)


def test_a_square_inclusion_gives_breakpoints_and_no_curve():
    report = pinncat.check(create_plate(lambda x, y: 1.0 + (torch.maximum(x.abs(), y.abs()) < 0.3)))
    jumps = {i.coord: i.values for i in report.interfaces if "jump" in i.cause}
    assert jumps == {"x": [-0.3, 0.3], "y": [-0.3, 0.3]}
    assert all(interface.coord for interface in report.interfaces)


def test_check_draws_a_tiny_inclusion():
    report = pinncat.check(create_plate(lambda x, y: 1.0 + (torch.hypot(x - 0.3, y) < 1e-3)))
    assert [interface.coord for interface in report.interfaces] == [None]
    np.testing.assert_allclose(np.hypot(*(report.interface_points - [0.3, 0]).T), 1e-3, 1e-6)
    assert len(report.interface_points)
    assert "interfaces" in report.plot().axes[0].get_legend_handles_labels()[1]


def test_the_form_of_the_equation_decides_what_is_continuous():
    def compute_k(x):
        return torch.where(x < 0.5, 1.0, 3.0)

    def differentiate(values, x):
        return torch.autograd.grad(values.sum(), x, create_graph=True)[0]

    forms = [
        (lambda x, u: compute_k(x) * dd(u, x), 0.25),
        (lambda x, u: d(compute_k(x) * d(u, x), x) / compute_k(x), 0.375),
        (lambda x, u: differentiate(compute_k(x) * differentiate(u, x), x), 0.375),
        (lambda x, u: dd(compute_k(x) * u, x), 0.75),
    ]
    for pde, expected in forms:
        assert solve_piecewise(create_rod(pde)).predict([0.25]).item() == pytest.approx(expected)


def test_a_first_order_flux_is_continuous_where_the_solution_jumps():
    def exact(x):
        return np.where(
            x[:, :1] < 0.5, np.cos(x[:, :1] - x[:, 1:]), 2 * np.cos(2 * x[:, :1] - 0.5 - x[:, 1:])
        )

    def build():
        strip = extend_in_time(shapes.Interval(0, 1), 0.2)
        inflow = icbc.DirichletBC(strip, exact, lambda x, on: on and x[0] < 0.5)
        return create_problem("xt", strip, pde, exact, [inflow, icbc.IC(strip, exact, select_all)])

    def pde(x, u):
        return d(u, x, j=1) + d(torch.where(x[:, :1] < 0.5, 1.0, 0.5) * u, x, j=0)

    assert_accurate(solve_piecewise(build))


def test_an_unknown_conductivity_of_one_layer_is_fitted():
    def build():
        k, points = pinncat.Unknown(1.0, positive=True), np.linspace(0.1, 0.9, 9)[:, None]
        rod, values = shapes.Interval(0, 1), np.interp(points, [0, 0.5, 1], [0, 5 / 6, 1])
        conditions = [
            icbc.DirichletBC(rod, lambda x: x, select_all),
            lagrange_ext.Observations(points, values),
        ]

        def pde(x, u):
            return d(torch.where(x < 0.5, 1.0, k.value) * d(u, x), x)

        return create_problem("x", rod, pde, None, conditions, unknowns={"k": k})

    assert solve_piecewise(build).unknowns["k"].value == pytest.approx(5, rel=1e-9)


def test_a_region_that_is_switched_on_overrides_the_initial_condition():
    def build():
        rod = extend_in_time(shapes.Interval(0, 1), 0.1)
        conditions = [
            icbc.IC(rod, lambda x: 0, select_all),
            icbc.DirichletBC(rod, lambda x: 0, lambda x, on: on and x[0] < 0.5),
            icbc.DirichletBC(rod, lambda x: 1, lambda x, _: x[0] >= 0.5),
        ]
        return create_problem("xt", rod, lambda x, u: d(u, x, j=1) - dd(u, x), None, conditions)

    result, n = solve_piecewise(build, 1e-4), np.arange(1, 9)
    expected = (
        0.5
        + (
            2 * (-1.0) ** n / (np.pi * n) * np.sin(np.pi * n / 2) * np.exp(-0.4 * (np.pi * n) ** 2)
        ).sum()
    )
    assert result.status == "converged"
    np.testing.assert_allclose(
        result.predict([[0.25, 0.1], [0.8, 0.05]]).ravel(), [expected, 1], 1e-4
    )


def build_moving_interface():
    def pde(x, u):
        return d(u, x, j=1) - d(torch.where(x[:, :1] < x[:, 1:], 1.0, 2.0) * d(u, x, j=0), x, j=0)

    return create_problem("xt", extend_in_time(shapes.Interval(0, 1), 1), pde, lambda x: x[:, :1])


def build_stepped_plate():
    def pde(x, w):
        k = torch.where(x[:, :1] < 0.2, 1.0, 4.0)
        return sum(dd(k * dd(w, x, i=i, j=j), x, i=i, j=j) for i in (0, 1) for j in (0, 1)) - 1

    plate = shapes.Rectangle([-1, -1], [1, 1])
    conditions = [
        kind(plate, lambda x: 0, select_all) for kind in (icbc.DirichletBC, icbc.NeumannBC)
    ]
    return create_problem("xy", plate, pde, None, conditions)


@pytest.mark.parametrize(
    ("problem", "architecture", "message"),
    [
        (
            create_rod(lambda x, u: d(torch.where(u < 0.5, 1.0, 2.0) * d(u, x), x)),
            "auto",
            "must not move",
        ),
        (build_moving_interface, "auto", "must not move"),
        (build_stepped_plate, "auto", "mixed second derivative"),
        (materials.stepped_cantilever, "mlp", "architecture piecewise imposes"),
        (materials.heated_line, "mlp", "needs the architecture piecewise"),
    ],
)
def test_what_cannot_be_solved_is_refused(problem, architecture, message):
    with pytest.raises(pinncat.InputError, match=message):
        pinncat.solve(problem, architecture=architecture)


def create_heated_rod(k):
    return create_rod(lambda x, u: d(k(u) * d(u, x), x) + 8, lambda x: 0 * x)


@pytest.mark.parametrize("architecture", ["piecewise", "mlp"])
def test_a_solution_that_leaves_its_table_has_not_converged(architecture):
    problem = create_heated_rod(pinncat.Interpolant([-1, 0.5], [1, 1]))
    result = pinncat.solve(problem, architecture=architecture, tol=1e-4)
    assert result.status == "extrapolated"
    assert "its table runs from -1 to 0.5" in result.message


def test_a_table_may_ask_for_extrapolation_or_end_where_the_solution_does():
    for table in (
        pinncat.Interpolant([0, 0.5], [1, 1], extrapolate="constant"),
        pinncat.Interpolant([0, 1], [1, 1]),
    ):
        assert solve_piecewise(create_heated_rod(table)).status == "converged"


def test_a_table_that_is_too_short_for_a_coordinate_is_refused_where_it_is_used():
    k = pinncat.Interpolant([0, 0.5], [1, 2])
    report = pinncat.check(create_rod(lambda x, u: d(k(x) * d(u, x), x)))
    assert "is read at 1, and its table runs from 0 to 0.5" in report.fault
    assert pinncat.check(
        create_rod(lambda x, u: d(torch.where(x < 0.5, k(x), 1.0) * d(u, x), x))
    ).ok


def test_the_last_step_of_a_schedule_lasts_with_a_note():
    def build():
        span = shapes.TimeDomain(0, 3)
        power = pinncat.Interpolant([0, 1, 2], [1, -2, 3], "previous")
        return create_problem(
            "t",
            span,
            lambda t, y: d(y, t) + y - power(t),
            None,
            [icbc.IC(span, lambda t: 0, select_all)],
        )

    result, expected = solve_piecewise(build), 0.0
    for power in (1, -2, 3):
        expected = power + (expected - power) / math.e
    assert result.predict([3]).item() == pytest.approx(expected, rel=1e-10)
    assert "last step lasts" in result.notes[0]


def test_a_bad_table_is_an_input_error():
    with pytest.raises(pinncat.InputError, match="at least 2 numbers"):
        pinncat.Interpolant([0], [1])


def test_the_flux_is_continuous_across_the_ends_of_a_periodic_laminate():
    def pde(x, u):
        return d(torch.where(x < 0.5, 1.0, 3.0) * (1 + d(u, x)), x)

    def build():
        pin = icbc.PointSetBC(np.zeros((1, 1)), np.zeros((1, 1)))
        return create_problem("x", shapes.Interval(0, 1), pde, None, [pin], periodic="x")

    np.testing.assert_allclose(solve_piecewise(build).predict([0.25, 0.5]).ravel(), [0.125, 0.25])
