"""The last checks of a run: the count of modes, zero solutions, and the advice on a failure."""

import re
from itertools import islice

import numpy as np
import pytest
import torch

import lagrange_ext
import pinncat
from lagrange_ext.initialization import eigenmodes
from pinncat.shorthand import everywhere, laplacian
from problem_helpers import (
    DISK,
    LEFT,
    RIGHT,
    ROD,
    SQUARE,
    assert_solved,
    create_dirichlet,
    create_problem,
    solve_with_step_limit,
)
from user_problems import Interval, Neumann, Robin, d, dd

TREND_STEPS = 32  # one step into the third outer iteration, the first that shows a trend


def create_eigenproblem(geometry, operator, create_boundary=create_dirichlet, start=1.0):
    def problem():
        energy = pinncat.Unknown(start)
        return create_problem(
            geometry,
            lambda x, u: operator(x, u) + energy.value * u,
            lambda g: [create_boundary(g), lagrange_ext.Integral(g, lambda x, u: u**2, 1)],
            unknowns={"E": energy},
        )()

    return problem


def create_insulated(geometry):
    return Neumann(geometry, lambda x: 0, everywhere)


@pytest.mark.parametrize(
    "problem",
    [
        create_eigenproblem(ROD, laplacian),
        create_eigenproblem(ROD, laplacian, create_insulated),
        create_eigenproblem(DISK, laplacian),
    ],
)
def test_a_mode_that_the_search_skips_is_counted_independently(problem, monkeypatch):
    iterate_eigenpairs = eigenmodes.iterate_eigenpairs
    monkeypatch.setattr(
        eigenmodes,
        "iterate_eigenpairs",
        lambda *args, **kwargs: islice(iterate_eigenpairs(*args, **kwargs), 1, None),
    )
    result = pinncat.solve(problem, modes=1, tol=1e-3, architecture="mlp")
    assert result.status == "stalled"
    assert "is not mode 1" in result.message


def test_insulated_ends_give_the_constant_mode_first():
    result = pinncat.solve(create_eigenproblem(ROD, laplacian, create_insulated), modes=2)
    assert result.status == "converged"
    values = [mode.unknowns["E"].value for mode in result.modes]
    np.testing.assert_allclose(values, [0, np.pi**2], atol=2e-5)


def create_steady(pde, **fields):
    return create_problem(ROD, pde, lambda rod: [create_dirichlet(rod)], **fields)


def test_zero_is_trivial_only_if_the_problem_is_nonlinear():
    def compute_elastica(x, angle):
        return dd(angle, x) + 15 * torch.sin(angle)

    result = pinncat.solve(create_steady(compute_elastica))
    assert result.status == "trivial"
    assert "guess" in result.message
    buckled = pinncat.solve(create_steady(compute_elastica, guess=lambda x: 7 * x * (1 - x)))
    assert buckled.status == "converged"
    assert buckled.predict([0.5]) > 1
    assert pinncat.solve(create_steady(lambda x, u: dd(u, x) - u)).status == "converged"


def test_a_problem_without_a_solution_is_not_told_to_run_longer():
    problem = create_steady(lambda x, u: dd(u, x) + 5 * torch.exp(u))
    result = solve_with_step_limit(problem, TREND_STEPS)
    assert "Most of the residual is in the equation" in result.message
    assert "Raise the time limit" not in result.message
    assert "No better solution confirmed" in result.message


def test_a_diverging_unknown_is_named():
    def problem():
        rate, t = pinncat.Unknown(1.0, positive=True), np.linspace(0.1, 1, 10)
        return create_problem(
            ROD,
            lambda x, u: d(u, x) + rate.value * u,
            lambda g: [
                create_dirichlet(g, lambda x: 1, LEFT),
                lagrange_ext.Observations(t, 1 + t / 9),
            ],
            unknowns={"k": rate},
        )()

    assert "The unknown k diverges" in solve_with_step_limit(problem, TREND_STEPS).message


@pytest.mark.parametrize("tol", [1e-2, 1e-3])
def test_a_small_unknown_is_not_classified_as_zero(tol):
    def problem():
        damping, t = pinncat.Unknown(0.05, positive=True), np.linspace(0.1, 1, 12)
        frequency = np.sqrt(100 - 0.001**2 / 4)
        data = np.exp(-0.0005 * t) * (
            np.cos(frequency * t) + 0.0005 / frequency * np.sin(frequency * t)
        )
        return create_problem(
            ROD,
            lambda x, u: dd(u, x) + damping.value * d(u, x) + 100 * u,
            lambda g: [
                create_dirichlet(g, lambda x: 1, LEFT),
                Neumann(g, lambda x: 0, LEFT),
                lagrange_ext.Observations(t, data),
            ],
            unknowns={"k": damping},
        )()

    result = pinncat.solve(problem, tol=tol)
    assert result.status == "converged"
    assert result.unknowns["k"].value == pytest.approx(0.001, rel=2 * tol)


