"""Dates written as text."""

import re
from collections.abc import Mapping

import pandas as pd
import pyarrow as pa

from epimend.data.formats.reading import Reading

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    spelling: str(number)
    for number, name in enumerate(_MONTHS.split(), start=1)
    for spelling in (name, name[:3], name[:4])
}
_TIME = (
    r"(?:[T :](?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:\.\d+)?)?)"
    r" ?(?P<half>[ap]m)?(?P<zone>Z|[+-]\d\d(?::?\d\d)?)?)?"
)
# A two-digit year has no century, so it is never taken for a date.
_SPELLINGS = [
    re.compile(date + _TIME, re.IGNORECASE)
    for date in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        r"(?P<first>\d\d?)[-/.](?P<second>\d\d?)[-/.](?P<year>\d{4})",
        r"(?P<day>\d\d?)[-/. ]*(?P<month>[a-z]{3,9})[-/., ]*(?P<year>\d{4})",
        r"(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?),? (?P<year>\d{4})",
    )
]

Parts = dict[str, str]


def date_columns(columns: Mapping[str, pa.Array], reading: Reading) -> dict[str, pd.Series]:
    """The columns that hold only dates, and that can be read in only one way."""
    parsed = {name: parts for name, cells in columns.items() if (parts := _split_all(cells))}
    shown = {name: _dayfirst_shown(parts) for name, parts in parsed.items()}
    in_file = set().union(*shown.values())
    dates = {}
    for name, parts in parsed.items():
        orders = {reading.dayfirst} if reading.dayfirst is not None else shown[name] or in_file
        needs_order = {"first" in part for part in parts.values()}
        # A spreadsheet in the wrong locale swaps the dates it can and leaves the rest as text.
        half_converted = len(needs_order) > 1 and reading.dayfirst is None
        if any(needs_order) and (len(orders) != 1 or half_converted):
            example = next(text for text, part in parts.items() if "first" in part)
            reading.notes.append(
                f"Column {name!r} stays text: in dates such as {example!r} the day or the month "
                "could come first. Give dayfirst=True or dayfirst=False."
            )
        elif (values := _as_dates(columns[name], parts, True in orders)) is not None:
            dates[name] = values
        else:
            reading.notes.append(
                f"Column {name!r} stays text: it holds an impossible date, or only some of its "
                "times have a time zone."
            )
    return dates


def _split_all(cells: pa.Array) -> dict[str, Parts]:
    present = cells.drop_null()
    if not len(present) or not _split(present[0].as_py()):
        return {}
    parts = {text: _split(text) for text in present.unique().to_pylist()}
    return parts if all(parts.values()) else {}


def _split(text: str) -> Parts:
    for spelling in _SPELLINGS:
        if found := spelling.fullmatch(text):
            parts = found.groupdict("")
            month = parts.get("month", "")
            return parts if not month.isalpha() or month.lower() in _MONTH_NUMBERS else {}
    return {}


def _dayfirst_shown(parts: Mapping[str, Parts]) -> set[bool]:
    return {
        place == "first"
        for part in parts.values()
        for place in ("first", "second")
        if int(part.get(place, 0)) > 12
    }


def _as_dates(cells: pa.Array, parts: Mapping[str, Parts], dayfirst: bool) -> pd.Series | None:
    has_zone = {bool(part["zone"]) for part in parts.values()}
    if len(has_zone) > 1:
        return None
    spelled = {text: _iso(part, dayfirst) for text, part in parts.items()}
    texts = pd.Series([spelled.get(text) for text in cells.to_pylist()])
    try:
        return pd.to_datetime(texts, format="ISO8601", utc=any(has_zone))
    except ValueError:
        return None


def _iso(part: Parts, dayfirst: bool) -> str:
    if "first" in part:
        day, month = (part["first"], part["second"])[:: 1 if dayfirst else -1]
    else:
        day, month = part["day"], _MONTH_NUMBERS.get(part["month"].lower(), part["month"])
    hour = int(part["hour"] or 0)
    if part["half"]:
        hour = hour % 12 + 12 * (part["half"].lower() == "pm")
    time = f"{hour:02}{part['rest'] or ':00'}{part['zone'].upper()}"
    return f"{part['year']}-{month:0>2}-{day:0>2}T{time}"
