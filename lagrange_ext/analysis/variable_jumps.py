"""Finds a jump in a residual that moves with a variable, which no Jacobian shows."""

import torch
from torch import Tensor

from lagrange_ext.approximation.protocols import Iterate
from lagrange_ext.assembly.evaluation import BlockEvaluator
from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.autodiff.tracing import SwitchKind
from lagrange_ext.errors import ProblemError

POINT_COUNT, VARIABLE_STEP = 1000, 0.05
BISECTION_COUNT, MIN_JUMP_FRACTION = 24, 0.1  # of the residual's change, that a jump keeps


def check_variable_jumps(problem: LeastSquaresProblem, iterate: Iterate) -> None:
    """Raise `ProblemError` if a fit would follow a wrong gradient because of one."""
    variables = problem.variables
    for block in problem.blocks if problem.is_inverse else ():
        if not block.is_interior and (block.is_observed or len(block.points) > 1):
            continue
        points = (
            problem.domain.sample_interior(POINT_COUNT) if block.is_interior else block.points[0]
        )
        trace, evaluator = problem.create_trace(block, points)
        with trace:
            evaluator.compute_residual(iterate)
        if not any(switch.kind is SwitchKind.JUMP for switch in trace.switches):
            continue
        evaluator = problem.create_evaluator(block, points[None])
        for index in variables.is_constant.nonzero()[0]:
            step = VARIABLE_STEP * torch.eye(variables.size)[index]
            if _has_jump(evaluator, iterate, step):
                raise ProblemError(
                    f"The residual of {block.name} has a jump that moves with the unknown "
                    f"{variables.names[index]}, and a fit cannot follow that. Replace the "
                    "comparison by a smooth step, such as torch.sigmoid((t - t0) / width)."
                )


def _has_jump(evaluator: BlockEvaluator, iterate: Iterate, step: Tensor) -> bool:
    """Whether a row's change along `step` stays large as bisection shortens that."""

    def evaluate(fraction: float) -> Tensor:
        moved = iterate.with_variables(iterate.variables + fraction * step)
        return evaluator.compute_residual(moved).ravel()

    low, high = 0.0, 1.0
    first, middle, last = map(evaluate, (low, 0.5, high))
    row = (first - 2 * middle + last).abs().nan_to_num(0.0, 0.0).argmax()
    below, above = first[row], last[row]
    threshold = MIN_JUMP_FRACTION * (above - below).abs() + 1e-10 * below.abs()
    for _ in range(BISECTION_COUNT):
        value = evaluate(center := (low + high) / 2)[row]
        if (value - below).abs() > (above - value).abs():
            high, above = center, value
        else:
            low, below = center, value
        if not (above - below).abs() > threshold:
            return False
    return True
