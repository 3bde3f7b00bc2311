"""Features between the collocation points: the quadrature finds them, and the estimate grows."""

import re
from dataclasses import replace
from types import SimpleNamespace

import deepxde as dde
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import curve_fit
from scipy.special import erfc, erfcx

import lagrange_ext
import pinncat
from lagrange_ext.analysis.adaptive_cells import create_cells, refine_cells
from lagrange_ext.approximation.unknowns import Variables
from lagrange_ext.assembly.collocation import resample_points
from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.autodiff.tracing import Trace
from lagrange_ext.estimation.error_estimator import ErrorEstimator
from lagrange_ext.estimation.unresolved.feature_error import estimate_unresolved_error
from lagrange_ext.estimation.unresolved.feature_scan import FeatureScan
from lagrange_ext.initialization.initial_guess import create_random_start
from lagrange_ext.networks.network_adapter import NetworkAdapter
from pinncat.shorthand import everywhere, laplacian, over_time
from problem_helpers import (
    DISK,
    LEFT,
    RIGHT,
    ROD,
    SLAB,
    SQUARE,
    assert_solved,
    compute_heat_residual,
    create_dirichlet,
    create_initial,
    create_problem,
    solve_with_step_limit,
)
from user_problems import Interval, Neumann, Robin, d, dd

STEP_LIMIT = 12  # one outer iteration, which solves a linear problem away from its features


@settings(max_examples=8)
@given(st.integers(1, 3), st.floats(0.1, 0.9), st.floats(-6, -2), st.booleans())
def test_the_quadrature_integrates_a_spot_of_any_size(dim, center, log_radius, is_smooth):
    radius = 10**log_radius

    def compute_spot(x):
        squares = ((x - center) ** 2).sum(1, keepdims=True) / radius**2
        return np.exp(-squares) if is_smooth else 1.0 * (squares < 1)

    def evaluate(points):
        trace = Trace(len(points))
        values = compute_spot(trace.wrap_array(points))
        return trace.switches, np.asarray(values)

    with lagrange_ext.use_float64(), lagrange_ext.use_seed(dim):
        cube = dde.geometry.Hypercube([0] * dim, [1] * dim)
        domain = lagrange_ext.Domain(SimpleNamespace(geom=cube, train_x_all=[], anchors=None))
        cells = refine_cells(domain, create_cells(domain, domain.sample_interior(2500)), evaluate)
    expected = np.pi ** (dim / 2) if is_smooth else [2, np.pi, 4 * np.pi / 3][dim - 1]
    integral = compute_spot(cells.centers)[:, 0] @ cells.weights / radius**dim
    assert expected / 4 < integral < 4 * expected


def create_heated_tank(source):
    """u' + u = source, where a unit impulse at x = 0.4 raises u by 1."""
    return create_problem(
        ROD,
        lambda x, u: d(u, x) + u - source(x),
        lambda rod: [create_dirichlet(rod, lambda x: 1, LEFT)],
        lambda x: np.exp(-x) + (x > 0.4) * np.exp(0.4 - x),
    )


def interpolate_table(x):
    knots = [0, 0.4, 0.4 + 1e-7, 0.4 + 2e-7, 1]
    return torch.from_numpy(np.interp(x.detach().numpy(), knots, [0, 0, 1e7, 0, 0]))


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (lambda x: 1e7 * ((x > 0.4) & (x < 0.4 + 1e-7)), "the jump at test_unresolved.py"),
        (lambda x: 1e7 / np.pi**0.5 * torch.exp(-((1e7 * (x - 0.4)) ** 2)), "at x = 0.4"),
        (interpolate_table, "the kink at test_unresolved.py"),
    ],
)
def test_the_estimate_includes_a_pulse_between_the_points(source, cause):
    result = solve_with_step_limit(create_heated_tank(source), STEP_LIMIT, tol=1e-2)
    assert cause in result.message
    assert result.error_estimate > min(result.errors["rel_l2"], 1) / 3


