"""The posterior of `misclassified`, against exact integration, NumPyro and a known truth."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special

import epimend as em
from epimend.simulate.dental import dental
from epimend.stats.misclassification import sampling

REFERENCE = Path(__file__).parents[1] / "reference" / "misclassified.json"


def rows(columns, counts):
    """A table from the number of rows that have each combination of values."""
    return pd.DataFrame(np.repeat(list(counts), list(counts.values()), axis=0), columns=columns)


def assert_matches_grid(result, log_likelihood):
    """An intercept-only posterior, by summing over log odds of prevalence, Se and Sp."""
    b, a, d = np.meshgrid(*[np.linspace(-20, 20, 161)] * 3, indexing="ij", sparse=True)
    log_density = log_likelihood(*map(special.expit, (b, a, d))) - (b**2 + a**2 + d**2) / 50
    weights = special.softmax(log_density) * (np.sign(a + d) + 1)
    weights /= weights.sum()
    found = [*result.diagnostics().iloc, result.prevalence().loc["corrected"]]
    for line, values in zip(found, (b, a, d, special.expit(b)), strict=True):
        mean = np.sum(weights * values)
        assert_close(line.estimate, line.se, mean, np.sqrt(np.sum(weights * (values - mean) ** 2)))


def assert_close(mean, sd, true_mean, true_sd):
    # Three Monte Carlo errors at an effective size of 400, the least that counts as converged.
    assert np.all(np.abs(mean - true_mean) < 0.15 * true_sd)
    assert np.all(np.abs(sd / true_sd - 1) < 0.1)


def binomial(successes, failures, chance):
    return successes * np.log(chance) + failures * np.log1p(-chance)


@pytest.fixture(scope="module")
def study():
    return dental(**json.loads(REFERENCE.read_text())["study"])


@pytest.fixture(scope="module")
def multilevel(study):
    accuracy = {"sensitivity": study.accuracy_formula, "specificity": study.accuracy_formula}
    return em.misclassified(
        study.main,
        study.formula,
        validation=study.validation,
        truth="benchmark",
        seed=1,
        **accuracy,
    )


@pytest.fixture(scope="module")
def expected_counts():
    """Expected cell counts for risks of 20% and 50%, where x is rare in the main data and common
    in the validation data, and (Se, Sp) is (0.6, 0.95) or (0.9, 0.8)."""
    main = rows(["x", "s"], {(0, 1): 1280, (0, 0): 6720, (1, 1): 1100, (1, 0): 900})
    validation = rows(
        ["x", "y", "s"],
        {
            (0, 1, 1): 600, (0, 1, 0): 400, (0, 0, 1): 50, (0, 0, 0): 950,
            (1, 1, 1): 1800, (1, 1, 0): 200, (1, 0, 1): 400, (1, 0, 0): 1600,
        },
    )  # fmt: skip
    return em.misclassified(main, "s ~ x", validation=validation, truth="y", seed=1)


def test_agrees_with_numpyro(study, multilevel):
    reference = json.loads(REFERENCE.read_text())
    assert study.main.caries.sum() == reference["cases"], "the simulated data have changed"
    ours = multilevel.diagnostics().loc[study.truth.index]
    assert_close(ours.estimate, ours.se, np.array(reference["mean"]), np.array(reference["sd"]))


def test_published_counts_give_the_exact_posterior():
    main = rows(["s"], {(1,): 20, (0,): 30})
    result = em.misclassified(main, "s ~ 1", sensitivity=(25, 32), specificity=(36, 42), seed=1)
    assert_matches_grid(
        result,
        lambda p, se, sp: (
            binomial(20, 30, p * se + (1 - p) * (1 - sp))
            + binomial(25, 7, se)
            + binomial(36, 6, sp)
        ),
    )


def test_internal_validation_gives_the_exact_posterior():
    # Recorded cases were validated far more often, which the joint likelihood allows for.
    counts = {(1, 1): 14, (1, 0): 6, (0, 1): 3, (0, 0): 12, (1, np.nan): 5, (0, np.nan): 60}
    result = em.misclassified(rows(["s", "y"], counts), "s ~ 1", truth="y", seed=1)
    assert_matches_grid(
        result,
        lambda p, se, sp: (
            binomial(5, 60, p * se + (1 - p) * (1 - sp))
            + binomial(17, 18, p)
            + binomial(14, 3, se)
            + binomial(12, 6, sp)
        ),
    )


def test_fixed_values_and_offsets_give_the_rogan_gladen_estimate():
    main = rows(["s"], {(1,): 3000, (0,): 7000}).assign(shift=0.7)
    result = em.misclassified(main, "s ~ offset(shift)", sensitivity=0.8, specificity=0.9, seed=1)
    corrected = result.prevalence().loc["corrected"]
    assert_close(corrected.estimate, corrected.se, 0.2 / 0.7, np.sqrt(0.21 / 10_000) / 0.7)
    intercept = result.table().loc["Intercept"]
    assert abs(intercept.estimate + 0.7 - special.logit(0.2 / 0.7)) < 0.15 * intercept.se
    assert result.prevalence().estimate["recorded"] == 0.3
    assert list(result.compare().columns.unique(0)) == ["uncorrected", "constant"]


def test_covariate_dependent_correction_removes_what_the_constant_one_leaves(expected_counts):
    slopes = expected_counts.compare().loc["x"].unstack()
    right, naive = slopes.loc["covariate-dependent"], slopes.loc["uncorrected"]
    assert abs(right.estimate - np.log(4)) < 0.15 * right.se
    assert abs(naive.estimate - special.logit(0.55) + special.logit(0.16)) < 0.15 * naive.se
    assert slopes.ci_low["constant"] > np.log(4)
    prevalence = {name: fit.prevalence() for name, fit in expected_counts.analyses.items()}
    right = prevalence["covariate-dependent"].loc["corrected"]
    assert abs(right.estimate - 0.26) < 0.15 * right.se
    assert prevalence["constant"].ci_high["corrected"] < 0.26


def test_accuracy_and_covariate_mix_by_hand(expected_counts):
    accuracy = expected_counts.accuracy()
    assert accuracy.rows.to_dict() == {"x=0": 8000, "x=1": 2000}
    # The posterior SDs are 0.007 to 0.015.
    assert list(accuracy.sensitivity) == pytest.approx([0.6, 0.9], abs=0.002)
    assert list(accuracy.specificity) == pytest.approx([0.95, 0.8], abs=0.002)
    difference = (2 / 3 - 0.2) / np.sqrt((0.16 + 2 / 9) / 2)
    assert list(expected_counts.covariate_mix().loc["x"]) == pytest.approx([0.2, 2 / 3, difference])


def test_prior_sensitivity_matches_normal_theory():
    main = rows(["s"], {(1,): 2000, (0,): 3000})
    result = em.misclassified(
        main, "s ~ 1", sensitivity=1, specificity=1, priors={"intercept": 0.2}, seed=1
    )
    information = 5000 * 0.24
    means = special.logit(0.4) * information / (information + np.array([0.2, 0.1, 0.8]) ** -2)
    shifts = result.prior_sensitivity().loc["Intercept", ["shift_x0.5", "shift_x4"]]
    expected = (means[1:] - means[0]) * np.sqrt(information + 25)
    assert list(shifts) == pytest.approx(expected, abs=0.15)


def test_result_reports_every_parameter(study, multilevel, tmp_path):
    checks = multilevel.diagnostics()
    assert list(checks.index) == list(study.truth.index)
    assert checks.rhat.max() < 1.01
    assert checks[["ess_bulk", "ess_tail"]].min(axis=None) > 400
    table = multilevel.table(exponentiate=True, level=0.9)
    draws = multilevel.draws
    assert table.ci_low["molar"] == pytest.approx(np.exp(draws.molar.quantile(0.05)))
    assert table.p_value["age"] == pytest.approx(2 * (draws.age < 0).mean(), abs=1e-3)
    assert list(multilevel.random_effects().index) == list(study.truth.index[-3:])
    for words in "Odds ratio", "sd(child:tooth)", "molar=1, occlusal=0", "divergence":
        assert words in repr(multilevel)
        assert words in multilevel._repr_html_()
    posterior = multilevel.to_arviz().posterior
    assert np.array_equal(posterior["sd"].sel(group="examiner", chain=2), draws["sd(examiner)"][2])
    figure = multilevel.plot(tmp_path / "traces.svg")
    assert np.array_equal(figure.axes[1].lines[3].get_ydata(), draws.age[3])
    assert "sd(examiner)" in (tmp_path / "traces.svg").read_text()


def test_prevalence_averages_over_the_random_intercepts(study, multilevel):
    draw = multilevel.draws.iloc[0]
    terms = multilevel.table().index
    log_odds = (study.main.assign(Intercept=1)[terms] @ draw[terms]).to_numpy()
    nodes, weights = np.polynomial.hermite_e.hermegauss(100)
    risks = special.expit(log_odds[:, None] + np.linalg.norm(draw.iloc[-3:]) * nodes)
    first = multilevel.to_arviz().posterior["prevalence"].values[0, 0]
    assert first == pytest.approx(risks.mean(axis=0) @ weights / weights.sum(), rel=1e-5)


@pytest.mark.filterwarnings("ignore:The 3 chains had not converged")
def test_one_seed_gives_the_same_draws_for_any_workers(study):
    def draws(**options):
        options |= {"sensitivity": (40, 50), "specificity": 0.99, "chains": 3, "draws": 50}
        return em.misclassified(study.main, study.formula, **options).draws

    first = draws(seed=4, workers=1)
    assert first.equals(draws(seed=4, workers=2))
    assert not first.equals(draws(seed=5, workers=1))
    assert not first.loc[0].equals(first.loc[1])


def test_sampling_goes_on_until_converged_and_then_gives_up(monkeypatch):
    main = rows(["s"], {(1,): 30, (0,): 70})
    options = {"sensitivity": 0.9, "specificity": 1, "seed": 1}
    monkeypatch.setattr(sampling, "FIRST_DRAWS", 25)
    result = em.misclassified(main, "s ~ 1", **options)
    assert result.diagnostics().ess_tail.min() > 400
    with pytest.raises(em.ConvergenceError, match=r"after 40 draws.*'Intercept'.*max_draws"):
        em.misclassified(main, "s ~ 1", max_draws=40, **options)
    with pytest.warns(UserWarning, match="had not converged"):
        short = em.misclassified(main, "s ~ 1", draws=20, **options)
    assert not short.converged
    assert "DO NOT REPORT" in repr(short)


@pytest.mark.filterwarnings("ignore:The 2 chains had not converged")
def test_divergences_shorten_the_steps_and_are_then_refused(monkeypatch):
    def cliff(position, *arguments):
        value, gradient = smooth(position, *arguments)
        return value - 1e6 * (position[0] > 2), gradient

    smooth = sampling.log_posterior
    monkeypatch.setattr(sampling, "log_posterior", cliff)
    monkeypatch.setattr(sampling, "DIVERGENT_SHARE_LIMIT", 1.0)
    main, options = rows(["s"], {(1,): 30, (0,): 70}), {"sensitivity": 1, "specificity": 1}
    result = em.misclassified(main, "s ~ 1", chains=2, draws=300, seed=1, **options)
    assert result.divergences == result.to_arviz().sample_stats["diverging"].sum() > 0
    assert "shorter steps" in " ".join(result.summary().notes)
    monkeypatch.setattr(sampling, "DIVERGENT_SHARE_LIMIT", 0.001)
    with pytest.raises(em.ConvergenceError, match="divergent"):
        em.misclassified(main, "s ~ 1", chains=2, seed=1, **options)


def test_imputations_are_mixed_and_never_validate():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    y = (rng.random(300) < special.expit(x)).astype(float)
    data = pd.DataFrame({"x": x, "y": y, "s": np.where(rng.random(300) < 0.85, y, 1 - y)})
    data.loc[150:, "y"] = data.loc[::3, "x"] = np.nan
    imputations = em.impute(data, m=2, seed=1)
    options = {"truth": "y", "sensitivity": "~ x", "specificity": "~ 1"}
    mixed = em.misclassified(imputations, "s ~ x", seed=1, **options)
    assert "Internal validation: 150 rows" in repr(mixed)
    each = [
        em.misclassified(one.assign(y=data.y), "s ~ x", seed=2, **options).draws
        for one in imputations
    ]
    for k, alone in enumerate(each):
        part = mixed.draws.loc[4 * k : 4 * k + 3]
        assert_close(part.mean(), part.std(), alone.mean(), alone.std())
    assert mixed.table().se["x"] == pytest.approx(mixed.draws.x.std())
    with pytest.raises(em.EpimendError, match="two"):
        em.misclassified(imputations[:1], "s ~ x", **options)


def test_wilms_tumour_histology_with_a_third_validated(real_data):
    data = em.read(real_data("nwtco.csv"))
    terms = "rel + I(stage > 2)"
    central = em.fit(data, f"histol == 2 ~ {terms}").table().estimate
    checked = data.assign(histol=data.histol[::3])
    table = em.misclassified(checked, f"instit == 2 ~ {terms}", truth="histol", seed=1).table()
    assert central.between(table.ci_low, table.ci_high).all()
    local = em.fit(data, f"instit == 2 ~ {terms}").table()
    assert not central.between(local.ci_low, local.ci_high).all()


def test_simulator_has_the_stated_shape_and_accuracy():
    study = dental(seed=1)
    assert study.main[["child", "tooth", "surface", "examiner"]].nunique().tolist() == [
        500,
        20,
        5,
        16,
    ]
    assert (study.main.molar.mean(), study.validation.molar.mean()) == (0.4, 0.7)
    plain = study.main[(study.main.molar == 0) & (study.main.occlusal == 0)]
    called = plain.caries.groupby(study.true_caries).mean()
    # Three standard errors, for about 1,000 decayed and 23,000 sound surfaces.
    assert called[1] == pytest.approx(0.6, abs=0.05)
    assert called[0] == pytest.approx(0.005, abs=0.0015)
    assert study.main.equals(dental(seed=1).main)
