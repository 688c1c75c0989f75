import io
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import epimend as em

pytestmark = pytest.mark.usefixtures("folder")


def test_help_loads_nothing_heavy():
    code = (
        "import sys; from epimend.cli.app import main\n"
        "try: main(['analyze', '--help'])\n"
        "finally: print({'numpy', 'pandas', 'rich', 'jinja2'} & set(sys.modules))"
    )
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "--kaplan-meier" in output
    assert output.endswith("set()\n")


def test_output_is_utf_8_whatever_the_locale():
    Path("trials.csv").write_text("study,yi,vi\nЖ,0.1,0.02\nB,0.9,0.03\n", encoding="utf-8")
    arguments = [sys.executable, "-m", "epimend", "meta", "trials.csv", "--per-study"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert "Ж" in subprocess.run(arguments, capture_output=True, env=environment).stdout.decode()


def test_demo(run):
    status, output, _ = run("demo")
    row = next(line for line in output.splitlines() if line.startswith("log(cd4)"))
    *estimates, truth = (float(x) for x in row.split()[1:] if x[0].isdigit() and x[-1].isdigit())
    assert (status, truth) == (0, pytest.approx(np.exp(-0.3), abs=1e-3))
    assert np.argmin(np.abs(np.array(estimates) - truth)) == 2  # the corrected one


def test_impute(run):
    arguments = "impute", "cohort.csv", "-m", 2, "--seed", 1, "--column", "cd4"
    expected = em.impute(em.read("cohort.csv"), m=2, seed=1, columns="cd4").long()
    status, output, error = run(*arguments, "--table", "models.csv")
    assert (status, "2 imputations" in error) == (0, True)
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(output)), expected)
    assert run(*arguments, "-o", "long.parquet", "--plot", "missingness=m.png")[:2] == (0, "")
    assert_allclose(em.read("long.parquet")["cd4"], expected["cd4"])
    assert list(pd.read_csv("models.csv")["column"]) == ["cd4"]


def test_simulate_resumes_with_its_own_seed(run, table):
    arguments = "simulate", "hiv", "--set", "n=200", "--analysis", "complete cases"
    run(*arguments, "--runs", 2, "--seed", 5, "--checkpoint", "c.jsonl", "--report", "s.html")
    found = table(*arguments, "--runs", 3, "--checkpoint", "c.jsonl", index=[0, 1])
    expected = em.simulate.run("hiv", 3, analyses=["complete cases"], seed=5, n=200).table()
    assert_allclose(found, expected)
    assert "2 simulated data sets (seed 5)" in Path("s.html").read_text()
    assert run("simulate", "hiv", "--set", "n=many")[:2] == (2, "")


def test_rehearse(table):
    formula = "Surv(time, died) ~ log(cd4)"
    found = table(
        "rehearse", "cohort.csv", formula, "--hide", "cd4=0.3", "--error", "log(cd4)=0.3",
        "--runs", 2, "-m", 2, "--seed", 1, index=[0, 1],
    )  # fmt: skip
    expected = em.simulate.rehearse(
        em.read("cohort.csv"), formula, hide={"cd4": 0.3}, errors={"log(cd4)": 0.3}, runs=2, m=2,
        seed=1,
    )  # fmt: skip
    assert_allclose(found, expected.table())


def test_fpama(run, table):
    made = em.simulate.consortium(6, 1800, nuisance=False, seed=1)
    em.write(made.data, "studies.csv")
    arguments = "fpama", "studies.csv", made.formula, "--study", "study", "-m", 2, "--seed", 1
    expected = em.fpama(em.read("studies.csv"), made.formula, study="study", m=2, seed=1)
    assert_allclose(table(*arguments), expected.table())
    _, output, _ = run(*arguments, "--compare", "--per-study", "--plot=p.svg", "--report=r.html")
    assert "Confounder left out" in output
    assert "Study with both" in Path("p.svg").read_text()
    assert "systematic" in Path("r.html").read_text()


