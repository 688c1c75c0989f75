"""Where values are missing: by column, by study and by pattern."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from epimend.core.arrays import BoolArray
from epimend.data.column import Column
from epimend.data.table import Groups, Table

FEWEST_ROWS = 5  # in a pattern of its own; a rarer one could point to a person
MOST_PATTERNS, MOST_STUDIES, MOST_COLUMNS = 12, 100, 24


def gaps_in(column: Column) -> BoolArray:
    """A value beyond a detection limit was measured, so it is no gap."""
    if column.low is None or column.high is None:
        return column.gaps
    return column.gaps & np.isinf(column.low) & np.isinf(column.high)


def gaps_of(table: Table, names: Iterable[str]) -> pd.DataFrame:
    return pd.DataFrame({name: gaps_in(table[name]) for name in names}, pd.RangeIndex(len(table)))


def missing_by_study(gaps: pd.DataFrame, studies: Groups) -> pd.DataFrame:
    """The share of each column that each study lacks."""
    shares = gaps.groupby(studies.codes).mean()
    return shares.set_axis(pd.Index(studies.labels, name=studies.name))


def missing_by_column(gaps: pd.DataFrame, studies: Groups | None) -> pd.DataFrame:
    """Gaps are systematic where a study never measured the column, and otherwise sporadic."""
    table = pd.DataFrame({"missing": gaps.sum(), "share_missing": gaps.mean()})
    if studies is not None:
        shares = missing_by_study(gaps, studies)
        kinds = {"sporadic": ((shares > 0) & (shares < 1)).any(), "systematic": (shares == 1).any()}
        table["gaps"] = [" and ".join(x for x in kinds if kinds[x][name]) for name in gaps]
        table["studies_without"] = (shares == 1).sum()
    return table.rename_axis("column")


def missingness_map(gaps: pd.DataFrame, studies: Groups | None) -> pd.DataFrame:
    """Shares missing in the columns with most gaps, by study or else by pattern, and its rows."""
    commonest = gaps.sum().sort_values(ascending=False, kind="stable").index[:MOST_COLUMNS]
    shown = gaps.loc[:, gaps.columns.isin(commonest)]
    if studies is None or not 1 < len(studies.labels) <= MOST_STUDIES:
        return commonest_patterns(shown, MOST_PATTERNS, FEWEST_ROWS)
    levels = [np.bincount(studies.codes), studies.labels]
    index = pd.MultiIndex.from_arrays(levels, names=["rows", "study"])
    return missing_by_study(shown, studies).set_axis(index)


def commonest_patterns(gaps: pd.DataFrame, most: int, fewest_rows: int) -> pd.DataFrame:
    """The share missing in each pattern, indexed by its rows. A last row pools the rarer ones."""
    cells = gaps.to_numpy()
    packed = np.packbits(cells, axis=1)
    _, first, codes, counts = np.unique(packed, True, True, True, axis=0)
    order = np.argsort(-counts, kind="stable")[:most]
    order = order[counts[order] >= fewest_rows]
    # Too few left over could be had from the columns' totals, so the rarest shown joins them.
    if 0 < len(cells) - counts[order].sum() < fewest_rows:
        order = order[:-1]
    shares, sizes = list(cells[first[order]].astype(float)), list(counts[order])
    if (rare := ~np.isin(codes.ravel(), order)).any():
        shares.append(cells[rare].mean(axis=0) * (1 if rare.sum() >= fewest_rows else np.nan))
        sizes.append(rare.sum())
    pooled = np.arange(len(sizes)) == len(order)
    index = pd.MultiIndex.from_arrays([sizes, pooled], names=["rows", "pooled"])
    return pd.DataFrame(shares, index, gaps.columns)
