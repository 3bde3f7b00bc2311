"""The error from what random points miss: jumps, kinks and narrow peaks in a problem's data.

The residual is integrated on a quadrature that is refined toward them. `long_waves` and
`short_waves` turn it into an error.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from lagrange_ext.analysis.adaptive_cells import Cells
from lagrange_ext.approximation.linearization import Linearization
from lagrange_ext.approximation.protocols import DenseIterate
from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.assembly.residual_blocks import ResidualBlock
from lagrange_ext.autodiff.tracing import SwitchKind
from lagrange_ext.estimation.error_estimator import ErrorEstimator
from lagrange_ext.estimation.unresolved.feature_scan import FeatureScan
from lagrange_ext.estimation.unresolved.long_waves import estimate_long_waves
from lagrange_ext.estimation.unresolved.moment_conditions import create_moment_block
from lagrange_ext.estimation.unresolved.short_waves import estimate_short_waves

MAX_FEATURE_CELLS = 2000  # for each block, at the lowest density
MIN_EXCESS_FRACTION = 0.1  # of the residual's integral, beyond the features' part of the measure
UNSEEN_RESIDUAL_RATIO = 2  # of the residual on the refined cells to that on the collocation points
ADDED_POINT_COUNT = 40  # for each block, after a scan that raised the estimate


@dataclass(frozen=True)
class UnresolvedEstimate:
    """The error that the residual at narrow features causes.

    Attributes:
        errors: Absolute: of each output in the L2 norm, then of each variable.
        description: Of the feature with the largest residual.
        quadratures: Of each block that has a feature.
    """

    errors: Tensor
    description: str | None
    quadratures: dict[ResidualBlock, _Quadrature]


@dataclass(frozen=True)
class _Quadrature:
    """A block's rows at the centers of refined cells."""

    cells: Cells
    rows: Linearization
    row_weights: Tensor  # without the cells' measures

    @property
    def residual_norms(self) -> np.ndarray:
        """The norm of the weighted residual in each cell: (cells,)."""
        norms = (self.rows.residual * self.row_weights).norm(dim=0)
        return norms.nan_to_num(0.0, 0.0).numpy(force=True)

    @property
    def feature_integrals(self) -> np.ndarray:
        """Each cell's part of the residual's integral; zero away from the features."""
        return self.residual_norms * self.cells.weights * self.cells.is_near

    @property
    def is_concentrated(self) -> bool:
        """Whether the features hold more of the residual than their measure explains."""
        cells = self.cells
        if (cells.kinds == SwitchKind.SMALL_PART).any():
            return True  # near a small hole, even a small residual can carry much of the flux
        integral = self.residual_norms @ cells.weights + 1e-300
        measure_fraction = np.average(cells.is_near, weights=cells.weights)
        excess = self.feature_integrals.sum() / integral - measure_fraction
        return bool(excess > MIN_EXCESS_FRACTION)

    def draw_points(self, is_eligible: np.ndarray) -> np.ndarray:
        """The centers, (N, dim), of eligible cells, drawn by their `feature_integrals`.

        The draw is without replacement (Efraimidis and Spirakis, doi:10.1016/j.ipl.2005.11.003).
        """
        indices = np.flatnonzero(is_eligible & self.cells.is_near)
        keys = self.feature_integrals[indices] / np.random.exponential(size=len(indices))
        return self.cells.centers[indices[keys.argsort()[::-1][:ADDED_POINT_COUNT]]]


