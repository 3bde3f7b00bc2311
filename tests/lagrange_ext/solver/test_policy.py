"""Each decision of the solver, from a state alone."""

import math
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lagrange_ext.solver.options import SolverOptions
from lagrange_ext.solver.policy import Action, Restart, choose_action
from lagrange_ext.solver.state import Attempt, BestSummary, LevelSummary, SolverState, Stage

OPTIONS = SolverOptions()
LEVEL = LevelSummary(
    base_error=1e-2,
    previous_error=1e-2,
    residual_norm=1e-3,
    data_norm=0.0,
    residual_ratio=0.1,
    min_certifiable_tol=1e-9,
    rounding_error=0.0,
    basis_size=500,
    is_enriched=False,
    is_underdetermined=False,
    is_stable=True,
)
FAR = {"base_error": 0.5, "previous_error": 0.5, "residual_ratio": 3.0}
CONVERGED = BestSummary(1e-7, is_converged=True)
MISFIT = BestSummary(1e-7, is_converged=True, has_misfit=True, has_clear_misfit=True)


def create_state(level=None, attempt=None, **fields):
    """By default, after a first outer iteration with a moderate error and no flop budget."""
    state = SolverState(
        1e-6,
        Stage.DEEP,
        Attempt(12, **attempt or {}),
        levels=(replace(LEVEL, **level or {}),),
        best=BestSummary(1e-2),
        variable_history=((),),
    )
    return replace(state, **fields)


def decide(*args, **fields):
    return choose_action(create_state(*args, **fields), OPTIONS)


def repeat_iteration(state, limit=20):
    """The decisions while every outer iteration measures the same, up to a restart or a stop."""
    decisions = []
    while len(decisions) < limit:
        decisions.append(choose_action(state, OPTIONS))
        if decisions[-1].action in (Action.RESTART, Action.STOP):
            break
        state = decisions[-1].state
    return decisions


def test_a_converged_run_stops():
    assert decide(best=CONVERGED, flop_budget=math.inf).status == "converged"


def test_a_missing_condition_stops_after_one_level():
    assert decide(stage=Stage.DIAGNOSTIC, best=CONVERGED).status == "undetermined"


@pytest.mark.parametrize(
    ("step_count", "error", "expected"),
    [(150, 0.5, "stalled"), (149, 0.5, None), (150, 0.05, None)],
)
def test_the_step_limit_stops_only_a_run_far_from_a_solution(step_count, error, expected):
    state = create_state(step_count=step_count, best=BestSummary(error))
    assert choose_action(state, SolverOptions(step_limit=150)).status == expected


@pytest.mark.parametrize(
    ("step_count", "exponent", "expected"),
    [(30, 0, None), (75, 0.4, "stalled"), (75, 0.6, None), (300, 0.9, "stalled")],
)
def test_a_paced_run_stops_once_it_falls_behind(step_count, exponent, expected):
    state = create_state(step_count=step_count, best=BestSummary(create_state().tol ** exponent))
    assert choose_action(state, SolverOptions(paced_steps=150)).status == expected


def test_progress_continues_with_more_steps_up_to_a_limit():
    decision = decide()
    assert decision.action is Action.CONTINUE
    assert decision.state.attempt.steps == pytest.approx(19.2)
    assert (
        choose_action(replace(create_state(), attempt=Attempt(399)), OPTIONS).state.attempt.steps
        == 400
    )


def test_refinement_needs_a_budget_or_an_error_that_may_meet_tol():
    assert decide(flop_budget=3.8e9).action is Action.CONTINUE
    assert decide(flop_budget=3.9e9).basis_size == 800
    assert decide({"previous_error": 1e-5}).action is Action.REFINE
    assert decide({"previous_error": 1e-5, "min_certifiable_tol": 1e-5}).action is Action.CONTINUE


@pytest.mark.parametrize(
    "level",
    [
        {"residual_ratio": 2.0},
        {"residual_ratio": math.nan},
        {"residual_ratio": 0.4, "previous_error": 0.5},
        {"is_underdetermined": True},
        {"basis_size": 6000},
    ],
)
def test_no_budget_makes_a_useless_refinement(level):
    assert decide(level, flop_budget=math.inf).action is not Action.REFINE


def test_a_level_that_only_confirms_grows_less():
    level = {"previous_error": 1e-5, "residual_ratio": 0.04}
    assert decide(level).basis_size == 800
    assert decide(level | {"is_enriched": True}).basis_size == int(500 * 1.6**0.5)


def test_an_unconfirmed_amplification_gets_at_most_three_levels():
    state = create_state({"previous_error": 1e-7, "residual_ratio": 1.0, "is_stable": False})
    actions = [
        choose_action(replace(state, levels=state.levels * n), OPTIONS).action for n in (2, 3)
    ]
    assert actions == [Action.REFINE, Action.CONTINUE]


def test_a_plain_network_is_refined_only_to_confirm_its_own_error():
    fields = {"keeps_correction": False, "flop_budget": math.inf}
    assert decide(**fields).action is Action.CONTINUE
    assert decide({"base_error": 2e-6}, **fields).action is Action.CONTINUE
    assert decide({"base_error": 2e-6, "residual_ratio": 0.8}, **fields).action is Action.REFINE


