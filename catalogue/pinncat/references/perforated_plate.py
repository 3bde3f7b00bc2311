"""Δu = k² u on a square with circular holes, by the method of fundamental solutions."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
lazy from scipy.linalg import lstsq
lazy from scipy.special import k0

from pinncat.references.aliases import Field

Hole = tuple[float, float, float]  # the center's x and y, and the radius

SOURCES_PER_HOLE = 96
SOURCES_PER_SIDE = 80
SOURCES_PER_CORNER_RAY = 20
BATCH_SIZE = 2000  # points; bounds the memory of the (points, sources) kernel


def solve_perforated_plate(
    half_width: float,
    holes: Sequence[Hole],
    k: float,
    wall_values: Field,
    hole_values: Field,
    resolution_factor: float = 1,
) -> Field:
    """Fit point sources outside the domain to Dirichlet values, by least squares.

    The sources lie on a ring in each hole, along each side, and on two rays from each corner,
    where they are clustered as by Gopal and Trefethen, doi:10.1137/19M125947X.
    """
    hole_count, side_count, ray_count = (
        round(resolution_factor * count)
        for count in (SOURCES_PER_HOLE, SOURCES_PER_SIDE, SOURCES_PER_CORNER_RAY)
    )
    distances = 0.15 * np.geomspace(1e-5, 1, ray_count)
    rays = 1 + 1j + np.outer(distances, np.exp([0.1j * np.pi, 0.4j * np.pi])).ravel()
    side = 1.15 * (1 + 1j * np.linspace(-1, 1, side_count, endpoint=False))
    outer_sources = half_width * _rotate_to_all_sides(np.append(rays, side))
    sources = np.append(outer_sources, _sample_circles(holes, 0.7, hole_count))

    def evaluate_basis(z: np.ndarray) -> np.ndarray:
        r = abs(z[:, None] - sources)
        return k0(k * r) if k else np.log(r / (10 * half_width))

    ends = 1 - np.geomspace(1e-6, 0.2, 4 * ray_count)
    offsets = np.concatenate([ends, -ends, np.linspace(-1, 1, 3 * side_count)])
    walls = half_width * _rotate_to_all_sides(1 + 1j * offsets)
    circles = _sample_circles(holes, 1, 2 * hole_count)
    values = np.vstack([wall_values(_to_points(walls)), hole_values(_to_points(circles))])
    strengths = lstsq(evaluate_basis(np.append(walls, circles)), values, lapack_driver="gelsy")[0]

    def evaluate_solution(points: np.ndarray) -> np.ndarray:
        batches = np.array_split(points @ [1, 1j], len(points) // BATCH_SIZE + 1)
        return np.vstack([evaluate_basis(batch) @ strengths for batch in batches])

    return evaluate_solution


@lru_cache(maxsize=2)
def solve_laplace_with_holes(holes: tuple[Hole, ...], resolution_factor: float = 1) -> Field:
    """Solve Δu = 0 on [-1/2, 1/2]², with u = 1 on the square and u = 0 on the circles."""
    return solve_perforated_plate(
        0.5, holes, 0, lambda x: 0 * x[:, :1] + 1, lambda x: 0 * x[:, :1], resolution_factor
    )


@lru_cache(maxsize=2)
def solve_screened_poisson(
    k: float, holes: tuple[Hole, ...], resolution_factor: float = 1
) -> Field:
    """Solve -Δu + k² u = 10 (17 + x² + y²) sin πx sin 4πy on [-1, 1]².

    u = 0.2 on the square, and u = 1 on the circles.
    """

    def evaluate_particular_solution(points: np.ndarray) -> np.ndarray:
        phases = np.pi * points @ [[1, 1], [-4, 4]]  # the sines are a difference of two cosines
        symbol = 17 * np.pi**2 + k**2
        amplitudes = 17 + (points**2).sum(1, keepdims=True) + 4 * (1 + 1j * phases) / symbol
        amplitudes -= 8 * 17 * np.pi**2 / symbol**2
        return 5 / symbol * (amplitudes * np.exp(1j * phases)).real @ [[1], [-1]]

    evaluate_remainder = solve_perforated_plate(
        1,
        holes,
        k,
        lambda x: 0.2 - evaluate_particular_solution(x),
        lambda x: 1 - evaluate_particular_solution(x),
        resolution_factor,
    )
    return lambda points: evaluate_particular_solution(points) + evaluate_remainder(points)


def _rotate_to_all_sides(z: np.ndarray) -> np.ndarray:
    return np.outer([1, 1j, -1, -1j], z).ravel()


def _sample_circles(holes: Sequence[Hole], radius_factor: float, count: int) -> np.ndarray:
    circle = radius_factor * np.exp(2j * np.pi * np.arange(count) / count)
    return np.concatenate([x + 1j * y + radius * circle for x, y, radius in holes])


def _to_points(z: np.ndarray) -> np.ndarray:
    return np.column_stack([z.real, z.imag])
