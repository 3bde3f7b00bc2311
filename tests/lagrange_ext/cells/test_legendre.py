import numpy as np
import pytest
from numpy.testing import assert_allclose

from lagrange_ext.cells.legendre import (
    evaluate_polynomials,
    get_derivative_matrix,
    get_exponents,
    get_gauss_rule,
    get_radau_rule,
    project_values,
)


def compute_monomial_mean(power):
    """The mean of x^power on [-1, 1]."""
    return 0 if power % 2 else 1 / (power + 1)


def test_gauss_rule_is_exact_to_degree_2n_minus_1_on_each_axis():
    nodes, weights = get_gauss_rule((2, 4, 3))
    for powers in np.ndindex(4, 8, 6):
        expected = np.prod([compute_monomial_mean(power) for power in powers])
        assert weights @ (nodes**powers).prod(1) == pytest.approx(expected, abs=1e-14)


@pytest.mark.parametrize("count", [2, 5, 16])
def test_radau_rule_includes_the_upper_end_and_is_exact_to_degree_2n_minus_2(count):
    nodes, weights = get_radau_rule(count)
    powers = np.arange(2 * count - 1)
    assert nodes.shape == (count, 1)
    assert nodes[-1, 0] == 1
    assert_allclose(weights @ nodes**powers, list(map(compute_monomial_mean, powers)), atol=1e-13)


def test_polynomials_are_orthonormal():
    nodes, weights = get_gauss_rule((25,))
    values = evaluate_polynomials(nodes[:, 0], 24)
    assert_allclose(values.T * weights @ values, np.eye(25), atol=1e-13)


@pytest.mark.parametrize("degree", [0, 3, 9])
@pytest.mark.parametrize("order", range(5))
def test_derivative_matrix_differentiates_a_polynomial(degree, order):
    polynomial = np.polynomial.Polynomial(np.random.default_rng(0).normal(size=degree + 1))
    series = project_values(polynomial(get_gauss_rule((degree + 1,))[0])[None])[0, :, 0]
    x = np.linspace(-1, 1, 11)
    values = evaluate_polynomials(x, degree) @ get_derivative_matrix(degree, order) @ series
    assert_allclose(values, polynomial.deriv(order)(x), atol=1e-13 * 20**order)


def test_projection_inverts_evaluation():
    series = np.random.default_rng(0).normal(size=(2, 4, 6, 3))
    x, y = (evaluate_polynomials(get_gauss_rule((n,))[0][:, 0], n - 1) for n in (4, 6))
    assert_allclose(project_values(np.einsum("ai,bj,cijo->cabo", x, y, series)), series, atol=1e-13)


@pytest.mark.parametrize("degrees", [(7,), (9, 4), (6, 6, 6)])
def test_exponents_are_downward_closed_and_reach_each_degree(degrees):
    exponents = get_exponents(degrees)
    members = set(map(tuple, exponents))
    assert len(members) == len(exponents)
    assert tuple(exponents.max(0)) == degrees
    for step in np.eye(len(degrees), dtype=int):
        assert set(map(tuple, (exponents - step).clip(0))) <= members
