import hashlib
import pickle
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import epimend as em
from epimend.models.basis import content_hash

QUICK = {"m": 3, "seed": 1, "workers": 1}


@pytest.fixture(scope="module")
def cohort():
    return em.simulate.hiv(400, seed=1)


def test_sections_and_their_numbers(page, cohort):
    data = cohort.data
    analysis = em.analyze(data, cohort.formula, **cohort.options, **QUICK)
    report = page(analysis, {"My curve": analysis.curve("cd4")})
    assert report.titles == [
        "Result", "Participants", "Missing values", "Error model", "Imputation models",
        "Convergence", "Observed and imputed values", "Comparison of analyses",
        "Monte Carlo error", "My curve", "Reproducibility", "Methods", "References",
    ]  # fmt: skip
    shown = re.search(r"log\(cd4\) (\S+) (\S+) to (\S+)", report.text("Result")).groups()
    expected = analysis.table(True).loc["log(cd4)", ["estimate", "ci_low", "ci_high"]]
    assert list(map(float, shown)) == pytest.approx(list(expected), abs=0.005)
    gaps = data["cd4"].isna()
    counts = f"data 400 Rows with a missing value {gaps.sum()} Events recorded {data.died.sum()}"
    assert report.text("Participants").endswith(counts)
    deaths = [f"{own.sum()} ({own.mean():.0%})" for own in (data.died[~gaps], data.died[gaps])]
    assert f"died = 1 {' '.join(deaths)}" in report.text("Missing values")
    reliability = 1 - 0.26**2 / np.log(data["cd4"]).var(ddof=0)
    assert f"SD 0.26 (reliability {reliability:.2f})" in report.text("Error model")
    assert f"Seed 1 SHA-256 of the data {content_hash(data)}" in report.text("Reproducibility")
    assert len(report.plots) == 7
    assert set(re.findall(r'(?:src|href)="(data:|#|)', report.html)) == {"data:", "#"}


def test_the_hash_follows_the_values_alone(cohort):
    data, changed = cohort.data, cohort.data.copy()
    changed.loc[7, "time"] = np.nextafter(changed.loc[7, "time"], 9)
    alike = data.astype({"died": float}).set_axis(data.index + 5)
    assert content_hash(data) == content_hash(alike) != content_hash(changed)


def test_the_hash_is_the_same_for_every_type_of_text():
    frame = pd.DataFrame({"x": pd.Series(["a", None], dtype=object)})
    assert content_hash(frame) == hashlib.sha256(b"'x'['a', None]").hexdigest()
    assert content_hash(frame.astype("string")) == content_hash(frame)


def test_later_edits_to_the_data_do_not_reach_a_report(page, cohort):
    data = cohort.complete.copy()
    fit = em.fit(data, cohort.formula)
    data.loc[0, "cd4"] = 1.0
    assert content_hash(cohort.complete) in page(fit).text("Reproducibility")


def test_labels_stay_text(page):
    names = ["<script>alert(1)</script>", "$x_{$", "=SUM(A1)", "a\x07 & {{ 7 * 7 }}"]
    data = em.simulate.meta(4, 100, seed=1).data.rename(columns={"x2": "<b>$x$"})
    data["study"] = np.array(names)[data["study"] - 1]
    report = page(em.analyze(data, "y ~ `<b>$x$`", study="study", **QUICK))
    assert not re.search("<script|<b>", report.html)
    assert "<b>$x$" in report.text("Result")
    drawn = [list(ElementTree.fromstring(plot).itertext()) for plot in report.plots]
    assert {*names[:3], "<b>$x$"} < set(drawn[-1])  # the forest plot


