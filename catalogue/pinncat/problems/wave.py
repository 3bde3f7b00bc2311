from typing import Annotated

import numpy as np
lazy from torch import Tensor

import pinncat
from pinncat.references.closed_form import evaluate_standing_wave
from pinncat.shorthand import initial_and_boundary, over_time
lazy from lagrange_ext.backend import dde

KINDS = ("benchmarks", "pinnacle")
Speed = Annotated[float, pinncat.Range(0.1, 5, "wave speed")]


def wave(c: Speed = 2.0) -> pinncat.Problem:
    """A string that is released from rest, with two harmonics.

    u_tt = c² u_xx on [0, 1]², with u = 0 at both ends, u(x, 0) = sin πx + sin(4πx) / 2 and
    u_t(x, 0) = 0.

    Source: Wang, Yu and Perdikaris, arXiv:2007.14527.
    """
    string = over_time(dde.geometry.Interval(0, 1), 1)

    def pde(x: Tensor, u: Tensor) -> Tensor:
        return dde.grad.hessian(u, x, i=1, j=1) - c**2 * dde.grad.hessian(u, x, i=0, j=0)

    def compute_velocity(x: Tensor, u: Tensor, _: np.ndarray) -> Tensor:
        return dde.grad.jacobian(u, x, j=1)

    return pinncat.Problem(
        coords=("x", "t"),
        outputs=("u",),
        geometry=string,
        pde=pde,
        conditions=initial_and_boundary(string, lambda x: evaluate_standing_wave(x, 0))
        | {"at rest": dde.icbc.OperatorBC(string, compute_velocity, lambda x, _: x[1] == 0)},
        reference=lambda points: evaluate_standing_wave(points, c),
    )
