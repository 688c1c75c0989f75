"""What the user said about a file, and what was decided while reading it."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from epimend.core.errors import DataError
from epimend.data.column import MISSING_WORDS, NUMBER

MissingCodes = Iterable[Any] | Mapping[str, Any] | str | float | None


@dataclass(frozen=True)
class Reading:
    """One call of ``read``."""

    path: Path
    missing: Mapping[str, Any] | list[Any]
    sheet: str | int | None
    header_row: int | None
    separator: str | None
    decimal: str | None
    dayfirst: bool | None
    encoding: str | None
    notes: list[str] = field(default_factory=list)

    def error(self, problem: str) -> DataError:
        return DataError(f"Cannot read {str(self.path)!r}: {problem}")

    def missing_texts(self, column: str) -> list[str]:
        """Every spelling of a missing value in this column."""
        codes = self.missing.get(column) if isinstance(self.missing, Mapping) else self.missing
        return [*MISSING_WORDS, *(str(code).strip() for code in as_list(codes))]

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
