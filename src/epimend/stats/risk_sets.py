"""Who is at risk at each event, worked out once for any number of survival fits."""

from dataclasses import dataclass

import numpy as np

from epimend.core.arrays import FloatArray, IntArray

# Times closer than this share of the typical time differ only by rounding.
SAME_TIME = 1.5e-8


@dataclass(frozen=True)
class RiskSets:
    """Events in order of stratum and time. Row i is at risk for events ``first[i]:last[i]``."""

    event: FloatArray  # (n,) 1 for an event, whatever its weight
    rows: IntArray  # (E,) the row of each event that has weight
    times: FloatArray  # (E,)
    strata: IntArray  # (E,)
    first: IntArray  # (n,)
    last: IntArray  # (n,)
    tie_starts: IntArray  # (K + 1,) bounds of the runs of tied events
    exit_ranks: IntArray  # (n,) from one, and equal for ties

    @property
    def tie_sizes(self) -> IntArray:
        return np.diff(self.tie_starts)

    def tie_means(self, values: FloatArray) -> FloatArray:
        """Give each event the mean over the events tied with it."""
        sizes = self.tie_sizes
        if len(sizes) == len(values):
            return values
        means = (np.add.reduceat(values, self.tie_starts[:-1]).T / sizes).T
        return np.repeat(means, sizes, axis=0)

    def accumulated(self, increments: FloatArray) -> FloatArray:
        """For each row, the sum of per-event increments over the events it is at risk for."""
        total = np.append(0, np.cumsum(increments))
        return total.take(self.last) - total.take(self.first)


def time_ranks(times: FloatArray) -> IntArray:
    """Dense ranks, equal for times that differ only by rounding."""
    order = np.argsort(times)
    ranks = np.zeros(len(times), dtype=np.intp)
    ranks[order[1:]] = np.cumsum(np.diff(times[order]) > SAME_TIME * np.abs(times).mean())
    return ranks


def risk_sets(
    stop: FloatArray,
    event: FloatArray,
    start: FloatArray | None = None,
    strata: IntArray | None = None,
    weights: FloatArray | None = None,
) -> RiskSets:
    """Index (start, stop] rows by the events they are at risk for."""
    n = len(stop)
    strata = np.zeros(n, dtype=np.intp) if strata is None else strata
    ranks = time_ranks(stop if start is None else np.concatenate([stop, start])) + 1
    base = strata * (ranks.max() + 1)
    exits = base + ranks[:n]
    entries = base if start is None else base + ranks[n:]
    rows = np.flatnonzero(event if weights is None else event * weights)
    rows = rows[np.argsort(exits[rows], kind="stable")]
    keys = exits[rows]
    tie_starts = np.append(np.flatnonzero(np.diff(keys, prepend=-1)), len(rows))
    first, last = _count_up_to(keys, entries), _count_up_to(keys, exits)
    return RiskSets(event, rows, stop[rows], strata[rows], first, last, tie_starts, ranks[:n])


def _count_up_to(keys: IntArray, limits: IntArray) -> IntArray:
    size = max(limits.max(), keys.max(initial=0)) + 1
    if size > 8 * len(limits):
        return np.searchsorted(keys, limits, side="right")
    return np.cumsum(np.bincount(keys, minlength=size))[limits]


def nelson_aalen(sets: RiskSets, weights: FloatArray | None = None) -> FloatArray:
    """The cumulative hazard that each row lived through, within its stratum."""
    size = len(sets.rows) + 1
    arrivals = np.bincount(sets.first, weights, size) - np.bincount(sets.last, weights, size)
    deaths = 1.0 if weights is None else weights[sets.rows]
    return sets.accumulated(deaths / np.cumsum(arrivals)[:-1])
