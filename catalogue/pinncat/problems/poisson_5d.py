import numpy as np
lazy import torch
lazy from torch import Tensor

import pinncat
from pinncat.references.closed_form import evaluate_sine_sum
from pinncat.shorthand import everywhere, laplacian
lazy from lagrange_ext.backend import dde

KINDS = ("benchmarks", "pinnacle")


def poisson_5d() -> pinncat.Problem:
    """Poisson's equation in five dimensions, where a mesh is costly.

    -Δu = π² u₀ / 4 on [0, 1]⁵, with u = u₀ = Σ sin(π xᵢ / 2) on the boundary.

    Source: Hao and others, PINNacle, arXiv:2306.08827.
    """
    cube = dde.geometry.Hypercube([0] * 5, [1] * 5)

    def pde(x: Tensor, u: Tensor) -> Tensor:
        return laplacian(x, u) + np.pi**2 / 4 * torch.sin(np.pi / 2 * x).sum(1, keepdim=True)

    return pinncat.Problem(
        coords=("x1", "x2", "x3", "x4", "x5"),
        outputs=("u",),
        geometry=cube,
        pde=pde,
        conditions={"boundary": dde.icbc.DirichletBC(cube, evaluate_sine_sum, everywhere)},
        reference=evaluate_sine_sum,
    )
