import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from lifelines import CoxPHFitter

import epimend as em
from epimend.stats.rubin import imputations_needed

ESTIMATES, VARIANCES = [1, 1.2, 1.4], [0.04, 0.05, 0.06]


def test_worked_example():
    row = em.pool(ESTIMATES, VARIANCES, df=100).table().iloc[0]
    assert row["se"] ** 2 == pytest.approx(0.103333, rel=1e-5)
    assert row["df"] == pytest.approx(6.48212, rel=1e-5)
    assert row["fmi"] == pytest.approx(0.618189, rel=1e-5)
    assert row["mc_error"] == pytest.approx((0.04 / 3) ** 0.5)


def test_negative_estimates_mirror_positive_ones():
    plus, minus = (em.pool(np.multiply(s, ESTIMATES), VARIANCES).table().iloc[0] for s in (1, -1))
    assert minus["p_value"] == plus["p_value"] < 1
    assert (minus["ci_low"], minus["ci_high"]) == (-plus["ci_high"], -plus["ci_low"])
    assert plus["df"] == pytest.approx(2 / (0.04 * 4 / 3 / 0.103333) ** 2, rel=1e-4)


@pytest.mark.parametrize(("df", "limit"), [(None, np.inf), (20, 20 * 21 / 23)])
def test_no_between_variance(df, limit):
    row = em.pool([0.1] * 3, [0.25] * 3, df=df).table().iloc[0]
    assert row["se"] == 0.5
    assert row["df"] == pytest.approx(limit)
    assert 0 < row["p_value"] < 1


def test_one_imputation_cannot_be_pooled():
    with pytest.raises(em.DataError, match="at least two"):
        em.pool([1.0], [0.1])


def test_a_failed_fit_is_never_dropped():
    with pytest.raises(em.DataError, match="Imputation 2"):
        em.pool([1.0, np.nan, 1.0], [0.1] * 3)


def test_terms_are_matched_by_name():
    estimates = [{"a": 1.0, "b": 5.0}, {"b": 7.0, "a": 3.0}]
    variances = [{"b": 2.0, "a": 1.0}, {"a": 1.0, "b": 2.0}]
    table = em.pool(estimates, variances).table()
    assert table["estimate"].to_dict() == {"a": 2, "b": 6}
    np.testing.assert_allclose(table["se"] ** 2, [4, 5])
    with pytest.raises(em.DataError, match="Fit 2 has no term 'b'"):
        em.pool([estimates[0], {"a": 1.0}], [variances[0], {"a": 1.0}])


def test_variances_alone_allow_no_joint_test():
    pooled = em.pool([[1, 2], [2, 2.5]], [[1, 1], [1, 1]])
    with pytest.raises(em.DataError, match="covariance"):
        pooled.test("x1", "x2")
    with pytest.raises(em.DataError, match="covariance"):
        pooled.contrast({"x1": 1, "x2": 1})


def test_number_of_imputations():
    # logit(0.3) + 1.96 √(2/20) = -0.2275, whose expit is 0.4434; 1 + (0.4434 / 0.05)² / 2 = 40.3.
    assert imputations_needed(0.3, 20) == 41


@pytest.fixture(scope="module")
def imputations():
    return em.impute(em.simulate.hiv(300, seed=1).data, m=4, seed=1)


def test_statsmodels_results_pool_like_ours(imputations):
    theirs = imputations.pool(lambda frame: smf.logit("died ~ time + cd4", frame).fit(disp=0))
    ours = em.fit(imputations, "died ~ time + cd4")
    pd.testing.assert_frame_equal(theirs.table(), ours.table(), rtol=1e-4)


def test_lifelines_results_pool_like_ours(imputations):
    fits = [CoxPHFitter().fit(frame, "time", "died", formula="cd4") for frame in imputations]
    ours = em.fit(imputations, "Surv(time, died) ~ cd4")
    pd.testing.assert_frame_equal(em.pool(fits).table(), ours.table(), rtol=2e-3)


def test_any_function_of_a_table_can_be_pooled(imputations):
    pooled = imputations.pool(lambda frame: (frame["cd4"].mean(), frame["cd4"].sem() ** 2))
    assert pooled.coef[0] == pytest.approx(np.mean([frame["cd4"].mean() for frame in imputations]))


def test_a_pooled_contrast_equals_the_reparameterised_model(imputations):
    contrast = em.fit(imputations, "time ~ cd4 + died").contrast({"cd4": 1, "died": -1})
    direct = em.fit(imputations, "time ~ cd4 + I(cd4 + died)").table().loc["cd4"]
    np.testing.assert_allclose(contrast.table().iloc[0], direct, rtol=1e-6)


def test_jackknife_error_of_the_estimate_is_the_exact_one(imputations):
    pooled = em.fit(imputations, "time ~ cd4")
    np.testing.assert_allclose(pooled.mc_errors()["estimate"], pooled.table()["mc_error"])
