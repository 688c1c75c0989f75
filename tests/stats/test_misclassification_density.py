"""The array layer of the misclassification model, against plain NumPy and numerical calculus."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import integrate, special, stats

from epimend.stats.misclassification import sampling
from epimend.stats.misclassification.coordinates import log_posterior, place, position_of
from epimend.stats.misclassification.density import log_density
from epimend.stats.misclassification.model import (
    LARGEST_INTEGRATED_GROUP,
    Accuracy,
    Study,
    compact,
)
from epimend.stats.misclassification.sampling import Plan, parameter_bounds, sample_posterior
from epimend.stats.misclassification.tuning import tuned_coordinates
from epimend.stats.nuts import Run, Target, sample_chains
from epimend.stats.quadrature import mean_probability, normal_nodes

ROWS = np.arange(120)
GROUPS = {
    "none": (),
    "one": (ROWS // 4,),
    "nested and crossed": (ROWS // 20, ROWS // 5, ROWS % 3),
    "uneven": (np.sqrt(ROWS).astype(int), ROWS % 2),
    "too large to integrate": (ROWS // 40, ROWS % 2),
}
FINE = np.linspace(-12, 12, 12001)
FINE_WEIGHTS = special.softmax(-(FINE**2) / 2)


def make_study(groups, sensitivity=None, specificity=None):
    rng = np.random.default_rng(0)

    def columns(rows):
        return np.column_stack([np.ones(rows), rng.integers(2, size=rows)])

    def accuracy(known):
        if known is not None:
            return Accuracy.fixed(known, len(ROWS))
        correct, total = rng.integers(5, 9, 6) * 1.0, np.full(6, 9.0)
        return Accuracy(columns(len(ROWS)), columns(6), correct, total, np.array([5, 2.5]))

    count = 2 + 2 * [sensitivity, specificity].count(None) + len(groups)
    return Study(
        x=columns(len(ROWS)),
        offset=rng.choice([0, 0.3], len(ROWS)),
        status=rng.choice(4, len(ROWS), p=[0.6, 0.3, 0.05, 0.05]),
        groups=groups,
        sensitivity=accuracy(sensitivity),
        specificity=accuracy(specificity),
        prior_sd=np.array([5, 2.5]),
        sd_scale=2.5,
        to_units=np.eye(count),
    )


def random_parameters(model, rng):
    theta = rng.normal(0, 0.7, model.effect_starts[-1])
    theta[2 : len(model.prior_sd)] = rng.uniform(0.3, 2, len(model.prior_sd) - 2)
    return theta


def slopes(function, point):
    steps = 1e-5 * np.eye(len(point))
    return np.array([(function(point + step) - function(point - step)) / 2e-5 for step in steps])


def plain_log_density(study, model, theta):
    """Row by row, with nothing merged, and a very fine grid for the integral."""
    value = -0.5 * np.sum((theta[: len(model.prior_sd)] / model.prior_sd) ** 2)
    chances = []
    for part, coefs in [(study.sensitivity, theta[2:4]), (study.specificity, theta[4:6])]:
        chances.append(special.expit(part.main @ coefs)[:, None])
        right = special.expit(part.validation @ coefs)
        value += part.correct @ np.log(right) + (part.total - part.correct) @ np.log1p(-right)
    se, sp = chances
    log_odds = study.x @ theta[:2] + study.offset
    for sd, start in zip(model.sampled_sds, model.effect_starts, strict=False):
        log_odds = log_odds + theta[start + study.groups[sd - 6]]
    sd, groups = 0.0, ROWS
    if model.integrated_sd >= 0:
        sd, groups = theta[model.integrated_sd], study.groups[model.integrated_sd - 6]
    risk = special.expit(log_odds[:, None] + sd * FINE)
    recorded = 1 - sp + (se + sp - 1) * risk
    rows = np.choose(study.status[:, None], [1 - recorded, recorded, 1 - risk, risk])
    return value + sum(
        np.log(rows[groups == group].prod(axis=0) @ FINE_WEIGHTS) for group in np.unique(groups)
    )


@pytest.mark.parametrize("groups", GROUPS)
def test_density_equals_the_plain_formula(groups):
    study = make_study(GROUPS[groups])
    model = compact(study)
    assert (model.integrated_sd < 0) == (groups in ("none", "too large to integrate"))
    theta = random_parameters(model, np.random.default_rng(1))
    # Up to 30 groups, each integrated to better than 1e-6.
    expected = pytest.approx(plain_log_density(study, model, theta), abs=3e-5)
    assert log_density(theta, model, 1.0)[0] == expected


@pytest.mark.parametrize("known", [(None, None), (0.8, None), (None, 1.0), (1.0, 1.0)])
@pytest.mark.parametrize("groups", GROUPS)
def test_gradient_equals_numerical_derivatives(groups, known):
    study = make_study(GROUPS[groups], *known)
    model, rng = compact(study), np.random.default_rng(2)
    draws = np.array([random_parameters(model, rng) for _ in range(5)])
    coordinates = tuned_coordinates(model, parameter_bounds(study), draws)
    position = rng.normal(size=draws.shape[1])
    numerical = slopes(lambda point: log_posterior(point, model, coordinates)[0], position)
    # Central differences with a step of 1e-5 are good to about 1e-8.
    assert log_posterior(position, model, coordinates)[1] == pytest.approx(numerical, abs=1e-6)


def test_coordinates_keep_the_posterior_and_can_be_inverted():
    study = make_study(GROUPS["nested and crossed"])
    model, rng = compact(study), np.random.default_rng(3)
    draws = np.array([random_parameters(model, rng) for _ in range(5)])
    coordinates = tuned_coordinates(model, parameter_bounds(study), draws)
    gaps = []
    for position in rng.normal(size=(3, draws.shape[1])):
        theta = place(position, model, coordinates)[0]
        assert position_of(theta, model, coordinates) == pytest.approx(position)
        jacobian = slopes(lambda point: place(point, model, coordinates)[0], position)
        sds = np.repeat(theta[model.sampled_sds], np.diff(model.effect_starts))
        effects = stats.norm.logpdf(theta[len(model.prior_sd) :], scale=sds).sum()
        expected = log_density(theta, model, 1.0)[0] + effects + np.linalg.slogdet(jacobian)[1]
        gaps.append(log_posterior(position, model, coordinates)[0] - expected)
    assert np.ptp(gaps) < 1e-6


@pytest.mark.parametrize("known", [(None, None), (0.8, None), (None, 0.6)])
def test_no_position_reaches_the_mirror_image(known):
    study = make_study((), *known)
    model, rng = compact(study), np.random.default_rng(4)
    draws = np.array([random_parameters(model, rng) for _ in range(5)])
    coordinates = tuned_coordinates(model, parameter_bounds(study), draws)
    margins = []
    for position in rng.normal(0, 5, (200, draws.shape[1])):
        coefs = place(position, model, coordinates)[0][2:]
        z = np.hstack([study.sensitivity.main, study.specificity.main])
        margins.append(np.mean(z @ coefs) + sum(special.logit(k) for k in known if k))
    assert 0 <= round(min(margins), 12) < 0.1


@pytest.mark.parametrize("rows", [1, 2, 5, LARGEST_INTEGRATED_GROUP])
@pytest.mark.parametrize("sd", [0.05, 1.0, 3.0, 8.0, 20.0])
def test_quadrature_holds_for_large_sds_and_groups(rows, sd):
    nodes, weights = normal_nodes(sd, rows, 1.0)
    cases = np.arange(rows + 1)[:, None]
    for log_odds in -6, -2.5, 0.3:
        exact = stats.binom.pmf(cases, rows, special.expit(log_odds + sd * FINE)) @ FINE_WEIGHTS
        ours = stats.binom.pmf(cases, rows, special.expit(log_odds + sd * nodes)) @ weights
        # Over 10,000 groups, a mean error of 1e-6 adds up to 0.01 in the log density.
        assert np.abs(np.log(ours / exact)) @ exact < 1e-6


def test_mean_probability_equals_adaptive_integration():
    def integrand(u):
        return special.expit(np.array([-4, 1]) + u) @ [0.75, 0.25] * stats.norm.pdf(u, scale=2.5)

    ours = mean_probability(np.array([-4.0, 1.0]), np.array([0.75, 0.25]), 2.5)
    assert ours == pytest.approx(integrate.quad(integrand, -30, 30)[0], rel=1e-6)


def test_inaccurate_quadrature_is_noticed():
    study = make_study((ROWS // 30,))
    model = compact(replace(study, status=np.full(len(ROWS), 3)))
    # Every row is a case, which takes an intercept far beyond the outermost node.
    draws = np.array([[level, 0, 2, 0, 2, 0, 0.5] for level in (-8.0, -4.0)])
    assert sampling.quadrature_error(model, draws) > sampling.QUADRATURE_LIMIT


def test_sampling_the_intercepts_instead_gives_the_same_posterior(monkeypatch):
    rng = np.random.default_rng(5)
    cases = rng.random(len(ROWS)) < special.expit(rng.normal(0, 1.5, 20)[ROWS // 6])
    study = replace(make_study((ROWS // 6,), 0.95, 0.95), status=cases.astype(int))
    integrated = sample_posterior(study, Plan(), rng)
    monkeypatch.setattr(sampling, "quadrature_error", lambda model, _: model.integrated_sd >= 0)
    sampled = sample_posterior(study, Plan(), rng)
    assert (integrated.integrated, integrated.quadrature_failed) == (0, False)
    assert (sampled.integrated, sampled.quadrature_failed) == (None, True)
    gap = integrated.draws.mean(axis=(0, 1)) - sampled.draws.mean(axis=(0, 1))
    noise = np.hypot(integrated.diagnostics.mc_error, sampled.diagnostics.mc_error)
    assert np.all(np.abs(gap) < 4 * noise)


def test_chains_report_divergences_and_end_with_their_last_draw():
    def walled(position):
        return (-0.5 * position @ position if position[0] < 0.5 else -np.inf), -position

    target = Target(walled, np.copy, 1)
    (chain,) = sample_chains(target, [np.full(2, 0.1)], [1], Run(100, 250), 1)
    assert chain.draws.shape == (250, 1)
    assert chain.diverged.any()
    assert np.array_equal(chain.whole[:, 0], chain.draws[1::2, 0])
