"""From a `dde.Model` to a checked least-squares problem, for either architecture."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from lagrange_ext.analysis.preflight import PreflightResult, run_preflight
from lagrange_ext.analysis.validation import check_condition_points
from lagrange_ext.approximation.protocols import Iterate
from lagrange_ext.approximation.unknowns import Variables, VariableSpec
from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.autodiff.taylor import Function
from lagrange_ext.backend import dde
from lagrange_ext.cells.network import PiecewiseLagrange
from lagrange_ext.errors import ProblemError
from lagrange_ext.estimation.derived import DerivedErrors, DerivedEstimator
from lagrange_ext.estimation.error_estimator import Region
from lagrange_ext.estimation.goodness_of_fit import Misfit
from lagrange_ext.geometry.queries import get_bounds, is_cloud
from lagrange_ext.initialization.initial_guess import approach_solution, create_random_start
from lagrange_ext.initialization.resume_state import ResumeState
from lagrange_ext.initialization.warm_start import WarmStart
from lagrange_ext.interfaces.detection import find_interfaces
from lagrange_ext.interfaces.model import Interfaces
from lagrange_ext.interfaces.predicates import find_interior_predicates
from lagrange_ext.networks.features import LagrangeFeatures
from lagrange_ext.networks.iterate import NetworkIterate
from lagrange_ext.networks.network import Network
from lagrange_ext.networks.network_adapter import NetworkAdapter
from lagrange_ext.runtime.global_config import RandomStream, use_float64, use_seed
from lagrange_ext.runtime.thread_pool import use_thread_pool
from lagrange_ext.runtime.timer import Timer
from lagrange_ext.termination.final_checks import Termination
from lagrange_ext.termination.result import HistoryRecord, Monitor, TrainingResult

MAX_PIECEWISE_DIM = 3
PROXY_DEPTH, PROXY_WIDTH = 3, 8  # each output adds one unit to the width


class Task(NamedTuple):
    """A model, with the arguments of `train` that belong to it.

    Attributes:
        label: For messages, if it is one of several experiments.
        start: An earlier solution to begin from. If it is poor, a cold start follows.
        state: Whenever the solver stores its best solution, it writes here what it needs to go
            on. Given that again for the same problem, it continues.
        is_float32: Whether its functions may hold float32 tensors, whatever its network is.
    """

    model: dde.Model
    variables: VariableSpec = ()
    guess: Function | None = None
    names: Sequence[str] = ()
    coords: Sequence[str] = ()
    outputs: Sequence[str] = ()
    region: Region | None = None
    derive: Callable[[], Sequence[float]] | None = None
    label: str = ""
    start: WarmStart | None = None
    state: ResumeState | None = None
    is_float32: bool = False

    def update_state(self, get_state: Callable[[], ResumeState]) -> None:
        """A run that has nothing to continue from yet keeps the state that it was given."""
        if self.state is not None and (state := get_state()):
            self.state.clear()
            self.state.update(state)

    def create_derived_estimator(
        self, store: Callable[[Any], None], tol: float
    ) -> DerivedEstimator | None:
        """`store` writes an iterate into the model and the variables."""
        if (derive := self.derive) is None:
            return None

        def evaluate(iterate: Iterate) -> np.ndarray:
            store(iterate)
            with use_seed(0, RandomStream.CHECKS):
                return np.array(derive(), dtype=float)

        return DerivedEstimator(evaluate, tol)


class Goal(NamedTuple):
    """The arguments of `train` that all experiments share.

    Attributes:
        on_step: Called before training and with each record. Its argument writes the latest
            solution into the model.
    """

    tol: float
    timer: Timer
    seed: int
    mode: int | None
    monitor: Monitor | None
    point_count: int | None
    shallow_first: bool
    step_limit: float
    memory_limit: float
    on_step: Callable[[Callable[[], None]], None] | None = None

    def report(
        self,
        record: HistoryRecord,
        store_best: Callable[[], None],
        store_latest: Callable[[], None],
    ) -> None:
        """Call the observers, while the timer is paused."""
        if self.monitor is not None:
            self.monitor(record, store_best)
        if self.on_step is not None:
            with self.timer.unpause():
                self.on_step(store_latest)


class Assembly(NamedTuple):
    """The fields of `Setup` that precede the checks."""

    problem: LeastSquaresProblem
    adapter: NetworkAdapter
    loaded: NetworkIterate
    random_start: NetworkIterate
    interfaces: Interfaces | None


class Setup(NamedTuple):
    """For a `PiecewiseLagrange`, the network here is a small proxy that the checks run on."""

    problem: LeastSquaresProblem
    adapter: NetworkAdapter
    loaded: NetworkIterate  # see `NetworkAdapter.load_iterate`
    random_start: NetworkIterate
    preflight: PreflightResult
    interfaces: Interfaces  # empty, unless the network is a `PiecewiseLagrange`

    def create_result(
        self,
        termination: Termination,
        history: list[HistoryRecord],
        misfits: list[Misfit],
        covariance: np.ndarray | None,
        derived: DerivedErrors | None,
    ) -> TrainingResult:
        """Its `seconds` are left at 0."""
        return TrainingResult(
            *termination,
            history=history,
            seconds=0.0,
            covariance=covariance,
            notes=self.preflight.notes + [str(misfit) for misfit in misfits if misfit.is_notable],
            is_eigenproblem=self.preflight.is_eigenproblem,
            free_outputs=self.preflight.free_outputs,
            interfaces=self.interfaces.found,
            derived_errors=None if termination.error_estimate is None else derived,
            misfits=misfits,
        )


@contextmanager
def set_up_problem(task: Task, seed: int) -> Iterator[Setup]:
    """Assemble and check the problem, as `assemble_problem` does."""
    with assemble_problem(task, seed) as assembly:
        problem, adapter, loaded, start, interfaces = assembly
        approach = partial(approach_solution, problem, start)
        preflight = run_preflight(problem, start, task.outputs, approach, interfaces)
        yield Setup(
            problem,
            adapter,
            loaded,
            start,
            preflight,
            interfaces or Interfaces.create_empty(problem.domain),
        )


@contextmanager
def assemble_problem(task: Task, seed: int) -> Iterator[Assembly]:
    """The block runs seeded, in float64, on the model's device."""
    net, parameter = task.model.net, next(task.model.net.parameters())
    is_piecewise = isinstance(net, PiecewiseLagrange)
    is_float32 = (torch.get_default_dtype() if is_piecewise else parameter.dtype) != torch.float64
    with use_float64(parameter.device), use_thread_pool(), use_seed(seed, RandomStream.TRAINING):
        variables, transform = Variables(task.variables), net._output_transform
        problem = LeastSquaresProblem(
            task.model.data,
            transform,
            variables,
            task.names,
            is_float32 or task.is_float32,
            task.coords,
            bool(task.label),
        )
        for name, field in variables.fields.items():
            if not field.axes:
                bounds = np.stack([problem.domain.lower, problem.domain.upper])
                field.bind(name, problem.domain.coords, bounds, getattr(net, "periodic", ()))
        can_split = is_piecewise and supports_piecewise(problem)
        with use_seed(0, RandomStream.CHECKS):
            predicates = find_interior_predicates(problem) if can_split else []
        check_condition_points(problem)
        adapter = NetworkAdapter(_create_proxy(net, problem) if is_piecewise else net, variables)
        with adapter.use_float64():
            loaded = adapter.load_iterate(problem.domain)
            problem.simplify_transform(len(loaded.output_scale))
            try:
                is_trained = not task.start or bool(task.state) or problem.has_observations
                start = create_random_start(problem, loaded, task.guess, is_trained)
                with use_seed(0, RandomStream.CHECKS):
                    interfaces = find_interfaces(problem, start, predicates) if can_split else None
                variables.assign(variables.start)
                yield Assembly(problem, adapter, loaded, start, interfaces)
            except BaseException:  # the variables hold a trial value
                variables.assign(variables.start)
                raise


