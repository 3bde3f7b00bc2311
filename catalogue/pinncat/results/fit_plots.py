"""Figures that judge a fit: data and curves, residuals, correlations and fields."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pinncat.errors import InputError
from pinncat.results.data import FittedSeries, ResultData
from pinncat.results.expressions import evaluate_expression
from pinncat.results.fields import FieldEstimate
from pinncat.results.figure import create_figure, escape_mathtext
from pinncat.results.plots import REFERENCE_STYLE, format_title

BAND_FACTOR = 1.96  # standard errors, for a 95% interval
MAX_CURVES, CURVE_POINT_COUNT, GRID_POINT_COUNT = 8, 201, 101
MAX_DRAWN_POINTS, MAX_BAR_POINTS = 3000, 300  # of a series; more hide each other
MAX_PANELS, PANEL_WIDTHS = 200, {1: 5.6, 2: 5.0, 3: 4.0, 4: 3.4}  # inches, by the column count
MAX_LABELLED_UNKNOWNS = 12


def select_fit_plots(result: ResultData) -> dict[str, Callable[[ResultData], Figure]]:
    """Return the plotting functions that apply to `result`, by the stem of their file's name."""
    plots: dict[str, Callable[[ResultData], Figure]] = {}
    if _list_series(result):
        plots |= {"fit": plot_fit, "residuals": plot_residuals}
    if any(unknown.correlations for unknown in result.unknowns.values()):
        plots["correlations"] = plot_correlations
    return plots | ({"fields": plot_fields} if result.unknown_fields else {})


def plot_fit(result: ResultData) -> Figure:
    """Plot each experiment's data with error bars, and the fit with its 95% band."""
    figure, panels = _create_panels(result, "data, fit and 95% band")
    for axes, experiment, series in panels:
        axis, groups = _group_points(series)
        function = _get_function(experiment, series.name)
        name = escape_mathtext(series.name)
        if groups is None:
            _draw_parity(axes, experiment, series, function)
            axes.set(xlabel=f"fitted {name}", ylabel=f"observed {name}")
            continue
        for index, (label, rows) in enumerate(_label_groups(experiment, series, axis, groups)):
            x, color = series.points[rows, axis], f"C{index}"
            sigma = None if series.sigma is None else series.sigma[rows]
            _draw_points(axes, x, series.values[rows], sigma, color=color, label=label)
            if function is None:  # the stored values at the data
                axes.plot(np.sort(x), series.fitted[rows][np.argsort(x)], color=color)
            else:
                _draw_curve(axes, experiment, function, series.points[rows[0]], axis, color)
        axes.set(xlabel=escape_mathtext(experiment.layout.coords[axis]), ylabel=name)
        if axes.get_legend_handles_labels()[0]:
            axes.legend(fontsize=8)
    return figure


def plot_residuals(result: ResultData) -> Figure:
    """Plot observed minus fitted values, in standard deviations if there are any."""
    figure, panels = _create_panels(result, "residuals")
    for axes, experiment, series in panels:
        axis, groups = _group_points(series)
        x = series.fitted if groups is None else series.points[:, axis]
        for index, rows in enumerate(groups or [np.arange(len(x))]):
            _draw_points(axes, x[rows], series.residuals[rows], None, color=f"C{index}")
        axes.axhline(0, color="0.3", linewidth=0.8)
        if series.sigma is not None:
            axes.axhspan(-BAND_FACTOR, BAND_FACTOR, color="0.92", zorder=0)
        xlabel = f"fitted {series.name}" if groups is None else experiment.layout.coords[axis]
        ylabel = f"residual of {series.name}" + " / σ" * (series.sigma is not None)
        axes.set(xlabel=escape_mathtext(xlabel), ylabel=escape_mathtext(ylabel))
    return figure


def plot_correlations(result: ResultData) -> Figure:
    """Plot the matrix of the unknowns' correlations."""
    matrix, names = result.correlations, list(map(escape_mathtext, result.unknowns))
    if np.isnan(matrix).all():
        raise InputError("There are no correlations, as no unknown has a standard error.")
    width = min(max(5.6, 0.6 * len(names)), 16)
    figure, ((axes,),) = create_figure(
        1, 1, format_title(result, "correlations", include_experiment=False), width
    )
    figure.colorbar(axes.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1), ax=axes)
    axes.set_xticks(range(len(names)), names, rotation=45, ha="right")
    axes.set_yticks(range(len(names)), names)
    for (row, column), value in np.ndenumerate(
        matrix if len(names) <= MAX_LABELLED_UNKNOWNS else []
    ):
        text, color = "" if np.isnan(value) else f"{value:.2f}", "1" if abs(value) > 0.6 else "0"
        axes.text(column, row, text, ha="center", va="center", color=color, fontsize=9)
    return figure


