"""Fits every study, and meta-analyses the adjustments jointly."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from epimend.analysis.adjustment import unmeasured_by_study
from epimend.analysis.fpama.gaps import completed_values
from epimend.analysis.fpama.result import Fpama
from epimend.analysis.fpama.study_estimates import Adjusted, Adjustments
from epimend.analysis.study_fits import FIRTH, NO_CORRELATION, REASONS
from epimend.core.arrays import FloatArray, IntArray
from epimend.core.errors import DataError, counted
from epimend.core.parallel import parallel_map
from epimend.facts.fact import Fact
from epimend.facts.studies import (
    AdjustedJointly,
    FirthInStudies,
    IdleStudies,
    NoWeight,
    OneAdjustment,
    PredictionIntervals,
)
from epimend.models.basis import Basis
from epimend.models.model import Model
from epimend.models.summary import Summary
from epimend.stats.multivariate_meta import fit_multivariate_meta
from epimend.stats.rubin import rubin

FEWEST_FULL_STUDIES = 3


@dataclass(frozen=True)
class Settings:
    study: str
    method: str
    replicates: int  # of the bootstrap; 0 for the sandwich
    m: int
    seed: int
    workers: int | None


def fit_fpama(model: Model, terms: Sequence[str], settings: Settings) -> Fpama:
    studies = model.table.groups(settings.study)
    lacking = unmeasured_by_study(model, studies)
    rows = [each[model.counted_rows()[each]] for each in studies.rows()]
    idle = _idle_studies(model, terms, rows, lacking)
    used = [k for k in range(len(rows)) if k not in idle]
    notes = list(model.sampling())
    for reason in dict.fromkeys(idle.values()):
        which = [studies.labels[k] for k in idle if idle[k] == reason]
        notes.append(IdleStudies(tuple(which), reason))
    if not used:
        raise DataError("No study has both the outcome and the exposure. Check their coding.")
    omitted = sorted({frozenset(), *(lacking[k] for k in used)}, key=lambda x: (len(x), sorted(x)))
    completed, imputing, borrowed = completed_values(
        model, studies, lacking, used, settings.m, settings.seed, settings.workers
    )
    adjustments = Adjustments(model, omitted, list(terms), settings.replicates, settings.seed)
    adjustments.require_estimable(completed[0], [rows[k] for k in used], [lacking[k] for k in used])

    def fit_one(k: int) -> list[Adjusted]:
        return [adjustments.fit(values, rows[k], lacking[k], k) for values in completed]

    fits = parallel_map(fit_one, used, settings.workers, "Fitting studies")
    estimates, covariances, status = (
        np.array([[getattr(fit, name) for fit in study] for study in fits]).swapaxes(0, 1)
        for name in ("estimates", "covariances", "status")
    )
    pooled = Adjusted(*_pooled(estimates, covariances), status.max(axis=0))
    labels = tuple(studies.labels[k] for k in used)
    own = np.array([omitted.index(lacking[k]) for k in used])
    # Imputations that borrow across studies correlate them, so each is meta-analysed first.
    stages = (
        (estimates, covariances) if borrowed else (pooled.estimates[None], pooled.covariances[None])
    )
    results = [
        _meta_analysed(term, stages[0][:, :, j], stages[1][:, :, j], settings.method)
        for j, term in enumerate(terms)
    ]
    coef, variance, df, tau2, weights = map(np.array, zip(*results, strict=True))
    names = tuple(f"without {', '.join(sorted(x))}" if x else "fully adjusted" for x in omitted)
    facts = (
        model.stated(sum(len(rows[k]) for k in used)),
        *model.response.facts(),
        *notes,
        AdjustedJointly(int((own == 0).sum()), len(used), settings.method, settings.replicates),
        PredictionIntervals(),
        *_study_facts(labels, terms, pooled.status, own),
        *imputing,
    )
    title = f"Fully and partially adjusted meta-analysis: {model.response.title()}"
    measured = [name for name in model.formula.measured if name != settings.study]
    basis = Basis(model.table, measured, model, settings.study, settings.seed)
    about = Summary(title, model.response.ratio, facts, basis=basis)
    return Fpama(
        tuple(terms),
        coef,
        variance,
        df,
        tau2,
        labels,
        names,
        own,
        pooled,
        weights.T,
        about,
        settings.seed,
    )


def _idle_studies(
    model: Model, terms: Sequence[str], rows: list[IntArray], lacking: list[frozenset[str]]
) -> dict[int, str]:
    """Those that take no part, even in imputation, each with the reason."""
    essential = {*model.response.outcome_variables}
    essential |= {name for offset in model.formula.offsets for name in offset.variables}
    essential |= {x for b in model.design.blocks if set(b.labels) & set(terms) for x in b.variables}
    idle = {
        k: "without the outcome or the exposure" for k, x in enumerate(lacking) if x & essential
    }
    idle |= {k: "whose rows all have zero weight" for k, own in enumerate(rows) if not len(own)}
    y = model.response.y.evaluate(model.values())
    for names in set(lacking):
        members = [k for k, own in enumerate(lacking) if own == names and k not in idle]
        seen = y[np.concatenate([rows[k] for k in members])] if members else y[:0]
        seen = seen[~np.isnan(seen)]
        if (seen == (0 if model.response.is_survival else seen[:1])).all():
            idle |= dict.fromkeys(members, "where the outcome never varies")
    return dict(sorted(idle.items()))


def _pooled(estimates: FloatArray, covariances: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Rubin's rules for each study's vector of estimates."""
    m, mean = len(estimates), estimates.mean(axis=0)
    deviations = estimates - mean
    between = np.einsum("m...a,m...b->...ab", deviations, deviations) / max(m - 1, 1)
    return mean, covariances.mean(axis=0) + (1 + 1 / m) * between


