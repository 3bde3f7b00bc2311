"""The fallback of `architecture="auto"`, with scripted ends of the training."""

import math

import deepxde as dde
import pytest

import lagrange_ext
import pinncat
from lagrange_ext import HistoryRecord, Status
from pinncat.shorthand import laplacian
from pinncat.solver.runner import run_job
from pinncat.specification.job import create_job
from problem_helpers import LEFT, ROD, create_dirichlet, create_problem
from user_problems import dd

SECONDS = 10.0  # of each scripted training
PARABOLA = create_problem(ROD, lambda x, u: dd(u, x) + 2, lambda rod: [create_dirichlet(rod)])


@pytest.fixture
def script_training(monkeypatch):
    """A function that takes each training's status and estimate, or its exception.

    It returns a list that receives each training's data and time limit.
    """
    calls = []

    def set_outcomes(*outcomes):
        def train(tasks, time_limit, monitor, **_):
            outcome = outcomes[len(calls)]
            calls.append((tasks[0].model.data, time_limit))
            if isinstance(outcome, BaseException):
                raise outcome
            status, estimate = outcome
            monitor(record := HistoryRecord(5, SECONDS, 1.0, estimate), lambda: None)
            message = f"Message {len(calls)}."
            return lagrange_ext.TrainingResult(Status(status), message, estimate, [record], SECONDS)

        monkeypatch.setattr(lagrange_ext, "train_experiments", train)
        return calls

    return set_outcomes


@pytest.mark.parametrize("status", ["stalled", "trivial", "misfit", "undetermined"])
def test_a_failure_starts_the_other_architecture_with_the_remaining_time(script_training, status):
    calls, records = script_training((status, 0.1), ("converged", 1e-7)), []
    result = run_job(create_job(PARABOLA, time_limit=25), lambda record, _: records.append(record))
    assert (result.architecture, result.status, result.seconds) == ("mlp", "converged", 20)
    assert [time_limit for _, time_limit in calls] == [25, 15]
    assert calls[0][0].bcs[0] is not calls[1][0].bcs[0]
    assert result.history == records == [(5, 10, 1, 0.1), (10, 20, 1, 1e-7)]
    assert f"piecewise was tried first, and ended {status}" in result.notes[-1]
    assert (result.settings["time_limit"], result.settings["architecture"]) == (25, "mlp")
    assert "--architecture" not in result.command


def test_the_first_diagnosis_is_kept_unless_the_fallback_is_better(script_training):
    script_training(("stalled", 0.1), ("time-limit", 0.09))
    result = pinncat.solve(PARABOLA)
    assert (result.architecture, result.message, result.seconds) == ("piecewise", "Message 1.", 20)
    assert result.history[-1] == (10, 20, 1, result.error_estimate)
    assert "mlp was tried next, and ended time-limit" in result.notes[-1]


@pytest.mark.parametrize(
    ("status", "settings"),
    [
        ("converged", {}),
        ("time-limit", {}),
        ("interrupted", {}),
        ("stalled", {"architecture": "piecewise"}),
        ("stalled", {"time_limit": SECONDS}),
    ],
)
def test_there_is_no_fallback(script_training, status, settings):
    script_training((status, 0.1))
    result = pinncat.solve(PARABOLA, **settings)
    assert (result.architecture, result.status, result.notes) == ("piecewise", status, [])


def test_a_missing_condition_starts_no_fallback():
    problem = create_problem(
        ROD, lambda x, u: dd(u, x) + 2, lambda rod: [create_dirichlet(rod, where=LEFT)]
    )
    result = pinncat.solve(problem)
    assert (result.architecture, result.status, result.notes) == ("piecewise", "undetermined", [])


@pytest.mark.parametrize(
    ("outcome", "expected_status"),
    [
        (("interrupted", 0.5), "interrupted"),
        (KeyboardInterrupt(), "interrupted"),
        (lagrange_ext.ProblemError("No start."), "stalled"),
    ],
)
def test_an_aborted_fallback_keeps_the_first_solution(script_training, outcome, expected_status):
    script_training(("stalled", 0.1), outcome)
    result = pinncat.solve(PARABOLA)
    assert (result.architecture, result.status) == ("piecewise", expected_status)
    assert "Message 1." in " ".join([result.message, *result.notes])


def test_all_modes_come_from_one_architecture(script_training):
    converged = "converged", 1e-7
    calls = script_training(converged, ("stalled", 0.1), converged, converged)
    result = pinncat.solve(PARABOLA, modes=2, time_limit=100)
    assert [mode.architecture for mode in result.modes] == ["mlp", "mlp"]
    assert (result.status, result.seconds) == ("converged", 40)
    assert [time_limit for _, time_limit in calls] == [100, 90, 80, 70]


@pytest.mark.parametrize(("architecture", "expected"), [("auto", 150), ("mlp", math.inf)])
def test_only_a_network_with_a_fallback_has_a_step_limit(monkeypatch, architecture, expected):
    def train(tasks, step_limit, **_):
        return lagrange_ext.TrainingResult(Status.TIME_LIMIT, str(step_limit), None, [], SECONDS)

    monkeypatch.setattr(lagrange_ext, "train_experiments", train)
    cube = dde.geometry.Cuboid([0, 0, 0], [1, 1, 1])
    problem = create_problem(cube, laplacian, lambda cube: [create_dirichlet(cube)])
    assert pinncat.solve(problem, architecture=architecture).message == str(expected)


def test_the_memory_limit_reaches_the_solver():
    result = pinncat.solve("helmholtz", architecture="piecewise", memory_limit=1e-3)
    assert result.status == "stalled"
    assert "memory_limit, which is 0.001 GB" in result.message
