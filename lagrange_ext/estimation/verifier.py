"""Keeps a run's best iterate, and decides whether it meets the tolerance."""

from collections.abc import Iterable
from dataclasses import replace

import torch

from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.estimation.error_estimator import ErrorEstimator
from lagrange_ext.estimation.selection import EstimatedIterate, select_best, select_over_fallback
from lagrange_ext.estimation.unresolved.feature_error import (
    UnresolvedEstimate,
    add_feature_rows,
    estimate_unresolved_error,
)
from lagrange_ext.estimation.unresolved.feature_scan import FeatureScan
from lagrange_ext.estimation.unresolved.shocks import find_shock
from lagrange_ext.runtime.global_config import RandomStream, use_seed

DOMINANT_FEATURE_RATIO = 0.3  # of an estimate, above which a feature is named as its cause
MARGINAL_RATIO = 5  # to tol, up to which the error from a feature may be sampling noise


class Verifier:
    """The owner of `best`.

    Attributes:
        unresolved_feature: A description of the last feature that dominated an estimate.
    """

    def __init__(self, problem: LeastSquaresProblem, estimator: ErrorEstimator, tol: float) -> None:
        self.estimator, self.tol, self.features = estimator, tol, FeatureScan(problem)
        self.unresolved_feature: str | None = None
        self._problem, self._scan_count = problem, 0
        self._best: EstimatedIterate | None = None

    @property
    def best(self) -> EstimatedIterate | None:
        return self._best

    @property
    def is_converged(self) -> bool:
        return self._best is not None and self._best.is_scanned and self._meets_tol(self._best)

    def reset_best(self, best: EstimatedIterate | None = None) -> None:
        """Discard the best iterate, or replace it by an earlier one."""
        self._best = best

    def submit_candidates(self, candidates: Iterable[EstimatedIterate]) -> float:
        """Update `best`, and scan it if it seems to meet the tolerance.

        Returns:
            Its `min_certifiable_tol`, if the scan showed that it does not; else 0.
        """
        for candidate in candidates:
            self._best = select_best(self._best, candidate)
        if self._best is None or self._best.is_scanned or not self._meets_tol(self._best):
            return 0.0
        self.scan_best()
        return 0.0 if self.is_converged else self._best.estimate.min_certifiable_tol

    def scan_best(self) -> None:
        """Raise the best estimate to the error from the features that random points miss.

        If they raise it, the problem gets rows at those features.
        """
        if (best := self._best) is None or best.is_scanned:
            return
        estimate = best.estimate
        with use_seed(
            self._scan_count, RandomStream.ESTIMATE
        ):  # the training stream is left untouched
            self._scan_count += 1
            if unresolved := self._estimate_unresolved(best):
                errors = unresolved.errors / estimate.magnitudes
                if errors.max() > DOMINANT_FEATURE_RATIO * estimate.max_error:
                    self.unresolved_feature = unresolved.description
                estimate = replace(estimate, errors=torch.fmax(estimate.errors, errors))
                if estimate.max_error > best.estimate.max_error:
                    add_feature_rows(self._problem, best.iterate, unresolved)
            if len(shock := find_shock(self._problem, best.iterate)):
                region = self._problem.domain.format_region(shock)
                self.unresolved_feature = f"the position of a jump in the solution, at {region}"
                estimate = estimate.as_unreliable()
            ratio = best.correction.residual.final_norm / (best.residual_norm + 1e-300)
            estimate = self.estimator.attach_derived(
                estimate, best.iterate, best.correction.iterate, ratio
            ).with_derived()
        scanned = replace(best, estimate=estimate, is_scanned=True, fallback=None)
        self._best = select_over_fallback(scanned, best.fallback)

    def _meets_tol(self, candidate: EstimatedIterate) -> bool:
        return candidate.estimate.is_reliable and candidate.estimate.min_certifiable_tol <= self.tol

    def _estimate_unresolved(self, best: EstimatedIterate) -> UnresolvedEstimate | None:
        """An error a little above `tol` may be sampling noise, so it is measured on more cells."""
        scan = self.features
        scan.detect_corner_layers(best.correction.iterate, best.correction.residual.final_norm)
        arguments = self._problem, self.estimator, best.iterate, scan, best.residual_norm
        unresolved = estimate_unresolved_error(*arguments)
        if unresolved is None or scan.density > 1 or not self._meets_tol(best):
            return unresolved
        error = (unresolved.errors / best.estimate.magnitudes).max()
        if not self.tol < error < MARGINAL_RATIO * self.tol:
            return unresolved
        scan.increase_density()
        return estimate_unresolved_error(*arguments)
