import io
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import epimend as em

STUDIES = pd.DataFrame(
    {
        "study": ["Oslo", "Lima", "Pune", "Kobe", "Graz"],
        "yi": [0.1, 0.9, -0.4, 0.5, 0.3],
        "vi": [0.04, 0.09, 0.05, 0.02, 0.1],
        "second": [0.3, None, -0.5, 0.2, 0.9],
        "v12": [0.02, None, 0.01, 0.01, 0.03],
        "v22": [0.05, None, 0.06, 0.03, 0.08],
        "dose": [1, 4, 0, 3, 3],
    }
).assign(error=lambda d: np.sqrt(d.vi))
SEVERAL = ["--estimate", "yi,second", "--variance", "vi,v12,v22"]


@pytest.fixture
def file(tmp_path):
    STUDIES.to_csv(tmp_path / "studies.csv", index=False)
    return tmp_path / "studies.csv"


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        ([], {}),
        (["--estimate", "yi", "--se", "error", "--method", "dl"], {"method": "dl"}),
        (
            ["--moderators", "dose", "--interval", "normal"],
            {"moderators": "dose", "interval": "normal"},
        ),
        (SEVERAL, {"estimates": ["yi", "second"], "variances": ["vi", "v12", "v22"]}),
        (
            [*SEVERAL[:2], "--variance", "vi", "--variance", "v22", "--correlation", "0.5"],
            {"estimates": ["yi", "second"], "variances": ["vi", "v22"], "correlation": 0.5},
        ),
    ],
)
def test_prints_the_table_that_python_gives(run, file, arguments, options):
    status, output, _ = run("meta", file, *arguments, "--format", "csv")
    expected = em.meta(data=STUDIES, **{"estimates": "yi", "variances": "vi"} | options).table()
    assert status == 0
    assert_allclose(pd.read_csv(io.StringIO(output), index_col="term"), expected, rtol=1e-6)


def test_leave_one_out(run, file):
    arguments = "meta", file, "--leave-one-out", "--ratio", "Risk ratio"
    rows = json.loads(run(*arguments, "--format", "json")[1])
    without_oslo = em.meta("yi", "vi", data=STUDIES[1:]).table()["estimate"].item()
    assert (rows[0]["omitted"], rows[0]["estimate"]) == ("Oslo", pytest.approx(without_oslo))
    assert run(*arguments)[1].splitlines()[2].split()[:2] == ["Oslo", f"{np.exp(without_oslo):.2f}"]


def test_forest_plots(run, file, tmp_path):
    assert (
        "Risk ratio"
        in run("meta", file, "--ratio", "Risk ratio", "--forest", tmp_path / "f.svg")[1]
    )
    assert "Lima" in (tmp_path / "f.svg").read_text()
    run("meta", file, *SEVERAL, "--forest", tmp_path / "g.svg")
    assert "No estimate" not in (tmp_path / "g-1.svg").read_text()
    assert "No estimate" in (tmp_path / "g-2.svg").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--estimate", "second", "--variance", "v22"], "'Lima' has no finite estimate"),
        (["--estimate", "secnd"], "Did you mean 'second'"),
        (["--variance", "vi", "--se", "error"], "one of --variance or --se"),
        (["--moderators", "dose", "--forest", "f.svg"], "no forest plot"),
        ([*SEVERAL, "--leave-one-out"], "single outcome"),
    ],
)
def test_a_mistake_is_one_message(run, file, arguments, message):
    status, output, error = run("meta", file, *arguments)
    assert (status, output) == (2, "")
    assert message in error
