from dataclasses import replace

import numpy as np

import pinncat
from pinncat.problems.burgers import Viscosity, burgers, compute_burgers_residual
from pinncat.shorthand import Noise, synthetic

KINDS = ("inverse",)


def burgers_viscosity(nu: Viscosity = 0.01 / np.pi, noise: Noise = 0.0) -> pinncat.Problem:
    """The viscosity of the burgers entry, from 2,000 synthetic observations.

    u_t + u u_x = ν u_xx, with ν unknown and starting at 0.02. The observations are made with nu.

    Source: Raissi, Perdikaris and Karniadakis, doi:10.1016/j.jcp.2018.10.045.
    Aid: a hard constraint for the initial and boundary values.
    """
    viscosity, forward_problem = pinncat.Unknown(start=0.02, positive=True), burgers(nu)
    points = np.random.default_rng(0).uniform([-1, 0], [1, 1], (2000, 2))
    return replace(
        forward_problem,
        pde=lambda x, u: compute_burgers_residual(x, u, viscosity.value),
        conditions={
            **forward_problem.conditions,
            **synthetic(["u"], points, forward_problem.evaluate_reference, noise),
        },
        unknowns={"nu": viscosity},
        reference=pinncat.Reference(forward_problem.evaluate_reference, {"nu": nu}),
        settings={},
        paper=None,
    )
