"""Awkward tables must give the right answer, or an error that says what to do."""

import numpy as np
import pandas as pd
import pytest

import epimend as em

N = 300
METHODS = ["emb", "chained", "compatible"]
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    z = rng.normal(size=N)
    x = 0.6 * z + rng.normal(size=N)
    frame = pd.DataFrame({"y": x + z + rng.normal(size=N), "x": x, "z": z})
    return frame.assign(x=frame["x"].mask(rng.random(N) < 0.3))


@pytest.fixture(params=METHODS)
def impute(request):
    """Imputes every column by each method; those outside the formula are auxiliary."""

    def call(frame, formula="y ~ x + z", **options):
        others = [name for name in frame if name not in formula]
        options = {"m": 3, "seed": 1, "auxiliary": others, "method": request.param} | options
        return em.impute(frame, formula, **options)

    return call


def gaps(values, every=5):
    return pd.Series(values).mask(np.arange(N) % every == 0)


def test_types_names_and_index_come_back(data, impute):
    rng = np.random.default_rng(1)
    frame = data.assign(
        colour=gaps(rng.choice(["red", "green", "blue"], N)),
        grade=gaps(pd.Categorical(rng.choice(["lo", "mid", "hi"], N), ["lo", "mid", "hi"], True)),
        smokes=gaps(pd.array(rng.random(N) < 0.3, dtype="boolean"), 7),
        pulse=gaps(pd.array(rng.integers(50, 100, N), dtype="Int16"), 6),
        small=gaps(rng.normal(size=N).astype("float32")),
        seen=gaps(pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=N), "D")),
        **{"odd name (%)": gaps(rng.integers(1, 5, N))},
    ).set_axis([f"row {k // 2}" for k in range(N)])
    before = frame.copy()
    for completed in impute(frame):
        assert completed.notna().all().all()
        pd.testing.assert_frame_equal(completed.mask(frame.isna().to_numpy()), frame)
        assert set(completed["colour"]) == {"red", "green", "blue"}
        assert set(completed["odd name (%)"]) == {1, 2, 3, 4}
        assert (completed["seen"] == completed["seen"].dt.normalize()).all()
        assert completed["seen"].dt.year.between(2016, 2026).all()
    pd.testing.assert_frame_equal(frame, before)


def test_later_edits_to_the_input_do_not_reach_the_imputations(data):
    imputations = em.impute(data, m=2)
    expected = imputations[0]
    data.loc[:, "z"] = 0.0
    pd.testing.assert_frame_equal(imputations[0], expected)


def test_constant_column(data, impute):
    imputations = impute(data.assign(site=gaps(np.full(N, 7.0))))
    assert (imputations[0]["site"] == 7).all()
    assert "'site' is constant" in imputations.notes[0]


def test_exact_relations_are_kept(data, impute):
    rng = np.random.default_rng(1)
    a, b = rng.normal(size=(2, N))
    frame = data.assign(a=gaps(a, 4), b=gaps(b, 6), total=gaps(2 * a + b + 3, 10))
    for completed in impute(frame):
        np.testing.assert_allclose(completed.eval("2 * a + b + 3"), completed["total"], atol=1e-5)
        assert 0.6 < completed["a"][frame["a"].isna()].std() < 1.5
    # Row 0 lacks all three, and no step of a chain could move it.
    assert len({completed["a"][0].round(3) for completed in impute(frame, m=6)}) == 6


def test_an_exact_relation_is_kept_without_a_formula(data):
    a, b = np.random.default_rng(1).normal(size=(2, N))
    frame = data.assign(a=gaps(a, 4), b=gaps(b, 6), total=gaps(a + b, 10))
    completed = em.impute(frame, m=2, seed=1)[1]
    np.testing.assert_allclose(completed["a"] + completed["b"], completed["total"], atol=1e-5)


