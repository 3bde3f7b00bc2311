"""One problem by several methods, with the same seeds, observations and time limit."""

import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from contextlib import closing
from pathlib import Path
from typing import Any

import lagrange_ext as ext
from lagrange_ext.runtime.signals import has_received_sigterm, interrupt_on_sigterm
from pinncat.batch.executors import check_executor, run_batch
from pinncat.batch.process_pool import WorkerCrash
from pinncat.comparison.case import ComparisonCase, run_case
from pinncat.comparison.methods import (
    METHODS,
    create_method_job,
    create_surrogate_job,
    format_label,
    select_methods,
)
from pinncat.comparison.output import write_comparison
from pinncat.comparison.summary import Comparison, RunRecord, summarize_runs
from pinncat.errors import InputError
from pinncat.io.identity import open_output_directory
from pinncat.io.text_formats import normalize_json, read_json
from pinncat.modeling.builder import create_layout
from pinncat.results.loading import load
from pinncat.results.serialization import read_run_files, write_run
from pinncat.solver.preparation import translate_problem_errors
from pinncat.solver.progress import should_show_progress
from pinncat.solver.runner import run_job
from pinncat.solver.synthetic_data import check_has_reference
from pinncat.specification.job import Job, create_job
from pinncat.specification.loader import ProblemSource
from pinncat.specification.problem import Problem
from pinncat.specification.settings import MLP, PIECEWISE, validate_settings

DEFAULT_SAMPLE_COUNT = 100
MAX_RUNS = 10_000
# The surrogate reference: a more accurate run, for a problem that has no reference.
SURROGATE_DIRECTORY_NAME = "yardstick"
SURROGATE_SEED = 2**32  # above every compared seed
SURROGATE_ACCURACY_FACTOR = 100  # divides `tol`
MIN_SURROGATE_TOL = 1e-13


@interrupt_on_sigterm()
def compare(
    problem: ProblemSource,
    params: Mapping[str, Any] | None = None,
    *,
    methods: Sequence[str] | None = None,
    samples: int | Sequence[int] | None = None,
    seeds: int = 3,
    time_limit: float | None = None,
    preset: str | None = None,
    workers: int = 1,
    executor: Executor | None = None,
    out: str | Path | None = None,
    progress: bool | None = None,
    **settings: Any,
) -> Comparison:
    """Solve a problem by several methods, and write a table, figures and a report.

    A repeated call resumes: it skips the runs stored in `out`, also with further seeds, sample
    counts or methods. `problem`, `params` and `progress` are as for `solve`.

    Args:
        methods: Names from docs/comparing.md. By default, all that apply.
        samples: The numbers of points at which to observe the reference. By default, 0 and the
            paper's count or 100.
        seeds: The number of seeds, counted from 0.
        time_limit: Seconds for each run.
        preset: "paper", to train the baseline's methods as the entry's source does.
        workers: The number of worker processes.
        executor: Runs the cases instead of `workers`, as on a cluster.
        out: The output directory. By default, one in `runs/` that depends on the arguments.
        **settings: Settings for every method. `architecture` keeps only its own methods.
    """
    check_executor(workers, executor)
    if not isinstance(seeds, int) or seeds < 1:
        raise InputError(f"seeds must be an integer above 0, not {seeds!r}.")
    if "seed" in settings:
        raise InputError("compare takes no seed. Give seeds, the number of seeds to run.")
    base_job = create_job(problem, params, preset, time_limit=time_limit, **settings)
    with translate_problem_errors(), ext.use_float64(base_job.device):
        instance = base_job.build()
        identity = base_job.compute_identity(instance)
    counts = _resolve_sample_counts(samples, instance)
    requested_names = [methods] if isinstance(methods, str) else methods
    names = select_methods(requested_names, base_job, instance, counts)
    jobs = {
        (name, count): create_method_job(name, base_job.with_overrides(samples=count), instance)
        for name, count in _list_combinations(names, counts, seeds)
    }
    method_settings = {name: _describe_method(name, base_job, instance) for name in names}

    directory = open_output_directory(out, "compare", identity)
    surrogate, notes = None, []
    if not instance.reference:
        surrogate_directory = directory / SURROGATE_DIRECTORY_NAME
        notes.append(_prepare_surrogate_reference(base_job, instance, surrogate_directory))
        surrogate = read_run_files(surrogate_directory)
    cases = [
        ComparisonCase(name, count, seed, job.with_overrides(seed=seed), directory, surrogate)
        for (name, count), job in jobs.items()
        for seed in range(seeds)
    ]
    runs = _run_cases(cases, workers, executor, should_show_progress(progress))
    comparison = Comparison(
        summarize_runs(runs), runs, notes + _list_notes(instance, cases), directory
    )
    arguments = ["--methods", ",".join(names), "--samples", ",".join(map(str, counts))]
    command = base_job.format_command("compare", *arguments, "--seeds", str(seeds))
    write_comparison(comparison, base_job, cases, command, method_settings)
    return comparison


