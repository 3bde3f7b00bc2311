"""Local error indicators, relative to the outputs' magnitudes. They steer the refinement only."""

from typing import NamedTuple

import numpy as np

from lagrange_ext.cells.iterate import PiecewiseIterate
from lagrange_ext.cells.legendre import project_values
from lagrange_ext.cells.partition import Partition
from lagrange_ext.discretization.factorization import Factorization
from lagrange_ext.discretization.newton import NewtonResult
from lagrange_ext.discretization.probes import Probes
from lagrange_ext.discretization.simplified_newton import StageResult
from lagrange_ext.discretization.stages import StageSolver
from lagrange_ext.discretization.system import EXTRA_POINTS, Discretization
from lagrange_ext.discretization.weights import CELL_WAVENUMBER, compute_row_weights
from lagrange_ext.geometry.domain import Domain

UNSEEN_RATIO = 3  # of the residual at the probes to the rest, above which they choose the axis
MIXED_ORDER_EXPONENT = 0.25
TIME_TAIL_WEIGHTS = 0.1, 1.0  # of the two highest terms; the last alone may vanish by symmetry


class Indicators(NamedTuple):
    """Root mean squares within each cell."""

    errors: np.ndarray  # (cells,)
    tails: np.ndarray  # (cells, dim): the part of the solution that each axis fails to resolve
    scale: np.ndarray  # (outputs,), that they are relative to
    imbalance: float  # the equation's mean residual, as the error that it would cause
    lifetimes: np.ndarray | float = 0.0  # of an error that a cell cannot resolve, if known


def compute_indicators(
    discretization: Discretization, result: NewtonResult, probes: Probes | None
) -> Indicators:
    """From the residual at the collocation points and the probes, and from the series' tails."""
    partition, factorization = discretization.partition, result.factorization
    scale = factorization.compute_scale(result.iterate)
    squares = _sum_squares(
        discretization, result.residuals, _weight_at_degrees(discretization, factorization, scale)
    )
    context, domain = discretization.context, discretization.context.problem.domain
    if context.orders.max() > 2 and len(domain.reentrant_corners):
        # There, the same error in a smaller cell acts as a larger point load.
        squares /= (partition.widths / domain.extent).prod(1) ** (context.orders.max() / 2 - 1)
    elif partition.dim == context.sampler.dim == 2 and np.ptp(context.orders.max(1)):
        # An output of lower order, such as a pressure, amplifies the error of a small cell.
        squares /= (partition.widths / domain.extent).prod(1) ** MIXED_ORDER_EXPONENT
    tails = measure_tails(discretization, result.iterate, scale)
    if discretization.is_square:
        squares += tails[:, 0] ** 2
    seen, space = np.sqrt(squares)[:, None], slice(context.sampler.dim)
    if partition.dim > 1:
        tails[discretization.is_cut, space] = 0
        tails += seen * _measure_roughness(
            discretization, result.residuals[0] * factorization.weights[0]
        )
    unseen = probes.measure_residual(result.iterate, scale) if probes else 0 * tails
    errors = np.sqrt(squares + np.square(unseen).sum(1))
    tails += unseen * (unseen > UNSEEN_RATIO * seen)
    return Indicators(errors, tails, scale, _measure_imbalance(discretization, result, scale))


def compute_stage_indicators(
    system: Discretization, stages: StageSolver, result: StageResult, probes: Probes
) -> Indicators:
    """The residual shows the error in space, and the series' tail that in time.

    A probe also sees the jump at the slab's start, so it counts only where it sees far more.
    """
    factorization, series = stages.factorization, result.iterate.coefficients
    scale = factorization.compute_scale(result.iterate)
    weights = _weight_at_degrees(system, factorization, scale)
    seen = np.sqrt(_sum_squares(system, stages.lift_residuals(result.residuals), weights))[:, None]
    in_time = np.pad(TIME_TAIL_WEIGHTS, (series.shape[-2] - len(TIME_TAIL_WEIGHTS), 0))[:, None]
    in_space = compute_tail_weights(np.array([system.degrees[:-1]]))[..., None, :]
    tails = np.sqrt(
        np.column_stack(
            [(system.measure_cells(series * f) / scale**2).sum(1) for f in (*in_space, in_time)]
        )
    )
    shares = (
        np.where(system.is_cut[:, None], np.square(system.partition.widths), tails)[:, :-1] + 1e-300
    )
    tails = np.hstack([seen * shares / shares.max(1, keepdims=True), tails[:, -1:]])
    unseen = probes.measure_residual(result.iterate, scale)
    floors = (
        _sum_squares(system, result.residuals, factorization.weights)
        * (factorization.scale / scale).max() ** 2
    )
    unseen *= (np.square(unseen).sum(1) > UNSEEN_RATIO**2 * floors)[:, None]
    errors = np.linalg.norm(np.hstack([seen, tails[:, -1:], unseen]), axis=1)
    wavenumbers = np.array(system.degrees) / system.partition.widths
    wavenumbers[:, -1], is_timed = 1, factorization.gains[0].indices[:, -1] > 0
    symbols = factorization.gains[0].compute_symbols(wavenumbers, scale).sum(2)
    lifetimes = (symbols[:, is_timed].sum(1) / (symbols[:, ~is_timed].sum(1) + 1e-100)).max(0)
    return Indicators(errors, tails + unseen, scale, 0.0, lifetimes)


