"""What a fit prints, draws and stores."""

import json
from pathlib import Path

import numpy as np
import pytest

import pinncat
from fits import (
    compute_concentration,
    create_forced_decay,
    sample_forced_decay,
    sample_kinetics,
)


def read_csv(text):
    header, *rows = text.splitlines()
    return header.split(","), np.array([row.split(",") for row in rows], float)


def test_a_table_is_fitted_reported_and_predicted_from_the_command_line(cli):
    data = sample_kinetics()
    rows = [
        f"{T};{t:.17g};{a:.17g};0.01"
        for T, t, a in zip(data["T"], data["t"], data["a"], strict=True)
    ]
    Path("data.csv").write_text("\n".join(["T (K);t (s);a;sigma", *rows]))
    Path("model.py").write_text(
        "from fits import create_kinetics\n\ndef model(T=300.0):\n    return create_kinetics()(T)\n"
    )
    invocation = cli(
        "run", "model.py:model", "--observations", "data.csv", "--out", "out", "--json"
    )
    document = json.loads(invocation.stdout)
    assert (invocation.exit_code, document["degrees_of_freedom"]) == (0, 22)
    assert [part["params"]["T"] for part in document["experiments"]] == [320, 300, 340]
    assert "--set" not in document["command"]
    page = Path("out/report.html").read_text()
    for text in (
        'alt="fit"',
        'alt="residuals"',
        'alt="correlations"',
        'id="correlations"',
        "22 degrees of freedom",
        "T = 340",
    ):
        assert text in page

    Path("points.csv").write_text("t,T\n5,340\n5,300\n")
    header, values = read_csv(cli("predict", "out", "points.csv", "--band").stdout)
    assert header == ["T", "t", "a", "a_stderr"]
    constants = [unknown["value"] for unknown in document["unknowns"].values()]
    np.testing.assert_allclose(
        values[:, 2], compute_concentration(constants, values[:, 0], 5), 2e-6
    )
    Path("points.csv").write_text("t,T\n5,340\n5,310\n")
    assert (
        "row 3: the run has no solution for T = 310" in cli("predict", "out", "points.csv").stderr
    )


def test_a_stored_fit_keeps_its_experiments_fields_and_bands(cli):
    result = pinncat.solve(create_forced_decay(), observations=sample_forced_decay())
    loaded, times = pinncat.load(result.save("run")), np.array([0.2, 0.7])
    assert repr(loaded) == repr(result)
    for actual, expected in zip(
        (loaded, *loaded.experiments, loaded.unknown_fields["source"]),
        (result, *result.experiments, result.unknown_fields["source"]),
        strict=True,
    ):
        np.testing.assert_array_equal(actual.predict(times), expected.predict(times))
        np.testing.assert_array_equal(actual.band(times), expected.band(times))
    assert [axes.get_title() for axes in loaded.plot_fit().axes] == ["rate = 1", "rate = 2"]
    assert 'alt="fields"' in Path("run/report.html").read_text()

    Path("points.csv").write_text("t\n0.2\n0.7\n")
    header, values = read_csv(
        cli("predict", "run", "points.csv", "--field", "source", "--band").stdout
    )
    assert header == ["t", "source", "source_stderr"]
    np.testing.assert_allclose(values[:, 2:], result.unknown_fields["source"].band(times))
    with pytest.warns(UserWarning, match="outside the domain"):
        loaded.unknown_fields["source"].predict([1.5])


def test_a_run_without_observations_has_no_fit(star):
    assert (star.chi_square, star.experiments, star.unknown_fields) == (None, [], {})
    with pytest.raises(pinncat.InputError, match="no observations"):
        star.plot_fit()