def test_a_relabelled_category_stays_in_step(data, impute):
    male = np.random.default_rng(1).random(N) < 0.5
    frame = data.assign(sex=gaps(np.where(male, "M", "F"), 4), code=gaps(np.where(male, 1, 2), 6))
    for completed in impute(frame):
        assert ((completed["sex"] == "M") == (completed["code"] == 1)).all()


def test_ids_and_free_text_pass_through(data):
    frame = data.assign(patient_id=np.arange(N) * 7, remark=gaps([f"note {k}" for k in range(N)]))
    imputations = em.impute(frame, m=2, seed=1)
    pd.testing.assert_series_equal(imputations[0]["remark"], frame["remark"])
    pd.testing.assert_series_equal(imputations[0]["x"], em.impute(data, m=2, seed=1)[0]["x"])
    assert "'patient_id', 'remark'" in imputations.notes[0]


@pytest.mark.parametrize("factor", [1e9, 1e-9])
def test_units_only_rescale(data, impute, factor):
    plain = impute(data, errors={"x": 0.4})[0]
    scaled = impute(data * [1 / factor, factor, 1], errors={"x": 0.4 * factor})[0]
    np.testing.assert_allclose(scaled["x"] / factor, plain["x"], atol=1e-5)


def test_missing_words_in_a_data_frame(data, impute):
    worded = data.assign(x=data["x"].astype(object).where(data["x"].notna(), "."))
    pd.testing.assert_frame_equal(impute(worded)[0], impute(data)[0])


def test_an_all_missing_row_is_imputed(data, impute):
    frame = data.assign(time=np.exp(-data["y"] / 2), died=np.arange(N) % 3 > 0)
    frame = frame.astype(float).drop(columns="y")
    frame.loc[4] = np.nan
    row = impute(frame, "Surv(time, died) ~ x + z")[0].loc[4]
    assert row.notna().all()
    assert row["time"] > 0
    assert row["died"] in (0, 1)


def test_an_all_missing_column(data):
    with pytest.raises(em.DataError, match="'empty' has no values.*ignore"):
        em.impute(data.assign(empty=np.nan))
    assert em.impute(data.assign(empty=np.nan), ignore="empty", m=1)[0]["empty"].isna().all()


