from functools import partial

import numpy as np
import pytest

from lagrange_ext.linalg import sylvester
from lagrange_ext.linalg.sylvester import KrylovSolver, SchurSolver

SIZE, MASS_ROW_COUNT, STAGE_COUNT = 60, 50, 5


class DensePencil:
    """A second difference, whose last rows are constraints: they have no mass."""

    def __init__(self):
        self.stiffness = 100 * (2 * np.eye(SIZE) - np.eye(SIZE, k=1) - np.eye(SIZE, k=-1))
        self.mass, self.shifts = np.diag(1.0 * (np.arange(SIZE) < MASS_ROW_COUNT)), []

    def apply_mass(self, x):
        return (self.mass @ x)[:MASS_ROW_COUNT]

    def factorize(self, shifts):
        self.shifts += shifts
        return [partial(self.solve, shift) for shift in shifts]

    def solve(self, shift, right_side):
        padded = np.pad(right_side, ((0, SIZE - len(right_side)), (0, 0)))
        return np.linalg.solve(self.stiffness + shift * self.mass, padded)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("solver", "shift_count"), [(SchurSolver, 3), (KrylovSolver, 1)])
def test_solution_satisfies_the_equation(monkeypatch, solver, shift_count, seed):
    monkeypatch.setattr(sylvester, "KRYLOV_RTOL", 1e-7)
    rng, pencil = np.random.default_rng(seed), DensePencil()
    rotation = rng.normal(size=(STAGE_COUNT, STAGE_COUNT))
    matrix = 4 * np.eye(STAGE_COUNT) + rotation - rotation.T
    right_sides = rng.normal(size=(SIZE, STAGE_COUNT, 2))
    solutions = solver(pencil, matrix).solve(right_sides)
    for x, expected in zip(solutions.T, right_sides.T, strict=True):
        actual = pencil.stiffness @ x.T + pencil.mass @ x.T @ matrix.T
        assert actual == pytest.approx(expected.T, abs=1e-5)
    assert len(pencil.shifts) == shift_count
