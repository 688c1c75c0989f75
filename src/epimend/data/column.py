"""One column as numbers: what kind it is, and how to give it back in the user's own type."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from epimend.core.arrays import BoolArray, FloatArray, IntArray
from epimend.core.errors import DataError, counted, listing

DECLARABLE_KINDS = ("continuous", "count", "ordinal", "nominal")
MISSING_WORDS = ("", "NA", "N/A", "NaN", ".")
MOST_ORDINAL_LEVELS = 10
_SENTINELS = {
    sign * float(digit * (length - 1) + last)
    for sign in (1, -1)
    for length in range(2, 10)
    for digit, last in ("99", "98", "97", "88", "77")
} | {9.0, -9.0}
_EVENT_WORDS = {
    "yes", "y", "true", "t", "1", "case", "cases", "dead", "died", "death", "deceased", "event",
    "positive", "pos", "present", "diseased", "ill", "sick",
}  # fmt: skip
_DAY = pd.Timedelta(days=1)

Limits = tuple[float, float]


@dataclass(frozen=True)
class Column:
    """``kind`` is continuous, count, binary, ordinal, nominal, constant, empty or text."""

    name: str
    kind: str
    values: FloatArray  # NaN where missing; days for dates; positions in ``labels`` for text
    storage: str = "number"  # or "labels", "boolean", "date", "duration"
    labels: tuple[Any, ...] = ()
    # For values beyond a detection limit, which are NaN above, the range that holds them.
    low: FloatArray | None = None
    high: FloatArray | None = None

    @cached_property
    def missing(self) -> BoolArray:
        return np.isnan(self.values)

    @cached_property
    def observed(self) -> FloatArray:
        return self.values[~self.missing] if self.missing.any() else self.values

    @cached_property
    def support(self) -> FloatArray:
        """The distinct observed values, ascending."""
        return np.unique(self.observed)

    @property
    def discrete(self) -> bool:
        return self.kind in ("binary", "ordinal", "nominal")

    @property
    def affirmative(self) -> int | None:
        """Which of two labels says yes, if the words themselves tell."""
        words = [self.label(value).casefold() for value in self.support]
        named = [level for level, word in enumerate(words) if word in _EVENT_WORDS]
        return named[0] if self.storage == "labels" and len(named) == 1 else None

    def label(self, value: float) -> str:
        """How the user writes an encoded value."""
        if self.storage == "labels":
            label = self.labels[int(value)]
            return f"{label:.15g}" if isinstance(label, float) else str(label)
        if self.storage == "date":
            return str(pd.Timestamp(0) + value * _DAY).removesuffix(" 00:00:00")
        return str(bool(value)) if self.storage == "boolean" else f"{value:.15g}"

    def filled(self, original: pd.Series, rows: IntArray, cells: FloatArray) -> pd.Series:
        """The user's column with ``cells`` at positions ``rows``, in its own type if they fit."""
        new: Any = cells
        if self.storage == "labels":
            new = np.array(self.labels, dtype=object)[cells.astype(np.intp)]
        elif self.storage == "boolean":
            new = cells.astype(bool)
        elif self.storage == "duration":
            new = (pd.to_timedelta(cells, unit="D")).as_unit(original.dt.unit)
        elif self.storage == "date":
            new = _dates_like(original, cells)
        elif types.is_float_dtype(original):
            new = pd.array(cells).astype(original.dtype)
        elif types.is_integer_dtype(original) and (cells == np.rint(cells)).all():
            new = pd.array(cells.astype(np.int64)).astype(original.dtype)
        else:
            original = pd.Series(self.values, index=original.index, name=original.name)
        result = original.copy()
        result.iloc[rows] = new
        return result


