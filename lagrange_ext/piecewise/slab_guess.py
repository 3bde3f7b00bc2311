"""Initial guesses for a slab, from the solution on another. They act on the series in time."""

from dataclasses import replace

import numpy as np

from lagrange_ext.cells.iterate import PiecewiseIterate, truncate_series
from lagrange_ext.cells.legendre import (
    Degrees,
    evaluate_polynomials,
    get_gauss_rule,
    get_projection_matrix,
)
from lagrange_ext.cells.partition import Partition
from lagrange_ext.cells.points import MAX_LOCAL_COORDINATE

EXTRAPOLATION_NODES = np.linspace(0.4, 1, 4)  # in the local time of the last slab


def extrapolate_slab(
    last: PiecewiseIterate, partition: Partition, degrees: Degrees
) -> PiecewiseIterate:
    """Continue `last` by the cubic through its values near its end."""
    times, nodes = _compute_local_times(last, partition, degrees), EXTRAPOLATION_NODES
    cubic = np.vander(times - 1, len(nodes)) @ np.linalg.inv(np.vander(nodes - 1))
    return _transfer(
        last, cubic @ evaluate_polynomials(nodes, last.degrees[-1]), partition, degrees
    )


def project_slab(
    similar: PiecewiseIterate, partition: Partition, degrees: Degrees
) -> PiecewiseIterate:
    """As `PiecewiseIterate.project` does, from one slab to another at about the same time."""
    if partition.has_same_cells(similar.partition) and degrees >= similar.degrees:
        return similar.project(partition, degrees)
    times = _compute_local_times(similar, partition, degrees)
    times = times.clip(-MAX_LOCAL_COORDINATE, MAX_LOCAL_COORDINATE)
    return _transfer(similar, evaluate_polynomials(times, similar.degrees[-1]), partition, degrees)


def _compute_local_times(
    source: PiecewiseIterate, partition: Partition, degrees: Degrees
) -> np.ndarray:
    """The Gauss nodes in time of `partition`, in the local coordinate of `source`."""
    fractions = (get_gauss_rule((degrees[-1] + 1,))[0][:, 0] + 1) / 2
    offset = partition.lower[0, -1] - source.partition.lower[0, -1]
    return 2 * (offset + partition.widths[0, -1] * fractions) / source.partition.widths[0, -1] - 1


def _transfer(
    source: PiecewiseIterate, to_nodes: np.ndarray, partition: Partition, degrees: Degrees
) -> PiecewiseIterate:
    """`to_nodes` maps a series in time of `source` to the values at the new Gauss nodes."""
    series = get_projection_matrix(len(to_nodes), degrees[-1]) @ to_nodes @ source.coefficients
    if partition.dim > 1:  # each term in time is an output of a function of space
        boxes, new_boxes = (p.select(slice(None), -1) for p in (source.partition, partition))
        section = replace(
            source, partition=boxes, coefficients=series.reshape(*series.shape[:-2], -1)
        )
        columns = section.project(new_boxes, degrees[:-1]).coefficients
        series = columns.reshape(*columns.shape[:-1], *series.shape[-2:])
    return replace(source, partition=partition, coefficients=truncate_series(series, degrees))
