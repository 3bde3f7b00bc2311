"""Dirichlet problems on [-1, 1]² without its upper right quarter, by Trefftz methods."""

from functools import lru_cache, partial

import numpy as np
lazy from scipy.linalg import qr, solve_triangular
lazy from scipy.optimize import minimize_scalar
lazy from scipy.special import jv, roots_legendre

from pinncat.references.aliases import Eigenpair, Field

VERTICES = [(0, 0), (0, 1), (-1, 1), (-1, -1), (1, -1), (1, 0)]  # the re-entrant corner is first
CORNERS = np.array([complex(*vertex) for vertex in VERTICES])
CONVEX_CORNERS = CORNERS[1:]
BATCH_SIZE = 2000  # points; bounds the memory of the basis matrix
SCAN_RANGE = (8, 43)  # contains the first six eigenvalues, and no other
SCAN_STEP, SCAN_TERM_COUNT = 0.4, 14


def _compute_polar_angle(z: np.ndarray) -> np.ndarray:
    """The angle about the re-entrant corner, from 0 on one of its edges to 3π/2 on the other."""
    return np.angle(z * np.exp(-1.25j * np.pi)) + 0.75 * np.pi


def _convert_to_complex(points: np.ndarray) -> np.ndarray:
    return points[:, 0] + 1j * points[:, 1]


def _sample_polyline(vertices: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    """The complex points at `fractions` of the length of each segment."""
    return (vertices[:-1, None] + np.diff(vertices)[:, None] * fractions).ravel()


@lru_cache(maxsize=4)
def solve_poisson(term_count: int = 32) -> Field:
    """Solve -Δu = 1 with u = 0 on the boundary, and return u, from (N, 2) to (N, 1).

    The harmonic function u + |z|² / 4 is fitted on the boundary by least squares. The basis has
    `term_count` each of powers of z^(2/3), powers of z, and poles at every convex corner; and
    z² log z, which the load causes at the re-entrant corner.

    Source of the exponentially clustered poles: Gopal and Trefethen, doi:10.1073/pnas.1904139116.
    """
    directions = np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j, 1 + 1j]) / 2
    distances = np.exp(-2 * (term_count**0.5 - np.sqrt(np.arange(1, term_count + 1))))
    offsets = directions[:, None] * distances
    poles = (CONVEX_CORNERS[:, None] + offsets).ravel()

    def evaluate_basis(z: np.ndarray) -> np.ndarray:
        w = (abs(z) / 1.5) ** (2 / 3) * np.exp(2j / 3 * _compute_polar_angle(z))
        rational = offsets.ravel() / (z[:, None] - poles)
        resonant = z**2 * (np.log(abs(z) + 1e-300) + 1j * _compute_polar_angle(z))
        powers = np.vander(w, term_count), np.vander(z / 1.5, term_count)
        columns = np.column_stack([*powers, rational, resonant])
        return np.hstack([columns.real, columns.imag])

    fractions = (1 + np.tanh(np.linspace(-7, 7, 12 * term_count))) / 2
    boundary = _sample_polyline(np.append(CORNERS, 0), fractions)
    coefficients = np.linalg.lstsq(evaluate_basis(boundary), abs(boundary) ** 2 / 4, rcond=1e-14)[0]

    def evaluate_solution(points: np.ndarray) -> np.ndarray:
        batches = np.array_split(_convert_to_complex(points), len(points) // BATCH_SIZE + 1)
        values = [evaluate_basis(z) @ coefficients - abs(z) ** 2 / 4 for z in batches]
        return np.concatenate(values)[:, None]

    return evaluate_solution


@lru_cache(maxsize=4)
def compute_l_shape_eigenpairs(term_count: int = 48) -> list[Eigenpair]:
    """The first six eigenpairs of -Δu = λ u with u = 0 on the boundary, in ascending order.

    The method of particular solutions combines `term_count` Fourier-Bessel functions about the
    re-entrant corner. An eigenvalue is a local minimum of the subspace angle. An eigenfunction
    maps (N, 2) to (N, 1).

    Source: Betcke and Trefethen, SIAM Review 47, 469 (2005).
    """
    grid = np.arange(*SCAN_RANGE, SCAN_STEP)
    sines = np.array([_fit_boundary(eigenvalue, SCAN_TERM_COUNT)[0] for eigenvalue in grid])
    is_minimum = (sines[1:-1] < sines[:-2]) & (sines[1:-1] < sines[2:])
    points, weights = _create_quadrature()
    eigenpairs: list[Eigenpair] = []
    for eigenvalue in grid[1:-1][is_minimum]:
        for half_width in (SCAN_STEP, 1e-6):  # each search finds `shift` to a relative 1e-8
            eigenvalue += minimize_scalar(
                lambda shift, centre=eigenvalue: _fit_boundary(centre + shift, term_count)[0] ** 2,
                bounds=(-half_width, half_width),
                options={"xatol": 1e-7 * half_width},
            ).x
        coefficients = _fit_boundary(eigenvalue, term_count)[1]
        values = _evaluate_fourier_bessel(eigenvalue, points, term_count) @ coefficients
        coefficients /= (weights @ values**2) ** 0.5
        eigenpairs.append((float(eigenvalue), partial(_evaluate_mode, eigenvalue, coefficients)))
    return eigenpairs


def _evaluate_fourier_bessel(eigenvalue: float, z: np.ndarray, term_count: int) -> np.ndarray:
    """Solutions that vanish on both edges at the re-entrant corner, as (len(z), term_count)."""
    orders = 2 / 3 * np.arange(1, term_count + 1)
    radial = jv(orders, eigenvalue**0.5 * abs(z)[:, None])
    return radial * np.sin(orders * _compute_polar_angle(z)[:, None])


def _evaluate_mode(eigenvalue: float, coefficients: np.ndarray, points: np.ndarray) -> np.ndarray:
    basis = _evaluate_fourier_bessel(eigenvalue, _convert_to_complex(points), len(coefficients))
    return (basis @ coefficients)[:, None]


def _fit_boundary(eigenvalue: float, term_count: int) -> tuple[float, np.ndarray]:
    """The least ratio of boundary norm to total norm, and the coefficients that attain it."""
    fractions = (1 + np.polynomial.chebyshev.chebpts1(term_count // 2)) / 2
    boundary = _sample_polyline(CONVEX_CORNERS, fractions)
    interior = boundary * np.random.default_rng(0).random(len(boundary))
    basis = _evaluate_fourier_bessel(eigenvalue, np.append(boundary, interior), term_count)
    q, r = qr(basis, mode="economic")
    _, singular_values, right_vectors = np.linalg.svd(q[: len(boundary)])
    return singular_values[-1], solve_triangular(r, right_vectors[-1])


def _create_quadrature() -> tuple[np.ndarray, np.ndarray]:
    """Complex points and weights of Gauss rules on the triangles from the origin to each edge.

    Every triangle has height 1, and the radial nodes are graded towards the singularity.
    """
    nodes, weights = (np.array(roots_legendre(20)) + np.array([[1], [0]])) / 2
    points = np.outer(_sample_polyline(CONVEX_CORNERS, nodes), nodes**1.5)
    edge_weights = np.outer(abs(np.diff(CONVEX_CORNERS)), weights)
    return points.ravel(), np.outer(edge_weights, 1.5 * nodes**2 * weights).ravel()
