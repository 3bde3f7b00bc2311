"""What differs among forward, inverse and eigenvalue problems."""

import logging
import math
from collections.abc import Callable
from typing import override

import torch

from lagrange_ext.analysis.mode_selection import Mode
from lagrange_ext.approximation.protocols import Iterate
from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.autodiff.taylor import Function
from lagrange_ext.errors import ProblemError
from lagrange_ext.initialization.eigenmodes import find_mode
from lagrange_ext.initialization.initial_guess import (
    create_newton_start,
    create_random_start,
    fit_with_fixed_eigenvalue,
)
from lagrange_ext.networks.iterate import NetworkIterate
from lagrange_ext.solver.nonlinear_phase import NonlinearPhase
from lagrange_ext.solver.time_marching import march_in_time
from lagrange_ext.termination.unknown_checks import EigenvalueChecks, UnknownChecks

logger = logging.getLogger(__name__)


class Strategy:
    """For a forward problem, and the defaults for the others.

    Attributes:
        rejects_misfits: Whether another start may fit the observations better.
    """

    rejects_misfits = False

    def __init__(self, problem: LeastSquaresProblem, guess: Function | None) -> None:
        self._problem, self._guess = problem, guess

    def prepare_start(self, random_start: NetworkIterate) -> NetworkIterate:
        """The first start of an untrained model."""
        return random_start

    def create_start(self, template: NetworkIterate) -> NetworkIterate:
        """A new start on the template's architecture."""
        return create_random_start(self._problem, template, self._guess)

    def restart(
        self, phase: NonlinearPhase, template: NetworkIterate, rejection_count: int
    ) -> None:
        """Begin again, after this many earlier rejections of a solution."""
        phase.restart(self.create_start(template))

    def recover(
        self, phase: NonlinearPhase, attempt: int, check_deadline: Callable[[], None]
    ) -> None:
        """Leave a local minimum: by time marching; or by Newton's method, then by random starts.

        Args:
            attempt: Counted from 1.
        """
        template, start = phase.iterate, None
        can_march = self._problem.is_initial_value_problem
        if attempt == 1 and not can_march and self.is_admissible(template):
            start = create_newton_start(self._problem, template, check_deadline)
        logger.info("Restart from %s", "the result of Newton's method" if start else "a new start")
        phase.restart(start or self.create_start(template))
        if can_march:
            march_in_time(phase, phase.options.initial_stride / attempt)

    def is_admissible(self, iterate: Iterate) -> bool:
        """Whether the iterate can be, or become, the requested solution."""
        return True

    def create_checks(self, is_warm_start: bool) -> UnknownChecks:
        return UnknownChecks(self._problem)


class InverseStrategy(Strategy):
    """For unknowns that are fitted to observations: multistart, with the data weighted first."""

    rejects_misfits = True

    @override
    def restart(
        self, phase: NonlinearPhase, template: NetworkIterate, rejection_count: int
    ) -> None:
        """The variables are perturbed with a standard deviation of `rejection_count`."""
        logger.info("Restart with the observations weighted first")
        start = self.create_start(template)
        perturbation = rejection_count * torch.randn_like(start.variables)
        phase.restart(start.with_variables(start.variables + perturbation))
        for weight in phase.options.data_first_weights:
            phase.take_steps(phase.options.data_first_steps, weight)

    @override
    def recover(
        self, phase: NonlinearPhase, attempt: int, check_deadline: Callable[[], None]
    ) -> None:
        if attempt == 1:
            self.restart(phase, phase.iterate, rejection_count=0)
        else:
            super().recover(phase, attempt - 1, check_deadline)


class EigenStrategy(Strategy):
    """For a linear eigenvalue problem: start from a mode of a matrix pencil, and stay near it.

    Args:
        requested_index: That of the mode; None for the one nearest the start, or for `guess`.
    """

    def __init__(
        self,
        problem: LeastSquaresProblem,
        guess: Function | None,
        template: NetworkIterate,
        requested_index: int | None,
    ) -> None:
        super().__init__(problem, guess)
        self._is_nearest = requested_index is None
        self._mode: Mode[NetworkIterate] | None = None
        if guess is None or requested_index is not None:
            self._mode = find_mode(problem, template, requested_index)
        if self._mode is not None:
            problem.add_conditions(self._mode.orthogonality_constraints)

    @override
    def prepare_start(self, random_start: NetworkIterate) -> NetworkIterate:
        return self.create_start(random_start)

    @override
    def create_start(self, template: NetworkIterate) -> NetworkIterate:
        if self._mode is None:
            return super().create_start(template)
        problem, pair = self._problem, self._mode.pair
        start = create_random_start(problem, template, problem.create_solution_function(pair))
        return fit_with_fixed_eigenvalue(problem, start, pair.variables)

    @override
    def is_admissible(self, iterate: Iterate) -> bool:
        lower, upper = self._mode.eigenvalue_bracket if self._mode else (-math.inf, math.inf)
        eigenvalue = float(self._problem.variables.compute_values(iterate.variables))
        return not (eigenvalue < lower or eigenvalue > upper)

    @override
    def create_checks(self, is_warm_start: bool) -> UnknownChecks:
        index = None if self._mode is None or is_warm_start else self._mode.index
        return EigenvalueChecks(self._problem, index, self._is_nearest)


def create_strategy(
    problem: LeastSquaresProblem,
    template: NetworkIterate,
    guess: Function | None,
    mode_index: int | None,
    is_eigenproblem: bool,
) -> Strategy:
    """The strategy for the kind of problem. `mode_index` is `train`'s `mode`."""
    check_mode_request(mode_index, is_eigenproblem)
    if is_eigenproblem:
        return EigenStrategy(problem, guess, template, mode_index)
    return (InverseStrategy if problem.is_inverse else Strategy)(problem, guess)


def check_mode_request(mode_index: int | None, is_eigenproblem: bool) -> None:
    """Raise `ProblemError` if a mode is requested of a problem that has none."""
    if mode_index is not None and not is_eigenproblem:
        raise ProblemError(
            "Modes need a linear eigenvalue problem on a fully connected network: one unknown, an "
            "equation without a source, and one condition that zero does not meet."
        )
