from typing import Annotated

import numpy as np
lazy import torch
lazy from torch import Tensor

import pinncat
from pinncat.references.closed_form import evaluate_carbon_profile
from pinncat.shorthand import at, everywhere, lanets, over_time
lazy from lagrange_ext.backend import dde

KINDS = ("papers",)
Temperature = Annotated[float, pinncat.Range(800, 1700, "kelvin")]
DEPTH, DURATION = 2.5, 36_000  # mm, s


def carburizing_constant(temperature: Temperature = 1123.0) -> pinncat.Problem:
    """Carbon diffusing into steel for ten hours.

    u_t = D u_xx on [0, 2.5] mm × [0, 36000] s, with D = 16.2 exp(-137800 / 8.314 T) mm²/s,
    u(x, 0) = 0.2, u(0, t) = 1.2, and at x = 2.5 the value for an endless bar.

    Source: reconstructed from Li, Xu, Mei and Ying, doi:10.32604/cmes.2022.021277.
    Aid: the feature x / (x + 4 √(D t)), which carries the jump at x = t = 0.
    Errors are taken from t = 360 s on, away from that jump.
    """
    diffusivity = 16.2 * np.exp(-137_800 / (8.314 * temperature))
    bar = over_time(dde.geometry.Interval(0, DEPTH), DURATION)

    def pde(x: Tensor, u: Tensor) -> Tensor:
        return DURATION * (dde.grad.jacobian(u, x, j=1) - diffusivity * dde.grad.hessian(u, x))

    def features(points: Tensor) -> Tensor:
        x, t = points.split(1, dim=1)
        return x / (x + 4 * torch.sqrt(diffusivity * t) + 1e-100)

    return pinncat.Problem(
        coords=("x", "t"),
        outputs=("u",),
        geometry=bar,
        pde=pde,
        conditions={
            "initial": dde.icbc.IC(bar, lambda x: 0.2, everywhere),
            "surface": dde.icbc.DirichletBC(bar, lambda x: 1.2, at(0)),
            "core": dde.icbc.DirichletBC(
                bar, lambda x: evaluate_carbon_profile(x, diffusivity), at(DEPTH)
            ),
        },
        reference=lambda points: evaluate_carbon_profile(points, diffusivity),
        features=features,
        scored_region=lambda points: points[:, 1] >= 360,
        settings={"architecture": "mlp"},
        paper=lanets(6, 20, boundary_points=150, samples=300, points=10_000),
        snapshots={"t": (360, 3600, 36_000)},
    )
