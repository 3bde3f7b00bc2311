from typing import Annotated

import numpy as np
lazy import torch
lazy from torch import Tensor

import pinncat
from pinncat.references.perforated_plate import solve_screened_poisson
from pinncat.shorthand import laplacian, subtract_disks
lazy from lagrange_ext.backend import dde

KINDS = ("pinnacle",)
Screening = Annotated[float, pinncat.Range(1, 16, "inverse of the screening length")]
HOLES = ((0.5, 0.5, 0.2), (0.4, -0.4, 0.4), (-0.2, -0.7, 0.1), (-0.6, 0.5, 0.3))


def screened_poisson(k: Screening = 8.0) -> pinncat.Problem:
    """A screened potential around four unequal electrodes.

    -Δu + k² u = 10 (17 + x² + y²) sin πx sin 4πy on [-1, 1]² without four disks, with u = 0.2 on
    the square and u = 1 on the circles.

    Source: Hao and others, PINNacle, arXiv:2306.08827, case Poisson2d-CG.
    """
    plate = subtract_disks(dde.geometry.Rectangle([-1, -1], [1, 1]), HOLES)

    def pde(points: Tensor, u: Tensor) -> Tensor:
        x, y = points.split(1, dim=1)
        source = 10 * (17 + x**2 + y**2) * torch.sin(np.pi * x) * torch.sin(4 * np.pi * y)
        return k**2 * u - laplacian(points, u) - source

    return pinncat.Problem(
        coords=("x", "y"),
        outputs=("u",),
        geometry=plate,
        pde=pde,
        conditions={
            "square": dde.icbc.DirichletBC(
                plate, lambda x: 0.2, lambda x, on: on and abs(x).max() > 0.95
            ),
            "circles": dde.icbc.DirichletBC(
                plate, lambda x: 1, lambda x, on: on and abs(x).max() < 0.95
            ),
        },
        reference=lambda points: solve_screened_poisson(k, HOLES)(points),
    )
