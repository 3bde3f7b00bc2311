"""A homotopy from the linearized problem to the nonlinear one."""

import logging
from dataclasses import replace

import numpy as np

from lagrange_ext.approximation.protocols import Iterate
from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.cells.iterate import PiecewiseIterate
from lagrange_ext.cells.legendre import Degrees
from lagrange_ext.cells.mesh import Cell
from lagrange_ext.piecewise.cell_solver import CellSolver, Solution
from lagrange_ext.piecewise.failures import NewtonFailure

logger = logging.getLogger(__name__)

STAGE_INDICATORS = 1e-6, 1e-3  # that each stage refines toward, on an interval and elsewhere
MAX_STAGE_REFINEMENTS = 3
MAX_STAGES, FIRST_INCREMENT, MIN_INCREMENT = 60, 0.1, 1e-3  # the last is relative to the fraction
DEGENERATE_RATIO = 1e-10  # of a leading coefficient to that at a random function


def is_degenerate(problem: LeastSquaresProblem, origin: Iterate, generic: Iterate) -> bool:
    """Whether an equation loses its highest derivatives at `origin`, as (u'³)' does at a constant.

    Neither Newton's method nor a continuation can start there.
    """
    assert problem.equation is not None
    evaluator = problem.sample_block(problem.equation)
    rows = [evaluator.linearize(iterate) for iterate in (origin, generic)]
    gains, typical = (part.sensitivity.abs().mean(3).numpy(force=True) for part in rows)
    orders = (typical > 0) * np.sum(rows[1].terms.indices, 1)[:, None]
    is_leading = orders == orders.max((1, 2), keepdims=True)
    return not (is_leading & (gains > DEGENERATE_RATIO * typical)).any((1, 2)).all()


def solve_by_continuation(solver: CellSolver, cells: list[Cell], degrees: Degrees) -> Solution:
    """Follow the solutions from the problem's linearization about its start to the problem.

    From a fluid at rest, for example, this raises the Reynolds number from 0.

    Raises:
        NewtonFailure: If the path ends or turns back.
    """
    solution = _solve_stage(replace(solver, fraction=0.0), cells, degrees, solver.origin)
    fraction, increment = 0.0, FIRST_INCREMENT
    for _ in range(MAX_STAGES):
        stage = replace(solver, fraction=min(fraction + increment, 1))
        try:
            solution = _solve_stage(stage, solution.cells, degrees, solution.level.iterate)
        except NewtonFailure:
            increment = (stage.fraction - fraction) / 5
            if increment < MIN_INCREMENT * max(fraction, MIN_INCREMENT):
                raise
            continue
        fraction, increment = stage.fraction, 2 * increment
        logger.info("Continuation has reached %.3g of the nonlinear terms", fraction)
        if fraction == 1:
            return solution
    raise NewtonFailure


def _solve_stage(
    solver: CellSolver, cells: list[Cell], degrees: Degrees, guess: PiecewiseIterate
) -> Solution:
    solution = solver.solve(cells, degrees, guess)
    for _ in range(MAX_STAGE_REFINEMENTS):
        if solution.indicator > (goal := STAGE_INDICATORS[len(degrees) > 1]):
            solution = solver.refine(solution, goal)
    return solution
