"""The conformance suite: every entry of the catalogue is found and tested automatically."""

import math
from functools import partial

import numpy as np
import pytest
import torch
from scipy.optimize import brentq

import lagrange_ext
import pinncat
from file_helpers import ROOT
from pinncat.problems import KINDS
from pinncat.solver.reference_error import get_max_relative_error
from pinncat.solver.runner import run_job
from pinncat.specification.job import create_job
from pinncat.specification.loader import list_entry_names, load_entry
from pinncat.specification.parameters import inspect_parameters
from problem_helpers import solve_with_step_limit
from reference_helpers import assert_condition_holds, compute_relative_residuals

GALLERY = ROOT / "docs" / "gallery.md"
# The derivatives of a spline, or of a fit with poles, are far less accurate than its values.
RESIDUAL_TOLERANCES = {
    "allen-cahn": 1e-4,
    "kdv": 1e-4,
    "schrodinger": 1e-4,
    "cavity": 1e-4,
    "heat-long": 2e-2,  # its reference has four digits, and fronts that span a few modes
    "poisson-l": 1e-5,
    "layered-wall": 1e-4,  # a conductivity of 1000 amplifies the rounding error of the fit
}
FAST_ENTRIES = [
    "white-dwarf",
    "isothermal-sphere",
    "lane-emden-ivp",
    "lane-emden-family",
    "harmonic-oscillator",
    "hydrogen",
    "column-buckling",
    "bratu",
    "blasius",
    "elasticity",
    "lorenz",
    "carburizing-energy",
]
# These need more than one outer iteration to reach tol=1e-3.
SLOW_ENTRIES = [
    "allen-cahn",
    "blasius",
    "burgers",
    "burgers-viscosity",
    "cavity",
    "convection",
    "cylinder",
    "gray-scott",
    "heat-long",
    "heat-multiscale",
    "helmholtz",
    "kdv",
    "kuramoto-sivashinsky",
    "lane-emden-family",
    "laplace-holes",
    "neutron-star",
    "robertson",
    "schrodinger",
    "screened-poisson",
    "van-der-pol",
    "wave",
    "wave-long",
]
PIECEWISE_ENTRIES = ["carburizing-boost-diffuse", "inclusion", "layered-wall"]
FIELD_ENTRIES = ["conductivity-field-2d", "diffusivity-field", "source-field-2d"]
ENTRIES_WITHOUT_REFERENCE = ["cylinder"]
SHORT_RUN_MODE_COUNTS = {
    "circular-drum": 1,
    "l-shaped-drum": 1,
    "column-buckling": 2,
    "harmonic-oscillator": 2,
    "hydrogen": 2,
}


def generate_parameter_cases():
    """Each parameter at each end of its range; then the defaults, whose reference stays cached."""
    for name in list_entry_names():
        if name in ENTRIES_WITHOUT_REFERENCE:
            continue
        for key, parameter in inspect_parameters(load_entry(name).function).items():
            bounds = parameter.range
            yield name, {key: bounds.low}
            yield name, {key: 0.998 * bounds.high if bounds.below_high else bounds.high}
        yield name, {}


def assign_unknown(unknown, value):
    start = unknown.start
    scaled = math.log(value / start) if unknown.positive else (value - start) / abs(start)
    unknown.variable.data.fill_(scaled)
    assert unknown.value.item() == pytest.approx(value)


def expand_locally(function, x, step=1e-6):
    """A NumPy function of `x`, as a tensor with its first derivatives."""
    points, offsets = x.detach().numpy(), step * np.eye(x.shape[1])
    slopes = np.hstack([function(points + e) - function(points - e) for e in offsets]) / (2 * step)
    return torch.tensor(function(points)) + (torch.tensor(slopes) * (x - x.detach())).sum(1, True)


@pytest.mark.parametrize(("name", "params"), list(generate_parameter_cases()), ids=str)
@pytest.mark.usefixtures("float64")
def test_reference_satisfies_the_equation_and_conditions(name, params):
    base_problem, tolerance = create_job(name, params).build(), RESIDUAL_TOLERANCES.get(name, 1e-6)
    for mode in range(min(len(base_problem.reference_modes), 4) or 1):
        problem = base_problem.select_mode(mode)
        for key, value in problem.reference_unknowns.items():
            assign_unknown(problem.unknowns[key], value)
        for key, function in problem.reference_fields.items():
            problem.unknown_fields[key].value = partial(expand_locally, function)
        points = problem.geometry.random_points(30)
        if problem.scored_region:
            points = points[problem.scored_region(points)]
        # These two references are only weak solutions, and are tested against the networks.
        if name != "cavity" and (name != "schrodinger" or params.get("half_width", 0) > 10):
            assert compute_relative_residuals(problem, points, problem.pde).max() < tolerance
        for condition in problem.conditions.values():
            assert_condition_holds(problem, lagrange_ext.wrap_condition(condition), tolerance)


@pytest.mark.parametrize("name", list_entry_names())
def test_entry_has_complete_metadata(name):
    definition = load_entry(name)
    assert "Source:" in definition.description
    assert definition.kinds
    assert set(definition.kinds) <= set(KINDS)
    assert f"### {name}\n" in GALLERY.read_text(encoding="utf-8")
    assert all(p.default in p.range for p in inspect_parameters(definition.function).values())
    with lagrange_ext.use_float64():
        problem = create_job(name).build()
    assert bool(problem.aids) == ("Aid" in definition.description)
    assert (problem.reference is None) == (name in ENTRIES_WITHOUT_REFERENCE)


