"""Columns that are worked out from others keep to that in every completed table."""

import re

import numpy as np
import pandas as pd
import pytest

import epimend as em

N = 400


def holes(table, columns, share=0.2, seed=2):
    rng = np.random.default_rng(seed)
    return table.assign(**{x: table[x].mask(rng.random(len(table)) < share) for x in columns})


@pytest.fixture
def people():
    rng = np.random.default_rng(1)
    height, z, trait = rng.normal(170, 9, N).round(), *rng.normal(size=(2, N))
    weight = (np.exp(rng.normal(3.25, 0.16, N)) * (height / 100) ** 2).round(1)
    table = pd.DataFrame(
        {"height": height, "weight": weight, "z": z, "g": 1.0 * (rng.random(N) < 0.5)}
    )
    for k in range(4):
        table[f"q{k}"] = np.digitize(trait + rng.normal(size=N), [-1, 0, 1]).astype(float)
    return table.assign(y=weight / (height / 100) ** 2 + 2 * trait + z + rng.normal(0, 3, N))


RELATIONS = {
    "ratio": ("weight / (height / 100) ** 2", 1),
    "whole ratio": ("weight / (height / 100) ** 2", 0),
    "pounds": ("weight * 2.20462", 0),
    "shifted units": ("1.8 * z + 32", 2),
    "square": ("z ** 2", 9),
    "centred square": ("(height - 170) ** 2", 0),
    "cube": ("z ** 3", 9),
    "logarithm": ("log(weight)", 3),
    "product": ("z * weight", 2),
    "interaction": ("g * weight", 1),
    "sum": ("q0 + q1 + q2 + q3", 0),
    "mean with a reversed item": ("(q0 + q1 + 3 - q2) / 3", 2),
    "difference": ("height - weight", 1),
}


@pytest.mark.parametrize("apart", [False, True], ids=["same gaps", "own gaps"])
@pytest.mark.parametrize("relation", RELATIONS)
def test_relations_are_recognised_and_hold(people, relation, apart):
    text, digits = RELATIONS[relation]
    sources = [name for name in people if re.search(rf"\b{name}\b", text)]
    data = people[[*sources, "y"]]
    data = data if apart else holes(data, sources)
    data = data.assign(d=data.eval(text).round(digits))
    data = holes(data, [*sources, "d"]) if apart else data
    imputations = em.impute(data, m=2, seed=1, cycles=3)
    assert len(imputations.record.derived) == 1
    for done in imputations:
        assert done.notna().all().all()
        pd.testing.assert_frame_equal(done.where(data.notna()), data)
        # The rounding of the column itself, and as much again for a source that is solved from it.
        assert (done["d"] - done.eval(text)).abs().max() <= 10.0**-digits + 0.01 * done["d"].std()
        assert done.filter(like="q").isin(range(4)).all().all()


def test_a_close_second_measurement_is_no_relation(people):
    again = (people["weight"] + np.random.default_rng(3).normal(0, 0.5, N)).round(1)
    data = people.assign(again=again.mask(np.arange(N) % 5 == 0))
    assert not em.impute(data, m=1, seed=1).record.derived


def test_subscales_and_their_total(people):
    data = holes(people.filter(like="q"), ["q0", "q1", "q2", "q3"], 0.1)
    data = data.assign(a=data["q0"] + data["q1"], b=data["q2"] + data["q3"])
    done = em.impute(data.assign(total=data["a"] + data["b"]), m=1, seed=1, cycles=3)[0]
    assert done.eval("a == q0 + q1 and b == q2 + q3 and total == a + b").all()


def test_indicators_of_one_category_stay_one_category(people):
    levels = pd.get_dummies(people["q0"], prefix="is", dtype=float)
    data = pd.concat([levels.mask(pd.Series(np.arange(N) % 4 == 0), axis=0), people["y"]], axis=1)
    done = em.impute(data, m=1, seed=1, cycles=3)[0].filter(like="is")
    assert done.isin([0, 1]).all().all() and (done.sum(axis=1) == 1).all()


def test_a_declared_column_is_made_and_carries_its_sources_error(people):
    data = holes(people, ["height"])
    derived = {"bmi": "weight / (height / 100)^2", "obese": "bmi >= 30"}
    options = {"derived": derived, "errors": {"weight": 3}, "m": 2, "seed": 1, "cycles": 3}
    done = em.analyze(data, "y ~ obese + z", **options).imputations[0]
    assert (done["weight"] != data["weight"]).all()
    np.testing.assert_allclose(done["bmi"], done.eval("weight / (height / 100) ** 2"))
    assert (done["obese"] == (done["bmi"] >= 30)).all()


def test_a_recorded_class_bounds_its_imputed_source(people):
    data = holes(people.assign(tall=1.0 * (people["height"] > 175)), ["height"], 0.5)
    done = em.impute(data, "y ~ height", derived={"tall": "height > 175"}, m=1, seed=1)[0]
    assert ((done["height"] > 175) == data["tall"]).all()
    imputed = data["height"].isna() & (data["tall"] == 1)
    # About 55 values with an SD of 4; heaped at the bound they would average 176.
    assert done["height"][imputed].mean() == pytest.approx(people["height"][imputed].mean(), abs=2)


@pytest.mark.parametrize("formula", ["y ~ bmi + z", "bmi ~ y + z", "score ~ y + z"])
def test_the_analysis_of_a_derived_column_is_that_of_complete_data(people, formula):
    def with_derived(table):
        bmi = (table["weight"] / (table["height"] / 100) ** 2).round(1)
        return table.assign(bmi=bmi, score=table.filter(like="q").sum(axis=1, skipna=False))

    sources = ["q0", "q1", "q2", "q3"] if "score" in formula else ["height", "weight"]
    high = people["y"] > people["y"].median()
    data = with_derived(people.mask(holes(people, sources, 0.3).isna().mul(high, axis=0)))
    got = em.analyze(data, formula, auxiliary=sources, m=10, seed=1).table()
    want = em.fit(with_derived(people), formula).table()
    # What imputation adds to the variance bounds how far it may lie from the complete data.
    assert ((got["estimate"] - want["estimate"]).abs() < 3.5 * got["se"] * got["fmi"] ** 0.5).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"derived": {"weight": "height - 100"}}, r"'weight' is not height - 100 in \d+ of"),
        ({"derived": {"a": "b + 1", "b": "a + z"}}, "depends on itself"),
        ({"derived": {"a": "2 * z"}, "errors": {"a": 0.1}}, "error or limit belongs to those"),
        ({"derived": {"a": 3}}, "as text"),
        ({"derived": {"a": "2 * zz"}}, "no column 'zz'"),
    ],
)
def test_impossible_declarations(people, options, message):
    with pytest.raises(em.EpimendError, match=message):
        em.impute(holes(people, ["z"]), **options)
