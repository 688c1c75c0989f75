import io

import numpy as np
import pandas as pd
import pytest

import epimend as em


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working directory, with a small cohort in it."""
    monkeypatch.chdir(tmp_path)
    data = em.simulate.hiv(300, seed=1).data
    data["sex"] = np.random.default_rng(1).choice(["F", "M"], len(data))
    em.write(data, "cohort.csv")
    return tmp_path


@pytest.fixture
def table(run):
    """Run a command that must succeed, and read the CSV that it prints."""

    def call(*arguments, index=0):
        status, output, error = run(*arguments, "--format", "csv")
        assert status == 0, error
        return pd.read_csv(io.StringIO(output), index_col=index)

    return call
