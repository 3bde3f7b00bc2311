"""Nonlinear diffusion under a stepped surface potential, by the method of lines.

Space has Galerkin spectral elements with a lumped mass, graded toward the surface.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
from numpy.polynomial import legendre
lazy from scipy.integrate import solve_ivp

from pinncat.references.aliases import Field

DEGREE, RTOL = 10, 1e-10
EDGES = np.array(
    [0, 0.0005, 0.002, 0.008, 0.025, 0.06, 0.12, 0.2, 0.3, 0.45, 0.7, 1]
)  # of the depth
POINTS_PER_PASS = 10_000


def solve_carburizing(
    diffusivity: Callable[[np.ndarray], np.ndarray],
    transfer: float,
    times: Sequence[float],
    potentials: Sequence[float],
    depth: float,
    start: float,
    degree: int = DEGREE,
) -> Field:
    """Solve c_t = (D(c) c_x)_x, with -D c_x = `transfer` (P - c) at 0 and no flux at `depth`.

    P is `potentials[i]` from `times[i]` to `times[i + 1]`. c begins at `start`.
    """
    nodes = np.array([-1, *legendre.Legendre.basis(degree).deriv().roots().real, 1])
    to_series = np.linalg.inv(legendre.legvander(nodes, degree))
    derivative = legendre.legvander(nodes, degree - 1) @ legendre.legder(to_series)
    edges, widths = depth * EDGES, depth * np.diff(EDGES)
    indices = degree * np.arange(len(widths))[:, None] + np.arange(degree + 1)
    gather = np.eye(indices.max() + 1)[indices]
    gradient = np.concatenate(2 / widths[:, None, None] * derivative @ gather)
    gather, weights = np.concatenate(gather), np.outer(widths, to_series[0]).ravel()
    masses = weights @ gather

    def compute_rates(_: float, c: np.ndarray, potential: float) -> np.ndarray:
        rates = -gradient.T @ (
            weights[:, None] * diffusivity(gather @ c) * (gradient @ (c - c[:1]))
        )
        rates[0] += transfer * (potential - c[0])
        return rates / masses[:, None]

    state, stages = np.full(len(masses), start), []
    for (begin, end), potential in zip(pairwise(times), potentials, strict=False):
        options = {"dense_output": True, "vectorized": True, "rtol": RTOL, "atol": RTOL}
        path = solve_ivp(
            compute_rates, (0, end - begin), state, "Radau", args=(potential,), **options
        )
        state = path.y[:, -1]
        stages.append(path.sol)

    def evaluate(points: np.ndarray) -> np.ndarray:
        x, t = points.T
        elements = np.searchsorted(edges[1:-1], x)
        basis = (
            legendre.legvander(2 * (x - edges[elements]) / widths[elements] - 1, degree) @ to_series
        )
        values, stage_indices = np.empty(len(x)), np.searchsorted(times[1:-1], t)
        for index, stage in enumerate(stages):
            members = np.flatnonzero(stage_indices == index)
            for first in range(0, len(members), POINTS_PER_PASS):
                rows = members[first : first + POINTS_PER_PASS]
                states = stage(t[rows] - times[index]).T
                values[rows] = (
                    basis[rows] * np.take_along_axis(states, indices[elements[rows]], 1)
                ).sum(1)
        return values[:, None]

    return evaluate
