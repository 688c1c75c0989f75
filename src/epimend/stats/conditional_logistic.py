"""The likelihood of which members of each set are its cases, given how many are."""

import numpy as np
from scipy import special

from epimend.core.arrays import FloatArray, IntArray, Rows
from epimend.core.compiled import compiled
from epimend.stats.codes import compact
from epimend.stats.glm import softplus
from epimend.stats.likelihood import Outcome, RowDensity
from epimend.stats.newton import Derivatives

# With more cases and controls than this, a saddlepoint gives a set's share to four digits.
MOST_EXACT = 30


class ConditionalLogistic(Outcome):
    """``weights`` are the same throughout each set."""

    def __init__(
        self, y: FloatArray, sets: IntArray, weights: FloatArray | None, offset: FloatArray | None
    ) -> None:
        self.y, self.sets, self.weights = y, compact(sets), weights
        self.offset = np.zeros(len(y)) if offset is None else offset
        self.sizes, self.cases = np.bincount(self.sets), np.bincount(self.sets, y)
        self.order = np.lexsort((-y, self.sets))
        self.starts = np.append(0, self.sizes.cumsum())
        self.first = self.order[self.starts[:-1]]  # a case, if the set has one
        self.worth = self.weighted(np.ones(len(y)))[self.first]
        self.fewer = np.minimum(self.cases, self.sizes - self.cases)
        self.effective_size = float(self.fewer @ (self.worth > 0))

    def _by_set(self, X: FloatArray, coef: FloatArray) -> tuple[float, FloatArray, FloatArray]:
        eta, p = X @ coef + self.offset, X.shape[1]
        rows, scores, information = (
            np.asarray(X)[self.order],
            np.zeros((len(self.sizes), p)),
            np.zeros((p, p)),
        )
        loglik = _sum_sets(
            np.ascontiguousarray(rows), eta[self.order], self.starts, self.cases.astype(np.intp),
            self.worth, scores, information,
        )  # fmt: skip
        return loglik, scores, information

    def derivatives(self, X: FloatArray, coef: FloatArray) -> Derivatives:
        loglik, scores, information = self._by_set(X, coef)
        return Derivatives(loglik, scores.sum(axis=0), information)

    def scores(self, X: FloatArray, coef: FloatArray) -> FloatArray:
        """Sets are the independent units, so one of each set's cases bears its whole score."""
        scores = np.zeros(X.shape)
        scores[self.first] = self._by_set(X, coef)[1]
        return scores

    def row_density(
        self, eta: FloatArray, extra: FloatArray, rng: np.random.Generator
    ) -> RowDensity:
        """Given a drawn level for each set, under which its rows are independent.

        That is exact with one case or one control. Larger sets get a logistic model, in which one
        row counts for a further case and control so that the set's spread is not drawn apart.
        """
        y, sets, eta = self.y, self.sets, eta + self.offset
        sign = np.where(self.cases == 1, 1.0, -1.0)[sets]
        centre = (np.bincount(sets, eta) / self.sizes)[sets]
        totals = np.bincount(sets, np.exp(sign * (eta - centre)))
        level = sign * np.log(rng.standard_exponential(len(totals)) / totals)[sets] - centre
        single, several = (self.fewer == 1)[sets], (self.fewer > 1)[sets]
        added = np.zeros(len(y))
        if several.any():
            risk = special.expit(eta + self._levels(eta, added)[0][sets])
            clocks = rng.standard_exponential(len(y)) / (risk * (1 - risk) + 1e-300)
            added[np.lexsort((clocks, sets))[self.starts[:-1]]] = 1
            mode, precision = self._levels(eta, added)
            level = np.where(several, rng.normal(mode, precision**-0.5)[sets], level)
        level, rare = level + self.offset, np.where(sign > 0, y, 1 - y)

        def density(eta: FloatArray, rows: Rows) -> FloatArray:
            own = eta + level[rows]
            odd = (
                rare[rows] * sign[rows] * own - np.exp(np.minimum(sign[rows] * own, 50))
            ) * single[rows]
            if not several.any():
                return odd
            logistic = (y[rows] + added[rows]) * own - (1 + 2 * added[rows]) * softplus(own)
            return odd + logistic * several[rows]

        return density

    def _levels(self, eta: FloatArray, added: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Each set's logistic intercept and its precision."""
        sets, trials = self.sets, 1 + 2 * added
        cases = np.clip(np.bincount(sets, self.y + added), 0.5, np.bincount(sets, trials) - 0.5)
        levels = (
            special.logit(cases / np.bincount(sets, trials)) - np.bincount(sets, eta) / self.sizes
        )
        for _ in range(20):
            risk = special.expit(eta + levels[sets])
            precision = np.bincount(sets, trials * risk * (1 - risk)) + 1e-3
            step = np.clip((cases - np.bincount(sets, trials * risk)) / precision, -1, 1)
            levels = levels + step
            if (np.abs(step) * (self.fewer > 1)).max() < 0.01:
                break
        return levels, precision.astype(float)


@compiled
def _sum_sets(
    X: FloatArray,
    eta: FloatArray,
    starts: IntArray,
    cases: IntArray,
    worth: FloatArray,
    scores: FloatArray,
    information: FloatArray,
) -> float:
    """Rows are in order of set, cases first."""
    p, loglik = X.shape[1], 0.0
    means, covariances = np.empty((MOST_EXACT + 1, p)), np.empty((MOST_EXACT + 1, p, p))
    logs, gap = np.empty(MOST_EXACT + 1), np.empty(p)
    for s in range(len(cases)):
        begin, end, d = starts[s], starts[s + 1], cases[s]
        # It is the same to choose the controls, by the opposite of their risks.
        sign, first, k = (
            (1.0, begin, d) if 2 * d <= end - begin else (-1.0, begin + d, end - begin - d)
        )
        if k == 0:
            continue
        at = k if k <= MOST_EXACT else 0
        if at:
            _over_subsets(X[begin:end], eta[begin:end], sign, k, logs, means, covariances, gap)
        else:
            logs[0] = _saddlepoint(X[begin:end], eta[begin:end], sign, k, means[0], covariances[0])
        loglik -= worth[s] * logs[at]
        for a in range(p):
            scores[s, a] = -worth[s] * means[at, a]
            for b in range(a + 1):
                information[a, b] += worth[s] * covariances[at, a, b]
                information[b, a] = information[a, b]
        for i in range(first, first + k):
            loglik += worth[s] * sign * eta[i]
            for a in range(p):
                scores[s, a] += worth[s] * sign * X[i, a]
    return loglik


@compiled
def _over_subsets(
    X: FloatArray,
    eta: FloatArray,
    sign: float,
    size: int,
    logs: FloatArray,
    means: FloatArray,
    covariances: FloatArray,
    gap: FloatArray,
) -> None:
    """For subsets of each size, weighted by their odds: the log total, and the mean and (lower)
    covariance of their sums of X. Each row in turn is either in a subset or not."""
    p = X.shape[1]
    logs[: size + 1], means[: size + 1], covariances[: size + 1] = -np.inf, 0.0, 0.0
    logs[0] = 0.0
    for i in range(len(eta)):
        for k in range(min(size, i + 1), 0, -1):
            within = logs[k - 1] + sign * eta[i]
            logs[k] = np.logaddexp(logs[k], within)
            share = np.exp(within - logs[k])
            for a in range(p):
                gap[a] = means[k - 1, a] + sign * X[i, a] - means[k, a]
                means[k, a] += share * gap[a]
                for b in range(a + 1):
                    other = covariances[k - 1, a, b] + (1 - share) * gap[a] * gap[b]
                    covariances[k, a, b] += share * (other - covariances[k, a, b])


@compiled
def _saddlepoint(
    X: FloatArray, eta: FloatArray, sign: float, size: int, mean: FloatArray, covariance: FloatArray
) -> float:
    """The same for one large size, from the logistic model that expects just so many."""
    n, p = X.shape
    level = np.log(size / (n - size)) - sign * eta.mean()
    risk, total = np.empty(n), 1.0
    for _ in range(200):
        expected, total = 0.0, 1e-300
        for i in range(n):
            risk[i] = 1 / (1 + np.exp(-sign * eta[i] - level))
            expected += risk[i]
            total += risk[i] * (1 - risk[i])
        step = (size - expected) / total
        if abs(step) < 1e-12:
            break
        level += min(max(step, -1.0), 1.0)
    centre, logs = np.zeros(p), 0.0
    for i in range(n):
        logs += np.logaddexp(0.0, sign * eta[i] + level)
        for a in range(p):
            centre[a] += risk[i] * (1 - risk[i]) * X[i, a] / total
    mean[:], covariance[:] = 0.0, 0.0
    for i in range(n):
        spread = risk[i] * (1 - risk[i])
        for a in range(p):
            own = spread * (X[i, a] - centre[a])
            mean[a] += sign * (risk[i] * X[i, a] - own * (0.5 - risk[i]) / total)
            for b in range(a + 1):
                covariance[a, b] += own * (X[i, b] - centre[b])
    return logs - size * level - np.log(2 * np.pi * total) / 2
