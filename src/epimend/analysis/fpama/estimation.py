"""Fills sporadic gaps, fits every study, and meta-analyses the adjustments jointly."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from epimend.analysis.adjustment import model_without, unmeasured_by_study
from epimend.analysis.fpama.result import Fpama
from epimend.analysis.fpama.study_estimates import Adjusted, Adjustments, Values
from epimend.analysis.study_fits import FIRTH, REASONS
from epimend.core.arrays import FloatArray, IntArray
from epimend.core.errors import DataError, counted, listing
from epimend.core.parallel import parallel_map
from epimend.data.table import Groups
from epimend.imputation.imputer import Imputer
from epimend.imputation.options import Options
from epimend.models.model import Model
from epimend.models.response import RATIOS, TITLES
from epimend.models.result import Summary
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
    essential = {*model.response.outcome_variables}
    essential |= {name for offset in model.formula.offsets for name in offset.variables}
    essential |= {x for b in model.design.blocks if set(b.labels) & set(terms) for x in b.variables}
    rows = [each[model.counted_rows()[each]] for each in studies.rows()]
    used = [k for k, names in enumerate(lacking) if essential.isdisjoint(names) and len(rows[k])]
    notes = list(model.response.notes)
    if idle := [label for k, label in enumerate(studies.labels) if k not in used]:
        notes.append(f"No weight for {listing(idle, 12)}, without the outcome or the exposure.")
    omitted = sorted({frozenset(), *(lacking[k] for k in used)}, key=lambda x: (len(x), sorted(x)))
    completed, imputing, borrowed = _completed(model, studies, lacking, used, settings)
    adjustments = Adjustments(model, omitted, list(terms), settings.replicates, settings.seed)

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
    notes += _study_notes(labels, terms, pooled.status[np.arange(len(used)), :, own])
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
    how = f"{settings.replicates} bootstrap samples" if settings.replicates else "stacked sandwich"
    methods = (
        f"Model: {model.formula.text} ({counted(sum(len(rows[k]) for k in used), 'row')}).",
        f"Fully adjusted fits in {counted((own == 0).sum(), 'study')} and partially adjusted fits "
        f"in all {len(used)} were meta-analysed jointly by {settings.method.upper()}, with t "
        f"intervals. Within-study correlations by {how}.",
        *imputing,
    )
    title = f"Fully and partially adjusted meta-analysis: {TITLES[model.family]}"
    about = Summary(title, RATIOS.get(model.family), methods, tuple(notes))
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
        model,
        settings.study,
        settings.seed,
    )


def _completed(
    model: Model,
    studies: Groups,
    lacking: list[frozenset[str]],
    used: list[int],
    settings: Settings,
) -> tuple[list[Values], list[str], bool]:
    """Values with sporadic gaps imputed, how that was done, and whether studies shared models."""
    table, methods, borrowed = model.table, [], False
    completed = [model.values()]
    for number, names in enumerate(sorted({lacking[k] for k in used}, key=sorted)):
        members = [k for k in used if lacking[k] == names]
        rows = np.flatnonzero(np.isin(studies.codes, members))
        if not any(table[x].missing[rows].any() for x in model.formula.measured if x not in names):
            continue
        own = model_without(model, names, table.subset(rows))
        specification, options = own.specification, Options(study=settings.study)
        seed = settings.seed + number
        imputer = Imputer(
            own.table, own, options, specification.weights, specification.cluster, seed
        )
        imputations = imputer.draw(settings.m, settings.workers)
        completed = completed * (settings.m // len(completed))
        for k, values in enumerate(completed):
            completed[k] = values | {name: values[name].copy() for name in imputations.cells}
            for name, cells in imputations.cells.items():
                completed[k][name][rows[cells.rows]] = cells.values[k]
        borrowed |= imputations.across != "within"
        methods.append(
            f"Gaps in {listing(imputations.cells)} in {counted(len(members), 'study')}: "
            + " ".join(imputations.record.methods)
        )
    return completed, methods, borrowed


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
            f"relating it to the partially adjusted ones takes {FEWEST_FULL_STUDIES}. Drop the "
            "least measured confounder, or impute it with analyze(), which assumes more."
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


def _study_notes(labels: tuple[str, ...], terms: Sequence[str], status: IntArray) -> list[str]:
    return [
        f"{'For' if status[k, j] == FIRTH else 'No weight for'} {terms[j]!r} in study "
        f"{labels[k]!r}: {REASONS[status[k, j]]}."
        for k, j in np.argwhere(status)
    ]
