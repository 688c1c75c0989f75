from pathlib import Path

import pytest
from pandas.testing import assert_frame_equal

import epimend as em

pytestmark = pytest.mark.usefixtures("folder")
FORMULA = "Surv(time, died) ~ log(cd4) + sex"


def test_complete_cases_equal_a_fit_to_the_complete_rows(table):
    found = table("fit", "cohort.csv", FORMULA, "--complete-cases", "--ties", "breslow")
    complete = em.read("cohort.csv").dropna(subset="cd4")
    assert_frame_equal(found, em.fit(complete, FORMULA, ties="breslow").table())


def test_gaps_are_refused_with_the_losses_by_study(run):
    lost = em.read("cohort.csv").query("sex == 'F'")["cd4"].isna()
    status, output, error = run("fit", "cohort.csv", FORMULA, "--study", "sex")
    assert (status, output) == (2, "")
    assert f"F: {lost.sum()} of {len(lost)}" in error


def test_saved_imputations_are_pooled(table):
    imputations = em.impute(em.read("cohort.csv"), FORMULA, m=3, seed=1)
    imputations.save("saved.epimend")
    assert_frame_equal(table("fit", "saved.epimend", FORMULA), em.fit(imputations, FORMULA).table())


def test_a_plan_repeats_it_with_its_report_and_plot(run):
    outputs = "--report", "fit.html", "--plot", "fit.svg", "--save-plan", "fit.toml"
    first = run("fit", "cohort.csv", FORMULA, "--complete-cases", *outputs)
    Path("fit.html").unlink()
    assert run("run", "fit.toml") == first
    assert "Complete cases only" in first[1]
    assert "Complete cases only" in Path("fit.html").read_text()
