"""Turning a user's column into numbers, and deciding what kind of variable it is."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from epimend.core.arrays import FloatArray, IntArray
from epimend.core.errors import DataError, counted, listing
from epimend.data.column import MISSING_WORDS, NUMBER, Column, Limits

DECLARABLE_KINDS = ("continuous", "count", "ordinal", "nominal")
MOST_ORDINAL_LEVELS = 10
_SENTINELS = {
    sign * float(digit * (length - 1) + last)
    for sign in (1, -1)
    for length in range(2, 10)
    for digit, last in ("99", "98", "97", "88", "77")
} | {9.0, -9.0}
# What databases and spreadsheets put for no date, in days since 1970.
_SENTINEL_DATES = set(
    np.array(["1800-01-01", "1899-12-30", "1899-12-31", "1900-01-01", "9999-12-31"], "M8[D]")
    .astype(float)
    .tolist()
)
_NUMBER = re.compile(NUMBER, re.ASCII)
_BOUND = re.compile(r"[<>≤≥]=?\s*([-+]?\d*\.?\d+(?:[eE][-+]?\d+)?)")
_LEADING_ZERO = re.compile(r"0\d")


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
        return _of_kind(column, _label_kind(column, ordered, kind is not None))
    if (infinite := np.isinf(column.values).sum()) > 0:
        raise DataError(
            f"{name!r} is infinite in {counted(infinite, 'row')}. Correct those values, or make "
            "them missing."
        )
    if limits:
        return replace(_censored(column, limits), kind="continuous")
    found = _number_kind(column, kind or ("nominal" if categories else None))
    if kind is None and not categories:
        refuse_sentinels(column)
    return _of_kind(column, found)


def _of_kind(column: Column, kind: str) -> Column:
    """Unlike ``replace``, this keeps the gaps and distinct values found on the way."""
    object.__setattr__(column, "kind", kind)
    return column


def _stored(
    name: str, series: pd.Series, as_groups: bool, has_limits: bool, kind: str | None
) -> Column:
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "fiu":
        return Column(name, "", series.to_numpy().astype(np.float64))
    if isinstance(series.dtype, pd.CategoricalDtype):
        if kind not in ("continuous", "count"):
            return _labelled(name, series.array.codes, list(series.dtype.categories))
        series = series.astype(object)
    inferred = types.infer_dtype(series, skipna=True)
    if inferred in ("datetime64", "datetime", "date"):
        return Column(name, "", _days(series), "date")
    if inferred in ("timedelta64", "timedelta"):
        return Column(
            name, "", _floats(pd.to_timedelta(series) / np.timedelta64(1, "D")), "duration"
        )
    if inferred == "boolean":
        return Column(name, "", _floats(series), "boolean")
    if inferred in ("floating", "integer", "mixed-integer-float", "decimal", "empty"):
        return Column(name, "", _floats(series))
    try:
        codes, distinct = series.array.factorize()
    except TypeError:  # lists and the like
        codes, distinct = pd.factorize(series.astype(str))
    labels = np.asarray(distinct, object).tolist()
    return _from_text(name, codes, labels, as_groups, has_limits or kind is not None)


def _days(dates: pd.Series) -> FloatArray:
    """Since 1970 in UTC. Microseconds, as nanoseconds reach only from 1677 to 2262."""
    if dates.dtype == object or isinstance(dates.dtype, pd.ArrowDtype):
        codes, distinct = pd.factorize(dates)
        each = [pd.Timestamp(x).to_datetime64() for x in distinct]
        moments = np.array([*each, "NaT"], "datetime64[us]")[codes]
    else:
        moments = dates.to_numpy("datetime64[us]")
    return (moments - np.datetime64(0, "us")) / np.timedelta64(1, "D")


def _floats(series: pd.Series) -> FloatArray:
    return np.array(series.to_numpy(dtype=np.float64, na_value=np.nan))


def _from_text(
    name: str, codes: IntArray, distinct: list[Any], as_groups: bool, declared: bool
) -> Column:
    words = [str(item).strip() for item in distinct]
    absent = np.array([word in MISSING_WORDS for word in words], bool)
    numbers = np.array([float(word) if _NUMBER.match(word) else np.nan for word in words])
    is_number = ~np.isnan(numbers)
    other = ~is_number & ~absent
    few_codes = len(words) <= MOST_ORDINAL_LEVELS and is_number.all() and not declared
    if as_groups or few_codes or not is_number.any() or any(map(_LEADING_ZERO.match, words)):
        return _sorted_labels(name, codes, distinct, words, numbers)
    bounds = [_BOUND.fullmatch(word) for word in words]
    stray = other & np.array([bound is None for bound in bounds])
    counts = np.bincount(codes + 1, minlength=len(words) + 1)[1:]
    if counts[stray].sum() >= counts[~stray & ~absent].sum():
        return _sorted_labels(name, codes, distinct, words, numbers)
    if stray.any():
        strays = [words[i] for i in np.flatnonzero(stray)]
        raise DataError(
            f"{name!r} holds text among its numbers: {listing(strays)}. If that means missing, "
            f"declare it when reading (missing=[{strays[0]!r}], or --missing); to keep the "
            f"values as categories, pass kinds={{{name!r}: 'nominal'}} (--kind)."
        )
    column = Column(name, "", np.append(numbers, np.nan)[codes])
    if not other.any():
        return column
    low, high = np.full(len(words) + 1, -np.inf), np.full(len(words) + 1, np.inf)
    for i, bound in enumerate(bounds):
        if bound:
            (high if words[i][0] in "<≤" else low)[i] = float(bound[1])
    return replace(column, low=low[codes], high=high[codes])


def _sorted_labels(
    name: str, codes: IntArray, distinct: list[Any], words: list[str], numbers: FloatArray
) -> Column:
    """Numbers first and by size, then words; the order of the rows plays no part."""
    sizes = np.where(np.isnan(numbers), np.inf, numbers).tolist()
    keys = [(size, word.casefold(), word) for size, word in zip(sizes, words, strict=True)]
    present = (i for i, word in enumerate(words) if word not in MISSING_WORDS)
    order = sorted(present, key=keys.__getitem__)
    position = np.full(len(words) + 1, -1)
    position[order] = np.arange(len(order))
    return _labelled(name, position[codes], [distinct[i] for i in order])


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
            f"are not missing at random. Declare the limit to impute or analyze, which then impute "
            f"them: limits={{{column.name!r}: (low, high)}}, or --limit {column.name}=LOW:HIGH."
        )
    if len(set(column.observed[:200].tolist())) > MOST_ORDINAL_LEVELS:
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


def refuse_sentinels(column: Column) -> None:
    observed, dated = column.observed, column.storage == "date"
    if not len(observed) or column.storage not in ("number", "date"):
        return
    for end in {observed.min(), observed.max()} & (_SENTINEL_DATES if dated else _SENTINELS):
        alike = [end] if dated else [x for x in _SENTINELS if 0.7 <= x / end <= 1]
        coded = np.isin(observed, alike)
        rest = observed[~coded]
        # Nobody's real date is in the year 9999, so one is enough.
        fewest = 1 if dated and end > 0 else 2
        if coded.sum() < fewest or not len(rest) or rest.min() == rest.max():
            continue
        gap = end - rest.max() if end > 0 else rest.min() - end
        far = gap > np.ptp(rest) * (3 if abs(end) == 9 else 1)
        if far or (end < 0 <= rest.min() and not dated):
            spelled = column.label if dated else "{:g}".format
            found = [column.label(x) if dated else int(x) for x in np.unique(observed[coded])]
            raise DataError(
                f"{column.name!r} holds {listing(found)} in {counted(coded.sum(), 'row')}, far "
                f"outside its other values ({spelled(rest.min())} to {spelled(rest.max())}). If "
                f"that means missing, declare it when reading (missing={found}, or --missing); to "
                f"keep it, pass kinds={{{column.name!r}: 'continuous'}} (--kind)."
            )
