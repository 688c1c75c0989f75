"""The risk of the first of several causes, from a model of each one's hazard.

Variances are by the delta method (Benichou and Gail 1990). Fits that carry their ``influence``
give the infinitesimal jackknife instead, in which the causes' estimates are correlated.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit, exprel

from epimend.core.arrays import FloatArray, IntArray
from epimend.stats.codes import sum_by
from epimend.stats.linalg import gram, quadratic
from epimend.stats.regression import Regression
from epimend.stats.risk_sets import SAME_TIME, time_ranks

if TYPE_CHECKING:
    from epimend.stats.cox import Cox
    from epimend.stats.cox_inference import NewPeople

CELLS = 200_000  # of people by times, worked on at once
# The trapezoid rule in the logit of the first cause's share of its hazard converges exponentially.
_LOGITS = np.arange(-40, 20, 0.2)
_SHARES = expit(_LOGITS)
_WIDTHS = 0.2 * _SHARES * expit(-_LOGITS)


def joint_covariance(fits: Sequence[Regression]) -> FloatArray:
    """Of the parameters of all the causes, in turn."""
    pulls = [fit.influence for fit in fits if fit.influence is not None]
    p = len(fits[0].coef)
    cov = gram(np.hstack(pulls)) if pulls else np.zeros((p * len(fits),) * 2)
    for k, fit in enumerate(fits):
        cov[k * p : (k + 1) * p, k * p : (k + 1) * p] = fit.cov
    return cov


def weibull_risks(
    fits: Sequence[Regression], X: FloatArray, offset: FloatArray | None
) -> tuple[FloatArray, FloatArray]:
    """For each row of ``X``, whose last column is log time. The offset is the first cause's."""
    coefs, cov = np.array([fit.coef for fit in fits]), joint_covariance(fits)
    earlier = np.log(_SHARES) / coefs[0, -1]  # log time at each node, less that at the end
    log_hazards = X @ coefs.T
    log_hazards[:, 0] += 0 if offset is None else offset
    risk, variance = np.empty((2, len(X)))
    for rows in _chunks(np.arange(len(X)), len(_SHARES)):
        ends = log_hazards[rows].T[:, :, None]
        hazards = np.exp(np.minimum(ends + coefs[:, -1, None, None] * earlier, 600))
        density = np.exp(ends[0] - hazards.sum(axis=0)) * _WIDTHS
        risk[rows] = density.sum(axis=1)
        slopes = -hazards * density
        slopes[0] += density
        gradient = slopes.sum(axis=2)[:, :, None] * X[rows]
        gradient[:, :, -1] += slopes @ earlier
        gradient[0, :, -1] += risk[rows] / coefs[0, -1]
        variance[rows] = quadratic(np.hstack(list(gradient)), cov)
    return risk, variance


class _Cause:
    """One Cox model, with its events placed among the times of all causes' events."""

    def __init__(self, cox: "Cox", fit: Regression, X: FloatArray, moments: IntArray) -> None:
        self.cox, self.fit, self.moments = cox, fit, moments
        self.at = cox.hazards(X, cox.shifted(X @ fit.coef))

    def events(self, stratum: int, until: float) -> slice:
        sets = self.cox.sets
        begin, end = np.searchsorted(sets.strata, [stratum, stratum + 1])
        limit = until + SAME_TIME * abs(until)
        return slice(begin, begin + np.searchsorted(sets.times[begin:end], limit, "right"))

    def pulls(self, events: slice, slopes: FloatArray, clusters: IntArray | None) -> FloatArray:
        """(units, people): through the baseline, given the slopes of risks in its jumps."""
        g = np.zeros((len(slopes), len(self.moments)))
        g[:, events] = slopes
        each = [self.cox.baseline_influence(self.at, own) for own in g]
        return sum_by(clusters, np.array(each).T)


