"""The product-limit estimate of survival (Kaplan and Meier 1958), on (start, stop] rows."""

from dataclasses import dataclass

import numpy as np

from epimend.core.arrays import FloatArray, IntArray
from epimend.stats.risk_sets import RiskSets


@dataclass(frozen=True)
class ProductLimit:
    times: FloatArray  # (K,) of events
    survival: FloatArray  # (K + 1,) before the first of them, and from each onwards
    variance: FloatArray  # (K + 1,)


def product_limit(
    sets: RiskSets, weights: FloatArray | None = None, clusters: IntArray | None = None
) -> ProductLimit:
    """For one stratum. The variance is Greenwood's, or with weights or clusters the
    infinitesimal jackknife's, which treats the weights as sampling weights.
    """
    count = len(sets.tie_sizes)
    time_of = np.repeat(np.arange(count), sets.tie_sizes)
    enters, leaves = (np.append(time_of, count)[events] for events in (sets.first, sets.last))
    departures = np.bincount(leaves, weights, count + 1) - np.bincount(enters, weights, count + 1)
    at_risk = np.cumsum(departures[::-1])[::-1][1:]
    deaths = np.bincount(time_of, None if weights is None else weights[sets.rows], count)
    survivors = np.where(at_risk - deaths > 1e-12 * at_risk, at_risk - deaths, 0)
    per_survivor = np.divide(1, survivors, out=np.zeros(count), where=survivors > 0)
    survival = np.append(1, np.cumprod(survivors / at_risk))
    greenwood = np.append(0, np.cumsum(deaths / at_risk * per_survivor))
    of_log = greenwood
    if weights is not None or clusters is not None:
        own_death = sets.event * np.append(0, per_survivor)[leaves]
        of_log = _jackknife(greenwood, enters, leaves, own_death, weights, clusters)
    times = sets.times[sets.tie_starts[:-1]]
    return ProductLimit(times, survival, survival**2 * of_log)


def _jackknife(
    greenwood: FloatArray,
    enters: IntArray,
    leaves: IntArray,
    own_death: FloatArray,
    weights: FloatArray | None,
    clusters: IntArray | None,
) -> FloatArray:
    """The summed squares of the clusters' influence on log survival, at every time.

    An influence is a + b * greenwood, where a and b change only as a row enters or leaves. So
    three running sums replace a matrix of clusters by times.
    """
    weights = np.ones(len(enters)) if weights is None else weights
    entry, exit_ = -weights * greenwood[enters], weights * (greenwood[leaves] - own_death)
    when, size = np.concatenate([enters, leaves]), len(greenwood)
    step_a, step_b = np.concatenate([entry, exit_]), np.concatenate([weights, -weights])
    if clusters is None:
        a, b = np.concatenate([entry, entry + exit_]), np.concatenate([weights, 0 * weights])
    else:
        owner = np.tile(clusters, 2)
        order = np.argsort(owner * size + when, kind="stable")
        when, step_a, step_b = when[order], step_a[order], step_b[order]
        firsts = np.flatnonzero(np.diff(owner[order], prepend=-1))
        a, b = _restarting_sum(step_a, firsts), _restarting_sum(step_b, firsts)
    old_a, old_b = a - step_a, b - step_b
    aa, ab, bb = (
        np.cumsum(np.bincount(when, change, size))
        for change in (a * a - old_a * old_a, a * b - old_a * old_b, b * b - old_b * old_b)
    )
    return np.where(greenwood > 0, np.maximum(aa + greenwood * (2 * ab + greenwood * bb), 0), 0)


def _restarting_sum(steps: FloatArray, firsts: IntArray) -> FloatArray:
    total = np.cumsum(steps)
    return total - np.repeat((total - steps)[firsts], np.diff(firsts, append=len(steps)))
