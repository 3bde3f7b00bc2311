"""Classical fits of closed forms, to compare with."""

import numpy as np
import pytest
from scipy.optimize import least_squares

from fits import SIGMA, compute_concentration


def create_kinetics_residual(data):
    return lambda constants: (
        (compute_concentration(constants, data["T"], data["t"]) - data["a"]) / SIGMA
    )


def fit_classically(compute_residual, start):
    """The values, their covariance, and the sum of squares."""
    tolerances = dict.fromkeys(("xtol", "ftol", "gtol"), 1e-14)
    fit = least_squares(compute_residual, start, "3-point", x_scale=np.abs(start), **tolerances)
    return fit.x, np.linalg.inv(fit.jac.T @ fit.jac), 2 * fit.cost


def assert_estimates_match(result, values, covariance, rtol=2e-6):
    """For the leading unknowns, as many as there are `values`."""
    assert result.status == "converged", result.message
    estimates = list(result.unknowns.values())[: len(values)]
    assert [estimate.value for estimate in estimates] == pytest.approx(values, rel=rtol)
    stderr = np.sqrt(covariance.diagonal())
    assert [estimate.stderr for estimate in estimates] == pytest.approx(stderr, rel=1e-3)