def test_a_start_that_is_an_eigenvalue_is_found():
    result = pinncat.solve(create_eigenproblem(Interval(0, np.pi), laplacian), modes=1)
    assert result.status == "converged"
    assert result.unknowns["E"].value == pytest.approx(1, rel=2e-6)


def test_a_constant_output_that_is_unstable_is_trivial():
    problem = create_problem(
        ROD,
        lambda x, y: [dd(y, x, component=0), dd(y, x, component=1) + y[:, :1] * y[:, 1:].sin()],
        lambda g: [create_dirichlet(g, lambda x: 14 + 2 * x), create_dirichlet(g, component=1)],
        outputs="load angle",
    )
    assert pinncat.solve(problem, tol=1e-4).status == "trivial"


def test_a_solution_on_an_unstable_equilibrium_is_reported_with_its_growth():
    problem = create_problem(
        ROD,
        lambda x, u: d(u, x) - 25 * (u - 300),
        lambda rod: [create_dirichlet(rod, lambda x: 300 + 1e-8, LEFT)],
        lambda x: 300 + 1e-8 * np.exp(25 * x),
    )
    result = solve_with_step_limit(problem, 12)
    growth = float(re.search(r"a perturbation grows (\S+) times", result.message)[1])
    assert np.exp(25) / 3 < growth < 3 * np.exp(25)
    assert result.error_estimate > result.errors["rel_l2"] / 10


def test_a_nearly_extinct_species_is_reported_as_unstable():
    def pde(t, y):
        prey, predator = y.split(1, 1)
        return [
            d(y, t, i=0) - prey * (10 * (1 - prey) - predator),
            d(y, t, i=1) - predator * (200 * prey - 80),
        ]

    def create_conditions(interval):
        return [
            create_dirichlet(interval, lambda t, v=v: v, LEFT, i) for i, v in enumerate([0.02, 1])
        ]

    problem = create_problem(ROD, pde, create_conditions, outputs="prey predator")
    result = solve_with_step_limit(problem, 12, tol=1e-2)
    assert "is unstable: a perturbation grows" in result.message
    assert result.error_estimate > 0.1


@pytest.mark.parametrize(
    "fields", [{"periodic": ("x",)}, {"hard_constraint": lambda x, y: x * (1 - x) * y}]
)
def test_built_in_ends_are_not_classified_as_an_initial_value_problem(fields):
    def pde(x, u):
        return dd(u, x) - 2500 * u + (2500 + 4 * np.pi**2) * torch.sin(2 * np.pi * x)

    assert_solved(create_problem(ROD, pde, lambda _: [], lambda x: np.sin(2 * np.pi * x), **fields))


def test_a_detached_solution_in_a_source_is_named_when_the_run_fails():
    problem = create_problem(
        ROD,
        lambda x, u: d(u, x) + 5 * u.detach(),
        lambda rod: [create_dirichlet(rod, lambda x: 1, LEFT)],
    )
    message = solve_with_step_limit(problem, 2, tol=1e-12).message
    assert "outside the autograd graph, at test_final_checks.py" in message


@pytest.mark.parametrize("seed", [0, 1])
def test_an_offset_in_the_potential_does_not_reduce_the_accuracy_of_a_mode(seed):
    problem = create_eigenproblem(ROD, lambda x, u: dd(u, x) - 1e6 * u, start=1e6)
    result = pinncat.solve(problem, tol=1e-3, seed=seed, architecture="mlp")
    assert result.status == "converged"
    assert result.unknowns["E"].value - 1e6 == pytest.approx(np.pi**2, rel=1e-2)


