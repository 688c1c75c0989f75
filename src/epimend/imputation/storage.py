"""The saved form of imputations: a zip archive of JSON, Parquet and NumPy arrays. No pickle."""

import io
import json
import math
import os
import zipfile
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet

from epimend.core.archives import ArchiveError, member, opened_zip, require_credible
from epimend.core.errors import DataError
from epimend.core.files import PathLike, replacing
from epimend.data.column import Column
from epimend.data.conditions import restrict_as_recorded
from epimend.data.events import mark_for, marked
from epimend.data.frames import everyday
from epimend.data.table import Table
from epimend.facts.fact import as_plain, from_plain, paragraph, printed_lines
from epimend.facts.references import Bibliography
from epimend.imputation.format_1 import record_of
from epimend.imputation.imputations import Imputations, Replaced
from epimend.imputation.options import MOST_IMPUTATIONS
from epimend.imputation.record import Record

FORMAT, VERSION = "epimend imputations", 2

# Cells that JSON has no word for, by the tag that stands before their text.
_TAGGED: dict[str, tuple[type, Any]] = {
    "na": (type(pd.NA), lambda _: pd.NA),
    "nat": (type(pd.NaT), lambda _: pd.NaT),
    "timestamp": (datetime, pd.Timestamp),
    "date": (date, date.fromisoformat),
    "timedelta": (pd.Timedelta, pd.Timedelta),
    "decimal": (Decimal, Decimal),
}


def save(imputations: Imputations, path: PathLike) -> None:
    table, record = imputations.table, imputations.record
    stored, layout = _flattened(table.frame)
    columns = [table[name] for name in imputations.cells]
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "m": imputations.m,
        "record": vars(record) | {"facts": as_plain(record.facts)},
        "layout": layout,
        "kinds": table.kinds,
        "limits": table.limits,
        "categorical": sorted(table.categorical),
        "imputed": [[column.name, column.kind, column.storage] for column in columns],
        "traced": list(imputations.chains),
    }
    arrays: dict[str, Any] = {f"trace{k}": x for k, x in enumerate(imputations.chains.values())}
    for k, (column, cells) in enumerate(zip(columns, imputations.cells.values(), strict=True)):
        arrays |= {f"encoded{k}": column.values, f"rows{k}": cells.rows, f"cells{k}": cells.values}
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        archive.writestr("manifest.json", json.dumps(manifest, default=_tagged))
        archive.writestr("data.parquet", stored.to_parquet(index=False))
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def load(path: PathLike) -> Imputations:
    name = repr(str(path))
    try:
        content = Path(path).expanduser().open("rb")
    except OSError as error:
        raise DataError(f"Cannot read {name}: {error.strerror or error}.") from error
    try:
        with content, opened_zip(content) as archive:
            manifest = json.loads(member(archive, "manifest.json"), object_hook=_untagged)
            if manifest["format"] != FORMAT:
                raise KeyError
            if manifest["version"] <= VERSION:
                return _consistent(_restored(archive, manifest, os.fstat(content.fileno()).st_size))
    except ArchiveError as error:
        raise DataError(f"Cannot read {name}: {error}") from error
    except MemoryError as error:
        raise DataError(f"Cannot read {name}: it does not fit in memory.") from error
    except Exception as error:  # the readers of zip, JSON, Parquet and NumPy each have their own
        raise DataError(
            f"{name} is damaged, or was not written by Imputations.save. Get a fresh copy, or "
            "impute again."
        ) from error
    raise DataError(f"{name} was saved by a newer epimend. Upgrade to open it.")


def _consistent(found: Imputations) -> Imputations:
    n, fits = len(found.table), isinstance(found.m, int) and 0 <= found.m <= MOST_IMPUTATIONS
    for name, cells in found.cells.items():
        fits &= found.table[name].values.shape == (n,)
        fits &= cells.values.shape == (found.m, len(cells.rows)) and cells.rows.dtype.kind == "i"
        fits &= bool(((cells.rows >= 0) & (cells.rows < n)).all())
    # A fact with the wrong fields must fail now, rather than in a report.
    printed_lines(found.record.facts)
    paragraph(found.record.facts, Bibliography())
    if not fits:
        raise ValueError
    return found


def _array(content: bytes) -> np.ndarray:
    """Its header is checked first, since NumPy makes room for whatever that declares."""
    file = io.BytesIO(content)
    np.lib.format.read_magic(file)
    shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    if math.prod(shape) * dtype.itemsize > len(content):
        raise ValueError
    return np.load(io.BytesIO(content), allow_pickle=False)