def plot_fields(result: ResultData) -> Figure:
    """Plot each field with its 95% band; in a plane, beside its standard error.

    A third coordinate is fixed at the middle of its range.
    """
    if not (fields := result.unknown_fields):
        raise InputError("The problem has no unknown field to plot.")
    column_count = 1 + any(len(field.coords) > 1 for field in fields.values())
    figure, grid = create_figure(
        len(fields), column_count, format_title(result, "unknown fields", include_experiment=False)
    )
    for row, (name, field) in zip(grid, fields.items(), strict=True):
        if len(field.coords) > 1:
            _draw_plane_field(row, result, name, field)
            continue
        x = np.linspace(field.basis.lower, field.basis.upper, 4 * CURVE_POINT_COUNT)
        if reference := result.problem and result.problem.reference_fields.get(name):
            row[0].plot(x, reference(x), **REFERENCE_STYLE)
        stderr = None if field.covariance is None else field.band(x)[:, 0]
        _draw_band(row[0], x[:, 0], field.predict(x)[:, 0], stderr, "C0", "fit and 95% band")
        row[0].set(xlabel=escape_mathtext(field.coords[0]), ylabel=escape_mathtext(name))
        row[0].legend()
        for axes in row[1:]:
            axes.remove()
    return figure


def _list_series(result: ResultData) -> list[tuple[ResultData, FittedSeries]]:
    parts: Sequence[ResultData] = result.experiments or [result]
    return [(part, series) for part in parts for series in part.series]


def _create_panels(
    result: ResultData, subject: str
) -> tuple[Figure, list[tuple[Axes, ResultData, FittedSeries]]]:
    """One for each series of each experiment."""
    if not (pairs := _list_series(result)):
        raise InputError("The run has no observations to plot.")
    if len(pairs) > MAX_PANELS:
        pairs, subject = pairs[:MAX_PANELS], f"{subject}, of the first {MAX_PANELS} series"
    column_count = 2 if len(pairs) == 4 else min(len(pairs), 3 + (len(pairs) > 9))
    row_count = math.ceil(len(pairs) / column_count)
    title = format_title(result, subject, include_experiment=not result.experiments)
    figure, grid = create_figure(row_count, column_count, title, PANEL_WIDTHS[column_count])
    for axes in grid.flat[len(pairs) :]:
        axes.remove()
    for axes, (experiment, _) in zip(grid.flat, pairs if result.experiments else (), strict=False):
        axes.set_title(escape_mathtext(experiment.experiment_label), fontsize=10)
    return figure, [(axes, *pair) for axes, pair in zip(grid.flat, pairs, strict=False)]


def _group_points(series: FittedSeries) -> tuple[int, list[np.ndarray] | None]:
    """The axis with most values, and the rows on each line along it; None if there are many."""
    axis = int(np.argmax([len(np.unique(column)) for column in series.points.T]))
    others = np.pad(np.delete(series.points, axis, 1), ((0, 0), (0, 1)))
    lines, labels = np.unique(others, axis=0, return_inverse=True)
    if len(lines) > MAX_CURVES or (len(lines) > 1 and len(lines) == len(labels)):
        return axis, None
    return axis, [np.flatnonzero(labels == index) for index in range(len(lines))]


def _label_groups(
    result: ResultData, series: FittedSeries, axis: int, groups: list[np.ndarray]
) -> Iterator[tuple[str, np.ndarray]]:
    for rows in groups:
        pairs = enumerate(zip(result.layout.coords, series.points[rows[0]], strict=True))
        label = ", ".join(f"{name} = {value:g}" for i, (name, value) in pairs if i != axis)
        yield escape_mathtext(label), rows


def _get_function(result: ResultData, name: str) -> Callable[[np.ndarray], np.ndarray] | None:
    """From points to the quantity `name`, (N,); None if that needs code that the run lacks."""
    if name in result.layout.outputs:
        return lambda x: result.model.predict(x)[:, result.layout.outputs.index(name)]
    if result.problem and (observable := result.problem.observables.get(name)):
        return lambda x: evaluate_expression(result.model, observable, x)[:, 0]
    return None


