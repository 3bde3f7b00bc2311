"""Tables with columns of parameters."""

from pathlib import Path
from types import SimpleNamespace
from typing import Annotated

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinncat import InputError, Range
from pinncat.modeling.observations import read_measurements
from pinncat.specification.job import create_job
from pinncat.specification.parameters import inspect_parameters

PROBLEM = SimpleNamespace(coords=("t",), outputs=("y",), observables={"flux": None})


def declare_parameters(
    heat: Annotated[float, Range(0, 100, "W")] = 1.0, steel="mild", count=1, sigma=10.0
):
    """Only its signature is used."""


def read_experiments(source):
    if isinstance(source, str):
        Path("table.csv").write_text(source, "utf-8")
    source = "table.csv" if isinstance(source, str) else source
    return read_measurements(source, PROBLEM, inspect_parameters(declare_parameters))


@given(st.lists(st.sampled_from([0.5, 2.0, 30.0, 7.0]), min_size=1, max_size=30))
def test_each_row_belongs_to_the_experiment_of_its_value(heats):
    indices = list(range(len(heats)))
    experiments = read_experiments({"t": 0, "y": indices, "heat": heats})
    assert [experiment.params["heat"] for experiment in experiments] == list(dict.fromkeys(heats))
    for (series,), params, _ in experiments:
        assert series.values.tolist() == [i for i in indices if heats[i] == params["heat"]]


def test_text_counts_and_observables_are_read():
    first, second = read_experiments(
        "t;Steel;count;HEAT (W);y;flux;sigma\n1;mild;2;1,5;3;;0,1\n1; tool ;2;1,5;;4;0,2\n"
    )
    assert first.params == {"steel": "mild", "count": 2, "heat": 1.5}
    assert type(first.params["count"]) is int
    assert second.label == "steel = tool, count = 2, heat = 1.5"
    assert [(s.name, *s.values, *s.sigma) for s in second.series] == [("flux", 4, 0.2)]
    assert first.report["ignored_columns"] == []


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("2,3,200", r"row 3, column heat: heat \(W\) must be in \[0, 100\], not 200"),
        ("2,3,", "row 3, column heat: the cell is empty"),
        ("2,3,hot", "row 3, column heat: 'hot' is not a number"),
        ("2,,7\n3,NA,7", "row 3: the experiment with heat = 7 has no data"),
        ("\n".join(f"1,1,{i / 10}" for i in range(300)), "more than 200 experiments"),
    ],
    ids=lambda value: value[:20],
)
def test_an_invalid_experiment_is_located(rows, message):
    with pytest.raises(InputError, match=message):
        read_experiments(f"t,y,heat\n1,2,5\n{rows}\n")


def test_two_spellings_of_one_text_are_ambiguous():
    with pytest.raises(InputError, match="row 3: 'Mild' may be the experiment 'mild'"):
        read_experiments("t,y,steel\n1,2,mild\n2,3,Mild\n")


def test_a_parameter_without_a_default_takes_its_column():
    def declare_required(heat: float):
        """Only its signature is used."""

    Path("table.csv").write_text("t,y,heat\n1,2,5\n")
    assert create_job(declare_required, observations="table.csv").params == {"heat": 5}
    Path("table.csv").write_text("t,y\n1,2\n")
    with pytest.raises(InputError, match="heat has no default"):
        create_job(declare_required, observations="table.csv")
