"""Runs that record the facts of a model, and of what follows from its fit."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from facts.runs import (
    CASES,
    CD4,
    DATA,
    ERROR,
    EVENTS,
    GAPS,
    QUICK,
    ROW,
    WHOLE,
    analysed,
    says,
)

import epimend as em


@says(
    "TruthDrawn", "CountChosen", "SmoothStandIns", "HazardAsPredictor", "ImputedFor",
    ModelFitted=f"Cox regression model {CD4} to 300 rows ({EVENTS} events)",
    EventsTied="handled by Efron's method (Efron 1977)",
    GapsFilled=f"cd4 ({GAPS.sum()} rows, {GAPS.mean():.1%}), and were imputed as missing at "
    "random.",
    Imputed="2 imputations (seed 1) by chained equations compatible with the analysis model",
    Conditionals="We imputed cd4 by linear regression.",
    CouldGain="could gain shrunken curves",
    WeighedByOutcome="Draws of cd4 were weighted by the likelihood of the outcome, through Metrop",
    Pooled="2 sets of estimates were pooled by Rubin's rules (Rubin 1987), with small-sample",
)  # fmt: skip
@cache
def default():
    return analysed()


@says(
    "Conditionals", "WeighedByOutcome", "CouldGain",
    EventsTied="Breslow's", Imputed="Bayesian-bootstrap weights", HazardAsPredictor="Nelson-Aalen",
    AdditiveError="error in log(cd4) was taken to be additive, normal and independent of all true "
    "values, with SD 0.26",
    TruthDrawn="Blackwell", CountChosen="pilot of 20", CellPriors="normal priors were placed on 1",
    Auxiliary="also used z.", Shifted="log(cd4) were shifted by -1, so that they were missing not",
    GapsFilled="before the shift",
)  # fmt: skip
@cache
def joint_normal():
    options = {"priors": {(0, "cd4"): (90, 5)}, "auxiliary": "z", "shifts": {"log(cd4)": -1}}
    return analysed(method="emb", ties="breslow", m="auto", **ERROR, **options)


@says(
    "Pooled", "Imputed", "EventsTied",
    WeibullHazard="time to the power of a shape", NothingImputed="No value was missing",
    Sandwich="weighted by w, and standard errors were of the sandwich form, clustered by pair",
    ZeroWeight="100 rows with zero weight", EventChosen="The event was status = yes",
)  # fmt: skip
def complete_and_weighted():
    data = WHOLE.assign(status=np.where(WHOLE["died"], "yes", "no"))
    return analysed("Surv(time, status) ~ z", data, family="weibull", weights="w", cluster="pair")


@says("FirthPenalty", CompleteCases=f"leaving out {GAPS.sum()} rows of 300 (cd4: {GAPS.sum()})")
def least_squares_need_no_penalty():
    return em.fit(DATA, "z ~ cd4", penalty="firth", complete_cases=True)


@says(
    ImputedFor=f"made for the analysis model {CD4}", LeftOutOfImputation="did not include 'z'",
    TermsUnforeseen="not tailored to 'cd4:z'",
)  # fmt: skip
def imputed_for_another_model():
    return em.fit(default().imputations, "died ~ cd4 * z")


@says(
    MadeElsewhere="2 imputations that had been made beforehand", ModelUnknown="made elsewhere",
    OriginalsLacking="lacks 'cd4' as first recorded",
)  # fmt: skip
def stacked():
    return em.fit(default().imputations.long(original=False), CD4)


@says(
    "FirthPenalty", ModelFitted="logistic mixed model", WeakPrior="weak normal prior",
    RandomEffects="6 groups of study and was fitted by the Laplace approximation",
    EffectsAbsorbed="absorb the random 'Intercept'",
)  # fmt: skip
def mixed_logistic():
    return em.fit(CASES, "y ~ x1 + C(study) + (1 | study)", penalty="firth")


def _pairs(agreeing):
    y = np.where(2 * agreeing > ROW, ROW // 2 % 2, ROW % 2)
    return pd.DataFrame({"g": ROW // 2, "y": y, "x": WHOLE["z"]})


@says(RandomEffects="adaptive Gauss-Hermite quadrature with", TypicalGroup="median over groups")
def mixed_prediction():
    return em.fit(_pairs(len(ROW) // 3), "y ~ x + (1 | g)").predict({"x": 0})


@says(LaplaceRough="tends to understate variances")
def mixed_without_quadrature():
    return em.fit(_pairs(len(ROW) // 3), "y ~ x + (1 | g)", quadrature=False)


@says(QuadratureUnsettled="still moved")
def mixed_without_discordance():
    return em.fit(_pairs(len(ROW) // 2 - 6), "y ~ 1 + (1 | g)")


@says(RandomEffects="fitted by maximum likelihood", SingularVariance="estimated at zero")
def mixed_without_variation():
    data = pd.DataFrame({"g": ROW // 3, "y": ROW % 3, "x": WHOLE["z"]})
    return em.fit(data, "y ~ x + (1 | g)", reml=False)


@says(SilentGroups="left out 100 rows in study '2', where the outcome never varied")
def a_study_without_events():
    return em.fit(CASES.assign(y=CASES["y"] * (CASES["study"] != 2)), "y ~ x1 + C(study)")


@says(
    CurveAgainst="relative to cd4 = 100, with pointwise confidence intervals. It was pooled",
    Extrapolated="'cd4' was observed from",
)
def curve():
    return default().curve("cd4", at=[50, 1e6], ref=100)


@says(
    IntervalScale="pooled by Rubin's rules (Rubin 1987), and their confidence intervals formed, on "
    "the log cumulative hazard scale",
    TakenAsTrue="new values of cd4 are taken as true",
)
def risks():
    return joint_normal().predict({"cd4": 50}, times=1)


@says(CovariatesHeld="held constant", IntervalScale="Confidence intervals were formed on")
def risks_after_entry():
    return em.fit(WHOLE.assign(entry=0), "Surv(entry, time, died) ~ z").predict({"z": 0}, 1)


@says(
    SurvivalEstimated="product-limit method", SurvivalPooled="pooled over the 2 imputations",
    EmptyGroups="'g[1]', which is empty in some",
)  # fmt: skip
def survival_curves():
    made = em.impute(WHOLE.assign(g=np.r_[np.nan, 1, [0] * 298], w=ROW != 1), "z ~ g", **QUICK)
    made.cells["g"].values[:, 0] = 0, 1
    return em.kaplan_meier(made, "Surv(time, died) ~ g", weights="w")


@says(TestedJointly="by the D1 method")
def joint_test():
    return default().test("log(cd4)")


@says(
    HazardsTested="with log time (Grambsch and Therneau 1994). These tests were pooled over the 2",
    HazardsAssumed="weakens these tests",
)
def proportional_hazards():
    return default().proportional_hazards("log")


@says("HazardsAssumed", HazardsUntested="to test z")
def all_events_at_one_time():
    return em.fit(WHOLE.assign(time=1), "Surv(time, died) ~ z").proportional_hazards()


@says(
    AssumptionsVaried="over the error SD of log(cd4) (0.1, 0.2, 9). At each point, 10 imputations",
    Failed="No result at error SD of log(cd4) 9.", NoTippingPoint="No conclusion changes",
    UnmixedAt="had not mixed at error SD of log(cd4) 0.1",
)  # fmt: skip
def sensitivity():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("epimend.analysis.sensitivity.RHAT_TOLERATED", 0)
        grid = {"log(cd4)": [0.1, 0.2, 9]}
        return analysed(cycles=8).sensitivity(errors=grid, m=10, null=5)


@says(
    ColumnRefused="'code' holds 999", DatesAsText="'seen' holds dates as text",
    EventUnclear="'sex'", EmptyColumns="'none' has no values",
    HoldsImputations="2 stacked imputations", Untouched="'name'",
)  # fmt: skip
def check():
    columns = {"code": np.where(ROW < 9, 999, ROW / 99), "none": np.nan, "name": ROW.astype(str)}
    data = WHOLE.assign(seen=[f"{1 + k % 9}/2/2020" for k in ROW], **columns)
    data = data.assign(name="Ann " + data["name"])
    copies = [data.assign(cd4=cd4, **{".imp": k}) for k, cd4 in enumerate([DATA["cd4"], 1, 2])]
    return em.check(pd.concat(copies))


@says(
    RunsAnalysed="2 simulated data sets (seed 1)", Rehearsed="resample of the complete rows",
    RunsFailed="imputed failed in 1 run. First: Oops",
)  # fmt: skip
def rehearsal():
    study = em.simulate.rehearse(DATA, "z ~ cd4", runs=2, **QUICK)
    failure = pd.DataFrame({"run": [0], "analysis": "imputed", "error": "Oops"})
    return replace(study, failures=failure)


@says(LevelsOrdered="higher level of w (0 < 1 < 2), taken to be the same at every threshold")
def ordered_levels():
    return em.fit(WHOLE, "w ~ z", family="ordinal")


@says(CountsDispersed="squared mean over a parameter theta", ModelFitted="negative binomial")
def dispersed_counts():
    return em.fit(WHOLE, "w ~ z", family="negbin")


@says(CasesConditioned="number of cases in each pair", ModelFitted="conditional logistic")
def matched_cases():
    return em.fit(WHOLE, "died ~ z + strata(pair)")


@says(VisitsAbsent="1 of the 150 values of pair have no row at the last visit")
def a_visit_without_a_row():
    return analysed("z ~ visit", WHOLE.assign(visit=ROW % 2).iloc[:-1], cluster="pair")


_SURVEY = {"weights": "v", "cluster": "unit", "survey_strata": "area"}
_SAMPLED = WHOLE.assign(v=0.5 + ROW % 4, area=ROW % 5, unit=1 + (ROW % 5 > 0) * (ROW % 3))


@says(
    "Sandwich", "SmallSampleSandwich", "MaybeNumberedWithin",
    SurveyDesign="strata area, sampling units unit, weights v",
    DesignDf="13 units in 5 strata gave 8 design degrees", LonelyUnits="In 1 stratum with one",
)  # fmt: skip
def survey():
    return em.fit(_SAMPLED, "died ~ z", **_SURVEY)


@says("SurveyDesign", "SmallSampleSandwich", StrataUnused="claim no gain")
def survival_in_a_survey():
    return em.kaplan_meier(_SAMPLED, "Surv(time, died) ~ 1", **_SURVEY)


@says(
    SmallSampleSandwich="leverage (CR2)", MaybeNumberedWithin="only 3 clusters",
    NoSandwich="a single cluster decides",
)  # fmt: skip
def few_clusters():
    return em.fit(_SAMPLED, "z ~ sex + I(unit == 3)", cluster="unit")


@says("Sandwich", PrecisionWeights="inversely proportional to v")
def weights_of_precision():
    return em.fit(_SAMPLED, "z ~ sex", weights="v", variance="model")


@says("Sandwich", RowsCounted="one row for each person, by w")
def table_of_counts():
    return em.fit(WHOLE, "died ~ z", counts="w")
