"""The interface between an approximation and the code that analyzes, evaluates and checks it.

`lagrange_ext.networks` and `lagrange_ext.cells` implement it. No layer below them knows how.
"""

from collections.abc import Iterable
from typing import Protocol, Self

from torch import Tensor

from lagrange_ext.approximation.linearization import Linearization
from lagrange_ext.autodiff.taylor import MultiIndexSet


class JetSource(Protocol):
    """An immutable candidate solution: a function of the coordinates, and the unknown constants.

    The function is the one before any output transform.
    """

    @property
    def variables(self) -> Tensor:
        """The unknown constants, as a vector of `Variables`: (variables,)."""

    def encode_points(self, points: Tensor, terms: MultiIndexSet) -> Tensor:
        """Map points, (N, dim), to the inputs of `compute_jet`, (terms, features, N).

        The result does not depend on the coefficients, so callers cache it.
        """

    def compute_jet(self, inputs: Tensor, terms: MultiIndexSet) -> Tensor:
        """The Taylor coefficients of the outputs at encoded points: (terms, outputs, N)."""


class Iterate(JetSource, Protocol):
    """A candidate solution that the checks can also vary."""

    @property
    def output_scale(self) -> Tensor:
        """The typical magnitude of each output: (outputs,)."""

    @property
    def is_scalable(self) -> bool:
        """Whether `scale_outputs` has an effect."""

    @property
    def is_piecewise_linear(self) -> bool:
        """Whether the second derivatives vanish for all coefficients."""

    def with_variables(self, variables: Tensor) -> Self:
        """The same function with other values of the unknown constants."""

    def scale_outputs(self, factor: float) -> Self:
        """The function multiplied by `factor`."""

    def drop_correction(self) -> Self:
        """A less accurate version of the function that is cheaper to evaluate."""

    def randomize(self) -> Self:
        """A random function of the same family and scale."""

    def perturb(self) -> Self:
        """The function with the coefficients of a random one added to its own."""


class DenseIterate(Iterate, Protocol):
    """An iterate in a global basis, which random collocation points can determine."""

    def compute_jacobian_norms(self, linearization: Linearization) -> Tensor:
        """The norm of each row's gradient in the variables and coefficients: as the residual."""

    def create_response_basis(self, max_size: int, is_adapted: bool) -> Basis:
        """A small basis in which to solve the linearized problem for another right-hand side.

        Args:
            max_size: The largest number of functions.
            is_adapted: Whether they resolve this iterate's layers and kinks, or are generic.
        """


class Basis(Protocol):
    """A linear space of steps, with its linear solver. The variables come first in a step."""

    @property
    def size(self) -> int:
        """The length of a step."""

    def apply_jacobian(self, linearization: Linearization, steps: list[Tensor]) -> Tensor:
        """The product J s for each step s: (steps, components, groups)."""

    def solve_least_squares(
        self, linearizations: Iterable[Linearization], damping: float
    ) -> Tensor:
        """The step s that minimizes |r + J s|² + damping² |s|². Non-finite entries count as 0."""


def evaluate_jet(iterate: Iterate, points: Tensor, terms: MultiIndexSet) -> Tensor:
    """The iterate's Taylor coefficients at points of shape (N, dim): (terms, outputs, N)."""
    return iterate.compute_jet(iterate.encode_points(points, terms), terms)


def compute_residual_terms(iterate: Iterate, rows: Linearization) -> Tensor:
    """Each Taylor coefficient times the rows' sensitivity to it, in the shape of the latter."""
    return rows.sensitivity * iterate.compute_jet(rows.inputs, rows.terms)
