"""Stored answers of survfit, survreg, cox.zph, pspline and tmerge, from reference/cohort.R."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import epimend as em

FOLDER = Path(__file__).parents[1] / "reference"
DATA = pd.read_csv(FOLDER / "regression.csv")
R = json.loads((FOLDER / "cohort.json").read_text())
NEW = pd.DataFrame(R["new"])
COLUMNS = ("estimate", "se", "ci_low", "ci_high")
EXACT = 1e-8  # closed forms, stored to ten digits
ITERATED = 1e-5  # both programs stop near the maximum, not at it


def cases(name):
    return pytest.mark.parametrize(
        "case", R[name], ids=lambda case: f"{case['formula']} {case.get('options', '')}"
    )


@cases("curves")
def test_kaplan_meier_equals_survfit(case):
    options = dict(case["options"])
    table = em.kaplan_meier(DATA, case["formula"], times=R["times"], **options).table()
    for column in COLUMNS if "weights" in options else (*COLUMNS, "at_risk"):
        assert_allclose(table[column], case[column], rtol=EXACT, err_msg=column)


@cases("weibull")
def test_weibull_equals_survreg(case):
    options, factor = dict(case["options"]), 1
    if "weights" in options:
        # R's sandwich has no small-sample factor, and that of a survey's one stratum is known.
        units = DATA["id"].nunique() if "cluster" in options else len(DATA)
        options["survey_strata"], factor = "all", (1 - 1 / units) ** 0.5
    fit = em.fit(DATA.assign(all=1), case["formula"], **options)
    assert_allclose(fit.coef, case["estimate"], rtol=ITERATED)
    assert_allclose(fit.se * factor, case["se"], rtol=ITERATED)
    assert_allclose(fit.shape()["estimate"], case["shape"], rtol=ITERATED)
    assert_allclose(fit.extras.se * factor, case["log_shape_se"], rtol=ITERATED)
    assert_allclose(fit.predict(NEW, 4.5).table()["estimate"], case["risk"], rtol=ITERATED)


@cases("cox")
def test_proportional_hazards_equals_cox_zph(case):
    fit = em.fit(DATA, case["formula"], **case["options"])
    for transform, expected in case["tests"].items():
        table = fit.proportional_hazards(transform).table()
        assert_allclose(table["statistic"], expected["chisq"], rtol=ITERATED, err_msg=transform)
        assert_allclose(table["p_value"], expected["p"], rtol=ITERATED, err_msg=transform)
        assert table["df"].tolist() == expected["df"]


@cases("cox")
def test_risks_equal_survfit_of_coxph(case):
    table = em.fit(DATA, case["formula"], **case["options"]).predict(NEW, R["times"]).table()
    for column in COLUMNS:
        assert_allclose(table[column], case[column], rtol=ITERATED, err_msg=column)


@cases("splines")
def test_pspline_equals_coxph(case):
    table = em.fit(DATA, case["formula"]).curve("x", case["at"], ref=0).table()
    # Given df, coxph settles for a penalty that comes within 0.1 of it.
    tolerance = ITERATED if "theta" in case["formula"] else 0.1
    assert np.abs((table["estimate"] - case["estimate"]) / case["se"]).max() < tolerance
    assert_allclose(table["se"], case["se"], rtol=tolerance)


@pytest.mark.parametrize("case", R["merged"], ids=lambda case: f"gap {case['gap']}")
def test_time_updated_equals_tmerge(case):
    people, visits = pd.DataFrame(R["people"]), pd.DataFrame(R["visits"])
    rows = em.time_updated(
        people, visits, id="id", time="day", start="entry", stop="exit", event="died",
        gap=case["gap"],
    )  # fmt: skip
    expected = pd.DataFrame(case["rows"])
    pd.testing.assert_frame_equal(rows[expected.columns], expected, check_dtype=False)
