"""Fits variables that experiments share: a coarse search, then a minimum that is verified."""

import logging
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from lagrange_ext.fitting.experiment import Experiment, Response
from lagrange_ext.fitting.linear_fit import FitLayout, LinearFit
from lagrange_ext.fitting.minimizer import (
    MAX_FIELD_DISTANCE,
    Minimum,
    measure_step,
    minimize_misfit,
)
from lagrange_ext.fitting.search import may_be_local_minimum, search_minimum
from lagrange_ext.fitting.subproblem import Subproblem
from lagrange_ext.termination.failures import SolverFailure, Undetermined

logger = logging.getLogger(__name__)

COARSE_TOLERANCES, COARSE_GOAL = (1e-5, 1e-3), 1e-4  # for cheap solves, and for others
MIN_TOLERANCE = 1e-13
# Times tol. If the last step proves too long, another costs no more than it would have before.
INITIAL_GOAL_RATIO = 10
MAX_ROUNDS, SAFETY_FRACTION, MAX_TIGHTENING = 5, 0.3, 100
SINGULAR_VALUE = 1e-8  # the relative change of the observations, for a unit step of the variables
FIELD_MARGIN = 1.5  # on `MAX_FIELD_DISTANCE`, for the finer solutions
MAX_CHEAP_COUNT = 6  # of experiments, in a thorough search
MAX_RATE = 0.9  # keeps the extrapolation of the steps finite


