"""Checks where each condition holds, and that each block's rows can be linearized."""

from itertools import compress

import numpy as np
import torch
from torch import Tensor

from lagrange_ext.approximation.protocols import Iterate
from lagrange_ext.approximation.unknowns import Variables
from lagrange_ext.assembly.evaluation import BlockEvaluator
from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.assembly.residual_blocks import ResidualBlock
from lagrange_ext.errors import ProblemError
from lagrange_ext.geometry.domain import Domain
from lagrange_ext.geometry.queries import is_outside

SMALL_EXTENT, ISCLOSE_RTOL = 1e-6, 1e-5  # at which `np.isclose` confuses the ends of an interval
GENERIC_FRACTION = 0.47  # a position that no predicate singles out
INTERIOR_PROBE_COUNT, DENSE_PROBE_COUNT = 600, 20_000
# Half of the probes have most coordinates on a grid, at which a predicate may select a line.
GRID_DIVISIONS, ROUNDING_PROBABILITY = 20, 0.7
MAX_PROBE_OFFSET = 0.49  # from the center, in box fractions


def check_condition_points(problem: LeastSquaresProblem) -> None:
    """Raise `ProblemError` for points that are missing or outside, or an imprecise predicate."""
    for block in problem.conditions:
        if not block.points.size:
            raise ProblemError(
                f"No point of the geometry meets {block.name}. Check the function that says where "
                "it holds; a patch below about 0.01% of the boundary may fall between the sampled "
                "points. One that holds only in the interior needs the architecture piecewise, and "
                "a predicate written with NumPy."
            )
        if block.is_observed:
            _check_inside(block, problem.domain)
        elif block.is_boundary:
            _check_predicate_tolerance(block, problem.domain)


def _check_inside(block: ResidualBlock, domain: Domain) -> None:
    points = block.points[0]
    if len(outside := points[is_outside(domain.geometry, points)]):
        raise ProblemError(
            f"{len(outside)} observations of {block.name} lie outside the geometry, the first at "
            f"{format_point(outside[0])}. Check their units and the order of their coordinates."
        )


def _check_predicate_tolerance(block: ResidualBlock, domain: Domain) -> None:
    """Raise if a predicate holds across a very short axis, but not far beyond it."""
    for axis in range(domain.dim):
        lower, upper, extent = domain.lower[axis], domain.upper[axis], domain.extent[axis]
        if extent < SMALL_EXTENT + ISCLOSE_RTOL * abs(upper):
            probes = np.tile(block.points[0, 0], (4, 1))
            inside, distant = lower + GENERIC_FRACTION * extent, upper + 1 + abs(upper)
            probes[:, axis] = lower, upper, inside, distant
            if block.predicate(probes, np.ones(4, dtype=bool)).tolist() == [True] * 3 + [False]:
                raise ProblemError(
                    f"The predicate of {block.name} matches both ends of a domain only {extent:g} "
                    "long: np.isclose has an absolute tolerance of 1e-8. Compare with the middle "
                    "instead, as in x[0] < length / 2."
                )


def apply_interior_predicates(problem: LeastSquaresProblem) -> list[str]:
    """Impose a condition at the interior points that its predicate selects, as DeepXDE does.

    Returns:
        A note on each such condition.

    Raises:
        ProblemError: If those points have measure zero, so that no sample would contain one.
    """
    notes = []
    probes, is_rounded = _sample_probes(problem.domain)
    for block in problem.conditions:
        if not (len(probes) and block.has_predicate) or block.selects_interior:
            continue
        if not (is_selected := block.apply_predicate(probes)).any():
            continue
        finding = (
            f"The predicate of {block.name} also selects interior points, at "
            f"{problem.domain.format_region(probes[is_selected])}"
        )
        advice = "If it is meant for the boundary alone, test the predicate's second argument too."
        if is_rounded[is_selected].all():
            raise ProblemError(
                f"{finding}. A condition on an interior line needs the architecture piecewise, "
                f"and a predicate written with NumPy; or PointSetBC. {advice}"
            )
        problem.impose_in_interior(block, INTERIOR_PROBE_COUNT)
        notes.append(f"{finding}. It is imposed there too, as DeepXDE does. {advice}")
    return notes


def _sample_probes(domain: Domain) -> tuple[np.ndarray, np.ndarray]:
    """Interior points, (N, dim), and the mask of those with rounded coordinates."""
    probes = domain.sample_interior(INTERIOR_PROBE_COUNT)
    is_rounded = np.arange(len(probes)) % 2 == 1
    fractions = np.round(GRID_DIVISIONS * domain.to_fractions(probes)) / GRID_DIVISIONS
    is_replaced = is_rounded[:, None] & (np.random.random(probes.shape) < ROUNDING_PROBABILITY)
    probes = np.where(is_replaced, domain.lower + fractions * domain.extent, probes)
    offsets = np.abs(domain.to_fractions(probes) - 0.5)
    is_interior = domain.contains(probes) & (offsets < MAX_PROBE_OFFSET).all(1)
    is_interior[is_interior] = ~domain.compute_normals(probes[is_interior]).any(1)
    return probes[is_interior], is_rounded[is_interior]


def check_rows(problem: LeastSquaresProblem, iterate: Iterate) -> set[str]:
    """Raise `ProblemError` for rows whose Jacobian would be wrong. Returns the variables in use."""
    if all(block.is_observed for block in problem.blocks):
        raise ProblemError(
            "There is no equation and no exact condition, only observations, so no error can be "
            "estimated. Give a pde, or fit the data with model.compile and model.train."
        )
    is_used = torch.zeros(problem.variables.size, dtype=torch.bool)
    for block in problem.blocks:
        evaluator = problem.sample_block(block)
        is_used |= _find_used_variables(evaluator, iterate)
        if evaluator.couples_groups(iterate):
            raise ProblemError(
                f"A row of {block.name} depends on other points than its own, as a mean or a "
                "difference of rows does. Use Integral or PeriodicBC for that."
            )
        if block.terms.order > 1 and iterate.is_piecewise_linear:
            raise ProblemError(
                f"The second derivative of ReLU is zero, and {block.name} has derivatives of "
                f"order {block.terms.order}. Use a smooth activation, such as tanh."
            )
    if not is_used.all() and problem.equation is not None:  # it may act in a small region only
        points = problem.domain.sample_interior(DENSE_PROBE_COUNT)
        evaluator = problem.create_evaluator(problem.equation, points[None])
        is_used |= _find_used_variables(evaluator, iterate)
    return set(compress(problem.variables.names, is_used.tolist()))


def check_variables_used(variables: Variables, used_names: set[str]) -> None:
    """Raise `ProblemError` for any other variable."""
    for name in (name for name in variables.items if name not in used_names):
        raise ProblemError(
            f"Nothing depends on the unknown {name} differentiably. "
            f"{variables.describe_first_read(name)}Use its value inside the equation or a "
            "condition's function, without .item(), .detach() or a comparison, or leave it out."
        )


def _find_used_variables(evaluator: BlockEvaluator, iterate: Iterate) -> Tensor:
    """The mask of the variables on which a row depends: (variables,)."""
    return (evaluator.linearize(iterate).variable_jacobian != 0).flatten(1).any(1)


def format_point(point: np.ndarray) -> str:
    """Coordinates for a message, such as "(0.5, 1)"."""
    return f"({', '.join(f'{value:.4g}' for value in point)})"
