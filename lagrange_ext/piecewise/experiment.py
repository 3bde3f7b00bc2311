"""An implementation of `Experiment` by the piecewise solver."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch

from lagrange_ext.analysis.preflight import create_forward_problem
from lagrange_ext.cells.legendre import Degrees
from lagrange_ext.discretization.conditions import locate_rows
from lagrange_ext.discretization.factorization import NonFiniteRows
from lagrange_ext.estimation.error_estimator import ErrorEstimator
from lagrange_ext.fitting.experiment import Response, StepLimit
from lagrange_ext.piecewise.cell_solver import CellSolver, Solution
from lagrange_ext.piecewise.driver import PiecewiseSolver
from lagrange_ext.piecewise.failures import NewtonFailure
from lagrange_ext.piecewise.forward import (
    CellForwardSolver,
    ForwardSolution,
    ForwardSolver,
    MarchingForwardSolver,
    solve_from_march,
)
from lagrange_ext.piecewise.tracker import TOL_MARGIN, Level, Tracker
from lagrange_ext.piecewise.transient import MAX_TOLERANCES, can_march
from lagrange_ext.runtime.timer import Timer

MIN_STEP_LIMIT = 1000  # calls of `Context.check_deadline`, which measure the work
UNCONFIRMED_EXCESS = 3  # times tol, that an estimate counts as if it cannot be trusted


@dataclass(frozen=True)
class PiecewiseResponse(Response):
    solution: ForwardSolution


class PiecewiseExperiment:
    """`solver` is that of the problem with its variables. Its tracker holds the result.

    Attributes:
        is_marched: Whether it is a PDE that is solved slab by slab.
    """

    def __init__(self, solver: PiecewiseSolver) -> None:
        self._solver, self.problem = solver, solver.context.problem
        generic = solver.starts.generic
        forward = create_forward_problem(self.problem, generic)
        self.is_cheap = forward.domain.dim == 1
        self._context = replace(solver.context, problem=forward, check_deadline=self._count_step)
        self._can_march = can_march(self._context, generic)
        self.is_marched = self._can_march and forward.domain.dim > 1
        max_local_tolerance = MAX_TOLERANCES[solver.context.problem.domain.dim - 1]
        self.max_tolerance = max_local_tolerance if self.is_marched else math.inf
        self._step_limit, self._has_failed_verification = StepLimit(MIN_STEP_LIMIT), False

    def solve(
        self, variables: np.ndarray, tolerance: float, previous: PiecewiseResponse | None
    ) -> PiecewiseResponse:
        solve = partial(self._forward.solve, variables, tolerance, previous and previous.solution)
        with self._step_limit.apply(tolerance):
            return self._create_response(solve, variables)

    def solve_finer(self, variables: np.ndarray, coarse: PiecewiseResponse) -> PiecewiseResponse:
        solve = partial(self._forward.solve_finer, variables, coarse.solution)
        response = self._create_response(solve, variables)
        if (failure := response.solution.failure) and self._has_failed_verification:
            raise failure
        self._has_failed_verification = failure is not None
        return response

    def select(self, response: PiecewiseResponse, variables: np.ndarray) -> None:
        self._selected, tracker = response, self._solver.tracker
        tracker.best, tracker.get_latest = None, partial(_predict_level, response, variables)

    def verify(self, fine: PiecewiseResponse, variables: np.ndarray) -> float:
        tracker = self._solver.tracker
        level = tracker.get_result()
        estimate = tracker.compare_levels(level, _predict_level(fine, variables))
        tracker.submit(level, estimate.as_unreliable() if fine.solution.failure else estimate, True)
        if tracker.is_converged and (missed := self._solver.find_missed_features()):
            self._forward.probes += replace(missed.probes, context=self._context)
            tracker.discard_best()
        least_tol = TOL_MARGIN * estimate.min_certifiable_tol
        return (
            least_tol if tracker.is_converged else max(least_tol, UNCONFIRMED_EXCESS * tracker.tol)
        )

    def store(self, covariance_factor: np.ndarray | None = None) -> None:
        self._solver.store_best()
        if covariance_factor is not None:
            series = np.tensordot(covariance_factor, self._selected.solution.derivatives, (1, -1))
            self._solver.store_covariance_factor(series, torch.as_tensor(covariance_factor))

    @cached_property
    def _forward(self) -> ForwardSolver[Any]:
        context, solver = self._context, self._solver
        probes = replace(solver.find_probes(), context=context)
        start = solver.start.with_variables(torch.zeros(0))
        if self.is_marched:
            return MarchingForwardSolver(context, probes, start)
        estimator = ErrorEstimator(context.problem, solver.tracker.estimator.is_scored, start)

        def create_tracker(tolerance: float) -> Tracker:
            return Tracker(context, estimator, tolerance, Timer(None), start)

        return CellForwardSolver(
            context, probes, start, create_tracker, self._list_starts, self._can_march
        )

    def _list_starts(self, solver: CellSolver, degrees: Degrees) -> list[Callable[[], Solution]]:
        """A network is too slow a start once any solve has succeeded."""
        attempts = self._solver.list_starts(
            solver,
            None,
            degrees,
            uses_network=not self._step_limit.has_solved and not self._can_march,
        )
        return (
            [attempts[0], partial(solve_from_march, solver, degrees)]
            if self._can_march
            else attempts
        )

    def _create_response(
        self, solve: Callable[[], ForwardSolution], variables: np.ndarray
    ) -> PiecewiseResponse:
        self.problem.variables.assign(vector := torch.as_tensor(variables))
        try:
            solution = solve()
        except NonFiniteRows:
            raise NewtonFailure from None
        iterate, residuals, jacobians = solution.level.iterate.with_variables(vector), [], []
        for block in self.problem.observed_blocks:
            row_set = locate_rows(self.problem, block, iterate.partition, block.points)
            rows = row_set.linearize(iterate)
            residuals.append(rows.residual)
            jacobians.append(
                rows.variable_jacobian + row_set.apply_to_series(rows, solution.derivatives)
            )
        return PiecewiseResponse(variables, residuals, jacobians, solution)

    def _count_step(self) -> None:
        self._solver.context.check_deadline()
        self._step_limit.count_step()


def _predict_level(response: PiecewiseResponse, variables: np.ndarray) -> Level:
    iterate = response.solution.predict_iterate(variables).with_variables(
        torch.as_tensor(variables)
    )
    return replace(response.solution.level, iterate=iterate, misfits=[])
