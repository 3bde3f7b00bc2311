"""The network's estimated against the true error, over entries and examples, seeds and time limits.

Usage: python benchmarks/effectivity.py, from the checkout. It resumes.
It writes docs/images/effectivity.png.
"""

import sys

import numpy as np

import pinncat
from pinncat.results.figure import create_figure
from pinncat.specification.loader import list_entry_names
from records import MIN_COMPARED_ERROR, measure_run

sys.path.insert(0, "examples")
import textbook
import user_problems

PROBLEMS = [
    *(name for name in list_entry_names() if "field" not in name),  # data limit a field's error
    user_problems.kinetics,
    user_problems.unknown_flux,
    user_problems.square_well,
    user_problems.tissue,
    user_problems.beam,
    user_problems.string,
    user_problems.epidemic,
    user_problems.channel,
    *textbook.PROBLEMS,
]
# The five seeds on default settings; then a loose tolerance, and a short time limit.
ARGUMENT_SETS = [{"seed": seed} for seed in range(5)]
ARGUMENT_SETS += [{"seed": 5, "tol": 1e-2}, {"seed": 6, "tol": 1e-13, "time_limit": 0.3}]


def measure_effectivity():
    figure, ((axes,),) = create_figure(1, 1, "Estimated against true error", panel_width=7)
    runs = []
    for problem in PROBLEMS:
        for arguments in ARGUMENT_SETS:
            run = measure_run(problem, architecture="mlp", **arguments)
            runs.append((run["error"], run["estimate"], run["status"] == "converged", run["tol"]))
    error, estimate, converged, tol = np.array(runs).T
    for label, mask in {"converged": converged == 1, "not converged": converged == 0}.items():
        ratio = (estimate / error)[mask & (np.maximum(error, estimate) > MIN_COMPARED_ERROR)]
        print(
            f"{label}: {mask.sum()} runs; of the {len(ratio)} above 1e-11, "
            f"{(ratio < 1 / 3).sum()} estimates over 3 times too small (lowest ratio "
            f"{ratio.min():.2f}), {(ratio > 3).sum()} over 3 times too large"
        )
        axes.loglog(error[mask], estimate[mask], ".", label=label)
    violation_count = ((converged == 1) & (error > 2 * tol)).sum()
    print(f"converged with an error above twice tol: {violation_count}")
    limits = np.array([1e-15, 10])
    axes.fill_between(
        limits, limits / 3, limits * 3, color="0.9", zorder=0, label="within a factor of 3"
    )
    axes.set(xlabel="true error", ylabel="estimate")
    axes.legend()
    figure.savefig("docs/images/effectivity.png")


def measure_coverage(draw_count=100):
    covered_count = 0
    for seed in range(draw_count):
        data = user_problems.sample_noisy_pressures(seed)
        result = pinncat.solve(
            user_problems.kinetics, {"observed": False}, observations=data, architecture="mlp"
        )
        unknown = result.unknowns["A"]
        covered_count += abs(unknown.value - 7.8e8) < 1.96 * unknown.stderr
    print(f"A ± 1.96 stderr contained the exact value in {covered_count} of {draw_count} draws")


if __name__ == "__main__":
    measure_effectivity()
    measure_coverage()
