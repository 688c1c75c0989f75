"""One column as numbers, and how to give it back in the user's own type."""

from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from epimend.core.arrays import BoolArray, FloatArray, IntArray
from epimend.core.errors import DataError, counted, listing
from epimend.data.events import event_among

SPREADSHEET_ERRORS = (
    "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!",
    "#NV", "#N/D", "#N/B",
)  # fmt: skip
MISSING_WORDS = ("", "NA", "N/A", "NaN", ".", *SPREADSHEET_ERRORS)
UNCALCULATED = "#UNCALCULATED"  # what ``read`` puts for a formula that has no stored value
NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
MOST_LABELS_QUOTED = 12  # more may be people's names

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
    coded_one: str | None = None  # the label of code 1, if a file stored the column as 0 and 1
    exempt: BoolArray | None = None  # the rows where it does not apply, if it has a condition

    @cached_property
    def missing(self) -> BoolArray:
        return np.isnan(self.values)

    @property
    def gaps(self) -> BoolArray:
        """The rows that lack a value which exists, or may."""
        return self.missing if self.exempt is None else self.missing & ~self.exempt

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
    def event(self) -> int | None:
        """Which of one or two labels says yes, if the file's codes or the words tell."""
        if self.storage != "labels" or len(self.support) > 2:
            return None
        return event_among([self.label(value) for value in self.support], self.coded_one)

    @property
    def affirmative(self) -> int | None:
        """``event``, where a guess between two labels could invert the result."""
        if self.event is None and self.storage == "labels" and len(self.support) == 2:
            raise DataError(
                f"{self.name!r} takes {self.quoted()}, and neither plainly means yes. Code it as "
                "1 for the positive level and 0 for the other, or as yes and no."
            )
        return self.event

    @property
    def is_quotable(self) -> bool:
        """Whether its labels are categories, which a message may show, rather than people's."""
        levels = len(self.support)
        are_shared = levels <= MOST_LABELS_QUOTED and len(self.observed) >= 2 * levels - 2
        return are_shared or self.storage != "labels"

    def quoted(self) -> str:
        """Its values for a message, or only their number."""
        if not self.is_quotable:
            return counted(len(self.support), "different value")
        return f"the values {listing(map(self.label, self.support))}"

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
        if self.exempt is not None:  # it stays empty where an imputed condition is false
            rows, cells = rows[~np.isnan(cells)], cells[~np.isnan(cells)]
        new: Any = cells
        if original.dtype == np.float64:  # the usual case, which needs no slow iloc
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
