"""From a job to a result."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import lagrange_ext as ext
from lagrange_ext import Status
from lagrange_ext.initialization.resume_state import ResumeState
from lagrange_ext.termination.result import Monitor
from lagrange_ext.termination.status import UNFINISHED_STATUSES
from pinncat.errors import InputError
from pinncat.modeling.model import Model
from pinncat.results.result import Result
from pinncat.solver.deepxde_baseline import run_baseline
from pinncat.solver.fallback import continue_record, mark_interrupted, merge_results
from pinncat.solver.preparation import (
    PreparedRun,
    order_architectures,
    prepare_run,
    split_job,
    translate_problem_errors,
)
from pinncat.solver.reference_error import create_scorer
from pinncat.solver.result_builder import ResultBuilder
from pinncat.solver.warm_start import (
    attach_resume_state,
    check_start,
    create_warm_start,
    get_resume_architecture,
    get_resume_state,
    is_finished,
    join_results,
)
from pinncat.specification.auto import FALLBACK_STATUSES, choose_step_limit
from pinncat.specification.job import Job
from pinncat.specification.problem import Problem
from pinncat.specification.settings import MIN_TIME_LIMIT, Settings

logger = logging.getLogger(__name__)

# Loads the best weights so far into the model, and returns it with its problem.
type BestModelLoader = Callable[[], tuple[Problem, Model]]
# Called with each record of the history, while the timer is paused.
type Observer = Callable[[ext.HistoryRecord, BestModelLoader], None]
# Likewise; it may call its argument, which returns the result so far.
type CheckpointHandler = Callable[[Callable[[], Result]], None]


@dataclass(frozen=True)
class _Attempt:
    """A job's run with the first of `architectures`. `run_job` documents its arguments."""

    job: Job
    experiments: list[Job]  # the result of `split_job`
    observer: Observer | None
    is_scored: bool
    architectures: tuple[str, ...]
    start: Result | None
    is_resumed: bool
    on_checkpoint: CheckpointHandler | None
    elapsed_seconds: float = 0.0  # of the time limit, in earlier runs
    problem: Problem | None = None  # the first experiment's, if it has been built and not solved

    def get_start(self, mode_index: int) -> Result | None:
        starts = (self.start.modes or [self.start]) if self.start else []
        return starts[mode_index] if mode_index < len(starts) else None

    def get_resumed_seconds(self, mode_index: int) -> float:
        start = self.get_start(mode_index)
        return start.seconds if start and self.is_resumed else 0.0

    def map_checkpoints(self, function: Callable[[Result], Result]) -> _Attempt:
        """Return a copy whose checkpoints pass through `function`."""
        handler = self.on_checkpoint
        return replace(
            self, on_checkpoint=handler and (lambda create: handler(lambda: function(create())))
        )


def run_job(
    job: Job,
    observer: Observer | None = None,
    is_scored: bool = True,
    *,
    start: Result | None = None,
    is_resumed: bool = False,
    on_checkpoint: CheckpointHandler | None = None,
) -> Result:
    """Solve `job`. Under the architecture "auto", a failure of the first starts the other.

    Args:
        is_scored: Whether to evaluate the errors against the reference.
        start: The earlier result to begin from.
        is_resumed: Whether that is of the same problem, and this run continues it.
    """
    with translate_problem_errors(), ext.use_float64(job.device):
        experiments = split_job(job, problem := _build_problem(job))
        problem = _build_problem(experiments[0]) if experiments[0].label else problem
        architectures = order_architectures(experiments[0], problem)
    if start is not None:
        check_start(start, problem)
        leading = get_resume_architecture(start) if is_resumed else start.architecture
        if leading in architectures[1:]:
            architectures = architectures[1:] if is_resumed else architectures[::-1]
    attempt = _Attempt(
        job, experiments, observer, is_scored, architectures, start, is_resumed, on_checkpoint
    )
    first = _solve_modes(replace(attempt, problem=problem))
    if first.status not in FALLBACK_STATUSES or len(architectures) == 1:
        return first
    return _fall_back(attempt, first)


def _fall_back(attempt: _Attempt, first: Result) -> Result:
    """Solve with the second architecture, from a cold start."""
    assert first.problem is not None
    settings = attempt.job.resolve_settings(first.problem, attempt.architectures[1])
    mode_indices = range(len(first.modes) or 1)
    elapsed_seconds = first.seconds - sum(map(attempt.get_resumed_seconds, mode_indices))
    if elapsed_seconds >= (settings.time_limit or math.inf):
        return first

    def notify_observer(record: ext.HistoryRecord, load_best_model: BestModelLoader) -> None:
        if attempt.observer is not None:
            attempt.observer(continue_record(record, first), load_best_model)

    try:
        if first.status == Status.UNDETERMINED and _is_condition_missing(
            attempt.experiments[0], first.architecture
        ):
            return first
        logger.info("Falling back to the architecture %s", settings.architecture)
        second = replace(
            attempt.map_checkpoints(partial(merge_results, first)),
            observer=notify_observer,
            architectures=attempt.architectures[1:],
            start=None,
            elapsed_seconds=elapsed_seconds,
        )
        return merge_results(first, _solve_modes(second))
    except KeyboardInterrupt:
        return mark_interrupted(first)
    except InputError as error:
        note = f"The architecture {settings.architecture} was tried next, and failed: {error}"
        return replace(first, notes=[*first.notes, note])


def _is_condition_missing(job: Job, architecture: str) -> bool:
    """Whether the checks before training, which both architectures share, miss a condition."""
    with translate_problem_errors(), ext.use_float64(job.device):
        return prepare_run(job, _build_problem(job), architecture).check().missing is not None


