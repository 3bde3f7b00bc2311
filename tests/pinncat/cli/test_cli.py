import json
import logging
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pinncat
from file_helpers import USER_PROBLEM, write_workbook


@pytest.mark.parametrize(
    "arguments",
    [
        ["list"],
        ["show", "burgers"],
        ["--help"],
        ["run", "burger"],
        ["run", "burgers", "--set", "nu=-1"],
    ],
)
def test_quick_commands_import_nothing_slow(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "pinncat", *arguments]
    log = subprocess.run(command, capture_output=True, text=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "click" in imported
    assert not imported & {"torch", "deepxde", "scipy", "matplotlib", "optuna", "pydantic"}


def test_list_and_show(cli):
    assert "lane-emden" in [entry["name"] for entry in json.loads(cli("list", "--json").stdout)]
    inverse = json.loads(cli("list", "--kind", "Inverse", "--json").stdout)
    assert {"lorenz", "burgers"} & {entry["name"] for entry in inverse} == {"lorenz"}
    assert "[0, 5)" in cli("show", "lane-emden").stdout


def test_run_prints_ten_digits_and_never_reuses_a_directory(cli):
    for directory in ("runs/lane-emden", "runs/lane-emden-2"):
        invocation = cli("run", "lane-emden", "--set", "n=3", "--tol", "1e-10")
        assert invocation.exit_code == 0
        assert "6.896848619" in invocation.stdout
        assert pinncat.load(directory).status == "converged"


def test_json_is_all_that_reaches_standard_output(cli):
    Path("my own é.py").write_text(USER_PROBLEM)
    invocation = cli("run", "my own é.py", "--set", "rate=3", "--json", "--out", "out")
    assert {"status", "error_estimate", "errors", "seconds", "unknowns"} <= set(
        json.loads(invocation.stdout)
    )
    assert pinncat.load("out").predict([[1.0]]).item() == pytest.approx(np.exp(-3), rel=1e-4)


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ("run lane-emdn", "Did you mean lane-emden"),
        ("run burgers --set mu=1", "Did you mean nu"),
        ("run lane-emden --set n=5", "[0, 5)"),
        ("run burgers --set nu=-1", "viscosity"),
        ("run burgers --set nu=nan", "finite"),
        ("run burgers --set nu", "NAME=VALUE"),
        ("run burgers --tol 0", "tol"),
        ("run burgers --time-limit nan", "finite"),
        ("run burgers --seed -1", "seed"),
        ("run burgers --preset papr", "Did you mean paper"),
        ("run burgers --with widht=3", "Did you mean width"),
        ("run burgers --with width=900", "limit"),
        ("run burgers --architecture picewise", "Did you mean piecewise"),
        ("run burgers --architecture piecewise --with width=9", "width cannot be combined"),
        ("run burgers --architecture piecewise --preset paper", "preset cannot be combined"),
        ("run bratu --with memory_limit=0", "memory_limit"),
        ("check bratu --architecture cells", "piecewise"),
        ("compare poisson-5d --methods piecewise", "at most 3 coordinates"),
        ("compare bratu --architecture mlp --methods piecewise", "not mlp"),
        ("tune bratu --with architecture=piecewise", "settings of a network"),
        ("run burgers --settings nowhere.json", "Cannot read"),
        ("run burgers --modes 2", "eigenvalue"),
        ("run missing.py", "no file"),
        ("run burgers --out /proc/run", "Cannot write"),
        ("predict nowhere points.csv", "no directory"),
        ("report .", "has no run.json"),
        ("compare burgers --methods stok", "Did you mean stock"),
        ("compare burgers --samples 5,...", "0,50,...,300"),
        ("tune burgers --space papr", "Did you mean paper"),
    ],
)
def test_invalid_input_gets_one_line_and_status_2(cli, arguments, expected_text):
    invocation = cli(*arguments.split())
    assert (invocation.exit_code, invocation.stdout) == (2, "")
    assert expected_text in invocation.stderr
    assert len(invocation.stderr.splitlines()) == 1
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("old", "new", "line"), [("rate * y", "rat * y", 11), ('print("user output")', "print(", 7)]
)
def test_a_users_error_is_shown_at_the_users_line(cli, old, new, line):
    Path("user.py").write_text(USER_PROBLEM.replace(old, new))
    invocation = cli("run", "user.py")
    assert invocation.exit_code == 2
    assert f"user.py, line {line}" in invocation.stderr


def test_out_overwrites_nothing(cli):
    Path("out").mkdir()
    Path("out/notes.txt").write_text("existing")
    assert cli("run", "lane-emden", "--out", "out").exit_code == 2
    assert cli("run", "lane-emden", "--out", "out/notes.txt").exit_code == 2
    assert [file.read_text() for file in Path("out").iterdir()] == ["existing"]


