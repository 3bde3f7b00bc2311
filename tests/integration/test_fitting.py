"""Fits of constants, against classical fits of closed forms."""

import deepxde as dde
import numpy as np
import pytest
import torch

import lagrange_ext
import pinncat
from fit_helpers import assert_estimates_match, create_kinetics_residual, fit_classically
from fits import (
    SIGMA,
    TRUE_CONSTANTS,
    compute_concentration,
    compute_rate,
    create_kinetics,
    sample_kinetics,
)
from pinncat import InputError, Unknown
from pinncat.shorthand import at, over_time, vanishing_and_normalised
from problem_helpers import compute_sine, create_dirichlet, create_initial, solve_with_step_limit
from user_problems import PI, Interval, Time, build_problem, d, dd

DATA = sample_kinetics()
RESIDUAL = create_kinetics_residual(DATA)
VALUES, COVARIANCE, CHI_SQUARE = fit_classically(RESIDUAL, TRUE_CONSTANTS)


def compute_stderr(function):
    """That of a function of the classical fit's constants."""
    steps = 1e-6 * np.diag(VALUES)
    gradient = [(function(VALUES + s) - function(VALUES - s)) / (2 * s.sum()) for s in steps]
    return np.sqrt(gradient @ COVARIANCE @ gradient)


@pytest.mark.parametrize("architecture", ["piecewise", "mlp"])
def test_experiments_share_their_unknowns(architecture):
    result = pinncat.solve(create_kinetics(), observations=DATA, architecture=architecture)
    assert_estimates_match(result, VALUES, COVARIANCE)
    assert (result.chi_square, result.degrees_of_freedom) == (pytest.approx(CHI_SQUARE, 1e-4), 22)
    correlation = COVARIANCE[0, 1] / np.sqrt(COVARIANCE.diagonal().prod())
    np.testing.assert_allclose(result.correlations, [[1, correlation], [correlation, 1]], atol=1e-4)
    assert [experiment.params["T"] for experiment in result.experiments] == [320, 300, 340]
    assert sum(e.chi_square for e in result.experiments) == pytest.approx(result.chi_square)
    for experiment in (result, *result.experiments):
        temperature = experiment.params["T"]
        expected = compute_concentration(VALUES, temperature, 5)
        stderr = compute_stderr(lambda values, T=temperature: compute_concentration(values, T, 5))
        assert experiment.derived["remainder"] == pytest.approx(expected, rel=2e-6)
        assert experiment.derived_stderr["remainder"] == pytest.approx(stderr, rel=1e-3)
        assert experiment.band([5.0]).item() == pytest.approx(stderr, rel=1e-3)


def test_a_parameter_that_the_caller_sets_gives_a_prediction():
    result = pinncat.solve(create_kinetics(), {"T": 330}, observations=DATA)
    assert len(result.experiments) == 3
    assert "--set T=330" in result.command
    assert result.predict([5.0]).item() == pytest.approx(
        compute_concentration(VALUES, 330, 5), 2e-6
    )
    stderr = compute_stderr(lambda v: compute_rate(v, 330) * compute_concentration(v, 330, 5) ** 2)
    assert result.band([5.0], result.problem.observables["rate"]).item() == pytest.approx(
        stderr, 1e-3
    )


def test_without_deviations_the_noise_is_estimated_from_all_experiments():
    result = pinncat.solve(create_kinetics(), observations={k: DATA[k] for k in ("t", "T", "a")})
    assert_estimates_match(result, VALUES, COVARIANCE * CHI_SQUARE / 22)
    assert (result.chi_square, result.degrees_of_freedom) == (None, None)


def test_a_prior_acts_as_one_more_observation():
    result = pinncat.solve(
        create_kinetics(energy={"positive": True, "prior": (4.8e4, 700)}), observations=DATA
    )
    expected = fit_classically(lambda v: np.append(RESIDUAL(v), (v[1] - 4.8e4) / 700), VALUES)
    assert_estimates_match(result, *expected[:2])
    assert 22 < result.degrees_of_freedom < 23