def capture_models(tasks: Sequence[Task]) -> Callable[[], None]:
    """Copy the networks' states and the variables. Returns a function that restores them."""
    states = [copy.deepcopy(task.model.net.state_dict()) for task in tasks]
    tensors = [tensor for task in tasks for tensor in Variables(task.variables).tensors]
    values = [tensor.detach().clone() for tensor in tensors]

    def restore_models() -> None:
        for task, state in zip(tasks, states, strict=True):
            task.model.net.load_state_dict(state)
        for tensor, value in zip(tensors, values, strict=True):
            tensor.data.copy_(value)

    return restore_models


def supports_piecewise(problem: LeastSquaresProblem) -> bool:
    is_supported = problem.domain.dim <= MAX_PIECEWISE_DIM and not is_cloud(problem.domain.geometry)
    return is_supported and problem.equation is not None


def _create_proxy(net: PiecewiseLagrange, problem: LeastSquaresProblem) -> Network:
    dim = problem.domain.dim
    if not set(net.periodic) <= set(range(dim)):
        raise ProblemError(f"periodic must list indices below {dim}, not {net.periodic}.")
    features = LagrangeFeatures(*get_bounds(problem.domain.geometry), periodic=net.periodic)
    hidden_sizes = [PROXY_WIDTH + net.output_count] * PROXY_DEPTH
    proxy = Network([features.nodes * dim, *hidden_sizes, net.output_count])
    proxy.apply_feature_transform(features)
    return proxy
