"""Fine and Gray's (1999) model of the subdistribution hazard, in linear time.

After a competing event at s, a row stays at risk at t with weight G(t-) / G(s-), where G is the
chance of remaining uncensored. The weight is a product of a part for the row and a part for the
event, so every sum over such pairs is a running sum.
"""

import numpy as np

from epimend.core.arrays import FloatArray, IntArray
from epimend.core.compiled import compiled
from epimend.stats.cox import Cox, Hazards
from epimend.stats.risk_sets import RiskSets


class Censoring:
    """The product-limit estimate of remaining uncensored, within ``groups``."""

    def __init__(
        self, ranks: IntArray, censored: FloatArray, weights: FloatArray, groups: IntArray | None
    ) -> None:
        self.censored, self.weights = censored, weights
        self.moments, size = ranks, ranks.max() + 1  # numbered by group, and then by time
        self.groups = np.zeros(size, dtype=np.intp)
        if groups is not None:
            keys, self.moments = np.unique(groups * size + ranks, return_inverse=True)
            self.groups = keys // size
        self.table = _life_table(self.moments, self.groups, weights, censored)

    def before(self, rows: IntArray) -> FloatArray:
        """Just before the exit of some rows."""
        return self.table[self.moments[rows], 2]

    def influence(self, rows: IntArray, changes: FloatArray) -> FloatArray:
        """Each row's weighted integral of q / (number at risk) by its censoring martingale.

        q is the sum of the ``changes`` of those ``rows`` that left earlier.
        """
        return _influence(
            self.moments, self.groups, self.weights, self.censored, self.table, rows, changes
        )


class FineGray(Cox):
    """``sets`` are those of Cox's model, without late entry; ties are Breslow's."""

    is_likelihood = False

    def __init__(
        self,
        sets: RiskSets,
        competing: FloatArray,
        weights: FloatArray | None = None,
        offset: FloatArray | None = None,
        censoring_groups: IntArray | None = None,
        strata: IntArray | None = None,
    ) -> None:
        super().__init__(sets, weights, offset, efron=False)
        censored, everyone = 1 - sets.event - competing, self.weighted(np.ones(len(competing)))
        self.censoring = Censoring(sets.exit_ranks, censored, everyone, censoring_groups)
        # The rows that stay for some later event of their stratum, and the first such event.
        own = 0 if strata is None else strata
        self.stay = np.flatnonzero((np.append(sets.strata, -1)[sets.last] == own) & (competing > 0))
        self.resume = sets.last[self.stay]
        self.of_row = 1 / self.censoring.before(self.stay)
        self.of_event = self.censoring.before(sets.rows)

    def _over_stayers(self, values: FloatArray) -> FloatArray:
        """For each event, the weighted sum of a value of those who have stayed."""
        return _over_stayers(values, self.resume, self.of_row, self.of_event, self.sets.strata)

    def _over_later_events(self, values: FloatArray) -> FloatArray:
        """For each row that stays, the weighted sum of a value of the events that it stays for."""
        return _over_later_events(values, self.resume, self.of_row, self.of_event, self.sets.strata)

    def risk_sums(self, X: FloatArray, risk: FloatArray) -> FloatArray:
        sums, staying = super().risk_sums(X, risk), risk[self.stay]
        sums[0] += self._over_stayers(staying)
        for total, x in zip(sums[1:], X.T, strict=True):
            total += self._over_stayers(staying * x[self.stay])
        return sums

    def lived_through(self, increments: FloatArray) -> FloatArray:
        total = super().lived_through(increments)
        total[self.stay] += self._over_later_events(increments)
        return total

    def _through_censoring(self, *products: tuple[FloatArray, FloatArray]) -> FloatArray:
        """Each row's pull on a sum over the pairs of a stayer and a later event, by their weights.

        A pair adds ``products`` of a value of each. In Fine and Gray's q(u), it begins to count at
        the stayer's exit, and ceases at the event.
        """
        begin = sum(of_rows * self._over_later_events(x) for of_rows, x in products)
        cease = sum(of_events * self._over_stayers(x) for x, of_events in products)
        return self.censoring.influence(
            np.append(self.stay, self.sets.rows), np.append(begin, -cease)
        )

    def scores_at(self, X: FloatArray, at: Hazards, g: FloatArray) -> FloatArray:
        scores = super().scores_at(X, at, g)
        risk, steps = self.weighted(at.risk)[self.stay], at.increments * g
        for score, x, means in zip(scores.T, X.T, at.means.T, strict=True):
            score += self._through_censoring((risk * x[self.stay], steps), (risk, -steps * means))
        return scores

    def baseline_influence(self, at: Hazards, g: FloatArray) -> FloatArray:
        product = self.weighted(at.risk)[self.stay], g * at.increments / at.totals
        return super().baseline_influence(at, g) + self._through_censoring(product)


