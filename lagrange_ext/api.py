"""`train`, which replaces `compile` and `train` on a `dde.Model`, and `check`."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from lagrange_ext.approximation.unknowns import Variables, VariableSpec
from lagrange_ext.autodiff.taylor import Function
from lagrange_ext.backend import dde
from lagrange_ext.cells.network import PiecewiseLagrange
from lagrange_ext.errors import ProblemError
from lagrange_ext.estimation.error_estimator import Region
from lagrange_ext.networks.network import Network
from lagrange_ext.runtime.signals import interrupt_on_sigterm
from lagrange_ext.runtime.timer import Timer
from lagrange_ext.termination.result import CheckReport, Monitor, TrainingResult
from lagrange_ext.termination.status import Status
from lagrange_ext.training.deepxde_history import HistoryRecorder
from lagrange_ext.training.dispatch import train_tasks
from lagrange_ext.training.setup import Goal, Task, assemble_problem, set_up_problem

REGULARIZER_NOTE = (
    "The network's regularization is ignored: it would bias the solution of the equation."
)
STOPPED_MESSAGE = "A callback has stopped the training. The best model so far is kept."


@interrupt_on_sigterm()
def train(
    model: dde.Model,
    variables: VariableSpec = (),
    *,
    tol: float = 1e-6,
    time_limit: float | None = 300.0,
    seed: int = 0,
    points: int | None = None,
    region: Region | None = None,
    guess: Function | None = None,
    mode: int | None = None,
    shallow_first: bool = False,
    step_limit: float = math.inf,
    memory_limit: float = 4.0,
    names: Sequence[str] = (),
    monitor: Monitor | None = None,
    callbacks: Sequence[dde.callbacks.Callback] | None = None,
    derive: Callable[[], Sequence[float]] | None = None,
    coords: Sequence[str] = (),
    outputs: Sequence[str] = (),
) -> TrainingResult:
    """Train the model and the variables until the estimated relative error is within `tol`.

    Each decision of the solver is logged at the level INFO, under the logger `lagrange_ext`.

    Args:
        model: A `dde.Model` on `dde.data.PDE` or `TimePDE`. It need not be compiled, and
            is trained on the device that holds it. Its network is a `PiecewiseLagrange`, a
            `Network` or any of DeepXDE's.
        variables: `dde.Variable`s, `Unknown`s or `UnknownField`s; a dict gives them names.
        tol: For each output in the L2 norm, and for each variable.
        time_limit: Seconds, or None. Ctrl-C also ends the run and keeps the best model.
        seed: Of the points and the start.
        points: The initial number of interior points. The default follows the network's size.
        region: Maps points, (N, dim), to the mask of those that count towards the error.
        guess: Maps points to outputs; the network is fitted to it first.
        mode: Of a linear eigenproblem, counted from 0. The default is that nearest the start.
        shallow_first: Whether a `Network` may be replaced by two hidden layers, if those suffice.
        step_limit: For a network: the steps after which it stalls if its estimate exceeds 0.1.
            In a plane with time, it stalls once it is not on course to reach `tol` by then.
        memory_limit: For a `PiecewiseLagrange`: the gigabytes at which refinement stops.
        names: Of the conditions, for messages.
        monitor: Called with each record of the history, and with a function that writes the best
            solution so far into the model. The timer is paused meanwhile.
        callbacks: DeepXDE's. Each step of the solver is an epoch.
        derive: Returns quantities that it reads from the model, with NaN for one that fails. They
            must meet `tol` too. It needs a `Network` or a `PiecewiseLagrange`.
        coords: Names of the coordinates, for messages.
        outputs: Names of the outputs, for messages.

    Returns:
        The outcome, which also unpacks into the model's `losshistory` and `train_state`.

    Raises:
        ProblemError: If the problem cannot be solved as written.
    """
    task = Task(
        model,
        variables if not isinstance(variables, Iterator) else list(variables),
        guess,
        names,
        coords,
        outputs,
        region,
        derive,
    )
    recorder, timer = HistoryRecorder(model, callbacks or ()), Timer(time_limit)
    _check_arguments([task], tol, time_limit, memory_limit)
    was_compiled = model.outputs is not None
    if not was_compiled:  # a callback may predict or save
        _compile_model(task)
    limits = points, shallow_first, step_limit, memory_limit
    result = train_tasks(
        [task], Goal(tol, timer, seed, mode, monitor, *limits, recorder.record_step)
    )
    if not was_compiled:  # its layers may be new
        _compile_model(task)
    recorder.finish()
    notes = [REGULARIZER_NOTE] if getattr(model.net, "regularizer", None) else []
    for note in notes:
        warnings.warn(note, stacklevel=3)
    is_stopped = recorder.has_stopped and result.status is Status.INTERRUPTED
    return replace(
        result,
        message=STOPPED_MESSAGE if is_stopped else result.message,
        notes=result.notes + notes,
        seconds=timer.seconds,
        deepxde_state=(model.losshistory, model.train_state),
    )


@interrupt_on_sigterm()
def train_experiments(
    tasks: Sequence[Task],
    *,
    tol: float = 1e-6,
    time_limit: float | None = 300.0,
    seed: int = 0,
    points: int | None = None,
    mode: int | None = None,
    shallow_first: bool = False,
    step_limit: float = math.inf,
    memory_limit: float = 4.0,
    monitor: Monitor | None = None,
) -> TrainingResult:
    """Fit the variables that labelled `tasks` share by name, as `train` fits those of one model.

    A task without observations is solved at the fitted variables.
    """
    _check_arguments(tasks, tol, time_limit, memory_limit)
    goal = Goal(
        tol, Timer(time_limit), seed, mode, monitor, points, shallow_first, step_limit, memory_limit
    )
    result = replace(train_tasks(tasks, goal), seconds=goal.timer.seconds)
    for task in tasks:
        if task.model.outputs is None and type(task.model).predict is dde.Model.predict:
            _compile_model(task)
    return result


def check(
    model: dde.Model,
    variables: VariableSpec = (),
    *,
    guess: Function | None = None,
    names: Sequence[str] = (),
    coords: Sequence[str] = (),
    outputs: Sequence[str] = (),
    label: str = "",
) -> CheckReport:
    """Raise `ProblemError` for any error that rules training out. The arguments are a `Task`'s."""
    with set_up_problem(
        Task(model, variables, guess, names, coords, outputs, label=label), 0
    ) as setup:
        result, blocks = setup.preflight, enumerate(setup.problem.conditions)
        return CheckReport(
            result.notes,
            result.is_eigenproblem,
            result.free_outputs,
            result.conditions.missing,
            setup.interfaces.found,
            setup.interfaces.sample_points(),
            {index: block.points[0] for index, block in blocks if block.selects_interior},
        )


