"""The hierarchical error estimate: an iterate's distance from a much more accurate one.

The estimated quantities are each output, in the L2 norm, and then each variable.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from lagrange_ext.approximation.protocols import Basis, Iterate, compute_residual_terms
from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.errors import ProblemError
from lagrange_ext.estimation.derived import DerivedErrors, DerivedEstimator

Region = Callable[[np.ndarray], np.ndarray]  # maps points, (N, dim), to a mask
ValidationValues = list[Tensor]  # each output at the validation points, then each variable

MAX_LINEARIZATION_ERROR = 0.1  # a larger error cannot be measured by a linearized step
SATURATION_RATIO = 0.5  # the largest ratio of the finer residual to the coarser that confirms
MAX_RESIDUAL_RATIO = 0.95  # keeps the extrapolation finite
ROUNDING_RESIDUAL = 1e-13  # a residual this small cannot be reduced further
MIN_ERROR, ROUNDING_ERROR = 1e-15, 2e-16
FITTED_MARGIN = 2  # a fitted unknown may be off by up to this many times its estimate
# A quantity counts as zero below both ZERO_MARGIN times its error and a fraction of its scale.
ZERO_MARGIN, ZERO_FRACTION = 10, 1e-7
# The fraction is larger for a signed variable within this margin of the finer iterate's error.
UNRESOLVED_MARGIN, UNRESOLVED_FRACTION = 30, 1e-3
POINT_COUNT, INTERVAL_POINT_COUNT = 4000, 1000
REGION_OVERSAMPLING = 25


@dataclass(frozen=True)
class ErrorEstimate:
    """Each tensor has one entry for each output, then one for each variable.

    Attributes:
        errors: Relative to `magnitudes`.
        magnitudes: The quantity's own, or the problem's scale for it where `is_zero`.
        is_fitted: Whether it is a variable that observations determine.
        is_reliable: Whether the finer iterate passed the saturation test, and no check objected.
        derived: Those of the derived quantities, once `with_derived` has called `estimate_derived`.
    """

    errors: Tensor
    magnitudes: Tensor
    is_zero: Tensor
    is_fitted: Tensor
    is_reliable: bool
    derived: DerivedErrors | None = None
    estimate_derived: Callable[[], DerivedErrors] | None = None

    @property
    def max_error(self) -> float:
        return _compute_max(self.errors)

    @property
    def min_certifiable_tol(self) -> float:
        error = _compute_max(self.errors.where(~self.is_fitted, FITTED_MARGIN * self.errors))
        return float(np.fmax.reduce(self.derived.errors, initial=error)) if self.derived else error

    def with_lower_bound(self, error: float) -> ErrorEstimate:
        return replace(self, errors=self.errors.clamp_min(error))

    def with_derived(self) -> ErrorEstimate:
        """It runs the user's functions, and leaves any iterate in the model."""
        if self.derived is not None or self.estimate_derived is None:
            return self
        return replace(self, derived=self.estimate_derived())

    def as_unreliable(self) -> ErrorEstimate:
        return replace(self, is_reliable=False)


