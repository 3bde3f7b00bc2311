"""The references of examples/hard_problems.py, against their equations and published values."""

import numpy as np
import pytest

import hard_problems
import lagrange_ext
import pinncat
from reference_helpers import assert_condition_holds, compute_relative_residuals

pytestmark = pytest.mark.usefixtures("float64")
each_problem = pytest.mark.parametrize(
    "create_problem", hard_problems.PROBLEMS, ids=lambda function: function.__name__
)
# Wide layers, which random points sample.
MILD_PARAMETERS = {
    hard_problems.prothero_robinson: {"stiffness": 0.1},
    hard_problems.convection_layer: {"epsilon": 0.1},
    hard_problems.reaction_layers: {"epsilon": 0.1},
    hard_problems.turning_point: {"epsilon": 0.1},
    hard_problems.corner_layer: {"epsilon": 0.1},
    hard_problems.peak: {"alpha": 10},
    hard_problems.boundary_layer: {"epsilon": 0.3},
    hard_problems.wave_front: {"alpha": 5},
}


@each_problem
def test_check_finds_no_fault(create_problem):
    assert pinncat.check(create_problem).fault is None


@each_problem
def test_reference_satisfies_the_equation_and_conditions(create_problem):
    for problem in (create_problem(), create_problem(**MILD_PARAMETERS.get(create_problem, {}))):
        with lagrange_ext.use_seed(0):
            points = problem.geometry.random_points(30)
            assert compute_relative_residuals(problem, points, problem.pde).max() < 1e-6
            for condition in problem.conditions.values():
                assert_condition_holds(problem, lagrange_ext.wrap_condition(condition), 1e-6)


@pytest.mark.parametrize(
    ("create_problem", "expected"),
    [  # The first outputs at the final time, from the IVP test set.
        (hard_problems.hires, [0.7371312573325668e-3, 0.1442485726316185e-3]),
        (hard_problems.oregonator, [1.000814870318523, 1228.178521549917, 132.0554942846706]),
        (hard_problems.pollution, [0.05646255480022769, 0.1342484130422339, 4.139734331099427e-9]),
        (hard_problems.akzo_nobel, [0.1150794920661702, 0.1203831471567715e-2]),
    ],
)
def test_final_state_matches_published_values(create_problem, expected):
    problem = create_problem()
    final_state = problem.evaluate_reference(np.array([[problem.geometry.t1]]))[0]
    np.testing.assert_allclose(final_state[: len(expected)], expected, rtol=1e-12)


def test_arenstorf_orbit_is_periodic():
    problem = hard_problems.arenstorf_orbit()
    initial_state, final_state = problem.evaluate_reference(np.array([[0], [problem.geometry.t1]]))
    np.testing.assert_allclose(final_state, initial_state, atol=1e-8)
