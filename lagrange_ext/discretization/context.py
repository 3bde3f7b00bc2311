"""What all discretizations of one problem share."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from lagrange_ext.approximation.protocols import Iterate
from lagrange_ext.approximation.unknowns import NONZERO_SHIFT
from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.cells.sampling import BoxSampler
from lagrange_ext.interfaces.model import Interfaces
from lagrange_ext.termination.failures import SolverFailure

ORDER_POINT_COUNT = 500
FACTOR_MEMORY_FRACTION = 0.7  # of the limit; the points and the equation's graph take the rest


class MemoryLimitExceeded(SolverFailure):
    """A discretization would need more than `Context.max_bytes`."""

    def __init__(self, max_bytes: float) -> None:
        super().__init__(
            f"More cells would exceed memory_limit, which is {max_bytes / 1e9:g} GB. Raise it, or "
            "ask for a larger tol."
        )


@dataclass(frozen=True)
class Context:
    """A problem that has an equation.

    Attributes:
        orders: The highest derivative of each output along each axis: (outputs, dim).
        periodic: The axes whose two ends are joined.
        check_deadline: Called within long computations; it may raise.
        max_widths: Of a cell, by axis, for those that have a limit.
    """

    problem: LeastSquaresProblem
    sampler: BoxSampler
    orders: np.ndarray
    periodic: tuple[int, ...]
    is_eigenproblem: bool
    max_bytes: float
    check_deadline: Callable[[], None]
    interfaces: Interfaces
    max_widths: dict[int, float] = field(default_factory=dict)

    def check_memory(self, byte_count: float) -> None:
        """Raises `MemoryLimitExceeded` if factors of this size would be too large."""
        if byte_count > FACTOR_MEMORY_FRACTION * self.max_bytes:
            raise MemoryLimitExceeded(self.max_bytes)


def measure_orders(problem: LeastSquaresProblem, generic: Iterate) -> np.ndarray:
    """`Context.orders`, from the equation's linearization about a random function."""
    assert problem.equation is not None
    points = problem.domain.sample_interior(ORDER_POINT_COUNT)[None]
    shifted = generic.with_variables(generic.variables + NONZERO_SHIFT)
    rows = problem.create_evaluator(problem.equation, points).linearize(shifted)
    is_used = (rows.sensitivity != 0).any(3).any(0).numpy(force=True)
    return np.max(is_used[..., None] * np.array(rows.terms.indices)[:, None], 0)
