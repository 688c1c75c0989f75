import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf

import epimend as em


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    n = 200
    x, group = rng.normal(size=n), rng.choice(["a", "b", "c"], n)
    return pd.DataFrame(
        {
            "x": x,
            "z": rng.normal(size=n),
            "group": group,
            "y": x + rng.normal(size=n),
            "ill": (x + rng.logistic(size=n) > 0).astype(int),
            "time": rng.exponential(np.exp(-x / 2)),
            "died": rng.binomial(1, 0.7, n),
        }
    )


# Two tied deaths, x = 1 and 0, with a third person (x = 0) still at risk. With r = exp(beta):
# Breslow's likelihood is r / (r + 2)², highest at r = 2, with information 4r / (r + 2)² = 1/2.
# Efron's is r / ((r + 2)(r + 3)/2), highest at r = √6.
TIED = pd.DataFrame({"time": [1, 1, 2], "died": [1, 1, 0], "x": [1, 0, 0]})
R6 = np.sqrt(6)


@pytest.mark.parametrize(
    ("ties", "ratio", "information"),
    [("breslow", 2, 0.5), ("efron", R6, 2 * R6 / (R6 + 2) ** 2 + 3 * R6 / (R6 + 3) ** 2)],
)
def test_cox_ties_by_hand(ties, ratio, information):
    row = em.fit(TIED, "Surv(time, died) ~ x", ties=ties).table().loc["x"]
    assert row["estimate"] == pytest.approx(np.log(ratio))
    assert row["se"] == pytest.approx(information**-0.5, rel=1e-5)


def test_cox_late_entry_by_hand():
    # The third enters just as the first dies, so misses that risk set: r/(r + 1) · 1/(1 + 2r).
    rows = {"start": [0, 0, 1, 1.5], "stop": [1, 2, 3, 3], "died": [1, 1, 0, 0], "x": [1, 0, 1, 1]}
    fit = em.fit(pd.DataFrame(rows), "Surv(start, stop, died) ~ x")
    assert np.exp(fit.coef[0]) == pytest.approx(0.5**0.5)


def test_rounding_noise_does_not_split_ties():
    noisy = TIED.assign(time=[0.1 + 0.2, 0.3, 0.6])
    assert em.fit(noisy, "Surv(time, died) ~ x").coef[0] == pytest.approx(np.log(R6))


@pytest.mark.parametrize("outcome", ["y", "ill", "Surv(time, died)"])
@pytest.mark.parametrize("factor", [1e9, 1e-9])
def test_units_only_rescale(data, outcome, factor):
    formula = f"{outcome} ~ x + I(x^2) + group"
    plain = em.fit(data, formula).table()
    scaled = em.fit(data.assign(x=data["x"] * factor), formula).table()
    np.testing.assert_allclose(scaled["p_value"], plain["p_value"], rtol=1e-6)
    assert scaled.loc["x", "estimate"] * factor == pytest.approx(plain.loc["x", "estimate"])


def test_terms_are_named_as_documented(data):
    fit = em.fit(data.rename(columns={"z": "blood pressure"}), "y ~ x:group + `blood pressure` + x")
    assert fit.terms == ("Intercept", "blood pressure", "x", "x:group[b]", "x:group[c]")


def test_polars_and_arrow_are_accepted(data):
    expected = em.fit(data, "ill ~ x + group").table()
    for frame in (pl.from_pandas(data), pl.from_pandas(data).to_arrow()):
        pd.testing.assert_frame_equal(em.fit(frame, "ill ~ x + group").table(), expected)


def test_the_event_of_a_text_outcome_follows_its_meaning(data):
    words = data.assign(ill=np.where(data["ill"], "case", "control"))
    np.testing.assert_allclose(em.fit(words, "ill ~ x").coef, em.fit(data, "ill ~ x").coef)


def test_zero_weight_rows_may_be_incomplete(data):
    data["w"] = np.arange(200) >= 20
    expected = em.fit(data[20:], "y ~ x", weights="w").table()
    data.loc[:19, "y"] = np.nan
    pd.testing.assert_frame_equal(em.fit(data, "y ~ x", weights="w").table(), expected)


def test_contrasts_and_joint_tests_equal_statsmodels(data):
    ours, theirs = em.fit(data, "y ~ group + x"), smf.ols("y ~ group + x", data).fit()
    row = ours.contrast({"group[b]": 1, "group[c]": -1}).table().loc["group[b] - group[c]"]
    assert row["p_value"] == pytest.approx(float(theirs.t_test([0, 1, -1, 0]).pvalue))
    assert ours.test("group").p_value == pytest.approx(theirs.f_test(np.eye(4)[1:3]).pvalue)


def test_firth_adds_a_half_to_each_cell_of_a_table():
    table = pd.DataFrame({"x": [0] * 10 + [1] * 8, "y": [0] * 7 + [1] * 11})
    with pytest.raises(em.DataError, match="'x' is infinite.*firth"):
        em.fit(table, "y ~ x")
    fit = em.fit(table, "y ~ x", penalty="firth")
    assert np.exp(fit.coef[1]) == pytest.approx((8.5 / 0.5) / (3.5 / 7.5), rel=1e-4)


