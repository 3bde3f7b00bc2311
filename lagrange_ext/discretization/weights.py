"""Row weights from the symbol of the linearized problem, under which units and widths drop out.

A row's symbol is its response to a wave of the outputs' magnitudes. A row divided by its symbol is
a relative change of the solution.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lagrange_ext.assembly.residual_blocks import BlockKind
from lagrange_ext.cells.iterate import PiecewiseIterate
from lagrange_ext.discretization.rows import LinearRows, RowSet

CELL_WAVENUMBER = 3  # times a cell's width: its smoothest mode, which has the furthest effect
MAX_THIN_CELL_FACTOR = MAX_CONTRAST = 1e6
MIN_GAIN_FRACTION = 1e-8  # of a block's largest; a row below it is fixed by a hard constraint
IMPLIED_SCALE_FRACTION = 1e-2  # of the magnitude at which an output would balance the others


class Gains(NamedTuple):
    """The mean magnitudes of a row set's sensitivities in each cell."""

    indices: np.ndarray  # (terms, dim)
    values: np.ndarray  # (components, terms, outputs, cells)

    def compute_symbols(self, wavenumbers: np.ndarray, scale: np.ndarray) -> np.ndarray:
        """(components, terms, outputs, cells), at `wavenumbers` of shape (cells, dim)."""
        powers = (wavenumbers ** self.indices[:, None]).prod(2)
        return self.values * powers[:, None] * scale[:, None]


def measure_gains(row_set: RowSet, rows: LinearRows) -> Gains:
    return Gains(np.array(rows.indices), row_set.points.average_by_cell(np.abs(rows.sensitivity)))


def compute_row_weights(
    row_set: RowSet, gains: Gains, wavenumbers: np.ndarray, scale: np.ndarray
) -> np.ndarray:
    """The root of each row's measure over its symbol: (components, groups)."""
    symbols = gains.compute_symbols(wavenumbers, scale)
    floor = MIN_GAIN_FRACTION * symbols[:, 0].sum(1).max(1, keepdims=True)
    totals = row_set.sum_groups((symbols.sum((1, 2)) + floor)[:, row_set.points.cells])
    return np.sqrt(row_set.measures) / np.where(totals > 0, totals, 1)


def compute_decay_ratios(
    equation: Gains, widths: np.ndarray, extent: np.ndarray, scale: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """How far the effect of a residual reaches across a thin cell.

    Along an axis it decays at the wavenumber at which the highest derivative balances the other
    terms. If a cell is thinner than that, a flux that is lost in it changes the solution by more
    than the cell's own symbol implies.

    Returns:
        Those wavenumbers over the cells' own, (cells, dim), and the factors on the equation's
        rows, (components, cells).
    """
    own = CELL_WAVENUMBER / widths
    terms = equation.compute_symbols(own, scale).sum(2)
    decay, factors = np.ones(widths.shape), np.ones(terms.shape[::2])
    for axis, orders in enumerate(equation.indices.T):
        by_order = np.stack([terms[:, orders == k].sum(1) for k in range(orders.max() + 1)], 1)
        for component, parts in enumerate(by_order):
            if (order := max(np.flatnonzero(parts.any(1)), default=0)) < 2:
                continue
            exponents = 1 / np.arange(order, 0, -1)[:, None]
            ratios = ((parts[:order] / (parts[order] + 1e-300)).clip(0, 1) ** exponents).max(0)
            smallest = MAX_THIN_CELL_FACTOR ** (-1 / (order - 1))
            ratios = np.maximum(ratios, np.maximum(widths[:, axis] / extent[axis], smallest))
            decay[:, axis] = np.minimum(decay[:, axis], ratios)
            factors[component] = np.maximum(factors[component], ratios ** (1.0 - order))
    return decay, factors


def scale_conductor_weights(
    row_sets: Sequence[RowSet],
    weights: list[np.ndarray],
    equation: Gains,
    iterate: PiecewiseIterate,
    scale: np.ndarray,
) -> None:
    """Raise `weights` in a good conductor that poor ones surround.

    The solution is nearly uniform there, so a flux that is negligible against the cell's symbol is
    not so against the true one. The factor is the contrast, as far as the gradient confirms it.
    """
    points, orders = row_sets[0].points, equation.indices.sum(1)
    conductivities = equation.values[:, orders == orders.max()].sum((0, 1, 2))
    axes = np.flatnonzero(equation.indices[orders == orders.max()].any(0))
    derivatives = points.evaluate(
        iterate.coefficients,
        list(map(tuple, np.eye(points.partition.dim, dtype=int)[axes].tolist())),
    )
    squares = points.average_by_cell(np.square(derivatives / scale[:, None]).sum((0, 1)))
    if not (conductivities.all() and squares.all()):
        return
    flatness = np.sqrt(np.average(squares, weights=points.partition.widths.prod(1)) / squares)
    factors = np.minimum(conductivities / conductivities.min(), flatness).clip(1, MAX_CONTRAST)
    for row_set, row_weights in zip(row_sets, weights, strict=True):
        sides = factors[row_set.points.cells].reshape(-1, row_set.group_count)
        if row_set.block and row_set.block.kind is BlockKind.INTERFACE:  # the fluxes are of level 1
            is_flux = np.arange(len(row_weights))[:, None] % max(orders.max(), 1) == 0
            row_weights *= np.where(is_flux, sides.max(0), sides.min(0))
        elif len(sides) <= 2 and not row_set.is_observed:
            row_weights *= sides.min(0)


def compute_scale_floor(equation: Gains, widths: np.ndarray, magnitudes: np.ndarray) -> np.ndarray:
    """The least scale of each output, since one that is nearly zero holds the others' errors."""
    responses = equation.compute_symbols(CELL_WAVENUMBER / widths, np.ones_like(magnitudes)).sum(1)
    orders = (equation.values.any(3) * (1 + equation.indices.sum(1))[:, None]).max(1)
    is_leading = (orders == orders.max(0))[..., None] & (responses > 0)
    totals = (responses * magnitudes[:, None]).sum(1, keepdims=True)
    implied = np.divide(totals, responses, out=np.full_like(responses, np.inf), where=is_leading)
    return IMPLIED_SCALE_FRACTION * np.nan_to_num(implied.min((0, 2)), posinf=0)
