"""Any data frame that narwhals knows, as a pandas one."""

from typing import Any

import pandas as pd

from epimend.core.errors import DataError

LARGEST_EXACT_WHOLE = 2**53


def as_frame(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    import narwhals

    try:
        other = narwhals.from_native(data)
    except TypeError:
        raise DataError(
            f"Expected a data frame, not {type(data).__name__}. To load a file, use epimend.read."
        ) from None
    other = other.collect() if isinstance(other, narwhals.LazyFrame) else other
    frame = other.to_pandas()
    for name, dtype in other.schema.items():
        if name not in frame.columns:  # it became the index
            continue
        values = frame[name]
        # With gaps, integers turn into floats, in which long identifiers would collide.
        rounded = dtype.is_integer() and values.dtype == float
        if rounded and values.abs().max() >= LARGEST_EXACT_WHOLE:
            frame[name] = pd.array(other[name].to_list(), dtype=str(dtype))
        elif dtype == narwhals.Categorical and other.implementation.is_polars():
            # Polars numbers these as they turn up, which would let row order pick the reference.
            frame[name] = values.cat.reorder_categories(values.cat.categories.sort_values())
    return frame