def test_the_estimate_includes_a_narrow_peak_in_a_function_of_the_solution():
    def pde(x, u):
        latent_heat = 0.2 / (1e-4 * np.pi**0.5) * torch.exp(-(((u - 0.6) / 1e-4) ** 2))
        return (1 + latent_heat) * d(u, x) + 1

    problem = create_problem(
        ROD,
        pde,
        lambda rod: [create_dirichlet(rod, lambda x: 1, LEFT)],
        lambda x: 1 - x + np.clip(x - 0.4, 0, 0.2),
    )
    result = solve_with_step_limit(problem, STEP_LIMIT, tol=1e-3)
    assert "does not resolve the steep transition" in result.message
    assert result.error_estimate > result.errors["rel_l2"] / 5


def test_a_spot_on_a_curved_boundary_is_found():
    def compute_flux(x, u):
        is_in_spot = np.linalg.norm(x - [0.6, 0, 0.8], axis=1, keepdims=True) < 1e-3
        return 1 - u + torch.as_tensor(1e6 * is_in_spot)

    ball = dde.geometry.Sphere([0, 0, 0], 1)
    problem = create_problem(ball, laplacian, lambda g: [Robin(g, compute_flux, everywhere)])
    result = solve_with_step_limit(problem, 2, tol=1e-3)
    assert "in condition 'c0', at x from 0.599" in result.message
    assert result.error_estimate > 0.05


def test_a_front_from_a_corner_is_named():
    problem = create_problem(
        SLAB,
        lambda x, u: d(u, x, j=1) + d(u, x, j=0),
        lambda g: [create_dirichlet(g, lambda x: 1, LEFT), create_initial(g, lambda x: 0)],
        lambda x: 1.0 * (x[:, :1] < x[:, 1:]),
    )
    result = solve_with_step_limit(problem, STEP_LIMIT, tol=1e-2)
    assert re.search("does not resolve the (junction|position of a jump)", result.message)


def test_a_step_in_a_source_and_a_kink_in_a_condition_still_converge():
    step = create_problem(
        ROD,
        lambda x, u: dd(u, x) + (x > 0.37),
        lambda rod: [create_dirichlet(rod)],
        lambda x: (x * 0.63**2 - np.maximum(x - 0.37, 0) ** 2) / 2,
    )
    assert_solved(step, 1e-2)
    rates = np.pi * np.arange(1, 200, 2)
    kink = create_problem(
        SLAB,
        compute_heat_residual,
        lambda g: [create_dirichlet(g), create_initial(g, lambda x: 0.5 - abs(x[:, :1] - 0.5))],
        lambda x: (
            (np.sin(rates * x[:, :1]) * np.exp(-(rates**2) * x[:, 1:]))
            @ (4 * np.sin(rates / 2) / rates**2)
        ),
    )
    assert_solved(kink, 1e-2)


