"""A digest of what a problem computes, by which a resumed job detects an edited problem.

Stored comparisons and studies hold this digest. Any change to the points, to the test function or
to the order of the values prevents them from resuming.
"""

import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np
lazy import torch

from pinncat.specification.problem import Problem
lazy import lagrange_ext as ext
lazy from lagrange_ext.backend import dde

INTERIOR_POINT_COUNT, BOUNDARY_POINT_COUNT = 20, 60


def compute_fingerprint(problem: Problem, density: int = 1) -> str:
    """Hash the values of every function of `problem`, at fixed points and a fixed test function.

    `density` multiplies the number of those points.
    """
    with ext.use_seed(0):
        conditions = [ext.wrap_condition(condition) for condition in problem.conditions.values()]
        data = dde.data.PDE(problem.geometry, None, [], density * INTERIOR_POINT_COUNT, 0, "pseudo")
        interior = data.train_x_all
        boundary = ext.Domain(data).sample_boundary(density * BOUNDARY_POINT_COUNT)

    values: list[object] = [interior]
    for function in (problem.pde, problem.hard_constraint):
        values.append(_evaluate(problem, interior, function))
    for aid in (problem.features, problem.guess):
        values.append(_evaluate(problem, interior, lambda x, _, f=aid: f(x)))
    for numpy_function in (problem.reference, problem.scored_region):
        values.append(_evaluate(problem, interior, lambda *_, f=numpy_function: f(interior)))
    for condition in conditions:
        points = condition.collocation_points(boundary)
        values.append(
            _evaluate(
                problem, points, lambda x, y, c=condition, X=points: c.error(X, x, y, 0, len(X))
            )
        )
    values += [[unknown.start for unknown in problem.unknowns.values()], repr(problem.settings)]
    values += problem.periodic
    values += [
        repr(item.definition)
        for name, item in problem.variables.items()
        if name in problem.unknown_fields or item.is_bounded or item.prior is not None
    ]
    return hashlib.sha256(_format_norms(values).encode()).hexdigest()


def _evaluate(problem: Problem, points: np.ndarray, function: Callable[..., Any] | None) -> object:
    """Return `function(x, y)` for a smooth, positive y(x), or the name of the error it raises."""
    x = torch.tensor(points, dtype=torch.float64, requires_grad=True)
    lower, upper = map(torch.as_tensor, ext.get_bounds(problem.geometry))
    phase = ((x - lower) / (upper - lower)) @ torch.arange(1.0, x.shape[1] + 1)[:, None]
    if function is None:
        return TypeError.__name__
    try:
        return function(x, 2 + torch.sin(phase + torch.arange(len(problem.outputs))))
    except Exception as error:  # a run reports it
        return type(error).__name__
    finally:
        dde.grad.clear()


def _format_norms(value: object) -> str:
    """Format the 2-norm and 1-norm to nine digits, which exclude machine-dependent rounding."""
    if isinstance(value, list | tuple):
        return " ".join(map(_format_norms, value))
    if isinstance(value, str):
        return value
    tensor = torch.as_tensor(value).detach().double()
    return f"{tensor.norm().item():.8e} {tensor.abs().sum().item():.8e}"
