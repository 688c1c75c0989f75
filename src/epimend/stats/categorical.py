"""Regressions of a category: multinomial and proportional odds. Codes run from zero."""

import numpy as np

from epimend.core.arrays import FloatArray, IntArray
from epimend.stats.glm import softplus
from epimend.stats.likelihood import Likelihood
from epimend.stats.linalg import gram, noise_with_precision
from epimend.stats.newton import Derivatives, maximise


class CategoryModel(Likelihood):
    def __init__(self, codes: IntArray, levels: int, weights: FloatArray | None = None) -> None:
        self.codes, self.levels, self.weights = codes, levels, weights
        self.counts = np.bincount(codes, weights, levels) + 0.5
        self.effective_size = float(self.counts.min())

    def log_probabilities(self, X: FloatArray, coef: FloatArray) -> FloatArray:
        """(levels, n), each row up to a constant."""
        raise NotImplementedError


class Multinomial(CategoryModel):
    """One set of coefficients for each level but the first, one after another."""

    def initial(self, X: FloatArray) -> FloatArray:
        start = np.zeros((self.levels - 1, X.shape[1]))
        start[:, 0] = np.log(self.counts[1:] / self.counts[0])
        return start.ravel()

    def penalty(self, prior: FloatArray) -> FloatArray:
        # The same prior on every pair of levels, so that the choice of reference is immaterial.
        return np.kron(2 * (np.eye(self.levels - 1) - 1 / self.levels), prior).astype(float)

    def log_probabilities(self, X: FloatArray, coef: FloatArray) -> FloatArray:
        eta = np.zeros((self.levels, len(X)))
        eta[1:] = [X @ each for each in coef.reshape(self.levels - 1, -1)]
        return eta - eta.max(axis=0)

    def _fitted(self, X: FloatArray, coef: FloatArray) -> tuple[float, FloatArray, FloatArray]:
        eta = self.log_probabilities(X, coef)
        odds = np.exp(eta)
        total = odds.sum(axis=0)
        loglik = self.weighted(eta[self.codes, np.arange(len(X))] - np.log(total)).sum()
        fitted = odds[1:] / total
        observed = self.codes == np.arange(1, self.levels)[:, None]
        return loglik, fitted, self.weighted(observed - fitted)

    def derivatives(self, X: FloatArray, coef: FloatArray) -> Derivatives:
        loglik, fitted, residuals = self._fitted(X, coef)
        k, p = fitted.shape[0], X.shape[1]
        information = np.empty((k, p, k, p))
        for a in range(k):
            information[a, :, a] = gram(X, self.weighted(fitted[a] * (1 - fitted[a])))
            for b in range(a):
                block = -gram(X, self.weighted(fitted[a] * fitted[b]))
                information[a, :, b] = information[b, :, a] = block
        return Derivatives(loglik, (residuals @ X).ravel(), information.reshape(k * p, k * p))

    def total_score(self, X: FloatArray, coef: FloatArray, multipliers: FloatArray) -> FloatArray:
        return ((multipliers * self._fitted(X, coef)[2]) @ X).ravel()


