"""What earlier releases saved (see reference/saved.py) opens whole."""

import json
import shutil
import zipfile
from pathlib import Path

import pandas as pd
import pytest

import epimend as em
from epimend.imputation.storage import VERSION

SAVED = Path(__file__).parent / "reference" / "saved"
RELEASES = ["0.2.0", "0.3.0"]


def manifest(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("manifest.json"))


def test_every_format_has_a_file():
    versions = {manifest(path)["version"] for path in SAVED.glob("*/*.epimend")}
    assert versions == set(range(1, VERSION + 1))


@pytest.mark.parametrize("release", [*RELEASES, "format-2"])
def test_imputations_keep_their_methods(release, methods, tmp_path):
    loaded = em.Imputations.load(SAVED / release / "cohort.epimend")
    loaded.save(tmp_path / "again.epimend")
    assert em.Imputations.load(tmp_path / "again.epimend").record.facts == loaded.record.facts
    fit = em.fit(loaded, loaded.record.formula)
    said = [
        "We made 2 imputations (seed 1) by chained equations compatible with the analysis model",
        "sex by logistic regression",
        f"a smooth term {'replaced' if release == '0.2.0' else 'joined'} cut(vl, c(50000))",
        "independent of all true values, with SD 0.26",
        "sensitivity estimated as 95/100 and specificity 0.99",
        "shifted by -1, so that they were missing not at random",
        "Imputation also used age",
        "gave each study an intercept",
    ]
    assert [words for words in said if words not in methods(fit)] == []
    record = manifest(SAVED / release / "cohort.epimend")["record"]
    if release in RELEASES:
        assert (fit.about.methods[2:], loaded.notes) == (
            tuple(record["methods"]),
            tuple(record["notes"]),
        )


def test_the_report_of_the_oldest_file_is_whole(tmp_path):
    em.Imputations.load(SAVED / "0.2.0" / "cohort.epimend").report(tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    titles = ["Error model", "Imputation models", "Convergence", "Methods", "References"]
    assert [title for title in titles if f"<h2>{title}</h2>" not in page] == []
    assert "Keogh RH" in page


def test_a_damaged_fact_is_refused_on_loading(tmp_path):
    source = SAVED / "format-2" / "cohort.epimend"
    damaged = manifest(source)
    damaged["record"]["facts"][0]["rows"] = "many"
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(tmp_path / "x", "w") as new:
        for name in old.namelist():
            new.writestr(name, json.dumps(damaged) if name == "manifest.json" else old.read(name))
    with pytest.raises(em.DataError, match="damaged"):
        em.Imputations.load(tmp_path / "x")


@pytest.mark.parametrize("release", RELEASES)
def test_a_plan_gives_its_numbers_again_and_a_checkpoint_resumes(release, run, tmp_path):
    folder = shutil.copytree(SAVED / release, tmp_path / "saved")
    before = pd.read_csv(folder / "estimates.csv")
    (folder / "estimates.csv").unlink()
    assert run("run", folder / "plan.toml")[0] == 0
    # EM stops at a tolerance, which rounding on another machine can move.
    pd.testing.assert_frame_equal(pd.read_csv(folder / "estimates.csv"), before, rtol=1e-3)

    options = {"analyses": ["complete cases"], "n": 200, "seed": 1}
    resumed = em.simulate.run("hiv", 3, checkpoint=folder / "runs.jsonl", **options)
    pd.testing.assert_frame_equal(resumed.estimates, em.simulate.run("hiv", 3, **options).estimates)
    assert len((folder / "runs.jsonl").read_text().splitlines()) == 4
