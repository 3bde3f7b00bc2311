import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline

from lagrange_ext import Interpolant, ProblemError


@given(st.integers(0, 1000), st.integers(2, 40), st.sampled_from(["linear", "cubic", "previous"]))
def test_values_and_slopes_agree_with_numpy_and_scipy_in_any_order(seed, count, kind):
    generator = np.random.default_rng(seed)
    x, y = generator.uniform(0.1, 1, count).cumsum(), generator.normal(size=count)
    points, order = generator.uniform(x[0], x[-1], (9, 1)), generator.permutation(count)
    table, pieces = Interpolant(x[order], y[order], kind), np.searchsorted(x, points) - 1
    values, slopes = {
        "linear": (np.interp(points, x, y), (np.diff(y) / np.diff(x))[pieces]),
        "cubic": (CubicSpline(x, y)(points), CubicSpline(x, y)(points, 1)),
        "previous": (y[pieces], 0 * points),
    }[kind]
    tensor = torch.tensor(points, requires_grad=True)
    np.testing.assert_allclose(table(points), values, atol=1e-11)
    np.testing.assert_allclose(table(tensor).detach(), values, atol=1e-11)
    np.testing.assert_allclose(
        torch.autograd.grad(table(tensor).sum(), tensor)[0], slopes, atol=1e-10
    )
    np.testing.assert_allclose(table(x), y, atol=1e-11)


@pytest.mark.parametrize(("extrapolate", "expected"), [("constant", [1, 4]), ("linear", [-9, 24])])
def test_extrapolation(extrapolate, expected):
    table = Interpolant([0, 1, 2], [1, 2, 4], extrapolate=extrapolate)
    np.testing.assert_allclose(table([-10, 12]), expected)


def test_it_keeps_a_tensors_type_and_can_be_pickled():
    table = pickle.loads(pickle.dumps(Interpolant([[0], [2]], torch.tensor([1.0, 2.0]))))
    assert table(torch.ones(3, 1, dtype=torch.float32)).dtype == torch.float32
    assert table(1) == 1.5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 1], [1, 2, 3]), "x has 2 values, and its y 3"),
        (([0], [1]), "at least 2 numbers"),
        (([[0, 1], [2, 3]], [1, 2, 3, 4]), "one column"),
        (([0, 1, 2], [1, np.nan, 2]), r"y\[1\] is nan"),
        (([0, 1, 0], [1, 2, 3]), r"x\[0\] and x\[2\] are both 0"),
        ((["a", "b"], [1, 2]), "x must be constant numbers"),
        (([0, 1], [1, 2], "quadratic"), "kind must be one of"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(arguments, message):
    with pytest.raises(ProblemError, match=message):
        Interpolant(*arguments)
