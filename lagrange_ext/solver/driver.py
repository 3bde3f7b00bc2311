"""The solver's loop: take steps, refine, and carry out what `choose_action` decides."""

import logging
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.estimation.hierarchy import RefinementLevel
from lagrange_ext.estimation.selection import EstimatedIterate
from lagrange_ext.estimation.verifier import Verifier
from lagrange_ext.networks.iterate import NetworkIterate
from lagrange_ext.networks.network_adapter import NetworkAdapter, create_shallow_template
from lagrange_ext.runtime.timer import TimeLimitExceeded, Timer
from lagrange_ext.solver.nonlinear_phase import NonlinearPhase, PhaseSnapshot
from lagrange_ext.solver.options import SolverOptions
from lagrange_ext.solver.policy import (
    Action,
    Decision,
    Restart,
    choose_action,
    estimate_correction_flops,
    estimate_step_flops,
)
from lagrange_ext.solver.refinement import RefinementLoop
from lagrange_ext.solver.resumption import ResumePoint
from lagrange_ext.solver.state import Attempt, BestSummary, SolverState, Stage
from lagrange_ext.solver.strategies import Strategy
from lagrange_ext.solver.time_marching import march_in_time
from lagrange_ext.termination.diagnosis import RunSummary
from lagrange_ext.termination.result import HistoryRecord, Monitor
from lagrange_ext.termination.status import Status

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    """How to run. `train` documents `point_count`, as `points`, and `monitor`."""

    timer: Timer
    first_stage: Stage = Stage.DEEP
    point_count: int | None = None
    monitor: Monitor | None = None
    options: SolverOptions = field(default_factory=SolverOptions)


class _RejectedStart(NamedTuple):
    snapshot: PhaseSnapshot
    best: EstimatedIterate
    observation_weight: float

    @property
    def misfit(self) -> float:
        return sum(misfit.variation_ratio for misfit in self.best.significant_misfits)


