"""Evaluates a saved solution in NumPy alone, since importing torch takes seconds."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lagrange_ext.geometry.membership import Membership, find_outside, restore_membership
from pinncat.io.manifest import RUN_MANIFEST, get_data_directory, read_manifest, report_corruption
from pinncat.results.weights import (
    AIDS_IN_NETWORK,
    NETWORK_PREFIX,
    get_part_name,
    read_arrays,
    reproduces_check_values,
)
from pinncat.specification.settings import PIECEWISE
lazy from lagrange_ext.cells.points import evaluate_derivatives
lazy from lagrange_ext.cells.stored_partition import restore_partition
lazy from lagrange_ext.networks.stored_mlp import ACTIVATIONS, StoredMLP

type Field = Callable[[np.ndarray], np.ndarray]  # from points (N, coords) to values (N, outputs)


@dataclass(frozen=True)
class StoredSolution:
    """The part of a `Result` that `pinncat predict` uses.

    Attributes:
        scatter: The change of the solution for each column of the covariance factor.
    """

    params: dict[str, Any]
    bounds: np.ndarray  # (2, coords)
    contains: Membership
    predict: Field
    scatter: list[Field]
    experiments: list[StoredSolution]

    def is_outside(self, points: np.ndarray) -> np.ndarray:
        return find_outside(points, self.bounds[0], self.bounds[1], self.contains)

    def band(self, points: np.ndarray) -> np.ndarray:
        return np.linalg.norm([evaluate(points) for evaluate in self.scatter], axis=0)


def load_solution(directory: Path, needs_band: bool = False) -> StoredSolution | None:
    """Return None if the run needs torch or DeepXDE, or if `load` must say what it lacks."""
    manifest = read_manifest(directory, RUN_MANIFEST)
    with report_corruption(directory):
        stored, data_directory = manifest["result"], get_data_directory(directory, manifest)
        records = stored.get("geometry_records")
        if not (records and _is_supported(stored) and (contains := restore_membership(records))):
            return None
        layout, is_piecewise = stored["layout"], stored["architecture"] == PIECEWISE
        arrays = read_arrays(data_directory, manifest)
        state = {
            key.removeprefix(NETWORK_PREFIX): array
            for key, array in arrays.items()
            if key.startswith(NETWORK_PREFIX)
        }
        predict, scatter = _restore_cells(state) if is_piecewise else _restore_mlp(state, layout)
        if (needs_band and not scatter) or not reproduces_check_values(predict, arrays):
            return None
        names = (get_part_name("experiments", i) for i in range(len(stored.get("experiments", ()))))
        parts = [load_solution(data_directory / name, needs_band) for name in names]
        bounds = np.array([layout["lower"], layout["upper"]])
        experiments = [part for part in parts if part]
        solution = StoredSolution(stored["params"], bounds, contains, predict, scatter, experiments)
        return solution if all(parts) else None


def _is_supported(stored: dict[str, Any]) -> bool:
    layout = stored["layout"]
    if stored["solved_end"] is not None or AIDS_IN_NETWORK.intersection(layout["aids"]):
        return False
    is_plain_mlp = bool(layout["nodes"]) and layout["activation"] in ACTIVATIONS
    return stored["architecture"] == PIECEWISE or is_plain_mlp


def _restore_cells(state: dict[str, np.ndarray]) -> tuple[Field, list[Field]]:
    partition = restore_partition(state)

    def evaluate_series(series: np.ndarray, points: np.ndarray) -> np.ndarray:
        return evaluate_derivatives(partition, series, points, [(0,) * partition.dim])[0].T

    scatter: list[Field] = [partial(evaluate_series, series) for series in state["scatter"]]
    return partial(evaluate_series, state["coefficients"]), scatter


def _restore_mlp(state: dict[str, np.ndarray], layout: dict[str, Any]) -> tuple[Field, list[Field]]:
    keys = "lower", "upper", "nodes", "periodic", "activation"
    network = StoredMLP(state, *(layout[key] for key in keys))
    columns = range(len(state["scatter"]))
    return network.evaluate, [partial(network.evaluate_scatter, index) for index in columns]