def _restored(archive: zipfile.ZipFile, manifest: dict[str, Any], size: int) -> Imputations:
    def array(name: str) -> np.ndarray:
        return _array(member(archive, f"{name}.npy"))

    data = io.BytesIO(member(archive, "data.parquet"))
    about = pyarrow.parquet.read_metadata(data)
    groups = [about.row_group(k) for k in range(about.num_row_groups)]
    declared = (x.total_byte_size + 8 * x.num_rows * x.num_columns for x in groups)
    require_credible(sum(declared), size)
    stored = pd.read_parquet(data)
    frame = _unflattened(stored, manifest["layout"])
    table = Table(frame, manifest["kinds"], manifest["limits"], manifest["categorical"])
    cells = {}
    for k, (name, kind, storage) in enumerate(manifest["imputed"]):
        # The saved encoding, not today's reading of the column, gives the cells their meaning.
        encoded, series, labels = array(f"encoded{k}"), table.series(name), []
        if storage == "labels":
            codes, examples = np.unique(encoded, return_index=True)
            categorical = isinstance(series.dtype, pd.CategoricalDtype)
            labels = (
                list(series.cat.categories) if categorical else [None] * np.isfinite(codes).sum()
            )
            for code, row in zip(codes, examples, strict=True):
                if not np.isnan(code):
                    labels[int(code)] = series.iloc[row]
        one = marked(series.cat.categories) if series.dtype == "category" else None
        table.adopt([Column(name, kind, encoded, storage, tuple(labels), coded_one=one)])
        cells[name] = Replaced(array(f"rows{k}"), array(f"cells{k}"))
    chains = {name: array(f"trace{k}") for k, name in enumerate(manifest["traced"])}
    saved = manifest["record"]
    if manifest["version"] == 1:
        record = record_of(saved, table, cells)
    else:
        record = Record(**saved | {"facts": from_plain(saved["facts"])})
    restrict_as_recorded(table, record.applies)
    return Imputations(table, manifest["m"], cells, record, chains)


def _flattened(frame: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Index levels and columns under plain names, in types that Parquet keeps exactly."""
    index = frame.index
    levels = [index.get_level_values(k).to_series() for k in range(index.nlevels)]
    stored, forms, in_seconds, marks = {}, [], [], {}
    for k, series in enumerate([*levels, *(frame.iloc[:, k] for k in range(frame.shape[1]))]):
        series, form = series.reset_index(drop=True), {}
        if isinstance(series.dtype, pd.SparseDtype) or str(series.dtype).startswith("dictionary"):
            series = everyday(series)
        if str(series.dtype).startswith("datetime64[s"):  # a unit that Parquet lacks
            in_seconds.append(k)
        if isinstance(series.dtype, pd.CategoricalDtype):
            form = {"categories": list(series.cat.categories), "ordered": series.cat.ordered}
            marks[str(k)], series = marked(series.cat.categories), series.cat.codes
        elif series.dtype == object:
            form = {"json": True}
            series = pd.Series([json.dumps(cell, default=_tagged) for cell in series])
        stored[str(k)] = series
        forms.append(form)
    counting = [index.start, index.stop, index.step] if isinstance(index, pd.RangeIndex) else None
    names = {"index": list(index.names), "columns": list(frame.columns), "coded_one": marks}
    return pd.DataFrame(stored), {"forms": forms, "range": counting, "seconds": in_seconds, **names}


def _unflattened(stored: pd.DataFrame, layout: dict[str, Any]) -> pd.DataFrame:
    parts = []
    for k, form in enumerate(layout["forms"]):
        series = stored[str(k)]
        if "categories" in form:
            series = pd.Series(pd.Categorical.from_codes(series, **form))
            if (label := layout.get("coded_one", {}).get(str(k))) is not None:
                series = series.cat.rename_categories(series.cat.categories.rename(mark_for(label)))
        elif form:
            series = pd.Series([json.loads(x, object_hook=_untagged) for x in series], dtype=object)
        parts.append(series.dt.as_unit("s") if k in layout.get("seconds", ()) else series)
    depth = len(layout["index"])
    frame = pd.concat(parts[depth:], axis=1)
    frame.columns = [tuple(name) if isinstance(name, list) else name for name in layout["columns"]]
    index = pd.MultiIndex.from_arrays(parts[:depth]) if depth > 1 else pd.Index(parts[0])
    frame.index = pd.RangeIndex(*layout["range"]) if layout["range"] else index
    frame.index.names = layout["index"]
    return frame


def _tagged(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, pd.Interval):
        return {"__interval__": [value.left, value.right, value.closed]}
    for tag, (kind, _) in _TAGGED.items():
        if isinstance(value, kind):
            return {f"__{tag}__": str(value)}
    raise DataError(
        f"The data hold a {type(value).__name__} ({value!r}), which cannot be saved. Turn that "
        "column into text or numbers before imputing."
    )


def _untagged(mapping: dict[str, Any]) -> Any:
    if "__interval__" in mapping:
        return pd.Interval(*mapping["__interval__"])
    for tag, (_, parse) in _TAGGED.items():
        if list(mapping) == [f"__{tag}__"]:
            return parse(mapping[f"__{tag}__"])
    return mapping
