"""Trains a neural network."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from lagrange_ext.assembly.collocation import find_source_points
from lagrange_ext.errors import ProblemError
from lagrange_ext.estimation.error_estimator import ErrorEstimator
from lagrange_ext.estimation.verifier import Verifier
from lagrange_ext.geometry.queries import has_time
from lagrange_ext.networks.iterate import NetworkIterate
from lagrange_ext.networks.network_adapter import NetworkAdapter
from lagrange_ext.runtime.global_config import RandomStream, use_seed
from lagrange_ext.runtime.timer import TimeLimitExceeded
from lagrange_ext.solver.driver import Request, Solver
from lagrange_ext.solver.experiment import NetworkExperiment
from lagrange_ext.solver.options import SolverOptions
from lagrange_ext.solver.previous_solution import PreviousSolution
from lagrange_ext.solver.resumption import ResumePoint, create_warm_point
from lagrange_ext.solver.state import Stage
from lagrange_ext.solver.strategies import Strategy, create_strategy
from lagrange_ext.termination.final_checks import FinalChecks, create_unchecked_termination
from lagrange_ext.termination.result import HistoryRecord, TrainingResult
from lagrange_ext.termination.status import Status
from lagrange_ext.training.setup import Goal, Setup, Task


class NetworkTrainer:
    """`train` documents the arguments."""

    def __init__(self, task: Task, setup: Setup, goal: Goal) -> None:
        self._task, self._setup, self._goal = task, setup, goal
        problem = setup.problem
        if goal.timer.remaining_seconds > 0:
            problem.add_source_points(find_source_points(problem, setup.random_start))
        stage = (
            Stage.SHALLOW if goal.shallow_first and setup.adapter.keeps_correction else Stage.DEEP
        )
        stage = Stage.DIAGNOSTIC if setup.preflight.conditions.missing else stage
        is_warm = task.start is not None and not task.state
        is_plane_in_time = problem.domain.dim == 3 and has_time(problem.domain.geometry)
        options = SolverOptions(
            step_limit=SolverOptions.warm_step_limit if is_warm else goal.step_limit,
            paced_steps=goal.step_limit if is_plane_in_time else math.inf,
        )
        self._request = Request(goal.timer, stage, goal.point_count, None, options)

    @cached_property
    def experiment(self) -> NetworkExperiment:
        problem, adapter, _, start, preflight, _ = self._setup
        if not adapter.keeps_correction:
            raise ProblemError(
                "Priors, fields and several experiments need a Network or a PiecewiseLagrange, not "
                f"a {type(adapter.net).__name__}."
            )
        estimator, request = self._create_estimator(start), self._request
        return NetworkExperiment(
            problem, adapter, preflight, estimator, start, self._task.guess, request
        )

    def conclude(self, status: Status, advice: str) -> TrainingResult:
        termination, estimate = self.experiment.conclude(status, advice), self.experiment.estimate
        return self._setup.create_result(
            termination, [], [], None, estimate.derived if estimate else None
        )

    def train(self) -> TrainingResult:
        """Solve for the solution and any variables at once."""
        task, setup, goal = self._task, self._setup, self._goal
        problem, adapter, loaded, random_start, preflight, _ = setup
        is_retraining = not adapter.is_untrained and goal.mode is None
        is_warm_start = is_retraining and bool(loaded.weights.any())
        try:
            with goal.timer.enforce():
                strategy = create_strategy(
                    problem, random_start, task.guess, goal.mode, preflight.is_eigenproblem
                )
                start = loaded if is_warm_start else strategy.prepare_start(random_start)
                point = self._find_resume_point(start, strategy)
        except TimeLimitExceeded:  # in the search for a mode
            problem.variables.assign(problem.variables.start)
            return setup.create_result(
                create_unchecked_termination(None, goal.tol), [], [], None, None
            )
        verifier = Verifier(problem, self._create_estimator(start), goal.tol)
        with use_seed(goal.seed, RandomStream.CHECKS):
            previous = PreviousSolution(problem, adapter.net, verifier) if is_retraining else None

        def store_best() -> None:
            solver.store_best()
            task.update_state(lambda: solver.get_resume_point().pack())

        def report(record: HistoryRecord, _: object) -> None:
            goal.report(record, store_best, solver.store_latest)

        request = replace(self._request, monitor=report)
        solver = Solver(problem, adapter, verifier, strategy, start, request)
        with goal.timer.enforce():
            run = solver.run(point)
        with use_seed(goal.seed, RandomStream.CHECKS), goal.timer.enforce():
            checks = FinalChecks(
                problem, verifier, preflight, strategy.create_checks(is_warm_start)
            )
            termination = checks.conclude_run(run)
        is_converged = termination.status is Status.CONVERGED
        misfits = verifier.best.correction.misfits if verifier.best else []
        covariance = _store_covariance(adapter, verifier) if is_converged else None
        result = setup.create_result(
            termination,
            run.history,
            misfits,
            covariance,
            verifier.best.estimate.derived if verifier.best else None,
        )
        store_best()
        if previous and previous.restore_if_better(is_converged):
            result.notes.append(
                "The model was already closer to the solution, and is left as it was."
            )
        return result

    def _find_resume_point(self, cold: NetworkIterate, strategy: Strategy) -> ResumePoint | None:
        task = self._task
        if task.state:
            return ResumePoint.unpack(task.state, cold)
        if task.start is None:
            return None
        point = create_warm_point(self._setup.problem, task.start, cold, self._request.options)
        return point if strategy.is_admissible(point.iterate) else None

    def _create_estimator(self, start: NetworkIterate) -> ErrorEstimator:
        task, setup = self._task, self._setup
        derived = task.create_derived_estimator(setup.adapter.store_iterate, self._goal.tol)
        return ErrorEstimator(setup.problem, task.region, start, derived)


def _store_covariance(adapter: NetworkAdapter, verifier: Verifier) -> np.ndarray | None:
    """Write the covariance factor into the model. Returns the variables' covariance."""
    if (best := verifier.best) is None or (factor := best.correction.covariance_factor) is None:
        return None
    adapter.store_covariance(best.correction.basis, factor)
    return verifier.estimator.compute_covariance(best.correction.iterate, factor).numpy(force=True)
