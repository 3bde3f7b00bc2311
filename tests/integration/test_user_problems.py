"""Problems in users' own units, on default settings; and the errors for invalid problems."""

import re
from dataclasses import replace
from pathlib import Path

import deepxde as dde
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import curve_fit

import pinncat
import textbook
import user_problems as users
from lagrange_ext import Observations
from pinncat.shorthand import at, laplacian
from pinncat.solver.reference_error import get_max_relative_error
from problem_helpers import solve_with_step_limit
from user_problems import Interval, Rectangle, build_problem, create_constant_bc, d, dd


def assert_converged(result, tol=1e-6):
    assert result.status == "converged"
    assert get_max_relative_error(result.errors) <= 2 * tol


@pytest.mark.parametrize(
    "problem",
    [
        *(users.kinetics, users.unknown_flux, users.square_well, users.tissue, users.beam),
        *(users.string, users.epidemic, users.channel, *textbook.PROBLEMS),
    ],
    ids=lambda problem: problem.__name__,
)
def test_example_converges_on_default_settings(problem):
    assert_converged(pinncat.solve(problem))


def test_examples_match_published_values():
    tissue = pinncat.solve(users.tissue, tol=1e-9)
    assert tissue.status == "converged"
    assert tissue.predict([0, 0.015]).ravel() == pytest.approx(
        [43.192309595, 44.491709901], rel=1e-8
    )
    plate = pinncat.solve(users.cooled_plate, tol=1e-3)
    assert plate.status == "converged"
    assert plate.predict([[0.6, 0.2]]).item() == pytest.approx(18.2537565, rel=2e-3)


@settings(max_examples=12)
@given(st.integers(-10, 10), st.integers(-12, 12))
def test_units_change_neither_status_nor_accuracy(length, temperature):
    assert_converged(
        pinncat.solve(users.tissue, {"metre": 10.0**length, "kelvin": 10.0**temperature})
    )


@pytest.mark.parametrize("width", [1, 1e-9, 1e6])
def test_lowest_modes_converge_in_any_units(width):
    result = pinncat.solve(users.square_well, {"width": width}, modes=3)
    energies = [mode.unknowns["E"].value * width**2 for mode in result.modes]
    np.testing.assert_allclose(energies, np.array([1, 4, 9]) * np.pi**2 / 2, rtol=1e-6)
    for mode in result.modes:
        assert_converged(mode)
    if width == 1:
        assert pinncat.load(result.save("run")).as_dict() == result.as_dict()


def test_degenerate_modes_are_orthogonal():
    modes = pinncat.solve(textbook.quantum_dot, modes=3).modes
    for mode in modes:
        assert_converged(mode)
    grid = np.stack(np.meshgrid(*[np.linspace(0, 10, 30)] * 2), -1).reshape(-1, 2)
    a, b = (mode.predict(grid).ravel() for mode in modes[1:])
    assert abs(a @ b) < 1e-3 * (a @ a)


def test_interface_condition():
    def interface_problem():
        square = Rectangle([0, 0], [1, 1])

        def create_side_predicate(coordinate):
            return lambda x, on_boundary: on_boundary and x[0] == coordinate and 0 < x[1] < 1

        conditions = {
            "jump": dde.icbc.Interface2DBC(
                square, lambda x: 2, create_side_predicate(0), create_side_predicate(1)
            ),
            "left": create_constant_bc(square, 1, at(0)),
        }

        def pde(x, y):
            return [dd(y, x), y[:, 1:] - 1]

        return build_problem("x y", "u v", square, pde, conditions, lambda x: 1 + x * [2, 0])

    assert_converged(pinncat.solve(interface_problem))


