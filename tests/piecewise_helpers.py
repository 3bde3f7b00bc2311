"""Runs of the piecewise solver that do not depend on timing, and checks of their accuracy."""

import math

import numpy as np

import lagrange_ext
import pinncat

TOL = 1e-6
ROUNDING_ERROR = 1e-12  # below it, neither the error nor its estimate is reproducible


def solve_piecewise(problem, tol=TOL, **settings):
    """Solve with no time limit."""
    return pinncat.solve(
        problem, tol=tol, architecture="piecewise", time_limit=math.inf, **settings
    )


def measure_error(result):
    """The largest relative L2 error of an output, on points that the solver has not used."""
    with lagrange_ext.use_float64(), lagrange_ext.use_seed(123):
        points = result.model.data.geom.random_points(5000)
    expected = result.problem.reference(points)
    errors = np.linalg.norm(result.model.predict(points) - expected, axis=0)
    return (errors / np.linalg.norm(expected, axis=0)).max()


def assert_accurate(result, tol=TOL):
    """The run converged, its error is within `tol`, and its estimate within a factor of 3."""
    assert result.status == "converged", result.message
    error = measure_error(result)
    estimate = result.error_estimate
    message = f"The error is {error:.2e}, its estimate {estimate:.2e}, and tol {tol:g}."
    assert error <= tol, message
    assert 1 / 3 < max(estimate, ROUNDING_ERROR) / max(error, ROUNDING_ERROR) < 3, message
