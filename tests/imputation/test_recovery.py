"""Each method finds a known truth in one large data set, where the shortcut is far off.

Four standard errors leave chance about one failure in 15,000; the shortcuts miss by more.
"""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import epimend as em
from epimend.simulate.scenarios import binary, hidden, survival


def distance(result, truth):
    table = result.table().loc[list(dict(truth))]
    return ((table["estimate"] - pd.Series(truth)) / table["se"]).abs().max()


def analysed(simulated, **changes):
    return em.analyze(
        simulated.data, simulated.formula, m=10, seed=1, **simulated.options | changes
    )


@pytest.mark.parametrize("name", em.simulate.SCENARIOS)
def test_defaults_recover_the_truth(name):
    # Mixtures are slow to fit, and there the shortcut shows in fewer rows.
    simulated = em.simulate.scenario(name, 10_000 if name == "skewed" else 40_000, seed=1)
    result = analysed(simulated)
    assert distance(result, simulated.truth) < 4
    family = simulated.options.get("family")
    shortcut = em.fit(simulated.data, simulated.formula, family=family, complete_cases=True)
    assert distance(shortcut, simulated.truth) > 4


@pytest.mark.parametrize("method", ["emb", "chained", "compatible"])
@pytest.mark.parametrize("form", ["sd", "rows", "reliability", "replicates", "gold"])
def test_every_form_of_error_by_every_method(method, form):
    rng, n = np.random.default_rng(1), 8000
    x = rng.normal(size=n)
    sd = rng.uniform(0.3, 0.9, n) if form == "rows" else np.full(n, 0.6)
    data = pd.DataFrame({"y": x + rng.normal(size=n), "x": rng.normal(x, sd), "sd": sd})
    data["again"], data["true"] = (
        hidden(rng.normal(x, sd), 1 + 0 * x, rng),
        hidden(x, 1 + 0 * x, rng),
    )
    error = {
        "sd": 0.6,
        "rows": "sd",
        "reliability": em.Error(reliability=1 / 1.36),
        "replicates": em.Error(replicates=["again"]),
        "gold": em.Error(gold="true"),
    }[form]
    result = em.analyze(data, "y ~ x", errors={"x": error}, method=method, m=10, seed=1)
    assert distance(result, {"x": 1}) < 4
    assert distance(result.analyses()["imputed"], {"x": 1}) > 10


@pytest.mark.parametrize("method", ["emb", "compatible"])
def test_an_estimated_error_widens_the_interval(method):
    rng, n = np.random.default_rng(1), 5000
    x = rng.normal(size=n)
    data = pd.DataFrame({"y": x + 2 * rng.normal(size=n), "x": rng.normal(x, 0.5)})
    data["again"] = pd.Series(rng.normal(x, 0.5)[:40])
    sd = (data["x"] - data["again"]).pow(2).mean() ** 0.5 / 2**0.5
    known, estimated = (
        em.analyze(data, "y ~ x", errors={"x": error}, method=method, m=40, seed=1).se[1]
        for error in (sd, em.Error(replicates="again"))
    )
    # By the delta method the slope's SE grows from 0.03 to about 0.065.
    assert estimated > 1.4 * known


def test_uncertain_accuracy_widens_the_interval():
    simulated = em.simulate.scenario("misclassified", 20_000, seed=1)
    counts = em.Error(sensitivity=(34, 40), specificity=(37, 40))
    known, estimated = (
        analysed(simulated, **change).se[1] for change in ({}, {"errors": {"x": counts}})
    )
    assert estimated > 1.3 * known


def test_emb_straightens_a_curve_and_says_so():
    simulated = em.simulate.scenario("curve", 5000, seed=1)
    result = analysed(simulated, method="emb")
    assert result.table().loc["I(x^2)", "estimate"] < 0.4
    assert "can weaken curves" in result.summary().notes[0]


@pytest.mark.parametrize(
    ("formula", "method"),
    [("time ~ log(cd4) + died", "emb"), ("time ~ log2(cd4) + ns(time2, df=3)", "emb"),
     ("time ~ log(cd4) * died", "compatible"), ("died ~ log(cd4)", "compatible"),
     ("time ~ cd4", "compatible"), (None, "chained")],
)  # fmt: skip
def test_the_automatic_method(formula, method):
    data = em.simulate.hiv(500, seed=1).data.assign(time2=np.arange(500) % 37)
    options = {"errors": {"log(cd4)": 0.2}, "m": 2, "seed": 1}
    assert em.impute(data.dropna(), formula, **options).method == method
    # With gaps, normal draws are right only for normal data.
    assert em.impute(data, formula, **options).method != "emb"


