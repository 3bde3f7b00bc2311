"""Fits of unknown fields."""

import deepxde as dde
import numpy as np
import pytest
import torch

import pinncat
from fits import create_forced_decay, sample_forced_decay
from pinncat import InputError, Unknown, UnknownField
from pinncat.shorthand import at, everywhere, over_time
from problem_helpers import compute_sine, create_dirichlet, create_initial
from user_problems import PI, Interval, build_problem, d, dd

LINE = np.linspace(0, 1, 101)[:, None]


def assert_recovers(result, name, expected, max_error, points=LINE):
    assert result.status == "converged", result.message
    field = result.unknown_fields[name]
    errors, band = np.abs(field.predict(points) - expected), field.band(points)
    assert np.sqrt(np.mean(errors**2)) < max_error
    assert np.mean(errors < 1.96 * band) > 0.8
    assert band.mean() < 3 * max_error


def test_a_linear_fit_matches_gaussian_process_regression():
    """On a dense grid, with the Matérn covariance in closed form."""
    data, length, stddev = sample_forced_decay(), 0.15, 0.8
    result = pinncat.solve(
        create_forced_decay(correlation_length=length, prior_stddev=stddev), observations=data
    )
    grid = (np.arange(1500) + 0.5) / 1500
    lags = data["t"][:, None] - grid
    operator = (lags > 0) * np.exp(-data["rate"][:, None] * lags) / len(grid)
    distances = np.sqrt(5) * np.abs(grid[:, None] - grid) / length
    prior = stddev**2 * (1 + distances + distances**2 / 3) * np.exp(-distances)
    noise = data["sigma"] ** 2 * np.eye(len(operator))
    gain = np.linalg.solve(operator @ prior @ operator.T + noise, operator @ prior).T
    band = np.sqrt((prior - gain @ operator @ prior).diagonal())
    field = result.unknown_fields["source"]
    np.testing.assert_allclose(field.band(grid)[:, 0], band, rtol=0.05)
    assert (np.abs(field.predict(grid)[:, 0] - gain @ data["y"]) < 0.2 * band).all()
    assert result.degrees_of_freedom == pytest.approx(30 - np.trace(operator @ gain), abs=0.2)


def test_the_band_widens_where_there_are_no_data():
    data = sample_forced_decay(end=0.6)
    del data["sigma"]
    result = pinncat.solve(create_forced_decay(), observations=data)
    assert_recovers(result, "source", np.cos(3 * LINE[:60]), 0.03, LINE[:60])
    inside, outside = result.unknown_fields["source"].band([0.3, 0.95])
    assert outside > 10 * inside
    assert result.band([0.95]) > 10 * result.band([0.3])


def test_a_network_fits_a_field():
    data = sample_forced_decay(rates=(1,))
    result = pinncat.solve(create_forced_decay(), observations=data, architecture="mlp", tol=1e-4)
    assert_recovers(result, "source", np.cos(3 * LINE), 0.05)


def test_an_initial_state_with_a_large_mean():
    def create_slab():
        slab, state = over_time(Interval(0, 1), 1), UnknownField("x", start=0)
        conditions = {
            "ends": dde.icbc.NeumannBC(slab, lambda x: 0, everywhere),
            "start": create_initial(slab, state.value),
        }
        pde = lambda x, u: d(u, x, j=1) - 0.02 * dd(u, x)  # noqa: E731
        return build_problem("x t", "u", slab, pde, conditions, unknown_fields={"state": state})

    generator = np.random.default_rng(0)
    x, t = generator.uniform([0, 0.2], 1, (60, 2)).T
    values = generator.normal(300 + np.cos(3 * PI * x) * np.exp(-0.18 * PI**2 * t), 0.02)
    result = pinncat.solve(create_slab, observations={"x": x, "t": t, "u": values, "sigma": 0.02})
    assert_recovers(result, "state", 300 + np.cos(3 * PI * LINE), 0.1)


