"""Multivariate meta-analysis, with unreported outcomes left out exactly."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from epimend.core.arrays import BoolArray, FloatArray
from epimend.core.errors import ConvergenceError, DataError, require_choice
from epimend.stats.covariance_search import Blocks, Chart, Maximum, maximise
from epimend.stats.normal_likelihood import NormalModel, NormalPoint

METHODS = ("fixed", "moments", "ml", "reml")
STRUCTURES = ("unstructured", "diagonal")
TOLERANCE = 1e-12


@dataclass(frozen=True)
class MultivariateFit:
    coef: FloatArray  # (p,)
    cov: FloatArray  # (p, p)
    between: FloatArray  # (p, p) positive semi-definite
    estimable: BoolArray  # (p,) false where one study alone reports it: its variance is held at 0
    singular: bool  # a between-study variance is zero, or outcomes are perfectly correlated
    weights: FloatArray  # (K, p) each study's share of each coefficient's variance
    loglik: float  # restricted under REML
    q: float  # Cochran's
    q_df: int


def fit_multivariate_meta(
    estimates: FloatArray,
    covariances: FloatArray,
    method: str = "reml",
    structure: str = "unstructured",
    start: FloatArray | None = None,
) -> MultivariateFit:
    """Pool K studies' estimates of p outcomes.

    Parameters
    ----------
    estimates : (K, p) array
        NaN where a study does not report an outcome.
    covariances : (K, p, p) array
        Positive definite among each study's reported outcomes; other entries are ignored.
    method : "fixed", "moments", "ml" or "reml"
        ``"moments"`` is the non-iterative estimator of Jackson, White and Riley (2013). Its
        negative eigenvalues are truncated relative to the studies' average precision rather
        than on the raw scale, so that the answer does not depend on units.
    start : (p, p) array, optional
        An earlier ``between``, to climb from instead of the several usual starts.
    """
    require_choice("method", method, METHODS)
    require_choice("structure", structure, STRUCTURES)
    reported = ~np.isnan(estimates)
    model, origin, unit = _standardised(estimates, covariances, reported, method == "reml")
    p, units = len(unit), np.outer(unit, unit)
    common = model.at(np.zeros((p, p)))
    if common is None:
        raise _invalid_covariance()

    estimable = reported.sum(axis=0) > 1
    varying = np.flatnonzero(estimable).tolist()
    blocks = Blocks.of(p, [varying] if structure == "unstructured" else [[k] for k in varying])
    point: NormalPoint | None
    if method == "fixed" or not varying:
        point, between, singular = common, common.between, False
    elif method == "moments":
        chart = _moments(common, reported, blocks)
        between, singular = chart.covariance(), not chart.sd[varying].all()
        point = model.at(between)
    else:
        starts = _starts(common, reported, blocks) if start is None else [start / units]
        best = _highest(model, blocks, starts)
        point, between, singular = best.point, best.between, best.singular
    if point is None:
        raise _invalid_covariance()

    cov = point.cov_root @ point.cov_root.T
    influence = point.design @ cov
    return MultivariateFit(
        coef=origin + unit * point.coef,
        cov=cov * units,
        between=between * units,
        estimable=estimable,
        singular=singular,
        weights=(influence**2).sum(axis=1) / cov.diagonal(),
        loglik=point.loglik - float((reported.sum(axis=0) - model.reml) @ np.log(unit)),
        q=float(np.vdot(common.residuals, common.residuals)),
        q_df=model.n - p,
    )


def _standardised(
    estimates: FloatArray, covariances: FloatArray, reported: BoolArray, reml: bool
) -> tuple[NormalModel, FloatArray, FloatArray]:
    """The model with each outcome measured from its most precise study, in that study's SEs."""
    p = reported.shape[1]
    if not reported.any(axis=0).all():
        raise DataError(
            f"No study reports outcome number {reported.any(axis=0).argmin() + 1}. Leave it out."
        )
    both = reported[:, :, None] & reported[:, None, :]
    variances = np.where(reported, covariances.diagonal(axis1=1, axis2=2), np.inf)
    finite = np.isfinite(covariances[both]).all() and not np.isinf(estimates).any()
    if not (finite and (variances > 0).all()):
        raise _invalid_covariance()
    origin, unit = estimates[variances.argmin(axis=0), np.arange(p)], np.sqrt(variances.min(axis=0))
    # An unreported outcome becomes an independent zero that neither β nor Ψ touches.
    identity = np.eye(p)
    within = np.where(both, covariances / np.outer(unit, unit), identity)
    selection = both * identity
    y = np.where(reported, (estimates - origin) / unit, 0.0)
    columns = np.concatenate([selection, y[:, :, None]], axis=2)
    n, nothing = int(reported.sum()), np.zeros((p + 1, p + 1))
    return NormalModel(within, selection, columns, nothing, n, reml, False), origin, unit


