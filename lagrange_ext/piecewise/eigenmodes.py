"""Approximate eigenpairs of the rectangular pencil A + sB, by block Arnoldi iteration on A⁺B."""

import logging
import math
from dataclasses import replace

import numpy as np
import scipy.linalg
from torch import Tensor

from lagrange_ext.analysis.eigenproblem import (
    VARIABLE_STEP,
    find_eigenvalue_block,
    find_normalizations,
    solve_for_variable,
)
from lagrange_ext.analysis.mode_selection import Mode, offset_start, select_mode
from lagrange_ext.cells.iterate import PiecewiseIterate
from lagrange_ext.cells.legendre import Degrees
from lagrange_ext.cells.mesh import Cell, create_partition
from lagrange_ext.discretization.context import Context
from lagrange_ext.discretization.factorization import Factorization
from lagrange_ext.discretization.indicators import compute_indicators, weight_by_volume
from lagrange_ext.discretization.newton import NewtonResult
from lagrange_ext.discretization.probes import Probes
from lagrange_ext.discretization.system import Discretization
from lagrange_ext.piecewise.cell_solver import MAX_EXTRA_LEVELS, MIN_GRADED_COUNT
from lagrange_ext.piecewise.degrees import choose_degrees
from lagrange_ext.piecewise.refinement import refine_cells, select_cells, split_at_corners

logger = logging.getLogger(__name__)

BLOCK_SIZE = 4  # finds eigenvalues of up to this multiplicity
BASE_DEPTH = 16  # of the Krylov space, in blocks; each requested mode adds one
RANK_RTOL = 1e-10
MAX_RITZ_RESIDUAL = 1e-2  # relative
EXTRA_PAIR_COUNT = 4  # beyond the requested one, which may share its eigenvalue
RESOLVED_INDICATOR, MAX_INDICATOR = 1e-3, 3e-2  # the goal, and the largest of a pair that counts
MAX_REFINEMENTS = 12
LEVEL_GAIN = 2.5  # on the indicator, of one level of cells at a re-entrant corner


def find_piecewise_mode(
    context: Context,
    probes: Probes,
    start: PiecewiseIterate,
    cells: list[Cell],
    index: int | None,
) -> tuple[Mode[PiecewiseIterate] | None, list[Cell]]:
    """The mode that `select_mode` chooses, and cells that resolve it and those around it."""
    problem, count = context.problem, (index or 0) + 1 + EXTRA_PAIR_COUNT
    degrees = choose_degrees(context, RESOLVED_INDICATOR, is_marching=False)
    probes = replace(probes, sets=tuple(s for s in probes.sets if s.widths is not None))
    generic = offset_start(problem, start.randomize())
    for _ in range(MAX_REFINEMENTS):
        pencil = _Pencil(context, generic, cells, degrees)
        shifts, pairs = pencil.compute_pairs(BASE_DEPTH + count)
        # The nearest are the smoothest; any lower one must be resolved too.
        lowest = np.argsort(shifts)[: count if index is not None else 0]
        nearest = np.argsort(np.abs(shifts))[:count]
        errors, tails, valid = np.zeros(len(cells)), np.zeros((len(cells), len(degrees))), []
        for i in np.union1d(lowest, nearest):
            pair_errors, pair_tails = pencil.measure_pair(pairs[i], shifts[i], probes)
            valid += [i] if (is_valid := np.linalg.norm(pair_errors) < MAX_INDICATOR) else []
            if is_valid or i in nearest:
                errors, tails = np.maximum(errors, pair_errors), np.maximum(tails, pair_tails)
        logger.info(
            "%d cells resolve %d modes to %.1e", len(cells), len(valid), np.linalg.norm(errors)
        )
        if (indicator := float(np.linalg.norm(errors))) < RESOLVED_INDICATOR:
            break
        is_selected = select_cells(errors, max(indicator / 10, RESOLVED_INDICATOR / 2))
        sources = [cells[i] for i in np.flatnonzero(errors > errors.max() / 2)]
        level_count = min(
            int(math.log(indicator / RESOLVED_INDICATOR, LEVEL_GAIN)),
            MAX_EXTRA_LEVELS if len(cells) >= MIN_GRADED_COUNT else 1,
        )
        cells = refine_cells(context, cells, is_selected, tails) or cells
        cells = split_at_corners(context, cells, sources, level_count)
    variables = {i: pencil.compute_variables(shifts[i]) for i in valid}
    found = [pairs[i].with_variables(v) for i, v in variables.items() if v is not None]
    return select_mode(problem, found, index, pencil.orthogonalize_pairs), cells