def test_an_incomplete_predictor_must_be_imputed(data):
    frame = data.assign(z=gaps(data["z"]))
    with pytest.raises(em.DataError, match="predictor 'z' has missing values"):
        em.impute(frame, columns=["x"], predictors={"x": ["z"]})
    completed = em.impute(frame, columns=["x"], m=1)[0]
    assert completed.isna().sum().to_dict() == {"y": 0, "x": 0, "z": N // 5}


def test_bounds_are_respected_without_heaping(data, impute):
    frame = data.assign(x=data["x"].abs())
    x = impute(frame, bounds={"x": (0, 4.5)}, errors={"x": 0.2})[0]["x"]
    assert x.between(1e-6, 4.5).all()
    with pytest.raises(em.DataError, match="outside its bounds"):
        impute(data, bounds={"x": (0, None)})


@pytest.mark.parametrize(
    ("scale", "undo"), [("log", np.exp), ("logit", lambda x: 1 / (1 + np.exp(-x)))]
)
def test_scales_are_undone_exactly(data, impute, scale, undo):
    plain = impute(data)[0]["x"]
    scaled = impute(data.assign(x=undo(data["x"])), f"y ~ {scale}(x) + z")[0]["x"]
    np.testing.assert_allclose(scaled, undo(plain), rtol=1e-6)


def test_a_term_s_domain_bounds_an_error_on_another_scale(data, impute):
    frame = data.assign(x=np.exp(data["x"] / 2))
    assert (impute(frame, "y ~ log(x) + z", errors={"x": 0.3})[0]["x"] > 0).all()


def test_a_rare_category_stays_possible_and_rare(data, impute):
    kind = np.where(np.arange(N) % 50 == 1, "rare", np.where(np.arange(N) % 3, "a", "b"))
    frame = data.assign(kind=gaps(kind, 2))
    drawn = np.array([each["kind"][::2] for each in impute(frame, m=20)])
    assert 0.02 < (drawn == "rare").mean() < 0.07  # 4% of the observed ones are


@pytest.mark.parametrize("method", ["chained", "compatible"])
def test_separation_keeps_the_association(data, method):
    frame = data.assign(high=gaps((data["z"] > 0) * 1.0))
    for completed in em.impute(frame, "y ~ high + z", method=method, m=3, seed=1):
        assert (completed["high"] == (data["z"] > 0))[::5].mean() > 0.8


def test_error_variance_is_checked(data, impute):
    with pytest.raises(em.DataError, match=r"\(4\) reaches its observed variance \(1.\d+\).*SD"):
        impute(data, errors={"x": 2})
    with pytest.raises(em.DataError, match="other columns do not explain"):
        impute(data, errors={"x": 0.9})


def test_priors_address_cells_by_label(data, impute):
    frame = data.assign(x=np.exp(data["x"])).set_axis(np.arange(N)[::-1] * 10)
    row = frame.index[frame["x"].isna()][0]
    priors = {(row, "x"): (9.0, 0.01)}
    for columns in (["y", "x", "z"], ["z", "x", "y"]):
        completed = impute(frame[columns], "y ~ log(x) + z", priors=priors)[0]
        assert completed.loc[row, "x"] == pytest.approx(9, abs=0.05)
        pd.testing.assert_series_equal(completed["x"][frame["x"].notna()], frame["x"].dropna())


def test_rows_with_zero_error_are_untouched(data, impute):
    frame = data.assign(sd=np.arange(N) % 2 * 0.4)
    completed = impute(frame, errors={"x": "sd"}, auxiliary=[])[0]
    assert ((completed["x"] == frame["x"]) == (frame["x"].notna() & (frame["sd"] == 0))).all()


def test_more_parameters_than_rows(impute):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(25, 40))
    frame = pd.DataFrame(values).mask(rng.random((25, 40)) < 0.1).add_prefix("v")
    imputations = impute(frame, "v0 ~ v1")
    assert imputations[0].abs().max().max() < 8
    assert any("ridge" in note or "regularised" in note for note in imputations.notes)


