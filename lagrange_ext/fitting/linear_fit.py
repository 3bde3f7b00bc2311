"""The observations of all experiments, linearized in their shared variables."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from lagrange_ext.approximation.unknowns import VariableItem, Variables
from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.estimation.goodness_of_fit import (
    Misfit,
    get_observed_values,
    measure_pooled_misfit,
)
from lagrange_ext.fitting.experiment import Response

type NoiseKey = tuple[str, int] | None  # a block's name and a component; None for stated noise


class RowGroup(NamedTuple):
    """Rows that share a noise level, reduced by QR to at most one more than there are variables."""

    matrix: np.ndarray  # [J r]
    row_count: int  # before the reduction
    magnitude: float  # the norm of the observed values


class FitLayout:
    """The variables of `problems`, joined by name into `variables`, and reset to their starts.

    Attributes:
        indices: For each problem, those of its own variables.
    """

    def __init__(self, problems: Sequence[LeastSquaresProblem]) -> None:
        items: dict[str, VariableItem] = {}
        for problem in problems:
            problem.variables.assign(problem.variables.start)
            items |= {n: i for n, i in problem.variables.items.items() if n not in items}
        self.problems, self.variables = problems, Variables(items)
        entries, slices = np.arange(self.variables.size), self.variables.slices
        self.indices = [
            np.concatenate([entries[:0], *(entries[slices[n]] for n in problem.variables.items)])
            for problem in problems
        ]


class LinearFit:
    """At `vector`. `responses` has None for an experiment without observations."""

    def __init__(
        self, layout: FitLayout, vector: np.ndarray, responses: Sequence[Response | None]
    ) -> None:
        self.layout, self.vector, self.responses = layout, vector, responses
        self._parts = [
            (block, problem, indices, residual, jacobian)
            for problem, indices, response in zip(
                layout.problems, layout.indices, responses, strict=True
            )
            if response is not None
            for block, residual, jacobian in zip(
                problem.observed_blocks, response.residuals, response.jacobians, strict=True
            )
        ]

    @cached_property
    def groups(self) -> dict[NoiseKey, RowGroup]:
        members: dict[NoiseKey, list[RowGroup]] = defaultdict(list)
        for block, _, indices, residuals, jacobian in self._parts:
            values = get_observed_values(block.condition, residuals)
            values = values / block.condition.sigma.T if block.has_sigma else values
            for component, residual in enumerate(residuals):
                reduced = np.linalg.qr(np.vstack([jacobian[:, component], residual]).T, "r")
                matrix = np.zeros((len(reduced), len(self.vector) + 1))
                matrix[:, np.append(indices, -1)] = reduced
                magnitude = float(np.linalg.norm(values[component]))
                key = None if block.has_sigma else (block.name, component)
                members[key].append(RowGroup(matrix, len(residual), magnitude))
        return {key: _merge_groups(parts) for key, parts in members.items()}

    @cached_property
    def prior_rows(self) -> np.ndarray:
        """[J r] for the priors of constants, in their standard deviations."""
        variables, vector = self.layout.variables, torch.as_tensor(self.vector)
        derivatives = variables.compute_derivatives(vector).tolist()
        values, rows = variables.compute_values(vector).tolist(), []
        for name, unknown in variables.unknowns.items():
            if unknown.prior is not None:
                index, row = variables.slices[name].start, np.zeros(len(vector) + 1)
                row[[index, -1]] = derivatives[index], values[index] - unknown.prior[0]
                rows.append(row / unknown.prior[1])
        return np.reshape(rows, (-1, len(vector) + 1))

    @property
    def is_free(self) -> np.ndarray:
        """The mask of the variables that are not on a bound."""
        lower, upper = self.layout.variables.bounds
        return (lower < self.vector) & (self.vector < upper)

    @property
    def deviance(self) -> float:
        """-2 log of the posterior of constants, at the likeliest noise levels, plus a constant."""
        total = float(np.square(self.prior_rows[:, -1]).sum())
        for key, group in self.groups.items():
            squares = float(np.square(group.matrix[:, -1]).sum())
            total += squares if key is None else group.row_count * math.log(squares + 1e-300)
        return total

    def measure_misfits(self, vector: np.ndarray) -> list[Misfit]:
        """Of each observed quantity at `vector`, to first order."""
        parts = defaultdict(list)
        for block, problem, indices, residual, jacobian in self._parts:
            moved = residual + np.tensordot((vector - self.vector)[indices], jacobian, 1)
            parts[block.name, block.has_sigma].append((block, moved, problem.domain))
        return list(map(measure_pooled_misfit, parts.values()))


def _merge_groups(groups: Sequence[RowGroup]) -> RowGroup:
    matrix = np.linalg.qr(np.vstack([group.matrix for group in groups]), "r")
    magnitude = math.hypot(*(group.magnitude for group in groups))
    # An operator may hold its data itself, and have values of 0.
    magnitude = magnitude or float(np.linalg.norm(matrix)) or 1.0
    return RowGroup(matrix, sum(group.row_count for group in groups), magnitude)