def test_a_stall_widens_unless_the_residual_is_at_the_rounding_floor():
    assert decide({}, {"residual_norm": 2e-3}, can_widen=True).action is Action.WIDEN
    assert decide({}, {"residual_norm": 3e-3}, can_widen=True).action is Action.CONTINUE
    floor = {"residual_norm": 1e-9}
    assert decide(floor, floor, can_widen=True).action is Action.CONTINUE


def test_three_stalls_in_a_row_stop_the_run():
    decisions = repeat_iteration(create_state())
    assert (len(decisions), decisions[-1].status) == (4, "stalled")
    improved = decide({}, {"residual_norm": 1e-3, "error": 1.0, "stall_count": 2})
    assert (improved.action, improved.state.attempt.stall_count) == (Action.CONTINUE, 0)


@pytest.mark.parametrize(
    ("level", "status"),
    [({"is_underdetermined": True}, "undetermined"), ({"rounding_error": 1e-2}, "precision")],
)
def test_a_limit_must_show_twice(level, status):
    assert [d.status for d in repeat_iteration(create_state(level))] == [None, status]


@pytest.mark.parametrize(
    ("error", "restart_count", "expected_count"), [(0.5, 0, 6), (5.0, 0, 3), (5.0, 2, 5)]
)
def test_a_run_far_from_a_solution_restarts(error, restart_count, expected_count):
    state = create_state(FAR | {"previous_error": error}, {"restart_count": restart_count})
    *_, last = decisions = repeat_iteration(state)
    assert (len(decisions), last.restart) == (expected_count, Restart.RECOVERY)
    attempt = last.state.attempt
    assert (attempt.steps, attempt.restart_count) == (12, restart_count + 1)


def test_a_falling_residual_delays_a_restart_except_in_time():
    attempt = {"unconverged_count": 9}
    assert decide(FAR, attempt).action is Action.CONTINUE
    assert decide(FAR, attempt, is_initial_value_problem=True).restart is Restart.RECOVERY
    assert decide(FAR | {"residual_norm": 1e-8}, attempt).restart is Restart.RECOVERY


def test_an_inadmissible_iterate_restarts_at_once():
    assert decide(is_admissible=False).restart is Restart.RECOVERY


def test_observations_lose_weight_with_the_residual_and_after_a_stall():
    level = {"residual_norm": 1e-6, "data_norm": 1e-1}
    assert decide(level).state.attempt.observation_weight == pytest.approx(1e-3)
    stalled = decide(level, {"residual_norm": 1e-6, "observation_weight": 1e-3})
    assert stalled.state.attempt.observation_weight == pytest.approx(2.5e-4)
    assert decide(level | FAR).state.attempt.observation_weight == 1


def test_a_misfit_tries_other_starts_then_the_closest_and_then_stops():
    state, outcomes = create_state(best=MISFIT, remaining_rejections=3), []
    for _ in range(4):
        decision = choose_action(state, OPTIONS)
        state = decision.state
        outcomes.append(decision.restart or decision.status)
    assert outcomes == [Restart.NEXT_START, Restart.NEXT_START, Restart.CLOSEST_START, "misfit"]


def test_a_clear_misfit_is_not_refined_while_other_starts_remain():
    fields = {"best": replace(MISFIT, is_converged=False), "flop_budget": math.inf}
    assert decide(remaining_rejections=2, **fields).restart is Restart.NEXT_START
    assert decide(**fields).action is Action.REFINE


def test_the_shallow_network_gets_a_second_iteration_only_if_it_is_close():
    close = {"base_error": 1e-3}
    assert decide(close, stage=Stage.SHALLOW).state.attempt.steps == 24
    for decision in (
        decide(stage=Stage.SHALLOW, flop_budget=1e6),
        decide(close, stage=Stage.SHALLOW, variable_history=((), ())),
        decide(close, stage=Stage.SHALLOW, best=MISFIT),
    ):
        assert decision.restart is Restart.DEEP_NETWORK
        assert (decision.state.stage, decision.state.flop_budget) == (Stage.DEEP, 0)


MAGNITUDES = st.floats(0, 1e3) | st.sampled_from([math.inf, math.nan])


@given(MAGNITUDES, MAGNITUDES, MAGNITUDES, st.sampled_from(Stage), st.floats(0, 100))
def test_any_measurement_gives_a_decision_that_ignores_the_clock(
    error, norm, ratio, stage, seconds
):
    level = {"previous_error": error, "residual_norm": norm, "residual_ratio": ratio}
    first, second = (decide(level, stage=stage, reserved_seconds=s) for s in (0, seconds))
    assert (first.action, first.reason) == (second.action, second.reason)
    assert (first.status is not None) == (first.action is Action.STOP)
    assert (first.restart is not None) == (first.action is Action.RESTART)
    assert (first.basis_size > LEVEL.basis_size) == (first.action is Action.REFINE)
