"""Estimates noise levels and the priors of fields, by the marginal likelihood of a linear fit.

This is the evidence framework of MacKay, doi:10.1162/neco.1992.4.3.415. Without fields, it gives
each noise level its usual unbiased estimate.
"""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import approx_fprime, minimize

from lagrange_ext.approximation.fields import UnknownField
from lagrange_ext.fitting.linear_fit import LinearFit, NoiseKey

CONSTANT_STDDEV = 1e4  # stands for the flat prior of a constant, whose scale is 1
# Of the observed values. A field could follow exact data, and the solver's own errors too.
INITIAL_NOISE, MIN_NOISE, MIN_FIELD_NOISE, MAX_NOISE = 0.03, 1e-14, 1e-4, 1e3
# Of a field's extent: the median of the lognormal prior on its correlation length, and its range.
TYPICAL_LENGTH, LENGTH_RANGE = 0.25, (0.01, 4.0)
POSITIVE_STDDEV_RANGE, SIGNED_STDDEV_RANGE = (1e-6, 3.0), (1e-100, 1e100)
INITIAL_STDDEV = 0.3  # of a field: as a logarithm, or of the change that would double the data
NOISE_FACTORS, STDDEV_FACTORS, LENGTH_FACTORS = (0.1, 1, 10), (1, 10, 100), (1, 0.3)  # on those
MAX_SEARCHES, MAX_LOG_CHANGE = 20, 2.0  # in each; L-BFGS-B begins with a step to its bounds
MEAN_STDDEV_RATIO = 2  # of the prior on an estimated mean, to its distance from the start


@dataclass(frozen=True)
class Hyperparameters:
    """What weights the rows of a fit.

    Attributes:
        logarithms: Of each unstated noise level; then of each field's standard deviation and its
            correlation lengths.
        noise_levels: For each group of rows.
        field_priors: By name, the standard deviation and then the correlation lengths.
        stddevs: Of the prior on each variable that is a field's coefficient; else infinite.
    """

    logarithms: np.ndarray
    noise_levels: dict[NoiseKey, float]
    field_priors: dict[str, np.ndarray]
    stddevs: np.ndarray

    def weight_observations(self, fit: LinearFit) -> np.ndarray:
        """[J r], in standard deviations."""
        return np.vstack([g.matrix / self.noise_levels[key] for key, g in fit.groups.items()])

    def weight_rows(self, fit: LinearFit) -> np.ndarray:
        """The same, followed by the rows of all priors."""
        fields = np.column_stack([np.diag(1 / self.stddevs), fit.vector / self.stddevs])
        has_prior = np.isfinite(self.stddevs)
        return np.vstack([self.weight_observations(fit), fit.prior_rows, fields[has_prior]])

    def measure_data(self, fit: LinearFit) -> float:
        """The norm of the observed values, in standard deviations."""
        return math.hypot(*(g.magnitude / self.noise_levels[key] for key, g in fit.groups.items()))


def estimate_hyperparameters(fit: LinearFit, previous: Hyperparameters | None) -> Hyperparameters:
    """The likeliest ones, sought from `previous` or from a better start."""
    evidence = _Evidence(fit)
    _, lower, upper = evidence.limits.T
    starts = evidence.list_starts() + ([] if previous is None else [previous.logarithms])
    logarithms = min(
        (s.clip(lower, upper) for s in starts), key=lambda s: evidence.compute_cost(s)[0]
    )
    for _ in range(MAX_SEARCHES if (lower < upper).any() else 0):
        box = np.add.outer(logarithms, [-MAX_LOG_CHANGE, MAX_LOG_CHANGE])
        bounds, options = box.clip(lower[:, None], upper[:, None]), {"ftol": 1e-12, "gtol": 1e-4}
        arguments = {"method": "L-BFGS-B", "jac": True, "bounds": bounds, "options": options}
        logarithms = minimize(evidence.compute_cost, logarithms, **arguments).x
        if not np.isclose(box, logarithms[:, None], 0, 1e-6).any():
            break
    return evidence.unpack(logarithms)


