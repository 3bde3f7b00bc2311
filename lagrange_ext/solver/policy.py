"""The solver's decisions, as a pure function of its state.

They depend on steps and flops, never on seconds, so that a seed gives one result.
"""

import math
from dataclasses import dataclass, replace
from enum import StrEnum, auto

from lagrange_ext.estimation.goodness_of_fit import compute_observation_weight
from lagrange_ext.solver.options import SolverOptions
from lagrange_ext.solver.state import Attempt, LevelSummary, SolverState, Stage
from lagrange_ext.termination.status import Status


class Action(StrEnum):
    CONTINUE = auto()  # take more Levenberg-Marquardt steps
    REFINE = auto()  # correct the iterate again, in a larger basis
    WIDEN = auto()  # add units to the hidden layers
    RESTART = auto()
    STOP = auto()


class Restart(StrEnum):
    DEEP_NETWORK = auto()  # abandon the shallow network
    RECOVERY = auto()  # leave a local minimum of the residual
    NEXT_START = auto()  # reject a solution that misses the observations
    CLOSEST_START = auto()  # the same, and resume the rejected one that misses them least


@dataclass(frozen=True)
class Decision:
    """An action, its reason for the log, and the state in which to take it.

    Attributes:
        basis_size: Of the next level, for `REFINE`.
        restart: The kind of `RESTART`.
        status: For `STOP`.
    """

    action: Action
    reason: str
    state: SolverState
    basis_size: int = 0
    restart: Restart | None = None
    status: Status | None = None


def choose_action(state: SolverState, options: SolverOptions) -> Decision:
    """Decide what follows the last of `state.levels`."""
    if state.stage is Stage.DIAGNOSTIC:
        return _create_stop_decision(state, Status.UNDETERMINED, "a condition is missing")
    is_rejected = state.stage is Stage.DEEP and state.remaining_rejections > 0
    is_rejected = is_rejected and state.best.has_clear_misfit
    if state.best.is_converged and not state.best.has_misfit:
        return _create_stop_decision(state, Status.CONVERGED, "the estimate is within tol")
    if not (state.best.is_converged or is_rejected) and (
        refinement := _choose_refinement(state, options)
    ):
        return refinement
    if state.stage is Stage.SHALLOW:
        return _conclude_shallow_iteration(state, options)
    if state.best.is_converged or is_rejected:
        return _reject_start(state, options)
    return _conclude_iteration(state, options)


def estimate_step_flops(size: float, options: SolverOptions) -> float:
    """The cost of a Levenberg-Marquardt step on `size` weights, up to a constant factor."""
    return size**2 * (size + options.jacobian_cost)


def estimate_correction_flops(size: float, options: SolverOptions) -> float:
    """The cost of a correction in a basis of `size`, in the units of `estimate_step_flops`."""
    return options.correction_cost * estimate_step_flops(size, options)


def _choose_refinement(state: SolverState, options: SolverOptions) -> Decision | None:
    level, tol = state.levels[-1], state.tol
    is_nonlinear = level.previous_error > options.max_linearization_error
    max_ratio = options.max_nonlinear_ratio if is_nonlinear else options.max_residual_ratio
    is_largest = options.min_basis_growth * level.basis_size > options.max_basis_size
    if is_largest or level.is_underdetermined or not level.residual_ratio < max_ratio:
        return None
    expected_error = level.previous_error * level.residual_ratio * options.error_gain
    expected_error = max(level.min_certifiable_tol, expected_error)
    size = _choose_basis_size(level, expected_error < tol / options.confirming_margin, options)
    may_confirm = len(state.levels) < options.max_confirming_levels
    if may_confirm and not level.is_stable and level.previous_error <= tol:
        reason = "the amplification of noise is unconfirmed"
    elif not state.keeps_correction:
        is_close = level.base_error < options.base_error_margin * tol
        if not (may_confirm and is_close and level.residual_ratio > options.saturation_ratio):
            return None
        reason = "the network's estimate is unconfirmed"
    elif expected_error <= tol and level.residual_ratio < options.max_override_ratio:
        reason = f"the next level may confirm an error of {expected_error:.1e}"
    elif estimate_correction_flops(size, options) <= state.flop_budget:
        reason = "the flop budget covers another level"
    else:
        return None
    return Decision(Action.REFINE, reason, state, basis_size=size)


def _choose_basis_size(level: LevelSummary, only_confirms: bool, options: SolverOptions) -> int:
    """A level that only confirms the last needs less gain, which is a power of the growth."""
    growth = options.basis_growth
    if only_confirms and level.is_enriched and 0 < level.residual_ratio < options.confirming_ratio:
        exponent = math.log(options.confirming_ratio, level.residual_ratio)
        growth = max(growth**exponent, options.min_basis_growth)
    return min(int(level.basis_size * growth), options.max_basis_size)


def _conclude_shallow_iteration(state: SolverState, options: SolverOptions) -> Decision:
    is_below_threshold = state.levels[0].base_error < options.shallow_error_threshold
    has_iterations = len(state.variable_history) < options.shallow_iterations
    if is_below_threshold and has_iterations and not state.best.is_converged:
        attempt = replace(state.attempt, steps=options.shallow_step_growth * state.attempt.steps)
        reason = "the shallow network may suffice"
        return Decision(Action.CONTINUE, reason, replace(state, attempt=attempt))
    state = replace(
        state, stage=Stage.DEEP, attempt=Attempt(options.initial_steps), flop_budget=0.0
    )
    reason = "the shallow network does not suffice"
    return Decision(Action.RESTART, reason, state, restart=Restart.DEEP_NETWORK)


