"""Checkpoints and resumed runs. A stop at a given step replaces the time limit."""

import errno
import math
import os
import random
import shutil
import time
from pathlib import Path

import numpy as np
import pytest

import pinncat
from file_helpers import DATA
from lagrange_ext import TimeLimitExceeded
from pinncat.solver import run_directory
from pinncat.solver.run_directory import RunDirectory
from pinncat.specification.job import create_job

DECAY_SOURCE = (DATA / "decay.py").read_text()


@pytest.fixture
def frequent_checkpoints(monkeypatch):
    monkeypatch.setattr(run_directory, "MAX_INTERVAL", 0.0)


def run_steps(problem, step_count, params=None, stop=TimeLimitExceeded, **settings):
    """Begin or resume the run in "run", and stop it after `step_count` records."""
    records = []

    def observe(record, _):
        records.append(record)
        if len(records) == step_count:
            raise stop

    with RunDirectory(Path("run"), create_job(problem, params, **settings), True) as directory:
        result = directory.run(None, observe)
        directory.save(result)
    return result


@pytest.fixture(autouse=True)
def _skip_figures(monkeypatch):
    monkeypatch.setattr("pinncat.results.serialization._write_figures", lambda *_: None)


@pytest.mark.parametrize("stop", [TimeLimitExceeded, KeyboardInterrupt])
def test_a_march_goes_on_from_its_last_slab(stop):
    settings = {"architecture": "piecewise", "tol": 1e-5}
    ends = [run_steps("wave", 4, stop=stop, **settings).solved_end for _ in range(2)]
    assert 0 < ends[0] < ends[1] < 1
    before = pinncat.load("run")
    result = pinncat.solve("wave", out="run", resume=True, **settings)
    assert result.status == "converged"
    assert result.errors["rel_l2"] < 2e-5
    assert result.history[: len(before.history)] == before.history
    assert len(result.history) <= len(pinncat.solve("wave", **settings).history) + 4
    assert result.seconds > before.seconds
    assert not pinncat.load("run").resume_state


@pytest.mark.parametrize(
    ("name", "settings", "step_count"),
    [
        ("lane-emden", {"tol": 1e-9}, 4),
        ("carburizing-constant", {"tol": 1e-4}, 8),
        ("poisson-l", {"architecture": "piecewise", "tol": 1e-3}, 1),
        ("column-buckling", {"modes": 2}, 3),
        ("lorenz", {"architecture": "mlp", "tol": 1e-4}, 10),
    ],
)
def test_an_interrupted_run_resumes_and_converges(name, settings, step_count):
    first = run_steps(name, step_count, stop=KeyboardInterrupt, **settings)
    assert first.status == "interrupted"
    result = pinncat.solve(name, out="run", resume=True, **settings)
    assert result.status == "converged"
    for mode in result.modes or [result]:
        assert mode.errors["rel_l2"] < 2 * mode.settings["tol"]
    if name == "column-buckling":
        assert result.modes[0].history == first.modes[0].history
    elif result.architecture == "mlp":
        count = len(first.history)
        assert result.history[count].loss < 10 * first.history[-1].loss < first.history[0].loss


def test_the_baseline_resumes_with_its_remaining_epochs():
    settings = {"optimizer": "adam", "epochs": 300, "points": 20, "width": 5}
    first = run_steps("bratu", 1, stop=KeyboardInterrupt, **settings)
    result = pinncat.solve("bratu", out="run", resume=True, **settings)
    assert [record.step for record in result.history] == [100, 200, 300]
    assert result.history[-1].loss < first.history[-1].loss


def test_a_converged_run_is_solved_again_only_for_a_smaller_tol():
    first = pinncat.solve("lane-emden", tol=1e-3, out="run", resume=True)
    assert pinncat.solve("lane-emden", tol=1e-2, out="run", resume=True).history == first.history
    stopped = run_steps("lane-emden", 1, tol=1e-14, stop=KeyboardInterrupt)
    assert stopped.error_estimate <= first.error_estimate
    tighter = pinncat.solve("lane-emden", tol=1e-11, out="run", resume=True)
    assert tighter.status == "converged"
    assert pinncat.load("run").error_estimate == tighter.error_estimate < 1e-11


def test_a_resumed_run_without_progress_keeps_the_stored_solution(monkeypatch):
    first = run_steps("wave", 4, architecture="piecewise")

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("lagrange_ext.piecewise.driver.find_features", interrupt)
    second = run_steps("wave", 1, architecture="piecewise")
    assert (second.status, second.solved_end) == ("interrupted", first.solved_end)
    assert pinncat.load("run").resume_state.keys() == first.resume_state.keys()


def test_a_resumed_run_keeps_the_modes_that_it_has_not_reached():
    first = pinncat.solve("column-buckling", modes=2, tol=1e-3, out="run")
    second = run_steps("column-buckling", 1, stop=KeyboardInterrupt, modes=2, tol=1e-9)
    assert second.status == "interrupted"
    assert pinncat.load("run").modes[1].unknowns == first.modes[1].unknowns


def test_an_edited_derived_quantity_is_computed_again():
    for value in (1, 2):
        source = DECAY_SOURCE.replace("coords=", f'derived={{"c": lambda _: {value}}}, coords=')
        Path("decay.py").write_text(source + "#" * value)
        assert pinncat.solve("decay.py", out="run", resume=True).derived == {"c": value}
        assert pinncat.sweep("decay.py", {"rate": [1]}, out="sweep").rows[0]["c"] == value


