"""The thresholds of the solver's decisions."""

import math
from dataclasses import dataclass

from lagrange_ext.estimation.error_estimator import MAX_LINEARIZATION_ERROR, SATURATION_RATIO


@dataclass(frozen=True)
class SolverOptions:
    """The defaults are heuristics; the comment on each says what it is for.

    An outer iteration is a number of Levenberg-Marquardt steps, then one or more refinement levels.
    Errors are estimated relative ones, and residuals are weighted norms.
    """

    # The length of an outer iteration.
    initial_steps: int = 12  # two collocation sets, so that an easy problem ends early
    step_growth: float = 1.6  # geometric, so that the estimates cost a bounded share of a run
    max_steps: int = 400  # a stall must still show in time

    # The shallow network, which is tried first.
    shallow_iterations: int = 2  # bounds what a failed attempt costs
    shallow_step_growth: float = 2  # no third iteration follows
    shallow_error_threshold: float = 3e-3  # a larger error shows that depth is needed

    # Refinement.
    max_linearization_error: float = MAX_LINEARIZATION_ERROR  # the estimate's range of validity
    saturation_ratio: float = SATURATION_RATIO  # the estimate's test for a confirming level
    basis_growth: float = 1.6  # from one level to the next; it gains one or two digits
    min_basis_growth: float = 1.2  # the smallest enrichment that is worth a factorization
    max_basis_size: int = 7000  # the triangular factor then takes 0.4 GB
    confirming_ratio: float = 0.2  # of residuals; ample for a level that only confirms the last
    confirming_margin: float = 3  # below tol, of an error that needs only confirmation
    error_gain: float = 0.3  # the error usually falls by this factor more than the residual
    max_residual_ratio: float = 1.5  # a level that raises the residual more is not worth refining
    max_nonlinear_ratio: float = 0.3  # the same far from a solution, where only Newton's rate helps
    max_override_ratio: float = 0.7  # below it, a level that may meet tol overrides the flop budget
    max_confirming_levels: int = 3  # spent on confirmation alone, in one outer iteration
    base_error_margin: float = 3  # times tol, up to which a plain network is worth confirming
    budget_per_step: float = 3  # flops for refinement, for each flop of a step
    correction_cost: float = 4  # of a correction, relative to a step of the same size
    jacobian_cost: float = 700  # of forming a step's Jacobian, in columns of its factorization
    reserve_factor: float = 1.5  # times the last refinement's seconds, kept for a final estimate

    # Stalls.
    min_residual_reduction: float = 2.5  # an outer iteration that gains less has stalled
    min_error_reduction: float = 1.5  # a stalled one that lowers the error more is still useful
    max_stall_count: int = 3  # in a row, so that a short plateau does not end the run
    min_widening_residual: float = 1e-8  # below it the normal equations are the limit
    widening_damping_factor: float = 100  # the new weights are far from their optimum
    stalled_weight_factor: float = 0.25  # on the observations, which may conflict with the equation
    noise_ratio: float = 5  # of their residual to the equation's; above it, a step takes them all
    confirmation_count: int = 2  # outer iterations that must agree on `precision` or `undetermined`
    rounding_margin: float = 2  # within this factor, an error is due to the model's float type
    step_limit: float = math.inf  # after it, a run that is still far from a solution has stalled
    paced_steps: float = math.inf  # a run must gain digits at a rate that reaches tol in so many
    min_paced_fraction: float = 0.25  # of those steps, before which the rate means little

    # Restarts.
    large_error: float = 2  # an estimate above this is more than a misplaced front
    max_unconverged_iterations: int = 6  # far from a solution; each restart allows one more
    max_large_error_iterations: int = 3  # the same above `large_error`
    spurious_residual: float = 1e-7  # far from a solution, so small a residual approaches none
    max_rejected_starts: int = 4  # of a fit, before the closest is accepted
    data_first_weights: tuple[float, ...] = (1000.0, 100.0, 10.0)  # on the observations, in turn
    data_first_steps: int = 18  # at each of those weights

    # Warm starts.
    warm_steps: int = 2  # in the first outer iteration; the weights need only a small change
    warm_damping: float = 1e-6  # likewise
    warm_step_limit: int = 20  # the `step_limit`, after which a cold start is more promising

    # Time marching. Lengths are fractions of the time interval.
    initial_stride: float = 0.1  # divided by the number of the attempt
    stride_growth: float = 1.3  # after a stage that reached `easy_stage_loss`
    min_stride: float = 0.01  # at or below it a failed stage is accepted, so that a march ends
    max_stage_samples: int = 6  # collocation sets in one stage
    easy_stage_loss: float = 1e-8  # ends a stage early
    max_stage_loss: float = 1e-6  # above it, the stage is repeated
    max_retry_loss: float = 1e-4  # below it with more steps or width; above it with half the stride
    stage_damping: float = 1e-4  # a stage starts near its solution
    continuity_weight: float = 0.3  # on the rows that hold the earlier stages in place

    # Collocation.
    rows_per_weight: float = 2.2  # overdetermines the fit, so that it generalizes
    interval_rows_per_weight: float = 3  # rows are cheap in one dimension
    min_rows: int = 10  # guards against a tiny `points`
    max_rows: int = 200_000  # bounds the time of one step
