"""One run of a comparison: scored during training, and stored so that a resumed call skips it."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import lagrange_ext as ext
from pinncat.comparison.summary import CaseStatus, RunRecord
from pinncat.io.files import warn_on_failure, write_text
from pinncat.io.text_formats import format_json
from pinncat.modeling.model import Model
from pinncat.results.html_report import REPORT_FILE, write_report
from pinncat.results.loading import decode_run
from pinncat.results.serialization import RunFiles, encode_run, write_run_files
from pinncat.solver.preparation import prepare_run, translate_problem_errors
from pinncat.solver.reference_error import Scorer, get_max_relative_error
from pinncat.solver.runner import BestModelLoader, run_job
from pinncat.specification.job import Job
from pinncat.specification.problem import Problem, Reference

TRACE_TIME_RATIO = 1.03  # the least ratio of successive times in a trace without error estimates


@dataclass(frozen=True)
class ComparisonCase:
    """One combination of method, sample count and seed."""

    method: str
    sample_count: int
    seed: int
    job: Job
    output_directory: Path  # of the whole comparison
    surrogate: RunFiles | None  # of the run that replaces a missing reference

    @property
    def run_directory(self) -> Path:
        name = f"{self.method}-samples{self.sample_count}-seed{self.seed}"
        return self.output_directory / "runs" / name

    @property
    def record_path(self) -> Path:
        return self.run_directory.with_suffix(".json")

    def create_record(self, **values: Any) -> RunRecord:
        """Return this case's record, in which every field that `values` lacks is empty."""
        identity = {"method": self.method, "samples": self.sample_count, "seed": self.seed}
        scalars = dict.fromkeys(["error", "error_estimate", "seconds", "weights", "solved_end"])
        return identity | scalars | {"errors": {}, "unknowns": {}, "trace": []} | values

    def store(self, record: RunRecord, files: RunFiles) -> None:
        # A call that was killed before it wrote the record may have left this directory.
        shutil.rmtree(self.run_directory, ignore_errors=True)
        write_run_files(self.run_directory, files)
        with warn_on_failure(self.run_directory / REPORT_FILE):
            write_report(self.run_directory)
        write_text(self.record_path, format_json(record))

    def create_failure_record(self, error: BaseException) -> RunRecord:
        return self.create_record(
            status=CaseStatus.FAILED, message=f"{type(error).__name__}: {error}"
        )


def run_case(case: ComparisonCase) -> tuple[RunRecord, RunFiles | None]:
    """Run and score `case`. A failure has no files to store, so the next call retries it.

    The record's `trace` lists (seconds, relative error of the best model so far), for models that
    cover the whole domain.
    """
    trace: list[tuple[float, float]] = []
    scorer, last_seconds, last_estimate = None, 0.0, None

    def compute_errors(problem: Problem, model: Model) -> dict[str, float]:
        nonlocal scorer
        scorer = scorer or Scorer(_add_surrogate_reference(problem, case))
        return scorer.compute_errors(model.predict, check_report, model.get_solved_end())

    def extend_trace(record: ext.HistoryRecord, load_best_model: BestModelLoader) -> None:
        """Once there is an error estimate, the best model changes only together with it."""
        nonlocal last_seconds, last_estimate
        is_due = last_estimate is None and record.seconds > TRACE_TIME_RATIO * last_seconds
        if is_due or record.error_estimate != last_estimate:
            problem, model = load_best_model()
            if model.get_solved_end() is None and (errors := compute_errors(problem, model)):
                trace.append((record.seconds, get_max_relative_error(errors)))
            last_seconds, last_estimate = record.seconds, record.error_estimate

    try:
        with translate_problem_errors(), ext.use_float64(case.job.device):
            check_report = prepare_run(case.job, case.job.build()).check()
        result = run_job(case.job, extend_trace)
        assert result.problem is not None
        errors = compute_errors(result.problem, result.model)
    except Exception as error:
        return case.create_failure_record(error), None
    if result.status == ext.Status.INTERRUPTED:
        raise KeyboardInterrupt
    max_error = get_max_relative_error(errors) if errors else None
    if max_error is not None and result.solved_end is None:
        trace.append((result.seconds, max_error))
    record = case.create_record(
        status=result.status,
        message=result.message,
        error_estimate=result.error_estimate,
        seconds=result.seconds,
        weights=result.weight_count,
        error=max_error,
        errors=errors,
        unknowns={name: unknown.value for name, unknown in result.unknowns.items()},
        trace=trace,
        solved_end=result.solved_end,
    )
    return record, encode_run(result)


def _add_surrogate_reference(problem: Problem, case: ComparisonCase) -> Problem:
    if case.surrogate is None:
        return problem
    surrogate = decode_run(case.surrogate, case.job)
    unknowns = {name: unknown.value for name, unknown in surrogate.unknowns.items()}
    problem = replace(problem, reference=Reference(surrogate.model.predict, unknowns))
    if (end := surrogate.solved_end) is None:
        return problem
    region = problem.scored_region or (lambda points: np.ones(len(points), bool))
    return replace(problem, scored_region=lambda x: np.ravel(region(x)) & (x[:, -1] <= end))
