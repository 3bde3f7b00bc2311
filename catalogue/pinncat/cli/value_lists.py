"""Lists of values on the command line, such as 0,0.5,...,4."""

from decimal import Decimal, InvalidOperation
from itertools import pairwise

from pinncat.errors import InputError

ELLIPSES = "...", "…"
MAX_LENGTH = 10_000


def parse_value_list(option: str, text: str) -> list[str]:
    """Split at the commas, and continue equal steps or ratios up to the value after "..."."""
    items = [item.strip() for item in text.split(",")]
    if all(items) and not set(ELLIPSES) & set(items):
        return items
    try:
        *leading, ellipsis, last = items
        if ellipsis in ELLIPSES and (
            values := _extend_progression(list(map(Decimal, leading)), Decimal(last))
        ):
            return [f"{value.normalize():f}" for value in values]
    except ValueError, InvalidOperation:
        pass
    raise InputError(
        f"{option} takes a list such as 0,50,100, 0,50,...,300 or 1,10,100,...,1e6, of at most "
        f"{MAX_LENGTH:,} values, not {text!r}."
    )


def _extend_progression(values: list[Decimal], last: Decimal) -> list[Decimal] | None:
    """None unless `values` progress toward `last`."""
    steps = {b - a for a, b in pairwise(values)}
    ratios = {b / a if a else 0 for a, b in pairwise(values)}
    if len(steps) != 1 and not (len(ratios) == 1 and min(ratios) > 0):
        return None
    while len(values) <= MAX_LENGTH:
        previous = values[-1]
        value = previous + min(steps) if len(steps) == 1 else previous * min(ratios)
        if previous == last or (last - previous) * (value - previous) <= 0:
            return values if previous == last else None
        values.append(min(value, last) if value > previous else max(value, last))
    return None
