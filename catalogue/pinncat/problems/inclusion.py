from typing import Annotated

import numpy as np
lazy import torch
lazy from torch import Tensor

import pinncat
from pinncat.references.conduction import evaluate_inclusion_temperature
from pinncat.shorthand import at, everywhere
lazy from lagrange_ext.backend import dde

KINDS = ("materials",)
Contrast = Annotated[float, pinncat.Range(1e-4, 1e4, "the disk's conductivity over the plate's")]
Radius = Annotated[float, pinncat.Range(0.05, 0.9, "of the disk")]


def inclusion(contrast: Contrast = 10.0, radius: Radius = 0.4) -> pinncat.Problem:
    """Steady conduction in a plate that holds a disk of another material.

    ∇ · (k ∇T) = 0 on [-1, 1]², where k is `contrast` within `radius` of the origin and 1 elsewhere.
    The boundary values are those of the same disk in an infinite plate, with T = x far from it.
    `heat_flow` is the integral of k ∂T/∂n over the edge x = 1.

    Source: Carslaw and Jaeger, Conduction of Heat in Solids (1959), section 16.4.
    """
    plate = dde.geometry.Rectangle([-1, -1], [1, 1])

    def compute_flux(x: Tensor, temperature: Tensor) -> Tensor:
        is_inside = x.square().sum(1, keepdim=True) < radius**2
        return torch.where(is_inside, contrast, 1.0) * dde.grad.jacobian(temperature, x, i=0)

    def pde(x: Tensor, temperature: Tensor) -> Tensor:
        flux = compute_flux(x, temperature)
        return dde.grad.jacobian(flux, x, i=0, j=0) + dde.grad.jacobian(flux, x, i=1, j=1)

    def compute_normal_flux(x: Tensor, temperature: Tensor, normal: Tensor) -> Tensor:
        return (compute_flux(x, temperature) * normal).sum(1)

    def evaluate_reference(points: np.ndarray) -> np.ndarray:
        return evaluate_inclusion_temperature(points, contrast, radius)

    return pinncat.Problem(
        coords=("x", "y"),
        outputs=("T",),
        geometry=plate,
        pde=pde,
        conditions={"boundary": dde.icbc.DirichletBC(plate, evaluate_reference, everywhere)},
        reference=evaluate_reference,
        derived={"heat_flow": lambda result: result.integrate(compute_normal_flux, on=at(1))},
        snapshots={"y": (0, 0.3, 0.6)},
    )
