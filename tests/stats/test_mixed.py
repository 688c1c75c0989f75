import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from epimend import DataError
from epimend.stats import glm, mixed
from epimend.stats.mixed import SeparationError, random_effects

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "mixed.json").read_text())
DATA = {name: np.array(values, dtype=float) for name, values in REFERENCE["data"].items()}
GROUPS = DATA["g"].astype(int) - 1
X = np.column_stack([np.ones(len(GROUPS)), DATA["x"], DATA["treated"]])
Z = X[:, :2]
STRUCTURES = {
    "intercept": [[0]],
    "slope": [[0, 1]],
    "three": [[0, 1, 2]],
    "independent": [[0], [1]],
    "blocks": [[0, 1], [2]],
}
every_family = pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])


def fit_mixed(X, Z, y, groups, family="gaussian", **options):
    return mixed.fit_mixed(X, Z, y, groups, getattr(glm, family.title()), **options)


def se(fit):
    return np.sqrt(fit.cov.diagonal())


@pytest.mark.parametrize(
    "peer", REFERENCE["fits"], ids=lambda f: "{peer}-{family}-{structure}-{reml}".format(**f)
)
def test_agrees_with_r(peer):
    family, blocks = peer["family"], STRUCTURES[peer["structure"]]
    offset = np.log(DATA["time"]) if family == "poisson" else None
    z = X[:, : sum(map(len, blocks))]
    fit = fit_mixed(
        X, z, DATA[family], GROUPS, family, blocks=blocks, reml=peer["reml"], offset=offset
    )
    # The peers' optimisers and numerical Hessians are good to about three digits.
    assert_allclose((fit.coef - peer["coef"]) / se(fit), 0, atol=0.002)
    assert_allclose(se(fit), peer["se"], rtol=0.002)
    assert_allclose(fit.between, peer["between"], atol=0.001)
    assert_allclose(fit.modes, peer["modes"], atol=0.002)
    assert fit.residual_variance == pytest.approx(peer["residual_variance"], rel=1e-4)
    assert fit.loglik == pytest.approx(peer["loglik"], abs=1e-4)
    if "df" in peer:
        assert_allclose(fit.df, peer["df"], rtol=0.002)


def test_balanced_groups_give_the_analysis_of_variance():
    y = np.array([1.0, 3, 4, 6, 10, 12])  # mean squares: 42 between, 2 within
    ones = np.ones((6, 1))
    fit = fit_mixed(ones, ones, y, np.array([0, 0, 1, 1, 2, 2]))
    found = [fit.coef[0], fit.cov[0, 0], fit.between[0, 0], fit.residual_variance, fit.df[0]]
    assert_allclose(found, [6, 7, 20, 2, 2], rtol=1e-3)


@every_family
def test_identical_groups_have_exactly_zero_variance(family):
    x, y = np.tile(X[:40], (4, 1)), np.tile(DATA[family][:40], 4)
    fit = fit_mixed(x, x[:, :2], y, np.repeat(np.arange(4), 40), family)
    assert fit.singular
    assert not fit.between.any()
    assert not fit.modes.any()


@every_family
@pytest.mark.parametrize(("unit", "origin"), [(1e9, 0), (1e-9, 0), (1, 2000)])
def test_units_and_origin_of_a_column_do_not_matter(family, unit, origin):
    moved = X * [1, unit, 1] + [0, origin, 0]
    plain = fit_mixed(X, Z, DATA[family], GROUPS, family)
    fit = fit_mixed(moved, moved[:, :2], DATA[family], GROUPS, family)
    assert_allclose(fit.coef[1:] * [unit, 1], plain.coef[1:], rtol=1e-6)
    assert_allclose(se(fit)[1:] * [unit, 1], se(plain)[1:], rtol=1e-6)
    assert_allclose(fit.df[1:], plain.df[1:], rtol=1e-6)
    assert fit.between[1, 1] * unit**2 == pytest.approx(plain.between[1, 1], rel=1e-6)