class Solver:
    """The owner of the `SolverState`. It updates the measurements; the policy, the schedule."""

    def __init__(
        self,
        problem: LeastSquaresProblem,
        adapter: NetworkAdapter,
        verifier: Verifier,
        strategy: Strategy,
        start: NetworkIterate,
        request: Request,
    ) -> None:
        self._problem, self._adapter, self._verifier = problem, adapter, verifier
        self._strategy, self._start, self._monitor = strategy, start, request.monitor
        self._timer, self._options = request.timer, request.options
        self._phase = NonlinearPhase(
            problem, adapter, start, self._options, request.point_count, self._count_step
        )
        self._state = SolverState(
            verifier.tol,
            request.first_stage,
            Attempt(self._options.initial_steps),
            keeps_correction=adapter.keeps_correction,
            is_initial_value_problem=problem.is_initial_value_problem,
            remaining_rejections=self._options.max_rejected_starts * strategy.rejects_misfits,
        )
        self._history: list[HistoryRecord] = []
        self._last_level: RefinementLevel | None = None
        self._rejected_starts: list[_RejectedStart] = []
        self._horizon = 1.0  # of the last step; see `ResumePoint`

    def run(self, point: ResumePoint | None = None) -> RunSummary:
        """Iterate until a decision to stop, the time limit or Ctrl-C; from `point`, if given."""
        try:
            self._begin(point)
            status = self._iterate_until_stop(point.first_steps if point else None)
        except TimeLimitExceeded:
            status = self._finalize_estimate(Status.TIME_LIMIT)
        except KeyboardInterrupt:
            status = self._finalize_estimate(Status.INTERRUPTED)
        return RunSummary(status, self._last_level, self._history, self._state.variable_history)

    def store_best(self) -> None:
        """Write the best solution so far into the model."""
        best = self._verifier.best
        self._adapter.store_iterate(self._phase.iterate if best is None else best.iterate)

    def store_latest(self) -> None:
        self._adapter.store_iterate(self._phase.iterate)

    def get_resume_point(self) -> ResumePoint:
        phase, state = self._phase, self._state
        return ResumePoint(
            phase.iterate,
            phase.damping,
            state.stage,
            state.attempt,
            state.flop_budget,
            self._horizon,
        )

    def _begin(self, point: ResumePoint | None) -> None:
        phase, state, stride = self._phase, self._state, self._options.initial_stride
        if point is not None and state.stage is not Stage.DIAGNOSTIC:
            phase.begin_stage(point.iterate, point.damping)
            self._state = replace(
                state, stage=point.stage, attempt=point.attempt, flop_budget=point.flop_budget
            )
            if point.horizon < 1:
                march_in_time(phase, stride, point.horizon - stride)
        elif state.stage is Stage.SHALLOW:
            phase.restart(self._strategy.create_start(create_shallow_template(self._start)))

    def _iterate_until_stop(self, steps: int | None) -> Status:
        while True:
            attempt = self._state.attempt
            self._phase.samples_observations = not attempt.has_reached_noise
            self._phase.take_steps(steps or int(attempt.steps), attempt.observation_weight)
            decision, steps = self._refine_network(), None
            self._log_decision(decision)
            self._state = decision.state
            if decision.status is not None:
                return decision.status
            if decision.action is Action.WIDEN:
                self._phase.widen()
            elif decision.restart is not None:
                self._restart(decision.restart, attempt)

    def _refine_network(self) -> Decision:
        """Add levels until the policy chooses another action, and return that decision."""
        start_seconds, refinement = self._timer.seconds, self._begin_refinement()
        while True:
            self._add_level(refinement, self._timer.check_deadline)
            reserve = self._options.reserve_factor * (self._timer.seconds - start_seconds)
            decision = choose_action(replace(self._state, reserved_seconds=reserve), self._options)
            if decision.action is not Action.REFINE:
                return decision
            self._log_decision(decision)
            refinement.enrich_basis(decision.basis_size)

    def _begin_refinement(self) -> RefinementLoop:
        phase, is_admissible = self._phase, self._strategy.is_admissible
        values = self._problem.variables.compute_values(phase.iterate.variables)
        self._state = replace(
            self._state,
            levels=(),
            variable_history=(*self._state.variable_history, tuple(values.tolist())),
            can_widen=phase.can_widen,
            is_admissible=is_admissible(phase.iterate),
        )
        return RefinementLoop(
            self._problem,
            self._adapter,
            self._verifier,
            phase.iterate,
            phase.interior_points,
            is_admissible,
        )

    def _add_level(self, refinement: RefinementLoop, check_deadline: Callable[[], None]) -> None:
        self._last_level, summary = refinement.add_level(check_deadline)
        flops = estimate_correction_flops(summary.basis_size, self._options)
        self._state = replace(
            self._state,
            levels=(*self._state.levels, summary),
            best=self._summarize_best(),
            estimated_step=self._state.step_count,
            flop_budget=self._state.flop_budget - flops,
        )
        self._record_history()

    def _restart(self, restart: Restart, finished: Attempt) -> None:
        phase, verifier, rejected = self._phase, self._verifier, self._rejected_starts
        match restart:
            case Restart.RECOVERY:
                attempt = self._state.attempt.restart_count
                self._strategy.recover(phase, attempt, self._timer.check_deadline)
            case Restart.DEEP_NETWORK:
                if verifier.is_converged:  # to a solution that misses the observations
                    self._reset_best()
                phase.restart(self._start)
            case Restart.NEXT_START | Restart.CLOSEST_START:
                assert verifier.best is not None
                snapshot, weight = phase.create_snapshot(), finished.observation_weight
                rejected.append(_RejectedStart(snapshot, verifier.best, weight))
                self._reset_best()
                if restart is Restart.NEXT_START:
                    self._strategy.restart(phase, self._start, len(rejected) - 1)
                else:
                    self._resume_closest_start()

    def _resume_closest_start(self) -> None:
        closest = min(self._rejected_starts, key=lambda start: start.misfit)
        logger.info("Resume the closest of %d rejected starts", len(self._rejected_starts))
        self._rejected_starts = []
        self._phase.restore(closest.snapshot)
        self._reset_best(closest.best)
        attempt = replace(self._state.attempt, observation_weight=closest.observation_weight)
        self._state = replace(self._state, attempt=attempt)

    def _reset_best(self, best: EstimatedIterate | None = None) -> None:
        self._verifier.reset_best(best)
        self._state = replace(self._state, best=self._summarize_best())

    def _finalize_estimate(self, status: Status) -> Status:
        """Estimate the steps since the last level. A first estimate may use the grace period."""
        logger.info("Step %d: stop (%s)", self._state.step_count, status)
        if self._state.estimated_step < self._state.step_count:
            with suppress(TimeLimitExceeded, KeyboardInterrupt):
                if status is Status.TIME_LIMIT and self._verifier.best is not None:
                    self._state = replace(self._state, flop_budget=math.inf)
                    self._refine_network()
                else:
                    self._add_level(self._begin_refinement(), check_deadline=lambda: None)
        best = self._summarize_best()
        if self._rejected_starts and (
            best.error > self._options.max_linearization_error or best.has_misfit
        ):
            self._resume_closest_start()
            best = self._summarize_best()
        if status is Status.TIME_LIMIT and best.is_converged:
            return Status.MISFIT if best.has_misfit else Status.CONVERGED
        return status

    def _summarize_best(self) -> BestSummary:
        if (best := self._verifier.best) is None:
            return BestSummary()
        return BestSummary(
            error=best.estimate.max_error,
            is_converged=self._verifier.is_converged,
            has_misfit=bool(best.significant_misfits),
            has_clear_misfit=best.has_clear_misfit,
        )

    def _count_step(self) -> None:
        state, self._horizon = self._state, self._problem.domain.time_horizon
        flops = estimate_step_flops(self._phase.iterate.weight_count, self._options)
        flop_budget = state.flop_budget + self._options.budget_per_step * flops
        self._state = replace(state, step_count=state.step_count + 1, flop_budget=flop_budget)
        self._record_history()
        if self._timer.remaining_seconds < state.reserved_seconds:
            raise TimeLimitExceeded

    def _record_history(self) -> None:
        best = self._verifier.best
        error = None if best is None else best.estimate.max_error
        record = HistoryRecord(self._state.step_count, self._timer.seconds, self._phase.loss, error)
        self._history.append(record)
        if self._monitor is not None:
            with self._timer.pause():
                self._monitor(record, self.store_best)

    def _log_decision(self, decision: Decision) -> None:
        state = self._state
        logger.info(
            "Step %d, %d weights, basis %d, residual %.1e, estimate %.1e: %s (%s)",
            state.step_count,
            self._phase.iterate.weight_count,
            state.levels[-1].basis_size,
            state.levels[-1].residual_norm,
            state.best.error,
            decision.action,
            decision.reason,
        )
