from typing import Annotated

import numpy as np
lazy import torch
lazy from torch import Tensor

import pinncat
from pinncat.references.conduction import evaluate_wall_temperature
from pinncat.shorthand import at
lazy from lagrange_ext.backend import dde

KINDS = ("materials",)
Thickness = Annotated[float, pinncat.Range(0.001, 1, "of the insulation, m")]
Conductivity = Annotated[float, pinncat.Range(1e-4, 1e3, "of the insulation, W/(m K)")]
AIR_TEMPERATURES, FILM_COEFFICIENTS = (20.0, -5.0), (7.7, 25.0)  # inside and outside


def layered_wall(thickness: Thickness = 0.1, conductivity: Conductivity = 0.04) -> pinncat.Problem:
    """Steady conduction through a wall of plaster, brick, insulation and render.

    (k T')' = 0, where the layers are 0.015, 0.2, `thickness` and 0.01 m thick, and k is 0.5, 0.7,
    `conductivity` and 1 W/(m K). The air is at 20 °C inside and -5 °C outside, with the film
    coefficients 7.7 and 25 W/(m² K). `heat_flux` is -k T', in W/m².

    Source: the film coefficients are those of ISO 6946; the layers are our example.
    """
    edges = np.cumsum([0, 0.015, 0.2, thickness, 0.01])
    conductivities = np.array([0.5, 0.7, conductivity, 1.0])
    wall = dde.geometry.Interval(0, edges[-1])

    def compute_flux(x: Tensor, temperature: Tensor) -> Tensor:
        layers = torch.bucketize(x.contiguous(), x.new_tensor(edges[1:-1]))
        return -x.new_tensor(conductivities)[layers] * dde.grad.jacobian(temperature, x)

    def create_film(side: int) -> dde.icbc.RobinBC:
        ratio = FILM_COEFFICIENTS[side] / conductivities[-side]
        return dde.icbc.RobinBC(
            wall,
            lambda x, temperature: ratio * (AIR_TEMPERATURES[side] - temperature),
            at(edges[-side]),
        )

    return pinncat.Problem(
        coords=("x",),
        outputs=("T",),
        geometry=wall,
        pde=lambda x, temperature: dde.grad.jacobian(compute_flux(x, temperature), x),
        conditions={"inside": create_film(0), "outside": create_film(1)},
        reference=lambda x: evaluate_wall_temperature(
            x, edges, conductivities, AIR_TEMPERATURES, FILM_COEFFICIENTS
        ),
        derived={"heat_flux": lambda result: result.evaluate(compute_flux, [0.0]).item()},
    )