def _resolve_sample_counts(samples: int | Sequence[int] | None, problem: Problem) -> list[int]:
    if samples is None:
        default_count = (problem.paper or {}).get("samples", DEFAULT_SAMPLE_COUNT)
        return [0, default_count] if problem.reference else [0]
    requested = [samples] if isinstance(samples, int) else samples
    counts = sorted({validate_settings({"samples": count})["samples"] for count in requested})
    if any(counts):
        check_has_reference(problem)
    return counts or [0]


def _list_combinations(
    methods: list[str], sample_counts: list[int], seed_count: int
) -> list[tuple[str, int]]:
    """Pair each method with its sample counts, and check the total number of runs."""
    pairs = [
        (m, count) for m in methods for count in METHODS[m].select_sample_counts(sample_counts)
    ]
    if len(pairs) * seed_count > MAX_RUNS:
        raise InputError(
            f"methods, samples and seeds give {len(pairs) * seed_count} runs; the limit is "
            f"{MAX_RUNS}. Request fewer."
        )
    return pairs


def _describe_method(name: str, base_job: Job, problem: Problem) -> dict[str, Any]:
    """Return the settings that all runs of the method share."""
    settings = create_method_job(name, base_job, problem).resolve_settings(problem)
    return {k: v for k, v in settings.get_active_values().items() if k not in ("seed", "samples")}


def _prepare_surrogate_reference(base_job: Job, problem: Problem, directory: Path) -> str:
    """Solve and store the surrogate unless `directory` exists. Return a note on its accuracy."""
    job = create_surrogate_job(base_job, problem)
    if not directory.exists():
        tol = max(job.resolve_settings(problem).tol / SURROGATE_ACCURACY_FACTOR, MIN_SURROGATE_TOL)
        result = run_job(job.with_overrides(tol=tol, seed=SURROGATE_SEED))
        if result.status == ext.Status.INTERRUPTED:
            raise KeyboardInterrupt
        write_run(result, directory)
    result = load(directory, base_job.definition.function, base_job.params)
    extent = "" if result.solved_end is None else f", only up to {result.format_solved_end()}"
    return (
        "The problem has no reference. Errors are distances from a separate Gauss-Newton run "
        f"({result.architecture}, {result.status}{extent}, estimated error "
        f"{result.error_estimate or 1:.0e}), and are not meaningful below that."
    )


def _run_cases(
    cases: list[ComparisonCase], worker_count: int, executor: Executor | None, show_progress: bool
) -> list[RunRecord]:
    """Return each case's record: the stored one, or else that of a new run."""
    records = {c.run_directory: read_json(c.record_path) for c in cases if c.record_path.exists()}
    pending = sorted((c for c in cases if c.run_directory not in records), key=lambda c: c.seed)
    if show_progress:
        print(f"{len(pending)} of {len(cases)} runs to do", file=sys.stderr)
    function = cases[0].job.definition.function
    with closing(run_batch(pending, run_case, worker_count, executor, function)) as completed:
        for case, outcome in completed:
            record, files = (
                (case.create_failure_record(outcome), None)
                if isinstance(outcome, WorkerCrash)
                else outcome
            )
            if files:
                case.store(record, files)
            records[case.run_directory] = normalize_json(record)  # as a resumed call reads it
            if show_progress:
                print(f"[{len(records)}/{len(cases)}] {_format_record(record)}", file=sys.stderr)
            if has_received_sigterm():  # a run in its final error estimate absorbs the interrupt
                raise KeyboardInterrupt
    return [records[case.run_directory] for case in cases]


def _format_record(record: RunRecord) -> str:
    label = format_label(record["method"], record["samples"])
    detail = record["message"] if record["error"] is None else f"error {record['error']:.1e}"
    return f"{label}, seed {record['seed']}: {record['status']}, {detail}"


def _list_notes(problem: Problem, cases: list[ComparisonCase]) -> list[str]:
    notes = ["Medians over seeds. The error is the larger of the solution's and any unknown's."]
    if any(case.sample_count for case in cases):
        notes.append("Samples are observations drawn from the reference.")
    if problem.scored_region:
        notes.append("Errors are taken on the problem's scored region only.")
    networks = [METHODS[case.method] for case in cases if METHODS[case.method].architecture == MLP]
    if problem.aids and any(method.uses_aids for method in networks):
        aids = ", ".join(problem.aids)
        notes.append(f"pinncat, pinncat-plain and stock-aided use the problem's {aids}.")
    if case := next((case for case in cases if case.method == PIECEWISE), None):
        piecewise_aids = create_layout(problem, case.job.resolve_settings(problem)).aids
        notes.append(
            "piecewise is a polynomial on each of its adaptive cells, with "
            + (f"the problem's {', '.join(piecewise_aids)}." if piecewise_aids else "no aids.")
        )
    if networks:
        subject = "Every other method" if len(networks) < len(cases) else "Every method"
        notes.append(f"{subject} trains a network: architecture mlp.")
    return notes