def test_a_value_that_exists_only_for_some_is_not_invented(data):
    died = np.arange(N) % 3 == 0
    frame = data.assign(died=died, cause=pd.Series(["heart", "lung"] * (N // 2)).where(died))
    imputations = em.impute(frame, m=1)
    assert imputations[0]["cause"].notna().sum() == died.sum()
    assert "'cause' is recorded only where died == 1" in imputations.notes[0]
    assert em.impute(frame, "y ~ x", m=1)[0]["cause"].notna().sum() == died.sum()
    assert em.impute(frame, auxiliary="cause", m=1)[0]["cause"].notna().all()


def test_one_imputation_can_be_made_but_not_pooled(data, impute):
    with pytest.raises(em.DataError, match="at least two"):
        em.fit(impute(data, m=1), "y ~ x")


def test_workers_do_not_change_the_numbers(data, impute):
    one, two = (impute(data, errors={"x": 0.3}, m=5, workers=workers) for workers in (1, 2))
    pd.testing.assert_frame_equal(one.long(), two.long(), check_exact=True)


def test_a_drawn_seed_is_recorded(data):
    first = em.impute(data, m=2)
    pd.testing.assert_frame_equal(em.impute(data, m=2, seed=first.seed)[1], first[1])


@pytest.mark.parametrize(
    ("sensitivity", "message"), [(0.3, "sum to 1 or less"), (0.45, "allow only")]
)
def test_impossible_accuracy(data, sensitivity, message):
    error = em.Error(sensitivity=sensitivity, specificity=0.7)
    with pytest.raises(em.DataError, match=message):
        em.impute(data.assign(x=np.arange(N) % 2), "y ~ x", errors={"x": error})


@pytest.mark.parametrize("rhat", [1.2, 99])  # a chance agreement of the means must not pass
def test_chains_that_do_not_mix_are_an_error(data, monkeypatch, rhat):
    monkeypatch.setattr("epimend.imputation.samplers.RHAT_WANTED", rhat)
    monkeypatch.setattr("epimend.imputation.samplers.CYCLE_SCHEDULE", (10,))
    twin = data["z"] + 0.01 * np.random.default_rng(1).normal(size=N)
    with pytest.raises(
        em.ConvergenceError, match="('z', 'twin'|'twin', 'z') move together.*derived=.*cycles="
    ):
        em.impute(data.assign(z=gaps(data["z"]), twin=gaps(twin)), m=10, seed=1)


def test_a_baseline_value_stays_one_value_across_a_person_s_rows(data, impute):
    rows = data.assign(id=np.arange(N)).loc[np.repeat(np.arange(N), 2)].reset_index(drop=True)
    rows = rows.assign(start=[0, 1] * N, stop=[1, 2] * N)
    rows["died"] = (rows["start"] == 1) & (rows["y"] > 0.5)
    formula = "Surv(start, stop, died) ~ x + z"
    x = impute(rows, formula, cluster="id", errors={"x": 0.3}, auxiliary=[])[0]["x"].to_numpy()
    np.testing.assert_array_equal(x[::2], x[1::2])


def test_imputations_made_for_another_formula_are_checked(data):
    frame = data.assign(x=np.exp(data["x"]))
    with pytest.raises(em.DataError, match=r"impossible for log\(x\)"):
        em.fit(em.impute(frame, "y ~ x", method="emb", seed=1), "y ~ log(x)")
    assert "'z' took no part" in em.fit(em.impute(data, "y ~ x"), "y ~ x + z").summary().notes[0]


@pytest.mark.parametrize("term", ["cut(dose, [0, 0.3, 0.6, 2, Inf])", "quantiles(dose, 2)"])
def test_bins_count_the_values_below_a_limit(term):
    rng = np.random.default_rng(1)
    dose = np.exp(rng.normal(size=600))
    full = pd.DataFrame({"dose": dose, "y": np.log(dose) + rng.normal(size=600)})
    data = full.assign(dose=full["dose"].astype(object).mask(dose < 0.6, "<0.6"))
    options = {"limits": {"dose": 0.6}, "scales": {"dose": "log"}, "m": 2, "seed": 1}
    fits = em.analyze(data, f"y ~ {term}", **options), em.fit(full, f"y ~ {term}")
    ours, expected = (fit.model.design.blocks[0].factors[0].breaks for fit in fits)
    np.testing.assert_allclose(ours, expected)


@pytest.mark.parametrize("rows", [40, 4000])
def test_amounts_are_never_negative_and_keep_their_mean_and_spread(rows):
    rng = np.random.default_rng(1)
    x = rng.gamma(0.7, 3, rows)
    frame = pd.DataFrame(
        {"x": np.where(np.arange(rows) % 2, x, np.nan), "y": 0.3 * x + rng.normal(size=rows)}
    )
    kept, free = (
        em.impute(frame, "y ~ x", m=10, seed=1, bounds=bounds).cells["x"].values
        for bounds in ({}, {"x": (None, None)})
    )
    assert free.min() < 0 <= kept.min()
    np.testing.assert_allclose(kept.mean(axis=1), free.mean(axis=1))
    np.testing.assert_allclose(kept.std(axis=1), free.std(axis=1))


def test_mending_negative_gaps_leaves_close_readings_alone():
    data = em.simulate.hiv(300, seed=1).data
    imputations = em.impute(data, errors={"cd4": 0.5}, m=4, seed=1)
    assert any("kept non-negative" in note for note in imputations.notes)
    for completed in imputations:
        assert completed["cd4"].min() >= 0
        assert (completed["cd4"] - data["cd4"]).abs().max() < 5 * 0.5