def test_a_noisy_final_profile_is_not_overfitted_and_gives_the_classical_standard_error():
    def compute_profile(x, diffusivity, transfer):
        z = x / (2 * diffusivity**0.5)
        return erfc(z) - np.exp(-z * z) * erfcx(z + transfer / diffusivity**0.5)

    depths = np.linspace(0.05, 1.8, 15)
    measured = np.random.default_rng(4).normal(compute_profile(depths, 0.5, 3), 0.01)

    def problem():
        diffusivity, transfer = (pinncat.Unknown(start, positive=True) for start in (0.3, 2))

        def compute_balance(x, u, _):
            return diffusivity.value * d(u, x, j=0) + transfer.value * (1 - u)

        return create_problem(
            over_time(Interval(0, 5), 1),
            lambda x, u: d(u, x, j=1) - diffusivity.value * dd(u, x),
            lambda g: [
                create_initial(g, lambda x: 0),
                dde.icbc.OperatorBC(g, compute_balance, LEFT),
                Neumann(g, lambda x: 0, lambda x, on: on and x[0] > 1),
                lagrange_ext.Observations(np.c_[depths, 0 * depths + 1], measured, sigma=0.01),
            ],
            unknowns={"D": diffusivity, "beta": transfer},
        )()

    result = pinncat.solve(problem, tol=3e-2)
    assert result.status == "converged"
    values, covariance = curve_fit(compute_profile, depths, measured, [0.5, 3], 0.01, True)
    points, expected = np.c_[depths, 0 * depths + 1], compute_profile(depths, *values)
    perturbed = np.stack([compute_profile(depths, *(values + h)) for h in 1e-6 * np.eye(2)])
    jacobian = (perturbed - expected) / 1e-6
    stderr = np.sqrt(np.einsum("in,ij,jn->n", jacobian, covariance, jacobian))
    np.testing.assert_allclose(result.predict(points).ravel(), expected, atol=5e-3)
    np.testing.assert_allclose(result.band(points).ravel(), stderr, rtol=0.1)


def test_the_estimate_includes_the_quadrature_error_of_a_masked_integrand():
    def problem():
        load = pinncat.Unknown(1.0)
        return create_problem(
            ROD,
            lambda x, u: dd(u, x) + load.value,
            lambda rod: [
                create_dirichlet(rod),
                lagrange_ext.Integral(rod, lambda x, u: u * (x > 0.48) * (x < 0.5), 0.004997333),
            ],
            lambda x: x * (1 - x),
            unknowns={"load": load},
        )()

    result = solve_with_step_limit(problem, STEP_LIMIT, tol=1e-4)
    assert "in the integrand of condition 'c1'" in result.message
    assert result.error_estimate > result.errors["rel_l2"] / 3


@pytest.mark.parametrize(("width", "is_shock"), [(1e-5, True), (1e-2, False)])
def test_a_front_thinner_than_the_points_is_never_confirmed(width, is_shock):
    def compute_front(x):
        return torch.tanh(torch.as_tensor(x[:, :1] - x[:, 1:] - 0.4) / width)

    problem = create_problem(
        SLAB,
        lambda x, u: d(u, x, j=1) + d(u, x, j=0),
        lambda g: [create_dirichlet(g, compute_front, LEFT), create_initial(g, compute_front)],
        features=compute_front,
    )
    result = solve_with_step_limit(problem, STEP_LIMIT, tol=1e-3)
    assert ("a jump in the solution" in result.message) == is_shock
    assert result.status == ("time-limit" if is_shock else "converged")


def test_the_estimate_includes_a_pulse_whose_response_is_narrow_too():
    problem = create_problem(
        ROD,
        lambda x, u: d(u, x) + 2000 * (u - 1) - 1e7 * ((x > 0.4) & (x < 0.4 + 1e-7)),
        lambda rod: [create_dirichlet(rod, lambda x: 1, LEFT)],
    )
    result = solve_with_step_limit(problem, STEP_LIMIT, tol=5e-3)
    expected = 4000**-0.5  # the norm of exp(-2000 x)
    assert expected / 3 < result.error_estimate < 3 * expected


def test_the_estimate_includes_the_heat_of_a_flux_pulse_into_a_good_conductor():
    def compute_flux(x):
        return 0.05 / 300 * 1e5 * (x[:, :1] < 0.5) * (abs(x[:, 1:] - 0.3) < 5e-6)

    problem = create_problem(
        over_time(ROD, 1),
        lambda x, u: d(u, x, j=1) - 300 * dd(u, x),
        lambda g: [Neumann(g, compute_flux, everywhere), create_initial(g, lambda x: 1)],
        lambda x: 1 + 0.05 * (x[:, 1:] > 0.3),
    )
    result = solve_with_step_limit(problem, STEP_LIMIT, tol=1e-3)
    assert "in condition 'c0'" in result.message
    assert result.error_estimate > result.errors["rel_l2"] / 3


