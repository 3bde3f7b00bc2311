import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import pinncat
import user_problems
from pinncat.io.manifest import FORMAT_VERSION
from pinncat.problems.lane_emden import lane_emden

POINTS = np.linspace(0, 1, 9)[:, None]


def test_a_saved_run_loads_unchanged(star, saved_run):
    files = {"run.json", "weights.safetensors", "history.csv", "report.html"}
    figures = {"solution.png", "error.png", "loss.png"}
    assert {f.name for f in saved_run.iterdir()} == files | figures
    loaded = pinncat.load(saved_run)
    assert loaded.as_dict() == star.as_dict()
    assert loaded.history == star.history
    assert loaded.problem.unknowns["r"].value.item() == star.unknowns["r"].value


def test_a_users_problem_is_needed_only_for_its_aids():
    unaided = pinncat.solve(user_problems.beam)
    np.testing.assert_array_equal(
        pinncat.load(unaided.save("plain")).predict(POINTS), unaided.predict(POINTS)
    )

    def create_problem(n=3.0):
        return lane_emden(n)

    directory = pinncat.solve(create_problem).save("aided")
    with pytest.raises(pinncat.InputError, match="needs its problem's features"):
        pinncat.load(directory)
    with pytest.raises(pinncat.InputError, match="another problem"):
        pinncat.load(directory, lambda n: lane_emden(n + 1))
    assert pinncat.load(directory, create_problem).predict([[0.0]]) == pytest.approx(1)


@pytest.mark.parametrize("name", ["run.json", "weights.safetensors", "history.csv"])
@pytest.mark.parametrize("corruption", ["truncated", "deleted"])
def test_a_corrupt_directory_is_rejected(saved_run, name, corruption):
    file = shutil.copytree(saved_run, Path("copy")) / name
    if corruption == "truncated":
        file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    else:
        file.unlink()
    with pytest.raises(pinncat.InputError, match=r"corrupt|has no run\.json"):
        pinncat.load("copy")


def test_a_newer_format_is_rejected(saved_run):
    file = shutil.copytree(saved_run, Path("copy")) / "run.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format": FORMAT_VERSION + 1}))
    with pytest.raises(pinncat.InputError, match="Upgrade"):
        pinncat.load("copy")


@pytest.mark.parametrize("error", [OSError(28, "No space left on device"), RuntimeError("no font")])
def test_a_failed_figure_or_report_keeps_the_weights(star, monkeypatch, error):
    def write_partially(_, path, **options):
        Path(path).write_bytes(b"partial")
        raise error

    def raise_error(*_):
        raise error

    monkeypatch.setattr("matplotlib.figure.Figure.savefig", write_partially)
    monkeypatch.setattr("pinncat.results.html_report.write_text", raise_error)
    with pytest.warns(UserWarning, match="is left out") as caught:
        dataclasses.replace(star, modes=[star]).save("run")
    assert "report.html" in str(caught[-1].message)
    assert str(error) in str(caught[0].message)
    expected_names = {"run.json", "weights.safetensors", "history.csv", "mode-1"}
    assert {path.name for path in Path("run").iterdir()} == expected_names
    np.testing.assert_array_equal(
        pinncat.load("run").modes[0].predict(POINTS), star.predict(POINTS)
    )


def test_a_failed_save_leaves_no_file(star, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", raise_disk_full)
    with pytest.raises(pinncat.InputError, match="No space"):
        star.save("run")
    assert not list(Path().iterdir())