def test_no_participant_appears(page):
    rng = np.random.default_rng(1)
    people = np.repeat([f"person{k}" for k in range(40)], 4)
    data = pd.DataFrame({"id": people, "x": rng.normal(size=160)}, [f"row{k}" for k in range(160)])
    data["y"] = data["x"] + np.repeat(rng.normal(size=40), 4) + rng.normal(size=160)
    data.loc["row3", ["x", "y"]] = np.nan, 7.7777
    formula = "y ~ x + (1 | id)"
    complete = em.fit(data, formula, complete_cases=True)
    assert "person0" not in repr(complete)
    plain = em.fit(data.dropna(), "y ~ x")
    further = complete, plain.predict(data.dropna()[:3]), plain.predict(data.dropna())
    report = page(em.analyze(data, formula, **QUICK), *further)
    assert not re.search(r"person\d|row\d|7\.78", "".join([report.html, *report.plots]))
    assert "Incomplete (1) y" in report.text("Missing values")


@pytest.mark.parametrize("term", ["C(who)", "who", "C(number)", "x:C(who)"])
def test_people_as_terms_are_left_out(page, term):
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(150, 2)), columns=["y", "x"])
    data["number"] = 900_000 + np.arange(150) // 6
    data["who"] = data["number"].map("NHS{}".format)
    report = page(em.fit(data, f"y ~ x + {term}"))
    assert not re.search(r"9000\d\d(\]|<)", "".join([report.html, *report.plots]))
    assert "24 rows left out" in report.text("Result")
    assert re.search(r" x -?\d", report.text("Result"))


def test_a_label_of_one_person_is_left_out_and_others_stay(page):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"y": rng.exponential(size=90), "x": rng.normal(size=90), "e": 1})
    data["job"] = np.r_[["mayor"], rng.choice(["clerk", "nurse"], 89)]
    data.loc[50:65, "x"] = data.loc[75:, "job"] = np.nan
    analysis = em.analyze(data, "y ~ x + job", **QUICK)
    curves = em.kaplan_meier(analysis.imputations, "Surv(y, e) ~ job")
    assert "mayor" in repr(analysis)
    for report in page(analysis), page(curves):
        assert "mayor" not in "".join([report.html, *report.plots])
        assert "job[nurse]" in report.text("Result")


def test_a_hidden_count_cannot_be_had_by_subtraction(page, cohort):
    data = cohort.complete.copy()
    data.loc[:2, "cd4"] = np.nan
    report = page(em.analyze(data, cohort.formula, **QUICK))
    assert "died = 1 – –" in report.text("Missing values")
    assert "Rarer patterns: 400 " in report.plots[1]  # or the totals would describe the three


@pytest.mark.parametrize(
    ("formula", "options"),
    [("name ~ x", {}), ("x ~ log(name)", {}), ('x ~ I(name == "Smith")', {}), ("x ~ lab", {}),
     ("x ~ name", {"kinds": {"name": "continuous"}}), ("x ~ gap + (1 | name)", {}),
     ("I(x > 20) ~ C(name)", {}), ("x ~ name + I(x < 2)", {})],
)  # fmt: skip
def test_errors_name_nobody(formula, options):
    data = pd.DataFrame({"name": [f"Ann Smith{k // 2}" for k in range(40)], "x": range(40)})
    data["lab"], data["gap"] = [*map(str, range(39)), "Ann Smith0"], data["x"].shift(1)
    with pytest.raises(em.DataError) as refusal:
        em.fit(data, formula, **options)
    assert "Ann" not in str(refusal.value)


def test_no_error_is_quoted(page):
    data = em.simulate.hiv(300, seed=1).data.rename(index="row{}".format)
    data["lab"] = [*map(str, range(299)), "Smith"]
    data["code"] = np.r_[np.linspace(1, 7.7777, 298), 999, 999]
    found = em.check(data)
    assert re.search(r"(?s)Smith.*7\.7777", repr(found))
    report = page(found)
    assert not re.search(r"Smith|7\.77", report.html)
    assert "would refuse 'lab'" in report.text("Result")

    def fails(simulated, seed):
        return em.fit(data.assign(time=-1), "Surv(time, died) ~ vl")

    analyses = {"fails": fails, "fits": lambda made, seed: em.fit(made.complete, made.formula)}
    study = em.simulate.study(lambda rng: em.simulate.hiv(200, seed=1), analyses, 2, seed=1)
    assert "row0" in repr(study)
    assert "row0" not in page(study).html


