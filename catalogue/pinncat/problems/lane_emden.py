from typing import Annotated

lazy import torch
lazy from torch import Tensor

import pinncat
from pinncat.references.spheres import solve_polytrope
from pinncat.shorthand import (
    at,
    central,
    slope_at,
    spherical,
)
lazy from lagrange_ext.backend import dde

KINDS = ("papers", "stars")
PolytropicIndex = Annotated[
    float, pinncat.Range(0, 5, "polytropic index; no finite radius from 5 on", True)
]

# The paper's settings for n = 0 to 4. Any other n uses those of the nearest integer.
PAPER_SETTINGS = [
    {"depth": 3, "width": 50, "activation": "silu", "learning_rate": 1e-4, "epochs": 50_000},
    {"depth": 5, "width": 50, "activation": "silu", "learning_rate": 1e-4, "epochs": 60_000},
    {"depth": 3, "width": 30, "activation": "silu", "learning_rate": 1e-3, "epochs": 70_000},
    {"depth": 5, "width": 50, "activation": "tanh", "learning_rate": 1e-3, "epochs": 120_000},
    {"depth": 3, "width": 30, "activation": "tanh", "learning_rate": 1e-3, "epochs": 250_000},
]
COMMON_PAPER_SETTINGS = {
    "optimizer": "adam",
    "plateau": True,
    "nodes": 0,
    "points": 100,
    "boundary_points": 2,
}


def lane_emden(n: PolytropicIndex = 3.0) -> pinncat.Problem:
    """Radius and density profile of a polytropic star.

    z θ'' + 2 θ' + z r² θⁿ = 0 on [0, 1], with θ(0) = 1, θ'(0) = 0, θ(1) = 0 and r unknown.

    Source: Joel, Harley and Momoniat, arXiv:2507.03961.
    Aids: two features, for the core that shrinks as n nears 5 and for the term (1 - z)^(n + 2)
    at the surface. The radius starts at 10 / (5 - n).
    """
    r = pinncat.Unknown(start=10 / (5 - n), positive=True)
    star = dde.geometry.Interval(0, 1)

    def pde(z: Tensor, theta: Tensor) -> Tensor:
        density = theta.abs().clamp_min(1e-300) ** n  # never negative, so θ has only one zero
        return spherical(z, theta) + z * r.value**2 * density

    def features(z: Tensor) -> Tensor:
        return torch.cat([torch.log1p((8 * z / (5 - n)) ** 2), (1 - z).clamp_min(0) ** (n + 2)], 1)

    def compute_mass(result: pinncat.Result) -> float:
        return -result.unknowns["r"].value * slope_at(result, 1)

    radius, profile = solve_polytrope(n)
    return pinncat.Problem(
        coords=("z",),
        outputs=("theta",),
        geometry=star,
        pde=pde,
        conditions=central(star, 1) | {"surface": dde.icbc.DirichletBC(star, lambda z: 0, at(1))},
        unknowns={"r": r},
        reference=pinncat.Reference(profile, {"r": radius}),
        features=features,
        derived={
            "mass": compute_mass,
            "density_contrast": lambda result: (
                result.unknowns["r"].value ** 3 / (3 * compute_mass(result))
            ),
        },
        settings={"architecture": "mlp"},
        paper=PAPER_SETTINGS[min(round(n), 4)] | COMMON_PAPER_SETTINGS,
    )