def _weight_at_degrees(
    system: Discretization, factorization: Factorization, scale: np.ndarray
) -> list[np.ndarray]:
    """Row weights for a residual that oscillates as fast as the cells' polynomials can."""
    wavenumbers = np.array(system.degrees) / system.partition.widths
    pairs = zip(system.row_sets, factorization.gains, strict=True)
    return [compute_row_weights(row_set, gains, wavenumbers, scale) for row_set, gains in pairs]


def _sum_squares(
    system: Discretization, residuals: list[np.ndarray], weights: list[np.ndarray]
) -> np.ndarray:
    """In each cell, of the weighted rows that join at most two points and are no observations."""
    squares = np.zeros(len(system.partition))
    for row_set, residual, row_weights in zip(system.row_sets, residuals, weights, strict=True):
        group_size = len(row_set.points) // row_set.group_count
        if group_size <= 2 and not row_set.is_observed:
            values = np.tile(np.square(residual * row_weights).sum(0), group_size)
            squares += np.bincount(row_set.points.cells, values, len(squares))
    return squares


def weight_by_volume(errors: np.ndarray, partition: Partition, domain: Domain) -> np.ndarray:
    """Each cell's part of the global indicator, for a solve on all cells at once.

    The root of the volume would give the L2 norm, but a small cell's error also spreads beyond it.
    """
    return errors * (partition.widths / domain.extent).prod(1) ** 0.25


def measure_tails(
    discretization: Discretization, iterate: PiecewiseIterate, scale: np.ndarray
) -> np.ndarray:
    """The size of the series' highest terms, divided among the axes: (cells, dim)."""
    tails = np.empty(iterate.partition.lower.shape)
    for axis, weights in enumerate(compute_tail_weights(discretization.output_degrees)):
        squares = discretization.measure_cells(iterate.coefficients * weights)
        tails[:, axis] = np.sqrt((squares / scale**2).sum(1))
    return tails


def compute_tail_weights(degrees: np.ndarray, padding: int = 0) -> np.ndarray:
    """For each axis, a factor on each coefficient of a cell; `degrees` is (outputs, dim).

    A term is among the highest if two more degrees on its dominant axes would exceed the basis.
    """
    grid = np.moveaxis(np.indices(tuple(degrees.max(0) + 1 + padding)), 0, -1)[..., None, :]
    shares = (grid / degrees) ** 4
    is_high = np.square(grid / (degrees - 1.01)).sum(-1, keepdims=True) > 1
    return np.moveaxis(is_high * shares / shares.sum(-1, keepdims=True).clip(1e-9), -1, 0)


def _measure_roughness(discretization: Discretization, residual: np.ndarray) -> np.ndarray:
    """The residual's tails over the largest of them: (cells, dim); in a cut cell, by its shape.

    A solution that ignores an unresolved layer has no tail itself.
    """
    (points, weights), is_cut = discretization.interior, discretization.is_cut
    degrees, is_whole = np.add(discretization.degrees, EXTRA_POINTS - 1), ~is_cut[points.cells]
    values = (residual / np.sqrt(weights))[:, is_whole].T.reshape(-1, *degrees + 1, len(residual))
    factors = compute_tail_weights(np.array([discretization.degrees]), EXTRA_POINTS - 1)
    series = project_values(values) * factors[:, None]
    tails = np.sqrt(np.square(series).sum(tuple(range(2, series.ndim)))).T
    widths, dim = discretization.partition.widths, discretization.context.sampler.dim
    roughness = np.zeros(widths.shape)
    roughness[:, :dim] = np.square(widths[:, :dim] / widths[:, :dim].max(1, keepdims=True))
    roughness[~is_cut] = (tails + 1e-300) / (tails.max(1, keepdims=True) + 1e-300)
    return roughness


def _measure_imbalance(
    discretization: Discretization, result: NewtonResult, scale: np.ndarray
) -> float:
    """If the problem has no solution, the residual has a part that no refinement removes."""
    equation, widths = discretization.row_sets[0], discretization.partition.widths
    wavenumbers = np.broadcast_to(
        CELL_WAVENUMBER / discretization.context.problem.domain.extent, widths.shape
    )
    symbols = result.factorization.gains[0].compute_symbols(wavenumbers, scale).sum((1, 2))
    volumes = widths.prod(1)
    means = np.abs(equation.points.sum_by_cell(result.residuals[0] * equation.measures))
    return float(((means @ volumes) / (symbols @ volumes + 1e-300)).max())
