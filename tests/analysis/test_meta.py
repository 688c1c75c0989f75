import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.stats import multivariate_normal

import epimend as em
from epimend.stats.meta import METHODS
from epimend.stats.multivariate_meta import fit_multivariate_meta

METAFOR = json.loads((Path(__file__).parents[1] / "reference" / "meta.json").read_text())
STUDIES = pd.DataFrame(METAFOR["studies"], index=list("ABCDEFGHI"))
OUTCOMES = pd.DataFrame(METAFOR["multivariate"]["y"], list("ABCDEFGHIJKL"), ["a", "b", "c"], float)
WITHIN = np.array(METAFOR["multivariate"]["within"])
every_method = pytest.mark.parametrize("method", METHODS)


def assert_agrees(data, method, moderators, expected):
    def close(ours, name):
        # metafor was run to a tolerance of 1e-12, so far more than four digits must agree.
        assert_allclose(ours, expected[name], rtol=1e-6, atol=1e-12, err_msg=name)

    normal = em.meta("y", "v", method, "normal", data=data, moderators=moderators)
    spread = normal.heterogeneity()
    for name in ("estimate", "se"):
        close(normal.table()[name], name)
    for name in ("tau2", "i2", "q", "q_p_value"):
        close(spread[name], name)
    close(normal.studies()["weight"], "weights")
    if moderators:
        close(normal.moderator_test()["p_value"], "wald_p")
    if method == "fixed":
        return
    hk = em.meta("y", "v", method, data=data, moderators=moderators)
    for ours, theirs in (("ci_low", "hk_low"), ("ci_high", "hk_high"), ("p_value", "hk_p")):
        close(hk.table()[ours], theirs)
    close(spread[["tau2_low", "tau2_high"]], "tau2_limits")
    close(spread[["i2_low", "i2_high"]], "i2_limits")
    if moderators:
        close(hk.moderator_test()["p_value"], "f_p")


@every_method
@pytest.mark.parametrize(("kind", "terms"), [("pooled", None), ("regression", "dose + design")])
def test_agrees_with_metafor(method, kind, terms):
    assert_agrees(STUDIES, method, terms, METAFOR[kind][method])


@every_method
@pytest.mark.parametrize(("kind", "terms"), [("pooled", None), ("regression", "ablat")])
def test_agrees_with_metafor_on_the_bcg_trials(real_data, method, kind, terms):
    d = pd.read_csv(real_data("bcg.csv"))
    treated, controls = d.tpos + d.tneg, d.cpos + d.cneg
    d["y"] = np.log(d.tpos / treated / (d.cpos / controls))
    d["v"] = 1 / d.tpos - 1 / treated + 1 / d.cpos - 1 / controls
    assert_agrees(d, method, terms, METAFOR["bcg"][kind][method])


def test_leave_one_out_agrees_with_metafor():
    table = em.meta(STUDIES.y, STUDIES.v, interval="normal").leave_one_out()
    assert list(table.index) == list(STUDIES.index)
    for name, expected in METAFOR["omitted"].items():
        assert_allclose(table[name], expected, rtol=1e-6)


def test_leave_one_out_of_many_studies():
    y = np.random.default_rng(0).normal(size=400)
    table = em.meta(y, np.full(400, 0.1)).leave_one_out()
    assert_allclose(table["estimate"], (y.sum() - y) / 399)


@pytest.mark.parametrize(
    ("method", "between"), [("reml", "unstructured"), ("reml", "diagonal"), ("ml", "diagonal")]
)
def test_multivariate_agrees_with_metafor(method, between):
    expected = METAFOR["multivariate"][between][method]
    result = em.meta(OUTCOMES, WITHIN, method, between=between)
    for name in ("estimate", "se"):
        assert_allclose(result.table()[name], expected[name], rtol=1e-4)
    assert_allclose(result.between(), expected["between"], rtol=1e-4)
    assert_allclose(
        [result.heterogeneity().q, result.fit.loglik], [expected["q"], expected["loglik"]]
    )
    assert (result.table()["df"] == 11).all()


