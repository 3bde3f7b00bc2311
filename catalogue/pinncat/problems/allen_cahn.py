from typing import Annotated

import numpy as np
lazy import torch
lazy from torch import Tensor

import pinncat
from pinncat.references.fourier import solve_allen_cahn
from pinncat.shorthand import everywhere, over_time
lazy from lagrange_ext.backend import dde

KINDS = ("benchmarks",)
Diffusivity = Annotated[float, pinncat.Range(2e-5, 0.1, "diffusivity")]


def allen_cahn(d: Diffusivity = 1e-4) -> pinncat.Problem:
    """Two phases that separate, with thin walls between them.

    u_t = d u_xx + 5 u - 5 u³ on [-1, 1] × [0, 1], periodic in x, with u(x, 0) = x² cos πx.

    Source: Raissi, Perdikaris and Karniadakis, doi:10.1016/j.jcp.2018.10.045.
    Aids: the start has a kink at x = ±1. Its rounding by diffusion alone is a feature, and is
    part of a hard constraint for the start. Only the architecture mlp uses them.
    """
    geometry = over_time(dde.geometry.Interval(-1, 1), 1)

    def pde(x: Tensor, u: Tensor) -> Tensor:
        return dde.grad.jacobian(u, x, j=1) - d * dde.grad.hessian(u, x) - 5 * u * (1 - u * u)

    def compute_kink_correction(points: Tensor) -> Tensor:
        x, t = points.split(1, dim=1)
        width = 2 * torch.sqrt(d * t + 1e-30)
        distance = torch.cat([1 - x, 1 + x], 1) / width
        ierfc = torch.exp(-distance * distance) / np.pi**0.5 - distance * torch.erfc(distance)
        return 2 * width * ierfc.sum(1, keepdim=True)

    def hard_constraint(points: Tensor, y: Tensor) -> Tensor:
        x, t = points.split(1, dim=1)
        return x * x * torch.cos(np.pi * x) + compute_kink_correction(points) + t * y

    def compute_initial_values(x: np.ndarray) -> np.ndarray:
        return x[:, :1] ** 2 * np.cos(np.pi * x[:, :1])

    return pinncat.Problem(
        coords=("x", "t"),
        outputs=("u",),
        geometry=geometry,
        pde=pde,
        conditions={
            "initial": dde.icbc.IC(geometry, compute_initial_values, everywhere),
            "periodic": dde.icbc.PeriodicBC(geometry, 0, everywhere),
            "periodic slope": dde.icbc.PeriodicBC(geometry, 0, everywhere, derivative_order=1),
        },
        reference=lambda points: solve_allen_cahn(d)(points),
        hard_constraint=hard_constraint,
        features=compute_kink_correction,
        settings={"piecewise": {"aids": False}},
    )
