"""Weights given as values rather than as the name of a column."""

from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from epimend.core.errors import DataError, OptionError, counted
from epimend.data.frames import as_frame

Weights: TypeAlias = "str | pd.Series | ArrayLike | None"


def with_weights(data: Any, weights: Any) -> tuple[Any, str | None]:
    """The data with the weights among their columns, and that column's name.

    A pandas Series is matched to the rows by its index, and anything else by position.
    """
    if weights is None or isinstance(weights, str):
        return data, weights
    frame = as_frame(data)
    if isinstance(weights, pd.Series) and not weights.index.equals(frame.index):
        weights = _aligned(weights, frame.index)
    try:
        values = pd.Series(weights).to_numpy(dtype=float, na_value=np.nan)
    except (TypeError, ValueError):
        raise OptionError("weights= takes a column's name, or one number for each row.") from None
    if len(values) != len(frame):
        raise DataError(_mismatch(len(values), len(frame)))
    given = getattr(weights, "name", None)
    name = given if isinstance(given, str) and given else "weights"
    while name in frame.columns:
        if np.array_equal(frame[name].to_numpy(), values):
            return frame, name
        name += "_"
    frame = frame.copy(deep=False)
    frame[name] = values
    return frame, name


def _aligned(weights: pd.Series, index: pd.Index) -> pd.Series:
    # Rows that were filtered and then renumbered would match the wrong labels.
    renumbered = len(index) != len(weights) and index.equals(pd.RangeIndex(len(index)))
    if not renumbered and weights.index.is_unique and index.isin(weights.index).all():
        return weights.reindex(index)
    if len(index) != len(weights):
        raise DataError(_mismatch(len(weights), len(index)))
    raise DataError(
        "The index of the weights is not that of the data. If they are in the same order, pass "
        "weights.to_numpy()."
    )


def _mismatch(weights: int, rows: int) -> str:
    return (
        f"weights= has {counted(weights, 'value')} for {counted(rows, 'row')}. Store the weights "
        "as a column before selecting or splitting rows, and give its name."
    )
