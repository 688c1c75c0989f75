"""Univariate meta-analysis and meta-regression, many at a time.

Estimates and variances have shape (B, K): B separate analyses of K studies. A NaN estimate
marks a study that takes no part in that analysis.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from epimend.core.arrays import BoolArray, FloatArray, IntArray
from epimend.core.errors import ConvergenceError, DataError, require_choice

METHODS = ("fixed", "dl", "pm", "ml", "reml")
INTERVALS = ("hk", "normal")

# The search for maxima steps through log(tau2 + smallest variance) at least this finely.
GRID_STEP = 0.2
ROOT_TOLERANCE = 1e-10
MAX_ROOT_STEPS = 200


@dataclass(frozen=True)
class Heterogeneity:
    """Each has shape (B,), and is NaN where there are too few studies to tell."""

    tau2: FloatArray
    i2: FloatArray  # a proportion
    q: FloatArray  # Cochran's
    q_df: FloatArray
    typical_variance: FloatArray  # within studies; I² is tau² / (tau² + this)

    @property
    def q_p_value(self) -> FloatArray:
        return special.chdtrc(self.q_df, self.q)


@dataclass(frozen=True)
class MetaFit:
    """B pooled estimates; NaN for a row without any study."""

    estimate: FloatArray  # (B,)
    variance: FloatArray  # (B,) for intervals, so with any Hartung-Knapp inflation
    df: FloatArray  # (B,) infinite for normal intervals
    prediction_variance: FloatArray  # (B,) NaN for a fixed effect
    weights: FloatArray  # (B, K) rows sum to one
    n_studies: IntArray  # (B,)
    heterogeneity: Heterogeneity

    def prediction_interval(self, level: float = 0.95) -> tuple[FloatArray, FloatArray]:
        return prediction_limits(self.estimate, self.prediction_variance, self.n_studies, level)


@dataclass(frozen=True)
class MetaRegressionFit:
    coef: FloatArray  # (B, p)
    cov: FloatArray  # (B, p, p) with any Hartung-Knapp inflation
    df: FloatArray  # (B,)
    weights: FloatArray  # (B, K)
    heterogeneity: Heterogeneity  # what the moderators leave unexplained


@dataclass(frozen=True)
class HeterogeneityLimits:
    tau2: FloatArray  # (B, 2) lower, upper
    i2: FloatArray  # (B, 2)


def fit_meta(
    estimates: FloatArray, variances: FloatArray, method: str = "reml", interval: str = "hk"
) -> MetaFit:
    """Pool each row of (B, K) estimates.

    ``"hk"`` is Hartung and Knapp's interval, modified never to shrink the variance. A fixed
    effect, and a row with one study, always get normal intervals.
    """
    studies = _Studies.of(estimates, variances)
    heterogeneity, w, inflation, df = _fit(studies, method, interval)
    n_studies = studies.present.sum(axis=1)
    variance = 1 / np.where(n_studies > 0, w.sum(axis=1), np.nan)
    weights = w * variance[:, None]
    # The floor keeps the prediction interval around the confidence interval.
    spread = np.maximum(heterogeneity.tau2 + variance, inflation * variance)
    return MetaFit(
        estimate=studies.origin + np.vecdot(weights, studies.y),
        variance=inflation * variance,
        df=df,
        prediction_variance=spread * np.nan if method == "fixed" else spread,
        weights=weights,
        n_studies=n_studies,
        heterogeneity=heterogeneity,
    )


def fit_meta_regression(
    estimates: FloatArray,
    variances: FloatArray,
    design: FloatArray,
    method: str = "reml",
    interval: str = "hk",
) -> MetaRegressionFit:
    """Regress each row on a (K, p) ``design`` that has full rank among that row's studies."""
    studies = _Studies.of(estimates, variances, design)
    heterogeneity, w, inflation, df = _fit(studies, method, interval)
    root = np.sqrt(w)
    q, r = np.linalg.qr(root[:, :, None] * design)
    r_inverse = np.linalg.inv(r)
    coef = (r_inverse @ q.mT @ (root * studies.y)[:, :, None])[:, :, 0]
    cov = inflation[:, None, None] * (r_inverse @ r_inverse.mT)
    return MetaRegressionFit(coef, cov, df, w / w.sum(axis=1, keepdims=True), heterogeneity)


def prediction_limits(
    estimate: FloatArray, variance: FloatArray, n_studies: IntArray, level: float
) -> tuple[FloatArray, FloatArray]:
    """For the effect in a new study (Higgins, Thompson & Spiegelhalter 2009); needs three."""
    df = np.where(n_studies > 2, n_studies - 2, np.nan)
    half_width = special.stdtrit(df, (1 + level) / 2) * np.sqrt(variance)
    return estimate - half_width, estimate + half_width


