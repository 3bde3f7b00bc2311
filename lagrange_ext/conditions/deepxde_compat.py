"""Copies of DeepXDE's conditions that are correct on any points and in any units."""

import copy
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lagrange_ext.backend import dde
from lagrange_ext.conditions.interfaces import pair_interface_points
from lagrange_ext.geometry.deepxde_compat import mended

# Any object with `collocation_points` and `error`: DeepXDE's conditions share no base class.
type Condition = Any

POINT_SET_CLASSES = dde.icbc.PointSetBC, dde.icbc.PointSetOperatorBC
# These subtract the result of `func` from a column, or a column from it.
COLUMN_ERROR_METHODS = {
    getattr(dde.icbc, name).error
    for name in ("DirichletBC", "NeumannBC", "RobinBC", "IC", "Interface2DBC", "PointSetOperatorBC")
}
# The code names of DeepXDE's wrappers of a target function, and of the one that replaces them.
# DeepXDE selects the second for any two-parameter function, such as `lambda x, value=value: ...`,
# and then passes None as the auxiliary variable.
TARGET_WRAPPER_NAMES = "wrapper_cache", "wrapper_nocache_auxiliary", "cached_target"


def wrap_condition(condition: Condition) -> Condition:
    """Copy `condition` for use on one set of points. The original is not modified.

    The copy corrects these defects of DeepXDE:

    - Targets and normals are cached by the `id` of the points, which a later array can reuse.
    - A target that depends on a trainable variable is never evaluated again.
    - Boundary tests have an absolute tolerance of 1e-8, regardless of the geometry's size.
    - Values of shape (N,) broadcast to (N, N).
    - A point set with a `batch_size` never advances beyond its first batch.
    - `Interface2DBC` pairs its points correctly only for some orders of a polygon's vertices.
    """
    wrapped, condition_class = copy.copy(condition), type(condition)
    error_method = getattr(condition_class, "error", None)
    target: Any = getattr(condition, "func", None)
    code_name = getattr(getattr(target, "__code__", None), "co_name", "")
    expects_column = error_method in COLUMN_ERROR_METHODS
    if code_name in TARGET_WRAPPER_NAMES:
        function = _with_column_result(target.__wrapped__) if expects_column else target.__wrapped__
        wrapped.func = _cache_constant_values(function)
    elif expects_column and target is not None:
        wrapped.func = _with_column_result(target)
    if hasattr(condition, "geom"):
        geometry = wrapped.geom = mended(condition.geom)
        wrapped.boundary_normal = _cache_constant_values(
            lambda points: torch.as_tensor(geometry.boundary_normal(points))
        )
    if isinstance(condition, POINT_SET_CLASSES):
        wrapped.batch_size = None
    if error_method is dde.icbc.PointSetBC.error:
        has_one_component = np.size(wrapped.component) == 1
        if has_one_component and wrapped.values.numel() == len(wrapped.points):
            wrapped.values = wrapped.values.reshape(-1, 1)
    collocation_method = getattr(condition_class, "collocation_points", None)
    if collocation_method is dde.icbc.Interface2DBC.collocation_points:
        wrapped.collocation_points = partial(pair_interface_points, wrapped)
    return wrapped


def _with_column_result(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, with a result of shape (N,) reshaped to (N, 1)."""
    if getattr(function, "returns_column", False):
        return function

    def evaluate_column(*args: Any) -> Any:
        values = function(*args)
        return values[:, None] if getattr(values, "ndim", 0) == 1 else values

    evaluate_column.returns_column = True  # type: ignore[attr-defined]
    return evaluate_column


def _cache_constant_values(function: Callable[[np.ndarray], Tensor]) -> Callable[..., Tensor]:
    """Adapt `function` to DeepXDE's target signature, and cache it by the range of rows.

    A result that requires a gradient depends on a trainable variable, and is recomputed.
    """
    cache: dict[tuple[int, int], Tensor] = {}

    @wraps(function)
    def cached_target(points: np.ndarray, begin: int, end: int, _: object) -> Tensor:
        if (begin, end) not in cache or cache[begin, end].requires_grad:
            cache[begin, end] = function(points[begin:end])
        return cache[begin, end]

    return cached_target
