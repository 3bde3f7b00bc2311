"""A trust-region Gauss-Newton method over the variables. Each step solves every experiment."""

import logging
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lagrange_ext.fitting.evidence import Hyperparameters, estimate_hyperparameters
from lagrange_ext.fitting.linear_fit import LinearFit
from lagrange_ext.fitting.subproblem import Subproblem
from lagrange_ext.linalg.anderson import AndersonMixer
from lagrange_ext.termination.failures import SolverFailure

logger = logging.getLogger(__name__)

MAX_STEPS, MAX_REJECTIONS, MAX_WEIGHT_UPDATES = 60, 10, 25
MIN_WEIGHT_CHANGE = 0.05  # of a hyperparameter's logarithm; smaller ones would delay convergence
NOISE_FRACTION = 0.1  # of the tolerance: the error of the responses that varies from step to step
POOR_GAIN, GOOD_GAIN, LINEAR_GAIN_ATOL = 0.25, 0.75, 0.01  # actual over predicted reduction
MIN_RATE, SLOW_RATE = 1e-3, 0.25  # of a step to the one before; slow ones are accelerated
# A fit with a field ends within this many standard errors of the minimum.
MAX_FIELD_DISTANCE = 0.02

type Evaluate = Callable[[np.ndarray, float, LinearFit | None], LinearFit]


class Minimum(NamedTuple):
    """`vector` is a last, short step from the fit of `subproblem`.

    Attributes:
        rate: The ratio by which the steps were shrinking.
        is_stationary: Whether they had reached their goal.
    """

    subproblem: Subproblem
    vector: np.ndarray
    rate: float
    is_stationary: bool


def minimize_misfit(
    evaluate: Evaluate,
    fit: LinearFit,
    tolerance: float,
    goal: float,
    previous: Minimum | None = None,
    on_step: Callable[[LinearFit], None] = lambda _: None,
) -> Minimum:
    """Iterate from `fit` until the step after the last one is expected to be below `goal`.

    Args:
        evaluate: Solves at a vector, to a tolerance, from an earlier fit.
        previous: The minimum at a larger tolerance.
    """
    subproblem = Subproblem(
        fit, _update_weights(fit, previous and previous.subproblem.weights), tolerance
    )
    rate, last_size, radius = previous.rate if previous else 1.0, 0.0, 1.0
    mixer, rejection_count = None, 0
    for count in range(MAX_STEPS):
        target, is_minimum = subproblem.compute_next_vector(radius)
        size = measure_step(subproblem, target - fit.vector)
        logger.info("Misfit %.6g; the next step is %.1e", math.sqrt(subproblem.loss), size)
        is_contracting = is_minimum and last_size > 0
        rate = float(np.clip(size / last_size, MIN_RATE, 1)) if is_contracting else rate
        if (
            is_minimum
            and (vector := _finish_iteration(subproblem, target, size, rate, goal)) is not None
        ):
            return Minimum(subproblem, vector, rate, True)
        if is_contracting and rate > SLOW_RATE:
            mixer = mixer or AndersonMixer(subproblem.scales)
            target = mixer.extrapolate(fit.vector, target - fit.vector)
            target = target.clip(*fit.layout.variables.bounds)
        else:
            mixer = None
        trial, factor = _try_step(evaluate, subproblem, target)
        length = subproblem.measure_length(target - fit.vector)
        radius = factor * length if factor < 1 else max(radius, factor * length)
        last_size = size if trial and is_minimum else 0.0
        if trial is not None:
            on_step(fit := trial)
            weights = subproblem.weights
            weights = _update_weights(fit, weights) if count < MAX_WEIGHT_UPDATES else weights
            mixer = mixer if weights is subproblem.weights else None
            subproblem = Subproblem(fit, weights, tolerance)
        elif (rejection_count := rejection_count + 1) > MAX_REJECTIONS:
            break
    return Minimum(subproblem, fit.vector, 1.0, False)


def _finish_iteration(
    subproblem: Subproblem, target: np.ndarray, size: float, rate: float, goal: float
) -> np.ndarray | None:
    """The final vector, if the step of this `size` to `target` is short enough.

    With a field it is not taken, as the solution might follow it less closely than the tolerance.
    """
    if subproblem.fit.layout.variables.fields:
        is_near = size <= max(MAX_FIELD_DISTANCE, _estimate_noise(subproblem))
        return subproblem.fit.vector if is_near else None
    return target if size * max(rate, size) <= goal else None


def measure_step(subproblem: Subproblem, step: np.ndarray) -> float:
    """With a field, in standard errors; else relative to the observations and to each variable."""
    distance = subproblem.measure_distance(step)
    if subproblem.fit.layout.variables.fields:
        return distance
    return float(np.abs(step / subproblem.scales).max(initial=distance / subproblem.data_norm))


def _estimate_noise(subproblem: Subproblem) -> float:
    """The norm of the solver's own error in the weighted rows."""
    return NOISE_FRACTION * subproblem.tolerance * subproblem.data_norm


def _update_weights(fit: LinearFit, weights: Hyperparameters | None) -> Hyperparameters:
    updated = estimate_hyperparameters(fit, weights)
    if weights is None:
        return updated
    changes = np.abs(updated.logarithms - weights.logarithms)
    return updated if changes.max(initial=0) > MIN_WEIGHT_CHANGE else weights


def _try_step(
    evaluate: Evaluate, subproblem: Subproblem, target: np.ndarray
) -> tuple[LinearFit | None, float]:
    """The fit at `target`, unless it is worse; and the next radius over the length of this step."""
    try:
        trial = evaluate(target, subproblem.tolerance, subproblem.fit)
    except SolverFailure as failure:
        logger.info("The step is rejected: %s", failure)
        return None, 0.25
    actual = subproblem.loss - Subproblem(trial, subproblem.weights, subproblem.tolerance).loss
    predicted = subproblem.loss - subproblem.predict_loss(target - subproblem.fit.vector)
    error = _estimate_noise(subproblem)
    noise = error * (error + 2 * math.sqrt(subproblem.loss))
    if actual < -noise or (actual <= 0 and predicted > noise):
        return None, 0.25
    gain = actual / predicted if predicted > noise else GOOD_GAIN
    if abs(gain - 1) < LINEAR_GAIN_ATOL:
        return trial, 10.0
    return trial, 0.5 if gain < POOR_GAIN else 1.0 if gain < GOOD_GAIN else 2.0
