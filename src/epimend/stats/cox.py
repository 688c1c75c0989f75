"""Cox's partial likelihood, with Efron's or Breslow's handling of ties.

Weighted ties and score residuals follow Therneau and Grambsch (2000), chapters 3, 4 and 7.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from epimend.core.arrays import FloatArray, IntArray
from epimend.core.compiled import compiled
from epimend.stats.glm import poisson_density
from epimend.stats.likelihood import Outcome, RowDensity
from epimend.stats.linalg import gram
from epimend.stats.newton import Derivatives
from epimend.stats.risk_sets import RiskSets


class Hazards(NamedTuple):
    """The model at one linear predictor, which is shifted by ``peak`` against overflow."""

    peak: float
    risk: FloatArray  # (n,) exp(eta - peak)
    totals: FloatArray  # (E,) weighted risk in each event's risk set
    means: FloatArray  # (E, p) the risk-weighted mean of X there
    increments: FloatArray  # (E,) jumps of the baseline hazard, times exp(peak)


class Cox(Outcome):
    is_likelihood = True  # so that its information is the variance of its score

    def __init__(
        self,
        sets: RiskSets,
        weights: FloatArray | None = None,
        offset: FloatArray | None = None,
        efron: bool = True,
    ) -> None:
        self.sets, self.weights, self.offset = sets, weights, offset
        self.effective_size = count = len(sets.rows)
        sizes = sets.tie_sizes
        self.splits_ties = efron and len(sizes) < count
        # Efron: by the j-th of d tied events, a share j/d of those who fail has gone.
        place = np.arange(count) - np.repeat(sets.tie_starts[:-1], sizes)
        self.gone = place / np.repeat(sizes, sizes) * efron
        self.deaths = np.ones(count) if weights is None else sets.tie_means(weights[sets.rows])
        self.observed = self.weighted(sets.event)
        # Summing backwards in time, a row joins at ``last`` and, if it entered late, goes at
        # ``first``. Zero stands for never.
        at_risk = sets.first < sets.last
        mid_stratum = np.zeros(count + 1, dtype=bool)
        mid_stratum[1:count] = sets.strata[1:] == sets.strata[:-1]
        self.joins = sets.last * at_risk
        self.goes = sets.first * (at_risk & mid_stratum[sets.first])
        self.late_entry = bool(self.goes.any())

    def hazards(self, X: FloatArray, eta: FloatArray) -> Hazards:
        """``eta`` includes the offset."""
        peak = eta.max()
        risk = np.exp(eta - peak)
        sums = self.risk_sums(X, self.weighted(risk))
        return Hazards(peak, risk, sums[0], (sums[1:] / sums[0]).T, self.deaths / sums[0])

    def risk_sums(self, X: FloatArray, risk: FloatArray) -> FloatArray:
        """(1 + p, E): of ``risk``, and of it times each column, over each event's risk set."""
        sets = self.sets
        sums = np.zeros((X.shape[1] + 1, len(sets.rows) + 1))
        _sum_risk_sets(
            np.ascontiguousarray(X.T), risk, self.joins.view(np.uintp),
            self.goes.view(np.uintp), sets.rows, sets.strata, sets.tie_starts, self.gone, sums,
        )  # fmt: skip
        return sums[:, 1:]

    def shifted(self, eta: FloatArray) -> FloatArray:
        return eta if self.offset is None else eta + self.offset

    def lived_through(self, increments: FloatArray) -> FloatArray:
        """Sum per-event increments over each row's time at risk, allowing for ties."""
        sets = self.sets
        running = np.zeros(len(increments) + 1)
        # Starting afresh in each stratum keeps a small hazard from being lost beside a large one.
        _sum_within(increments, sets.strata, running)
        total = running.take(self.joins)
        if self.late_entry:
            total -= running.take(self.goes)
        if self.splits_ties:
            missed = np.add.reduceat(increments * self.gone, sets.tie_starts[:-1])
            total[sets.rows] -= np.repeat(missed, sets.tie_sizes)
        return total

    def derivatives(self, X: FloatArray, coef: FloatArray) -> Derivatives:
        eta = self.shifted(X @ coef)
        at = self.hazards(X, eta)
        expected = self.weighted(at.risk * np.abs(self.lived_through(at.increments)))
        loglik = self.observed @ eta - self.deaths @ (np.log(at.totals) + at.peak)
        information = gram(X, expected) - gram(at.means, self.deaths)
        return Derivatives(float(loglik), (self.observed - expected) @ X, information)

    def scores(self, X: FloatArray, coef: FloatArray, g: FloatArray | None = None) -> FloatArray:
        """With ``g``, a function of time given at each event, the scores for X * g instead."""
        g = np.ones(len(self.sets.rows)) if g is None else g
        return self.scores_at(X, self.hazards(X, self.shifted(X @ coef)), g)

    def scores_at(self, X: FloatArray, at: Hazards, g: FloatArray) -> FloatArray:
        sets, increments = self.sets, at.increments * g
        hazard, risk = self.lived_through(increments), self.weighted(at.risk)
        scores = np.empty(X.shape, order="F")
        for score, x, means in zip(scores.T, X.T, at.means.T, strict=True):
            np.multiply(self.lived_through(means * increments) - x * hazard, risk, out=score)
        own = self.observed[sets.rows] * g
        scores[sets.rows] += (X[sets.rows] - sets.tie_means(at.means)) * own[:, None]
        return scores

    def baseline_influence(self, at: Hazards, g: FloatArray) -> FloatArray:
        """Each row's weighted pull on ``g @ at.increments``, at fixed coefficients."""
        own = -at.risk * self.lived_through(g * at.increments / at.totals)
        own[self.sets.rows] += self.sets.tie_means(g / at.totals)
        return self.weighted(own)

    def total_score(self, X: FloatArray, coef: FloatArray, multipliers: FloatArray) -> FloatArray:
        """Risk-set means of the multipliers stand in for those of every column."""
        sets, at = self.sets, self.hazards(multipliers[:, None], self.shifted(X @ coef))
        own = multipliers * self.observed
        excess = self.deaths * at.means[:, 0] - sets.tie_means(own[sets.rows])
        lived = self.lived_through(excess / at.totals)
        lived -= multipliers * self.lived_through(at.increments)
        return (own + self.weighted(at.risk) * lived) @ X

    def row_density(
        self, eta: FloatArray, extra: FloatArray, rng: np.random.Generator
    ) -> RowDensity:
        at = self.hazards(np.empty((len(eta), 0)), self.shifted(eta))
        # Gamma jumps integrate to the partial likelihood. Breslow's fixed ones would inflate
        # the coefficients where strata are small, as in matched sets.
        jumps = at.increments * rng.standard_exponential(len(at.increments))
        baseline = np.abs(self.lived_through(jumps))
        return poisson_density(self.sets.event, baseline * np.exp(self.shifted(-at.peak + 0 * eta)))


