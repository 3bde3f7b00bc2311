"""Solves A X + M X Tᵀ = R by least squares, for large sparse A and M and a small dense T."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
import scipy.linalg

REAL_ATOL = 1e-9  # of an imaginary part, relative to the eigenvalue
KRYLOV_RTOL = 0.02  # an outer iteration follows, with a Jacobian that is approximate anyway
DEFLATION_RTOL = 0.03  # of a residual's singular values; a smaller one adds no direction yet
MAX_DIRECTIONS_PER_STAGE = 16

type Solve = Callable[[np.ndarray], np.ndarray]  # from right sides (rows, k) to (columns, k)


class Pencil(Protocol):
    """The matrices A and M. Only leading rows of M are nonzero."""

    def apply_mass(self, x: np.ndarray) -> np.ndarray:
        """Those rows of M x, for x of shape (columns, k)."""

    def factorize(self, shifts: list[complex]) -> list[Solve]:
        """For each shift λ, a least-squares solver of A + λ M. Missing rows count as 0."""


class SylvesterSolver(Protocol):
    def solve(self, right_sides: np.ndarray) -> np.ndarray:
        """X, (columns, len(T), k), for each R along the last axis of (rows, len(T), k)."""


class SchurSolver:
    """The method of Bartels and Stewart: one factorization for each conjugate pair of eigenvalues.

    Diagonalizing T would amplify the least-squares residuals by its eigenvectors' condition number.
    """

    def __init__(self, pencil: Pencil, matrix: np.ndarray) -> None:
        self._pencil = pencil
        self._triangle, self._unitary = scipy.linalg.rsf2csf(*scipy.linalg.schur(matrix))
        values = self._triangle.diagonal()
        self._is_conjugate = values.imag < -REAL_ATOL * np.abs(values)
        shifts = values[~self._is_conjugate]
        images = np.where(self._is_conjugate, values.conj(), values)
        solves = pencil.factorize(shifts.tolist())
        self._solves = [solves[i] for i in np.abs(images[:, None] - shifts).argmin(1)]

    def solve(self, right_sides: np.ndarray) -> np.ndarray:
        rotated = np.tensordot(self._unitary.conj(), right_sides, (0, 1))
        stages: list[np.ndarray] = []
        for index in reversed(range(len(rotated))):
            if stages:
                known = np.tensordot(self._triangle[index, index + 1 :], stages, 1)
                image = self._pencil.apply_mass(known)
                rotated[index, : len(image)] -= image
            convert = np.conj if self._is_conjugate[index] else np.asarray
            stages.insert(0, convert(self._solves[index](convert(rotated[index]))))
        return np.tensordot(self._unitary, stages, 1).real.swapaxes(0, 1)


def compute_real_shift(matrix: np.ndarray) -> float:
    """The γ of `KrylovSolver`: the geometric mean of the moduli of the eigenvalues of T."""
    return float(abs(np.linalg.det(matrix)) ** (1 / len(matrix)))


class KrylovSolver:
    """One real factorization, of B = A + γ M, and a block Krylov iteration to `KRYLOV_RTOL`.

    With Z = M X and N = T - γ, the equation becomes Z + M B⁺ Z Nᵀ = M B⁺ R. That is projected on a
    space that grows by the residual's dominant directions (Simoncini, doi:10.1137/130912839).
    """

    def __init__(self, pencil: Pencil, matrix: np.ndarray) -> None:
        shift = compute_real_shift(matrix)
        self._pencil, (self._solve,) = pencil, pencil.factorize([shift])
        self._shifted = matrix - shift * np.eye(len(matrix))
        self._inverse = np.linalg.inv(self._shifted)

    def solve(self, right_sides: np.ndarray) -> np.ndarray:
        return np.stack([self._solve_one(part) for part in np.unstack(right_sides, axis=2)], 2)

    def _solve_one(self, right_side: np.ndarray) -> np.ndarray:
        start = self._solve(right_side)
        residual = target = self._pencil.apply_mass(start).T
        capacity = (MAX_DIRECTIONS_PER_STAGE + 1) * len(target)
        # By row: the directions v, their solutions B⁺ v, and their images M B⁺ v.
        basis, images = np.empty((2, capacity, target.shape[1]))
        solutions, projected = np.empty((capacity, len(start))), np.empty((capacity, capacity))
        count, weights = 0, np.empty((len(target), 0))
        goal = KRYLOV_RTOL * np.linalg.norm(target)
        while np.linalg.norm(residual) > goal and count + len(target) <= capacity:
            squares, vectors = np.linalg.eigh(residual @ residual.T)
            is_kept = squares > DEFLATION_RTOL**2 * squares[-1]
            new = slice(count, count := count + is_kept.sum())
            # The residual is orthogonal to the earlier directions.
            basis[new] = (vectors[:, is_kept] / np.sqrt(squares[is_kept])).T @ residual
            solutions[new] = (solved := self._solve(basis[new].T)).T
            images[new] = self._pencil.apply_mass(solved).T
            projected[new, :count] = images[new] @ basis[:count].T
            projected[:count, new] = images[:count] @ basis[new].T
            source = self._inverse @ target @ basis[:count].T
            coordinates = scipy.linalg.solve_sylvester(
                self._inverse, projected[:count, :count], source
            )
            weights = self._shifted @ coordinates
            residual = target - coordinates @ basis[:count] - weights @ images[:count]
        return start - (weights @ solutions[:count]).T