def encode(
    name: str,
    series: pd.Series,
    kind: str | None = None,
    limits: Limits | None = None,
    categories: bool = False,
) -> Column:
    """Read a column. ``kind`` overrides the guess; ``categories`` says it only tells groups."""
    as_groups = categories or kind in ("nominal", "ordinal")
    column = _stored(name, series, as_groups, limits is not None, kind)
    if column.storage == "labels":
        if kind in ("continuous", "count") or limits:
            raise DataError(f"{name!r} holds text ({listing(column.labels, 3)}), not numbers.")
        ordered = kind == "ordinal" or (kind is None and getattr(series.dtype, "ordered", False))
        return replace(column, kind=_label_kind(column, ordered, kind is not None))
    if (infinite := np.isinf(column.values).sum()) > 0:
        raise DataError(
            f"{name!r} is infinite in {counted(infinite, 'row')}. Correct those values, or make "
            "them missing."
        )
    if limits:
        return replace(_censored(column, limits), kind="continuous")
    found = _number_kind(column, kind or ("nominal" if categories else None))
    if kind is None and not categories and column.storage == "number":
        _refuse_sentinels(column)
    return replace(column, kind=found)


def _stored(
    name: str, series: pd.Series, as_groups: bool, has_limits: bool, kind: str | None
) -> Column:
    if isinstance(series.dtype, pd.CategoricalDtype):
        if kind not in ("continuous", "count"):
            return _labelled(name, series.cat.codes.to_numpy(), list(series.cat.categories))
        series = series.astype(object)
    inferred = types.infer_dtype(series, skipna=True)
    if inferred in ("datetime64", "datetime", "date"):
        days = (pd.to_datetime(series, utc=True) - pd.Timestamp(0, tz="UTC")) / _DAY
        return Column(name, "", _floats(days), "date")
    if inferred in ("timedelta64", "timedelta"):
        return Column(name, "", _floats(pd.to_timedelta(series) / _DAY), "duration")
    if inferred == "boolean":
        return Column(name, "", _floats(series), "boolean")
    if inferred in ("floating", "integer", "mixed-integer-float", "decimal", "empty"):
        return Column(name, "", _floats(series))
    try:
        codes, distinct = pd.factorize(series)
    except TypeError:  # lists and the like
        codes, distinct = pd.factorize(series.astype(str))
    return _from_text(name, codes, list(distinct), as_groups, has_limits or kind is not None)


def _floats(series: pd.Series) -> FloatArray:
    return np.array(series.to_numpy(dtype=np.float64, na_value=np.nan))


def _from_text(
    name: str, codes: IntArray, distinct: list[Any], as_groups: bool, declared: bool
) -> Column:
    words = pd.Series([str(item).strip() for item in distinct], dtype=object)
    absent = words.isin(MISSING_WORDS).to_numpy()
    numbers = _floats(pd.to_numeric(words, errors="coerce"))
    is_number = ~np.isnan(numbers)
    counts = np.bincount(codes + 1, minlength=len(words) + 1)[1:]
    bounded = words.str.fullmatch(r"[<>≤≥]=?\s*[-+]?\d*\.?\d+(?:[eE][-+]?\d+)?").to_numpy(bool)
    other = ~is_number & ~absent
    numeric = counts[is_number | bounded].sum() > counts[other & ~bounded].sum() and is_number.any()
    few_codes = not (other.any() or absent.any() or declared) and len(words) <= MOST_ORDINAL_LEVELS
    if as_groups or not numeric or few_codes or words.str.match(r"0\d").any():
        order = sorted(
            np.flatnonzero(~absent),
            key=lambda i: (not is_number[i], np.nan_to_num(numbers[i]), words[i].casefold()),
        )
        position = np.full(len(words) + 1, -1)
        position[order] = np.arange(len(order))
        return _labelled(name, position[codes], [distinct[i] for i in order])
    if (other & ~bounded).any():
        strays = words[other & ~bounded]
        raise DataError(
            f"{name!r} holds text among its numbers: {listing(strays)}. If that means missing, "
            f"declare it when reading (missing=[{strays.iloc[0]!r}], or --missing); to keep the "
            f"values as categories, pass kinds={{{name!r}: 'nominal'}} (--kind)."
        )
    column = Column(name, "", np.append(numbers, np.nan)[codes])
    if not bounded.any():
        return column
    low, high = np.full(len(words) + 1, -np.inf), np.full(len(words) + 1, np.inf)
    for i in np.flatnonzero(bounded):
        (high if words[i][0] in "<≤" else low)[i] = float(re.sub(r"[<>≤≥=\s]", "", words[i]))
    return replace(column, low=low[codes], high=high[codes])


