"""Measure fits against a classical one, their coverage and their cost, for docs/fitting.md.

Usage: python benchmarks/fitting.py [classical] [coverage] [size], from the checkout.
It resumes. Keep the machine idle for `classical` and `size`.
"""

import sys
import time
from dataclasses import replace
from functools import cache, partial

import numpy as np
from scipy.integrate import odeint
from scipy.interpolate import CubicSpline
from scipy.optimize import brentq, least_squares

import pinncat
from pinncat.references.carburizing import solve_carburizing
from pinncat.specification.job import create_job
from records import measure_once, write_table

sys.path.insert(0, "examples")
import fits

PAGE, DRAW_COUNT, BAND_FACTOR = "docs/fitting.md", 100, 1.96
TEMPERATURES, DEPTHS, NOISE = (1173, 1203, 1233), np.linspace(0.05, 1.8, 15), 0.01
TRUE_CONSTANTS, STARTS = (1.5e-4, 154_800), np.array([1e-4, 1.5e5])
# The number of volumes, the tolerance in time, and whether to extrapolate from half as many.
GRIDS = [
    (100, 1e-7, False),
    (400, 1e-8, False),
    (1600, 1e-9, False),
    (3200, 1e-10, False),
    (400, 1e-10, True),
]


def compute_diffusivity(c, energy, temperature):
    return 47 * np.exp(-1.6 * c - (energy - 27_600 * c) / (8.314 * temperature))


def solve_spectrally(constants, temperature):
    """Return the final profile, as a function of depths."""
    diffusivity = partial(compute_diffusivity, energy=constants[1], temperature=temperature)
    solution = solve_carburizing(
        diffusivity, constants[0], (0, 14_400, 21_600), (1.15, 0.8), 3, 0.2
    )
    return lambda x: solution(np.column_stack([x, np.full(len(x), 21_600)]))[:, 0]


