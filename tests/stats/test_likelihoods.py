import numpy as np
import pytest
from scipy import optimize, stats

from epimend.stats.categorical import Multinomial, Ordinal
from epimend.stats.cox import Cox
from epimend.stats.em import IncompleteNormal
from epimend.stats.glm import Binomial, Poisson
from epimend.stats.likelihood import Outcome
from epimend.stats.mixing import mixing
from epimend.stats.newton import approach
from epimend.stats.predictive import Normal, grid_step, matched_donors, metropolis
from epimend.stats.risk_sets import nelson_aalen, risk_sets

RNG = np.random.default_rng(0)
N = 80
X = np.column_stack([np.ones(N), RNG.normal(size=(N, 2))])
CODES, WEIGHTS = RNG.integers(5, size=N), RNG.integers(3, size=N) * 0.7
SETS = risk_sets(
    CODES + 2.0, (X[:, 1] < 0.5) * 1.0, RNG.integers(2, size=N) * 1.0, CODES % 2, WEIGHTS
)


@pytest.mark.parametrize(
    "model",
    [
        Binomial(CODES % 2, WEIGHTS),
        Poisson(CODES, WEIGHTS, X[:, 2] / 3),
        Multinomial(CODES, 5, WEIGHTS),
        Ordinal(CODES, 5, WEIGHTS),
        Cox(SETS, WEIGHTS),
    ],
    ids=lambda model: type(model).__name__,
)
def test_derivatives_equal_numerical_ones(model):
    coef = model.initial(X) + 0.1
    at = model.derivatives(X, coef)
    score = optimize.approx_fprime(coef, lambda b: model.derivatives(X, b).loglik)
    slope = optimize.approx_fprime(coef, lambda b: model.derivatives(X, b).score)
    np.testing.assert_allclose(at.score, score, atol=1e-4)
    np.testing.assert_allclose(at.information, -slope, atol=1e-4)
    np.testing.assert_allclose(model.total_score(X, coef, np.ones(len(X))), at.score, atol=1e-10)
    multipliers = np.cos(np.arange(len(X)))
    if isinstance(model, Outcome):
        expected = multipliers @ model.scores(X, coef)
    else:
        reweighted = type(model)(CODES, model.levels, WEIGHTS * (multipliers + 1))
        expected = reweighted.derivatives(X, coef).score - at.score
    np.testing.assert_allclose(model.total_score(X, coef, multipliers), expected, atol=1e-10)


def test_nelson_aalen_by_hand():
    sets = risk_sets(np.array([2.0, 1, 2, 3, 0.5]), np.array([1.0, 1, 1, 0, 0]))
    np.testing.assert_allclose(nelson_aalen(sets), [11 / 12, 1 / 4, 11 / 12, 11 / 12, 0])


@pytest.mark.parametrize("per_row", [False, True])
def test_em_finds_the_maximum_of_the_observed_likelihood(per_row):
    rng = np.random.default_rng(0)
    n = 400
    data = rng.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], n).T
    variance = rng.uniform(0.1, 0.4, n) if per_row else np.full(n, 0.25)
    data[1] += np.sqrt(variance) * rng.normal(size=n)
    data[1, data[0] > 0.5] = np.nan
    weights, seen = rng.exponential(size=n), ~np.isnan(data[1])

    def deviance(theta):
        mean, sd, intercept, slope, residual = theta
        first = stats.norm.logpdf(data[0], mean, sd)
        second = stats.norm.logpdf(
            data[1], intercept + slope * data[0], np.sqrt(residual + variance)
        )
        return -(weights @ first + weights[seen] @ second[seen])

    best = optimize.minimize(
        deviance, [0, 1, 0, 0.5, 0.7], bounds=[(-1, 1), (0.1, 2), (-1, 1), (0, 2), (0, 2)]
    ).x
    model = IncompleteNormal(np.vstack([np.ones(n), data]), {2: variance})
    found = model.fit(model.independent(), {2: variance}, weights)
    slope = found.cov[1, 2] / found.cov[1, 1]
    ours = [found.mean[2] - slope * found.mean[1], slope, found.cov[2, 2] - slope * found.cov[1, 2]]
    np.testing.assert_allclose(ours, best[2:], atol=2e-3)  # EM stops 1e-3 short at most


@pytest.mark.parametrize(("low", "high"), [(0.5, 2), (-np.inf, -9), (30, np.inf)])
def test_truncated_draws(low, high):
    rng = np.random.default_rng(0)
    n = 20_000
    draws = Normal(np.zeros(n), 1.0, (np.full(n, low), np.full(n, high))).sample(rng)
    assert stats.kstest(draws, stats.truncnorm(low, high).cdf).pvalue > 1e-4


def test_metropolis_reaches_the_product_of_prior_and_likelihood():
    rng = np.random.default_rng(0)

    def density(x):
        return -((x - 2) ** 2) / 2

    start = np.zeros(20_000)
    draws, _ = metropolis(Normal(start, 1.0), density, start, density(start), 60, rng)
    assert stats.kstest(draws, stats.norm(1, 0.5**0.5).cdf).pvalue > 1e-4


def test_grid_steps_reach_both_arms_of_a_curve():
    rng = np.random.default_rng(0)

    def density(x):
        return -((6 - x**2 / 2) ** 2) / 2

    draws, prior = np.zeros(20_000), Normal(np.full(20_000, 0.1), 1.0)
    for _ in range(8):
        draws = grid_step(prior, density, draws, rng)
    x = np.linspace(-6, 6, 4001)
    mass = np.cumsum(np.exp(density(x)) * stats.norm.pdf(x, 0.1))
    assert stats.kstest(draws, lambda q: np.interp(q, x, mass / mass[-1])).pvalue > 1e-4


def test_matching_uses_every_tied_donor():
    rng = np.random.default_rng(0)
    donors = matched_donors(np.repeat([0.0, 1.0], 50), np.full(5000, 0.9), None, rng)(rng)
    assert donors.min() >= 50
    assert len(set(donors)) > 40


def test_mixing_sees_disagreement_and_common_drift():
    traces = np.random.default_rng(0).normal(size=(10, 30, 3))
    traces[:, :, 1] += 2 * np.arange(10)[:, None]
    traces[:, :, 2] += 0.3 * np.arange(30)
    state = mixing(traces)
    assert state.rhat[0] < 1.1
    assert state.rhat[1] > 2
    assert state.drifting.tolist() == [False, False, True]


@pytest.mark.parametrize("model", [Multinomial(CODES, 5, WEIGHTS), Cox(SETS, WEIGHTS)])
def test_scores_alone_reach_the_maximum_from_an_old_information(model):
    Z = X[:, 1:]
    best, start = model.maximise(Z), np.zeros_like(model.initial(Z))
    old = np.linalg.cholesky(model.derivatives(Z, start).information)
    reached = approach(lambda coef: model.derivatives(Z, coef).score, start, old, 1e-12)
    np.testing.assert_allclose(reached, best.coef, atol=1e-5)
