"""One result from the runs of two architectures."""

import math
from dataclasses import replace

import numpy as np

import lagrange_ext as ext
from lagrange_ext import Status
from pinncat.results.result import Result
from pinncat.specification.auto import Outcome, is_fallback_better

INTERRUPTED_MESSAGE = "Interrupted. The best solution so far is kept."


def continue_record(record: ext.HistoryRecord, first: Result) -> ext.HistoryRecord:
    """Count the step and the seconds of the fallback's `record` from the start of `first`."""
    step_offset = first.history[-1].step if first.history else 0
    return record._replace(step=step_offset + record.step, seconds=first.seconds + record.seconds)


def merge_results(first: Result, fallback: Result) -> Result:
    """Return the better result, with the seconds and history of both, and a note on the other."""
    records = [continue_record(record, first) for record in fallback.history]
    has_enough_modes = len(fallback.modes) >= len(first.modes)
    if has_enough_modes and is_fallback_better(_get_outcome(first), _get_outcome(fallback)):
        result = fallback
        note = f"The architecture {first.architecture} was tried first, and {_describe_end(first)}"
    else:
        result = mark_interrupted(first) if fallback.status == Status.INTERRUPTED else first
        note = (
            f"The architecture {fallback.architecture} was tried next, and "
            f"{_describe_end(fallback)}"
        )
        records = [record._replace(error_estimate=first.error_estimate) for record in records]
    return replace(
        result,
        seconds=first.seconds + fallback.seconds,
        history=first.history + records,
        resume_state=fallback.resume_state,
        notes=[*result.notes, note],
    )


def mark_interrupted(first: Result) -> Result:
    """Return `first` as the result of an interrupt in the fallback. A note keeps its diagnosis."""
    note = f"The architecture {first.architecture} {_describe_end(first)}"
    return replace(
        first, status=Status.INTERRUPTED, message=INTERRUPTED_MESSAGE, notes=[*first.notes, note]
    )


def _get_outcome(result: Result) -> Outcome:
    modes = result.modes or [result]
    estimates = [mode.error_estimate for mode in modes if mode.error_estimate is not None]
    estimate = max(estimates) if len(estimates) == len(modes) else None
    misfit = _measure_misfit(result) if result.status == Status.MISFIT else None
    return Outcome(result.status, estimate, result.settings["tol"], misfit)


def _measure_misfit(result: Result) -> float | None:
    """The norm of the residuals of the observations, in deviations or relative to their values."""
    norms = [
        float(
            np.linalg.norm(s.residuals / ((np.abs(s.values).max() or 1) if s.sigma is None else 1))
        )
        for s in result.series
    ]
    return math.hypot(*norms) if norms else None


def _describe_end(result: Result) -> str:
    estimate = _get_outcome(result).error_estimate
    detail = "" if estimate is None else f", with an estimated error of {estimate:.1e}"
    return f"ended {result.status} after {result.seconds:.2f} s{detail}: {result.message}"
