"""Solves on all cells at once, and takes one step of refinement."""

import logging
import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lagrange_ext.cells.iterate import PiecewiseIterate
from lagrange_ext.cells.legendre import Degrees
from lagrange_ext.cells.mesh import Cell, create_partition
from lagrange_ext.discretization.context import Context
from lagrange_ext.discretization.factorization import Factorization, NonFiniteRows
from lagrange_ext.discretization.indicators import Indicators, compute_indicators, weight_by_volume
from lagrange_ext.discretization.newton import NewtonLimits, NewtonResult, solve_newton
from lagrange_ext.discretization.probes import Probes
from lagrange_ext.discretization.rows import HomotopyRows
from lagrange_ext.discretization.sensitivity import (
    Sensitivity,
    analyze_fit,
    choose_observation_weight,
    measure_sensitivity,
)
from lagrange_ext.discretization.system import Discretization
from lagrange_ext.estimation.error_estimator import ZERO_FRACTION
from lagrange_ext.piecewise.degrees import raise_degrees
from lagrange_ext.piecewise.failures import NewtonFailure, RoundingStall, Stall
from lagrange_ext.piecewise.refinement import refine_cells, select_cells, split_at_corners
from lagrange_ext.piecewise.tracker import ROUNDING_INDICATOR, Level
from lagrange_ext.termination.failures import SolverFailure

logger = logging.getLogger(__name__)

NEWTON_LIMITS = NewtonLimits(max_factorizations=30, min_damping=1e-3)
MIN_OBSERVATION_WEIGHT = 1e-5  # its square bounds the bias of a fit
FIXED_LIMITS = NewtonLimits(max_factorizations=3, min_damping=0.1)  # before the variables move
ROUGH_TOLERANCE = 1e-3
NEWTON_FRACTION = 1e-3  # of the indicator that is expected
INTERVAL_FRACTION = 1e-6  # of tol, on an interval, where steps are cheap and errors often tiny
UNMARKED_FRACTION = 0.1  # of the indicator, that one refinement may leave
WIDESPREAD_FRACTION = 0.3  # of the volume
UNRESOLVED = 0.03  # a larger indicator does not fall quickly with the degree yet
DOMINANT_REMAINDER = 1 / 3  # of the indicator, outside the cells that dominate it
# An error is shared if they are this fraction of all cells, and so many, by dimension.
SHARED_FRACTION, SHARED_COUNTS = 0.2, {1: math.inf, 2: 8, 3: 1}
MAX_DEGREES = {1: 0, 2: 18, 3: 16}
DEGREE_GAINS = {1: 0, 2: 300, 3: 1e6}  # a smaller reduction costs less by degrees than by cells
MIN_DEGREE_GAIN = 2  # on the indicator; with less, the convergence is algebraic
# At a singular corner, a level of cells gains less than this. Among few cells, none stands out.
LEVEL_GAIN, MAX_EXTRA_LEVELS, MIN_GRADED_COUNT = 5, 3, 10
ISOTROPIC_EXPONENT = 0.3  # on the tails of a widespread error, so that most axes are split
MARKING_FRACTION = 0.125  # of the largest error; a smaller one may be caused by that


@dataclass(frozen=True)
class Solution:
    """A level with what its refinement needs.

    Attributes:
        errors: Each cell's part of the level's indicator.
        observation_weight: The one that it was solved with.
        is_singular: Whether higher degrees have gained little on the way to it.
    """

    level: Level
    cells: list[Cell]
    errors: np.ndarray
    indicators: Indicators
    sensitivity: Sensitivity
    observation_weight: float
    is_singular: bool = False

    @property
    def indicator(self) -> float:
        return self.level.indicator


