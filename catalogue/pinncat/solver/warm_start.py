"""From an earlier result to the start of a run."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

import lagrange_ext as ext
from lagrange_ext import Status
from lagrange_ext.initialization.resume_state import ResumeState, add_prefix, select_prefix
from lagrange_ext.termination.result import join_histories
from lagrange_ext.termination.status import UNFINISHED_STATUSES
from pinncat.errors import InputError
from pinncat.results.loading import load_for_job
from pinncat.results.result import Result
from pinncat.solver.preparation import PreparedRun
from pinncat.specification.job import Job
from pinncat.specification.problem import Problem


def open_start(start: Result | str | Path | None, job: Job) -> Result | None:
    """Resolve the argument `start`."""
    if start is None or isinstance(start, Result):
        return start
    if not isinstance(start, str | Path):
        raise InputError(f"start must be a Result or its directory, not a {type(start).__name__}.")
    return load_for_job(Path(start), job)


def check_start(start: Result, problem: Problem) -> None:
    """Raise `InputError` unless `start` has the coordinates and the outputs of `problem`."""
    for kind in ("coords", "outputs"):
        actual, expected = (", ".join(getattr(item, kind)) for item in (start.layout, problem))
        if actual != expected:
            raise InputError(
                f"start is a run of {start.name} with the {kind} {actual}, but this problem has "
                f"{expected}. Give a run of this problem, or omit start."
            )


def create_warm_start(start: Result, run: PreparedRun) -> ext.WarmStart:
    layout, settings = start.layout, run.settings.get_active_values()
    has_same_shape = all(
        settings.get(k) in (None, start.settings.get(k)) for k in ("depth", "width")
    )
    has_same_inputs = all(
        np.array_equal(getattr(layout, name), getattr(run.layout, name))
        for name in ("nodes", "activation", "aids", "periodic")
    )
    values: dict[str, float | np.ndarray] = {k: v.value for k, v in start.unknowns.items()}
    values |= {name: field.coefficients for name, field in start.unknown_fields.items()}
    net, is_baseline = start.model.net, "tol" not in start.settings
    if isinstance(net, ext.Network) and isinstance(run.model.net, ext.Network):
        has_same_inputs &= net.sizes[0] == run.model.net.sizes[0]
    return ext.WarmStart(
        net,
        np.array([layout.lower, layout.upper]),
        values,
        start.error_estimate or math.inf,
        has_same_shape and has_same_inputs and is_baseline == run.settings.is_baseline,
    )


def get_resume_architecture(previous: Result) -> str:
    """Return the architecture that was running when `previous` ended."""
    return next(iter(previous.resume_state), previous.architecture).partition(".")[0]


def get_resume_state(previous: Result, architecture: str) -> ResumeState:
    return select_prefix(f"{architecture}.", previous.resume_state)


def attach_resume_state(result: Result, state: ResumeState) -> Result:
    """Only an unfinished run keeps it."""
    state = state if result.status in UNFINISHED_STATUSES else {}
    return replace(result, resume_state=add_prefix(f"{result.architecture}.", state))


def is_finished(previous: Result, job: Job) -> bool:
    """Whether resuming it as `job` has nothing to do."""
    assert previous.problem is not None
    tol = job.resolve_settings(previous.problem, previous.architecture).tol
    return previous.status == Status.FINISHED or (
        previous.status == Status.CONVERGED and previous.settings["tol"] <= tol
    )


def join_results(previous: Result, result: Result) -> Result:
    """Return the `result` of resuming `previous`, with the seconds and the history of both.

    If it has stopped short of `previous`, or before its first step, that solution is kept.
    """
    has_stopped = result.status in (*UNFINISHED_STATUSES, Status.STALLED, Status.DIVERGED)
    if has_stopped and (not result.history or _rank_result(previous) < _rank_result(result)):
        fields = ("status", "message", "command", "resume_state", "history", "seconds")
        kept = {name: getattr(result, name) for name in fields}
        limits = {k: v for k, v in result.settings.items() if k in ("tol", "time_limit")}
        result = replace(previous, **kept, settings=previous.settings | limits)
    return replace(
        result,
        seconds=previous.seconds + result.seconds,
        history=join_histories(previous.history, result.history, previous.seconds),
    )


def _rank_result(result: Result) -> tuple[float, float]:
    """Lower is better: first the solved part of the domain, then the estimate."""
    return -result.solved_upper[-1], min(result.error_estimate or 1, 1)
