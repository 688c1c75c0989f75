import numpy as np
import pytest
from numpy.testing import assert_allclose

from epimend import DataError
from epimend.stats.meta import fit_meta
from epimend.stats.multivariate_meta import fit_multivariate_meta

BETWEEN = np.array([[1.0, 0.5, -0.3], [0.5, 2.0, 0.2], [-0.3, 0.2, 1.5]])


def studies(k, gaps=True):
    rng = np.random.default_rng(0)
    half = rng.normal(size=(k, 3, 5))
    within = half @ half.mT / 20
    y = (np.linalg.cholesky(within + BETWEEN) @ rng.normal(size=(k, 3, 1)))[:, :, 0]
    if gaps:
        y[:2, 0] = y[1:4, 2] = np.nan
    return y, within


@pytest.mark.parametrize(("method", "alone"), [("moments", "dl"), ("ml", "ml"), ("reml", "reml")])
def test_independent_outcomes_equal_separate_analyses(method, alone):
    y, within = studies(10)
    fit = fit_multivariate_meta(y, within * np.eye(3), method, "diagonal")
    each = fit_meta(y.T, within.diagonal(axis1=1, axis2=2).T, alone, "normal")
    assert_allclose(fit.coef, each.estimate, rtol=1e-5)
    assert_allclose(fit.between, np.diag(each.heterogeneity.tau2), rtol=1e-5)
    assert_allclose(fit.weights.T, each.weights, rtol=1e-5)


@pytest.mark.parametrize("gaps", [False, True])
def test_the_moment_estimate_is_exactly_unbiased(gaps):
    # It is quadratic in the estimates, so its expectation follows from differences about any
    # point where nothing is truncated.
    y, within = studies(14, gaps)

    def estimate(values):
        fit = fit_multivariate_meta(values, within, "moments")
        assert not fit.singular
        return fit.between

    base, h = 10 * y, 0.1
    at_base = estimate(base)
    quadratic = 0
    for s, root in enumerate(np.linalg.cholesky(within + BETWEEN)):
        for column in root.T:
            shift = h * np.outer(np.arange(14) == s, column)
            quadratic += (estimate(base + shift) + estimate(base - shift) - 2 * at_base) / 2 / h**2
    constant = (4 * at_base - estimate(2 * base)) / 3
    assert_allclose(constant + quadratic, BETWEEN, atol=1e-6)


@pytest.mark.parametrize("method", ["fixed", "moments", "reml"])
def test_units_only_rescale(method):
    y, within = studies(7)
    unit = np.array([1e9, 1, 1e-9])
    plain = fit_multivariate_meta(y, within, method)
    scaled = fit_multivariate_meta(y * unit, within * np.outer(unit, unit), method)
    assert_allclose(scaled.coef / unit, plain.coef, rtol=1e-5)
    assert_allclose(scaled.between / np.outer(unit, unit), plain.between, rtol=1e-5)


@pytest.mark.parametrize("method", ["moments", "reml"])
def test_nearly_singular_covariances_give_the_same_answer_in_other_coordinates(method):
    y, within = studies(9, gaps=False)
    blend = np.array([[1, 0, 0], [1, 1e-4, 0], [1, 0, 1e-3]])
    plain = fit_multivariate_meta(y, within, method)
    blended = fit_multivariate_meta(y @ blend.T, blend @ within @ blend.T, method)
    undo = np.linalg.inv(blend)
    assert_allclose(undo @ blended.coef, plain.coef, atol=1e-4)
    assert_allclose(undo @ blended.between @ undo.T, plain.between, atol=1e-3)


@pytest.mark.parametrize("sign", [1, -1])
def test_perfect_correlation_is_an_ordinary_answer(sign):
    x = np.array([-2.0, -1, 0, 1, 2])
    fit = fit_multivariate_meta(np.column_stack([x, sign * x]), np.tile(np.eye(2), (5, 1, 1)))
    # Along the line the sample variance is 5, of which 1 is within studies.
    assert_allclose(fit.between, [[2, 2 * sign], [2 * sign, 2]], rtol=1e-6)
    assert fit.singular


def test_a_start_at_zero_variance_is_escaped():
    y, within = studies(10)
    warm = fit_multivariate_meta(y, within, start=np.zeros((3, 3)))
    assert_allclose(warm.between, fit_multivariate_meta(y, within).between, atol=1e-5)


def test_an_outcome_from_one_study_has_no_estimable_variance():
    y, within = studies(8, gaps=False)
    y[1:, 1] = np.nan
    fit = fit_multivariate_meta(y, within)
    assert fit.estimable.tolist() == [True, False, True]
    assert_allclose(fit.coef[::2], fit_multivariate_meta(y[:, ::2], within[:, ::2, ::2]).coef, 1e-5)


def test_an_indefinite_covariance_is_refused():
    y, within = studies(5, gaps=False)
    within[2, 0, 1] = within[2, 1, 0] = 9
    with pytest.raises(DataError, match="positive definite"):
        fit_multivariate_meta(y, within)
