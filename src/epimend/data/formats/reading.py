"""What the user said about a file, and what was decided while reading it."""

import re
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from epimend.core.archives import unpacked
from epimend.core.errors import DataError, OptionError, listing, suggestion
from epimend.core.files import STANDARD_INPUT
from epimend.data.column import MISSING_WORDS, NUMBER


@dataclass(frozen=True)
class Reading:
    """One file as it is being read."""

    path: Path
    missing: list[Any]  # in every column
    missing_by_column: Mapping[str, Any]
    sheet: str | int | None
    header_row: int | None
    separator: str | None
    decimal: str | None
    dayfirst: bool | None
    encoding: str | None
    notes: list[str] = field(default_factory=list)

    def error(self, problem: str) -> DataError:
        return DataError(f"Cannot read {str(self.path)!r}: {problem}")

    @property
    def suffix(self) -> str:
        return Path(self.path.name.lower().removesuffix(".gz")).suffix

    def content(self) -> bytes:
        is_piped = str(self.path) == STANDARD_INPUT
        return unpacked(sys.stdin.buffer.read() if is_piped else self.path.read_bytes())

    def chosen(self, noun: str, names: list[str], tables: list[str]) -> str:
        """The sheet, or R object, that was asked for; by default the only one with a table."""
        if isinstance(self.sheet, int) and 0 <= self.sheet < len(names):
            return names[self.sheet]
        if self.sheet is not None and str(self.sheet) not in names:
            hint = suggestion(self.sheet, names)
            raise OptionError(f"{str(self.path)!r} has no {noun} {self.sheet!r}. {hint}")
        if self.sheet is None and len(tables) > 1:
            choice = f"Choose one, such as sheet={tables[0]!r}."
            raise self.error(f"the {noun}s {listing(tables)} each hold a table. {choice}")
        return (tables or names)[0] if self.sheet is None else str(self.sheet)

    def missing_texts(self, column: str) -> list[str]:
        """Every spelling of a missing value in this column."""
        codes = [*self.missing, *as_list(self.missing_by_column.get(column))]
        return [*MISSING_WORDS, *(str(code).strip() for code in codes)]

    def missing_numbers(self, column: str) -> list[float]:
        """The codes that are numbers, so that "-99" also matches -99.0."""
        return [float(code) for code in self.missing_texts(column) if re.match(NUMBER, code)]

    def missing_dates(self, column: str) -> np.ndarray:
        dates = []
        for code in self.missing_texts(column):
            if re.match(r"\d{4}-\d\d-\d\d", code):
                with suppress(ValueError):  # such as 0000-00-00, which only text can hold
                    dates.append(np.datetime64(code))
        return np.array(dates, "datetime64[us]")


def as_list(codes: Any) -> list[Any]:
    if codes is None:
        return []
    return list(codes) if isinstance(codes, Iterable) and not isinstance(codes, str) else [codes]
