"""The equation and each condition of a DeepXDE problem, as blocks of least-squares rows."""

import copy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lagrange_ext.autodiff.taylor import MultiIndex, MultiIndexSet
from lagrange_ext.backend import dde
from lagrange_ext.conditions.deepxde_compat import Condition, wrap_condition
from lagrange_ext.conditions.integral import Integral
from lagrange_ext.conditions.interfaces import check_interface_pairs
from lagrange_ext.conditions.observations import Observations
from lagrange_ext.errors import ProblemError
from lagrange_ext.geometry.domain import Domain
from lagrange_ext.geometry.queries import has_time

ResidualFunction = Callable[[Tensor, Tensor], Tensor | Sequence[Tensor]]  # of x and y

MAX_EXACT_POINTS = 4  # with unknowns, a larger point set on the boundary counts as observations


class BlockKind(Enum):
    INTERIOR = auto()  # holds at any interior point: the equation, or an integrand
    BOUNDARY = auto()  # holds where a predicate selects the boundary or the initial time
    POINT_SET = auto()  # holds exactly at given points
    OBSERVATIONS = auto()  # measurements at given points, which may be noisy
    INTEGRAL = auto()  # one row, on a quadrature rule that can be refined
    INTERFACE = auto()  # joins the two sides of an interface


@dataclass(eq=False)
class ResidualBlock:
    """Rows that one function computes. A group is the set of points that share a row.

    Attributes:
        name: For messages.
        bind: Given points of shape (N, dim), returns the residual function for those points.
        terms: The derivatives that the residual has been seen to use.
        points: (group size, groups, dim). A group has one point, two for a periodic condition,
            or all of a quadrature rule. An `INTERIOR` block has none: they are sampled.
        condition: The user's object that the block stands for, if any.
        weight_factor: Multiplies the weights that `RowScaling` computes.
        is_gauge: Whether it only selects one of several equivalent solutions.
        selects_interior: Whether its predicate also holds off the boundary.
    """

    name: str
    kind: BlockKind
    bind: Callable[[np.ndarray], ResidualFunction]
    terms: MultiIndexSet
    points: np.ndarray
    condition: Condition = None
    weight_factor: float = 1.0
    is_gauge: bool = False
    selects_interior: bool = False

    @property
    def is_interior(self) -> bool:
        return self.kind is BlockKind.INTERIOR

    @property
    def is_boundary(self) -> bool:
        return self.kind is BlockKind.BOUNDARY

    @property
    def is_observed(self) -> bool:
        return self.kind is BlockKind.OBSERVATIONS

    @property
    def is_integral(self) -> bool:
        return self.kind is BlockKind.INTEGRAL

    @property
    def is_fixed(self) -> bool:
        """Whether its points are given, so that none may be added or left out."""
        return self.kind not in (BlockKind.INTERIOR, BlockKind.BOUNDARY)

    @property
    def is_periodic(self) -> bool:
        return isinstance(self.condition, dde.icbc.PeriodicBC)

    @property
    def is_initial(self) -> bool:
        return isinstance(self.condition, dde.icbc.IC)

    @property
    def has_predicate(self) -> bool:
        return self.is_boundary and not self.is_periodic

    @property
    def has_operator(self) -> bool:
        return isinstance(self.condition, dde.icbc.OperatorBC)

    @property
    def has_sigma(self) -> bool:
        """Whether the rows are already divided by their standard deviations."""
        return getattr(self.condition, "sigma", None) is not None

    @property
    def group_count(self) -> int:
        return self.points.shape[1]

    @property
    def output_indices(self) -> list[int]:
        """The outputs that the condition names; none if it may read any."""
        if self.has_operator or getattr(self.condition, "observable", None):
            return []
        return np.ravel(getattr(self.condition, "component", [])).tolist()

    @property
    def predicate(self) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        return getattr(self.condition, self._predicate_name)

    def may_constrain(self, outputs: list[int]) -> bool:
        return not self.output_indices or not set(self.output_indices).isdisjoint(outputs)

    def apply_predicate(self, points: np.ndarray) -> np.ndarray:
        """The mask of the points, (N, dim), at which the condition holds."""
        is_on_boundary = getattr(self.condition.geom, self._predicate_name)(points)
        return np.asarray(self.predicate(points, is_on_boundary), dtype=bool).ravel()

    def add_terms(self, indices: Iterable[MultiIndex]) -> None:
        self.terms = MultiIndexSet(self.terms.dim, {*self.terms.indices, *indices})

    def create_integrand_block(self) -> ResidualBlock:
        """For an `INTEGRAL` block: its integrand, as rows at any points."""
        return _create_interior_block(self.name, lambda _: self.condition.integrand, self.terms)

    def select_observations(self, indices: np.ndarray) -> ResidualBlock:
        """For an `OBSERVATIONS` block: a copy with some of its groups."""
        condition = copy.copy(self.condition)
        for name in ("points", "values", "sigma"):
            column: Any = getattr(condition, name, None)
            if getattr(column, "shape", ())[:1] == (self.group_count,):
                setattr(condition, name, column[indices])
        return replace(self, bind=_bind_condition(condition), points=self.points[:, indices])

    @property
    def supports_sampling(self) -> bool:
        """Whether `select_observations` applies: a function of the user's may hold more data."""
        return self.is_observed and type(self.condition) in (dde.icbc.PointSetBC, Observations)

    def refine_quadrature(self, point_count: int) -> ResidualBlock:
        """For an `INTEGRAL` block: a copy on a rule of about `point_count` points."""
        refined = self.condition.refine_rule(point_count)
        return self.with_quadrature(refined.points, refined.weights)

    def with_quadrature(self, points: np.ndarray, weights: np.ndarray) -> ResidualBlock:
        """For an `INTEGRAL` block: a copy on the rule with the nodes `points`, (N, dim)."""
        bind = _bind_condition(self.condition.with_rule(points, weights))
        return replace(self, bind=bind, points=points[:, None])

    @property
    def _predicate_name(self) -> str:
        return "on_initial" if self.is_initial else "on_boundary"


