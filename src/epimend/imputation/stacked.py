"""Imputations from a table in which they are stacked, as mice, Stata, SPSS and SAS save them."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from epimend.core.arrays import IntArray
from epimend.core.errors import DataError, listing
from epimend.data.encoding import encode
from epimend.data.frames import as_frame
from epimend.data.stacking import stacking_columns
from epimend.data.table import Table
from epimend.facts.imputation import MadeElsewhere, ModelUnknown
from epimend.imputation.imputations import Imputations, Replaced
from epimend.imputation.record import STACKED, Record


def unstacked(data: Any, kinds: Any = None) -> Any:
    """Imputations if ``data`` holds stacked ones, and otherwise ``data``."""
    if isinstance(data, Imputations):
        return data
    frame = as_frame(data)
    if (stacking := stacking_columns(frame)) is None:
        return frame
    original, copies = _positions(frame, *stacking)
    frame = frame.drop(columns=[name for name in (*stacking, "_mi_miss") if name in frame])
    first = copies[0] if original is None else original
    base, columns, cells, unrecorded = frame.iloc[first].copy(), [], {}, []
    inexact = []
    for position, (name, series) in enumerate(frame.rename(columns=str).items()):
        codes = pd.factorize(series)[0]
        if not (differs := (codes[copies] != codes[first]).any(axis=0)).any():
            continue
        if original is None or (codes[first[differs]] >= 0).any() or (codes[first] < 0).all():
            inexact.append(name)
        recorded = _blanked(series.iloc[first], differs)
        base.isetitem(position, recorded.array)
        # A column that cannot be read keeps its gaps, and is refused only if it is used.
        with suppress(DataError):
            # Where every value was replaced, levels and knots come from the first imputation.
            shown = recorded if recorded.count() else series.iloc[copies[0]]
            own = encode(name, shown, (kinds or {}).get(name))
            every = encode(name, series, "nominal" if own.storage == "labels" else "continuous")
            values = np.where(
                own.missing, np.nan, every.values[first if shown is recorded else copies[0]]
            )
            rows = np.flatnonzero(differs & ~every.missing[copies].any(axis=0))
            imputed = every.values[copies[:, rows]]
            # A category that nobody was seen to have would pass for the reference.
            if len(rows) and (own.storage != "labels" or np.isin(imputed, values).all()):
                base.isetitem(position, shown.array)
                columns.append(replace(every, kind=own.kind, values=values))
                cells[name] = Replaced(rows, imputed)
                unrecorded += [name] * (shown is not recorded)
    table = Table(base, kinds)
    table.adopt(columns)
    record = Record(
        STACKED, 0, variables=list(cells), models=[(name, "not known", "") for name in cells],
        facts=(MadeElsewhere(len(copies)), ModelUnknown()), inexact=inexact, unrecorded=unrecorded,
    )  # fmt: skip
    return Imputations(table, len(copies), cells, record)


def _blanked(values: pd.Series, gaps: np.ndarray) -> pd.Series:
    return (values.astype("boolean") if values.dtype == bool else values).mask(gaps)


def _positions(
    frame: pd.DataFrame, number: str, row: str | None
) -> tuple[IntArray | None, IntArray]:
    """Where each person is in the original data, if they are there, and in each imputation."""
    codes, distinct = pd.factorize(frame[number])
    numbers = np.append(pd.to_numeric(distinct.astype(str), errors="coerce"), np.nan)[codes]
    if not (numbers >= 0).all():
        raise DataError(
            f"{number!r} must give every row's imputation as a number, with 0 for the original "
            "data. Fill it in or, if it is an ordinary column, rename it."
        )
    blocks = {k: np.flatnonzero(numbers == k) for k in np.unique(numbers)}
    first = next(iter(blocks.values()))
    original, copies = blocks.pop(0, None), []
    people = None if row is None else pd.Index(frame[row].iloc[first])
    for k, block in blocks.items():
        places = np.arange(len(block))
        if people is not None and people.is_unique:
            places = people.get_indexer(frame[row].iloc[block])
        # Stata's mlong style repeats only the incomplete rows.
        whole = len(block) == len(first) or (number == "_mi_m" and row and original is not None)
        if not whole or (places < 0).any() or len(np.unique(places)) < len(places):
            raise DataError(
                f"By {listing(filter(None, (number, row)))}, these are stacked imputations, but "
                f"imputation {k:g} does not have the same rows as the others. Keep every row in "
                "each, and select people only by columns that were not imputed. If "
                f"{number!r} is an ordinary column, rename it."
            )
        copies.append(first.copy())
        copies[-1][places] = block
    return original, np.array(copies)
