import csv
import dataclasses
import html
import json
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

import lagrange_ext
import pinncat
from file_helpers import USER_PROBLEM
from pinncat.comparison.methods import METHODS, create_method_job, select_methods
from pinncat.comparison.summary import summarize_runs
from pinncat.problems.lane_emden import lane_emden
from pinncat.solver.preparation import prepare_run
from pinncat.solver.reference_error import Scorer
from pinncat.solver.runner import run_job
from pinncat.specification.job import create_job

SHORT_TRAINING = {"epochs": 10, "lbfgs": 10}
SHORT_TRAINING_OPTIONS = ["--with", "epochs=10", "--with", "lbfgs=10"]


def test_every_method_gives_a_row_and_the_files_are_written(cli):
    arguments = ["--samples", "0,4,...,8", "--seeds", "1", "--out", "out", "--json"]
    document = json.loads(cli("compare", "lane-emden", *SHORT_TRAINING_OPTIONS, *arguments).stdout)
    rows = {(row["method"], row["samples"]): row for row in document["rows"]}
    assert {method for method, _ in rows} == set(METHODS)
    assert [samples for method, samples in rows if method == "lanets"] == [4, 8]
    assert rows["pinncat", 0]["error"] < 2e-6 < rows["stock", 0]["error"]
    assert rows["pinncat", 0]["seconds_to_stock_error"] <= rows["pinncat", 0]["seconds"]
    assert rows["piecewise", 0]["error"] < 2e-6
    for method, settings in document["methods"].items():
        assert settings["architecture"] == ("piecewise" if method == "piecewise" else "mlp")
    assert rows["stock", 0]["weights"] == 901
    csv_rows = list(csv.DictReader(Path("out/comparison.csv").read_text().splitlines()))
    assert len(csv_rows) == len(rows)
    figures = {file.stem for file in Path("out").glob("*.png")}
    assert figures == {"error-time", "error-observations", "snapshots"}
    assert Path("out/report.html").read_text().count("data:image/png") == 3


def test_of_several_modes_the_first_is_compared():
    comparison = pinncat.compare(
        "column-buckling", methods=["stock", "pinncat"], seeds=1, **SHORT_TRAINING
    )
    assert [row["status"] for row in comparison.rows] == ["finished", "converged", "converged"]
    assert [row["samples"] for row in comparison.rows if row["error"] < 2e-6] == [0, 100]


def test_methods_share_observations_and_the_time_limit():
    base_job = create_job("burgers", time_limit=7)
    with lagrange_ext.use_float64():
        jobs = [
            create_method_job(name, base_job, base_job.build()).with_overrides(samples=5, seed=2)
            for name in METHODS
        ]
        prepared_runs = dict(
            zip(METHODS, (prepare_run(job, job.build()) for job in jobs), strict=True)
        )
    for name, prepared in prepared_runs.items():
        assert prepared.settings.time_limit == 7
        points = prepared_runs["stock"].model.data.bcs[-1].points
        np.testing.assert_array_equal(prepared.model.data.bcs[-1].points, points)
        assert bool(prepared.layout.aids) == (
            name in ("stock-aided", "pinncat", "pinncat-plain", "piecewise")
        )
        assert bool(prepared.layout.nodes) == (name in ("lagrange", "lanets", "pinncat"))


@pytest.mark.usefixtures("float64")
def test_the_piecewise_method_applies_where_it_can_and_ignores_network_settings():
    def list_methods(name, **settings):
        job = create_job(name, **settings)
        return select_methods(None, job, job.build(), [0])

    assert list_methods("bratu", architecture="piecewise") == ["piecewise"]
    assert "piecewise" in list_methods("burgers", width=9, preset="paper")
    assert "piecewise" not in list_methods("bratu", architecture="mlp")
    assert "piecewise" not in list_methods("poisson-5d")


def test_a_run_cut_short_is_marked_and_reaches_no_target(monkeypatch):
    def run_three_steps(job, observer):
        def check_step_limit(record, load_best_model):
            observer(record, load_best_model)
            if record.step >= 3:
                raise lagrange_ext.TimeLimitExceeded

        return run_job(job, check_step_limit)

    monkeypatch.setattr("pinncat.comparison.case.run_job", run_three_steps)
    comparison = pinncat.compare("burgers", methods=["piecewise"], samples=0, seeds=1)
    (run,) = comparison.runs
    assert (run["status"], run["trace"]) == ("time-limit", [])
    assert run["error"] < 1e-5
    assert "solved part only" in repr(comparison)


