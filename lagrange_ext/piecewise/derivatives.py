"""The derivatives of a discrete solution in the variables.

They are series with a further last axis: (cells, degrees[0] + 1, ..., outputs, variables).
"""

import numpy as np
import torch

from lagrange_ext.cells.iterate import PiecewiseIterate
from lagrange_ext.discretization.factorization import Factorization
from lagrange_ext.discretization.rows import LinearRows
from lagrange_ext.discretization.simplified_newton import MAX_STEPS
from lagrange_ext.discretization.stages import StageSolver
from lagrange_ext.discretization.system import Discretization
from lagrange_ext.linalg.anderson import AndersonMixer
from lagrange_ext.piecewise.slab_solver import Slab

INITIAL_RATE = 0.2  # assumed of the iteration on a slab, until two steps show it


def differentiate_solution(
    system: Discretization,
    iterate: PiecewiseIterate,
    variables: np.ndarray,
    previous: np.ndarray | None = None,
    observation_weight: float = 1.0,
) -> np.ndarray:
    """For the solution `iterate` of `system`. `previous` holds those of the slab before it."""
    if not len(variables):
        return iterate.coefficients[..., None][..., :0]
    iterate = iterate.with_variables(torch.as_tensor(variables))
    factorization = Factorization(system, iterate, 0.0, observation_weight, fixes_variables=True)
    offsets = _compute_offsets(system, factorization.rows, previous)
    return factorization.compute_series(factorization.weight_residuals(offsets).T)


def differentiate_slab(
    slab: Slab,
    variables: np.ndarray,
    previous: np.ndarray | None,
    guess: np.ndarray | None,
    tolerance: float,
) -> np.ndarray:
    """By iteration from `guess`, if stages solved it, to the relative `tolerance`."""
    system = slab.discretization
    if slab.stages is None or not len(variables):
        return differentiate_solution(system, slab.iterate, variables, previous)
    iterate = slab.iterate.with_variables(torch.as_tensor(variables))
    rows = [row_set.linearize(iterate) for row_set in system.row_sets]
    offsets = _compute_offsets(system, rows, previous)
    return _solve_by_stages(system, slab.stages, rows, offsets, guess, tolerance)


def _compute_offsets(
    system: Discretization, rows: list[LinearRows], previous: np.ndarray | None
) -> list[np.ndarray]:
    """Each row set's derivatives at fixed coefficients: (variables, components, groups)."""
    offsets = [part.variable_jacobian for part in rows]
    if (carried := system.carried_rows) is not None:
        assert previous is not None
        index = system.row_sets.index(carried)
        offsets[index] = offsets[index] + carried.propagate_series(previous)
    return offsets


def _solve_by_stages(
    system: Discretization,
    stages: StageSolver,
    rows: list[LinearRows],
    offsets: list[np.ndarray],
    guess: np.ndarray | None,
    tolerance: float,
) -> np.ndarray:
    """The series at which `offsets` plus the Jacobian of `rows` times them vanish."""
    scale = stages.factorization.scale[:, None]

    def measure_columns(series: np.ndarray) -> np.ndarray:
        return np.linalg.norm((series / scale).reshape(-1, series.shape[-1]), axis=0) + 1e-300

    def compute_step(series: np.ndarray) -> np.ndarray:
        system.context.check_deadline()
        parts = zip(offsets, system.row_sets, rows, strict=True)
        return stages.compute_series([b + s.apply_to_series(r, series) for b, s, r in parts])

    series, sizes = stages.compute_series(offsets) if guess is None else guess, []
    for count in range(MAX_STEPS):
        step = compute_step(series)
        if not count:
            norms = measure_columns(series + step)
            mixer = AndersonMixer(scale * norms)
        sizes.append((measure_columns(step) / np.maximum(norms, 1e-200)).max())
        if sizes[-1] * min(sizes[-1] / sizes[-2] if count else INITIAL_RATE, 1) <= tolerance:
            return series + step
        series = mixer.extrapolate(series, step)
    return series
