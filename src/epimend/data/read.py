"""Reading a data file into a DataFrame."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd

from epimend.core.errors import DataError
from epimend.core.files import PathLike


def read(
    path: PathLike,
    missing: Iterable[object] | Mapping[str, Iterable[object]] | None = None,
    sheet: str | int | None = None,
) -> pd.DataFrame:
    """Read a CSV or Parquet file."""
    file = Path(path).expanduser()
    if not file.is_file():
        raise DataError(f"There is no file {str(path)!r}. Check its name and folder.")
    if file.suffix == ".parquet":
        return pd.read_parquet(file)
    always = ["", "NA", "N/A", "NaN", "."]
    if isinstance(missing, Mapping):
        names = pd.read_csv(file, nrows=0).columns
        codes: object = {name: [*always, *missing.get(name, ())] for name in names}
    else:
        codes = [*always, *(missing or ())]
    return pd.read_csv(file, na_values=codes, keep_default_na=False, float_precision="round_trip")