def test_a_source_in_time_beside_a_constant():
    def create_slab():
        slab, k, power = (
            over_time(Interval(0, 1), 1),
            Unknown(0.3, prior=(0.2, 0.002)),
            UnknownField("t", 0),
        )
        return build_problem(
            "x t",
            "u",
            slab,
            lambda x, u: (
                d(u, x, j=1) - k.value * dd(u, x) - power.value(x) * torch.sin(PI * x[:, :1])
            ),
            {"ends": create_dirichlet(slab), "start": create_initial(slab, compute_sine)},
            unknowns={"k": k},
            unknown_fields={"power": power},
            derived={"peak": lambda result: result.unknown_fields["power"].predict([0.5]).item()},
        )

    times = np.linspace(0.025, 1, 40)
    values = np.random.default_rng(0).normal(np.cos(4 * times), 0.005)
    result = pinncat.solve(
        create_slab, observations={"x": 0.5, "t": times, "u": values, "sigma": 0.005}
    )
    assert_recovers(result, "power", 0.2 * PI**2 * np.cos(4 * LINE) - 4 * np.sin(4 * LINE), 0.1)
    assert result.unknowns["k"].stderr == pytest.approx(0.002, rel=0.05)
    band = result.unknown_fields["power"].band([0.5]).item()
    assert result.derived_stderr["peak"] == pytest.approx(band, rel=1e-6)


def test_a_field_in_a_periodic_coordinate_is_periodic():
    def create_ring():
        ring, source = Interval(0, 1), UnknownField("x", 0)
        pde = lambda x, u: u - 0.01 * dd(u, x) - source.value(x)  # noqa: E731
        return build_problem("x", "u", ring, pde, {}, periodic="x", unknown_fields={"f": source})

    x = np.linspace(0.1, 0.9, 25)
    values = np.random.default_rng(0).normal(np.sin(2 * PI * x + 1), 0.01)
    result = pinncat.solve(create_ring, observations={"x": x, "u": values, "sigma": 0.01})
    assert_recovers(result, "f", (1 + 0.04 * PI**2) * np.sin(2 * PI * LINE + 1), 0.1)
    assert np.ptp(result.unknown_fields["f"].predict([0, 1])) < 1e-12


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"coords": "x"}, "source: coords must name one to three of t"),
        ({"positive": True}, "source: start must be a finite number above 0"),
        ({"correlation_length": (1, 2)}, "source: correlation_length must be"),
        ({"prior_stddev": -1}, "source: prior_stddev must be"),
    ],
)
def test_an_invalid_field_is_named(options, message):
    with pytest.raises(InputError, match=message):
        pinncat.solve(create_forced_decay(**options), observations=sample_forced_decay())


def test_a_field_needs_observations():
    with pytest.raises(InputError, match=r"source is a field .* needs observations"):
        pinncat.solve(create_forced_decay())


def test_a_field_that_the_problem_does_not_list_is_rejected():
    def create_rod():
        rod, source = Interval(0, 1), UnknownField("x", 0)
        conditions = {"end": create_dirichlet(rod, where=at(0))}
        return build_problem("x", "u", rod, lambda x, u: d(u, x) - source.value(x), conditions)

    with pytest.raises(InputError, match="List it in unknown_fields"):
        pinncat.solve(create_rod)


def test_a_weak_signal_is_not_taken_for_noise():
    def create_rod():
        rod, source = Interval(0, 1), UnknownField("x", 0)
        pde = lambda x, u: dd(u, x) + source.value(x)  # noqa: E731
        conditions = {"ends": create_dirichlet(rod)}
        return build_problem("x", "u", rod, pde, conditions, unknown_fields={"f": source})

    x = np.linspace(0.02, 0.98, 40)
    values = np.random.default_rng(0).normal(np.sin(3 * PI * x), 0.01) / (3 * PI) ** 2
    result = pinncat.solve(create_rod, observations={"x": x, "u": values})
    assert_recovers(result, "f", np.sin(3 * PI * LINE), 0.1)
