"""Which architecture a call and a problem select, and which settings then apply."""

from dataclasses import replace

import deepxde as dde
import numpy as np
import pytest

import pinncat
from lagrange_ext import Observations
from pinncat.shorthand import laplacian
from pinncat.solver.preparation import prepare_run
from pinncat.specification.auto import Outcome, is_fallback_better
from pinncat.specification.job import create_job
from pinncat.specification.loader import list_entry_names, load_entry
from problem_helpers import ROD, SLAB, SQUARE, create_dirichlet, create_problem

pytestmark = pytest.mark.usefixtures("float64")

MLP_ONLY, PIECEWISE_ONLY = ("mlp",), ("piecewise",)
MLP_FIRST, PIECEWISE_FIRST = ("mlp", "piecewise"), ("piecewise", "mlp")
CUBE = dde.geometry.Cuboid([0, 0, 0], [1, 1, 1])
NETWORK_ARGUMENTS = [
    {"depth": 2},
    {"width": 9},
    {"nodes": 0},
    {"points": 50},
    {"activation": "tanh"},
    {"optimizer": "adam"},
]


def create_laplace_problem(geometry=ROD, conditions=(), **fields):
    return create_problem(
        geometry, laplacian, lambda g: [create_dirichlet(g), *conditions], **fields
    )


def resolve_architectures(problem, **arguments):
    job = create_job(problem, **arguments)
    return job.resolve_architectures(job.build())


def prepare(problem, **arguments):
    job = create_job(problem, **arguments)
    return prepare_run(job, job.build())


@pytest.mark.parametrize(
    ("geometry", "conditions", "expected"),
    [
        (ROD, [], PIECEWISE_FIRST),
        (SQUARE, [], PIECEWISE_FIRST),
        (SLAB, [], PIECEWISE_FIRST),
        (CUBE, [], MLP_FIRST),
        (ROD, [dde.icbc.PointSetBC([[0.5]], 0)], PIECEWISE_FIRST),
        (SQUARE, [dde.icbc.PointSetBC([[0.5, 0.5]], 0)], MLP_FIRST),
        (SQUARE, [Observations([[0.5, 0.5]], [0])], PIECEWISE_FIRST),
        (dde.geometry.PointCloud(np.eye(2), np.tri(2)), [], MLP_ONLY),
    ],
)
def test_auto_selects_by_geometry_and_conditions(geometry, conditions, expected):
    assert resolve_architectures(create_laplace_problem(geometry, conditions)) == expected


def test_piecewise_rejects_five_coordinates():
    assert resolve_architectures("poisson-5d") == MLP_ONLY
    with pytest.raises(pinncat.InputError, match="at most 3 coordinates"):
        pinncat.solve("poisson-5d", architecture="piecewise")


@pytest.mark.parametrize("settings", NETWORK_ARGUMENTS, ids=str)
def test_a_network_setting_implies_mlp_and_conflicts_with_piecewise(settings):
    plain, configured = create_laplace_problem(), create_laplace_problem(settings=settings)
    assert resolve_architectures(plain, **settings) == MLP_ONLY
    assert resolve_architectures(configured, architecture="auto") == MLP_ONLY
    for problem, arguments in ((plain, settings), (configured, {})):
        with pytest.raises(pinncat.InputError, match=f"{next(iter(settings))}.*piecewise"):
            pinncat.solve(problem, architecture="piecewise", **arguments)


def test_the_caller_overrides_the_architecture_of_the_problem():
    problem = create_laplace_problem(settings={"architecture": "piecewise"})
    assert resolve_architectures(problem, optimizer="lm") == PIECEWISE_ONLY
    assert resolve_architectures(problem, width=9) == MLP_ONLY
    assert resolve_architectures("burgers", architecture="auto") == PIECEWISE_FIRST
    assert resolve_architectures("burgers", architecture="auto", preset="paper") == MLP_ONLY


def test_nested_settings_apply_to_their_architecture_only():
    problem = create_laplace_problem(settings={"tol": 0.1, "mlp": {"tol": 0.2, "width": 9}})
    assert resolve_architectures(problem) == PIECEWISE_FIRST
    piecewise = prepare(problem).settings.get_active_values()
    assert (piecewise["tol"], piecewise["memory_limit"], "width" in piecewise) == (0.1, 4, False)
    mlp = prepare(problem, architecture="mlp").settings.get_active_values()
    assert (mlp["tol"], mlp["width"], "memory_limit" in mlp) == (0.2, 9, False)
    assert prepare(problem, architecture="mlp", tol=0.3).settings.tol == 0.3


@pytest.mark.parametrize(
    ("settings", "pattern"),
    [
        ({"mlp": 3}, "must be a dict"),
        ({"mlp": {"widht": 3}}, "Did you mean width"),
        ({"piecewise": {"width": 3}}, "cannot hold width"),
        ({"mlp": {"architecture": "mlp"}}, "cannot hold architecture"),
    ],
)
def test_invalid_nested_settings_are_rejected(settings, pattern):
    with pytest.raises(pinncat.InputError, match=pattern):
        pinncat.solve(create_laplace_problem(settings=settings))


def test_piecewise_uses_every_aid_but_features():
    def problem():
        aids = {"features": lambda x: 1 / 0, "guess": lambda x: x}
        return replace(create_laplace_problem()(), hard_constraint=lambda x, y: x * y, **aids)

    assert prepare(problem).layout.aids == ["hard_constraint", "guess"]
    assert prepare("kdv").layout.aids == prepare("allen-cahn").layout.aids == []


def test_only_the_entries_of_the_papers_default_to_mlp():
    for name in set(list_entry_names()) - {"heat-5d", "poisson-5d"}:  # too many coordinates
        is_from_paper = "papers" in load_entry(name).kinds
        assert (resolve_architectures(name) == MLP_ONLY) == is_from_paper, name


@pytest.mark.parametrize(
    ("first", "fallback", "expected"),
    [
        (("misfit", 1e-9, 1e-6), ("converged", 1e-7, 1e-6), True),
        (("misfit", 1e-9, 1e-6, 9.0), ("misfit", 1e-7, 1e-6, 5.0), True),
        (("misfit", 1e-7, 1e-6, 5.0), ("misfit", 1e-9, 1e-6, 9.0), False),
        (("stalled", 1e-5, 1e-6), ("converged", 1e-3, 1e-2), False),
        (("stalled", 1e-2, 1e-6), ("converged", 1e-3, 1e-2), True),
        (("stalled", 1e-3, 1e-6), ("time-limit", 1e-4, 1e-6), True),
        (("stalled", 1e-3, 1e-6), ("stalled", 5e-4, 1e-6), False),
        (("stalled", 1e-3, 1e-6), ("trivial", None, 1e-6), False),
        (("stalled", None, 1e-6), ("time-limit", 1e-3, 1e-6), True),
        (("undetermined", None, 1e-6), ("time-limit", 1e-3, 1e-6), False),
    ],
)
def test_a_fallback_must_converge_or_be_clearly_more_accurate(first, fallback, expected):
    assert is_fallback_better(Outcome(*first), Outcome(*fallback)) == expected
