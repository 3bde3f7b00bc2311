lazy import torch
lazy from torch import Tensor

import pinncat
from pinncat.references.closed_form import evaluate_growing_exponential
from pinncat.shorthand import everywhere, over_time, spatial_laplacian
lazy from lagrange_ext.backend import dde

KINDS = ("pinnacle",)


def heat_5d() -> pinncat.Problem:
    """The heat equation in a ball of five dimensions.

    u_t = (Δu - |x|² g) / 5 in the unit ball for t in [0, 1], with g = exp(|x|² / 2 + t), u = g at
    t = 0, and ∂u/∂n = g on the sphere.

    Source: Hao and others, PINNacle, arXiv:2306.08827, case HNd.
    """
    geometry = over_time(dde.geometry.Hypersphere([0] * 5, 1), 1)

    def pde(x: Tensor, u: Tensor) -> Tensor:
        square = (x[:, :5] ** 2).sum(1, keepdim=True)
        sink = square * torch.exp(square / 2 + x[:, 5:])
        return dde.grad.jacobian(u, x, j=5) - (spatial_laplacian(x, u) - sink) / 5

    return pinncat.Problem(
        coords=("x1", "x2", "x3", "x4", "x5", "t"),
        outputs=("u",),
        geometry=geometry,
        pde=pde,
        conditions={
            "initial": dde.icbc.IC(geometry, evaluate_growing_exponential, everywhere),
            "flux": dde.icbc.NeumannBC(geometry, evaluate_growing_exponential, everywhere),
        },
        reference=evaluate_growing_exponential,
    )
