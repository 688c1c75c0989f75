import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import epimend as em
from epimend.simulate.cohort import cohort

DATA = pd.read_csv(Path(__file__).parents[1] / "reference" / "regression.csv")
COX = "Surv(time, died) ~ x + arm"
GAPPY = DATA.assign(x=DATA["x"].mask(DATA.index % 5 == 0))


@pytest.fixture(scope="module")
def imputations():
    return em.impute(GAPPY, COX, m=4, seed=1, workers=1)


def test_a_curve_gathers_every_term_of_its_column():
    fit = em.fit(DATA, "y ~ x * arm + I(x^2)")
    curve = fit.curve("x", at=[2, -1], ref=-1, given={"arm": "b"}).table()
    expected = fit.contrast({"x": 3, "I(x^2)": 3, "x:arm[b]": 3}).table()
    assert_allclose(curve.iloc[0], expected.iloc[0][curve.columns])
    assert curve.loc[-1, ["estimate", "se", "ci_low", "ci_high"]].tolist() == [0, 0, 0, 0]


def test_a_pooled_curve_is_rubins_rules_at_each_point(imputations):
    fit = em.fit(imputations, "Surv(time, died) ~ pspline(x, df=3) + arm")
    each = [replace(own, model=fit.model).curve("x", 1, 0).table().iloc[0] for own in fit.fits]
    df = fit.df_complete[0]
    expected = em.pool([x["estimate"] for x in each], [x["se"] ** 2 for x in each], df=df).table()
    curve = fit.curve("x", 1, 0).table()
    assert_allclose(curve, expected[curve.columns])
    assert len({own.about.methods[-1] for own in fit.fits}) == 1  # one penalty for all


def test_fits_with_different_knots_are_not_pooled(imputations):
    with pytest.raises(em.DataError, match="knots of 'ns\\(x\\)' differ"):
        imputations.pool(lambda frame: em.fit(frame, "Surv(time, died) ~ ns(x, df=3)"))


def test_a_linear_pspline_has_the_df_asked_for():
    # The trace of the hat matrix: how far each fitted value follows its own outcome.
    formula, small = "y ~ pspline(x, df=3.5)", DATA[:30]
    fitted = em.fit(small, formula).predict(small).table()["estimate"]
    trace = sum(
        em.fit(small.assign(y=small["y"] + (small.index == k)), formula)
        .predict(small[k : k + 1])
        .table()["estimate"][k]
        - fitted[k]
        for k in range(len(small))
    )
    assert trace == pytest.approx(1 + 3.5, abs=0.005)


@pytest.mark.parametrize(
    ("outcome", "family"), [("ill", None), ("visits", "poisson"), ("Surv(time, died)", "weibull")]
)
def test_a_stiff_pspline_is_a_straight_line(outcome, family):
    stiff = em.fit(DATA, f"{outcome} ~ pspline(x, theta=0.9999999) + arm", family=family)
    line = em.fit(DATA, f"{outcome} ~ x + arm", family=family)
    assert_allclose(stiff.curve("x", 1, 0).table(), line.curve("x", 1, 0).table(), atol=1e-4)


def test_a_pspline_is_tested_on_its_effective_df():
    test = em.fit(DATA, "Surv(time, died) ~ pspline(x, df=3) + arm").test("pspline(x)")
    assert test.df1 == 3
    assert test.p_value < 0.01


def test_correction_restores_the_depth_of_a_u_shape(tmp_path):
    simulated = cohort(12_000, seed=1)
    formula = "Surv(time, died) ~ pspline(sbp) + age + male"
    result = em.analyze(simulated.data, formula, errors={"sbp": 8}, m=5, seed=1, workers=1)
    curve = result.curve("sbp", [95, 155], 125, compare=True)
    true = em.fit(simulated.complete, formula).curve("sbp", [95, 155], 125).table()["estimate"]
    depth = curve.table()["estimate"].groupby("analysis").sum() / true.sum()
    assert depth["complete cases"] < 0.8
    assert depth["corrected"] == pytest.approx(1, abs=0.12)  # its SD over seeds is 0.04
    assert len(curve.plot(tmp_path / "curve.svg").axes[0].get_legend_handles_labels()[1]) == 3
    assert "corrected, 155" in repr(curve)


def test_glm_predictions_are_the_linear_predictor_carried_back():
    fit = em.fit(DATA, "ill ~ x + arm")
    expected = fit.contrast({"Intercept": 1, "x": 0.5, "arm[c]": 1}).table()
    risk = fit.predict({"x": 0.5, "arm": "c"}).table()
    limits = ["estimate", "ci_low", "ci_high"]
    assert_allclose(risk[limits], special.expit(expected[limits]))
    fit = em.fit(DATA, "visits ~ x + offset(log(years))", family="poisson")
    count = fit.predict({"x": 0, "years": 3}).table()["estimate"]
    assert_allclose(count, 3 * np.exp(fit.coef[0]))


