"""Solve the 22 cases of PINNacle, and write the table of docs/pinnacle.md.

Usage: python benchmarks/pinnacle.py --data DIR [NUMBER]..., from the checkout, on an idle machine.
DIR holds the files of PINNacle's `ref/` directory, plain or gzipped. It resumes. Given the numbers
of cases, it replaces only their rows.
"""

import argparse
import inspect
import math
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import pinnacle_cases as cases
import pinncat
from records import measure_once, read_table, write_table

PAGE, TIME_LIMIT = "docs/pinnacle.md", 600
HEADER = [
    "case",
    "problem",
    "repair",
    "published",
    "target",
    "status",
    "estimate",
    "error",
    "from its file",
    "seconds",
]


class Case(NamedTuple):
    """One row of the table.

    Attributes:
        problem: An entry's name, or a function.
        published: The lowest error that we know of.
        tol: The target, unless `target` says otherwise.
        file: The name of its solution among PINNacle's files, if that is reliable.
        time_step: Between the blocks of columns of that file, if it has such blocks.
        field: The unknown field that is scored, in place of the solution.
    """

    name: str
    problem: str | Callable
    published: str
    tol: float
    repair: str = ""
    file: str | None = None
    time_step: float | None = None
    target: str | None = None
    field: str | None = None
    params: dict | None = None


DIVERGENCE, OUTLET = "divergence form", "traction-free outlet"
CASES = dict(
    enumerate(
        [
            Case("Burgers1d-C", cases.burgers_1d, "8e-14*", 1e-12, "scored on Cole-Hopf"),
            Case(
                "Burgers2d-C",
                cases.burgers_2d_periodic,
                "2.6e-1",
                1e-2,
                "one period; a seeded start",
                target="none",
            ),
            Case("Poisson2d-C", "laplace-holes", "8.2e-3", 1e-9, file="poisson1_cg_data"),
            Case("Poisson2d-CG", "screened-poisson", "1.4e-2", 1e-9, file="poisson_boltzmann2d"),
            Case("Poisson3d-CG", cases.poisson_3d, "1e-1", 1e-3, file="poisson_3d"),
            Case(
                "Poisson2d-MS",
                cases.poisson_many_materials,
                "5.9e-1",
                1e-3,
                DIVERGENCE,
                "poisson_manyarea",
            ),
            Case(
                "Heat2d-VC",
                cases.heat_two_materials,
                "2.1e-1",
                2e-2,
                f"{DIVERGENCE}; a smoothed interface",
                "heat_darcy",
                0.1,
            ),
            Case("Heat2d-MS", "heat-multiscale", "1.4e-2", 1e-8),
            Case("Heat2d-CG", cases.heat_exchanger, "2.4e-2", 1e-4, "", "heat_complex", 0.1),
            Case(
                "Heat2d-LT",
                "heat-long",
                "1.0",
                1e-3,
                "",
                "heat_longtime",
                0.2,
                params={"duration": 100},
            ),
            Case(
                "NS2d-C",
                cases.lid_driven_flow,
                "1.1e-4*",
                1e-6,
                "p(0, 0) subtracted afterwards; scored without the top corners",
                "lid_driven_a4",
            ),
            Case("NS2d-CG", cases.backward_step, "2.1e-2", 1e-4, OUTLET, "ns_0_obstacle"),
            Case("NS2d-LT", cases.pulsating_flow, "9.7e-1", 1e-3, f"{OUTLET}; no initial pressure"),
            Case("Wave1d-C", "wave", "8.1e-6*", 1e-10),
            Case(
                "Wave2d-CG",
                cases.wave_two_materials,
                "7.9e-1",
                1e-2,
                f"{DIVERGENCE}; a seeded field",
                target="none",
            ),
            Case("Wave2d-MS", "wave-long", "9.8e-1", 1e-6, "a source and an initial velocity"),
            Case(
                "GS",
                "gray-scott",
                "8.0e-2",
                1e-3,
                "periodic; each output scored alone",
                params={"duration": 200},
            ),
            Case("KS", "kuramoto-sivashinsky", "5.1e-7*", 5e-9, "periodic"),
            Case("PNd", "poisson-5d", "1.3e-4", 1e-7),
            Case("HNd", "heat-5d", "1.2e-4", 1e-6),
            Case(
                "PInv",
                "conductivity-field-2d",
                "5.3e-3",
                1e-4,
                "corrected source",
                target="5.3e-3",
                field="a",
            ),
            Case("HInv", cases.heat_inverse, "1.2e-2", 1e-2, target="1.2e-2", field="a"),
        ],
        1,
    )
)


