import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import epimend as em

FORMULA = "Surv(time, died) ~ log(cd4) + sex"
QUICK = ["-m", 3, "--seed", 1, "--workers", 1]
COHORT = ["analyze", "cohort.csv", FORMULA, *QUICK]
pytestmark = pytest.mark.usefixtures("folder")


def in_python(formula=FORMULA, file="cohort.csv", **options):
    return em.analyze(em.read(file), formula, m=3, seed=1, workers=1, **options)


def same(found, expected):
    """Files hold full precision, so only the parser's last digit may differ."""
    assert_allclose(found[expected.columns].to_numpy(float), expected.to_numpy(float), rtol=1e-12)


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        (["--error", "log(cd4)=0.26"], {"errors": {"log(cd4)": 0.26}}),
        (
            ["--error", "log(cd4)=reliability:0.8", "--method", "emb", "--ties", "breslow"],
            {"errors": {"log(cd4)": em.Error(reliability=0.8)}, "method": "emb", "ties": "breslow"},
        ),
        (
            ["--family", "weibull", "--shift", "log(cd4)=-1", "--prior", "cd4=2:90:5"],
            {"family": "weibull", "shifts": {"log(cd4)": -1}, "priors": {(1, "cd4"): (90, 5)}},
        ),
    ],
)
def test_csv_is_the_python_table(table, arguments, options):
    same(table(*COHORT, *arguments), in_python(**options).table())


def test_conditions_derived_columns_and_an_outside_gold_standard(table, run):
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(150, 4)), columns=["y", "a", "b", "true"])
    data = data.assign(smoker=rng.integers(2, size=150), x=data["true"] + rng.normal(size=150) / 3)
    data["cigs"] = np.where(data["smoker"], rng.normal(10, size=150), np.nan)
    data.loc[:20, ["a", "cigs"]] = data.loc[15:30, "b"] = np.nan
    em.write(data[:60], "checked.csv")
    em.write(data.drop(columns="true"), "main.csv")
    formula = "y ~ x + smoker + cigs + both + b"
    arguments = ["analyze", "main.csv", formula, *QUICK, "--cycles", 2, "--error", "x=gold:true"]
    arguments += ["--applies", "cigs=smoker == 1", "--applies", "b=true", "--derived", "both=a + b"]
    arguments += ["--shift", "b | smoker == 1=-2", "--validation", "checked.csv"]
    expected = in_python(
        formula, "main.csv", cycles=2, applies={"cigs": "smoker == 1", "b": True},
        derived={"both": "a + b"}, shifts={"b | smoker == 1": -2},
        errors={"x": em.Error(gold="true", validation=em.read("checked.csv"))},
    )  # fmt: skip
    same(table(*arguments, "--save-plan", "plan.toml"), expected.table())
    varied = run("run", "plan.toml", "--format", "text", "--vary", "shift:b | smoker == 1=-2,0")
    assert "Shift of b | smoker == 1".lower() in varied[1].lower()
    assert "needs an --error" in run(*COHORT, "--validation", "checked.csv")[2]


def test_json_holds_only_the_main_table(run):
    _, output, error = run(
        *COHORT, "--format", "json", "--exponentiate", "--level", 0.9, "--test", "sex"
    )
    same(pd.DataFrame(json.loads(output)), in_python().table(exponentiate=True, level=0.9))
    assert "Joint tests" in error


def test_further_results_equal_python(run):
    new = pd.DataFrame({"cd4": [40, 300], "sex": ["F", "M"]})
    em.write(new, "new.csv")
    analysis = in_python()
    survival = em.kaplan_meier(analysis.imputations, "Surv(time, died) ~ sex", times=[1, 2])
    expected = {
        "compare": analysis.compare(True).stack("analysis", future_stack=True),
        "test": analysis.tests(["log(cd4)", "sex"]).table(),
        "contrast": analysis.contrast({"log(cd4)": 2, "sex[M]": -1}).table(True),
        "curve": analysis.curve("cd4", [50, 200], 100, compare=True).table(True),
        "predict": analysis.predict(new, [1, 2]).table(),
        "kaplan-meier": survival.table(),
        "proportional-hazards": analysis.proportional_hazards("rank").table(),
        "vary": analysis.sensitivity(errors={"log(cd4)": [0.1, 0.3]}, m=2).table(True),
    }
    status, output, _ = run(
        *COHORT, "--compare", "--test", "log(cd4); sex", "--contrast", "log(cd4)=2; sex[M]=-1",
        "--curve", "cd4=50,200", "--ref", "cd4=100", "--predict", "new.csv", "--times", "1,2",
        "--kaplan-meier", "sex", "--proportional-hazards", "--time-scale", "rank",
        "--vary", "error:log(cd4)=0.1,0.3", "--vary-m", 2, "--exponentiate",
        *(f"--table={kind}={kind}.csv" for kind in expected), "--table", "main.xlsx",
        "--plot", "curve=curve.pdf", "--report", "report.html",
    )  # fmt: skip
    assert status == 0
    for kind, wanted in expected.items():
        same(pd.read_csv(f"{kind}.csv"), wanted)
    same(em.read("main.xlsx"), analysis.table(True))
    assert Path("curve.pdf").read_bytes().startswith(b"%PDF")
    for title in "Contrasts", "The curve in cd4", "Predictions", "Sensitivity analysis":
        assert title in output
        assert f"<h2>{title}</h2>" in Path("report.html").read_text()
    test = analysis.test("log(cd4)", "sex")
    assert expected["test"].iloc[0].tolist() == [test.statistic, 2, test.df2, test.p_value]