class Ordinal(CategoryModel):
    """P(code <= l) = expit(threshold_l - X coef). Thresholds after the first, 0, follow coef."""

    def initial(self, X: FloatArray) -> FloatArray:
        below = np.cumsum(self.counts)[:-1] / self.counts.sum()
        logits = np.log(below / (1 - below))
        return np.concatenate([-logits[:1], np.zeros(X.shape[1] - 1), logits[1:] - logits[0]])

    def penalty(self, prior: FloatArray) -> FloatArray:
        return np.pad(prior, (0, self.levels - 2))

    def _thresholds(self, coef: FloatArray, p: int) -> FloatArray:
        return np.concatenate([[-np.inf, 0], coef[p:], [np.inf]])

    def log_probabilities(self, X: FloatArray, coef: FloatArray) -> FloatArray:
        p = X.shape[1]
        # Drawn thresholds can cross where a level is rare.
        thresholds = np.sort(self._thresholds(coef, p))
        with np.errstate(divide="ignore", over="ignore"):
            below = 1 / (1 + np.exp(X @ coef[:p] - thresholds[:, None]))
            return np.log(np.diff(below, axis=0))

    def thresholds_given(self, eta: FloatArray, rng: np.random.Generator) -> FloatArray:
        """A draw of the ends of every level, for a linear predictor that is known."""
        X, free = np.column_stack([np.ones(len(eta)), eta]), np.r_[0, 2 : self.levels]

        def derivatives(own: FloatArray) -> Derivatives:
            at = self.derivatives(X, np.insert(own, 1, 1))
            return Derivatives(at.loglik, at.score[free], at.information[np.ix_(free, free)])

        # A varying predictor spreads the thresholds out (Zeger, Liang and Albert 1988).
        start = self.initial(X)[free] * np.sqrt(1 + 0.35 * eta.var())
        start[0] -= eta.mean()
        best = maximise(derivatives, start, None, 1.0)
        drawn = best.coef + noise_with_precision(best.root, rng)
        return np.sort(self._thresholds(drawn, 1)) - drawn[0]

    @staticmethod
    def log_chance(thresholds: FloatArray, codes: IntArray, eta: FloatArray) -> FloatArray:
        """Of some levels, in a form that stays exact far into the tails."""
        low, high = thresholds[codes], thresholds[codes + 1]
        with np.errstate(divide="ignore"):
            return np.log(-np.expm1(low - high)) - softplus(eta - high) - softplus(low - eta)

    def _sides(self, X: FloatArray, coef: FloatArray) -> tuple[FloatArray, ...]:
        """Cumulative probabilities above and below each row's level, and their log slopes."""
        p = X.shape[1]
        thresholds, eta = self._thresholds(coef, p), X @ coef[:p]
        upper = 1 / (1 + np.exp(eta - thresholds[1:].take(self.codes)))
        lower = 1 / (1 + np.exp(eta - thresholds.take(self.codes)))
        mass = upper - lower
        return upper, lower, upper * (1 - upper) / mass, lower * (1 - lower) / mass

    def derivatives(self, X: FloatArray, coef: FloatArray) -> Derivatives:
        upper, lower, rise, fall = self._sides(X, coef)
        p, free = X.shape[1], np.arange(1, self.levels - 1)
        at_upper, at_lower = self.codes == free[:, None], self.codes == free[:, None] + 1
        upper_density = self.weighted(upper * (1 - upper))
        lower_density = self.weighted(lower * (1 - lower))
        both = self.weighted(rise * fall)
        information = np.zeros((len(coef), len(coef)))
        information[:p, :p] = gram(X, upper_density + lower_density)
        information[p:, :p] = -(at_upper * upper_density + at_lower * lower_density) @ X
        information[:p, p:] = information[p:, :p].T
        shared, above, below = map(self._by_level, (both, upper_density, lower_density))
        diagonal = (above + shared)[1:-1] + (below + shared)[2:]
        beside = np.diag(shared[2:-1], 1)
        information[p:, p:] = np.diag(diagonal) - beside - beside.T
        loglik = self.weighted(np.log(upper - lower)).sum()
        return Derivatives(loglik, self._score(X, rise, fall), information)

    def total_score(self, X: FloatArray, coef: FloatArray, multipliers: FloatArray) -> FloatArray:
        _, _, rise, fall = self._sides(X, coef)
        return self._score(X, multipliers * rise, multipliers * fall)

    def scores(self, X: FloatArray, coef: FloatArray) -> FloatArray:
        """Each row's weighted share of the score."""
        _, _, rise, fall = map(self.weighted, self._sides(X, coef))
        free, codes = np.arange(1, self.levels - 1), self.codes[:, None]
        steps = (codes == free) * rise[:, None] - (codes == free + 1) * fall[:, None]
        return np.hstack([X * (fall - rise)[:, None], steps])

    def _score(self, X: FloatArray, rise: FloatArray, fall: FloatArray) -> FloatArray:
        steps = self._by_level(self.weighted(rise))[1:-1] - self._by_level(self.weighted(fall))[2:]
        return np.concatenate([self.weighted(fall - rise) @ X, steps])

    def _by_level(self, values: FloatArray) -> FloatArray:
        return np.bincount(self.codes, values, self.levels).astype(float)