def test_poisson_with_an_offset_a_spline_and_a_nominal_gap():
    rng, n = np.random.default_rng(1), 20_000
    x, years, group = rng.normal(size=n), rng.uniform(0.5, 2, n), rng.integers(3, size=n)
    y = rng.poisson(years * np.exp(0.4 * np.abs(x) + 0.5 * (group == 2)))
    full = pd.DataFrame({"y": y, "x": x, "years": years, "group": np.array(list("abc"))[group]})
    data = full.assign(
        x=hidden(x, 0.5 * y - 1.5, rng), group=full["group"].mask(binary(y - 3.0, rng) > 0)
    )
    formula = "y ~ ns(x, knots=[-0.7, 0, 0.7], Boundary.knots=[-3, 3]) + group + offset(log(years))"
    truth = em.fit(full, formula, family="poisson").table()["estimate"]
    assert distance(em.analyze(data, formula, family="poisson", m=10, seed=1), truth) < 4
    assert distance(em.fit(data, formula, family="poisson", complete_cases=True), truth) > 4


def test_cox_with_strata_and_outcome_dependent_sampling():
    rng, n = np.random.default_rng(1), 40_000
    site = rng.integers(3, size=n)
    x = rng.normal(0.5 * site)
    data = pd.DataFrame(
        survival(0.7 * x - site - 1.5, rng) | {"x": rng.normal(x, 0.6), "site": site}
    )
    chance = np.where(data["died"], 1, 0.25)
    data["w"] = (rng.random(n) < chance) / chance
    formula = "Surv(time, died) ~ x + strata(site)"
    result = em.analyze(data, formula, errors={"x": 0.6}, weights="w", m=10, seed=1)
    assert distance(result, {"x": 0.7}) < 4
    assert distance(result.analyses()["complete cases"], {"x": 0.7}) > 4


@pytest.mark.parametrize("model", ["linear", "pmm", "count", "ordinal", "multinomial"])
def test_each_conditional_model_restores_a_mean(model):
    rng, n = np.random.default_rng(1), 6000
    z = rng.normal(size=n)
    x = rng.poisson(np.exp(0.6 * z)).clip(0, 6).astype(float)
    data = pd.DataFrame({"x": hidden(x, z, rng), "z": z})
    imputations = em.impute(data, models={"x": model}, m=10, seed=1)
    pooled = imputations.pool(lambda frame: (frame["x"].mean(), frame["x"].sem() ** 2))
    assert imputations.models().loc["x", "model"] == model
    assert distance(pooled, {"estimate": x.mean()}) < 4
    assert x.mean() - data["x"].mean() > 4 * pooled.se[0]


def test_a_user_s_own_model_and_predictors():
    data = em.simulate.hiv(200, seed=1).data

    def largest(y, X, X_new, rng):
        assert X.shape == (len(y), 1)
        return np.full(len(X_new), y.max())

    options = {"predictors": {"cd4": ["time"]}, "m": 1, "cycles": 2}
    filled = em.impute(data, models={"cd4": largest}, **options)[0]["cd4"]
    assert (filled[data["cd4"].isna()] == data["cd4"].max()).all()
    with pytest.raises(em.EpimendError, match="one possible value for each"):
        em.impute(data, models={"cd4": lambda *_: [1.0]}, **options)


def test_values_written_as_below_a_limit():
    simulated = em.simulate.scenario("detection-limit", 2000, seed=1)
    below = simulated.data["x"] == -0.5
    data = simulated.data.assign(x=simulated.data["x"].astype(str).mask(below, "<-0.5"))
    for errors in ({}, {"x": 0.1}):
        filled = em.impute(data, simulated.formula, limits={"x": -0.5}, errors=errors, m=1, seed=1)[
            0
        ]["x"]
        # A standard normal below -0.5 averages -1.14; its mean here varies by about 0.05.
        assert filled[below].mean() == pytest.approx(-1.14, abs=0.2)
        assert (filled[below] < -0.5).all() == (not errors)


