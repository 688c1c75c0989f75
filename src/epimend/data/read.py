"""Reading a data file, as people really save it, into a DataFrame."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd

from epimend.core.archives import ArchiveError
from epimend.core.errors import OptionError, listing, require_choice, suggestion
from epimend.core.files import STANDARD_INPUT
from epimend.core.options import takes
from epimend.data.formats.reading import Reading, as_list
from epimend.data.options import ReadCall
from epimend.data.quoting import takes_backticks

# Each module loads its own library, and only when a file needs it.
_MODULES = {
    **dict.fromkeys((".csv", ".tsv", ".txt", ".tab", ".dat", ""), "delimited"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "excel"),
    **dict.fromkeys((".dta", ".sav", ".zsav", ".sas7bdat", ".xpt"), "packages"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".rds", ".rdata", ".rda"), "r"),
}


@takes_backticks
@takes(ReadCall)
def read(call: ReadCall) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Parquet, Stata, SPSS, SAS or R file.

    The options after ``sheet`` are needed only where a file is ambiguous; an error or a note
    then names the one to give.

    Returns
    -------
    DataFrame
        ``attrs["notes"]``, if present, lists what was decided on the way, such as rows skipped
        and spellings merged.

    Examples
    --------
    >>> import epimend as em
    >>> with open("visits.csv", "w") as file:
    ...     print("id;weight", "1;70,5", "2;-99", sep="\\n", file=file)
    >>> em.read("visits.csv", missing={"weight": -99})["weight"].tolist()
    [70.5, nan]
    """
    by_column = call.missing if isinstance(call.missing, Mapping) else {}
    frame = read_with(call, [] if by_column is call.missing else as_list(call.missing), by_column)
    for name in by_column:
        if name not in frame.columns:
            raise OptionError(
                f"missing= names {name!r}, which is not a column of {str(call.path)!r}. "
                f"{suggestion(name, frame.columns)}"
            )
    return frame


def read_with(call: ReadCall, missing: list[Any], by_column: Mapping[str, Any]) -> pd.DataFrame:
    """With codes for all columns and for some, which the file need not have."""
    separator = "\t" if call.separator in ("tab", r"\t") else call.separator
    reading = Reading(
        Path(call.path).expanduser(), missing, by_column, call.sheet, call.header_row, separator,
        call.decimal, call.dayfirst, call.encoding,
    )  # fmt: skip
    _require_valid_options(reading)
    try:
        frame = import_module(f"epimend.data.formats.{_format_of(reading)}").load(reading)
    except ArchiveError as error:
        raise reading.error(str(error)) from error
    except MemoryError as error:
        raise reading.error("it does not fit in memory. Save fewer columns or rows.") from error
    except OSError as error:
        raise reading.error(f"{error.strerror or error}. Check that you can open it.") from error
    if reading.notes:
        frame.attrs["notes"] = tuple(reading.notes)
    return frame


def _format_of(reading: Reading) -> str:
    path = reading.path
    if not (path.exists() or str(path) == STANDARD_INPUT):
        raise reading.error("there is no such file. Check its name and folder.")
    module = _MODULES.get(reading.suffix)
    if path.suffix.lower() == ".gz" and module not in ("delimited", "r"):
        raise reading.error("only text and R files can be read while compressed. Unpack it.")
    if module is None:
        known = listing(filter(None, _MODULES), len(_MODULES))
        raise reading.error(f"{path.suffix} files are not supported. Save it as one of {known}.")
    if reading.sheet is not None and module not in ("excel", "r"):
        raise OptionError(f"{str(path)!r} is not a workbook and has no sheets. Leave out sheet=.")
    return module


def _require_valid_options(reading: Reading) -> None:
    if reading.decimal is not None:
        require_choice("decimal", reading.decimal, (".", ","))
    separator, row = reading.separator, reading.header_row
    is_byte = isinstance(separator, str) and len(separator.encode()) == 1
    if separator is not None and (not is_byte or separator in '"\r\n'):
        raise OptionError(f"separator={separator!r} must be one character, such as ';', or 'tab'.")
    if row is not None and (not isinstance(row, int) or row < 1):
        raise OptionError(f"header_row={row!r} must be a whole number; the first row is 1.")
    if reading.dayfirst not in (None, True, False):
        raise OptionError(f"dayfirst={reading.dayfirst!r} must be True or False.")
    try:
        " ".encode(reading.encoding or "utf-8")
    except (LookupError, TypeError):
        raise OptionError(
            f"encoding={reading.encoding!r} is not known. Give a name such as 'utf-8' or 'cp1251'."
        ) from None
