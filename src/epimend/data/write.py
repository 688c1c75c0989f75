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
    cells = pd.DataFrame({escaped(name): _csv_cells(values) for name, values in frame.items()})
    is_empty = cells.isna().all(axis=1)
    if is_empty.any() and len(cells.columns):
        # A row of bare separators could be taken for spacing.
        first = cells.columns[0]
        cells[first] = cells[first].astype(object).mask(is_empty, "NA")
    spell = None if separator == "," else _never_thousands
    return cells.to_csv(index=False, sep=separator, lineterminator="\n", float_format=spell)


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


def _csv_cells(values: pd.Series) -> pd.Series:
    if values.dtype.kind != "O":
        return values
    cells = [escaped(cell) if isinstance(cell, str) else cell for cell in values.tolist()]
    return pd.Series(cells, dtype=object)


def _never_thousands(number: float) -> str:
    """Only a comma-separated file implies a decimal point, so elsewhere 1.234 is 1.2340."""
    text = str(number)
    return text + "0" if re.match(AMBIGUOUS, text) else text
