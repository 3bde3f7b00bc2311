from typing import Annotated

import numpy as np
lazy import torch
lazy from torch import Tensor

import pinncat
from pinncat.references.closed_form import evaluate_sine_product
from pinncat.references.reaction_diffusion import solve_forced_heat
from pinncat.shorthand import everywhere, over_time, spatial_laplacian
lazy from lagrange_ext.backend import dde

KINDS = ("pinnacle",)
Duration = Annotated[float, pinncat.Range(0.1, 100, "final time")]


def heat_long(duration: Duration = 1.0) -> pinncat.Problem:
    """A nonlinear heat source that reverses twice in each period of 8.

    u_t = Δu / 1000 + 5 sin(u²) (1 + 2 sin(πt/4)) sin 4πx sin 2πy on [0, 1]² × [0, duration], with
    u = 0 on the walls and u = sin 4πx sin 3πy at t = 0.

    Source: Hao and others, PINNacle, arXiv:2306.08827, case Heat2d-LT, whose duration is 100.
    """
    geometry = over_time(dde.geometry.Rectangle([0, 0], [1, 1]), duration)

    def pde(points: Tensor, u: Tensor) -> Tensor:
        x, y, t = (np.pi * points).split(1, dim=1)
        amplitude = 5 * (1 + 2 * torch.sin(t / 4)) * torch.sin(4 * x) * torch.sin(2 * y)
        diffusion = spatial_laplacian(points, u) / 1000
        return dde.grad.jacobian(u, points, j=2) - diffusion - amplitude * torch.sin(u**2)

    return pinncat.Problem(
        coords=("x", "y", "t"),
        outputs=("u",),
        geometry=geometry,
        pde=pde,
        conditions={
            "initial": dde.icbc.IC(
                geometry, lambda x: evaluate_sine_product(x[:, :2], 4, 3), everywhere
            ),
            "walls": dde.icbc.DirichletBC(geometry, lambda x: 0, everywhere),
        },
        reference=lambda points: solve_forced_heat(duration)(points),
        settings={"tol": 1e-2},
    )
