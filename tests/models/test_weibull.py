from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import epimend as em
from epimend.stats.weibull import Weibull

DATA = pd.read_csv(Path(__file__).parents[1] / "reference" / "regression.csv")
FORMULA = "Surv(time, died) ~ x + arm"


def weibull(data, formula=FORMULA, **options):
    return em.fit(data, formula, family="weibull", **options)


def noisy(n, seed, studies=1):
    """The log hazard ratio is 0.8 and the shape 1.6; w is x with reliability 0.74."""
    rng = np.random.default_rng(seed)
    x, study = rng.normal(size=n), rng.integers(studies, size=n)
    death = 700 * (rng.standard_exponential(n) / np.exp(0.8 * x + 0.3 * study)) ** (1 / 1.6)
    end = rng.uniform(100, 1500, n)
    w = np.where(rng.random(n) < 0.15, np.nan, x + 0.6 * rng.normal(size=n))
    time = np.minimum(death, end)
    return pd.DataFrame({"time": time, "died": death < end, "x": x, "w": w, "study": study})


def test_splitting_follow_up_changes_nothing():
    before = DATA.assign(start=0, time=DATA["time"] / 3, died=0)
    rows = pd.concat([before, DATA.assign(start=DATA["time"] / 3)])
    whole = weibull(DATA, weights="w", cluster="id")
    split = weibull(rows, "Surv(start, time, died) ~ x + arm", weights="w", cluster="id")
    assert_allclose(split.coef, whole.coef, rtol=1e-6)
    assert_allclose(split.cov, whole.cov, rtol=1e-5)


def test_an_offset_takes_over_a_coefficient():
    moved = weibull(DATA, FORMULA + " + offset(2 * x)")
    assert_allclose(moved.coef, weibull(DATA).coef - [0, 2, 0, 0], rtol=1e-6)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_unit_of_time_moves_only_the_intercept(unit):
    plain, scaled = weibull(DATA), weibull(DATA.assign(time=DATA["time"] * unit))
    assert_allclose(scaled.table().iloc[1:], plain.table().iloc[1:], rtol=1e-6)
    risks = plain.predict(DATA[:2], 3).table(), scaled.predict(DATA[:2], 3 * unit).table()
    assert_allclose(*risks, rtol=1e-6)


def test_derivatives_with_late_entry_and_groups_match_differences():
    stop, event, start, weights = DATA[["time", "died", "entry", "w"]].to_numpy(float).T
    model = Weibull(stop, event, start, weights, 0.1 * weights, DATA["site"].to_numpy() - 1)
    X = np.column_stack([np.ones(len(DATA)), DATA["x"]])
    best = model.maximise(X).coef

    def slope(part, coef):
        def at(coef):
            return getattr(model.derivatives(X, coef), part)

        return np.array([(at(coef + h) - at(coef - h)) / 2e-6 for h in 1e-6 * np.eye(len(coef))])

    score = model.derivatives(X, best + 0.1).score
    assert_allclose(score, slope("loglik", best + 0.1), rtol=1e-5)
    assert_allclose(score, model.scores(X, best + 0.1).sum(axis=0))
    assert_allclose(model.derivatives(X, best).information, -slope("score", best), atol=1e-4)


def test_compatible_imputation_corrects_the_error_in_any_unit_of_time():
    data, formula = noisy(3000, 1), "Surv(time, died) ~ w"
    options = {"family": "weibull", "errors": {"w": 0.6}, "m": 10, "seed": 1, "workers": 1}
    result = em.analyze(data, formula, **options)
    assert result.imputations.method == "compatible"
    assert abs(result.coef[1] - 0.8) < 3 * result.se[1]
    assert abs(result.fit.extras.coef[0] - np.log(1.6)) < 3 * result.fit.extras.se[0]
    naive = weibull(data, formula, complete_cases=True)
    assert 0.8 - naive.coef[1] > 6 * naive.se[1]
    seconds = em.analyze(data.assign(time=data["time"] * 86_400), formula, **options)
    assert abs(seconds.coef[1] - 0.8) < 3 * seconds.se[1]


@pytest.mark.parametrize("across", ["within", "stratified", "mlmi", "two-stage"])
def test_imputation_across_studies(across):
    result = em.analyze(
        noisy(2400, 2, studies=4), "Surv(time, died) ~ w", family="weibull", errors={"w": 0.6},
        study="study", across=across, interval="normal", m=5, cycles=10, seed=1, workers=1,
    )  # fmt: skip
    # The standard error is 0.04 to 0.05, and the uncorrected estimate is 0.55.
    assert result.table()["estimate"]["w"] == pytest.approx(0.8, abs=0.15)


def test_two_stage_pools_each_studys_own_fit():
    data, formula = noisy(600, 3, studies=3), "Surv(time, died) ~ x"
    fits = [weibull(part, formula) for _, part in data.groupby("study")]
    studies = em.two_stage(data, formula, study="study", family="weibull").studies("x")
    assert_allclose(studies[["estimate", "se"]], [[f.coef[1], f.se[1]] for f in fits], rtol=1e-6)


@pytest.mark.parametrize(
    ("data", "formula", "message"),
    [
        (DATA.assign(time=DATA["time"] - 1), FORMULA, "time is zero at an event"),
        (DATA.assign(entry=-1), "Surv(entry, time, died) ~ x", "entry is negative"),
        (DATA, FORMULA + " + strata(site)", "cannot take strata"),
        (DATA.assign(z=2 * DATA["x"]), FORMULA + " + z", "collinear"),
        (DATA.assign(died=DATA["died"] * (DATA["arm"] != "c")), FORMULA, r"arm\[c\]' is infinite"),
    ],
)
def test_refusals(data, formula, message):
    with pytest.raises(em.EpimendError, match=message):
        weibull(data, formula)