def test_fit_to_noisy_observations_matches_curve_fit(cli):
    data = users.sample_noisy_pressures(0)
    table = "\n".join(f"{s};{p};{t}" for t, p, s in zip(*data.values(), strict=True))
    Path("data.csv").write_text(f"Run 4\nstd_P;p;t (s)\n{table}\n;;100\n".replace(".", ","))
    result = pinncat.solve(users.kinetics, {"observed": False}, observations="data.csv")

    def evaluate_model(t, a):
        return 1 / (0.001 + a * users.ARRHENIUS_FACTOR * t)

    fit = curve_fit(
        evaluate_model, data["t"], data["P"], 7e8, data["sigma"], True, xtol=1e-14, ftol=1e-14
    )
    (value,), ((variance,),) = fit
    unknown, t = result.unknowns["A"], data["t"]
    assert result.status == "converged"
    assert unknown.value == pytest.approx(value, rel=2e-6)
    assert unknown.stderr == pytest.approx(variance**0.5, rel=1e-3)
    np.testing.assert_allclose(
        result.predict(t).ravel(), evaluate_model(t, unknown.value), rtol=2e-5
    )
    band = np.abs(evaluate_model(t, value + variance**0.5) - evaluate_model(t, value))
    np.testing.assert_allclose(result.band(t).ravel(), band, rtol=0.02)
    header, first, *_ = cli("predict", result.save("run"), "data.csv", "--band").stdout.splitlines()
    assert header == "t,P,P_stderr"
    assert float(first.split(",")[2]) == pytest.approx(band[0], rel=0.02)


def test_observations_without_sigma_give_standard_errors_and_correlations():
    t = np.linspace(10, 600, 60)

    def unobserved_problem():
        problem = textbook.enzyme()
        return replace(problem, conditions={"start": problem.conditions["start 0"]})

    exact_values = textbook.enzyme().reference(t[:, None]).ravel()
    noisy = np.random.default_rng(1).normal(exact_values, 1e-5)
    result = pinncat.solve(unobserved_problem, observations={"t": t, "S": noisy})
    assert result.status == "converged"
    for name, expected in {"V": 2.5e-6, "K": 3e-4}.items():
        unknown = result.unknowns[name]
        assert abs(unknown.value - expected) < 3 * unknown.stderr < expected / 2
    assert result.unknowns["V"].correlations["K"] > 0.9


def create_interval_problem(
    pde=lambda x, u: dd(u, x) - 1, length=1.0, extra_conditions=lambda line: {}, **fields
):
    def problem():
        line = Interval(0, length)
        return build_problem(
            "x",
            "u",
            line,
            pde,
            {"ends": create_constant_bc(line)} | extra_conditions(line),
            **fields,
        )

    return problem


def tiny_interval():
    line = Interval(0, 1e-9)
    conditions = {
        "left": create_constant_bc(
            line, 1, lambda x, on_boundary: on_boundary and np.isclose(x[0], 0)
        ),
        "right": create_constant_bc(
            line, 2, lambda x, on_boundary: on_boundary and np.isclose(x[0], 1e-9)
        ),
    }
    return build_problem("x", "u", line, lambda x, u: dd(u, x), conditions)


def heated_square(overlap=False):
    square = Rectangle([0, 0], [1, 1])
    conditions = {
        "top": create_constant_bc(square, 1, at(1, axis=1)),
        "rest": create_constant_bc(
            square, 0, lambda x, on_boundary: on_boundary and (overlap or x[1] < 1)
        ),
    }
    return build_problem("x y", "u", square, laplacian, conditions)


@pytest.mark.parametrize(
    ("problem", "options", "pattern"),
    [
        (
            users.square_well,
            {"params": {"normalised": False}},
            "Zero solves this eigenvalue problem",
        ),
        (
            create_interval_problem(
                extra_conditions=lambda g: {"lost": create_constant_bc(g, 0, at(2))}
            ),
            {},
            "No point.*'lost'",
        ),
        (tiny_interval, {}, "np.isclose"),
        (
            create_interval_problem(
                extra_conditions=lambda g: {
                    "wall": dde.icbc.DirichletBC(g, lambda x, a=0, b=0: a, at(1))
                }
            ),
            {},
            "discarded the function of condition 'wall'",
        ),
        (
            create_interval_problem(
                extra_conditions=lambda g: {"other": create_constant_bc(g, 1, at(1))}
            ),
            {},
            "disagree",
        ),
        (heated_square, {"params": {"overlap": True}}, "disagree"),
        (create_interval_problem(lambda x, u: dd(u, x) + torch.log(-1 - u**2)), {}, "NaN"),
        (create_interval_problem(lambda x, u: d(u, x) - x[:, 0]), {}, r"\(N,\) and \(N, 1\)"),
        (
            create_interval_problem(unknowns={"k": pinncat.Unknown()}),
            {},
            "Nothing depends on the unknown k",
        ),
        (
            create_interval_problem(extra_conditions=lambda g: {"data": Observations([3], [0])}),
            {},
            "outside the geometry",
        ),
        (create_interval_problem(), {"activation": "relu"}, "ReLU"),
        (
            create_interval_problem(hard_constraint=lambda x, y: 1 + x * (1 - x) * y),
            {},
            "hard constraint",
        ),
    ],
)
def test_invalid_problem_raises_before_training(problem, options, pattern):
    with pytest.raises(pinncat.InputError, match=pattern) as raised:
        pinncat.solve(problem, **options)
    assert pinncat.check(problem, **options).fault[:25] == str(raised.value)[:25]