@pytest.mark.parametrize(
    ("energy", "side"),
    [({"upper": 4.8e4, "positive": True}, "upper"), ({"start": 6e4, "lower": 5.2e4}, "lower")],
)
def test_an_unknown_that_ends_on_a_bound_is_reported(energy, side):
    result = pinncat.solve(create_kinetics(energy=energy), observations=DATA)
    assert_estimates_match(
        result, *fit_classically(lambda k: RESIDUAL([*k, energy[side]]), [0.3])[:2]
    )
    estimate = result.unknowns["E"]
    assert (estimate.value, estimate.stderr, estimate.bound) == (energy[side], None, side)
    assert f"at its {side} bound" in repr(result)
    assert result.degrees_of_freedom == 23


def test_a_start_on_a_bound_leaves_it():
    result = pinncat.solve(
        create_kinetics(k={"upper": 0.5}, energy={"lower": 3e4}), observations=DATA
    )
    assert_estimates_match(result, VALUES, COVARIANCE)


def test_a_bound_on_an_unknown_that_conditions_determine_is_checked():
    def create_string(upper: float):
        rod, eigenvalue = Interval(0, 1), Unknown(8.0, upper=upper)
        conditions = vanishing_and_normalised(rod)
        pde = lambda x, u: dd(u, x) + eigenvalue.value * u  # noqa: E731
        return build_problem("x", "u", rod, pde, conditions, unknowns={"e": eigenvalue})

    assert pinncat.solve(create_string, {"upper": 10}).status == "converged"
    result = pinncat.solve(create_string, {"upper": 9})
    assert result.status == "stalled"
    assert "e = 9.8696, outside its bounds" in result.message


def test_observables_are_fitted_beside_outputs():
    def compute_slope(constants):
        return (
            -compute_rate(constants, DATA["T"])
            * compute_concentration(constants, DATA["T"], DATA["t"]) ** 2
        )

    slopes = np.random.default_rng(1).normal(compute_slope(TRUE_CONSTANTS), 0.002)
    data = {k: DATA[k] for k in ("t", "T", "a")} | {
        "sigma_a": SIGMA,
        "slope": slopes,
        "sigma_slope": 0.002,
    }
    result = pinncat.solve(create_kinetics(), observations=data)
    expected = fit_classically(
        lambda v: np.append(RESIDUAL(v), (compute_slope(v) - slopes) / 0.002), VALUES
    )
    assert_estimates_match(result, *expected[:2])
    assert result.chi_square == pytest.approx(expected[2], rel=1e-4)


@pytest.mark.parametrize("architecture", ["piecewise", "mlp"])
def test_a_flux_in_a_point_set_gets_standard_errors(architecture):
    """A network could meet the last value by a spike in the corner."""
    times = np.linspace(0.05, 1, 20)
    fluxes = np.random.default_rng(0).normal(PI * np.exp(-0.2 * PI**2 * times), 0.025)

    def create_slab():
        slab, k = over_time(Interval(0, 1), 1), Unknown(0.3)
        points = np.column_stack([0 * times, times])
        conditions = {
            "ends": create_dirichlet(slab),
            "start": create_initial(slab, compute_sine),
            "flux": dde.icbc.PointSetOperatorBC(
                points, fluxes[:, None], lambda x, u, _: d(u, x, j=0)
            ),
        }
        pde = lambda x, u: d(u, x, j=1) - k.value * dd(u, x)  # noqa: E731
        return build_problem("x t", "u", slab, pde, conditions, unknowns={"k": k})

    result = pinncat.solve(create_slab, architecture=architecture)
    values, covariance, squares = fit_classically(
        lambda k: PI * np.exp(-k * PI**2 * times) - fluxes, [0.2]
    )
    assert_estimates_match(result, values, covariance * squares / 19)
    assert len(result.plot_fit().axes) == 1


