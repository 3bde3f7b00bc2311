"""Distinguishes a singular problem from an ill-conditioned one, by its response to noise.

The amplification is about the inverse of the Jacobian's smallest singular value. It converges as
the basis grows, unless there is a null vector, which each basis approximates better than the last.
"""

from dataclasses import dataclass

from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem

LARGE_FACTOR = 5e3  # the entries and examples stay below 1e4, and most below 1e3
MAX_GROWTH = 3  # from one basis to the next; the random right-hand sides alone vary it by about 2
SINGULAR_FACTOR = 1e8  # from here on, damping and rounding stop the growth too
SINGULAR_FACTOR_IN_TIME = 1e10  # an initial-value problem may have a mode that grows by 1e8


@dataclass(frozen=True)
class Amplification:
    """The solution's sensitivity to random perturbations of the rows.

    Attributes:
        factor: The relative change of an output, divided by the noise in each weighted row.
        is_stable: Whether it is small, or a smaller basis gave about the same.
        is_singular: Whether it is so large that the Jacobian has a null vector.
    """

    factor: float
    is_stable: bool
    is_singular: bool


def measure_amplification(
    problem: LeastSquaresProblem, factor: float, previous: Amplification | None
) -> Amplification:
    """Classify `factor`, given the result of a smaller basis, if any."""
    if problem.variables.size or problem.has_observations:
        # An eigenspace, or a region without data, amplifies noise in a well-posed problem too.
        return Amplification(0.0, is_stable=True, is_singular=False)
    is_evolution = problem.is_initial_value_problem
    singular_factor = SINGULAR_FACTOR_IN_TIME if is_evolution else SINGULAR_FACTOR
    return classify_amplification(factor, previous.factor if previous else 0, singular_factor)


def classify_amplification(
    factor: float, previous_factor: float, singular_factor: float = SINGULAR_FACTOR
) -> Amplification:
    """`previous_factor` is that of a smaller basis, or 0."""
    is_singular, limit = factor > singular_factor, max(LARGE_FACTOR, MAX_GROWTH * previous_factor)
    return Amplification(factor, factor <= limit and not is_singular, is_singular)
