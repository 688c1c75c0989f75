"""Repeated measures: drop-out, and the covariates of mixed models."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import epimend as em
from epimend.simulate.scenarios import hidden
from epimend.stats.flexible.residuals import Residuals
from epimend.stats.glm import Binomial, Gaussian
from epimend.stats.mixed import fit_mixed
from epimend.stats.mixed_gibbs import MixedChain, Numbers
from epimend.stats.mixed_layout import Layout

MIXED = "y ~ x + (1 | id)"


def assert_mended(whole, data, formula, term, **options):
    """Within what imputation adds to the variance, where complete cases are far beyond that."""
    model = {key: options[key] for key in ("cluster", "family") if key in options}
    want = em.fit(whole, formula, **model).table().loc[term, "estimate"]
    result = em.analyze(data, formula, m=8, seed=1, **options)
    got = result.table().loc[term]
    allowed = 3.5 * got["se"] * got["fmi"] ** 0.5
    assert abs(got["estimate"] - want) < allowed
    shortcut = em.fit(data, formula, complete_cases=True, **model).table().loc[term, "estimate"]
    assert abs(shortcut - want) > allowed
    return result


def in_long_form(**columns):
    people, visits = columns["y"].shape
    own = {x: np.broadcast_to(each, (people, visits)).ravel() * 1.0 for x, each in columns.items()}
    return pd.DataFrame({"id": np.repeat(np.arange(people), visits)} | own)


def after_leaving(log_odds, rng):
    leaves = rng.random(log_odds.shape) < expit(log_odds)
    return (np.cumsum(leaves, axis=1) > leaves).ravel()


@pytest.mark.parametrize(
    ("design", "options"),
    [("drop-out", {}), ("drop-out-serial", {"time": "t"}), ("drop-out-irregular", {})],
)
def test_drop_out(design, options):
    study = em.simulate.structured(design, 6000, seed=1)
    shuffled = study.data.sample(frac=1, random_state=1) if design == "drop-out" else study.data
    assert_mended(study.complete, shuffled, study.formula, "t", **study.options | options)


@pytest.mark.parametrize("outcome", ["binary", "count", "skewed", "outlying", "with a covariate"])
def test_drop_out_from_other_outcomes(outcome):
    rng, t = np.random.default_rng(1), np.arange(4)
    level = rng.normal(size=(1200, 1)) + rng.normal(0, 0.4, (1200, 1)) * t
    noise, x = rng.normal(size=(2, *level.shape))
    x = 0.7 * (x + level)
    y = {
        "binary": lambda: rng.random(level.shape) < expit(2 * level),
        "count": lambda: rng.poisson(np.exp(0.5 * level + 1)),
        "skewed": lambda: np.exp(0.5 * level + 0.25 * noise),
        "outlying": lambda: 5 + level + np.exp(0.8 * noise),
        "with a covariate": lambda: level + 0.5 * (x + noise),
    }[outcome]()
    whole = in_long_form(y=y, x=x, t=t)
    gone = after_leaving(1.5 * np.clip((y - y.mean()) / y.std(), -2, 2) - 1.3, rng)
    data = whole.assign(y=whole["y"].mask(gone), x=whole["x"].mask(gone))
    formula = "y ~ t + x" if outcome == "with a covariate" else "y ~ t"
    family = "poisson" if outcome == "count" else None
    assert_mended(whole, data, formula, "t", cluster="id", family=family)


def test_visits_that_the_formula_does_not_name():
    study = em.simulate.structured("drop-out-serial", 4000, seed=1)
    assert_mended(study.complete, study.data, "y ~ arm", "Intercept", cluster="id")


def test_a_joint_normal_model_is_refused_for_drop_out():
    study = em.simulate.structured("drop-out", 500, seed=1)
    with pytest.raises(em.EpimendError, match="cannot impute 'y' after drop-out"):
        em.impute(study.data, study.formula, cluster="id", method="emb")


@pytest.mark.parametrize(
    ("people", "size", "between", "family"),
    [(1500, 2, 0, None), (1000, 3, -1.5, None), (1500, 3, 0, "poisson"), (8, 600, 0, None)],
)
def test_a_covariate_of_a_mixed_model(people, size, between, family):
    """Its effect between people may differ from that within them, as the model does not know."""
    rng = np.random.default_rng(1)
    x = rng.normal(rng.normal(size=(people, 1)), size=(people, size))
    eta = x + between * x.mean(axis=1, keepdims=True) + rng.normal(0, 0.7, (people, 1))
    y = rng.poisson(np.exp(0.4 * eta)) if family else rng.normal(eta)
    whole = in_long_form(y=y, x=x)
    log_odds = 1.5 * np.clip((y - y.mean()) / y.std(), -2, 2).ravel() - 0.5
    data = whole.assign(x=hidden(whole["x"], log_odds, rng))
    result = assert_mended(whole, data, MIXED, "x", family=family)
    assert people < 20 or "stud" not in str(result)


def test_a_value_for_the_whole_person_follows_all_their_rows():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(400, 1))
    y = rng.normal(x + rng.normal(size=x.shape), size=(400, 15))
    whole = in_long_form(y=y, x=x)
    data = whole.assign(x=hidden(x[:, 0], 1.5 * y.mean(axis=1), rng).repeat(15))
    done = assert_mended(whole, data, MIXED, "Intercept").imputations[0]
    assert (done.groupby("id")["x"].nunique() == 1).all()


def test_a_shift_for_one_arm():
    study = em.simulate.structured("drop-out", 500, seed=1)
    options = {"formula": study.formula, "cluster": "id", "m": 2, "seed": 1, "cycles": 2}
    plain = em.impute(study.data, **options)[0]
    moved = em.impute(study.data, shifts={"y | arm == 1": -2, "y | t > 3": 1}, **options)[0]
    expected = study.data["y"].isna() * (-2 * plain["arm"] + (plain["t"] > 3))
    np.testing.assert_allclose(moved["y"] - plain["y"], expected, atol=1e-12)
    with pytest.raises(em.EpimendError, match="no gaps where arm == 2"):
        em.impute(study.data, shifts={"y | arm == 2": 1}, **options)


@pytest.mark.parametrize(("family", "groups", "size"), [(Gaussian, 500, 3), (Binomial, 40, 50)])
def test_the_sampler_has_the_likelihood_s_centre_and_spread(family, groups, size):
    rng, codes = np.random.default_rng(1), np.repeat(np.arange(groups), size)
    n = len(codes)
    X = np.column_stack([np.ones(n), rng.normal(size=n), rng.normal(size=groups)[codes]])
    eta = X @ [0, 0.5, 0.5] + rng.normal(size=groups)[codes]
    y = rng.normal(eta) if family is Gaussian else 1.0 * (rng.random(n) < expit(eta))
    response = Numbers(y, Residuals(), np.empty((0, n)))
    if family is Binomial:
        response = lambda eta: Binomial(y).row_density(eta, None, rng)  # noqa: E731
    state, draws = None, []
    for _ in range(400):
        chain = MixedChain(
            response, X, 1e-3 * np.eye(3), Layout(codes, groups, X.T[:1]), state, rng
        )
        draws.append((state := chain.run()).coef)
    fit = fit_mixed(X, X[:, :1], y, codes, family)
    se = np.sqrt(fit.cov.diagonal())
    # 400 draws give a mean to 0.06 SD and an SD to 4%; 40 groups add 6% for their unknown variance.
    assert (np.abs(np.mean(draws, axis=0) - fit.coef) < 0.25 * se).all()
    np.testing.assert_allclose(np.std(draws, axis=0), se, rtol=0.2)
