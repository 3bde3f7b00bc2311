from typing import Annotated

import numpy as np
lazy import torch
lazy from torch import Tensor

import pinncat
from pinncat.references.closed_form import evaluate_ramped_carbon_profile
from pinncat.shorthand import Noise, at, everywhere, over_time, synthetic
lazy from lagrange_ext.backend import dde

KINDS = ("inverse",)
Energy = Annotated[float, pinncat.Range(5e4, 2.5e5, "the Q that makes the observations, J/mol")]
DEPTH, DURATION = 7, 36_000  # mm, s
BASE_DIFFUSIVITY = 1.18e-5  # mm²/s, at 1173 K


def carburizing_energy(energy: Energy = 137_800.0, noise: Noise = 0.0) -> pinncat.Problem:
    """The activation energy of carbon in steel, from three synthetic depth profiles.

    u_t = D exp(Q (1 / 1173 - 1 / T) / 8.314) u_xx on [0, 7] mm × [0, 36000] s, as T rises steadily
    from 1123 to 1223 K, with u = 1.2 at the surface and 0.2 at the start and in the core. Q and D
    are unknown. The profiles, 20 depths each, are taken after 2, 6 and 10 hours.

    Source: the steel of Li, Xu, Mei and Ying, doi:10.32604/cmes.2022.021277.
    Aid: the feature x / (x + √(t / 10⁴)), which carries the jump at x = t = 0.
    Errors are taken from t = 360 s on, away from that jump.
    """
    q, d = pinncat.Unknown(start=1e5, positive=True), pinncat.Unknown(start=2e-5, positive=True)
    bar = over_time(dde.geometry.Interval(0, DEPTH), DURATION)

    def compute_exponent_factor[Array: (np.ndarray, Tensor)](t: Array) -> Array:
        return (1 / 1173 - 1 / (1123 + 100 * t / DURATION)) / 8.314

    def pde(x: Tensor, u: Tensor) -> Tensor:
        diffusivity = d.value * torch.exp(q.value * compute_exponent_factor(x[:, 1:]))
        return DURATION * (dde.grad.jacobian(u, x, j=1) - diffusivity * dde.grad.hessian(u, x))

    def evaluate_reference(points: np.ndarray) -> np.ndarray:
        return evaluate_ramped_carbon_profile(
            points, lambda t: BASE_DIFFUSIVITY * np.exp(energy * compute_exponent_factor(t))
        )

    points = np.array([(x / 10, 3600 * hour) for hour in (2, 6, 10) for x in range(1, 21)])
    return pinncat.Problem(
        coords=("x", "t"),
        outputs=("u",),
        geometry=bar,
        pde=pde,
        conditions={
            "initial": dde.icbc.IC(bar, lambda x: 0.2, everywhere),
            "surface": dde.icbc.DirichletBC(bar, lambda x: 1.2, at(0)),
            "core": dde.icbc.DirichletBC(bar, lambda x: 0.2, at(DEPTH)),
        }
        | synthetic(["u"], points, evaluate_reference, noise),
        unknowns={"Q": q, "D": d},
        reference=pinncat.Reference(evaluate_reference, {"Q": energy, "D": BASE_DIFFUSIVITY}),
        features=lambda x: x[:, :1] / (x[:, :1] + torch.sqrt(x[:, 1:] / 1e4) + 1e-100),
        scored_region=lambda points: points[:, 1] >= 360,
        snapshots={"t": (7200, 21_600, 36_000)},
    )
