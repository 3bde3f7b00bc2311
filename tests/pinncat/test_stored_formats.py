"""Stored directories of each format. `expected-format-1.json` holds what 0.1.0 predicted."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import pinncat
from file_helpers import DATA
from pinncat.io.text_formats import normalize_json

EXPECTED = json.loads((DATA / "expected-format-1.json").read_text())
COMPARISON_ARGUMENTS = {"methods": ["stock", "pinncat"], "tol": 1e-3, "depth": 2, "width": 4}
COMPARISON_ARGUMENTS |= {"epochs": 10, "lbfgs": 0, "out": "comparison"}


def add_default_fields(stored_result):
    """Add the fields that older formats lack to a stored result and to its modes."""
    modes = [add_default_fields(mode) for mode in stored_result["modes"]]
    defaults = {"table": None, "architecture": "mlp", "solved_end": None, "interfaces": []}
    defaults |= {"derived_error_estimates": {}, "derived_stderr": {}, "geometry_records": None}
    defaults |= {"unknown_fields": {}, "experiments": [], "experiment_params": []}
    defaults |= {"chi_square": None, "degrees_of_freedom": None}
    unknowns = {name: {"bound": None} | item for name, item in stored_result["unknowns"].items()}
    return defaults | stored_result | {"modes": modes, "unknowns": unknowns}


@pytest.fixture
def stored_comparison():
    """Copy the comparison and its problem file into the working directory; return its manifest."""
    shutil.copy(DATA / "decay.py", ".")
    shutil.copytree(DATA / "comparison-format-1", "comparison")
    return json.loads(Path("comparison/comparison.json").read_text())


def test_a_run_of_format_1_matches_the_exact_solution():
    result, points = pinncat.load(DATA / "run-format-1"), np.linspace(0, 1, 9)[:, None]
    assert result.unknowns["r"].value == pytest.approx(np.pi, rel=1e-6)
    np.testing.assert_allclose(result.predict(points), np.sinc(points), atol=1e-6)


@pytest.mark.parametrize("name", EXPECTED["predictions"])
def test_a_run_of_format_1_keeps_its_values_and_predictions(name):
    manifest = json.loads((DATA / name / "run.json").read_text())
    result = pinncat.load(DATA / name)
    assert normalize_json(result.as_dict()) == add_default_fields(manifest["result"])
    assert len(result.history) == manifest["history_rows"]
    predictions = result.predict(EXPECTED["points"])
    np.testing.assert_allclose(predictions, EXPECTED["predictions"][name], rtol=1e-10)


def test_a_run_of_format_1_keeps_its_modes_in_order():
    first, second = pinncat.load(DATA / "modes-format-1").modes
    assert first.unknowns["P"].value == pytest.approx(20.19073, rel=1e-6)
    assert second.unknowns["P"].value == pytest.approx(59.6793, rel=1e-5)
    expected = EXPECTED["predictions"]["modes-format-1/mode-2"]
    np.testing.assert_allclose(second.predict(EXPECTED["points"]), expected, rtol=1e-10)


def test_a_run_of_format_1_keeps_its_band():
    band = pinncat.load(DATA / "band-format-1").band(EXPECTED["points"])
    np.testing.assert_allclose(band, EXPECTED["band"], rtol=1e-7)


def test_the_report_of_a_run_of_format_1_states_its_architecture(cli):
    shutil.copytree(DATA / "run-format-1", "run")
    page = Path(cli("report", "run").stdout.strip()).read_text()
    assert "<th>architecture</th><td>mlp</td>" in page


def test_a_report_is_written_from_a_comparison_of_format_1(cli, stored_comparison):
    page = Path(cli("report", "comparison").stdout.strip()).read_text()
    for method, *cells in stored_comparison["table"][1:]:
        assert f"<th>{method}</th>" + "".join(f"<td>{cell}</td>" for cell in cells) in page


def test_a_comparison_of_format_1_resumes(stored_comparison):
    stored_csv = Path("comparison/comparison.csv").read_text()
    comparison = pinncat.compare("decay.py", seeds=1, **COMPARISON_ARGUMENTS)
    assert comparison.runs == stored_comparison["runs"]
    assert comparison.rows == stored_comparison["rows"]
    assert Path("comparison/comparison.csv").read_text() == stored_csv
    assert Path("comparison/report.html").read_text().count("data:image/png") == 2


def test_a_piecewise_run_of_format_2_keeps_its_values_and_modes():
    directory = DATA / "piecewise-format-2"
    result, manifest = pinncat.load(directory), json.loads((directory / "run.json").read_text())
    assert normalize_json(result.as_dict()) == add_default_fields(manifest["result"])
    assert [mode.architecture for mode in result.modes] == ["piecewise"] * 2
    points = np.linspace(0, 1, 9)[:, None]
    for mode, reference in zip(result.modes, result.problem.reference_modes, strict=False):
        assert mode.unknowns["P"].value == pytest.approx(reference.unknowns["P"], rel=1e-9)
        actual, expected = np.abs(mode.predict(points)), np.abs(reference(points))
        np.testing.assert_allclose(actual, expected, atol=1e-9)


def test_a_run_of_format_3_keeps_its_curved_interface_and_geometry():
    directory = DATA / "inclusion-format-3"
    result, manifest = pinncat.load(directory), json.loads((directory / "run.json").read_text())
    assert normalize_json(result.as_dict()) == add_default_fields(manifest["result"])
    assert result.problem is None
    expected = [0.39 * 2 / 11, 0.41 - 9 / 11 * 0.16 / 0.41]
    np.testing.assert_allclose(result.predict([[0.39, 0], [0.41, 0]]).ravel(), expected, atol=1e-3)
    assert result.integrate(lambda x, u: 1) == pytest.approx(4)


def test_a_run_of_an_entry_that_was_rewritten_opens_whole():
    result, points = (
        pinncat.load(DATA / "diffusivity-field-format-1"),
        np.linspace(0, 1, 5)[:, None],
    )
    expected = 1 + 54 * points[:, 0] ** 2 * (1 - points[:, 0]) ** 3
    np.testing.assert_allclose(result.predict(points)[:, 1], expected, rtol=0.02)
    assert len(result.unknowns) == 6
    assert result.band(points).shape == (5, 2)
    assert result.integrate(lambda x, y: 1) == pytest.approx(1)
    assert len(result.plot().axes) == 2


@pytest.mark.parametrize("architecture", ["mlp", "piecewise"])
def test_a_checkpoint_of_format_5_opens_and_resumes(architecture):
    shutil.copytree(DATA / f"checkpoint-{architecture}-format-5", "run")
    manifest, stored = json.loads(Path("run/run.json").read_text()), pinncat.load("run")
    assert normalize_json(stored.as_dict()) == manifest["result"]
    assert stored.resume_state
    result = pinncat.solve("lane-emden-ivp", architecture=architecture, out="run", resume=True)
    assert result.status == "converged"
    assert result.history[: len(stored.history)] == stored.history


def test_a_sweep_of_format_5_resumes():
    shutil.copytree(DATA / "sweep-format-5", "sweep")
    (stored,) = json.loads(Path("sweep/sweep.json").read_text())["rows"]
    sweep = pinncat.sweep("neutron-star", {"central_density": [8e14, 9e14]}, out="sweep")
    assert sweep.rows[0]["solar_masses"] == pytest.approx(stored["solar_masses"])
    assert [result.status for result in sweep.results] == ["converged"] * 2


def test_a_fit_of_format_4_keeps_its_experiments_field_and_bands():
    directory = DATA / "fit-format-4"
    result, manifest = pinncat.load(directory), json.loads((directory / "run.json").read_text())
    assert normalize_json(result.as_dict()) == manifest["result"]
    assert [experiment.params["rate"] for experiment in result.experiments] == [1, 2]
    times, source = np.linspace(0.1, 0.9, 5)[:, None], result.unknown_fields["source"]
    assert (np.abs(source.predict(times) - np.cos(3 * times)) < 3 * source.band(times)).all()
    assert source.band(times).max() < 0.2
    for experiment in result.experiments:
        (series,) = experiment.series
        np.testing.assert_allclose(experiment.predict(series.points)[:, 0], series.fitted)
        assert 0 < experiment.band(times).min() < 0.01
