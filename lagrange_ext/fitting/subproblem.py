"""The weighted least-squares problem of one Gauss-Newton step."""

from functools import cached_property

import numpy as np
import torch
from scipy.linalg import solve_triangular
from scipy.optimize import lsq_linear

from lagrange_ext.fitting.evidence import Hyperparameters
from lagrange_ext.fitting.linear_fit import LinearFit
from lagrange_ext.linalg.trust_region import solve_within_radius

MAX_LOG_STEP = 2.3  # of a positive constant: a factor of ten
MIN_EFFECT = 0.01  # on the observed values, of a unit step
NULL_FRACTION = 0.1  # of the tolerance; a smaller singular value may be the solver's own error
NULL_COMPONENT = 1e-2  # of a null vector, above which its variable is named
# The unit of a field's step: in its prior's standard deviations, and at most this in a logarithm.
FIELD_STEP, MAX_FIELD_LOG_STEP = 6.0, 2.0


class Subproblem:
    """For a `fit` whose responses have a relative error of about `tolerance`.

    Attributes:
        data_norm: That of the observed values, weighted as the rows are.
        loss: The sum of the squared rows.
    """

    def __init__(self, fit: LinearFit, weights: Hyperparameters, tolerance: float) -> None:
        self.fit, self.weights, self.tolerance = fit, weights, tolerance
        self._variables, self._rows = fit.layout.variables, weights.weight_rows(fit)
        self.data_norm = weights.measure_data(fit)
        self.loss = float(np.square(self._rows[:, -1]).sum())

    def compute_next_vector(self, radius: float) -> tuple[np.ndarray, bool]:
        """The next vector within the bounds, and whether it is the minimum of the linear model."""
        vector, scales, (lower, upper) = self.fit.vector, self.scales, self._variables.bounds
        step = self._bounded_step
        if is_minimum := self.measure_length(step) <= radius:
            limits = np.where(self._variables.is_positive, MAX_LOG_STEP, np.inf)
            is_minimum = bool((np.abs(step) <= limits).all())
        if not is_minimum:
            is_free = self.fit.is_free | (step != 0)
            matrix, step = self._triangle / self.data_norm, np.zeros(len(vector))
            scaled = solve_within_radius(
                (matrix[:, :-1] * scales)[:, is_free], -matrix[:, -1:], radius
            )
            step[is_free] = scales[is_free] * scaled[:, 0]
            step /= max(np.abs(step[self._variables.is_positive]).max(initial=0) / MAX_LOG_STEP, 1)
        target = np.where(step >= upper - vector, upper, vector + step)
        return np.where(step <= lower - vector, lower, target), is_minimum

    def predict_loss(self, step: np.ndarray) -> float:
        return float(np.square(self._rows @ np.append(step, 1)).sum())

    def measure_length(self, step: np.ndarray) -> float:
        """In the norm of the trust region."""
        return float(np.linalg.norm(step / self.scales))

    def measure_distance(self, step: np.ndarray) -> float:
        """In standard errors. No linear function of the variables changes by more of its own."""
        return float(np.linalg.norm(self._rows[:, :-1] @ step))

    def compute_covariance_factor(self, is_free: np.ndarray) -> np.ndarray:
        """F, (free variables, variables), for the covariance FᵀF. The other variables are fixed."""
        triangle = np.linalg.qr(self._rows[:, :-1][:, is_free], "r")
        factor = np.zeros((len(triangle), len(is_free)))
        factor[:, is_free] = solve_triangular(triangle, np.eye(len(triangle))).T
        return factor

    @cached_property
    def scales(self) -> np.ndarray:
        """The unit of each variable's step."""
        variables = self._variables
        scales = np.where(variables.is_positive, 1, np.maximum(np.abs(self.fit.vector), 1))
        # A start may be tiny by chance. Its unit then grows toward that of a start at 0.
        derivatives = variables.compute_derivatives(torch.as_tensor(self.fit.vector))
        gains = np.linalg.norm(self._rows[:, :-1], axis=0) / (MIN_EFFECT * self.data_norm)
        limits = 1 / np.maximum(np.maximum(gains, derivatives.numpy(force=True)), 1e-300)
        scales = np.where(variables.is_positive, scales, np.maximum(scales, limits))
        for name, field in variables.fields.items():
            stddevs = FIELD_STEP * self.weights.stddevs[variables.slices[name]]
            excess = np.linalg.norm(stddevs) / MAX_FIELD_LOG_STEP if field.positive else 1
            scales[variables.slices[name]] = stddevs / max(excess, 1)
        return scales

    @cached_property
    def null_space(self) -> tuple[np.ndarray, np.ndarray]:
        """The singular values within the solver's error of 0, and their vectors, in `scales`."""
        variables = self._variables
        mask = self.fit.is_free & ~np.isin(variables.names, variables.names_with_priors)
        matrix = (self._rows[:, :-1] * self.scales)[:, mask] / self.data_norm
        _, values, axes = np.linalg.svd(
            np.vstack([matrix, np.zeros((mask.sum(), mask.sum()))]), False
        )
        vectors, is_null = np.zeros((len(axes), len(mask))), values < NULL_FRACTION * self.tolerance
        vectors[:, mask] = axes
        return values[is_null], vectors[is_null]

    def find_negligible_variables(self) -> np.ndarray:
        """The mask of the positive constants near 0 that do not affect the rows."""
        is_null = np.square(self.null_space[1]).sum(0) > 1 - NULL_COMPONENT
        return is_null & self._variables.find_near_zero(self.fit.vector)

    def list_undetermined_names(self) -> list[str]:
        is_named = (np.abs(self.null_space[1]) > NULL_COMPONENT).any(0)
        return [self._variables.names[index] for index in np.flatnonzero(is_named)]

    @cached_property
    def _triangle(self) -> np.ndarray:
        """[J r], reduced, with rows that keep a step out of the null space."""
        penalty_rows = np.pad(self.data_norm * self.null_space[1] / self.scales, ((0, 0), (0, 1)))
        return np.linalg.qr(np.vstack([self._rows, penalty_rows]), "r")

    @cached_property
    def _bounded_step(self) -> np.ndarray:
        matrix, bounds = self._triangle, self._variables.bounds - self.fit.vector
        if not bounds.size:
            return self.fit.vector
        norms = np.linalg.norm(matrix[:, :-1], axis=0) + 1e-300
        solution = lsq_linear(matrix[:, :-1] / norms, -matrix[:, -1], bounds * norms, "bvls", 1e-14)
        return np.choose(
            solution.active_mask.astype(int) + 1, [bounds[0], solution.x / norms, bounds[1]]
        )
