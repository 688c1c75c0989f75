"""Inputs to pooling and prediction that could otherwise give a wrong number."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import epimend as em


@pytest.fixture
def data():
    rng = np.random.default_rng(1)
    x = rng.normal(size=240)
    data = pd.DataFrame({"x": x, "y": x + rng.normal(size=240), "study": np.arange(240) % 4})
    return data.assign(
        ill=(data["y"] > 0).astype(int),
        time=rng.exponential(20, 240),
        entry=pd.Timestamp("2020") + pd.to_timedelta(np.rint(100 * x), "D"),
    )


def test_durations_are_days(data):
    fit = em.fit(data, "Surv(time, ill) ~ x", family="weibull")
    expected = fit.predict({"x": 0}, [5, 9]).table()
    pd.testing.assert_frame_equal(
        fit.predict({"x": 0}, pd.to_timedelta([5, 9], "D")).table(), expected
    )


def test_dates_and_numbers_are_not_confused(data):
    fit = em.fit(data, "y ~ entry + study")
    with pytest.raises(em.DataError, match="to dates in 'entry'"):
        fit.predict({"entry": 2, "study": 1})
    with pytest.raises(em.DataError, match="no dates in 'study'"):
        fit.predict({"entry": pd.Timestamp("2020"), "study": pd.Timestamp("2020")})


def test_centres_of_a_study_without_events_are_left_out_with_it(data):
    data = data.assign(ill=data["ill"] * (data["study"] != 3), centre=np.arange(240) // 4 % 2)
    formula = "ill ~ x + C(study) + within(centre, study)"
    expected = em.fit(data[data["study"] != 3], formula).table()
    pd.testing.assert_frame_equal(em.fit(data, formula).table(), expected)


def test_an_outcome_that_is_always_no(data):
    with pytest.raises(em.DataError, match="'no' in every row"):
        em.fit(data.assign(ill="no"), "Surv(time, ill) ~ x")


@pytest.mark.parametrize(
    ("terms", "others", "message"),
    [(["a", "b"], ["b", "c"], "differ in 'a', 'c'"), (["a", "a"], ["a", "a"], "named 'a'")],
)
def test_variances_of_other_terms(terms, others, message):
    numbers = [[1, 2], [1.2, 2.2]]
    with pytest.raises(em.DataError, match=message):
        em.pool(pd.DataFrame(numbers, columns=terms), pd.DataFrame(numbers, columns=others))


def test_text_among_estimates():
    with pytest.raises(em.DataError, match="must all be numbers"):
        em.pool(["0.1", "."], [1, 1])


def test_different_models(data):
    with pytest.raises(em.DataError, match="gaussian models of y with binomial models of ill"):
        em.pool([em.fit(data, "y ~ x"), em.fit(data, "ill ~ x")])


@pytest.mark.parametrize(
    "fitter", [smf.logit, lambda *a: smf.glm(*a, family=sm.families.Binomial())]
)
def test_a_diverged_fit_from_statsmodels(data, fitter):
    data["rare"] = data["ill"] * (data.index < 30)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        sound, diverged = (fitter(f"ill ~ {x}", data).fit(disp=0) for x in ("x", "x + rare"))
    assert em.pool([sound, sound]).coef == pytest.approx(sound.params.to_numpy())
    with pytest.raises(em.DataError, match="'rare' has the largest standard error"):
        em.pool([diverged, diverged])


def test_imputation_does_not_hide_separation(data):
    data = data.assign(ill=(data["x"] > 0) * 1, x=data["x"].mask(data.index % 5 == 0))
    data.loc[data["x"].isna(), "ill"] = np.arange(48) % 2
    with pytest.raises(em.DataError, match="'x' is infinite"):
        em.analyze(data, "ill ~ x", m=5, seed=1)


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ("y ~ x + offset(log(t))", "constant would distort every rate"),
        ("Surv(zero, t, y) ~ x", "event on the day of entry half a day"),
        ("y ~ assay", "too low to detect is not missing"),
        ("y ~ logged", "logarithm of a zero is not"),
    ],
)
def test_advice_warns_against_the_repair_that_would_bias(formula, advice):
    t = np.arange(20.0)
    data = pd.DataFrame({"t": t, "zero": 0, "y": t % 2, "x": t % 3})
    data = data.assign(assay=["ND", *map(str, t[1:])], logged=[-np.inf, *t[1:]])
    with pytest.raises(em.DataError, match=advice):
        em.fit(data, formula)
