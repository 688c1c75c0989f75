"""The columns that say how rows were sampled: clusters, and a survey's strata."""

import re

import numpy as np

from epimend.core.errors import DataError, EpimendError
from epimend.data.table import Groups, Table
from epimend.stats.units import Units

STRATA_LIKE = re.compile("strat(?!eg)|stra$|ststr|^v02[23]$", re.IGNORECASE)
MOST_NUMBERED = 5  # so few clusters, numbered from 1, may well be a survey's


def clusters_of(table: Table, cluster: str, *within: str | None) -> Groups:
    """Strata and studies often number their clusters alike."""
    return table.groups(*dict.fromkeys(filter(None, (*within, cluster))))


def units_of(table: Table, clusters: Groups | None, strata: str | None) -> Units | None:
    if strata is None:
        return None if clusters is None else Units(clusters.codes)
    codes = np.arange(len(table)) if clusters is None else clusters.codes
    return Units.nested(codes, table.groups(strata).codes)


def are_few_and_numbered(clusters: Groups) -> bool:
    return len(clusters.labels) <= MOST_NUMBERED and _are_numbered(clusters)


def require_strata_declared(table: Table, cluster: str) -> None:
    """For weighted rows, whose clusters recur in each level of a column called strata."""
    clusters = table.groups(cluster)
    if not _are_numbered(clusters):
        return
    for name in (x for x in table.names if x != cluster and STRATA_LIKE.search(x)):
        try:
            strata, pairs = table.groups(name), table.groups(name, cluster)
        except (EpimendError, TypeError):  # it need not be a column that an analysis could use
            continue
        count = len(clusters.labels)
        if len(pairs.labels) >= 2 * count and (
            len(strata.labels) >= count or count <= MOST_NUMBERED
        ):
            raise DataError(
                f"{cluster!r} runs from 1 to {count} within the levels of {name!r}, as a survey's "
                f"sampling units do, so it may mean {len(pairs.labels):,} clusters and not "
                f"{count}. If so, add survey_strata={name!r} (--survey-strata). If there really "
                f"are {count}, give them names in place of numbers."
            )


def _are_numbered(clusters: Groups) -> bool:
    return all(label == str(k) for k, label in enumerate(clusters.labels, start=1))
