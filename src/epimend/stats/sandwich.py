"""Sandwich variances that hold in small samples, and those of a survey (Binder 1983)."""

from dataclasses import dataclass

import numpy as np

from epimend.core.arrays import FloatArray, IntArray
from epimend.stats.codes import sum_by
from epimend.stats.glm import Glm
from epimend.stats.leverage import ClusterLeverage, LastStep, RowLeverage
from epimend.stats.likelihood import Outcome
from epimend.stats.linalg import gram, quadratic
from epimend.stats.units import Units, by_unit

BLIND_SHARE = 1e-3  # of a coefficient's variance, which may go unseen
FEWEST_SURVEY_DF = 8  # an estimate that rests on so few units has not the design's df


@dataclass(frozen=True)
class Sandwich:
    cov: FloatArray  # (p, p) too small in any direction that nothing supports
    df: FloatArray  # of each contrast; NaN where nothing supports its variance
    influence: FloatArray | None  # (units, p) whose cross-product is ``cov``
    blind: FloatArray | None  # (p, p) those directions' part of ``bread``


def sandwich(
    likelihood: Outcome,
    X: FloatArray,
    coef: FloatArray,
    bread: FloatArray,
    contrasts: FloatArray,
    penalty: FloatArray | None = None,
    units: Units | None = None,
    influence: bool = False,
) -> Sandwich:
    """HC2 for rows, CR2 for clusters, and for a survey's strata the usual linearisation.

    ``contrasts`` combine the coefficients of X into the estimates that will be reported.
    """
    p, extra = X.shape[1], len(coef) - X.shape[1]
    if units is None and likelihood.independent is not None:
        units = Units(likelihood.independent)
    step = _last_step(likelihood, X, coef, penalty)
    views = [
        RowLeverage(each) if units is None else ClusterLeverage(each, units)
        for each in (*_within(step, likelihood.baselines(), p), step)
    ]
    leverage = views[0]
    is_plain = isinstance(likelihood, Glm) and not extra  # its scores are rows times residuals
    is_survey, pulls = units is not None and units.strata is not None, None
    if isinstance(leverage, RowLeverage) and is_plain and not influence:
        cov = bread @ gram(X, step.residuals**2 * leverage.inflation) @ bread
    else:
        scores = np.multiply(X, step.residuals[:, None]) if is_plain else likelihood.scores(X, coef)
        pulls = by_unit(units, scores) @ bread
        if not is_survey:
            pulls[:, :p] += leverage.hidden_pulls()[:, :p]
        cov = gram(pulls)
    contrasts = np.pad(contrasts, ((0, 0), (0, step.X.shape[1] - p)))
    df, blind = leverage.df(contrasts), np.zeros_like(leverage.bread)
    if units is not None:
        df = np.minimum(np.where(is_survey & (df >= FEWEST_SURVEY_DF), np.inf, df), units.df)
    for view in views:  # a category of one row is fitted exactly only before centring in strata
        own = view.blind()
        df[quadratic(contrasts, own) > BLIND_SHARE * quadratic(contrasts, view.bread)] = np.nan
        blind += own
    if not blind.any():
        return Sandwich(cov, df, pulls, None)
    return Sandwich(cov, df, pulls, np.pad(blind[:p, :p], (0, extra)))


def _last_step(
    likelihood: Outcome, X: FloatArray, coef: FloatArray, penalty: FloatArray | None
) -> LastStep:
    p, (residuals, curvatures) = X.shape[1], likelihood.row_slopes(X, coef)
    # Thresholds or a baseline hazard use up what an intercept would.
    if not isinstance(likelihood, Glm) and not ((X := np.asarray(X))[:, 0] == 1).all():
        X = np.vstack([X.T, np.ones(len(X))]).T
    prior = 0.0 if penalty is None else np.pad(penalty[:p, :p], (0, X.shape[1] - p))
    weights = 1.0 if likelihood.weights is None else likelihood.weights
    return LastStep(X, residuals, curvatures, weights, prior)


def _within(step: LastStep, strata: IntArray | None, p: int) -> list[LastStep]:
    """The step with its first ``p`` columns centred in each stratum, if there are any."""
    if strata is None:
        return []
    sizes = np.maximum(np.bincount(strata, step.curvatures), 1e-300)
    means = sum_by(strata, step.X * step.curvatures[:, None]) / sizes[:, None]
    means[:, p:] = 0
    return [step._replace(X=step.X - means[strata])]
