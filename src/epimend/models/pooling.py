"""Rubin's rules for fits of any origin."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from epimend.core.arrays import FloatArray
from epimend.core.errors import DataError, OptionError, listing
from epimend.core.options import takes
from epimend.data.factors import Spline
from epimend.models.fit import Fit, PooledFit, require_several
from epimend.models.model import Model
from epimend.models.options import PoolCall
from epimend.models.summary import Summary

LARGEST_LOG_SE = 1000  # over a column's range; only a diverging estimate has more

_PLAIN = Summary("Pooled estimates")
_RATIOS = {"Logit": "Odds ratio", "PHReg": "Hazard ratio", "CoxPHFitter": "Hazard ratio"}


@takes(PoolCall)
def pool(call: PoolCall) -> PooledFit:
    """Combine the analyses of m completed data sets by Rubin's rules.

    Returns
    -------
    PooledFit
        Its table adds ``df``, ``fmi`` and ``mc_error``.

    Examples
    --------
    >>> import epimend as em
    >>> result = em.pool([0.9, 1.0, 1.1], [0.04, 0.04, 0.04])
    >>> print(f"{result.coef[0]:.2f} (SE {result.se[0]:.3f})")
    1.00 (SE 0.231)
    """
    fits, variances, df = call.fits, call.variances, call.df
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
    return PooledFit.of(_aligned(each))


def _aligned(fits: Sequence[Fit]) -> list[Fit]:
    """The fits with their terms in the first one's order."""
    every = list(dict.fromkeys(term for fit in fits for term in fit.terms))
    result = []
    for number, fit in enumerate(fits, start=1):
        if absent := [term for term in every if term not in fit.terms]:
            raise DataError(
                f"Fit {number} has no term {listing(absent)}, which other fits have. Fix the "
                "categories and reference levels once, before fitting."
            )
        _require_same_model(fits[0], fit)
        order = np.eye(len(every))[[fit.terms.index(term) for term in every]]
        result.append(fit if list(fit.terms) == every else fit._combined(order, tuple(every)))
    return result


def _require_same_model(first: Fit, other: Fit) -> None:
    if first.model is None or other.model is None:
        return
    ours, theirs = (
        f"{model.response.name} models of {', '.join(map(str, model.formula.outcome))}"
        for model in (first.model, other.model)
    )
    if ours != theirs:
        raise DataError(f"Cannot pool {ours} with {theirs}. Fit one model to every imputation.")
    before, after = _knots(first.model), _knots(other.model)
    if moved := [name for name in before if after.get(name, before[name]) != before[name]]:
        raise DataError(
            f"The knots of {listing(moved)} differ between the fits, so their coefficients mean "
            "different things. Give the imputations to fit(), which fixes the knots once, or "
            "write the knots and Boundary.knots in the formula."
        )


def _knots(model: Model) -> dict[str, list[float]]:
    factors = [factor for block in model.design.blocks for factor in block.factors]
    return {f.name: f.polynomials.x.tolist() for f in factors if isinstance(f, Spline)}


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
    coef = _as_numbers("estimates", estimate)
    p = len(coef)
    terms = ["estimate"] if p == 1 else [f"x{k + 1}" for k in range(p)]
    if isinstance(estimate, pd.Series):
        terms = [":".join(x) if isinstance(x, tuple) else str(x) for x in estimate.index]
        variance = _matched(variance, estimate.index)
    cov = _as_numbers("variances", variance)
    if coef.ndim > 1 or cov.shape not in ((p,), (p, p)):
        raise DataError(
            f"Each imputation has {p} estimate(s), so it needs {p} variance(s) or a {p} by {p} "
            f"covariance matrix, not an array of shape {cov.shape}."
        )
    dfs = np.full(p, float(df))
    return Fit(tuple(terms), coef, cov if cov.ndim == 2 else _variances_only(cov), dfs, dfs, about)


def _as_numbers(what: str, values: Any) -> FloatArray:
    try:
        return np.atleast_1d(np.asarray(values, dtype=float))
    except (TypeError, ValueError):
        raise DataError(f"The {what} must all be numbers; correct {values!r}.") from None


def _matched(variance: Any, terms: pd.Index) -> Any:
    """Variances by name where they use the estimates' names, and otherwise by position."""
    if terms.has_duplicates:
        raise DataError(
            f"More than one term is named {listing(terms[terms.duplicated()])}. Rename them."
        )
    if not isinstance(variance, pd.Series | pd.DataFrame) or set(terms).isdisjoint(variance.index):
        return variance
    if odd := [x for x in (*terms, *variance.index) if x not in terms or x not in variance.index]:
        raise DataError(
            f"The estimates and the variances differ in {listing(odd)}. Give both for every term."
        )
    return variance.reindex(terms)[terms] if variance.ndim == 2 else variance.reindex(terms)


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
        _require_converged(result, coef)
        df = getattr(result, "df_resid_inference", None) or getattr(result, "df_resid", np.inf)
        kind = type(getattr(getattr(model, "family", None), "link", model)).__name__
    else:
        raise DataError(
            f"Cannot pool a {type(result).__name__}. Give fits from epimend, statsmodels or "
            "lifelines, or numbers as pool(estimates, variances)."
        )
    return _from_numbers(coef, cov, max(df, 1), replace(_PLAIN, ratio=_RATIOS.get(kind)))


def _require_converged(result: Any, coef: Any) -> None:
    """statsmodels only warns when a coefficient diverges, and its IRLS not even that."""
    search = getattr(result, "mle_retvals", None) or {}
    family = type(getattr(result.model, "family", None)).__name__
    errors = np.ravel(result.bse)
    diverged = False
    if family in ("Binomial", "Poisson"):
        diverged = (errors * np.ptp(result.model.exog, axis=0) > LARGEST_LOG_SE).any()
    if diverged or not (search.get("converged", True) and getattr(result, "converged", True)):
        worst = pd.DataFrame(coef).index[np.nan_to_num(errors, nan=np.inf).argmax() % len(coef)]
        raise DataError(
            f"A fit did not converge; {worst!r} has the largest standard error, and may separate "
            "the rows with the event from the rest. Allow more iterations, merge sparse "
            "categories, or use epimend.fit with penalty='firth'."
        )