class _Pencil:
    """The rows of the equation and the homogeneous conditions; s = 0 is at `iterate`'s variable."""

    def __init__(
        self, context: Context, iterate: PiecewiseIterate, cells: list[Cell], degrees: Degrees
    ) -> None:
        partition, excluded = create_partition(cells), find_normalizations(context.problem, iterate)
        self._generic = iterate
        self._iterate = iterate.project(partition, degrees)
        self._discretization = Discretization(context, partition, degrees, excluded=excluded)
        self._a = Factorization(self._discretization, self._iterate, fixes_variables=True)
        shifted = self._iterate.with_variables(iterate.variables + VARIABLE_STEP)
        self._b = [
            rows._replace(sensitivity=row_set.linearize(shifted).sensitivity - rows.sensitivity)
            for row_set, rows in zip(self._discretization.row_sets, self._a.rows, strict=True)
        ]

    def compute_pairs(self, depth: int) -> tuple[np.ndarray, list[PiecewiseIterate]]:
        """The shifts s and the eigenfunctions of the converged Ritz pairs."""
        row_count = sum(weights.size for weights in self._a.weights)
        block = self._a.compute_steps(np.random.normal(size=(row_count, BLOCK_SIZE)))
        new = np.stack([step.coefficients for step in block])
        basis, images, values = new[:0], new[:0], self._evaluate(new)[:0]
        for _ in range(depth):
            new_values = self._evaluate(new)
            threshold = RANK_RTOL * np.linalg.norm(new_values)
            for _ in range(2):  # Gram-Schmidt, repeated for accuracy
                overlaps = new_values @ values.T
                new, new_values = (
                    new - np.tensordot(overlaps, basis, 1),
                    new_values - overlaps @ values,
                )
            left, singular_values, right = np.linalg.svd(new_values, full_matrices=False)
            if not (is_kept := singular_values > threshold).any():
                break
            new = np.tensordot((left / singular_values.clip(threshold)).T[is_kept], new, 1)
            basis, values = np.concatenate([basis, new]), np.concatenate([values, right[is_kept]])
            images = np.concatenate([images, new := self._apply_operator(new)])
        image_values = self._evaluate(images)
        inverses, vectors = scipy.linalg.eig(values @ image_values.T)
        vectors = np.where(
            inverses.imag < 0, vectors.imag, vectors.real
        ).T  # a double one may split
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        residuals = vectors @ image_values - inverses.real[:, None] * (vectors @ values)
        is_converged = np.linalg.norm(residuals, axis=1) < MAX_RITZ_RESIDUAL * np.abs(inverses.real)
        shifts = 1 / inverses.real[is_converged]
        series = np.tensordot(vectors[is_converged] * shifts[:, None], images, 1)
        return shifts, [self._iterate.with_coefficients(part) for part in series]

    def compute_variables(self, shift: float) -> Tensor | None:
        """The eigenvalue of a shift, if the unknown can take it."""
        problem = self._discretization.context.problem
        block = find_eigenvalue_block(problem, self._generic)
        assert block is not None
        return solve_for_variable(problem.sample_block(block), self._generic, shift)

    def measure_pair(
        self, pair: PiecewiseIterate, shift: float, probes: Probes
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's part of the indicator, and its tails."""
        problem = self._discretization.context.problem
        step = pair.with_variables(0 * pair.variables)
        sets = zip(self._discretization.row_sets, self._a.rows, self._b, strict=True)
        residuals = [
            s.apply_jacobian(a, step) + shift * s.apply_jacobian(b, step) for s, a, b in sets
        ]
        variables = self.compute_variables(shift) if probes.sets else None
        pair = pair if variables is None else pair.with_variables(variables)
        result = NewtonResult(pair, residuals, self._a, is_converged=True, refactorization_count=0)
        indicators = compute_indicators(
            self._discretization, result, None if variables is None else probes
        )
        return weight_by_volume(indicators.errors, pair.partition, problem.domain), indicators.tails

    def orthogonalize_pairs(self, pairs: list[PiecewiseIterate]) -> list[PiecewiseIterate]:
        """An orthonormal basis of their span that depends on nothing else, as each mode is solved
        in a run of its own: it diagonalizes the multiplication by a fixed, generic function.
        """
        series = np.stack([pair.coefficients for pair in pairs])
        values, points = self._evaluate(series), self._discretization.interior.points
        fractions = self._discretization.context.problem.domain.to_fractions(points.coordinates)
        weights = 1 / (0.02 + np.square(fractions - [0.31, 0.17, 0.39][: len(fractions.T)]).sum(1))
        weighted = values * np.tile(weights, series.shape[-1])
        combinations = scipy.linalg.eigh(weighted @ values.T, values @ values.T)[1].T[::-1]
        parts = np.tensordot(combinations, series, 1)
        return [replace(p, coefficients=part) for p, part in zip(pairs, parts, strict=True)]

    def _apply_operator(self, series: np.ndarray) -> np.ndarray:
        """-A⁺B, whose eigenvalues are 1 / s."""
        zero = self._iterate.with_variables(0 * self._iterate.variables)
        sets = list(zip(self._discretization.row_sets, self._b, strict=True))
        columns = [
            self._a.weight_residuals([s.apply_jacobian(b, step) for s, b in sets])
            for step in map(zero.with_coefficients, series)
        ]
        return np.stack([s.coefficients for s in self._a.compute_steps(np.column_stack(columns))])

    def _evaluate(self, series: np.ndarray) -> np.ndarray:
        """Vectors, one for each function, whose dot product is that of L2."""
        points, weights = self._discretization.interior
        volumes = points.partition.widths.prod(1)
        roots = np.sqrt(weights * volumes[points.cells] / volumes.sum()) / self._a.scale[:, None]
        origin = [(0,) * points.partition.dim]
        return np.stack([(points.evaluate(part, origin)[0] * roots).ravel() for part in series])
