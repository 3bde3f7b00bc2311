"""Evaluates the equation on a smooth function, to see what a switch does to it."""

import math

import numpy as np

from lagrange_ext.approximation.protocols import Iterate, compute_residual_terms
from lagrange_ext.approximation.unknowns import NONZERO_SHIFT
from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.autodiff.tracing import Switch
from lagrange_ext.errors import ProblemError
from lagrange_ext.interfaces.jump_conditions import create_jump_block
from lagrange_ext.interfaces.model import CURVE_OFFSET, PLANE_OFFSET
from lagrange_ext.interfaces.switch_table import SAMPLE_COUNT

ORDER_POINT_COUNT = 500
PLANE_POINT_COUNT, MAX_PLANE_POINT_COUNT = 200, 20_000
JUMP_RTOL = 1e-10
KINK_STEP, KINK_RTOL = 1e-5, 1e-3  # the step is in box fractions
TANGENTIAL_RTOL = 1e-6


class EquationProbe:
    """`generic` is a smooth random function.

    Attributes:
        orders: The highest derivative of each output in each component: (components, outputs).
    """

    def __init__(self, problem: LeastSquaresProblem, generic: Iterate) -> None:
        assert problem.equation is not None
        self._problem, self._domain, self.equation = problem, problem.domain, problem.equation
        self.generic = generic.with_variables(generic.variables + NONZERO_SHIFT)
        points = self._domain.sample_interior(ORDER_POINT_COUNT)[None]
        rows = problem.create_evaluator(self.equation, points).linearize(self.generic)
        is_used = rows.sensitivity.any(3).numpy(force=True)
        self.orders = (is_used * np.sum(rows.terms.indices, 1)[:, None]).max(1)

    @property
    def order(self) -> int:
        return max(self.equation.terms.order, 1)

    def find_component(self, output: int) -> int:
        """The one with the highest derivative of `output`; of equals, that with its index."""
        return int((self.orders[:, output] + (np.arange(len(self.orders)) == output) / 2).argmax())

    def list_differentiated_switches(self) -> list[Switch]:
        """The jumps and kinks on which a differentiated quantity may depend."""
        points = self._domain.sample_interior(SAMPLE_COUNT)
        trace, evaluator = self._problem.create_trace(self.equation, points)
        with trace:
            evaluator.compute_residual(self.generic)
        return trace.find_differentiated_switches()

    def has_kink(self, points: np.ndarray, normals: np.ndarray) -> bool:
        """Whether the residual, or a differentiated quantity, has a jump or a kink at `points`."""
        steps = KINK_STEP * self._domain.extent * normals
        offsets = CURVE_OFFSET * self._domain.magnitude * normals
        below, center, above = self._evaluate(points + np.array([-steps, offsets, steps]))
        second, first = np.abs(below + above - 2 * center), np.abs(above - below)
        return bool((second.max(1) > (KINK_RTOL * first + JUMP_RTOL * np.abs(center)).max(1)).any())

    def has_jump(self, breakpoints: list[np.ndarray], axis: int) -> bool:
        """Whether a differentiated quantity jumps across `axis`, in any box between breakpoints."""
        domain, columns = self._domain, []
        count = math.prod([len(values) + 1 for values in breakpoints])
        count = min(PLANE_POINT_COUNT + 10 * count, MAX_PLANE_POINT_COUNT)
        for low, values, high in zip(domain.lower, breakpoints, domain.upper, strict=True):
            edges = np.concatenate([[low], values, [high]])
            positions = np.random.uniform(0, len(edges) - 1, count)
            columns.append(np.interp(positions, np.arange(len(edges)), edges))
        columns[axis] = np.resize(breakpoints[axis], count)
        points, normals = np.column_stack(columns), np.tile(np.eye(domain.dim)[axis], (count, 1))
        offsets = PLANE_OFFSET * domain.magnitude * normals
        below, above = self._evaluate(points + np.array([-offsets, offsets]))[:, len(self.orders) :]
        is_jump = (np.abs(above - below) > JUMP_RTOL * np.abs(below).max(1, keepdims=True)).any(0)
        if is_jump.any():
            self.check_tangential_terms(points[is_jump], normals[is_jump], offsets[is_jump])
        return bool(is_jump.any())

    def check_tangential_terms(
        self, points: np.ndarray, normals: np.ndarray, offsets: np.ndarray
    ) -> None:
        """Raise `ProblemError` if a quantity that jumps is differentiated across and along.

        The condition on the flux then has a further term, as the twisting moment is in a plate's.
        """
        if self._domain.dim == 1 or self.order < 2:
            return
        tangents = np.random.normal(size=normals.shape)
        tangents -= normals * (tangents * normals).sum(1, keepdims=True)
        pairs = points + np.array([-offsets, offsets])
        jumps, sizes = [], []
        for directions in ([normals, tangents], [tangents, normals], [normals]):
            block = create_jump_block(self.equation, 2, directions, is_scaled=False)
            rows = self._problem.create_evaluator(block, pairs).linearize(self.generic)
            terms = compute_residual_terms(self.generic, rows)[1::2].abs().sum((1, 2))
            jumps.append(rows.residual[1::2].numpy(force=True))
            sizes.append(terms.amax(1, keepdim=True).numpy(force=True))
        if (is_mixed := (np.abs(jumps[0] + jumps[1]) > TANGENTIAL_RTOL * sum(sizes)).any(0)).any():
            raise ProblemError(
                f"At {self._domain.format_region(points[is_mixed])}, the equation takes a mixed "
                "second derivative of a quantity that jumps, as that of a plate does of its "
                "twisting moment. No interface conditions can be derived for that. Replace the "
                "step by a smooth transition, such as a sigmoid."
            )

    def _evaluate(self, points: np.ndarray) -> np.ndarray:
        """The residual, then the differentiated quantities, at (sets, N, dim): (sets, k, N)."""
        trace, evaluator = self._problem.create_trace(self.equation, np.concatenate(points))
        with trace:
            residual = evaluator.compute_residual(self.generic).numpy(force=True)
        values = np.vstack([residual, *(derivative.quantity for derivative in trace.derivatives)])
        return np.nan_to_num(values).reshape(len(values), *points.shape[:2]).swapaxes(0, 1)
