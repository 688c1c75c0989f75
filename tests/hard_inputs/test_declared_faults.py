"""What the user declares, such as limits and the handling of ties, holds by every route."""

import numpy as np
import pytest
from hard_inputs.routes import BENIGN, QUICK, N, command

import epimend as em

pytestmark = pytest.mark.filterwarnings("error")
# The effect of dose is strong, so treating its low values as ordinary gaps would show.
KNOWN = BENIGN.assign(y=BENIGN["y"] + np.log(BENIGN["dose"]))
CENSORED = KNOWN.assign(dose=KNOWN["dose"].astype(object).mask(KNOWN["dose"] < 0.8, "<0.8"))
FORMULA, LIMIT = "y ~ log(dose) + w", {"limits": {"dose": 0.8}}


def both(**options):
    return [
        em.analyze(data, FORMULA, study="study", cycles=5, m=5, seed=1, workers=1, **own, **options)
        for data, own in [(CENSORED, LIMIT), (KNOWN, {})]
    ]


@pytest.mark.parametrize("across", ["stratified", "mlmi", "two-stage"])
def test_a_detection_limit_across_studies(across):
    found, known = (each.table()["estimate"] for each in both(across=across))
    # As ordinary gaps, the low doses would move the intercept by about 0.75.
    np.testing.assert_allclose(found[:2], known[:2], atol=0.15)


def test_a_detection_limit_in_the_analyses_compared():
    found, known = (each.compare().xs("estimate", axis=1, level=1) for each in both())
    np.testing.assert_allclose(found[:2], known[:2], atol=0.15)


def test_a_detection_limit_on_the_command_line():
    rows = command(CENSORED, "impute", FORMULA, "--limit", "dose=0.8", "-m", 1, "--seed", 1)
    np.testing.assert_array_equal(rows.loc[1, "dose"] <= 0.8, KNOWN["dose"] < 0.8)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize("analysis", [em.two_stage, em.analyze, em.fpama])
def test_each_study_s_ties_follow_the_option(analysis, ties):
    formula = "Surv(time, died) ~ z" + " + w" * (analysis is em.fpama)
    own = analysis(BENIGN, formula, study="study", ties=ties).studies("z")["estimate"].iloc[0]
    alone = em.fit(BENIGN.query("study == 1"), formula, ties=ties)
    assert own == pytest.approx(alone.coef[0], rel=1e-6)


@pytest.mark.parametrize("across", ["within", "stratified", "mlmi", "two-stage"])
def test_too_large_an_error_across_studies(across):
    with pytest.raises(em.DataError, match=r"x \(4\) reaches its observed variance.*SD"):
        em.analyze(BENIGN, "y ~ x", errors={"x": 2}, study="study", across=across, **QUICK)


ONE_IMPUTATION = {
    "analyze": lambda: em.analyze(BENIGN, "y ~ x", m=1),
    "fpama": lambda: em.fpama(BENIGN, "y ~ x + w", study="study", m=1),
    "sensitivity": lambda: em.analyze(BENIGN, "y ~ z").sensitivity(errors={"z": [0, 1]}, m=1),
    "two_stage": lambda: em.two_stage(em.impute(BENIGN, "y ~ x", m=1), "y ~ x", study="study"),
    "kaplan_meier": lambda: em.kaplan_meier(
        em.impute(BENIGN, "y ~ x", m=1), "Surv(time, died) ~ 1"
    ),
    "misclassified": lambda: em.misclassified(
        em.impute(BENIGN, "read ~ x", m=1), "read ~ x", truth="truth"
    ),
    "analyze command": lambda: command(BENIGN, "analyze", "y ~ x", "-m", 1),
}


@pytest.mark.parametrize("route", ONE_IMPUTATION)
def test_one_imputation_is_never_pooled(route):
    with pytest.raises(em.EpimendError, match="at least two imputations"):
        ONE_IMPUTATION[route]()


@pytest.mark.parametrize("order", ["rubin-first", "meta-first"])
def test_imputations_that_agree_add_no_variance(order):
    imputations = em.impute(BENIGN, "y ~ x + z", study="study", **QUICK)
    found = em.two_stage(imputations, "y ~ z", order=order).table()
    expected = em.two_stage(BENIGN, "y ~ z", study="study").table()
    np.testing.assert_allclose(found[["estimate", "se"]], expected[["estimate", "se"]])
    assert found["df"].between(1, 5).all()


def test_a_value_that_exists_only_for_some_is_not_invented_by_the_command():
    cause = np.where(BENIGN["died"], np.array(["heart", "lung"])[np.arange(N) % 2], None)
    rows = command(BENIGN[["y", "x", "died"]].assign(cause=cause), "impute", "-m", 1).loc[1]
    np.testing.assert_array_equal(rows["cause"].notna(), BENIGN["died"])
    assert rows["x"].notna().all()
