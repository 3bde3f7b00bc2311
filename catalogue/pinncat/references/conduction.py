"""Steady conduction in closed form or by series."""

from collections.abc import Callable, Sequence

import numpy as np


def evaluate_wall_temperature(
    x: np.ndarray,
    edges: np.ndarray,
    conductivities: np.ndarray,
    air_temperatures: Sequence[float],
    film_coefficients: Sequence[float],
) -> np.ndarray:
    """The temperature falls in proportion to the thermal resistance from the first side's air."""
    first, last = np.reciprocal(film_coefficients)
    resistances = np.cumsum([first, *np.diff(edges) / conductivities])
    return np.interp(
        np.interp(x, edges, resistances), [0, resistances[-1] + last], air_temperatures
    )


def evaluate_inclusion_temperature(
    points: np.ndarray, contrast: float, radius: float
) -> np.ndarray:
    """A uniform gradient in the disk; outside it, the far field x and a dipole."""
    squares = np.square(points).sum(1, keepdims=True).clip(radius**2)
    return points[:, :1] * (1 - (contrast - 1) / (contrast + 1) * radius**2 / squares)


def evaluate_heated_plate(
    points: np.ndarray, source: Callable[[np.ndarray], np.ndarray], mode_count: int = 80
) -> np.ndarray:
    """Solve Δu + `source` = 0 on the unit square, with u = 0 on its edges, by a sine series.

    It converges quickly if the source is smooth and odd about each edge.
    """
    wavenumbers = np.pi * np.arange(1, mode_count + 1)
    nodes = np.arange(1, mode_count + 1) / (mode_count + 1)
    grid = np.stack(np.meshgrid(nodes, nodes, indexing="ij"), -1).reshape(-1, 2)
    transform = 2 / (mode_count + 1) * np.sin(np.outer(wavenumbers, nodes))
    series = transform @ source(grid).reshape(mode_count, -1) @ transform.T
    series /= np.add.outer(wavenumbers**2, wavenumbers**2)
    along_x, along_y = np.sin(points.T[..., None] * wavenumbers)
    return (along_x @ series * along_y).sum(1, keepdims=True)
