"""Time to a given accuracy, beside stock DeepXDE, scimba and the classical references.

Usage: python benchmarks/speed.py [--stock-seeds 3] [ENTRY]..., from the checkout, on an idle
machine. It resumes, and writes the first four tables and the figure of docs/performance.md. Given
entries, it replaces only their rows against stock DeepXDE, which takes up to ten minutes for each
entry and seed. scimba is installed into runs/scimba-env.
"""

import argparse
import json
import subprocess
import sys
import time
from itertools import cycle, islice
from statistics import geometric_mean, median
from typing import NamedTuple

import numpy as np
import torch

import pinncat
from pinncat.comparison.summary import find_time_to_error, reaches_target
from pinncat.results.figure import create_figure
from pinncat.specification.loader import list_entry_names, load_entry
from records import (
    RUN_DIRECTORY,
    create_scoring_set,
    measure_once,
    measure_peer,
    measure_run,
    read_table,
    write_table,
)

PAGE = "docs/performance.md"
SEEDS = range(3)
MAX_COMPARED_ERROR = 0.1  # an error above which no time is compared
TIMING_COLUMNS = ["its seconds", "our error", "our seconds", "ratio"]
TIMED_HEADER = ["entry", "stock's error", *TIMING_COLUMNS, "the reference's seconds"]
UNTIMED_HEADER, MEAN_LABEL = ["entry", "stock ends at"], "geometric mean"
PEER_SECONDS, EARLY_SECONDS = 90, 30
# Of the natural-gradient configurations in peer_scimba.py, the best one on seed 0.
PEER_CONFIGURATIONS = {
    "burgers": "ENG-adaptive",
    "helmholtz": "ENG-adaptive-shallow",
    "burgers-2d": "ENG-adaptive-shallow",
    "allen-cahn": "ENG-adaptive-dense",
}


def measure_baseline(name, seed):
    arguments = {"methods": "stock", "samples": 0, "seeds": seed + 1, "time_limit": 600}
    out = RUN_DIRECTORY / "stock" / name
    return measure_once(
        f"stock {name} {seed}", lambda: pinncat.compare(name, out=out, **arguments).runs[seed]
    )


def measure_reference(name):
    """Time the classical reference, in a separate process since references cache their results."""
    command = [sys.executable, __file__, "--classical", name]
    return measure_once(f"classical {name}", lambda: json.loads(subprocess.check_output(command)))


def measure_scimba(name, configuration, seed):
    requirements = [f"torch=={torch.__version__.split('+')[0]}", "scimba==1.4.1"]
    record = measure_peer("scimba", requirements, name, configuration, seed, PEER_SECONDS)
    return record | truncate_run(record, np.inf)


def truncate_run(run, seconds):
    errors = [error for time, error in run["trace"] if time <= seconds]
    return {"trace": run["trace"], "error": float(np.nanmin(errors))}


class TimingComparison(NamedTuple):
    """Medians over seeds, as a table shows them."""

    target_error: str
    baseline_seconds: str
    error: str
    seconds: str
    ratio: str


def compare_timings(name, baselines):
    """Solve with each baseline's error as `tol`. A run over 10% above it gets the ratio 0."""
    baselines = list(islice(cycle(baselines), len(SEEDS)))
    target_errors = [max(float(f"{baseline['error']:.2g}"), 1e-13) for baseline in baselines]
    one_mode = {"modes": 1} if "eigenvalues" in load_entry(name).kinds else {}
    runs_to_target = [
        measure_run(name, seed=seed, tol=target_error, architecture="mlp", **one_mode)
        for seed, target_error in enumerate(target_errors)
    ]
    baseline_times = [find_time_to_error(baseline, baseline["error"]) for baseline in baselines]
    ratio = median(
        seconds / run["seconds"] if reaches_target(run["error"], run["tol"]) else 0
        for seconds, run in zip(baseline_times, runs_to_target, strict=True)
    )
    return TimingComparison(
        f"{median(target_errors):.1e}",
        f"{median(baseline_times):.0f}",
        f"{median(run['error'] for run in runs_to_target):.1e}",
        f"{median(run['seconds'] for run in runs_to_target):.2f}",
        f"{ratio:.{0 if ratio > 10 else 1}f}",
    )


