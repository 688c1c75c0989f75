"""Stacked imputations are analysed as imputations, here and in R."""

import io
import shutil
import subprocess

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from pandas.testing import assert_frame_equal

import epimend as em

FORMULA = "y ~ x + g + sex"
N = 120


@pytest.fixture(scope="module")
def made():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.normal(size=N), "g": rng.choice(["ex", "never", "now"], N)})
    data["y"] = data["x"] + (data["g"] == "now") + rng.normal(size=N)
    data[["x", "g"]] = data[["x", "g"]].mask(rng.random((N, 2)) < 0.2)
    data = data.assign(sex=rng.choice(["F", "M"], N), who=[f"p{k}" for k in range(N)], t=range(N))
    return em.impute(data, FORMULA, m=4, seed=1)


def same(found, expected):
    assert_frame_equal(found.table(), expected.table(), rtol=1e-9)


def mlong(long):
    incomplete = long.loc[long.isna().any(axis=1), ".id"]
    kept = long[(long[".imp"] == 0) | long[".id"].isin(incomplete)]
    return kept.rename(columns={".imp": "_mi_m", ".id": "_mi_id"})


LAYOUTS = {
    "mice": lambda long: long,
    "without the original": lambda long: long[long[".imp"] > 0],
    "shuffled": lambda long: long.sample(frac=1, random_state=1),
    "ice": lambda long: long.rename(columns={".imp": "_mj", ".id": "_mi"}),
    "mlong": mlong,
    "SPSS": lambda long: long.drop(columns=".id").rename(columns={".imp": "Imputation_"}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_is_pooled(made, layout):
    same(em.analyze(LAYOUTS[layout](made.long()), FORMULA), em.fit(made, FORMULA))


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "dta", "sav"])
def test_our_exports_come_back(made, tmp_path, run, suffix):
    em.write(made.long(), path := tmp_path / f"long.{suffix}")
    table = pd.read_csv(
        io.StringIO(run("analyze", path, FORMULA, "--format", "csv")[1]), index_col=0
    )
    assert_frame_equal(table, em.fit(made, FORMULA).table(), rtol=1e-9)


def test_other_analyses_pool_them_or_refuse(made):
    long = made.long()
    for analysis in (
        lambda data: em.two_stage(data, "y ~ x", study="sex"),
        lambda data: em.kaplan_meier(data, "Surv(t, y > 0) ~ g"),
    ):
        same(analysis(long), analysis(made))
    assert_frame_equal(em.Imputations.from_long(long)[2], made[2])
    for refused in em.impute, lambda data: em.fpama(data, FORMULA, study="sex"):
        with pytest.raises(em.DataError, match="stacked imputations"):
            refused(long)


def test_one_imputation_alone_is_ordinary_data(made):
    long = made.long()
    same(em.fit(long[long[".imp"] == 2], FORMULA), em.fit(made[1], FORMULA))


def test_one_odd_value_is_not_many_for_being_repeated(made):
    long = made.long()
    person = long[".id"] == long.dropna()[".id"].iloc[0]
    assert em.fit(long.assign(x=long["x"].mask(person, 99)), FORMULA).m == 4


def test_rows_that_differ_are_refused(made):
    with pytest.raises(em.DataError, match="does not have the same rows"):
        em.fit(made.long().query("x > 0"), FORMULA)
    unnumbered = LAYOUTS["SPSS"](made.long(original=False).sample(frac=1, random_state=1))
    with pytest.raises(em.DataError, match="'t'"):
        em.fit(unnumbered, "y ~ x", weights="t")


def test_complete_cases_are_compared_only_if_they_are_known(made):
    known = em.analyze(made.long().reset_index(), FORMULA).compare()  # as write.csv numbers them
    assert_frame_equal(known, em.analyze(made, FORMULA).compare())
    unknown = em.analyze(made.long(original=False), FORMULA).compare()
    assert unknown["complete cases"].isna().all(axis=None)


def test_a_column_that_was_replaced_throughout(made):
    corrected = em.impute(made[0], "y ~ x", errors={"x": 0.3}, m=3, seed=1)
    analysis = em.analyze(corrected.long(), "y ~ x")
    same(analysis, em.fit(corrected, "y ~ x"))
    assert analysis.compare()["complete cases"].isna().all(axis=None)


def test_the_report_claims_nothing_about_how_they_were_made(made, tmp_path):
    em.analyze(made.long(), FORMULA).report(tmp_path / "r.html")
    html = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "4 imputations that had been made beforehand" in html
    assert not any(words in html for words in ("Seed", "single cycle", "Overimputation"))


def test_pool_takes_estimates_numbered_like_imputations(tmp_path, run):
    (tmp_path / "fits.csv").write_text(".imp,estimate,se\n1,0.1,1\n2,0.3,1\n")
    assert "estimate,0.2," in run("pool", tmp_path / "fits.csv", "--format", "csv")[1]


def test_stata_gets_numbers_in_a_format_that_every_edition_opens(made, tmp_path):
    em.write(made.long(), path := tmp_path / "long.dta")
    assert b"<release>118" in path.read_bytes()[:60]
    types = pyreadstat.read_dta(path)[1].readstat_variable_types
    assert [name for name in types if types[name] == "string"] == ["who"]


IN_R = """
if (!requireNamespace("mice", quietly = TRUE)) quit(status = 77)
long <- read.csv("long.csv", stringsAsFactors = TRUE, fileEncoding = "UTF-8-BOM")
imputed <- mice::as.mids(long)
pooled <- summary(mice::pool(with(imputed, lm(y ~ x + g + sex))))
write.csv(pooled, "pooled.csv", row.names = FALSE)
saveRDS(mice::complete(imputed, "long", include = TRUE), "back.rds")
"""


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
def test_the_round_trip_through_mice(made, tmp_path):
    em.write(made.long(), tmp_path / "long.csv")
    done = subprocess.run(["Rscript", "-e", IN_R], cwd=tmp_path, capture_output=True, text=True)
    if done.returncode == 77:
        pytest.skip("needs mice")
    assert done.returncode == 0, done.stderr
    ours, theirs = em.fit(made, FORMULA), pd.read_csv(tmp_path / "pooled.csv")
    # R writes 15 digits.
    np.testing.assert_allclose(
        theirs[["estimate", "std.error"]], ours.table()[["estimate", "se"]], 1e-10
    )
    same(em.analyze(em.read(tmp_path / "back.rds"), FORMULA), ours)
