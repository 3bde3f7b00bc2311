from functools import partial
from typing import Annotated

import numpy as np
lazy from torch import Tensor

import pinncat
from pinncat.references.closed_form import evaluate_anisotropic_decay, evaluate_sine_product
from pinncat.shorthand import everywhere, over_time
lazy from lagrange_ext.backend import dde

KINDS = ("pinnacle",)
Wavenumber = Annotated[int, pinncat.Range(1, 40, "half waves in x")]


def heat_multiscale(k: Wavenumber = 20) -> pinncat.Problem:
    """Ten waves that diffuse 250,000 times faster along their crests than across them.

    u_t = u_xx / (500π)² + u_yy / π² on [0, 1]² × [0, 5], with u = 0 on the walls and
    u = sin kπx sin πy at t = 0.

    Source: Hao and others, PINNacle, arXiv:2306.08827, case Heat2d-MS.
    """
    geometry = over_time(dde.geometry.Rectangle([0, 0], [1, 1]), 5)

    def pde(x: Tensor, u: Tensor) -> Tensor:
        u_xx, u_yy = (dde.grad.hessian(u, x, i=i, j=i) for i in range(2))
        return dde.grad.jacobian(u, x, j=2) - (u_xx / 500**2 + u_yy) / np.pi**2

    return pinncat.Problem(
        coords=("x", "y", "t"),
        outputs=("u",),
        geometry=geometry,
        pde=pde,
        conditions={
            "initial": dde.icbc.IC(
                geometry, lambda x: evaluate_sine_product(x[:, :2], k, 1), everywhere
            ),
            "walls": dde.icbc.DirichletBC(geometry, lambda x: 0, everywhere),
        },
        reference=partial(evaluate_anisotropic_decay, wavenumber=k),
    )