@dataclass(frozen=True)
class CellSolver:
    """Solves the problem, or a member of a homotopy, on any cells.

    Attributes:
        origin: The start of Newton's method, and the point at which the homotopy is linearized.
        fraction: Of the problem's nonlinear part.
    """

    context: Context
    probes: Probes
    origin: PiecewiseIterate
    tol: float
    fraction: float = 1.0

    def solve(
        self,
        cells: list[Cell],
        degrees: Degrees,
        guess: PiecewiseIterate,
        expected_indicator: float = ROUGH_TOLERANCE,
        observation_weight: float = 1.0,
    ) -> Solution:
        """Raises `NewtonFailure`."""
        context, partition = self.context, create_partition(cells)
        iterate = guess.project(partition, degrees)
        discretization = Discretization(context, partition, degrees)
        if self.fraction < 1:
            origin = self.origin.project(partition, degrees)
            discretization.row_sets[:] = (
                HomotopyRows(rows, origin, self.fraction) if rows.block else rows
                for rows in discretization.row_sets
            )
        tolerance = NEWTON_FRACTION * expected_indicator
        if partition.dim == 1 and self.fraction == 1:
            tolerance = INTERVAL_FRACTION * self.tol
        try:
            if guess is self.origin and len(guess.variables):  # a constant may not depend on them
                fixed = partial(Factorization, discretization, fixes_variables=True)
                iterate = solve_newton(
                    discretization, iterate, fixed, ROUGH_TOLERANCE, FIXED_LIMITS
                ).iterate
            result, observation_weight = _fit(
                discretization, iterate, tolerance, observation_weight
            )
        except NonFiniteRows:
            raise NewtonFailure from None
        probes = self.probes if self.fraction == 1 else None
        indicators = compute_indicators(discretization, result, probes)
        errors = weight_by_volume(indicators.errors, partition, context.problem.domain)
        norm, worst_error = float(np.linalg.norm(errors)), float(indicators.errors[errors.argmax()])
        if not math.isfinite(norm):  # a step looks negligible beside a residual that overflows
            raise NewtonFailure
        level = Level(result.iterate, norm, math.inf, *analyze_fit(result), worst_error)
        logger.info("%d cells of degrees %s: indicator %.1e", len(cells), degrees, level.indicator)
        sensitivity = measure_sensitivity(result)
        return Solution(level, cells, errors, indicators, sensitivity, observation_weight)

    def refine(self, solution: Solution, goal: float) -> Solution:
        """Solve again after one refinement toward the indicator `goal`.

        An error that many cells share calls for higher degrees, if it is near the goal. Those are
        raised too, and the cells split, while most of the volume is unresolved.
        """
        iterate, cells, indicator = solution.level.iterate, solution.cells, solution.indicator
        degrees, dim = iterate.degrees, iterate.partition.dim
        is_dominant = select_cells(solution.errors, DOMINANT_REMAINDER * indicator)
        is_shared = is_dominant.sum() >= max(SHARED_COUNTS[dim], SHARED_FRACTION * len(cells))
        volume_fraction = np.average(is_dominant, weights=iterate.partition.widths.prod(1))
        is_widespread = bool(is_shared and volume_fraction > WIDESPREAD_FRACTION)
        is_near, can_raise = indicator < DEGREE_GAINS[dim] * goal, max(degrees) < MAX_DEGREES[dim]
        can_raise &= not solution.is_singular
        can_raise &= not self.context.interfaces.has_rough_flux  # its kinks call for smaller cells
        if can_raise and ((is_shared and is_near) or (is_widespread and indicator > UNRESOLVED)):
            degrees = raise_degrees(degrees)
        if not (can_raise and is_shared and is_near):
            remainder = max(UNMARKED_FRACTION * indicator, min(goal, indicator) / 2)
            is_selected = select_cells(solution.errors, remainder)
            is_selected &= is_widespread | (
                solution.errors > MARKING_FRACTION * solution.errors.max()
            )
            cells = self.split_cells(solution, is_selected, is_widespread)
            if len(solution.cells) >= MIN_GRADED_COUNT and not is_widespread:
                sources = [solution.cells[i] for i in np.flatnonzero(is_dominant)]
                level_count = min(int(math.log(indicator / goal + 1, LEVEL_GAIN)), MAX_EXTRA_LEVELS)
                cells = split_at_corners(self.context, cells, sources, level_count)
        expected = min(UNMARKED_FRACTION * indicator, ROUGH_TOLERANCE)
        refined = self.solve(cells, degrees, iterate, expected, solution.observation_weight)
        is_singular = cells is solution.cells and MIN_DEGREE_GAIN * refined.indicator > indicator
        return replace(refined, is_singular=solution.is_singular or is_singular)

    def split_cells(
        self, solution: Solution, is_selected: np.ndarray, is_isotropic: bool = False
    ) -> list[Cell]:
        """Raises a `SolverFailure` if the cells are too small to split."""
        tails = solution.indicators.tails ** (ISOTROPIC_EXPONENT if is_isotropic else 1)
        if (cells := refine_cells(self.context, solution.cells, is_selected, tails)) is None:
            raise self.create_stall(solution)
        return cells

    def create_stall(self, solution: Solution) -> SolverFailure:
        """It names the region of the cells that hold most of the indicator."""
        if solution.indicator < ROUNDING_INDICATOR:
            return RoundingStall()
        partition = solution.level.iterate.partition
        is_selected = select_cells(solution.errors, solution.indicator / 2)
        corners = np.concatenate([partition.lower[is_selected], partition.upper[is_selected]])
        return Stall(self.context.problem.domain, corners)


def _fit(
    discretization: Discretization, iterate: PiecewiseIterate, tolerance: float, weight: float
) -> tuple[NewtonResult, float]:
    """Lower the observations' weight until the equation holds as closely as the cells allow."""
    min_scale = ZERO_FRACTION * iterate.output_scale.numpy(force=True)
    while True:
        factorize = partial(
            Factorization, discretization, min_scale=min_scale, observation_weight=weight
        )
        result = solve_newton(discretization, iterate, factorize, tolerance, NEWTON_LIMITS)
        if not result.is_converged:
            raise NewtonFailure
        if not discretization.context.problem.has_observations:
            return result, weight
        if (lower := max(choose_observation_weight(result), MIN_OBSERVATION_WEIGHT)) > weight / 2:
            return result, weight
        iterate, weight = result.iterate, lower
        del result  # and its factors
