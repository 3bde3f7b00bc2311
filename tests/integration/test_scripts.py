"""Whole DeepXDE scripts: the lines after training, and the problems that need a teacher."""

import math
from pathlib import Path

import deepxde as dde
import matplotlib.pyplot as plt
import numpy as np
import pytest

import deepxde_scripts as scripts
import lagrange_ext as ext
from lagrange_ext.runtime import timer

NETWORKS = {
    "FNN": lambda: dde.nn.FNN([1, 20, 20, 1], "tanh", "Glorot uniform"),
    "Network": lambda: ext.Network([1, 8, 8, 1]),
    "PiecewiseLagrange": lambda: ext.PiecewiseLagrange(1),
}


def create_decay_fit(create_network):
    """Returns the model and its rate, which is 2."""
    rate, span = dde.Variable(1.0), dde.geometry.TimeDomain(0, 1)
    times = np.linspace(0.1, 0.9, 9)[:, None]
    conditions = [
        dde.icbc.IC(span, lambda t: 1, scripts.on_boundary),
        dde.icbc.PointSetBC(times, np.exp(-2 * times)),
    ]
    data = dde.data.PDE(
        span,
        lambda t, y: dde.grad.jacobian(y, t) + rate * y,
        conditions,
        20,
        2,
        solution=lambda t: np.exp(-2 * t),
        num_test=30,
    )
    return dde.Model(data, create_network()), rate


@pytest.mark.filterwarnings("ignore:.*non-interactive")
@pytest.mark.parametrize("name", NETWORKS)
def test_the_lines_after_training_work(name, float64):
    model, rate = create_decay_fit(NETWORKS[name])
    model.compile("adam", 1e-3, metrics=["l2 relative error"], external_trainable_variables=rate)
    callbacks = [
        dde.callbacks.VariableValue(rate, period=1000, filename="rate.dat", precision=4),
        dde.callbacks.ModelCheckpoint("model", save_better_only=True, period=1000),
        dde.callbacks.EarlyStopping(patience=20),
    ]
    losshistory, train_state = ext.train(model, rate, tol=1e-5, callbacks=callbacks)
    assert (losshistory, train_state) == (model.losshistory, model.train_state)
    assert losshistory.steps == sorted(set(losshistory.steps))
    assert train_state.best_step == losshistory.steps[-1]
    assert train_state.best_metrics[0] < 2e-5
    np.testing.assert_allclose(train_state.best_y, model.predict(train_state.X_test))
    lines = Path("rate.dat").read_text().splitlines()
    assert (lines[0], lines[-1]) == ("0 [1.0000e+00]", f"{train_state.step} [2.0000e+00]")

    plt.switch_backend("agg")
    dde.saveplot(losshistory, train_state, issave=True, isplot=True)
    plt.close("all")
    assert np.loadtxt("loss.dat").shape == (len(losshistory.steps), 1 + 3 + 3 + 1)
    other, other_rate = create_decay_fit(NETWORKS[name])
    other.compile("adam", 1e-3, external_trainable_variables=other_rate)
    other.restore(f"model-{train_state.best_step}.pt")
    np.testing.assert_allclose(other.predict(train_state.X_test), train_state.best_y)

    recorded = train_state.loss_train, train_state.loss_test
    model._test(verbose=0)
    np.testing.assert_allclose(
        recorded, (train_state.loss_train, train_state.loss_test), 1e-4, 1e-25
    )


def test_early_stopping_ends_the_training_and_a_later_call_goes_on():
    with ext.use_seed(0):
        model = scripts.poisson().model
    outcome = ext.train(model, callbacks=[dde.callbacks.EarlyStopping(1e9, patience=3)])
    assert (outcome.status, outcome.history[-1].step) == ("interrupted", 4)
    with pytest.warns(UserWarning, match="A callback has stopped"):
        _, train_state = outcome
    step = train_state.step
    assert ext.train(model, tol=1e-3).status == "converged"
    assert model.losshistory.steps == sorted(model.losshistory.steps)
    assert model.train_state.best_step > step


def test_regularization_is_reported_and_callbacks_are_checked():
    model, rate = create_decay_fit(
        lambda: dde.nn.FNN([1, 9, 1], "tanh", "Glorot normal", ["l2", 1])
    )
    with pytest.raises(ext.ProblemError, match="callbacks must be a list"):
        ext.train(model, rate, callbacks=[print])
    with pytest.warns(UserWarning, match="regularization is ignored"):
        assert "regularization is ignored" in ext.train(model, rate, tol=1e-2).notes[-1]


@pytest.mark.parametrize("create_script", [scripts.predator_prey, scripts.reaction_fit])
def test_a_network_is_fitted_to_a_piecewise_solution(create_script):
    with ext.use_seed(0):
        script = create_script()
    outcome = ext.train(script.model, script.variables, tol=1e-3, time_limit=None)
    assert outcome.status == "converged"
    assert "piecewise solution" in outcome.notes[-1]
    assert outcome.error_estimate / 2 < script.measure_error() < 2 * outcome.error_estimate


@pytest.mark.parametrize("name", ["Network", "PiecewiseLagrange"])
def test_no_evaluation_begins_after_the_grace_period(name, float64, monkeypatch):
    """The clock jumps past it at the first record, so the run ends without an estimate."""
    model, rate = create_decay_fit(NETWORKS[name])
    records = []
    monkeypatch.setattr(timer.Timer, "seconds", property(lambda _: 1e3 * len(records)))
    outcome = ext.train(model, rate, time_limit=10, monitor=lambda r, _: records.append(r))
    assert (outcome.status, outcome.error_estimate, len(records)) == ("time-limit", None, 1)
    assert math.isfinite(model.predict([[0.5]]).item())