def _meta_analysed(term: str, estimates: FloatArray, covariances: FloatArray, method: str) -> tuple:
    """Arrays are (data sets, studies, adjustments, ...)."""
    reported = ~np.isnan(estimates.sum(axis=0))
    if (full := reported[:, 0].sum()) < FEWEST_FULL_STUDIES:
        raise DataError(
            f"Only {counted(full, 'study')} can give a fully adjusted estimate of {term!r}; "
            f"relating it to the partially adjusted ones takes {FEWEST_FULL_STUDIES}. Impute the "
            "confounders with analyze(), which assumes more. Dropping one leaves its bias in."
        )
    if (linked := reported[reported[:, 0]].sum(axis=0).min()) < FEWEST_FULL_STUDIES:
        raise DataError(
            f"Only {counted(linked, 'study')} with every confounder can correlate its fully and "
            f"partially adjusted estimates of {term!r}, and it takes {FEWEST_FULL_STUDIES}; the "
            "rest are too small. Impute with analyze(), which assumes more."
        )
    informative = reported.any(axis=1)
    fits = [
        fit_multivariate_meta(np.where(reported, y, np.nan)[informative], S[informative], method)
        for y, S in zip(estimates, covariances, strict=True)
    ]
    coefs, variances = np.array([x.coef for x in fits]), np.array([x.cov[0, 0] for x in fits])
    variance, df = variances[0], informative.sum() - 1.0
    if len(fits) > 1:
        rules = rubin(coefs[:, 0], variances, df)
        variance, df = rules.total, rules.df
    weights = np.zeros(len(informative))
    weights[informative] = np.mean([fit.weights[:, 0] for fit in fits], axis=0)
    return coefs.mean(axis=0), variance, df, np.mean([x.between[0, 0] for x in fits]), weights


def _study_facts(
    labels: Sequence[str], terms: Sequence[str], status: IntArray, own: IntArray
) -> Iterator[Fact]:
    """``status`` is (studies, terms, adjustments), and ``own`` each study's fullest adjustment."""
    for k, j in np.ndindex(status.shape[:2]):
        term, study, codes = terms[j], labels[k], status[k, j]
        fullest, used = codes[own[k]], codes[codes <= FIRTH]
        if fullest > FIRTH:
            yield NoWeight((term,), (study,), REASONS[fullest], fullest_only=bool(len(used)))
        if FIRTH in used:
            yield FirthInStudies((term,), (study,))
        if len(used) and NO_CORRELATION in codes:
            yield OneAdjustment(term, study)
