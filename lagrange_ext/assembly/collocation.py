"""Collocation points, drawn with a density that follows the residual.

The density |r| / mean |r| + c is the residual-based adaptive distribution of Wu et al.,
arXiv:2207.10289.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from lagrange_ext.approximation.linearization import Linearization, flatten_residuals
from lagrange_ext.approximation.protocols import DenseIterate
from lagrange_ext.assembly.batching import BlockBatch, create_block_batches
from lagrange_ext.assembly.evaluation import BlockEvaluator
from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.assembly.residual_blocks import ResidualBlock
from lagrange_ext.autodiff.taylor import MultiIndexSet

STEPS_PER_SAMPLE = 6  # optimizer steps between two calls of `resample_points`
KEPT_FRACTION = 0.6  # of the points, from one set to the next
CANDIDATES_PER_POINT = 3
UNIFORM_DENSITY = 0.3  # the constant c
COMPONENT_EXPONENT = 0.7  # a system of m equations gets m ** -0.7 times as many points
MIN_CONDITION_GROUPS = 20
MIN_OBSERVATION_SAMPLE, SAMPLING_RATIO = 1000, 2  # a block is sampled if it is so much larger
GENERIC_VALUE = 0.61  # of a constant trial solution, relative to the output scale
SOURCE_SCAN_COUNT, MAX_FOUND_SOURCES = 100_000, 200
SOURCE_RATIO = 100  # of a localized source to the 99th percentile of the equation's variation


@dataclass(frozen=True)
class CollocationSet:
    """Blocks at fixed points with fixed weights: one discrete least-squares problem."""

    evaluators: list[BlockEvaluator]
    weights: list[Tensor]  # each broadcasts to (components, groups)

    @property
    def interior_points(self) -> np.ndarray | None:
        """The points of the equation, (N, dim), if there is one."""
        return next((e.points[0] for e in self.evaluators if e.block.is_interior), None)

    def __add__(self, other: CollocationSet) -> CollocationSet:
        return CollocationSet(self.evaluators + other.evaluators, self.weights + other.weights)

    def compute_residual(self, iterate: DenseIterate) -> Tensor:
        """All weighted rows, in the order of `flatten_residuals`."""
        return flatten_residuals(batch.compute_residual(iterate) for batch in self._batches)

    def linearize(self, iterate: DenseIterate) -> list[Linearization]:
        return [batch.linearize(iterate) for batch in self._batches]

    @cached_property
    def _batches(self) -> list[BlockBatch]:
        return create_block_batches(self.evaluators, self.weights)


def allocate_groups(problem: LeastSquaresProblem, block: ResidualBlock, row_count: float) -> int:
    """The number of the block's groups in a problem with about `row_count` equation rows."""
    if block.is_interior:
        weights = problem.scaling.get_component_weights(block)
        return int(row_count / (1 if weights is None else len(weights) ** COMPONENT_EXPONENT))
    if block.is_fixed:
        return block.group_count
    count = problem.domain.dim / 8 * row_count * block.group_count / len(problem.boundary_points)
    return min(block.group_count, max(int(count), MIN_CONDITION_GROUPS))


