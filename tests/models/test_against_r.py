"""Stored answers of lm, glm, coxph and mice; reference/regression.R makes them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import epimend as em

FOLDER = Path(__file__).parents[1] / "reference"
DATA = pd.read_csv(FOLDER / "regression.csv")
R = json.loads((FOLDER / "regression.json").read_text())


@pytest.mark.parametrize("case", R["fits"], ids=lambda case: f"{case['formula']} {case['options']}")
def test_fit_equals_r(case):
    options, se = dict(case["options"]), np.array(case["se"])
    if options.get("weights") or options.get("cluster"):
        # R's sandwich has no small-sample factor, and that of a survey's one stratum is known.
        units = DATA[options["cluster"]].nunique() if options.get("cluster") else len(DATA)
        options["survey_strata"], se = "all", se * np.sqrt(units / (units - 1))
    else:
        options["variance"] = "model"
    table = em.fit(DATA.assign(all=1), case["formula"], **options).table()
    # Both programs iterate; 1e-4 standard errors is far below anything that gets reported.
    assert np.abs((table["estimate"] - case["coef"]) / se).max() < 1e-4
    assert np.abs(table["se"] / se - 1).max() < 1e-4


@pytest.mark.parametrize("case", R["pools"], ids=lambda case: case["formula"])
def test_pooling_equals_mice(case):
    frames = [DATA.assign(x=np.append(x, DATA["x"][40:])) for x in R["imputed_x"]]
    pooled = em.pool([em.fit(frame, case["formula"]) for frame in frames])
    table = pooled.table()
    for column in ("estimate", "se", "df", "fmi", "p_value", "ci_low"):
        np.testing.assert_allclose(table[column], case[column], rtol=1e-4, err_msg=column)
    test = pooled.test("x", "arm")
    assert test.df1 == 3
    for name, value in case["d1"].items():
        assert getattr(test, name) == pytest.approx(value, rel=1e-4), name


def test_pbc_equals_coxph(real_data):
    formula = "Surv(time, status == 2) ~ age + log(bili) + log(copper) + albumin"
    table = em.fit(em.read(real_data("pbc.csv")), formula, complete_cases=True).table()
    np.testing.assert_allclose(
        table["estimate"], [0.033925122, 0.89353062, 0.34042301, -1.0992556], rtol=1e-6
    )
    np.testing.assert_allclose(
        table["se"], [0.0082245082, 0.11044866, 0.13769227, 0.22668149], rtol=1e-6
    )


def test_flchain_equals_coxph(real_data):
    formula = "Surv(futime, death) ~ age + sex + log(lambda) + strata(flc.grp)"
    table = em.fit(em.read(real_data("flchain.csv")), formula).table()
    np.testing.assert_allclose(table["estimate"], [0.10171277, 0.31252309, 0.52947354], rtol=1e-6)
    np.testing.assert_allclose(table["se"], [0.0023910502, 0.044195988, 0.10353929], rtol=1e-6)