def test_experiments_may_have_unknowns_of_their_own_or_ignore_a_shared_one():
    def create_decay(dose: int):
        span, rate, gain, start = Time(0, 1), Unknown(1.0), Unknown(1.0), Unknown(1.0)
        pde = lambda t, y: d(y, t) + (rate.value + dose * gain.value) * y  # noqa: E731
        unknowns = {"rate": rate, "gain": gain, f"start {dose}": start}
        conditions = {"start": create_initial(span, lambda t: start.value)}
        return build_problem("t", "y", span, pde, conditions, unknowns=unknowns)

    def compute_decay(v):
        return np.array(v[2:])[doses] * np.exp(-(v[0] + doses * v[1]) * times)

    times, doses = np.tile(np.linspace(0.1, 1, 8), 2), np.repeat([0, 1], 8)
    values = np.random.default_rng(0).normal(compute_decay([2, 1.5, 1, 3]), SIGMA)
    data = {"t": times, "dose": doses, "y": values, "sigma": SIGMA}
    result = pinncat.solve(create_decay, observations=data)
    assert_estimates_match(
        result, *fit_classically(lambda v: (compute_decay(v) - values) / SIGMA, np.ones(4))[:2]
    )
    assert list(result.experiments[1].unknowns) == ["rate", "gain", "start 1"]


def test_observations_may_replace_an_initial_condition_in_each_experiment():
    def create_decay(speed=1.0):
        rate = Unknown(1.0)
        pde = lambda t, y: d(y, t) + speed * rate.value * y  # noqa: E731
        return build_problem("t", "y", Time(0, 1), pde, {}, unknowns={"rate": rate})

    def compute_decay(v):
        return np.array(v)[speeds] * np.exp(-speeds * v[0] * times)

    times, speeds = np.tile(np.linspace(0, 1, 10), 2), np.repeat([1, 2], 10)
    values = np.random.default_rng(0).normal(compute_decay([2, 1, 2]), SIGMA)
    result = pinncat.solve(
        create_decay, observations={"t": times, "speed": speeds, "y": values, "sigma": SIGMA}
    )
    expected, covariance, _ = fit_classically(
        lambda v: (compute_decay(v) - values) / SIGMA, np.ones(3)
    )
    assert_estimates_match(result, expected[:1], covariance[:1, :1])


@pytest.mark.parametrize("factors", [(10, 10), (0.1, 0.1), (10, 0.1), (0.1, 10)], ids=str)
def test_starts_that_are_a_factor_of_ten_off_reach_the_best_fit(factors):
    k, energy = ({"start": value} for value in np.multiply(factors, TRUE_CONSTANTS))
    assert_estimates_match(
        pinncat.solve(create_kinetics(k, energy), observations=DATA), VALUES, COVARIANCE
    )


def create_wave(start: float, upper: float | None = None):
    """y = sin ωt, whose misfit has a minimum for each period."""
    span, frequency = Time(0, 10), Unknown(start, upper=upper)
    pde = lambda t, y: d(y, t) - frequency.value * torch.cos(frequency.value * t)  # noqa: E731
    conditions = {"start": create_initial(span, lambda t: 0)}
    return build_problem("t", "y", span, pde, conditions, unknowns={"frequency": frequency})


def sample_wave():
    times = np.sort(np.random.default_rng(0).uniform(0, 10, 40))
    return {
        "t": times,
        "y": np.random.default_rng(1).normal(np.sin(2 * times), 0.05),
        "sigma": 0.05,
    }


@pytest.mark.parametrize("start", [0.2, 5])
def test_a_local_minimum_is_left_by_other_starts(start):
    result = pinncat.solve(create_wave, {"start": start}, observations=sample_wave())
    assert result.status == "converged"
    assert result.unknowns["frequency"].value == pytest.approx(2, abs=0.01)


def test_a_fit_that_cannot_reach_the_data_ends_as_misfit():
    result = pinncat.solve(create_wave, {"start": 0.2, "upper": 1}, observations=sample_wave())
    assert result.status == "misfit"
    assert result.unknowns["frequency"].value <= 1
    assert result.unknowns["frequency"].stderr is None


def test_unknowns_that_all_experiments_leave_free_are_named():
    data = sample_kinetics(temperatures=(330,))
    result = pinncat.solve(create_kinetics(), observations=data)
    assert result.status == "undetermined"
    assert "do not determine k and E" in result.message


