"""`--device`. No GPU is needed: a simulated one shows that every tensor stays on the device."""

import subprocess
import sys
from pathlib import Path

import pytest

from file_helpers import ROOT

DEVICE_SCRIPT = """
import torch, pinncat
from lagrange_ext.runtime import timer
from simulated_device import NAME, Simulation

timer.GRACE_SECONDS = 1e9  # so that a run takes one step, and estimates its error
with Simulation(), torch.autograd.set_multithreading_enabled(False):
    result = pinncat.solve("lane-emden", tol=1e-8, device=NAME)
    assert result.status == "converged" and result.errors["r"] < 2e-8
    assert result.model.net.directions.device.type == NAME
    assert torch.get_default_device().type == "cpu"
    result.save("run")
    prediction = result.predict([0.5])
    warm = pinncat.solve("lane-emden", {"n": 3.1}, tol=1e-3, start="run", out="warm", device=NAME)
    assert warm.status == "converged" and not warm.notes
    for name in ("burgers", "lorenz", "column-buckling"):
        run = pinncat.solve(name, time_limit=0.01, device=NAME, architecture="mlp")
        assert run.status == "time-limit"
assert abs(pinncat.load("run").predict([0.5]) - prediction) < 1e-12

import lagrange_ext
from pinncat.specification.fingerprint import compute_fingerprint
from pinncat.problems.lane_emden import lane_emden

def compute_digests(device):
    with lagrange_ext.use_float64(device):
        return [compute_fingerprint(lane_emden(n)) for n in (1, 2)]

expected_digests = compute_digests("cpu")
assert len(set(expected_digests)) == 2
with Simulation(), torch.autograd.set_multithreading_enabled(False):
    assert compute_digests(NAME) == expected_digests
"""


def test_a_run_stays_on_its_device_and_loads_on_the_cpu():
    code = f"import sys; sys.path.append({str(ROOT / 'tests')!r})\n{DEVICE_SCRIPT}"
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


@pytest.mark.parametrize("command", ["run", "compare", "tune"])
@pytest.mark.parametrize("device", ["cuda:99", "mps", "gpu"])
def test_an_unusable_device_is_rejected(cli, command, device):
    option = ["--device", device] if command == "run" else ["--with", f"device={device}"]
    invocation = cli(command, "bratu", *option)
    assert invocation.exit_code == 2
    assert f"{device!r} is missing or has no float64" in invocation.stderr
    assert not list(Path().rglob("*.*"))
