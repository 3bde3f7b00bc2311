"""Writes the table of docs/accuracy.md: each entry at its target, over seeds 0 to 4.

Usage: python benchmarks/accuracy.py, from the checkout, on an idle machine.
"""

from statistics import median

import pinncat
from pinncat.solver.reference_error import get_max_relative_error
from records import MIN_COMPARED_ERROR, write_table

NU = 0.0031830988618379067
CASES = [
    *[("lane-emden", {"n": n}, 1e-10) for n in range(5)],
    *[("lane-emden", {"n": n}, 1e-8) for n in (0.1, 0.5, 1.5, 4.5, 4.9)],
    ("burgers", {}, 1e-6),
    ("carburizing-constant", {}, 1e-7),
    ("carburizing-variable", {}, 1e-9),
    ("helmholtz", {}, 1e-7),
    ("burgers-2d", {}, 1e-9),
    ("burgers", {"nu": round(NU / 2, 5)}, 1e-6),
    ("burgers", {"nu": round(NU * 3, 5)}, 1e-6),
    ("helmholtz", {"k": 3, "a1": 2, "a2": 2.5}, 1e-7),
    ("burgers-2d", {"nu": 0.05}, 1e-9),
]


def main():
    rows = []
    for name, params, tol in CASES:
        results = [
            pinncat.solve(name, params, tol=tol, seed=seed, architecture="mlp") for seed in range(5)
        ]
        errors = [get_max_relative_error(result.errors) for result in results]
        pairs = zip((result.error_estimate for result in results), errors, strict=True)
        ratios = [
            estimate / error
            for estimate, error in pairs
            if max(estimate, error) > MIN_COMPARED_ERROR
        ]
        seconds = [result.seconds for result in results]
        cells = [
            " ".join([name, *(f"{key}={value}" for key, value in params.items())]),
            f"{tol:.0e}",
            f"{sum(result.status == 'converged' for result in results)} of 5",
            f"{max(errors):.1e}",
            f"{min(ratios):.2f} to {max(ratios):.2f}" if ratios else "both below 1e-11",
            f"{median(seconds):.2f} ({max(seconds):.2f})",
        ]
        print(*cells, flush=True)
        rows.append(cells)
    header = ["entry", "`--tol`", "converged", "worst error", "estimate / error", "seconds (worst)"]
    write_table("docs/accuracy.md", header, rows)


if __name__ == "__main__":
    main()