def read_solution(case, result, data):
    """The points, (N, coords), and the values, (N, outputs), of the case's file."""
    table, dim = cases.read_data(data, case.file), len(result.layout.coords)
    if case.time_step is None:
        points, values = np.hsplit(table, [dim])
        is_top_corner = np.isin(points[:, 0], [0, 1]) & (points[:, -1] == 1)
        is_scored = ~(is_top_corner & (case.problem is cases.lid_driven_flow))
        return points[is_scored], values[is_scored]
    nodes, values = np.hsplit(table, [dim - 1])
    times = np.tile(case.time_step * np.arange(values.shape[1]), len(nodes))
    return np.column_stack([nodes.repeat(values.shape[1], 0), times]), values.reshape(-1, 1)


def measure_file_distance(case, result, data):
    """PINNacle's score: one relative L2 norm over all outputs, at the file's points."""
    points, expected = read_solution(case, result, data)
    points[:, -1] = points[:, -1].clip(max=result.layout.upper[-1])
    with warnings.catch_warnings(action="ignore"):  # a mesh's polygon cuts into the holes
        values = result.predict(points)
    if case.problem is cases.lid_driven_flow:
        values[:, 2] -= result.predict([[0, 0]])[0, 2]
    return float(np.linalg.norm(values - expected) / np.linalg.norm(expected))


def measure_field_noise(result, name):
    """The standard error of an unknown field, relative to it, in the L2 norm."""
    field = result.unknown_fields[name]
    points = np.random.default_rng(0).uniform(field.basis.lower, field.basis.upper, (2000, 2))
    return float(np.linalg.norm(field.band(points)) / np.linalg.norm(field.predict(points)))


def measure_case(case, data, time_limit):
    takes_data = callable(case.problem) and "data" in inspect.signature(case.problem).parameters
    params = {"data": str(data)} if takes_data else case.params
    result = pinncat.solve(case.problem, params, tol=case.tol, time_limit=time_limit)
    is_whole = result.solved_end is None
    has_band = case.field and result.unknown_fields[case.field].covariance is not None
    return {
        "status": f"{result.status}{'' if is_whole else f' at {result.format_solved_end()}'}",
        "architecture": result.architecture,
        "estimate": result.error_estimate,
        "error": result.errors.get(case.field or "rel_l2"),
        "noise": measure_field_noise(result, case.field) if has_band else None,
        "distance": measure_file_distance(case, result, data) if case.file and is_whole else None,
        "seconds": result.seconds,
    }


def format_error(error):
    return "-" if error is None or math.isnan(error) else f"{error:.1e}"


def format_row(number, case, run):
    noise = f", noise limit {format_error(run['noise'])}" if run["noise"] else ""
    return [
        f"{number} {case.name}",
        f"`{getattr(case.problem, '__name__', case.problem)}`",
        case.repair,
        case.published.replace("*", r"\*"),
        case.target or f"{case.tol:.0e}",
        f"{run['status']} (`{run['architecture']}`)",
        format_error(run["estimate"]),
        format_error(run["error"]) + noise,
        format_error(run["distance"]),
        f"{run['seconds']:.0f}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("numbers", nargs="*", type=int, choices=CASES, metavar="NUMBER")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--time-limit", type=float, default=TIME_LIMIT, metavar="SECONDS")
    options = parser.parse_args()
    selected = {number: CASES[number] for number in options.numbers or CASES}
    for name in {*cases.INPUT_FILES, *(case.file for case in selected.values() if case.file)}:
        if not any((options.data / f"{name}.dat{suffix}").is_file() for suffix in ("", ".gz")):
            parser.error(f"{options.data} has no {name}.dat. Give PINNacle's ref/ as --data.")
    pinncat.solve("bratu")  # the first run also pays for imports
    for number, case in selected.items():
        run = measure_once(
            f"pinnacle {number} {options.time_limit:g}",
            partial(measure_case, case, options.data, options.time_limit),
        )
        rows = {int(row[0].split()[0]): row for row in read_table(PAGE, HEADER)}
        rows[number] = format_row(number, case, run)
        write_table(PAGE, HEADER, [rows[key] for key in sorted(rows)])


if __name__ == "__main__":
    main()
