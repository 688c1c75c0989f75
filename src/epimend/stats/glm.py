"""Linear, logistic and Poisson regression."""

from abc import abstractmethod

import numpy as np

from epimend.core.arrays import FloatArray, Rows
from epimend.stats.likelihood import Outcome, RowDensity
from epimend.stats.linalg import cholesky, gram, quadratic, solve
from epimend.stats.newton import TOLERANCE, Derivatives, Maximum


def softplus(eta: FloatArray) -> FloatArray:
    """log(1 + exp(eta)), several times faster than ``np.logaddexp``."""
    return np.maximum(eta, 0) + np.log(1 + np.exp(-np.abs(eta)))


def poisson_density(count: FloatArray, exposure: FloatArray) -> RowDensity:
    """Also the density of a survival time, with the baseline hazard as exposure."""

    def density(eta: FloatArray, rows: Rows) -> FloatArray:
        return count[rows] * eta - exposure[rows] * np.exp(eta)

    return density


def count_density(y: FloatArray, exposure: FloatArray, excess: float) -> RowDensity:
    """Negative binomial, with the variance mean + excess mean²."""
    if not excess:
        return poisson_density(y, exposure)
    return lambda eta, rows: (
        y[rows] * eta - (y[rows] + 1 / excess) * np.log1p(excess * exposure[rows] * np.exp(eta))
    )


