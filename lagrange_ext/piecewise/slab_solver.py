"""Solves one slab of time, given the one before it."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from lagrange_ext.cells.iterate import PiecewiseIterate
from lagrange_ext.discretization.context import Context
from lagrange_ext.discretization.factorization import Factorization, NonFiniteRows
from lagrange_ext.discretization.growth_rate import compute_growth_rate
from lagrange_ext.discretization.indicators import (
    Indicators,
    compute_indicators,
    compute_stage_indicators,
)
from lagrange_ext.discretization.newton import NewtonLimits, solve_newton
from lagrange_ext.discretization.probes import Probes
from lagrange_ext.discretization.simplified_newton import solve_stages
from lagrange_ext.discretization.stages import StageSolver, create_stage_solver
from lagrange_ext.discretization.system import Discretization

NEWTON_LIMITS = NewtonLimits(max_factorizations=6, min_damping=1.0)  # a shorter slab is cheaper
# Since a factorization that is used again: of an output's scale, and of the ratio of two scales.
MAX_SCALE_DRIFT, MAX_RATIO_DRIFT = 100, 3
FLOPS_PER_BYTE, NEGLIGIBLE_COST = 20, 2  # a slab with old factors costs as much as 20 flops a byte


class Slab(NamedTuple):
    iterate: PiecewiseIterate
    indicators: Indicators
    discretization: Discretization
    growth_rate: float
    stages: StageSolver | None = None  # if they solved it


class SlabSolver:
    """Uses a slab's factorization for the next too, if it sufficed and the rows are the same.

    A PDE of first order in time is solved by stages, and any other on the slab as a whole. The
    variables stay fixed, and observations are left out.
    """

    def __init__(self, context: Context, tolerance: float) -> None:
        self._context, self._tolerance = context, tolerance
        self._observed = context.problem.observed_blocks
        self._reusable: Factorization | None = None
        self._stages: StageSolver | None = None  # of the last attempt
        self._fresh_step_count = 0  # that those took on their own slab
        self._reuse_delay = self._reuse_countdown = 0  # in slabs

    def solve(
        self,
        guess: PiecewiseIterate,
        previous: PiecewiseIterate | None,
        min_scale: np.ndarray,
        probes: Probes,
    ) -> Slab | None:
        """On the cells of `guess`. Returns None if Newton's method fails."""
        system = Discretization(
            self._context, guess.partition, guess.degrees, previous, self._observed
        )
        factorize = partial(Factorization, system, min_scale=min_scale, fixes_variables=True)
        if not self._can_reuse(system, guess):
            if self._stages:  # the last slab still refers to them
                self._stages.release_factors()
            self._reusable = self._stages = None
        try:
            if self._reusable is None and (
                stages := create_stage_solver(first := factorize(guess))
            ):
                return self._solve_by_stages(system, guess, stages, factorize, probes)
            if self._stages:
                return self._solve_by_stages(system, guess, self._stages, factorize, probes)
            first, self._reusable = self._reusable or first, None
            result = solve_newton(system, guess, factorize, self._tolerance, NEWTON_LIMITS, first)
        except NonFiniteRows:
            return None
        if not result.is_converged:
            return None
        if not result.refactorization_count:
            self._reusable = result.factorization
        indicators = compute_indicators(system, result, probes)
        return Slab(result.iterate, indicators, system, compute_growth_rate(result.factorization))

    def estimate_refactorization_cost(self) -> float:
        """In slabs that use the last factors again; 0 if they are cheap or cannot be used."""
        if self._reusable is None:
            return 0.0
        if self._stages:
            return self._stages.relative_cost
        qr = self._reusable.qr
        return max(qr.flops / (FLOPS_PER_BYTE * qr.byte_count) - NEGLIGIBLE_COST, 0)

    def _solve_by_stages(
        self,
        system: Discretization,
        guess: PiecewiseIterate,
        stages: StageSolver,
        factorize: Callable[[PiecewiseIterate], Factorization],
        probes: Probes,
    ) -> Slab | None:
        """If the iteration fails, it goes on once more, with the Jacobian at its last iterate."""
        self._reusable, self._stages = None, stages
        is_stale = stages.factorization.discretization is not system
        result = solve_stages(stages, system.compute_residuals, guess, self._tolerance)
        if not result.is_converged:
            stages.release_factors()
            self._stages = stages = StageSolver(factorize(result.iterate))
            result = solve_stages(stages, system.compute_residuals, result.iterate, self._tolerance)
        if not result.is_converged:
            return None
        factorization = stages.factorization
        is_fresh = factorization.discretization is system
        self._fresh_step_count = result.step_count if is_fresh else self._fresh_step_count
        if is_stale:  # a Jacobian that has changed quickly is likely to do so again
            has_paid = not is_fresh and result.step_count <= self._fresh_step_count + 1
            self._reuse_delay = self._reuse_countdown = 0 if has_paid else 2 * self._reuse_delay + 1
        self._reusable = None if self._reuse_countdown else factorization
        self._reuse_countdown = max(self._reuse_countdown - 1, 0)
        indicators = compute_stage_indicators(system, stages, result, probes)
        return Slab(result.iterate, indicators, system, compute_growth_rate(factorization), stages)

    def _can_reuse(self, new: Discretization, guess: PiecewiseIterate) -> bool:
        if (factorization := self._reusable) is None:
            return False
        old = factorization.discretization
        if len(old.row_sets) != len(new.row_sets) or len(old.partition) != len(new.partition):
            return False
        has_same_rows = all(
            a.block is b.block
            and np.array_equal(a.points.cells, b.points.cells)
            and np.allclose(a.points.local, b.points.local)
            for a, b in zip(old.row_sets, new.row_sets, strict=True)
        )
        drifts = np.log(factorization.compute_scale(guess) / factorization.scale)
        has_similar_scale = abs(drifts[0]) < math.log(MAX_SCALE_DRIFT)
        has_similar_ratios = np.ptp(drifts) < math.log(MAX_RATIO_DRIFT)
        has_same_cells = np.allclose(old.partition.widths, new.partition.widths, 1e-6, 0)
        return has_same_rows and has_same_cells and bool(has_similar_scale and has_similar_ratios)
