"""What a user can say about a file and its columns."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import field
from numbers import Real
from typing import Annotated, Any

from epimend.core.errors import OptionError
from epimend.core.files import PathLike
from epimend.core.options import Group, Option

Range = tuple[float | None, float | None]
MissingCodes = Iterable[Any] | Mapping[str, Any] | str | float | None
STUDY = Option("The column that names each row's study.", "COLUMN")


class Kinds(Group):
    kinds: Annotated[
        Mapping[str, str],
        Option(
            "By column, where the data leave doubt: continuous, count, ordinal or nominal. It also "
            "keeps values, such as -99, that look like codes for missing.",
            "COLUMN=KIND",
            "kind",
        ),
    ] = field(default_factory=dict)


class Detection(Group):
    limits: Annotated[
        Mapping[str, float | Range],
        Option(
            "Detection limits, by column.",
            "COLUMN=LOW:HIGH",
            "limit",
            in_python="A lower limit, or (low, high).",
            typed="As x=50 or x=:1e6",
        ),
    ] = field(default_factory=dict)

    @property
    def limit_ranges(self) -> dict[str, tuple[float, float]]:
        """A single number is a lower limit of detection."""
        return {
            name: as_range("limits", name, (limit, None) if isinstance(limit, Real) else limit)
            for name, limit in self.limits.items()
        }


class Study(Group):
    study: Annotated[str | None, STUDY] = None


class ReadCall(Group):
    path: Annotated[PathLike, Option('A file, or "-" for standard input.', None)] = field(
        kw_only=False
    )
    missing: Annotated[
        MissingCodes,
        Option(
            'Codes for a missing value besides empty, NA, N/A, NaN, "." and spreadsheet errors.',
            "[COLUMN=]CODE",
            in_python='A list for all columns, or a dict by column. -99 and "-99" mean the same.',
        ),
    ] = field(default=None, kw_only=False)
    sheet: Annotated[
        str | int | None,
        Option(
            "The sheet of a workbook, or the data frame of an .RData file.",
            in_python="By name, or by position from 0.",
        ),
    ] = field(default=None, kw_only=False)
    header_row: Annotated[int | None, Option("The row of the column names, from 1.", "N")] = None
    separator: Annotated[str | None, Option("The character between cells, or tab.", "CHAR")] = None
    decimal: Annotated[str | None, Option("The decimal mark: a point or a comma.", "CHAR")] = None
    dayfirst: Annotated[
        bool | None, Option("Whether 01/02 is 1 February.", "", "--dayfirst/--monthfirst")
    ] = None
    encoding: Annotated[
        str | None, Option("Such as cp1251, where text that is not Unicode comes out garbled.")
    ] = None


def as_range(option: str, name: str, pair: Any) -> tuple[float, float]:
    try:
        low, high = pair
        ends = (-math.inf if low is None else float(low), math.inf if high is None else float(high))
    except (TypeError, ValueError):
        ends = (0, 0)
    if not ends[0] < ends[1]:
        raise OptionError(
            f"{option} for {name!r} must be (low, high) with low below high, and None for an "
            f"open end, not {pair!r}."
        )
    return ends