class _Evidence:
    """`limits` has the start and the bounds of each logarithm: (hyperparameters, 3)."""

    def __init__(self, fit: LinearFit) -> None:
        self._fit, self._variables = fit, fit.layout.variables
        self._keys = [key for key in fit.groups if key is not None]
        min_noise = MIN_FIELD_NOISE if self._variables.fields else MIN_NOISE
        limits = [
            np.multiply([INITIAL_NOISE, min_noise, MAX_NOISE], g.magnitude / g.row_count**0.5)
            for g in (fit.groups[key] for key in self._keys)
        ]
        self._slices = {}
        for name, field in self._variables.fields.items():
            self._slices[name] = slice(len(limits), len(limits) + 1 + len(field.axes))
            limits += self._list_limits(name, field)
        self.limits = np.log(np.reshape(limits, (-1, 3)))

    def list_starts(self) -> list[np.ndarray]:
        """With a field, the evidence may also peak where it takes all the data for noise."""
        starts, noise_factors = [], NOISE_FACTORS if self._keys else (1,)
        for noise, stddev, length in product(noise_factors, STDDEV_FACTORS, LENGTH_FACTORS):
            factors = np.full(len(self.limits), float(noise))
            for part in self._slices.values():
                factors[part], factors[part.start] = length, stddev
            starts.append(self.limits[:, 0] + np.log(factors))
        return starts if self._slices else [self.limits[:, 0]]

    def unpack(self, logarithms: np.ndarray) -> Hyperparameters:
        values, stddevs = np.exp(logarithms), np.full(self._variables.size, np.inf)
        priors = {name: values[part] for name, part in self._slices.items()}
        for name, field in self._variables.fields.items():
            entries, (stddev, *lengths) = self._variables.slices[name], priors[name]
            variances = stddev**2 * field.basis.compute_variances(np.array(lengths))
            if field.prior_stddev is None:
                variances[0] += (MEAN_STDDEV_RATIO * self._fit.vector[entries.start]) ** 2
            stddevs[entries] = np.sqrt(variances)
        noise_levels: dict[NoiseKey, float] = dict(zip(self._keys, values.tolist(), strict=False))
        noise_levels[None] = 1.0
        return Hyperparameters(logarithms, noise_levels, priors, stddevs)

    def compute_cost(self, logarithms: np.ndarray) -> tuple[float, np.ndarray]:
        """-2 log of the evidence times the hyperparameters' own prior, and its gradient."""
        fit, weights, is_field = self._fit, self.unpack(logarithms), ~self._variables.is_constant
        is_free, size = fit.is_free, int(fit.is_free.sum())
        ridge = np.diag(1 / (CONSTANT_STDDEV * np.maximum(np.abs(fit.vector), 1)))
        rows = np.vstack([weights.weight_rows(fit), np.pad(ridge[~is_field], ((0, 0), (0, 1)))])
        triangle = np.linalg.qr(rows[:, np.append(is_free, True)], "r")
        inverse = solve_triangular(triangle[:size, :size], np.eye(size))
        step, variances = np.zeros((2, len(is_free)))
        step[is_free], variances[is_free] = -inverse @ triangle[:size, -1], (inverse**2).sum(1)
        stddevs = weights.stddevs[is_field]
        cost = triangle[-1, -1] ** 2 + 2 * np.log(np.abs(triangle.diagonal()[:size])).sum()
        cost += 2 * np.log(stddevs).sum()
        gradient = np.zeros(len(logarithms))
        if is_field.any():
            slopes = 2 - 2 * (variances + (fit.vector + step) ** 2)[is_field] / stddevs**2
            gradient += approx_fprime(
                logarithms, lambda h: slopes @ np.log(self.unpack(h).stddevs[is_field]), 1e-7
            )
        for index, key in enumerate(self._keys):
            matrix, count = (
                fit.groups[key].matrix / weights.noise_levels[key],
                fit.groups[key].row_count,
            )
            leverage = np.square(matrix[:, :-1][:, is_free] @ inverse).sum()
            cost += 2 * count * logarithms[index]
            gradient[index] = 2 * (count - leverage - np.square(matrix @ np.append(step, 1)).sum())
        for part in self._slices.values():
            # A density in proportion to the deviation keeps it from 0, where the band would vanish
            # (Chung and others, doi:10.1007/s11336-013-9328-2).
            offsets = (logarithms - self.limits[:, 0])[part][1:]
            cost += offsets @ offsets - 2 * logarithms[part.start]
            gradient[part] += np.append(-2, 2 * offsets)
        return cost, gradient

    def _list_limits(self, name: str, field: UnknownField) -> list[np.ndarray]:
        extents = np.subtract(field.basis.upper, field.basis.lower)
        lengths = np.outer(extents, [TYPICAL_LENGTH, *LENGTH_RANGE])
        if field.correlation_length is not None:
            lengths[:] = np.reshape(field.correlation_length, (-1, 1))
        stddevs = np.array([INITIAL_STDDEV, *POSITIVE_STDDEV_RANGE])
        if field.prior_stddev is not None:
            stddevs[:] = field.prior_stddev
        elif not field.positive:
            entries = self._variables.slices[name]
            gain = max(
                np.linalg.norm(g.matrix[:, entries], axis=0).max() / g.magnitude
                for g in self._fit.groups.values()
            )
            stddevs[:] = INITIAL_STDDEV / (gain or 1), *SIGNED_STDDEV_RANGE
        return [stddevs, *lengths]
