"""Legendre polynomials and quadrature rules on the reference cell [-1, 1]^dim.

The polynomials have a mean square of 1, and the weights of a rule sum to 1.
"""

from functools import cache, reduce

import numpy as np
from numpy.polynomial import legendre
from scipy.special import legendre_p_all, roots_jacobi

MAX_COMPILED_SIZE = 2000  # points; with more, a loop over the degrees in NumPy is quicker

type Degrees = tuple[int, ...]  # on each axis
type Rule = tuple[np.ndarray, np.ndarray]  # nodes, (N, dim), and weights, (N,)


@cache
def get_gauss_rule(counts: tuple[int, ...]) -> Rule:
    """The tensor product of Gauss-Legendre rules; the last axis varies fastest."""
    rules = (legendre.leggauss(count) for count in counts)
    factors = [(nodes[:, None], weights / 2) for nodes, weights in rules]
    return reduce(multiply_rules, factors, (np.empty((1, 0)), np.ones(1)))


@cache
def get_radau_rule(count: int) -> Rule:
    """The Gauss-Radau rule on one axis whose last node is 1."""
    nodes, weights = roots_jacobi(count - 1, 1, 0)
    return np.append(nodes, 1)[:, None], np.append(weights / (1 - nodes) / 2, 1 / count**2)


@cache
def get_lobatto_rule(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The nodes, (count,), which include -1 and 1, and the weights of the Gauss-Lobatto rule."""
    nodes, weights = roots_jacobi(count - 2, 1, 1)
    end_weight = 1 / (count * (count - 1))
    return np.pad(nodes, 1, constant_values=(-1, 1)), np.pad(
        weights / (1 - nodes**2) / 2, 1, constant_values=end_weight
    )


def multiply_rules(first: Rule, second: Rule) -> Rule:
    """The tensor product of two rules."""
    columns = [first[0].repeat(len(second[0]), 0), np.tile(second[0], (len(first[0]), 1))]
    return np.hstack(columns), np.outer(first[1], second[1]).ravel()


@cache
def get_exponents(degrees: Degrees) -> np.ndarray:
    """The multi-indices, (basis size, dim), of bounded Euclidean degree.

    They approximate as well as the full tensor product, which has 4/π times as many in two
    dimensions and 6/π in three (Trefethen, doi:10.1090/proc/13623).
    """
    grid = np.indices([degree + 1 for degree in degrees]).reshape(len(degrees), -1).T
    return grid[np.square(grid / np.add(degrees, 0.99)).sum(1) <= 1]


def evaluate_polynomials(x: np.ndarray, degree: int) -> np.ndarray:
    """The polynomials up to `degree`, of shape (*x.shape, degree + 1)."""
    if x.size > MAX_COMPILED_SIZE:
        return legendre.legvander(x, degree) * _get_norms(degree)
    return legendre_p_all(degree, x)[0].transpose(*range(1, x.ndim + 1), 0) * _get_norms(degree)


@cache
def get_derivative_matrix(degree: int, order: int) -> np.ndarray:
    """The matrix that maps a series' coefficients to those of its derivative of this order."""
    matrix = np.zeros((degree + 1, degree + 1))
    if order <= degree:
        matrix[: degree + 1 - order] = legendre.legder(np.diag(_get_norms(degree)), order)
    return matrix / _get_norms(degree)[:, None]


def evaluate_basis(
    points: np.ndarray, degrees: Degrees, indices: tuple[tuple[int, ...], ...]
) -> np.ndarray:
    """The basis functions' derivatives, at local coordinates: (points, indices, basis size)."""
    exponents = get_exponents(degrees)
    basis = np.ones((len(points), len(indices), len(exponents)))
    for axis, degree in enumerate(degrees):
        values = evaluate_polynomials(points[:, axis], degree)
        factors = {
            order: values @ get_derivative_matrix(degree, order)[:, exponents[:, axis]]
            for order in {index[axis] for index in indices}
        }
        for term, index in enumerate(indices):
            basis[:, term] *= factors[index[axis]]
    return basis


def project_values(values: np.ndarray) -> np.ndarray:
    """The series that interpolate values on Gauss grids: (cells, *nodes on each axis, columns)."""
    for axis, count in enumerate(values.shape[1:-1], 1):
        transformed = np.tensordot(get_projection_matrix(count, count - 1), values, (1, axis))
        values = np.moveaxis(transformed, 0, axis)
    return values


@cache
def get_projection_matrix(count: int, degree: int) -> np.ndarray:
    """From values at `count` Gauss nodes to coefficients: (degree + 1, count)."""
    nodes, weights = get_gauss_rule((count,))
    return evaluate_polynomials(nodes[:, 0], degree).T * weights


@cache
def _get_norms(degree: int) -> np.ndarray:
    return np.sqrt(2 * np.arange(degree + 1) + 1)
