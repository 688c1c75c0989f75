"""One column as numbers, and how to give it back in the user's own type."""

from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from epimend.core.arrays import BoolArray, FloatArray, IntArray

MISSING_WORDS = ("", "NA", "N/A", "NaN", ".")
NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
_EVENT_WORDS = {
    "yes", "y", "true", "t", "1", "case", "cases", "dead", "died", "death", "deceased", "event",
    "positive", "pos", "present", "diseased", "ill", "sick",
}  # fmt: skip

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

    @property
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
            moment = pd.Timestamp(np.datetime64(round(value * 86_400_000), "ms"))
            return str(moment).removesuffix(" 00:00:00")
        return str(bool(value)) if self.storage == "boolean" else f"{value:.15g}"

    def filled(self, original: pd.Series, rows: IntArray, cells: FloatArray) -> pd.Series:
        """The user's column with ``cells`` at positions ``rows``, in its own type if they fit."""
        new: Any = cells
        if original.dtype == np.float64:  # the usual case, at a tenth of the cost of iloc
            values = original.to_numpy(copy=True)
            values[rows] = cells
            return pd.Series(values, original.index, name=original.name, copy=False)
        if isinstance(original.dtype, pd.SparseDtype):
            return self.filled(original.sparse.to_dense(), rows, cells).astype(original.dtype)
        if self.storage == "labels":
            new = np.array(self.labels, dtype=object)[cells.astype(np.intp)]
        elif self.storage == "boolean":
            new = cells.astype(bool)
        elif self.storage == "duration":
            new = pd.to_timedelta(cells, unit="D")
            new = new if original.dtype == object else new.as_unit(original.dt.unit)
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


def _dates_like(original: pd.Series, days: FloatArray) -> Any:
    dates = pd.DatetimeIndex(np.rint(days * 86_400).astype("datetime64[s]"))
    example = original.dropna().iloc[0]
    if not isinstance(example, datetime):
        return dates.date if isinstance(example, date) else dates.astype(original.dtype)
    if example.tzinfo is not None:
        dates = dates.tz_localize("UTC").tz_convert(example.tzinfo)
    return dates.astype(original.dtype)
