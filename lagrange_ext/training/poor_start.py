"""Decides whether the result of a warm start is accepted, or a cold start must follow."""

import torch

from lagrange_ext.estimation.error_estimator import MAX_LINEARIZATION_ERROR
from lagrange_ext.termination.result import TrainingResult
from lagrange_ext.termination.status import UNFINISHED_STATUSES, Status
from lagrange_ext.training.setup import Setup, Task

COLD_START_NOTE = "The start was too far from a solution, so the run began anew without it."
OTHER_BRANCH_NOTE = "The solution is far from the start, so it may be on another branch."
MIN_SIMILARITY = 0.8  # the cosine between the start and the solution, in each output
COMPARED_POINT_COUNT = 200


def is_poor_start(task: Task, setup: Setup, result: TrainingResult) -> bool:
    """It is if the run failed far from a solution, or may have left the start's branch."""
    if task.start is None or result.status in UNFINISHED_STATUSES:
        return False
    if result.status is Status.STALLED:
        return (result.error_estimate or 1) > MAX_LINEARIZATION_ERROR
    if result.status is not Status.CONVERGED:
        return True
    domain = setup.problem.domain
    x = torch.as_tensor(domain.sample_interior(COMPARED_POINT_COUNT))
    before, after = task.start.create_function(domain)(x), task.model.net(x).detach()
    products, norms = (before * after).sum(0), before.norm(dim=0) * after.norm(dim=0)
    return bool((products < MIN_SIMILARITY * norms).any()) and not _has_one_solution(setup)


def _has_one_solution(setup: Setup) -> bool:
    """Whether it is linear, an initial-value problem, or a fit or a mode that checks select."""
    problem, start = setup.problem, setup.random_start
    if problem.variables.size:
        return problem.is_inverse or setup.preflight.is_eigenproblem
    other, evaluators = start.perturb(), map(problem.sample_block, problem.blocks)
    return problem.is_initial_value_problem or all(
        torch.allclose(e.linearize(start).sensitivity, e.linearize(other).sensitivity, atol=0)
        for e in evaluators
    )
