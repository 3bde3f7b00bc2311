"""The solver's progress, as immutable plain data. It holds no tensor and no function."""

import math
from dataclasses import dataclass
from enum import StrEnum, auto


class Stage(StrEnum):
    DIAGNOSTIC = auto()  # a condition is known to be missing, so one estimate is enough
    SHALLOW = auto()  # two hidden layers, which solve a smooth problem sooner
    DEEP = auto()  # the user's network


@dataclass(frozen=True)
class LevelSummary:
    """The numbers of a `RefinementLevel` that decisions depend on.

    Attributes:
        base_error: The estimated error of the network without any correction.
        previous_error: That of the iterate that this level corrected.
        residual_norm: That iterate's.
        data_norm: Its residual norm on the observations.
        residual_ratio: The residual norm after the correction over that before it.
        is_stable: Whether the amplification of noise is small, or as on the level before.
        is_enriched: Whether the basis has more than one linearization point.
    """

    base_error: float
    previous_error: float
    residual_norm: float
    data_norm: float
    residual_ratio: float
    min_certifiable_tol: float
    rounding_error: float
    basis_size: int
    is_enriched: bool
    is_underdetermined: bool
    is_stable: bool


@dataclass(frozen=True)
class BestSummary:
    """Of the best iterate so far. A clear misfit is one that more digits cannot remove."""

    error: float = math.inf
    is_converged: bool = False
    has_misfit: bool = False
    has_clear_misfit: bool = False


@dataclass(frozen=True)
class Attempt:
    """The schedule since the last rejected start; a recovery resets only part of it.

    Each count but `restart_count` is of outer iterations in a row.

    Attributes:
        steps: In the next outer iteration.
        residual_norm: The network's, after the previous one.
        error: The best estimate after the previous one.
        unconverged_count: Too far from a solution for the estimate to hold.
        rounding_count: Limited by the model's float type.
        stall_count: With little gain in both the residual and the error.
        has_reached_noise: Whether the observations' residual has stopped following the equation's.
    """

    steps: float
    observation_weight: float = 1.0
    residual_norm: float = math.inf
    error: float = math.inf
    restart_count: int = 0
    unconverged_count: int = 0
    underdetermined_count: int = 0
    rounding_count: int = 0
    stall_count: int = 0
    has_reached_noise: bool = False


@dataclass(frozen=True)
class SolverState:
    """What `choose_action` reads, and the driver's counters.

    Attributes:
        keeps_correction: Whether the model can store a correction.
        remaining_rejections: How many more starts may be abandoned for missing the observations.
        estimated_step: The `step_count` at the last estimate.
        flop_budget: What refinement may still spend; steps add to it.
        reserved_seconds: Kept for a last estimate before the time limit. No decision reads it.
        variable_history: The variables' values in each outer iteration.
        levels: Those of the present outer iteration.
        is_admissible: Whether the network can still become the requested solution.
    """

    tol: float
    stage: Stage
    attempt: Attempt
    keeps_correction: bool = True
    is_initial_value_problem: bool = False
    remaining_rejections: int = 0
    step_count: int = 0
    estimated_step: int = 0
    flop_budget: float = 0.0
    reserved_seconds: float = 0.0
    variable_history: tuple[tuple[float, ...], ...] = ()
    levels: tuple[LevelSummary, ...] = ()
    best: BestSummary = BestSummary()
    can_widen: bool = False
    is_admissible: bool = True