def _labelled(name: str, codes: IntArray, labels: list[Any]) -> Column:
    return Column(name, "", np.where(codes < 0, np.nan, codes), "labels", tuple(labels))


def _label_kind(column: Column, ordered: bool, declared: bool) -> str:
    levels = len(column.support)
    if levels <= 2:
        return ("empty", "constant", "binary")[levels]
    if not declared and levels > max(MOST_ORDINAL_LEVELS, len(column.observed) / 2):
        return "text"
    return "ordinal" if ordered else "nominal"


def _number_kind(column: Column, declared: str | None) -> str:
    if column.low is not None and column.high is not None:
        marked = [f"<{x:g}" for x in np.unique(column.high)[:-1]]
        marked += [f">{x:g}" for x in np.unique(column.low)[1:]]
        raise DataError(
            f"{column.name!r} holds values beyond a detection limit ({listing(marked)}), which "
            f"are not missing at random. Declare the limit to impute them: limits="
            f"{{{column.name!r}: (low, high)}}, or --limit {column.name}=LOW:HIGH."
        )
    if len(np.unique(column.observed[:200])) > MOST_ORDINAL_LEVELS:
        return declared or "continuous"
    levels = len(column.support)
    if levels <= 1:
        return ("empty", "constant")[levels]
    if declared in ("continuous", "count") or (column.storage in ("date", "duration")):
        return declared or "continuous"
    if levels == 2:
        return "binary"
    repeats = levels <= MOST_ORDINAL_LEVELS and len(column.observed) >= 4 * levels
    return declared or ("ordinal" if repeats else "continuous")


def _censored(column: Column, limits: Limits) -> Column:
    """Values past a limit are censored; if none is, values at the limit stand for them."""
    values, n = column.values, len(column.values)
    low = np.full(n, -np.inf) if column.low is None else column.low
    high = np.full(n, np.inf) if column.high is None else column.high
    below = values < limits[0]
    if not below.any() and np.isinf(high).all():
        below = values == limits[0]
    above = values > limits[1]
    if not above.any() and np.isinf(low).all():
        above = values == limits[1]
    low, high = np.where(above, limits[1], low), np.where(below, limits[0], high)
    return replace(column, values=np.where(below | above, np.nan, values), low=low, high=high)


def _refuse_sentinels(column: Column) -> None:
    observed = column.observed
    if not len(observed) or not {observed.min(), observed.max()} & _SENTINELS:
        return
    for end in {observed.min(), observed.max()} & _SENTINELS:
        codes = [x for x in _SENTINELS if x * end > 0 and 0.7 <= x / end <= 1]
        coded = np.isin(observed, codes)
        rest = observed[~coded]
        if coded.sum() < 2 or not len(rest) or rest.min() == rest.max():
            continue
        gap = end - rest.max() if end > 0 else rest.min() - end
        far = gap > np.ptp(rest) * (3 if abs(end) == 9 else 1)
        if far or (end < 0 <= rest.min()):
            found = [int(x) for x in np.unique(observed[coded])]
            raise DataError(
                f"{column.name!r} holds {listing(found)} in {counted(coded.sum(), 'row')}, far "
                f"outside its other values ({rest.min():g} to {rest.max():g}). If that means "
                f"missing, declare it when reading (missing={found}, or --missing); to keep it, "
                f"pass kinds={{{column.name!r}: 'continuous'}} (--kind)."
            )


def _dates_like(original: pd.Series, days: FloatArray) -> Any:
    dates = pd.to_datetime(np.rint(days * 86_400).astype(np.int64), unit="s", utc=True)
    if not isinstance(original.dtype, pd.DatetimeTZDtype):
        dates = dates.tz_localize(None)
    if types.infer_dtype(original, skipna=True) == "date":
        return dates.date
    return dates.astype(original.dtype)
