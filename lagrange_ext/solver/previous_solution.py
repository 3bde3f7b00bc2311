"""The model as `train` received it, which is restored unless the run improves on it."""

import copy

import numpy as np
import torch
from torch import Tensor

from lagrange_ext.assembly.collocation import sample_candidates
from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.assembly.residual_blocks import stack_residual
from lagrange_ext.backend import dde
from lagrange_ext.estimation.error_estimator import ValidationValues
from lagrange_ext.estimation.verifier import Verifier

TEST_GROUP_COUNT = 300  # of each block


class PreviousSolution:
    """Evaluated by plain autograd: an `Iterate` may lack its correction or most of its width."""

    def __init__(self, problem: LeastSquaresProblem, net: dde.nn.NN, verifier: Verifier) -> None:
        self._problem, self._net, self._verifier = problem, net, verifier
        self._state_dict = copy.deepcopy(net.state_dict())
        problem.variables.assign(problem.variables.start)
        self._points = {b: sample_candidates(problem, b, TEST_GROUP_COUNT) for b in problem.blocks}
        self._norms, self._values = self._compute_residual_norms(), self._compute_values()

    def restore_if_better(self, is_converged: bool) -> bool:
        """Restore it if it is better than the run's solution, which the model must hold."""
        best, variables = self._verifier.best, self._problem.variables
        norms, values = self._compute_residual_norms(), self._compute_values()
        has_smaller_residual = self._combine_norms(self._norms) < self._combine_norms(norms)
        is_better = best is None or (not is_converged and has_smaller_residual)
        if best is not None and best.estimate.is_reliable and not is_better:
            estimator = self._verifier.estimator
            fine = estimator.evaluate_iterate(best.correction.iterate)
            variables.assign(best.iterate.variables)
            previous_error = estimator.estimate_error(self._values, fine).max_error
            is_better = previous_error < estimator.estimate_error(values, fine).max_error
        if is_better:
            self._net.load_state_dict(self._state_dict)
            variables.assign(variables.start)
        return is_better

    def _compute_values(self) -> ValidationValues:
        outputs = self._net(self._verifier.estimator.points).detach()
        return [*outputs.T, *self._problem.variables.get_values()[:, None]]

    def _compute_residual_norms(self) -> list[Tensor]:
        """The root mean square of each component, for each block."""
        norms = []
        for block, groups in self._points.items():
            points = np.ascontiguousarray(groups.reshape(-1, groups.shape[-1]))
            x = torch.as_tensor(points).requires_grad_()
            try:
                residual = block.bind(points)(x, self._net(x))
            finally:
                dde.grad.clear()
            norms.append(stack_residual(residual).detach().square().nanmean(0).sqrt())
        return norms

    def _combine_norms(self, norms: list[Tensor]) -> float:
        weights = map(self._problem.scaling.get_component_weights, self._points)
        parts = [n if w is None else w * n for w, n in zip(weights, norms, strict=True)]
        return float(torch.cat(parts).norm())