def q_profile(
    estimates: FloatArray,
    variances: FloatArray,
    level: float = 0.95,
    design: FloatArray | None = None,
) -> HeterogeneityLimits:
    """Confidence limits for tau² and I² (Viechtbauer 2007)."""
    everything = _Studies.of(estimates, variances, design)
    rows = np.flatnonzero(everything.df > 0)
    studies = everything.take(np.repeat(rows, 2))
    tails = np.tile([(1 - level) / 2, (1 + level) / 2], len(rows))
    limits = _tau2_where_q_is(studies, special.chdtri(studies.df, tails))
    typical = studies.df / studies.regress(np.zeros(len(limits))).trace
    tau2, i2 = np.full((2, len(everything.df), 2), np.nan)
    tau2[rows] = limits.reshape(-1, 2)
    i2[rows] = (limits / (limits + typical)).reshape(-1, 2)
    return HeterogeneityLimits(tau2, i2)


@dataclass(frozen=True)
class _Regression:
    """A weighted regression; studies lie along the last axis."""

    w: FloatArray
    residuals: FloatArray
    basis: list[tuple[FloatArray, FloatArray]]  # orthogonal columns with their squared lengths

    @property
    def q(self) -> FloatArray:
        return np.vecdot(self.w * self.residuals, self.residuals)

    @property
    def trace(self) -> FloatArray:
        """How fast the expectation of Q grows with tau²."""
        trace = self.w.sum(axis=-1)
        for column, length in self.basis:
            weighted = self.w * column
            trace = trace - np.vecdot(weighted, weighted) / length
        return trace

    def descent(self, reml: bool) -> FloatArray:
        """Positive where the likelihood falls with tau²; a ratio, so nearly linear in tau²."""
        weighted = self.w * self.residuals
        expected = self.trace if reml else self.w.sum(axis=-1)
        return expected / np.vecdot(weighted, weighted) - 1

    def deviance(self, reml: bool) -> FloatArray:
        deviance = self.q - np.log(np.where(self.w > 0, self.w, 1.0)).sum(axis=-1)
        return deviance + sum(np.log(length) for _, length in self.basis) if reml else deviance


@dataclass(frozen=True)
class _Studies:
    y: FloatArray  # (B, K) less the origin; zero where absent
    v: FloatArray  # (B, K) infinite where absent
    present: BoolArray  # (B, K)
    origin: FloatArray  # (B,)
    df: FloatArray  # (B,) studies less coefficients
    columns: FloatArray  # (p, K)

    @classmethod
    def of(
        cls, estimates: FloatArray, variances: FloatArray, design: FloatArray | None = None
    ) -> "_Studies":
        present = ~np.isnan(estimates)
        valid = np.isfinite(estimates) & np.isfinite(variances) & (variances > 0)
        if (present & ~valid).any():
            raise DataError(
                f"Study number {np.nonzero(present & ~valid)[1][0] + 1} needs a finite estimate "
                "and a positive, finite variance. Correct it or exclude it."
            )
        v = np.where(present, variances, np.inf)
        y = np.where(present, estimates, 0.0)
        if design is None:
            # Measured from one of their own, identical estimates give a Q of exactly zero.
            origin, columns = y[np.arange(len(y)), v.argmin(axis=1)], np.ones((1, y.shape[1]))
        else:
            origin, columns = np.zeros(len(y)), design.T
        df = present.sum(axis=1) - float(len(columns))
        return cls((y - origin[:, None]) * present, v, present, origin, df, columns)

    def take(self, rows: IntArray) -> "_Studies":
        y, v, present = self.y[rows], self.v[rows], self.present[rows]
        return _Studies(y, v, present, self.origin[rows], self.df[rows], self.columns)

    def regress(self, tau2: FloatArray) -> _Regression:
        """Fit at ``tau2`` of shape (..., B), by Gram-Schmidt: a weighted mean for one column."""
        w = 1 / (self.v + tau2[..., None])
        basis: list[tuple[FloatArray, FloatArray]] = []

        def remainder(values: FloatArray) -> FloatArray:
            for column, length in basis:
                values = values - (np.vecdot(w * column, values) / length)[..., None] * column
            return values

        for original in self.columns:
            column = remainder(original)
            basis.append((column, np.vecdot(w * column, column)))
        return _Regression(w, remainder(self.y), basis)


