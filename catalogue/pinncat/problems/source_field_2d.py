from typing import Annotated

import numpy as np

import pinncat
from pinncat.references.conduction import evaluate_heated_plate
from pinncat.shorthand import Noise, everywhere, laplacian, synthetic
lazy from lagrange_ext.backend import dde

KINDS = ("inverse",)
Width = Annotated[float, pinncat.Range(0.08, 0.3, "of the heater")]
CENTER, POWER_DENSITY, SENSOR_COUNT = (0.35, 0.6), 50.0, 120


def source_field_2d(width: Width = 0.15, noise: Noise = 0.01) -> pinncat.Problem:
    """A plate's unknown heat source q(x, y), from 120 synthetic temperatures.

    Δu + q = 0 on the unit square, with u = 0 on its edges. q is an unknown field, of which nothing
    is assumed but that it is smooth. The observations lie at random points with x < 0.75, and are
    made with a bump of about that `width` at (0.35, 0.6).

    Source: made for this catalogue.
    """
    plate, q = dde.geometry.Rectangle([0, 0], [1, 1]), pinncat.UnknownField(("x", "y"), start=0)
    sensors = np.random.default_rng(1).uniform(0.03, (0.75, 0.97), (SENSOR_COUNT, 2))

    def evaluate_exact_source(x: np.ndarray) -> np.ndarray:
        offsets = (np.cos(np.pi * x) - np.cos(np.pi * np.array(CENTER))) / (np.pi * width)
        return POWER_DENSITY * (np.sin(np.pi * x) * np.exp(-(offsets**2) / 2)).prod(
            1, keepdims=True
        )

    def evaluate_reference(x: np.ndarray) -> np.ndarray:
        return evaluate_heated_plate(x, evaluate_exact_source)

    return pinncat.Problem(
        coords=("x", "y"),
        outputs=("u",),
        geometry=plate,
        pde=lambda x, u: laplacian(x, u) + q.value(x),
        conditions={"edges": dde.icbc.DirichletBC(plate, lambda x: 0, everywhere)}
        | synthetic(["u"], sensors, evaluate_reference, noise),
        unknown_fields={"q": q},
        reference=pinncat.Reference(evaluate_reference, fields={"q": evaluate_exact_source}),
    )
