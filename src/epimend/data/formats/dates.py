"""Dates written as text."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from epimend.data.column import NUMBER
from epimend.data.formats.reading import Reading

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    spelling: str(number)
    for number, name in enumerate(_MONTHS.split(), start=1)
    for spelling in (name, name[:3], name[:4])
}
_MONTH = "|".join(_MONTH_NUMBERS)
_TIME = (
    r"(?:[T :](?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:\.\d+)?)?)"
    r" ?(?P<half>[ap]m)?(?P<zone>Z|[+-]\d\d(?::?\d\d)?)?)?"
)
# A two-digit year has no century, so it is never taken for a date.
_YEAR_FIRST, _EITHER_FIRST, *_WITH_NAMES = _SPELLINGS = [
    f"(?i)^{date}{_TIME}$"
    for date in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        r"(?P<day>\d\d?)[-/.](?P<month>\d\d?)[-/.](?P<year>\d{4})",
        rf"(?P<day>\d\d?)[-/. ]*(?P<month>{_MONTH})[-/., ]*(?P<year>\d{{4}})",
        rf"(?P<month>{_MONTH})\.? (?P<day>\d\d?),? (?P<year>\d{{4}})",
    )
]
_FIELDS = ("year", "month", "day", "hour", "rest", "half", "zone")


@dataclass(frozen=True)
class _Dates:
    """A column's distinct dates in pieces, taken day first where either order is possible."""

    encoded: pa.DictionaryArray
    parts: dict[str, pa.Array]
    needs_order: pa.Array

    @property
    def dayfirst_shown(self) -> set[bool]:
        def exceeds_twelve(field: str) -> bool:
            values = self.parts[field].filter(self.needs_order).cast(pa.int8())
            return (pc.max(values).as_py() or 0) > 12

        return {field == "day" for field in ("day", "month") if exceeds_twelve(field)}


def date_columns(columns: Mapping[str, pa.Array], reading: Reading) -> dict[str, pd.Series]:
    """The columns that hold only dates, and that can be read in only one way."""
    parsed = {name: found for name, cells in columns.items() if (found := _split(cells))}
    shown = {name: found.dayfirst_shown for name, found in parsed.items()}
    in_file = set().union(*shown.values())
    dates = {}
    for name, found in parsed.items():
        orders = {reading.dayfirst} if reading.dayfirst is not None else shown[name] or in_file
        # A spreadsheet in the wrong locale swaps the dates it can and leaves the rest as text.
        half_converted = found.needs_order.false_count and reading.dayfirst is None
        if found.needs_order.true_count and (len(orders) != 1 or half_converted):
            example = found.encoded.dictionary.filter(found.needs_order)[0].as_py()
            reading.notes.append(
                f"Column {name!r} stays text: in dates such as {example!r} the day or the month "
                "could come first. Give dayfirst=True or dayfirst=False."
            )
        elif (values := _as_dates(found, True in orders)) is not None:
            dates[name] = values
        else:
            reading.notes.append(
                f"Column {name!r} stays text: it holds an impossible date, or only some of its "
                "times have a time zone."
            )
    return dates


def _split(cells: pa.Array) -> _Dates | None:
    first = next((cell.as_py() for cell in cells if cell.is_valid), "")
    if re.match(NUMBER, first) or not any(re.match(x, first) for x in _SPELLINGS):
        return None
    encoded = cells.dictionary_encode()
    parts = dict.fromkeys(_FIELDS, pa.nulls(len(encoded.dictionary), pa.string()))
    needs_order = pa.repeat(False, len(encoded.dictionary))
    for spelling in _SPELLINGS:
        found = pc.extract_regex(encoded.dictionary, spelling)
        own = {field: pc.struct_field(found, field) for field in _FIELDS}
        if spelling == _EITHER_FIRST:
            needs_order = found.is_valid()
        elif spelling in _WITH_NAMES:
            names, numbers = map(pa.array, (_MONTH_NUMBERS, _MONTH_NUMBERS.values()))
            own["month"] = numbers.take(pc.index_in(pc.utf8_lower(own["month"]), names))
        parts = {field: pc.coalesce(parts[field], own[field]) for field in _FIELDS}
        if not parts["month"].null_count:
            return _Dates(encoded, parts, needs_order)
    return None


def _as_dates(found: _Dates, dayfirst: bool) -> pd.Series | None:
    year, month, day, hour, rest, half, zone = found.parts.values()
    has_zone = pc.not_equal(zone, "")
    if has_zone.true_count and has_zone.false_count:
        return None
    if not dayfirst:
        day, month = (pc.if_else(found.needs_order, *x) for x in ((month, day), (day, month)))
    hours = pc.ascii_lpad(hour, 1, "0").cast(pa.int8()).to_numpy()
    is_am, is_pm = (pc.equal(pc.ascii_lower(half), x).to_numpy(False) for x in ("am", "pm"))
    hours = hours - 12 * (is_am | is_pm) * (hours // 12) + 12 * is_pm
    month, day, hour = (
        pc.ascii_lpad(x, 2, "0") for x in (month, day, pa.array(hours).cast(pa.string()))
    )
    pieces = year, "-", month, "-", day, "T", hour, rest, pc.ascii_upper(zone)
    texts = pc.binary_join_element_wise(*pieces, "").to_numpy(zero_copy_only=False)
    try:
        dates = _parsed(texts, bool(has_zone.true_count))
    except ValueError:
        return None
    return pd.Series(dates.array.take(found.encoded.indices.fill_null(-1), allow_fill=True))


def _parsed(texts: np.ndarray, zoned: bool) -> pd.DatetimeIndex:
    try:
        return pd.to_datetime(texts, format="ISO8601", utc=zoned, cache=False)
    except pd.errors.OutOfBoundsDatetime:  # pandas 2's nanoseconds do not reach 9999-12-31
        if zoned:
            raise
        return pd.DatetimeIndex(texts.astype("datetime64[us]"))