def test_an_eigenvalue_in_a_condition_is_the_one_nearest_the_start():
    def problem():
        rate = pinncat.Unknown(6.0)
        return create_problem(
            SQUARE,
            laplacian,
            lambda g: [
                create_dirichlet(g, where=lambda x, on: on and x[1] < 1 - 1e-9),
                Robin(g, lambda x, u: rate.value * u, lambda x, on: on and x[1] > 1 - 1e-9),
                lagrange_ext.Integral(g, lambda x, u: u**2, 1),
            ],
            unknowns={"rate": rate},
        )()

    result = pinncat.solve(problem, tol=1e-2)
    assert result.status == "converged"
    assert result.unknowns["rate"].value == pytest.approx(2 * np.pi, rel=1e-2)


def test_a_poorly_resolved_ground_state_is_refined_and_not_skipped():
    def compute_operator(x, u):
        return dd(u, x) / 2 - 30 * (x**2 - 1) ** 2 * u

    well = create_eigenproblem(Interval(-3, 3), compute_operator, start=5.0)
    result = pinncat.solve(well, modes=1, tol=1e-3)
    assert result.status == "converged"
    assert result.unknowns["E"].value == pytest.approx(7.4719, rel=2e-3)


@pytest.mark.parametrize(
    ("wavenumber", "create_boundary"), [(6, create_dirichlet), (1, create_insulated)]
)
def test_a_resonance_is_undetermined_at_a_loose_tol_and_a_near_one_is_solved(
    wavenumber, create_boundary
):
    def solve_detuned(factor):
        def pde(x, u):
            return dd(u, x) + (factor * wavenumber * np.pi) ** 2 * u - 1

        return pinncat.solve(create_problem(ROD, pde, lambda g: [create_boundary(g)]), tol=1e-2)

    resonant = solve_detuned(1)
    assert resonant.status == "undetermined"
    assert "resonance" in resonant.message
    assert resonant.error_estimate is None or resonant.error_estimate > 1e-2
    assert solve_detuned(1 + 1e-5).status == "converged"


@pytest.mark.parametrize("loss", [1e-4, 1e-9])
def test_a_weakly_coupled_output_is_measured_relative_to_its_own_norm(loss):
    def pde(x, y):
        real, imaginary = y.split(1, 1)
        return [
            dd(y, x, component=0) + 100 * (real + loss * imaginary),
            dd(y, x, component=1) + 100 * (imaginary - loss * real),
        ]

    def create_conditions(rod):
        return [create_dirichlet(rod, lambda x: 1 - x), create_dirichlet(rod, component=1)]

    result = pinncat.solve(create_problem(ROD, pde, create_conditions, outputs="a b"), tol=1e-3)
    assert result.status == "converged"
    wavenumber = 10 * np.sqrt(1 - 1j * loss)
    expected = np.sin(0.3 * wavenumber) / np.sin(wavenumber)
    assert result.predict([0.7])[0, 1] == pytest.approx(expected.imag, rel=1e-2, abs=0)


def test_a_hard_constraint_that_fixes_too_much_is_named():
    problem = create_problem(
        ROD,
        lambda x, u: dd(u, x) - (u - 293),
        lambda rod: [Neumann(rod, lambda x: 0, RIGHT)],
        hard_constraint=lambda x, y: 373 + x**2 * y,
    )
    result = solve_with_step_limit(problem, TREND_STEPS, tol=5e-2, seed=1)
    assert "does not average to zero" in result.message
    assert "Raise the time limit" not in result.message


def test_a_nearly_constant_output_keeps_its_scale():
    def pde(x, y):
        return [
            dd(y, x, component=0) + 300 * d(y, x, i=1) + 300,
            dd(y, x, component=1) + 300 * d(y, x, i=0),
        ]

    def create_conditions(channel):
        return [create_dirichlet(channel, component=index) for index in (0, 1)]

    hartmann_flow = create_problem(Interval(-1, 1), pde, create_conditions, outputs="u b")
    result = pinncat.solve(hartmann_flow, tol=1e-4)
    assert result.status == "converged"
    assert result.predict([0.5])[0] == pytest.approx([1, -0.5], rel=1e-3)


def test_the_integral_of_a_small_difference_is_not_classified_as_zero():
    def pde(t, y):
        difference = y[:, :1] - 301
        return [d(y, t, i=0) + 720 * difference, d(y, t, i=1) - 720 * difference]

    def create_conditions(interval):
        return [
            create_dirichlet(interval, lambda t, v=v: v, LEFT, i) for i, v in enumerate([300, 0])
        ]

    result = pinncat.solve(create_problem(ROD, pde, create_conditions, outputs="T Q"), tol=1e-2)
    assert result.status == "converged"
    assert result.predict([0.5])[0, 1] == pytest.approx(-1, rel=3e-2)
