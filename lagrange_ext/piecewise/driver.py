"""Runs the piecewise solver on a checked problem, and gives the run its status."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lagrange_ext.analysis.preflight import PreflightResult
from lagrange_ext.approximation.protocols import Iterate
from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.cells.iterate import Field, PiecewiseIterate, create_field
from lagrange_ext.cells.legendre import Degrees
from lagrange_ext.cells.mesh import Cell, create_partition
from lagrange_ext.cells.network import PiecewiseLagrange
from lagrange_ext.cells.sampling import BoxSampler
from lagrange_ext.discretization.context import Context, measure_orders
from lagrange_ext.discretization.indicators import weight_by_volume
from lagrange_ext.discretization.probes import Probes, find_features, sample_conditions
from lagrange_ext.estimation.error_estimator import ErrorEstimator
from lagrange_ext.estimation.unresolved.feature_scan import FeatureScan
from lagrange_ext.initialization.resume_state import ResumeState
from lagrange_ext.interfaces.model import Interfaces
from lagrange_ext.piecewise.adaptive import AdaptiveLoop
from lagrange_ext.piecewise.cell_solver import ROUGH_TOLERANCE, CellSolver, Solution
from lagrange_ext.piecewise.conclusion import conclude_run
from lagrange_ext.piecewise.continuation import is_degenerate, solve_by_continuation
from lagrange_ext.piecewise.degrees import choose_degrees
from lagrange_ext.piecewise.eigenmodes import find_piecewise_mode
from lagrange_ext.piecewise.failures import NewtonFailure, Stall
from lagrange_ext.piecewise.layers import grade_toward_layers
from lagrange_ext.piecewise.refinement import choose_max_widths, create_initial_cells
from lagrange_ext.piecewise.remeshing import find_unresolved, match_cells
from lagrange_ext.piecewise.resumption import unpack_iterate
from lagrange_ext.piecewise.tracker import Level, Tracker
from lagrange_ext.piecewise.transient import TransientLoop, can_march
from lagrange_ext.runtime.timer import TimeLimitExceeded, Timer
from lagrange_ext.termination.failures import MissingCondition, SolverFailure, Undetermined
from lagrange_ext.termination.final_checks import (
    MESSAGES,
    SolutionChecks,
    Termination,
    create_unchecked_termination,
)
from lagrange_ext.termination.status import Status
from lagrange_ext.termination.unknown_checks import EigenvalueChecks, UnknownChecks

logger = logging.getLogger(__name__)

MAX_RESCANS = 5
NEGLIGIBLE_TAIL = 1e-3  # of tol; an earlier solution needs no smaller cells than leave this


@dataclass(frozen=True)
class Starts:
    """Functions to start from, none of which is a piecewise polynomial yet.

    Attributes:
        generic: A random function whose residuals are finite; or the fit to the user's guess.
        has_guess: Whether it is that fit.
        field: The outputs before any transform: the guess, or else constants that suit the data.
        improve: Approximates a problem's solution from `generic`, for when Newton's method fails.
        warm: Gives the solution of a `WarmStart`, in the form of the cold one.
        warm_error: The estimated error of that solution for its own problem.
        state: Of an unfinished run to continue; or empty.
    """

    generic: Iterate
    has_guess: bool
    field: Field
    improve: Callable[[LeastSquaresProblem, Iterate], Iterate]
    warm: Callable[[PiecewiseIterate], PiecewiseIterate] | None
    warm_error: float
    state: ResumeState


class MissedFeatures(NamedTuple):
    probes: Probes
    stall: Stall  # names the cell that they affect most


class PiecewiseSolver:
    """Solves for the variables too, if there are any. `train` documents the arguments."""

    def __init__(
        self,
        problem: LeastSquaresProblem,
        network: PiecewiseLagrange,
        preflight: PreflightResult,
        interfaces: Interfaces,
        starts: Starts,
        estimator: ErrorEstimator,
        tol: float,
        timer: Timer,
        memory_limit: float,
    ) -> None:
        self._problem, self._network, self._preflight = problem, network, preflight
        self.starts = starts
        self.context = Context(
            problem,
            BoxSampler(problem.domain.geometry, interfaces.hints, interfaces.markers),
            measure_orders(problem, starts.generic),
            network.periodic,
            preflight.is_eigenproblem,
            1e9 * memory_limit,
            timer.check_deadline,
            interfaces,
            choose_max_widths(problem),
        )
        self._cells = create_initial_cells(self.context, problem.domain.dim)
        self._degrees = choose_degrees(self.context, tol, is_marching=False)
        self.start = self._create_start()
        self.tracker = Tracker(self.context, estimator, tol, timer, self.start)
        self._unknown_checks = UnknownChecks(problem)

    def solve(self, mode_index: int | None) -> None:
        """Return once the tracker has converged, or raise a `SolverFailure`.

        It solves again while a feature that moves with the solution has escaped the cells.
        """
        state, earlier = self.starts.state, self.starts.warm and self.starts.warm(self.start)
        # Any feature may move with a variable, so the scan of the solution then covers them all.
        is_deferred = earlier and self._problem.variables.size and not self.context.is_eigenproblem
        probes = self.find_probes(scans_features=not is_deferred)
        for _ in range(MAX_RESCANS):
            if can_march(self.context, self.starts.generic):
                TransientLoop(self.context, self.tracker, probes, self.start).run(earlier, state)
            else:
                earlier = unpack_iterate(state, self.start) if "corners" in state else earlier
                self._solve_at_once(probes, mode_index, earlier)
            if (missed := self.find_missed_features()) is None:
                return
            probes, state = probes + missed.probes, {}
            self.tracker.discard_best()
        assert missed is not None
        raise missed.stall

    def conclude(self, status: Status, advice: str) -> Termination:
        """Check the tracker's result, for a run that ended with `status`."""
        problem, estimator = self._problem, self.tracker.estimator
        checks = SolutionChecks(
            problem, estimator, FeatureScan(problem), self._preflight, self._unknown_checks
        )
        try:
            return conclude_run(checks, self.tracker, status, advice)
        except KeyboardInterrupt:
            return Termination(Status.INTERRUPTED, MESSAGES[Status.INTERRUPTED])
        except TimeLimitExceeded:
            best = self.tracker.best
            return create_unchecked_termination(best.estimate if best else None, self.tracker.tol)

    def store_best(self) -> None:
        """Write the best solution so far into the network and the variables."""
        self._store_level(self.tracker.get_result())

    def store_latest(self) -> None:
        self._store_level(self.tracker.get_latest())

    def store_covariance(self) -> np.ndarray | None:
        """Write the covariance factor into the network. Returns the variables' covariance."""
        level = self.tracker.get_result()
        if not (steps := level.covariance_steps):
            return None
        factor = torch.stack([step.variables for step in steps])
        self.store_covariance_factor(np.stack([step.coefficients for step in steps]), factor)
        covariance = self.tracker.estimator.compute_covariance(level.iterate, factor)
        self._problem.variables.assign(level.iterate.variables)
        return covariance.numpy(force=True)

    def store_covariance_factor(self, series: np.ndarray, factor: Tensor) -> None:
        """Write the changes of the coefficients and of the variables for each of its columns."""
        self._network.scatter = torch.as_tensor(series)
        self._network.scatter_variables = factor * self._problem.variables.unit

    def find_probes(self, scans_features: bool = True) -> Probes:
        """Those that a solve begins with.

        Raises:
            SolverFailure: If conditions or equations are missing.
        """
        problem, generic = self._problem, self.starts.generic
        if missing := self._preflight.conditions.missing:
            raise MissingCondition(missing.message)
        assert problem.equation is not None
        equations = problem.sample_block(problem.equation).compute_residual(generic)
        if len(equations) < len(generic.output_scale):
            raise Undetermined(problem)
        if not scans_features:
            return sample_conditions(self.context)
        return find_features(self.context, generic) + sample_conditions(self.context)

    def find_missed_features(self) -> MissedFeatures | None:
        """Those of the best solution, if they leave a residual above the tolerance."""
        best, domain = self.tracker.best, self._problem.domain
        assert best is not None
        iterate, partition = best.level.iterate, best.level.iterate.partition
        scale = best.estimate.magnitudes.numpy(force=True)[: len(iterate.output_scale)]
        moved = find_features(self.context, iterate, is_moving=True)
        residuals = np.linalg.norm(moved.measure_residual(iterate, scale), axis=1)
        errors = weight_by_volume(residuals, partition, domain)
        if np.linalg.norm(errors) <= self.tracker.tol:
            return None
        logger.info("A feature of the solution leaves a residual of %.1e", errors.max())
        corners = np.stack([partition.lower, partition.upper])[:, errors.argmax()]
        return MissedFeatures(moved, Stall(domain, corners))

    def list_starts(
        self,
        solver: CellSolver,
        cells: list[Cell] | None,
        degrees: Degrees,
        uses_network: bool = True,
    ) -> list[Callable[[], Solution]]:
        """Ways to a first solution: from the solver's origin, then from ever costlier starts.

        Args:
            cells: None for the initial ones, graded toward the layers at that origin.
        """
        problem, variables = solver.context.problem, solver.origin.variables
        generic = self.starts.generic.with_variables(variables)
        cells = cells or grade_toward_layers(solver.context, self._cells, solver.origin)

        def solve_from_network() -> Solution:
            start = self._project(self.starts.improve(problem, generic))
            return solver.solve(cells, degrees, start)

        attempts: list[Callable[[], Solution]] = [
            partial(solver.solve, cells, degrees, solver.origin),
            partial(solve_by_continuation, solver, cells, degrees),
            *[solve_from_network] * uses_network,
        ]
        return attempts[::-1] if is_degenerate(problem, solver.origin, generic) else attempts

    def _store_level(self, level: Level) -> None:
        self._network.store_iterate(level.iterate, level.end)
        self._problem.variables.assign(level.iterate.variables)

    def _solve_at_once(
        self, probes: Probes, mode_index: int | None, earlier: PiecewiseIterate | None
    ) -> None:
        """The mode of an eigenproblem is searched for again, since `earlier` may now be another."""
        problem, start, mode = self._problem, self.start, None
        cells = grade_toward_layers(self.context, self._cells, earlier or start)
        if self._preflight.is_eigenproblem and (
            mode_index is not None or not self.starts.has_guess
        ):
            problem.remove_conditions(
                [b for b in problem.conditions if b.is_gauge and b.is_integral]
            )
            mode, cells = find_piecewise_mode(self.context, probes, start, cells, mode_index)
        if mode is not None:
            self._unknown_checks = EigenvalueChecks(problem, mode.index, mode_index is None)
            problem.add_conditions(mode.orthogonality_constraints)
        solver = CellSolver(self.context, probes, mode.pair if mode else start, self.tracker.tol)
        if earlier is None:
            self._adapt(solver, cells)
        else:
            self._adapt_from(earlier, solver, cells, mode.pair if mode else earlier)
        if mode is not None:
            eigenvalue = problem.variables.compute_values(
                self.tracker.get_result().iterate.variables
            )
            if not mode.eigenvalue_bracket[0] <= float(eigenvalue) <= mode.eigenvalue_bracket[1]:
                self.tracker.discard_best()
                raise SolverFailure(
                    "The refinement has led to another mode. Give a guess of this one."
                )

    def _adapt(self, solver: CellSolver, cells: list[Cell]) -> None:
        for attempt in self.list_starts(solver, cells, self._degrees):
            try:
                return AdaptiveLoop(solver, self.tracker).run(attempt())
            except NewtonFailure:
                logger.info("Newton's method has failed")
        raise NewtonFailure

    def _adapt_from(
        self,
        earlier: PiecewiseIterate,
        solver: CellSolver,
        cells: list[Cell],
        guess: PiecewiseIterate,
    ) -> None:
        """Begin on the mesh of `earlier`, less the cells that it did not need."""
        tol = self.tracker.tol
        needs_split = partial(find_unresolved, earlier, NEGLIGIBLE_TAIL * tol)
        cells = match_cells(self.context, cells, earlier.partition, needs_split)
        is_calibrated = self.starts.warm_error <= tol
        expected = tol if is_calibrated else ROUGH_TOLERANCE
        solution = solver.solve(cells, max(self._degrees, earlier.degrees), guess, expected)
        AdaptiveLoop(solver, self.tracker, is_calibrated).run(solution)

    def _create_start(self) -> PiecewiseIterate:
        """The guess; else constants, from which Newton's method finds the simplest solution."""
        start = self._project(self.starts.generic)
        simple = start.with_field(self.starts.field, start.partition, start.degrees)
        rows = (self._problem.sample_block(b).linearize(simple) for b in self._problem.blocks)
        return simple if all(part.is_finite for part in rows) else start

    def _project(self, source: Iterate) -> PiecewiseIterate:
        partition = create_partition(self._cells)
        empty = PiecewiseIterate(
            partition,
            np.empty(0),
            source.variables,
            source.output_scale.abs(),
            self._network.periodic,
        )
        return empty.with_field(create_field(source), partition, self._degrees)
