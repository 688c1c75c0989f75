"""Awkward groups, times and visits."""

import numpy as np
import pandas as pd
import pytest
from hard_inputs.routes import BENIGN, N
from pandas.testing import assert_frame_equal

import epimend as em

pytestmark = pytest.mark.filterwarnings("error")
ROW = np.arange(N)
CODED = BENIGN.assign(arm=np.where(ROW % 9, ROW % 2, -99))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (BENIGN[:60].assign(arm=[f"p{k}" for k in range(60)]), "'arm'.*ID or free text"),
        (CODED, "'arm' holds -99"),
        (BENIGN.assign(arm=np.where(ROW % 9, ROW % 2, np.nan)), "arm: 47.*complete_cases"),
    ],
)
def test_groups_that_are_none(data, message):
    with pytest.raises(em.DataError, match=message):
        em.kaplan_meier(data, "Surv(time, died) ~ arm")


def test_rounding_in_the_time_of_entry_loses_nobody():
    data = BENIGN.assign(entry=np.where(ROW % 2, 0.3, 0.1 + 0.2))
    curve = em.kaplan_meier(data, "Surv(entry, time, died) ~ 1", times=0.3)
    assert curve.table()["at_risk"].tolist() == [N]


def test_times_may_be_durations():
    data = BENIGN.assign(time=pd.to_timedelta(BENIGN["time"], "D"))
    found = em.kaplan_meier(data, "Surv(time, died) ~ 1", times=pd.to_timedelta([5, 10], "D"))
    expected = em.kaplan_meier(BENIGN, "Surv(time, died) ~ 1", times=[5, 10])
    assert_frame_equal(found.table(), expected.table())


def test_dates_give_curves_by_date(tmp_path):
    first = pd.Timestamp("2020-01-01")
    days = BENIGN.assign(entry=ROW % 5, exit=ROW % 5 + BENIGN["time"])
    dates = days.assign(**{x: first + pd.to_timedelta(days[x], "D") for x in ("entry", "exit")})
    found, expected = (
        em.kaplan_meier(data, "Surv(entry, exit, died) ~ 1", times=times)
        for data, times in [(dates, pd.Timestamp("2020-01-11")), (days, 10)]
    )
    np.testing.assert_allclose(found.table(), expected.table())
    assert found.table().index[0] == ("all", pd.Timestamp("2020-01-11"))
    assert found.steps().index[0] == ("all", first)
    assert "2020-01-11" in repr(found)
    found.report(tmp_path / "curves.html")


def test_linkage_can_keep_a_value_that_looks_like_a_code():
    with pytest.raises(em.DataError, match="'arm' holds -99.*kinds="):
        em.linkage_weights(CODED, "ill ~ arm", lost="lost")
    found = em.linkage_weights(CODED, "ill ~ arm", lost="lost", kinds={"arm": "nominal"})
    traced = CODED[CODED["lost"] == 1].groupby("arm")["ill"]
    np.testing.assert_allclose(found[CODED["lost"] == 1], traced.obj / traced.transform("mean"))


PEOPLE = pd.DataFrame({"id": ["a", "b", "c"], "time": [10.0, 8, 5], "died": [1, 0, 1]})
VISITS = pd.DataFrame(
    {"id": list("aaabbc"), "day": [0, 3, 6, 0, 4, 0.0], "cd4": [5, 6, 7, 8, 9, 4]}
)
SKIPPED = VISITS.index.isin([1, 4])


def rows(people=PEOPLE, visits=VISITS, **options):
    return em.time_updated(
        people, visits, id="id", time="day", stop="time", event="died", **options
    )


def marked(value):
    return VISITS.assign(cd4=VISITS["cd4"].astype(type(value)).mask(SKIPPED, value))


@pytest.mark.parametrize("word", ["", "NA", " . "])
def test_a_missing_word_leaves_the_earlier_value_in_force(word):
    assert_frame_equal(
        rows(visits=marked(word)).astype({"cd4": int}), rows(visits=VISITS[~SKIPPED])
    )


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"visits": marked(-99)}, "'cd4' holds -99.*kinds="),
        ({"visits": marked(np.inf)}, "'cd4' is infinite in 2 rows"),
        ({"people": PEOPLE.assign(id=["a", ".", "c"])}, r"'id' is repeated or missing.*\(1\)"),
        ({"people": PEOPLE.assign(died=[1, 2, 0])}, "died == 2"),
        ({"people": PEOPLE.assign(time=[10, -8, 5])}, r"'time' does not come after zero.*\(1\)"),
    ],
)
def test_visits_refused(tables, message):
    with pytest.raises(em.DataError, match=message):
        rows(**tables)


def test_a_marker_that_looks_like_a_code_can_be_kept():
    assert rows(visits=marked(-99), kinds={"cd4": "continuous"})["cd4"][1] == -99


@pytest.mark.parametrize("unit", [1e9, 1e-9])
def test_the_unit_of_time_only_rescales_the_rows(unit):
    people, visits = (
        PEOPLE.assign(time=PEOPLE["time"] * unit),
        VISITS.assign(day=VISITS["day"] * unit),
    )
    found = rows(people, visits, gap=3 * unit)
    found[["start", "stop"]] /= unit
    assert_frame_equal(found, rows(gap=3))
