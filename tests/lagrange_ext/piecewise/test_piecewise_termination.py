"""How a run of the piecewise solver ends, and what it leaves in the model."""

import deepxde as dde
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import lagrange_ext
from lagrange_ext import PiecewiseLagrange, TimeLimitExceeded
from pinncat.shorthand import everywhere, laplacian
from problem_helpers import create_dirichlet, create_initial
from user_problems import Interval, Neumann, Rectangle, Time, d, dd

pytestmark = pytest.mark.usefixtures("float64")


def train_model(geometry, pde, conditions, **options):
    """The model, and the result of a run with no time limit."""
    model = dde.Model(dde.data.PDE(geometry, pde, conditions, 16, 2), PiecewiseLagrange())
    return model, lagrange_ext.train(model, time_limit=None, **options)


def train_boundary_layer(**options):
    rod = Interval(0, 1)
    return train_model(
        rod,
        lambda x, u: 1e-2 * dd(u, x) + d(u, x) - u**2,
        [create_dirichlet(rod, lambda x: x / 2)],
        **options,
    )


def test_one_seed_gives_one_result():
    runs = []
    for global_seed in (1, 2):
        with lagrange_ext.use_seed(global_seed):
            runs.append(train_boundary_layer(seed=5))
    (first_model, first), (second_model, second) = runs
    assert first.status == second.status == "converged"
    assert first.error_estimate == second.error_estimate
    for name, tensor in first_model.net.state_dict().items():
        assert_array_equal(tensor, second_model.net.state_dict()[name])


@pytest.mark.parametrize("memory_limit", [1e-6, 0.02])
def test_memory_limit_stalls_the_run(memory_limit):
    square, points = Rectangle([0, 0], [1, 1]), np.random.default_rng(0).random((50, 2))
    model, result = train_model(
        square,
        lambda x, u: laplacian(x, u) + torch.sin(20 * torch.pi * x).prod(1, keepdim=True),
        [create_dirichlet(square)],
        tol=1e-10,
        memory_limit=memory_limit,
    )
    assert result.status == "stalled"
    assert f"memory_limit, which is {memory_limit:g} GB" in result.message
    assert result.error_estimate is None or result.error_estimate > 1e-10
    assert np.isfinite(model.predict(points)).all()


def test_blow_up_stalls_at_the_singularity():
    time, t = Time(0, 2), np.array([[0.5], [0.9], [1.01]])
    model, result = train_model(
        time, lambda t, u: d(u, t) - u**2, [create_initial(time, lambda t: 1)]
    )
    assert result.status == "stalled"
    assert "blow-up" in result.message
    assert float(model.net.end) == pytest.approx(1, abs=1e-3)
    assert_allclose(model.predict(t)[:, 0], [2, 10, np.nan], rtol=1e-6)


@pytest.mark.parametrize(
    ("exception", "status"), [(KeyboardInterrupt, "interrupted"), (TimeLimitExceeded, "time-limit")]
)
def test_aborted_run_reports_its_end_and_predicts_nan_beyond(exception, status):
    def abort_after_three_steps(record, _):
        if record.step >= 3:
            raise exception

    time = Time(0, 1000)
    model, result = train_model(
        time,
        lambda t, u: d(u, t) - torch.cos(t) * u,
        [create_initial(time, lambda t: 1)],
        monitor=abort_after_three_steps,
        coords=["t"],
    )
    end = float(model.net.end)
    assert result.status == status
    assert 0 < end < 1000
    assert f"The solution ends at t = {end:g}, of 1000" in result.message
    t = np.linspace(0, end, 50)[:, None]
    assert_allclose(model.predict(t), np.exp(np.sin(t)), rtol=1e-5)
    assert np.isnan(model.predict(np.array([[1.001 * end], [1000]]))).all()


def test_equation_without_a_solution_stalls():
    rod = Interval(0, 1)
    _, result = train_model(rod, lambda x, u: dd(u, x) + 4 * torch.exp(u), [create_dirichlet(rod)])
    assert result.status == "stalled"
    assert "Newton's method found no solution" in result.message


@pytest.mark.parametrize("geometry", [Interval(0, 1), Rectangle([0, 0], [1, 1])])
def test_unbalanced_neumann_problem_stalls(geometry):
    def check_step_limit(record, _):
        assert record.step < 12, "The refinement does not stop."

    insulated = Neumann(geometry, lambda x: 0, everywhere)
    _, result = train_model(
        geometry, lambda x, u: laplacian(x, u) + 1, [insulated], monitor=check_step_limit
    )
    assert result.status == "stalled"
    assert "sources and fluxes balance" in result.message
