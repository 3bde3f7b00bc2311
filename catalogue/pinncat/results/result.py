"""What `solve` and `load` return."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

import lagrange_ext as ext
from pinncat.errors import InputError
from pinncat.io.table_format import format_html_table, format_text_table
from pinncat.results import fit_plots
from pinncat.results.data import ResultData
from pinncat.results.export import export_solution
from pinncat.results.expressions import (
    Expression,
    Predicate,
    evaluate_expression,
    integrate_expression,
    move_off_faces,
)
from pinncat.results.fields import validate_points
from pinncat.results.plots import plot_solution
from pinncat.results.serialization import write_run
from pinncat.results.summary import summarize_result
from pinncat.specification.settings import PIECEWISE

UNSOLVED_WARNING = "lie beyond the solved part of the domain"


@dataclass(frozen=True, repr=False)
class Result(ResultData):
    """A solution, its status and its error estimate. docs/python.md describes each field."""

    def predict(self, points: ArrayLike) -> np.ndarray:
        """Return the solution, of shape (N, outputs), at `points` of shape (N, coords).

        With one coordinate, `points` may be a vector. Points outside the domain cause a warning,
        as do those beyond `solved_end`, where the solution is NaN.
        """
        return self.model.predict(self._validate_points(points))

    def evaluate(self, expression: Expression, points: ArrayLike) -> np.ndarray:
        """Return `expression(x, y)`, of shape (N, columns), at `points` as `predict` takes them.

        It is written as the `pde` is, so it may take derivatives. On an interface, the values are
        those of the side with the smaller coordinates.
        """
        x = move_off_faces(self, self._validate_points(points))
        return evaluate_expression(self.model, expression, x)

    def integrate(
        self, expression: Expression, on: Predicate | None = None, *, time: float | None = None
    ) -> float:
        """Return the integral of `expression(x, y)` over the geometry, its time included.

        Args:
            on: A DeepXDE predicate. The integral is then over the part of the boundary that it
                selects, and of `expression(x, y, normal)`, with the outward normal, (N, coords).
            time: For an integral over space alone, at this time.
        """
        with ext.use_float64():
            return integrate_expression(self, expression, on, time)

    def export(
        self,
        path: str | Path,
        *,
        points: int | None = None,
        times: int | Sequence[float] | None = None,
        overwrite: bool = False,
    ) -> Path:
        """Write the solution on a grid, and return the path of the file to open.

        Args:
            path: It ends in .vtu, .nc or .csv. With time, .vtu gives a series and a .pvd index.
            points: Their number on each spatial axis. The default also resolves holes and layers.
            times: A list of them, or their number; 21.
            overwrite: Whether to replace files that exist.
        """
        return export_solution(self, Path(path), points, times, overwrite)

    def band(self, points: ArrayLike, expression: Expression | None = None) -> np.ndarray:
        """Return the standard error of `predict(points)`, or of `evaluate(expression, points)`.

        It is the linearized effect of the unknowns' standard errors.
        """
        if not self.has_band:
            raise InputError(
                "A band needs unknowns that observations determine, and a run that converged with "
                "standard errors; this run has none."
            )
        x = self._validate_points(points)
        if expression is None:
            return self.propagate_covariance(partial(self.model.predict, x))
        x = move_off_faces(self, x)
        return self.propagate_covariance(partial(evaluate_expression, self.model, expression, x))

    def plot(self, cells: bool = False) -> Figure:
        """Plot each output, or each mode; with `cells`, also the edges of the cells."""
        if cells and self.architecture != PIECEWISE:
            warnings.warn(
                f"cells=True has no effect: the architecture {self.architecture} has no cells.",
                stacklevel=2,
            )
        return plot_solution(self, cells)

    def plot_fit(self) -> Figure:
        """Plot each experiment's observations with error bars, and the fit with its 95% band."""
        return fit_plots.plot_fit(self)

    def plot_residuals(self) -> Figure:
        """Plot each experiment's observed minus fitted values."""
        return fit_plots.plot_residuals(self)

    def plot_correlations(self) -> Figure:
        return fit_plots.plot_correlations(self)

    def plot_fields(self) -> Figure:
        """Plot each unknown field with its band."""
        return fit_plots.plot_fields(self)

    def save(self, folder: str | Path) -> Path:
        """Write the run to the new or empty directory `folder`, and return its path."""
        return write_run(self, Path(folder))

    def _validate_points(self, points: ArrayLike) -> np.ndarray:
        x = validate_points(points, self.layout.coords)
        if outside_count := self.is_outside(x).sum():
            warnings.warn(
                f"{outside_count} points lie outside the domain, where the solution is undefined.",
                stacklevel=3,
            )
        if self.solved_end is not None and (unsolved_count := (x[:, -1] > self.solved_end).sum()):
            warnings.warn(
                f"{unsolved_count} points {UNSOLVED_WARNING}, which ends at "
                f"{self.format_solved_end()}. Their values are NaN.",
                stacklevel=3,
            )
        return x

    def __repr__(self) -> str:
        return format_text_table(summarize_result(self))

    def _repr_html_(self) -> str:
        return format_html_table(summarize_result(self))
