"""The discretization without refinement: its convergence rates, and its sparse solve."""

from itertools import product

import deepxde as dde
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from lagrange_ext import Integral, Unknown, get_bounds
from lagrange_ext.approximation.unknowns import Variables
from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.cells.iterate import PiecewiseIterate
from lagrange_ext.cells.legendre import get_exponents
from lagrange_ext.cells.mesh import Cell, create_partition, split_cells
from lagrange_ext.cells.sampling import BoxSampler
from lagrange_ext.discretization.context import Context, measure_orders
from lagrange_ext.discretization.factorization import Factorization
from lagrange_ext.discretization.newton import add_step
from lagrange_ext.discretization.system import Discretization
from lagrange_ext.interfaces.model import Interfaces
from pinncat.shorthand import everywhere, laplacian

pytestmark = pytest.mark.usefixtures("float64")
GEOMETRIES = {
    "interval": lambda: dde.geometry.Interval(0, 2),
    "square": lambda: dde.geometry.Rectangle([0, 0], [1, 1]),
    "disk": lambda: dde.geometry.Disk([0, 0], 0.5),
}


def compute_solution(x):
    return np.sin(3 * x.sum(1, keepdims=True) + 1)


def compute_residual(x, u):
    return laplacian(x, u) + 9 * x.shape[1] * torch.sin(3 * x.sum(1, keepdim=True) + 1)


def create_problem(geometry, pde=compute_residual, conditions=(), unknowns=()):
    boundary = dde.icbc.DirichletBC(geometry, compute_solution, everywhere)
    data = dde.data.PDE(geometry, pde, [boundary, *conditions], 4, 2, "pseudo")
    return LeastSquaresProblem(data, None, Variables(unknowns))


def discretize_problem(problem, level_count, degree):
    """The discretization after `level_count` uniform bisections, and its zero iterate."""
    geometry, dim = problem.domain.geometry, problem.domain.dim
    sampler, cells = BoxSampler(geometry), [Cell(*np.array(get_bounds(geometry), float))]
    for _ in range(level_count):
        cells = split_cells(cells, np.ones((len(cells), dim), bool), sampler)
    partition, coefficients = (
        create_partition(cells),
        np.zeros((len(cells), *[degree + 1] * dim, 1)),
    )
    zero = PiecewiseIterate(partition, coefficients, problem.variables.start, torch.ones(1))
    orders = measure_orders(problem, zero.randomize())
    context = Context(
        problem,
        sampler,
        orders,
        (),
        is_eigenproblem=False,
        max_bytes=1e9,
        check_deadline=lambda: None,
        interfaces=Interfaces.create_empty(problem.domain),
    )
    return Discretization(context, partition, (degree,) * dim), zero


def compute_rows(factorization, iterate):
    return factorization.weight_residuals(factorization.discretization.compute_residuals(iterate))


def measure_error(problem, level_count, degree):
    """The root mean square error of a linear problem after a step, and one against rounding."""
    discretization, zero = discretize_problem(problem, level_count, degree)
    factorization = Factorization(discretization, zero)
    solution = zero
    for _ in range(2):
        (step,) = factorization.compute_steps(compute_rows(factorization, solution)[:, None])
        solution = add_step(solution, step)
    points = problem.domain.sample_interior(2000)
    return np.sqrt(np.mean((solution.evaluate_values(points) - compute_solution(points)) ** 2))


@pytest.mark.parametrize("name", GEOMETRIES)
def test_error_decreases_exponentially_with_the_degree(name):
    problem = create_problem(GEOMETRIES[name]())
    errors = np.array([measure_error(problem, 1, degree) for degree in (4, 7, 10, 13)])
    assert (errors[1:] < errors[:-1] / 100).all()
    assert errors[-1] < 1e-10


@pytest.mark.parametrize(("name", "degree"), list(product(GEOMETRIES, (4, 5))))
def test_order_in_the_cell_width_is_near_degree_plus_one(name, degree):
    problem = create_problem(GEOMETRIES[name]())
    order = np.log2(measure_error(problem, 1, degree) / measure_error(problem, 3, degree)) / 2
    assert order == pytest.approx(degree + 1, abs=1)


@pytest.mark.parametrize("name", GEOMETRIES)
def test_sparse_step_matches_dense_least_squares(name):
    """The `Integral` is a row on all cells, and the `Unknown` a column on all rows."""
    geometry, source = GEOMETRIES[name](), Unknown(1.0)
    problem = create_problem(
        geometry,
        lambda x, u: compute_residual(x, u) + u**2 - source.value,
        [Integral(geometry, lambda x, u: u, 0.3)],
        [source],
    )
    discretization, zero = discretize_problem(problem, 1, 4)
    iterate = zero.with_field(compute_solution, zero.partition, zero.degrees)
    factorization = Factorization(discretization, iterate)
    rows = compute_rows(factorization, iterate)
    (step,) = factorization.compute_steps(rows[:, None])

    basis = [zero.with_variables(torch.ones(1))]
    for cell, exponents in product(range(len(zero.partition)), get_exponents(zero.degrees)):
        basis.append(zero.with_coefficients(np.zeros_like(zero.coefficients)))
        basis[-1].coefficients[cell, *exponents] = 1
    # A central difference is exact for the quadratic residual.
    columns = [
        compute_rows(factorization, add_step(iterate, direction, 0.5))
        - compute_rows(factorization, add_step(iterate, direction, -0.5))
        for direction in basis
    ]
    weighted = factorization.conservation.weight_rows(np.column_stack([*columns, rows]))
    expected = np.linalg.lstsq(weighted[:, :-1], -weighted[:, -1])[0]
    actual = [
        step.variables.item(),
        *(np.vdot(b.coefficients, step.coefficients) for b in basis[1:]),
    ]
    assert_allclose(actual, expected, atol=1e-8 * np.abs(expected).max())
