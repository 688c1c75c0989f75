"""Combines the studies' estimates, by meta-analysis and Rubin's rules in either order."""

from typing import NoReturn

import numpy as np

from epimend.analysis.options import Pooling
from epimend.analysis.source import Source
from epimend.analysis.study_fits import REASONS, fit_studies, informative_rows, relations_among
from epimend.analysis.two_stage.result import ByStudy, TwoStage
from epimend.analysis.two_stage.summary import describe
from epimend.core.arrays import BoolArray, IntArray
from epimend.core.errors import DataError, FormulaError, listing
from epimend.data.table import Groups
from epimend.facts.studies import MetaAnalysed
from epimend.models.sample import Sample
from epimend.stats.meta import fit_meta
from epimend.stats.rubin import rubin


def two_stage_of(source: Source, study: str, pooling: Pooling, workers: int | None) -> TwoStage:
    model = source.model
    if model.formula.bars or model.formula.models(study):
        raise FormulaError(
            f"A two-stage analysis fits each study alone, so its formula cannot hold {study!r} or "
            "random effects. Remove them, or use fit() for a one-stage analysis."
        )
    studies = model.table.groups(study)
    fits = fit_studies(source, studies, workers)
    terms = tuple(model.design.names)
    valid = _valid_order(source, study)
    order = valid and (valid if pooling.order == "auto" else pooling.order)
    estimates, variances, status = fits.estimates[0], fits.variances[0], fits.status.max(axis=0)
    fmi = mc_error = None
    has_df = model.response.is_linear or model.robust
    own_df = np.where(has_df, fits.df[0], np.inf)
    if order:
        each = rubin(fits.estimates, fits.variances, fits.df.mean(axis=0))
        estimates, variances, own_df = each.estimate, each.total, each.df
    if (absent := np.isnan(estimates).all(axis=0)).any():
        _refuse_terms(source, studies, absent, status)
    if order == "meta-first":
        m, k, p = fits.estimates.shape
        y, v = (x.mT.reshape(m * p, k) for x in (fits.estimates, fits.variances))
        found = fit_meta(y, v, pooling.meta_method, pooling.interval)
        per_set = found.variance.reshape(m, p)
        rules = rubin(found.estimate.reshape(m, p), per_set, found.df.reshape(m, p).min(axis=0))
        coef, variance, df = rules.estimate, rules.total, rules.df
        fmi, mc_error = rules.fmi, rules.mc_error
        spread = found.heterogeneity
        tau2, i2, predicted, weights = (
            x.reshape(m, p, *x.shape[1:]).mean(axis=0)
            for x in (spread.tau2, spread.i2, found.prediction_variance, found.weights)
        )
        predicted += rules.total - rules.within
    else:
        found = fit_meta(estimates.T, variances.T, pooling.meta_method, pooling.interval)
        coef, variance, df, weights = found.estimate, found.variance, found.df, found.weights
        tau2, i2 = found.heterogeneity.tau2, found.heterogeneity.i2
        predicted = found.prediction_variance
        if order:
            between = np.nansum(weights.T**2 * each.between, axis=0)
            fmi = (1 + 1 / source.m) * between / variance
            mc_error = np.sqrt(between / source.m)
    if pooling.interval == "hk" and pooling.meta_method != "fixed":
        # A study that stands alone keeps its own interval.
        used = weights.T > 0
        df = np.where(used.sum(axis=0) == 1, np.where(used, own_df, 0).max(axis=0), df)
    by_study = ByStudy(studies.labels, fits.sizes, estimates, variances, weights.T, status)
    how = MetaAnalysed(pooling.meta_method, pooling.interval)
    about = describe(source, study, fits, by_study, how, order, valid)
    return TwoStage(
        terms,
        coef,
        variance,
        df,
        fmi,
        mc_error,
        tau2,
        i2,
        predicted,
        by_study,
        order,
        about,
        source.m * bool(order),
    )


def _refuse_terms(source: Source, studies: Groups, absent: BoolArray, status: IntArray) -> NoReturn:
    """A fault of the whole data is told as a one-stage fit tells it."""
    design = source.model.design
    sample = Sample.of(source.model, source.values(0), informative_rows(source, studies))
    sample.require_estimable(relations_among(sample))
    terms = np.flatnonzero(absent)
    terms = terms[terms >= design.intercept] if len(terms) > 1 else terms
    raise DataError(
        f"No study can estimate {listing(design.names[k] for k in terms)}: "
        f"{REASONS[status[:, terms[0]].max()]}. For small studies, or a term that describes whole "
        "studies, use a mixed model or meta-regression; otherwise remove it."
        + " A table of rates needs variance='model'."
        * source.model.response.is_working
    )


def _valid_order(source: Source, study: str) -> str | None:
    if source.imputations is None:
        return None
    record = source.imputations.record
    return "rubin-first" if (record.across, record.study) == ("within", study) else "meta-first"