def test_another_problem_is_refused_and_nothing_is_lost():
    Path("decay.py").write_text(DECAY_SOURCE)
    observations = {"t": [0.5], "y": [math.exp(-1)]}
    pinncat.solve("decay.py", observations=observations, out="run")
    stored = Path("run/run.json").read_bytes()
    same = {"problem": "decay.py", "observations": observations, "out": "run", "resume": True}
    for change, message in [
        ({"problem": "bratu", "observations": None}, "another problem"),
        ({"params": {"rate": 3}}, "other parameters"),
        ({"observations": {"t": [0.5], "y": [0.4]}}, "other observations"),
        ({"architecture": "mlp"}, "other settings"),
        ({"resume": False}, "already exists.*--resume"),
        ({"out": None}, "resume needs out"),
        ({"out": DATA / "run-format-1"}, "saved without checkpoints"),
    ]:
        with pytest.raises(pinncat.InputError, match=message):
            pinncat.solve(**same | change)
    running = RunDirectory(Path("run"), create_job("decay.py", None, None, observations), True)
    with running, pytest.raises(pinncat.InputError, match="Another process"):
        pinncat.solve(**same)
    Path("decay.py").write_text(DECAY_SOURCE.replace("rate * y", "rate * y**2"))
    with pytest.raises(pinncat.InputError, match="other code"):
        pinncat.solve(**same)
    assert Path("run/run.json").read_bytes() == stored


def test_an_edit_that_the_fingerprint_misses_restarts_the_march():
    Path("decay.py").write_text(DECAY_SOURCE)
    run_steps("decay.py", 3)
    pulse = "rate * y - 1e5 * ((t > 0.01) & (t < 0.01001))"
    Path("decay.py").write_text(DECAY_SOURCE.replace("rate * y", pulse))
    result = pinncat.solve("decay.py", out="run", resume=True)
    assert result.status == "converged"
    assert result.predict([1.0]) == pytest.approx(math.exp(-2) + math.exp(-2 * 0.989995))


@pytest.mark.usefixtures("frequent_checkpoints")
def test_the_directory_opens_after_every_change_to_it(monkeypatch):
    """A copy before each rename or removal is what a kill at that moment leaves."""
    copies = []

    def copy_before(function):
        def call(*arguments, **keywords):
            if Path("run").exists():
                copies.append(shutil.copytree("run", f"copy-{len(copies)}"))
            return function(*arguments, **keywords)

        return call

    with monkeypatch.context() as patch:
        for name in ("replace", "rename", "unlink", "rmdir"):
            patch.setattr(os, name, copy_before(getattr(os, name)))
        run_steps("bratu", 1, stop=KeyboardInterrupt)
        pinncat.solve("bratu", out="run", resume=True)
    assert len(copies) > 30
    for copy in copies:
        assert np.isfinite(pinncat.load(copy).predict([0.5])).all()
    assert pinncat.solve("bratu", out=copies[len(copies) // 2], resume=True).status == "converged"
    names = {"run.json", "weights.safetensors", "history.csv", "report.html"}
    assert {path.name for path in Path("run").iterdir()} == names


@pytest.mark.parametrize(("architecture", "seed"), [("mlp", 0), ("piecewise", 1)])
def test_a_killed_command_resumes(launch, architecture, seed):
    arguments = ["carburizing-constant", "--architecture", architecture, "--out", "run"]
    process = launch("run", *arguments, "--tol", "1e-10")
    while not Path("run/run.json").exists():
        assert process.poll() is None
        time.sleep(0.05)
    time.sleep(random.Random(seed).uniform(0, 2.5))
    process.kill()
    process.wait()
    assert pinncat.load("run").status == "interrupted"
    settings = {"architecture": architecture, "tol": 1e-4}
    result = pinncat.solve("carburizing-constant", out="run", resume=True, **settings)
    assert result.status == "converged"
    assert result.errors["rel_l2"] < 2e-4


@pytest.mark.usefixtures("frequent_checkpoints")
def test_a_full_disk_keeps_the_last_checkpoint_and_the_result(monkeypatch):
    calls = []

    def fail_after_a_checkpoint(_):
        calls.append(None)
        if len(calls) > 5:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fail_after_a_checkpoint)
    with pytest.warns(UserWarning, match="No space left") as warnings:
        result = pinncat.solve("lane-emden", out="run")
    assert (result.status, len(warnings)) == ("converged", 2)
    assert len(pinncat.load("run").history) == 1
    assert sorted(path.name for path in Path("run").iterdir()) == ["checkpoint-1", "run.json"]


@pytest.mark.usefixtures("frequent_checkpoints")
@pytest.mark.parametrize("architecture", ["mlp", "piecewise"])
def test_checkpoints_do_not_change_the_result(architecture):
    results = [pinncat.solve("lane-emden", architecture=architecture, out=o) for o in (None, "run")]
    assert results[0].unknowns == results[1].unknowns


@pytest.mark.usefixtures("frequent_checkpoints")
def test_a_fit_of_several_experiments_resumes():
    Path("decay.py").write_text(
        DECAY_SOURCE.replace("    time =", "    k = pinncat.Unknown(1.0)\n    time =").replace(
            "rate * y,", 'k.value * rate * y, unknowns={"k": k},'
        )
    )
    times, rates = np.tile([0.3, 0.6, 0.9], 2), np.repeat([1.0, 2.0], 3)
    table = {"t": times, "rate": rates, "y": np.exp(-1.5 * rates * times)}
    first = run_steps("decay.py", 5, observations=table)
    assert (first.status, len(first.experiments)) == ("time-limit", 2)
    result = pinncat.solve("decay.py", observations=table, out="run", resume=True)
    assert result.unknowns["k"].value == pytest.approx(1.5)
    assert result.history[len(first.history)].loss < first.history[0].loss / 10
