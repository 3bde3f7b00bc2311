from typing import Annotated

import numpy as np
lazy import torch
lazy from torch import Tensor

import pinncat
from pinncat.references.cole_hopf import solve_burgers
from pinncat.shorthand import everywhere, lanets, over_time
lazy from lagrange_ext.backend import dde

KINDS = ("papers", "benchmarks", "pinnacle")
Viscosity = Annotated[float, pinncat.Range(1e-4, 1, "viscosity")]


def compute_burgers_residual(x: Tensor, u: Tensor, nu: float | Tensor) -> Tensor:
    """u_t + u u_x - ν u_xx, of shape (N, 1), at the points (x, t)."""
    u_x, u_t = dde.grad.jacobian(u, x, j=0), dde.grad.jacobian(u, x, j=1)
    return u_t + u * u_x - nu * dde.grad.hessian(u, x)


def burgers(nu: Viscosity = 0.01 / np.pi) -> pinncat.Problem:
    """A sine wave that steepens into a shock.

    u_t + u u_x = ν u_xx on [-1, 1] × [0, 1], with u(x, 0) = -sin πx and u(±1, t) = 0.

    Source: reconstructed from Li, Xu, Mei and Ying, doi:10.32604/cmes.2022.021277.
    Aid: a hard constraint for both conditions.
    """
    geometry = over_time(dde.geometry.Interval(-1, 1), 1)

    def hard_constraint(points: Tensor, y: Tensor) -> Tensor:
        x, t = points.split(1, dim=1)
        return (1 - x * x) * t * y - torch.sin(np.pi * x)

    return pinncat.Problem(
        coords=("x", "t"),
        outputs=("u",),
        geometry=geometry,
        pde=lambda x, u: compute_burgers_residual(x, u, nu),
        conditions={
            "initial": dde.icbc.IC(geometry, lambda x: -np.sin(np.pi * x[:, :1]), everywhere),
            "boundary": dde.icbc.DirichletBC(geometry, lambda x: 0, everywhere),
        },
        reference=lambda points: solve_burgers(points, nu),
        hard_constraint=hard_constraint,
        settings={"architecture": "mlp"},
        paper=lanets(7, 20, boundary_points=150, samples=100, points=5_000),
        snapshots={"t": (0.1, 0.25, 0.65, 1)},
    )