def test_automatic_m_grows_with_the_missing_information():
    simulated = em.simulate.meta(1, 400, seed=1)
    little = simulated.complete.assign(x2=simulated.complete["x2"].mask(np.arange(400) < 4))
    much = em.analyze(simulated.data, "y ~ x1 + x2", seed=1)
    assert em.analyze(little, "y ~ x1 + x2", seed=1).m == 20 < much.m <= 200
    again = em.analyze(simulated.data, "y ~ x1 + x2", seed=1, m=much.m)
    pd.testing.assert_frame_equal(again.table(), much.table())


def test_traces_and_rhat_are_on_the_result():
    result = analysed(em.simulate.scenario("interaction", seed=1))
    assert result.traces().shape == (4 * result.imputations.cycles, 3)
    assert list(result.rhat.index) == ["mean of x", "coefficient of x", "coefficient of x:g"]
    assert result.rhat.max() <= 1.2


def test_shifts_move_only_the_gaps():
    data = em.simulate.hiv(3000, seed=1).data
    data["died"] = data["died"].mask(np.arange(3000) % 2 == 0)
    options = {"formula": "time ~ log(cd4) + died", "m": 2, "seed": 1, "cycles": 5}
    plain = em.impute(data, **options)[0]
    moved = em.impute(data, shifts={"log(cd4)": -0.5, "died": 1}, **options)[0]
    np.testing.assert_allclose(
        np.log(moved["cd4"] / plain["cd4"]), -0.5 * data["cd4"].isna(), atol=1e-12
    )
    assert (moved["died"] >= plain["died"]).all()
    share = plain["died"][::2].mean()
    assert moved["died"][::2].mean() == pytest.approx(
        expit(np.log(share / (1 - share)) + 1), abs=0.05
    )


def test_the_untraced_are_imputed_from_the_traced():
    rng, n = np.random.default_rng(1), 20_000
    x, frail = rng.normal(size=n), rng.random(n) < 0.3
    full = pd.DataFrame(survival(0.5 * x + 1.5 * frail - 1, rng) | {"x": x})
    lost = binary(2.5 * full["died"].to_numpy() - 2 + x / 2, rng) > 0
    untraced = lost & (rng.random(n) < 0.7)
    data = full.assign(last=(full["time"] * rng.random(n)).where(lost))
    data.loc[untraced, "time"], data.loc[untraced, "died"] = data["last"], np.nan
    imputations = em.impute(data, "Surv(time, died) ~ x", last_contact="last", m=10, seed=1)
    assert (imputations[0]["time"] > data["last"])[untraced].all()
    assert imputations[0]["died"].mean() == pytest.approx(full["died"].mean(), abs=0.015)
    truth = em.fit(full, "Surv(time, died) ~ x").table()["estimate"]
    assert distance(em.fit(imputations, "Surv(time, died) ~ x"), truth) < 4
    assert distance(em.fit(data.fillna({"died": 0}), "Surv(time, died) ~ x"), truth) > 4


@pytest.mark.parametrize("method", ["emb", "compatible"])
def test_other_visits_sharpen_longitudinal_imputation(method):
    rng, people, visits = np.random.default_rng(1), 4000, 5
    x = (
        rng.normal(size=(people, 1))
        + 0.4 * rng.normal(size=(people, visits))
        + 0.2 * np.arange(visits)
    )
    wait = rng.exponential(np.exp(2 - 0.5 * x))
    rows = pd.DataFrame(
        {"id": np.repeat(np.arange(people), visits), "start": list(range(visits)) * people}
    )
    rows = rows.assign(
        stop=rows["start"] + wait.clip(1e-4, 1).ravel(), died=wait.ravel() < 1, x=x.ravel()
    )
    rows = rows[rows.groupby("id")["died"].cumsum() == rows["died"]]
    data = rows.assign(x=hidden(rng.normal(rows["x"], 0.6), np.full(len(rows), -1), rng))
    formula = "Surv(start, stop, died) ~ x"
    result = em.analyze(data, formula, errors={"x": 0.6}, cluster="id", method=method, m=10, seed=1)
    assert distance(result, {"x": 0.5}) < 4
    assert distance(result.analyses()["complete cases"], {"x": 0.5}) > 4
    guess = np.mean([frame["x"] for frame in result.imputations], axis=0)
    assert (guess - rows["x"])[data["x"].isna()].std() < 0.85  # about 1.1 from the row alone