@compiled
def _over_stayers(
    values: FloatArray, resume: IntArray, of_row: FloatArray, of_event: FloatArray, strata: IntArray
) -> FloatArray:
    sums, running = np.zeros(len(of_event)), 0.0
    for i in range(len(resume)):
        sums[resume[i]] += values[i] * of_row[i]
    for e in range(len(sums)):
        running = sums[e] + (running if strata[e] == strata[e - 1] else 0.0)
        sums[e] = running * of_event[e]
    return sums


@compiled
def _over_later_events(
    values: FloatArray, resume: IntArray, of_row: FloatArray, of_event: FloatArray, strata: IntArray
) -> FloatArray:
    sums, running = np.empty(len(of_event)), 0.0
    for e in range(len(sums) - 1, -1, -1):
        running += values[e] * of_event[e]
        sums[e] = running
        if strata[e] != strata[e - 1]:
            running = 0.0
    result = np.empty(len(resume))
    for i in range(len(resume)):
        result[i] = of_row[i] * sums[resume[i]]
    return result


@compiled
def _life_table(
    moments: IntArray, groups: IntArray, weights: FloatArray, censored: FloatArray
) -> FloatArray:
    """By moment: one over the number at risk, the hazard, and the chance of coming this far."""
    table, at_risk, chance = np.zeros((len(groups), 3)), 0.0, 1.0
    for i in range(len(moments)):
        table[moments[i], 0] += weights[i]
        table[moments[i], 1] += weights[i] * censored[i]
    for k in range(len(groups) - 1, -1, -1):
        at_risk += table[k, 0]
        table[k, 0] = 1 / at_risk if at_risk > 0 else 0.0
        table[k, 1] *= table[k, 0]
        if groups[k] != groups[k - 1]:
            at_risk = 0.0
    for k in range(len(groups)):
        table[k, 2] = chance = chance if groups[k] == groups[k - 1] else 1.0
        if table[k, 1] < 1 - 1e-9:  # once all are censored, only rows without weight follow
            chance *= 1 - table[k, 1]
    return table


@compiled
def _influence(
    moments: IntArray,
    groups: IntArray,
    weights: FloatArray,
    censored: FloatArray,
    table: FloatArray,
    rows: IntArray,
    changes: FloatArray,
) -> FloatArray:
    by_moment, q, expected = np.zeros((len(groups), 2)), 0.0, 0.0
    for j in range(len(rows)):
        by_moment[moments[rows[j]], 0] += changes[j]
    for k in range(len(groups)):
        if groups[k] != groups[k - 1]:
            q = expected = 0.0
        share = q * table[k, 0]
        q, expected = q + by_moment[k, 0], expected + share * table[k, 1]
        by_moment[k, 0], by_moment[k, 1] = share, expected
    result = np.empty(len(moments))
    for i in range(len(moments)):
        result[i] = weights[i] * (censored[i] * by_moment[moments[i], 0] - by_moment[moments[i], 1])
    return result
