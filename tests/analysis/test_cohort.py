"""Survival curves, time-updated rows, linkage weights and the cohort simulator."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import epimend as em
from epimend.simulate.cohort import cohort

PEOPLE = pd.DataFrame({"id": ["b", "a"], "end": [400, 90], "died": [1, 0], "sex": ["F", "M"]})
VISITS = pd.DataFrame(
    {
        "id": ["b", "b", "b", "b", "a"],
        "day": [300, -10, 50, 400, 30],
        "cd4": [250, 100, np.nan, 999, 80],
        "stage": ["II", "I", "II", "III", None],
    }
)
NAMES = {"id": "id", "time": "day", "stop": "end", "event": "died"}


def test_survival_by_hand():
    data = pd.DataFrame({"time": [3, 1, 0.1 + 0.2, 0.3, 5], "died": [1, 0, 1, 1, 0]})
    table = em.kaplan_meier(data, "Surv(time, died) ~ 1", times=[0, 0.3, 3, 6]).table()
    assert_allclose(table["estimate"], [1, 3 / 5, 3 / 10, np.nan])
    assert_allclose(table["se"][:3], [0, 0.6 * np.sqrt(2 / 15), 0.3 * np.sqrt(2 / 15 + 1 / 2)])
    assert table["at_risk"].tolist() == [5, 5, 2, 0]
    assert table["events"].tolist() == [0, 2, 3, 3]


def test_groups_of_an_overimputed_marker_are_formed_in_each_imputation(tmp_path):
    formula = "Surv(time, died) ~ cut(cd4, [60, 150])"
    data = cohort(600, seed=1).data
    imputations = em.impute(data, formula, errors={"log(cd4)": 0.26}, m=10, seed=1, workers=1)
    result = em.kaplan_meier(imputations, formula, times=[0, 500])
    each = [em.kaplan_meier(frame, formula, times=[0, 500]).table() for frame in imputations]
    expected = em.pool(
        [x["estimate"].to_numpy() for x in each], [x["se"].to_numpy() ** 2 for x in each]
    )
    table = result.table()
    assert_allclose(table[["estimate", "se"]], expected.table()[["estimate", "se"]])
    assert_allclose(table["at_risk"], np.mean([x["at_risk"] for x in each], axis=0))
    steps = result.steps()
    assert (steps["estimate"].groupby("group").diff().dropna() <= 0).all()
    # With over a hundred at risk, a first death in some imputations leaves survival high.
    assert steps["ci_low"][steps["estimate"] > 0.99].min() > 0.85
    assert len(result.plot(tmp_path / "survival.svg").axes[1].texts) == 6
    assert "At risk" in repr(result)


@pytest.mark.parametrize(
    ("formula", "message"),
    [("Surv(time, died) ~ sbp", "more than 100 curves"), ("died ~ male", "Surv"),
     ("Surv(time, died) ~ cut(cd4, [100])", "Values are missing")],
)  # fmt: skip
def test_survival_refusals(formula, message):
    with pytest.raises(em.EpimendError, match=message):
        em.kaplan_meier(cohort(300, seed=1).data, formula)


def test_rows_by_hand():
    rows = em.time_updated(PEOPLE, VISITS, **NAMES, gap={"cd4": 180})
    assert rows.fillna({"cd4": 0, "stage": ""}).to_numpy().tolist() == [
        ["b", "F", 0, 50, 0, 100, "I"],
        ["b", "F", 50, 170, 0, 100, "II"],
        ["b", "F", 170, 300, 0, 0, "II"],
        ["b", "F", 300, 400, 1, 250, "II"],
        ["a", "M", 0, 30, 0, 0, ""],
        ["a", "M", 30, 90, 0, 80, ""],
    ]


def test_dates_count_days_from_entry():
    entry = pd.Series(pd.to_datetime(["2004-02-01", "2009-12-24"]), PEOPLE["id"])
    people = PEOPLE.assign(entry=entry.array, end=entry.array + pd.to_timedelta(PEOPLE["end"], "D"))
    visits = VISITS.assign(day=VISITS["id"].map(entry) + pd.to_timedelta(VISITS["day"], "D"))
    dated = em.time_updated(people, visits, **NAMES, start="entry", gap=180)
    pd.testing.assert_frame_equal(
        dated.drop(columns="entry"), em.time_updated(PEOPLE, VISITS, **NAMES, gap=180)
    )


def test_rounding_leaves_no_sliver_between_a_lapse_and_a_visit():
    visits = pd.DataFrame({"id": "a", "day": [0.7, 0.8], "cd4": [1, 2]})
    rows = em.time_updated(PEOPLE[1:], visits, **NAMES, gap=0.1)
    assert_allclose(rows["stop"], [0.7, 0.8, 0.9, 90])


@pytest.mark.parametrize(
    ("people", "visits", "message"),
    [
        (PEOPLE.assign(id="a"), VISITS, "'id' is repeated"),
        (PEOPLE[:1], VISITS, "matches nobody"),
        (PEOPLE.assign(end=[0, 5]), VISITS, "does not come after zero"),
        (PEOPLE.assign(died=[2, 1]), VISITS, "Say which one is the event"),
        (PEOPLE.assign(cd4=1), VISITS, "two columns named 'cd4'"),
        (PEOPLE, VISITS.assign(day=5), "different values for one person at one time"),
        (PEOPLE, VISITS.assign(day=VISITS["cd4"]), "'day' is missing"),
    ],
)
def test_row_refusals(people, visits, message):
    with pytest.raises(em.DataError, match=message):
        em.time_updated(people, visits, **NAMES)


LOSSES = pd.DataFrame(
    {
        "lost": [0, 1, 1, 1, 1, 1, 1],
        "traced": [np.nan, 1, 0, 0, 0, 1, 1],
        "site": [None, "A", "A", "A", "A", "B", "B"],
    },
    index=list("pqrstuv"),
)


def test_linkage_weights_by_hand():
    weights = em.linkage_weights(LOSSES, "traced ~ site", lost="lost")
    assert_allclose(weights, [1, 4, 0, 0, 0, 1, 1], atol=1e-8)
    assert weights.index.equals(LOSSES.index)
    with pytest.raises(em.DataError, match="Nobody like the lost in 2 rows"):
        em.linkage_weights(
            LOSSES.assign(traced=[0, 1, 0, 0, 0, 0, 0]), "traced ~ site", lost="lost"
        )


def test_linkage_weights_remove_the_bias_of_informative_loss():
    simulated, formula = cohort(20_000, loss=True, seed=1), "Surv(time, died) ~ age + male"
    data, true = simulated.data, em.fit(simulated.complete, formula).coef[1]
    weights = em.linkage_weights(data, "traced ~ age + male + year + site", lost="lost == 1")
    naive = em.fit(data, formula)
    # The outcomes of the untraced are not needed.
    weighted = em.analyze(
        data.assign(died=data["died"].mask(weights == 0)), formula, weights=weights
    )
    assert weighted.imputations is None
    assert true - naive.coef[1] > 5 * naive.se[1]
    assert abs(weighted.coef[1] - true) < 2 * weighted.se[1]


def test_weights_as_values_equal_weights_by_name():
    data, formula = cohort(500, loss=True, seed=1).data, "Surv(time, died) ~ age"
    weights, bare = data["linkage_weight"], data.drop(columns="linkage_weight")
    expected = em.fit(data, formula, weights="linkage_weight").table()
    for given in (weights, weights[::-1], weights.to_numpy(), list(weights), weights.rename("age")):
        pd.testing.assert_frame_equal(em.fit(bare, formula, weights=given).table(), expected)
    assert "linkage_weight" not in bare
    with pytest.raises(em.DataError, match="500 values for 100 rows"):
        em.fit(bare[::5].reset_index(drop=True), formula, weights=weights)


@pytest.mark.parametrize("visits", [False, True])
def test_the_simulator_has_the_effects_that_it_states(visits):
    simulated = cohort(20_000, visits=visits, seed=1)
    fit = em.fit(simulated.complete, simulated.formula)
    table = fit.table().loc[simulated.truth.index]
    assert (np.abs(table["estimate"] - simulated.truth) < 3.5 * table["se"]).all()
    curve = fit.curve("sbp", [100, 150], 125).table()
    assert (np.abs(curve["estimate"] - simulated.sbp_effect([100, 150])) < 3.5 * curve["se"]).all()