def _build_problem(job: Job) -> Problem:
    with ext.use_seed(job.overrides.get("seed", Settings.seed)):
        return job.build()


def _solve_modes(attempt: _Attempt) -> Result:
    """Solve with one architecture; with the setting `modes`, one mode after another."""
    modes: list[Result] = []
    stored = attempt.start.modes if attempt.start and attempt.is_resumed else []

    def join_modes(*latest: Result) -> Result:
        """The stored ones that this call has not reached are kept."""
        return _join_modes([*modes, *latest, *stored[len(modes) + len(latest) :]])

    attempt = attempt.map_checkpoints(join_modes)
    while True:
        try:
            modes.append(mode := _solve_mode(attempt, len(modes)))
        except KeyboardInterrupt:
            if not modes:
                raise
            message = "Interrupted. The modes found so far are kept."
            return replace(join_modes(), status=Status.INTERRUPTED, message=message)
        except InputError as error:
            if not modes:
                raise
            return replace(join_modes(), status=Status.STALLED, message=str(error))
        if len(modes) >= (mode.settings.get("modes") or 1) or mode.status in UNFINISHED_STATUSES:
            return join_modes()
        seconds = mode.seconds - attempt.get_resumed_seconds(len(modes) - 1)
        attempt = replace(attempt, elapsed_seconds=attempt.elapsed_seconds + seconds, problem=None)


def _join_modes(modes: list[Result]) -> Result:
    """The first, with all modes, their seconds, and the last status other than converged."""
    result = modes[0]
    if not result.settings.get("modes"):
        return result
    for number, mode in enumerate(modes[1:], 2):
        if mode.status != Status.CONVERGED:
            result = replace(result, status=mode.status, message=f"Mode {number}: {mode.message}")
    seconds = sum(mode.seconds for mode in modes)
    return replace(result, modes=modes, seconds=seconds, resume_state={})


def _solve_mode(attempt: _Attempt, mode_index: int) -> Result:
    job, previous = attempt.job, attempt.get_start(mode_index)
    if previous is None or not attempt.is_resumed:
        return _train_mode(attempt, mode_index)
    if is_finished(previous, job):
        return previous
    join = partial(join_results, previous)
    return join(_train_mode(attempt.map_checkpoints(join), mode_index))


def _train_mode(attempt: _Attempt, mode_index: int) -> Result:
    job, start = attempt.job, attempt.get_start(mode_index)
    with translate_problem_errors(), ext.use_float64(job.device), ext.use_thread_pool():
        runs = [
            prepare_run(
                part,
                (not index and attempt.problem) or _build_problem(part),
                attempt.architectures[0],
            )
            for index, part in enumerate(attempt.experiments)
        ]
        builder, settings = ResultBuilder(job, runs, mode_index), runs[0].settings
        scorer = create_scorer(builder.primary.problem, mode_index) if attempt.is_scored else None
        label = job.definition.name + (f", mode {mode_index + 1}" if settings.modes else "")
        logger.info("Solving %s with %s", label, settings.get_active_values())
        state = (
            get_resume_state(start, settings.architecture) if start and attempt.is_resumed else {}
        )
        monitor = _create_monitor(attempt, builder, runs[0], state)
        training = _train(runs, builder, attempt, mode_index, monitor, state)
        logger.info(
            "Training of %s ended: %s after %.2f s", label, training.status, training.seconds
        )
        result = attach_resume_state(builder.create_result(training), state)
        try:
            if scorer:
                errors = scorer.compute_errors(result.model.predict, training, result.solved_end)
                result.errors.update(errors)
            return builder.add_derived_quantities(result, training)
        except KeyboardInterrupt:
            return replace(result, status=Status.INTERRUPTED, message="Interrupted after training.")


def _create_monitor(
    attempt: _Attempt, builder: ResultBuilder, run: PreparedRun, state: ResumeState
) -> Monitor:
    history: list[ext.HistoryRecord] = []

    def monitor(record: ext.HistoryRecord, store_best: Callable[[], None]) -> None:
        def load_best_model() -> tuple[Problem, Model]:
            store_best()
            return run.problem, run.model

        def create_checkpoint() -> Result:
            store_best()
            return attach_resume_state(builder.create_checkpoint(history), state)

        history.append(record)
        if attempt.on_checkpoint is not None:
            attempt.on_checkpoint(create_checkpoint)
        if attempt.observer is not None:
            attempt.observer(record, load_best_model)

    return monitor


def _train(
    runs: list[PreparedRun],
    builder: ResultBuilder,
    attempt: _Attempt,
    mode_index: int,
    monitor: Monitor,
    state: ResumeState,
) -> ext.TrainingResult:
    problem, settings, start = runs[0].problem, runs[0].settings, attempt.get_start(mode_index)
    warm_start = create_warm_start(start, runs[0]) if start else None
    if settings.is_baseline:
        step_count = start.history[-1].step if start and start.history and attempt.is_resumed else 0
        return run_baseline(runs[0], monitor, warm_start, step_count)
    if (time_limit := settings.time_limit) is not None:
        time_limit = max(time_limit - attempt.elapsed_seconds, MIN_TIME_LIMIT)
    tasks = [run.create_task(builder.create_derive_function(run)) for run in runs]
    return ext.train_experiments(
        [task._replace(start=warm_start, state=state) for task in tasks],
        tol=settings.tol,
        time_limit=time_limit,
        memory_limit=settings.memory_limit,
        seed=settings.seed,
        points=settings.points,
        mode=mode_index if settings.modes else None,
        shallow_first=len(problem.coords) > 1 and not (settings.depth or settings.width),
        step_limit=choose_step_limit(attempt.architectures, bool(problem.variables)),
        monitor=monitor,
    )