def test_risks_are_pooled_on_the_log_cumulative_hazard(imputations, tmp_path):
    new = {"x": 1, "arm": "b"}
    each = pd.concat([em.fit(frame, COX).predict(new, 4).table() for frame in imputations])
    hazard = -np.log1p(-each["estimate"])
    fit = em.fit(imputations, COX)
    variance = (each["se"] / (1 - each["estimate"]) / hazard) ** 2
    expected = em.pool(list(np.log(hazard)), list(variance), df=fit.df_complete[0]).table()
    prediction = pickle.loads(pickle.dumps(fit)).predict(new, [0.5, 4])
    limits = ["estimate", "ci_low", "ci_high"]
    assert_allclose(prediction.table()[limits][1:], -np.expm1(-np.exp(expected[limits])), rtol=1e-5)
    assert prediction.table()[limits].iloc[0].tolist() == [0, 0, 0]  # before any event
    assert prediction.plot(tmp_path / "risk.svg").axes[0].get_xlabel() == "Time"


def test_the_weighted_error_of_a_risk_is_its_infinitesimal_jackknife():
    data, formula = DATA[:60], "Surv(entry, time, died) ~ x + strata(site == 1)"

    def risk(weights):
        fit = em.fit(data, formula, weights=weights, cluster="id")
        return fit.predict({"x": 0.5, "site": 2}, 5).table().iloc[0]

    own = risk(data["w"])
    moved = [risk(data["w"] * (1 + 1e-4 * (data["id"] == k))) for k in data["id"].unique()]
    influence = [(each["estimate"] - own["estimate"]) / 1e-4 for each in moved]
    # Under Efron's method the score residuals of tied rows are not quite those derivatives.
    assert own["se"] == pytest.approx(np.linalg.norm(influence), rel=0.01)


def test_pooled_proportionality_reduces_to_the_complete_data_test(imputations, tmp_path):
    fit = em.fit(DATA, COX)
    same = em.pool([fit, fit, fit]).proportional_hazards().table()
    assert_allclose(same.drop(columns="df2"), fit.proportional_hazards().table())
    pooled = em.fit(imputations, COX).proportional_hazards()
    by_hand = imputations.pool(lambda frame: em.fit(frame, COX)).proportional_hazards()
    assert_allclose(pooled.table(), by_hand.table(), rtol=1e-4)
    assert len(pooled.plot(tmp_path / "hazards.svg").axes) == 3


def test_weighted_proportionality_finds_only_the_changing_effect():
    rng = np.random.default_rng(1)
    group, x = rng.integers(2, size=1500), rng.normal(size=1500)
    time = (rng.standard_exponential(1500) / np.exp(0.5 * x)) ** (1 / (1 + group))
    data = pd.DataFrame({"time": time, "died": 1, "group": group, "x": x})
    fit = em.fit(data, "Surv(time, died) ~ group + x", weights=rng.exponential(size=1500))
    result = fit.proportional_hazards()
    assert result.table()["p_value"]["group"] < 1e-6
    assert result.table()["p_value"]["x"] > 0.001
    assert result.periods["estimate"]["group"].diff().iloc[1:].sum() > 1


@pytest.mark.parametrize(
    ("formula", "call", "message"),
    [
        ("y ~ x * arm", lambda fit: fit.curve("x"), "depends on 'arm'"),
        ("y ~ log(dose)", lambda fit: fit.curve("dose", at=[0, 1]), "no log\\(dose\\) where"),
        ("y ~ log(dose)", lambda fit: fit.curve("does"), "Did you mean 'dose'"),
        ("y ~ C(site)", lambda fit: fit.predict({"site": 2.5}), "no C\\(site\\) where"),
        (COX, lambda fit: fit.predict({"x": 0, "arm": "z"}, 1), "never saw: 'z'"),
        (COX, lambda fit: fit.predict({"x": [0, None], "arm": "a"}, 1), "'x' is missing"),
        (COX, lambda fit: fit.predict(DATA), "Say by when"),
        (COX, lambda fit: fit.predict(DATA, 1e4), "Follow-up ends at"),
        (COX, lambda fit: fit.predict(DATA, 1).table(exponentiate=True), "not log ratios"),
        ("y ~ x", lambda fit: fit.proportional_hazards(), "needs a Cox model"),
        ("y ~ pspline(x) + (1 | id)", None, "Use ns\\(\\) instead"),
        ("y ~ pspline(x):arm", None, "interaction"),
        ("y ~ pspline(site)", None, "cannot have df=4"),
        ("y ~ pspline(x, df=1)", None, "above 1"),
        ("y ~ x + pspline(x)", None, "collinear"),
    ],
)
def test_refusals(formula, call, message):
    with pytest.raises(em.EpimendError, match=message):
        call(em.fit(DATA, formula))


def test_two_stage_analyses_refuse_what_needs_one_model():
    with pytest.raises(em.FormulaError, match="cannot be pooled across studies"):
        em.two_stage(DATA, "y ~ pspline(x)", study="site")
    with pytest.raises(em.EpimendError, match="needs one model for all studies"):
        em.analyze(DATA, "y ~ ns(x, df=2)", study="site").curve("x")


def test_an_analysis_that_lacks_the_column_gets_no_curve():
    data = DATA.assign(x=DATA["x"].mask(DATA["site"] == 1))
    formula = "y ~ x + I(x^2) + dose + C(site)"
    analysis = em.analyze(data, formula, study="site", across="stratified", m=2, seed=1, workers=1)
    curve = analysis.curve("x", compare=True)
    assert list(curve.fits) == ["complete studies", "imputed"]
    assert "No curve for confounder left out" in repr(curve)