class Fit:
    """Minimizes the misfit, and selects the result of each experiment.

    Args:
        labels: Of the experiments, for messages; empty for a single one.
        on_solve: Called after each solve of an experiment, with the sum of its squared residuals.

    Attributes:
        minimum: The last one that was verified.
    """

    def __init__(
        self,
        experiments: Sequence[Experiment[Any]],
        labels: Sequence[str],
        tol: float,
        on_solve: Callable[[float], None],
    ) -> None:
        self._experiments, self._labels = experiments, labels
        self._tol, self._on_solve = tol, on_solve
        self.layout = FitLayout([experiment.problem for experiment in experiments])
        self.minimum: Minimum | None = None
        self._predictions: dict[int, Response] = {}  # of the experiments without observations

    def run(self, starts: Sequence[np.ndarray]) -> None:
        """Return once every experiment has converged, or raise a `SolverFailure`."""
        minimum = self._find_coarse_minimum(starts)
        limits = (experiment.max_tolerance for experiment in self._experiments)
        tolerance = min(self._tol, minimum.subproblem.tolerance, *limits)
        goal = INITIAL_GOAL_RATIO * self._tol
        for _ in range(MAX_ROUNDS):
            fit = self._evaluate(minimum.vector, tolerance, minimum.subproblem.fit)
            self._select_unverified(fit)
            minimum = minimize_misfit(
                self._evaluate, fit, tolerance, goal, minimum, self._select_unverified
            )
            if (is_negligible := minimum.subproblem.find_negligible_variables()).any():
                self.layout.variables.bounds[0, is_negligible] = minimum.vector[is_negligible]
                continue
            if len(singular_values := minimum.subproblem.null_space[0]):
                if singular_values.min() < SINGULAR_VALUE:
                    break
                tolerance = min(tolerance / 10, singular_values.min())
                continue
            if not minimum.is_stationary:
                raise SolverFailure(
                    "The fit has found no minimum. Check the unknowns' starts, and give bounds or "
                    "a prior to any that the observations hardly determine."
                )
            if (excess := self._verify(minimum)) <= 1:
                return
            minimum, goal = self.minimum or minimum, SAFETY_FRACTION * self._tol
            tolerance *= max(SAFETY_FRACTION / excess, 1 / MAX_TIGHTENING)
            if tolerance < MIN_TOLERANCE:
                break
        if names := minimum.subproblem.list_undetermined_names():
            raise Undetermined(self.layout.problems[0], names)
        raise SolverFailure("The fit amplifies the error of the solutions. Ask for a larger tol.")

    def _find_coarse_minimum(self, starts: Sequence[np.ndarray]) -> Minimum:
        """The best minimum of coarse solutions."""
        variables, minima, failure = self.layout.variables, [], None
        tolerance = COARSE_TOLERANCES[not self._experiments[0].is_cheap]
        evaluate = partial(self._evaluate, tolerance=tolerance, previous=None)
        descend = partial(minimize_misfit, self._evaluate, tolerance=tolerance, goal=COARSE_GOAL)
        for start in starts:
            try:
                self._select_unverified(fit := evaluate(start))
            except SolverFailure as error:
                failure = error
            else:
                minima.append(descend(fit, on_step=self._select_unverified))
                break
        is_cheap = self._experiments[0].is_cheap and len(self._experiments) <= MAX_CHEAP_COUNT
        if (
            variables.size
            and not variables.fields
            and all(may_be_local_minimum(m, is_cheap) for m in minima)
        ):
            best = search_minimum(variables, is_cheap, evaluate, descend, minima)
            minima = [] if best is None else [best]
        if not minima:
            assert failure is not None
            raise failure
        self._select_unverified(minima[0].subproblem.fit)
        return minima[0]

    def _evaluate(
        self, vector: np.ndarray, tolerance: float, previous: LinearFit | None
    ) -> LinearFit:
        earlier = previous.responses if previous else [None] * len(self._experiments)
        responses = [
            self._solve(index, e.solve, vector, tolerance, response)
            if e.problem.has_observations
            else None
            for index, (e, response) in enumerate(zip(self._experiments, earlier, strict=True))
        ]
        return LinearFit(self.layout, vector, responses)

    def _solve(
        self, index: int, method: Callable[..., Response], vector: np.ndarray, *arguments: Any
    ) -> Response:
        """Call a method of one experiment with its own variables."""
        try:
            response = method(vector[self.layout.indices[index]], *arguments)
            if not all(np.isfinite(a).all() for a in (*response.residuals, *response.jacobians)):
                raise SolverFailure(
                    "An observed quantity is not finite. Check the unknowns' starts."
                )
        except SolverFailure as failure:
            if self._labels:
                failure.args = (f"For {self._labels[index]}: {failure}",)
            raise
        self._on_solve(sum(float(np.square(residual).sum()) for residual in response.residuals))
        return response

    def _verify(self, minimum: Minimum) -> float:
        """Solve more accurately at the minimum. Returns the error over what is allowed."""
        coarse, vector = minimum.subproblem, minimum.vector
        for index, experiment in enumerate(self._experiments):
            if not experiment.problem.has_observations:
                arguments = vector, coarse.tolerance, self._predictions.get(index)
                self._predictions[index] = self._solve(index, experiment.solve, *arguments)
        responses = [
            self._solve(index, self._experiments[index].solve_finer, vector, response)
            for index, response in self._list_responses(coarse.fit)
        ]
        fine = Subproblem(
            LinearFit(self.layout, vector, responses), coarse.weights, coarse.tolerance
        )
        step = fine.compute_next_vector(math.inf)[0] - vector
        if self.layout.variables.fields:
            distance = measure_step(fine, step) / (FIELD_MARGIN * MAX_FIELD_DISTANCE)
            return max(self._estimate_excess(minimum, responses, vector), distance)
        target = vector + step / (1 - minimum.rate if minimum.rate < MAX_RATE else 1)
        target = target.clip(*self.layout.variables.bounds)
        excess = self._estimate_excess(minimum, responses, target)
        if excess > 1 and measure_step(coarse, vector - coarse.fit.vector) > self._tol:
            with suppress(SolverFailure):  # the cause may be the length of that last step
                fit = self._evaluate(target, coarse.tolerance, coarse.fit)
                coarse = Subproblem(fit, coarse.weights, coarse.tolerance)
                minimum = minimum._replace(
                    subproblem=coarse, vector=coarse.compute_next_vector(math.inf)[0]
                )
                excess = self._estimate_excess(minimum, responses, target)
        return excess

    def _estimate_excess(
        self, minimum: Minimum, responses: list[Response], target: np.ndarray
    ) -> float:
        self.minimum = minimum
        self._select(minimum.subproblem.fit, minimum.vector)
        parts = zip(self._experiments, responses, self.layout.indices, strict=True)
        error = max([e.verify(response, target[indices]) for e, response, indices in parts])
        logger.info("The fit meets a tol of %.1e", error)
        return error / self._tol

    def _select_unverified(self, fit: LinearFit) -> None:
        """A result that has an estimate is kept until another has one."""
        if self.minimum is None:
            self._select(fit, fit.vector)

    def _select(self, fit: LinearFit, vector: np.ndarray) -> None:
        for index, response in self._list_responses(fit):
            self._experiments[index].select(response, vector[self.layout.indices[index]])

    def _list_responses(self, fit: LinearFit) -> list[tuple[int, Response]]:
        responses = (r or self._predictions.get(i) for i, r in enumerate(fit.responses))
        return [(index, r) for index, r in enumerate(responses) if r is not None]