def test_corner_discontinuity_is_allowed_and_reported():
    for problem in (heated_square, "carburizing-constant"):
        report = pinncat.check(problem)
        assert report.ok
        assert "jumps at" in report.notes[0]
    assert not pinncat.check("burgers-2d").notes


@pytest.mark.parametrize("tol", [1e-2, 1e-6])
@pytest.mark.parametrize(
    ("problem", "params", "pattern"),
    [
        (users.tissue, {"both_ends": False}, "missing boundary"),
        (users.product_of_rates, {}, "a and b.*combination"),
        (users.kinetics, {"observed": False}, "determine A"),
    ],
)
def test_non_unique_solution_is_undetermined(problem, params, pattern, tol):
    result = pinncat.solve(problem, params, tol=tol)
    assert result.status == "undetermined"
    assert re.search(pattern, result.message)


def test_inconsistent_conditions_prevent_convergence():
    def solve_with_flux(flux):
        problem = create_interval_problem(
            extra_conditions=lambda g: {"flux": dde.icbc.NeumannBC(g, lambda x: flux, at(0))}
        )
        return solve_with_step_limit(problem, 110, tol=1e-2)

    assert solve_with_flux(0.5).status == "converged"  # the flux of the solution x (x - 1) / 2
    result = solve_with_flux(0)
    assert result.status == "time-limit"
    assert result.error_estimate > 0.1
    assert "fluxes balance" in result.message


def oscillator(start=2.0, declared=True):
    w, time = pinncat.Unknown(start), users.Time(0, 1)
    at_rest = {"rest": dde.icbc.NeumannBC(time, lambda t: 0, at(0))}
    conditions, unknowns = (
        users.create_initial_conditions(time, [1]) | at_rest,
        {"w": w} if declared else {},
    )
    return build_problem(
        "t", "y", time, lambda t, y: dd(y, t) + w.value**2 * y, conditions, unknowns=unknowns
    )


def sample_oscillation(frequency, amplitude=1):
    t = np.linspace(0.03, 1, 30)
    return {"t": t, "y": np.random.default_rng(0).normal(amplitude * np.cos(frequency * t), 0.01)}


@pytest.mark.parametrize("sigma", [{"sigma": 0.01}, {}])
def test_local_minimum_is_escaped_or_reported_as_misfit(sigma):
    data = sample_oscillation(15) | sigma
    result = pinncat.solve(oscillator, observations=data)
    assert result.status == "converged"
    assert abs(result.unknowns["w"].value) == pytest.approx(15, abs=0.03)
    assert pinncat.solve(oscillator, {"declared": False}, observations=data).status == "misfit"
    assert result.history[-1].step < 400  # the local minimum was not refined to tol


@pytest.mark.parametrize("seed", [2, 10])
def test_unknown_is_not_certified_by_a_finer_level_with_the_same_error(seed):
    result = pinncat.solve("carburizing-energy", seed=seed, architecture="mlp")
    assert result.status == "converged"
    assert result.errors["Q"] < 1e-6


def test_inverse_problem_converges_from_a_distant_start():
    result = pinncat.solve(
        oscillator,
        {"start": 3},
        observations=sample_oscillation(12),
        seed=4,
        tol=1e-3,
        architecture="mlp",
    )
    assert result.status == "converged"
    assert abs(result.unknowns["w"].value) == pytest.approx(12, abs=0.03)
    assert result.history[-1].step < 300


def test_best_start_is_kept_if_all_starts_misfit():
    result = pinncat.solve(oscillator, observations=sample_oscillation(9, amplitude=2), tol=3e-2)
    assert result.status == "misfit"
    assert abs(result.unknowns["w"].value) == pytest.approx(9, abs=0.2)


