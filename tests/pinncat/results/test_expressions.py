"""`evaluate`, `integrate` and the errors of derived quantities."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

import lagrange_ext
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

ARCHITECTURES = ["piecewise", "mlp"]


def build_plate_with_hole():
    plate = shapes.Rectangle([0, 0], [2, 1]) - shapes.Disk([0.7, 0.4], 0.2)
    return create_problem(
        "xy", plate, lambda x, u: compute_divergence(1, u, x) - 2, lambda x: x[:, :1] ** 2
    )


def build_cooling_rod():
    rod = extend_in_time(shapes.Interval(0, np.pi), 1)
    return create_problem(
        "xt",
        rod,
        lambda x, u: d(u, x, j=1) - dd(u, x),
        lambda x: np.sin(x[:, :1]) * np.exp(-x[:, 1:]),
    )


@cache
def solve_once(problem, architecture="piecewise"):
    return pinncat.solve(problem, architecture=architecture, time_limit=math.inf)


def compute_normal_derivative(x, u, normal):
    return (d(u, x, i=0) * normal).sum(1)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_integrals_over_a_plate_and_its_hole(architecture):
    result, hole_area = solve_once(build_plate_with_hole, architecture), np.pi * 0.2**2

    def is_hole(x, on):
        return on and np.hypot(x[0] - 0.7, x[1] - 0.4) < 0.3

    assert result.integrate(lambda x, u: 1) == pytest.approx(2 - hole_area, rel=1e-8)
    assert result.integrate(lambda x, u: u) == pytest.approx(8 / 3 - hole_area * 0.5, rel=1e-6)
    assert result.integrate(lambda x, u, n: 1, is_hole) == pytest.approx(0.4 * np.pi, rel=1e-8)
    assert result.integrate(compute_normal_derivative, is_hole) == pytest.approx(
        -2 * hole_area, rel=1e-4
    )
    right = result.integrate(
        lambda x, u, n: n[:, :1] + n[:, 1:], lambda x, on: on and np.isclose(x[0], 2)
    )
    assert right == pytest.approx(1, rel=1e-8)


def test_an_integrand_may_select_a_part_of_the_domain():
    result = solve_once(build_plate_with_hole)
    strip = result.integrate(lambda x, u: torch.where(x[:, :1] > 1.234, u, 0))
    assert strip == pytest.approx((8 - 1.234**3) / 3, rel=1e-7)


def test_integrals_over_time_and_at_one_time():
    result, decay = solve_once(build_cooling_rod), math.exp(-1)
    assert result.integrate(lambda x, u: u) == pytest.approx(2 * (1 - decay), rel=1e-6)
    assert result.integrate(compute_normal_derivative, select_all) == pytest.approx(
        2 * (decay - 1), rel=1e-6
    )
    assert result.integrate(lambda x, u: u, time=1) == pytest.approx(2 * decay, rel=1e-6)
    assert result.integrate(compute_normal_derivative, select_all, time=0.5) == pytest.approx(
        -2 * decay**0.5, rel=1e-5
    )
    final = result.integrate(lambda x, u, n: u * n[:, 1:], lambda x, _: np.isclose(x[1], 1))
    assert final == pytest.approx(2 * decay, rel=1e-6)


def test_evaluate_gives_a_column_for_each_expression():
    points = np.array([[0.5, 0.25], [2.0, 1.0]])
    values = solve_once(build_cooling_rod).evaluate(
        lambda x, u: [d(u, x, i=0), dd(u, x)[:, 0]], points
    )
    sine, cosine = np.exp(-points[:, 1]) * [np.sin(points[:, 0]), np.cos(points[:, 0])]
    np.testing.assert_allclose(values, np.column_stack([cosine, -sine, -sine]), atol=1e-6)


def test_a_flux_is_right_on_an_interface_too():
    result = solve_once("inclusion")

    def compute_flux(x, u):
        return torch.where(x.square().sum(1, keepdim=True) < 0.16, 10, 1) * d(u, x, i=0, j=0)

    np.testing.assert_allclose(
        result.evaluate(compute_flux, [[-0.4, 0], [0, 0], [0.4, 0]]), 20 / 11, 1e-3
    )
    wall = solve_once("layered-wall")
    slopes = wall.evaluate(
        lambda x, u: torch.where(x >= 0.215, 0.04, 0.7) * d(u, x), [0.1, 0.215, 0.3]
    )
    np.testing.assert_allclose(-slopes, wall.derived["heat_flux"], 1e-9)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: r.integrate(lambda x, u: x), "has 2 columns"),
        (lambda r: r.integrate(lambda x, u: u * x[:, 0]), "Mixing shapes"),
        (
            lambda r: r.integrate(lambda x, u, n: u, lambda x, on: on and x[0] > 9),
            "selects no part",
        ),
        (lambda r: r.integrate(lambda x, u: u, time=2), "time must lie"),
        (lambda r: r.evaluate(lambda x, u: u.T, [[1, 1], [2, 1]]), r"has shape \(1, 2\)"),
    ],
)
def test_a_bad_expression_or_selection_is_refused(call, message):
    with pytest.raises(pinncat.InputError, match=message):
        call(solve_once(build_cooling_rod))


def test_a_table_that_an_expression_leaves_causes_a_warning():
    hardness = pinncat.Interpolant([0, 0.5], [200, 700])
    with pytest.warns(UserWarning, match="its table runs from 0 to 0.5"):
        solve_once(build_cooling_rod).evaluate(lambda x, u: hardness(u), [[1.5, 0]])


def test_a_loaded_run_integrates_and_predicts_without_its_problem():
    result = solve_once("inclusion")
    loaded = pinncat.load(replace(result, is_entry=False).save("run"))
    points = np.random.default_rng(0).uniform(-1, 1, (500, 2))
    assert loaded.problem is None
    np.testing.assert_array_equal(loaded.predict(points), result.predict(points))
    assert loaded.integrate(lambda x, u: u**2) == result.integrate(lambda x, u: u**2)
    assert loaded.interfaces == result.interfaces
    assert loaded.derived_error_estimates == result.derived_error_estimates


def create_wave(**derived):
    def pde(x, u):
        return dd(u, x) + 100 * torch.sin(10 * x)

    return lambda: create_problem(
        "x", shapes.Interval(-1, 1), pde, lambda x: np.sin(10 * x), derived=derived
    )


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_converged_covers_a_derived_quantity_that_is_less_accurate_than_the_solution(architecture):
    def compute_excess(result):
        return result.evaluate(lambda x, u: d(u, x), [1]).item() - 9.999 * math.cos(10)

    tol = 1e-7 if architecture == "piecewise" else 1e-4
    result = pinncat.solve(create_wave(excess=compute_excess), tol=tol, architecture=architecture)
    error = abs(result.derived["excess"] / (0.001 * math.cos(10)) - 1)
    assert result.status == "converged"
    assert error < 2 * tol
    assert error / 3 - 1e-10 < result.derived_error_estimates["excess"] <= tol
    assert result.derived_stderr == {"excess": None}


def test_a_derived_quantity_that_is_zero_or_fails_does_not_prevent_convergence():
    result = pinncat.solve(
        create_wave(mean=lambda r: r.integrate(lambda x, u: u), broken=lambda r: 1 / 0)
    )
    assert result.status == "converged"
    assert list(result.derived_error_estimates) == ["mean"]
    assert any("mean is zero within its error" in note for note in result.notes)
    assert any("broken could not be derived: ZeroDivisionError" in note for note in result.notes)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_standard_error_of_a_derived_quantity_follows_the_unknowns(architecture):
    def build():
        span, k = shapes.TimeDomain(0, 1), pinncat.Unknown(1.0)
        t = np.linspace(0.1, 1, 10)[:, None]
        data = lagrange_ext.Observations(
            t, np.random.default_rng(0).normal(np.exp(-2 * t), 0.01), sigma=0.01
        )
        derived = {
            "final": lambda r: r.predict([1]).item(),
            "lifetime": lambda r: 1 / r.unknowns["k"].value,
        }
        conditions = [icbc.IC(span, lambda t: 1, select_all), data]
        return create_problem(
            "t",
            span,
            lambda t, y: d(y, t) + k.value * y,
            None,
            conditions,
            unknowns={"k": k},
            derived=derived,
        )

    result = pinncat.solve(build, architecture=architecture)
    k = result.unknowns["k"]
    expected = {"final": k.stderr * math.exp(-k.value), "lifetime": k.stderr / k.value**2}
    assert result.derived_stderr == pytest.approx(expected, rel=1e-3)
    assert f"± {expected['lifetime']:.2g}" in repr(result)


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_volume_of_a_ball():
    ball = shapes.Sphere([0, 0, 0], 1)
    result = pinncat.solve(
        lambda: create_problem(
            "xyz", ball, lambda x, u: compute_divergence(1, u, x, 3), lambda x: x[:, :1]
        )
    )
    assert result.integrate(lambda x, u: 1) == pytest.approx(4 / 3 * np.pi, rel=1e-8)
