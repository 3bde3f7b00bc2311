"""How well a solution of the equation agrees with the observations."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.spatial import KDTree
from scipy.special import chdtrc

from lagrange_ext.assembly.residual_blocks import ResidualBlock
from lagrange_ext.conditions.observations import Observations
from lagrange_ext.geometry.domain import Domain

MAX_SIGMA_RATIO = 5  # of a misfit that the stated noise can explain
NOTABLE_SIGMA_RATIO = 2  # above it, the result gets a note
MIN_CORRELATION = 0.3  # of neighbouring residuals, beyond its standard error, that rules out noise
MAX_MAGNITUDE_RATIO = 0.7  # of a misfit that unstated noise can explain
MAX_CONSTRAINT_RATIO = 1e-2  # of the misfit of a point set too small to be measurements
MIN_VARIATION_RATIO = 0.2  # a smaller misfit is never significant
# A misfit is suspect if it fails a chi-square test at this level and by this ratio, or if its
# correlation exceeds so many standard errors or, without stated noise, MIN_CORRELATION.
SUSPECT_P_VALUE, SUSPECT_SIGMA_RATIO, SUSPECT_Z_SCORE = 1e-3, 1.3, 5
MAX_CORRELATION_POINTS = 10_000


@dataclass(frozen=True)
class Misfit:
    """The root mean square residual of one block of observations, on three scales.

    Attributes:
        variation_ratio: Over the standard deviation of the observed values.
        magnitude_ratio: Over their root mean square.
        sigma_ratio: Over their stated noise, if any.
        is_significant: Whether it is large, and noise cannot be the cause.
        is_suspect: Whether noise is an unlikely cause, so that another start may fit better.
    """

    name: str
    variation_ratio: float
    magnitude_ratio: float
    sigma_ratio: float | None
    is_significant: bool
    is_suspect: bool

    @property
    def is_notable(self) -> bool:
        return self.is_significant or (self.sigma_ratio or 0) > NOTABLE_SIGMA_RATIO

    def __str__(self) -> str:
        if self.sigma_ratio is None:
            return f"The misfit to {self.name} is {self.variation_ratio:.0%} of the values' spread."
        return f"The misfit to {self.name} is {self.sigma_ratio:.3g} times the stated noise."


def measure_misfit(block: ResidualBlock, residual: np.ndarray, domain: Domain) -> Misfit:
    """Assess the unweighted residual, (components, groups), of a block of observations."""
    return measure_pooled_misfit([(block, residual, domain)])


def measure_pooled_misfit(parts: Sequence[tuple[ResidualBlock, np.ndarray, Domain]]) -> Misfit:
    """Assess one quantity in several experiments; each part is as `measure_misfit` takes it.

    Without stated noise, the test is the correlation of neighbouring residuals: noise has none.
    """
    block = parts[0][0]
    values = np.concatenate([get_observed_values(b.condition, r).T for b, r, _ in parts])
    errors = np.concatenate([r.T * (b.condition.sigma if b.has_sigma else 1) for b, r, _ in parts])
    rms_error, magnitude, count = _compute_rms(errors), _compute_rms(values), len(errors)
    variation = _compute_rms(values - values.mean(0)) or magnitude or np.inf
    residuals = np.concatenate([residual.T for _, residual, _ in parts])
    points = [  # no point has its neighbour in another experiment
        np.pad(domain.to_fractions(b.points[0]), ((0, 0), (0, 1)), constant_values=9 * index)
        for index, (b, _, domain) in enumerate(parts)
    ]
    correlation = _measure_correlation(np.concatenate(points), residuals)
    z_score = correlation * min(count, MAX_CORRELATION_POINTS) ** 0.5
    is_suspect, sigma_ratio = z_score > SUSPECT_Z_SCORE, None
    if block.has_sigma:
        sigma_ratio = _compute_rms(residuals)
        exceeds_noise = sigma_ratio > MAX_SIGMA_RATIO
        is_rejected = chdtrc(count, count * sigma_ratio**2) < SUSPECT_P_VALUE
        is_suspect |= bool(is_rejected and sigma_ratio > SUSPECT_SIGMA_RATIO)
    else:
        is_correlated = correlation > MIN_CORRELATION + 1 / count**0.5
        is_large = rms_error > MAX_MAGNITUDE_RATIO * magnitude > 0
        exceeds_noise = count > 2 and (is_correlated or is_large)
        is_suspect |= correlation > MIN_CORRELATION
    variation_ratio, magnitude_ratio = rms_error / variation, rms_error / (magnitude or np.inf)
    is_significant = exceeds_noise and variation_ratio > MIN_VARIATION_RATIO
    if count <= 2 and not isinstance(block.condition, Observations):  # meant to hold exactly
        is_significant |= magnitude_ratio > MAX_CONSTRAINT_RATIO
    return Misfit(
        block.name, variation_ratio, magnitude_ratio, sigma_ratio, is_significant, is_suspect
    )


def get_observed_values(condition: Any, residual: np.ndarray) -> np.ndarray:
    """Those of a point set, in the shape of its `residual`: (components, points)."""
    values = torch.as_tensor(condition.values).double().numpy(force=True)
    return np.broadcast_to(values.reshape(len(values) if values.ndim else 1, -1).T, residual.shape)


def _measure_correlation(points: np.ndarray, residuals: np.ndarray) -> float:
    """Between the residuals, (N, components), at nearest neighbours among `points`, (N, dim)."""
    if len(points) <= 2:
        return 0.0
    sample = np.random.default_rng(0).permutation(len(points))[:MAX_CORRELATION_POINTS]
    points, residuals = points[sample], residuals[sample]
    nearest, second = KDTree(points).query(points, 2)[1].T
    neighbors = np.where(second == np.arange(len(points)), nearest, second)  # points may coincide
    return float(np.mean(residuals * residuals[neighbors]) / (np.mean(residuals**2) + 1e-300))


def _compute_rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def compute_observation_weight(residual_norm: float, data_norm: float) -> float:
    """A weight that lets the equation hold however noisy the data, yet exceeds its residual."""
    residual_norm = max(residual_norm, 1e-15)
    return min(1.0, (residual_norm / max(residual_norm**0.5, data_norm)) ** 0.6)
