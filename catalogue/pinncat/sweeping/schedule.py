"""Divides the points of a sweep into chains, in which each run starts from the one before."""

from pathlib import Path

import numpy as np

from lagrange_ext.runtime.signals import defer_interrupts
from lagrange_ext.termination.status import SUCCESSFUL_STATUSES, UNFINISHED_STATUSES
from pinncat.io.files import warn_on_failure
from pinncat.io.manifest import RUN_MANIFEST, read_manifest
from pinncat.results.result import Result
from pinncat.results.serialization import RunFiles
from pinncat.solver.identity import check_origin, describe_origin
from pinncat.sweeping.grid import Grid
from pinncat.sweeping.point import PointRun, PointTask, get_point_directory, store_point


class Schedule:
    """A point's start does not depend on which worker finishes first.

    Args:
        start: For a point that no successful run precedes.
        directory: The output directory, whose runs are kept; None to store nothing.

    Attributes:
        runs: By the index of the point.
        queue: The tasks that can begin. Each finished one adds the next of its chain.
    """

    def __init__(
        self,
        grid: Grid,
        start: Result | RunFiles | None,
        directory: Path | None,
        chain_count: int,
        is_remote: bool,
    ) -> None:
        self._grid, self._points, self._path = grid, grid.list_points(), grid.list_path()
        self._start, self._directory, self._is_remote = start, directory, is_remote
        self.queue: list[PointTask] = []
        self._stored: dict[int, PointRun] = {}
        self._unedited: set[int] = set()
        for index in self._path if directory else ():
            self._read_stored_run(index)
        pending = [index for index in self._path if not self._is_finished(index)]
        self.runs = {index: run for index, run in self._stored.items() if self._is_finished(index)}
        self.pending_count = len(pending)
        chains = [chain.tolist() for chain in np.array_split(pending, chain_count) if len(chain)]
        self._chains = {index: chain for chain in chains for index in chain}
        for chain in chains:
            self._enqueue_next(chain)

    def record_run(self, task: PointTask, run: PointRun) -> None:
        """Store the run, and queue the next point of its chain."""
        self.runs[task.index] = run
        if self._directory:
            with warn_on_failure(path := self._get_directory(task.index)), defer_interrupts():
                self.runs[task.index] = store_point(run, path, task.origin)
        self._enqueue_next(self._chains[task.index])

    def _enqueue_next(self, chain: list[int]) -> None:
        while chain:
            index = chain.pop(0)
            try:
                return self.queue.append(self._create_task(index))
            except Exception as error:  # from the problem's code or a parameter's range
                self.runs[index] = PointRun.from_error(error)

    def _create_task(self, index: int) -> PointTask:
        job = self._grid.create_job(self._points[index])
        origin = describe_origin(job) if self._directory else {}
        run = self._stored.get(index) or self._find_neighbor(index)
        start = run.read_source() if run else self._start
        is_resumed, is_unedited = index in self._stored, index in self._unedited
        return PointTask(index, job, start, self._is_remote, origin, is_resumed, is_unedited)

    def _find_neighbor(self, index: int) -> PointRun | None:
        """The last successful run before it on the path: a stored one, or one of its own chain."""
        chain = self._chains[index]
        for other in reversed(self._path[: self._path.index(index)]):
            runs = self.runs if self._chains.get(other) is chain else self._stored
            if other in runs and runs[other].summary["status"] in SUCCESSFUL_STATUSES:
                return runs[other]
        return None

    def _read_stored_run(self, index: int) -> None:
        directory = self._get_directory(index)
        if (directory / RUN_MANIFEST).exists():
            manifest = read_manifest(directory, RUN_MANIFEST)
            job = self._grid.create_job(self._points[index])
            if check_origin(directory, manifest, describe_origin(job)):
                self._unedited.add(index)
            self._stored[index] = PointRun(manifest["result"], directory)

    def _is_finished(self, index: int) -> bool:
        return (
            index in self._unedited
            and self._stored[index].summary["status"] not in UNFINISHED_STATUSES
        )

    def _get_directory(self, index: int) -> Path:
        assert self._directory is not None
        return get_point_directory(self._directory, self._points[index])
