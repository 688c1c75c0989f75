"""Tables whose estimates are turned from logarithms into ratios."""

import numpy as np
import pandas as pd

_RATIOS = ("estimate", "ci_low", "ci_high", "pi_low", "pi_high")
_LOGARITHMIC = ("se", "mc_error", "tau2")


def exponentiated(table: pd.DataFrame) -> pd.DataFrame:
    """Under one or two levels of columns, whose heading then names those that stay logarithmic."""
    statistics = table.columns.get_level_values(-1)
    chosen = [k for k, name in enumerate(statistics) if name in _RATIOS]
    table = table.copy()
    with np.errstate(over="ignore"):
        table.iloc[:, chosen] = np.exp(table.to_numpy()[:, chosen].astype(float))
    if kept := [name for name in _LOGARITHMIC if name in statistics]:
        table.columns = table.columns.set_names(
            [*table.columns.names[:-1], f"log scale: {', '.join(kept)}"]
        )
        table.attrs["log_scale"] = kept
    return table
