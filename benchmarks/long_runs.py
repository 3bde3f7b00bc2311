"""Warm starts, a sweep, the cost of checkpoints, and kills at random moments.

Usage: python benchmarks/long_runs.py [warm] [sweep] [checkpoints] [kills], on an idle machine.
"""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np

import pinncat
from pinncat.solver.run_directory import RunDirectory
from records import format_table

NEIGHBORS = {
    "piecewise": [
        ("neutron-star", "central_density", 8e14, 8.8e14),
        ("inclusion", "radius", 0.4, 0.41),
        ("cavity", "reynolds", 380, 400),
        ("van-der-pol", "mu", 100, 102),
        ("kdv", "delta", 0.022, 0.0225),
        ("harmonic-oscillator", "omega", 1, 1.05),
    ],
    "mlp": [
        ("lane-emden", "n", 3, 3.1),
        ("carburizing-constant", "temperature", 1123, 1133),
        ("helmholtz", "k", 1, 1.5),
        ("kovasznay", "reynolds", 20, 22),
        ("burgers", "nu", 0.004, 0.0038),
    ],
}
LONG_RUNS = [("burgers", "mlp", 1e-7), ("kdv", "piecewise", 1e-10)]


def measure_warm_starts():
    rows = []
    for architecture, cases in NEIGHBORS.items():
        for name, key, before, after in cases:
            start = pinncat.solve(name, {key: before}, architecture=architecture)
            cold, warm = (
                pinncat.solve(name, {key: after}, architecture=architecture, start=source)
                for source in (None, start)
            )
            assert cold.status == warm.status == "converged"
            cells = [cold.seconds, warm.seconds, warm.seconds / cold.seconds]
            label = f"`{name}`, {key} {before:g} to {after:g}"
            rows.append([label, architecture, *(f"{cell:.2f}" for cell in cells)])
    print(format_table(["entry", "architecture", "cold, s", "warm, s", "ratio"], rows))


def measure_sweep():
    densities, start_time = np.geomspace(1e14, 1e16, 50), time.perf_counter()
    cold = [pinncat.solve("neutron-star", {"central_density": value}) for value in densities]
    middle_time = time.perf_counter()
    warm = pinncat.sweep("neutron-star", {"central_density": densities}).results
    seconds = middle_time - start_time, time.perf_counter() - middle_time
    for label, results, elapsed in zip(("cold", "sweep"), (cold, warm), seconds, strict=True):
        count = sum(result.status == "converged" for result in results)
        error = max(result.errors["R"] for result in results)
        print(f"{label}: {count} converged in {elapsed:.1f} s, radii within {error:.0e}")


def measure_checkpoints():
    save, costs = RunDirectory._save_checkpoint, []

    def time_checkpoint(*arguments):
        start_time = time.perf_counter()
        save(*arguments)
        costs.append(time.perf_counter() - start_time)

    for name, architecture, tol in LONG_RUNS:
        costs.clear()
        with (
            tempfile.TemporaryDirectory() as out,
            mock.patch.object(RunDirectory, "_save_checkpoint", time_checkpoint),
        ):
            seconds = pinncat.solve(name, architecture=architecture, tol=tol, out=out).seconds
        print(f"{name}: checkpoints take {sum(costs) / seconds:.1%} of {seconds:.0f} s")


def measure_kills():
    """Each command is killed 8 to 14 s after its start, until one ends by itself."""
    generator = random.Random(0)
    for name, architecture, tol in LONG_RUNS:
        with tempfile.TemporaryDirectory() as parent:
            command = [sys.executable, "-m", "pinncat", "run", name, "--tol", str(tol), "--resume"]
            command += ["--architecture", architecture, "--out", out := str(Path(parent, "run"))]
            kill_count, result = 0, None
            while result is None or result.status != "converged":
                try:
                    subprocess.run(command, capture_output=True, timeout=generator.uniform(8, 14))
                except subprocess.TimeoutExpired:
                    kill_count += 1
                result = pinncat.load(out) if Path(out).exists() else None
            error = result.errors["rel_l2"]
            print(f"{name}: {kill_count} kills, {result.seconds:.0f} s, error {error:.0e}")


if __name__ == "__main__":
    pinncat.solve("bratu")  # the imports
    parts = measure_warm_starts, measure_sweep, measure_checkpoints, measure_kills
    for key, measure in zip(("warm", "sweep", "checkpoints", "kills"), parts, strict=True):
        if key in sys.argv or len(sys.argv) == 1:
            measure()
