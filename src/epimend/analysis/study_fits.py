"""The first stage of a two-stage analysis: one model, fitted in each study of each data set."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from epimend.analysis.source import Source
from epimend.core.arrays import BoolArray, FloatArray, IntArray
from epimend.core.parallel import parallel_map, single_threaded
from epimend.data.table import Groups
from epimend.models.sample import Sample
from epimend.stats.glm import Gaussian
from epimend.stats.likelihood import Outcome
from epimend.stats.linalg import DEPENDENT, dependence, gram
from epimend.stats.regression import Regression, regress
from epimend.stats.units import Units

# Why a study has, or lacks, an ordinary estimate of a term.
ORDINARY, FIRTH, NO_ROWS, NO_EVENTS, TOO_FEW_ROWS = range(5)
TOO_FEW_CLUSTERS, NO_CONTRAST, NO_CONVERGENCE, NO_CORRELATION = range(5, 9)
REASONS = (
    "",
    "Firth estimate, as the term separates the outcome",
    "no row with the outcome and all covariates",
    "no events, or nothing but events",
    "too few rows",
    "too few clusters",
    "the term does not vary apart from the others",
    "the fit did not converge",
    "too little information to correlate its estimates",
)
# A variance estimated from the scatter on fewer df gives a weight whose expectation is infinite.
FEWEST_DF = 3
FEWEST_TERM_DF = 1.5  # a sandwich gives a category of two rows or clusters about one


@dataclass(frozen=True)
class StudyFit:
    """On the standardised scale."""

    coef: FloatArray  # (p,)
    cov: FloatArray  # (p, p)
    status: IntArray  # (p,)
    df: float
    term_df: FloatArray  # (p,) no more than that
    influence: FloatArray | None = None  # (units, p)
    start: FloatArray | None = None  # for a fit to similar data


@dataclass(frozen=True)
class StudyFits:
    """Arrays are (imputations, studies, terms); estimates are NaN where a study has none."""

    estimates: FloatArray
    variances: FloatArray
    status: IntArray
    df: FloatArray
    sizes: IntArray  # (studies,)
    events: float


def fit_study(
    sample: Sample,
    likelihood: Outcome,
    X: FloatArray,
    units: Units | None,
    start: FloatArray | None = None,
    influence: bool = False,
) -> StudyFit:
    """Keep every estimate that the study can give, whatever goes wrong with its other terms."""
    model, p = sample.model, X.shape[1]
    firth = model.specification.penalty == "firth"
    if likelihood.effective_size == 0:
        return _nothing(p, NO_EVENTS)
    if len(X) == 1 < p:
        return _nothing(p, TOO_FEW_ROWS)
    fitter = partial(
        regress, likelihood, X, robust=model.robust, units=units, influence=influence,
        contrasts=sample.matrix.unscale,
    )  # fmt: skip
    found: Regression = fitter(start=start, firth=firth)
    coef, cov, status = found.coef[:p], found.cov[:p, :p], np.full(p, ORDINARY)
    pulls = found.influence
    linear, spare_rows = isinstance(likelihood, Gaussian), len(X) - p + found.relations.shape[1]
    spare_clusters = np.inf if units is None else units.df
    if linear and not found.dispersion > 1e-20 * (coef @ coef):
        return _nothing(p, TOO_FEW_ROWS)
    if (linear or model.robust) and spare_rows < FEWEST_DF:
        return _nothing(p, TOO_FEW_ROWS)
    if spare_clusters < FEWEST_DF:
        return _nothing(p, TOO_FEW_CLUSTERS)
    if found.diverged.any() or not found.converged:
        penalised = fitter(firth=True)
        if not penalised.converged:
            return _nothing(p, NO_CONVERGENCE if spare_rows >= FEWEST_DF else TOO_FEW_ROWS)
        # Terms that did not diverge keep their limits, which the separated rows do not affect.
        replaced = found.diverged[:p] | (not found.converged)
        replaced[: model.design.intercept] = True
        coef = np.where(replaced, penalised.coef[:p], coef)
        cov = np.where(replaced | replaced[:, None], penalised.cov[:p, :p], cov)
        cov = np.where(replaced ^ replaced[:, None], 0, cov)
        if pulls is not None and penalised.influence is not None:
            pulls = np.where(replaced, penalised.influence[:, :p], pulls[:, :p])
        status[replaced] = FIRTH
    own_df = np.full(p, np.inf) if found.df is None else found.df
    status[~(own_df >= FEWEST_TERM_DF)] = TOO_FEW_CLUSTERS if model.clusters else TOO_FEW_ROWS
    if found.relations.size:
        status[sample.involved(found.relations)[:p]] = NO_CONTRAST
    start = None if status.any() else found.coef
    df = min(max(found.residual_df, 1), spare_clusters)
    return StudyFit(coef, cov, status, df, np.fmin(own_df, df), pulls, start)


def _nothing(p: int, reason: int) -> StudyFit:
    return StudyFit(np.zeros(p), np.zeros((p, p)), np.full(p, reason), 1, np.ones(p))


def relations_among(sample: Sample) -> FloatArray:
    """Exact relations among the columns; a centred constant counts, though it has rounding left."""
    squares = gram(sample.matrix.X)
    return dependence(squares, DEPENDENT, squares.diagonal() + 1).relations


def informative_rows(source: Source, studies: Groups) -> IntArray:
    """The rows to analyse, in order of study. Imputed outcomes alone give a study no say."""
    model, rows = source.model, source.rows
    gaps: BoolArray = np.any([model.table[x].missing for x in model.response.outcome_variables], 0)
    has_outcome = np.bincount(studies.codes, ~gaps) > 0
    rows = rows[has_outcome[studies.codes[rows]] & model.counted_rows()[rows]]
    return rows[np.argsort(studies.codes[rows], kind="stable")]


def fit_studies(source: Source, studies: Groups, workers: int | None) -> StudyFits:
    model, changing = source.model, source.changing
    rows = informative_rows(source, studies)
    sizes = np.bincount(studies.codes[rows], minlength=len(studies.labels))
    parts = [slice(end - size, end) for end, size in zip(np.cumsum(sizes), sizes, strict=True)]
    values = source.values(0)
    first = Sample.of(model, values, rows)
    p = len(model.design.names)
    units = [
        None if first.units is None or not size else first.units.alone(part)
        for part, size in zip(parts, sizes, strict=True)
    ]

    def likelihoods(values: dict[str, FloatArray]) -> list[Outcome | None]:
        return [
            model.response.likelihood_of(values, rows[part]) if size else None
            for part, size in zip(parts, sizes, strict=True)
        ]

    fixed = likelihoods(values)
    outcome_changes = not set(changing).isdisjoint(model.response.variables)

    def fit_all(starts: list[FloatArray | None], k: int) -> list[StudyFit]:
        values = source.values(k)
        sample = first.updated(values, changing) if k else first
        outcomes = likelihoods(values) if k and outcome_changes else fixed
        return [
            _nothing(p, NO_ROWS)
            if outcome is None
            else fit_study(sample, outcome, sample.matrix.X[part], own, start)
            for outcome, part, own, start in zip(outcomes, parts, units, starts, strict=True)
        ]

    with single_threaded():
        fits = [fit_all([None] * len(parts), 0)]
    starts = [fit.start for fit in fits[0]]
    fits += parallel_map(partial(fit_all, starts), range(1, source.m), workers, "Fitting studies")
    coef, cov, status, df = (
        np.array([[getattr(fit, name) for fit in each] for each in fits])
        for name in ("coef", "cov", "status", "term_df")
    )
    unscale = first.matrix.unscale
    variances = ((unscale @ cov) * unscale).sum(axis=-1)
    # A sandwich variance vanishes where every outcome of a category is the same.
    floor = 1e-16 * (unscale**2).sum(axis=1) * cov.max(axis=(2, 3))[:, :, None]
    status[(status <= FIRTH) & ~(variances > floor)] = TOO_FEW_ROWS
    estimates = np.where(status <= FIRTH, coef @ unscale.T, np.nan)
    return StudyFits(estimates, variances, status, df, sizes, first.events)
