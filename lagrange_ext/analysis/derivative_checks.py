"""Checks that autograd returns the true derivatives of the user's functions.

On a smooth trial solution, each differentiated quantity must change along a segment by the
integral of its autograd gradient. Random segments test that for values that left the graph;
segments across the traced switches test it for jumps.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
import torch

from lagrange_ext.analysis.adaptive_cells import MIN_HALF_WIDTH, create_cells, refine_cells
from lagrange_ext.approximation.protocols import Iterate, compute_residual_terms
from lagrange_ext.approximation.unknowns import DIFFERENCE_STEP
from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.assembly.residual_blocks import ResidualBlock
from lagrange_ext.autodiff.tracing import Derivative, Switch, SwitchKey, SwitchKind, Trace
from lagrange_ext.errors import ProblemError

SEGMENT_COUNT, CELL_COUNT = 32, 600
LONG_SEGMENTS = (1e-4, 2.5e-5)  # half-lengths in box fractions; a true defect persists in both
SHORT_SEGMENTS = (100 * MIN_HALF_WIDTH, 2 * MIN_HALF_WIDTH)
MIN_SEGMENT_LENGTH = 1.5  # in half-lengths, after clipping to the bounding box
DEFECT_RTOL = 1e-7  # of the quantity's magnitude; a smaller defect is rounding or truncation
# The defect of a graph cut is proportional to the length, and that of a jump independent of it.
CUT_RTOL, JUMP_RTOL = 0.02, 0.2
MIN_CUT_SEGMENTS = 3  # fewer may be a coincidence
NEGLIGIBLE_CHANGE = 1e-11  # of the residual; a finite difference cannot resolve it
VARIABLE_RTOL = 1e-2  # between autograd and a finite difference in a variable
SCALING_STEP, SCALING_RTOL = 1e-5, 0.1  # the same, in a factor on the solution
NETWORK_JUMP_ADVICE = (
    "The architecture piecewise imposes the interface conditions there, if the jump is at fixed "
    "coordinates. Otherwise replace the step by a smooth transition, such as a sigmoid."
)
UNSUPPORTED_JUMP_ADVICE = (
    "An interface must not move in time, or with the solution or an unknown; and it must come from "
    "comparing smooth functions of x in torch. Replace the step by a smooth transition, such as a "
    "sigmoid."
)


class KnownInterfaces(Protocol):
    """Where the solver imposes interface conditions."""

    @property
    def resolved_switches(self) -> set[SwitchKey]: ...

    def has_conditions_at(self, points: np.ndarray, distance: float) -> np.ndarray: ...


class _Defect(NamedTuple):
    """A differentiated quantity's change along segments, minus the integral of its gradient.

    Attributes:
        values: (lengths, axes, centers); NaN along an axis whose derivative is not used.
        magnitude: The quantity's typical size.
    """

    derivative: Derivative
    values: np.ndarray
    magnitude: float


def check_derivatives(
    problem: LeastSquaresProblem,
    iterate: Iterate,
    approach_solution: Callable[[], Iterate],
    interfaces: KnownInterfaces | None,
) -> list[ResidualBlock]:
    """Raise `ProblemError` if a derivative is taken across a jump or a cut in the graph.

    Args:
        iterate: A random trial solution.
        approach_solution: Returns an iterate that is nearer the solution.
        interfaces: None if the solver can impose no interface conditions.

    Returns:
        The blocks for `recheck_derivatives`. They have a switch or a cut before a derivative,
        which another iterate may activate.
    """
    recheck_blocks = []
    for block in _find_differentiating_blocks(problem):
        if (trace := _check_graph(problem, block, iterate)) is None:
            continue
        recheck_blocks.append(block)
        # Only a threshold that the solution reaches counts, so approach the solution first.
        trials = (iterate.perturb().scale_outputs(factor) for factor in (2, 1))
        resolved = interfaces.resolved_switches if interfaces else set()
        switches = (s for s in trace.find_differentiated_switches() if s.key not in resolved)
        has_jump_switch = any(switch.kind == SwitchKind.JUMP for switch in switches)
        if (has_jump_switch or any(_find_jump(problem, block, t, interfaces) for t in trials)) and (
            message := _find_jump(problem, block, approach_solution(), interfaces)
        ):
            raise ProblemError(message)
    return recheck_blocks


def recheck_derivatives(
    problem: LeastSquaresProblem,
    recheck_blocks: list[ResidualBlock],
    solution: Iterate,
    interfaces: KnownInterfaces | None,
) -> None:
    """Repeat `check_derivatives` at the solution, for the blocks that it returned."""
    iterate = solution.drop_correction()
    for block in recheck_blocks:
        _check_graph(problem, block, iterate)
        if message := _find_jump(problem, block, iterate, interfaces):
            raise ProblemError(message)


def check_variable_reads(problem: LeastSquaresProblem, iterate: Iterate) -> None:
    """Raise `ProblemError` if a residual holds a stale value of an unknown.

    A value computed once, outside the user's functions, has a gradient but never changes.
    """
    if not problem.variables.size:
        return
    evaluators = [problem.sample_block(block) for block in problem.blocks]
    linearizations = [evaluator.linearize(iterate) for evaluator in evaluators]
    for index, name in enumerate(problem.variables.names):
        if not problem.variables.is_constant[index]:  # a field cannot be read without points
            continue
        step = DIFFERENCE_STEP * torch.eye(len(iterate.variables))[index]
        for evaluator, rows in zip(evaluators, linearizations, strict=True):
            expected = DIFFERENCE_STEP * rows.variable_jacobian[index]
            if not expected.abs().max() > NEGLIGIBLE_CHANGE * rows.residual.abs().max():
                continue
            above = evaluator.compute_residual(iterate.with_variables(iterate.variables + step))
            below = evaluator.compute_residual(iterate.with_variables(iterate.variables - step))
            if ((above - below) / 2 - expected).norm() > VARIABLE_RTOL * expected.norm():
                raise ProblemError(
                    f"The residual of {evaluator.block.name} does not change with the unknown "
                    f"{name}. {problem.variables.describe_first_read(name)}Read it inside the "
                    "equation or the condition's function, and keep what depends on it in torch: "
                    "a value that is computed outside never updates."
                )


def find_detached_solution(problem: LeastSquaresProblem, iterate: Iterate) -> str | None:
    """The lines at which the equation detaches the solution, if that makes its Jacobian wrong."""
    if problem.equation is None:
        return None
    points = problem.domain.sample_interior(SEGMENT_COUNT)
    trace, evaluator = problem.create_trace(problem.equation, points)
    iterate = iterate.drop_correction()
    with trace:
        rows = evaluator.linearize(iterate)
    if not trace.cuts:
        return None
    expected = compute_residual_terms(iterate, rows).sum((1, 2))
    above = evaluator.compute_residual(iterate.scale_outputs(1 + SCALING_STEP))
    below = evaluator.compute_residual(iterate.scale_outputs(1 - SCALING_STEP))
    actual = (above - below) / (2 * SCALING_STEP)
    is_wrong = (actual - expected).norm() > SCALING_RTOL * expected.norm()
    return _format_locations(trace.cuts) if is_wrong and (above != below).any() else None


def _format_locations(locations: list[str]) -> str:
    return " or ".join(dict.fromkeys(locations))


def _find_differentiating_blocks(problem: LeastSquaresProblem) -> list[ResidualBlock]:
    """The user's functions of x and y, each as a block that accepts any points."""
    integrands = [b.create_integrand_block() for b in problem.blocks if b.is_integral]
    return [b for b in problem.blocks if b.is_interior or b.has_operator] + integrands


