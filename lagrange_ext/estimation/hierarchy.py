"""A sequence of iterates in nested spaces, in which the latest estimates the error of the rest."""

from collections.abc import Callable
from dataclasses import dataclass

from lagrange_ext.approximation.protocols import DenseIterate
from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.estimation.amplification import Amplification, measure_amplification
from lagrange_ext.estimation.correction import Correction
from lagrange_ext.estimation.error_estimator import ErrorEstimate, ErrorEstimator, ValidationValues
from lagrange_ext.estimation.growth import estimate_hidden_growth
from lagrange_ext.estimation.selection import EstimatedIterate
from lagrange_ext.runtime.global_config import RandomStream, use_seed

UNDERDETERMINED_THRESHOLD = 1e-3  # a solution that can move this far at no cost is not determined
MAX_ERROR_TO_RESIDUAL_RATIO = 300  # from the residual norm to the perturbation error
# Below these residual norms, before a solve and after it, the rows count as satisfied.
SATISFIED_INITIAL_NORM, SATISFIED_LINEARIZED_NORM = 1e-4, 1e-9
GROWING_MODE_FACTOR = 10  # from the weighted residual to what it adds to a growing mode
RESOLVED_GROWTH_RATIO = 30  # to the amplification, below which the correction resolves a growth


@dataclass(frozen=True)
class RefinementLevel:
    """What one correction showed.

    Attributes:
        coarser: Each earlier iterate of the hierarchy with its new estimate, the base one first.
        perturbation_error: The error of the corrected iterate that its own residual allows.
        min_certifiable_tol: The smallest tolerance that the corrected iterate could meet.
        rounding_error: That of storing the base iterate in the model's float type.
        hidden_growth: The growth of a perturbation that the correction cannot resolve, or 0.
    """

    correction: Correction
    coarser: list[EstimatedIterate]
    perturbation_error: ErrorEstimate
    min_certifiable_tol: float
    rounding_error: float
    amplification: Amplification
    hidden_growth: float

    @property
    def is_underdetermined(self) -> bool:
        """Whether the rows are satisfied, and still leave the solution or a variable free."""
        residual = self.correction.residual
        is_satisfied = (
            residual.initial_norm < SATISFIED_INITIAL_NORM
            and residual.linearized_norm < SATISFIED_LINEARIZED_NORM
        )
        is_free = self.perturbation_error.max_error > UNDERDETERMINED_THRESHOLD
        return is_satisfied and (is_free or self.amplification.is_singular)


class IterateHierarchy:
    """Starts from `base`; each correction must improve on the latest iterate.

    Args:
        is_admissible: Whether an iterate can be the requested solution.
        round_iterate: Gives an iterate's values as a model of lower precision would predict them.
    """

    def __init__(
        self,
        problem: LeastSquaresProblem,
        estimator: ErrorEstimator,
        base: DenseIterate,
        is_admissible: Callable[[DenseIterate], bool] = lambda _: True,
        round_iterate: Callable[[DenseIterate], ValidationValues] | None = None,
    ) -> None:
        self._problem, self._estimator, self._is_admissible = problem, estimator, is_admissible
        estimator.update_error_scales(base)
        values, self._rounding_error = estimator.evaluate_iterate(base), 0.0
        if round_iterate is not None:
            exact, values = values, round_iterate(base)
            self._rounding_error = estimator.estimate_error(values, exact).max_error
        self._iterates, self._values = [base], [values]
        self._residual_norms: list[float] = []
        self._last: RefinementLevel | None = None

    def add_level(self, correction: Correction) -> RefinementLevel:
        """Estimate the error of every iterate so far by the corrected one, and append that."""
        estimator, residual = self._estimator, correction.residual
        self._residual_norms.append(residual.initial_norm)
        fine = estimator.evaluate_iterate(correction.iterate)
        perturbations = correction.perturbations
        changes = estimator.measure_steps(correction.iterate, correction.basis, perturbations.steps)
        perturbation_error = estimator.estimate_error(fine, fine, changes)
        amplification = measure_amplification(
            self._problem,
            perturbation_error.max_error / perturbations.noise_level,
            self._last.amplification if self._last else None,
        )
        changes = changes.where(~perturbation_error.is_fitted, perturbations.bias_factor * changes)
        growth = self._find_hidden_growth(correction.iterate, amplification)

        min_error = min(GROWING_MODE_FACTOR * growth * max(residual.final_norm, 1e-15), 1)
        free_error = max(
            UNDERDETERMINED_THRESHOLD, MAX_ERROR_TO_RESIDUAL_RATIO * residual.linearized_norm
        )
        may_be_free = perturbation_error.max_error > free_error
        is_unreliable = may_be_free or residual.is_unbalanced or not amplification.is_stable
        if not self._is_admissible(correction.iterate):
            min_error, is_unreliable = 1, True
        coarser = []
        for iterate, values, norm in zip(
            self._iterates, self._values, self._residual_norms, strict=True
        ):
            estimate = estimator.estimate_error(values, fine, changes, norm, residual.final_norm)
            estimate = estimate.with_lower_bound(min_error)
            estimate = estimate.as_unreliable() if is_unreliable else estimate
            coarser.append(EstimatedIterate(iterate, estimate, correction, norm))

        self._iterates.append(correction.iterate)
        self._values.append(fine)
        self._last = RefinementLevel(
            correction=correction,
            coarser=coarser,
            perturbation_error=perturbation_error,
            min_certifiable_tol=estimator.estimate_error(fine, fine, changes).min_certifiable_tol,
            rounding_error=self._rounding_error,
            amplification=amplification,
            hidden_growth=growth,
        )
        return self._last

    def _find_hidden_growth(self, iterate: DenseIterate, amplification: Amplification) -> float:
        """Measured on the first level only."""
        if self._last is not None:
            return self._last.hidden_growth
        with use_seed(0, RandomStream.ESTIMATE):
            growth = estimate_hidden_growth(self._problem, iterate)
        return growth if growth > RESOLVED_GROWTH_RATIO * amplification.factor else 0.0
