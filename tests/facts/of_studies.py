"""Runs that record the facts of several studies, and of a posterior."""

from dataclasses import replace

import numpy as np
from facts.runs import (
    CASES,
    DATA,
    QUICK,
    ROW,
    STUDIES,
    WHOLE,
    V,
    Y,
    analysed,
    says,
)

import epimend as em


@says(
    "OrderOverruled", AcrossStudies="imputed on its own (Burgess", FittedByStudy="and 4 studies",
    MetaAnalysed="by REML and with modified Hartung-Knapp confidence intervals (Knapp and",
    PredictionIntervals="Higgins",
    PoolingOrder="within each study, before the meta-analysis",
)  # fmt: skip
def studies_on_their_own():
    return analysed(STUDIES.formula, STUDIES.data, study="study")


@says(
    "PredictionIntervals", MetaAnalysed="fixed-effect", OrderOverruled="call for 'meta-first'",
    AcrossStudies="(adapted from Jolani et al. 2015), as some never measured 'x2'",
    NeverMeasured="In study '1', x2 was never measured",
)  # fmt: skip
def a_study_without_a_covariate():
    data = STUDIES.data.assign(x2=STUDIES.data["x2"].mask(STUDIES.data["study"] == 1))
    return analysed(STUDIES.formula, data, study="study", meta_method="fixed", order="rubin-first")


def spoilt_cases():
    study = CASES["study"]
    return CASES.assign(y=(CASES["y"] * (study != 2)).mask(study == 3, 1 * (CASES["x1"] > 0)))


@says(
    NoWeight="No weight was given to any term in study '2' (no events",
    FirthInStudies="Firth's penalised estimate (Firth 1993) was used for every term in study '3'",
)
def odd_studies():
    return em.two_stage(spoilt_cases(), "y ~ x1", study="study")


@says(
    AdjustedJointly="Fully adjusted fits in 4 studies and partially adjusted fits in all 5",
    GapsImputedFirst="gaps in 'x1' in 1 study were imputed first",
    IdleStudies="left out study '6', without the outcome", OneAdjustment="only its most adjusted",
)  # fmt: skip
def fpama():
    data = em.simulate.meta(6, 60, seed=1).complete[51:]
    study = data["study"]
    data = data.assign(x2=data["x2"].mask(study == 5), y=data["y"].mask(study == 6))
    data.loc[240:245, "x1"] = np.nan
    return em.fpama(data, "y ~ x1 + x2", study="study", **QUICK)


@says(
    StudiesCombined="5 studies", MetaAnalysed="Paule and Mandel's method and with normal",
    Moderated="regressed on x1", HeterogeneityMeasured="Residual heterogeneity was tested",
)  # fmt: skip
def meta_regression():
    return em.meta(Y[:, 0], V[:, 0], "pm", "normal", moderators=Y[:, 1])


@says(
    JointlyMetaAnalysed="matrix method of moments (Jackson et al. 2013), with t(4) intervals",
    CorrelationAssumed="to be 0.3", HeterogeneityTested="Cochran's Q", SingularBetween="singular",
)  # fmt: skip
def multivariate():
    return em.meta(Y / 100, V, "dl", correlation=0.3)


@says(ReportedOnce="One study alone reports 'y2'")
def an_outcome_of_one_study():
    values = np.column_stack([Y[:, 0], [1, *[np.nan] * 4]])
    return em.meta(values, V, correlation=0.3, between="diagonal")


@says("MetaAnalysed", OneStudy="With one study")
def one_study():
    return em.meta([1], [0.1])


def misread(data, formula, **options):
    return em.misclassified(data, formula, chains=2, draws=20, seed=1, workers=1, **options)


@says(
    OutcomeMisread="sensitivity from published counts (9 of 10) and specificity ~ 1, where ~",
    Validated="known in 100 rows of these data", CountsJoined="added to the published counts",
    PriorScales="slope 1,", PosteriorSampled="(seed 1) ran 2 chains of 20 draws.",
    PosteriorMeans="conditional on the random intercepts", NotConverged="DO NOT REPORT",
    FewGroups="groups of 'w'", InterceptsIntegrated="pair were integrated out",
)  # fmt: skip
def misclassified():
    data = WHOLE.assign(true=WHOLE["died"].where(ROW < 100))
    options = {
        "truth": "true",
        "sensitivity": (9, 10),
        "specificity": "~ 1",
        "priors": {"slope": 1},
    }
    return misread(data, "died ~ z + (1 | pair) + (1 | w)", **options)


@says(
    "Validated", ValidationUnused="not used", OwnTruthUnused="own 'true'", PriorDriven="'z'",
    QuadratureFailed="every intercept was sampled", StepsShortened="shorter steps",
    TrajectoriesFixed="fixed length", Diverged="divergent", NearChance="probability 100%",
    FewPosteriors="only 2 imputations", PosteriorSampled="each of 2 imputations, whose posteriors",
)  # fmt: skip
def a_posterior_with_every_trouble():
    """No quick run has them all, so the sampler's own account is altered."""
    data = DATA.assign(true=DATA["died"])
    options = {"validation": data, "truth": "true", "sensitivity": 0.95, "specificity": 0.99}
    result = misread(em.impute(data, "died ~ cd4 + z", cycles=1, **QUICK), "died ~ z", **options)
    mixture = result._mixture
    first, second = mixture.posteriors
    settings = replace(first.settings, acceptance=0.99, stop_at_turns=False)
    changes = {"quadrature_failed": True, "diverged": ~first.diverged, "draws": first.draws + 1}
    chances = {name: own / 3 for name, own in mixture.patterns.chances.items()}
    result._mixture = replace(
        mixture,
        posteriors=[replace(first, settings=settings, **changes), second],
        patterns=replace(mixture.patterns, chances=chances),
        prior_share=np.array([0, 1]),
    )
    return result