def test_a_flux_condition_holds_in_the_corner_where_it_meets_the_initial_state():
    def compute_profile(x):
        depth = np.sqrt(0.02 * x[:, 1:])
        z = x[:, :1] / (2 * depth + 1e-300)
        return erfc(z) - np.exp(-(np.minimum(z, 30) ** 2)) * erfcx(z + 10 * depth)

    problem = create_problem(
        over_time(ROD, 1),
        lambda x, u: d(u, x, j=1) - 0.02 * dd(u, x),
        lambda g: [
            Robin(g, lambda x, u: 10 * (1 - u), LEFT),
            Neumann(g, lambda x: 0, RIGHT),
            create_initial(g, lambda x: 0),
        ],
        compute_profile,
    )
    # The network alone drops the flux while t < 0.005.
    assert_solved(problem, 1e-3, seed=1, architecture="mlp")


def test_a_small_hole_is_named_and_the_estimate_is_large():
    def compute_potential(x):
        return np.log(np.linalg.norm(x, axis=1, keepdims=True)) / np.log(1e-3)

    problem = create_problem(
        DISK - dde.geometry.Disk([0, 0], 1e-3),
        laplacian,
        lambda g: [create_dirichlet(g, compute_potential)],
        compute_potential,
    )
    result = solve_with_step_limit(problem, STEP_LIMIT, tol=1e-2)
    assert "the small hole or thin slot, at x" in result.message
    assert result.error_estimate > 0.02


def estimate_error_of_zero(geometry, conditions):
    """The unresolved error of u = 0 for Laplace's equation."""
    variables = Variables(())
    data = dde.data.PDE(geometry, laplacian, conditions, 8, 8)
    problem = LeastSquaresProblem(data, None, variables)
    adapter = NetworkAdapter(lagrange_ext.Network([2, 8, 8, 1]), variables)
    start = create_random_start(problem, adapter.load_iterate(problem.domain), None)
    resample_points(problem, start, 200)  # equilibrates the blocks
    estimator = ErrorEstimator(problem, None, start)
    zero = replace(start, weights=0 * start.weights)
    return estimate_unresolved_error(problem, estimator, zero, FeatureScan(problem), 0.0)


@pytest.mark.usefixtures("float64")
def test_a_small_patch_gets_points_and_its_flux_enters_the_estimate():
    def is_patch(x, on_boundary):
        return on_boundary and x[1] == 0 and abs(x[0] - 0.4) < 5e-4

    conditions = [
        Neumann(SQUARE, lambda x: 1e3, is_patch),
        Robin(SQUARE, lambda x, u: -u, lambda x, on: on and not is_patch(x, on)),
    ]
    estimate = estimate_error_of_zero(SQUARE, conditions)
    assert re.search(r"in condition 1, at x\[0\] (=|from) 0\.(3995|4005)", estimate.description)
    expected = 0.25  # the mean on the boundary, at which a perimeter of 4 loses the unit flux
    assert estimate.errors.item() > expected


def test_the_estimate_includes_a_drift_while_a_heater_is_saturated():
    def pde(t, temperature):
        power = 180 * torch.clamp((333 - temperature) / 2, 0, 1)
        return d(temperature, t) - power + 0.9 * (temperature - 293)

    def compute_temperature(t):
        switch_time, final = -np.log(1 - 38 / 200) / 0.9, (90 * 333 + 0.9 * 293) / 90.9
        settling = final + (331 - final) * np.exp(-90.9 * np.maximum(t - switch_time, 0))
        return np.where(t < switch_time, 493 - 200 * np.exp(-0.9 * t), settling)

    problem = create_problem(
        ROD,
        pde,
        lambda interval: [create_dirichlet(interval, lambda t: 293, LEFT)],
        compute_temperature,
    )
    assert_solved(problem, 3e-5)
