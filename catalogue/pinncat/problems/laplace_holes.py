from typing import Annotated

import pinncat
from pinncat.references.perforated_plate import solve_laplace_with_holes
from pinncat.shorthand import laplacian, subtract_disks
lazy from lagrange_ext.backend import dde

KINDS = ("pinnacle",)
Radius = Annotated[float, pinncat.Range(0.02, 0.14, "of the holes")]


def laplace_holes(radius: Radius = 0.1) -> pinncat.Problem:
    """A warm plate around four cold pipes.

    Δu = 0 on [-1/2, 1/2]² without the disks at (±0.3, ±0.3), with u = 1 on the square and u = 0
    on the circles.

    Source: Hao and others, PINNacle, arXiv:2306.08827, case Poisson2d-C.
    """
    holes = tuple((x, y, radius) for x in (-0.3, 0.3) for y in (-0.3, 0.3))
    plate = subtract_disks(dde.geometry.Rectangle([-0.5, -0.5], [0.5, 0.5]), holes)
    return pinncat.Problem(
        coords=("x", "y"),
        outputs=("u",),
        geometry=plate,
        pde=laplacian,
        conditions={
            "square": dde.icbc.DirichletBC(
                plate, lambda x: 1, lambda x, on: on and abs(x).max() > 0.45
            ),
            "circles": dde.icbc.DirichletBC(
                plate, lambda x: 0, lambda x, on: on and abs(x).max() < 0.45
            ),
        },
        reference=lambda points: solve_laplace_with_holes(holes)(points),
    )