def test_medians_ranges_and_time_to_the_baseline_error():
    def create_record(method, seed, *trace):
        constants = {"samples": 0, "status": "finished", "message": "", "weights": 1}
        final_values = {"seconds": trace[-1][0], "error": trace[-1][1], "trace": trace}
        return {"method": method, "seed": seed} | constants | final_values

    runs = [
        create_record("stock", seed, (5, 1.0), (10, error))
        for seed, error in enumerate([0.1, 0.2, 0.9])
    ]
    runs += [create_record("pinncat", seed, (1, 0.5), (2, 0.15), (3, 0.01)) for seed in range(3)]
    baseline, gauss_newton = summarize_runs(runs)
    assert (baseline["error"], baseline["error_min"], baseline["error_max"]) == (0.2, 0.1, 0.9)
    assert gauss_newton["seconds_to_stock_error"] == 2


def test_the_timer_pauses_while_a_run_is_scored(monkeypatch):
    offset, perf_counter, compute_errors = [0], time.perf_counter, Scorer.compute_errors

    def compute_errors_slowly(*arguments):
        offset[0] += 1000
        return compute_errors(*arguments)

    monkeypatch.setattr(time, "perf_counter", lambda: perf_counter() + offset[0])
    monkeypatch.setattr(Scorer, "compute_errors", compute_errors_slowly)
    comparison = pinncat.compare(
        "lane-emden", methods=["stock", "pinncat"], samples=0, seeds=1, **SHORT_TRAINING
    )
    assert [run["status"] for run in comparison.runs] == ["finished", "converged"]


def test_an_interrupted_comparison_resumes_and_another_is_rejected(monkeypatch):
    arguments = {"methods": ["stock"], "seeds": 3, "out": "out"} | SHORT_TRAINING
    seeds = []

    def interrupt_second_run(job, observer):
        seeds.append(job.overrides["seed"])
        if seeds == [0, 1]:
            raise KeyboardInterrupt
        return run_job(job, observer)

    monkeypatch.setattr("pinncat.comparison.case.run_job", interrupt_second_run)
    with pytest.raises(KeyboardInterrupt):
        pinncat.compare("lane-emden", **arguments)
    assert pinncat.compare("lane-emden", **arguments).rows[0]["seeds"] == 3
    assert seeds == [0, 1, 1, 2]
    with pytest.raises(pinncat.InputError, match="other parameters"):
        pinncat.compare("lane-emden", {"n": 2}, **arguments)


def test_a_failed_run_is_a_row_and_workers_take_a_local_function():
    parent_id = os.getpid()

    def create_crashing_problem():
        def guess(z):
            if os.getpid() != parent_id:
                os._exit(1)
            return 1 - z

        return dataclasses.replace(lane_emden(), guess=guess)

    arguments = {"methods": ["stock", "pinncat"], "samples": 0, "seeds": 1} | SHORT_TRAINING
    baseline, gauss_newton = pinncat.compare(create_crashing_problem, workers=2, **arguments).rows
    assert baseline["error"] == pinncat.compare("lane-emden", **arguments).rows[0]["error"]
    assert (gauss_newton["status"], gauss_newton["error"]) == ("failed", None)
    assert "killed" in gauss_newton["message"]


def test_a_problem_without_a_reference_and_its_edited_file(cli):
    Path("user.py").write_text(USER_PROBLEM)
    arguments = ["compare", "user.py", *SHORT_TRAINING_OPTIONS, "--seeds", "1", "--out", "out"]
    invocation = cli(*arguments)
    assert invocation.exit_code == 0
    assert "has no reference" in invocation.stdout
    Path("user.py").write_text(USER_PROBLEM.replace("+ rate", "- rate"))
    assert "other code" in cli(*arguments).stderr


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_a_report_in_a_browser_is_self_contained_and_escapes_html(cli, tmp_path):
    Path("user.py").write_text(USER_PROBLEM)
    cli("run", "user.py", "--out", "out")
    Path("out/report.html").unlink()
    copied_report = shutil.copy(cli("report", "out").stdout.strip(), tmp_path / "alone.html")
    flags = ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync"]
    flags += ["disable-background-networking", "disable-component-update", "dump-dom"]
    flags += [f"user-data-dir={tmp_path / 'profile'}", *["no-sandbox"] * (os.geteuid() == 0)]
    command = ["chromium", *(f"--{flag}" for flag in flags), Path(copied_report).as_uri()]
    page = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    assert "<title>decay: pinncat run</title>" in page
    assert not re.search("<script|<b>", page)
    assert '<script>document.title = "run"</script>' in html.unescape(page)
    assert "pinncat run user.py:decay --set rate=2.0" in page
    assert {source[:14] for source in re.findall('(?:src|href)="([^"]*)', page)} == {
        "data:image/png"
    }
