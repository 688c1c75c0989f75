"""Two-stage meta-analysis of individual data (Burgess, White, Resche-Rigon and Wood 2013)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from epimend.analysis.adjustment import unmeasured_by_study
from epimend.analysis.meta.results import describe_method
from epimend.analysis.source import Source, recorded_study
from epimend.analysis.study_fits import FIRTH, REASONS, StudyFits, fit_studies
from epimend.core.arrays import FloatArray, IntArray
from epimend.core.errors import (
    DataError,
    FormulaError,
    OptionError,
    counted,
    listing,
    require_choice,
    suggestion,
)
from epimend.core.files import PathLike
from epimend.data.formula import parse_formula
from epimend.data.weights import Weights
from epimend.models.model import Specification
from epimend.models.result import Result, Summary, wald_table, with_prediction
from epimend.stats.meta import INTERVALS, METHODS, fit_meta, prediction_limits
from epimend.stats.rubin import rubin

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ORDERS = ("auto", "rubin-first", "meta-first")


@dataclass(frozen=True)
class Pooling:
    """How the studies' estimates are combined."""

    order: str = "auto"
    method: str = "reml"
    interval: str = "hk"

    def __post_init__(self) -> None:
        require_choice("order", self.order, ORDERS)
        require_choice("method", self.method, METHODS)
        require_choice("interval", self.interval, INTERVALS)


@dataclass(frozen=True)
class ByStudy:
    """Each is (studies, terms); estimates are pooled over any imputations."""

    labels: tuple[str, ...]
    sizes: IntArray  # (studies,)
    estimates: FloatArray
    variances: FloatArray
    weights: FloatArray
    status: IntArray


@dataclass(frozen=True, repr=False, eq=False)
class TwoStage(Result):
    terms: tuple[str, ...]
    coef: FloatArray
    variance: FloatArray
    df: FloatArray
    fmi: FloatArray | None
    mc_error: FloatArray | None
    tau2: FloatArray
    i2: FloatArray
    prediction_variance: FloatArray
    by_study: ByStudy
    order: str | None
    about: Summary
    source: Source
    study: str

    def _table(self, level: float) -> pd.DataFrame:
        counts = (self.by_study.weights > 0).sum(axis=0)
        low, high = prediction_limits(self.coef, self.prediction_variance, counts, level)
        extra = {
            "df": self.df,
            "fmi": self.fmi,
            "mc_error": self.mc_error,
            "tau2": self.tau2,
            "i2": self.i2,
        }
        shown = {name: values for name, values in extra.items() if values is not None}
        table = wald_table(self.terms, self.coef, np.sqrt(self.variance), self.df, level, shown)
        return with_prediction(table, low, high).assign(studies=counts)

    def summary(self) -> Summary:
        return self.about

    def studies(self, term: str | None = None, level: float = 0.95) -> pd.DataFrame:
        """Each study's estimate and weight, for one term or for all, and why any has none."""
        if term is None:
            return pd.concat(
                {each: self.studies(each, level) for each in self.terms}, names=["term"]
            )
        if term not in self.terms:
            raise OptionError(f"There is no term {term!r}. {suggestion(term, self.terms)}")
        own, k = self.by_study, self.terms.index(term)
        se = np.where(np.isnan(own.estimates[:, k]), np.nan, np.sqrt(own.variances[:, k]))
        table = wald_table(own.labels, own.estimates[:, k], se, np.inf, level)
        notes = [REASONS[status] for status in own.status[:, k]]
        return table.assign(weight=own.weights[:, k], n=own.sizes, note=notes).rename_axis("study")

    def forest(self, term: str, path: PathLike | None = None, title: str | None = None) -> "Figure":
        """One term's forest plot, also saved if ``path`` names an SVG, PNG or PDF file."""
        from epimend.report.forest import forest_plot

        studies, pooled = self.studies(term), self.table().loc[term].rename("Overall")
        marked = studies["note"] == REASONS[FIRTH]
        studies.index = studies.index + np.where(marked, " *", "")
        footnotes = [line for line in self.about.methods if line.startswith("Fitted in")]
        if np.isfinite(pooled["tau2"]):
            footnotes.append(f"Heterogeneity: τ² = {pooled['tau2']:.3g}, I² = {pooled['i2']:.0%}.")
        footnotes += [f"* {REASONS[FIRTH]}."] * bool(marked.any())
        return forest_plot(studies, pooled, self.about.ratio, footnotes, title or term, path)


