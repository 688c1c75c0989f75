"""Awkward tables of estimates, for `meta` and the commands `meta` and `pool`."""

import numpy as np
import pandas as pd
import pytest
from hard_inputs.routes import command
from numpy.testing import assert_allclose

import epimend as em

pytestmark = pytest.mark.filterwarnings("error")
STUDIES = pd.DataFrame(
    {
        "study": list("ABCDEFGH"),
        "y1": [0.1, 0.9, -0.4, 0.5, 0.4, 0.0, 0.2, 0.25],
        "v1": [0.02, 0.03, 0.05, 0.04, 0.01, 0.06, 0.02, 0.03],
        "y2": [0.2, 0.7, None, 0.6, 0.3, None, -0.3, 0.5],
        "v2": [0.02, 0.03, None, 0.04, 0.01, None, 0.02, 0.03],
        "latitude": [10, 20, 35, 40, 12, 50, 44, 3.0],
    }
)
ANALYSES = {
    "one outcome": {"estimate": "y1", "variance": "v1"},
    "regression": {"estimate": "y1", "variance": "v1", "moderators": "latitude"},
    "two outcomes": {"estimate": "y1,y2", "variance": "v1,v2", "correlation": 0.5},
}


def in_python(data, estimate, variance, kind=None, **options):
    kinds = kind and dict([kind.split("=")])
    columns = estimate.split(","), variance.split(",")
    return em.meta(*columns, data=data, studies="study", kinds=kinds, **options).table()


def by_command(data, **options):
    words = [word for name, value in options.items() for word in (f"--{name}", value)]
    return command(data, "meta", *words, "--format", "csv")


@pytest.fixture(params=[in_python, by_command])
def meta(request):
    return request.param


def put(name, rows, value, data=STUDIES):
    column = data[name].astype(type(value) if isinstance(value, float) else object)
    return data.assign(**{name: column.mask(data.index.isin(rows), value)})


@pytest.mark.parametrize("analysis", ANALYSES)
@pytest.mark.parametrize(
    ("data", "message"),
    [
        (put("y1", [1, 3], -99.0), "'y1' holds -99 in 2 rows.*missing"),
        (put("v1", [1, 3], 999.0), "'v1' holds 999 in 2 rows.*missing"),
        (put("y1", [1], "NR"), "'B' has 'NR'.*exclude"),
        (put("v1", [1], "<0.01"), "'B' has '<0.01'.*exclude"),
        (put("v1", [1], "."), "'B' has a variance that is missing.*exclude"),
        (put("v1", [1], 0.0), "'B' has a variance .* zero.*exclude"),
        (put("y1", [1], np.inf), "'B' has an infinite estimate.*add 0.5"),
    ],
)
def test_refused(meta, analysis, data, message):
    with pytest.raises(em.EpimendError, match=message):
        meta(data, **ANALYSES[analysis])


def test_a_value_that_looks_like_a_code_can_be_kept(meta):
    data = put("y1", [1, 3], -99.0)
    found = meta(data, **ANALYSES["one outcome"], kind="y1=continuous", method="fixed")
    assert found["estimate"].iloc[0] == pytest.approx(
        np.average(data["y1"], weights=1 / data["v1"])
    )


def test_missing_words_mark_an_unreported_outcome(meta):
    worded = put("v2", [2, 5], "NA", put("y2", [2, 5], "."))
    assert_allclose(*(meta(each, **ANALYSES["two outcomes"]) for each in (worded, STUDIES)))


@pytest.mark.parametrize("analysis", ANALYSES)
@pytest.mark.parametrize("method", ["reml", "ml", "dl", "fixed"])
def test_units_only_rescale(meta, analysis, method):
    units = {"y1": 1e9, "v1": 1e18, "y2": 1e-9, "v2": 1e-18}
    scaled = STUDIES.assign(**{name: STUDIES[name] * unit for name, unit in units.items()})
    found, plain = (meta(x, **ANALYSES[analysis], method=method) for x in (scaled, STUDIES))
    assert_allclose(found[["p_value", "i2"]], plain[["p_value", "i2"]], rtol=1e-6)
    assert found["estimate"].iloc[0] == pytest.approx(1e9 * plain["estimate"].iloc[0], rel=1e-6)


@pytest.mark.parametrize("analysis", ANALYSES)
@pytest.mark.parametrize("method", ["reml", "ml", "dl"])
def test_identical_estimates_have_no_heterogeneity(meta, analysis, method):
    same = STUDIES.assign(y1=-0.2, y2=STUDIES["y2"] * 0 - 0.2)
    found, fixed = (meta(same, **ANALYSES[analysis], method=x) for x in (method, "fixed"))
    assert (found[["tau2", "i2"]] == 0).all(axis=None)
    assert found["estimate"].iloc[0] == pytest.approx(-0.2)
    assert (found["ci_low"] <= fixed["ci_low"]).all()


def test_a_study_without_a_label_is_numbered():
    result = em.meta("y1", "v1", data=put("study", [1], None), studies="study")
    assert list(result.studies().index[:3]) == ["A", "Study 2", "C"]


FITS = pd.DataFrame(
    {"imputation": [1, 1, 2, 2, 3, 3], "estimate": [1, -5, 1.1, -5.2, 0.9, -5.1], "se": 0.1}
)


@pytest.mark.parametrize("arguments", [("Term",), ("parm", "--term", "parm")])
def test_pool_keeps_terms_apart(arguments):
    data = FITS.assign(**{arguments[0]: ["a", "b"] * 3})
    found = command(data, "pool", *arguments[1:], "--format", "csv")
    assert_allclose(found["estimate"], [1, -5.1])
    assert_allclose(found["se"], np.sqrt(0.01 + 4 / 3 * 0.01))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (FITS.assign(parm=["a", "b"] * 3), "'parm' recur.*--term"),
        (FITS.assign(term=["a", "b"] * 3)[:5], "'b' has fewer than the 3 rows"),
        (FITS.assign(term=["a", "b"] * 3)[:2], "at least two"),
        (
            put("se", [3], -1.0, FITS.assign(term=["a", "b"] * 3)),
            r"'se' is negative in 1 row \(4\)",
        ),
        (put("se", [3], ".", FITS.assign(term=["a", "b"] * 3)), "Imputation 2 .* 'b'"),
    ],
)
def test_pool_refuses(data, message):
    with pytest.raises(em.EpimendError, match=message):
        command(data, "pool")
