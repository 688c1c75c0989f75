import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import epimend as em

SETTINGS = {"m": 5, "seed": 1, "workers": 1}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(1)
    x, z = rng.normal(size=1500), rng.integers(2, size=1500)
    y = 0.5 * x + 0.3 * z + rng.normal(size=1500)
    gappy = np.where(rng.random(1500) < 0.6 * z, np.nan, y)
    return pd.DataFrame({"x": x, "z": z, "y": y, "gappy": gappy, "ill": y > 0.5})


def test_error_sds_follow_the_attenuation_formula(data):
    sds = np.array([0, 0.3, 0.5, 5])
    result = em.analyze(data, "y ~ x", **SETTINGS).sensitivity(errors={"x": sds}, m=40)
    table = result.table().loc["x"]
    expected = em.fit(data, "y ~ x").coef[1] / (1 - sds**2 / data["x"].var())
    assert (np.abs(table["estimate"] - expected) <= 4 * table["mc_error"] + 1e-12).iloc[:3].all()
    assert table.loc[5].isna().all()
    assert "No result at error SD of x 5" in repr(result)


@pytest.mark.parametrize("formula", ["y ~ x + z", "ill ~ x + z"])
def test_shared_random_numbers_make_the_curve_smoother_than_separate_runs(data, formula):
    sds = np.linspace(0.3, 0.5, 13)
    shared = em.analyze(data, formula, **SETTINGS).sensitivity(errors={"x": sds}).table()
    separate = [
        em.analyze(data, formula, errors={"x": sd}, m=5, seed=seed, workers=1).coef[1]
        for seed, sd in enumerate(sds)
    ]
    # Not perfectly smooth: a Metropolis step that is accepted at one SD can fail at the next.
    assert np.diff(shared["estimate"], 2).std() < np.diff(separate, 2).std() / 2


def test_the_tipping_point_is_where_the_interval_meets_the_null(data, tmp_path):
    analysis = em.analyze(data, "gappy ~ x + z", **SETTINGS)
    result = analysis.sensitivity(shifts={"gappy": np.linspace(-1, 0, 11)}, terms="z")
    interval, estimate = result.tipping_points().loc["z"]
    assert estimate < interval < 0
    # A shift moves the mean of z = 1 by that much times its missing share.
    share = data["gappy"][data["z"] == 1].isna().mean()
    assert estimate == pytest.approx(-analysis.table()["estimate"]["z"] / share, rel=0.01)
    there = em.analyze(data, "gappy ~ x + z", shifts={"gappy": interval}, **SETTINGS)
    assert there.table()["p_value"]["z"] == pytest.approx(0.05, abs=0.002)
    assert "tipping point" in result.plot(tmp_path / "tipping.svg").axes[0].texts[0].get_text()


def test_a_grid_of_accuracies_holds_each_combination(data, tmp_path):
    analysis = em.analyze(data, "y ~ x + z", cycles=6, **SETTINGS)
    result = analysis.sensitivity(sensitivity={"z": [0.8, 0.95]}, specificity={"z": [0.7, 0.9]})
    error = em.Error(sensitivity=0.95, specificity=0.7)
    direct = em.analyze(data, "y ~ x + z", errors={"z": error}, cycles=6, **SETTINGS).table()
    assert_allclose(result.table().loc["z", 0.95, 0.7][direct.columns], direct.loc["z"])
    assert len(result.tipping_points()) == 2
    assert len(result.plot(tmp_path / "grid.svg").legends) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Give several values"),
        ({"errors": [0.1, 0.2]}, "takes a dict"),
        ({"errors": {"xx": [0.1, 0.2]}}, "no column 'xx'"),
        ({"errors": {"x": [-1, 0.2]}}, "zero or more"),
        ({"errors": {"x": [5, 6]}}, "variance"),
        ({"errors": {"x": [0.1, 0.2]}, "terms": "w"}, "no term 'w'"),
        ({"shifts": {"x": [0, 1]}}, "Cannot shift 'x'"),
        ({"sensitivity": {"z": [0.8, 0.9]}}, "Give the specificity too"),
        ({"sensitivity": {"z": [80, 90]}, "specificity": {"z": 0.9}}, "is a proportion"),
    ],
)
def test_refusals(data, options, message):
    with pytest.raises(em.EpimendError, match=message):
        em.analyze(data, "y ~ x + z", **SETTINGS).sensitivity(**options)