class ErrorEstimator:
    """Compares iterates on validation points, which are never trained on.

    Args:
        region: Where the error counts; None for the whole domain.
        start: An iterate with the problem's output scales.
    """

    def __init__(
        self,
        problem: LeastSquaresProblem,
        region: Region | None,
        start: Iterate,
        derived: DerivedEstimator | None = None,
    ) -> None:
        self._derived = derived
        self._problem, self._variables = problem, problem.variables
        self._region, self._start = region, start
        points = self._sample_region()
        self.points = torch.as_tensor(points)
        self._outputs = problem.create_output_evaluator(points)
        self._root_weights: Tensor | float = 1.0
        gains = self._outputs.linearize(start).sensitivity[:, 0].abs().mean(-1)
        self._output_scales = gains @ start.output_scale
        self._error_scales = torch.cat([self._output_scales, self._variables.start_values.abs()])
        # An output's scale may dwarf it, as that of a difference of absolute temperatures does.
        is_signed = [False] * len(gains) + [not flag for flag in self._variables.is_positive]
        self._is_signed_variable = torch.tensor(is_signed, dtype=torch.bool)
        self._is_fitted = (torch.arange(len(is_signed)) >= len(gains)) & problem.is_inverse

    def with_quadrature(self, points: np.ndarray, weights: np.ndarray) -> ErrorEstimator:
        """A copy that compares iterates by this rule's nodes, (N, dim), within the region."""
        is_scored = self.is_scored(points)
        is_scored = is_scored | ~is_scored.any()  # a run may be cut short before the region begins
        estimator, weights = copy.copy(self), weights[is_scored]
        estimator._outputs = self._problem.create_output_evaluator(points[is_scored])
        estimator._root_weights = torch.as_tensor(np.sqrt(weights / weights.mean()))
        return estimator

    def attach_derived(
        self, estimate: ErrorEstimate, coarse: Iterate, fine: Iterate, ratio: float
    ) -> ErrorEstimate:
        """`estimate` is that of `coarse`. The residual of `fine` is `ratio` times as large."""
        if self._derived is None:
            return estimate
        function = partial(
            self._derived.estimate_errors, coarse, fine, min(ratio, SATURATION_RATIO)
        )
        return replace(estimate, estimate_derived=function)

    def update_error_scales(self, iterate: Iterate) -> None:
        """Set each variable's scale to the value at which it matters as much as the solution."""
        if not len(iterate.variables):
            return
        ratios = []
        for block in self._problem.blocks:
            rows = self._problem.sample_block(block).linearize(iterate)
            terms = compute_residual_terms(iterate, rows).abs()
            ratios.append(terms.sum((1, 2, 3)) / rows.variable_jacobian.abs().sum(2))
        steps = torch.cat(ratios, 1).nan_to_num(torch.inf, torch.inf).amin(1).nan_to_num(0.0, 0.0)
        variable_scales = steps * self._variables.compute_derivatives(iterate.variables)
        self._error_scales = torch.cat([self._output_scales, variable_scales])

    def evaluate_iterate(self, iterate: Iterate) -> ValidationValues:
        outputs = self._outputs.linearize(iterate).residual * self._root_weights
        return [*outputs, *self._variables.compute_values(iterate.variables)[:, None]]

    def measure_steps(self, iterate: Iterate, basis: Basis, steps: list[Tensor]) -> Tensor:
        """The root mean square change that the steps make to each output and variable."""
        variables = iterate.variables
        outputs = basis.apply_jacobian(self._outputs.linearize(iterate), steps)
        variable_steps = (
            torch.stack(steps)[:, : len(variables)].abs() + ROUNDING_ERROR * variables.abs()
        )
        changes = variable_steps * self._variables.compute_derivatives(variables)
        return torch.cat([outputs.square().mean((0, 2)), changes.square().mean(0)]).sqrt()

    def measure_rounding(self, iterate: Iterate) -> Tensor:
        """The rounding error of each output, which counts as 0, and of each variable's value."""
        variables = iterate.variables
        errors = ROUNDING_ERROR * variables.abs() * self._variables.compute_derivatives(variables)
        return torch.cat([0 * iterate.output_scale, errors])

    def is_scored(self, points: np.ndarray) -> np.ndarray:
        """The mask of the points, (N, dim), that lie in the region."""
        if self._region is None:
            return np.ones(len(points), dtype=bool)
        return np.asarray(self._region(points), dtype=bool).ravel()

    def compute_covariance(self, iterate: Iterate, covariance_factor: Tensor) -> Tensor:
        """That of the variables' values, from `Correction.covariance_factor`."""
        derivatives = self._variables.compute_derivatives(iterate.variables)
        factor = covariance_factor[:, : len(derivatives)] * derivatives
        return factor.T @ factor

    def estimate_error(
        self,
        coarse: ValidationValues,
        fine: ValidationValues,
        perturbation: Tensor | float = 0.0,
        coarse_residual: float = 0.0,
        fine_residual: float = 0.0,
    ) -> ErrorEstimate:
        """Estimate the error of `coarse`, given a more accurate iterate.

        With their distance d and residual ratio q, the error is hypot(d / (1 - q²), p): those of
        two functions are nearly orthogonal. For a fitted variable it is d / (1 - q) + p.

        Args:
            perturbation: p, the absolute error of `fine` in each quantity, from `measure_steps`.
            coarse_residual: The residual norm of `coarse`.
            fine_residual: That of `fine`.
        """
        distances = _compute_norms([a - b for a, b in zip(coarse, fine, strict=True)])
        is_rounding = max(coarse_residual, fine_residual) < ROUNDING_RESIDUAL
        ratio = 0.0 if is_rounding else fine_residual / (coarse_residual + 1e-300)
        q = min(ratio, MAX_RESIDUAL_RATIO)
        errors = torch.hypot(distances / (1 - q**2), torch.as_tensor(perturbation))
        errors = errors.where(~self._is_fitted, distances / (1 - q) + perturbation)
        norms = _compute_norms(fine)
        is_zero = self._find_zeros(norms, errors, ratio * distances + perturbation)
        magnitudes = torch.where(is_zero, self._error_scales, norms)
        is_reliable = ratio <= SATURATION_RATIO
        estimate = ErrorEstimate(
            errors / magnitudes, magnitudes, is_zero, self._is_fitted, is_reliable
        )
        return estimate.with_lower_bound(MIN_ERROR if is_reliable else min(coarse_residual, 1))

    def _find_zeros(self, norms: Tensor, errors: Tensor, fine_errors: Tensor) -> Tensor:
        is_unresolved = (norms <= UNRESOLVED_MARGIN * fine_errors) & self._is_signed_variable
        fractions = torch.where(is_unresolved, UNRESOLVED_FRACTION, ZERO_FRACTION)
        is_zero = (norms <= ZERO_MARGIN * errors) & (norms < fractions * self._error_scales)
        # If zero is no solution, the scales are too large.
        return ~is_zero if is_zero.all() and self._is_inhomogeneous else is_zero

    @cached_property
    def _is_inhomogeneous(self) -> bool:
        """Whether a source or a condition rules out that every output is zero."""
        problem, zero = self._problem, self._start.scale_outputs(0)
        if problem.variables.size or problem.has_transform or not zero.is_scalable:
            return False
        return any(problem.sample_block(b).linearize(zero).residual.any() for b in problem.blocks)

    def _sample_region(self) -> np.ndarray:
        domain = self._problem.domain
        count = INTERVAL_POINT_COUNT if domain.dim == 1 else POINT_COUNT
        if self._region is None:
            return domain.sample_interior(count)
        points = domain.sample_interior(REGION_OVERSAMPLING * count)
        points = points[self.is_scored(points)][:count]
        if not len(points):
            raise ProblemError("The scored region holds no point of the geometry.")
        return points


def _compute_max(errors: Tensor) -> float:
    return float(errors.nan_to_num(torch.inf, torch.inf).max())


def _compute_norms(values: ValidationValues) -> Tensor:
    return torch.stack([part.square().mean().sqrt() for part in values])