def test_time_updated(run):
    Path("people.csv").write_text("id,end,died\n1,10,1\n2,4,0\n")
    Path("visits.csv").write_text("id,day,x\n1,0,5\n1,6,7\n2,0,-99\n")
    names = "--id", "id", "--time", "day", "--stop", "end", "--event", "died"
    output = run("time-updated", "people.csv", "visits.csv", *names, "--gap=5", "--missing=x=-99")[
        1
    ]
    expected = [[1, 0, 5, 0, 5], [1, 5, 6, 0, np.nan], [1, 6, 10, 1, 7], [2, 0, 4, 0, np.nan]]
    assert_allclose(pd.read_csv(io.StringIO(output)), expected)


def test_linkage(run):
    Path("lost.csv").write_text("lost,traced\n0,\n1,1\n1,0\n1,0\n1,0\n")
    assert run("linkage", "lost.csv", "traced ~ 1", "--lost", "lost", "-o", "out.csv")[0] == 0
    assert_allclose(pd.read_csv("out.csv")["linkage_weight"], [1, 4, 0, 0, 0], rtol=1e-6)


def test_pool(table):
    rows = {"term": ["b", "a"] * 3, "estimate": [1, 0, 1.2, 0, 1.4, 0]}
    em.write(pd.DataFrame(rows).assign(se=np.sqrt([0.04, 1, 0.05, 1, 0.06, 1])), "fits.csv")
    found = table("pool", "fits.csv", "--df", 100)
    assert list(found.index) == ["b", "a"]
    assert_allclose(found.loc["b", ["se", "df"]], [0.103333**0.5, 6.48212], rtol=1e-5)


def test_check_leads_to_an_analysis(run):
    data = em.read("cohort.csv").assign(id=np.arange(300), site=np.repeat(["A", "B", "C"], 100))
    data.loc[data["site"] == "B", "vl"] = np.nan
    em.write(data.assign(cd4=data["cd4"].fillna(-99)), "my file.csv")
    found = em.check(em.read("my file.csv"), "site")
    kinds = {"cd4": "unclear", "sex": "binary", "id": "continuous, left out", "vl": "continuous"}
    assert found.table()["kind"][list(kinds)].to_dict() == kinds
    assert found.table().loc["vl", ["gaps", "studies_without"]].tolist() == [
        "sporadic and systematic",
        1,
    ]
    assert found.by_study().loc["A", "vl"] == data["vl"][:100].isna().mean()

    def suggested(arguments):
        status, output, _ = run(*arguments)
        assert status == 0
        return shlex.split(output.splitlines()[-1].replace("OUTCOME", "time", 1))[1:]

    again = suggested(["check", "my file.csv", "--study", "site"])
    assert again[-2:] == ["--missing", "cd4=-99"]
    analysis = suggested(again)
    assert analysis[:2] == ["analyze", "my file.csv"]
    assert {"cd4=-99", "site"} < set(analysis)
    assert analysis[2].startswith("time ~ cd4 + vl")


def test_check_survives_what_an_analysis_refuses(run):
    data = pd.DataFrame({"empty": [None] * 30, "limit": ["<5", *map(str, range(6, 35))]})
    data["text"] = [f"remark {k}" for k in range(30)]
    found = em.check(data)
    assert list(found.problems) == ["limit"]
    assert "remark" not in repr(found)
    assert em.check(data, limits={"limit": 5}).table().loc["limit", "missing"] == 0


def test_labels_stay_text_in_the_terminal_and_in_spreadsheets(run):
    names = ["=SUM(A1)", "[red]x[/red]", "$x$", "\x1b[2Jclear"]
    pd.DataFrame({"study": names, "yi": [1, 2, 3, 4], "vi": 1}).to_parquet("m.parquet")
    output = run("meta", "m.parquet", "--per-study", "--table", "per-study=s.csv")[1]
    assert all(name in output for name in names[:3])
    assert "\x1b" not in output
    assert "\n'=SUM(A1)," in Path("s.csv").read_text()
    run("meta", "m.parquet", "--per-study", "--table", "per-study=s.xlsx")
    assert em.read("s.xlsx")["study"][0] == "=SUM(A1)"
