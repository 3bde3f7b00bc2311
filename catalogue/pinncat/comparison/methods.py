"""The solution methods that `compare` runs on one problem."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pinncat.errors import InputError, create_name_error
from pinncat.specification.job import Job
from pinncat.specification.problem import Problem
from pinncat.specification.settings import AUTO, MLP, NETWORK_SETTINGS, PIECEWISE

# As in DeepXDE's Burgers example. 15,000 is its default limit for L-BFGS.
BASELINE_DEFAULTS = {
    "optimizer": "adam",
    "epochs": 15_000,
    "lbfgs": 15_000,
    "depth": 3,
    "width": 20,
}
BASELINE_NODE_COUNT = 3  # of Lagrange features, as in the LaNets paper


@dataclass(frozen=True)
class Method:
    """How one method trains, and what it is given."""

    description: str
    is_gauss_newton: bool = False  # otherwise the DeepXDE baseline trains
    uses_lagrange: bool = False
    needs_observations: bool = False
    uses_aids: bool = False
    architecture: str = MLP

    def select_sample_counts(self, counts: Sequence[int]) -> list[int]:
        """Return the sample counts to run, given the requested `counts`."""
        if self.is_gauss_newton:
            return list(counts)
        return [count for count in counts if count] if self.needs_observations else [0]


METHODS = {
    "stock": Method("the DeepXDE baseline, on a plain network"),
    "benchmark": Method("the baseline with observations", needs_observations=True),
    "lagrange": Method("the baseline with Lagrange features", uses_lagrange=True),
    "lanets": Method(
        "the baseline with Lagrange features and observations",
        uses_lagrange=True,
        needs_observations=True,
    ),
    "stock-aided": Method("the baseline with the problem's aids", uses_aids=True),
    "pinncat": Method(
        "Gauss-Newton on a network", is_gauss_newton=True, uses_lagrange=True, uses_aids=True
    ),
    "pinncat-plain": Method(
        "Gauss-Newton without Lagrange features", is_gauss_newton=True, uses_aids=True
    ),
    "piecewise": Method(
        "Gauss-Newton on polynomials in adaptive cells, without a network",
        is_gauss_newton=True,
        uses_aids=True,
        architecture=PIECEWISE,
    ),
}


def select_methods(
    names: Sequence[str] | None, base_job: Job, problem: Problem, sample_counts: Sequence[int]
) -> list[str]:
    """Return `names` in the order of `METHODS`; by default, every applicable method."""
    errors = {name: _find_method_error(name, base_job, problem, sample_counts) for name in METHODS}
    applicable = [name for name in METHODS if errors[name] is None]
    for name in names or ([] if applicable else [PIECEWISE]):
        if name not in METHODS:
            raise create_name_error("method", name, METHODS)
        if error := errors[name]:
            raise InputError(error)
    return [name for name in applicable if not names or name in names]


def create_method_job(name: str, base_job: Job, problem: Problem) -> Job:
    """Create the job of the method `name`. The overrides in `base_job` hold for every method.

    The method piecewise ignores those that configure a network.
    """
    method, paper = METHODS[name], problem.paper if base_job.preset else None
    if method.architecture == PIECEWISE:
        return _create_piecewise_job(base_job, problem)
    defaults: dict[str, Any] = {} if method.is_gauss_newton or paper else dict(BASELINE_DEFAULTS)
    defaults["aids"] = method.uses_aids
    if method.is_gauss_newton and base_job.resolve_settings(problem, MLP).modes:
        defaults["modes"] = 1
    if not method.uses_lagrange:
        defaults["nodes"] = 0
    elif not method.is_gauss_newton:
        defaults["nodes"] = BASELINE_NODE_COUNT
    if paper and paper.get("nodes") and not (method.is_gauss_newton or method.uses_lagrange):
        defaults["depth"] = paper["depth"] + 1  # the paper's Lagrange block replaces a hidden layer
    if base_job.preset:
        defaults["time_limit"] = base_job.resolve_settings(problem, MLP).time_limit
    overrides = defaults | dict(base_job.overrides) | {"architecture": MLP}
    if not method.uses_lagrange:
        overrides["nodes"] = 0
    preset = None if method.is_gauss_newton else base_job.preset
    return Job(base_job.definition, base_job.params, overrides, preset)


def create_surrogate_job(base_job: Job, problem: Problem) -> Job:
    """Create the job that replaces a missing reference. It has the architecture of `solve`."""
    job = Job(base_job.definition, base_job.params, base_job.overrides)
    return job.with_overrides(modes=1) if job.resolve_settings(problem).modes else job


def format_label(method: str, sample_count: int) -> str:
    """Name a method and its sample count, for a legend or a progress line."""
    return f"{method}, {sample_count} samples" if sample_count else method


def _create_piecewise_job(base_job: Job, problem: Problem) -> Job:
    overrides = {k: v for k, v in base_job.overrides.items() if k not in NETWORK_SETTINGS}
    time_limit = base_job.resolve_settings(problem, MLP).time_limit  # that of the other methods
    overrides |= {"architecture": PIECEWISE, "time_limit": time_limit}
    job = Job(base_job.definition, base_job.params, overrides)
    return job.with_overrides(modes=1) if job.resolve_settings(problem).modes else job


def _find_method_error(
    name: str, base_job: Job, problem: Problem, sample_counts: Sequence[int]
) -> str | None:
    """Return the reason why the method `name` does not apply, if there is one."""
    method, requested = METHODS[name], base_job.overrides.get("architecture", AUTO)
    if requested not in (AUTO, method.architecture):
        return f"The method {name} has architecture {method.architecture}, not {requested}."
    if name == "stock-aided" and not problem.aids:
        return f"The method {name} needs a problem with aids."
    if not method.select_sample_counts(sample_counts):
        return f"The method {name} needs samples above 0."
    if method.architecture == PIECEWISE:
        try:
            _create_piecewise_job(base_job, problem)
        except InputError as error:
            return str(error)
    return None
