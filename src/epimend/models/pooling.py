"""Rubin's rules for fits of any origin."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from epimend.core.errors import DataError, OptionError
from epimend.models.fit import Fit, PooledFit, aligned, require_several
from epimend.models.result import Summary

_PLAIN = Summary("Pooled estimates")
_RATIOS = {"Logit": "Odds ratio", "PHReg": "Hazard ratio", "CoxPHFitter": "Hazard ratio"}


def pool(fits: Any, variances: Any = None, *, df: float | None = None) -> PooledFit:
    """Combine the analyses of m completed data sets by Rubin's rules.

    Parameters
    ----------
    fits
        Results of :func:`epimend.fit`, statsmodels or lifelines. With ``variances``, the
        estimates instead: m numbers, or m rows with a column for each term.
    variances
        Squared standard errors in the shape of the estimates, or m covariance matrices.
    df
        Degrees of freedom of the analysis of one complete data set. By default they are the
        fits' own, and infinite for plain numbers.
    """
    if df is not None and not df > 0:
        raise OptionError(f"df={df!r} must be positive; use float('inf') for a large sample.")
    if variances is not None:
        each = [_from_numbers(*pair) for pair in _by_imputation(fits, variances)]
    elif isinstance(fits, Iterable):
        each = [_as_fit(fit) for fit in fits]
    else:
        raise DataError("Pooling needs a list of fits, one for each imputation.")
    require_several(len(each))
    if df is not None:
        each = [replace(fit, df_complete=np.full(len(fit.terms), float(df))) for fit in each]
    return PooledFit.of(aligned(each))


def _by_imputation(estimates: Any, variances: Any) -> list[tuple[Any, Any]]:
    def rows(values: Any) -> list[Any]:
        if isinstance(values, pd.DataFrame):
            return [row for _, row in values.iterrows()]
        return list(values) if isinstance(values, Iterable) else [values]

    estimates, variances = rows(estimates), rows(variances)
    if len(estimates) != len(variances):
        raise DataError(
            f"There are estimates from {len(estimates)} imputations but variances from "
            f"{len(variances)}. Give one of each for every imputation."
        )
    return list(zip(estimates, variances, strict=True))


def _from_numbers(estimate: Any, variance: Any, df: float = np.inf, about: Summary = _PLAIN) -> Fit:
    estimate = pd.Series(estimate) if isinstance(estimate, Mapping) else estimate
    variance = pd.Series(variance) if isinstance(variance, Mapping) else variance
    coef = np.atleast_1d(np.asarray(estimate, dtype=float))
    p = len(coef)
    terms = ["estimate"] if p == 1 else [f"x{k + 1}" for k in range(p)]
    if isinstance(estimate, pd.Series):
        terms = [":".join(x) if isinstance(x, tuple) else str(x) for x in estimate.index]
        if isinstance(variance, pd.Series | pd.DataFrame) and set(variance.index) == set(
            estimate.index
        ):
            variance = variance.reindex(estimate.index)
            variance = variance[estimate.index] if variance.ndim == 2 else variance
    cov = np.atleast_1d(np.asarray(variance, dtype=float))
    if coef.ndim > 1 or cov.shape not in ((p,), (p, p)):
        raise DataError(
            f"Each imputation has {p} estimate(s), so it needs {p} variance(s) or a {p} by {p} "
            f"covariance matrix, not an array of shape {cov.shape}."
        )
    dfs = np.full(p, float(df))
    return Fit(tuple(terms), coef, cov if cov.ndim == 2 else _variances_only(cov), dfs, dfs, about)


def _variances_only(variances: Any) -> Any:
    """Unknown covariances are NaN, so that no joint test takes them for zero."""
    cov = np.full((len(variances), len(variances)), np.nan)
    np.fill_diagonal(cov, variances)
    return cov


def _as_fit(result: Any) -> Fit:
    if isinstance(result, Fit):
        return result
    if hasattr(result, "params_") and hasattr(result, "variance_matrix_"):  # lifelines
        coef, cov = result.params_, result.variance_matrix_
        if getattr(result, "robust", False) or getattr(result, "cluster_col", None):
            # lifelines keeps the model-based matrix, and only the robust standard errors.
            cov = result.standard_errors_**2
        df, kind = np.sum(result.event_observed) - len(coef), type(result).__name__
    elif hasattr(result, "params") and hasattr(result, "cov_params"):  # statsmodels
        coef, cov, model = result.params, result.cov_params(), result.model
        if not isinstance(coef, pd.Series) and np.ndim(coef) == 1:
            coef = pd.Series(coef, index=model.exog_names)
        df = getattr(result, "df_resid_inference", None) or getattr(result, "df_resid", np.inf)
        kind = type(getattr(getattr(model, "family", None), "link", model)).__name__
    else:
        raise DataError(
            f"Cannot pool a {type(result).__name__}. Give fits from epimend, statsmodels or "
            "lifelines, or numbers as pool(estimates, variances)."
        )
    return _from_numbers(coef, cov, max(df, 1), replace(_PLAIN, ratio=_RATIOS.get(kind)))
