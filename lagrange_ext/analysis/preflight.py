"""Runs every check before training, and applies what they find to the problem."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from lagrange_ext.analysis.consistency import check_agreement, remove_satisfied_conditions
from lagrange_ext.analysis.derivative_checks import (
    KnownInterfaces,
    check_derivatives,
    check_variable_reads,
)
from lagrange_ext.analysis.eigenproblem import is_eigenproblem
from lagrange_ext.analysis.free_constants import (
    FreeOutput,
    create_mean_condition,
    find_free_outputs,
)
from lagrange_ext.analysis.missing_conditions import ConditionCheck
from lagrange_ext.analysis.table_ranges import check_table_ranges
from lagrange_ext.analysis.validation import (
    apply_interior_predicates,
    check_rows,
    check_variables_used,
)
from lagrange_ext.analysis.variable_jumps import check_variable_jumps
from lagrange_ext.approximation.protocols import Iterate
from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.assembly.residual_blocks import ResidualBlock
from lagrange_ext.runtime.global_config import RandomStream, use_seed


@dataclass(frozen=True)
class PreflightResult:
    """`conditions` and `recheck_blocks` must be checked again at the solution."""

    notes: list[str]
    is_eigenproblem: bool
    free_outputs: list[FreeOutput]
    conditions: ConditionCheck
    recheck_blocks: list[ResidualBlock]
    interfaces: KnownInterfaces | None
    used_names: set[str]  # of the variables that a row depends on


def run_preflight(
    problem: LeastSquaresProblem,
    start: Iterate,
    output_names: Sequence[str],
    approach_solution: Callable[[], Iterate],
    interfaces: KnownInterfaces | None = None,
) -> PreflightResult:
    """Raise `ProblemError` if the problem cannot be solved as written.

    Args:
        start: A random iterate with the problem's output scales.
        output_names: For messages; numbered if empty.
        approach_solution: Returns an iterate that is nearer the solution than `start`.
    """
    output_names = output_names or [f"y[{index}]" for index in range(len(start.output_scale))]
    remove_satisfied_conditions(problem, start)
    used_names = check_rows(problem, start)
    if not problem.is_shared:
        check_variables_used(problem.variables, used_names)
    notes, has_eigenvalue = check_agreement(problem, start), is_eigenproblem(problem, start)
    with use_seed(0, RandomStream.CHECKS):
        check_variable_reads(problem, start)
        check_variable_jumps(problem, start)
        recheck_blocks = check_derivatives(problem, start, approach_solution, interfaces)
        notes += check_table_ranges(problem, start)
        notes += apply_interior_predicates(problem)
        conditions = ConditionCheck(problem, start, output_names)
        free_outputs = [] if conditions.missing else find_free_outputs(problem, start)
        problem.add_conditions([create_mean_condition(problem, free) for free in free_outputs])
        notes += [free.describe(output_names[free.index]) for free in free_outputs]
    problem.variables.assign(problem.variables.start)
    return PreflightResult(
        notes, has_eigenvalue, free_outputs, conditions, recheck_blocks, interfaces, used_names
    )


def needs_observations(problem: LeastSquaresProblem, start: Iterate) -> bool:
    """Whether they replace a condition, so that the variables alone do not fix the solution."""
    if not problem.has_observations:
        return False
    forward, names = copy.copy(problem), [""] * len(start.output_scale)
    forward.remove_conditions(problem.observed_blocks)
    return bool(ConditionCheck(forward, start, names).missing or find_free_outputs(forward, start))


def create_forward_problem(problem: LeastSquaresProblem, start: Iterate) -> LeastSquaresProblem:
    """The problem at given variables, without the observations unless it needs them."""
    forward = problem.fix_variables()
    if not needs_observations(problem, start):
        forward.remove_conditions(forward.observed_blocks)
    return forward
