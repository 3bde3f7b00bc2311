"""A real Dask cluster on loopback. Its workers cannot read the problem's files."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from distributed import Client, LocalCluster

PROBLEM_SOURCE = """
import os, signal
import deepxde as dde
import pinncat
from cluster_constants import SCALE, compute_rate

def decay(rate=2.0):
    if rate == 3 and "IS_WORKER" in os.environ and not os.path.exists("../killed"):
        open("../killed", "w").close()
        os.kill(os.getpid(), signal.SIGKILL)
    time = dde.geometry.TimeDomain(0, 1)
    return pinncat.Problem(
        coords="t",
        outputs="y",
        geometry=time,
        pde=lambda t, y: dde.grad.jacobian(y, t) + compute_rate(rate) * y,
        conditions={"start": dde.icbc.IC(time, lambda t: SCALE, lambda t, on: on)},
        derived={"rate_again": lambda result: -math.log(result.predict([1.0]).item() / SCALE)},
    )
"""


@pytest.fixture
def scheduler(tmp_path):
    """The address of a scheduler with two workers, each in an empty directory."""
    options = {"host": "127.0.0.1", "dashboard_address": None, "processes": False}
    with LocalCluster(n_workers=0, protocol="tcp", **options) as cluster:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        command += ["--nthreads", "1", "--no-nanny", "--no-dashboard", "--host", "127.0.0.1"]
        workers = []
        try:
            for index in range(2):
                (directory := tmp_path / f"worker-{index}").mkdir()
                environment = os.environ | {"IS_WORKER": "1", "OMP_NUM_THREADS": "1"}
                workers.append(subprocess.Popen(command, cwd=directory, env=environment))
            with Client(cluster, set_as_default=False) as client:
                client.wait_for_workers(2, timeout=120)
            yield cluster.scheduler_address
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_a_sweep_and_a_comparison_outlive_a_killed_worker(cli, scheduler, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("model").mkdir()
    Path("model/decay.py").write_text("import math" + PROBLEM_SOURCE)
    Path("model/cluster_constants.py").write_text("SCALE = 5\ndef compute_rate(rate): return rate")
    arguments = ["model/decay.py", "--scheduler", scheduler, "--json"]
    outcome = cli("sweep", *arguments, "--over", "rate=1,2,...,6")
    assert outcome.exit_code == 0, outcome.output
    assert Path("killed").exists()
    rates = [row["rate_again"] for row in json.loads(outcome.stdout)["rows"]]
    assert rates == pytest.approx([1, 2, 3, 4, 5, 6])

    outcome = cli("compare", *arguments, "--methods", "piecewise", "--seeds", 2, "--out", "both")
    assert [run["error"] < 1e-6 for run in json.loads(outcome.stdout)["runs"]] == [True, True]
    assert len(list(Path("both/runs").glob("*/run.json"))) == 2
    assert not list(Path().glob("worker-*/**/run.json"))


def test_an_unreachable_scheduler_is_an_input_error(cli, monkeypatch):
    monkeypatch.setattr("pinncat.cli.cluster.CONNECT_TIMEOUT", 0.3)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        outcome = cli("sweep", "bratu", "--over", "strength=1,2", "--scheduler", address)
    assert outcome.exit_code == 2
    assert f"Cannot reach a Dask scheduler at {address}" in outcome.stderr
    assert not any(Path().iterdir())