@compiled
def _sum_within(increments: FloatArray, strata: IntArray, running: FloatArray) -> None:
    total = 0.0
    for e in range(len(increments)):
        running[e + 1] = total = increments[e] + (total if strata[e] == strata[e - 1] else 0.0)


@compiled
def _sum_risk_sets(
    columns: FloatArray,
    risk: FloatArray,
    joins: NDArray[np.uintp],
    goes: NDArray[np.uintp],
    rows: IntArray,
    strata: IntArray,
    tie_starts: IntArray,
    gone: FloatArray,
    sums: FloatArray,
) -> None:
    """Put the sums of risk and of risk * column over event e's risk set in ``sums[:, e + 1]``."""
    for j in range(len(sums)):
        total = sums[j]
        for i in range(len(risk)):
            value = risk[i] if j == 0 else risk[i] * columns[j - 1, i]
            total[joins[i]] += value
            if goes[i]:
                total[goes[i]] -= value
        running = 0.0
        for k in range(len(tie_starts) - 2, -1, -1):
            begin, end = tie_starts[k], tie_starts[k + 1]
            if end < len(rows) and strata[end] != strata[begin]:
                running = 0.0
            running += total[end]
            failing = 0.0
            if end - begin > 1:
                for e in range(begin, end):
                    failing += risk[rows[e]] * (1.0 if j == 0 else columns[j - 1, rows[e]])
            for e in range(begin, end):
                total[e + 1] = running - gone[e] * failing
