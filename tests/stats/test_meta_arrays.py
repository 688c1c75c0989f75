import numpy as np
import pytest
from numpy.testing import assert_allclose

from epimend import DataError
from epimend.stats.meta import METHODS, fit_meta, fit_meta_regression, q_profile


def uneven_studies(batch, k):
    rng = np.random.default_rng(0)
    v = np.exp(3 * rng.normal(size=(batch, k)))
    return rng.standard_t(2, size=v.shape) * np.sqrt(v + 0.3), v


@pytest.mark.parametrize("method", ["dl", "pm", "reml"])
def test_equal_variances_worked_by_hand(method):
    # The sample variance of 1, 2, 6 is 7, of which 1 is within studies.
    fit = fit_meta(np.array([[1.0, 2, 6]]), np.ones((1, 3)), method)
    spread = fit.heterogeneity
    found = [fit.estimate, fit.variance, fit.df, spread.tau2, spread.i2, spread.q]
    assert_allclose(np.ravel(found), [3, 7 / 3, 2, 6, 6 / 7, 14], rtol=1e-9)
    half_width = 12.7062047 * np.sqrt(6 + 7 / 3)  # t on one degree of freedom
    assert_allclose(np.ravel(fit.prediction_interval()), [3 - half_width, 3 + half_width])


@pytest.mark.parametrize("method", METHODS)
def test_a_batch_with_gaps_equals_its_rows_fitted_alone(method):
    y, v = uneven_studies(9, 8)
    absent = np.arange(8) < np.arange(9)[:, None]
    y[absent], v[absent] = np.nan, np.nan
    batch, limits = fit_meta(y, v, method), q_profile(y, v)
    for row in range(8):
        alone = y[None, row, row:], v[None, row, row:]
        fit = fit_meta(*alone, method)
        assert_allclose(batch.estimate[row], fit.estimate[0], rtol=1e-8)
        assert_allclose(batch.variance[row], fit.variance[0], rtol=1e-8)
        assert_allclose(batch.weights[row], np.r_[np.zeros(row), fit.weights[0]], rtol=1e-8)
        assert_allclose(limits.tau2[row], q_profile(*alone).tau2[0], rtol=1e-8)
    assert_allclose([batch.estimate[7], batch.variance[7]], [y[7, 7], v[7, 7]])
    assert np.isnan([batch.heterogeneity.tau2[7], batch.estimate[8], batch.variance[8]]).all()


@pytest.mark.parametrize("method", ["ml", "reml"])
def test_the_highest_of_several_maxima_is_found(method):
    y, v = uneven_studies(1500, 5)

    def loglik(tau2):
        w = 1 / (v + tau2)
        mean = np.average(y, weights=w, axis=1, keepdims=True)
        return (np.log(w) - w * (y - mean) ** 2).sum(1) - (method == "reml") * np.log(w.sum(1))

    curves = np.array([loglik(tau2) for tau2 in [0, *np.geomspace(1e-6, 1e7, 300)]])
    slopes = np.diff(curves, axis=0)
    dips = ((slopes[:-1] < 0) & (slopes[1:] > 0)).any(axis=0)
    assert dips.sum() > 20
    found = fit_meta(y, v, method).heterogeneity.tau2
    assert (loglik(found[:, None]) >= curves.max(axis=0) - 1e-9).all()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_units_only_rescale(method, unit):
    y, v = uneven_studies(20, 6)
    plain, scaled = fit_meta(y, v, method), fit_meta(y * unit, v * unit**2, method)
    assert_allclose(scaled.estimate / unit, plain.estimate, rtol=1e-7)
    assert_allclose(scaled.heterogeneity.tau2 / unit**2, plain.heterogeneity.tau2, rtol=1e-7)
    assert_allclose(q_profile(y * unit, v * unit**2).i2, q_profile(y, v).i2, rtol=1e-7)


@pytest.mark.parametrize("method", METHODS)
def test_a_regression_that_fits_exactly_has_no_heterogeneity(method):
    design = np.column_stack([np.ones(5), np.arange(5.0)])
    fit = fit_meta_regression((design @ [0.3, 0.7])[None], np.full((1, 5), 0.1), design, method)
    assert_allclose(fit.coef[0], [0.3, 0.7])
    assert fit.heterogeneity.tau2[0] == 0


def test_an_estimate_without_a_variance_is_refused():
    with pytest.raises(DataError, match="number 2"):
        fit_meta(np.array([[1.0, 2.0]]), np.array([[1.0, np.nan]]))