def test_a_failed_comparison_quotes_nobody(page):
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(120, 3)), columns=["y", "x", "z"])
    data["id"] = np.repeat([f"person{k}). By {k}" for k in range(20)], 6)
    data.loc[0::3, "x"] = data.loc[1::3, "z"] = data.loc[2::3, "y"] = np.nan
    analysis = em.analyze(data, "y ~ x + z + (1 | id)", cycles=2, **QUICK)
    assert "person" not in analysis.compare().attrs["notes"][0]
    report = page(analysis)
    assert "person" not in report.html
    assert "No result for complete cases" in report.text("Comparison of analyses")


@pytest.mark.parametrize(("column", "named"), [("id", False), ("site", True)])
def test_only_studies_are_named_in_losses(page, column, named):
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(60, 2)), columns=["y", "x"])
    data[column] = np.repeat([f"unit{k}" for k in range(10)], 6)
    data.loc[:5, "y"] = np.nan
    fit = pickle.loads(pickle.dumps(em.fit(data, f"y ~ x + (1 | {column})", complete_cases=True)))
    assert ("unit0" in repr(fit)) == named
    assert ("unit0" in page(fit).html) == named


def test_the_extremes_of_the_data_stay_out(page, cohort):
    data = cohort.complete.assign(vl=cohort.complete["vl"].clip(upper=77777))
    prediction = em.fit(data, cohort.formula).predict({"cd4": 50, "vl": 1e6}, 1)
    assert "77777" in repr(prediction)
    text = page(prediction).text("Result")
    assert "extrapolated" in text
    assert "77777" not in text


def test_plots_do_not_grow_with_the_participants(page):
    def marks(n):
        data = em.simulate.hiv(n, missing=0, seed=1).data
        return len(page(em.kaplan_meier(data, "Surv(time, died) ~ 1")).plots[0].splitlines())

    assert marks(4000) < 1.2 * marks(1000)


def test_a_spline_is_shown_as_its_curve(page, cohort):
    report = page(em.fit(cohort.complete, "Surv(time, died) ~ ns(log(cd4), 3) + log10(vl)"))
    assert "The curve in cd4" in report.titles
    assert "[1]" not in report.text("Result")


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda y, v: em.meta(y[:, 0], v[:, 0], "fixed"), "fixed-effect"),
        (lambda y, v: em.meta(y[:1, 0], v[:1, 0]), "With one study"),
        (lambda y, v: em.meta(y[:, 0], v[:, 0], moderators=y[:, 1]), "regressed on"),
        (lambda y, v: em.meta(y, v, "dl", correlation=0.3), "Jackson et al. 2013"),
        (lambda y, v: em.pool(y, v), "5 sets of estimates"),
    ],
)
def test_results_without_participants(page, make, words):
    y = np.random.default_rng(1).normal(size=(5, 2))
    report = page(make(y, np.full((5, 2), 0.1)))
    assert words in report.text("Methods")
    assert "Participants" not in report.titles


def test_cohort_results_stand_alone(page, cohort):
    fit = em.fit(cohort.complete, cohort.formula)
    assert "Grambsch" in page(fit.proportional_hazards()).text("References")
    assert "relative to cd4 = 100" in page(fit.curve("cd4", ref=100)).text("Methods")
    assert "new row" in page(fit.predict({"cd4": 50, "vl": 9000}, 1)).text("Result").lower()


def test_refusals(cohort, tmp_path):
    fit = em.fit(cohort.complete, cohort.formula)
    for arguments in ["r.pdf"], ["no/r.html"], ["r.html", cohort.data]:
        with pytest.raises(em.EpimendError):
            fit.report(tmp_path / arguments[0], *arguments[1:])
    assert list(tmp_path.iterdir()) == []