@pytest.mark.parametrize(("unit", "origin"), [(1e9, 0), (1e-9, 0), (1, 1e8)])
def test_units_and_origin_of_the_outcome_do_not_matter(unit, origin):
    plain = fit_mixed(X, Z, DATA["gaussian"], GROUPS)
    fit = fit_mixed(X, Z, DATA["gaussian"] * unit + origin, GROUPS)
    assert_allclose(fit.coef[1:] / unit, plain.coef[1:], rtol=1e-5)
    assert_allclose(fit.between / unit**2, plain.between, rtol=1e-5)


def test_huge_counts_give_the_variance_of_the_log_rates():
    counts = np.array([1e6, 3e6, 2e6, 8e6, 5e6])
    ones = np.ones((5, 1))
    fit = fit_mixed(ones, ones, counts, np.arange(5), "poisson")
    assert_allclose(
        [fit.coef[0], fit.between[0, 0]], [f(np.log(counts)) for f in (np.mean, np.var)], 1e-3
    )


@every_family
def test_groups_without_rows_keep_the_prior(family):
    plain = fit_mixed(X, Z, DATA[family], GROUPS, family)
    fit = fit_mixed(X[::-1], Z[::-1], DATA[family][::-1], 2 * GROUPS[::-1], family, n_groups=20)
    assert_allclose(fit.modes[::2], plain.modes, atol=1e-7)
    assert not fit.modes[1::2].any()
    assert_allclose(fit.conditional_covariances[19], fit.between)


@every_family
@pytest.mark.parametrize("factor", [0, 1, 50])
def test_any_warm_start_reaches_the_same_fit(family, factor):
    cold = fit_mixed(X, Z, DATA[family], GROUPS, family)
    start = replace(cold, coef=cold.coef * factor, between=cold.between * factor)
    warm = fit_mixed(X, Z, DATA[family], GROUPS, family, start=start)
    assert_allclose(warm.coef, cold.coef, atol=1e-4)
    assert_allclose(warm.between, cold.between, atol=1e-4)


@every_family
@pytest.mark.parametrize(
    "between", [[[0.5, 0.1], [0.1, 0.3]], [[4, -2], [-2, 1]], [[0, 0], [0, 1]]]
)
def test_random_effects_solve_their_equations(family, between):
    between, coef, y = np.array(between, dtype=float), np.array([-3, 0.5, 0.2]), DATA[family]
    variance = 1.7 if family == "gaussian" else 1.0
    kind = getattr(glm, family.title())
    found = random_effects(X, Z, y, GROUPS, kind, coef, between, variance, n_groups=11)
    eta = X @ coef + (Z * found.modes[GROUPS]).sum(axis=1)
    mean, w = {
        "gaussian": (eta, np.full(len(y), 1 / variance)),
        "binomial": (special.expit(eta), special.expit(eta) * special.expit(-eta)),
        "poisson": (np.exp(eta), np.exp(eta)),
    }[family]
    for group in range(11):
        z = Z * np.equal(GROUPS, group)[:, None]
        assert_allclose(found.modes[group], between @ z.T @ (y - mean) / variance, atol=1e-5)
        expected = np.linalg.solve(np.eye(2) + between @ (z.T * w) @ z, between)
        assert_allclose(found.covariances[group], expected, atol=1e-7)


@every_family
def test_a_fit_reports_the_random_effects_at_its_own_estimates(family):
    fit = fit_mixed(X, Z, DATA[family], GROUPS, family)
    parameters = fit.coef, fit.between, fit.residual_variance
    found = random_effects(X, Z, DATA[family], GROUPS, getattr(glm, family.title()), *parameters)
    assert_allclose(fit.modes, found.modes, atol=1e-7)
    assert_allclose(fit.conditional_covariances, found.covariances, atol=1e-7)


def test_degrees_of_freedom_count_the_groups_a_term_is_learnt_from():
    y, study_level = DATA["poisson"], GROUPS % 2
    fit = fit_mixed(np.column_stack([X, study_level]), Z, y, GROUPS, "poisson")
    assert fit.df.tolist() == [7, 8, np.inf, 7]
    # An intercept for each half of the groups, and a slope on a centred copy of the exposure.
    stratified = np.column_stack([X[:, 2], study_level, 1 - study_level])
    assert fit_mixed(stratified, X[:, 2:] - 0.5, y, GROUPS, "poisson").df[0] == 8