def _moments(common: NormalPoint, reported: BoolArray, blocks: Blocks) -> Chart:
    """Equate sum(W e e' R) with its expectation, which is linear in Ψ.

    W are the within-study precisions, e the fixed-effect residuals, R selects reported outcomes.
    """
    w, r = common.loadings.mT @ common.loadings, common.model.loadings
    v = common.cov_root @ common.cov_root.T
    residuals = common.model.columns @ np.append(-common.coef, 1.0)
    wv = w @ v
    excess = ((w @ residuals[:, :, None]) * residuals[:, None, :] - r + wv @ r).sum(axis=0)
    if reported.all():
        between = np.linalg.solve((w - wv @ w).sum(axis=0), excess)
    else:
        vr = v @ r
        rate = _sandwich(w - wv @ w, r) - _sandwich(w, wv @ r) + _sandwich(wv, vr) @ _sandwich(w, w)
        known = np.flatnonzero(reported.T @ reported.astype(float) > 1)
        between = np.zeros_like(v)
        between.flat[known] = np.linalg.solve(rate[known[:, None], known], excess.flat[known])
    return Chart.of((between + between.T) / 2, common.information(), blocks)


def _sandwich(left: FloatArray, right: FloatArray) -> FloatArray:
    """The matrix that takes a flattened Ψ to the flattened sum over studies of left Ψ right."""
    k, p, _ = left.shape
    products = left.reshape(k, -1).T @ right.reshape(k, -1)
    return products.reshape(p, p, p, p).transpose(0, 3, 1, 2).reshape(p * p, p * p)


def _starts(common: NormalPoint, reported: BoolArray, blocks: Blocks) -> list[FloatArray]:
    """The moment estimate, next to no heterogeneity, and the raw scatter taken two ways."""
    moments = _moments(common, reported, blocks)
    sampling = moments.axes @ moments.axes.T
    y = common.model.columns[:, :, -1]
    deviations = (y - y.sum(axis=0) / reported.sum(axis=0)) * reported
    deviations /= np.sqrt(reported.sum(axis=0))
    scatter = Chart.of(deviations.T @ deviations, common.information(), blocks).covariance()
    return [
        moments.covariance() + 0.1 * sampling,
        0.01 * sampling,
        scatter + 0.1 * sampling,
        np.diag(scatter.diagonal()) + 0.1 * sampling,
    ]


def _highest(model: NormalModel, blocks: Blocks, starts: list[FloatArray]) -> Maximum[NormalPoint]:
    points = [point for point in map(model.at, starts) if point is not None]
    if not points:
        raise _invalid_covariance()
    maxima = []
    for point in points:
        with suppress(ConvergenceError):
            maxima.append(maximise(point, blocks, TOLERANCE))
    if not maxima:
        raise ConvergenceError(
            "The between-study covariance did not settle from any start. Use a diagonal "
            "covariance, fewer outcomes, or method='dl', which does not iterate."
        )
    return max(maxima, key=lambda maximum: maximum.point.loglik)


def _invalid_covariance() -> DataError:
    return DataError(
        "Every study needs finite estimates and a positive definite covariance matrix for the "
        "outcomes it reports. Correct or exclude those that lack them."
    )