def _draw_points(
    axes: Axes, x: np.ndarray, y: np.ndarray, sigma: np.ndarray | None, **style: Any
) -> None:
    step, is_dense = math.ceil(len(x) / MAX_DRAWN_POINTS), len(x) > MAX_BAR_POINTS
    style |= {"markersize": 1.5, "alpha": 0.3} if is_dense else {"markersize": 3.5}
    axes.errorbar(
        x[::step], y[::step], None if is_dense else sigma, fmt="o", linewidth=0.9, **style
    )


def _draw_band(
    axes: Axes, x: np.ndarray, y: np.ndarray, stderr: np.ndarray | None, color: str, label: str = ""
) -> None:
    axes.plot(x, y, color=color, linewidth=1.1, label=label, zorder=3)
    if stderr is not None:
        half_width = BAND_FACTOR * stderr
        axes.fill_between(x, y - half_width, y + half_width, color=color, alpha=0.3, linewidth=0)


def _draw_curve(
    axes: Axes,
    result: ResultData,
    function: Callable[[np.ndarray], np.ndarray],
    point: np.ndarray,
    axis: int,
    color: str,
) -> None:
    """Along `axis`, through `point`."""
    points = np.tile(point, (CURVE_POINT_COUNT, 1))
    points[:, axis] = np.linspace(result.layout.lower[axis], result.solved_upper[axis], len(points))
    is_inside = ~result.is_outside(points)
    values, stderr = np.full((2, len(points)), np.nan)
    values[is_inside] = (evaluate := partial(function, points[is_inside]))()
    if result.has_band:
        stderr[is_inside] = result.propagate_covariance(evaluate)
    _draw_band(axes, points[:, axis], values, stderr, color)


def _draw_parity(
    axes: Axes,
    result: ResultData,
    series: FittedSeries,
    function: Callable[[np.ndarray], np.ndarray] | None,
) -> None:
    """Scattered data against the fit, whose band lies along the diagonal."""
    _draw_points(axes, series.fitted, series.values, series.sigma, color="C0")
    rows = np.argsort(series.fitted)[:: math.ceil(len(series.fitted) / CURVE_POINT_COUNT)]
    stderr = None
    if function is not None and result.has_band:
        stderr = result.propagate_covariance(partial(function, series.points[rows]))
    _draw_band(axes, series.fitted[rows], series.fitted[rows], stderr, "C1")


def _draw_plane_field(row: np.ndarray, result: ResultData, name: str, field: FieldEstimate) -> None:
    lower, upper = field.basis.lower, field.basis.upper
    x, y = np.linspace(lower[:2], upper[:2], GRID_POINT_COUNT).T
    points = np.tile(np.add(lower, upper) / 2, (len(x) * len(y), 1))
    points[:, :2] = np.stack(np.meshgrid(x, y), -1).reshape(-1, 2)
    axes_indices = [result.layout.coords.index(coord) for coord in field.coords]
    full = np.tile(np.add(result.layout.lower, result.layout.upper) / 2, (len(points), 1))
    full[:, axes_indices] = points
    is_outside = result.is_outside(full)[:, None]
    stderr = np.full((len(points), 1), np.nan) if field.covariance is None else field.band(points)
    panels = {
        name: (field.predict(points), "viridis"),
        f"standard error of {name}": (stderr, "magma"),
    }
    for axes, (label, (values, colors)) in zip(row, panels.items(), strict=True):
        image = np.where(is_outside, np.nan, values).reshape(len(y), -1)
        mesh = axes.pcolormesh(x, y, image, cmap=colors, shading="gouraud", rasterized=True)
        axes.figure.colorbar(mesh, ax=axes, label=escape_mathtext(label))
        axes.set(xlabel=escape_mathtext(field.coords[0]), ylabel=escape_mathtext(field.coords[1]))
        axes.locator_params(nbins=5)
        if len(field.coords) > 2:
            axes.set_title(escape_mathtext(f"{field.coords[2]} = {points[0, 2]:g}"), fontsize=10)
    for _, series in _list_series(result) if len(field.coords) == 2 else ():
        sensors = series.points[:: math.ceil(len(series.points) / MAX_BAR_POINTS), axes_indices]
        row[1].plot(*sensors.T, ".", color="c", markersize=3)