def compare_with_baseline(name, seeds):
    """Replace the entry's row, and keep the other rows."""
    runs = [measure_baseline(name, seed) for seed in range(seeds)]
    timed_rows, untimed_rows = (
        [row for row in read_table(PAGE, header) if row[0] not in (name, MEAN_LABEL)]
        for header in (TIMED_HEADER, UNTIMED_HEADER)
    )
    if all(run["error"] is not None and run["error"] < MAX_COMPARED_ERROR for run in runs):
        timed_rows.append(
            [name, *compare_timings(name, runs), f"{measure_reference(name)['seconds']:.3f}"]
        )
    else:
        untimed_rows.append([name, ", ".join(f"{run['error'] or np.nan:.1e}" for run in runs)])
    mean = geometric_mean(float(row[TIMED_HEADER.index("ratio")]) for row in timed_rows)
    write_table(
        PAGE, TIMED_HEADER, [*sorted(timed_rows), [MEAN_LABEL, *[""] * 4, f"{mean:.0f}", ""]]
    )
    write_table(PAGE, UNTIMED_HEADER, sorted(untimed_rows))


def compare_with_scimba():
    figure, grid = create_figure(2, 2, "Error against time, seed 0")
    rows = []
    for (name, configuration), axes in zip(PEER_CONFIGURATIONS.items(), grid.flat, strict=True):
        runs = [measure_scimba(name, configuration, seed) for seed in SEEDS]
        broyden = measure_scimba(name, "SS-Broyden", 0)
        compile_seconds = median(run["compiling"] for run in runs)
        early_runs = [truncate_run(run, EARLY_SECONDS) for run in runs]
        early_ratio = compare_timings(name, early_runs).ratio
        others = [early_ratio, f"{compile_seconds:.0f}", f"{broyden['error']:.1e}"]
        rows.append([name, *compare_timings(name, runs), *others])
        runs_to_target = [
            measure_run(name, seed=0, tol=tol, architecture="mlp") for tol in (1e-2, 1e-4, 1e-6)
        ]
        curves = {
            "stock DeepXDE": measure_baseline(name, 0)["trace"],
            "scimba, SS-Broyden": broyden["trace"],
            "scimba, natural gradient": runs[0]["trace"],
        }
        for label, trace in curves.items():
            axes.loglog(*np.array(trace, float).T, label=label)
        final_values = ([run[key] for run in runs_to_target] for key in ("seconds", "error"))
        axes.loglog(*final_values, "o-", label="pinncat, three --tol runs")
        axes.set(title=name, xlabel="seconds", ylabel="relative error", xlim=(0.1, 700))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig("docs/images/speed.png", dpi=90)
    header = ["entry", "scimba's error", *TIMING_COLUMNS]
    header += [f"ratio at {EARLY_SECONDS} s", "its compiling", "SS-Broyden's error"]
    write_table(PAGE, header, rows)


def measure_lowest_error():
    rows = []
    for seed in SEEDS:
        run = measure_run("burgers", seed=seed, tol=3e-9, time_limit=1800)
        errors = (f"{run[key]:.1e}" for key in ("error", "estimate"))
        rows.append([str(seed), run["status"], *errors, f"{run['seconds']:.0f}"])
    write_table(PAGE, ["seed", "status", "error", "estimate", "seconds"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("entries", nargs="*")
    parser.add_argument("--stock-seeds", type=int, default=len(SEEDS))
    parser.add_argument("--classical", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.classical:
        create_scoring_set("wave")  # imports
        start_time = time.perf_counter()
        create_scoring_set(options.classical)
        print(json.dumps({"seconds": time.perf_counter() - start_time}))
        return
    pinncat.solve("bratu", tol=0.1, architecture="mlp")  # warms up
    for name in options.entries or list_entry_names():
        compare_with_baseline(name, options.stock_seeds)
    if not options.entries:
        compare_with_scimba()
        measure_lowest_error()


if __name__ == "__main__":
    main()
