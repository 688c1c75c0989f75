"""Rows that a fitted model has not seen, checked and encoded as its own were."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from epimend.core.arrays import FloatArray
from epimend.core.errors import DataError, listing
from epimend.data.factors import Factor
from epimend.data.table import Table
from epimend.facts.derived import Extrapolated
from epimend.facts.fact import Fact
from epimend.models.model import Model


def new_values(
    model: Model, frame: Any, names: Iterable[str], factors: Iterable[Factor]
) -> dict[str, FloatArray]:
    """The columns ``names``, at which each of ``factors`` must have a value."""
    values, table = model.table.values_of(frame, names), Table(frame)
    for name, column in values.items():
        if np.isnan(column).any():
            raise DataError(
                f"{name!r} is missing in {table.name_rows(np.isnan(column))} of the new data. "
                "Give every covariate a value."
            )
    for factor in factors:
        with np.errstate(all="ignore"):
            undefined = ~np.isfinite(factor.argument.evaluate(values))
            undefined = undefined if undefined.any() else factor.unseen(values)
        if undefined.any():
            name = factor.argument.variables[0]
            raise DataError(
                f"The model has no {factor.name} where {name!r} is "
                f"{listing(np.unique(values[name][undefined]).tolist())}. Choose values like "
                "those it was fitted to."
            )
    return values


def extrapolated(model: Model, values: dict[str, FloatArray]) -> list[Fact]:
    """A note for each column that leaves the range of the data."""
    notes: list[Fact] = []
    for name, column in values.items():
        known = model.table[name]
        low, high = known.observed.min(), known.observed.max()
        if column.min() < low or column.max() > high:
            notes.append(Extrapolated(name, known.label(low), known.label(high)))
    return notes
