"""Questions that only some people are asked."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import epimend as em

N = 3000
SMOKERS = {"cigs": "smoker == 1"}


@pytest.fixture
def whole():
    rng = np.random.default_rng(1)
    z = rng.normal(size=N)
    smoker = 1.0 * (rng.random(N) < expit(z - 0.4))
    cigs = np.where(smoker, rng.gamma(4, 4 * np.exp(0.2 * z)).round() + 1, np.nan)
    y = 0.5 * smoker + 0.1 * np.nan_to_num(cigs) + 0.5 * z + rng.normal(size=N)
    return pd.DataFrame({"smoker": smoker, "cigs": cigs, "z": z, "y": y})


def hide(table, *columns, seed=2):
    """More often where the outcome is high."""
    chosen = np.random.default_rng(seed).random(len(table)) < expit(0.5 * table["y"] - 1.5)
    return table.assign(**{name: table[name].mask(chosen) for name in columns})


def assert_near(got, want):
    """What imputation adds to the variance bounds how far it may lie from the complete data."""
    got, want = got.table(), want.table()
    distance = (got["estimate"].to_numpy() - want["estimate"].to_numpy()) / got["se"]
    assert (distance.abs() < 3.5 * got["fmi"] ** 0.5).all()


def test_an_undeclared_column_stops_with_both_readings(whole):
    for formula in ("y ~ smoker + cigs", "y ~ log(cigs)"):
        with pytest.raises(em.DataError, match=r"'cigs': 'smoker == 1'.*'cigs': True"):
            em.analyze(whole, formula)
    everyone = em.impute(whole, "y ~ cigs", applies={"cigs": True}, m=1, seed=1)
    assert everyone[0]["cigs"].notna().all()


def test_several_answers_can_lead_to_a_question(whole):
    status = np.where(whole["smoker"], np.where(whole["z"] > 0, "now", "ex"), "never")
    data = whole.drop(columns="smoker").assign(status=status)
    with pytest.raises(em.DataError, match=r'status == "ex" \| status == "now"'):
        em.analyze(data, "y ~ status + cigs")


def test_two_answers_can_be_needed(whole):
    data = whole.assign(woman=np.arange(N) % 2)
    data["cigs"] = data["cigs"].where(data["woman"] == 1)
    with pytest.raises(em.DataError, match="only where smoker == 1 & woman == 1"):
        em.analyze(data, "y ~ cigs")


def test_a_variable_of_one_study_is_not_a_skipped_question(whole):
    data = whole.assign(country=whole["smoker"], trial=2 * whole["smoker"] + (whole["z"] > 0))
    done = em.impute(data.drop(columns="smoker"), "y ~ cigs", study="trial", m=1, seed=1, cycles=2)
    assert done[0]["cigs"].notna().all()


@pytest.mark.parametrize(
    ("term", "filled"), [("cigs", 0), ("log(cigs)", 1), ("cut(cigs, [10, 20])", 1), ("cigs:z", 0)]
)
def test_where_it_does_not_apply_it_adds_nothing(whole, term, filled):
    formula = f"y ~ smoker + z + {term}"
    result = em.analyze(whole, formula, applies=SMOKERS)
    assert result.m == 0
    np.testing.assert_allclose(result.fit.coef, em.fit(whole.fillna(filled), formula).coef)


@pytest.mark.parametrize("together", [True, False])
def test_the_condition_may_be_missing_too(whole, together):
    """Apart, a count that is left tells who smokes, and its absence that they likely do not."""
    data = (
        hide(whole, "smoker", "cigs") if together else hide(hide(whole, "smoker"), "cigs", seed=3)
    )
    formula = "y ~ smoker + cigs + z"
    result = em.analyze(data, formula, applies=SMOKERS, m=10, seed=1)
    assert_near(result, em.fit(whole.fillna(0), formula))
    general = em.impute(data, m=10, seed=1)
    for imputations in (result.imputations, general):
        assert all((x["cigs"].notna() == x["smoker"]).all() for x in imputations)
        share = np.mean([x["smoker"].mean() for x in imputations])
        assert share == pytest.approx(whole["smoker"].mean(), abs=0.02)  # three SDs of 1,000 gaps


def test_answers_tell_of_a_missing_number_that_decides_them(whole):
    data = whole.assign(dose=whole["y"].where(whole["z"] > 0) + np.arange(N) % 7)
    data["z"] = data["z"].mask(np.arange(N) % 2 == 0)
    imputations = em.impute(data[["z", "dose"]], applies={"dose": "z > 0"}, m=5, seed=1)
    assert all(((x["z"] > 0) == x["dose"].notna()).all() for x in imputations)
    # Taking the blanks for a random sample would give 0.625.
    assert np.mean([(x["z"] > 0).mean() for x in imputations]) == pytest.approx(0.5, abs=0.03)


def test_a_chain_of_questions_and_a_product_of_them(whole):
    rng = np.random.default_rng(4)
    data = whole.assign(quit=np.where(whole["smoker"], rng.random(N) < 0.5, np.nan))
    data["since"] = np.where(data["quit"] == 1, rng.gamma(3, 3, N), np.nan)
    data = hide(hide(data, "since", "cigs"), "quit", "since", seed=5)
    applies = SMOKERS | {"quit": "smoker == 1", "since": "quit == 1"}
    options = {"applies": applies, "derived": {"packs": "cigs / 20"}, "cycles": 4}
    result = em.analyze(data, "y ~ smoker + packs + quit + since", m=2, seed=1, **options)
    done = result.imputations[0]
    assert (done["since"].notna() == (done["quit"] == 1)).all()
    assert ((done["smoker"] == 1) == done[["quit", "packs"]].notna().T).all().all()


def test_saved_imputations_keep_their_conditions(whole, tmp_path):
    formula = "y ~ smoker + cigs"
    made = em.impute(hide(whole, "smoker", "cigs"), formula, applies=SMOKERS, m=2, seed=1, cycles=2)
    made.save(tmp_path / "a.epimend")
    loaded = em.Imputations.load(tmp_path / "a.epimend")
    pd.testing.assert_frame_equal(loaded.long(), made.long())
    pd.testing.assert_frame_equal(em.fit(loaded, formula).table(), em.fit(made, formula).table())


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ cigs", {"applies": {"cigs": "z > 0"}}, r"has a value in \d+ rows"),
        ("y ~ cigs", {"applies": {"cigs": "z"}}, "needs a condition"),
        ("y ~ cigs", {"applies": {"cigs": False}}, "or True"),
        ("y ~ cigs", {"applies": {"cigs": "cigs > 0"}}, "depends on itself"),
        ("cigs ~ z", {"applies": SMOKERS}, "only the rows where it applies"),
    ],
)
def test_impossible_declarations(whole, formula, options, message):
    with pytest.raises(em.EpimendError, match=message):
        em.analyze(hide(whole, "cigs"), formula, **options)
