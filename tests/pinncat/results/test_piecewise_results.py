"""Results of the architecture piecewise: their files, their figures, and runs cut short."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import pinncat
import user_problems
from pinncat.problems.burgers import burgers
from pinncat.results.slices import Slice
from problem_helpers import solve_with_step_limit

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning:pinncat")


def burgers_with_derived_values():
    derived = {
        "early": lambda result: result.predict([[0.5, 0]]),
        "late": lambda result: np.nan_to_num(result.predict([[0.5, 1]])),
        "late_from_model": lambda result: result.model.predict([[0.5, 1]]),
    }
    return replace(burgers(), derived=derived)


@pytest.fixture(scope="module")
def partial_result():
    return solve_with_step_limit(
        burgers_with_derived_values, 3, architecture="piecewise", aids=False
    )


@pytest.fixture(scope="module")
def partial_run(partial_result, tmp_path_factory):
    return partial_result.save(tmp_path_factory.mktemp("saved") / "partial")


def test_every_output_states_the_architecture(cli):
    document = json.loads(cli("run", "bratu", "--out", "out", "--json").stdout)
    assert document["architecture"] == document["settings"]["architecture"] == "piecewise"
    assert json.loads(Path("out/run.json").read_text())["format"] == 5
    assert {path.stem for path in Path("out").glob("*.png")} == {
        "solution",
        "error",
        "loss",
        "cells",
    }
    result, page = pinncat.load("out"), Path("out/report.html").read_text()
    assert f"piecewise, {result.model.net.cell_count} cell" in repr(result)
    assert "<th>architecture</th><td>piecewise" in page
    assert 'alt="cells"' in page
    assert "piecewise" in result.plot().get_suptitle()
    assert 0 < result.weight_count <= result.model.net.coefficients.numel()


def test_a_band_survives_saving():
    data = user_problems.sample_noisy_pressures(0)
    result = pinncat.solve(
        user_problems.kinetics, {"observed": False}, observations=data, architecture="piecewise"
    )
    loaded = pinncat.load(result.save("run"))
    assert (result.band(data["t"]) > 0).all()
    np.testing.assert_array_equal(loaded.band(data["t"]), result.band(data["t"]))


def test_modes_survive_saving_and_show_their_cells():
    result = pinncat.solve("column-buckling", modes=2, architecture="piecewise")
    loaded, points = pinncat.load(result.save("run")), np.linspace(0, 1, 9)
    assert loaded.as_dict() == result.as_dict()
    figure = loaded.plot(cells=True)
    for actual, expected, axes in zip(loaded.modes, result.modes, figure.axes, strict=True):
        np.testing.assert_array_equal(actual.predict(points), expected.predict(points))
        assert len(axes.collections[0].get_segments()) == expected.model.net.cell_count + 1
    assert not any(axes.collections for axes in loaded.plot().axes)


def test_a_network_has_no_cells_to_plot(star):
    with pytest.warns(UserWarning, match="mlp has no cells"):
        assert not star.plot(cells=True).axes[0].collections


def test_the_cells_of_a_slice_of_three_coordinates_tile_it():
    result = solve_with_step_limit("burgers-2d", 2, architecture="piecewise", tol=1e-2)
    for time in (0, result.solved_end / 3, result.solved_end):
        plane = Slice(result, {"t": time})
        assert (plane.cell_upper - plane.cell_lower).prod(1).sum() == pytest.approx(1)
    assert result.plot(cells=True).axes[0].collections


def test_a_run_cut_short_is_scored_on_its_solved_part(partial_result):
    assert partial_result.status == "time-limit"
    assert 0 < partial_result.solved_end < 1
    assert partial_result.errors["rel_l2"] < 1e-5
    assert "errors are of this part only" in repr(partial_result)
    assert "solved up to t = " in partial_result.plot(cells=True).get_suptitle()


def test_a_derived_value_of_the_unsolved_part_is_left_out(partial_result):
    assert partial_result.derived == {"early": pytest.approx(-1)}
    assert sum("could not be derived" in note for note in partial_result.notes) == 2


def test_a_run_cut_short_loads_and_warns_beyond_its_end(partial_result, partial_run):
    loaded, end = pinncat.load(partial_run), partial_result.solved_end
    assert loaded.as_dict() == partial_result.as_dict()
    assert {"cells.png", "snapshots.png", "error.png"} <= {p.name for p in partial_run.iterdir()}
    with pytest.warns(UserWarning, match=f"1 points lie beyond .* t = {end:g}"):
        solved, unsolved = loaded.predict([[0.5, end], [0.5, 1]])
    assert solved == pytest.approx(partial_result.predict([[0.5, end]])[0], rel=1e-14)
    assert np.isnan(unsolved)


def test_the_predict_command_prints_nan_beyond_the_end(cli, partial_run):
    Path("points.csv").write_text("x,t\n0.5,0\n0.5,1\n")
    with pytest.warns(UserWarning, match="lie beyond"):
        invocation = cli("predict", partial_run, "points.csv")
    assert (invocation.exit_code, invocation.stdout.splitlines()[2]) == (0, "0.5,1.0,nan")
    assert "architecture: piecewise" in invocation.stderr
    assert "solved part: up to t = " in invocation.stderr


def test_a_run_that_solved_nothing_has_no_errors_and_can_be_saved():
    result = pinncat.solve("robertson", architecture="piecewise", time_limit=1e-3)
    assert (result.status, result.solved_end, result.errors) == ("time-limit", 0, {})
    assert pinncat.load(result.save("run")).history == []


def test_a_zero_eigenfunction_is_not_scored_as_exact():
    result = pinncat.solve("hydrogen", architecture="piecewise", time_limit=1e-3)
    assert result.errors["rel_l2"] > 0.1
