"""From a user's measurements, in a table or in columns, to conditions."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import lagrange_ext as ext
from pinncat.errors import InputError, create_name_error
from pinncat.modeling.deviations import convert_deviations, list_sigma_names
from pinncat.modeling.experiments import create_empty_experiment_error, group_rows
from pinncat.specification.job import ObservationSource
from pinncat.specification.measurements import Measurements, Series
from pinncat.specification.parameters import Parameter
from pinncat.specification.problem import Problem
from pinncat.tables.reader import Table, read_table

MAX_ROWS = 100_000


def read_measurements(
    source: str | Path | Mapping[str, ArrayLike],
    problem: Problem,
    parameters: Mapping[str, Parameter],
) -> list[Measurements]:
    """Read a file or a dict of columns, and return the measurements of each experiment.

    A column that could be a parameter or something else, such as `sigma`, is the latter.
    """
    quantities = (*problem.outputs, *problem.observables)
    sigma_names = {
        quantity: [n for n in list_sigma_names(quantity) if n not in (*problem.coords, *quantities)]
        for quantity in quantities
    }
    all_sigma_names = [name for names in sigma_names.values() for name in names]
    names = {*problem.coords, *quantities, *all_sigma_names}
    parameters = {name: parameter for name, parameter in parameters.items() if name not in names}
    if isinstance(source, str | Path):
        table = read_table(
            source,
            problem.coords,
            [*quantities, *all_sigma_names, *parameters],
            MAX_ROWS,
            percent_allowed=all_sigma_names,
            text_names=[name for name, parameter in parameters.items() if not parameter.is_numeric],
        )
    else:
        table = Table.from_columns(
            "The observations", _validate_columns(source, problem, names, parameters)
        )
    experiments = _convert_table(table, problem, sigma_names, parameters)
    return [
        e._replace(report=e.report if isinstance(source, str | Path) else None) for e in experiments
    ]


def create_observations(
    source: ObservationSource | None, problem: Problem
) -> dict[str, ext.Observations]:
    """Return named conditions for `Measurements`, or for one or more `Observations`."""
    if isinstance(source, Measurements):
        return {
            f"observations of {name}": ext.Observations(
                points,
                values,
                problem.outputs.index(name) if name in problem.outputs else 0,
                sigma,
                problem.observables.get(name),
            )
            for name, points, values, sigma in source.series
        }
    items: Sequence[Any] = (
        source if isinstance(source, list | tuple) else [] if source is None else [source]
    )
    if not all(isinstance(item, ext.Observations) for item in items):
        raise InputError("Give observations as a file, a dict of columns, or Observations.")
    return {f"observations {number}": item for number, item in enumerate(items, 1)}


def describe_observations(runs: Sequence[tuple[Iterable[ext.Observations], Problem]]) -> str | None:
    """State the total number of observations of each quantity; None if there are none."""
    counts: Counter[tuple[str, bool]] = Counter()
    for observations, problem in runs:
        for condition in observations:
            name = name_quantity(condition, problem) or "an observable"
            counts[name, condition.sigma is None] += len(condition.points)
    descriptions = [
        f"{count} of {name}, {'without' if lacks_sigma else 'with'} standard deviations"
        for (name, lacks_sigma), count in counts.items()
    ]
    return "; ".join(descriptions) or None


def name_quantity(condition: ext.Observations, problem: Problem) -> str | None:
    """Return the name of its output, or of its observable if the problem lists that."""
    if condition.observable is None:
        return problem.outputs[condition.component]
    return next((k for k, v in problem.observables.items() if v is condition.observable), None)


def _convert_table(
    table: Table,
    problem: Problem,
    sigma_names: Mapping[str, list[str]],
    parameters: Mapping[str, Parameter],
) -> list[Measurements]:
    """`sigma_names` lists, for each quantity, the possible names of its standard deviations."""
    points = np.column_stack([table.columns[name] for name in problem.coords])
    deviations: dict[str, np.ndarray | None] = {}
    used_names, notes = {*problem.coords, *parameters}, []
    for quantity, names in sigma_names.items():
        is_measured = ~np.isnan(table.columns.get(quantity, np.full(1, np.nan)))
        if not is_measured.any():
            continue
        deviations[quantity] = None
        if sigma_name := _select_sigma_column(table, names, is_measured):
            sigma, note = convert_deviations(table, sigma_name, quantity)
            _check_deviations(table, sigma_name, sigma[is_measured], table.rows[is_measured])
            deviations[quantity] = sigma
            notes += [note] if note else []
        used_names |= {quantity, sigma_name or quantity}
    if not deviations:
        fix = f" Its other columns are {', '.join(table.ignored_columns)}; rename one."
        raise InputError(
            f"{table.source_name}: no column named {' or '.join(sigma_names)} holds a value."
            + (fix if table.ignored_columns else "")
        )
    experiments, report = [], table.create_report(used_names, notes)
    for selection in group_rows(table, parameters):
        series = [
            Series(
                name,
                points[rows],
                table.columns[name][rows],
                None if column is None else column[rows],
            )
            for name, column in deviations.items()
            if len(rows := selection.indices[~np.isnan(table.columns[name][selection.indices])])
        ]
        if not series:
            raise create_empty_experiment_error(table, selection, list(deviations))
        experiments.append(Measurements(series, selection.params, report))
    return experiments


def _select_sigma_column(table: Table, names: list[str], is_measured: np.ndarray) -> str | None:
    present = [name for name in table.columns if name in names]
    filled = [name for name in present if not np.isnan(table.columns[name][is_measured]).all()]
    if len(filled) > 1:
        raise InputError(
            f"{table.source_name}: {' and '.join(filled)} are both standard deviations. Keep one."
        )
    return next(iter(filled), None)


def _check_deviations(table: Table, name: str, sigma: np.ndarray, rows: np.ndarray) -> None:
    if (is_invalid := ~(sigma > 0)).any():
        raise InputError(
            f"{table.source_name}, row {rows[is_invalid][0]}, column {name}: the standard "
            f"deviation is {sigma[is_invalid][0]:g}. Give one above zero for every value, or for "
            "none."
        )


def _validate_columns(
    columns: Mapping[str, ArrayLike],
    problem: Problem,
    names: Collection[str],
    parameters: Mapping[str, Parameter],
) -> dict[str, np.ndarray]:
    """Return the columns as vectors of one length; a scalar is broadcast."""
    columns = dict(columns)
    for name in columns:
        if name not in names and name not in parameters:
            known = [*problem.coords, *problem.outputs, *problem.observables, *parameters]
            raise create_name_error("coordinate or output", name, known)
    if missing := [name for name in problem.coords if name not in columns]:
        raise InputError(f"The observations lack the coordinate {missing[0]}.")
    try:
        arrays = np.broadcast_arrays(
            *(
                np.ravel(np.array(v, object if k in parameters else float))
                for k, v in columns.items()
            )
        )
    except ValueError:
        raise InputError("The observations' columns must be numbers, of one length.") from None
    if len(arrays[0]) > MAX_ROWS:
        raise InputError(f"The observations are over the limit of {MAX_ROWS:,} rows. Average them.")
    return dict(zip(columns, arrays, strict=True))
