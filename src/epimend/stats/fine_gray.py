"""Fine and Gray's (1999) model of the subdistribution hazard, in linear time.

After a competing event at s, a row stays at risk at t with weight G(t-) / G(s-), where G is the
chance of remaining uncensored. The weight is a product of a part for the row and a part for the
event, so every sum over such pairs is a running sum.
"""

import numpy as np

from epimend.core.arrays import FloatArray, IntArray
from epimend.stats.cox import Cox, Hazards, sums_within
from epimend.stats.risk_sets import RiskSets


class Censoring:
    """The product-limit estimate of remaining uncensored, within ``groups``."""

    def __init__(
        self, ranks: IntArray, censored: FloatArray, weights: FloatArray, groups: IntArray | None
    ) -> None:
        self.censored, self.weights = censored, weights
        self.moments = ranks  # numbered by group, and then by time
        self.groups = np.zeros(ranks.max() + 1, dtype=np.intp)
        if groups is not None:
            keys, self.moments = np.unique(groups * len(self.groups) + ranks, return_inverse=True)
            self.groups = keys // len(self.groups)
        at_risk = _from_here(np.bincount(self.moments, weights).astype(float), self.groups)
        self.per_person = np.divide(1, at_risk, out=np.zeros(len(at_risk)), where=at_risk > 0)
        self.hazard = np.bincount(self.moments, weights * censored) * self.per_person
        # Once all have been censored there is no later event, so any finite step will do.
        steps = np.log1p(-np.where(self.hazard < 1 - 1e-9, self.hazard, 0))
        self.before = np.exp(_before(steps, self.groups))[self.moments]

    def influence(self, changes: FloatArray) -> FloatArray:
        """Each row's weighted integral of q / (number at risk) by its censoring martingale.

        q is the sum of ``changes`` over the rows that left earlier.
        """
        q = _before(np.bincount(self.moments, changes).astype(float), self.groups) * self.per_person
        expected = sums_within(q * self.hazard, self.groups)[1:]
        return self.weights * (self.censored * q[self.moments] - expected[self.moments])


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
        self.of_row = 1 / self.censoring.before[self.stay]
        self.of_event = self.censoring.before[sets.rows]

    def _over_stayers(self, values: FloatArray) -> FloatArray:
        """For each event, the weighted sum of a value of those who have stayed."""
        joining = np.bincount(self.resume, values * self.of_row, len(self.of_event)).astype(float)
        return self.of_event * sums_within(joining, self.sets.strata)[1:]

    def _over_later_events(self, values: FloatArray) -> FloatArray:
        """For each row that stays, the weighted sum of a value of the events that it stays for."""
        return self.of_row * _from_here(values * self.of_event, self.sets.strata)[self.resume]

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

    def _changes(self, of_rows: FloatArray, of_events: FloatArray) -> FloatArray:
        """Fine and Gray's q(u) sums a product over the pairs of a stayer and an event that lie on
        either side of u. A pair begins to count at the stayer's exit, and ceases at the event."""
        changes = np.zeros(len(self.sets.event))
        changes[self.stay] = of_rows * self._over_later_events(of_events)
        changes[self.sets.rows] = -of_events * self._over_stayers(of_rows)
        return changes

    def scores_at(self, X: FloatArray, at: Hazards, g: FloatArray) -> FloatArray:
        """With each row's pull through the estimate of censoring."""
        scores = super().scores_at(X, at, g)
        risk, steps = self.weighted(at.risk)[self.stay], at.increments * g
        for score, x, means in zip(scores.T, X.T, at.means.T, strict=True):
            changes = self._changes(risk * x[self.stay], steps) - self._changes(risk, steps * means)
            score += self.censoring.influence(changes)
        return scores

    def baseline_influence(self, at: Hazards, g: FloatArray) -> FloatArray:
        changes = self._changes(self.weighted(at.risk)[self.stay], g * at.increments / at.totals)
        return super().baseline_influence(at, g) + self.censoring.influence(changes)


def _before(values: FloatArray, groups: IntArray) -> FloatArray:
    """The sum of the earlier entries of each one's group."""
    return sums_within(values, groups)[1:] - values


def _from_here(values: FloatArray, groups: IntArray) -> FloatArray:
    """The sum of each entry and the later ones of its group."""
    return sums_within(values[::-1].copy(), groups[::-1].copy())[:0:-1]