class Glm(Outcome):
    """A generalised linear model with its canonical link."""

    def __init__(
        self, y: FloatArray, weights: FloatArray | None = None, offset: FloatArray | None = None
    ) -> None:
        self.y, self.weights, self.offset = y, weights, offset
        self.total = float(len(y) if weights is None else weights.sum())
        self.effective_size = self.total

    @staticmethod
    @abstractmethod
    def moments(eta: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The cumulant function and its two derivatives, the mean and the variance."""

    @staticmethod
    @abstractmethod
    def skew(mean: FloatArray, variance: FloatArray) -> FloatArray:
        """The third derivative."""

    def shifted(self, eta: FloatArray) -> FloatArray:
        return eta if self.offset is None else eta + self.offset

    def derivatives(self, X: FloatArray, coef: FloatArray) -> Derivatives:
        eta = self.shifted(X @ coef)
        cumulant, mean, variance = self.moments(eta)
        loglik = self.weighted(self.y * eta - cumulant).sum()
        score = self.weighted(self.y - mean) @ X
        return Derivatives(loglik, score, gram(X, self.weighted(variance)))

    def scores(self, X: FloatArray, coef: FloatArray) -> FloatArray:
        return np.multiply(X, self._residuals(X, coef)[:, None])

    def score_squares(self, X: FloatArray, coef: FloatArray) -> FloatArray:
        return gram(X, self._residuals(X, coef) ** 2)

    def information_slopes(self, X: FloatArray, coef: FloatArray, cov: FloatArray) -> FloatArray:
        _, mean, variance = self.moments(self.shifted(X @ coef))
        return (self.weighted(self.skew(mean, variance)) * quadratic(X, cov)) @ X

    def total_score(self, X: FloatArray, coef: FloatArray, multipliers: FloatArray) -> FloatArray:
        return (multipliers * self._residuals(X, coef)) @ X

    def _residuals(self, X: FloatArray, coef: FloatArray) -> FloatArray:
        return self.weighted(self.y - self.moments(self.shifted(X @ coef))[1])


class Gaussian(Glm):
    """Least squares. Derivatives are those at unit residual variance."""

    @staticmethod
    def moments(eta: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        return eta * eta / 2, eta, np.ones_like(eta)

    @staticmethod
    def skew(mean: FloatArray, variance: FloatArray) -> FloatArray:
        return np.zeros_like(mean)

    @property
    def response(self) -> FloatArray:
        return self.y if self.offset is None else self.y - self.offset

    def maximise(
        self,
        X: FloatArray,
        start: FloatArray | None = None,
        penalty: FloatArray | None = None,
        tolerance: float = TOLERANCE,
    ) -> Maximum:
        """Solve the normal equations; ``loglik`` is minus half the residual sum of squares."""
        cross = gram(X, self.weights)
        root = cholesky(cross if penalty is None else cross + penalty)
        coef = solve(root, self.weighted(self.response) @ X)
        residual = self.response - X @ coef
        return Maximum(coef, root, -float(self.weighted(residual) @ residual) / 2, 0 * coef, True)

    def row_density(
        self, eta: FloatArray, extra: FloatArray, rng: np.random.Generator
    ) -> RowDensity:
        response, scale = self.response, -0.5 / extra[0]
        return lambda eta, rows: scale * (response[rows] - eta) ** 2


class Binomial(Glm):
    def __init__(
        self, y: FloatArray, weights: FloatArray | None = None, offset: FloatArray | None = None
    ) -> None:
        super().__init__(y, weights, offset)
        cases = float(self.weighted(y).sum())
        self.effective_size = min(cases, self.total - cases)

    @staticmethod
    def moments(eta: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        small = np.exp(-np.abs(eta))
        larger = 1 / (1 + small)  # the larger of the two probabilities
        mean = 0.5 + np.copysign(larger - 0.5, eta)
        return np.maximum(eta, 0) - np.log(larger), mean, small * larger * larger

    @staticmethod
    def skew(mean: FloatArray, variance: FloatArray) -> FloatArray:
        return variance * (1 - 2 * mean)

    def initial(self, X: FloatArray) -> FloatArray:
        share = (self.weighted(self.y).sum() + 0.5) / (self.total + 1)
        return _constant_start(X, np.log(share / (1 - share)) - np.mean(self.shifted(0 * self.y)))

    def row_density(
        self, eta: FloatArray, extra: FloatArray, rng: np.random.Generator
    ) -> RowDensity:
        sign = 1 - 2 * self.y
        offset = self.shifted(np.zeros_like(eta))
        return lambda eta, rows: -softplus(sign[rows] * (eta + offset[rows]))


class Poisson(Glm):
    def __init__(
        self, y: FloatArray, weights: FloatArray | None = None, offset: FloatArray | None = None
    ) -> None:
        super().__init__(y, weights, offset)
        self.effective_size = float(self.weighted(np.minimum(y, 1)).sum())

    @staticmethod
    def moments(eta: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        mean = np.exp(eta)
        return mean, mean, mean

    @staticmethod
    def skew(mean: FloatArray, variance: FloatArray) -> FloatArray:
        return mean

    @property
    def exposure(self) -> FloatArray:
        return np.exp(self.shifted(np.zeros_like(self.y)))

    def initial(self, X: FloatArray) -> FloatArray:
        rate = (self.weighted(self.y).sum() + 0.5) / self.weighted(self.exposure).sum()
        return _constant_start(X, np.log(rate))

    def row_density(
        self, eta: FloatArray, extra: FloatArray, rng: np.random.Generator
    ) -> RowDensity:
        """Negative binomial, where the counts vary more than Poisson's do."""
        return count_density(self.y, self.exposure, self.overdispersion(eta))

    def overdispersion(self, eta: FloatArray) -> float:
        """By moments, the a in variance = mean + a mean²; zero if there is none."""
        mean = np.exp(self.shifted(eta))
        # Dividing by the mean keeps the largest counts from deciding alone.
        beyond = self.weighted(((self.y - mean) ** 2 - self.y) / (1 + mean)).sum()
        excess = float(beyond / self.weighted(mean**2 / (1 + mean)).sum())
        return excess if excess > 1e-6 else 0.0


def _constant_start(X: FloatArray, eta: float) -> FloatArray:
    """Coefficients that give every row about the same linear predictor."""
    first = np.eye(1, X.shape[1])[0]
    if (X @ first == 1).all():
        return eta * first
    return Gaussian(np.full(len(X), eta)).maximise(X).coef