def has_interfaces(
    model: dde.Model,
    variables: VariableSpec = (),
    *,
    names: Sequence[str] = (),
    coords: Sequence[str] = (),
) -> bool:
    """Whether a model on a `PiecewiseLagrange` has any. It is quicker than `check`."""
    with assemble_problem(Task(model, variables, None, names, coords), 0) as assembly:
        return bool(assembly.interfaces and assembly.interfaces.found)


def _check_arguments(
    tasks: Sequence[Task], tol: float, time_limit: float | None, memory_limit: float
) -> None:
    if not 0 < tol < 1 or not (time_limit is None or time_limit > 0):
        raise ProblemError(
            f"tol must be in (0, 1) and time_limit above 0, not {tol}, {time_limit}."
        )
    if not memory_limit > 0:
        raise ProblemError(f"memory_limit must be above 0 GB, not {memory_limit}.")
    for task in tasks:
        if task.derive and not isinstance(net := task.model.net, Network | PiecewiseLagrange):
            raise ProblemError(
                f"derive needs a Network or a PiecewiseLagrange, not a {type(net).__name__}."
            )


def _compile_model(task: Task) -> None:
    """`dde.Model` needs an optimizer to predict and to save."""
    tensors = Variables(task.variables).tensors
    task.model.compile("adam", lr=1e-6, external_trainable_variables=tensors, verbose=0)