@pytest.mark.parametrize(
    ("name", "params", "tol"),
    [
        *[("lane-emden", {"n": n}, 1e-10) for n in range(5)],
        *[("lane-emden", {"n": n}, 1e-8) for n in (0.1, 0.5, 1.5, 4.9)],
        ("burgers", {}, 1e-6),
        ("carburizing-constant", {}, 1e-7),
        ("carburizing-variable", {}, 1e-9),
        ("helmholtz", {}, 1e-7),
        ("helmholtz", {"k": 5, "a1": 1.3, "a2": 2.5}, 1e-6),
        ("burgers-2d", {}, 1e-9),
        *[(name, {}, 1e-6) for name in FAST_ENTRIES],
        ("hydrogen", {"ell": 2}, 1e-3),
        ("cavity", {}, 1e-4),
        ("poisson-l", {}, 1e-4),
    ],
    ids=str,
)
def test_entry_converges_with_effectivity_index_within_bounds(name, params, tol):
    result = pinncat.solve(name, params, tol=tol)
    assert result.status == "converged"
    for mode in result.modes or [result]:
        error, estimate = get_max_relative_error(mode.errors), mode.error_estimate
        assert error <= 2 * tol
        assert error / 3 <= estimate <= 3 * error or max(error, estimate) < 1e-11


def assert_save_and_load_preserve_predictions(result):
    points = result.problem.geometry.random_points(7)
    loaded = pinncat.load(result.save("run"))
    np.testing.assert_array_equal(loaded.predict(points), result.predict(points))


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in list_entry_names()
        if name not in SLOW_ENTRIES + PIECEWISE_ENTRIES + FIELD_ENTRIES
    ],
)
@pytest.mark.filterwarnings("error::UserWarning")
def test_short_run_meets_a_loose_tolerance_and_can_be_reloaded(name):
    result = solve_with_step_limit(name, 50, tol=1e-3, modes=SHORT_RUN_MODE_COUNTS.get(name))
    assert result.status == "converged"
    for mode in result.modes or [result]:
        assert get_max_relative_error(mode.errors) <= 2e-3
    assert_save_and_load_preserve_predictions(result)


@pytest.mark.parametrize("name", PIECEWISE_ENTRIES)
@pytest.mark.filterwarnings("error::UserWarning")
def test_entry_with_interfaces_converges_in_its_derived_quantities_too(name):
    result = pinncat.solve(name)
    assert result.status == "converged"
    assert result.errors["rel_l2"] <= 1e-6
    assert result.interfaces
    reference = result.problem.reference
    if name == "layered-wall":
        expected = {
            "heat_flux": 25 / (1 / 7.7 + 0.015 / 0.5 + 0.2 / 0.7 + 0.1 / 0.04 + 0.01 + 0.04)
        }
    elif name == "inclusion":
        expected = {"heat_flow": 2 + 9 / 11 * 0.16}
    else:
        expected = {
            "case_depth": brentq(lambda x: reference(np.array([[x, 21_600]])).item() - 0.4, 0, 3),
            "surface_flux": 1.5e-4 * (0.8 - reference(np.array([[0, 21_600]])).item()),
        }
    assert result.derived == pytest.approx(expected, rel=1e-6, abs=0)
    assert_save_and_load_preserve_predictions(result)


@pytest.mark.parametrize(
    ("name", "params", "max_error"),
    [
        ("diffusivity-field", {}, 1e-3),
        ("diffusivity-field", {"noise": 0.01}, 0.03),
        ("source-field-2d", {}, 0.2),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("error::UserWarning")
def test_entry_recovers_its_field_within_the_band(name, params, max_error):
    result = pinncat.solve(name, params)
    assert result.status == "converged"
    ((key, field),) = result.unknown_fields.items()
    points = np.random.default_rng(0).random((500, len(field.coords)))
    errors = field.predict(points) - result.problem.reference_fields[key](points)
    assert result.errors[key] < max_error
    assert np.mean(np.abs(errors) < 1.96 * field.band(points)) > 0.85


@pytest.mark.parametrize("name", SLOW_ENTRIES)
@pytest.mark.filterwarnings("error::UserWarning")
def test_unfinished_run_does_not_underestimate_its_error_and_can_be_reloaded(name):
    result = solve_with_step_limit(name, 12, tol=1e-3)
    assert result.status == "time-limit"
    if name not in ENTRIES_WITHOUT_REFERENCE:
        error = min(get_max_relative_error(result.errors), 3)  # an estimate above 1 claims no digit
        assert error <= 3 * result.error_estimate
    assert_save_and_load_preserve_predictions(result)


def solve_hydrogen_ground_state(seed):
    """The result, and whether the best iterate was ever nearer to another eigenvalue."""
    eigenvalues = []

    def record_eigenvalue(record, get_best):
        if record.error_estimate is not None:
            problem, _ = get_best()
            eigenvalues.append(problem.unknowns["E"].value.item())

    result = run_job(
        create_job("hydrogen", modes=1, tol=1e-3, seed=seed, architecture="mlp"), record_eigenvalue
    )
    return result, max(eigenvalues) > (-1 / 2 - 1 / 8) / 2


@pytest.mark.parametrize("seed", range(2))
def test_training_stays_on_the_requested_mode(seed):
    result, has_left_mode = solve_hydrogen_ground_state(seed)
    assert not has_left_mode
    assert result.status == "converged"
    assert result.unknowns["E"].value == pytest.approx(-0.5, rel=2e-3)


def test_run_that_leaves_the_requested_mode_restarts():
    result, has_left_mode = solve_hydrogen_ground_state(seed=2)
    assert has_left_mode
    assert result.status == "converged"
    assert result.errors["E"] < 2e-3


def test_lane_emden_mass_and_density_contrast(star):
    assert star.derived["mass"] == pytest.approx(2.0182359509662284, rel=1e-9)
    assert star.derived["density_contrast"] == pytest.approx(54.1825, rel=1e-6)
