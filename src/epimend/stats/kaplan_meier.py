"""Product-limit estimates on (start, stop] rows: of survival (Kaplan and Meier 1958), and of
one cause's cumulative incidence (Aalen and Johansen 1978)."""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from epimend.core.arrays import FloatArray, IntArray
from epimend.stats.risk_sets import RiskSets


@dataclass(frozen=True)
class ProductLimit:
    times: FloatArray  # (K,) of events
    survival: FloatArray  # (K + 1,) before the first of them, and from each onwards
    variance: FloatArray  # (K + 1,)
    final: bool = False  # no one is left to have an event, so the last value holds for ever


class _LifeTable:
    """For one stratum, with a line for each time of an event."""

    def __init__(self, sets: RiskSets, weights: FloatArray | None) -> None:
        self.sets, count = sets, len(sets.tie_sizes)
        self.weights = np.ones(len(sets.event)) if weights is None else weights
        self.times = sets.times[sets.tie_starts[:-1]]
        self.time_of = np.repeat(np.arange(count), sets.tie_sizes)
        self.enters, self.leaves = np.append(self.time_of, count)[[sets.first, sets.last]]
        out, into = (np.bincount(x, weights, count + 1) for x in (self.leaves, self.enters))
        self.at_risk = at_risk = np.cumsum((out - into)[::-1])[::-1][1:]
        deaths = self.total(sets.event)
        survivors = np.where(at_risk - deaths > 1e-12 * at_risk, at_risk - deaths, 0)
        self.per_survivor = np.divide(1, survivors, out=np.zeros(count), where=survivors > 0)
        self.survival = np.append(1, np.cumprod(survivors / at_risk))
        self.greenwood_steps = deaths / at_risk * self.per_survivor

    def total(self, happened: FloatArray) -> FloatArray:
        """At each time, the weighted number of some of the events."""
        counts = (happened * self.weights)[self.sets.rows]
        return np.bincount(self.time_of, counts, len(self.times)).astype(float)

    def at_exit(self, values: FloatArray) -> FloatArray:
        """For each row, the value of the last time at which it was at risk."""
        return np.append(0, values)[self.leaves]

    def jackknife(
        self, entry: FloatArray, exit_: FloatArray, curves: FloatArray, clusters: IntArray | None
    ) -> FloatArray:
        """The summed squares of the clusters' influence, at every time.

        An influence is a combination of a few ``curves``, whose coefficients change only as a row
        enters or leaves. So running sums of their products replace a matrix of clusters by times.
        """
        entry, exit_, size = entry * self.weights, exit_ * self.weights, curves.shape[1]
        when, steps = np.concatenate([self.enters, self.leaves]), np.hstack([entry, exit_])
        if clusters is None:
            new = np.hstack([entry, entry + exit_])
        else:
            owner = np.tile(clusters, 2)
            order = np.argsort(owner * size + when, kind="stable")
            when, steps = when[order], steps[:, order]
            firsts = np.flatnonzero(np.diff(owner[order], prepend=-1))
            new = np.array([_restarting_sum(own, firsts) for own in steps])
        old, total = new - steps, np.zeros(size)
        for j, k in combinations_with_replacement(range(len(curves)), 2):
            products = np.cumsum(np.bincount(when, new[j] * new[k] - old[j] * old[k], size))
            total += (1 + (j != k)) * products * curves[j] * curves[k]
        return np.maximum(total, 0)


def product_limit(
    sets: RiskSets, weights: FloatArray | None = None, clusters: IntArray | None = None
) -> ProductLimit:
    """For one stratum. The variance is Greenwood's, or with weights or clusters the
    infinitesimal jackknife's, which treats the weights as sampling weights.
    """
    life = _LifeTable(sets, weights)
    of_log = greenwood = _running(life.greenwood_steps)
    if weights is not None or clusters is not None:
        own_death, one = sets.event * life.at_exit(life.per_survivor), np.ones(len(sets.event))
        entry = np.array([-greenwood[life.enters], one])
        exit_ = np.array([greenwood[life.leaves] - own_death, -one])
        curves = np.array([np.ones(len(greenwood)), greenwood])
        of_log = np.where(greenwood > 0, life.jackknife(entry, exit_, curves, clusters), 0)
    return ProductLimit(life.times, life.survival, life.survival**2 * of_log, not life.survival[-1])


def aalen_johansen(
    sets: RiskSets,
    wanted: FloatArray,
    weights: FloatArray | None = None,
    clusters: IntArray | None = None,
) -> ProductLimit:
    """One minus the cumulative incidence of the ``wanted`` among the events of ``sets``, with the
    variance of the infinitesimal jackknife."""
    life = _LifeTable(sets, weights)
    cases, per_case = life.total(wanted), life.survival[:-1] / life.at_risk
    risk, greenwood = _running(cases * per_case), _running(life.greenwood_steps)
    # A row's influence at t is a - risk(t) * b, and while it is at risk these drift.
    drift = _running(cases * per_case / life.at_risk + risk[1:] * life.greenwood_steps)
    own_b, one = sets.event * life.at_exit(life.per_survivor), np.ones(len(wanted))
    own_a = wanted * life.at_exit(per_case) + own_b * risk[life.leaves]
    entry = np.array([drift[life.enters], greenwood[life.enters], one])
    exit_ = np.array([own_a - drift[life.leaves], own_b - greenwood[life.leaves], -one])
    curves = np.array([np.ones(len(risk)), -risk, risk * greenwood - drift])
    variance = life.jackknife(entry, exit_, curves, clusters)
    steps = np.flatnonzero(cases)
    spared = 1 - risk[steps + 1]
    spared, variance = np.where(spared > 1e-12, [spared, variance[steps + 1]], 0)
    final = not life.survival[-1]
    return ProductLimit(life.times[steps], np.append(1, spared), np.append(0, variance), final)


def _running(steps: FloatArray) -> FloatArray:
    return np.append(0, np.cumsum(steps))


def _restarting_sum(steps: FloatArray, firsts: IntArray) -> FloatArray:
    total = np.cumsum(steps)
    return total - np.repeat((total - steps)[firsts], np.diff(firsts, append=len(steps)))
