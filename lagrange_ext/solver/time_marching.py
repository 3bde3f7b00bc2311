"""Continuation in time: each stage extends the interval, and starts near its solution."""

import logging

import torch

from lagrange_ext.assembly.collocation import STEPS_PER_SAMPLE, CollocationSet
from lagrange_ext.solver.nonlinear_phase import NonlinearPhase

logger = logging.getLogger(__name__)


def march_in_time(phase: NonlinearPhase, stride: float, completed: float = 0.0) -> None:
    """Extend the time horizon from `completed` to 1, in box fractions of the last coordinate.

    A stage that nearly succeeds is repeated, and then widened. One that fails is undone, and tried
    with half the stride. At the shortest stride, it is accepted instead.

    Args:
        stride: The length of the first stage.
    """
    options, start = phase.options, phase.iterate
    failure_count, continuity_rows = 0, None
    while completed < 1:
        horizon = min(completed + stride, 1)
        with phase.problem.domain.limit_time(horizon):
            phase.begin_stage(start, options.stage_damping)
            loss = _train_stage(phase, continuity_rows)
            logger.info("March to %.3g of the time interval: loss %.1e", horizon, loss)
            failure_count = 0 if loss < options.max_stage_loss else failure_count + 1
            is_close = loss < options.max_retry_loss
            if failure_count and not is_close and stride > options.min_stride:
                stride /= 2
                continue
            if failure_count > 1 and is_close and phase.can_widen:
                phase.widen()
            elif not (failure_count == 1 and is_close):
                completed, failure_count = horizon, 0
                continuity_rows = _create_continuity_rows(phase)
                stride *= options.stride_growth if loss < options.easy_stage_loss else 1
            start = phase.iterate


def _train_stage(phase: NonlinearPhase, continuity_rows: CollocationSet | None) -> float:
    for _ in range(phase.options.max_stage_samples):
        phase.take_steps(STEPS_PER_SAMPLE, extra_rows=continuity_rows)
        if phase.loss < phase.options.easy_stage_loss:
            break
    return phase.loss


def _create_continuity_rows(phase: NonlinearPhase) -> CollocationSet:
    """Rows that hold the solution at its present values, up to the present horizon."""
    problem, iterate = phase.problem, phase.iterate
    points = problem.domain.sample_interior(iterate.weight_count // 2)
    values = problem.create_output_evaluator(points).compute_residual(iterate)
    norms = values.norm(dim=1, keepdim=True)
    weights = torch.where(norms > 0, phase.options.continuity_weight / norms, 0.0)
    evaluator = problem.create_output_evaluator(points, target=values.T)
    return CollocationSet([evaluator], [weights.expand_as(values)])
