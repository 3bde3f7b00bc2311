from typing import Annotated

import numpy as np
lazy from torch import Tensor

import pinncat
from pinncat.references.ode import solve_steady_diffusion
from pinncat.shorthand import Noise, at, synthetic
lazy from lagrange_ext.backend import dde

KINDS = ("inverse",)
Contrast = Annotated[float, pinncat.Range(-0.9, 10, "the height of the bump in k")]


def diffusivity_field(contrast: Contrast = 2.0, noise: Noise = 0.0) -> pinncat.Problem:
    """A rod's unknown diffusivity k(x), from 50 synthetic temperatures.

    (k u')' = -1 on [0, 1], with u(0) = 0 and k u' = 1 at x = 1. k is an unknown field, of which
    nothing is assumed but that it is positive and smooth. The observations are made with
    k = 1 + 27 contrast x² (1 - x)³.

    Source: after Tartakovsky and others, doi:10.1029/2019WR026731.
    """
    rod, k = dde.geometry.Interval(0, 1), pinncat.UnknownField("x", start=1, positive=True)

    def compute_flux(x: Tensor, u: Tensor) -> Tensor:
        return k.value(x) * dde.grad.jacobian(u, x)

    def evaluate_exact_diffusivity(x: np.ndarray) -> np.ndarray:
        return 1 + 27 * contrast * x**2 * (1 - x) ** 3

    def evaluate_reference(x: np.ndarray) -> np.ndarray:
        return solve_steady_diffusion(x, evaluate_exact_diffusivity)

    return pinncat.Problem(
        coords=("x",),
        outputs=("u",),
        geometry=rod,
        pde=lambda x, u: dde.grad.jacobian(compute_flux(x, u), x) + 1,
        conditions={
            "cold end": dde.icbc.DirichletBC(rod, lambda x: 0, at(0)),
            "heated end": dde.icbc.OperatorBC(rod, lambda x, u, _: compute_flux(x, u) - 1, at(1)),
        }
        | synthetic(["u"], np.linspace(0.02, 1, 50)[:, None], evaluate_reference, noise),
        unknown_fields={"k": k},
        reference=pinncat.Reference(evaluate_reference, fields={"k": evaluate_exact_diffusivity}),
    )
