"""Writing a DataFrame in the format that a file's extension names."""

from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from epimend.core.errors import DataError, OptionError, listing
from epimend.core.files import PathLike, replacing
from epimend.data.encoding import encode
from epimend.data.events import NO_EVENT
from epimend.data.formats.csv_text import delimited_text
from epimend.data.frames import as_frame, everyday
from epimend.data.groupings import looks_like_ids
from epimend.data.stacking import stacking_columns

_MOST_CODES = 2_000
_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_MODULES = {".xlsx": "excel", ".parquet": "parquet", ".dta": "packages", ".sav": "packages"}


def write(frame: pd.DataFrame, path: PathLike, index: bool = False) -> None:
    """Write CSV, TSV, Excel, Parquet, Stata or SPSS at full precision, whole or not at all.

    Names that Stata or SPSS forbid are changed there and restored by ``read``: ``.imp`` and
    ``.id`` become ``_mj`` and ``_mi`` in Stata, and ``Imputation_`` and ``Row_`` in SPSS.

    Parameters
    ----------
    frame
        Any table.
    path
        Its ending chooses the format.
    index
        Make the index the first column.

    Examples
    --------
    >>> import epimend as em
    >>> em.write(em.simulate.hiv(100, seed=1).data, "cohort.csv")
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
            plain = _plain(frame, index)
            module.save(_coded(plain) if _MODULES[suffix] == "packages" else plain, scratch)


def require_writable(path: PathLike) -> None:
    """Refuse an unknown extension; call this before a long computation."""
    if Path(path).suffix.lower() not in _SEPARATORS | _MODULES:
        raise OptionError(
            f"Cannot write {str(path)!r}: its name must end in one of "
            f"{listing(_SEPARATORS | _MODULES)}."
        )


def csv_text(frame: pd.DataFrame, index: bool = False, separator: str = ",") -> str:
    """The text that ``write`` puts in a CSV file."""
    return delimited_text(_plain(frame, index), separator)


def with_scale_stated(frame: pd.DataFrame) -> pd.DataFrame:
    """A file has no room for a heading, so a last column names what is not yet a ratio."""
    held = frame.columns.get_level_values(-1)
    kept = [name for name in frame.attrs.get("log_scale", ()) if name in held]
    return frame.assign(log_scale=" ".join(kept)) if kept else frame


def _coded(frame: pd.DataFrame) -> pd.DataFrame:
    """Stacked imputations with their text as categories, as Stata's ``mi`` takes only numbers."""
    if (stacking := stacking_columns(frame)) is None:
        return frame
    last = frame[stacking[0]] == frame[stacking[0]].iloc[-1]
    for name in [name for name in frame if infer_dtype(frame[name]) == "string"]:
        every, one = (encode(name, x, "nominal") for x in (frame[name], frame[name][last]))
        if len(one.labels) <= _MOST_CODES and not looks_like_ids(len(one.labels), last.sum()):
            levels = pd.Index(every.labels, name=NO_EVENT if every.event is None else None)
            frame[name] = pd.Categorical.from_codes(levels.get_indexer(frame[name]), levels)
    return frame


def _plain(frame: pd.DataFrame, index: bool) -> pd.DataFrame:
    """The frame with no index or attributes, and one distinct text name for each column."""
    frame = frame.to_frame() if isinstance(frame, pd.Series) else as_frame(frame)
    frame = with_scale_stated(frame).reset_index(drop=not index, allow_duplicates=True)
    frame.attrs = {}
    for place, dtype in enumerate(frame.dtypes):
        if not isinstance(dtype, np.dtype):
            frame.isetitem(place, everyday(frame.iloc[:, place]))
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
