"""Header rows: which cell names which column, and in what unit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from unicodedata import normalize

from pinncat.tables.cells import MISSING_VALUES, is_spreadsheet_error
from pinncat.tables.source import WHITESPACE

_BRACKETS = r"\((?:[^()]|\([^()]*\))*\)|\[[^\[\]]*\]|\{[^{}]*\}"  # as in "(W/(m K))"
_BRACKETED_UNIT = re.compile(rf"(.+?)\s*({_BRACKETS})")
# "T/K", "T in K", "T, K", "T °C", "error %"
_PLAIN_UNIT = re.compile(r"(.+?)(?:\s*/\s*|\s+in\s+|,\s+|\s*(?=[%‰°]))([^,;|\t]+)")
# One label among labels separated by whitespace, such as "t (s)" or "T / K".
_SPACED_LABEL = re.compile(rf'"[^"]*"|(?:\s*(?:{_BRACKETS})|\s+/\s+|\S)+')
_STARTS_WITH_DIGITS = re.compile(r"[^A-Za-z/]*\d[^/]*")
_FULL_WIDTH_BRACKETS = str.maketrans("（）［］", "()[]")
MAX_COMMENTED_UNIT_LENGTH = 5


@dataclass(frozen=True)
class Column:
    """A header cell that matches a requested name."""

    index: int
    label: str  # as written
    unit: str | None


@dataclass(frozen=True)
class Header:
    """A header row: all its labels, and the columns that match each requested name."""

    row_number: int
    labels: list[str]
    matches: dict[str, list[Column]]  # more than one for a duplicate name
    has_comment_mark: bool = False  # whether the first cell is a lone "#"

    @property
    def columns(self) -> dict[str, Column]:
        return {name: columns[0] for name, columns in self.matches.items()}

    def select_cells(self, cells: list[str], names: Sequence[str] = ()) -> list[str]:
        """A row's cells in the columns `names`, by default all that the header names."""
        indexes = (self.matches[name][0].index for name in names or self.matches)
        return [cells[index] if index < len(cells) else "" for index in indexes]

    def align_with(self, cells: list[str]) -> Header:
        """Drop the "#" of `# t T` unless the data row `cells` shows that it labels a column."""
        if not self.has_comment_mark or len(cells) >= len(self.labels):
            return self
        matches = {
            name: [replace(column, index=column.index - 1) for column in columns]
            for name, columns in self.matches.items()
        }
        return Header(self.row_number, self.labels[1:], matches)

    def add_units(self, units: list[str]) -> Header:
        """Take from a row of units those that the labels lack."""
        header = self.align_with(units)

        def add_unit(column: Column) -> Column:
            unit = units[column.index] if column.index < len(units) else ""
            unit = unit[1:-1].strip() if re.fullmatch(_BRACKETS, unit) else unit
            return column if column.unit or not unit else replace(column, unit=unit)

        matches = {name: list(map(add_unit, columns)) for name, columns in header.matches.items()}
        return replace(header, matches=matches)


class HeaderParser:
    """Matches labels to requested names.

    Letter case counts only between names that differ in nothing else, as T and t do.
    `reserved` names are never read, and never taken for another name.
    """

    def __init__(
        self, required: Sequence[str], optional: Sequence[str], reserved: Sequence[str]
    ) -> None:
        self.required = required
        self._reserved = set(reserved)
        self._exact = {*required, *optional, *reserved}
        self._folded: dict[str, list[str]] = {}
        for name in self._exact:
            self._folded.setdefault(casefold_name(name), []).append(name)

    def parse_header(self, row_number: int, cells: list[str], separator: str) -> Header | None:
        """None unless the row names every required column."""
        labels = _split_labels(cells, separator)
        has_comment_mark = labels[:1] == ["#"]
        labels = [label.lstrip("#").strip() or label for label in labels]
        candidates: dict[str, dict[int, list[Column]]] = {}
        for index, label in enumerate(labels):
            if match := self._match_label(label):
                rank, name, unit = match
                column = Column(index, label, unit)
                candidates.setdefault(name, {}).setdefault(rank, []).append(column)
        if not all(name in candidates for name in self.required):
            return None
        matches = {
            name: by_rank[min(by_rank)]
            for name, by_rank in candidates.items()
            if name not in self._reserved
        }
        return Header(row_number, labels, matches, has_comment_mark)

    def _match_label(self, label: str) -> tuple[int, str, str | None] | None:
        """The rank of the match (lower is more literal), the name and the unit."""
        spellings: list[tuple[str, str | None]] = [(label, None)]
        if bracketed := _BRACKETED_UNIT.fullmatch(label.translate(_FULL_WIDTH_BRACKETS)):
            spellings.append((bracketed[1], bracketed[2][1:-1].strip() or None))
        plain = _PLAIN_UNIT.fullmatch(label)
        # A column "x" takes precedence over a column "x/L".
        for rank, group in ((0, spellings), (2, [(plain[1], plain[2])] if plain else [])):
            for text, unit in group:
                if text in self._exact:
                    return rank, text, unit
            for text, unit in group:
                if len(names := self._folded.get(casefold_name(text), [])) == 1:
                    return rank + 1, names[0], unit
        return None


def parse_units_row(
    cells: list[str], header: Header, separator: str, required: Sequence[str]
) -> list[str] | None:
    """The units, if the row below a header holds words alone, such as "mm;s" or "[1/s]"."""
    units = _split_labels(cells, separator)
    if any(map(is_spreadsheet_error, units)):
        return None
    if units[0].startswith("#"):  # as in "# s K", which must be distinguished from a comment
        units[0] = units[0].lstrip("#").strip()
        width = len(header.labels) - header.has_comment_mark
        units = units if units[0] or len(units) == width else units[1:]
        if len(units) != width or not all(
            len(unit) <= MAX_COMMENTED_UNIT_LENGTH or re.fullmatch(_BRACKETS, unit)
            for unit in units
        ):
            return None
    header = header.align_with(units)
    keys = header.select_cells(units, required)
    # "1" is the unit of a dimensionless output, if the coordinates show that this is no data row.
    allows_one = all(key.isalpha() and key.casefold() not in MISSING_VALUES for key in keys)
    numeric = (unit for unit in units if _STARTS_WITH_DIGITS.fullmatch(unit))
    if any(unit[0] not in "([" and not (unit == "1" and allows_one) for unit in numeric):
        return None
    return units if any(header.select_cells(units)) else None


def _split_labels(cells: list[str], separator: str) -> list[str]:
    if separator == WHITESPACE:
        line = " ".join(cells)
        is_bracketed = all(re.fullmatch(rf"#|{_BRACKETS}", cell) for cell in cells)
        cells = cells if is_bracketed else _SPACED_LABEL.findall(line)
    return [cell.strip().strip('"') for cell in cells]


def casefold_name(name: str) -> str:
    """Also equates the micro sign with the Greek mu."""
    return normalize("NFKC", name).casefold()