@pytest.mark.parametrize(
    ("change", "formula", "message"),
    [
        ({"z": 3.0}, "y ~ x + z", "'z' does not vary"),
        ({"z": 0.1}, "Surv(time, died) ~ x + z", "'z' does not vary"),
        ({"group": "a"}, "y ~ x + group", "'group' does not vary"),
        ({"s": lambda d: d.x + 2 * d.z}, "ill ~ x + group + z + s", "'x', 'z', 's' are collinear"),
        ({}, "Surv(time, died) ~ x + group + strata(group)", r"group\[b\].*collinear"),
        ({"id": [f"p{k}" for k in range(200)]}, "y ~ id", "'id'.*ID or free text"),
        ({"x": lambda d: d.x.mask(d.index < 3, -99)}, "y ~ x", "-99 in 3 rows.*missing="),
        ({"x": lambda d: d.x.astype(object).mask(d.index < 3, "?")}, "y ~ x", r"'\?'.*kinds="),
        ({"x": lambda d: d.x.astype(object).mask(d.x < -1, "<-1")}, "y ~ x", "detection limit"),
        ({"x": lambda d: d.x.clip(0)}, "y ~ log(x)", r"undefined in \d+ rows.*log\(x \+ 1\)"),
        ({"x": lambda d: d.x.mask(d.index < 2, np.inf)}, "y ~ x", "infinite in 2 rows"),
        ({"x": np.nan}, "y ~ x", "'x' has no values"),
        ({"x": lambda d: d.x.mask(d.index < 7)}, "y ~ x", "7 rows.*x: 7.*complete_cases"),
        ({"died": lambda d: d.died + 1}, "Surv(time, died) ~ x", "died == 2"),
        ({"died": 0}, "Surv(time, died) ~ x", "no events"),
        ({"time": lambda d: d.time.mask(d.index == 5, -1)}, "Surv(time, died) ~ x", r"1 row \(5\)"),
        ({"t0": lambda d: d.time * (d.index == 8)}, "Surv(t0, time, died) ~ x", r"1 row \(8\)"),
        (
            {"ill": lambda d: d.ill * (d.group != "c")},
            "ill ~ x + group",
            r"for 'group\[c\]' is inf",
        ),
        ({"died": lambda d: d.died * (d.group != "c")}, "Surv(time, died) ~ x + group", "infinite"),
        ({"ill": lambda d: (d.x > 0) * 1}, "ill ~ x", "'x' is infinite"),
        ({}, "y ~ grup", "Did you mean 'group'"),
        ({}, "y ~ log(group)", "'group' holds categories"),
        ({}, "y ~ I(group == 'd')", "never 'd'"),
    ],
)
def test_bad_data_get_an_error_that_names_the_cause(data, change, formula, message):
    with pytest.raises(em.DataError, match=message):
        em.fit(data.assign(**change), formula)


def test_a_sentinel_can_be_kept_and_matters_only_where_used(data):
    data.loc[:2, "z"] = 999
    assert em.fit(data, "y ~ x").terms == ("Intercept", "x")
    assert em.fit(data, "y ~ z", kinds={"z": "continuous"}).terms == ("Intercept", "z")


def test_complete_cases_report_losses_by_study(data):
    data.loc[data.index[data["group"] == "b"][:4], "x"] = np.nan
    fit = em.fit(data, "y ~ x", complete_cases=True, study="group")
    assert f"b: 4 of {(data['group'] == 'b').sum()}" in fit.summary().notes[0]
    np.testing.assert_allclose(fit.coef, em.fit(data.dropna(), "y ~ x").coef)


def test_a_comparison_keeps_a_missing_value_missing(data):
    data.loc[0, "x"] = np.nan
    with pytest.raises(em.DataError, match="missing in 1 row"):
        em.fit(data, "y ~ I(x > 0)")


def test_duplicate_names_are_refused(data):
    with pytest.raises(em.DataError, match="More than one column is named 'x'"):
        em.fit(data.rename(columns={"z": "x"}), "y ~ x")


def test_dates_are_elapsed_days(data):
    entry = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(200), "D")
    days = np.ceil(data["time"] * 100)
    dated = data.assign(entry=entry, exit=entry + pd.to_timedelta(days, "D"), days=days)
    fit = em.fit(dated, "Surv(exit - entry, died) ~ x")
    np.testing.assert_allclose(fit.coef, em.fit(dated, "Surv(days, died) ~ x").coef)


def test_printing_shows_ratios_and_keeps_names_as_text(data):
    fit = em.fit(data.rename(columns={"x": "<b>[red]"}), "ill ~ `<b>[red]`")
    assert "Odds ratio" in repr(fit)
    assert f"{np.exp(fit.coef[1]):.1f}" in repr(fit)
    assert "<b>[red] " in repr(fit)
    assert "<b>" not in fit._repr_html_()


def test_strata_with_very_different_risk_scores():
    rng, site = np.random.default_rng(1), np.arange(400) % 4
    x = rng.normal(size=400)
    data = pd.DataFrame({"site": site, "x": x, "time": rng.exponential(np.exp(-x)), "died": 1})
    formula = "Surv(time, died) ~ x + strata(site)"
    # A shift within each stratum leaves the partial likelihood as it was.
    for options in ({}, {"cluster": "id"}):
        plain, shifted = (
            em.fit(data.assign(x=x + step * site, id=data.index), formula, **options).table()
            for step in (0, 20)
        )
        pd.testing.assert_frame_equal(shifted, plain, rtol=1e-6)
