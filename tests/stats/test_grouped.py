"""The grouped form of a matrix gives what the plain array gives."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import epimend as em
from epimend.stats import grouped
from epimend.stats.glm import Binomial, Poisson
from epimend.stats.grouped import GroupedMatrix
from epimend.stats.likelihood import Outcome
from epimend.stats.linalg import gram, quadratic


@pytest.mark.parametrize(("q", "at"), [(3, 0), (3, 1), (3, 3), (0, 0)])
def test_products(q, at):
    rng = np.random.default_rng(1)
    own, codes, shared = rng.normal(size=(40, q)), rng.integers(5, size=40), rng.normal(size=(6, 4))
    X, dense = GroupedMatrix(own, codes, shared, at), np.insert(own, [at], shared[codes], axis=1)
    coef, weights, square = rng.normal(size=q + 4), rng.random(40), gram(dense[:9])
    np.testing.assert_array_equal(np.asarray(X), dense)
    np.testing.assert_allclose(X @ coef, dense @ coef)
    np.testing.assert_allclose(weights @ X, weights @ dense)
    np.testing.assert_allclose(dense.T @ X, dense.T @ dense)
    np.testing.assert_allclose(gram(X), gram(dense))
    np.testing.assert_allclose(gram(X, weights), gram(dense, weights))
    np.testing.assert_allclose(quadratic(X, square), np.diag(dense @ square @ dense.T))


@pytest.mark.parametrize("family", [Binomial, Poisson])
def test_exact_slopes_of_the_information(family):
    rng = np.random.default_rng(2)
    X, coef = rng.normal(size=(60, 3)), np.array([0.3, -0.5, 0.2])
    model = family(rng.integers(2, size=60).astype(float), rng.random(60), rng.normal(size=60))
    cov = np.linalg.inv(model.derivatives(X, coef).information)
    differenced = Outcome.information_slopes(model, X, coef, cov)
    np.testing.assert_allclose(model.information_slopes(X, coef, cov), differenced, atol=1e-7)


@pytest.fixture
def sites():
    rng = np.random.default_rng(3)
    site, x = rng.integers(25, size=2000), rng.normal(size=2000)
    z = x + rng.normal(size=2000) + site / 10
    data = pd.DataFrame({"site": site, "x": x, "z": z, "w": rng.uniform(1, 3, 2000)})
    data["y"] = x + 0.3 * z + np.sin(site) + rng.normal(size=2000)
    data["case"] = (data["y"] + rng.logistic(size=2000) > 0.5).astype(int)
    data["kind"] = pd.cut(z + rng.normal(size=2000), [-99, 0, 2, 99], labels=list("abc"))
    return data


def test_a_fit_with_many_levels_agrees_with_statsmodels(sites):
    ours = em.fit(sites, "case ~ x + C(site) + z")
    assert isinstance(ours.samples.first.matrix.X, GroupedMatrix)
    theirs = smf.logit("case ~ x + C(site) + z", sites).fit(disp=0)
    order = [term.replace("[", "[T.") for term in ours.terms]
    np.testing.assert_allclose(ours.coef, theirs.params[order], atol=1e-7)
    np.testing.assert_allclose(ours.se, theirs.bse[order], rtol=1e-5)


@pytest.mark.parametrize(
    ("formula", "gaps", "options"),
    [
        ("y ~ x + z + C(site)", ["z"], {"study": "site", "method": "chained"}),
        ("case ~ x + C(site) + z", ["z", "kind"], {"study": "site", "auxiliary": ["kind"]}),
        ("case ~ C(site) + kind", ["kind"], {"study": "site", "kinds": {"kind": "nominal"}}),
        ("y ~ 0 + C(site) + kind", ["kind"], {"study": "site", "weights": "w"}),
        ("case ~ x + C(site)", ["site"], {"penalty": "firth"}),
        ("y ~ x + C(site)", ["x"], {"cluster": "kind"}),
    ],
)
def test_an_analysis_is_the_same_either_way(sites, monkeypatch, formula, gaps, options):
    for k, name in enumerate(gaps):
        sites[name] = sites[name].mask(sites.index % 7 == k)

    def table():
        return em.analyze(sites, formula, m=2, cycles=2, seed=1, **options).table()

    quick = table()
    monkeypatch.setattr(grouped, "FEWEST_SHARED", 1000)
    monkeypatch.setattr("epimend.data.design_matrix.FEWEST_SHARED", 1000)
    pd.testing.assert_frame_equal(quick, table(), rtol=1e-6)


def test_collinearity_with_many_levels_is_named(sites):
    with pytest.raises(em.DataError, match="size.*collinear"):
        em.fit(sites.assign(size=sites["site"] == 3), "y ~ size + x + C(site)")