def _fit(
    everything: _Studies, method: str, interval: str
) -> tuple[Heterogeneity, FloatArray, FloatArray, FloatArray]:
    """Heterogeneity, weights, the factor on the variance, and the intervals' df."""
    require_choice("method", method, METHODS)
    require_choice("interval", interval, INTERVALS)
    rows = np.flatnonzero(everything.df > 0)
    studies = everything.take(rows)
    common = studies.regress(np.zeros(len(rows)))
    q, trace = common.q, common.trace
    tau2 = np.maximum(q - studies.df, 0) / trace
    if method == "pm":
        tau2 = _tau2_where_q_is(studies, studies.df)
    elif method in ("ml", "reml"):
        varied = np.flatnonzero(q > 1e-100)
        tau2[varied] = _most_likely_tau2(studies.take(varied), reml=method == "reml")
    typical = studies.df / trace
    i2 = tau2 / (tau2 + typical)
    if method == "fixed":
        tau2 = np.zeros(len(rows))  # I² still describes the scatter, from Q

    measures = np.full((5, len(everything.df)), np.nan)
    measures[:, rows] = tau2, i2, q, studies.df, typical
    w = 1 / everything.v
    random = studies.regress(tau2)
    w[rows] = random.w
    inflation, df = np.ones(len(w)), np.full(len(w), np.inf)
    if interval == "hk" and method != "fixed":
        inflation[rows], df[rows] = np.maximum(random.q / studies.df, 1), studies.df
    return Heterogeneity(*measures), w, inflation, df


def _unweighted_squares(studies: _Studies) -> FloatArray:
    """The least-squares residual sum of squares; tau² times Q(tau²) never exceeds it."""
    v = np.where(studies.present, 1.0, np.inf)
    return replace(studies, v=v).regress(np.zeros(len(v))).q


def _tau2_where_q_is(everything: _Studies, targets: FloatArray) -> FloatArray:
    """Q falls as tau² grows, so there is one root or else the answer is zero."""
    tau2 = np.zeros(len(targets))
    rows = np.flatnonzero(everything.regress(tau2).q > targets)
    studies, target = everything.take(rows), targets[rows]

    def shortfall(at: FloatArray) -> FloatArray:
        return target / studies.regress(at).q - 1

    ends = np.stack([tau2[rows], 2 * _unweighted_squares(studies) / target])
    tau2[rows] = _root(shortfall, ends, shortfall(ends))
    return tau2


def _most_likely_tau2(studies: _Studies, reml: bool) -> FloatArray:
    """The likelihood can have several maxima: bracket all on a grid, and keep the highest."""
    smallest = studies.v.min(axis=1)
    largest = np.where(studies.present, studies.v, 0.0).max(axis=1)
    scatter = _unweighted_squares(studies) / studies.df
    # Bounding each weight by the extreme ones shows that the likelihood falls beyond this.
    span = np.log1p((scatter + np.sqrt(scatter) * np.sqrt(largest)) / smallest) + GRID_STEP
    steps = int(span.max(initial=0) / GRID_STEP) + 1
    grid = smallest * np.expm1(np.arange(steps + 1)[:, None] * (span / steps))
    descent = studies.regress(grid).descent(reml)
    cells, rows = np.nonzero((descent[:-1] < 0) & (descent[1:] >= 0))
    ends = np.stack([cells, cells + 1]), rows
    peaked = studies.take(rows)
    peaks = _root(lambda at: peaked.regress(at).descent(reml), grid[ends], descent[ends])

    at_zero = np.flatnonzero(descent[0] >= 0)
    rows, peaks = np.concatenate([rows, at_zero]), np.concatenate([peaks, np.zeros(len(at_zero))])
    if len(rows) == len(smallest):
        return peaks[np.argsort(rows)]
    best_first = np.argsort(studies.take(rows).regress(peaks).deviance(reml), kind="stable")
    return peaks[best_first[np.unique(rows[best_first], return_index=True)[1]]]


def _root(
    function: Callable[[FloatArray], FloatArray], ends: FloatArray, values: FloatArray
) -> FloatArray:
    """Roots of unit-free functions between (2, n) ``ends``, by Anderson-Björck false position."""
    (a, b), (f_a, f_b) = ends, values
    for _ in range(MAX_ROOT_STEPS):
        moving = (np.abs(f_b) > ROOT_TOLERANCE) & (np.abs(b - a) > ROOT_TOLERANCE * b)
        if not moving.any():
            return b
        c = np.where(moving, (a * f_b - b * f_a) / np.where(moving, f_b - f_a, 1.0), b)
        f_c = function(c)
        crossed = f_c * f_b < 0
        shrink = 1 - f_c / np.where(moving, f_b, 1.0)
        a = np.where(crossed, b, a)
        f_a = np.where(crossed, f_b, f_a * np.maximum(shrink, 0.5))
        b, f_b = c, f_c
    raise ConvergenceError(
        "The between-study variance did not settle. Check the variances for slips of units, "
        "or use method='dl', which does not iterate."
    )
