"""The search for the settings that solve a problem best."""

import sys
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "IProgress not found")  # Optuna's progress bar is unused
    import optuna
from sqlalchemy import URL

import lagrange_ext as ext
from lagrange_ext.runtime.signals import interrupt_on_sigterm
from pinncat.batch.process_pool import POLL_SECONDS, WorkerCrash, check_worker_count, run_tasks
from pinncat.errors import InputError
from pinncat.io.identity import open_output_directory
from pinncat.solver.preparation import translate_problem_errors
from pinncat.solver.progress import should_show_progress
from pinncat.specification.job import create_job
from pinncat.specification.loader import ProblemSource
from pinncat.specification.settings import MLP, PIECEWISE
from pinncat.tuning.database import Database
from pinncat.tuning.objective import TrialTask, run_trial, silence_optuna
from pinncat.tuning.output import write_study
from pinncat.tuning.search_space import SpaceSource, build_search_space
from pinncat.tuning.study import SharedStudy
from pinncat.tuning.summary import TuningResult, summarize_study

DEFAULT_TIME_LIMIT = 60.0  # seconds for each trial
MAX_TRIALS = 100_000


@interrupt_on_sigterm()
def tune(
    problem: ProblemSource,
    params: Mapping[str, Any] | None = None,
    *,
    trials: int = 30,
    space: SpaceSource | None = None,
    tol: float | None = None,
    time_limit: float | None = None,
    workers: int = 1,
    storage: str | None = None,
    study: str | None = None,
    out: str | Path | None = None,
    progress: bool | None = None,
    **settings: Any,
) -> TuningResult:
    """Run an Optuna study of the network's settings, and write its result.

    A repeated call resumes the study. `problem`, `params`, `tol` and `progress` are as for `solve`.

    Args:
        trials: The total number of finished trials to reach, those of earlier calls included.
        space: "default", "paper", or a JSON file or dict as docs/tuning.md describes.
        time_limit: Seconds for each trial; 60 by default.
        workers: The number of worker processes.
        storage: The URL of a PostgreSQL database. By default, a SQLite file in `out`.
        study: The study's name in the database. By default, the problem's.
        out: The output directory. By default, one in `runs/` that depends on the arguments.
        **settings: Settings that are fixed in every trial.
    """
    check_worker_count(workers)
    if not isinstance(trials, int) or not 1 <= trials <= MAX_TRIALS:
        raise InputError(f"trials must be an integer from 1 to {MAX_TRIALS}, not {trials!r}.")
    time_limit = DEFAULT_TIME_LIMIT if time_limit is None else time_limit
    job = create_job(problem, params, tol=tol, time_limit=time_limit, **settings)
    if job.overrides.get("architecture") == PIECEWISE:
        raise InputError("tune searches the settings of a network. Omit architecture piecewise.")
    job = job.with_overrides(architecture=MLP)
    if job.overrides.get("samples"):
        raise InputError("Tuning never reads the reference, so it takes no samples.")
    if job.overrides["time_limit"] is None:
        raise InputError("Tuning needs a finite time_limit: it scores an unconverged trial by it.")
    with translate_problem_errors(), ext.use_float64(job.device):
        instance = job.build()
        search_space = build_search_space(space, instance, job.overrides)
        identity = job.compute_identity(instance) | {"space": search_space.as_dict()}
    job = job.with_overrides(**search_space.fixed_settings | dict(job.overrides))
    study_name = study or job.definition.name
    external_database = None if storage is None else Database(storage)
    directory = open_output_directory(out, "tune", identity)
    sqlite_url = URL.create("sqlite", database=str(directory / "study.db")).render_as_string()
    database = external_database or Database(sqlite_url)

    with _suppress_optuna_output(), database.translate_errors():
        shared_study = SharedStudy(database, study_name, identity, search_space.distributions)

        def create_task() -> TrialTask:
            trial = shared_study.start_trial()
            return TrialTask(
                database,
                study_name,
                trial.number,
                shared_study.get_trial_id(trial.number),
                job.with_overrides(**trial.params),
                search_space.is_baseline,
            )

        try:
            while shared_study.count_trials().finished < trials:
                _run_trials(
                    shared_study, create_task, trials, workers, should_show_progress(progress)
                )
        finally:
            for number in sorted(shared_study.owned_trials):
                shared_study.abandon_trial(number, has_crashed=False)
        result = summarize_study(
            shared_study.study, job, search_space.is_baseline, directory, database.redacted_url
        )
        write_study(result, study_name, job.definition.name)
        return result


def _run_trials(
    study: SharedStudy,
    create_task: Callable[[], TrialTask],
    total_count: int,
    worker_count: int,
    show_progress: bool,
) -> None:
    """Run trials until `total_count` are finished or running; if they are already, wait briefly."""
    queue: list[TrialTask] = []

    def fill_queue() -> None:
        study.send_heartbeat()
        while len(study.owned_trials) < worker_count and sum(study.count_trials()) < total_count:
            queue.append(create_task())

    fill_queue()
    if not queue:
        time.sleep(POLL_SECONDS)
    with closing(run_tasks(queue, run_trial, worker_count, fill_queue)) as completed:
        for task, outcome in completed:
            if isinstance(outcome, WorkerCrash):
                study.abandon_trial(task.trial_number, has_crashed=True)
                text = str(outcome)
            else:
                study.finish_trial(task.trial_number, outcome)
                text = outcome.status + ("" if outcome.score is None else f", {outcome.score:.3g}")
            if show_progress:
                counter = f"[{study.count_trials().finished}/{total_count}]"
                print(f"{counter} trial {task.trial_number}: {text}", file=sys.stderr)


@contextmanager
def _suppress_optuna_output() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    try:
        with warnings.catch_warnings():
            silence_optuna()
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)
