"""The standard columns of a table of estimates."""

from functools import cache

import numpy as np
import pandas as pd
from scipy import special

from epimend.core.arrays import FloatArray
from epimend.core.errors import OptionError


def require_level(level: float) -> None:
    if not 0 < level < 1:
        raise OptionError(f"level={level!r} must lie between 0 and 1, such as 0.95.")


def wald_table(
    terms: list[str] | tuple[str, ...],
    estimate: FloatArray,
    se: FloatArray,
    df: FloatArray | float,
    level: float,
    extra: dict[str, FloatArray] | None = None,
) -> pd.DataFrame:
    """The standard columns from t distributions; infinite ``df`` gives the normal."""
    half_width = special.stdtrit(df, (1 + level) / 2) * se
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = np.where(estimate == 0, 0.0, np.abs(estimate) / se)
    columns = {
        "estimate": estimate,
        "se": se,
        "ci_low": estimate - half_width,
        "ci_high": estimate + half_width,
        "p_value": 2 * special.stdtr(df, -statistic),
        **(extra or {}),
    }
    return pd.DataFrame(
        np.column_stack(list(columns.values())),
        index=pd.Index(terms, name="term"),
        columns=_headings(*columns).view(),
        copy=False,
    )


@cache
def _headings(*names: str) -> pd.Index:
    """Every small fit would otherwise make the same index of text."""
    return pd.Index(names)


def with_prediction(table: pd.DataFrame, low: FloatArray, high: FloatArray) -> pd.DataFrame:
    """Add prediction limits, widened where imputation makes the confidence limits the wider."""
    low, high = np.minimum(low, table["ci_low"]), np.maximum(high, table["ci_high"])
    return table.assign(pi_low=low, pi_high=high)
