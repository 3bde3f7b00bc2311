"""A DeepXDE problem as weighted least squares."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from lagrange_ext.approximation.protocols import Iterate, evaluate_jet
from lagrange_ext.approximation.unknowns import Variables
from lagrange_ext.assembly.evaluation import BlockEvaluator
from lagrange_ext.assembly.residual_blocks import (
    ResidualBlock,
    create_condition_block,
    create_equation_block,
    create_output_block,
    select_condition_points,
)
from lagrange_ext.assembly.row_scaling import SAMPLE_GROUP_COUNT, RowScaling
from lagrange_ext.autodiff.output_transform import Transform, apply_identity, detect_affine
from lagrange_ext.autodiff.taylor import Function, MultiIndexSet
from lagrange_ext.autodiff.tracing import Trace
from lagrange_ext.backend import dde
from lagrange_ext.conditions.deepxde_compat import Condition, wrap_condition
from lagrange_ext.errors import ProblemError
from lagrange_ext.geometry.domain import Domain
from lagrange_ext.geometry.queries import has_time
from lagrange_ext.runtime.dtype_promotion import with_dtype_promotion

BOUNDARY_POINT_COUNT, INTERVAL_END_COUNT = 600, 40  # the first candidates for the conditions
PATCH_SEARCH_COUNT, PATCH_POINT_COUNT = 30_000, 10  # for a condition that selects none of them
BOUNDARY_SHORTFALL = 1.3  # more points are sampled only if this many times as many are requested
TRANSFORM_TEST_COUNT = 500
FINAL_TIME = 0.99  # in box fractions
MAX_SOURCE_POINTS = 300


class LeastSquaresProblem:
    """The residual blocks of a problem. Only its own methods add blocks or points.

    Args:
        data: The equation, the geometry and the conditions.
        transform: The network's output transform, if any.
        condition_names: For messages; conditions beyond these are numbered.
        is_float32: Whether the user's functions may hold float32 tensors.
        coords: The names of the coordinates, for messages.
        is_shared: Whether other problems are fitted together with it, and determine its variables.

    Attributes:
        equation: The `INTERIOR` block, unless the problem has only conditions.
        boundary_points: The candidates from which the conditions select: (N, dim).
        source_points: Where the equation has features that random points miss: (N, dim).
    """

    def __init__(
        self,
        data: dde.data.PDE,
        transform: Transform | None,
        variables: Variables,
        condition_names: Sequence[str] = (),
        is_float32: bool = False,
        coords: Sequence[str] = (),
        is_shared: bool = False,
    ) -> None:
        if not isinstance(data, dde.data.PDE) or isinstance(data, dde.data.IDE | dde.data.FPDE):
            raise ProblemError(
                f"dde.data.{type(data).__name__} cannot be trained here, nor can any operator "
                "learning, fractional or integro-differential data. Use model.compile and "
                "model.train for it."
            )
        self.domain, self.variables, self.scaling = Domain(data, coords), variables, RowScaling()
        self._evaluated_variables, self.is_shared = variables, is_shared
        decorate = with_dtype_promotion if is_float32 else lambda function: function
        self.has_transform = transform is not None
        self.transform: Transform = decorate(transform) if transform else apply_identity
        self.source_points = np.empty((0, self.domain.dim))
        self.boundary_points = self._sample_candidates(data.bcs)
        self.equation = None if data.pde is None else create_equation_block(data, decorate)
        labels = [*map(repr, condition_names), *range(len(condition_names) + 1, len(data.bcs) + 1)]
        self._conditions = [
            create_condition_block(
                f"condition {label}", bc, self.domain, self.boundary_points, variables.size > 0
            )
            for label, bc in zip(labels, data.bcs, strict=False)
        ]
        self._moment_blocks: dict[ResidualBlock, ResidualBlock] = {}  # by the condition

    @property
    def conditions(self) -> tuple[ResidualBlock, ...]:
        return tuple(self._conditions)

    @property
    def blocks(self) -> tuple[ResidualBlock, ...]:
        """The equation, if there is one, then the conditions."""
        return (self.equation, *self._conditions) if self.equation else self.conditions

    @property
    def training_blocks(self) -> tuple[ResidualBlock, ...]:
        """`blocks`, then the moment blocks, which the conditions imply."""
        return (*self.blocks, *self._moment_blocks.values())

    @property
    def observed_blocks(self) -> list[ResidualBlock]:
        return [block for block in self._conditions if block.is_observed]

    @property
    def has_observations(self) -> bool:
        return bool(self.observed_blocks)

    @property
    def is_inverse(self) -> bool:
        return self.variables.size > 0 and (self.has_observations or self.is_shared)

    @property
    def is_initial_value_problem(self) -> bool:
        """Whether the last coordinate is a time, at whose end no condition is imposed."""
        domain = self.domain
        times = [
            domain.to_fractions(block.points)[..., -1].max(0)
            for block in self._conditions
            if not block.is_observed
        ]
        if domain.dim == 1:
            return all(time.max() < FINAL_TIME for time in times)
        return has_time(domain.geometry) and all(np.median(time) < FINAL_TIME for time in times)

    def create_evaluator(
        self, block: ResidualBlock, points: np.ndarray, transform: Transform | None = None
    ) -> BlockEvaluator:
        """The block at `points`, (group size, groups, dim), under `transform` or the problem's."""
        return BlockEvaluator(block, points, transform or self.transform, self._evaluated_variables)

    def fix_variables(self) -> LeastSquaresProblem:
        """A copy that takes the variables as given. Its evaluators still differentiate in them."""
        forward = copy.copy(self)
        forward.variables, forward._conditions = Variables(()), list(self._conditions)
        forward._moment_blocks = dict(self._moment_blocks)
        return forward

    def create_output_evaluator(
        self, points: np.ndarray, transform: Transform | None = None, target: Tensor | float = 0.0
    ) -> BlockEvaluator:
        """An evaluator whose residual is the solution at `points`, (N, dim), minus `target`."""
        return self.create_evaluator(create_output_block(points, target), points[None], transform)

    def create_solution_function(self, iterate: Iterate) -> Function:
        """The iterate after the output transform, from points, (N, dim), to (N, outputs)."""

        def evaluate_solution(x: Tensor) -> Tensor:
            x = x.detach()
            return self.transform(x, evaluate_jet(iterate, x, MultiIndexSet(x.shape[1]))[0].T)

        return evaluate_solution

    def create_trace(
        self, block: ResidualBlock, points: np.ndarray
    ) -> tuple[Trace, BlockEvaluator]:
        """A trace, and the evaluator to call within it, at `points`, (N, dim)."""
        trace = Trace(len(points))
        traced = replace(block, bind=lambda x: block.bind(trace.wrap_array(x)))
        return trace, self.create_evaluator(traced, points[None])

    def sample_block(self, block: ResidualBlock) -> BlockEvaluator:
        """The block at a few random groups, or at all if they are fixed."""
        if block.is_interior:
            points = self.domain.sample_interior(SAMPLE_GROUP_COUNT)[None]
        else:
            indices = np.random.permutation(block.group_count)[:SAMPLE_GROUP_COUNT]
            points = block.points if block.is_fixed else block.points[:, indices]
        return self.create_evaluator(block, points)

    def simplify_transform(self, output_count: int) -> None:
        """Replace the output transform by an `AffineTransform`, if it is one."""
        if self.has_transform:
            points = torch.as_tensor(self.domain.sample_interior(TRANSFORM_TEST_COUNT))
            self.transform = detect_affine(self.transform, points, output_count)

    def add_conditions(self, blocks: Iterable[ResidualBlock]) -> None:
        self._conditions += blocks

    def remove_conditions(self, blocks: Sequence[ResidualBlock]) -> None:
        self._conditions = [block for block in self._conditions if block not in blocks]

    def has_moment_block(self, condition: ResidualBlock) -> bool:
        return condition in self._moment_blocks

    def add_moment_block(self, condition: ResidualBlock, moments: ResidualBlock) -> None:
        self._moment_blocks[condition] = moments

    def add_source_points(self, points: np.ndarray) -> None:
        """Add to `source_points`, of which the latest `MAX_SOURCE_POINTS` are kept."""
        self.source_points = np.concatenate([points, self.source_points])[:MAX_SOURCE_POINTS]

    def add_condition_points(self, block: ResidualBlock, points: np.ndarray) -> None:
        """Append groups, (group size, N, dim), to a `BOUNDARY` block."""
        block.points = np.concatenate([block.points, points], 1)

    def impose_in_interior(self, block: ResidualBlock, candidate_count: int) -> None:
        """Add those of `candidate_count` random interior points that the predicate selects."""
        block.selects_interior = True
        points = self.domain.sample_interior(candidate_count)
        self.add_condition_points(block, points[block.apply_predicate(points)][None])

    def extend_boundary_points(self, count: int) -> None:
        """Grow `boundary_points` to about `count`, and each condition's points with them."""
        if self.domain.dim == 1 or count <= BOUNDARY_SHORTFALL * len(self.boundary_points):
            return
        added = self.domain.sample_boundary(count - len(self.boundary_points))
        self.boundary_points = np.concatenate([self.boundary_points, added])
        for block in self._conditions:
            if block.is_boundary:
                self.add_condition_points(block, select_condition_points(block.condition, added))
            if block.selects_interior:
                self.impose_in_interior(block, count)

    def _sample_candidates(self, conditions: Sequence[Condition]) -> np.ndarray:
        """Boundary points, with some for each condition whose region falls between the rest."""
        if self.domain.dim == 1:
            return self.domain.sample_boundary(INTERVAL_END_COUNT)
        points = self.domain.sample_boundary(BOUNDARY_POINT_COUNT)
        for condition in (wrap_condition(c) for c in conditions if isinstance(c, dde.icbc.BC)):
            if not len(condition.filter(points)):
                patch = condition.filter(self.domain.sample_boundary(PATCH_SEARCH_COUNT))
                points = np.concatenate([np.random.permutation(patch)[:PATCH_POINT_COUNT], points])
        return points
