"""Fitting an outcome model: estimability, separation and Firth's penalty."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from epimend.core.arrays import BoolArray, FloatArray
from epimend.stats.glm import Gaussian
from epimend.stats.likelihood import Outcome
from epimend.stats.linalg import DEPENDENT, cholesky, dependence, gram, inverse
from epimend.stats.newton import Derivatives, Maximum, maximise
from epimend.stats.sandwich import sandwich
from epimend.stats.units import Units

# At a true maximum the last step moves no linear predictor; under separation, by about one.
STILL_MOVING = 0.01


@dataclass(frozen=True)
class Regression:
    """Parameters of dependent columns are zero, and ``relations`` says how they depend."""

    coef: FloatArray  # (p,)
    cov: FloatArray  # (p, p)
    relations: FloatArray  # (p, dependent columns)
    diverged: BoolArray  # (p,) parameters whose estimate is infinite
    converged: bool
    loglik: float
    residual_df: float  # rows, or events, less parameters
    dispersion: float  # the residual variance of a linear model, else 1
    influence: FloatArray | None  # (units, p) each row's or cluster's pull on the estimate
    df: FloatArray | None = None  # of a sandwich, for each contrast; NaN where it has no support
    blind: FloatArray | None = None  # (p, p) the model's variance where a sandwich sees none
    units: Units | None = None


def regress(
    likelihood: Outcome,
    X: FloatArray,
    *,
    start: FloatArray | None = None,
    penalty: FloatArray | None = None,
    firth: bool = False,
    robust: bool = False,
    influence: bool = False,
    units: Units | None = None,
    contrasts: FloatArray | None = None,
) -> Regression:
    """Fit by maximum likelihood. Columns of ``X`` should be centred and of size about one.

    ``contrasts`` of its coefficients are the estimates to report, by default themselves.
    """
    contrasts = np.eye(X.shape[1]) if contrasts is None else contrasts
    fitter = partial(_fit, likelihood, firth=firth)
    best = fitter(X, start, penalty)
    size = len(best.coef)
    kept, relations = np.ones(size, dtype=bool), np.empty((size, 0))
    pivots = best.root.diagonal() ** 2
    if not (best.converged and pivots.min() > 1e-7 * max(pivots.max(), 1)):
        kept, relations = _estimable(likelihood, X, penalty)
        if not kept.any():
            nothing = np.zeros(size)
            return Regression(nothing, np.diag(nothing), relations, kept, True, 0, 0, 1, None)
        if not kept.all():
            X, contrasts = (np.asarray(x)[:, kept[: X.shape[1]]] for x in (X, contrasts))
            penalty = None if penalty is None else penalty[np.ix_(kept, kept)]
            best = fitter(X, None, penalty)
    cov = inverse(best.root)
    shrunk = np.zeros_like(cov) if penalty is None else cov @ penalty
    residual_df = _informative(likelihood) - len(cov) + float(np.trace(shrunk))
    dispersion = 1.0
    if isinstance(likelihood, Gaussian):
        dispersion = -2 * best.loglik / residual_df if residual_df > 0 else np.nan
    pulls = df = blind = None
    if robust:
        found = sandwich(likelihood, X, best.coef, cov, contrasts, penalty, units, influence)
        pulls, df = found.influence, found.df
        blind = None if found.blind is None else dispersion * found.blind
        # A penalty's share of the variance allows for the bias that it brings (Wahba 1983).
        cov = found.cov + dispersion * shrunk @ cov
    elif not likelihood.is_likelihood:  # its own variance is a plain sandwich
        pulls = likelihood.scores(X, best.coef) @ cov
        cov = gram(pulls) + shrunk @ cov
    else:
        pulls = likelihood.scores(X, best.coef) @ cov if influence else None
        cov = dispersion * cov
    coef, diverged = best.coef, _diverged(best, X)
    if not kept.all():
        place = np.eye(size)[kept]
        coef, cov, diverged = coef @ place, place.T @ cov @ place, diverged @ place > 0
        pulls = None if pulls is None else pulls @ place
        blind = None if blind is None else place.T @ blind @ place
    return Regression(
        coef, cov, relations, diverged, best.converged, best.loglik, residual_df, dispersion, pulls,
        df, blind, units,
    )  # fmt: skip


def _fit(
    likelihood: Outcome,
    X: FloatArray,
    start: FloatArray | None,
    penalty: FloatArray | None,
    firth: bool,
) -> Maximum:
    if not firth or isinstance(likelihood, Gaussian):
        return likelihood.maximise(X, start, penalty)
    return maximise(partial(_firth, likelihood, X), likelihood.initial(X), penalty, 1e-9)


def _firth(likelihood: Outcome, X: FloatArray, coef: FloatArray) -> Derivatives:
    """Add Jeffreys' prior (Firth 1993)."""
    at = likelihood.derivatives(X, coef)
    root = cholesky(at.information)
    slopes = likelihood.information_slopes(X, coef, inverse(root))
    loglik = at.loglik + np.log(root.diagonal()).sum()
    return Derivatives(loglik, at.score + slopes / 2, at.information)


def _estimable(
    likelihood: Outcome, X: FloatArray, penalty: FloatArray | None
) -> tuple[BoolArray, FloatArray]:
    information = likelihood.derivatives(X, likelihood.initial(X)).information
    if penalty is not None:
        information = information + penalty
    # Cox's information subtracts risk-set means, so rounding is relative to the raw squares.
    size = information.diagonal().copy()
    raw = gram(X, likelihood.weights).diagonal() * likelihood.effective_size / len(X)
    size[: len(raw)] = np.maximum(size[: len(raw)], raw)
    found = dependence(information, DEPENDENT, size + DEPENDENT)
    return found.kept, found.relations


def _informative(likelihood: Outcome) -> float:
    y = getattr(likelihood, "y", None)
    if y is None:
        return likelihood.effective_size
    return len(y) if likelihood.weights is None else int(np.count_nonzero(likelihood.weights))


def _diverged(best: Maximum, X: FloatArray) -> BoolArray:
    diverged = np.zeros(len(best.coef), dtype=bool)
    p = X.shape[1]
    if best.converged and np.abs(best.step).max() < 1e-5:
        return diverged
    if not np.abs(X @ best.step[:p]).max() < STILL_MOVING:
        reach = np.maximum(np.ptp(X, axis=0), np.abs(X).min(axis=0))
        moving = ~(np.abs(best.step[:p]) * reach < STILL_MOVING)
        # Once the rows that informed a coefficient are all fitted exactly, it has no estimate.
        uninformed = inverse(best.root).diagonal()[:p] * reach**2 > 1e6
        diverged[:p] = moving | uninformed
    return diverged
