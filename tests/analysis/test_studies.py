"""Several studies: one and two stages, the order of pooling, and borrowing."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import epimend as em

FORMULA = "y ~ x1 + x2"


@pytest.fixture(scope="module")
def linear():
    return em.simulate.meta(8, seed=1)


@pytest.fixture
def logistic():
    return em.simulate.meta(6, 300, family="binomial", seed=1).complete


def distance(result, reference):
    ours, theirs = result.table(), reference.table()
    return ((ours["estimate"] - theirs["estimate"]) / ours["se"]).abs().max()


def by_hand(fits, term):
    rows = pd.DataFrame([fit.table().loc[term] for fit in fits])
    return em.meta(rows["estimate"].to_numpy(), rows["se"].to_numpy() ** 2).table().iloc[0]


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("gaussian", {}),
        ("binomial", {}),
        ("cox", {}),
        ("gaussian", {"weights": "w", "cluster": "pair"}),
    ],
)
def test_two_stage_is_a_meta_analysis_of_separate_fits(family, options):
    simulated = em.simulate.meta(6, family=family, seed=1)
    data = simulated.complete.assign(w=np.arange(1200) % 3, pair=np.arange(1200) // 2).sample(
        frac=1, random_state=0
    )
    result = em.two_stage(data, simulated.formula, study="study", **options).table()
    fits = [em.fit(part, simulated.formula, **options) for _, part in data.groupby("study")]
    for term in result.index:
        expected = by_hand(fits, term)
        np.testing.assert_allclose(result.loc[term, expected.index], expected, rtol=1e-4, atol=1e-8)


def test_both_orders_equal_their_definitions(linear):
    imputations = em.impute(linear.data, FORMULA, study="study", m=4, seed=1)
    grid = [[em.fit(part, FORMULA) for _, part in frame.groupby("study")] for frame in imputations]
    first = em.two_stage(imputations, FORMULA)
    expected = by_hand([em.pool(fits) for fits in zip(*grid, strict=True)], "x2")
    assert first.order == "rubin-first"
    np.testing.assert_allclose(first.table().loc["x2", expected.index], expected, rtol=1e-6)
    each = pd.DataFrame([by_hand(fits, "x2") for fits in grid])
    expected = em.pool(each["estimate"].tolist(), (each["se"] ** 2).tolist(), df=7).table().iloc[0]
    last = em.two_stage(imputations, FORMULA, order="meta-first")
    np.testing.assert_allclose(last.table().loc["x2", expected.index], expected, rtol=1e-6)
    assert "was asked for" in last.summary().notes[0]


@pytest.mark.parametrize("errors", [{}, {"x2": 0.3}])
@pytest.mark.parametrize(
    ("method", "across"),
    [
        (method, across)
        for method in ("emb", "chained", "compatible")
        for across in ("within", "stratified")
    ]
    + [("auto", "mlmi"), ("auto", "two-stage")],
)
def test_every_route_comes_near_the_complete_data(linear, method, across, errors):
    noise = np.random.default_rng(1).normal(size=1600) * errors.get("x2", 0)
    data = linear.data.assign(x2=linear.data["x2"] + noise)
    options = {"method": method, "across": across, "errors": errors, "m": 5, "seed": 1}
    result = em.analyze(data, FORMULA, study="study", **options)
    assert result.order == ("rubin-first" if across == "within" else "meta-first")
    # Both see the same studies, so they differ by well under the standard error of either.
    assert distance(result, em.two_stage(linear.complete, FORMULA, study="study")) < 1


def test_within_study_imputation_ignores_the_other_studies(linear):
    changed = linear.data.assign(y=linear.data["y"].mask(linear.data["study"] > 1, lambda y: -y))
    one, two = (
        em.impute(x, FORMULA, study="study", m=2, seed=1)[0] for x in (linear.data, changed)
    )
    np.testing.assert_allclose(one["x2"][:200], two["x2"][:200], atol=5e-3)  # EM's tolerance


@pytest.mark.parametrize(
    ("extra", "across", "title"),
    [("", "within", "Two-stage"), ("+ C(study)", "stratified", "Linear regression"),
     ("+ study", "stratified", "Linear regression"),
     ("+ (1 + x2 | study)", "mixed", "Linear mixed")],
)  # fmt: skip
def test_the_formula_decides_the_stages_and_the_imputation(linear, extra, across, title):
    result = em.analyze(linear.data, f"{FORMULA} {extra}", study="study", m=3, seed=1)
    assert result.imputations.across == across
    assert result.summary().title.startswith(title)


def test_a_mixed_model_equals_statsmodels(linear):
    ours = em.fit(linear.complete, "y ~ x1 + x2 + (1 + x2 | study)")
    theirs = smf.mixedlm(FORMULA, linear.complete, groups="study", re_formula="~x2").fit()
    assert np.abs((ours.coef - theirs.fe_params) / ours.se).max() < 0.02
    variances = [*np.diag(theirs.cov_re), theirs.scale]
    np.testing.assert_allclose(ours.variance_components()["variance"], variances, rtol=0.02)
    assert ours.table().loc["x2", "df"] < 8 < 1000 < ours.table().loc["x1", "df"]


def test_variance_components_are_pooled(linear):
    result = em.analyze(linear.data, "y ~ x1 + x2 + (1 + x2 || study)", m=4, seed=1)
    each = [fit.variance_components()["sd"] for fit in result.fit.fits]
    np.testing.assert_allclose(result.variance_components()["sd"], np.mean(each, axis=0))
    assert "Variance components" in repr(result)


def test_the_prediction_interval_holds_the_confidence_interval(linear):
    table = em.analyze(
        linear.data[:800], FORMULA, study="study", across="mlmi", m=2, seed=1
    ).table()
    assert (table["df"] < 2).any()  # fewer than the prediction interval has
    assert ((table["pi_low"] <= table["ci_low"]) & (table["ci_high"] <= table["pi_high"])).all()


def test_one_study(linear):
    alone = linear.complete[:200]
    row = em.two_stage(alone, FORMULA, study="study").table().loc["x1"]
    assert row["estimate"] == pytest.approx(em.fit(alone, FORMULA).coef[1])
    assert np.isnan(row["tau2"])
    with pytest.raises(em.DataError, match="single study"):
        em.fit(alone, "y ~ x1 + (1 | study)")


@pytest.mark.parametrize("silent", [1, 4])
def test_a_study_without_events(logistic, silent):
    logistic.loc[logistic["study"] == silent, "y"] = 0
    rest = logistic[logistic["study"] != silent]
    result = em.two_stage(logistic, FORMULA, study="study")
    assert distance(result, em.two_stage(rest, FORMULA, study="study")) < 1e-6
    assert f"study '{silent}': no events" in result.summary().notes[0]
    stratified = f"{FORMULA} + C(study)"
    pd.testing.assert_frame_equal(
        em.fit(logistic, stratified).table(), em.fit(rest, stratified).table()
    )
    assert "1,800 rows" in repr(em.fit(logistic, f"{FORMULA} + (1 | study)"))


def test_a_study_of_three_rows_is_imputed_but_has_no_weight(linear):
    data = linear.data[:1403]
    result = em.analyze(data, FORMULA, study="study", m=3, seed=1)
    assert result.imputations[0].notna().all().all()
    assert "too few events or observed values to impute '8'" in " ".join(result.summary().methods)
    assert result.order == "meta-first"
    assert result.studies("x1").loc["8", ["weight", "note"]].tolist() == [0, "too few rows"]


def test_separation_in_a_nuisance_term_keeps_the_exposure(logistic):
    band = np.arange(1800) % 10 == 0
    data = logistic.assign(band=band, y=logistic["y"].mask(band & (logistic["study"] == 2), 0))
    result = em.two_stage(data, "y ~ x1 + band", study="study")
    limit = em.fit(data[(data["study"] == 2) & ~band], "y ~ x1").table().loc["x1"]
    own = result.studies("x1").loc["2"]
    assert (own["estimate"], own["se"]) == pytest.approx((limit["estimate"], limit["se"]), rel=1e-4)
    firth = em.fit(data[data["study"] == 2], "y ~ x1 + band", penalty="firth").coef[2]
    assert result.studies("band").loc["2", "estimate"] == pytest.approx(firth, rel=1e-3)
    assert "Firth" in result.studies("band").loc["2", "note"]


def test_a_study_without_the_reference_level_gives_no_contrast_with_it(linear):
    level = np.array(list("abc"))[np.arange(1600) % 3]
    level[(linear.data["study"] == 1) & (level == "a")] = "b"
    level[(linear.data["study"] == 2) & (level == "c")] = "b"
    data = linear.data.assign(level=pd.Series(level).mask(np.arange(1600) % 10 == 0))
    result = em.analyze(data, f"{FORMULA} + level", study="study", across="within", m=3, seed=1)
    assert set(result.imputations[0]["level"][:200]) == {"b", "c"}
    weights = result.studies()["weight"].unstack()[["1", "2"]] > 0
    assert weights.loc[["x1", "level[b]", "level[c]"]].to_numpy().tolist() == [
        [True, True], [False, True], [False, False]
    ]  # fmt: skip


def test_a_study_without_the_outcome_carries_no_weight(linear):
    data = linear.data.assign(y=linear.data["y"].mask(linear.data["study"] == 3))
    assert (
        em.analyze(data, FORMULA, study="study", m=3, seed=1).studies("x1").loc["3", "weight"] == 0
    )
    assert "1,400 rows" in repr(em.analyze(data, f"{FORMULA} + (1 | study)", m=3, seed=1))


def test_tertiles_by_study_and_centres_in_some_studies(linear):
    data = linear.complete.assign(centre=pd.Series([1, 2] * 200))
    data["third"] = data.groupby("study")["x1"].transform(lambda x: pd.qcut(x, 3, labels=False))
    data["second"] = (data["centre"] == 2) * data["study"]
    ours = em.fit(data, "y ~ tertiles(x1, by=study) + C(study) + within(centre, study)")
    theirs = em.fit(data, "y ~ C(third) + C(study) + C(second)")
    np.testing.assert_allclose(ours.coef, theirs.coef)
    result = em.two_stage(data, "y ~ tertiles(x1, by=study) + within(centre, study)", study="study")
    assert result.table()["studies"].tolist() == [8, 8, 8, 1, 1]


def test_forest_plot(linear, tmp_path):
    result = em.analyze(linear.data, FORMULA, study="study", m=3, seed=1)
    result.forest("x2", tmp_path / "forest.svg")
    assert f"{result.studies('x2')['weight'].max():.1%}" in (tmp_path / "forest.svg").read_text()


def test_a_variable_of_whole_studies_is_never_invented(linear):
    year = linear.data["study"] * 1.5 + 2000
    data = linear.data.assign(year=year.mask(np.arange(1600) % 3 == 0))
    formula = f"{FORMULA} + year + (1 | study)"
    assert (em.impute(data, formula, m=1, seed=1)[0]["year"] == year).all()
    with pytest.raises(em.DataError, match="'year' describes whole studies.*'3'"):
        em.impute(data.assign(year=year.mask(data["study"] == 3)), formula)


def test_one_observed_value_is_too_few_to_impute_a_study_alone(linear):
    data = linear.complete.copy()
    data.loc[1:199, "x2"] = np.nan
    with pytest.raises(em.DataError, match="under three observed values in '1'"):
        em.impute(data, FORMULA, study="study", across="within")
    assert em.impute(data, FORMULA, study="study", m=1, seed=1)[0]["x2"][:200].std() > 0.5


@pytest.mark.parametrize("errors", [{}, {"baseline": 0.5}])
def test_repeated_measures_with_gaps_in_a_baseline_value(errors):
    rng, person = np.random.default_rng(1), np.repeat(np.arange(1500), 4)
    baseline, x = rng.normal(size=1500), rng.normal(size=6000)
    y = rng.normal((baseline + rng.normal(0, 0.7, 1500))[person] + 0.5 * x)
    recorded = rng.normal(baseline, errors.get("baseline", 0))
    recorded[y.reshape(-1, 4).mean(axis=1) + rng.logistic(size=1500) > 0.7] = np.nan
    data = pd.DataFrame({"person": person, "y": y, "x": x, "baseline": recorded[person]})
    data.loc[::7, "x"] = np.nan
    result = em.analyze(data, "y ~ x + baseline + (1 | person)", errors=errors, m=8, seed=1)
    assert (result.imputations[0].groupby("person")["baseline"].nunique() == 1).all()
    assert np.abs((result.coef - [0, 0.5, 1]) / result.se).max() < 4
    shortcut = result.analyses()["complete cases"]
    assert np.abs((shortcut.coef - [0, 0.5, 1]) / shortcut.se).max() > 4