def stack_residual(residual: Tensor | Sequence[Tensor]) -> Tensor:
    """The result of a `ResidualFunction`, as (points, components)."""
    return torch.column_stack([residual] if isinstance(residual, Tensor) else list(residual))


def create_equation_block(
    data: dde.data.PDE, decorate: Callable[[Callable], Callable]
) -> ResidualBlock:
    """The block of `data.pde`, which is called through `decorate`."""
    argument_count = dde.utils.get_num_args(data.pde)
    if argument_count not in (2, 2 if data.auxiliary_var_fn is None else 3):
        raise ProblemError(
            f"The pde takes {argument_count} arguments. Make it pde(x, y), as a closure."
        )

    def bind(points: np.ndarray) -> ResidualFunction:
        if argument_count == 2:
            return decorate(data.pde)
        auxiliary = torch.as_tensor(data.auxiliary_var_fn(points), dtype=torch.float64)
        return lambda x, y: decorate(data.pde)(x, y, auxiliary)

    return _create_interior_block("the equation", bind, MultiIndexSet(data.geom.dim))


def create_output_block(points: np.ndarray, target: Tensor | float = 0.0) -> ResidualBlock:
    """The rows y - target at `points`, (N, dim). `target` broadcasts to (N, outputs)."""
    return ResidualBlock(
        "the output",
        BlockKind.POINT_SET,
        lambda _: lambda x, y: y - target,
        MultiIndexSet(points.shape[1]),
        points[None],
    )


def create_condition_block(
    name: str,
    condition: Condition,
    domain: Domain,
    candidates: np.ndarray,
    has_variables: bool = False,
) -> ResidualBlock:
    """The block of a condition, at its own points or those of `candidates` that it selects."""
    is_sampled = isinstance(condition, dde.icbc.BC | dde.icbc.IC)
    if is_sampled and getattr(condition, "func", 0) is None:
        raise ProblemError(
            f"DeepXDE discarded the function of {name}, since it does not have 1 or 2 parameters; "
            "defaults count too. Wrap it, as in lambda x: function(x)."
        )
    condition = wrap_condition(condition)
    if isinstance(condition, dde.icbc.Interface2DBC):  # pairs its points by their order
        candidates = domain.data_points
        check_interface_pairs(name, condition, candidates)
    points = select_condition_points(condition, candidates)
    kind = _classify_condition(condition, domain, points[0], has_variables)
    terms = MultiIndexSet(domain.dim)
    return ResidualBlock(name, kind, _bind_condition(condition), terms, points, condition)


def select_condition_points(condition: Condition, candidates: np.ndarray) -> np.ndarray:
    """The condition's points, given candidates of shape (N, dim): (group size, groups, dim)."""
    points = np.asarray(condition.collocation_points(candidates), dtype=float)
    if isinstance(condition, Integral):
        return points[:, None]
    group_size = 2 if isinstance(condition, dde.icbc.PeriodicBC | dde.icbc.Interface2DBC) else 1
    return points.reshape(group_size, len(points) // group_size, candidates.shape[1])


def _classify_condition(
    condition: Condition, domain: Domain, points: np.ndarray, has_variables: bool
) -> BlockKind:
    if isinstance(condition, dde.icbc.BC | dde.icbc.IC):
        return BlockKind.BOUNDARY
    if isinstance(condition, Integral):
        return BlockKind.INTEGRAL
    if isinstance(condition, Observations):
        return BlockKind.OBSERVATIONS
    if isinstance(condition, dde.icbc.PointSetBC | dde.icbc.PointSetOperatorBC):
        geometry = domain.geometry
        is_initial = has_time(geometry) and geometry.on_initial(points)
        is_mostly_interior = (geometry.on_boundary(points) | is_initial).mean() < 0.5
        if is_mostly_interior or (has_variables and len(points) > MAX_EXACT_POINTS):
            return BlockKind.OBSERVATIONS
    return BlockKind.POINT_SET


def _create_interior_block(
    name: str, bind: Callable[[np.ndarray], ResidualFunction], terms: MultiIndexSet
) -> ResidualBlock:
    return ResidualBlock(name, BlockKind.INTERIOR, bind, terms, np.empty((1, 0, terms.dim)))


def _bind_condition(condition: Condition) -> Callable[[np.ndarray], ResidualFunction]:
    def bind(points: np.ndarray) -> ResidualFunction:
        wrapped = wrap_condition(condition)
        return lambda x, y: wrapped.error(points, x, y, 0, len(points))

    return bind
