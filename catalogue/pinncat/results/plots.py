"""Figures of one run."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

import lagrange_ext as ext
from lagrange_ext.geometry.queries import has_time
from pinncat.results.data import ResultData
from pinncat.results.figure import TITLE_HEIGHT, create_figure, escape_mathtext
from pinncat.results.slices import WIDE_ASPECT_RATIO, Slice
from pinncat.results.summary import describe_architecture
from pinncat.specification.settings import PIECEWISE

REFERENCE_STYLE = {"color": "0.75", "linewidth": 4, "label": "reference", "zorder": 1}
ERROR_DYNAMIC_RANGE = 1e3  # the largest error over the smallest that the scale shows
MIN_PLOTTED_ERROR = 1e-16  # the top of the scale for an exact solution
DEFAULT_SNAPSHOT_COUNT = 3
WIDE_PANEL_WIDTH, LABEL_HEIGHT = 10, 1.0  # inches


def select_plots(result: ResultData) -> dict[str, Callable[[ResultData], Figure]]:
    """Return the plotting functions that apply to `result`, by the stem of their file's name."""
    plots: dict[str, Callable[[ResultData], Figure]] = {
        "solution": plot_solution,
        "loss": plot_loss,
    }
    if result.problem and result.problem.reference:
        plots["error"] = plot_error
    if len(result.layout.coords) > 1:
        title = format_title(result, "snapshots")
        plots["snapshots"] = lambda data: plot_snapshots({data.architecture: data}, title)
    if result.architecture == PIECEWISE:
        plots["cells"] = plot_cells
    return plots


def plot_solution(result: ResultData, show_cells: bool = False) -> Figure:
    """Plot each output; in one dimension, together with the reference and the observations."""
    if len(result.modes) > 1:
        return _plot_modes(result, show_cells)
    domain_slice, outputs = Slice(result, {}), result.layout.outputs
    figure, panels = _create_panels(domain_slice, len(outputs), format_title(result, "solution"))
    solution = domain_slice.evaluate_solution()
    reference = domain_slice.evaluate_reference() if domain_slice.is_line else None
    for i, (axes, values) in enumerate(zip(panels, solution, strict=True)):
        if reference is None:
            domain_slice.draw(axes, values, outputs[i])
        else:
            domain_slice.draw(axes, reference[i], outputs[i], **REFERENCE_STYLE)
            domain_slice.draw(axes, values, outputs[i], label=result.architecture)
        if show_cells:
            domain_slice.draw_cells(axes)
        if domain_slice.is_line:
            _draw_observations(axes, result, i)
        if axes.get_legend_handles_labels()[0]:
            axes.legend()
    if result.problem and result.problem.streamlines:
        indexes = [outputs.index(name) for name in result.problem.streamlines]
        domain_slice.draw_streamlines(panels[indexes[0]], solution[indexes])
    return figure


def plot_cells(result: ResultData) -> Figure:
    """Plot the cells over the first output.

    One coordinate gets a second panel with their widths, and three get a panel for each snapshot.
    """
    layout = result.layout
    snapshots = _list_snapshots(result) if len(layout.coords) > 2 else [{}]
    is_line = len(layout.coords) == 1
    title = format_title(result, "cells", describe_architecture(result))
    figure, row = _create_panels(Slice(result, snapshots[0]), len(snapshots) + is_line, title)
    for axes, fixed_coords in zip(row, snapshots, strict=False):
        domain_slice = Slice(result, fixed_coords)
        domain_slice.draw(axes, domain_slice.evaluate_solution()[0], layout.outputs[0])
        domain_slice.draw_cells(axes)
    if is_line:
        lower, upper = domain_slice.cell_lower[:, 0], domain_slice.cell_upper[:, 0]
        row[1].plot((lower + upper) / 2, upper - lower, ".")
        row[1].set(xlabel=row[0].get_xlabel(), ylabel="cell width", yscale="log")
        row[1].set_xlim(row[0].get_xlim())
    return figure


def plot_error(result: ResultData) -> Figure:
    """Plot each output's absolute error in the scored region, on a logarithmic scale."""
    domain_slice, outputs = Slice(result, {}), result.layout.outputs
    subject = f"error\non {result.region}" if result.region else "error"
    figure, panels = _create_panels(domain_slice, len(outputs), format_title(result, subject))
    solution = domain_slice.evaluate_solution()
    errors = np.abs(solution - domain_slice.evaluate_reference(scored_only=True))
    for axes, error, name in zip(panels, errors, outputs, strict=True):
        upper = np.max(error, where=np.isfinite(error), initial=MIN_PLOTTED_ERROR)
        lower = upper / ERROR_DYNAMIC_RANGE
        style = {} if domain_slice.is_line else {"cmap": "magma", "norm": LogNorm(lower, upper)}
        domain_slice.draw(axes, np.maximum(error, lower), f"|error in {name}|", **style)
        if domain_slice.is_line:
            axes.set_yscale("log")
    return figure


