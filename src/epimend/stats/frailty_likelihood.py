"""Cox's partial likelihood in coefficients and each group's effects, without a column for each."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from epimend.core.arrays import FloatArray, IntArray
from epimend.core.compiled import compiled
from epimend.stats.cox import Cox, Hazards
from epimend.stats.group_kernels import cross_by_group, to_rows

# Beyond so many effects, groups are taken to share no information, as each is a small part of
# any risk set. That fails where strata hold few groups, so those get more room.
MOST_JOINT, MOST_JOINT_IN_STRATA, FEW_IN_A_STRATUM = 300, 2000, 30


@dataclass(frozen=True)
class GroupedCox:
    cox: Cox
    X: FloatArray  # (p, n)
    Z: FloatArray  # (q, n)
    codes: IntArray
    count: int

    def in_time_order(self) -> "GroupedCox":
        """The same model, whose sums over risk sets then pass through memory in order."""
        cox, sets = self.cox, self.cox.sets
        order, places = np.argsort(sets.last), np.empty_like(sets.last)
        places[order] = np.arange(len(order))
        sets = replace(
            sets, event=sets.event[order], rows=places[sets.rows], first=sets.first[order],
            last=sets.last[order],
        )  # fmt: skip
        cox = Cox(sets, None, None if cox.offset is None else cox.offset[order], cox.splits_ties)
        X, Z = (columns.take(order, axis=1) for columns in (self.X, self.Z))
        return GroupedCox(cox, X, Z, self.codes[order], self.count)

    @cached_property
    def width(self) -> int:
        """Of the diagonal blocks in which the information of the effects is kept."""
        size, strata = self.count * len(self.Z), len(np.unique(self.cox.sets.strata))
        crowded = self.count < FEW_IN_A_STRATUM * strata
        return size if size <= (MOST_JOINT_IN_STRATA if crowded else MOST_JOINT) else len(self.Z)

    @cached_property
    def changes(self) -> tuple[IntArray, IntArray, FloatArray]:
        """Backwards in time, the events at which rows join (+1) and leave (-1) the risk set."""
        places = np.append(self.cox.joins, self.cox.goes)
        order = np.argsort(-places, kind="stable")[: np.count_nonzero(places)]
        n = len(self.codes)
        return places[order], order % n, np.where(order < n, 1.0, -1.0)

    def spread(self, effects: FloatArray) -> FloatArray:
        return to_rows(self.Z, np.ascontiguousarray(effects[:, :, None]), self.codes)[0]

    def totals(self, columns: FloatArray, weights: FloatArray | None = None) -> FloatArray:
        """(K, q, k) sums of Z times (k, n) columns."""
        weights = self._ones if weights is None else weights
        return cross_by_group(self.Z, columns, weights, self.codes, self.count)

    @cached_property
    def _ones(self) -> FloatArray:
        return np.ones(len(self.codes))

    def at(self, coef: FloatArray, effects: FloatArray) -> "Risks":
        cox = self.cox
        eta = cox.shifted(coef @ self.X + self.spread(effects))
        hazards = cox.hazards(np.empty((len(eta), 0)), eta)
        loglik = cox.observed @ eta - cox.deaths @ (np.log(hazards.totals) + hazards.peak)
        expected = hazards.risk * np.abs(cox.lived_through(hazards.increments))
        return Risks(self, eta, hazards, expected, float(loglik))


@dataclass(frozen=True)
class Risks:
    """The model at one linear predictor."""

    model: GroupedCox
    eta: FloatArray
    hazards: Hazards
    expected: FloatArray  # (n,) events
    loglik: float

    def curved(self, columns: FloatArray) -> FloatArray:
        """The information of the linear predictors, times (k, n) columns."""
        cox, own = self.model.cox, self.hazards
        means = cox.hazards(columns.T, self.eta).means.T
        shared = np.array([cox.lived_through(own.increments * mean) for mean in means])
        return self.expected * columns - own.risk * shared

    @cached_property
    def of_coefficients(self) -> tuple[FloatArray, FloatArray]:
        """Their (p, p) information, and the (K, q, p) that they share with the effects."""
        curved = self.curved(self.model.X)
        return self.model.X @ curved.T, self.model.totals(curved)

    @cached_property
    def of_effects(self) -> FloatArray:
        """Their information, as (blocks, groups, q, groups, q)."""
        model, own = self.model, self.hazards
        sets, width, q = model.cox.sets, model.width, len(model.Z)
        half = np.zeros((model.count * q, width))
        _square_risk_sums(
            model.Z, own.risk, model.codes, *model.changes, sets.rows, sets.strata,
            sets.tie_starts, model.cox.gone, own.increments / own.totals, half,
        )  # fmt: skip
        blocks = half.reshape(-1, width, width)
        information = -(blocks + blocks.mT).reshape(len(blocks), width // q, q, width // q, q)
        within = np.einsum("bkakc->bkac", information)
        within += model.totals(model.Z, self.expected).reshape(within.shape)
        return information

    @property
    def of_each_group(self) -> FloatArray:
        """(K, q, q)"""
        q = len(self.model.Z)
        return np.einsum("bkakc->bkac", self.of_effects).reshape(-1, q, q)


@compiled(fast=True)
def _square_risk_sums(
    Z: FloatArray,
    risk: FloatArray,
    codes: IntArray,
    places: IntArray,
    changing: IntArray,
    signs: FloatArray,
    rows: IntArray,
    strata: IntArray,
    tie_starts: IntArray,
    gone: FloatArray,
    weights: FloatArray,
    half: FloatArray,
) -> None:
    """With its transpose, ``half`` becomes the weighted sum over events of S S', where S holds
    each group's sums of risk * Z over the risk set.

    A row that joins changes q entries of S, and so q rows of S S', for all earlier events alike.
    """
    q, width = len(Z), half.shape[1]
    earlier = weights.copy()
    for e in range(1, len(rows)):
        earlier[e] += earlier[e - 1] if strata[e] == strata[e - 1] else 0.0
    sums, failing, at = np.zeros(len(half)), np.zeros(len(half)), 0
    for tie in range(len(tie_starts) - 2, -1, -1):
        begin, end = tie_starts[tie], tie_starts[tie + 1]
        if end < len(rows) and strata[end] != strata[begin]:
            sums[:] = 0.0
        while at < len(places) and places[at] == end:
            i = changing[at]
            first = codes[i] * q if width == q else 0
            own = sums[first : first + width]
            for a in range(q):
                entry, change = codes[i] * q + a, signs[at] * risk[i] * Z[a, i]
                line, weight = half[entry], earlier[end - 1] * change
                for c in range(width):
                    line[c] += weight * own[c]
                line[entry - first] += weight * change / 2
                sums[entry] += change
            at += 1
        if gone[end - 1] == 0:
            continue
        # Efron's events see S less a share of the same sums over those who fail together.
        once, twice = 0.0, 0.0
        for e in range(begin, end):
            once, twice = once + weights[e] * gone[e], twice + weights[e] * gone[e] ** 2 / 2
            for a in range(q):
                failing[codes[rows[e]] * q + a] += risk[rows[e]] * Z[a, rows[e]]
        for i in rows[begin:end]:
            first = codes[i] * q if width == q else 0
            own, failed = sums[first : first + width], failing[first : first + width]
            for a in range(q):
                line, weight = half[codes[i] * q + a], risk[i] * Z[a, i]
                for c in range(width):
                    line[c] += weight * (twice * failed[c] - once * own[c])
        for i in rows[begin:end]:
            for a in range(q):
                failing[codes[i] * q + a] = 0.0
