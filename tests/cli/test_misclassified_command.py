import io
import json

import pandas as pd
import pytest

import epimend as em
from epimend.simulate.dental import dental

FORMULA = "caries ~ molar"
pytestmark = pytest.mark.filterwarnings("ignore:The 2 chains had not converged")
QUICK = ["--chains", 2, "--draws", 100, "--seed", 3]


@pytest.fixture
def files(tmp_path):
    study = dental(60, 6, 4, 6, validation_children=60, seed=1)
    study.main.to_csv(tmp_path / "main.csv", index=False)
    study.validation.to_csv(tmp_path / "checked.csv", index=False)
    return study, tmp_path / "main.csv", tmp_path / "checked.csv"


def test_csv_is_the_python_table(run, files):
    study, main, checked = files
    status, out, _ = run(
        "misclassified", main, FORMULA, "--validation", checked, "--truth", "benchmark",
        "--specificity", "990/1000", "--prior", "slope=1", "--diagnostics", "--format", "csv",
        *QUICK,
    )  # fmt: skip
    expected = em.misclassified(
        study.main, FORMULA, validation=study.validation, truth="benchmark",
        specificity=(990, 1000), priors={"slope": 1}, chains=2, draws=100, seed=3,
    )  # fmt: skip
    assert status == 0
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(out), index_col="term"), expected.table())


def test_text_with_every_extra(run, files, tmp_path):
    _, main, checked = files
    status, out, _ = run(
        "misclassified", main, FORMULA, "--validation", checked, "--truth", "benchmark",
        "--sensitivity", "~ occlusal", "--specificity", "0.99", "--compare", "--diagnostics",
        "--prior-sensitivity", "--plot", tmp_path / "traces.pdf", *QUICK,
    )  # fmt: skip
    assert status == 0
    for words in "Odds ratio", "occlusal=1", "Covariate-dependent", "ess_tail", "shift_x4":
        assert words in out
    assert (tmp_path / "traces.pdf").read_bytes().startswith(b"%PDF")


def test_saved_imputations(run, files, tmp_path):
    main = files[0].main[["caries", "molar"]]
    em.impute(main.assign(molar=main.molar[100:]), FORMULA, m=2, seed=1).save(tmp_path / "m.zip")
    status, out, _ = run(
        "misclassified", tmp_path / "m.zip", FORMULA, "--imputations", "--sensitivity", "0.8",
        "--specificity", "0.99", "--format", "json", *QUICK,
    )  # fmt: skip
    assert status == 0
    assert [row["term"] for row in json.loads(out)] == ["Intercept", "molar"]


def test_a_mistake_is_one_message(run, files):
    status, out, err = run("misclassified", files[1], FORMULA, "--sensitivity", "high")
    assert (status, out) == (2, "")
    assert "--sensitivity 'high'" in err