def plot_snapshots(results: Mapping[str, ResultData], title: str) -> Figure:
    """Plot a row for each labelled result and output, and a column for each snapshot.

    A snapshot that is a plane gets a second column for its error, if there is a reference.
    """
    first = next(iter(results.values()))
    snapshots, outputs = _list_snapshots(first), first.layout.outputs
    is_plane = len(first.layout.coords) > 2
    has_reference = first.problem is not None and first.problem.reference is not None
    stride = 2 if is_plane and has_reference else 1
    panel_width = 4.6 if is_plane or not snapshots[0] else 3.3
    figure, grid = create_figure(
        len(results) * len(outputs), len(snapshots) * stride, title, panel_width
    )
    for k, (label, result) in enumerate(results.items()):
        if len(results) > 1 and result.status != ext.Status.CONVERGED:
            label = f"{label} ({result.status})"
        for j, fixed_coords in enumerate(snapshots):
            domain_slice = Slice(result, fixed_coords)
            solution, reference = (
                domain_slice.evaluate_solution(),
                domain_slice.evaluate_reference(),
            )
            for i, name in enumerate(outputs):
                row = grid[k * len(outputs) + i]
                if is_plane:
                    domain_slice.draw(row[stride * j], solution[i], f"{name}, {label}")
                    if reference is not None:
                        error = solution[i] - reference[i]
                        domain_slice.draw(row[stride * j + 1], error, f"error in {name}")
                else:
                    if reference is not None:
                        domain_slice.draw(row[j], reference[i], name, **REFERENCE_STYLE)
                    style = {"label": escape_mathtext(label), "color": f"C{k}"}
                    domain_slice.draw(row[j], solution[i], name, **style)
                    row[0].legend(fontsize=8)
    return figure


def plot_loss(result: ResultData) -> Figure:
    """Plot the training loss and the error estimate against time."""
    figure, ((axes,),) = create_figure(1, 1, format_title(result, "training"))
    seconds = [record.seconds for record in result.history]
    axes.plot(seconds, [record.loss for record in result.history], label="training loss")
    if result.error_estimate is not None:
        estimates = [record.error_estimate or np.nan for record in result.history]
        axes.step(
            seconds, estimates, where="post", marker="o", markevery=[-1], label="estimated error"
        )
        axes.axhline(result.settings["tol"], color="0.5", linestyle=":", label="tol")
    axes.set(xlabel="seconds", yscale="log")
    axes.legend()
    return figure


def _create_panels(domain_slice: Slice, count: int, title: str) -> tuple[Figure, np.ndarray]:
    """Side by side; or, for a wide domain, one above the other."""
    if (ratio := domain_slice.aspect_ratio) <= WIDE_ASPECT_RATIO:
        figure, grid = create_figure(1, count, title)
    else:
        figure, grid = create_figure(count, 1, title, WIDE_PANEL_WIDTH)
        figure.set_figheight(TITLE_HEIGHT + count * (WIDE_PANEL_WIDTH / ratio + LABEL_HEIGHT))
    return figure, grid.ravel()


def _plot_modes(result: ResultData, show_cells: bool) -> Figure:
    mode_count = len(result.modes)
    column_count = 2 if mode_count == 4 else min(mode_count, 3)
    row_count = math.ceil(mode_count / column_count)
    figure, grid = create_figure(row_count, column_count, format_title(result, "modes"), 4.4)
    for axes, mode in zip(grid.flat, result.modes, strict=False):
        domain_slice = Slice(mode, {})
        domain_slice.draw(axes, domain_slice.evaluate_solution()[0], mode.layout.outputs[0])
        if show_cells:
            domain_slice.draw_cells(axes)
        values = (f"{name} = {unknown.value:.8g}" for name, unknown in mode.unknowns.items())
        axes.set_title(escape_mathtext(", ".join(values)))
    for axes in grid.flat[mode_count:]:
        axes.remove()
    return figure


def _draw_observations(axes: Axes, result: ResultData, component: int) -> None:
    style: dict[str, Any] = {"fmt": ".", "color": "C3", "label": "observed", "zorder": 1.5}
    for condition in result.model.data.bcs if result.model.data else ():
        if (
            isinstance(condition, ext.Observations)
            and condition.component == component
            and not condition.observable
        ):
            sigma = None if condition.sigma is None else condition.sigma[:, 0]
            axes.errorbar(condition.points[:, 0], condition.values[:, 0], sigma, **style)


def _list_snapshots(result: ResultData) -> list[dict[str, float]]:
    """Return each snapshot's fixed coordinate: by default, equal steps in the last one.

    The final time is always among them.
    """
    layout, end = result.layout, result.solved_upper[-1]
    if len(layout.coords) == 1:
        return [{}]
    declared = [
        {name: value}
        for name, values in (result.problem.snapshots if result.problem else {}).items()
        for value in values
        if name != layout.coords[-1] or result.solved_end is None or value <= end
    ]
    is_timed = has_time(result.geometry)
    steps = np.linspace(layout.lower[-1], end, DEFAULT_SNAPSHOT_COUNT + 2 - is_timed)[1:]
    snapshots = declared or [
        {layout.coords[-1]: value} for value in steps[:DEFAULT_SNAPSHOT_COUNT].tolist()
    ]
    final = {layout.coords[-1]: end}
    return [*snapshots, final] if is_timed and final not in snapshots else snapshots


def format_title(
    result: ResultData,
    subject: str,
    architecture: str | None = None,
    include_experiment: bool = True,
) -> str:
    """Return the title of a figure, with the qualifications of `result`."""
    sample_count = result.settings["samples"]
    note = f"\ntrained with {sample_count} samples of the reference" if sample_count else ""
    if include_experiment and result.experiment_params:
        note += f"\nfor {result.experiment_label}"
    if result.solved_end is not None:
        note += f"\nsolved up to {result.format_solved_end()}"
    if result.status != ext.Status.CONVERGED:
        note += f"\nnot converged: {result.status}"
    return f"{result.name} ({architecture or result.architecture}): {subject}{note}"