def sample_candidates(
    problem: LeastSquaresProblem,
    block: ResidualBlock,
    count: int,
    previous_points: np.ndarray | None = None,
) -> np.ndarray:
    """About `count` random groups of the block: (group size, groups, dim).

    Interior points are a mixture: uniform, and near the boundary, the corners, the sources, the
    observations and `previous_points`, (N, dim).
    """
    if block.is_fixed:
        return block.points
    if block.is_boundary:
        return block.points[:, np.random.permutation(block.group_count)[:count]]
    domain = problem.domain
    parts = [
        domain.sample_interior(count * 6 // 10),
        domain.sample_near(problem.boundary_points, count // 6),
        domain.sample_graded(count // 10),
        domain.sample_interior(count // 4)
        if previous_points is None
        else domain.sample_near(previous_points, count * 3 // 10),
    ]
    if len(problem.source_points):
        parts += [problem.source_points, domain.sample_near(problem.source_points, count // 10)]
    if problem.has_observations:  # or a spike through a noisy observation would cost nothing
        observed = np.concatenate([b.points[0] for b in problem.conditions if b.is_observed])
        points = domain.sample_near(observed, count // 8, min_distance=1e-3)
        parts[0] = np.concatenate([points, parts[0][len(points) :]])
    return np.concatenate(parts)[None]


def draw_by_residual(residual: Tensor, count: int) -> Tensor:
    """The indices of `count` groups of a (components, groups) residual, without replacement."""
    if count >= residual.shape[1]:
        return torch.arange(residual.shape[1])
    norms = residual.square().sum(0).sqrt().nan_to_num(0.0, 0.0, 0.0)
    return torch.multinomial(norms / norms.mean().clamp_min(1e-300) + UNIFORM_DENSITY, count)


def resample_points(
    problem: LeastSquaresProblem,
    iterate: DenseIterate,
    row_count: int,
    previous: CollocationSet | None = None,
    observation_weight: float = 1.0,
    samples_observations: bool = False,
) -> CollocationSet:
    """Draw a collocation set, and equilibrate each block on it.

    Args:
        row_count: The approximate number of equation rows.
        previous: A set of which `KEPT_FRACTION` is kept. The rest is drawn by the residual.
        observation_weight: Multiplies the rows of observations.
        samples_observations: Whether a block of far more than `row_count` gives a random part.
    """
    evaluators, weights = [], []
    sample_count = max(row_count // max(len(problem.observed_blocks), 1), MIN_OBSERVATION_SAMPLE)
    for index, block in enumerate(problem.training_blocks):
        count = allocate_groups(problem, block, row_count)
        evaluated = block
        if (
            samples_observations
            and block.supports_sampling
            and count > SAMPLING_RATIO * sample_count
        ):
            evaluated = block.select_observations(np.random.permutation(count)[:sample_count])
            points = evaluated.points
        elif not block.is_interior and count == block.group_count:
            points = block.points
        elif previous is None:
            points = sample_candidates(problem, block, count)
        else:
            points = _replace_points(problem, iterate, previous, index, count)
        evaluators.append(problem.create_evaluator(evaluated, points))
        linearization = evaluators[-1].linearize(iterate)
        problem.scaling.equilibrate(block, linearization, iterate)
        block_weights = problem.scaling.compute_weights(block, linearization, iterate)
        block_weights *= observation_weight if block.is_observed else 1
        is_active = torch.as_tensor(problem.domain.is_within_horizon(points).all(0))
        weights.append(block_weights * is_active / linearization.group_count**0.5)
    return CollocationSet(evaluators, weights)


def _replace_points(
    problem: LeastSquaresProblem,
    iterate: DenseIterate,
    previous: CollocationSet,
    index: int,
    count: int,
) -> np.ndarray:
    evaluator = previous.evaluators[index]
    block = evaluator.block
    kept = np.random.permutation(evaluator.group_count)[: int(KEPT_FRACTION * count)]
    candidates = sample_candidates(
        problem, block, CANDIDATES_PER_POINT * count, previous.interior_points
    )
    linearization = problem.create_evaluator(block, candidates).linearize(iterate)
    weights = problem.scaling.compute_weights(block, linearization, iterate)
    added = draw_by_residual(linearization.residual * weights, count - len(kept))
    return np.concatenate([evaluator.points[:, kept], candidates[:, added.numpy(force=True)]], 1)


def find_source_points(problem: LeastSquaresProblem, iterate: DenseIterate) -> np.ndarray:
    """Points, (N, dim), at which a source or coefficient far exceeds its usual variation."""
    points = problem.domain.sample_interior(SOURCE_SCAN_COUNT)
    if problem.equation is None:
        return points[:0]
    constant = GENERIC_VALUE * iterate.output_scale[:, None].expand(-1, len(points))
    evaluator = problem.create_evaluator(problem.equation, points[None])
    residual = evaluator.compute_jet_residual(constant[None], MultiIndexSet(points.shape[1]))
    deviation = (residual - residual[:, ::100].nanmedian(1, keepdim=True).values).abs()
    typical = deviation[:, ::20].nanquantile(0.99, 1, keepdim=True) + 1e-9 * residual[:, :1].abs()
    return points[(deviation > SOURCE_RATIO * typical).any(0).numpy(force=True)][:MAX_FOUND_SOURCES]
