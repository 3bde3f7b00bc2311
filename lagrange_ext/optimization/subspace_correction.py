"""One nearly undamped Gauss-Newton step on new points, in a `TangentBasis` of any size."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import call

import numpy as np
import torch
from torch import Tensor

from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.estimation.correction import Correction, Perturbations, ResidualSummary
from lagrange_ext.estimation.goodness_of_fit import compute_observation_weight, measure_misfit
from lagrange_ext.linalg.incremental_qr import IncrementalQR
from lagrange_ext.networks.iterate import NetworkIterate
from lagrange_ext.networks.tangent_basis import TangentBasis
from lagrange_ext.optimization.chord import run_chord_iteration
from lagrange_ext.optimization.covariance import compute_covariance_factor
from lagrange_ext.optimization.row_selection import CandidateRows
from lagrange_ext.runtime.thread_pool import parallel_map

RELATIVE_DAMPING = 1e-7  # times the residual norm
MIN_DAMPING = 1e-14  # keeps the rounding error of a long step below its residual
EXPECTED_REDUCTION = 10  # of the residual norm, assumed in weighting the observations
MAX_SELECTION_PASSES = 3
MAX_GENERALIZATION_RATIO = 2  # of the residual on all candidates to that on the rows in use
CHORD_CONTRACTION = 0.5
CHORD_TARGET = 1.5  # times the linearized residual norm
UNBALANCED_RATIO = 0.45  # of the mean: below 0.3 for solvable problems, near 0.85 for others
MIN_UNBALANCED_MEAN = 1e-7  # below it, the damping alone leaves a smooth residual
PERTURBATION_COUNT = 3
SMOOTH_BIAS = 10  # a smooth residual moves a fitted unknown this much more than noise of its size


@dataclass(frozen=True)
class NetworkCorrection(Correction):
    iterate: NetworkIterate
    basis: TangentBasis


def compute_damping(residual_norm: float) -> float:
    return max(RELATIVE_DAMPING * min(residual_norm, 1), MIN_DAMPING)


def compute_correction(
    problem: LeastSquaresProblem,
    iterate: NetworkIterate,
    basis: TangentBasis,
    previous_points: np.ndarray | None,
    check_deadline: Callable[[], None],
) -> NetworkCorrection:
    """Minimize |r + J s| over `basis` by QR; then remove the nonlinear remainder by chord steps.

    Args:
        basis: It must begin with the iterate's linearization points.
        previous_points: The interior points, (N, dim), that an earlier solve selected.
        check_deadline: Called often; it may raise to abandon the solve.
    """
    problem.extend_boundary_points(problem.domain.dim * basis.size // 2)
    candidates = [
        CandidateRows(problem, block, iterate, basis, previous_points)
        for block in problem.training_blocks
    ]
    exact = [rows for rows in candidates if not rows.block.is_observed]
    observations = [rows for rows in candidates if rows.block.is_observed]
    initial_norm, data_norm = _compute_norm(exact), _compute_norm(observations)
    for rows in observations:
        rows.scale_rows(compute_observation_weight(initial_norm / EXPECTED_REDUCTION, data_norm))
    factorization = IncrementalQR(basis.size, compute_damping(initial_norm))
    step = _solve_on_subset(factorization, basis, candidates, check_deadline)
    linearized_norm = _compute_norm(exact)

    # The residual oscillates, unless a balance cannot be met or observations bias it.
    mean = sum(rows.compute_mean_loss() for rows in exact) ** 0.5
    is_unbalanced = mean > max(UNBALANCED_RATIO * linearized_norm, MIN_UNBALANCED_MEAN)

    def measure_residual(trial: NetworkIterate) -> float:
        for rows in candidates:
            rows.evaluate_iterate(trial)
        return _compute_norm(exact)

    def take_chord_step(trial: NetworkIterate) -> NetworkIterate:
        check_deadline()
        gradient = torch.stack([rows.compute_gradient(rows.residual) for rows in candidates]).sum(0)
        return trial.apply_correction(basis, factorization.solve_gradient(gradient))

    *_, (corrected, final_norm) = run_chord_iteration(
        iterate.apply_correction(basis, step),
        measure_residual,
        take_chord_step,
        target=CHORD_TARGET * linearized_norm,
        contraction=CHORD_CONTRACTION,
        previous_value=initial_norm,
    )
    residual = ResidualSummary(
        initial_norm=initial_norm,
        final_norm=final_norm,
        linearized_norm=linearized_norm,
        data_norm=data_norm,
        is_unbalanced=is_unbalanced and not observations,
        block_losses={rows.block.name: rows.compute_loss() for rows in exact},
        peaks={rows.block.name: rows.find_peak() for rows in exact},
    )
    misfits = [
        measure_misfit(rows.block, (rows.residual / rows.weights).numpy(force=True), problem.domain)
        for rows in observations
    ]
    return NetworkCorrection(
        iterate=corrected,
        basis=basis,
        residual=residual,
        perturbations=_draw_perturbations(factorization, observations, linearized_norm),
        misfits=misfits,
        covariance_factor=compute_covariance_factor(factorization, observations, basis),
        interior_points=next((r.get_used_points() for r in exact if r.block.is_interior), None),
    )


def _solve_on_subset(
    factorization: IncrementalQR,
    basis: TangentBasis,
    candidates: list[CandidateRows],
    check_deadline: Callable[[], None],
) -> Tensor:
    """Solve on the selected rows, and add rows until the step fits the other candidates too."""
    exact = [rows for rows in candidates if not rows.block.is_observed]
    for _ in range(MAX_SELECTION_PASSES):
        parts = [part for rows in candidates for part in rows.take_pending_rows()]
        batches = basis.create_row_batches(parts)
        for i in range(0, len(batches), 2):
            check_deadline()
            pair = torch.cat(list(parallel_map(call, batches[i : i + 2])), 1)
            factorization.add_rows(pair, check_deadline)
        step, random_step = factorization.solve(), factorization.solve_random_rhs()
        responses = [rows.apply_step(step, random_step) for rows in candidates]
        used_residual = torch.cat([rows.get_used_residual() for rows in exact])
        level = float(used_residual.square().mean().sqrt())
        if _compute_norm(exact) < MAX_GENERALIZATION_RATIO * level * factorization.row_count**0.5:
            break
        for rows, response in zip(candidates, responses, strict=True):
            rows.select_additional_rows(response, level)
    return step


def _draw_perturbations(
    factorization: IncrementalQR, observations: list[CandidateRows], residual_norm: float
) -> Perturbations:
    """The damping counts as noise too: it alone fixes a direction that the problem leaves free."""
    row_residual = residual_norm / factorization.row_count**0.5
    min_level = factorization.damping * (1 if observations else 0.1)
    noise_level = max(row_residual, min_level)
    steps = []
    for _ in range(PERTURBATION_COUNT):
        step = factorization.solve_random_rhs()
        if observations:  # their noise is not numerical error, so subtract the response to it
            gradients = [r.compute_gradient(r.apply_jacobian([step])[0]) for r in observations]
            step = step + factorization.solve_gradient(torch.stack(gradients).sum(0))
        steps.append(noise_level * step)
    bias_factor = max(SMOOTH_BIAS * row_residual, min_level) / noise_level
    return Perturbations(steps, noise_level, bias_factor)


def _compute_norm(candidates: list[CandidateRows]) -> float:
    return sum(rows.compute_loss() for rows in candidates) ** 0.5
