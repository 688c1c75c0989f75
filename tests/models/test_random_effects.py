"""Quadrature, frailty, nested and crossed factors, and intervals for their variances."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import epimend as em
from epimend.stats import frailty_likelihood
from epimend.stats.mixed_precision import Precision

REFERENCE = json.loads((Path(__file__).parents[1] / "reference/random_effects.json").read_text())
DATA = pd.DataFrame(REFERENCE["data"])
FRAILTY = "Surv(time, died) ~ x + treated + (1 + x | clinic)"


@pytest.mark.parametrize("peer", REFERENCE["fits"], ids=lambda f: f"{f['formula']} {f['options']}")
def test_agrees_with_lme4_and_coxme(peer):
    fit = em.fit(DATA, peer["formula"], **peer["options"])
    # The peers' optimisers and numerical Hessians are good to about three digits.
    assert_allclose((fit.coef - peer["coef"]) / fit.se, 0, atol=0.002)
    assert_allclose(fit.se, peer["se"], rtol=0.003)
    assert_allclose(fit.variance_components()["sd"], np.sqrt(peer["variances"]), atol=0.002)


def test_quadrature_with_a_slope_maximises_the_integral_on_a_plain_grid():
    rng, (k, m) = np.random.default_rng(1), (100, 5)
    x, b = rng.normal(size=(k, m)), rng.normal(0, 1.3, (2, k, 1))
    y = rng.binomial(1, special.expit(b[0] + (0.7 + b[1]) * x))
    grid = np.linspace(-5.4, 5.4, 28)
    u = np.array(np.meshgrid(grid, grid)).reshape(2, -1, 1, 1)
    weights = np.exp(-(u**2).sum(axis=0).ravel() / 2)

    def loglik(t):
        eta = t[0] + t[2] * u[0] + (t[1] + t[3] * u[0] + t[4] * u[1]) * x
        return np.log(weights @ special.expit((2 * y - 1) * eta).prod(axis=2)).sum()

    def slopes(fit):
        loadings = np.linalg.cholesky(fit.components.between)[np.tril_indices(2)]
        return np.abs(optimize.approx_fprime(np.append(fit.coef, loadings), loglik, 1e-6)).max()

    data = pd.DataFrame({"g": np.repeat(np.arange(k), m), "x": x.ravel(), "y": y.ravel()})
    # Standard errors are about 0.25, so a slope of 0.04 is a hundredth of one.
    assert slopes(em.fit(data, "y ~ x + (1 + x | g)")) < 0.04
    assert slopes(em.fit(data, "y ~ x + (1 + x | g)", quadrature=False)) > 0.4


def test_many_frailties_in_blocks_are_near_their_joint_fit(monkeypatch):
    formula = "Surv(entry, time, died) ~ x + treated + (1 + x | g)"
    data = DATA.assign(g=DATA["person"] // 4)
    joint = em.fit(data, formula)
    monkeypatch.setattr(frailty_likelihood, "MOST_JOINT", 0)
    blocks = em.fit(data, formula)
    assert 0 < np.abs((blocks.coef - joint.coef) / joint.se).max() < 0.05
    assert_allclose(blocks.se, joint.se, rtol=0.01)


def test_strata_absorb_a_frailty():
    stratified = "Surv(time, died) ~ x + strata(clinic)"
    fit = em.fit(DATA, f"{stratified} + (1 | clinic)")
    assert_allclose(fit.coef, em.fit(DATA, stratified).coef, rtol=1e-6)
    assert fit.variance_components()[["sd_low", "sd_high"]].isna().all(axis=None)
    assert "absorb the random 'Intercept'" in repr(fit)


def test_limits_in_balanced_groups_are_those_of_the_mean_squares():
    y = DATA["score"].to_numpy().reshape(15, 60)
    between, within = 60 * y.mean(axis=1).var(ddof=1), y.var(axis=1, ddof=1).mean()
    fit = em.fit(DATA.assign(g=np.arange(900) // 60), "score ~ 1 + (1 | g)")
    limits = fit.variance_components(0.9)[["sd_low", "sd_high"]].to_numpy() ** 2
    ratios = [df / stats.chi2.ppf([0.95, 0.05], df) for df in (14, 15 * 59)]
    assert_allclose(limits, [(between * ratios[0] - within) / 60, within * ratios[1]], rtol=1e-3)


def test_limits_are_near_those_of_the_profile_likelihood():
    table = em.fit(DATA, "score ~ x + treated + (1 | rater) + (1 | person)").variance_components()
    # The profile is of maximum likelihood, which is lower than REML for the 14 raters.
    assert_allclose(table[["sd_low", "sd_high"]][1:], REFERENCE["profile"][1:], rtol=0.01)
    assert_allclose(table[["sd_low", "sd_high"]][:1], REFERENCE["profile"][:1], rtol=0.1)


def test_a_variance_of_zero_has_an_upper_limit():
    table = em.fit(DATA, "score ~ x + treated + (1 | region) + (1 | clinic) + (1 | person)")
    sd, low, high = table.variance_components().iloc[0][["sd", "sd_low", "sd_high"]]
    assert (sd, low) == (0, 0)
    assert 0.3 < high < 1.5


def test_pooled_limits_follow_rubins_rules():
    own = Precision(np.array([0.5]), np.array([200.0]))
    variances = np.exp([[-0.1], [0.0], [0.1]]) - 0.5
    pooled = Precision.pooled([own] * 3, variances)
    assert_allclose(2 / pooled.df, 0.01 + 4 / 3 * 0.01)
    half_width = stats.t.ppf(0.975, 2 * (7 / 4) ** 2) * np.sqrt(0.07 / 3)
    assert np.ptp(np.log(pooled.limits(variances[1], 0.95) + 0.5)) / 2 == pytest.approx(
        half_width, rel=0.02
    )


def test_predictions_are_for_the_typical_group():
    fit = em.fit(DATA, "ill ~ x + (1 | clinic) + (1 | rater)")
    risk = fit.predict({"x": 0}).table().iloc[0]
    assert risk["estimate"] == pytest.approx(special.expit(fit.coef[0]))
    assert risk["se"] == pytest.approx(fit.se[0] * risk["estimate"] * (1 - risk["estimate"]))


def test_a_frailty_models_risk_is_as_uncertain_as_the_mean_of_its_groups():
    rng, g = np.random.default_rng(1), np.arange(6000) % 12
    x, frailty = rng.normal(size=6000), rng.normal(size=12)
    time = rng.exponential(np.exp(-0.5 * x - frailty[g]))
    data = pd.DataFrame({"g": g, "x": x, "time": time, "died": 1})
    risk = em.fit(data, "Surv(time, died) ~ x + (1 | g)").predict({"x": 0}, times=0.5).table()
    hazard = -np.log1p(-risk["estimate"].item())
    assert np.log(hazard) == pytest.approx(np.log(0.5) + frailty.mean(), abs=0.06)  # 3 SEs
    se = risk["se"].item() / (hazard * np.exp(-hazard))
    assert se == pytest.approx(frailty.std(ddof=1) / np.sqrt(12), rel=0.1)


@pytest.mark.filterwarnings("ignore:The .* chains had not converged")
@pytest.mark.parametrize(
    "formula", ["y ~ x + (1 | person) + (1 | rater)", "Surv(time, died) ~ x + (1 | rater)"]
)
def test_imputation_keeps_to_every_factor(formula):
    """Raters differ widely in both columns, so ignoring them takes over a third off the effect."""
    rng, n = np.random.default_rng(1), 1500
    person, rater = np.arange(n) // 5, rng.integers(30, size=n)
    x = rng.normal(2 * rng.normal(size=30)[rater])
    eta = 0.7 * x + 2 * rng.normal(size=30)[rater]
    y, time = rng.normal(eta + rng.normal(size=n)[person]), rng.exponential(np.exp(-eta))
    data = pd.DataFrame({"person": person, "rater": rater}).assign(x=x, y=y, time=time, died=1)
    data = data[[name for name in data if name in formula]]
    result = em.analyze(
        data.assign(x=np.where(rng.random(n) < 0.4, np.nan, x)), formula, m=2, seed=1, workers=1
    )
    complete = em.fit(data, formula)
    # The gaps make a difference with an SD near 0.025.
    assert result.table().loc["x", "estimate"] == pytest.approx(complete.coef[-1], abs=0.09)
    sds = (each.variance_components()["sd"] for each in (result, complete))
    assert_allclose(*sds, rtol=0.12)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("score ~ x + (1 + x | clinic) + (1 | rater)", {}, "random slopes can have one grouping"),
        ("Surv(time, died) ~ x + (1 | clinic/patient)", {}, "frailty model can have one grouping"),
        ("score ~ x + (1 | person) + (1 | clinic:patient)", {}, "into the same groups"),
        ("score ~ x + (1 | clinic/patient) + (1 | clinic)", {}, "must appear once"),
        ("I(clinic + rater) ~ 1 + (1 | clinic) + (1 | rater)", {}, "fit the outcome exactly"),
        ("Surv(time, died) ~ died + (1 | clinic)", {}, "is infinite"),
        (FRAILTY, {"family": "weibull"}, "not offered in Weibull models.*cluster="),
        (FRAILTY, {"weights": "years"}, "cannot be combined with weights="),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(em.EpimendError, match=message):
        em.fit(DATA, formula, **options)


@pytest.mark.parametrize(
    ("left", "message"),
    [
        ("Surv(time, died) ~ strata(treated)", "one baseline hazard"),
        ("Surv(time, status == 1) ~ 1", "beside a competing event"),
    ],
)
def test_risks_that_a_frailty_model_cannot_give(left, message):
    data = DATA.assign(status=DATA["died"] * (1 + DATA["treated"]))
    with pytest.raises(em.EpimendError, match=message):
        em.fit(data, f"{left} + x + (1 | clinic)").predict({"x": 0, "treated": 0}, times=5)
