import math

import numpy as np
import pytest
import torch
from scipy.optimize import brentq

import pinncat
from pinncat.shorthand import at
from problem_helpers import ROD, create_dirichlet
from user_problems import Interval, build_problem, dd

ARCHITECTURES = ["mlp", "piecewise"]


def bratu(strength=3.0, height=0.0):
    """A guess of this `height` selects the upper branch."""
    guess = (lambda x: 4 * height * x * (1 - x)) if height else None
    conditions = {"ends": create_dirichlet(ROD)}
    return build_problem(
        "x", "u", ROD, lambda x, u: dd(u, x) + strength * torch.exp(u), conditions, guess=guess
    )


def compute_upper_peak(strength):
    angle = brentq(lambda a: a - math.sqrt(2 * strength) * math.cosh(a / 4), 4.8, 40)
    return 2 * math.log(math.cosh(angle / 4))


def heated_rod(position=0.3, length=1.0, has_end=True):
    """A narrow source of unit strength."""
    rod = Interval(0, length)

    def pde(x, u):
        return dd(u, x) + torch.exp(-(((x - position) / 1e-4) ** 2)) / (1e-4 * math.pi**0.5)

    def reference(x):
        return np.minimum(x * (length - position), position * (length - x)) / length

    conditions = {"ends": create_dirichlet(rod, **{} if has_end else {"where": at(0)})}
    return build_problem("x", "u", rod, pde, conditions, reference)


@pytest.mark.parametrize(
    ("name", "architecture", "before", "after"),
    [
        ("lane-emden", "mlp", {"n": 3}, {"n": 3.2}),
        ("carburizing-constant", "mlp", {"temperature": 1123}, {"temperature": 1133}),
        ("blasius", "piecewise", {"length": 15}, {"length": 17}),
        ("inclusion", "piecewise", {"radius": 0.4}, {"radius": 0.42}),
        ("wave", "piecewise", {"c": 2}, {"c": 2.05}),
        ("lorenz", "piecewise", {"rho": 15}, {"rho": 15.5}),
    ],
)
def test_a_start_at_a_neighboring_parameter_is_used(name, architecture, before, after):
    start = pinncat.solve(name, before, architecture=architecture, tol=1e-5)
    result = pinncat.solve(name, after, architecture=architecture, tol=1e-5, start=start)
    assert result.status == "converged"
    assert result.errors["rel_l2"] < 2e-5
    assert result.errors["rel_l2"] < max(3 * result.error_estimate, 1e-9)
    assert not any("began anew" in note for note in result.notes)
    if architecture == "mlp":
        assert result.history[-1].step <= start.history[-1].step / 2
    elif name != "wave":
        assert len(result.history) == 2


@pytest.mark.parametrize("first", ARCHITECTURES)
@pytest.mark.parametrize("second", ARCHITECTURES)
def test_a_start_keeps_its_branch_in_either_architecture(first, second):
    upper = pinncat.solve(bratu, {"height": 2}, architecture=first, tol=1e-4)
    result = pinncat.solve(bratu, {"strength": 2.7}, architecture=second, tol=1e-8, start=upper)
    assert (result.status, result.architecture) == ("converged", second)
    assert result.predict([0.5]).item() == pytest.approx(compute_upper_peak(2.7), rel=1e-7)


def test_a_directory_is_a_start_for_a_smaller_tol(cli, saved_run):
    outcome = cli("run", "lane-emden", "--start", saved_run, "--tol", 1e-12, "--out", "run")
    assert outcome.exit_code == 0
    result = pinncat.load("run")
    assert result.errors["r"] < 2e-12
    assert result.history[0].loss < 1e-10


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_poor_start_gives_the_result_of_a_cold_one(architecture):
    conditions = {"ends": create_dirichlet(ROD, lambda x: x)}

    def ripple():
        return build_problem(
            "x", "u", ROD, lambda x, u: dd(u, x) + 2e3 * torch.sin(2 * math.pi * x), conditions
        )

    start = pinncat.solve(ripple, architecture=architecture, tol=1e-3)
    cold = pinncat.solve(bratu, architecture=architecture)
    result = pinncat.solve(bratu, architecture=architecture, start=start)
    assert result.status == "converged"
    assert result.predict([0.5]) == cold.predict([0.5])
    assert "began anew" in result.notes[-1]


def test_a_start_does_not_hide_a_feature_or_a_missing_condition():
    start = pinncat.solve(heated_rod)
    moved = pinncat.solve(heated_rod, {"position": 0.31, "length": 1.1}, start=start)
    assert moved.status == "converged"
    assert moved.errors["rel_l2"] < 1e-5
    assert pinncat.solve(heated_rod, {"has_end": False}, start=start).status == "undetermined"


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_start_on_another_mode_does_not_replace_the_requested_one(architecture):
    settings = {"architecture": architecture, "tol": 1e-4}
    second = pinncat.solve("column-buckling", modes=2, **settings).modes[1]
    result = pinncat.solve("column-buckling", modes=1, start=second, **settings)
    assert result.unknowns["P"].value == pytest.approx(20.19073, rel=1e-3)


def test_an_unsuitable_start_is_refused(star):
    for start, message in [(star, "the coords z"), ("absent", "no directory"), (3, "not a int")]:
        with pytest.raises(pinncat.InputError, match=message):
            pinncat.solve("burgers", start=start)
