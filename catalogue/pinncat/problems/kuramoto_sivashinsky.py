from typing import Annotated

import numpy as np
lazy from torch import Tensor

import pinncat
from pinncat.references.kuramoto_sivashinsky import solve_kuramoto_sivashinsky
from pinncat.shorthand import everywhere, over_time
lazy from lagrange_ext.backend import dde

KINDS = ("benchmarks", "pinnacle")
Duration = Annotated[float, pinncat.Range(0.05, 1.5, "final time")]


def kuramoto_sivashinsky(duration: Duration = 1.0) -> pinncat.Problem:
    """A flame front that becomes chaotic.

    u_t + (100/16) u u_x + (100/16²) u_xx + (100/16⁴) u_xxxx = 0 on [0, 2π] × [0, duration],
    periodic in x, with u(x, 0) = cos x (1 + sin x).

    Source: Hao and others, PINNacle, arXiv:2306.08827.
    """
    geometry = over_time(dde.geometry.Interval(0, 2 * np.pi), duration)

    def pde(x: Tensor, u: Tensor) -> Tensor:
        u_x, u_t = dde.grad.jacobian(u, x, j=0), dde.grad.jacobian(u, x, j=1)
        u_xx = dde.grad.hessian(u, x)
        return u_t + 100 * (u * u_x / 16 + u_xx / 16**2 + dde.grad.hessian(u_xx, x) / 16**4)

    def evaluate_initial_values(points: np.ndarray) -> np.ndarray:
        return np.cos(points[:, :1]) * (1 + np.sin(points[:, :1]))

    return pinncat.Problem(
        coords=("x", "t"),
        outputs=("u",),
        geometry=geometry,
        pde=pde,
        conditions={"initial": dde.icbc.IC(geometry, evaluate_initial_values, everywhere)},
        periodic=("x",),
        reference=lambda points: solve_kuramoto_sivashinsky(duration)(points),
    )
