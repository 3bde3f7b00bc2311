import deepxde as dde
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import lagrange_ext
from lagrange_ext import PiecewiseLagrange, ProblemError
from pinncat.shorthand import everywhere, laplacian
from user_problems import d, dd

POINTS = np.random.default_rng(0).random((200, 2))


def compute_solution(x):
    return np.exp(2 * x[:, :1]) * np.sin(2 * x[:, 1:])


def create_model(network):
    geometry = dde.geometry.Rectangle([0, 0], [1, 1])
    condition = dde.icbc.DirichletBC(geometry, compute_solution, everywhere)
    return dde.Model(dde.data.PDE(geometry, laplacian, [condition], 16, 8), network)


@pytest.fixture(scope="module")
def model():
    with lagrange_ext.use_float64():
        model = create_model(PiecewiseLagrange())
        assert lagrange_ext.train(model, tol=1e-10).status == "converged"
    return model


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("orders", [(0, 0), (1, 0), (0, 2), (1, 1), (2, 1), (4, 0), (2, 2), (1, 3)])
def test_predict_evaluates_derivatives_up_to_fourth_order(model, orders):
    def differentiate(x, y):
        for axis in np.repeat([0, 1], orders).tolist():
            y = d(y, x, j=axis)
        return y

    expected = 2 ** sum(orders) * compute_solution(POINTS + np.array([0, orders[1] * np.pi / 4]))
    error = np.linalg.norm(model.predict(POINTS, operator=differentiate) - expected)
    assert error < 1e-10 * 20 ** sum(orders) * np.linalg.norm(expected)


@pytest.mark.usefixtures("float64")
def test_state_dict_restores_the_cells_and_the_solution(model):
    network, x = PiecewiseLagrange(), torch.as_tensor(POINTS)
    network.load_state_dict(model.net.state_dict())
    assert (network.cell_count, network.degrees) == (model.net.cell_count, model.net.degrees)
    assert_array_equal(network(x).detach(), model.predict(POINTS))


def test_float32_script_trains_and_keeps_its_default_dtype():
    assert torch.get_default_dtype() == torch.float32
    time = dde.geometry.TimeDomain(0, 1)
    start = dde.icbc.IC(time, lambda t: 1, everywhere)
    data = dde.data.PDE(time, lambda t, y: d(y, t) + 3 * y, [start], 16, 2)
    model, t = dde.Model(data, PiecewiseLagrange()), POINTS[:, :1].astype(np.float32)
    assert lagrange_ext.train(model).status == "converged"
    assert torch.get_default_dtype() == torch.float32
    assert_allclose(model.predict(t), np.exp(-3 * t), atol=1e-6)
    assert_allclose(model.predict(t, lambda t, y: dd(y, t)), 9 * np.exp(-3 * t), rtol=1e-4)


@pytest.mark.parametrize("outputs", [0, -1, 1.5, "2"])
def test_invalid_output_count_raises(outputs):
    with pytest.raises(ValueError, match="outputs must be a positive integer"):
        PiecewiseLagrange(outputs)


def test_feature_transform_raises():
    with pytest.raises(ProblemError, match="no feature transform"):
        PiecewiseLagrange().apply_feature_transform(torch.sin)


def test_evaluation_before_training_raises():
    with pytest.raises(ProblemError, match="no cells yet"):
        PiecewiseLagrange()(torch.zeros(3, 2))


@pytest.mark.usefixtures("float64")
def test_periodic_index_out_of_range_raises():
    with pytest.raises(ProblemError, match="periodic must list indices below 2"):
        lagrange_ext.train(create_model(PiecewiseLagrange(periodic=[2])))


@pytest.mark.usefixtures("float64")
def test_four_coordinates_raise():
    geometry = dde.geometry.Hypercube([0] * 4, [1] * 4)
    condition = dde.icbc.DirichletBC(geometry, lambda x: 1, everywhere)
    model = dde.Model(dde.data.PDE(geometry, laplacian, [condition], 16, 8), PiecewiseLagrange())
    with pytest.raises(ProblemError, match="at most 3 coordinates"):
        lagrange_ext.train(model)
