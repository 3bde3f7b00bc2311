"""Constructors for small test problems, and solver calls that do not depend on timing."""

import math

import deepxde as dde
import numpy as np

import pinncat
from lagrange_ext import TimeLimitExceeded
from pinncat.shorthand import at, everywhere, over_time
from pinncat.solver.runner import run_job
from pinncat.specification.job import create_job
from user_problems import Interval, build_problem, d, dd

COORDINATE_NAMES = {1: "x", 2: "x y", 3: "x y z"}


def create_problem(geometry, pde, create_conditions, reference=None, outputs="u", **fields):
    """A problem function. `create_conditions` maps the geometry to a list of conditions."""
    is_unsteady = isinstance(geometry, dde.geometry.GeometryXTime)
    coords = (
        f"{COORDINATE_NAMES[geometry.dim - 1]} t" if is_unsteady else COORDINATE_NAMES[geometry.dim]
    )

    def problem():
        conditions = {f"c{i}": condition for i, condition in enumerate(create_conditions(geometry))}
        return build_problem(coords, outputs, geometry, pde, conditions, reference, **fields)

    return problem


def create_dirichlet(geometry, function=lambda x: 0, where=everywhere, component=0):
    return dde.icbc.DirichletBC(geometry, function, where, component)


def create_initial(geometry, function, component=0):
    return dde.icbc.IC(geometry, function, everywhere, component)


def compute_heat_residual(x, u):
    return d(u, x, j=1) - dd(u, x)


def compute_sine(x):
    return np.sin(np.pi * x[:, :1])


def assert_solved(problem, tol=1e-6, **settings):
    result = pinncat.solve(problem, tol=tol, **settings)
    assert result.status == "converged", result.message
    assert result.errors["rel_l2"] < 2 * tol
    return result


def solve_with_step_limit(problem, step_limit, params=None, architecture="mlp", **settings):
    """Solve with no time limit, and end with the status "time-limit" at step `step_limit`.

    A step is one of Levenberg-Marquardt for mlp, and a solve or a time slab for piecewise.
    """

    def check_step_limit(record, _):
        if record.step >= step_limit:
            raise TimeLimitExceeded

    job = create_job(problem, params, time_limit=math.inf, architecture=architecture, **settings)
    return run_job(job, check_step_limit)


ROD, SLAB = Interval(0, 1), over_time(Interval(0, 1), 0.25)
SQUARE, DISK = dde.geometry.Rectangle([0, 0], [1, 1]), dde.geometry.Disk([0, 0], 1)
LEFT, RIGHT = at(0), at(1)