def _check_graph(
    problem: LeastSquaresProblem, block: ResidualBlock, iterate: Iterate
) -> Trace | None:
    """Raise if a differentiated value left the graph. Returns the trace, if one may jump."""
    if block.is_interior:
        centers = problem.domain.sample_interior(SEGMENT_COUNT)
    else:
        centers = np.random.permutation(block.points[0])[:SEGMENT_COUNT]
    trace, defects = _measure_defects(problem, block, iterate, centers, LONG_SEGMENTS)
    for derivative, (long, short), magnitude in defects:
        long, short = long / LONG_SEGMENTS[0], short / LONG_SEGMENTS[1]
        is_significant = np.abs(short) > DEFECT_RTOL * magnitude
        is_cut = is_significant & (np.abs(long - short) < CUT_RTOL * np.abs(short))
        if is_cut.sum() >= min(MIN_CUT_SEGMENTS, len(centers)):
            cuts = _format_locations(trace.cuts[: derivative.cut_count])
            raise ProblemError(
                f"In {block.name}, the derivative at {derivative.location} is taken of a value "
                f"that left the autograd graph{f' at {cuts}' if cuts else ''}. Autograd treats it "
                "as a constant, which changes the equation. Compute it from x and y with torch "
                "operations, without .detach(), NumPy or auxiliary variables. For a table, use "
                "pinncat.Interpolant in place of np.interp."
            )
    has_cut = trace.derivatives and trace.derivatives[-1].cut_count
    return trace if trace.find_differentiated_switches() or has_cut else None


