"""The policy of `architecture="auto"`. Its decisions are pure functions that read no seconds."""

import math
from typing import NamedTuple

from pinncat.specification.problem import Problem
from pinncat.specification.settings import MLP, PIECEWISE
lazy from lagrange_ext.backend import dde
lazy from lagrange_ext.geometry.queries import is_cloud

MAX_PIECEWISE_DIM = 3
FALLBACK_STATUSES = ("stalled", "trivial", "misfit", "undetermined")
TRIAL_STEP_LIMIT = 150  # a network that will converge is nearly always close by then
MIN_IMPROVEMENT_FACTOR = 3  # of the estimate, for an unconverged fallback to replace the first run
MAX_MISFIT_RATIO = 0.9  # below it, the fallback has found a better minimum of the misfit
ASSUMED_STALLED_ERROR = 1.0  # of a stalled run without an estimate


class ProblemTraits(NamedTuple):
    """What the selection depends on. `dim` counts the coordinates, time included."""

    dim: int
    has_equation: bool = True
    is_point_cloud: bool = False
    has_point_conditions: bool = False  # a PointSetBC, PointSetOperatorBC or Interface2DBC
    needs_repeated_solves: bool = False  # for a fit with experiments, bounds, priors or fields

    @property
    def supports_piecewise(self) -> bool:
        return self.dim <= MAX_PIECEWISE_DIM and self.has_equation and not self.is_point_cloud


class Outcome(NamedTuple):
    """How one architecture's run ended. With modes, `error_estimate` is the largest of them.

    `misfit` is the distance from the observations, and is given only with the status "misfit".
    """

    status: str
    error_estimate: float | None
    tol: float
    misfit: float | None = None


def inspect_traits(problem: Problem, has_experiments: bool = False) -> ProblemTraits:
    """Read the traits of `problem`, without evaluating any of its functions."""
    point_types = dde.icbc.PointSetBC, dde.icbc.PointSetOperatorBC, dde.icbc.Interface2DBC
    return ProblemTraits(
        dim=len(problem.coords),
        has_equation=problem.pde is not None,
        is_point_cloud=is_cloud(problem.geometry),
        has_point_conditions=any(
            isinstance(condition, point_types) for condition in problem.conditions.values()
        ),
        needs_repeated_solves=has_experiments
        or bool(problem.unknown_fields)
        or any(u.is_bounded or u.prior is not None for u in problem.unknowns.values()),
    )


def select_architectures(traits: ProblemTraits) -> tuple[str, ...]:
    """Return the architecture to run first, followed by its fallback if there is one."""
    if not traits.supports_piecewise:
        return (MLP,)
    if traits.needs_repeated_solves:
        return (PIECEWISE,)
    if traits.dim == 3 or (traits.dim == 2 and traits.has_point_conditions):
        return MLP, PIECEWISE
    return PIECEWISE, MLP


def choose_step_limit(architectures: tuple[str, ...], has_unknowns: bool) -> float:
    """A network that runs before a fallback must leave it time. A fit may need several starts."""
    return TRIAL_STEP_LIMIT if architectures == (MLP, PIECEWISE) and not has_unknowns else math.inf


def is_fallback_better(first: Outcome, fallback: Outcome) -> bool:
    """Whether `fallback` replaces `first`, which has one of `FALLBACK_STATUSES`."""
    if first.misfit is not None and fallback.misfit is not None:
        return fallback.misfit < MAX_MISFIT_RATIO * first.misfit
    first_error, fallback_error = first.error_estimate, fallback.error_estimate
    if fallback_error is None:
        return False
    if fallback.status == "converged":  # a problem may give the fallback a larger tol
        return fallback.tol <= first.tol or first_error is None or fallback_error < first_error
    if first_error is None and first.status == "stalled":
        first_error = ASSUMED_STALLED_ERROR
    return first_error is not None and MIN_IMPROVEMENT_FACTOR * fallback_error < first_error
