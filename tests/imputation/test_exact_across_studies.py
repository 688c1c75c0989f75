"""Constants and exact relations survive imputation that borrows across studies."""

import numpy as np
import pandas as pd
import pytest

import epimend as em


@pytest.fixture
def data():
    rng = np.random.default_rng(1)
    x, z = rng.normal(size=(2, 480))
    data = pd.DataFrame({"study": np.arange(480) % 6, "x": x, "z": z})
    return data.assign(y=x + z + rng.normal(size=480), x=data["x"].mask(rng.random(480) < 0.2))


def completed(data, across, **options):
    return em.impute(data, "y ~ x + z", study="study", across=across, m=2, seed=1, **options)[0]


@pytest.mark.parametrize("across", ["two-stage", "mlmi"])
def test_a_variable_constant_in_one_study_stays_so(data, across):
    first = data["study"] == 0
    data.loc[first & data["x"].notna(), "x"] = 3
    after = completed(data, across)["x"]
    np.testing.assert_allclose(after[first], 3, rtol=1e-12)
    # About 80 draws of a variable with SD 1: the constant study must not flatten them.
    assert 0.7 < after[~first & data["x"].isna()].std() < 1.4


@pytest.mark.parametrize("across", ["two-stage", "mlmi"])
@pytest.mark.parametrize(("by_study", "tolerance"), [(0, 1e-9), (0.4, 1e-3)])
def test_an_exact_relation_is_kept(data, across, by_study, tolerance):
    data["twice"] = 2 * data["x"] + by_study * data["study"]
    after = completed(data, across, auxiliary=["twice"])
    expected = 2 * after["x"] + by_study * after["study"]
    np.testing.assert_allclose(after["twice"], expected, atol=tolerance)
