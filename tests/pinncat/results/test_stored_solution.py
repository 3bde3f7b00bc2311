"""Predictions without torch, against those of the run itself."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pinncat
from pinncat.results.serialization import encode_run, write_run_files
from pinncat.results.stored_solution import load_solution
from problem_helpers import solve_with_step_limit


def store_run(result):
    return write_run_files(Path("run"), encode_run(result))


def sample_box(result):
    return np.random.default_rng(0).uniform(
        result.layout.lower, result.layout.upper, (500, len(result.layout.lower))
    )


@pytest.mark.filterwarnings("ignore:.*outside the domain")
@pytest.mark.parametrize("name", ["bratu", "inclusion", "laplace-holes", "poisson-l"])
def test_cells_and_geometry(name):
    result = pinncat.solve(name, tol=1e-2)
    solution, points = load_solution(store_run(result)), sample_box(result)
    np.testing.assert_array_equal(solution.predict(points), result.predict(points))
    np.testing.assert_array_equal(
        solution.is_outside(1.1 * points), result.is_outside(1.1 * points)
    )


@pytest.mark.parametrize(
    ("activation", "nodes"), [("tanh", 3), ("sigmoid", 4), ("silu", 5), ("sin", 6)]
)
def test_network_with_a_periodic_coordinate(activation, nodes):
    result = solve_with_step_limit(
        "convection", 2, activation=activation, nodes=nodes, width=5, depth=2
    )
    solution, points = load_solution(store_run(result)), sample_box(result)
    assert solution.predict(points) == pytest.approx(result.predict(points), abs=1e-9)


@pytest.mark.parametrize("architecture", ["mlp", "piecewise"])
def test_band_of_a_fit(architecture):
    result = pinncat.solve("lorenz", {"noise": 0.01}, tol=1e-3, architecture=architecture)
    solution, points = load_solution(store_run(result), needs_band=True), sample_box(result)
    assert solution.predict(points) == pytest.approx(result.predict(points), abs=1e-9)
    assert solution.band(points) == pytest.approx(result.band(points), rel=1e-6, abs=1e-12)


def test_a_run_that_needs_its_problem_or_lacks_a_band_is_left_to_load():
    result = solve_with_step_limit("burgers", 1, width=3, depth=1)
    assert load_solution(store_run(result)) is None
    directory = write_run_files(Path("bratu"), encode_run(pinncat.solve("bratu")))
    assert load_solution(directory, needs_band=True) is None


def test_the_command_imports_no_torch():
    store_run(pinncat.solve("laplace-holes", tol=1e-2))
    Path("points.csv").write_text("x,y\n0.5,0.5\n")
    command = [sys.executable, "-X", "importtime", "-m", "pinncat", "predict", "run", "points.csv"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert float(process.stdout.split(",")[-1]) == pytest.approx(1, abs=0.02)
    assert "numpy" in process.stderr
    assert "torch" not in process.stderr
