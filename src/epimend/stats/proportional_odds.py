"""Proportional odds as the model of an analysis, which has no intercept but its thresholds."""

import numpy as np

from epimend.core.arrays import FloatArray, IntArray, Rows
from epimend.stats.categorical import Ordinal
from epimend.stats.likelihood import Outcome, RowDensity
from epimend.stats.newton import Derivatives

# A level that some study lacks gets a row of this weight, so that all have the same parameters.
SLIGHT = 1e-4


class ProportionalOdds(Outcome):
    """The coefficients are followed by the first threshold and the logs of the steps to the rest,
    so that no estimate or draw can put them out of order."""

    def __init__(
        self, codes: IntArray, levels: int, weights: FloatArray | None, offset: FloatArray | None
    ) -> None:
        self.y, self.weights, self.offset = codes, weights, offset
        counts = np.bincount(codes, weights, levels)
        self.effective_size = float(counts.sum() - counts.max())
        self.absent = np.flatnonzero(counts == 0)
        if len(self.absent):
            weights = np.append(
                self.weighted(np.ones(len(codes))), np.full(len(self.absent), SLIGHT)
            )
        self.model = Ordinal(np.append(codes, self.absent), levels, weights)
        self.shares = np.cumsum(np.maximum(counts, SLIGHT))

    def initial(self, X: FloatArray) -> FloatArray:
        cuts = np.log(self.shares[:-1] / (self.shares[-1] - self.shares[:-1]))
        first = cuts[0] + (0 if self.offset is None else self.offset.mean())
        return np.concatenate([np.zeros(X.shape[1]), [first], np.log(np.diff(cuts))])

    def penalty(self, prior: FloatArray) -> FloatArray:
        own = np.append(np.zeros(len(prior)), np.full(self.model.levels - 1, 0.01))
        return np.pad(prior, (0, self.model.levels - 1)) + np.diag(own)

    @staticmethod
    def thresholds(extra: FloatArray) -> tuple[FloatArray, FloatArray]:
        """From the parameters after the coefficients, and their derivatives in those."""
        steps = np.exp(extra[1:])
        slopes = np.tril(np.tile(np.append(1, steps), (len(extra), 1)))
        return extra[0] + np.append(0, steps.cumsum()), slopes

    def _inner(self, X: FloatArray, coef: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The matrix and parameters as ``Ordinal`` has them, and the latter's derivatives."""
        n, p = X.shape
        wide = np.zeros((p + 2, n + len(self.absent))).T
        wide[:, 0], wide[:n, 1:-1], wide[:n, -1] = 1, X, 0 if self.offset is None else self.offset
        cuts, slopes = self.thresholds(coef[p:])
        jacobian = np.zeros((len(coef) + 1, len(coef)))
        jacobian[0, p], jacobian[1 : p + 1, :p] = -1, np.eye(p)
        jacobian[p + 2 :, p + 1 :] = slopes[1:, 1:]
        return wide, np.concatenate([-cuts[:1], coef[:p], [1], cuts[1:] - cuts[0]]), jacobian

    def derivatives(self, X: FloatArray, coef: FloatArray) -> Derivatives:
        wide, inner, jacobian = self._inner(X, coef)
        at = self.model.derivatives(wide, inner)
        score, steps = at.score @ jacobian, np.arange(len(coef)) > X.shape[1]
        # The logarithm's own curvature vanishes at the maximum, and is used where it steadies.
        own = np.diag(np.maximum(-score, 0) * steps)
        return Derivatives(at.loglik, score, jacobian.T @ at.information @ jacobian + own)

    def scores(self, X: FloatArray, coef: FloatArray) -> FloatArray:
        wide, inner, jacobian = self._inner(X, coef)
        return self.model.scores(wide, inner)[: len(X)] @ jacobian

    def row_density(
        self, eta: FloatArray, extra: FloatArray, rng: np.random.Generator
    ) -> RowDensity:
        offset = np.zeros(len(eta)) if self.offset is None else self.offset
        if len(extra):
            cuts = np.concatenate([[-np.inf], self.thresholds(extra)[0], [np.inf]])
        else:
            cuts = self.model.thresholds_given(np.append(eta + offset, 0.0 * self.absent), rng)

        def density(eta: FloatArray, rows: Rows) -> FloatArray:
            return Ordinal.log_chance(cuts, self.y[rows], eta + offset[rows])

        return density
