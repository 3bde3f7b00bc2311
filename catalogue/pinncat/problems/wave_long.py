from typing import Annotated

import numpy as np
lazy import torch
lazy from torch import Tensor

import pinncat
from pinncat.references.closed_form import evaluate_forced_membrane
from pinncat.shorthand import initial_and_boundary, over_time
lazy from lagrange_ext.backend import dde

KINDS = ("pinnacle",)
Duration = Annotated[float, pinncat.Range(0.1, 1000, "final time")]


def wave_long(duration: Duration = 100.0) -> pinncat.Problem:
    """An anisotropic membrane that is driven for fifty periods.

    u_tt = u_xx + 2 u_yy - 2π² U on [0, 1]² × [0, duration], with u_t = 0 at t = 0, and the initial
    and boundary values of U = (sin πx sinh πy + sinh 3πx sin 2πy) cos πt.

    Source: Hao and others, PINNacle, arXiv:2306.08827, case Wave2d-MS. The source term and the
    initial velocity are added, without which U is not the solution.
    """
    geometry = over_time(dde.geometry.Rectangle([0, 0], [1, 1]), duration)

    def pde(points: Tensor, u: Tensor) -> Tensor:
        x, y, t = (np.pi * points).split(1, dim=1)
        shape = torch.sin(x) * torch.sinh(y) + torch.sinh(3 * x) * torch.sin(2 * y)
        u_xx, u_yy, u_tt = (dde.grad.hessian(u, points, i=i, j=i) for i in range(3))
        return u_tt - u_xx - 2 * u_yy + 2 * np.pi**2 * shape * torch.cos(t)

    def compute_velocity(x: Tensor, u: Tensor, _: np.ndarray) -> Tensor:
        return dde.grad.jacobian(u, x, j=2)

    return pinncat.Problem(
        coords=("x", "y", "t"),
        outputs=("u",),
        geometry=geometry,
        pde=pde,
        conditions=initial_and_boundary(geometry, evaluate_forced_membrane)
        | {"at rest": dde.icbc.OperatorBC(geometry, compute_velocity, lambda x, _: x[2] == 0)},
        reference=evaluate_forced_membrane,
    )
