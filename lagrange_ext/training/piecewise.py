"""Fits a `PiecewiseLagrange`. The proxy network supplies the scales, and a last-resort start."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import torch

from lagrange_ext.approximation.protocols import Iterate
from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.autodiff.taylor import Function
from lagrange_ext.cells.iterate import Field, PiecewiseIterate, create_field
from lagrange_ext.errors import ProblemError
from lagrange_ext.estimation.error_estimator import ErrorEstimator
from lagrange_ext.initialization.initial_guess import create_random_start
from lagrange_ext.initialization.output_scaling import estimate_output_means
from lagrange_ext.initialization.warm_start import WarmStart
from lagrange_ext.networks.iterate import NetworkIterate
from lagrange_ext.piecewise.driver import PiecewiseSolver, Starts
from lagrange_ext.piecewise.experiment import PiecewiseExperiment
from lagrange_ext.runtime.timer import TimeLimitExceeded
from lagrange_ext.solver.nonlinear_phase import NonlinearPhase
from lagrange_ext.solver.options import SolverOptions
from lagrange_ext.solver.strategies import check_mode_request
from lagrange_ext.termination.failures import run_until_stop
from lagrange_ext.termination.result import TrainingResult
from lagrange_ext.termination.status import Status
from lagrange_ext.training.setup import MAX_PIECEWISE_DIM, Goal, Setup, Task, supports_piecewise

PROXY_STEP_COUNT = 90


class PiecewiseTrainer:
    """`train` documents the arguments."""

    def __init__(self, task: Task, setup: Setup, goal: Goal) -> None:
        net = task.model.net
        problem, _, _, generic, preflight, interfaces = setup
        if not supports_piecewise(problem):
            raise ProblemError(
                "The piecewise architecture needs an equation on a geometry of at most "
                f"{MAX_PIECEWISE_DIM} coordinates that is not a point cloud. Use the "
                "architecture mlp."
            )
        check_mode_request(goal.mode, preflight.is_eigenproblem)
        self._task, self._setup, self._goal = task, setup, goal

        def store_iterate(iterate: PiecewiseIterate) -> None:
            net.store_iterate(iterate)
            problem.variables.assign(iterate.variables)

        field = _create_start_field(setup, task.guess)
        starts = Starts(
            generic,
            task.guess is not None,
            field,
            self._train_proxy,
            partial(_convert_start, setup, task.start) if task.start else None,
            task.start.error if task.start and task.start.is_compatible else math.inf,
            dict(task.state or {}),
        )
        derived = task.create_derived_estimator(store_iterate, goal.tol)
        estimator = ErrorEstimator(problem, task.region, generic, derived)
        self._solver = PiecewiseSolver(
            problem,
            net,
            preflight,
            interfaces,
            starts,
            estimator,
            goal.tol,
            goal.timer,
            goal.memory_limit,
        )

    @cached_property
    def experiment(self) -> PiecewiseExperiment:
        return PiecewiseExperiment(self._solver)

    def train(self) -> TrainingResult:
        """Solve for the solution and any variables at once."""
        solver, report = self._solver, self._goal.report
        solver.tracker.on_record = lambda r: report(r, self._store_best, solver.store_latest)
        result = self.conclude(
            *run_until_stop(lambda: solver.solve(self._goal.mode), self._goal.timer)
        )
        self._store_best()
        covariance = solver.store_covariance() if result.status is Status.CONVERGED else None
        return replace(result, history=solver.tracker.history, covariance=covariance)

    def conclude(self, status: Status, advice: str) -> TrainingResult:
        with self._goal.timer.enforce():
            termination = self._solver.conclude(status, advice)
        tracker, derived = self._solver.tracker, None
        if tracker.best is not None and termination.status is not Status.INTERRUPTED:
            with suppress(KeyboardInterrupt, TimeLimitExceeded), self._goal.timer.enforce():
                derived = tracker.best.estimate.with_derived().derived
        return self._setup.create_result(
            termination, [], tracker.get_result().misfits, None, derived
        )

    def _store_best(self) -> None:
        self._solver.store_best()
        self._task.update_state(self._solver.tracker.get_state)

    def _train_proxy(self, problem: LeastSquaresProblem, start: Iterate) -> Iterate:
        assert isinstance(start, NetworkIterate)
        check_deadline = self._goal.timer.check_deadline
        phase = NonlinearPhase(
            problem, self._setup.adapter, start, SolverOptions(), on_step=check_deadline
        )
        phase.take_steps(PROXY_STEP_COUNT)
        return phase.iterate


def _convert_start(setup: Setup, start: WarmStart, cold: PiecewiseIterate) -> PiecewiseIterate:
    """Its own cells, if they can be used; else its projection on those of `cold`."""
    problem = setup.problem
    if (iterate := start.adopt_cells(cold, problem.domain)) is None:
        function = start.create_function(problem.domain)
        if problem.has_transform:
            fitted = create_random_start(problem, setup.random_start, function)
            setup = setup._replace(random_start=fitted)
        field = _create_start_field(setup, function)
        iterate = cold.with_field(field, cold.partition, cold.degrees)
    return iterate.with_variables(start.compute_vector(problem.variables))


def _create_start_field(setup: Setup, guess: Function | None) -> Field:
    """See `Starts.field`. Under a hard constraint, only the proxy's fit can undo the transform."""
    problem, generic = setup.problem, setup.random_start
    if guess is None:
        conditions = [problem.sample_block(block) for block in problem.conditions]
        means = estimate_output_means(conditions, generic).numpy(force=True)
        return lambda points: np.tile(means, (len(points), 1))
    if problem.has_transform:
        return create_field(generic)

    def evaluate_guess(points: np.ndarray) -> np.ndarray:
        values = torch.as_tensor(guess(torch.as_tensor(points))).double().numpy(force=True)
        columns = values.reshape(len(points) if values.ndim else 1, -1)
        return np.broadcast_to(columns, (len(points), len(generic.output_scale)))

    return evaluate_guess