def test_multivariate_finds_a_higher_maximum_than_the_one_metafor_stops_at():
    local, y = METAFOR["multivariate"]["unstructured"]["ml"], OUTCOMES.to_numpy()
    nearby = fit_multivariate_meta(y, WITHIN, "ml", start=np.array(local["between"]))
    assert_allclose(nearby.coef, local["estimate"], rtol=1e-4)
    assert_allclose(nearby.between, local["between"], rtol=1e-4)

    fit = em.meta(OUTCOMES, WITHIN, "ml").fit
    loglik = sum(
        multivariate_normal(fit.coef[seen], (within + fit.between)[seen][:, seen]).logpdf(row[seen])
        for row, within, seen in zip(y, WITHIN, ~np.isnan(y), strict=True)
    )
    assert fit.loglik == pytest.approx(loglik)
    assert loglik > local["loglik"] + 0.005


@pytest.mark.parametrize("method", ["ml", "reml"])
@pytest.mark.parametrize("name", ["fibrinogen", "berkey98", "p53"])
def test_multivariate_agrees_with_mixmeta(real_data, name, method):
    expected = json.loads(real_data("multivariate_reference.json").read_text())[name][method]
    d = pd.read_csv(real_data(f"{name}.csv"))
    if name == "p53":
        result = em.meta(d[["y1", "y2"]], d[["V1", "V2"]], method, correlation=0.7)
        assert "singular" in str(result)
    else:
        y = d.filter(regex=r"^(b\d|PD|AL)$")
        result = em.meta(y, d.filter(regex="^(V|var|cov)_"), method)
    for column in ("estimate", "se"):
        assert_allclose(result.table()[column], expected[column], rtol=1e-4)
    assert_allclose(result.between(), expected["between"], rtol=1e-4)


@pytest.mark.parametrize("filler", [np.nan, 0, -5, np.inf])
def test_covariances_of_unreported_outcomes_are_ignored(filler):
    absent = OUTCOMES.isna().to_numpy()
    filled = np.where(absent[:, :, None] | absent[:, None, :], filler, WITHIN)
    assert_frame_equal(em.meta(OUTCOMES, filled).table(), em.meta(OUTCOMES, WITHIN).table())


def test_inputs_are_matched_by_label():
    expected = em.meta("y", "v", data=STUDIES, moderators="dose").table()
    shuffled = STUDIES.iloc[::-1]
    assert_frame_equal(em.meta(STUDIES.y, shuffled.v, moderators=shuffled.dose).table(), expected)
    with pytest.raises(em.DataError, match="same index"):
        em.meta(STUDIES.y, STUDIES.v.rename(str.lower))


def test_every_way_of_giving_the_inputs_agrees():
    import polars

    expected = em.meta(STUDIES.y, STUDIES.v).table()
    frame = polars.DataFrame(STUDIES.to_dict("list"))
    for result in (
        em.meta(list(STUDIES.y), se=list(STUDIES.v**0.5)),
        em.meta(frame["y"], frame["v"]),
        em.meta("y", "v", data=frame),
        em.meta(STUDIES[["y"]].astype("Float64"), STUDIES[["v"]]),
    ):
        assert_frame_equal(result.table(), expected)


def test_labels():
    def labels(*inputs, **options):
        return list(em.meta(*inputs, **options).studies().index[:2])

    assert labels([1, 2], [1, 1]) == ["Study 1", "Study 2"]
    assert labels([1, 2], [1, 1], studies=["x", "x"]) == ["x", "x"]
    assert labels("y", "v", data=STUDIES) == ["A", "B"]
    assert labels("y", "v", data=STUDIES, studies="design") == ["cohort", "survey"]


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_units_of_a_moderator_only_rescale(unit):
    plain = em.meta(STUDIES.y, STUDIES.v, moderators=STUDIES.dose).table()
    scaled = em.meta(STUDIES.y, STUDIES.v, moderators=STUDIES.dose.to_numpy() * unit).table()
    assert_allclose(scaled["estimate"] * [1, unit], plain["estimate"], rtol=1e-8)
    assert_allclose(scaled["p_value"], plain["p_value"], rtol=1e-8)


