from typing import Annotated

import numpy as np
lazy from torch import Tensor

import pinncat
from pinncat.references.fourier import solve_nls
from pinncat.shorthand import everywhere, over_time
lazy from lagrange_ext.backend import dde

KINDS = ("benchmarks",)
Length = Annotated[float, pinncat.Range(5, 20, "half the period")]


def schrodinger(half_width: Length = 5.0) -> pinncat.Problem:
    """A pulse of the nonlinear Schrödinger equation, which focuses and spreads again.

    i h_t + h_xx / 2 + |h|² h = 0 for h = u + i v on [-5, 5] × [0, π/2], periodic in x, with
    h(x, 0) = 2 sech x. The start has a kink at x = ±5, whose ever finer ripples make each digit
    cost about a hundred times the last. So tol is 3e-4, and 3e-3 for the architecture mlp. From
    half_width = 10 on the kink is slight, and they are 1e-5 and 1e-4.

    Source: Raissi, Perdikaris and Karniadakis, doi:10.1016/j.jcp.2018.10.045.
    """
    geometry = over_time(dde.geometry.Interval(-half_width, half_width), np.pi / 2)

    def pde(x: Tensor, h: Tensor) -> list[Tensor]:
        (u, v), intensity = h.split(1, dim=1), h.square().sum(1, keepdim=True)
        u_t, v_t = (dde.grad.jacobian(component, x, j=1) for component in (u, v))
        u_xx, v_xx = (dde.grad.hessian(component, x) for component in (u, v))
        return [u_t + v_xx / 2 + intensity * v, v_t - u_xx / 2 - intensity * u]

    return pinncat.Problem(
        coords=("x", "t"),
        outputs=("u", "v"),
        geometry=geometry,
        pde=pde,
        conditions={
            "real start": dde.icbc.IC(geometry, lambda x: 2 / np.cosh(x[:, :1]), everywhere),
            "imaginary start": dde.icbc.IC(geometry, lambda x: 0, everywhere, component=1),
        },
        periodic=("x",),
        reference=lambda points: solve_nls(half_width)(points),
        settings={
            "mlp": {"activation": "sin", "tol": 3e-3 if half_width < 10 else 1e-4},
            "piecewise": {"tol": 3e-4 if half_width < 10 else 1e-5},
        },
        snapshots={"t": (0.59, 0.79, 0.98)},
    )
