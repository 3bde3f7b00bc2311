from typing import Annotated

lazy from torch import Tensor

import pinncat
from pinncat.references.ode import solve_van_der_pol
from pinncat.shorthand import at, everywhere
lazy from lagrange_ext.backend import dde

KINDS = ("benchmarks",)
Damping = Annotated[float, pinncat.Range(0, 1e4, "strength of the nonlinear damping")]
Duration = Annotated[float, pinncat.Range(0.1, 10, "final time, in units of max(μ, 5)")]


def van_der_pol(mu: Damping = 1000.0, relative_duration: Duration = 3.0) -> pinncat.Problem:
    """A relaxation oscillation, whose jumps are about 1 / μ wide.

    y'' = μ (1 - y²) y' - y with y(0) = 2 and y'(0) = 0, up to t = relative_duration × max(μ, 5).
    The default is about two periods, for any μ.

    Source: van der Pol, doi:10.1080/14786442608564127.
    """
    duration = relative_duration * max(mu, 5)
    span = dde.geometry.TimeDomain(0, duration)

    def pde(t: Tensor, y: Tensor) -> Tensor:
        return dde.grad.hessian(y, t) - mu * (1 - y**2) * dde.grad.jacobian(y, t) + y

    return pinncat.Problem(
        coords=("t",),
        outputs=("y",),
        geometry=span,
        pde=pde,
        conditions={
            "y(0)": dde.icbc.IC(span, lambda t: 2, everywhere),
            "y'(0)": dde.icbc.NeumannBC(span, lambda t: 0, at(0)),
        },
        reference=lambda points: solve_van_der_pol(mu, duration)(points),
    )
