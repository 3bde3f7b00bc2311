"""Evaluating and drawing a solution on a line or a plane through its domain."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from contourpy import contour_generator
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import CenteredNorm

import lagrange_ext as ext
from lagrange_ext.geometry.queries import contains_points, has_time
from pinncat.results.data import ResultData
from pinncat.results.figure import escape_mathtext

LINE_POINT_COUNT, GRID_POINT_COUNT = 801, 161  # along each axis
CELL_POINT_COUNT = 9  # further points of a line in each cell, which resolve thin layers
# A field gets a diverging colour map if its extremes of either sign are within this ratio.
MIN_SIGNED_EXTREME_RATIO = 0.05
TO_SCALE_ASPECT_RATIOS = 1 / 6, 6  # the range of width over height in which space is to scale
WIDE_ASPECT_RATIO = 2.5  # above it, panels are stacked and their colour bars lie below them
INTERFACE_ID, MAX_DRAWN_BREAKPOINTS = "interfaces", 50  # of one table; more would hide the solution
CURVE_REFINEMENT = 4  # of the grid, for tracing an interface
# Fractions of the stream function's extremes.
STREAMLINE_LEVELS = 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98


class Slice:
    """A grid over the first one or two coordinates that `fixed_coords` leaves free.

    Any further coordinate is fixed at the middle of its solved range.
    """

    def __init__(self, result: ResultData, fixed_coords: dict[str, float]) -> None:
        layout, self._result = result.layout, result
        bounds = dict(zip(layout.coords, zip(layout.lower, layout.upper, strict=True), strict=True))
        self._free_coords = [name for name in bounds if name not in fixed_coords][:2]
        self.is_line = len(self._free_coords) == 1
        centre = zip(bounds, np.add(layout.lower, result.solved_upper) / 2, strict=True)
        midpoints = {name: value for name, value in centre if name not in self._free_coords}
        fixed_coords = midpoints | fixed_coords
        self._title = ", ".join(f"{name} = {value:g}" for name, value in fixed_coords.items())

        point_count = LINE_POINT_COUNT if self.is_line else GRID_POINT_COUNT
        self._ticks = [np.linspace(*bounds[name], point_count) for name in self._free_coords]
        if not self.is_line and self._choose_aspect() == "equal":  # square pixels
            lengths = np.ptp(self._ticks, axis=1)
            counts = (point_count * lengths / np.sqrt(lengths.prod())).round().astype(int)
            self._ticks = [
                np.linspace(t[0], t[-1], n) for t, n in zip(self._ticks, counts, strict=True)
            ]
        self.cell_lower, self.cell_upper = self._intersect_cells(fixed_coords)
        if self.is_line:
            cell_points = np.linspace(self.cell_lower, self.cell_upper, CELL_POINT_COUNT)
            self._ticks = [np.union1d(self._ticks[0], cell_points)]
        grids = dict(zip(self._free_coords, np.meshgrid(*self._ticks), strict=True))
        columns = np.broadcast_arrays(
            *(grids[n] if n in grids else fixed_coords[n] for n in bounds)
        )
        self._points = np.stack(columns, -1).reshape(-1, len(bounds))
        self._is_inside = np.ones(len(self._points), dtype=bool)
        if result.geometry:
            self._is_inside = ~ext.is_outside(result.geometry, self._points)

    def evaluate_solution(self) -> np.ndarray:
        """Return the solution, of shape (outputs, *grid), with NaN outside the domain."""
        return self._evaluate(self._result.model.predict, self._is_inside)

    def evaluate_reference(self, scored_only: bool = False) -> np.ndarray | None:
        """Return the reference likewise, if there is one. An eigenfunction's sign is matched."""
        problem, mask = self._result.problem, self._is_inside
        if not problem or not problem.reference:
            return None
        if scored_only and problem.scored_region:
            mask = mask & np.ravel(problem.scored_region(self._points))
        reference = self._evaluate(problem.evaluate_reference, mask)
        if self._result.is_eigenproblem and np.nansum(reference * self.evaluate_solution()) < 0:
            return -reference
        return reference

    def draw(self, axes: Axes, values: np.ndarray, name: str, **style: Any) -> None:
        """Draw one output's `values` on the grid, as a curve or as an image."""
        axes.set_xlabel(escape_mathtext(self._free_coords[0]))
        axes.set_title(escape_mathtext(self._title), fontsize=10)
        if self.is_line:
            axes.plot(self._ticks[0], values, **style)
            axes.set_ylabel(escape_mathtext(name))
            self.draw_interfaces(axes)
            return
        low, high = np.fmin.reduce(values, None), np.fmax.reduce(values, None)  # NaN if all are
        if not style and min(-low, high) > MIN_SIGNED_EXTREME_RATIO * max(-low, high):
            style = {"cmap": "RdBu_r", "norm": CenteredNorm()}
        x, y = self._ticks
        extent = x[0], x[-1], y[0], y[-1]
        image = axes.imshow(
            values, origin="lower", extent=extent, aspect=self._choose_aspect(), **style
        )
        axes.set(xlim=extent[:2], ylim=extent[2:], ylabel=escape_mathtext(self._free_coords[1]))
        axes.locator_params(nbins=5)
        is_wide = self.aspect_ratio > WIDE_ASPECT_RATIO
        options: dict[str, Any] = {"location": "bottom", "shrink": 0.6} if is_wide else {}
        axes.figure.colorbar(image, ax=axes, label=escape_mathtext(name), **options)
        self.draw_interfaces(axes)

    @property
    def aspect_ratio(self) -> float:
        """Width over height, of a plane that is drawn to scale; else 1."""
        if self.is_line or self._choose_aspect() == "auto":
            return 1.0
        return float(np.ptp(self._ticks[0]) / np.ptp(self._ticks[1]))

    def draw_interfaces(self, axes: Axes) -> None:
        """Draw the breakpoints and the curved interfaces on the slice, once."""
        if any(artist.get_gid() == INTERFACE_ID for artist in axes.collections):
            return
        x, segments = self._ticks[0], []
        y = np.array([0.0, 1.0]) if self.is_line else self._ticks[1]
        for found in self._result.interfaces:
            if found.coord in self._free_coords and len(found.values) <= MAX_DRAWN_BREAKPOINTS:
                is_vertical = found.coord == self._free_coords[0]
                ends = (y if is_vertical else x)[[0, -1]]
                segments += [
                    [(v, end) if is_vertical else (end, v) for end in ends] for v in found.values
                ]
        segments += self._trace_curves()
        transform = axes.get_xaxis_transform() if self.is_line else axes.transData
        style: dict[str, Any] = {
            "colors": "0.4" if self.is_line else "0.1",
            "linewidths": 0.9,
            "linestyles": "--",
        }
        if not segments:
            return
        axes.add_collection(
            LineCollection(segments, gid=INTERFACE_ID, transform=transform, **style), autolim=False
        )

    def _trace_curves(self) -> list[Any]:
        """Polylines between the regions; on a line, a vertical one at each crossing."""
        network = self._result.model.net
        if not isinstance(network, ext.PiecewiseLagrange) or not (
            region_map := network.partition.region_map
        ):
            return []
        if self.is_line:
            changes = np.diff(region_map.classify(self._points)) != 0
            return [[(x, 0), (x, 1)] for x in self._ticks[0][1:][changes & self._is_inside[1:]]]
        ticks = [np.linspace(t[0], t[-1], CURVE_REFINEMENT * len(t)) for t in self._ticks]
        points = np.tile(self._points[0], (len(ticks[0]) * len(ticks[1]), 1))
        columns = [self._result.layout.coords.index(name) for name in self._free_coords]
        points[:, columns] = np.stack(np.meshgrid(*ticks), -1).reshape(-1, 2)
        regions = region_map.classify(points).reshape(-1, len(ticks[0]))
        is_outside = (
            ~contains_points(self._result.geometry, points) if self._result.geometry else False
        )
        indicators = (
            np.ma.array(regions == region, mask=is_outside, dtype=float)
            for region in np.unique(regions)[:-1]
        )
        return [
            line for z in indicators for line in contour_generator(ticks[0], ticks[1], z).lines(0.5)
        ]

    def draw_cells(self, axes: Axes) -> None:
        """Draw the edges of the cells that the slice intersects."""
        if not len(self.cell_lower):
            return
        if self.is_line:
            edges = np.union1d(self.cell_lower, self.cell_upper)
            style: dict[str, Any] = {"colors": "0.6", "linewidths": 0.5, "zorder": 0}
            axes.vlines(edges, 0, 1, transform=axes.get_xaxis_transform(), **style)
            return
        (x0, y0), (x1, y1) = self.cell_lower.T, self.cell_upper.T
        outlines = np.transpose([(x0, y0), (x1, y0), (x1, y1), (x0, y1), (x0, y0)], (2, 0, 1))
        for color, width in (("1", 0.9), ("0.1", 0.4)):  # visible on light and dark colours
            lines = LineCollection(list(outlines), colors=color, linewidths=width)
            axes.add_collection(lines, autolim=False)

    def draw_streamlines(self, axes: Axes, fields: np.ndarray) -> None:
        """Draw from a stream function, of shape (1, *grid), or a velocity, of shape (2, *grid)."""
        x, y = self._ticks
        if len(fields) == 2:
            axes.streamplot(x, y, fields[0], fields[1], color="0.1", linewidth=0.6, arrowsize=0.7)
            return
        extremes = np.nanmin(fields), np.nanmax(fields)  # so that a weak eddy gets levels too
        levels = np.unique(np.outer(extremes, STREAMLINE_LEVELS))
        axes.contour(x, y, fields[0], levels, colors="0.1", linewidths=0.6, linestyles="-")

    def _intersect_cells(self, fixed_coords: dict[str, float]) -> tuple[np.ndarray, np.ndarray]:
        """Return the corners of the cells on the slice, each of shape (cells, free coordinates)."""
        network, coords = self._result.model.net, self._result.layout.coords
        lower = upper = np.empty((0, len(coords)))
        if isinstance(network, ext.PiecewiseLagrange):
            lower, upper = network.lower.numpy(force=True), network.upper.numpy(force=True)
        mask = lower[:, -1] < self._result.solved_upper[-1]
        for name, value in fixed_coords.items():  # on a face, take the cells of one side
            low, high = lower[:, coords.index(name)], upper[:, coords.index(name)]
            is_last = high == high.max(initial=-np.inf)
            mask &= (low <= value) & ((value < high) | (is_last & (value == high)))
        columns = [coords.index(name) for name in self._free_coords]
        return lower[mask][:, columns], upper[mask][:, columns]

    def _choose_aspect(self) -> Literal["equal", "auto"]:
        geometry = self._result.geometry
        shows_time = has_time(geometry) and self._result.layout.coords[-1] in self._free_coords
        width, height = (np.ptp(ticks) for ticks in self._ticks)
        low, high = TO_SCALE_ASPECT_RATIOS
        return "equal" if geometry and not shows_time and low < width / height < high else "auto"

    def _evaluate(
        self, function: Callable[[np.ndarray], np.ndarray], mask: np.ndarray
    ) -> np.ndarray:
        values = np.full((len(mask), len(self._result.layout.outputs)), np.nan)
        if mask.any():
            with np.errstate(all="ignore"):
                values[mask] = function(self._points[mask])
        return values.T.reshape(-1, *map(len, reversed(self._ticks)))
