"""On the command line rows count from 1, in messages as in options."""

import numpy as np
import pandas as pd
import pytest

import epimend as em

pytestmark = pytest.mark.usefixtures("folder")


def test_a_message_names_the_first_row_as_1(run):
    data = em.read("cohort.csv")
    data.loc[0, "time"] = -1
    em.write(data, "wrong.csv")
    assert "negative in 1 row (1)" in run("analyze", "wrong.csv", "Surv(time, died) ~ sex")[2]


def test_a_prior_reaches_its_row_and_the_saved_index_is_that_of_read(run):
    data = em.read("cohort.csv")
    row = int(np.flatnonzero(data["cd4"].isna())[0])
    arguments = "-m", 2, "--prior", f"cd4={row + 1}:123:0.001", "-o", "saved.epimend"
    assert run("impute", "cohort.csv", *arguments)[0] == 0
    completed = em.Imputations.load("saved.epimend")[0]
    pd.testing.assert_index_equal(completed.index, data.index)
    assert completed.loc[row, "cd4"] == pytest.approx(123, abs=0.51)  # counts are rounded


@pytest.mark.parametrize("code", ["-1", "cd4=-1"])
def test_missing_codes_hold_in_the_rows_to_predict(run, code):
    pd.DataFrame({"cd4": [200, -1], "sex": "F"}).to_csv("new.csv", index=False)
    options = "-m", 2, f"--missing={code}", "--predict", "new.csv"
    status, _, error = run("analyze", "cohort.csv", "died ~ cd4", *options)
    assert status == 2
    assert "'cd4' is missing in 1 row (2) of the new data" in error
