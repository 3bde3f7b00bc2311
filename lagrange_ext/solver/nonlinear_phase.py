"""Levenberg-Marquardt steps on collocation points that follow the residual."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lagrange_ext.assembly.collocation import STEPS_PER_SAMPLE, CollocationSet, resample_points
from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.initialization.output_scaling import rescale_outputs
from lagrange_ext.networks.iterate import NetworkIterate
from lagrange_ext.networks.network_adapter import NetworkAdapter
from lagrange_ext.optimization.levenberg_marquardt import LevenbergMarquardt
from lagrange_ext.solver.options import SolverOptions


class PhaseSnapshot(NamedTuple):
    iterate: NetworkIterate
    optimizer: LevenbergMarquardt
    collocation: CollocationSet | None
    rows_per_weight: float


class NonlinearPhase:
    """The owner of the network in training, its optimizer and its collocation points.

    Args:
        point_count: The number of equation rows at each start; None to follow the options.
        on_step: Called after each step; it may raise to end the phase.

    Attributes:
        samples_observations: See `resample_points`. It suits only a fit far above their noise.
    """

    _iterate: NetworkIterate
    _optimizer: LevenbergMarquardt
    _collocation: CollocationSet | None
    _rows_per_weight: float

    def __init__(
        self,
        problem: LeastSquaresProblem,
        adapter: NetworkAdapter,
        start: NetworkIterate,
        options: SolverOptions,
        point_count: int | None = None,
        on_step: Callable[[], None] = lambda: None,
    ) -> None:
        self.problem, self.options = problem, options
        self._adapter, self._point_count, self._on_step = adapter, point_count, on_step
        self.samples_observations = False
        self.restart(start)

    @property
    def iterate(self) -> NetworkIterate:
        return self._iterate

    @property
    def loss(self) -> float:
        return self._optimizer.loss

    @property
    def damping(self) -> float:
        return self._optimizer.damping

    @property
    def interior_points(self) -> np.ndarray | None:
        return self._collocation.interior_points if self._collocation else None

    @property
    def can_widen(self) -> bool:
        return self._adapter.can_widen(self._iterate)

    def take_steps(
        self, count: int, observation_weight: float = 1.0, extra_rows: CollocationSet | None = None
    ) -> None:
        """Take `count` steps, and resample the points before every `STEPS_PER_SAMPLE` of them."""
        self._iterate = rescale_outputs(self.problem, self._iterate, self.loss)
        row_count = int(self._rows_per_weight * self._iterate.weight_count)
        row_count = max(min(row_count, self.options.max_rows), self.options.min_rows)
        for completed in range(0, count, STEPS_PER_SAMPLE):
            self._collocation = resample_points(
                self.problem,
                self._iterate,
                row_count,
                self._collocation,
                observation_weight,
                self.samples_observations,
            )
            collocation = self._collocation + extra_rows if extra_rows else self._collocation
            for _ in range(min(STEPS_PER_SAMPLE, count - completed)):
                self._iterate = self._optimizer.take_step(self._iterate, collocation)
                self._on_step()

    def widen(self) -> None:
        """Requires `can_widen`."""
        self._iterate = self._adapter.widen(self._iterate)
        damping = self._optimizer.damping * self.options.widening_damping_factor
        self._optimizer = LevenbergMarquardt(damping, self.loss)

    def restart(self, start: NetworkIterate) -> None:
        """Begin again from `start`, with a new optimizer and new points."""
        options, is_interval = self.options, self.problem.domain.dim == 1
        rows_per_weight = (
            options.interval_rows_per_weight if is_interval else options.rows_per_weight
        )
        if self._point_count is not None:
            rows_per_weight = self._point_count / start.weight_count
        self.restore(PhaseSnapshot(start, LevenbergMarquardt(), None, rows_per_weight))

    def begin_stage(self, start: NetworkIterate, damping: float) -> None:
        """Go on from `start`, on new points: for a problem that has changed a little."""
        self._iterate, self._collocation = start, None
        self._optimizer = LevenbergMarquardt(damping, self.loss)

    def create_snapshot(self) -> PhaseSnapshot:
        optimizer = replace(self._optimizer)
        return PhaseSnapshot(self._iterate, optimizer, self._collocation, self._rows_per_weight)

    def restore(self, snapshot: PhaseSnapshot) -> None:
        self._iterate, self._optimizer, self._collocation, self._rows_per_weight = snapshot
