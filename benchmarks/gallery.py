"""Solve every entry on default settings and five seeds, and write docs/gallery.md.

Usage: python benchmarks/gallery.py [ENTRY]..., from the checkout, on an idle machine. It resumes.
Given entries, it measures only those, and keeps the other rows.
"""

import math
import sys
from pathlib import Path

import pinncat
from pinncat.problems import KINDS
from pinncat.specification.loader import list_entry_names, load_entry
from records import MIN_COMPARED_ERROR, format_table, measure_run, read_table

SEEDS, IMAGE_DIRECTORY = range(5), Path("docs/images/gallery")
PAGE, MAX_REPEATED_SECONDS = "docs/gallery.md", 10
INTRODUCTION = """# Gallery

`python benchmarks/gallery.py` writes this page from the entries, on two cores of an AMD EPYC.
Each is solved on its default settings, for seeds 0 to 4, or seed 0 alone if that takes over 10 s.
The error is the
worst over seeds, modes, outputs and unknowns; the seconds and the picture are those of seed 0.
The error is sampled, so it misses the thin layer after a jump in time, which the estimate includes.
That of an unknown field is mostly what its data leave open, and no part of the estimate.
"""
COLUMNS = [
    "entry",
    "architecture",
    "`tol`",
    "converged",
    "worst error",
    "estimate / error",
    "seconds",
]


def measure_entry(name):
    runs = [measure_run(name, IMAGE_DIRECTORY / f"{name}.png", seed=0)]
    if runs[0]["seconds"] < MAX_REPEATED_SECONDS:
        runs += [measure_run(name, seed=seed) for seed in SEEDS[1:]]
    ratios = [
        r["estimate"] / r["error"]
        for r in runs
        if max(r["estimate"], r["error"]) > MIN_COMPARED_ERROR
    ]
    error_cells = [
        f"{max(run['error'] for run in runs):.1e}",
        f"{min(ratios):.1f} to {max(ratios):.1f}" if ratios else "both below 1e-11",
    ]
    if runs[0].get("has_fields"):
        error_cells[1] = "-"
    return [
        f"[{name}](#{name})",
        ", ".join(sorted({run["architecture"] for run in runs})),
        f"{runs[0]['tol']:.0e}",
        f"{sum(run['status'] == 'converged' for run in runs)} of {len(runs)}",
        *(["no reference", "-"] if math.isnan(runs[0]["error"]) else error_cells),
        f"{runs[0]['seconds']:.1f}" + f" for {runs[0]['modes']} modes" * (runs[0]["modes"] > 1),
    ]


def main():
    IMAGE_DIRECTORY.mkdir(exist_ok=True)
    pinncat.solve("bratu")  # the first run also pays for imports
    rows = {row[0]: row for row in read_table(PAGE, COLUMNS)}
    rows |= {row[0]: row for row in map(measure_entry, sys.argv[1:] or list_entry_names())}
    groups = {
        kind: [n for n in list_entry_names() if load_entry(n).kinds[0] == kind] for kind in KINDS
    }
    ordered_rows = [rows[f"[{name}](#{name})"] for names in groups.values() for name in names]
    lines = [INTRODUCTION, format_table(COLUMNS, ordered_rows)]
    for kind, names in groups.items():
        lines.append(f"## {KINDS[kind]}\n")
        for name in names:
            image_link = f"![{name}](images/gallery/{name}.png)"
            lines.append(f"### {name}\n\n{load_entry(name).description}\n\n{image_link}\n")
    Path(PAGE).write_text("\n".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
