"""How fast a small perturbation of an initial-value problem grows, with frozen coefficients."""

import numpy as np

from lagrange_ext.discretization.factorization import Factorization

POINT_COUNTS = 4, 15  # for an ODE, where the largest rate counts, and a PDE, where the median does
MIN_INVERSE = 1e-6  # a smaller eigenvalue of the inverse belongs to an algebraic constraint
SHIFT = 0.7  # over the slab's duration; any value that is no eigenvalue


def compute_growth_rate(factorization: Factorization) -> float:
    """The largest real part of λ for which exp(λ t) times half a wave across the box is a mode."""
    system, rows = factorization.discretization, factorization.rows[0]
    partition, indices = system.partition, np.array(rows.indices)
    count, _, size, point_count = rows.sensitivity.shape
    if count != size:
        return 0.0
    points, measures = system.row_sets[0].points, system.row_sets[0].measures
    volumes = (measures * partition.widths.prod(1)[points.cells]).cumsum()
    quantiles = np.linspace(0, 1, POINT_COUNTS[partition.dim > 1]) * volumes[-1]
    sample = np.searchsorted(volumes, quantiles).clip(0, point_count - 1)
    duration, order = partition.widths[0, -1], indices[:, -1].max()
    wavenumbers = np.append(1j * np.pi / system.context.problem.domain.extent[:-1], 1 / duration)
    factors = (wavenumbers**indices).prod(1).real * (
        np.arange(order + 1)[:, None] == indices[:, -1]
    )
    symbols = np.einsum(
        "kt,ctop,o->kpco", factors, rows.sensitivity[..., sample], factorization.scale
    )
    symbols /= np.abs(symbols).sum((0, 3), keepdims=True) + 1e-300
    # The companion pencil A + λB, inverted about the shift, since B may be singular.
    a = np.tile(-np.eye(order * size, k=size), (len(sample), 1, 1))
    b = np.tile(np.eye(order * size), (len(sample), 1, 1))
    a[:, -size:], b[:, -size:, -size:] = np.concatenate(symbols[:-1], 2), symbols[-1]
    inverses = np.linalg.eigvals(np.linalg.pinv(a + SHIFT * b) @ b)
    is_finite = np.abs(inverses) > MIN_INVERSE
    rates = np.where(is_finite, SHIFT - (1 / np.where(is_finite, inverses, 1)).real, 0).max(1)
    return float(rates.max() if partition.dim == 1 else np.median(rates)) / duration
