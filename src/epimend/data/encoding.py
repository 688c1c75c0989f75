"""Turning a user's column into numbers, and deciding what kind of variable it is."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from epimend.core.arrays import FloatArray, IntArray
from epimend.core.errors import DataError, counted, listing
from epimend.data.column import MISSING_WORDS, NUMBER, UNCALCULATED, Column, Limits
from epimend.data.events import marked
from epimend.data.groupings import looks_like_ids
from epimend.data.suspects import refuse_missing_words, refuse_sentinels, undeclared

DECLARABLE_KINDS = ("continuous", "count", "ordinal", "nominal")
MOST_ORDINAL_LEVELS = 10
_NUMBER = re.compile(NUMBER, re.ASCII)
_BOUND = re.compile(r"[<>≤≥]=?\s*([-+]?\d*\.?\d+(?:[eE][-+]?\d+)?)")
_LEADING_ZERO = re.compile(r"0\d")
_LABELLED_CODE = re.compile(r"(-?[\d.]+) = .+")  # as ``read`` spells 7 = Refused on a scale
_WITH_UNIT = re.compile(r"([$€£]?) ?([-+]?\d[\d.,]*) ?([%€°]\w?|[a-zµμ][^\d ]*[23]?|[A-Z]\D+)?")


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
        if UNCALCULATED in column.labels:
            raise _uncalculated(name)
        if kind in ("continuous", "count") or limits:
            raise DataError(f"{name!r} holds text ({column.quoted()}), not numbers.")
        ordered = kind == "ordinal" or (kind is None and getattr(series.dtype, "ordered", False))
        column = _of_kind(column, _label_kind(column, ordered, kind is not None))
        if kind is None and column.discrete:
            refuse_missing_words(column)
        if column.kind == "nominal" and not as_groups and series.dtype != "category":
            _refuse_units(column)
        return column
    if (infinite := np.isinf(column.values).sum()) > 0:
        raise DataError(
            f"{name!r} is infinite in {counted(infinite, 'row')}. Correct those values. Make "
            "them missing only if they are unknown: the logarithm of a zero is not, so give that "
            "column unlogged, with limits= (--limit)."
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
            column = _labelled(name, series.array.codes, list(series.dtype.categories))
            return replace(column, coded_one=marked(series.dtype.categories))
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
    return _from_text(name, codes, labels, as_groups, has_limits or kind is not None, kind)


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
    name: str,
    codes: IntArray,
    distinct: list[Any],
    as_groups: bool,
    declared: bool,
    kind: str | None,
) -> Column:
    words = [str(item).strip() for item in distinct]
    absent = np.array([word in MISSING_WORDS for word in words], bool)
    if not as_groups:
        words = _bare(words, declared, kind)
    numbers = np.array([float(word) if _NUMBER.match(word) else np.nan for word in words])
    is_number = ~np.isnan(numbers)
    other = ~is_number & ~absent
    few_codes = len(words) <= MOST_ORDINAL_LEVELS and is_number.all() and not declared
    if as_groups or few_codes or not is_number.any() or any(map(_LEADING_ZERO.match, words)):
        return _sorted_labels(name, codes, distinct, words, numbers)
    bounds = [_BOUND.fullmatch(word) for word in words]
    stray = other & np.array([bound is None for bound in bounds])
    counts = np.bincount(codes + 1, minlength=len(words) + 1)[1:]
    strays = {words[i]: counts[i] for i in np.flatnonzero(stray)}
    are_codes = all(map(_LABELLED_CODE.fullmatch, strays))
    if not are_codes and counts[stray].sum() >= counts[~stray & ~absent].sum():
        return _sorted_labels(name, codes, distinct, words, numbers)
    if strays:
        raise _among_numbers(name, strays, are_codes)
    column = Column(name, "", np.append(numbers, np.nan)[codes])
    if not other.any():
        return column
    low, high = np.full(len(words) + 1, -np.inf), np.full(len(words) + 1, np.inf)
    for i, bound in enumerate(bounds):
        if bound:
            (high if words[i][0] in "<≤" else low)[i] = float(bound[1])
    return replace(column, low=low[codes], high=high[codes])


def _bare(words: list[str], declared: bool, kind: str | None) -> list[str]:
    """Without the per cent sign that every number has, and the labels of codes that are kept."""
    if kind is not None:
        words = [found[1] if (found := _LABELLED_CODE.fullmatch(x)) else x for x in words]
    signed = sum(word.endswith("%") for word in words)
    if signed <= (0 if declared else MOST_ORDINAL_LEVELS):  # such as doses of 0%, 50% and 100%
        return words
    if any(_NUMBER.match(word) and float(word) for word in words):  # 0.25 may be 25%
        return words
    bare = [word.removesuffix("%").rstrip() for word in words]
    return [
        x if _NUMBER.match(x) or _BOUND.fullmatch(x) else y
        for x, y in zip(bare, words, strict=True)
    ]


_UNDETECTED = (
    "A result too low to detect is not missing: write it with its limit, as <5, and give limits= "
    "(--limit)."
)


def _among_numbers(name: str, strays: dict[str, int], are_codes: bool) -> DataError:
    if UNCALCULATED in strays:
        return _uncalculated(name)
    if are_codes:
        codes = [float(x.partition(" = ")[0]) for x in strays]
        problem = f"codes among its numbers: {listing(strays)}"
        return undeclared(name, problem, [x if x % 1 else int(x) for x in codes], "continuous")
    # A single row's words in capitals may be somebody's name.
    shown = [x for x, rows in strays.items() if rows > 1 or x.islower() or len(x.split()) < 2]
    if not shown:
        return DataError(
            f"{name!r} holds words among its numbers, in {counted(len(strays), 'row')}. Sort the "
            f"column to find them, and correct or empty those cells. {_UNDETECTED}"
        )
    error = undeclared(name, f"text among its numbers: {listing(shown)}", shown[:20], "nominal")
    return DataError(f"{error} {_UNDETECTED}")


def _uncalculated(name: str) -> DataError:
    return DataError(
        f"{name!r} holds formulas whose values the workbook did not store. Open it in Excel or "
        "LibreOffice, and save it again."
    )


def _refuse_units(column: Column) -> None:
    """Measurements such as 70 kg or 24,5 would otherwise become a hundred categories."""
    parts = [found for label in column.labels if (found := _WITH_UNIT.fullmatch(str(label)))]
    units = {found[1] or found[3] or "," for found in parts if not _NUMBER.match(found[0])}
    many = max(MOST_ORDINAL_LEVELS, 0.8 * len(column.labels))
    if 0 < len(units) <= 2 and len({found[2] for found in parts}) > many:
        raise DataError(
            f"{column.name!r} holds numbers written with {listing(sorted(units))}. Give them as "
            f"plain numbers in one unit, or keep them as categories with "
            f"kinds={{{column.name!r}: 'nominal'}} (--kind)."
        )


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
    if not declared and looks_like_ids(levels, len(column.observed)):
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
