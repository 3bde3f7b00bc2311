from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from file_helpers import write_workbook
from pinncat import InputError
from pinncat.modeling.observations import read_measurements


def read_deviations(source, outputs=("T",)):
    problem = SimpleNamespace(coords=("t",), outputs=outputs, observables={})
    (measurements,) = read_measurements(source, problem, {})
    return np.concatenate([np.ravel(item.sigma) for item in measurements.series])


def write_table(labels, cell="2"):
    Path("table.csv").write_text(f"t,{labels}\n1,300,{cell}\n2,-600,{cell}\n", "utf-8")
    return "table.csv"


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("T,sigma/K", 2),
        ("T (K),sigma", 2),
        ("T (°C),sigma (K)", 2),
        ("T (%),error (%)", 2),
        ("T (wt%),sigma(T) (wt%)", 2),
        ("T (K),sigma (mK)", 2e-3),
        ("T/°C,T_err/µK", 2e-6),
        ("T [MPa],std [kPa]", 2e-3),
        ("T (mm),sd (m)", 2e3),
        ("T (m²/s),sd (mm²/s)", 2e-6),
        ("T (W/(m K)),sd (mW/(m K))", 2e-3),
        ("T (K),error (%)", [6, 12]),
        ("T,error %", [6, 12]),
        ("T,% Error", [6, 12]),
        ("T,rel. error (%)", [6, 12]),
        ("T (K),error (% of reading)", [6, 12]),
        ("T (K),sigma_T [‰]", [0.6, 1.2]),
        ("T (K),sigma (ppm)", [6e-4, 12e-4]),
        ("T,rel_sigma_T", [600, 1200]),
        ("T (K),sigma (rel.)", [600, 1200]),
    ],
)
def test_deviations_are_converted_to_the_unit_of_the_values(labels, expected):
    np.testing.assert_allclose(read_deviations(write_table(labels)), expected)


@pytest.mark.parametrize(
    "labels",
    [
        "T (K),sigma (°F)",
        "T (h),sigma (min)",
        "T,sigma (mK)",
        "T (wt%),error (%)",
        "T,sigma (ppm)",
        "T,error (% FS)",
        "T,error (2σ)",
    ],
)
def test_an_unknown_conversion_is_rejected(labels):
    with pytest.raises(InputError, match=r"row 2, column .*cannot convert the deviation 2 from"):
        read_deviations(write_table(labels))


def test_percent_cells_are_relative():
    np.testing.assert_allclose(read_deviations(write_table("T,error", "2 %")), [6, 12])
    sheets = {"data": [["t", "T", "error (%)"], [1, 300, 0.02], [2, 600, 0.02]]}
    write_workbook(sheets, number_formats={"C2": "0%", "C3": "0.0%"})
    np.testing.assert_allclose(read_deviations("book.xlsx"), [6, 12])
    write_workbook(sheets, number_formats={"C2": '0.00"%"', "C3": '0.00"%"'})
    np.testing.assert_allclose(read_deviations("book.xlsx"), [0.06, 0.12])
    write_workbook(sheets, number_formats={"C2": "0%"})
    with pytest.raises(InputError, match=r"row 3, column error: '0\.02' has no %"):
        read_deviations("book.xlsx")


def test_each_output_gets_its_own_deviations():
    Path("table.csv").write_text("t,u,v,sigma (v),sigma(u)\n1,10,20,0.2,0.1\n")
    np.testing.assert_allclose(read_deviations("table.csv", ("u", "v")), [0.1, 0.2])
    columns = {"t": [1], "u": [10], "v": [20], "rel_sigma": 0.1}
    np.testing.assert_allclose(read_deviations(columns, ("u", "v")), [1, 2])
