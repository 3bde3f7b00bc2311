from typing import Annotated

import numpy as np
lazy import torch
lazy from torch import Tensor

import pinncat
from pinncat.references.fourier import solve_kdv
from pinncat.shorthand import everywhere, over_time
lazy from lagrange_ext.backend import dde

KINDS = ("benchmarks",)
Dispersion = Annotated[float, pinncat.Range(0.015, 0.2, "dispersion length")]


def kdv(delta: Dispersion = 0.022) -> pinncat.Problem:
    """A cosine wave that breaks up into solitons.

    u_t + u u_x + δ² u_xxx = 0 on [-1, 1] × [0, 1], periodic in x, with u(x, 0) = cos πx.

    Source: Zabusky and Kruskal, doi:10.1103/PhysRevLett.15.240, as in PirateNets,
    arXiv:2402.00326.
    Aid: for the architecture mlp, a hard constraint for the start.
    That takes minutes, on a larger network and a time limit of 900 s.
    """
    geometry = over_time(dde.geometry.Interval(-1, 1), 1)

    def pde(x: Tensor, u: Tensor) -> Tensor:
        u_x, u_t = dde.grad.jacobian(u, x, j=0), dde.grad.jacobian(u, x, j=1)
        return u_t + u * u_x + delta**2 * dde.grad.hessian(u_x, x)

    return pinncat.Problem(
        coords=("x", "t"),
        outputs=("u",),
        geometry=geometry,
        pde=pde,
        conditions={
            "initial": dde.icbc.IC(geometry, lambda x: np.cos(np.pi * x[:, :1]), everywhere)
        },
        periodic=("x",),
        reference=lambda points: solve_kdv(delta)(points),
        hard_constraint=lambda x, y: torch.cos(np.pi * x[:, :1]) + x[:, 1:] * y,
        settings={
            "mlp": {"activation": "sin", "depth": 6, "width": 14, "nodes": 5, "time_limit": 900},
            "piecewise": {"aids": False},
        },
    )
