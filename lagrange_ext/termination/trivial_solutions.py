"""Detects the zero and constant solutions that nonlinear problems often have."""

import torch

from lagrange_ext.analysis.mode_count import is_unstable
from lagrange_ext.approximation.protocols import Iterate
from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.estimation.error_estimator import ErrorEstimate, ErrorEstimator

CONSTANT_MARGIN = 10  # an output that varies by less than this many times its error is constant
LINEARITY_RTOL = 1e-12


def describe_trivial_solution(
    problem: LeastSquaresProblem,
    estimator: ErrorEstimator,
    iterate: Iterate,
    estimate: ErrorEstimate,
) -> str | None:
    """A message if a nonlinear problem gave zero, or a constant output that is unstable."""
    count = len(iterate.output_scale)
    outputs, is_zero = (
        torch.stack(estimator.evaluate_iterate(iterate)[:count]),
        estimate.is_zero[:count],
    )
    tolerances = CONSTANT_MARGIN * estimate.max_error * estimate.magnitudes[:count]
    is_constant = is_zero | (outputs.std(1) < tolerances)
    if not is_constant.any() or not _is_nonlinear(problem, iterate, estimate):
        return None
    if is_zero.all():
        return (
            "The result is zero, which solves this homogeneous nonlinear problem but need not "
            "be its only or its stable solution. Give a guess far from zero to find another."
        )
    for index in is_constant.nonzero().ravel().tolist():
        if not problem.variables.size and is_unstable(problem, iterate, index):
            return (
                f"Output {index + 1} is constant, which solves this nonlinear problem but is "
                "unstable. Give a guess that is not constant to find another solution."
            )
    return None


def _is_nonlinear(problem: LeastSquaresProblem, iterate: Iterate, estimate: ErrorEstimate) -> bool:
    """Whether the linearization differs between two multiples of a random function."""
    factor = float((estimate.magnitudes[0] / iterate.output_scale[0]).clamp_min(1))
    trial = iterate.randomize().scale_outputs(factor)
    for block in problem.blocks:
        evaluator = problem.sample_block(block)
        first, second = (evaluator.linearize(trial.scale_outputs(f)).sensitivity for f in (1, -2))
        if not torch.allclose(first, second, LINEARITY_RTOL, 0):
            return True
    return False
