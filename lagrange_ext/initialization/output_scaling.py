"""The magnitude of each output, inferred from the problem's data, so that units drop out."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lagrange_ext.approximation.linearization import Linearization
from lagrange_ext.approximation.protocols import evaluate_jet
from lagrange_ext.assembly.evaluation import BlockEvaluator
from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.autodiff.taylor import MultiIndexSet, compute_index_factorial
from lagrange_ext.networks.iterate import NetworkIterate
from lagrange_ext.networks.parallel_mlp import LayeredArchitecture

TYPICAL_WAVENUMBER = 4  # in box fractions, of a function with one extremum
MAX_MEAN = 3  # relative to the scale
BOUND_MARGIN = 30  # a random network may overstate an output's own term by this much
MAX_SOURCE_RATIO = 100  # of a residual to what the outputs can change; beyond it they must grow
MAX_DECADES = 40  # of that growth
# An output is rescaled outside these multiples of its scale, by a factor within the next two.
MIN_RATIO, MAX_RATIO = 0.05, 5
MIN_FACTOR, MAX_FACTOR = 0.03, 100
MAX_SHRINKING_LOSS = 1e-2  # above it, a small output may not have grown yet
RESCALING_POINT_COUNT = 200


class _Response(NamedTuple):
    rows: Linearization
    residual: Tensor  # the mean magnitude: (components, 1)
    gains: Tensor  # the change that each output makes at magnitude one: (components, outputs)


@dataclass(frozen=True)
class _Probe:
    """Linearizes blocks about a random network of unit scale, rescaled about `mean`."""

    network: NetworkIterate
    mean: Tensor
    extent: np.ndarray

    def measure_block(self, evaluator: BlockEvaluator, scale: Tensor) -> _Response:
        rows = evaluator.linearize(self._create_trial(scale))
        magnitudes = [
            np.prod((TYPICAL_WAVENUMBER / self.extent) ** index) / compute_index_factorial(index)
            for index in rows.terms.indices
        ]
        terms = rows.sensitivity.abs() * torch.tensor(magnitudes).view(-1, 1, 1)
        gains = terms.sum(1).nanmean(-1)
        if evaluator.block.is_integral:  # it changes by the sum over its points
            gains *= rows.group_size
        return _Response(rows, rows.residual.abs().nanmean(1, keepdim=True), gains)

    def _create_trial(self, scale: Tensor) -> NetworkIterate:
        """An output with a mean stays near it: at zero it might meet a pole."""
        architecture, weights = self.network.architecture, self.network.weights.clone()
        assert isinstance(architecture, LayeredArchitecture)
        biases = (self.mean / scale).nan_to_num(0.0, 0.0, 0.0).clamp(-MAX_MEAN, MAX_MEAN)
        for row, bias in zip(architecture.get_output_rows(weights), biases, strict=True):
            if abs(bias) > 0.5:
                row *= 0.3
                row[-1] = bias
        return self.network.with_weights(weights).with_output_scale(scale)


def estimate_output_scales(
    problem: LeastSquaresProblem, network: NetworkIterate
) -> tuple[Tensor, Tensor]:
    """Each output's magnitude and mean, both (outputs,). `network` is random, with unit scale."""
    evaluators = [problem.sample_block(block) for block in problem.blocks]
    for evaluator in evaluators:
        evaluator.linearize(network)  # finds the derivatives in use
    conditions = [e for e in evaluators if not e.block.is_interior]
    observations = [e for e in conditions if e.block.is_observed]
    scale = torch.zeros_like(network.output_scale)
    probe = _Probe(network, estimate_output_means(conditions, network), problem.domain.extent)

    # With an output at zero, the residual of a row that depends on it gives its magnitude.
    # What a hard constraint leaves of the conditions says little.
    sources = [
        observations,
        [] if problem.has_transform else conditions,
        *[evaluators] * len(scale),
    ]
    for source in sources:
        if source and not scale.all():
            responses = [probe.measure_block(evaluator, scale) for evaluator in source]
            implied = torch.cat([response.residual / response.gains for response in responses])
            scale = scale.where(scale > 0, implied.nan_to_num(0.0, 0.0).amax(0))
    scale = scale.where(scale > 0, scale.max() if scale.any() else 1.0)

    for index in range(len(scale) if len(scale) > 1 else 0):
        scale[index] = _bound_scale(probe, evaluators, scale, index)
    for evaluator in [] if observations and len(scale) == 1 else evaluators:
        if evaluator.block.is_interior or evaluator.block.is_integral:
            scale = _match_sources(probe, evaluator, scale)
    return scale, probe.mean.clamp(-MAX_MEAN * scale, MAX_MEAN * scale)


