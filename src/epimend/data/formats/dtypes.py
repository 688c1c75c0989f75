"""The pandas types that the libraries behind the file formats can take."""

import numpy as np
import pandas as pd
import pyarrow as pa


def everyday(values: pd.Series) -> pd.Series:
    """Sparse columns, intervals, and Arrow's dates and categories, in everyday types.

    NaN in a nullable column, which pandas does not count as missing, becomes so.
    """
    dtype = values.dtype
    if isinstance(dtype, pd.SparseDtype):
        return values.sparse.to_dense()
    if isinstance(dtype, pd.CategoricalDtype) and isinstance(dtype.categories, pd.IntervalIndex):
        return values.cat.rename_categories(str)
    if dtype.kind == "f" and not isinstance(dtype, np.dtype):
        return values.mask(np.isnan(values.to_numpy(float, na_value=np.nan)), pd.NA)
    if isinstance(dtype, pd.ArrowDtype) and (
        dtype.kind in "Mm" or pa.types.is_dictionary(dtype.pyarrow_dtype)
    ):
        return pa.array(values).to_pandas(date_as_object=False).set_axis(values.index)
    return values
