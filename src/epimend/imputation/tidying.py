"""Gives drawn numbers the form of the column's own: never negative, and whole, where those are."""

from itertools import product

import numpy as np
from pandas.api import types
from scipy.optimize import brentq

from epimend.core.arrays import FloatArray
from epimend.data.column import Column
from epimend.data.table import Table
from epimend.imputation.conditionals import FEWEST_FOR_MATCHING
from epimend.imputation.options import Options
from epimend.imputation.variables import Continuous
from epimend.stats.codes import FEWEST_REPEATS
from epimend.stats.flexible.support import is_heaped
from epimend.stats.predictive import nearest


def is_amount(column: Column, options: Options) -> bool:
    """Whether it is never negative, and the user has not chosen its bounds or a normal model."""
    name, asked = column.name, options.models.get(column.name)
    chosen = (
        name in options.bounds or options.method == "emb" or asked == "linear" or callable(asked)
    )
    shown = len(column.observed) >= FEWEST_REPEATS and column.support[0] >= 0
    return shown and not chosen and column.storage in ("number", "duration")


def non_negative(
    variable: Continuous, column: Column, cells: FloatArray, priors: bool
) -> FloatArray:
    """(imputations, cells). Merely raising the negative ones would raise the mean and narrow the
    spread, so the rest are stretched to keep both."""
    floor, observed = column.support[0] / 2, column.observed
    matched = len(observed) >= FEWEST_FOR_MATCHING and is_heaped(observed) and not variable.latent
    # Apart, or what the gaps need would move cells that a close reading has all but settled.
    gaps = np.isnan(variable.recorded[variable.rows])
    for draws, part in product(cells, (gaps, ~gaps)):
        if not (low := part & (draws < 0)).any():
            continue
        # Those must stay the observed values, below the limit, or where their priors put them.
        if matched or variable.censored.any() or (priors and part is not gaps):
            draws[low] = column.support[0] if matched else floor
        else:
            draws[part] = floor + _stretched(draws[part] - floor)
    return cells


def _stretched(draws: FloatArray) -> FloatArray:
    """a * max(draws - b, 0), with their mean and SD if any such has."""

    def excess(cut: float) -> float:
        kept = np.maximum(draws - cut, 0)
        return kept.std() * draws.mean() - draws.std() * kept.mean()

    highest = float(np.median(draws))
    if draws.mean() <= 0 or highest <= 0 or excess(0) * excess(highest) >= 0:
        return np.maximum(draws, 0)
    kept = np.maximum(draws - brentq(excess, 0, highest), 0)
    return kept * draws.mean() / kept.mean()


def like_observed(variable: Continuous, table: Table, cells: FloatArray) -> FloatArray:
    """Whole numbers and whole days stay whole; a matched value equals its donor's exactly."""
    column, series = table[variable.name], table.series(variable.name)
    if len(support := column.support) > 1:
        donors = nearest(support, cells)
        cells = np.where(np.abs(cells - donors) < 1e-12 * np.abs(support).max(), donors, cells)
    whole = variable.count or types.is_integer_dtype(series)
    if not (whole or (column.storage == "date" and not (column.observed % 1).any())):
        return cells
    with np.errstate(all="ignore"):
        low, high = np.sort(variable.decode(np.array(variable.bounds)))
    if types.is_integer_dtype(series):
        fits = np.iinfo(getattr(series.dtype, "numpy_dtype", series.dtype))
        low, high = max(low, fits.min), min(high, fits.max)
    low = np.ceil(low - 1e-9)
    low += not np.isfinite(variable.encode(np.array([low]))[0])  # such as zero under a log
    return np.clip(np.rint(cells), low, np.floor(high + 1e-9))