def test_wilms_tumour_histology(real_data):
    full = em.read(real_data("nwtco.csv"))
    data = full.assign(histol=full["histol"].where(full["in.subcohort"] | (full["rel"] == 1)))
    formula = "Surv(edrel, rel) ~ histol + C(stage) + age"
    truth = em.fit(full, formula).table().loc["histol", "estimate"]
    plain, helped = (
        em.analyze(data, formula, auxiliary=auxiliary, seed=1).table().loc["histol"]
        for auxiliary in ([], ["instit"])
    )
    assert plain["ci_low"] < truth < plain["ci_high"]
    assert helped["ci_low"] < truth < helped["ci_high"]
    assert helped["se"] < plain["se"]


@pytest.mark.parametrize("method", ["emb", "chained", "compatible"])
def test_imputed_values_resemble_their_cluster(method):
    rng, clusters = np.random.default_rng(1), np.repeat(np.arange(60), 30)
    y = rng.normal(rng.normal(size=60)[clusters])
    full = pd.DataFrame({"y": y, "treated": clusters % 2, "cluster": clusters})
    data = full.assign(y=hidden(y, 0 * y, rng))
    result = em.analyze(data, "y ~ treated", cluster="cluster", method=method, m=20, seed=1)
    # Imputing as if rows were independent gives about 0.7 of the complete-data standard error.
    assert result.se[1] > 0.9 * em.fit(full, "y ~ treated", cluster="cluster").se[1]


def test_matched_sets():
    rng, sets = np.random.default_rng(1), np.repeat(np.arange(12_000), 3)
    x = rng.normal(rng.normal(0, 0.5, 12_000)[sets])
    utility = (0.7 * x + rng.gumbel(size=len(x))).reshape(-1, 3)
    case = (utility == utility.max(axis=1, keepdims=True)).ravel()
    data = pd.DataFrame({"set": sets, "time": 1.0, "case": case})
    data["x"] = hidden(rng.normal(x, 0.5), case - 1.2, rng)
    formula = "Surv(time, case) ~ x + strata(set)"
    result = em.analyze(data, formula, errors={"x": 0.5}, m=10, seed=1)
    assert distance(result, {"x": 0.7}) < 4 < distance(result.analyses()["imputed"], {"x": 0.7})


def test_imputed_values_of_a_matched_set_resemble_each_other():
    rng, sets = np.random.default_rng(1), np.repeat(np.arange(6000), 3)
    z = rng.normal(size=len(sets))
    x = rng.normal(rng.normal(0, 1.5, 6000)[sets] + 0.7 * z)
    utility = (0.7 * x + rng.gumbel(size=len(x))).reshape(-1, 3)
    case = (utility == utility.max(axis=1, keepdims=True)).ravel()
    data = pd.DataFrame({"set": sets, "time": 1.0, "case": case, "z": z})
    data["x"] = hidden(x, 0 * x, rng)
    result = em.analyze(data, "Surv(time, case) ~ x + z + strata(set)", m=5, seed=1)
    # Drawn one by one, they differ too much within sets, and z takes over part of the effect.
    assert distance(result, {"x": 0.7, "z": 0}) < 4


def test_codes_that_are_only_picked_out_have_no_order():
    rng, n = np.random.default_rng(1), 10_000
    x = rng.normal(size=n)
    status = np.where(rng.logistic(size=n) < x - 1, 1, rng.choice([0, 2], n))
    data = pd.DataFrame({"x": x, "status": hidden(status, 0 * x, rng)})
    result = em.analyze(data, "status == 1 ~ x", m=10, seed=1)
    assert distance(result, {"x": 1}) < 4


def test_a_skewed_marker_is_imputed_on_a_scale_that_suits_it():
    rng, n = np.random.default_rng(1), 6000
    x = rng.normal(size=n)
    full = pd.DataFrame(survival(-0.6 * x, rng) | {"cd4": np.exp(4.3 + x)})
    data = full.assign(cd4=hidden(full["cd4"], full["died"] - 0.5, rng))
    formula = "Surv(time, died) ~ cut(cd4, [25, 50, 100, 200])"
    truth = em.fit(full, formula).table()["estimate"]
    result = em.analyze(data, formula, m=10, seed=1)
    assert "cd4 is skewed, so it was imputed as log(cd4)." in result.summary().methods
    assert (result.imputations[0]["cd4"] > 0).all()
    raw = em.analyze(data, formula, scales={"cd4": "identity"}, m=10, seed=1)
    normal = em.analyze(data, formula, method="emb", m=10, seed=1)
    assert max(distance(result, truth), distance(raw, truth)) < 4 < distance(normal, truth)