def _reject_start(state: SolverState, options: SolverOptions) -> Decision:
    reason = "the solution is far from the observations"
    if not state.remaining_rejections:
        return _create_stop_decision(state, Status.MISFIT, reason)
    remaining, attempt = state.remaining_rejections - 1, Attempt(options.initial_steps)
    state = replace(state, remaining_rejections=remaining, attempt=attempt, reserved_seconds=0.0)
    restart = Restart.NEXT_START if remaining else Restart.CLOSEST_START
    return Decision(Action.RESTART, reason, state, restart=restart)


def _conclude_iteration(state: SolverState, options: SolverOptions) -> Decision:
    """Decide after an outer iteration of the deep network that did not converge."""
    first, previous = state.levels[0], state.attempt
    has_stalled = not first.residual_norm < previous.residual_norm / options.min_residual_reduction
    attempt = _count_iteration(state, options)
    if attempt.rounding_count == options.confirmation_count:
        return _create_stop_decision(
            state, Status.PRECISION, "the model's float type limits the error"
        )
    if attempt.underdetermined_count == options.confirmation_count:
        return _create_stop_decision(state, Status.UNDETERMINED, "the rows leave the solution free")
    if (
        state.step_count >= options.step_limit
        and state.best.error > options.max_linearization_error
    ):
        return _create_stop_decision(state, Status.STALLED, "no step has come near a solution")
    fraction = state.step_count / options.paced_steps
    if fraction > options.min_paced_fraction and state.best.error > state.tol ** min(fraction, 1):
        return _create_stop_decision(state, Status.STALLED, "the error falls too slowly")

    # Far from a solution, a linearized step does not reduce the residual.
    is_far = attempt.unconverged_count > 0 and not first.residual_ratio < 1
    if not state.is_admissible:
        return _create_recovery_decision(
            state, attempt, options, "the iterate approaches another solution"
        )
    if is_far and _is_local_minimum(state, attempt, has_stalled, options):
        return _create_recovery_decision(
            state, attempt, options, "the iterate stays far from a solution"
        )
    if not is_far:
        limit = previous.observation_weight * options.stalled_weight_factor if has_stalled else 1.0
        weight = min(compute_observation_weight(first.residual_norm, first.data_norm), limit)
        attempt = replace(attempt, observation_weight=weight)
    if has_stalled and state.can_widen and first.residual_norm > options.min_widening_residual:
        return Decision(Action.WIDEN, "the residual has stalled", replace(state, attempt=attempt))

    has_error_stalled = (
        has_stalled and state.best.error > previous.error / options.min_error_reduction
    )
    attempt = replace(
        attempt,
        steps=min(options.step_growth * attempt.steps, options.max_steps),
        stall_count=attempt.stall_count + 1 if has_error_stalled else 0,
    )
    if attempt.stall_count == options.max_stall_count and not is_far:
        return _create_stop_decision(state, Status.STALLED, "the error has stopped falling")
    reason = "the stall may be a plateau" if has_stalled else "the residual is falling"
    return Decision(Action.CONTINUE, reason, replace(state, attempt=attempt))


def _count_iteration(state: SolverState, options: SolverOptions) -> Attempt:
    first, last, attempt = state.levels[0], state.levels[-1], state.attempt
    margin, rounding_error = options.rounding_margin, last.rounding_error
    is_rounding = last.base_error < margin * rounding_error and rounding_error > state.tol / margin
    is_unconverged = min(first.base_error, last.previous_error) > options.max_linearization_error
    return replace(
        attempt,
        residual_norm=first.residual_norm,
        error=state.best.error,
        has_reached_noise=attempt.has_reached_noise
        or first.data_norm > options.noise_ratio * first.residual_norm,
        rounding_count=attempt.rounding_count + 1 if is_rounding else 0,
        underdetermined_count=attempt.underdetermined_count + 1 if last.is_underdetermined else 0,
        unconverged_count=attempt.unconverged_count + 1 if is_unconverged else 0,
    )


def _is_local_minimum(
    state: SolverState, attempt: Attempt, has_stalled: bool, options: SolverOptions
) -> bool:
    """In time, marching is reliable enough to be tried while the residual is still falling."""
    is_large = state.levels[-1].previous_error > options.large_error
    limit = options.max_large_error_iterations if is_large else options.max_unconverged_iterations
    is_spurious = attempt.residual_norm < options.spurious_residual
    cannot_progress = has_stalled or is_spurious or state.is_initial_value_problem
    return cannot_progress and attempt.unconverged_count >= limit + attempt.restart_count


def _create_recovery_decision(
    state: SolverState, attempt: Attempt, options: SolverOptions, reason: str
) -> Decision:
    attempt = replace(
        attempt,
        steps=options.initial_steps,
        observation_weight=1.0,
        residual_norm=math.inf,
        restart_count=attempt.restart_count + 1,
        unconverged_count=0,
    )
    state = replace(state, attempt=attempt)
    return Decision(Action.RESTART, reason, state, restart=Restart.RECOVERY)


def _create_stop_decision(state: SolverState, status: Status, reason: str) -> Decision:
    return Decision(Action.STOP, reason, state, status=status)
