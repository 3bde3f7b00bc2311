"""Checks that the equation and the conditions read no `Interpolant` outside its table."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from lagrange_ext.approximation.protocols import Iterate
from lagrange_ext.approximation.unknowns import NONZERO_SHIFT
from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.assembly.residual_blocks import ResidualBlock
from lagrange_ext.autodiff.interpolant import (
    audit_tables,
    describe_extrapolation,
    find_extrapolations,
)
from lagrange_ext.errors import ProblemError
from lagrange_ext.geometry.queries import has_time
from lagrange_ext.geometry.solids import replace_coordinate

INTERIOR_POINT_COUNT = 4000
ROUNDING_RTOL = 1e-9  # of the table's range
ERROR_MARGIN = 30  # on the estimated error, by which a solution may overshoot a table's end
ADVICE = 'Extend the table, or give it extrapolate="constant" or "linear".'


def check_table_ranges(problem: LeastSquaresProblem, generic: Iterate) -> list[str]:
    """Raise `ProblemError` for a table that is too short for the coordinates.

    Returns:
        A note on each table of steps whose last value lasts beyond it.
    """
    other, notes = generic.perturb().with_variables(generic.variables + NONZERO_SHIFT), []
    for block, points in _sample_blocks(problem, generic):
        with audit_tables() as audit:
            _compute_residual(problem, block, points, generic)
        with audit_tables() as other_audit:
            _compute_residual(problem, block, points, other)
        evaluate = partial(_compute_residual, problem, block, points, generic)
        for index, read in find_extrapolations(evaluate)[1].items():
            is_fixed = np.array_equal(
                audit.reads[index].arguments, other_audit.reads[index].arguments
            )
            if is_fixed and read.measure_overrun().max() > ROUNDING_RTOL * np.ptp(read.table.x):
                raise ProblemError(f"{describe_extrapolation(read)}, in {block.name}. {ADVICE}")
            if is_fixed and read.table.kind == "previous":
                notes.append(f"{describe_extrapolation(read)}. Its last step lasts beyond that.")
    return list(dict.fromkeys(notes))


def describe_table_overrun(
    problem: LeastSquaresProblem, solution: Iterate, error: float
) -> str | None:
    """A message if the solution leaves a table by more than its relative `error` explains."""
    for block, points in _sample_blocks(problem, solution):
        evaluate = partial(_compute_residual, problem, block, points, solution)
        for read in find_extrapolations(evaluate)[1].values():
            limit = (ERROR_MARGIN * error + ROUNDING_RTOL) * np.abs(read.arguments).max()
            if np.sqrt(np.square(read.measure_overrun()).mean()) > limit:
                return f"{describe_extrapolation(read)}, in {block.name}. {ADVICE}"
    return None


def _sample_blocks(
    problem: LeastSquaresProblem, iterate: Iterate
) -> Iterator[tuple[ResidualBlock, np.ndarray]]:
    """Those that read a table, with points that include the boundary and the final time."""
    domain = problem.domain
    for block in problem.blocks:
        with audit_tables() as audit:
            problem.sample_block(block).compute_residual(iterate)
        if not audit.reads:
            continue
        points = block.points
        if block.is_interior:
            points = np.vstack(
                [domain.sample_interior(INTERIOR_POINT_COUNT), problem.boundary_points]
            )[None]
        if has_time(domain.geometry) and (block.is_interior or block.has_predicate):
            final = replace_coordinate(points[0, ::10], domain.dim - 1, domain.upper[-1])
            final = final if block.is_interior else final[block.apply_predicate(final)]
            points = np.concatenate([points, final[None]], 1)
        yield block, points


def _compute_residual(
    problem: LeastSquaresProblem, block: ResidualBlock, points: np.ndarray, iterate: Iterate
) -> np.ndarray:
    """A new evaluator caches no value of a condition."""
    return problem.create_evaluator(block, points).compute_residual(iterate).numpy(force=True).T