def cox_risks(
    models: Sequence[tuple["Cox", Regression]],
    X: FloatArray,
    new: "NewPeople",
    times: FloatArray,
    clusters: IntArray | None = None,
) -> tuple[FloatArray, FloatArray]:
    """Estimates and variances, (people, times). The offset is the first cause's."""
    event_times = [cox.sets.times for cox, _ in models]
    bounds = np.cumsum(list(map(len, event_times)))[:-1]
    moments = np.split(time_ranks(np.concatenate(event_times)), bounds)
    causes = [_Cause(*model, X, own) for model, own in zip(models, moments, strict=True)]
    log_risks = np.array([new.X @ cause.fit.coef - cause.at.peak for cause in causes])
    log_risks[0] += new.offset
    ratios, cov = np.exp(log_risks), joint_covariance([fit for _, fit in models])
    width = len(X) if models[0][1].influence is not None else sum(map(len, moments))
    risk, variance = np.zeros((2, len(new.X), len(times)))
    for stratum in np.unique(new.strata):
        for k, time in enumerate(times):
            events = [cause.events(stratum, time) for cause in causes]
            for rows in _chunks(np.flatnonzero(new.strata == stratum), width):
                risk[rows, k], slopes = _risk(causes, events, ratios[:, rows])
                variance[rows, k] = _variance(causes, events, slopes, new.X[rows], cov, clusters)
    return risk, variance


def _risk(
    causes: list[_Cause], events: list[slice], ratios: FloatArray
) -> tuple[FloatArray, list[FloatArray]]:
    """Each person's risk, and for each cause its slopes in the jumps of that baseline.

    Of those free of any event, 1 - exp(-jump) leave at each time, and the causes share them as
    they share the jump. Unlike a product limit, this cannot pass one, and with a single cause it
    is the usual 1 - exp(-cumulative hazard).
    """
    own = [cause.moments[part] for cause, part in zip(causes, events, strict=True)]
    steps, place = np.unique(np.concatenate(own), return_inverse=True)
    places = np.split(place, np.cumsum(list(map(len, own)))[:-1])
    jumps = np.array(
        [
            np.bincount(at, cause.at.increments[part], len(steps))
            for cause, part, at in zip(causes, events, places, strict=True)
        ]
    )
    first, total = np.outer(ratios[0], jumps[0]), ratios.T @ jumps
    free, share = np.exp(total - np.cumsum(total, axis=1)), exprel(-total)
    gains = free * share * first
    risk = gains.sum(axis=1)
    share_slope = np.where(total < 1e-6, -0.5, (np.exp(-total) - share) / np.maximum(total, 1e-6))
    by_any = free * first * share_slope - (risk[:, None] - np.cumsum(gains, axis=1))
    by_cause = [by_any + free * share, *[by_any] * (len(causes) - 1)]
    return risk, [x[:, at] * r[:, None] for x, at, r in zip(by_cause, places, ratios, strict=True)]


def _variance(
    causes: list[_Cause],
    events: list[slice],
    slopes: list[FloatArray],
    X: FloatArray,
    cov: FloatArray,
    clusters: IntArray | None,
) -> FloatArray:
    parts, gradients = list(zip(causes, events, slopes, strict=True)), []
    for cause, part, slope in parts:
        moved = slope * cause.at.increments[part]
        gradients.append(moved.sum(axis=1)[:, None] * X - moved @ cause.at.means[part])
    variance = quadratic(np.hstack(gradients), cov)
    if causes[0].fit.influence is None:
        return variance + sum(x**2 @ (c.at.increments / c.at.totals)[part] for c, part, x in parts)
    own = sum(cause.pulls(part, slope, clusters) for cause, part, slope in parts)
    fitted = sum(c.fit.influence @ x.T for c, x in zip(causes, gradients, strict=True))
    return variance + np.sum(own * (own + 2 * fitted), axis=0)


def _chunks(rows: IntArray, width: int) -> list[IntArray]:
    return np.array_split(rows, min(len(rows), 1 + len(rows) * width // CELLS))
