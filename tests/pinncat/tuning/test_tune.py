import dataclasses
import json
import os
import secrets
import shutil
import signal
import socket
import time
from pathlib import Path
from wsgiref.util import setup_testing_defaults

import optuna
import optuna_dashboard
import psutil
import pytest

import pinncat
from file_helpers import DATA, USER_PROBLEM
from pinncat.problems.lane_emden import lane_emden
from pinncat.specification.job import create_job
from pinncat.tuning.objective import compute_penalty_score
from pinncat.tuning.search_space import PAPER_SPACE
from pinncat.tuning.summary import summarize_study

POSTGRES = os.environ.get("PINNCAT_TEST_POSTGRES")

# A trial waits for as long as a file named "hold" exists, and creates a file named for its process.
BLOCKING_PROBLEM = USER_PROBLEM.replace(
    '    print("user output")\n',
    """    import multiprocessing, os, pathlib, time
    while multiprocessing.parent_process() and os.path.exists("hold"):
        pathlib.Path(f"waiting-{os.getpid()}").touch()
        time.sleep(0.1)
""",
)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return value


def select_finished(trials):
    return [trial for trial in trials if trial["state"] in ("COMPLETE", "PRUNED")]


def are_distinct(trials):
    return len({json.dumps(trial["params"], sort_keys=True) for trial in trials}) == len(trials)


def test_a_study_resumes_and_its_best_settings_run(cli):
    arguments = ["tune", "lane-emden", "--tol", "1e-2", "--out", "a b?", "--json", "--trials"]
    first = json.loads(cli(*arguments, 3).stdout)
    second = json.loads(cli(*arguments, 7, "--workers", 2).stdout)
    assert second["trials"][:3] == first["trials"]
    assert len(select_finished(second["trials"])) == len(second["trials"]) == 7
    assert are_distinct(second["trials"])
    assert second["best"]["value"] == min(t["value"] for t in second["trials"] if t["value"])
    assert {"history.png", "importance.png", "study.db"} <= {f.name for f in Path("a b?").iterdir()}
    assert second["importance"] == {}
    assert "need 50 complete trials" in second["notes"][0]
    rerun = json.loads(
        cli("run", "lane-emden", "--settings", "a b?/settings.json", "--json").stdout
    )
    assert second["best"]["params"].items() | {("tol", 1e-2)} <= rerun["settings"].items()
    for change, expected_text in [("--set n=2", "parameters"), ("--space paper", "space")]:
        rejected = cli(*arguments, 8, *change.split())
        assert rejected.exit_code == 2
        assert expected_text in rejected.stderr


def test_the_papers_space_scores_relu_and_never_picks_a_diverged_trial():
    def create_problem():
        return dataclasses.replace(lane_emden(), reference=lambda z: 1 / 0)

    assert PAPER_SPACE["optimizer"] == ["adam", "sgd", "rmsprop", "adagrad"]
    space = {"activation": ["relu", "tanh"], "optimizer": ["sgd"], "learning_rate": [1e-4, 10]}
    result = pinncat.tune(create_problem, space=space, trials=4, epochs=100, aids=False)
    statuses = {
        (t["params"]["activation"], t["params"]["learning_rate"]): t["status"]
        for t in result.trials
    }
    assert statuses["relu", 1e-4] == statuses["tanh", 1e-4] == "finished"
    assert statuses["tanh", 10] == "diverged"
    assert result.best["params"]["learning_rate"] == 1e-4


def test_poor_trials_are_pruned_only_after_the_warm_up():
    space = {"optimizer": ["adam"], "learning_rate": {"low": 1e-9, "high": 1e-2, "log": True}}
    result = pinncat.tune(
        "lane-emden", space=space, trials=9, epochs=600, depth=1, width=4, points=10
    )
    assert [trial["state"] for trial in result.trials[:5]] == ["COMPLETE"] * 5
    assert "hopeless" in [trial["status"] for trial in result.trials[5:]]


@pytest.mark.parametrize("trial_count", [49, 50])
def test_importances_need_enough_complete_trials(trial_count):
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed=0))
    study.optimize(
        lambda trial: trial.suggest_int("width", 1, 99) + trial.suggest_int("depth", 1, 9) / 100,
        n_trials=trial_count,
    )
    result = summarize_study(study, create_job("lane-emden"), False, Path(), "memory")
    if trial_count == 50:
        assert result.importance["width"] > 0.5
        assert not result.notes
    else:
        assert result.importance == {}
        assert "need 50 complete trials, and the study has 49" in repr(result)


def test_an_unconverged_trial_scores_above_the_time_limit_and_by_its_error():
    scores = [compute_penalty_score(error, 1e-6, 60) for error in (1e-7, 1e-5, 1e-2, None)]
    assert 60 < scores[0] < scores[1] < scores[2] < scores[3]


