"""The derived quantities of a problem: their values, error estimates and standard errors."""

import math
import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np

import lagrange_ext as ext
from pinncat.results.expressions import ROUGH_WARNING
from pinncat.results.result import UNSOLVED_WARNING, Result
from pinncat.specification.problem import Problem


def compute_derived_values(problem: Problem, create_result: Callable[[], Result]) -> list[float]:
    """Return those of the model's present solution, with NaN for any that fails."""
    with warnings.catch_warnings(action="ignore"):
        result = _evaluate_functions(problem, create_result())
    return [result.derived.get(name, math.nan) for name in problem.derived]


def add_derived_quantities(
    result: Result,
    problem: Problem,
    training: ext.TrainingResult,
    create_result: Callable[[], Result],
) -> Result:
    """Return `result` with them. `create_result` describes the model's present solution."""
    result = _evaluate_functions(problem, result)
    estimates: dict[str, float | None] = dict.fromkeys(result.derived)
    stderr, notes = dict(estimates), []
    if training.derived_errors is not None:
        for name, error, magnitude, is_zero in zip(
            problem.derived, *training.derived_errors, strict=True
        ):
            if name not in estimates or not math.isfinite(error):
                continue
            estimates[name] = float(error)
            if is_zero:
                notes.append(
                    f"{name} is zero within its error of {error * magnitude:.0e}. "
                    f"Its estimate is relative to {magnitude:.0e}."
                )
            elif training.status != ext.Status.CONVERGED and error > result.settings["tol"] >= (
                training.error_estimate or 1
            ):
                notes.append(f"The solution meets tol, but the derived quantity {name} does not.")
    if result.has_band and estimates:
        values = result.propagate_covariance(
            lambda: np.array(compute_derived_values(problem, create_result))
        )
        deviations = zip(problem.derived, values.tolist(), strict=True)
        stderr |= {
            name: value for name, value in deviations if name in stderr and math.isfinite(value)
        }
    return replace(
        result, derived_error_estimates=estimates, derived_stderr=stderr, notes=result.notes + notes
    )


def _evaluate_functions(problem: Problem, result: Result) -> Result:
    """Fill `result.derived`. A value that fails, or needs an unsolved part, gets a note instead."""
    for name, function in problem.derived.items():
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("error", f".*({UNSOLVED_WARNING}|{ROUGH_WARNING})")
                value = np.asarray(function(result), dtype=float).item()
            if result.solved_end is not None and math.isnan(value):
                raise ValueError(f"the solution ends at {result.format_solved_end()}")
            result.derived[name] = value
        except Exception as error:  # an error in the user's function must not discard the solution
            result.notes.append(f"{name} could not be derived: {type(error).__name__}: {error}")
    return result