def estimate_output_means(conditions: list[BlockEvaluator], network: NetworkIterate) -> Tensor:
    """The constants that suit the conditions on values best, or else zero: (outputs,)."""
    zero = network.scale_outputs(0)
    constants = [_fit_constants(evaluator.linearize(zero)) for evaluator in conditions]
    return torch.stack([torch.nan * zero.output_scale, *constants]).nanmean(0).nan_to_num(0.0)


def rescale_outputs(
    problem: LeastSquaresProblem, iterate: NetworkIterate, loss: float
) -> NetworkIterate:
    """The same function, with a new scale for each output whose magnitude is far from its own."""
    if not isinstance(iterate.architecture, LayeredArchitecture):
        return iterate
    points = torch.as_tensor(problem.domain.sample_interior(RESCALING_POINT_COUNT))
    values = evaluate_jet(iterate, points, MultiIndexSet(problem.domain.dim))[0]
    ratios = values.square().mean(1).sqrt() / iterate.output_scale
    is_outdated = (ratios > MAX_RATIO) | ((ratios < MIN_RATIO) & (loss < MAX_SHRINKING_LOSS))
    factors = torch.where(is_outdated, ratios, 1.0).clamp(MIN_FACTOR, MAX_FACTOR)
    weights = iterate.weights.clone()
    for row, factor in zip(iterate.architecture.get_output_rows(weights), factors, strict=True):
        row /= factor
    return iterate.with_weights(weights).with_output_scale(iterate.output_scale * factors)


def _fit_constants(rows: Linearization) -> Tensor:
    """The constant outputs that best satisfy a condition on values; NaN for any other condition."""
    gains = rows.sensitivity[:, 0]
    if len(rows.terms) > 1 or rows.group_size > 1:
        return torch.full_like(gains[0, :, 0], torch.nan)
    return -(gains * rows.residual[:, None]).sum((0, 2)) / gains.square().sum((0, 2))


def _bound_scale(
    probe: _Probe, evaluators: list[BlockEvaluator], scale: Tensor, index: int
) -> float:
    """Limit one output's scale by the equations that hold its highest derivative.

    A row that depends on it weakly implies far too large a scale. A row that depends on it alone
    gives a lower bound.
    """
    others, lower, upper = scale.index_fill(0, torch.tensor(index), 0), 0.0, torch.inf
    for evaluator in evaluators:
        rows, residual, gains = probe.measure_block(evaluator, others)
        implied = (residual[:, 0] / gains[:, index]).nan_to_num(0.0, 0.0)
        lower = max(lower, float((implied * (gains.count_nonzero(1) == 1)).max()))
        if evaluator.block.is_interior:
            is_bounding = (implied > 0) & _has_highest_derivative(rows, index)
            upper = float(implied.where(is_bounding, torch.inf).min())
    return min(float(scale[index]), max(BOUND_MARGIN * upper, lower))


def _has_highest_derivative(rows: Linearization, output: int) -> Tensor:
    """Which components depend on the output at the highest order that any does."""
    is_used = (rows.sensitivity[:, :, output] != 0).any(-1)
    orders = (is_used * torch.tensor([1 + sum(index) for index in rows.terms.indices])).amax(1)
    return orders == orders.max()


def _match_sources(probe: _Probe, evaluator: BlockEvaluator, scale: Tensor) -> Tensor:
    """Raise scales until the outputs can balance the sources: boundary values may be rounding."""
    scale = scale.clone()
    for _ in range(MAX_DECADES):
        _, residual, gains = probe.measure_block(evaluator, scale)
        is_unbalanced = residual[:, 0] > MAX_SOURCE_RATIO * (gains * scale).sum(1)
        is_unbalanced &= gains.sum(1) > 0
        if not is_unbalanced.any():
            break
        scale[(gains * scale)[is_unbalanced].argmax(1)] *= 10
    return scale
