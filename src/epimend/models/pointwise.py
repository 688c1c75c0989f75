"""Arrays of estimates, such as the points of a curve, pooled entry by entry."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from epimend.core.arrays import FloatArray
from epimend.core.errors import OptionError
from epimend.data.encoding import encode
from epimend.models.result import Result
from epimend.models.tables import wald_table
from epimend.report import cells
from epimend.stats.rubin import rubin


@dataclass(frozen=True)
class Pointwise:
    estimate: FloatArray
    se: FloatArray
    df: FloatArray
    fmi: FloatArray | None = None

    @classmethod
    def of(
        cls, estimates: Any, variances: Any, df: float = np.inf, df_complete: float = np.inf
    ) -> "Pointwise":
        """From one data set, whose intervals have ``df``, or several, along the first axis."""
        estimates, variances = np.asarray(estimates), np.maximum(variances, 0)
        if len(estimates) == 1:
            return cls(estimates[0], np.sqrt(variances[0]), np.full(estimates[0].shape, df))
        rules = rubin(estimates, variances, df_complete)
        fmi = np.where(rules.total > 0, rules.fmi, np.nan)
        return cls(rules.estimate, np.sqrt(rules.total), rules.df, fmi)

    def table(self, index: pd.Index, level: float) -> pd.DataFrame:
        extra = None if self.fmi is None else {"df": self.df.ravel(), "fmi": self.fmi.ravel()}
        columns = (self.estimate.ravel(), self.se.ravel(), self.df.ravel())
        table = wald_table(np.arange(len(index)), *columns, level, extra)  # type: ignore[arg-type]
        return table.set_axis(index)


class NotRatios(Result):
    """A result whose numbers are not logarithms."""

    quantity = "Estimate"

    def _cells(self) -> cells.Cells:
        return cells.estimates(self.table(), self.quantity)

    def table(self, exponentiate: bool = False, level: float = 0.95) -> pd.DataFrame:
        if exponentiate:
            raise OptionError("These numbers are not log ratios, so they cannot be exponentiated.")
        return super().table(level=level)


def finite_numbers(option: str, values: Any) -> FloatArray:
    """One number or several, as the user gave them. Dates and durations become days."""
    try:
        series = pd.Series(values if types.is_list_like(values) else [values])
        numbers = encode(option, series, "continuous").values
    except (TypeError, ValueError):
        numbers = np.empty(0)
    if not len(numbers) or not np.isfinite(numbers).all():
        raise OptionError(f"{option} takes a number or a list of numbers, not {values!r}.")
    return numbers
