from typing import Annotated

lazy from torch import Tensor

import pinncat
from pinncat.references.closed_form import evaluate_burgers_front
from pinncat.shorthand import initial_and_boundary, lanets, over_time
lazy from lagrange_ext.backend import dde

KINDS = ("papers",)
Viscosity = Annotated[float, pinncat.Range(0.005, 10, "viscosity")]


def burgers_2d(nu: Viscosity = 0.1) -> pinncat.Problem:
    """A viscous front that crosses a square.

    u_t + u (u_x + u_y) = ν Δu on [0, 1]² × [0, 3], with the initial and boundary values of
    u = 1 / (1 + exp((x + y - t) / 2ν)).

    Source: reconstructed from Li, Xu, Mei and Ying, doi:10.32604/cmes.2022.021277.
    """
    geometry = over_time(dde.geometry.Rectangle([0, 0], [1, 1]), 3)

    def pde(x: Tensor, u: Tensor) -> Tensor:
        u_x, u_y, u_t = dde.grad.jacobian(u, x, i=0).split(1, dim=1)
        laplacian = dde.grad.hessian(u, x, i=0, j=0) + dde.grad.hessian(u, x, i=1, j=1)
        return u_t + u * (u_x + u_y) - nu * laplacian

    return pinncat.Problem(
        coords=("x", "y", "t"),
        outputs=("u",),
        geometry=geometry,
        pde=pde,
        conditions=initial_and_boundary(geometry, lambda x: evaluate_burgers_front(x, nu)),
        reference=lambda points: evaluate_burgers_front(points, nu),
        settings={"architecture": "mlp"},
        paper=lanets(6, 20, boundary_points=150, samples=300, points=20_000)
        | {"epochs": 500, "lbfgs": 1_500},
        snapshots={"t": (0.5,)},
    )
