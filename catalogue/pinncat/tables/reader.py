"""`read_table`: choose the sheet or separator, join the blocks, and record what was read."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pinncat.errors import InputError
from pinncat.tables.body import Body, BodyReader, find_first_header
from pinncat.tables.cells import (
    check_decimal_points,
    detect_decimal_mark,
    parse_numbers,
)
from pinncat.tables.columns import (
    find_percent_columns,
    join_cells,
    list_ignored_columns,
    merge_headers,
    strip_percent_signs,
)
from pinncat.tables.header import Header, HeaderParser
from pinncat.tables.source import SHEET, WHITESPACE, Source, read_text_sources
from pinncat.tables.workbook import SUFFIXES, read_sheets, split_sheet_name

MAX_BYTES = 200_000_000
MAX_ROWS = 5_000_000
MAX_LISTED_ROWS = 5  # in a note


@dataclass(frozen=True)
class Table:
    """The columns of a file, by requested name, and a record of how they were read."""

    source_name: str  # the path, and the sheet of a workbook
    columns: dict[str, np.ndarray]  # NaN where a numeric cell is empty
    rows: np.ndarray  # each one's number in the file
    labels: dict[str, str]  # as written
    units: dict[str, str | None]  # as written
    percent_columns: set[str]  # displayed as 2% and stored as 0.02
    ignored_columns: list[str]
    notes: list[str]

    @classmethod
    def from_columns(cls, source_name: str, columns: dict[str, np.ndarray]) -> Table:
        """Wrap vectors of equal length, which have no labels or units of their own."""
        rows = np.arange(len(next(iter(columns.values()))))
        labels = {name: name for name in columns}
        return cls(source_name, columns, rows, labels, dict.fromkeys(columns), set(), [], [])

    def create_report(
        self, used_names: Collection[str], extra_notes: Sequence[str] = ()
    ) -> dict[str, Any]:
        """What was read and what was not, as plain data."""
        unused = [self.labels[name] for name in self.columns if name not in used_names]
        return {
            "file": self.source_name,
            "row_count": len(self.rows),
            "columns": {
                name: {"label": self.labels[name], "unit": self.units[name]}
                for name in self.columns
                if name in used_names
            },
            "ignored_columns": [*self.ignored_columns, *unused],
            "notes": [*self.notes, *extra_notes],
        }


def describe_table(report: dict[str, Any]) -> list[tuple[str, str]]:
    """Labelled lines of text for a report from `Table.create_report`."""
    labels = []
    for name, column in report["columns"].items():
        label, unit = column["label"], column["unit"]
        has_units_row = unit is not None and unit not in label[len(name) :]
        labels.append(f"{label} ({unit})" if has_units_row else label)
    row_count = f"{report['row_count']:,} row{'s' * (report['row_count'] != 1)}"
    lines = [
        ("table", "; ".join([f"{row_count} of {report['file']}", *report["notes"]])),
        ("columns used", ", ".join(labels)),
        ("columns ignored", ", ".join(report["ignored_columns"])),
    ]
    return [(label, text) for label, text in lines if text]


def read_table(
    path: str | Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    max_rows: int = MAX_ROWS,
    *,
    reserved: Sequence[str] = (),
    percent_allowed: Collection[str] = (),
    text_names: Collection[str] = (),
) -> Table:
    """Read the named columns of a text file or workbook. `book.xlsx:name` names a sheet.

    Args:
        required: Columns that need a number in every row.
        optional: Columns that may be absent, or have missing values.
        reserved: Columns that are not read, nor taken for another that differs in letter case.
        percent_allowed: Columns whose cells may be written as "2%".
        text_names: Columns that are kept as text.
    """
    path, sheet_name = split_sheet_name(path)
    parser = HeaderParser(required, optional, reserved)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_BYTES // 10**6} MB. Split it.")
        if path.suffix.lower() in SUFFIXES:
            source, header, notes = _select_sheet(path, sheet_name, parser)
        else:
            (source, header), notes = _select_separator(path, parser), []
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    body = BodyReader(source, parser, header, max_rows).read_body()
    blocks = [block for block in body.blocks if block.row_numbers]
    if not blocks:
        raise InputError(f"{source.name} has no rows under its header.")
    columns = merge_headers(source, blocks)
    rows = [number for block in blocks for number in block.row_numbers]
    cells = {name: join_cells(blocks, name) for name in columns}
    texts = {
        name: np.array(list(map(str.strip, cells.pop(name))), object)
        for name in columns
        if name in text_names
    }
    percent_text = {
        name
        for name in columns
        if name in percent_allowed and strip_percent_signs(source, name, cells[name], rows)
    }
    has_semicolons = source.separator == ";" and len(header.labels) > 1
    mark = detect_decimal_mark(list(cells.values()), has_semicolons)
    values = {
        name: parse_numbers(source.name, name, cells[name], rows, mark, name in required)
        / (100 if name in percent_text else 1)
        for name in cells
    }
    if source.separator != SHEET and (source.separator != "," or len(header.labels) == 1):
        notes += check_decimal_points(source.name, cells, rows, has_semicolons)
    return Table(
        source.name,
        {name: texts[name] if name in texts else values[name] for name in columns},
        np.array(rows),
        labels={name: column.label for name, column in columns.items()},
        units={name: column.unit for name, column in columns.items()},
        percent_columns=percent_text | find_percent_columns(source, blocks, percent_allowed),
        ignored_columns=list_ignored_columns(blocks),
        notes=notes + _describe_skipped_rows(body),
    )


def _select_separator(path: Path, parser: HeaderParser) -> tuple[Source, Header]:
    candidates = []
    for source in read_text_sources(path):
        if match := find_first_header(source, parser):
            header, has_data = match
            is_delimited = source.separator != WHITESPACE
            rank = has_data, len(header.matches), len(header.labels) > 1, is_delimited
            candidates.append((rank, source, header))
    if not candidates:
        raise _create_header_error(path, parser, "Add one.")
    return max(candidates, key=lambda candidate: candidate[0])[1:]


def _select_sheet(
    path: Path, sheet_name: str | None, parser: HeaderParser
) -> tuple[Source, Header, list[str]]:
    sources, is_hidden = read_sheets(path, sheet_name)
    matches = {n: m for n, source in sources.items() if (m := find_first_header(source, parser))}
    if not matches:
        hidden = [name for name in is_hidden if is_hidden[name] and not sheet_name]
        fix = f"Add one, or name a hidden sheet, as in '{path}:{hidden[0]}'." if hidden else ""
        address = f"{path}:{sheet_name}" if sheet_name else path
        raise _create_header_error(address, parser, fix or "Add one.")
    # A sheet of coordinates alone does not compete with one of measurements.
    ranks = {
        name: (has_data, len(header.matches) > len(parser.required))
        for name, (header, has_data) in matches.items()
    }
    name, *tied_names = (name for name in ranks if ranks[name] == max(ranks.values()))
    if tied_names:
        sheet_list = ", ".join(map(repr, [name, *tied_names]))
        raise InputError(
            f"{path} has a table on each of the sheets {sheet_list}. "
            f"Name one, as in '{path}:{name}'."
        )
    others = [other + " (hidden)" * is_hidden[other] for other in is_hidden if other != name]
    notes = [f"sheets not read: {', '.join(others)}"] if others else []
    return sources[name], matches[name][0], notes


def _create_header_error(address: str | Path, parser: HeaderParser, fix: str) -> InputError:
    return InputError(f"{address} has no header row that names {', '.join(parser.required)}. {fix}")


def _describe_skipped_rows(body: Body) -> list[str]:
    groups = {
        "skipped above the header": body.title_rows,
        "skipped as comments": sorted(body.comment_rows),
        "header repeated": [block.header.row_number for block in body.blocks[1:]],
    }
    return [
        f"{reason}: row{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:MAX_LISTED_ROWS]))}"
        + (f" and {unlisted:,} more" if (unlisted := len(rows) - MAX_LISTED_ROWS) > 0 else "")
        for reason, rows in groups.items()
        if rows
    ]