@pytest.mark.parametrize(
    "space",
    [{}, {"widht": [3]}, {"width": [0]}, {"width": {"low": 9}}, {"optimizer": ["lm", "adam"]}],
)
def test_an_invalid_space_is_rejected(space):
    with pytest.raises(pinncat.InputError):
        pinncat.tune("lane-emden", space=space)


@pytest.mark.parametrize("target", ["worker", "command"])
def test_after_kill_9_nothing_is_lost_and_the_killed_trial_runs_again(cli, launch, target):
    Path("user.py").write_text(BLOCKING_PROBLEM)
    arguments = ["tune", "user.py", "--tol", "1e-2", "--out", "out", "--json", "--trials"]
    initial_trials = json.loads(cli(*arguments, 1).stdout)["trials"]
    Path("hold").touch()
    process = launch(*arguments, 3)
    worker = int(wait_until(lambda: list(Path().glob("waiting-*")))[0].name[8:])
    descendants = psutil.Process(process.pid).children(recursive=True)
    os.kill(worker if target == "worker" else process.pid, signal.SIGKILL)
    if target == "worker":
        Path("hold").unlink()
        output = process.communicate(timeout=120)[0]
    wait_until(
        lambda: all(not p.is_running() or p.status() == psutil.STATUS_ZOMBIE for p in descendants)
    )
    if target == "command":
        Path("hold").unlink()
        output = cli(*arguments, 3).stdout
    trials = json.loads(output)["trials"]
    assert trials[:1] == initial_trials
    assert trials[1]["state"] == "FAIL"
    assert trials[1]["params"] in [trial["params"] for trial in select_finished(trials)]
    assert len(select_finished(trials)) == 3
    assert are_distinct(select_finished(trials))


def test_a_study_of_format_1_opens_here_and_in_the_dashboard():
    shutil.copytree(DATA / "study-format-1", "study")
    saved = json.loads(Path("study/study.json").read_text())["trials"]
    assert pinncat.tune("lane-emden", trials=len(saved), out="study").trials == saved
    request = {"PATH_INFO": "/api/studies/1"}
    setup_testing_defaults(request)
    app = optuna_dashboard.wsgi(optuna.storages.RDBStorage("sqlite:///study/study.db"))
    response = json.loads(b"".join(app(request, lambda *_: None)))
    assert len(response["trials"]) == len(saved)


@pytest.mark.parametrize("password", ["s3cret", "s3cret@x", "s3cret/x", "s3cret%40x"])
def test_an_unreachable_database_gets_a_message_without_the_password(cli, password):
    with socket.socket() as unused_socket:  # bound by this test, and not listening
        unused_socket.bind(("127.0.0.1", 0))
        url = f"postgresql://me:{password}@127.0.0.1:{unused_socket.getsockname()[1]}/db"
        invocation = cli("tune", "lane-emden", "--storage", url, "--out", "out")
    assert invocation.exit_code == 2
    assert "Cannot use the database" in invocation.stderr or "%40" in invocation.stderr
    assert "s3cret" not in invocation.output
    assert not any(b"s3cret" in file.read_bytes() for file in Path().glob("out/*"))


@pytest.mark.skipif(not POSTGRES, reason="PINNCAT_TEST_POSTGRES names no PostgreSQL server")
def test_two_machines_share_one_study_in_postgresql(cli, launch):
    Path("user.py").write_text(BLOCKING_PROBLEM)
    Path("hold").touch()
    arguments = [
        "tune",
        "user.py",
        "--trials",
        6,
        "--storage",
        POSTGRES,
        "--study",
        secrets.token_hex(4),
    ]
    processes = [launch(*arguments, "--out", name, "--json") for name in ("one", "two")]
    wait_until(lambda: len(list(Path().glob("waiting-*"))) == 2)
    Path("hold").unlink()
    outputs = [process.communicate(timeout=120) for process in processes]
    assert [process.returncode for process in processes] == [0, 0]
    trials = json.loads(outputs[0][0])["trials"]
    assert len(select_finished(trials)) in (6, 7)  # both may start the last one at the same instant
    assert are_distinct(trials)
    assert all("trial" in log for _, log in outputs)

    rejected = cli(*arguments, "--out", "three", "--set", "rate=5")
    assert "other parameters" in rejected.stderr
    password = POSTGRES.partition("@")[0].rpartition(":")[2]
    assert password not in "".join([*outputs[0], *outputs[1], rejected.output])
    assert not any(
        password.encode() in file.read_bytes() for file in Path().glob("*/*") if file.is_file()
    )
