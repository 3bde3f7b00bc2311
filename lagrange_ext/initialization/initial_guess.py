"""The network that the nonlinear phase starts from."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from lagrange_ext.assembly.collocation import STEPS_PER_SAMPLE, CollocationSet, resample_points
from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.autodiff.taylor import Function
from lagrange_ext.errors import ProblemError
from lagrange_ext.initialization.output_scaling import estimate_output_scales
from lagrange_ext.initialization.random_basis import (
    combine_basis,
    create_random_basis,
)
from lagrange_ext.networks.iterate import NetworkIterate
from lagrange_ext.networks.parallel_mlp import LayeredArchitecture
from lagrange_ext.optimization.levenberg_marquardt import LevenbergMarquardt
from lagrange_ext.optimization.subspace_correction import compute_correction

MAX_ATTEMPTS = 12  # at finite residuals; later ones are flatter, and shifted up or down
OUTPUT_WEIGHT_FACTOR = 0.3  # on the last layer of the first attempt
ROWS_PER_WEIGHT = 2
MAX_GUESS_STEPS, GUESS_LOSS = 30, 1e-6
MOMENT_POINT_COUNT = 200
MAX_FIXED_SAMPLES, FIXED_LOSS = 6, 1e-5  # of the steps at a fixed eigenvalue
TRIAL_STEP_COUNT = 12
MAX_NEWTON_STEPS = 40
NEWTON_NONLINEARITY = 0.2  # the residual that a damped step may add, of what it removes
MIN_NEWTON_DAMPING = 0.01
# Newton's method has converged below the first norm or near the linearized one, if that is below
# the second.
NEWTON_RESIDUAL, MAX_NEWTON_RESIDUAL = 1e-5, 1e-2


def create_random_start(
    problem: LeastSquaresProblem,
    template: NetworkIterate,
    guess: Function | None = None,
    is_trained: bool = True,
) -> NetworkIterate:
    """A random network of the template's architecture, whose residuals are finite.

    Args:
        guess: Maps points, (N, dim), to outputs; the network is fitted to it.
        is_trained: False if it only serves the checks. It then takes just the guess's scales,
            unless it needs the fit for finite residuals.
    """
    for attempt in range(MAX_ATTEMPTS):
        moments = None if is_trained or attempt else _measure_guess(problem, guess)
        start = _draw_network(problem, template, attempt, moments)
        if guess is not None and moments is None:
            start = _fit_guess(problem, start, guess)
        nonfinite = [
            b for b in problem.blocks if not problem.sample_block(b).linearize(start).is_finite
        ]
        if not nonfinite:
            return start
    raise ProblemError(
        f"The residual of {nonfinite[0].name} is NaN or infinite at every start. Look for a root "
        "or logarithm of a negative number, or a division by zero; or give a guess that avoids it."
    )


def create_newton_start(
    problem: LeastSquaresProblem, template: NetworkIterate, check_deadline: Callable[[], None]
) -> NetworkIterate | None:
    """A network fitted to the result of damped Newton steps from zero, in a random basis.

    Their path can avoid a local minimum of the loss. Returns None unless they converge.
    """
    if not template.is_scalable:
        return None
    basis = create_random_basis(problem, template, level=0)
    origin = template.with_variables(problem.variables.start)
    iterate = combine_basis(origin, basis, torch.zeros(basis.size))
    for _ in range(MAX_NEWTON_STEPS):
        correction = compute_correction(problem, iterate, basis, None, check_deadline)
        residual, solution = correction.residual, correction.iterate
        threshold = max(3 * residual.linearized_norm, NEWTON_RESIDUAL)
        if residual.final_norm < threshold < MAX_NEWTON_RESIDUAL:
            guess = problem.create_solution_function(solution)
            return create_random_start(problem, template, guess).with_variables(solution.variables)
        fraction = min(1, NEWTON_NONLINEARITY * residual.initial_norm / residual.final_norm)
        if not fraction > MIN_NEWTON_DAMPING:
            break
        iterate = iterate.interpolate_correction(solution, fraction)
    return None


def fit_with_fixed_eigenvalue(
    problem: LeastSquaresProblem, iterate: NetworkIterate, variables: Tensor
) -> NetworkIterate:
    """Train only the weights: a rough eigenfunction would move the eigenvalue to another mode."""
    iterate, optimizer, collocation = iterate.with_variables(variables), LevenbergMarquardt(), None
    for _ in range(MAX_FIXED_SAMPLES):
        row_count = ROWS_PER_WEIGHT * iterate.weight_count
        collocation = resample_points(problem, iterate, row_count, collocation)
        for _ in range(STEPS_PER_SAMPLE):
            iterate = optimizer.take_step(iterate, collocation, fixes_variables=True)
        if optimizer.loss < FIXED_LOSS:
            break
    return iterate


def approach_solution(problem: LeastSquaresProblem, iterate: NetworkIterate) -> NetworkIterate:
    """Take a few steps, for a check that needs the rough range of the solution."""
    optimizer = LevenbergMarquardt()
    collocation = resample_points(problem, iterate, ROWS_PER_WEIGHT * iterate.weight_count)
    for _ in range(TRIAL_STEP_COUNT):
        iterate = optimizer.take_step(iterate, collocation)
    return iterate


def _evaluate_guess(guess: Function, points: np.ndarray) -> Tensor:
    values = torch.as_tensor(guess(torch.as_tensor(points))).detach().double()
    return values.reshape(len(points), -1) if values.ndim else values.expand(len(points), 1)


def _measure_guess(
    problem: LeastSquaresProblem, guess: Function | None
) -> tuple[Tensor, Tensor] | None:
    """The root mean square and the mean of each output; None if they cannot scale a network."""
    if guess is None or problem.has_transform:
        return None
    values = _evaluate_guess(guess, problem.domain.sample_interior(MOMENT_POINT_COUNT))
    norms = values.square().mean(0).sqrt()
    return (norms, values.mean(0)) if (norms > 0).all() else None


def _fit_guess(
    problem: LeastSquaresProblem, iterate: NetworkIterate, guess: Function
) -> NetworkIterate:
    points = problem.domain.sample_interior(ROWS_PER_WEIGHT * iterate.weight_count)
    target = _evaluate_guess(guess, points)
    norms = target.square().mean(0).sqrt()
    if not problem.has_transform:
        iterate = iterate.with_output_scale(torch.where(norms > 0, norms, iterate.output_scale))
    evaluator = problem.create_output_evaluator(points, target=target)
    weights = torch.where(norms > 0, 1 / norms, 1.0)[:, None] / len(points) ** 0.5
    collocation, optimizer = CollocationSet([evaluator], [weights]), LevenbergMarquardt()
    for _ in range(MAX_GUESS_STEPS):
        iterate = optimizer.take_step(iterate, collocation)
        if optimizer.loss < GUESS_LOSS:
            break
    return iterate


def _draw_network(
    problem: LeastSquaresProblem,
    template: NetworkIterate,
    attempt: int,
    moments: tuple[Tensor, Tensor] | None,
) -> NetworkIterate:
    """Each output has about the magnitude and the mean of `moments`, or else of the problem."""
    architecture = template.architecture
    if not isinstance(architecture, LayeredArchitecture):
        return template
    weights, unit_scale = architecture.draw_weights(), torch.ones_like(architecture.scale)
    network = NetworkIterate(architecture.with_scale(unit_scale), weights, problem.variables.start)
    scale, mean = moments or estimate_output_scales(problem, network)
    scale = scale.expand_as(unit_scale)
    biases = mean / scale + (attempt > 1) * (-1) ** attempt * torch.rand(len(scale))
    for row, bias in zip(architecture.get_output_rows(weights), biases, strict=True):
        row *= OUTPUT_WEIGHT_FACTOR / (1 + attempt) ** 2
        row[-1] = bias
    return network.with_output_scale(scale)
