import csv
import json
import math
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pinncat
from pinncat.cli.value_lists import parse_value_list
from pinncat.solver.runner import run_job
from pinncat.sweeping.grid import create_grid
from problem_helpers import ROD, create_dirichlet
from user_problems import build_problem, dd


def loaded_string(load=1.0, mass=1.0, label="plain"):
    if load == 13:
        raise ZeroDivisionError("an unlucky load")
    derived = {"sag": lambda result: result.predict([0.5]).item(), "mass": lambda _: 2 * mass}
    conditions = {"ends": create_dirichlet(ROD)}
    return build_problem(
        "x", "u", ROD, lambda x, u: dd(u, x) + load * mass, conditions, derived=derived
    )


@pytest.fixture
def calls(monkeypatch):
    """The load of each run, and that of its start. A load of 99 is interrupted once."""
    calls = []

    def record_call(job, start=None, **keywords):
        calls.append(call := (job.params["load"], start and start.params["load"]))
        if call[0] == 99 and calls.count(call) == 1:
            raise KeyboardInterrupt
        return run_job(job, start=start, **keywords)

    monkeypatch.setattr("pinncat.sweeping.point.run_job", record_call)
    return calls


def test_a_grid_gives_rows_and_results_in_the_order_of_its_product():
    sweep = pinncat.sweep(loaded_string, {"load": np.array([2, 1]), "mass": [1, 3]})
    points = [(2, 1), (2, 3), (1, 1), (1, 3)]
    assert [(r.params["load"], r.params["mass"]) for r in sweep.results] == points
    for row, (load, mass) in zip(sweep.rows, points, strict=True):
        assert (row["load"], row["mass"], row["status"]) == (load, mass, "converged")
        assert (row["sag"], row["result_mass"]) == pytest.approx((load * mass / 8, 2 * mass))
        assert max(row["sag_error_estimate"], row["error_estimate"]) < 1e-6
    assert len(sweep.plot(y="sag").axes[0].lines) == 2
    assert not any(Path().iterdir())


def test_a_failed_point_is_a_row_and_the_same_call_resumes(calls):
    first = pinncat.sweep(loaded_string, {"load": [1, 13, 20, 99, 100]}, out="sweep")
    statuses = ["converged", "failed", "converged", "interrupted", "interrupted"]
    assert [row["status"] for row in first.rows] == statuses
    assert first.rows[1]["message"] == "ZeroDivisionError: an unlucky load"
    assert (first.rows[1]["sag"], first.results[1]) == (None, None)
    second = pinncat.sweep(loaded_string, {"load": [1, 2, 20, 99]}, out="sweep")
    assert calls == [(1, None), (20, 1), (99, 20), (2, 1), (99, 20)]
    assert second.rows[2] == first.rows[2]
    assert [r.predict([0.5]).item() for r in second.results] == pytest.approx(
        [1 / 8, 2 / 8, 20 / 8, 99 / 8]
    )
    with pytest.raises(pinncat.InputError, match="other parameters"):
        pinncat.sweep(loaded_string, {"load": [1]}, {"mass": 2}, out="sweep")


def test_each_chain_on_an_executor_follows_its_own_points(calls):
    with ThreadPoolExecutor(2) as executor:
        sweep = pinncat.sweep(loaded_string, {"load": [1, 2, 3, 4]}, executor=executor, workers=2)
    assert sorted(calls) == [(1, None), (2, 1), (3, None), (4, 3)]
    assert sweep.results[3].predict([0.5]).item() == pytest.approx(0.5)
    rows = pinncat.sweep(loaded_string, {"load": [1, 2]}, executor=executor).rows
    assert all("after shutdown" in row["message"] for row in rows)


def test_the_command_writes_a_table_a_figure_and_a_report(cli):
    outcome = cli("sweep", "lane-emden", "--over", "n=0,1,5", "--out", "sweep", "--json")
    assert outcome.exit_code == 1
    rows = json.loads(outcome.stdout)["rows"]
    assert [row["r"] for row in rows[:2]] == pytest.approx([math.sqrt(6), math.pi])
    assert "must be in [0, 5)" in rows[2]["message"]
    with open("sweep/sweep.csv", encoding="utf-8") as stream:
        assert [row["r"] for row in csv.DictReader(stream)] == [
            *(str(r["r"]) for r in rows[:2]),
            "",
        ]
    Path("sweep/report.html").unlink()
    page = Path(cli("report", "sweep").stdout.strip()).read_text(encoding="utf-8")
    assert "data:image/png" in page
    assert "<td>failed</td>" in page
    assert (
        "1 of 3 points" in cli("sweep", "lane-emden", "--over", "n=0,1,5", "--out", "sweep").stderr
    )


def test_a_value_stays_text_in_a_path_a_table_and_a_page():
    pinncat.sweep(loaded_string, {"label": ["=../<b>$"]}, out="sweep")
    assert len(list(Path("sweep/runs").glob("*/run.json"))) == 1
    assert Path("sweep/sweep.csv").read_text().splitlines()[1].startswith("'=")
    assert "<b>" not in Path("sweep/report.html").read_text(encoding="utf-8")
    assert Path("sweep/sweep.png").exists()


@pytest.mark.parametrize(
    ("over", "arguments", "message"),
    [
        ({}, {}, "must be a dict of lists"),
        ({"m": [1]}, {}, "no parameter 'm'"),
        ({"n": 1}, {}, "list of one or more"),
        ({"n": [1, "one"]}, {}, "n must be a finite number"),
        ({"n": [1, 1.0]}, {}, "repeats a value"),
        ({"n": [5, 6]}, {}, r"must be in \[0, 5\)"),
        ({"n": range(10**9)}, {}, "the limit is 10,000"),
        ({"n": [1]}, {"params": {"n": 2}}, "both swept and fixed"),
        ({"n": [1]}, {"executor": "tcp://node"}, "get_executor"),
        ({"n": [1]}, {"workers": 0}, "workers must be"),
    ],
)
def test_invalid_arguments_are_refused(over, arguments, message):
    with pytest.raises(pinncat.InputError, match=message):
        pinncat.sweep("lane-emden", over, out="sweep", **arguments)
    assert not Path("sweep").exists()


@given(*[st.lists(st.integers(0, 50), min_size=1, max_size=5, unique=True)] * 2)
def test_each_step_of_the_path_moves_to_an_adjacent_value(loads, masses):
    grid = create_grid(loaded_string, {"load": loads, "mass": masses}, None)
    points, path = grid.list_points(), grid.list_path()
    ranks = [[sorted(grid.over[k]).index(v) for k, v in points[i].items()] for i in path]
    assert sorted(path) == list(range(len(points)))
    assert all(np.abs(np.subtract(a, b)).sum() == 1 for a, b in pairwise(ranks))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0, 0.1,...,0.35", "0 0.1 0.2 0.3 0.35"),
        ("3,2,1,…,-1", "3 2 1 0 -1"),
        ("1,10,100,...,1e4", "1 10 100 1000 10000"),
        ("a,b", "a b"),
        *((text, None) for text in ("1,...,3", "1,2,...", "2,3,...,1", "1,1,...,2", "1,,2")),
        *((text, None) for text in ("0,1,...,1e9", "0,1,...,nan", "1,2,5,...,9", "a,b,...,z")),
    ],
)
def test_a_list_on_the_command_line_continues_its_progression(text, expected):
    if expected:
        assert parse_value_list("--over", text) == expected.split()
    else:
        with pytest.raises(pinncat.InputError, match="--over takes a list"):
            parse_value_list("--over", text)
