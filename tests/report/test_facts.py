"""For every fact, a run that records it, and the words that must then say what ran."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

import epimend as em
from epimend.facts.fact import KINDS, as_plain, from_plain, paragraph
from epimend.facts.references import Bibliography

pytestmark = pytest.mark.filterwarnings("ignore:The 2 chains had not converged")
QUICK = {"m": 2, "seed": 1, "workers": 1}
RNG, ROW = np.random.default_rng(1), np.arange(300)
COHORT = em.simulate.hiv(300, seed=1)
WHOLE = COHORT.complete.assign(
    w=ROW % 3, pair=ROW // 2, sex=np.where(ROW % 2, "f", "m"), z=RNG.normal(size=300)
)
DATA = WHOLE.assign(cd4=COHORT.data["cd4"], vl=COHORT.data["vl"])
GAPS, EVENTS = DATA["cd4"].isna(), DATA["died"].sum()
STUDIES = em.simulate.meta(4, 100, seed=1)
CASES = em.simulate.meta(6, 100, family="binomial", seed=1).complete
CD4, ERROR = "Surv(time, died) ~ log(cd4)", {"errors": {"log(cd4)": 0.26}}
Y, V = RNG.normal(size=(5, 2)), np.full((5, 2), 0.1)
RUNS = {}


def says(*absent, **words):
    """By fact: what it must say of this run. The run must not record the ``absent`` ones."""

    def register(run):
        RUNS[run.__name__] = run, words, absent
        return run

    return register


def analysed(formula=CD4, data=DATA, **options):
    return em.analyze(data, formula, **QUICK | options)


def scenario(name, n=300, **options):
    made = em.simulate.scenario(name, n, seed=1)
    return analysed(made.formula, made.data, **made.options | options)


@says(
    "TruthDrawn", "CountChosen", "SmoothStandIns", "HazardAsPredictor", "ImputedFor",
    ModelFitted=f"Cox regression model {CD4} to 300 rows ({EVENTS} events)",
    EventsTied="handled by Efron's method",
    GapsFilled=f"cd4 ({GAPS.sum()} rows, {GAPS.mean():.1%}), and were imputed as missing at random.",
    Imputed="2 imputations (seed 1) by chained equations compatible with the analysis model",
    Conditionals="for cd4, linear regression.",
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
    TruthDrawn="Blackwell", CountChosen="pilot of 20", CellPriors="normal priors were placed on 1 c",
    Auxiliary="also used z.", Shifted="log(cd4) were shifted by -1, so that they were missing not",
    GapsFilled="before the shift",
)  # fmt: skip
@cache
def joint_normal():
    options = {"priors": {(0, "cd4"): (90, 5)}, "auxiliary": "z", "shifts": {"log(cd4)": -1}}
    return analysed(method="emb", ties="breslow", m="auto", **ERROR, **options)


@says(
    "SmoothStandIns", "WeighedByOutcome",
    ModelFitted="logistic regression model cd4 > 100 ~ time + z to 300 rows.",
    Conditionals="for cd4, logistic regression for the side of the threshold, followed by predic",
    EventsImputed="first imputation's", FirthPenalty="Firth's method (Firth 1993)",
)  # fmt: skip
def a_threshold_as_the_outcome():
    return analysed("cd4 > 100 ~ time + z", penalty="firth")


@says(
    SmoothStandIns="a smooth term joined cut(cd4, [100]); an unpenalised spline stood in for pspl",
    SplinePenalised="cubic B-splines, with 4.0 effective degrees of freedom",
    Skewed="cd4 was imputed as log(cd4)",
)
def steps_and_splines():
    return analysed("Surv(time, died) ~ cut(cd4, [100]) + pspline(z)", cycles=2)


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
        return analysed(cycles=4).sensitivity(errors=grid, m=10, null=5)


@says(
    "OrderOverruled", AcrossStudies="imputed on its own (Burgess", FittedByStudy="4 studies contrib",
    MetaAnalysed="estimated by REML and with modified Hartung-Knapp", PredictionIntervals="Higgins",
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
    FirthInStudies="Firth's penalised estimate (Firth 1993) was used for any term in study '3'",
)
def odd_studies():
    return em.two_stage(spoilt_cases(), "y ~ x1", study="study")


@says(
    AdjustedJointly="Fully adjusted fits in 4 studies and partially adjusted fits in all 5",
    GapsImputedFirst="gaps in 'x1' in 1 study were imputed first",
    IdleStudies="left out study '6', without the outcome", OneAdjustment="'x1' in study '1'",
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


@says(
    ColumnRefused="'code' holds 999", DatesAsText="'seen' holds dates as text", EventUnclear="'sex'",
    EmptyColumns="'none' has no values", HoldsImputations="2 stacked imputations",
    Untouched="'name'",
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
    Conditionals="for vl, our own function mean", MatchedByRank="Draws of cd4 were matched",
    Constant="Gaps in one were given its only", Relabelled="'gender' relabels 'sex'",
)  # fmt: skip
def every_column():
    def mean(y, X, X_new, rng):
        return np.full(len(X_new), y.mean())

    data = DATA[["cd4", "vl", "sex"]].assign(
        gender=(ROW % 2.0 + 0 * DATA["vl"]), one=1 + 0 * DATA["vl"]
    )
    return em.impute(data, models={"vl": mean}, cycles=1, **QUICK)


# MORE
@pytest.mark.parametrize("name", RUNS)
def test_facts_say_what_ran(name):
    run, words, absent = RUNS[name]
    facts, cite = run()._printout().facts, Bibliography()
    said = dict.fromkeys(words, "")
    for fact in facts:
        kind = type(fact).__name__
        said[kind] = f"{said.get(kind, '')} {fact.prose(cite) or fact.brief()}"
    assert {kind: said[kind] for kind in words if words[kind] not in said[kind]} == {}
    assert [kind for kind in absent if kind in said] == []
    cited = re.findall(r"\w+\.? (?:19|20)\d\d(?=[);])", paragraph(facts, cite))
    assert len(cite.references) == len(set(cited))
    assert paragraph(from_plain(as_plain(facts)), cite) == paragraph(facts, cite)


def test_every_fact_has_a_run():
    import epimend.analysis.misclassification.result  # noqa: F401

    tested = {kind for _, words, _ in RUNS.values() for kind in words}
    bases = {"Note", "Fallback", "Exclusion", "ErrorModel"}
    # See the tests of further results, saved files, privacy and the misclassified command.
    elsewhere = {"ImputedAsAbove", "SavedSentence", "SavedNote", "PrivateLabels", "PriorsVaried"}
    assert set(KINDS) - tested - bases - elsewhere == set()


def test_further_results_add_only_their_own_methods(methods):
    analysis = default()
    assert methods(analysis.curve("cd4"), analysis).startswith("The curve is relative")
    curves = em.kaplan_meier(analysis.imputations, "Surv(time, died) ~ 1")
    assert "Imputation was as above." in methods(curves, analysis)
    complete = methods(em.fit(DATA, CD4, complete_cases=True), analysis)
    assert ("Only complete cases" in complete, "as above" in complete) == (True, False)
    assert "We made 2 imputations" in methods(analysed(), analysis)
