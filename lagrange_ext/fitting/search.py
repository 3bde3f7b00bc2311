"""Seeks a better minimum from other starts."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
from scipy.stats import qmc

from lagrange_ext.approximation.unknowns import Variables
from lagrange_ext.estimation.goodness_of_fit import Misfit
from lagrange_ext.fitting.linear_fit import LinearFit
from lagrange_ext.fitting.minimizer import Minimum
from lagrange_ext.termination.failures import SolverFailure

logger = logging.getLogger(__name__)

MAX_FACTOR = 15  # between a constant's start and the other starts
GRID_SIZE = 201
# These pairs are for cheap solves, and for others. The starts are for each constant and one more.
START_COUNTS, MAX_START_COUNT = (24, 5), 100
DESCENT_COUNTS = 6, 3  # from the best of them
# Of a misfit to the variation of the data. A smaller one is more likely the model's own.
MIN_VARIATION_RATIOS = 0.01, 0.1
MAX_FAILURES = 8  # before any success


def requires_multistart(misfits: Sequence[Misfit], is_cheap: bool) -> bool:
    """Whether another start may fit the observations better."""
    threshold = MIN_VARIATION_RATIOS[not is_cheap]
    return any(
        m.is_significant or (m.is_suspect and m.variation_ratio > threshold) for m in misfits
    )


def may_be_local_minimum(minimum: Minimum, is_cheap: bool) -> bool:
    misfits = minimum.subproblem.fit.measure_misfits(minimum.vector)
    return not minimum.is_stationary or requires_multistart(misfits, is_cheap)


def search_minimum(
    variables: Variables,
    is_cheap: bool,
    evaluate: Callable[[np.ndarray], LinearFit],
    descend: Callable[[LinearFit], Minimum],
    initial_minima: Sequence[Minimum],
) -> Minimum | None:
    """The best of `initial_minima` and of the minima below the most promising starts."""
    count = min(START_COUNTS[not is_cheap] * (variables.size + 1), MAX_START_COUNT)
    logger.info("Search from %d other starts", count)
    fits: list[LinearFit] = []
    for index, vector in enumerate(sample_starts(variables, count)):
        if index == MAX_FAILURES and not fits:
            break
        with suppress(SolverFailure):
            fits = sorted([*fits, evaluate(vector)], key=lambda fit: fit.deviance)
            del fits[DESCENT_COUNTS[not is_cheap] :]
    minima = list(initial_minima)
    for fit in fits:
        minima.append(descend(fit))
        if not may_be_local_minimum(minima[-1], is_cheap):
            break
    return min(minima, key=lambda minimum: minimum.subproblem.fit.deviance, default=None)


def sample_starts(variables: Variables, count: int) -> np.ndarray:
    """Vectors within the bounds, (count, size), whose values are spread evenly in logarithms."""
    start, exponents = variables.start, np.log(MAX_FACTOR) * np.linspace(-1, 1, GRID_SIZE)
    scaled = (variables.start_values / variables.compute_derivatives(start)).numpy(force=True)
    quantiles = qmc.Halton(variables.size, rng=0).random(count)
    starts = np.empty(quantiles.shape)
    for index, is_positive in enumerate(variables.is_positive):
        steps = exponents if is_positive else scaled[index] * np.expm1(exponents)
        steps = steps if scaled[index] else np.sinh(exponents)
        grid = np.unique((float(start[index]) + steps).clip(*variables.bounds[:, index]))
        starts[:, index] = np.interp(quantiles[:, index], np.linspace(0, 1, len(grid)), grid)
    return starts
