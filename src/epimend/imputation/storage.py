"""The saved form of imputations: a zip archive of JSON, Parquet and NumPy arrays. No pickle."""

import io
import json
import zipfile
from dataclasses import asdict
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from epimend.core.errors import DataError
from epimend.core.files import PathLike, replacing
from epimend.data.column import Column
from epimend.data.formats.dtypes import everyday
from epimend.data.table import Table
from epimend.imputation.imputations import Imputations, Record, Replaced

FORMAT, VERSION = "epimend imputations", 1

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
    table = imputations.table
    stored, layout = _flattened(table.frame)
    columns = [table[name] for name in imputations.cells]
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "m": imputations.m,
        "record": asdict(imputations.record),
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
    try:
        with zipfile.ZipFile(Path(path).expanduser()) as archive:
            manifest = json.loads(archive.read("manifest.json"), object_hook=_untagged)
            if manifest["format"] != FORMAT:
                raise KeyError
            if manifest["version"] <= VERSION:
                return _restored(archive, manifest)
    except OSError as error:
        raise DataError(f"Cannot read {str(path)!r}: {error.strerror or error}.") from error
    except (zipfile.BadZipFile, LookupError, TypeError, ValueError) as error:
        raise DataError(
            f"{str(path)!r} is damaged, or was not written by Imputations.save."
        ) from error
    raise DataError(f"{str(path)!r} was saved by a newer epimend. Upgrade to open it.")


def _restored(archive: zipfile.ZipFile, manifest: dict[str, Any]) -> Imputations:
    def array(name: str) -> np.ndarray:
        return np.load(io.BytesIO(archive.read(f"{name}.npy")), allow_pickle=False)

    stored = pd.read_parquet(io.BytesIO(archive.read("data.parquet")))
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
        table.adopt([Column(name, kind, encoded, storage, tuple(labels))])
        cells[name] = Replaced(array(f"rows{k}"), array(f"cells{k}"))
    chains = {name: array(f"trace{k}") for k, name in enumerate(manifest["traced"])}
    return Imputations(table, manifest["m"], cells, Record(**manifest["record"]), chains)


def _flattened(frame: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Index levels and columns under plain names, in types that Parquet keeps exactly."""
    index = frame.index
    levels = [index.get_level_values(k).to_series() for k in range(index.nlevels)]
    stored, forms, in_seconds = {}, [], []
    for k, series in enumerate([*levels, *(frame.iloc[:, k] for k in range(frame.shape[1]))]):
        series, form = series.reset_index(drop=True), {}
        if isinstance(series.dtype, pd.SparseDtype) or str(series.dtype).startswith("dictionary"):
            series = everyday(series)
        if str(series.dtype).startswith("datetime64[s"):  # a unit that Parquet lacks
            in_seconds.append(k)
        if isinstance(series.dtype, pd.CategoricalDtype):
            form = {"categories": list(series.cat.categories), "ordered": series.cat.ordered}
            series = series.cat.codes
        elif series.dtype == object:
            form = {"json": True}
            series = pd.Series([json.dumps(cell, default=_tagged) for cell in series])
        stored[str(k)] = series
        forms.append(form)
    counting = [index.start, index.stop, index.step] if isinstance(index, pd.RangeIndex) else None
    names = {"index": list(index.names), "columns": list(frame.columns)}
    return pd.DataFrame(stored), {"forms": forms, "range": counting, "seconds": in_seconds, **names}


def _unflattened(stored: pd.DataFrame, layout: dict[str, Any]) -> pd.DataFrame:
    parts = []
    for k, form in enumerate(layout["forms"]):
        series = stored[str(k)]
        if "categories" in form:
            series = pd.Series(pd.Categorical.from_codes(series, **form))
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
