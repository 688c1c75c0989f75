"""Runs that record the choices and fallbacks of imputation."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from facts.runs import (
    DATA,
    QUICK,
    ROW,
    analysed,
    says,
    scenario,
)

import epimend as em
from epimend.stats.em import IncompleteNormal
from epimend.stats.mixing import mixing


@says(
    "SmoothStandIns", "WeighedByOutcome",
    ModelFitted="logistic regression model cd4 > 100 ~ time + z to 300 rows.",
    Conditionals="cd4 by logistic regression for the side of the threshold, followed by predic",
    EventsImputed="first imputation's", FirthPenalty="Firth's method (Firth 1993)",
)  # fmt: skip
def a_threshold_as_the_outcome():
    return analysed("cd4 > 100 ~ time + z", penalty="firth")


@says(
    SmoothStandIns="a smooth term joined cut(cd4, c(100)); an unpenalised spline stood in for ps",
    SplinePenalised="cubic B-splines, with 4.0 effective degrees of freedom",
    Skewed="cd4 was imputed as log(cd4)",
)
def steps_and_splines():
    return analysed("Surv(time, died) ~ cut(cd4, [100]) + pspline(z)", cycles=2)


@says(AdditiveError="estimated from", TruthDrawn="Keogh")
def replicates():
    return scenario("replicates", cycles=2)


@says(Calibrated="true value of x was taken from")
def gold_standard():
    return scenario("gold", cycles=2)


@says(BeyondLimit="as lying beyond the detection limit")
def detection_limit():
    return scenario("detection-limit", cycles=2)


@says("GapsFilled", MisreadingStated="sensitivity estimated as 95/100 and specificity 1,")
def stated_accuracy():
    return analysed("died ~ z", errors={"died": em.Error(sensitivity=(95, 100), specificity=1)})


@says(MisreadingLearnt="misclassification of x was estimated from")
def validated_category():
    return scenario("validated", cycles=2)


@says(OutcomeStandIn="by logistic regression")
def risk_ratio():
    return scenario("risk-ratio", cycles=2)


@says(LostImputed="untraced rows were imputed from", Conditionals="time after last contact")
def loss_to_follow_up():
    people = em.simulate.cohort(1500, loss=True, seed=1).data
    people = people.assign(
        died=people["died"].mask((people["lost"] == 1) & (people["traced"] != 1))
    )
    return analysed("Surv(time, died) ~ age", people, last_contact="last_contact", cycles=1)


@says(
    Conditionals="vl by our own function mean", MatchedByRank="Draws of cd4 were matched",
    Constant="Gaps in one were given its only", Relabelled="gender only relabelled sex",
)  # fmt: skip
def every_column():
    def mean(y, X, X_new, rng):
        return np.full(len(X_new), y.mean())

    data = DATA[["cd4", "vl", "sex"]].assign(
        gender=(ROW % 2.0 + 0 * DATA["vl"]), one=1 + 0 * DATA["vl"]
    )
    return em.impute(data, models={"vl": mean}, cycles=1, **QUICK)


def numbers(n=300, seed=1):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(n, 3)), columns=["y", "x", "z"])


def hiding(data, *names, every=4):
    return data.assign(
        **{name: data[name].mask(np.arange(len(data)) % every == 0) for name in names}
    )


@says(Gained="the model of the outcome gained: curve in x")
def a_curve_that_the_analysis_lacks():
    data = numbers().eval("y = y + 2 * x**2 > 2")
    return analysed("y ~ x + z", hiding(data, "x", "z"), cycles=2)


@says(
    GainedInStudies="gained terms in 1 of 2 studies", Imputed="burn-in of up to",
    InStudy="few observed values for its predictors, so its model was regularised (study b)",
)  # fmt: skip
def studies_that_differ():
    data = hiding(numbers().eval("y = y + 2 * x**2 > 2"), "x", "z").assign(study="a")
    data.loc[296:, "study"], data.loc[296:, "y"] = "b", [True, False, True, False]
    return em.impute(
        data, "y ~ x + z", study="study", across="within", method="compatible", cycles=2, **QUICK
    )


@says(Regularised="'x' has few observed values")
def few_rows():
    return em.impute(hiding(numbers(7), "x"), "y ~ x + z", **QUICK)


@says(RidgeAdded="few observed values", CurvesWeakened="method='emb' can weaken curves")
def few_rows_for_em():
    return em.impute(hiding(numbers(9), "x"), "y ~ x * z", method="emb", **QUICK)


@says(RidgeRaised="worth up to 3 rows")
def a_bootstrap_sample_that_needs_a_ridge():
    fit = IncompleteNormal.fit

    def stubborn(self, start, variances, weights, ridge):
        found = fit(self, start, variances, weights, ridge)
        return found if weights is None or ridge else replace(found, change=found.change + 1)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(IncompleteNormal, "fit", stubborn)
        return em.impute(hiding(numbers(), "x"), "y ~ x", method="emb", **QUICK)


@says(Collinear="exactly collinear")
def columns_that_determine_each_other():
    data = hiding(numbers().eval("z = 0.37 * x + 1.21 * y"), "z")
    return em.impute(
        data, method="emb", bounds={"x": (-9, 9), "y": (-9, 9), "z": (-99, 99)}, **QUICK
    )


@says(MixedSlowly="mixed slowly for the mean of x (R-hat 1.30)")
def chains_that_never_satisfy():
    def doubtful(traces, negligible):
        state = mixing(traces, negligible)
        return replace(state, rhat=0 * state.rhat + 1.3, drifting=state.drifting & False)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("epimend.imputation.samplers.mixing", doubtful)
        patch.setattr("epimend.imputation.samplers.lingers", lambda *_: False)
        patch.setattr("epimend.imputation.samplers.CYCLE_SCHEDULE", (15,))
        return em.impute(hiding(numbers(), "x", "z"), "y ~ x + z", **QUICK)


def counts(spread):
    rng, data = np.random.default_rng(2), numbers()
    return data.assign(y=rng.poisson(rng.gamma(1, 3, 300)) if spread else rng.binomial(8, 0.5, 300))


@says(CountsWidened="it was drawn from a negative binomial", OutcomeWidened="binomial likelihood")
def overdispersed_counts():
    return analysed(
        "y ~ x", hiding(hiding(counts(True), "x"), "y", every=7), family="poisson", cycles=2
    )


@says("CountsWidened", "OutcomeWidened", "KeptNonNegative", Conditionals="y by Poisson regression")
def underdispersed_counts():
    return analysed(
        "y ~ x", hiding(hiding(counts(False), "x"), "y", every=7), family="poisson", cycles=2
    )


@says(OrderDefied="multinomial rather than ordinal", Conditionals="g by multinomial regression")
def codes_without_an_order():
    data = numbers(600)
    data["g"] = np.array([2, 1, 3])[np.digitize(data["x"] + data["z"] / 2, [-0.5, 0.5])]
    return em.impute(hiding(data[["x", "g"]], "g"), **QUICK)


@says(LevelEmpty="multinomial regression stood in for its ordinal model")
def a_level_without_weight():
    data = hiding(numbers().assign(g=ROW % 3, w=1.0 * (ROW % 3 > 0)), "g")
    return em.impute(data, "y ~ g", weights="w", kinds={"g": "ordinal"}, cycles=1, **QUICK)


@says(SideEmpty="predictive mean matching alone")
def a_study_on_one_side_of_the_threshold():
    data = hiding(numbers().assign(study=ROW // 150).eval("y = y + 9 * study"), "y")
    return em.impute(data, "y > 0 ~ x", study="study", across="within", **QUICK)


def measured_once():
    data = numbers().assign(study=ROW // 100)
    return data.assign(x=data["x"].where(data["study"] == 0))


@says(TwoStageInstead="For x, two-stage imputation stood in for MLMI, as only one study informed")
def mlmi_from_one_study():
    return em.impute(measured_once(), "y ~ x", study="study", across="mlmi", **QUICK)


@says(AverageIntercept="never measured x were given the average intercept.")
def stratified_without_a_covariate():
    return em.impute(measured_once(), "y ~ x", study="study", across="stratified", **QUICK)


@says(KeptNonNegative="x was never recorded below zero")
def an_amount():
    data = numbers().assign(x=np.random.default_rng(2).uniform(size=300))
    return em.impute(hiding(data, "x", every=2), "y ~ x", scales={"x": "identity"}, **QUICK)


def visits():
    data = numbers().assign(id=ROW // 5, day=ROW % 5)
    return data.assign(z=np.repeat(data["z"][:60].to_numpy(), 5), y=data["y"] + np.sin(ROW // 5))


@says(
    RowsTogether="id an unstructured covariance over the 5 values of day (adapted from Enders",
    SameThroughout="z to be the same throughout each id",
    OutcomeMixed="mixed model's, with random effects for id",
)  # fmt: skip
def repeated_measures():
    return em.impute(hiding(visits(), "x", "z"), "y ~ x + z + (1 | id)", cycles=1, **QUICK)


@says(
    NeighbouringVisits="neighbouring measurements of x",
    CarriedForward="In 60 rows, x repeated the measurement before it",
)
def time_updated_markers():
    data = visits().assign(end=ROW % 5 + 1 + ROW // 5 / 99, died=1 * (ROW % 15 == 4))
    data["x"] = data["x"].mask(data["day"] == 1).ffill()
    options = {"cluster": "id", "method": "emb", "errors": {"x": 0.2}}
    return em.impute(data, "Surv(day, end, died) ~ x", **options, **QUICK)


@says(
    OnlyWhere="imputed x only where smoker == 1", SkipFound="'x' is recorded only where smoker",
    WorkedOut="worked out total as y + z", RelationBroken="In 1 row, the recorded 'total'",
)  # fmt: skip
def skips_and_sums():
    data = hiding(numbers().assign(smoker=1 * (ROW % 3 > 0)), "x", "z").eval("total = y + z")
    data.loc[data["smoker"] == 0, "x"], data.loc[1, "total"] = np.nan, 9
    return em.impute(data, derived={"total": "y + z"}, cycles=1, **QUICK)


def readings():
    data = numbers().assign(sex=ROW % 2)
    return data.assign(true=data["x"], x=data["x"] + data["z"] / 3)


@says(Calibrated="linear in the true value, with normal error, as calibrated against 'true' in 80")
def a_gold_standard_elsewhere():
    error = em.Error(gold="true", validation=readings()[:80])
    return analysed("y ~ x", readings().drop(columns="true"), errors={"x": error}, cycles=2)


@says(
    ErrorCarriedOver="how the error in x depends on 'sex', so it was taken not to",
    Calibrated="linear in the true value",
)
def only_women_were_validated():
    data = readings().assign(true=lambda own: own["true"].where(own["sex"] == 1))
    return analysed("y ~ x + sex", data, errors={"x": em.Error(gold="true")}, cycles=2)
