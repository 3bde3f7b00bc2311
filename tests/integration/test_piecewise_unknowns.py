"""Fits and eigenproblems with the piecewise solver."""

import deepxde as dde
import numpy as np
import pytest
from scipy.optimize import curve_fit

from lagrange_ext import Integral, Observations
from lagrange_ext.piecewise import eigenmodes
from piecewise_helpers import solve_piecewise
from pinncat import Unknown
from pinncat.shorthand import at, laplacian, over_time, vanishing_and_normalised
from problem_helpers import compute_sine, create_dirichlet, create_initial
from user_problems import PI, Interval, Rectangle, Time, build_problem, d, dd, square_well

SIGMA = 0.01


def create_noisy_values(exact_values):
    return np.random.default_rng(0).normal(exact_values, SIGMA)


def assert_matches_curve_fit(result, function, points, values, start):
    expected, covariance = curve_fit(
        function, points, values, start, np.full(len(values), SIGMA), True, xtol=1e-13, ftol=1e-13
    )
    assert result.status == "converged", result.message
    estimates = result.unknowns.values()
    assert [estimate.value for estimate in estimates] == pytest.approx(expected, rel=1e-6)
    expected_errors = np.sqrt(np.diag(covariance))
    assert [estimate.stderr for estimate in estimates] == pytest.approx(expected_errors, rel=1e-3)


def test_ode_fit_matches_curve_fit():
    def compute_population(t, rate, capacity):
        return capacity / (1 + (capacity / 0.1 - 1) * np.exp(-rate * t))

    times = np.linspace(0.3, 6, 20)
    values = create_noisy_values(compute_population(times, 1.5, 2))

    def create_logistic_problem():
        time, rate, capacity = Time(0, 6), Unknown(1.0), Unknown(1.0)
        return build_problem(
            "t",
            "u",
            time,
            lambda t, u: d(u, t) - rate.value * u * (1 - u / capacity.value),
            {
                "start": create_initial(time, lambda t: 0.1),
                "data": Observations(times, values, sigma=SIGMA),
            },
            unknowns={"rate": rate, "capacity": capacity},
        )

    result = solve_piecewise(create_logistic_problem)
    assert_matches_curve_fit(result, compute_population, times, values, [1, 1])


def test_heat_equation_fit_matches_curve_fit():
    def compute_temperature(x, diffusivity):
        return np.sin(PI * x[:, 0]) * np.exp(-diffusivity * PI**2 * x[:, 1])

    points = np.random.default_rng(1).random((30, 2))
    values = create_noisy_values(compute_temperature(points, 0.2))

    def create_heat_problem():
        slab, diffusivity = over_time(Interval(0, 1), 1), Unknown(0.5, positive=True)
        return build_problem(
            "x t",
            "u",
            slab,
            lambda x, u: d(u, x, j=1) - diffusivity.value * dd(u, x),
            {
                "ends": create_dirichlet(slab),
                "start": create_initial(slab, compute_sine),
                "data": Observations(points, values, sigma=SIGMA),
            },
            unknowns={"diffusivity": diffusivity},
        )

    result = solve_piecewise(create_heat_problem)
    assert_matches_curve_fit(result, compute_temperature, points, values, [0.5])


def test_degenerate_modes_are_orthogonal():
    def create_drum():
        square, eigenvalue = Rectangle([0, 0], [PI, PI]), Unknown(1.0)
        return build_problem(
            "x y",
            "u",
            square,
            lambda x, u: laplacian(x, u) + eigenvalue.value * u,
            vanishing_and_normalised(square),
            unknowns={"eigenvalue": eigenvalue},
        )

    modes = solve_piecewise(create_drum, modes=3).modes
    assert [mode.status for mode in modes] == ["converged"] * 3
    eigenvalues = [mode.unknowns["eigenvalue"].value for mode in modes]
    assert eigenvalues == pytest.approx([2, 5, 5], rel=1e-6)
    # The midpoint rule is exact for products of these modes.
    points = (np.indices((8, 8)).reshape(2, -1).T + 0.5) * PI / 8
    values = np.hstack([mode.model.predict(points) for mode in modes])
    np.testing.assert_allclose(values.T @ values * (PI / 8) ** 2, np.eye(3), atol=1e-5)


def test_constant_mode_of_a_periodic_problem_converges():
    def create_ring():
        ring, eigenvalue = Interval(0, 2 * PI), Unknown(0.3)
        return build_problem(
            "x",
            "u",
            ring,
            lambda x, u: dd(u, x) + eigenvalue.value * u,
            {"norm": Integral(ring, lambda x, u: u**2, 1)},
            unknowns={"eigenvalue": eigenvalue},
            periodic=["x"],
        )

    result = solve_piecewise(create_ring, modes=1)
    assert result.status == "converged", result.message
    assert result.unknowns["eigenvalue"].value == pytest.approx(0, abs=1e-9)


def test_eigenvalue_in_a_boundary_condition():
    def create_steklov_problem():
        rod, eigenvalue = Interval(0, 1), Unknown(1.0)
        conditions = vanishing_and_normalised(rod) | {
            "boundary": create_dirichlet(rod, where=at(0)),
            "flux": dde.icbc.RobinBC(rod, lambda x, u: eigenvalue.value * u, at(1)),
        }
        return build_problem(
            "x", "u", rod, lambda x, u: dd(u, x) - u, conditions, unknowns={"s": eigenvalue}
        )

    result = solve_piecewise(create_steklov_problem)
    assert result.status == "converged", result.message
    assert result.unknowns["s"].value == pytest.approx(1 / np.tanh(1), rel=1e-6)


def test_mode_that_the_search_skips_is_reported(monkeypatch):
    select_mode = eigenmodes.select_mode

    def select_without_lowest(problem, pairs, *arguments):
        pairs = sorted(pairs, key=lambda pair: problem.variables.compute_values(pair.variables))
        return select_mode(problem, pairs[1:], *arguments)

    monkeypatch.setattr(eigenmodes, "select_mode", select_without_lowest)
    result = solve_piecewise(square_well, modes=1)
    assert result.unknowns["E"].value == pytest.approx(2 * PI**2)
    assert result.status == "stalled"
    assert "is not mode 1" in result.message
