"""Data with several rows for each person: shared values, and what other visits tell."""

from dataclasses import replace

import numpy as np

from epimend.core.arrays import FloatArray, IntArray
from epimend.core.errors import DataError, OptionError
from epimend.data.design import Design
from epimend.data.expression import Call, Literal, Name
from epimend.data.formula import parse_formula
from epimend.data.table import Table
from epimend.imputation.variables import Continuous, Variable
from epimend.stats.codes import FEWEST_REPEATS


def time_design(text: str, table: Table) -> Design:
    """Terms for a trend over time. A bare column gets a natural spline if it can bear one."""
    if text not in table:
        design = Design(parse_formula(f"~ {text}", one_sided=True).terms, table, absorbed=True)
    else:
        try:
            design = Design([(Call("ns", (Name(text), Literal(3.0))),)], table, absorbed=True)
        except DataError:
            design = Design([(Name(text),)], table, absorbed=True)
    if not design.variables:
        raise OptionError(f"time={text!r} must name the column that orders each person's rows.")
    for name in design.variables:
        table.require_complete(table[name], "every visit needs a time")
    return design


def whole_clusters(reading: FloatArray, clusters: IntArray) -> IntArray | None:
    """Each row's cluster's first observed row, if no cluster ever shows two different values."""
    order = np.lexsort((np.isnan(reading), clusters))
    leaders = order[np.flatnonzero(np.diff(clusters[order], prepend=-1))][clusters]
    seen = ~np.isnan(reading) & (leaders != np.arange(len(reading)))
    if (reading[seen] != reading[leaders[seen]]).any():
        return None
    # A rare category agrees with itself by chance, so count only repeats of the other values.
    repeats = np.unique(reading[seen], return_counts=True)[1]
    return leaders if repeats.sum() - repeats.max(initial=0) >= FEWEST_REPEATS else None


def carried_forward(reading: FloatArray, clusters: IntArray, order: IntArray) -> IntArray | None:
    """For each row, the first of the run of rows that repeat its value; None without such runs."""
    new = np.append(True, (np.diff(clusters[order]) != 0) | (np.diff(reading[order]) != 0))
    units = np.empty_like(order)
    units[order] = order[new][np.cumsum(new) - 1]
    return None if new.all() else units


def neighbours(
    variable: Variable, values: FloatArray, clusters: IntArray, order: IntArray
) -> list[tuple[Variable, FloatArray]]:
    """The person's readings before and after each one, as variables of their own.

    Where there is none it is imputed like any gap. Flagging that instead would reveal who died.
    """
    units = np.arange(len(order)) if variable.units is None else variable.units
    leaders = order[units[order] == order]
    same = clusters[leaders[1:]] == clusters[leaders[:-1]]
    earlier, later = leaders[:-1][same], leaders[1:][same]
    found = []
    for word, own, other in (("previous", later, earlier), ("next", earlier, later)):
        source = np.full(len(units), -1)
        source[own] = other
        recorded, raw = (np.append(x, np.nan)[source[units]] for x in (variable.recorded, values))
        seen = ~np.isnan(recorded)
        if np.count_nonzero(seen & variable.informed) < 3 * FEWEST_REPEATS:
            continue
        shifted = replace(variable, name=f"{word} {variable.name}", recorded=recorded)
        if isinstance(shifted, Continuous):
            shifted = replace(shifted, noise=None, censoring=None)
            raw = np.where(seen, shifted.decode(np.nan_to_num(recorded)), np.nan)
        found.append((shifted, raw))
    return found
