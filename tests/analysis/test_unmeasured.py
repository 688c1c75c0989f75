"""Confounders that some studies never measured."""

import numpy as np
import pandas as pd
import pytest

import epimend as em
from epimend.simulate.scenarios import hidden, survival

HIGH = "education[high]"


@pytest.fixture(scope="module", params=["binary", "continuous"])
def consortium(request):
    return em.simulate.consortium(12, 30_000, confounder=request.param, nuisance=False, seed=1)


def gap(result, reference, term=HIGH):
    return abs(result.table().loc[term, "estimate"] - reference.table().loc[term, "estimate"])


@pytest.mark.parametrize("method", ["fpama", "mlmi", "two-stage", "stratified"])
def test_each_method_removes_most_of_the_confounding(consortium, method):
    data, formula = consortium.data, consortium.formula
    full = em.two_stage(consortium.complete, formula, study="study")
    if method == "fpama":
        result = em.fpama(data, formula, study="study", exposure="education")
    else:
        result = em.analyze(data, formula, study="study", across=method, m=10, seed=1)
    assert gap(result, full) < gap(em.two_stage(data, "case ~ education", study="study"), full) / 4


def test_the_default_borrows_says_why_and_compares(consortium):
    result = em.analyze(consortium.data, consortium.formula, study="study", m=5, seed=1)
    assert "some never measured 'hpylori'" in " ".join(result.summary().methods)
    assert result.order == "meta-first"
    assert "'hpylori' in '7', '8'" in result.summary().notes[0]
    table = result.compare().loc[HIGH].unstack()
    assert set(table.index) == {"complete studies", "confounder left out", "FPAMA", "imputed"}
    assert table["estimate"].idxmin() == "confounder left out"


def test_within_study_imputation_names_the_remedies(consortium):
    with pytest.raises(em.DataError, match="'hpylori'.*'7', '8'.*across='mlmi'.*fpama"):
        em.impute(consortium.data, consortium.formula, study="study", across="within")


@pytest.mark.parametrize("across", ["mlmi", "two-stage"])
@pytest.mark.parametrize("levels", [0, 2, 3])
def test_a_study_s_own_values_inform_its_draws(across, levels):
    rng, study = np.random.default_rng(1), np.repeat(np.arange(10), 400)
    x = rng.normal(np.where(study == 0, 2.5, rng.normal(0, 0.7, 10)[study]))
    x = np.digitize(x, [1.0] if levels == 2 else [0, 1.5]) * 1.0 if levels else x
    data = pd.DataFrame({"study": study, "z": rng.normal(size=4000), "x": hidden(x, 0 * x, rng)})
    data.loc[study == 9, "x"] = np.nan
    imputed = np.array(
        [frame["x"] for frame in em.impute(data, study="study", across=across, m=20, seed=1)]
    )
    own = data["x"].isna() & (study == 0)
    assert abs(imputed[:, own].mean() - x[own].mean()) < 0.2 * (x[own].mean() - x.mean())
    # A study that never measured x could be like any of the others.
    assert imputed[:, study == 9].mean(axis=1).std() > 3 * imputed[:, own].mean(axis=1).std()


def test_two_stage_imputation_keeps_each_study_s_spread():
    rng, study = np.random.default_rng(1), np.repeat(np.arange(6), 600)
    x = rng.normal(0, 1 + study)
    data = pd.DataFrame({"study": study, "z": rng.normal(size=3600), "x": hidden(x, 0 * x, rng)})
    filled = em.impute(data, study="study", across="two-stage", m=1, seed=1)[0]
    spread = filled[data["x"].isna()].groupby("study")["x"].std()
    np.testing.assert_allclose(spread, 1 + np.arange(6), rtol=0.25)  # four standard errors


