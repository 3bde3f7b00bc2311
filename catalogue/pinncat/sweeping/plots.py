"""The figure of a sweep."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from lagrange_ext import Status
from pinncat.errors import create_name_error
from pinncat.results.figure import create_figure, escape_mathtext
from pinncat.specification.measurements import format_params
from pinncat.sweeping.grid import Grid

MAX_COLUMNS, MAX_LEGEND_ENTRIES = 3, 10
PANEL_WIDTH = 4.6  # inches, if there are several
LOG_RATIO = 30  # of the largest value to the smallest, above which an axis may be logarithmic


def plot_sweep(
    grid: Grid,
    rows: Sequence[dict[str, Any]],
    statuses: Sequence[str],
    x: str | None,
    names: Sequence[str],
) -> Figure:
    """A panel for each of `names`, with a curve for each combination of the other parameters."""
    parameter = x if x in grid.over else max(grid.over, key=lambda name: len(grid.over[name]))
    for name in (x := x or parameter, *names):
        if name not in rows[0]:
            raise create_name_error("column", name, rows[0])
    curves: dict[str, list[int]] = {}
    for index in grid.list_path():
        others = {name: rows[index][name] for name in grid.over if name != parameter}
        curves.setdefault(format_params(others), []).append(index)
    column_count = min(len(names), MAX_COLUMNS if len(names) != 4 else 2)
    options: dict[str, Any] = {"panel_width": PANEL_WIDTH} if len(names) > 1 else {}
    figure, panels = create_figure(
        math.ceil(len(names) / column_count), column_count, grid.job.definition.name, **options
    )
    is_converged, abscissas = np.equal(statuses, Status.CONVERGED), _get_column(rows, x)
    for axes, name in zip(panels.flat, names, strict=False):
        values = _get_column(rows, name)
        for label, indices in curves.items():
            shown = np.where(is_converged, values, np.nan)[indices]
            axes.plot(abscissas[indices], shown, ".-", label=escape_mathtext(label))
        if np.isfinite(values[~is_converged]).any():
            axes.plot(abscissas[~is_converged], values[~is_converged], "kx", label="not converged")
        axes.set(xlabel=escape_mathtext(x), ylabel=escape_mathtext(name))
        for set_scale, column in ((axes.set_xscale, abscissas), (axes.set_yscale, values)):
            if _spans_decades(column):
                set_scale("log")
    for axes in panels.flat[len(names) :]:
        axes.remove()
    if 0 < len(panels.flat[0].get_legend_handles_labels()[0]) <= MAX_LEGEND_ENTRIES:
        panels.flat[0].legend(fontsize="small")
    return figure


def _get_column(rows: Sequence[dict[str, Any]], name: str) -> np.ndarray:
    """Numbers, with NaN for None; or text, if any value is no number."""
    values = [row[name] for row in rows]
    if all(isinstance(value, Real | None) for value in values):
        return np.array(values, dtype=float)
    return np.array([escape_mathtext(str(value)) for value in values])


def _spans_decades(values: np.ndarray) -> bool:
    """Whether most values would crowd at the low end of a linear axis."""
    if values.dtype.kind != "f" or not len(values := values[np.isfinite(values)]):
        return False
    low, high = values.min(), values.max()
    return bool(0 < LOG_RATIO * low < high and np.median(values) < high / 4)