@pytest.mark.parametrize(
    ("scale", "status", "max_error"), [(1e-9, "time-limit", 2e-6), (1e-13, "undetermined", 1e-2)]
)
def test_small_solution_is_not_treated_as_zero(scale, status, max_error):
    """Rounding keeps the relative error estimate above tol; an absolute one would be far below."""

    def scaled_problem():
        problem = users.unknown_flux()
        data = problem.conditions["data"]
        conditions = problem.conditions | {"data": Observations(data.points, scale * data.values)}
        return replace(problem, conditions=conditions, reference=None)

    result = solve_with_step_limit(scaled_problem, 32)
    error = abs(result.unknowns["C"].value / (scale / 2) - 1)
    assert result.status == status
    assert error < min(max_error, 3 * result.error_estimate)


def test_unknown_with_value_zero_converges():
    def undamped():
        c, time, t = pinncat.Unknown(0.3), users.Time(0, 2), np.linspace(0.2, 2, 8)
        conditions = users.create_initial_conditions(time, [1]) | {
            "data": Observations(t, np.exp(-t))
        }
        reference = pinncat.Reference(lambda t: np.exp(-t), {"c": 0})
        return build_problem(
            "t",
            "y",
            time,
            lambda t, y: d(y, t) + y + c.value,
            conditions,
            reference,
            unknowns={"c": c},
        )

    assert_converged(pinncat.solve(undamped))


def test_narrow_source_is_detected():
    def pde(x, u):
        return dd(u, x) + torch.exp(-(((x - 0.37) / 1e-5) ** 2)) / (1e-5 * np.pi**0.5) + 1

    result = solve_with_step_limit(create_interval_problem(pde), 32)
    error = abs(result.predict([0.37]).item() / (0.37 * 0.63 * 1.5) - 1)
    assert result.status == "time-limit"
    assert error < 3 * result.error_estimate
    assert re.search(r"narrow .* x from 0\.3[67]", result.message)


def test_result_survives_errors_in_derived_quantities_and_figures():
    def evaluate_reference(x):
        return x * (x - 1) / 2 if x.min() > 0 else 1 / 0

    def problem(source=np.sin):
        assert source is np.sin
        return create_interval_problem(
            reference=evaluate_reference, derived={"bad": lambda result: 1 / 0}
        )()

    result = pinncat.solve(problem)
    assert "bad could not be derived" in repr(result)
    with pytest.warns(UserWarning, match="left out"):
        result.save("run")
    assert pinncat.load("run", problem).status == "converged"


def create_point_cloud(g):
    angles = np.linspace(0, 2 * np.pi, 400, endpoint=False)
    boundary_points = np.column_stack([np.cos(angles), np.sin(angles)])
    return g.PointCloud(g.Disk([0, 0], 1).random_points(3000), boundary_points, boundary_points)


@pytest.mark.parametrize(
    "create_geometry",
    [
        lambda g: g.Ellipse([1, 0], 2, 1, 0.4),
        lambda g: g.StarShaped([0, 0], 1, [0.1, 0.2], [0.1, 0]),
        lambda g: g.Polygon([[0, 0], [2, 0], [2, 1], [1, 1], [1, 2], [0, 2]]),
        lambda g: g.Triangle([0, 0], [2, 0], [0.5, 1]),
        lambda g: g.Disk([0, 0], 1) | g.Rectangle([0, -0.5], [2, 0.5]),
        lambda g: g.Disk([0, 0], 1) & g.Disk([1, 0], 1),
        lambda g: g.Cuboid([0, 0, 0], [2, 2, 2]) - g.Sphere([1, 1, 1], 0.5),
        create_point_cloud,
    ],
    ids=["ellipse", "star", "polygon", "triangle", "union", "intersection", "hollow cube", "cloud"],
)
def test_laplace_equation_converges_on_every_geometry(create_geometry):
    def evaluate_exact(x):
        return np.exp(x[:, :1] / 2) * np.cos(x[:, 1:2] / 2)

    def problem():
        geometry = create_geometry(dde.geometry)
        edge = dde.icbc.DirichletBC(geometry, evaluate_exact, lambda x, on_boundary: on_boundary)
        return build_problem(
            " ".join("xyz"[: geometry.dim]),
            "u",
            geometry,
            laplacian,
            {"edge": edge},
            evaluate_exact,
        )

    assert_converged(pinncat.solve(problem))
