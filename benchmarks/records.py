"""Runs and tables that several benchmarks share. Delete runs/records to clear the cache."""

import json
import math
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

import lagrange_ext as ext
import pinncat
from pinncat.solver.reference_error import create_scoring_rule, get_max_relative_error
from pinncat.specification.job import create_job

RUN_DIRECTORY = Path("runs")
RECORD_DIRECTORY = RUN_DIRECTORY / "records"
MIN_COMPARED_ERROR = 1e-11  # below which rounding dominates the ratio of estimate to error
NO_ERRORS = {"rel_l2": math.nan}  # of a problem without a reference


def measure_once(key, measure):
    """Return the record that `measure()` gives, from the cache if it holds `key`."""
    path = RECORD_DIRECTORY / f"{key}.json"
    if not path.exists():
        record = measure()
        if str(record.get("status")).startswith("interrupted"):
            raise KeyboardInterrupt
        RECORD_DIRECTORY.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(record))
        print(key, {name: value for name, value in record.items() if name != "trace"}, flush=True)
    return json.loads(path.read_text())


def measure_run(problem, figure_path=None, **arguments):
    """Solve `problem` once. The errors are the largest over its modes."""
    name = getattr(problem, "__name__", problem)

    def measure():
        result = pinncat.solve(problem, **arguments)
        modes = result.modes or [result]
        if figure_path:
            plot = result.plot_fields if result.unknown_fields else result.plot
            plot().savefig(figure_path, dpi=64)
        return {
            "architecture": result.architecture,
            "status": result.status,
            "tol": result.settings["tol"],
            "seconds": result.seconds,
            "error": max(get_max_relative_error(mode.errors or NO_ERRORS) for mode in modes),
            "estimate": max(mode.error_estimate or math.nan for mode in modes),
            "modes": len(result.modes),
            "has_fields": bool(result.unknown_fields),
        }

    cache_key = " ".join([name, *(f"{key}={value}" for key, value in arguments.items())])
    return measure_once(cache_key, measure)


def create_scoring_set(problem):
    """The points, the weights and the reference values that score a run of `problem`."""
    with ext.use_float64(), ext.use_seed(0):
        instance = create_job(problem).build()
        points, weights = create_scoring_rule(instance)
        return {"points": points, "weights": weights, "values": instance.evaluate_reference(points)}


def measure_peer(library, requirements, problem, *arguments, **variables):
    """Run peer_`library`.py in an environment of its own, and return the record that it prints.

    `variables` are added to its environment variables.
    """
    name = getattr(problem, "__name__", problem)

    def measure():
        environment = RUN_DIRECTORY / f"{library}-env"
        python, scoring_path = environment / "bin/python", RUN_DIRECTORY / "scoring.npz"
        if not python.exists():
            subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], check=True)
        np.savez(scoring_path, **create_scoring_set(problem))
        script = Path(__file__).with_name(f"peer_{library}.py")
        command = [python, script, name, *arguments, scoring_path]
        output = subprocess.check_output(list(map(str, command)), env=os.environ | variables)
        return json.loads(output.splitlines()[-1])

    return measure_once(" ".join(map(str, [library, name, *arguments])), measure)


def format_table(header, rows):
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [header, ["---"] * len(header), *rows])


def read_table(page, header):
    """Return the rows of the page's table that has this header."""
    lines = _find_table(page, header)[0].splitlines()[2:]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def write_table(page, header, rows):
    """Replace the page's table that has this header."""
    match = _find_table(page, header)
    text = match.string[: match.start()] + format_table(header, rows) + match.string[match.end() :]
    Path(page).write_text(text, encoding="utf-8")


def _find_table(page, header):
    text = Path(page).read_text(encoding="utf-8")
    matches = list(re.finditer(re.escape(format_table(header, [])) + r"(\|.*\n)*", text))
    assert len(matches) == 1, f"{page} has {len(matches)} tables headed {header}"
    return matches[0]