@every_family
def test_intervals_cover_with_five_studies(family):
    rng, runs, covered = np.random.default_rng(0), 300, 0
    groups = np.repeat(np.arange(5), 80)
    for _ in range(runs):
        x = np.column_stack([np.ones(400), rng.normal(size=400)])
        eta = (x * rng.normal([0, 0.3], 0.6, (5, 2))[groups]).sum(axis=1)
        y = {
            "gaussian": rng.normal(eta),
            "binomial": rng.binomial(1, special.expit(eta)),
            "poisson": rng.poisson(np.exp(eta)),
        }[family]
        fit = fit_mixed(x, x, y.astype(float), groups, family)
        covered += abs(fit.coef[1] - 0.3) < special.stdtrit(fit.df[1], 0.975) * se(fit)[1]
    # 93% less two Monte Carlo errors; normal intervals would cover 85 to 88%.
    assert covered / runs > 0.93 - 2 * np.sqrt(0.93 * 0.07 / runs)


def test_a_variance_that_fixed_effects_absorb_is_marked():
    stratified = np.column_stack([np.eye(10)[GROUPS], X[:, 1]])
    fit = fit_mixed(stratified, Z, DATA["gaussian"], GROUPS)
    slope_only = fit_mixed(stratified, Z[:, 1:], DATA["gaussian"], GROUPS)
    assert fit.estimable.tolist() == [False, True]
    assert_allclose(fit.between, np.diag([0, slope_only.between[0, 0]]), rtol=1e-4)


@every_family
def test_no_estimable_variance_leaves_the_fixed_model(family):
    halves = GROUPS % 2
    fit = fit_mixed(np.eye(2)[halves], Z[:, :1], DATA[family], halves, family)
    link = {"gaussian": np.array, "binomial": special.logit, "poisson": np.log}[family]
    assert_allclose(fit.coef, link([DATA[family][halves == k].mean() for k in (0, 1)]), atol=1e-5)
    assert not fit.estimable.any()


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_a_group_without_events_is_kept(family):
    fit = fit_mixed(X, Z, DATA[family] * (GROUPS != 6), GROUPS, family)
    assert fit.modes[:, 0].argmin() == 6


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("warm", [False, True])
def test_separation_is_named_and_a_penalty_mends_it(family, warm):
    start = fit_mixed(X, Z, DATA[family], GROUPS, family) if warm else None
    y = DATA[family] * (1 - DATA["treated"])
    with pytest.raises(SeparationError, match=r"^'treated'.*penalised") as caught:
        fit_mixed(X, Z, y, GROUPS, family, start=start, terms=["Intercept", "x", "treated"])
    assert caught.value.columns.tolist() == [False, False, True]
    fit = fit_mixed(X, Z, y, GROUPS, family, start=start, penalty=np.eye(3) / 2.5**2)
    assert -10 < fit.coef[2] < -3


@every_family
def test_dependent_columns_are_named_unless_penalised(family):
    doubled = np.column_stack([X, X[:, 2]])
    with pytest.raises(DataError, match="'column 4'"):
        fit_mixed(doubled, Z, DATA[family], GROUPS, family)
    fit = fit_mixed(doubled, Z, DATA[family], GROUPS, family, penalty=np.diag([0, 0, 1e-3, 1e-3]))
    plain = fit_mixed(X, Z, DATA[family], GROUPS, family)
    assert_allclose(fit.coef[2:], plain.coef[2] / 2, rtol=0.01)


@pytest.mark.parametrize(
    ("y", "groups", "family", "message"),
    [
        (DATA["gaussian"], 0 * GROUPS, "gaussian", "single study"),
        (DATA["gaussian"], np.arange(len(X)), "gaussian", "no residual"),
        (1.0 * GROUPS, GROUPS, "gaussian", "no residual"),
        (0 * DATA["x"] + 3, GROUPS, "gaussian", "no residual"),
        (DATA["gaussian"] * np.nan, GROUPS, "gaussian", "finite"),
        (DATA["poisson"], GROUPS, "binomial", "0 and 1"),
        (DATA["gaussian"], GROUPS, "poisson", "zero or more"),
    ],
)
def test_impossible_requests_are_refused(y, groups, family, message):
    with pytest.raises(DataError, match=message):
        fit_mixed(X, Z, y, groups, family)
