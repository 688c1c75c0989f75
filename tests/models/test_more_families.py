"""Ordinal, negative binomial and conditional logistic regression."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import epimend as em

REFERENCE = Path(__file__).parents[1] / "reference"
ANSWERS = json.loads((REFERENCE / "families.json").read_text())
DATA = pd.read_csv(REFERENCE / "regression.csv")
DATA = DATA.assign(
    grade=np.digitize(DATA["y"], [-0.5, 0.3, 1]),
    many=DATA["visits"] * (1 + DATA["id"] % 3) ** 2,
    half=DATA["id"] % 2,
)


@pytest.mark.parametrize("theirs", ANSWERS, ids=[each["formula"] for each in ANSWERS])
def test_equal_to_r(theirs):
    fit = em.fit(DATA, theirs["formula"], family=theirs["family"])
    pairs = [(fit, theirs["coef"], theirs["se"])]
    pairs += [(fit.extras, theirs["extras"], theirs["extra_se"])] * bool(theirs["extras"])
    # polr's Hessian is numerical, and a saddlepoint stands in for the largest stratum.
    for ours, coef, se in pairs:
        np.testing.assert_allclose((ours.coef - coef) / se, 0, atol=2e-3)
        np.testing.assert_allclose(ours.se, se, rtol=0.01)


def test_two_ordered_levels_are_logistic_regression():
    for options in ({}, {"weights": "w"}, {"cluster": "id"}):
        ours = em.fit(DATA, "ill ~ x + arm", family="ordinal", **options)
        logistic = em.fit(DATA, "ill ~ x + arm", **options)
        np.testing.assert_allclose(ours.coef, logistic.coef[1:], rtol=1e-6)
        np.testing.assert_allclose(ours.se, logistic.se[1:], rtol=0.02)  # small-sample factors


def test_each_level_is_predicted():
    names = ["none", "mild", "moderate", "severe"]
    data = DATA.assign(grade=pd.Categorical.from_codes(DATA["grade"], names, ordered=True))
    got = em.fit(data, "grade ~ half", family="ordinal").predict({"half": [0, 1]}).table()
    assert list(got.loc[0].index) == names
    np.testing.assert_allclose(got["estimate"].groupby(level=0).sum(), 1)
    # The groups hardly differ, so together they have the table's own shares.
    shares = got["estimate"].groupby(level=1, sort=False).mean()
    np.testing.assert_allclose(shares, np.bincount(DATA["grade"]) / len(DATA), atol=0.005)
    binary = em.fit(DATA, "ill ~ x", family="ordinal").predict({"x": [1.0]}).table().iloc[1]
    np.testing.assert_allclose(
        binary, em.fit(DATA, "ill ~ x").predict({"x": [1.0]}).table().iloc[0]
    )


def test_a_study_that_lacks_a_level_keeps_its_estimate():
    data = DATA[(DATA["site"] != 1) | (DATA["grade"] != 1)]
    studies = em.two_stage(data, "grade ~ x", family="ordinal", study="site").studies("x")
    alone = em.fit(data[data["site"] == 1], "grade ~ x", family="ordinal")
    assert studies["estimate"].iloc[0] == pytest.approx(alone.coef[0], abs=1e-3)


def test_counts_without_overdispersion_give_poisson_s_answer():
    data = DATA.assign(even=np.rint(np.exp(1 + 0.3 * DATA["x"])))
    ours, poisson = (em.fit(data, "even ~ x", family=x) for x in ("negbin", "poisson"))
    np.testing.assert_allclose(ours.coef, poisson.coef, rtol=1e-5)


@pytest.mark.parametrize("design", ["ordinal", "negbin", "matched", "matched-several"])
def test_a_noisy_and_incomplete_exposure(design):
    study = em.simulate.structured(design, 6000, seed=1)
    result = em.analyze(study.data, study.formula, m=6, seed=1, **study.options)
    got, shortcut = (x.table().loc["x"] for x in (result, result.analyses()["complete cases"]))
    assert (
        abs(got["estimate"] - 0.7) / got["se"]
        < 3
        < abs(shortcut["estimate"] - 0.7) / shortcut["se"]
    )


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("arm ~ x", {"family": "ordinal"}, "text does not say their order"),
        ("y ~ x", {"family": "ordinal"}, "2 to 50 levels"),
        ("y ~ x", {"family": "negbin"}, "negative binomial outcome is a count"),
        ("ill ~ x + C(id)", {}, r"Write strata\(id\)"),
        ("y ~ x + strata(id)", {}, r"Add C\(column\)"),
        ("ill ~ x", {"family": "clogit"}, "Name the matched sets"),
        ("ill ~ x + strata(id)", {"weights": "w"}, "one weight to each whole set"),
        ("ill ~ x + half + strata(id)", {}, "half"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(em.EpimendError, match=message):
        em.fit(DATA, formula, **options)
