"""What all results share: printing, scales, plots, and indifference to a column's name."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import epimend as em

COHORT = em.simulate.hiv(300, seed=1)


@pytest.fixture(scope="module")
def analysis():
    return em.analyze(COHORT.data, COHORT.formula, m=3, seed=1, workers=1)


def test_a_joint_test_prints_as_a_table(analysis):
    test = analysis.test("log(cd4)", "log10(vl)")
    (row,) = (line for line in repr(test).splitlines() if line.startswith("log(cd4), log10(vl)"))
    assert float(row.split()[2]) == pytest.approx(test.statistic, rel=5e-3)  # three digits
    assert test.table().iloc[0].tolist() == [test.statistic, 2, test.df2, test.p_value]


def test_ratios_say_what_stays_on_the_log_scale(analysis, tmp_path):
    ratios, logs = analysis.table(exponentiate=True), analysis.table()
    assert_allclose(ratios[["se", "mc_error"]], logs[["se", "mc_error"]])
    assert "log scale: se, mc_error" in repr(ratios)
    assert "log scale: se" in repr(analysis.compare(exponentiate=True))
    assert "log scale" not in repr(logs)
    analysis.export(tmp_path / "ratios.csv", exponentiate=True)
    assert set(pd.read_csv(tmp_path / "ratios.csv")["log_scale"]) == {"se mc_error"}
    em.write(ratios[["estimate", "ci_low"]], tmp_path / "some.csv")
    assert list(pd.read_csv(tmp_path / "some.csv")) == ["estimate", "ci_low"]


def test_every_plot_takes_a_path_first(analysis, tmp_path):
    for k, subject in enumerate([analysis, analysis.fit, analysis.imputations]):
        subject.plot(tmp_path / f"{k}.svg")
        assert (tmp_path / f"{k}.svg").read_text().startswith("<?xml")
    with pytest.raises(em.EpimendError, match="Did you mean 'comparison'"):
        analysis.plot("comparisons")


def without_events(name, level):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.normal(size=200), name: np.repeat(list("abcd"), 50)})
    return data.assign(ill=(rng.random(200) < 0.4) & (data[name] != level))


@pytest.mark.parametrize("name", ["site", "clinic"])
def test_a_group_without_events_is_treated_alike_under_any_name(name):
    data, formula = without_events(name, "c"), f"ill ~ x + C({name})"
    fit = em.fit(data, formula)
    assert_allclose(fit.table(), em.fit(data[data[name] != "c"], formula).table())
    assert f"never varies in {name} 'c'" in fit.summary().notes[0]
    assert f"C({name})[c]" in em.fit(data, formula, penalty="firth").terms

    # Without its reference, the other levels are compared with another; not so an exposure's.
    data = without_events(name, "a")
    assert "reference level is therefore 'b'" in em.fit(data, formula).summary().notes[0]
    with pytest.raises(em.DataError, match="infinite.*study="):
        em.fit(data, f"ill ~ C({name}) + x")
    assert f"C({name})[c]" in em.fit(data, f"ill ~ C({name}) + x", study=name).terms
