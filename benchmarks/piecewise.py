"""Time the piecewise solver on hard problems, and write the tables of two pages in docs/.

Usage: python benchmarks/piecewise.py, from the checkout, on an idle machine. It resumes.
"""

import math
import sys
from importlib import import_module

import pinncat
from records import measure_once, measure_run, write_table

PAGE = "docs/piecewise.md"
ENTRY_TOLERANCES = {
    "robertson": 1e-8,
    "van-der-pol": 1e-8,
    "neutron-star": 1e-8,
    "kdv": 1e-7,
    "allen-cahn": 1e-7,
    "kuramoto-sivashinsky": 1e-8,
    "schrodinger": 3e-4,
    "poisson-l": 1e-7,
    "l-shaped-drum": 1e-7,
}
CYLINDER = {"pressure_difference": 0.11752016697, "drag": 5.57953523384, "lift": 0.010618948146}
EXAMPLES = [
    ("hard_problems", PAGE, "example", 20),
    ("materials", "docs/materials.md", "problem", 60),
]
COLUMNS = ["status", "error", "estimate", "seconds"]


def measure_cylinder():
    result = pinncat.solve("cylinder", architecture="piecewise")
    return {
        "status": result.status,
        "error": max(abs(result.derived[name] / value - 1) for name, value in CYLINDER.items()),
        "estimate": result.error_estimate,
        "seconds": result.seconds,
    }


def format_run(run):
    errors = ("-" if math.isnan(run[key]) else f"{run[key]:.1e}" for key in ("error", "estimate"))
    return [run["status"], *errors, f"{run['seconds']:.1f}"]


def main():
    sys.path.insert(0, "examples")
    pinncat.solve("bratu")  # the first run also pays for imports
    rows = [
        [f"`{name}`", f"{tol:.0e}", *format_run(measure_run(name, tol=tol))]
        for name, tol in ENTRY_TOLERANCES.items()
    ]
    rows.append(["`cylinder`", "1e-05", *format_run(measure_once("cylinder", measure_cylinder))])
    write_table(PAGE, ["entry", "`tol`", *COLUMNS], rows)
    for module, page, label, time_limit in EXAMPLES:
        rows = []
        for problem in import_module(module).PROBLEMS:
            run = measure_run(problem, architecture="piecewise", time_limit=time_limit)
            rows.append([f"`{problem.__name__}`", *format_run(run)])
        write_table(page, [label, *COLUMNS], rows)


if __name__ == "__main__":
    main()