def _find_jump(
    problem: LeastSquaresProblem,
    block: ResidualBlock,
    iterate: Iterate,
    interfaces: KnownInterfaces | None,
) -> str | None:
    """A message if a differentiated quantity jumps. At a boundary a jump has no interior side."""
    if not block.is_interior:
        return None
    known = interfaces if block is problem.equation else None
    resolved = known.resolved_switches if known else set()

    def evaluate(points: np.ndarray) -> tuple[list[Switch], np.ndarray]:
        trace, evaluator = problem.create_trace(block, points)
        with trace:
            evaluator.compute_residual(iterate)
        # Plain Python, or another library, may compute a step outside the graph, unrecorded.
        untraced = [d.quantity for d in trace.derivatives if d.cut_count]
        ignored = resolved | trace.find_jump_free_tables()
        switches = [s for s in trace.find_differentiated_switches() if s.key not in ignored]
        return switches, np.reshape(untraced, (-1, len(points))).T

    domain = problem.domain
    cells = refine_cells(domain, create_cells(domain, domain.sample_interior(CELL_COUNT)), evaluate)
    cells = cells[cells.half_widths.min(1) <= MIN_HALF_WIDTH]
    if known:
        cells = cells[~known.has_conditions_at(cells.centers, 20 * MIN_HALF_WIDTH)]
    if not len(cells):
        return None
    _, defects = _measure_defects(problem, block, iterate, cells.centers, SHORT_SEGMENTS)
    for derivative, (long, short), magnitude in defects:
        is_significant = np.abs(short) > DEFECT_RTOL * magnitude
        is_jump = (is_significant & (np.abs(long / short - 1) < JUMP_RTOL)).any(0)
        if is_jump.any():
            cause, is_member = next(iter(cells[is_jump].group_by_switch().items()))
            region = domain.format_region(cells.centers[is_jump][is_member])
            return (
                f"In {block.name}, the derivative at {derivative.location} is taken across a "
                f"discontinuity at {region}, which comes from {cause}. Autograd gives zero for "
                "the derivative of a jump, which changes the equation. "
                f"{UNSUPPORTED_JUMP_ADVICE if interfaces else NETWORK_JUMP_ADVICE}"
            )
    return None


def _measure_defects(
    problem: LeastSquaresProblem,
    block: ResidualBlock,
    iterate: Iterate,
    centers: np.ndarray,
    half_lengths: tuple[float, float],
) -> tuple[Trace, list[_Defect]]:
    """Each derivative's defect, by the trapezoidal rule on segments along the coordinate axes.

    Args:
        centers: Of the segments: (N, dim).
        half_lengths: In box fractions.
    """
    domain = problem.domain
    steps = np.multiply.outer(np.outer([-1, 1], half_lengths), np.diag(domain.extent))
    shifted = centers + steps[..., None, :]
    points = shifted.clip(domain.lower, domain.upper)
    flat_points = points.reshape(-1, domain.dim)
    trace, evaluator = problem.create_trace(block, flat_points)
    with trace:
        residual = evaluator.evaluate_graph(iterate)
    if not trace.derivatives or not residual.requires_grad:
        return trace, []
    leaves = [derivative.perturbation for derivative in trace.derivatives]
    total = (torch.rand_like(residual) * residual).sum()
    sensitivities = torch.autograd.grad(total, leaves, materialize_grads=True)
    is_valid = (points[1] - points[0]).sum(-1) > MIN_SEGMENT_LENGTH * steps[1].sum(-1)[..., None]
    if block.is_interior and not domain.is_box:
        is_valid &= domain.contains(flat_points).reshape(points.shape[:-1]).all(0)
    defects = []
    for derivative, sensitivity in zip(trace.derivatives, sensitivities, strict=True):
        if derivative.gradient.shape != flat_points.shape:
            continue
        quantity = derivative.quantity.reshape(points.shape[:-1])
        gradient = derivative.gradient.reshape(points.shape)
        is_nonzero = sensitivity.numpy(force=True).reshape(points.shape) != 0
        is_used = np.einsum("slana->slan", is_nonzero).any(0)  # along the segment's own axis
        defect = quantity[1] - quantity[0] - (gradient.mean(0) * (points[1] - points[0])).sum(-1)
        magnitude = np.nanmean(np.abs(quantity) + np.abs(gradient) @ domain.extent)
        defects.append(_Defect(derivative, np.where(is_valid & is_used, defect, np.nan), magnitude))
    return trace, defects
