"""An implementation of `Experiment` by a `Network`."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from lagrange_ext.analysis.preflight import PreflightResult, create_forward_problem
from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.autodiff.taylor import Function
from lagrange_ext.estimation.error_estimator import ErrorEstimate, ErrorEstimator
from lagrange_ext.estimation.verifier import Verifier
from lagrange_ext.fitting.experiment import Response, StepLimit
from lagrange_ext.networks.iterate import NetworkIterate
from lagrange_ext.networks.network_adapter import NetworkAdapter
from lagrange_ext.networks.tangent_basis import TangentBasis
from lagrange_ext.optimization.derivatives import differentiate_correction
from lagrange_ext.optimization.subspace_correction import NetworkCorrection, compute_correction
from lagrange_ext.runtime.timer import TimeLimitExceeded
from lagrange_ext.solver.driver import Request, Solver
from lagrange_ext.solver.state import Stage
from lagrange_ext.solver.strategies import Strategy
from lagrange_ext.termination.failures import MissingCondition, SolverFailure
from lagrange_ext.termination.final_checks import (
    MESSAGES,
    FinalChecks,
    Termination,
    format_termination,
)
from lagrange_ext.termination.status import UNFINISHED_STATUSES, Status
from lagrange_ext.termination.unknown_checks import UnknownChecks

MIN_STEP_LIMIT = 80  # of Levenberg-Marquardt


@dataclass(frozen=True)
class NetworkResponse(Response):
    """`iterate` has no variables, and `correction` is a finer solution, or this one.

    Attributes:
        derivatives: The result of `differentiate_correction`.
        termination: That of the training, with the estimate of the error at `variables`.
    """

    iterate: NetworkIterate
    residual_norm: float
    correction: NetworkCorrection
    derivatives: Tensor
    termination: Termination

    @property
    def basis(self) -> TangentBasis:
        return replace(self.correction.basis, variable_count=len(self.variables))

    def predict_iterate(self, variables: np.ndarray) -> NetworkIterate:
        """The solution with other variables, to first order."""
        step = torch.as_tensor(variables - self.variables) @ self.derivatives
        moved = self.iterate.with_variables(torch.as_tensor(self.variables))
        return moved.apply_correction(self.basis, step).with_variables(torch.as_tensor(variables))


class NetworkExperiment:
    """Each solve trains the network, from that of the last.

    Args:
        estimator: That of the problem with its variables.

    Attributes:
        estimate: That of the result, once it is verified.
    """

    is_cheap, max_tolerance = False, math.inf

    def __init__(
        self,
        problem: LeastSquaresProblem,
        adapter: NetworkAdapter,
        preflight: PreflightResult,
        estimator: ErrorEstimator,
        start: NetworkIterate,
        guess: Function | None,
        request: Request,
    ) -> None:
        self.problem, self._adapter, self._preflight = problem, adapter, preflight
        self._estimator, self._guess, self._step_limit = estimator, guess, StepLimit(MIN_STEP_LIMIT)
        self._request = replace(request, monitor=lambda *_: self._step_limit.count_step())
        self._forward, self._iterate = create_forward_problem(problem, start), start
        self._start = start.with_variables(torch.zeros(0))
        self._selected: NetworkResponse | None = None
        self.estimate: ErrorEstimate | None = None

    def solve(
        self, variables: np.ndarray, tolerance: float, previous: NetworkResponse | None
    ) -> NetworkResponse:
        if missing := self._preflight.conditions.missing:
            raise MissingCondition(missing.message)
        problem, start, request = self._forward, self._start, self._request
        self.problem.variables.assign(torch.as_tensor(variables))
        verifier = Verifier(
            problem, ErrorEstimator(problem, self._estimator.is_scored, start), tolerance
        )
        if previous is not None:
            start = previous.iterate.drop_correction()
            request = replace(request, first_stage=Stage.DEEP)
        strategy = Strategy(problem, self._guess)
        with self._step_limit.apply(tolerance):
            run = Solver(problem, self._adapter, verifier, strategy, start, request).run()
        if run.status in UNFINISHED_STATUSES:
            raise TimeLimitExceeded if run.status is Status.TIME_LIMIT else KeyboardInterrupt
        checks = FinalChecks(problem, verifier, self._preflight, UnknownChecks(problem))
        termination, best = checks.conclude_run(run), verifier.best
        if termination.status is Status.TIME_LIMIT:
            raise TimeLimitExceeded
        if run.status is not Status.CONVERGED or best is None:
            raise SolverFailure(termination.message.removeprefix(MESSAGES[Status.STALLED]).strip())
        assert isinstance(best.iterate, NetworkIterate)
        assert isinstance(best.correction, NetworkCorrection)
        return self._create_response(
            variables, best.iterate, best.residual_norm, best.correction, termination
        )

    def solve_finer(self, variables: np.ndarray, coarse: NetworkResponse) -> NetworkResponse:
        """By one more correction of the solution that verified `coarse`."""
        self.problem.variables.assign(torch.as_tensor(variables))
        finer = replace(coarse, iterate=coarse.correction.iterate).predict_iterate(variables)
        correction = compute_correction(
            self._forward,
            finer.with_variables(torch.zeros(0)),
            coarse.correction.basis,
            coarse.correction.interior_points,
            self._request.timer.check_deadline,
        )
        iterate, norm = correction.iterate, correction.residual.final_norm
        return self._create_response(variables, iterate, norm, correction, coarse.termination)

    def select(self, response: NetworkResponse, variables: np.ndarray) -> None:
        self._selected, self.estimate = response, None
        self._iterate = response.predict_iterate(variables)

    def verify(self, fine: NetworkResponse, variables: np.ndarray) -> float:
        coarse = self._selected
        assert coarse is not None
        estimator, finer = self._estimator, fine.predict_iterate(variables)
        estimator.update_error_scales(finer)
        values, fine_values = map(estimator.evaluate_iterate, (self._iterate, finer))
        rounding = estimator.measure_rounding(finer)
        norms = coarse.residual_norm, fine.residual_norm
        estimate = estimator.estimate_error(values, fine_values, rounding, *norms)
        estimate = estimate.with_lower_bound(coarse.termination.error_estimate or 0)
        ratio = fine.residual_norm / (coarse.residual_norm + 1e-300)
        self.estimate = estimator.attach_derived(
            estimate, self._iterate, finer, ratio
        ).with_derived()
        return self.estimate.min_certifiable_tol

    def store(self, covariance_factor: np.ndarray | None = None) -> None:
        self._adapter.store_iterate(self._iterate)
        if covariance_factor is not None and self._selected is not None:
            steps = torch.as_tensor(covariance_factor) @ self._selected.derivatives
            self._adapter.store_covariance(self._selected.basis, steps)

    def conclude(self, status: Status, advice: str) -> Termination:
        """For a fit that ended with `status`."""
        if self._selected and self._selected.termination.status is not Status.CONVERGED:
            return self._selected.termination
        error = (
            self.estimate.max_error if self.estimate and status is not Status.UNDETERMINED else None
        )
        return Termination(status, format_termination(status, advice), error)

    def _create_response(
        self,
        variables: np.ndarray,
        iterate: NetworkIterate,
        residual_norm: float,
        correction: NetworkCorrection,
        termination: Termination,
    ) -> NetworkResponse:
        vector, check_deadline = torch.as_tensor(variables), self._request.timer.check_deadline
        derivatives = differentiate_correction(self._forward, correction, vector, check_deadline)
        response = NetworkResponse(
            variables,
            [],
            [],
            iterate,
            residual_norm,
            correction,
            derivatives,
            termination,
        )
        for block in self.problem.observed_blocks:
            rows = self.problem.create_evaluator(block, block.points).linearize(
                iterate.with_variables(vector)
            )
            steps = list(derivatives)
            jacobian = (
                response.basis.apply_jacobian(rows, steps) if steps else rows.variable_jacobian
            )
            response.residuals.append(rows.residual.numpy(force=True))
            response.jacobians.append(jacobian.numpy(force=True))
        return response
