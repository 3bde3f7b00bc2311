"""From a job to a model that is ready to train."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from torch import Tensor

import lagrange_ext as ext
from pinncat.errors import InputError
from pinncat.modeling.builder import (
    NetworkLayout,
    build_data,
    build_network,
    build_piecewise_network,
    choose_hidden_sizes,
    create_layout,
)
from pinncat.modeling.model import Model
from pinncat.modeling.observations import create_observations, read_measurements
from pinncat.solver.synthetic_data import sample_reference
from pinncat.specification.job import Job
from pinncat.specification.measurements import Measurements
from pinncat.specification.parameters import inspect_parameters
from pinncat.specification.problem import Problem
from pinncat.specification.settings import MLP, PIECEWISE, Settings

PROXY_HIDDEN_SIZES = 8, 8


@dataclass(frozen=True, eq=False)
class PreparedRun:
    """An untrained model, with the problem and the settings that it was built from."""

    problem: Problem
    settings: Settings
    layout: NetworkLayout
    model: Model
    measurements: list[ext.Observations]  # the caller's, without samples of the reference
    condition_names: list[str]  # in the order of the model's conditions
    job: Job

    @property
    def guess(self) -> Callable[[Tensor], Tensor] | None:
        return self.problem.guess if self.settings.aids else None

    def create_task(self, derive: Callable[[], list[float]] | None) -> ext.Task:
        problem = self.problem
        return ext.Task(
            self.model,
            problem.variables,
            self.guess,
            self.condition_names,
            problem.coords,
            problem.outputs,
            problem.scored_region,
            derive,
            self.job.label,
        )

    def check(self) -> ext.CheckReport:
        """Run `lagrange_ext.check`.

        The baseline's network may be too large or not smooth, so a small proxy replaces it.
        """
        model = self.model
        if self.settings.is_baseline:
            layout = replace(self.layout, activation="tanh")
            with ext.use_seed(0):
                network = build_network(layout, self.problem, PROXY_HIDDEN_SIZES)
            model = Model(model.data, network)
        problem = self.problem
        return ext.check(
            model,
            problem.variables,
            guess=self.guess,
            names=self.condition_names,
            coords=problem.coords,
            outputs=problem.outputs,
            label=self.job.label,
        )


def split_job(job: Job, problem: Problem) -> list[Job]:
    """Read the job's table, and return a job for each experiment, in the order of the table.

    If the caller has set a parameter to a value that no experiment has, a job without observations
    follows, for a prediction.
    """
    source = job.observations
    if not isinstance(source, str | Path | Mapping):
        return [job]
    experiments = read_measurements(source, problem, inspect_parameters(job.definition.function))
    first = experiments[0]
    requested = {n: job.params[n] if n in job.given_names else v for n, v in first.params.items()}
    if all(experiment.params != requested for experiment in experiments):
        experiments.append(Measurements([], requested, first.report))
    return [replace(job, params={**job.params, **e.params}, observations=e) for e in experiments]


def prepare_run(job: Job, problem: Problem, architecture: str | None = None) -> PreparedRun:
    """Build the model for `problem` from the seed of `job`, which is one from `split_job`.

    `architecture` defaults to the one that `job` runs first.
    """
    settings = job.resolve_settings(problem, architecture)
    measurements = create_observations(job.observations, problem)
    samples = sample_reference(problem, settings.samples, settings.seed)
    observations = [*measurements.values(), *samples]
    names = [
        *problem.conditions,
        *measurements,
        *(f"samples of {n}" for n in problem.outputs[: len(samples)]),
    ]
    layout = create_layout(problem, settings)
    with ext.use_seed(settings.seed):
        network = (
            build_piecewise_network(layout, problem)
            if settings.architecture == PIECEWISE
            else build_network(layout, problem, choose_hidden_sizes(problem, settings))
        )
        model = Model(build_data(problem, settings, observations), network)
    return PreparedRun(problem, settings, layout, model, list(measurements.values()), names, job)


def order_architectures(job: Job, problem: Problem) -> tuple[str, ...]:
    """Return the job's architectures. Under "auto", a problem with interfaces begins piecewise."""
    architectures = job.resolve_architectures(problem)
    if architectures != (MLP, PIECEWISE):
        return architectures
    run = prepare_run(job, problem, PIECEWISE)
    has_interfaces = ext.has_interfaces(
        run.model, problem.variables, names=run.condition_names, coords=problem.coords
    )
    return architectures[::-1] if has_interfaces else architectures


@contextmanager
def translate_problem_errors() -> Iterator[None]:
    """Raise a `lagrange_ext.ProblemError` as `InputError`, with the same traceback."""
    try:
        yield
    except ext.ProblemError as error:
        raise InputError(str(error)).with_traceback(error.__traceback__) from None