def estimate_unresolved_error(
    problem: LeastSquaresProblem,
    estimator: ErrorEstimator,
    iterate: DenseIterate,
    scan: FeatureScan,
    collocation_residual: float,
) -> UnresolvedEstimate | None:
    """The error of `iterate` from its residual at the features that `scan` finds.

    Args:
        collocation_residual: The iterate's residual norm at the points of its error estimate.

    Returns:
        None if there is no feature; above 1D, also if the residual there is not elevated.
    """
    integrand_switches = scan.find_integrand_switches(iterate)
    quadratures = {
        block: _create_quadrature(problem, iterate, scan, block, cells)
        for block, cells in scan.find_cells(iterate).items()
    }
    residual = sum(q.residual_norms**2 @ q.cells.weights for q in quadratures.values()) ** 0.5
    is_unseen = scan.has_corner_layers or residual > UNSEEN_RESIDUAL_RATIO * collocation_residual
    # In 1D the estimate is cheap, so every feature gets one.
    needs_estimate = any(problem.domain.dim == 1 or q.is_concentrated for q in quadratures.values())
    if not (integrand_switches or is_unseen or needs_estimate):
        return None

    residuals = {block: (q.cells, q.rows.residual) for block, q in quadratures.items()}
    errors = estimate_long_waves(problem, estimator, iterate, residuals, list(integrand_switches))
    outputs = slice(len(iterate.output_scale))
    for block, q in quadratures.items():
        short_waves = estimate_short_waves(problem, estimator, block, iterate, q.cells, q.rows)
        errors[outputs] = torch.fmax(errors[outputs], short_waves)  # the two ranges overlap
    descriptions = (f"{s} in the integrand of {b.name}" for b, s in integrand_switches.items())
    description = next(descriptions, None) or _describe_dominant_feature(scan, quadratures)
    return UnresolvedEstimate(errors, description, quadratures)


def add_feature_rows(
    problem: LeastSquaresProblem, iterate: DenseIterate, unresolved: UnresolvedEstimate
) -> None:
    """Add points and moment blocks at the features, so that later samples include them."""
    for block, quadrature in unresolved.quadratures.items():
        cells = quadrature.cells
        if block.is_interior:
            points = quadrature.draw_points(cells.kinds != SwitchKind.BOUNDARY_FEATURE)
            problem.add_source_points(points)
            continue
        points = quadrature.draw_points(cells.kinds == SwitchKind.TRANSITION)
        problem.add_condition_points(block, points[None])
        if not problem.has_moment_block(block):
            moments = create_moment_block(problem.domain, block, cells[cells.is_near])
            rows = problem.sample_block(moments).linearize(iterate)
            problem.scaling.equilibrate(moments, rows, iterate)
            problem.add_moment_block(block, moments)


def _create_quadrature(
    problem: LeastSquaresProblem,
    iterate: DenseIterate,
    scan: FeatureScan,
    block: ResidualBlock,
    cells: Cells,
) -> _Quadrature:
    fraction = scan.density * MAX_FEATURE_CELLS / cells.is_near.sum()
    cells = cells.subsample(np.where(cells.is_near, fraction, 1))
    rows = problem.create_evaluator(block, cells.centers[None]).linearize(iterate)
    if scan.has_moving_features(block):
        rows = _freeze_features(problem, cells, rows)
    return _Quadrature(cells, rows, problem.scaling.compute_weights(block, rows, iterate))


def _describe_dominant_feature(
    scan: FeatureScan, quadratures: dict[ResidualBlock, _Quadrature]
) -> str | None:
    """The feature with the largest integral of the residual, if any."""
    integrals = {
        (block, switch): q.feature_integrals[is_member].sum()
        for block, q in quadratures.items()
        for switch, is_member in q.cells.group_by_switch(SwitchKind.BOUNDARY_FEATURE).items()
    }
    return scan.describe_feature(*max(integrals, key=integrals.__getitem__)) if integrals else None


def _freeze_features(
    problem: LeastSquaresProblem, cells: Cells, rows: Linearization
) -> Linearization:
    """Give the rows at a feature the sensitivities of the nearest cell outside it.

    To first order a small shift of the solution removes a narrow peak in a function of it. In
    fact the peak only moves, so its residual acts as a source.
    """
    far, fractions = np.flatnonzero(~cells.is_near), problem.domain.to_fractions(cells.centers)
    if not len(far):
        return rows
    nearest = torch.as_tensor(far[KDTree(fractions[far]).query(fractions)[1]])
    return replace(rows, sensitivity=rows.sensitivity[..., nearest])
