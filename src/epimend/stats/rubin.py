"""Rubin's rules and what follows from them."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from epimend.core.arrays import FloatArray


@dataclass(frozen=True)
class Combined:
    """Each field has the shape of one imputation's estimates."""

    estimate: FloatArray
    within: FloatArray
    between: FloatArray
    total: FloatArray
    df: FloatArray
    fmi: FloatArray
    mc_error: FloatArray


def rubin(
    estimates: FloatArray, variances: FloatArray, df_complete: FloatArray | float = np.inf
) -> Combined:
    """Combine m >= 2 imputations, stacked on the first axis, entry by entry.

    Rubin (1987), equations 3.1.2-3.1.10, with Barnard and Rubin's (1999) degrees of freedom.
    """
    m = len(estimates)
    within = variances.mean(axis=0)
    between = (estimates - estimates[0]).var(axis=0, ddof=1)  # exactly 0 for equal estimates
    # The 1/m pays for averaging finitely many imputations.
    added = (1 + 1 / m) * between
    total = within + added
    with np.errstate(divide="ignore", invalid="ignore"):
        share = np.where(added == 0, 0.0, added / total)
        observed = (1 - share) * df_complete * (1 - 2 / (df_complete + 3))
        # With no within variance there is nothing for the complete-data df to limit.
        observed = np.where(share == 1, np.inf, observed)
        df = 1 / (share**2 / (m - 1) + 1 / observed)
    fmi = share + (1 - share) * 2 / (df + 3)
    return Combined(estimates.mean(axis=0), within, between, total, df, fmi, np.sqrt(between / m))


def total_covariance(coefs: FloatArray, covs: FloatArray) -> FloatArray:
    """T = W + (1 + 1/m) B from (m, p) estimates and their (m, p, p) covariances."""
    return covs.mean(axis=0) + (1 + 1 / len(coefs)) * np.atleast_2d(np.cov(coefs.T))


def jackknife_errors(
    estimates: FloatArray, variances: FloatArray, df_complete: FloatArray | float, level: float
) -> dict[str, FloatArray]:
    """Monte Carlo errors of all that a pooled table shows, from m >= 3 imputations."""
    m = len(estimates)
    others = np.array([np.delete(np.arange(m), k) for k in range(m)]).T
    rest = rubin(estimates[others], variances[others], df_complete)
    se = np.sqrt(rest.total)
    half_width = special.stdtrit(rest.df, (1 + level) / 2) * se
    statistics = {
        "estimate": rest.estimate,
        "se": se,
        "ci_low": rest.estimate - half_width,
        "ci_high": rest.estimate + half_width,
        "p_value": 2 * special.stdtr(rest.df, -np.abs(rest.estimate) / se),
        "fmi": rest.fmi,
    }
    return {name: np.sqrt((m - 1) * values.var(axis=0)) for name, values in statistics.items()}


def imputations_needed(fmi: float, m: int, cv: float = 0.05) -> int:
    """Von Hippel's (2020) m for standard errors that repeat to within ``cv``, from a pilot."""
    upper = special.expit(special.logit(min(fmi, 1.0)) + 1.96 * np.sqrt(2 / m))
    return int(np.ceil(1 + (upper / cv) ** 2 / 2))


@dataclass(frozen=True)
class JointTest:
    """An F test that several coefficients are all zero."""

    statistic: float
    df1: int
    df2: float
    p_value: float


def wald_test(coef: FloatArray, cov: FloatArray, df: float) -> JointTest:
    k = len(coef)
    se = np.sqrt(cov.diagonal())
    statistic = float(coef / se @ np.linalg.solve(cov / np.outer(se, se), coef / se) / k)
    tail = special.chdtrc(k, k * statistic) if np.isinf(df) else special.fdtrc(k, df, statistic)
    return JointTest(statistic, k, float(df), float(tail))


def as_hotelling(test: JointTest, df: float) -> JointTest:
    """Allow for a covariance matrix that was itself estimated on ``df`` degrees of freedom."""
    left = df - test.df1 + 1
    statistic, df2 = test.statistic * left / df, min(test.df2, left)
    return JointTest(statistic, test.df1, df2, float(special.fdtrc(test.df1, df2, statistic)))


def d1_test(coefs: FloatArray, covs: FloatArray, df_complete: float = np.inf) -> JointTest:
    """The D1 test of Li, Raghunathan and Rubin (1991); Reiter's (2007) df in finite samples."""
    m, k = coefs.shape
    within = covs.mean(axis=0)
    scale = np.sqrt(np.outer(within.diagonal(), within.diagonal()))
    added = total_covariance(coefs, covs) - within
    r = max(np.trace(np.linalg.solve(within / scale, added / scale)) / k, 0.0)
    return wald_test(coefs.mean(axis=0), (1 + r) * within, _d1_df(r, k, m, df_complete))


def _d1_df(r: float, k: int, m: int, df_complete: float) -> float:
    t = k * (m - 1)
    complete = df_complete * (1 - 2 / (df_complete + 3))
    if r < 1e-12:
        return complete
    large = 4 + (t - 4) * (1 + (1 - 2 / t) / r) ** 2 if t > 4 else None
    if large is not None and np.isinf(df_complete):
        return large
    a = r * t / (t - 2) if t > 4 else np.inf
    two, four = complete - 2 * (1 + a), complete - 4 * (1 + a)
    if four > 0:
        weight = a**2 * two / (1 + a) ** 2
        bracket = weight / four + 8 * weight * (1 + a) / four**2 + 4 * a**2 / ((1 + a) * four)
        bracket += 4 * a**2 / (four * two) + 16 * a**2 * two / four**3 + 8 * a**2 / four**2
        return 4 + 1 / (1 / four + bracket / (t - 4))
    # Outside the range of Reiter's expansion, combine the two limits as Barnard and Rubin do.
    few = t * (1 + 1 / k) * (1 + 1 / r) ** 2 / 2
    return 1 / (1 / (large or few) + (1 + r) / complete)
