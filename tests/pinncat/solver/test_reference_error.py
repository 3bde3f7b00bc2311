"""Scoring in one coordinate, against errors that are known in closed form."""

from types import SimpleNamespace

import numpy as np
import pytest

from pinncat import Reference, Unknown
from pinncat.solver.reference_error import Scorer, create_scoring_rule
from pinncat.solver.scoring_rule import MAX_CELL_COUNT, NODE_COUNT, create_adaptive_rule
from user_problems import Interval, build_problem

pytestmark = pytest.mark.usefixtures("float64")
WIDTH = 1e-8  # of a layer


def create_problem(reference, geometry=None, **fields):
    return build_problem("x", "u", geometry or Interval(0, 1), None, {}, reference, **fields)


def compute_error(problem, predict, free_outputs=(), is_eigenproblem=False):
    report = SimpleNamespace(free_outputs=free_outputs, is_eigenproblem=is_eigenproblem)
    return Scorer(problem).compute_errors(predict, report)["rel_l2"]


def evaluate_boundary_layer(x):
    return 1 + np.exp(-x / WIDTH)


@pytest.mark.parametrize("centre", [0.3137, 0.5])  # inside a cell, and between two cells
def test_error_in_a_thin_interior_layer_is_measured(centre):
    def evaluate_front(x):
        return np.tanh((x - centre) / WIDTH)

    error = compute_error(create_problem(evaluate_front), lambda x: evaluate_front(x - WIDTH / 100))
    assert error == pytest.approx(np.sqrt(4 / 3 * WIDTH) / 100, rel=1e-3)


def test_error_in_a_thin_boundary_layer_is_measured():
    error = compute_error(create_problem(evaluate_boundary_layer), np.ones_like)
    assert error == pytest.approx(np.sqrt(WIDTH / 2), rel=1e-6)


def test_free_constant_is_the_weighted_mean():
    free_outputs = [SimpleNamespace(index=0, is_free_in_time=False)]
    problem = create_problem(evaluate_boundary_layer)
    error = compute_error(problem, lambda x: np.full_like(x, 7), free_outputs)
    assert error == pytest.approx(np.sqrt(WIDTH / 2), rel=1e-6)


def test_projection_on_an_eigenspace_is_weighted():
    def evaluate_localized_mode(x):
        return np.sqrt(2 / WIDTH) * np.exp(-x / WIDTH)

    def evaluate_sine(x, wavenumber=1):
        return np.sqrt(2) * np.sin(wavenumber * np.pi * x)

    def predict(x):
        return 0.6 * evaluate_localized_mode(x) - 0.8 * evaluate_sine(x) + evaluate_sine(x, 2) / 100

    reference = Reference(evaluate_localized_mode, {"E": 1}, [Reference(evaluate_sine, {"E": 1})])
    problem = create_problem(reference, unknowns={"E": Unknown(1.0)})
    assert compute_error(problem, predict, is_eigenproblem=True) == pytest.approx(0.01, rel=1e-6)


def test_reference_is_evaluated_only_in_the_scored_region():
    def evaluate_reference(x):
        assert (x > 1 / 3).all()
        return x

    problem = create_problem(evaluate_reference, scored_region=lambda x: x > 1 / 3)
    assert compute_error(problem, lambda x: x + 1) == pytest.approx(np.sqrt(27 / 13), rel=1e-9)


def test_rule_excludes_the_gap_in_a_union_of_intervals():
    _, weights = create_scoring_rule(create_problem(np.exp, Interval(0, 1) | Interval(2, 3)))
    assert weights.sum() == pytest.approx(2, rel=1e-5)


def test_point_count_is_bounded_for_a_noisy_function():
    generator = np.random.default_rng(0)
    points, weights = create_adaptive_rule(lambda x: generator.random(x.shape), 0, 3)
    assert len(points) <= MAX_CELL_COUNT * NODE_COUNT
    assert weights.sum() == pytest.approx(3)
