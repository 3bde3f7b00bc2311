"""The errors in a problem that can be detected without training, and a plot of its conditions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import lagrange_ext as ext
from pinncat.errors import InputError
from pinncat.results.figure import create_figure, escape_mathtext
from pinncat.solver.preparation import (
    order_architectures,
    prepare_run,
    split_job,
    translate_problem_errors,
)
from pinncat.specification.job import ObservationSource, create_job
from pinncat.specification.loader import ProblemSource

INTERIOR_POINT_COUNT, BOUNDARY_POINT_COUNT = 400, 300  # for the plot
MARKERS = "os^Dv<>P"
MISSING_LABEL = "(missing condition)"


@dataclass(frozen=True, repr=False)
class CheckResult:
    """What `check` returns.

    Attributes:
        fault: The message of the first error detected, or None.
        interior: Random points of the domain, of shape (N, coords).
        points: By name, the points at which each condition holds; and under `MISSING_LABEL`,
            those that lack a condition.
        interfaces: The breakpoints and interfaces that the piecewise solver will use.
        interface_points: Points on those, of shape (N, coords).
    """

    name: str
    fault: str | None
    notes: list[str]
    coords: list[str]
    interior: np.ndarray
    points: dict[str, np.ndarray]
    interfaces: list[ext.Interface]
    interface_points: np.ndarray

    @property
    def ok(self) -> bool:
        return self.fault is None

    def plot(self) -> Figure:
        """Plot where each condition holds; beyond three coordinates, the first two and the last."""
        coords = self.coords if len(self.coords) < 3 else [*self.coords[:2], self.coords[-1]]
        options = {"subplot_kw": {"projection": "3d"}} if len(coords) == 3 else {}
        title = f"{self.name}: where each condition holds"
        figure, ((axes,),) = create_figure(1, 1, title, 7, **options)
        for i, (name, points) in enumerate(({"interior": self.interior} | self.points).items()):
            columns = [points[:, self.coords.index(coord)] for coord in coords]
            style = {"s": 4, "color": "0.8"}
            if name == MISSING_LABEL:
                style = {"s": 40, "marker": "x", "color": "red"}
            elif i:  # decreasing sizes, so that coincident points stay visible
                style = {"s": 60 / i, "marker": MARKERS[i % len(MARKERS)]}
            if len(coords) == 1:
                columns.append(np.full(len(points), -i))
                style["s"] = 40 if i else 4
                axes.set_yticks([])
            axes.scatter(*columns, label=escape_mathtext(name), **style)
        columns = [self.interface_points[:, self.coords.index(coord)] for coord in coords]
        if self.interfaces and len(coords) == 1:
            axes.vlines(
                *columns,
                0,
                1,
                "0.1",
                "--",
                "interfaces",
                transform=axes.get_xaxis_transform(),
                linewidth=0.9,
            )
        elif self.interfaces:
            axes.scatter(*columns, s=2, color="0.1", label="interfaces")
        for axis, name in zip("xyz", coords, strict=False):
            axes.set(**{f"{axis}label": escape_mathtext(name)})
        figure.legend(loc="outside right center")
        return figure

    def __repr__(self) -> str:
        interfaces = [f"interface: {interface}" for interface in self.interfaces]
        return "\n".join(
            [f"{self.name}: {self.fault or 'No fault found.'}", *interfaces, *self.notes]
        )


def check(
    problem: ProblemSource,
    params: Mapping[str, Any] | None = None,
    *,
    observations: ObservationSource | None = None,
    **settings: Any,
) -> CheckResult:
    """Run the checks that `solve` begins with. The arguments are those of `solve`.

    An error in the equation or the conditions is returned as `.fault`, not raised.
    """
    job = create_job(problem, params, observations=observations, **settings)
    fault, notes, points, interfaces = None, [], {}, []
    with translate_problem_errors(), ext.use_float64(job.device), ext.use_seed(0):
        instance = job.build()
        interior = instance.geometry.random_points(INTERIOR_POINT_COUNT)
        interface_points = interior[:0]
        try:
            first, *others = split_job(job, instance)
            instance = first.build() if first.label else instance
            architecture = order_architectures(first, instance)[0]
            run = prepare_run(first, instance, architecture)
            conditions = zip(run.condition_names, run.model.data.bcs, strict=True)
            boundary = ext.Domain(run.model.data).sample_boundary(BOUNDARY_POINT_COUNT)
            points = {
                name: condition.collocation_points(boundary) for name, condition in conditions
            }
            report = run.check()
            notes = report.notes
            interfaces = report.interfaces
            interface_points = report.interface_points
            for index, inner in report.interior_points.items():
                points[run.condition_names[index]] = inner
            if report.missing:
                fault, points[MISSING_LABEL] = report.missing.message, report.missing.points
            for other in others:
                if missing := prepare_run(other, other.build(), architecture).check().missing:
                    fault = fault or f"For {other.label}: {missing.message}"
        except (ext.ProblemError, InputError) as error:
            fault = str(error)
    return CheckResult(
        job.definition.name,
        fault,
        notes,
        list(instance.coords),
        interior,
        points,
        interfaces,
        interface_points,
    )
