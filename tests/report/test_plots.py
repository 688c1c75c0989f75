import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import epimend as em
from epimend.data.missingness import commonest_patterns
from epimend.imputation.overimputation import overimpute

QUICK = {"m": 3, "seed": 1, "workers": 1}


@pytest.fixture(scope="module")
def analysis():
    cohort = em.simulate.hiv(400, seed=1)
    return em.analyze(cohort.data, cohort.formula, **cohort.options, **QUICK)


def test_points_and_ticks_stand_at_the_estimates(analysis):
    axes = analysis.plot().axes[0]
    assert_allclose(axes.collections[-1].get_offsets()[:, 0], analysis.table()["estimate"])
    ratios = [float(label.get_text()) for label in axes.get_xticklabels()]
    assert_allclose(np.exp(axes.get_xticks()), ratios)
    compared = analysis.compare().xs("estimate", axis=1, level=1)
    for axes, (_, row) in zip(analysis.plot("comparison").axes, compared.iterrows(), strict=True):
        assert_allclose(axes.collections[-1].get_offsets()[:, 0], row)
        assert [x.get_text().lower() for x in axes.get_yticklabels()] in ([], list(row.index))


def test_saved_imputations_have_every_plot(analysis, tmp_path):
    analysis.imputations.save(tmp_path / "m.epimend")
    loaded = em.Imputations.load(tmp_path / "m.epimend")
    files = {"missingness.svg": b"<?xml", "convergence.pdf": b"%PDF", "imputed.svg": b"<?xml"}
    for name, start in (files | {"overimputation.png": b"\x89PNG"}).items():
        loaded.plot(name.split(".")[0], tmp_path / name)
        assert (tmp_path / name).read_bytes().startswith(start)
    assert "without any other options" in overimpute(loaded).description
    with pytest.raises(em.EpimendError, match="Did you mean 'imputed'"):
        loaded.plot("impute")


def test_awkward_columns(page):
    rng = np.random.default_rng(1)
    data = pd.DataFrame(
        {
            "seen": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, 200), "D"),
            "yes": pd.array(rng.random(200) < 0.4, "boolean"),
            "tiny": 1e-9 * rng.lognormal(size=200),
            "same": 1.0,
        }
    ).mask(rng.random((200, 4)) < 0.2)
    report = page(em.impute(data, **QUICK))
    assert len(report.plots) == 4
    assert "seen 2021-" in report.text("Missing values")


def test_rare_patterns_are_pooled():
    gaps = pd.DataFrame([[0, 0]] * 9 + [[1, 0]] * 5 + [[0, 1]] * 4 + [[1, 1]], dtype=bool)
    patterns = commonest_patterns(gaps, 12, 5)
    assert list(patterns.index) == [(9, False), (5, False), (5, True)]
    assert_allclose(patterns, [[0, 0], [1, 0], [0.2, 1]])


@pytest.mark.parametrize("errors", [{}, {"x": 0.7}, {"x": em.Error(replicates="again")}])
def test_overimputation_passes_a_sound_model(errors):
    rng = np.random.default_rng(1)
    x, noise = rng.normal(size=4000), 0.7 * bool(errors)
    data = pd.DataFrame(
        {"y": rng.normal(x), "x": rng.normal(x, noise), "again": rng.normal(x, noise)}
    )
    data.loc[:400, ["x", "again"]] = np.nan
    check = overimpute(em.analyze(data, "y ~ x", errors=errors, **QUICK).imputations)
    # Three binomial SEs of about 700 hidden values.
    assert check.variables.loc["x", "coverage"] == pytest.approx(0.9, abs=0.035)
    assert ((check.bins["observed"] - check.bins["imputed"]).abs() < 3.5 * check.bins["se"]).all()


def test_overimputation_exposes_a_wrong_model():
    rng = np.random.default_rng(1)
    y = rng.normal(size=4000)
    data = pd.DataFrame({"y": y, "x": rng.normal(y + y**2, 0.3)})
    data.loc[:400, "x"] = np.nan
    bins = overimpute(em.analyze(data, "y ~ x", method="emb", **QUICK).imputations).bins
    assert ((bins["observed"] - bins["imputed"]).abs() > 3.5 * bins["se"]).any()


@pytest.mark.parametrize("saved", [False, True])
def test_checks_of_conditional_and_derived_columns(saved, page, tmp_path):
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(500, 3)), columns=["y", "a", "b"])
    data = data.assign(total=data["a"] + data["b"], smoker=1.0 * (rng.random(500) < 0.7))
    data["cigs"] = np.where(data["smoker"], rng.normal(10, size=500), np.nan)
    data.loc[:40, ["smoker", "cigs"]] = data.loc[30:60, ["a", "total", "cigs"]] = np.nan
    options = {"applies": {"cigs": "smoker == 1"}, "derived": {"total": "a + b"}}
    made = em.impute(data, "y ~ smoker + cigs + total", m=2, cycles=2, seed=1, **options)
    if saved:
        made.save(tmp_path / "x.epimend")
        made = em.Imputations.load(tmp_path / "x.epimend")
    check = overimpute(made)
    # Were its total left in place, each hidden value of `a` would be known exactly.
    assert check.bins.loc["a", "se"].min() > 0.1
    assert np.isfinite(check.bins.loc["cigs"]).all(axis=None)
    assert saved or "No plot" not in page(made).html


def test_export(analysis, tmp_path):
    analysis.export(tmp_path / "t.xlsx", exponentiate=True)
    saved = em.read(tmp_path / "t.xlsx").set_index("term")
    assert_allclose(saved.drop(columns="log_scale"), analysis.table(True))
