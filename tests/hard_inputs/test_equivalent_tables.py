"""An awkward table gives the numbers of its benign equivalent, by every route."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from hard_inputs.routes import BENIGN, ROUTES, Given, N

pytestmark = pytest.mark.filterwarnings("error")
ROW = np.arange(N)


def in_units(factor):
    scaled = {name: BENIGN[name] * factor for name in ("x", "dose", "time")}
    scaled |= {name: BENIGN[name] / factor for name in ("y", "z", "w", "weight")}
    return Given(BENIGN.assign(**scaled), unit=factor)


def with_dates():
    return Given(
        BENIGN.assign(
            z=pd.Timestamp("2021-06-01") + pd.to_timedelta(BENIGN["z"], "D"),
            study=pd.Timestamp("2000-01-01") + pd.to_timedelta(BENIGN["study"], "D"),
        )
    )


def awkwardly_named():
    names = {name: f"{name} (µg/l) ~ 50% + <b>$" for name in BENIGN}
    data = BENIGN.assign(study=BENIGN["study"].map("Zürich, site {}".format))
    index = pd.MultiIndex.from_arrays([ROW % 3, ROW[::-1] // 9], names=["term", "x"])
    return Given(data.rename(columns=names).set_axis(index).iloc[:, ::-1], names)


def with_missing_words():
    words = np.array(["", "NA", "N/A", "NaN", "."])[ROW % 5]
    gappy = {
        x: BENIGN[x].astype(object).where(BENIGN[x].notna(), words) for x in ("x", "w", "truth")
    }
    return Given(BENIGN.assign(**gappy))


def with_other_types():
    data = BENIGN.convert_dtypes().assign(
        group=pd.Categorical(BENIGN["group"], ["unused", "a", "b", "c"]),
        study=pd.Categorical(BENIGN["study"], range(9)),
        ill=BENIGN["ill"] == 1,
        lost=BENIGN["lost"].map({0: "no", 1: "yes"}),
        died=BENIGN["died"].map({0: "alive", 1: "dead"}),
    )
    return Given(data.set_axis(ROW[::-1] // 2))


def with_bystanders():
    """Columns that no analysis could use, and that none is asked to."""
    unusable = {"constant": 1, "empty": np.nan, "id": [f"p{k}" for k in ROW], "twin": BENIGN["z"]}
    unusable |= {"coded": np.where(ROW % 9, ROW % 4, -99), "low": np.where(ROW % 7, ROW, "<50")}
    return Given(BENIGN.assign(**unusable, infinite=np.where(ROW % 5, ROW, np.inf)))


def with_rounding_noise():
    return Given(BENIGN.assign(time=BENIGN["time"] * (1 + (ROW % 5 - 2) * 1e-15)))


TABLES = {
    "large units": in_units(1e9),
    "small units": in_units(1e-9),
    "dates": with_dates(),
    "names and index": awkwardly_named(),
    "missing words": with_missing_words(),
    "types": with_other_types(),
    "bystanders": with_bystanders(),
    "rounding noise": with_rounding_noise(),
}


@cache
def expected(route):
    return ROUTES[route](Given(BENIGN))


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("route", [route for route in ROUTES if route != "misclassified"])
def test_same_numbers(route, table):
    given = TABLES[table]
    before = given.data.copy()
    # Iterations stop at tolerances far below this.
    np.testing.assert_allclose(ROUTES[route](given), expected(route), rtol=1e-4, atol=1e-6)
    pd.testing.assert_frame_equal(given.data, before)


# Rounding sends a chain down another path, so its units and dates have their own exact tests.
@pytest.mark.parametrize("table", ["names and index", "missing words", "types", "bystanders"])
def test_same_posterior(table):
    np.testing.assert_allclose(ROUTES["misclassified"](TABLES[table]), expected("misclassified"))