@every_method
def test_one_study_gives_its_own_estimate(method):
    result = em.meta([0.4], [0.04], method)
    row = result.table().iloc[0]
    assert_allclose(row[["estimate", "se", "ci_high"]], [0.4, 0.2, 0.4 + 1.959964 * 0.2])
    assert row[["tau2", "i2", "pi_low"]].isna().all()
    assert "not estimable" in str(result)


def test_one_study_of_several_outcomes():
    result = em.meta(OUTCOMES.iloc[[5]], WITHIN[[5]])
    assert_allclose(result.table()["estimate"], OUTCOMES.iloc[5])
    assert_allclose(result.covariance(), WITHIN[5])
    assert result.table()["tau2"].isna().all()
    assert "not estimable" in str(result)


@every_method
@pytest.mark.parametrize("y", [[-0.1, -0.1, -0.1], [-0.1, -0.11, -0.09]])
def test_no_heterogeneity_is_zero_and_never_narrows_the_interval(method, y):
    v = [0.03, 0.07, 0.011]
    row, fixed = (em.meta(y, v, m).table().iloc[0] for m in (method, "fixed"))
    assert row.tau2 == row.i2 == 0
    assert row.ci_low <= fixed.ci_low < row.estimate < fixed.ci_high <= row.ci_high
    assert 0 < row.p_value < 1


@pytest.mark.parametrize(
    ("column", "value"),
    [("y", np.nan), ("y", np.inf), ("v", 0), ("v", -1), ("v", np.nan), ("dose", np.nan)],
)
def test_a_faulty_study_is_named(column, value):
    data = STUDIES.astype({"dose": float})
    data.loc["C", column] = value
    with pytest.raises(em.DataError, match=r"^'C' has .* exclude"):
        em.meta("y", "v", data=data, moderators="dose")


@pytest.mark.parametrize(("above", "below"), [(5, 5), (0.0, 0.01), (np.nan, np.nan)])
def test_an_invalid_covariance_matrix_is_named(above, below):
    within = WITHIN.copy()
    within[6, 0, 1], within[6, 1, 0] = above, below
    with pytest.raises(em.DataError, match=r"^'G' has a covariance matrix"):
        em.meta(OUTCOMES, within)


def test_outcomes_seldom_reported_together_need_a_simpler_structure():
    y = OUTCOMES.copy()
    y.iloc[4:-1, 1] = np.nan
    with pytest.raises(em.DataError, match=r"'a' and 'b' .* 2 studies.*between='diagonal'"):
        em.meta(y, WITHIN)
    assert em.meta(y, WITHIN, between="diagonal").between().loc["a", "b"] == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "REML"}, "Did you mean 'reml'"),
        ({"se": "v"}, "either"),
        ({"variances": [1, 2]}, "9 studies"),
        ({"variances": "design"}, "must be a number"),
        ({"studies": ["only", "two"], "data": None}, "2 study labels"),
        ({"correlation": 0.5}, "several outcomes"),
        ({"moderators": "dose + I(2 * dose)"}, "collinear"),
        ({"moderators": np.ones(9)}, "same in every study"),
        ({"moderators": np.eye(9)}, "fewer moderators"),
        ({"moderators": "dosage"}, "Did you mean 'dose'"),
        ({"estimates": OUTCOMES, "variances": OUTCOMES**2}, "correlation="),
        ({"estimates": OUTCOMES, "variances": OUTCOMES**2, "correlation": 1}, "must lie"),
        ({"estimates": OUTCOMES, "variances": WITHIN, "method": "pm"}, "one outcome"),
        ({"estimates": [], "variances": []}, "one estimate for each"),
    ],
)
def test_mistakes_are_explained(options, message):
    with pytest.raises(em.EpimendError, match=message):
        em.meta(**{"estimates": STUDIES.y, "variances": STUDIES.v, "data": STUDIES} | options)
