"""A user's data frame, with columns turned into numbers as they are asked for."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from epimend.core.arrays import BoolArray, FloatArray, IntArray
from epimend.core.errors import (
    DataError,
    FormulaError,
    OptionError,
    counted,
    listing,
    require_choice,
    suggestion,
)
from epimend.data.column import Column, Limits
from epimend.data.encoding import DECLARABLE_KINDS, encode
from epimend.data.epoch_count import epoch_count
from epimend.data.expression import COMPARISONS, FUNCTIONS, Call, Expression, Literal, Name
from epimend.data.frames import as_frame
from epimend.data.stacking import stacking_columns
from epimend.data.suspects import unread_dates
from epimend.stats.codes import rows_by_code


@dataclass(frozen=True)
class Groups:
    name: str
    codes: IntArray  # (n,) positions in ``labels``
    labels: tuple[str, ...]

    def rows(self) -> list[IntArray]:
        """The positions of each group's rows."""
        return rows_by_code(self.codes, len(self.labels))


class Table:
    """Columns are checked only when used, so an odd column elsewhere does no harm.

    ``categorical`` names columns that only tell groups apart, whatever they look like.
    """

    def __init__(
        self,
        data: Any,
        kinds: Mapping[str, str] | None = None,
        limits: Mapping[str, Limits] | None = None,
        categorical: Iterable[str] = (),
    ) -> None:
        self.frame = as_frame(data)
        self.names = {str(name): position for position, name in enumerate(self.frame.columns)}
        if len(self.names) < self.frame.shape[1]:
            names = self.frame.columns.astype(str)
            repeated = listing(names[names.duplicated()].unique())
            raise DataError(f"More than one column is named {repeated}. Rename them.")
        if self.frame.empty:
            raise DataError("The data have no rows.")
        self._stacking = stacking_columns(self.frame)
        self.kinds, self.limits = dict(kinds or {}), dict(limits or {})
        self.categorical = set(categorical)
        for name in (*self.kinds, *self.limits):
            self.series(name)
        for kind in self.kinds.values():
            require_choice("kinds", kind, DECLARABLE_KINDS)
        self._columns: dict[str, Column] = {}
        self._groups: dict[tuple[str, ...], Groups] = {}

    def __len__(self) -> int:
        return len(self.frame)

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __getitem__(self, name: str) -> Column:
        if name not in self._columns:
            if self._stacking:
                raise DataError(
                    f"By {self._stacking[0]!r}, these are stacked imputations, not so many people. "
                    "Give them to analyze or fit, which pool them, or keep only the original "
                    "data, where it is 0."
                )
            self._columns[name] = encode(
                name,
                self.series(name),
                self.kinds.get(name),
                self.limits.get(name),
                name in self.categorical,
            )
        return self._columns[name]

    def adopt(self, columns: Iterable[Column]) -> None:
        """Use encodings that were made earlier, and that imputed values rely on."""
        self._columns.update({column.name: column for column in columns})

    def series(self, name: str) -> pd.Series:
        if not isinstance(name, str):
            raise OptionError(f"Expected the name of a column, not {type(name).__name__}.")
        if name not in self.names:
            hint = suggestion(name, self.names)
            parts = (x for x in self.names if str(Name(x)) != x and name in re.split(r"\W+", x))
            if (awkward := next(parts, None)) is not None:
                hint = f"Did you mean {awkward!r}? In a formula, write it as {Name(awkward)}."
            raise DataError(f"There is no column {name!r}. {hint}")
        return self.frame[self.frame.columns[self.names[name]]]

    def values(self, names: Iterable[str]) -> dict[str, FloatArray]:
        return {name: self[name].values for name in names}

    def values_of(self, data: Any, names: Iterable[str]) -> dict[str, FloatArray]:
        """Columns of other data, with this table's codes for their categories."""
        names = list(names)
        labelled = [name for name in names if self[name].storage == "labels"]
        kinds = {name: kind for name, kind in self.kinds.items() if name in names}
        other = Table(data, kinds, categorical=labelled)
        values = other.values(names)
        for name in names:
            ours, theirs = self[name], other[name]
            if len(theirs.support) and (ours.storage == "date") != (theirs.storage == "date"):
                need = "dates" if ours.storage == "date" else "no dates"
                raise DataError(
                    f"The model was fitted to {need} in {name!r}. Give values like those."
                )
            if "labels" not in (ours.storage, theirs.storage):
                continue
            codes = {ours.label(code): code for code in ours.support}
            unseen = [label for x in theirs.support if (label := theirs.label(x)) not in codes]
            if unseen:
                which = f": {listing(unseen)}" * (ours.is_quotable and len(unseen) <= len(codes))
                raise DataError(
                    f"{name!r} has values that the model never saw{which}. Merge them into its "
                    f"levels ({ours.quoted()})."
                )
            recoded = np.array([*(codes[theirs.label(x)] for x in theirs.support), np.nan])
            values[name] = recoded[np.searchsorted(theirs.support, theirs.values)]
        return values

    def subset(self, rows: IntArray | BoolArray) -> "Table":
        """Some rows, keeping the codes and kinds found in the whole table."""
        part = Table(self.frame.iloc[rows], self.kinds, self.limits, self.categorical)
        for name, column in self._columns.items():
            low, high = (None if x is None else x[rows] for x in (column.low, column.high))
            exempt = None if column.exempt is None else column.exempt[rows]
            part._columns[name] = replace(
                column, values=column.values[rows], low=low, high=high, exempt=exempt
            )
        return part

    def groups(self, *names: str) -> Groups:
        """The combinations of some columns' values that occur; none may be missing."""
        if names not in self._groups:
            self._groups[names] = self._grouped(names)
        return self._groups[names]

    def _grouped(self, names: tuple[str, ...]) -> Groups:
        codes, labels = np.zeros(len(self), dtype=np.intp), [""]
        for name in names:
            series = self.series(name)
            if pd.api.types.is_integer_dtype(series) and not series.hasnans:
                # Long identifiers would collide as floats.
                own, distinct = pd.factorize(series.to_numpy(), sort=True)
                words = list(map(str, distinct.tolist()))
            else:
                column = encode(name, series, "nominal" if name in self.kinds else None, None, True)
                self.require_complete(column, "every row must belong to a group")
                own = np.searchsorted(column.support, column.values)
                words = [column.label(value) for value in column.support]
            if len(names) == 1:
                return Groups(name, own, tuple(words))
            codes, pairs = pd.factorize(codes * len(words) + own, sort=True)
            labels = [
                f"{labels[pair // len(words)]}:{words[pair % len(words)]}"
                for pair in pairs.tolist()
            ]
        return Groups(":".join(names), codes, tuple(label[1:] for label in labels))

    def weights(self, name: str) -> FloatArray:
        """Sampling weights, scaled so that the positive ones average one."""
        column = encode(name, self.series(name), "continuous")
        self.require_complete(column, "every row needs a weight (zero leaves it out)")
        weights = column.values
        if (weights < 0).any():
            raise DataError(
                f"The weights in {name!r} are negative in {self.name_rows(weights < 0)}. "
                "Sampling weights are zero or more."
            )
        if not weights.any():
            raise DataError(f"The weights in {name!r} are all zero; some row must count.")
        return weights / weights[weights > 0].mean()

    def require_complete(self, column: Column, reason: str) -> None:
        if column.missing.any():
            raise DataError(
                f"{column.name!r} is missing in {self.name_rows(column.missing)}, but {reason}. "
                "Fill it in, or remove those rows."
            )

    def name_rows(self, chosen: BoolArray) -> str:
        """'2 rows (7, 12)', by the user's own row labels."""
        return f"{counted(chosen.sum(), 'row')} ({listing(self.frame.index[chosen], 5)})"

    def bind(self, expression: Expression) -> Expression:
        """Check a numeric expression, and put codes for the labels it compares with."""
        if isinstance(expression, Literal) and isinstance(expression.value, str):
            raise FormulaError(f"The text {expression} can only be compared with a column.")
        if isinstance(expression, Name) and self[expression.name].storage == "labels":
            column = self[expression.name]
            example = column.labels[-1] if column.labels and column.is_quotable else "..."
            raise DataError(
                unread_dates(column)
                or f"{column.name!r} holds categories ({column.quoted()}) where a number is "
                f'needed. Compare it with one of them, as in {expression} == "{example}", or '
                "convert it to numbers."
            )
        if not isinstance(expression, Call):
            return expression
        function, arguments = expression.function, expression.arguments
        if function not in FUNCTIONS:
            raise FormulaError(f"{expression} cannot stand inside another expression.")
        if expression.keywords or len(arguments) != FUNCTIONS[function][0]:
            count = FUNCTIONS[function][0]
            raise FormulaError(f"In {expression}, {function}() takes {count} unnamed argument(s).")
        if function in COMPARISONS:
            for name, value in (arguments, arguments[::-1]):
                if isinstance(name, Name) and isinstance(value, Literal):
                    ordering = function not in ("==", "!=")
                    code = Literal(self.code(name.name, value.value, ordering))
                    return Call(function, (name, code) if name is arguments[0] else (code, name))
        return Call(function, tuple(map(self.bind, arguments)))

    def code(self, name: str, label: float | str, ordering: bool = False) -> float:
        """The number that stands for one of a column's values."""
        column = self[name]
        if column.storage == "labels":
            if ordering and column.kind != "ordinal":
                unordered = f"The categories of {name!r} have no order; use == or !=."
                raise DataError(unread_dates(column) or unordered)
            words = [column.label(code) for code in range(len(column.labels))]
            word = label if isinstance(label, str) else f"{label:.15g}"
            if word not in words:
                hint = suggestion(word, words) if column.is_quotable else "Check its spelling."
                raise DataError(f"{name!r} is never {word!r}. {unread_dates(column) or hint}")
            return float(words.index(word))
        series = self.series(name)
        try:
            if column.storage == "date":
                moment = pd.Timestamp(str(label))
                zone = getattr(series.iloc[np.argmin(column.missing)], "tzinfo", None)
                moment = (
                    moment if moment.tzinfo else moment.tz_localize(zone, True, "shift_forward")
                )
                return float(encode(name, pd.Series([moment])).values[0])
            # Stored in single precision, 24.9 lies below the 24.9 of a formula.
            single = getattr(series.dtype, "numpy_dtype", series.dtype) == np.float32
            return float(np.float32(label) if single else label)
        except ValueError:
            raise DataError(f"{label!r} is not a value that {name!r} can take.") from None

    def epoch_count(self, expression: Expression) -> float:
        return epoch_count(expression, lambda name: self[name].storage == "date")

    def evaluate(self, expression: Expression, remedy: str = "") -> FloatArray:
        """The value of a numeric expression: NaN only where one of its columns is missing."""
        with np.errstate(all="ignore"):
            result = self.bind(expression).evaluate(self.values(expression.variables))
        if not expression.variables:
            raise FormulaError(f"{expression} names no column.")
        if isinstance(expression, Name):
            return result
        self.epoch_count(expression)
        undefined = ~np.isfinite(result)
        for name in expression.variables:
            undefined &= ~self[name].missing
        if undefined.any():
            name = expression.variables[0]
            remedy = remedy or (
                f"Add an explicit offset, as in log({Name(name)} + 1), or give impute or analyze a "
                f"detection limit, with limits={{{name!r}: limit}} (--limit)."
            )
            raise DataError(
                f"{expression} is undefined in {self.name_rows(undefined)}, where {name!r} is "
                f"{listing(np.unique(self[name].values[undefined]).tolist(), 3)}. {remedy}"
            )
        return result