def test_a_fit_that_is_cut_short_keeps_every_experiment():
    result = solve_with_step_limit(
        create_kinetics(), 7, architecture="piecewise", observations=DATA
    )
    assert (result.status, result.error_estimate) == ("time-limit", None)
    constants = [estimate.value for estimate in result.unknowns.values()]
    assert constants != [0.5, 3e4]
    for experiment in pinncat.load(result.save("run")).experiments:
        expected = compute_concentration(constants, experiment.params["T"], 5)
        assert experiment.predict([5.0]).item() == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("energy", "message"),
    [
        ({"upper": 1e4}, "unknown E starts at 30000, outside its bounds"),
        ({"lower": 5e4, "upper": 1e4}, "unknown E needs numbers with lower < upper"),
        ({"prior": (1, 0)}, "prior of the unknown E"),
        ({"prior": 3}, "prior of the unknown E"),
    ],
)
def test_an_invalid_unknown_is_named(energy, message):
    with pytest.raises(InputError, match=message):
        pinncat.solve(create_kinetics(energy=energy), observations=DATA)


def test_a_prior_needs_observations():
    with pytest.raises(InputError, match=r"unknown k .* prior, so it needs observations"):
        pinncat.solve(create_kinetics(k={"prior": (1, 1)}))


def test_a_shared_unknown_must_be_the_same_in_each_experiment():
    def create_problem(T=300.0):
        return create_kinetics(k={"start": T / 1000})(T)

    with pytest.raises(InputError, match="unknown k is shared, but for T = 300"):
        pinncat.solve(create_problem, observations=DATA)


@pytest.mark.usefixtures("float64")
def test_train_takes_a_bound():
    span, rate, times = Time(0, 1), Unknown(1.0, upper=1.9), np.linspace(0.1, 1, 9)
    conditions = [
        create_dirichlet(span, lambda t: 1, at(0)),
        lagrange_ext.Observations(times, np.exp(-2 * times), sigma=0.1),
    ]
    data = dde.data.PDE(span, lambda t, y: d(y, t) + rate.value * y, conditions, 8, 2)
    model = dde.Model(data, lagrange_ext.PiecewiseLagrange())
    outcome = lagrange_ext.train(model, {"rate": rate})
    assert (outcome.status, outcome.fit.active_bounds) == ("converged", {"rate": "upper"})
    assert model.predict([[1.0]]).item() == pytest.approx(np.exp(-1.9), rel=1e-6)


def fit_supply(supply, shape=lambda t, supply: supply, **options):
    """y' = -y + supply, without noise. `options` are arguments of `Unknown`."""

    def create_tank():
        span, rate, unknown = Time(0, 3), Unknown(2.0), Unknown(**options)
        pde = lambda t, y: d(y, t) + rate.value * y - shape(t, unknown.value)  # noqa: E731
        conditions = {"start": create_initial(span, lambda t: 1)}
        return build_problem(
            "t", "y", span, pde, conditions, unknowns={"rate": rate, "supply": unknown}
        )

    times = np.linspace(0.2, 3, 15)
    data = {"t": times, "y": supply + (1 - supply) * np.exp(-times), "sigma": SIGMA}
    return pinncat.solve(create_tank, observations=data)


def test_a_positive_unknown_that_vanishes_is_on_its_bound():
    result = fit_supply(-0.01, start=0.1, positive=True)
    assert result.status == "converged"
    assert (result.unknowns["supply"].value, result.unknowns["supply"].bound) == (0, "lower")
    assert result.unknowns["rate"].stderr > 0


def test_a_start_just_inside_a_bound_at_zero_is_left():
    result = fit_supply(0.2, start=1e-9, lower=0)
    assert result.status == "converged"
    assert result.unknowns["supply"].value == pytest.approx(0.2, rel=1e-6)


def test_a_jump_that_moves_with_an_unknown_is_rejected():
    with pytest.raises(InputError, match="jump that moves with the unknown supply"):
        fit_supply(0.2, lambda t, duration: (t < duration) / duration, start=1.0)
    assert fit_supply(0.2, lambda t, supply: supply * (t < 3.5), start=1.0).status == "converged"
