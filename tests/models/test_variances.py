"""Sandwich variances, surveys and tables of counts."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import epimend as em

REFERENCE = Path(__file__).parents[1] / "reference"
R = json.loads((REFERENCE / "surveys.json").read_text())
DATA = pd.read_csv(REFERENCE / "regression.csv")
ROW = np.arange(len(DATA))
DATA = DATA.assign(stratum=ROW % 8, unit=ROW // 8 % (2 + ROW % 2) + 1, few=ROW % 11)
DATA = DATA.assign(lonely=DATA["unit"].where(ROW % 8 > 0, 1), weight=0.5 + ROW % 7)
DESIGN = {"weights": "weight", "cluster": "unit", "survey_strata": "stratum"}
TABLE = pd.DataFrame({"exposed": [1, 1, 0, 0], "ill": [1, 0, 1, 0], "k": [120, 380, 60, 440]})
QUICK = {"m": 2, "seed": 1, "workers": 1}


@pytest.mark.parametrize("case", R, ids=lambda case: f"{case['name']} {case['options']}")
def test_variance_equals_r(case):
    outside = (case["name"] == "domain") & (DATA["stratum"] < 3) & (DATA["unit"] == 1)
    data = DATA.assign(x=DATA["x"].mask(outside))
    table = em.fit(data, case["formula"], complete_cases=True, **case["options"]).table()
    # Both programs iterate, and CR2 takes a series for clusters of slight leverage.
    assert np.abs((table["estimate"] - case["coef"]) / case["se"]).max() < 1e-4
    np.testing.assert_allclose(table["se"], case["se"], rtol=1e-4)
    if case["name"] == "CR2":  # our df are a bound on Bell and McCaffrey's
        assert (table["df"] / case["df"]).between(0.85, 1.001).all()
    elif case["df"]:
        assert table["df"].max() == case["df"]


def test_two_groups_get_welchs_standard_error():
    table = em.fit(DATA.assign(g=ROW < 6), "y ~ g", variance="sandwich").table()
    assert table["se"].iloc[1] == pytest.approx(
        np.hypot(*map(stats.sem, np.split(DATA.y.values, [6])))
    )
    assert table["df"].iloc[0] == pytest.approx(len(DATA) - 7)


def test_risk_ratio_has_its_name_and_variance():
    result = em.fit(TABLE, "ill ~ exposed", family="poisson", counts="k")
    assert result.summary().ratio == "Risk ratio"
    assert result.se[1] == pytest.approx(np.sqrt((380 / 120 + 440 / 60) / 499))
    assert em.fit(DATA, "visits ~ x", family="poisson").summary().ratio == "Rate ratio"


@pytest.mark.parametrize("cluster", [None, "few"])
@pytest.mark.parametrize(
    ("outcome", "family"),
    [("y", "gaussian"), ("visits + 1", "poisson"), ("Surv(years, visits >= 0)", "cox"),
     ("Surv(years, visits >= 0)", "weibull"), ("visits + 1", "negbin")],
)  # fmt: skip
def test_category_of_one_unit_gets_no_interval(outcome, family, cluster):
    data = DATA.assign(g=np.where(DATA["few"] == 3 if cluster else ROW == 3, "lone", "crowd"))
    result = em.fit(data, f"{outcome} ~ x + g", family=family, weights="weight", cluster=cluster)
    assert list(result.table().query("ci_low.isna()").index) == ["g[lone]"]
    assert np.isnan(result.test("g").p_value) and result.test("x").p_value > 0


def test_nothing_derived_from_one_row_gets_an_interval(tmp_path):
    data = DATA.assign(g=np.where(ROW == 3, "lone", "crowd"), x=DATA["x"].mask(ROW % 9 == 0))
    result = em.analyze(data, "y ~ x + g", weights="weight", **QUICK)
    assert result.table()["se"].isna().tolist() == [False, False, True]
    contrasts = result.contrast({"both": {"x": 1, "g[lone]": 1}, "twice": {"x": 2}})
    assert contrasts.table()["se"].isna().tolist() == [True, False]
    predicted = result.predict({"x": [0, 0], "g": ["crowd", "lone"]})
    assert predicted.table()["se"].isna().tolist() == [False, True]
    assert result.curve("x").table()["se"].notna().all()
    result.report(tmp_path / "report.html")
    assert "No interval or test is given" in (tmp_path / "report.html").read_text()


def test_study_with_one_exposed_row_has_no_say():
    data = DATA.assign(s=ROW % 3, e=np.where(ROW % 3, ROW % 2, ROW == 3))
    result = em.two_stage(data, "y ~ e", study="s", weights="weight")
    assert (result.by_study.weights[:, 1] > 0).tolist() == [False, True, True]


def test_joint_test_of_a_survey_is_the_adjusted_wald_test():
    result = em.fit(DATA, "y ~ arm", **DESIGN)
    wald = result.coef[1:] @ np.linalg.solve(result.cov[1:, 1:], result.coef[1:])
    assert result.test("arm").p_value == pytest.approx(stats.f.sf(wald / 2 * 11 / 12, 2, 11))


def test_published_obesity(real_data):
    data = em.read(real_data("nhanes.csv"))
    data = data[data["SurveyYr"] == "2011_12"]
    adult = (data["Age"] >= 20) & (data["PregnantNow"] != "Yes")
    design = {
        "weights": data["WTMEC2YR"] * adult,
        "cluster": "SDMVPSU",
        "survey_strata": "SDMVSTRA",
    }
    result = em.fit(data, "I(BMI >= 30) ~ 1", family="gaussian", complete_cases=True, **design)
    assert round(100 * result.coef[0], 1) == 35.1


def test_imputation_knows_the_design():
    data = DATA.assign(x=DATA["x"].mask(ROW % 9 == 0))
    problem = em.analyze(data, "y ~ x", **DESIGN, **QUICK).plan.imputer().problem
    assert problem.clusters.max() + 1 == problem.repeats.count == 20
    assert "weight" in problem.auxiliary


def test_counts_and_cbind_are_the_people_that_they_count():
    wide = pd.DataFrame({"exposed": [1, 0], "ill": [120, 60], "well": [380, 440], "all": 500})
    for result in (
        em.fit(TABLE, "ill ~ exposed", counts="k"),
        em.fit(wide, "cbind(ill, well) ~ exposed"),
        em.fit(wide, "cbind(ill, all - ill) ~ exposed"),
    ):
        assert result.coef[1] == pytest.approx(np.log(120 * 440 / 380 / 60))
        assert result.se[1] == pytest.approx(np.sqrt((1 / TABLE["k"]).sum()))


def test_people_of_one_row_are_imputed_apart():
    table = pd.concat([TABLE, pd.DataFrame({"exposed": [np.nan], "ill": 1, "k": 90}, index=[4])])
    imputed = em.impute(table, "ill ~ exposed", counts="k", **QUICK)
    assert 0.4 < imputed[0].loc[4, "exposed"].mean() < 0.9  # two thirds of other cases are
    again = em.fit(imputed, "ill ~ exposed", counts="k")
    assert again.coef == pytest.approx(em.fit(imputed, "ill ~ exposed").coef)
    with pytest.raises(em.DataError, match="imputed as one person"):
        em.fit(em.impute(table, "ill ~ exposed", **QUICK), "ill ~ exposed", counts="k")


@pytest.mark.parametrize(
    ("data", "formula", "options", "words"),
    [
        (TABLE, "ill ~ exposed", {"weights": "k"}, "counts='k'"),
        (TABLE, "ill ~ 1", {"weights": "k"}, "counts='k'"),
        (TABLE.assign(k=0.5), "ill ~ exposed", {"counts": "k"}, "negative or fractional"),
        (TABLE, "ill ~ k", {"counts": "k"}, "cannot also describe"),
        (TABLE, "cbind(k, ill - k) ~ exposed", {}, "is negative"),
        (TABLE, "cbind(2 * k, ill) ~ exposed", {}, "with two columns"),
        (DATA, "y ~ x", {"weights": "weight", "cluster": "unit"}, "survey_strata='stratum'"),
        (DATA, "y ~ x", {"cluster": "few", "survey_strata": "few"}, "No stratum"),
        (DATA, "y ~ x", {"cluster": "few", "variance": "model"}, "would ignore cluster"),
        (DATA, "ill ~ x", {"weights": "weight", "variance": "model"}, "counts="),
        (DATA, "y ~ x + (1 | few)", {"variance": "sandwich"}, "Remove the bar"),
        (DATA, "visits ~ x", {"family": "quasipoisson"}, "allow for overdispersion"),
    ],
)
def test_refusals(data, formula, options, words):
    with pytest.raises(em.EpimendError, match=words):
        em.fit(data, formula, **options)
