from typing import Annotated

import numpy as np
lazy from torch import Tensor

import pinncat
from pinncat.references.reaction_diffusion import solve_gray_scott
from pinncat.shorthand import everywhere, over_time, spatial_laplacian
lazy from lagrange_ext.backend import dde

KINDS = ("pinnacle",)
Duration = Annotated[float, pinncat.Range(1, 200, "final time")]


def gray_scott(duration: Duration = 10.0) -> pinncat.Problem:
    """An autocatalytic reaction whose spot grows into a ring.

    u_t = 1e-5 Δu + 0.04 (1 - u) - u v² and v_t = 5e-6 Δv - 0.1 v + u v² on [-1, 1]², periodic in
    x and y, for t in [0, duration]. At t = 0, 1 - u and v are exp(-80 r²), for the distances r
    from (-0.05, -0.02) and from (0.05, 0.02).

    Source: Hao and others, PINNacle, arXiv:2306.08827, case GS, whose duration is 200. It has no
    boundary condition.
    """
    geometry = over_time(dde.geometry.Rectangle([-1, -1], [1, 1]), duration)

    def pde(x: Tensor, y: Tensor) -> list[Tensor]:
        u, v = y.split(1, dim=1)
        u_t, v_t = (dde.grad.jacobian(y, x, i=i, j=2) for i in range(2))
        return [
            u_t - 1e-5 * spatial_laplacian(x, u) - 0.04 * (1 - u) + u * v**2,
            v_t - 5e-6 * spatial_laplacian(x, v) + 0.1 * v - u * v**2,
        ]

    def evaluate_spot(offsets: np.ndarray) -> np.ndarray:
        return np.exp(-80 * (offsets**2).sum(1, keepdims=True))

    center = np.array([0.05, 0.02])
    return pinncat.Problem(
        coords=("x", "y", "t"),
        outputs=("u", "v"),
        geometry=geometry,
        pde=pde,
        conditions={
            "initial u": dde.icbc.IC(
                geometry, lambda x: 1 - evaluate_spot(x[:, :2] + center), everywhere, 0
            ),
            "initial v": dde.icbc.IC(
                geometry, lambda x: evaluate_spot(x[:, :2] - center), everywhere, 1
            ),
        },
        periodic=("x", "y"),
        reference=lambda points: solve_gray_scott(duration)(points),
        settings={"tol": 1e-3},
    )
