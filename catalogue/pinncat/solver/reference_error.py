"""The errors of a solution against its problem's reference. Training never sees them."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import Legendre

import lagrange_ext as ext
from pinncat.solver.scoring_rule import create_adaptive_rule
from pinncat.specification.problem import Problem

SCORED_POINT_COUNT = 20_000  # with two or more coordinates
SCORING_STREAM = 1  # independent of the random streams of sampling and training
FREE_FUNCTION_DEGREE = 40  # of the polynomial that approximates a free function of time
REGION_POINT_COUNT = 100_000  # of the Monte Carlo estimate of the scored region
FULL_EXTENT_FRACTION = 0.998  # of a coordinate's range, above which the region does not limit it
TINY = 1e-300  # prevents a division by zero


class Scorer:
    """Measures errors on weighted points that are the same for every seed and method."""

    def __init__(self, problem: Problem, mode_index: int = 0) -> None:
        self._problem = problem.select_mode(mode_index)
        points, weights = create_scoring_rule(self._problem)
        self._points, self._root_weights = points, np.sqrt(weights)[:, None]
        self._reference = self._problem.evaluate_reference(points)
        eigenspace = [
            np.ravel(mode(points))
            for mode in problem.reference_modes
            if mode.unknowns == self._problem.reference_unknowns
        ]
        self._eigenspace = np.column_stack(eigenspace or [self._reference.ravel()])

    def compute_errors(
        self,
        predict: Callable[[np.ndarray], np.ndarray],
        report: ext.CheckReport | ext.TrainingResult,
        end: float | None = None,
    ) -> dict[str, float]:
        """Compare a solution, and the current values of the unknowns, with the reference.

        Args:
            predict: Maps points of shape (N, coords) to values of shape (N, outputs).
            report: Says what the problem leaves undetermined, which is no error: an eigenfunction's
                direction in its eigenspace, or an output's additive constant or function of time.
            end: The last coordinate up to which to score a solution that was cut short.

        Returns:
            `rel_l2`, the largest relative L2 error of any output; `max_abs`, the largest absolute
            error; and each unknown's relative error, under its name. Empty if no point is scored.
        """
        is_solved = self._points[:, -1] <= (np.inf if end is None else end)
        if not is_solved.any():
            return {}
        points, root_weights = self._points[is_solved], self._root_weights[is_solved]
        solution, reference = predict(points), self._reference[is_solved]
        norms = np.linalg.norm(root_weights * reference, axis=0)
        for free_output in report.free_outputs:
            times, column = points[:, -1], solution[:, free_output.index]
            degree = FREE_FUNCTION_DEGREE if free_output.is_free_in_time else 0
            offsets = column - reference[:, free_output.index]
            column -= Legendre.fit(times, offsets, degree, w=root_weights[:, 0])(times)
        if report.is_eigenproblem and solution.any():  # zero has no direction
            reference = self._project_on_eigenspace(solution)
        norms[norms == 0] = norms.max() or np.linalg.norm(root_weights)
        error_norms = np.linalg.norm(root_weights * (solution - reference), axis=0)
        errors = {
            "rel_l2": float((error_norms / norms).max()),
            "max_abs": float(np.abs(solution - reference).max()),
        }
        for name, expected in self._problem.reference_unknowns.items():
            unknown = self._problem.unknowns[name]
            scale = abs(expected) or abs(unknown.start) or 1.0
            errors[name] = abs(unknown.value.item() - expected) / scale
        for name, function in self._problem.reference_fields.items():
            field = self._problem.unknown_fields[name]
            exact = root_weights * np.reshape(function(points[:, field.axes]), (-1, 1))
            fitted = root_weights * field.value(points).numpy(force=True)
            errors[name] = float(np.linalg.norm(fitted - exact) / (np.linalg.norm(exact) + TINY))
        return errors

    def _project_on_eigenspace(self, solution: np.ndarray) -> np.ndarray:
        """Fit the reference modes to `solution`, and scale the coefficients to unit norm."""
        root_weights = self._root_weights.repeat(solution.shape[1])
        q, r = np.linalg.qr(root_weights[:, None] * self._eigenspace)
        coefficients = np.linalg.solve(r, q.T @ (root_weights * solution.ravel()))
        projection = self._eigenspace @ coefficients / (np.linalg.norm(coefficients) + TINY)
        return projection.reshape(solution.shape)


def create_scoring_rule(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """Return points (N, coords) in the scored region, and their weights (N,).

    With one coordinate, they are a Gauss rule that resolves the layers of the reference.
    Otherwise, they are uniform random points of equal weight.
    """

    def is_scored(points: np.ndarray) -> np.ndarray:
        mask = np.ones(len(points), bool)
        if problem.geometry.dim == 1:  # a union of intervals has gaps
            mask &= np.ravel(problem.geometry.inside(points))
        if problem.scored_region is not None:
            mask &= np.ravel(problem.scored_region(points))
        return mask

    def evaluate_scored_reference(points: np.ndarray) -> np.ndarray:
        values, mask = np.zeros((len(points), len(problem.outputs))), is_scored(points)
        if mask.any():
            values[mask] = problem.evaluate_reference(points[mask])
        return values

    if problem.geometry.dim == 1:
        (lower,), (upper,) = ext.get_bounds(problem.geometry)
        points, weights = create_adaptive_rule(evaluate_scored_reference, lower, upper)
    else:
        with ext.use_seed(0, SCORING_STREAM):
            points = problem.geometry.random_points(SCORED_POINT_COUNT)
        weights = np.ones(len(points))
    mask = is_scored(points)
    return points[mask], weights[mask]


def create_scorer(problem: Problem, mode_index: int) -> Scorer | None:
    """Return None if `problem` has no reference for the mode `mode_index`."""
    return Scorer(problem, mode_index) if problem.select_mode(mode_index).reference else None


def get_max_relative_error(errors: dict[str, float]) -> float:
    """Return the largest relative error in `errors`, of the solution or of an unknown."""
    return float(np.max([error for name, error in errors.items() if name != "max_abs"]))


def describe_scored_region(problem: Problem) -> str | None:
    """State the size and bounds of the scored region, or return None if there is none."""
    if problem.scored_region is None:
        return None
    with ext.use_seed(0):
        points = problem.geometry.random_points(REGION_POINT_COUNT)
    scored_points = points[np.ravel(problem.scored_region(points))]
    lower, upper = ext.get_bounds(problem.geometry)
    ranges = zip(
        problem.coords, scored_points.min(0), scored_points.max(0), upper - lower, strict=True
    )
    limits = [
        f", {name} from {float(f'{low:.2g}'):g} to {float(f'{high:.2g}'):g}"
        for name, low, high, extent in ranges
        if high - low < FULL_EXTENT_FRACTION * extent
    ]
    return f"{len(scored_points) / len(points):.1%} of the domain{''.join(limits)}"
