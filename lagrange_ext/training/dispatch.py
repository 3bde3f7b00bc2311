"""Chooses how to train: the solution and the variables at once, or the variables on their own."""

import logging
import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import numpy as np

from lagrange_ext.analysis.validation import check_variables_used
from lagrange_ext.approximation.unknowns import Variables
from lagrange_ext.cells.network import PiecewiseLagrange
from lagrange_ext.errors import ProblemError
from lagrange_ext.estimation.error_estimator import MAX_LINEARIZATION_ERROR
from lagrange_ext.fitting.linear_fit import FitLayout
from lagrange_ext.fitting.search import requires_multistart
from lagrange_ext.networks.network import Network
from lagrange_ext.termination.result import TrainingResult, join_histories
from lagrange_ext.termination.status import UNFINISHED_STATUSES, Status
from lagrange_ext.training.distillation import (
    Distillation,
    can_distill,
    create_teacher_goal,
    create_teacher_task,
    is_usable,
)
from lagrange_ext.training.fit import train_fit
from lagrange_ext.training.network import NetworkTrainer
from lagrange_ext.training.piecewise import PiecewiseTrainer
from lagrange_ext.training.poor_start import COLD_START_NOTE, OTHER_BRANCH_NOTE, is_poor_start
from lagrange_ext.training.setup import Goal, Setup, Task, capture_models, set_up_problem

logger = logging.getLogger(__name__)

MAX_MISFIT_RATIO = 0.99  # a larger ratio is that of the same minimum
DIRECT_STEP_LIMIT = 30  # a network that is then still far from the solution may need hundreds
MAX_DIRECT_OBSERVATIONS = 5000  # more would make up most of the cost of a step


def train_tasks(tasks: Sequence[Task], goal: Goal) -> TrainingResult:
    """`train_experiments` documents the arguments. A poor warm start is followed by a cold one."""
    if tasks[0].start is None or tasks[0].state:
        return _train_tasks(tasks, goal)[0]
    restore_untrained = capture_models(tasks)
    warm, is_poor = _train_tasks(tasks, goal)
    if not is_poor:
        return warm
    logger.info("The warm start failed: restart from a cold start")
    restore_warm = capture_models(tasks)
    restore_untrained()
    if tasks[0].state:
        tasks[0].state.clear()
    cold = _train_tasks([task._replace(start=None) for task in tasks], goal)[0]
    history = join_histories(warm.history, cold.history)
    if warm.status is Status.CONVERGED and cold.status is not Status.CONVERGED:
        restore_warm()
        if cold.status is Status.INTERRUPTED:
            warm = replace(warm, status=cold.status, message=cold.message)
        return replace(warm, history=history, notes=[*warm.notes, OTHER_BRANCH_NOTE])
    return replace(cold, history=history, notes=[*cold.notes, COLD_START_NOTE])


def _train_tasks(tasks: Sequence[Task], goal: Goal) -> tuple[TrainingResult, bool]:
    """Also returns whether a warm start has proved poor."""
    with ExitStack() as stack:
        setups = [_enter_setup(stack, task, goal.seed) for task in tasks]
        _check_variables(tasks, setups, goal)
        if goal.on_step is not None:
            goal.on_step(lambda: None)
        if len(tasks) == 1:
            result = _train_single(tasks[0], setups[0], goal)
            result = replace(result, experiments=[replace(result, history=[], experiments=[])])
        else:
            trainers = [_create_trainer(*pair, goal) for pair in zip(tasks, setups, strict=True)]
            start = _compute_start(tasks[0], FitLayout([s.problem for s in setups]).variables)
            result = train_fit(trainers, [task.label for task in tasks], goal, start)
        return result, is_poor_start(tasks[0], setups[0], result)


def _train_single(task: Task, setup: Setup, goal: Goal) -> TrainingResult:
    """An ordinary network that the equation does not train soon is fitted to a teacher."""
    if not can_distill(task, setup, goal):
        return _train_task(task, setup, goal)
    restore_initial, history = capture_models([task]), []
    if sum(block.group_count for block in setup.problem.observed_blocks) <= MAX_DIRECT_OBSERVATIONS:
        first = _train_task(task, setup, goal._replace(step_limit=DIRECT_STEP_LIMIT))
        is_near = (first.error_estimate or 1) < MAX_LINEARIZATION_ERROR
        if first.status not in (Status.STALLED, Status.TRIVIAL) or (
            first.status is Status.STALLED and is_near
        ):
            return first
        history = first.history
        restore_initial()
    logger.info("Solve by a piecewise polynomial, and fit the network to that")
    teacher_task = create_teacher_task(task, setup)
    try:
        solved = train_tasks([teacher_task], create_teacher_goal(goal))
    except ProblemError:  # it rejects some problems that a network takes
        solved = None
    if solved and solved.status is Status.INTERRUPTED:
        restore_initial()
        result = replace(solved, error_estimate=None, history=[])
    elif solved and is_usable(teacher := teacher_task.model.net, solved):
        result = Distillation(task, setup, goal, teacher, solved).train()
    else:
        restore_initial()
        result = _train_task(task, setup, goal)
    return replace(result, history=join_histories(history, result.history))


def _compute_start(task: Task, variables: Variables) -> np.ndarray | None:
    return task.start.compute_vector(variables).numpy(force=True) if task.start else None


