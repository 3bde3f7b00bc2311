"""`solve`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lagrange_ext.runtime.signals import interrupt_on_sigterm
from pinncat.errors import InputError
from pinncat.io.files import warn_on_failure
from pinncat.results.result import Result
from pinncat.solver.progress import show_progress
from pinncat.solver.run_directory import RunDirectory
from pinncat.solver.runner import run_job
from pinncat.solver.warm_start import open_start
from pinncat.specification.job import ObservationSource, create_job
from pinncat.specification.loader import ProblemSource


@interrupt_on_sigterm()
def solve(
    problem: ProblemSource,
    params: Mapping[str, Any] | None = None,
    *,
    tol: float | None = None,
    time_limit: float | None = None,
    seed: int | None = None,
    preset: str | None = None,
    samples: int | None = None,
    observations: ObservationSource | None = None,
    modes: int | None = None,
    architecture: str | None = None,
    start: Result | str | Path | None = None,
    out: str | Path | None = None,
    resume: bool = False,
    progress: bool | None = None,
    **settings: Any,
) -> Result:
    """Solve a problem, until the estimated relative error is within `tol`.

    A setting that is None takes the problem's default or, failing that, the one given here.

    Args:
        problem: An entry's name, "file.py:function", or a function that returns a `Problem`.
        params: The keyword arguments of the problem function.
        tol: The relative error to reach; 1e-6.
        time_limit: Seconds of training, or `math.inf`; 300.
        seed: Of the initial weights and the collocation points; 0.
        preset: "paper", to train as the entry's source does.
        samples: The number of points at which to observe the reference; 0.
        observations: A table's file, a dict of columns, or `lagrange_ext.Observations`. A column
            named for a parameter gives one experiment for each of its values.
        modes: The number of eigenpairs to find, from the lowest eigenvalue up.
        architecture: "mlp", "piecewise", or "auto" to choose by the problem; "auto".
        start: An earlier result or its directory, also of other parameters or a larger `tol`.
        out: A new or empty directory, for checkpoints and then the run.
        resume: Whether to resume from the last checkpoint in `out`, if it has one.
        progress: Whether to show progress. By default, only in a terminal or a notebook.
        **settings: The other settings of docs/commands.md, such as `width`.

    Returns:
        The best solution found, also after a time limit or an interrupt: check its `status`.

    Raises:
        InputError: If an argument or the problem is invalid.
    """
    overrides = {
        "modes": modes,
        "tol": tol,
        "time_limit": time_limit,
        "seed": seed,
        "samples": samples,
        "architecture": architecture,
    }
    job = create_job(problem, params, preset, observations, **overrides, **settings)
    if resume and out is None:
        raise InputError("resume needs out, the directory of the run to resume.")
    with show_progress(job.definition.name, progress) as observer:
        if out is None:
            return run_job(job, observer, start=open_start(start, job))
        with RunDirectory(Path(out), job, resume) as directory:
            result = directory.run(open_start(start, job), observer)
            with warn_on_failure(f"The run in {out}"):
                directory.save(result)
    return result
