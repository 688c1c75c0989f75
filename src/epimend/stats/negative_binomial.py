"""Negative binomial regression: the variance is mean + mean² / theta."""

import numpy as np
from scipy import special

from epimend.core.arrays import FloatArray
from epimend.stats.glm import Poisson, count_density
from epimend.stats.likelihood import Outcome, RowDensity
from epimend.stats.linalg import gram
from epimend.stats.newton import Derivatives

# Gamma functions lose all precision as theta grows, so small counts are summed term by term.
SUMMED = 1000
# A prior worth this share of a row keeps theta finite where counts vary no more than Poisson's.
SLIGHT = 1e-5


class NegativeBinomial(Outcome):
    """The last parameter is minus the log of theta. The information is the expected one for the
    coefficients, under which they are independent of theta."""

    def __init__(
        self, y: FloatArray, weights: FloatArray | None = None, offset: FloatArray | None = None
    ) -> None:
        self.y, self.weights, self.poisson = y, weights, Poisson(y, weights, offset)
        self.effective_size = self.poisson.effective_size
        self.capped = np.minimum(np.rint(y), SUMMED).astype(np.intp)
        self.large = np.flatnonzero(y > SUMMED)

    def initial(self, X: FloatArray) -> FloatArray:
        start = self.poisson.initial(X)
        return np.append(start, np.log(max(self.poisson.overdispersion(X @ start), 0.01)))

    def penalty(self, prior: FloatArray) -> FloatArray:
        return np.pad(prior, (0, 1)) + np.diag(np.append(np.zeros(len(prior)), 0.02))

    def _sums(self, excess: float) -> FloatArray:
        """Of log(1 + excess j) over j below each count, and two derivatives in log excess."""
        steps = excess * np.arange(self.capped.max())
        terms = np.array([np.log1p(steps), steps / (1 + steps), steps / (1 + steps) ** 2])
        sums = np.pad(terms.cumsum(axis=1), ((0, 0), (1, 0))).take(self.capped, axis=1)
        if len(self.large):
            theta, beyond = 1 / excess, self.y[self.large] - SUMMED
            low, high = SUMMED + theta, self.y[self.large] + theta
            rise = theta * (special.digamma(high) - special.digamma(low))
            bend = theta**2 * (special.polygamma(1, low) - special.polygamma(1, high))
            logs = special.gammaln(high) - special.gammaln(low) + beyond * np.log(excess)
            sums[:, self.large] += [logs, beyond - rise, rise - bend]
        return sums

    def _rows(self, X: FloatArray, coef: FloatArray) -> tuple[FloatArray, ...]:
        """Each row's log density, and its slope and curvature in each kind of parameter."""
        y, excess, eta = self.y, np.exp(coef[-1]), self.poisson.shifted(X @ coef[:-1])
        mean = np.exp(eta)
        spread, logs = 1 + excess * mean, np.log1p(excess * mean)
        sums, shrunk, residual = self._sums(excess), mean / spread, (y - mean) / spread
        rest = logs / excess - shrunk
        slope = sums[1] + rest - excess * y * shrunk
        bend = rest - sums[2] + excess * shrunk * residual
        return sums[0] + y * eta - (y + 1 / excess) * logs, residual, shrunk, slope, bend

    def derivatives(self, X: FloatArray, coef: FloatArray) -> Derivatives:
        loglik, residual, shrunk, slope, bend = map(self.weighted, self._rows(X, coef))
        own = slope.sum() + SLIGHT
        information = np.pad(gram(X, shrunk), (0, 1))
        # Far from its maximum the likelihood is not concave in theta, so steps are kept short.
        information[-1, -1] = max(bend.sum(), abs(own), SLIGHT)
        return Derivatives(
            loglik.sum() + SLIGHT * coef[-1], np.append(residual @ X, own), information
        )

    def scores(self, X: FloatArray, coef: FloatArray) -> FloatArray:
        _, residual, _, slope, _ = map(self.weighted, self._rows(X, coef))
        return np.column_stack([np.multiply(X, residual[:, None]), slope])

    def row_density(
        self, eta: FloatArray, extra: FloatArray, rng: np.random.Generator
    ) -> RowDensity:
        if not len(extra):
            return self.poisson.row_density(eta, extra, rng)
        return count_density(self.y, self.poisson.exposure, np.exp(min(extra[0], 10)))