def _enter_setup(stack: ExitStack, task: Task, seed: int) -> Setup:
    try:
        return stack.enter_context(set_up_problem(task, seed))
    except ProblemError as error:
        error.args = (f"For {task.label}: {error}",) if task.label else error.args
        raise


def _create_trainer(task: Task, setup: Setup, goal: Goal) -> PiecewiseTrainer | NetworkTrainer:
    is_piecewise = isinstance(task.model.net, PiecewiseLagrange)
    return (PiecewiseTrainer if is_piecewise else NetworkTrainer)(task, setup, goal)


def _check_variables(tasks: Sequence[Task], setups: Sequence[Setup], goal: Goal) -> None:
    problems = [setup.problem for setup in setups]
    variables = FitLayout(problems).variables
    if len(tasks) > 1 and not all(task.label for task in tasks):
        raise ProblemError("Each of several tasks needs a label.")
    check_variables_used(variables, set().union(*(setup.preflight.used_names for setup in setups)))
    for task, problem in zip(tasks, problems, strict=True):
        for name, item in (problem.variables.unknowns | problem.variables.fields).items():
            if item.definition != getattr(variables.items[name], "definition", None):
                raise ProblemError(
                    f"The unknown {name} is shared, but for {task.label} its start, bounds, prior "
                    "or domain is not as before. Make them the same, or give it another name."
                )
    if not any(problem.has_observations for problem in problems):
        if names := variables.names_with_priors:
            raise ProblemError(
                f"The unknown {names[0]} is a field or has a prior, so it needs observations. "
                "Give some."
            )
        if tasks[0].label:
            raise ProblemError("No experiment has observations. Give some.")


def _train_task(task: Task, setup: Setup, goal: Goal) -> TrainingResult:
    """Each method is the other's fallback, where both apply.

    At once, the variables may follow from conditions, and the observations steer the solution. On
    their own, they take bounds and priors, allow a march, and can be tried at many starts.
    """
    trainer, variables = _create_trainer(task, setup, goal), setup.problem.variables
    if not setup.problem.is_inverse:
        return _train_at_once(trainer, variables)
    is_marched = isinstance(trainer, PiecewiseTrainer) and trainer.experiment.is_marched
    if is_marched or variables.names_with_priors:
        return train_fit([trainer], (), goal, _compute_start(task, variables))
    create_trainer = partial(_create_trainer, task, setup, goal)
    if _prefers_reduced_fit(task, setup):
        first = train_fit([trainer], (), goal, _compute_start(task, variables))
        if first.status in (Status.CONVERGED, *UNFINISHED_STATUSES):
            return first
        logger.info("Solve for the solution and the variables at once")
        return _train_fallback(
            first, task, setup, lambda: _train_at_once(create_trainer(), variables)
        )
    first = _train_at_once(trainer, variables)
    if first.status in UNFINISHED_STATUSES or not isinstance(trainer, PiecewiseTrainer):
        return first
    vector = variables.get_vector().numpy(force=True)
    is_suspect = requires_multistart(first.misfits, trainer.experiment.is_cheap)
    has_failed = first.status is Status.STALLED and first.error_estimate is None
    has_near_zero = first.status is Status.UNDETERMINED and any(variables.find_near_zero(vector))
    if not (is_suspect or has_failed or has_near_zero):
        return first
    logger.info("Fit the variables on their own")
    start = vector if is_suspect else None
    return _train_fallback(
        first, task, setup, lambda: train_fit([create_trainer()], (), goal, start)
    )


def _prefers_reduced_fit(task: Task, setup: Setup) -> bool:
    """A network could meet a noisy derivative by a spike that its residual does not show."""
    problem, net = setup.problem, task.model.net
    if isinstance(net, Network) and any(block.terms.order for block in problem.observed_blocks):
        return True
    return isinstance(net, Network | PiecewiseLagrange) and problem.variables.is_bounded


def _train_at_once(
    trainer: PiecewiseTrainer | NetworkTrainer, variables: Variables
) -> TrainingResult:
    result = trainer.train()
    if result.status is Status.CONVERGED and (message := variables.describe_bound_violation()):
        return replace(result, status=Status.STALLED, message=message, covariance=None)
    return result


def _train_fallback(
    first: TrainingResult, task: Task, setup: Setup, train: Callable[[], TrainingResult]
) -> TrainingResult:
    """The result of `train`, if it is better; else `first`, whose solution is then restored."""
    variables, restore_first = setup.problem.variables, capture_models([task])
    variables.assign(variables.start)
    second = train()
    history = join_histories(first.history, second.history)
    if _measure_misfit(second) < MAX_MISFIT_RATIO * _measure_misfit(first):
        return replace(second, history=history)
    restore_first()
    if second.status is Status.INTERRUPTED:
        first = replace(first, status=second.status, message=second.message)
    elif second.status is Status.TIME_LIMIT:
        first = replace(
            first, notes=[*first.notes, "The time limit ended the search for a better fit."]
        )
    return replace(first, history=history)


def _measure_misfit(result: TrainingResult) -> float:
    """Infinite unless the equation is solved."""
    if result.status not in (Status.CONVERGED, Status.MISFIT):
        return math.inf
    return math.hypot(*(misfit.sigma_ratio or misfit.variation_ratio for misfit in result.misfits))