@pytest.mark.parametrize("across", ["mlmi", "two-stage"])
def test_survival_with_error_on_top_of_unmeasured_and_sporadic_gaps(across):
    rng, n, study = np.random.default_rng(1), 12_000, np.repeat(np.arange(12), 1000)
    z = rng.normal(rng.normal(0, 0.3, 12)[study])
    x = rng.normal(0.6 * z)
    full = pd.DataFrame(survival(0.4 * x + 0.5 * z, rng) | {"x": x, "z": z, "study": study})
    data = full.assign(
        x=hidden(rng.normal(x, 0.7), np.full(n, -2), rng), z=np.where(study < 8, z, np.nan)
    )
    formula = "Surv(time, died) ~ x + z"
    result = em.analyze(data, formula, study="study", across=across, errors={"x": 0.7}, m=5, seed=1)
    reference = em.two_stage(full, formula, study="study")
    naive = em.two_stage(data, formula, study="study", complete_cases=True)
    assert gap(result, reference, "x") < gap(naive, reference, "x") / 2


@pytest.mark.parametrize("family", ["gaussian", "binomial", "cox"])
def test_sandwich_and_bootstrap_correlations_agree(family):
    simulated = em.simulate.meta(5, 600, family=family, seed=1)
    data = simulated.complete.assign(x2=lambda d: d["x2"].mask(d["study"] > 3))
    sandwich, bootstrap = (
        em.fpama(data, simulated.formula, study="study", correlation=how, replicates=400, seed=1)
        .studies("x1").xs("without x2", level="model")["correlation"].dropna()
        for how in ("sandwich", "bootstrap")
    )  # fmt: skip
    assert len(sandwich) == 3
    assert np.abs(np.arctanh(sandwich) - np.arctanh(bootstrap)).max() < 4 / np.sqrt(400 - 3)


def test_fpama_is_the_multivariate_meta_analysis_of_its_studies(consortium):
    result = em.fpama(consortium.data, consortium.formula, study="study")
    rows = result.studies(HIGH)
    first = em.fit(consortium.data[consortium.data["study"] == 1], consortium.formula).table()
    np.testing.assert_allclose(rows.iloc[0, :2], first.loc[HIGH, ["estimate", "se"]], rtol=1e-5)
    wide = rows.unstack()
    se, rho = wide["se"].to_numpy(), wide["correlation"].to_numpy()[:, 1]
    covariances = se[:, :, None] * se[:, None] * np.where(np.eye(2), 1, rho[:, None, None])
    expected = em.meta(wide["estimate"], covariances).table().iloc[0]
    np.testing.assert_allclose(result.table().loc[HIGH].iloc[:5], expected.iloc[:5], rtol=1e-5)
    assert result.contributions()[HIGH].sum() == pytest.approx(1)


def test_fpama_with_several_patterns_and_sporadic_gaps(tmp_path):
    simulated = em.simulate.consortium(12, 24_000, unmeasured=4, seed=1)
    data = simulated.data.copy()
    data.loc[data["study"].isin([1, 2, 12]), "smoking"] = np.nan
    data.loc[::20, "hpylori"] = np.nan
    result = em.fpama(data, simulated.formula, study="study", m=3, seed=1)
    assert result.contributions()["count"].to_dict() == {
        "fully adjusted": 6, "without hpylori": 3, "without smoking": 2,
        "without hpylori, smoking": 1,
    }  # fmt: skip
    full = em.two_stage(simulated.complete, simulated.formula, study="study")
    assert gap(result, full) < result.table().loc[HIGH, "se"]
    assert len(result.plot(tmp_path / "plot.png").axes) == 6


def test_fpama_needs_a_few_complete_studies(consortium):
    data = consortium.data.assign(hpylori=lambda d: d["hpylori"].mask(d["study"] > 2))
    with pytest.raises(em.DataError, match="Only 2 studies"):
        em.fpama(data, consortium.formula, study="study")


def test_heart_failure(real_data):
    data = em.read(real_data("heart_failure_ipd.csv"))
    result = em.analyze(data, "lvef ~ bnp + afib + bmi", study="centre", m=4, seed=1)
    assert result.imputations[0][["lvef", "bnp", "afib", "bmi"]].notna().all().all()
    complete = em.two_stage(data, "lvef ~ bnp + afib + bmi", study="centre", complete_cases=True)
    assert gap(result, complete, "bnp") < 2 * complete.table().loc["bnp", "se"]
