from typing import Annotated

lazy from torch import Tensor

import pinncat
from pinncat.references.ode import solve_robertson
from pinncat.shorthand import everywhere
lazy from lagrange_ext.backend import dde

KINDS = ("benchmarks",)
Duration = Annotated[float, pinncat.Range(1e-2, 1e11, "final time")]


def robertson(duration: Duration = 1e5) -> pinncat.Problem:
    """Stiff chemical kinetics, with rate constants from 0.04 to 3e7.

    y₁' = -0.04 y₁ + 1e4 y₂ y₃, y₂' = 0.04 y₁ - 1e4 y₂ y₃ - 3e7 y₂² and y₃' = 3e7 y₂² on
    [0, duration], from (1, 0, 0).

    Source: Robertson (1966), as in Hairer and Wanner, Solving Ordinary Differential Equations II
    (1996), section IV.1.
    """
    span = dde.geometry.TimeDomain(0, duration)

    def pde(t: Tensor, y: Tensor) -> list[Tensor]:
        y1, y2, y3 = y.split(1, dim=1)
        return [
            dde.grad.jacobian(y, t, i=0) - (-0.04 * y1 + 1e4 * y2 * y3),
            dde.grad.jacobian(y, t, i=1) - (0.04 * y1 - 1e4 * y2 * y3 - 3e7 * y2**2),
            dde.grad.jacobian(y, t, i=2) - 3e7 * y2**2,
        ]

    def create_ic(component: int, value: float) -> dde.icbc.IC:
        return dde.icbc.IC(span, lambda t: value, everywhere, component)

    return pinncat.Problem(
        coords=("t",),
        outputs=("y1", "y2", "y3"),
        geometry=span,
        pde=pde,
        conditions={"y1(0)": create_ic(0, 1), "y2(0)": create_ic(1, 0), "y3(0)": create_ic(2, 0)},
        reference=lambda points: solve_robertson(duration)(points),
    )
