from functools import cache
from typing import Annotated

import numpy as np
lazy import torch
lazy from scipy.optimize import brentq
lazy from torch import Tensor

import pinncat
from pinncat.references.aliases import Field
from pinncat.references.carburizing import solve_carburizing
from pinncat.shorthand import at, everywhere, over_time
lazy from lagrange_ext.backend import dde

KINDS = ("materials",)
Temperature = Annotated[float, pinncat.Range(1123, 1273, "of the furnace, K")]
Transfer = Annotated[float, pinncat.Range(2e-5, 1e-3, "the mass transfer coefficient β, mm/s")]
Energy = Annotated[float, pinncat.Range(1.45e5, 1.65e5, "the activation energy Q, J/mol")]
DEPTH, CORE_CARBON, CASE_CARBON = 3.0, 0.2, 0.4  # mm, wt%, wt%
TIMES, POTENTIALS = (0.0, 14_400.0, 21_600.0), (1.15, 0.8, 0.8)  # s, wt%


def carburizing_boost_diffuse(
    temperature: Temperature = 1203.0, transfer: Transfer = 1.5e-4, energy: Energy = 154_800.0
) -> pinncat.Problem:
    """Gas carburizing of steel: four hours at a high carbon potential, and two at a lower one.

    c_t = (D c_x)_x on [0, 3] mm × [0, 21600] s, with D = 47 exp(-1.6 c - (Q - 27600 c) / (8.314 T))
    mm²/s. c starts at 0.2 wt%, c_x = 0 in the core, and -D c_x = β (P - c) at the surface, where P
    is 1.15 until t = 14400 and 0.8 after. At the end, `case_depth` is where c = 0.4, and
    `surface_flux` is β (P - c) in wt% mm/s.

    Source: the diffusivity of Tibbetts, doi:10.1063/1.328314.
    """
    bar = over_time(dde.geometry.Interval(0, DEPTH), TIMES[-1])
    potential = pinncat.Interpolant(TIMES, POTENTIALS, kind="previous")

    def compute_exponent[Array: (np.ndarray, Tensor)](c: Array) -> Array:
        return -1.6 * c - (energy - 27_600 * c) / (8.314 * temperature)

    def compute_flux(x: Tensor, c: Tensor) -> Tensor:
        return -47 * torch.exp(compute_exponent(c)) * dde.grad.jacobian(c, x, j=0)

    def compute_uptake(x: Tensor, c: Tensor) -> Tensor:
        return transfer * (potential(x[:, 1:]) - c)

    def find_case_depth(result: pinncat.Result) -> float:
        return brentq(lambda x: result.predict([[x, TIMES[-1]]]).item() - CASE_CARBON, 0, DEPTH)

    @cache
    def create_reference() -> Field:
        return solve_carburizing(
            lambda c: 47 * np.exp(compute_exponent(c)),
            transfer,
            TIMES,
            POTENTIALS,
            DEPTH,
            CORE_CARBON,
        )

    return pinncat.Problem(
        coords=("x", "t"),
        outputs=("c",),
        geometry=bar,
        pde=lambda x, c: (
            dde.grad.jacobian(c, x, j=1) + dde.grad.jacobian(compute_flux(x, c), x, j=0)
        ),
        conditions={
            "initial": dde.icbc.IC(bar, lambda x: CORE_CARBON, everywhere),
            "surface": dde.icbc.OperatorBC(
                bar, lambda x, c, _: compute_flux(x, c) - compute_uptake(x, c), at(0)
            ),
            "core": dde.icbc.NeumannBC(bar, lambda x: 0, at(DEPTH)),
        },
        reference=lambda points: create_reference()(points),
        derived={
            "case_depth": find_case_depth,
            "surface_flux": lambda result: result.evaluate(compute_uptake, [[0, TIMES[-1]]]).item(),
        },
        snapshots={"t": (3600, 14_400, 21_600)},
    )
