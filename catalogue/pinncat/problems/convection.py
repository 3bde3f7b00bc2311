from typing import Annotated

import numpy as np
lazy from torch import Tensor

import pinncat
from pinncat.references.closed_form import evaluate_advected_sine
from pinncat.shorthand import everywhere, over_time
lazy from lagrange_ext.backend import dde

KINDS = ("benchmarks",)
Speed = Annotated[float, pinncat.Range(0, 100, "speed")]


def convection(beta: Speed = 40.0) -> pinncat.Problem:
    """A sine carried fast around a ring, on which plain networks fail.

    u_t + β u_x = 0 on [0, 2π] × [0, 1], periodic in x, with u(x, 0) = sin x.

    Source: Krishnapriyan, Gholami, Zhe, Kirby and Mahoney, arXiv:2109.01050.
    """
    geometry = over_time(dde.geometry.Interval(0, 2 * np.pi), 1)

    def pde(x: Tensor, u: Tensor) -> Tensor:
        return dde.grad.jacobian(u, x, j=1) + beta * dde.grad.jacobian(u, x, j=0)

    return pinncat.Problem(
        coords=("x", "t"),
        outputs=("u",),
        geometry=geometry,
        pde=pde,
        conditions={"initial": dde.icbc.IC(geometry, lambda x: np.sin(x[:, :1]), everywhere)},
        periodic=("x",),
        reference=lambda points: evaluate_advected_sine(points, beta),
        settings={"mlp": {"activation": "sin"}},
    )
