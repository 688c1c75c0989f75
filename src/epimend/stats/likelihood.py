"""What a regression model must offer to be fitted, sampled from and imputed under."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from epimend.core.arrays import FloatArray, Rows
from epimend.stats.linalg import gram
from epimend.stats.newton import TOLERANCE, Derivatives, Maximum, maximise

# Log density of the outcome of the given rows, up to a constant, at their linear predictors.
RowDensity = Callable[[FloatArray, Rows], FloatArray]


class Rowwise(NamedTuple):
    """Each row's log density, its slope in the linear predictor, and minus its second one."""

    loglik: FloatArray
    score: FloatArray
    curvature: FloatArray


def rowwise(density: RowDensity, eta: FloatArray) -> Rowwise:
    step = 0.01
    low, at, high = (density(eta + x, slice(None)) for x in (-step, 0, step))
    return Rowwise(at, (high - low) / (2 * step), np.maximum(2 * at - low - high, 0) / step**2)


class Likelihood(ABC):
    """An outcome, prepared once, to be regressed on any number of design matrices.

    Parameters are the coefficients of X, followed by any that the model adds.
    """

    weights: FloatArray | None  # (n,) zero allowed
    effective_size: float  # rows, events or cases: whichever limits the information

    @abstractmethod
    def derivatives(self, X: FloatArray, coef: FloatArray) -> Derivatives: ...

    @abstractmethod
    def total_score(self, X: FloatArray, coef: FloatArray, multipliers: FloatArray) -> FloatArray:
        """The score, with each row's share of it multiplied."""

    def initial(self, X: FloatArray) -> FloatArray:
        return np.zeros(X.shape[1])

    def penalty(self, prior: FloatArray) -> FloatArray:
        """The prior precision of all parameters, given that of the coefficients of X."""
        return prior

    def maximise(
        self,
        X: FloatArray,
        start: FloatArray | None = None,
        penalty: FloatArray | None = None,
        tolerance: float = TOLERANCE,
    ) -> Maximum:
        derivatives = partial(self.derivatives, X)
        if start is not None:
            warm = maximise(derivatives, start, penalty, tolerance)
            if warm.converged:
                return warm
        return maximise(derivatives, self.initial(X), penalty, tolerance)

    def weighted(self, values: FloatArray) -> FloatArray:
        return values if self.weights is None else values * self.weights


class Outcome(Likelihood):
    """A likelihood with one linear predictor: the model of an analysis."""

    @abstractmethod
    def scores(self, X: FloatArray, coef: FloatArray) -> FloatArray:
        """Each row's weighted share of the score, (n, parameters)."""

    def total_score(self, X: FloatArray, coef: FloatArray, multipliers: FloatArray) -> FloatArray:
        return multipliers @ self.scores(X, coef)

    def score_squares(self, X: FloatArray, coef: FloatArray) -> FloatArray:
        """The sum of each row's score times itself: the middle of a sandwich."""
        return gram(self.scores(X, coef))

    def information_slopes(self, X: FloatArray, coef: FloatArray, cov: FloatArray) -> FloatArray:
        """The gradient of the log determinant of the information, whose inverse is ``cov``."""
        h = 1e-4

        def at(point: FloatArray) -> float:
            return float(np.vdot(cov, self.derivatives(X, point).information))

        return np.array([at(coef + x) - at(coef - x) for x in h * np.eye(len(coef))]) / (2 * h)

    @abstractmethod
    def row_density(
        self, eta: FloatArray, extra: FloatArray, rng: np.random.Generator
    ) -> RowDensity:
        """At ``eta = X @ coef`` and the parameters it adds, with any baseline hazard drawn.

        Where ``extra`` is empty, it sets those parameters itself, given ``eta``.
        """
