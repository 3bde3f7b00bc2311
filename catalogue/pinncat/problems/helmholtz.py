from typing import Annotated

import numpy as np
lazy import torch
lazy from torch import Tensor

import pinncat
from pinncat.references.closed_form import evaluate_sine_product
from pinncat.shorthand import everywhere, lanets, laplacian
lazy from lagrange_ext.backend import dde

KINDS = ("papers", "benchmarks")
Wavenumber = Annotated[float, pinncat.Range(0, 30, "wavenumber")]
Waves = Annotated[float, pinncat.Range(0.1, 12, "waves across the square")]


def helmholtz(k: Wavenumber = 1.0, a1: Waves = 1.0, a2: Waves = 4.0) -> pinncat.Problem:
    """A forced standing wave on a square.

    Δu + k² u = f on [-1, 1]², with f and the boundary values made from u = sin(a1 π x) sin(a2 π y).

    Source: reconstructed from Li, Xu, Mei and Ying, doi:10.32604/cmes.2022.021277.
    Aid: a hard constraint, which blends the values on the four edges.
    """
    square = dde.geometry.Rectangle([-1, -1], [1, 1])

    def compute_source(points: Tensor) -> Tensor:
        x, y = points.detach().split(1, dim=1)
        amplitude = k**2 - np.pi**2 * (a1**2 + a2**2)
        return amplitude * torch.sin(a1 * np.pi * x) * torch.sin(a2 * np.pi * y)

    def pde(x: Tensor, u: Tensor) -> Tensor:
        return laplacian(x, u) + k**2 * u - compute_source(x)

    def hard_constraint(points: Tensor, network_output: Tensor) -> Tensor:
        x, y = points.split(1, dim=1)
        right, top = np.sin(a1 * np.pi), np.sin(a2 * np.pi)
        lifting = right * x * torch.sin(a2 * np.pi * y) + top * y * torch.sin(a1 * np.pi * x)
        return lifting - right * top * x * y + (1 - x * x) * (1 - y * y) * network_output

    return pinncat.Problem(
        coords=("x", "y"),
        outputs=("u",),
        geometry=square,
        pde=pde,
        conditions={
            "edge": dde.icbc.DirichletBC(
                square, lambda x: evaluate_sine_product(x, a1, a2), everywhere
            )
        },
        reference=lambda points: evaluate_sine_product(points, a1, a2),
        hard_constraint=hard_constraint,
        settings={"architecture": "mlp"},
        paper=lanets(2, 40, boundary_points=400, samples=200, points=10_000),
        snapshots={"x": (-0.8, 0.1, 0.5)},
    )