def test_a_time_limit_saves_and_exits_with_1(cli):
    Path("out").mkdir()
    assert cli("run", "burgers", "--time-limit", "0.1", "--out", "out").exit_code == 1
    assert pinncat.load("out").status == "time-limit"


def test_ctrl_c_saves_and_exits_with_130(launch):
    process = launch("run", "burgers", "--tol", "1e-13", "--out", "out", "--json")
    assert "step" in process.stderr.readline()
    process.send_signal(signal.SIGINT)
    assert json.loads(process.communicate(timeout=120)[0])["status"] == "interrupted"
    assert process.returncode == 130
    assert pinncat.load("out").error_estimate > 0


def test_predict(cli, star, saved_run):
    Path("points.csv").write_text("note;Z\na;0,25\n\nb;1\n")
    header, *rows = cli("predict", saved_run, "points.csv").stdout.splitlines()
    assert header == "z,theta"
    np.testing.assert_array_equal(np.loadtxt(rows, delimiter=",")[:, 1:], star.predict([0.25, 1]))
    Path("points.csv").write_text("z\n0.5\n6.9\n")
    assert "row 3 lies outside" in cli("predict", saved_run, "points.csv").stderr


def test_run_and_predict_read_a_named_sheet_and_report_it(cli):
    rows = [["t (s)", "y (V)", "sigma (mV)", "operator"], [0.5, np.exp(-1), 1, "A"]]
    write_workbook({"run 1": [["t", "y"], [0.5, 9]], "run 2": rows})
    Path("user.py").write_text(USER_PROBLEM)
    invocation = cli(
        "run", "user.py", "--observations", "book.xlsx:run 2", "--json", "--out", "out"
    )
    assert json.loads(invocation.stdout)["table"] == {
        "file": "book.xlsx:run 2",
        "row_count": 1,
        "columns": {
            "t": {"label": "t (s)", "unit": "s"},
            "y": {"label": "y (V)", "unit": "V"},
            "sigma": {"label": "sigma (mV)", "unit": "mV"},
        },
        "ignored_columns": ["operator"],
        "notes": ["sheets not read: run 1", "sigma (mV) is multiplied by 0.001 for y"],
    }
    for text in (repr(pinncat.load("out")), Path("out/report.html").read_text()):
        for expected in ("1 row of book.xlsx:run 2", "t (s), y (V), sigma (mV)", "operator"):
            assert expected in text
    assert "as in 'book.xlsx:run 1'" in cli("predict", "out", "book.xlsx").stderr
    invocation = cli("predict", "out", "book.xlsx:run 2")
    assert invocation.stdout.startswith("t,y\n0.5,0.3678")
    assert "columns ignored: y (V), sigma (mV), operator" in invocation.stderr


def test_check_draws_the_conditions_even_when_it_detects_an_error(cli):
    assert cli("check", "burgers-2d", "--out", "good").exit_code == 0
    Path("user.py").write_text(USER_PROBLEM.replace("lambda t, on: on", "lambda t, on: False"))
    invocation = cli("check", "user.py", "--out", "bad")
    assert invocation.exit_code == 2
    assert "No point" in invocation.stderr
    assert Path("good/conditions.png").exists()
    assert Path("bad/conditions.png").exists()


@pytest.fixture
def logging_problem():
    """A problem file whose equation logs at two levels whenever it is evaluated."""
    logging_calls = (
        'log = logging.getLogger("lagrange_ext.solver")\n'
        'def log_rate(rate): log.info("[rate] %s", rate); log.debug("detail"); return rate\n'
    )
    source = USER_PROBLEM.replace("rate * y", "log_rate(rate) * y")
    Path("user.py").write_text(f"import logging\n{logging_calls}{source}")
    return "user.py"


def test_verbose_logs_both_packages_to_standard_error_for_one_command(cli, logging_problem):
    arguments = ["run", logging_problem, "--tol", "1e-2", "--json"]
    invocation = cli(*arguments, "--verbose")
    assert json.loads(invocation.stdout)["status"] == "converged"
    assert "\nlagrange_ext.solver: [rate] 2.0\n" in invocation.stderr
    assert "pinncat.solver.runner: Training of decay ended: converged" in invocation.stderr
    assert "detail" not in invocation.stderr
    assert not logging.getLogger("pinncat").isEnabledFor(logging.INFO)
    assert not re.search("lagrange_ext|pinncat", cli(*arguments).stderr)


def test_verbose_erases_the_progress_line_before_each_record(cli, logging_problem, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    stderr = cli("run", logging_problem, "--tol", "1e-2", "--verbose").stderr
    after_first_progress_line = stderr[stderr.index(" s, step ") :]
    prefixes = re.findall(r"(.{0,4})lagrange_ext\.solver: \[rate\]", after_first_progress_line)
    assert set(prefixes) == {"\x1b[2K"}