def test_a_curve_with_an_interaction(run):
    formula = "Surv(time, died) ~ log(cd4) * sex"
    run(*COHORT[:2], formula, *QUICK, "--curve", "cd4", "--given", "sex=M", "--table=curve=c.csv")
    same(pd.read_csv("c.csv"), in_python(formula).curve("cd4", given={"sex": "M"}).table())


def test_studies(run):
    em.write(em.simulate.meta(4, 120, seed=1).data, "studies.csv")
    status, output, error = run(
        "analyze", "studies.csv", "y ~ x1 + x2", "--study", "study", *QUICK, "--per-study",
        "--table", "per-study=each.csv", "--forest", "forest.svg",
    )  # fmt: skip
    expected = in_python("y ~ x1 + x2", "studies.csv", study="study").studies()
    assert (status, "Each study" in output, "forest-2.svg" in error) == (0, True, True)
    same(pd.read_csv("each.csv"), expected.drop("Intercept").drop(columns="note"))
    assert ">x2<" in Path("forest-2.svg").read_text()


def test_saved_imputations_give_the_same_analysis(run, table):
    error = ["--error", "log(cd4)=0.26"]
    assert run("impute", *COHORT[1:], *error, "-o", "m.epimend")[:2] == (0, "")
    same(table("analyze", "m.epimend", FORMULA), table(*COHORT, *error))
    compared = table("analyze", "m.epimend", FORMULA, "--compare")
    assert list(compared["analysis"].unique()) == ["complete cases", "corrected"]
    for option in error, ["--vary", "shift:cd4=0,1"], ["--seed", 2], ["--missing", "9"]:
        assert run("analyze", "m.epimend", FORMULA, *option)[:2] == (2, "")


def test_missing_codes_by_column(table):
    data = em.read("cohort.csv")
    data.loc[0, "time"] = 7777
    em.write(data, "plain.csv")
    em.write(data.assign(cd4=data["cd4"].fillna(7777)), "cohort.csv")
    same(table(*COHORT, "--missing", "cd4=7777"), in_python(file="plain.csv").table())


def test_a_scheduler_gives_the_same_numbers(table):
    distributed = pytest.importorskip("distributed")
    settings = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.LocalCluster(processes=False, **settings) as cluster:
        remote = table(*COHORT[:-2], "--scheduler", cluster.scheduler_address)
        assert cluster.scheduler.n_tasks > 0
    assert np.array_equal(remote, table(*COHORT))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--error", "log(cd4)"], "Cannot read --error"),
        (["--prior", "cd4=1.5:2:3"], "Cannot read --prior"),
        (["--auxiliary", "vll"], "Did you mean 'vl'"),
        (["--missing", "cd44=9"], "Did you mean 'cd4'"),
        (["--times", "1"], "--times needs --predict or --kaplan-meier"),
        (["--vary", "eror:cd4=1,2"], "Did you mean 'error'"),
        (["--per-study"], "needs --study"),
        (["--forest", "f.svg"], "two-stage"),
        (["--plot", "curve=c.svg"], "needs --curve"),
        (["--level", "0.9"], "--level needs"),
        (["--scheduler", "inproc://none"], "Drop it or --scheduler"),
    ],
)
def test_a_mistake_is_one_message(run, arguments, message):
    status, output, error = run(*COHORT, *arguments)
    assert (status, output, error.count("\n")) == (2, "", 1)
    assert message in error


def test_competing_events_from_the_command_and_a_plan(run):
    made = em.simulate.fine_gray(200, seed=1)
    em.write(made.complete, "people.csv")
    start = "analyze", "people.csv", made.formula, "--cumulative-incidence", "1", "--times", "1"
    outputs = "--table", "cumulative-incidence=risk.csv", "--save-plan", "plan.toml"
    status, output, _ = run(*start, *outputs, "--family", "fine-gray", "--competing", "status == 2")
    assert (status, "Subdistribution hazard ratio" in output) == (0, True)
    everyone = made.complete, "Surv(time, status == 1) ~ 1"
    same(pd.read_csv("risk.csv"), em.cumulative_incidence(*everyone, times=1).table())
    plan = Path("plan.toml").read_text().replace('"status == 2"', "false")
    Path("plan.toml").write_text(plan.replace("fine-gray", "cox"))
    assert run("run", "plan.toml")[0] == 0
    survival = em.kaplan_meier(*everyone, times=1).table()["estimate"].iloc[0]
    assert pd.read_csv("risk.csv")["estimate"].iloc[0] == pytest.approx(1 - survival)
