"""What follows a Cox fit: cumulative hazards for new people, and tests of proportionality."""

from dataclasses import dataclass

import numpy as np

from epimend.core.arrays import FloatArray, IntArray
from epimend.stats.codes import sum_by
from epimend.stats.cox import Cox
from epimend.stats.linalg import cholesky, inverse
from epimend.stats.regression import Regression
from epimend.stats.risk_sets import SAME_TIME


@dataclass(frozen=True)
class NewPeople:
    X: FloatArray  # (n, p)
    offset: FloatArray  # (n,)
    strata: IntArray  # (n,)


def cumulative_hazards(
    cox: Cox,
    X: FloatArray,
    fit: Regression,
    new: NewPeople,
    times: FloatArray,
    penalty: FloatArray | None = None,
    clusters: IntArray | None = None,
    robust: bool = False,
) -> tuple[FloatArray, FloatArray]:
    """Estimates and variances, (people, times), allowing for error in the baseline and in the
    coefficients: by Tsiatis (1981), or if ``robust`` by the infinitesimal jackknife.
    """
    sets, at = cox.sets, cox.hazards(X, cox.shifted(X @ fit.coef))
    pulls = None
    if robust:
        information = cox.derivatives(X, fit.coef).information + (0 if penalty is None else penalty)
        pulls = sum_by(clusters, cox.scores(X, fit.coef)) @ inverse(cholesky(information))
    steps = np.column_stack([np.ones(len(at.totals)), 1 / at.totals, at.means])
    steps *= at.increments[:, None]
    hazard, variance = np.zeros((2, len(new.X), len(times)))
    for stratum in np.unique(new.strata):
        people = new.strata == stratum
        begin, end = np.searchsorted(sets.strata, [stratum, stratum + 1])
        counts = np.searchsorted(sets.times[begin:end], times + SAME_TIME * np.abs(times), "right")
        sums = np.cumsum(np.pad(steps[begin:end], ((1, 0), (0, 0))), axis=0)[counts]
        for k, (baseline, spread, *drift) in enumerate(sums):
            gradient = baseline * new.X[people] - np.array(drift)
            if pulls is not None:
                counted = np.zeros(len(at.totals))
                counted[begin : begin + counts[k]] = 1
                own = sum_by(clusters, cox.baseline_influence(at, counted)[:, None])[:, 0]
                spread = own @ own + 2 * gradient @ (own @ pulls)
            hazard[people, k] = baseline
            variance[people, k] = spread + ((gradient @ fit.cov) * gradient).sum(axis=1)
    risk = np.exp(new.X @ fit.coef + new.offset - at.peak)[:, None]
    return hazard * risk, variance * risk**2


@dataclass(frozen=True)
class Trend:
    """For adding x * g(time) to the model for every x, with the fitted effects projected out."""

    score: FloatArray  # (p,)
    information: FloatArray  # (p, p)
    variance: FloatArray  # (p, p) of the score

    def estimate(self, contrasts: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The one-step estimate of some trends, and its covariance.

        Their Wald test is the score test, and unlike a test statistic they can be pooled.
        """
        bread = inverse(cholesky(contrasts @ self.information @ contrasts.T)) @ contrasts
        return bread @ self.score, bread @ self.variance @ bread.T


def time_trend(
    cox: Cox,
    X: FloatArray,
    coef: FloatArray,
    g: FloatArray,
    penalty: FloatArray | None = None,
    robust: bool = False,
    clusters: IntArray | None = None,
) -> Trend:
    """Grambsch and Therneau's (1994) score test, without approximation. ``g`` is by event."""
    at, g = cox.hazards(X, cox.shifted(X @ coef)), g - g.mean()

    def information(weight: FloatArray) -> FloatArray:
        expected = cox.weighted(at.risk * cox.lived_through(at.increments * weight))
        return (X.T * expected) @ X - (at.means.T * (cox.deaths * weight)) @ at.means

    plain, cross = information(np.ones_like(g)), information(g)
    projection = inverse(cholesky(plain + (0 if penalty is None else penalty))) @ cross
    efficient = information(g * g) - cross @ projection
    score = (cox.observed[cox.sets.rows] * g) @ X[cox.sets.rows] - (cox.deaths * g) @ at.means
    if not robust:
        return Trend(score, efficient, efficient)
    shares = sum_by(clusters, cox.scores(X, coef, g) - cox.scores(X, coef) @ projection)
    return Trend(score, efficient, shares.T @ shares)