def solve_by_volumes(count, rtol, is_extrapolated, constants, temperature):
    """Likewise. Richardson's extrapolation raises the order from two to four."""
    x = 3 * np.sinh(np.linspace(0, 2, count + 1)) / np.sinh(2)
    gaps, fluxes = np.diff(x), np.zeros(count + 2)
    volumes = (np.append(gaps, 0) + np.append(0, gaps)) / 2

    def compute_rates(c, _, potential):
        diffusivity = compute_diffusivity((c[1:] + c[:-1]) / 2, constants[1], temperature)
        fluxes[0], fluxes[1:-1] = (
            constants[0] * (potential - c[0]),
            diffusivity * (c[:-1] - c[1:]) / gaps,
        )
        return (fluxes[:-1] - fluxes[1:]) / volumes

    c, options = (
        np.full(len(x), 0.2),
        {"ml": 1, "mu": 1, "rtol": rtol, "atol": rtol, "mxstep": 10**5},
    )
    for potential, duration in ((1.15, 14_400), (0.8, 7200)):
        c = odeint(compute_rates, c, [0, duration], (potential,), **options)[-1]
    profile = CubicSpline(x, c)
    if not is_extrapolated:
        return profile
    coarse = solve_by_volumes(count // 2, rtol, False, constants, temperature)
    return lambda depths: (4 * profile(depths) - coarse(depths)) / 3


@cache
def sample_profiles():
    exact = np.concatenate([solve_spectrally(TRUE_CONSTANTS, t)(DEPTHS) for t in TEMPERATURES])
    return np.random.default_rng(0).normal(exact, NOISE)


def fit_classically(solve, rtol, scheme="2-point"):
    """Return the constants and the case depth at 1203 K, their standard errors and the seconds."""
    observed, start_time, step = sample_profiles(), time.perf_counter(), rtol**0.5 / 4

    def compute_residual(logarithms):
        constants = STARTS * np.exp(logarithms - 1)
        return (
            np.concatenate([solve(constants, t)(DEPTHS) for t in TEMPERATURES]) - observed
        ) / NOISE

    def derive_values(logarithms):
        profile = solve(constants := STARTS * np.exp(logarithms - 1), 1203)
        return np.append(constants, brentq(lambda x: profile(np.array([x])).item() - 0.4, 0, 3))

    fit = least_squares(
        compute_residual, np.ones(2), scheme, diff_step=step, xtol=4 * step, ftol=None, gtol=None
    )
    values = derive_values(fit.x)
    gradients = np.array([derive_values(fit.x + 1e-4 * e) - values for e in np.eye(2)]) / 1e-4
    stderr = np.sqrt((gradients * np.linalg.solve(fit.jac.T @ fit.jac, gradients)).sum(0))
    return {
        "values": values.tolist(),
        "stderr": stderr.tolist(),
        "seconds": time.perf_counter() - start_time,
    }


def fit_profiles(tol):
    data = {
        "x": np.tile(DEPTHS, 3),
        "t": 21_600,
        "temperature": np.repeat(TEMPERATURES, len(DEPTHS)),
    }
    data |= {"c": sample_profiles(), "sigma": NOISE}
    start_time = time.perf_counter()
    result = pinncat.solve(fits.carburizing, {"temperature": 1203}, observations=data, tol=tol)
    assert result.status == "converged"
    return {
        "values": [*(u.value for u in result.unknowns.values()), result.derived["case_depth"]],
        "stderr": [
            *(u.stderr for u in result.unknowns.values()),
            result.derived_stderr["case_depth"],
        ],
        "seconds": time.perf_counter() - start_time,
    }


def compare_with_classical():
    reference = measure_once(
        "fit reference", partial(fit_classically, solve_spectrally, 1e-10, "3-point")
    )
    pinncat.solve(fits.create_kinetics(), observations=fits.sample_kinetics())  # for the imports
    methods = {f"pinncat, `tol={tol:.0e}`": partial(fit_profiles, tol) for tol in (1e-6, 1e-4)}
    for grid in GRIDS:
        label = f"{grid[0]:,} volumes" + ", extrapolated" * grid[2]
        scheme = "3-point" if grid[2] else "2-point"  # else the differences would limit it
        methods[label] = partial(fit_classically, partial(solve_by_volumes, *grid), grid[1], scheme)
    rows = []
    for label, method in methods.items():
        record = measure_once(f"fit {label}", method)
        errors = np.abs(np.subtract(record["values"], reference["values"]))
        ratios = (
            errors / reference["values"],
            errors / reference["stderr"],
            np.divide(record["stderr"], reference["stderr"]) - 1,
        )
        rows.append(
            [label, f"{record['seconds']:.1f}", *(f"{np.abs(r).max():.1e}" for r in ratios)]
        )
    header = [
        "method",
        "seconds",
        "relative error",
        "in standard errors",
        "error of the standard errors",
    ]
    write_table(PAGE, header, rows)


def cover_constants(has_sigma, seed):
    data = {k: v for k, v in fits.sample_kinetics(seed=seed).items() if has_sigma or k != "sigma"}
    result = pinncat.solve(fits.create_kinetics(), {"T": 330}, observations=data)
    if result.status != "converged":
        return None
    estimates = {name: (u.value, u.stderr) for name, u in result.unknowns.items()}
    estimates["a prediction at 330 K"] = (
        result.derived["remainder"],
        result.derived_stderr["remainder"],
    )
    exact = *fits.TRUE_CONSTANTS, fits.compute_concentration(fits.TRUE_CONSTANTS, 330, 5)
    return {
        name: abs(value - expected) < BAND_FACTOR * stderr
        for (name, (value, stderr)), expected in zip(estimates.items(), exact, strict=True)
    }


def cover_field(result, name, evaluate_exact):
    if result.status != "converged":
        return None
    field = result.unknown_fields[name]
    points = np.random.default_rng(0).random((1000, len(field.coords)))
    errors = np.abs(field.predict(points) - evaluate_exact(points))
    return {name: np.mean(errors < BAND_FACTOR * field.band(points))}


def resample_entry(entry, seed, count=None):
    """Return the entry without its observations; and others, with a noise of 1% of their spread."""
    job, generator = create_job(entry), np.random.default_rng(seed)
    problem = job.build()
    points = problem.conditions["observed u"].points
    points = points if count is None else generator.random((count, points.shape[1]))
    exact = problem.evaluate_reference(points)[:, 0]
    data = dict(zip(problem.coords, points.T, strict=True)) | {"sigma": 0.01 * exact.std()}

    def create_problem():
        instance = job.build()
        return replace(
            instance, conditions={k: v for k, v in instance.conditions.items() if k != "observed u"}
        )

    return create_problem, data | {"u": generator.normal(exact, data["sigma"])}


def cover_entry(entry, seed):
    problem, data = resample_entry(entry, seed)
    result = pinncat.solve(problem, observations=data)
    return cover_field(result, *next(iter(result.problem.reference_fields.items())))


def cover_source(seed):
    data = {k: v for k, v in fits.sample_forced_decay(end=0.7, seed=seed).items() if k != "sigma"}
    result = pinncat.solve(fits.create_forced_decay(), observations=data)
    return cover_field(result, "source", lambda t: np.cos(3 * t))


def measure_coverage():
    cases = {
        "kinetics, three experiments": partial(cover_constants, True),
        "the same without deviations": partial(cover_constants, False),
        "forced decay, two experiments on 70% of the range, without deviations": cover_source,
        "`diffusivity-field`, 1% noise": partial(cover_entry, "diffusivity-field"),
        "`source-field-2d`, 1% noise": partial(cover_entry, "source-field-2d"),
    }

    def summarize(cover):
        draws = list(filter(None, map(cover, range(DRAW_COUNT))))
        return {"count": len(draws), "means": {k: np.mean([d[k] for d in draws]) for k in draws[0]}}

    rows = []
    for label, cover in cases.items():
        count, means = measure_once(f"coverage {label}", partial(summarize, cover)).values()
        rows.append(
            [label, ", ".join(means), str(count), ", ".join(f"{m:.1%}" for m in means.values())]
        )
    write_table(PAGE, ["problem", "quantity", "converged", "coverage"], rows)


def measure_sizes():
    def create_kinetics_case(experiment_count, count):
        temperatures = np.linspace(300, 340, experiment_count)
        return fits.create_kinetics(), fits.sample_kinetics(temperatures, count // experiment_count)

    counts = 1000, 10_000, 100_000
    cases = [
        ("kinetics", "experiments", (2, 10, 50), lambda n: create_kinetics_case(n, 10 * n)),
        ("kinetics", "observations", counts, partial(create_kinetics_case, 2)),
        *[
            (f"`{entry}`", "observations", counts, partial(resample_entry, entry, 0))
            for entry in ("burgers-viscosity", "diffusivity-field", "source-field-2d")
        ],
    ]

    def measure(create_case, size):
        problem, data = create_case(size)
        start_time = time.perf_counter()
        assert pinncat.solve(problem, observations=data).status == "converged"
        return {"seconds": time.perf_counter() - start_time}

    measure(cases[0][3], 2)  # for the imports
    rows = []
    for label, varied, sizes, create_case in cases:
        records = [
            measure_once(f"size {label} {varied} {n}", partial(measure, create_case, n))
            for n in sizes
        ]
        rows.append(
            [
                label,
                varied,
                "; ".join(f"{n:,}" for n in sizes),
                "; ".join(f"{r['seconds']:.1f}" for r in records),
            ]
        )
    write_table(PAGE, ["problem", "varied", "sizes", "seconds"], rows)


if __name__ == "__main__":
    parts = {
        "classical": compare_with_classical,
        "coverage": measure_coverage,
        "size": measure_sizes,
    }
    for part in sys.argv[1:] or parts:
        parts[part]()
