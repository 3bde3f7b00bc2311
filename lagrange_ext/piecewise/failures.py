"""Why the piecewise solver may end without converging, and what a user can try."""

import numpy as np

from lagrange_ext.geometry.domain import Domain
from lagrange_ext.termination.failures import SolverFailure


class Stall(SolverFailure):
    """Refinement no longer reduces the error, most of which is at `points`, (N, dim)."""

    def __init__(self, domain: Domain, points: np.ndarray) -> None:
        super().__init__(
            f"Most of it is at {domain.format_region(points)}. Look there for a jump, a "
            "singularity or a blow-up; or ask for a larger tol."
        )


class RoundingStall(SolverFailure):
    def __init__(self) -> None:
        super().__init__(
            "It is near the rounding error, as the problem amplifies that. Ask for a larger tol; "
            "or shorten the time, if the solution is unstable or chaotic."
        )


class NewtonFailure(SolverFailure):
    def __init__(self) -> None:
        super().__init__(
            "Newton's method found no solution. Give a guess; and check the unknowns' starts, and "
            "that the equation and the conditions can all hold."
        )


class Unbalanced(SolverFailure):
    def __init__(self) -> None:
        super().__init__(
            "The residual does not average to zero, so there may be no solution. Check that "
            "sources and fluxes balance, and that no two conditions conflict."
        )
