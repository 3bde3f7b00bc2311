"""Divides a table into experiments, by its columns that are named for a problem's parameters."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from pinncat.errors import InputError
from pinncat.specification.measurements import format_params
from pinncat.specification.parameters import Parameter
from pinncat.tables.header import casefold_name
from pinncat.tables.reader import Table

MAX_EXPERIMENTS = 200


class RowSelection(NamedTuple):
    params: dict[str, Any]
    indices: np.ndarray  # into the table's columns


def group_rows(table: Table, parameters: Mapping[str, Parameter]) -> list[RowSelection]:
    """Return the rows of each combination of values, in the order of first appearance."""
    names = [name for name in table.columns if name in parameters]
    if not names:
        return [RowSelection({}, np.arange(len(table.rows)))]
    groups: dict[tuple, list[int]] = {}
    converted: dict[tuple, tuple] = {}
    spellings: dict[tuple[int, str], str] = {}
    for index, cells in enumerate(zip(*(table.columns[n].tolist() for n in names), strict=True)):
        if cells not in converted:
            pairs = zip(names, cells, strict=True)
            converted[cells] = tuple(
                _convert_cell(table, index, parameters[n], c) for n, c in pairs
            )
            _check_spelling(table, index, converted[cells], spellings)
        groups.setdefault(converted[cells], []).append(index)
        if len(groups) > MAX_EXPERIMENTS:
            raise InputError(
                f"{table.source_name}, row {table.rows[index]}: the values of {', '.join(names)} "
                f"make more than {MAX_EXPERIMENTS} experiments, which is the limit. Give each "
                "experiment its nominal value; or rename the column, if it is not that parameter."
            )
    return [
        RowSelection(dict(zip(names, values, strict=True)), np.array(indices))
        for values, indices in groups.items()
    ]


def create_empty_experiment_error(
    table: Table, selection: RowSelection, names: list[str]
) -> InputError:
    """`names` are those of the measured quantities."""
    return InputError(
        f"{table.source_name}, row {table.rows[selection.indices[0]]}: the experiment with "
        f"{format_params(selection.params)} has no data: no value of {' or '.join(names)}. Fill "
        "them in, or delete its rows."
    )


def _check_spelling(
    table: Table, index: int, values: tuple, spellings: dict[tuple[int, str], str]
) -> None:
    """`spellings` collects the first of each text, by its column and its normalized form."""
    for column, text in enumerate(values):
        if not isinstance(text, str):
            continue
        first = spellings.setdefault((column, casefold_name(text).rstrip(".")), text)
        if first != text:
            raise InputError(
                f"{table.source_name}, row {table.rows[index]}: {text!r} may be the experiment "
                f"{first!r}, or another. Spell them alike, or make them differ in more than case."
            )


def _convert_cell(table: Table, index: int, parameter: Parameter, cell: Any) -> Any:
    location = f"{table.source_name}, row {table.rows[index]}, column {parameter.name}"
    if cell == "" or cell != cell:  # NaN
        raise InputError(
            f"{location}: the cell is empty. Give each row the parameter of its experiment."
        )
    is_count = parameter.value_type is Real and isinstance(cell, float) and cell.is_integer()
    try:
        return parameter.validate(int(cell) if is_count else cell)
    except InputError as error:
        raise InputError(f"{location}: {error} Correct it, or check its unit.") from None
