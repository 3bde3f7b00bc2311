"""Trains an ordinary DeepXDE network by fitting it to a piecewise solution, its teacher.

That is a regression, which has neither the local minima of a long or stiff problem nor a row for
each observation. The distance from the teacher, plus the teacher's estimate, bounds the error.
"""

import copy
import logging
import math
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from lagrange_ext.approximation.unknowns import Variables
from lagrange_ext.assembly.collocation import STEPS_PER_SAMPLE
from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.backend import dde
from lagrange_ext.cells.network import PiecewiseLagrange
from lagrange_ext.estimation.error_estimator import MAX_LINEARIZATION_ERROR, ZERO_FRACTION
from lagrange_ext.geometry.domain import Domain
from lagrange_ext.initialization.initial_guess import create_random_start
from lagrange_ext.networks.iterate import NetworkIterate
from lagrange_ext.networks.network import Network
from lagrange_ext.networks.network_adapter import NetworkAdapter
from lagrange_ext.networks.parallel_mlp import LayeredArchitecture, split_branches
from lagrange_ext.solver.nonlinear_phase import NonlinearPhase
from lagrange_ext.solver.options import SolverOptions
from lagrange_ext.termination.failures import SolverFailure, run_until_stop
from lagrange_ext.termination.final_checks import format_termination
from lagrange_ext.termination.result import HistoryRecord, TrainingResult
from lagrange_ext.termination.status import Status
from lagrange_ext.training.setup import Goal, Setup, Task, capture_models, supports_piecewise

logger = logging.getLogger(__name__)

MAX_DIM = 2  # with three coordinates, a network is usually the faster of the two
TEACHER_TOL_FRACTION, TEACHER_TIME_FRACTION = 0.2, 0.7
MAX_TEACHER_ERROR = 1e-2
POINTS_PER_CELL, VALIDATION_POINT_COUNT = 4, 4000  # the least of each
WINDOW_STEPS, MIN_WINDOW_GAIN = 18, 2  # on the error, within so many steps; or the fit has stalled
MAX_STALLS = 3  # in a row, once the network cannot be widened
INPUT_GAINS = 4, 16, 64  # on the first layer of each new start; more oscillations need a larger one
ROUNDING_MARGIN = 1.5  # within this factor, an error is due to the model's float type
NOTE = (
    "The network was fitted to the values of a piecewise solution, so its derivatives are less "
    "accurate than tol. PiecewiseLagrange, as the network, keeps that solution itself."
)


class _RoundingLimit(SolverFailure):
    status = Status.PRECISION


def can_distill(task: Task, setup: Setup, goal: Goal) -> bool:
    problem = setup.problem
    is_ordinary = not isinstance(task.model.net, Network | PiecewiseLagrange)
    is_supported = supports_piecewise(problem) and problem.domain.dim <= MAX_DIM
    is_special = setup.preflight.is_eigenproblem or problem.variables.names_with_priors
    return is_ordinary and is_supported and not is_special and goal.step_limit == math.inf


def create_teacher_task(task: Task, setup: Setup) -> Task:
    teacher = PiecewiseLagrange(len(setup.loaded.output_scale))
    teacher._output_transform = setup.problem.transform if setup.problem.has_transform else None
    is_float32 = setup.adapter.dtype != torch.float64
    return task._replace(model=dde.Model(task.model.data, teacher), is_float32=is_float32)


def create_teacher_goal(goal: Goal) -> Goal:
    timer = goal.timer.create_partial(TEACHER_TIME_FRACTION)
    return goal._replace(
        tol=TEACHER_TOL_FRACTION * goal.tol, timer=timer, monitor=None, on_step=None
    )


def is_usable(teacher: PiecewiseLagrange, solved: TrainingResult) -> bool:
    has_solution = solved.status in (Status.CONVERGED, Status.TIME_LIMIT)
    is_accurate = bool(solved.history) and (solved.error_estimate or 0) < MAX_TEACHER_ERROR
    return has_solution and is_accurate and float(teacher.end) == math.inf


