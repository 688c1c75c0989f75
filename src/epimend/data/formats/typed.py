"""Tidying the columns of formats that store their own types."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype, is_bool_dtype, is_numeric_dtype

from epimend.data.formats import text
from epimend.data.formats.dates import date_columns
from epimend.data.formats.dtypes import everyday
from epimend.data.formats.layout import require_distinct
from epimend.data.formats.reading import Reading


def tidied(frame: pd.DataFrame, reading: Reading) -> pd.DataFrame:
    """Apply the missing codes, and treat text as the text in any other file is treated."""
    names = [str(name).strip() for name in frame.columns]
    require_distinct(names, reading)
    if frame.empty:
        raise reading.error("it has no rows. Check that it is complete.")
    columns = dict(frame.set_axis(names, axis=1).reset_index(drop=True).items())
    texts = {
        name: _text_cells(name, values, reading)
        for name, values in columns.items()
        if infer_dtype(values) == "string"
    }
    dates = date_columns(texts, reading)
    for name, values in columns.items():
        if name in dates:
            columns[name] = dates[name]
        elif name in texts:
            columns[name] = text.text_column(name, texts[name], reading)
        else:
            columns[name] = _without_missing(name, _in_usual_type(everyday(values)), reading)
    return pd.DataFrame(columns)


def _text_cells(name: str, values: Any, reading: Reading) -> pa.Array:
    cells = text.trimmed(pa.array(np.asarray(values, dtype=object), pa.string(), from_pandas=True))
    cells = text.without_missing_texts(name, cells, reading)
    return text.without_missing_numbers(name, cells, reading)


def _in_usual_type(values: pd.Series) -> pd.Series:
    kind = infer_dtype(values) if values.dtype == object else None
    if kind in ("decimal", "integer", "floating", "mixed-integer-float", "empty"):
        return values.astype(float)
    if kind == "boolean":
        return values.astype("boolean")
    if kind in ("date", "datetime"):
        dates = pd.to_datetime(values, errors="coerce")
        # Nanoseconds do not reach 9999-12-31, which many databases put for no date.
        return dates if dates.count() == values.count() else _beyond_nanoseconds(values)
    return values


def _beyond_nanoseconds(dates: pd.Series) -> pd.Series:
    return pd.Series(dates.where(dates.notna(), None).to_numpy().astype("datetime64[us]"))


def _without_missing(name: str, values: pd.Series, reading: Reading) -> pd.Series:
    if isinstance(values.dtype, pd.CategoricalDtype):
        levels = values.cat.categories
        is_code = _text_cells(name, levels.astype(str), reading).is_null()
        if not is_code.true_count:
            return values
        return values.cat.remove_categories(levels[is_code.to_numpy(zero_copy_only=False)])
    if is_numeric_dtype(values) and not is_bool_dtype(values):
        codes = reading.missing_numbers(name)
        is_code = values.isin(np.array(codes, "float32") if values.dtype == "float32" else codes)
    elif values.dtype.kind == "M":
        moments = values.dt.tz_localize(None).to_numpy("datetime64[us]")
        is_code = np.isin(moments, reading.missing_dates(name))
    else:
        return values
    return values.mask(is_code) if is_code.any() else values


def labelled(name: str, values: pd.Series, labels: Mapping[Any, str], reading: Reading) -> Any:
    """Categories in the order of their codes if every value has a label; else the values."""
    labels = {code: label.strip() for code, label in labels.items() if label.strip()}
    missing = reading.missing_texts(name)
    is_missing = values.isin([code for code, label in labels.items() if label in missing])
    values = values.mask(is_missing) if is_missing.any() else values
    codes = sorted(values.dropna().unique())
    used = {code: labels[code] for code in codes if code in labels}
    if not used:
        return values
    if len(used) < len(codes):
        some = ", ".join(f"{_spelled(code)} = {label!r}" for code, label in list(used.items())[:6])
        reading.notes.append(f"Column {name!r} keeps its values: only some have labels ({some}).")
        return values
    given = list(used.values())
    # Two codes that share a label are still two codes.
    levels = [
        label if given.count(label) == 1 else f"{label} ({_spelled(code)})"
        for code, label in used.items()
    ]
    return pd.Categorical.from_codes(pd.Index(codes).get_indexer(values), levels)


def _spelled(code: object) -> str:
    return str(code).removesuffix(".0")
