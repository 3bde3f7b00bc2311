from typing import Annotated

import numpy as np
lazy import torch
lazy from torch import Tensor

import pinncat
from pinncat.references.closed_form import evaluate_decaying_sine
from pinncat.shorthand import initial_and_boundary, lanets, over_time
lazy from lagrange_ext.backend import dde

KINDS = ("papers",)
Rate = Annotated[float, pinncat.Range(0, 20, "decay rate")]


def carburizing_variable(d: Rate = 0.5) -> pinncat.Problem:
    """Diffusion whose rate depends on the concentration.

    u_t = (cos(u) u_x)_x + s on [-π, π] × [0, 1], with the source s and the initial and boundary
    values made from u = exp(-d t) sin x.

    Source: reconstructed from Li, Xu, Mei and Ying, doi:10.32604/cmes.2022.021277. The solution
    is our guess at theirs.
    """
    geometry = over_time(dde.geometry.Interval(-np.pi, np.pi), 1)

    def compute_source(points: Tensor) -> Tensor:
        x, t = points.detach().split(1, dim=1)
        v, v_x = torch.exp(-d * t) * torch.sin(x), torch.exp(-d * t) * torch.cos(x)
        return -d * v + torch.sin(v) * v_x**2 + torch.cos(v) * v

    def pde(x: Tensor, u: Tensor) -> Tensor:
        flux = torch.cos(u) * dde.grad.jacobian(u, x, j=0)
        return dde.grad.jacobian(u, x, j=1) - dde.grad.jacobian(flux, x, j=0) - compute_source(x)

    return pinncat.Problem(
        coords=("x", "t"),
        outputs=("u",),
        geometry=geometry,
        pde=pde,
        conditions=initial_and_boundary(geometry, lambda x: evaluate_decaying_sine(x, d)),
        reference=lambda points: evaluate_decaying_sine(points, d),
        settings={"architecture": "mlp"},
        paper=lanets(6, 20, boundary_points=150, samples=300, points=2_500),
        snapshots={"t": (0.1, 0.5, 1)},
    )
