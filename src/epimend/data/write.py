"""Writing a DataFrame in the format that a file's extension names."""

import re
from importlib import import_module
from pathlib import Path

import pandas as pd

from epimend.core.errors import DataError, OptionError, listing
from epimend.core.files import PathLike, replacing
from epimend.data.formats.escaping import escaped
from epimend.data.formats.numbers import AMBIGUOUS

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_MODULES = {".xlsx": "excel", ".parquet": "parquet", ".dta": "packages", ".sav": "packages"}


def write(frame: pd.DataFrame, path: PathLike, index: bool = False) -> None:
    """Write CSV, TSV, Excel, Parquet, Stata or SPSS at full precision, whole or not at all.

    With ``index``, the index becomes the first column. Names that Stata or SPSS forbid are
    changed there and restored by ``read``: ``.imp`` and ``.id`` become ``_mj`` and ``_mi`` in
    Stata, and ``Imputation_`` and ``Row_`` in SPSS.
    """
    require_writable(path)
    suffix = Path(path).suffix.lower()
    with replacing(path) as scratch:
        if suffix in _SEPARATORS:
            text = csv_text(frame, index, _SEPARATORS[suffix])
            # Without a byte-order mark, Excel garbles letters beyond ASCII.
            scratch.write_bytes(text.encode("utf-8" if text.isascii() else "utf-8-sig"))
        else:
            module = import_module(f"epimend.data.formats.{_MODULES[suffix]}")
            module.save(_plain(frame, index), scratch)


def require_writable(path: PathLike) -> None:
    """Refuse an unknown extension; call this before a long computation."""
    if Path(path).suffix.lower() not in _SEPARATORS | _MODULES:
        raise OptionError(
            f"Cannot write {str(path)!r}: its name must end in one of "
            f"{listing(_SEPARATORS | _MODULES)}."
        )


def csv_text(frame: pd.DataFrame, index: bool = False, separator: str = ",") -> str:
    """The text that ``write`` puts in a CSV file."""
    frame = _plain(frame, index)
    columns = [_csv_cells(values, separator) for _, values in frame.items()]
    rows = [tuple(map(_csv_field, frame.columns)), *zip(*columns, strict=True)]
    # A row of bare separators could be taken for spacing, so it says NA.
    return "".join(("" if any(row) else "NA") + separator.join(row) + "\n" for row in rows)


def _plain(frame: pd.DataFrame, index: bool) -> pd.DataFrame:
    """The frame with no index or attributes, and one distinct text name for each column."""
    frame = frame.reset_index(drop=not index, allow_duplicates=True)
    frame.attrs = {}
    frame.columns = pd.Index(
        [
            " ".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name)
            for name in frame.columns
        ]
    )
    if frame.columns.has_duplicates:
        repeated = listing(frame.columns[frame.columns.duplicated()].unique())
        raise DataError(f"More than one column is named {repeated}. Give each its own name.")
    return frame


def _csv_cells(values: pd.Series, separator: str) -> list[str]:
    if values.dtype.kind == "M":
        cells = values.astype(str).tolist()
    elif values.dtype.kind in "biuf":
        cells = list(map(str, values.tolist()))
    else:
        cells = [_csv_field(str(cell)) for cell in values]
    if separator != "," and values.dtype.kind == "f":
        # Only a comma-separated file implies a decimal point, so elsewhere 1.234 is 1.2340.
        cells = [cell + "0" if re.match(AMBIGUOUS, cell) else cell for cell in cells]
    return ["" if gap else cell for cell, gap in zip(cells, values.isna(), strict=True)]


def _csv_field(text: str) -> str:
    """Quote whatever any reader might split, since readers guess the separator."""
    text = escaped(text)
    return '"' + text.replace('"', '""') + '"' if re.search(r'[,;|"\t\r\n]', text) else text