def two_stage(
    data: Any,
    formula: str,
    *,
    study: str | None = None,
    family: str | None = None,
    weights: Weights = None,
    cluster: str | None = None,
    ties: str = "efron",
    penalty: str | None = None,
    order: str = "auto",
    method: str = "reml",
    interval: str = "hk",
    kinds: Mapping[str, str] | None = None,
    complete_cases: bool = False,
    workers: int | None = None,
) -> TwoStage:
    """Fit the model in each study, and meta-analyse the estimates term by term.

    ``data`` is a data frame or imputations, which know their own ``study``. ``method`` and
    ``interval`` are those of :func:`epimend.meta`; the other options, of :func:`epimend.fit`.

    Parameters
    ----------
    order : "auto", "rubin-first" or "meta-first"
        By default Rubin's rules come first after imputation within studies. Otherwise the
        imputations correlate the studies, and each completed data set is meta-analysed first.
    """
    pooling = Pooling(order, method, interval)
    study = study or recorded_study(data)
    if study is None:
        raise OptionError("two_stage needs study=, the column that names each row's study.")
    specification = Specification(parse_formula(formula), family, weights, cluster, ties, penalty)
    source = Source.of(data, specification, kinds, study, complete_cases)
    return two_stage_of(source, study, pooling, workers)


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
    if order:
        each = rubin(fits.estimates, fits.variances, fits.df.mean(axis=0)[:, None])
        estimates, variances = each.estimate, each.total
    if (absent := np.isnan(estimates).all(axis=0)).any():
        k = int(absent.argmax())
        raise DataError(
            f"No study can estimate {terms[k]!r}: {REASONS[status[:, k].max()]}. If it describes "
            "whole studies, use a mixed model or meta-regression; otherwise remove it."
        )
    if order == "meta-first":
        m, k, p = fits.estimates.shape
        y, v = (x.mT.reshape(m * p, k) for x in (fits.estimates, fits.variances))
        found = fit_meta(y, v, pooling.method, pooling.interval)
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
        found = fit_meta(estimates.T, variances.T, pooling.method, pooling.interval)
        coef, variance, df, weights = found.estimate, found.variance, found.df, found.weights
        tau2, i2 = found.heterogeneity.tau2, found.heterogeneity.i2
        predicted = found.prediction_variance
        if order:
            between = np.nansum(weights.T**2 * each.between, axis=0)
            fmi = (1 + 1 / source.m) * between / variance
            mc_error = np.sqrt(between / source.m)
    by_study = ByStudy(studies.labels, fits.sizes, estimates, variances, weights.T, status)
    about = _describe(source, study, fits, by_study, pooling, order, valid)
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
        source,
        study,
    )


def _valid_order(source: Source, study: str) -> str | None:
    if source.imputations is None:
        return None
    record = source.imputations.record
    return "rubin-first" if (record.across, record.study) == ("within", study) else "meta-first"


def _describe(
    source: Source,
    study: str,
    fits: StudyFits,
    own: ByStudy,
    pooling: Pooling,
    order: str | None,
    valid: str | None,
) -> Summary:
    about = source.describe(source.model.describe(int(fits.sizes.sum()), fits.events, None))
    used = int((own.weights > 0).any(axis=1).sum())
    methods = [
        f"Fitted in each of {counted(used, 'study')}. "
        + describe_method(pooling.method, pooling.interval)
    ]
    notes = []
    if order:
        first = "Rubin's rules in each study, then meta-analysis"
        last = "Meta-analysis of each imputation, then Rubin's rules"
        methods.append(f"{first if order == 'rubin-first' else last} ({order}).")
    if order != valid:
        notes.append(f"order={order!r} was asked for; these imputations call for {valid!r}.")
    if used == 1:
        notes.append("With one study, heterogeneity is not estimable.")
    lacking = unmeasured_by_study(source.model, source.model.table.groups(study))
    for name in source.changing:
        where = [x for k, x in enumerate(own.labels) if name in lacking[k] and own.weights[k].any()]
        if where:
            notes.append(f"Estimates for {name!r} in {listing(where, 12)} rest on imputed values.")
    terms = np.array(source.model.design.names)
    nested = [b.columns for b in source.model.design.blocks if b.term[0].calls("within")]
    status = own.status.copy()
    for columns in nested:  # a study is not expected to estimate another's centres
        status[:, columns] = 0
    grouped: dict[str, list[str]] = {}
    for label, statuses in zip(own.labels, status, strict=True):
        for code in np.unique(statuses[statuses > 0]) if statuses.any() else ():
            which = "any term" if (statuses == code).all() else listing(terms[statuses == code])
            verdict = f"For {which}" if code == FIRTH else f"No weight for {which}"
            grouped.setdefault(f"{verdict} in {{}}: {REASONS[code]}.", []).append(label)
    for text, labels in grouped.items():
        before, _, after = text.rpartition("{}")
        notes.append(
            f"{before}{'study' if len(labels) == 1 else 'studies'} {listing(labels, 12)}{after}"
        )
    return replace(about, title=f"Two-stage meta-analysis: {about.title}").adding(methods, notes)