class Distillation:
    """`solved` is the result of training `teacher`, which has set the variables."""

    def __init__(
        self,
        task: Task,
        setup: Setup,
        goal: Goal,
        teacher: PiecewiseLagrange,
        solved: TrainingResult,
    ) -> None:
        self._goal, self._solved, self._teacher_error = goal, solved, solved.error_estimate or 0.0
        self._student = NetworkAdapter(task.model.net, Variables(()), setup.adapter.dtype)
        self._problem = problem = _create_regression(task, setup, teacher)
        points, weights = _sample_cells(teacher, problem.domain)
        problem.add_source_points(np.random.permutation(points))
        weights = weights * np.ravel(task.region(points)) if task.region else weights
        self._points, self._roots = torch.as_tensor(points), torch.as_tensor(np.sqrt(weights))
        self._expected = teacher(self._points).detach().T
        norms = (self._roots * self._expected).norm(dim=1)
        scales = self._roots.norm() * setup.random_start.output_scale.abs()
        self._norms = norms.where(norms > ZERO_FRACTION * scales, scales)
        self._history: list[HistoryRecord] = []
        # Until a fit is closer, the result is the network as it was given.
        self._store_best = capture_models([task])
        self._best_error = self._measure(self._student.predict_stored(self._points))
        self._template = setup.loaded.with_variables(torch.zeros(0))
        is_near = self._best_error < MAX_LINEARIZATION_ERROR and self._template.weights.any()
        start = self._template if is_near else create_random_start(problem, self._template)
        options = SolverOptions()
        self._phase = NonlinearPhase(problem, self._student, start, options, None, self._count_step)

    def train(self) -> TrainingResult:
        status, advice = run_until_stop(self._fit, self._goal.timer)
        if status is Status.TIME_LIMIT:
            self._update_best()
        self._store_best()
        if status is Status.CONVERGED and self._solved.status is not Status.CONVERGED:
            status = Status.TIME_LIMIT
        return replace(
            self._solved,
            status=status,
            message=format_termination(status, advice),
            error_estimate=self._estimate,
            history=self._history,
            notes=[*self._solved.notes, NOTE],
        )

    @property
    def _estimate(self) -> float | None:
        return self._solved.error_estimate and self._best_error + self._teacher_error

    def _fit(self) -> None:
        phase, stall_count, gains, error = self._phase, 0, list(INPUT_GAINS), math.inf
        goal = self._goal.tol - self._teacher_error
        goal = (
            goal if self._solved.status is Status.CONVERGED else max(goal, self._teacher_error / 3)
        )
        while stall_count < MAX_STALLS:
            previous_error = error
            for _ in range(WINDOW_STEPS // STEPS_PER_SAMPLE):
                if self._best_error <= goal:
                    return
                phase.take_steps(STEPS_PER_SAMPLE)
                latest_error, rounding_error = self._update_best()
                error = min(error, latest_error)
            logger.info("%d weights: distance %.1e", phase.iterate.weight_count, error)
            if error < max(previous_error / MIN_WINDOW_GAIN, goal):
                stall_count = 0
            elif error < ROUNDING_MARGIN * rounding_error:
                raise _RoundingLimit
            elif error > MAX_LINEARIZATION_ERROR and gains:
                start, error = create_random_start(self._problem, self._template), math.inf
                phase.restart(_scale_inputs(start, gains.pop(0)))
            elif phase.can_widen:
                phase.widen()
            else:
                stall_count += 1
        raise SolverFailure("The network cannot hold the solution. Use PiecewiseLagrange instead.")

    def _update_best(self) -> tuple[float, float]:
        """Returns the latest iterate's error in the model's float type, and its rounding error."""
        iterate, student = self._phase.iterate, self._student
        student.store_iterate(iterate)
        rounded = student.predict_stored(self._points)
        exact = self._problem.create_solution_function(iterate)(self._points).T
        if (error := self._measure(rounded)) < self._best_error:
            self._store_best, self._best_error = lambda: student.store_iterate(iterate), error
        return error, self._measure(self._expected + rounded - exact)

    def _measure(self, values: Tensor) -> float:
        """The largest relative L2 distance of any output, (outputs, N), from the teacher's."""
        errors = (self._roots * (values - self._expected)).norm(dim=1) / self._norms
        return float(errors.nan_to_num(torch.inf, torch.inf).max())

    def _count_step(self) -> None:
        timer, phase, error = self._goal.timer, self._phase, self._estimate
        self._history.append(
            HistoryRecord(len(self._history) + 1, timer.seconds, phase.loss, error)
        )
        with timer.pause():
            store_latest = partial(self._student.store_iterate, phase.iterate)
            self._goal.report(self._history[-1], self._store_best, store_latest)
        timer.check_deadline()


def _create_regression(task: Task, setup: Setup, teacher: PiecewiseLagrange) -> LeastSquaresProblem:
    """The problem whose equation is that the outputs equal the teacher's."""
    data = copy.copy(task.model.data)
    data.bcs, data.pde = [], lambda x, y, expected: y - expected
    data.auxiliary_var_fn = lambda points: teacher(torch.as_tensor(points)).detach()
    return LeastSquaresProblem(data, teacher._output_transform, Variables(()))


def _scale_inputs(iterate: NetworkIterate, gain: float) -> NetworkIterate:
    weights = iterate.weights.clone()
    if isinstance(iterate.architecture, LayeredArchitecture):
        for mlp, part in split_branches(iterate.architecture, weights):
            mlp.split_layers(part)[0].mul_(gain)
    return iterate.with_weights(weights)


def _sample_cells(teacher: PiecewiseLagrange, domain: Domain) -> tuple[np.ndarray, np.ndarray]:
    """Random points, (N, dim), and their weights. Each cell has some, however thin it is."""
    partition = teacher.partition
    volumes = partition.widths.prod(1)
    counts = np.maximum(VALIDATION_POINT_COUNT * volumes / volumes.sum(), POINTS_PER_CELL)
    cells = np.arange(len(partition)).repeat(counts.astype(int))
    points = partition.to_global(cells, np.random.uniform(-1, 1, (len(cells), domain.dim)))
    is_inside = domain.contains(points)
    return points[is_inside], (volumes / counts.astype(int))[cells][is_inside]
