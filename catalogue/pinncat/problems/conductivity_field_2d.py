from typing import Annotated

import numpy as np
lazy import torch
lazy from torch import Tensor

import pinncat
from pinncat.references.closed_form import evaluate_sine_product
from pinncat.shorthand import divergence, everywhere, observe_on_edges
lazy import lagrange_ext as ext
lazy from lagrange_ext.backend import dde

KINDS = ("pinnacle", "inverse")
Noise = Annotated[float, pinncat.Range(0, 0.2, "standard deviation of the observations")]
GRID_SIZE = 50


def conductivity_field_2d(noise: Noise = 0.1) -> pinncat.Problem:
    """A plate's unknown conductivity a(x, y), from 2,500 noisy synthetic temperatures.

    -∇ · (a ∇u) = f on [0, 1]². f is known, and a is known on the edges. u has no boundary
    condition, so its values on the edges are a second unknown field. The observations lie on a
    grid, and are made with u = sin πx sin πy and a = 1 / (1 + x² + y² + (x - 1)² + (y - 1)²).

    Source: Hao and others, PINNacle, arXiv:2306.08827, case PInv, with the signs in f corrected.
    """
    plate = dde.geometry.Rectangle([0, 0], [1, 1])
    a = pinncat.UnknownField(("x", "y"), start=0.4, positive=True)
    edge_values = pinncat.UnknownField(("x", "y"), start=0)

    def evaluate_conductivity[Array: (np.ndarray, Tensor)](x: Array) -> Array:
        return 1 / (1 + (x**2 + (x - 1) ** 2).sum(1)[:, None])

    def evaluate_temperature(x: np.ndarray) -> np.ndarray:
        return evaluate_sine_product(x, 1, 1)

    def pde(x: Tensor, u: Tensor) -> Tensor:
        exact_a, sines = evaluate_conductivity(x), torch.sin(np.pi * x)
        slopes = ((2 * x - 1) * torch.cos(np.pi * x) * sines.flip(1)).sum(1, keepdim=True)
        source = 2 * np.pi * exact_a * (np.pi * sines.prod(1, keepdim=True) + exact_a * slopes)
        return divergence(x, a.value(x) * dde.grad.jacobian(u, x, i=0)) + source

    sensors = np.mgrid[0 : 1 : GRID_SIZE * 1j, 0 : 1 : GRID_SIZE * 1j].reshape(2, -1).T
    temperatures = np.random.default_rng(0).normal(evaluate_temperature(sensors), noise)
    return pinncat.Problem(
        coords=("x", "y"),
        outputs=("u",),
        geometry=plate,
        pde=pde,
        conditions={
            "edges": dde.icbc.OperatorBC(
                plate, lambda x, u, _: u - edge_values.value(x), everywhere
            ),
            "observed u": ext.Observations(sensors, temperatures, sigma=noise or None),
            "observed a": observe_on_edges(a, plate, evaluate_conductivity),
        },
        unknown_fields={"a": a, "edge_values": edge_values},
        reference=pinncat.Reference(evaluate_temperature, fields={"a": evaluate_conductivity}),
        settings={"tol": 1e-4},
    )
