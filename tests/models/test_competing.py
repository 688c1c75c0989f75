"""Competing events. R's stored answers are from reference/competing.R."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad

import epimend as em

FOLDER = Path(__file__).parents[1] / "reference"
DATA = pd.read_csv(FOLDER / "competing.csv").assign(row=range(300))
R = json.loads((FOLDER / "competing.json").read_text())
NEW, TIMES = pd.DataFrame(R["new"]), R["times"]
FORMULA = "Surv(time, status == 1) ~ x + g"
EXACT = 1e-8  # closed forms, stored to ten digits
ITERATED = 1e-5  # both programs stop near the maximum, not at it


def cases(name):
    return pytest.mark.parametrize("case", R[name], ids=lambda case: case["formula"])


def risks(data=DATA, formula=FORMULA, **options):
    return em.fit(data, formula, **options).predict(NEW, TIMES).table()


@cases("curves")
def test_cumulative_incidence_equals_survfit(case):
    found = em.cumulative_incidence(DATA, case["formula"], times=TIMES, **dict(case["options"]))
    table = found.table()
    assert_allclose(table[["estimate", "se"]].T, [case["estimate"], case["se"]], rtol=EXACT)
    assert table.eval("0 < ci_low < estimate < ci_high < 1").all()


def test_incidence_by_hand_and_beyond_follow_up():
    data = pd.DataFrame({"t": [1, 2, 3, 4], "status": [2, 0, 1, 2]})
    table = em.cumulative_incidence(data, "Surv(t, status == 1) ~ 1", times=[2, 3, 9]).table()
    assert_allclose(table["estimate"], [0, 3 / 8, 3 / 8])  # no one is left, so it cannot rise
    data.loc[3, "status"] = 0
    table = em.cumulative_incidence(data, "Surv(t, status == 1) ~ 1", times=9).table()
    assert table["estimate"].isna().all()


@cases("fine_gray")
def test_fine_gray_equals_crr(case):
    fit = em.fit(DATA, case["formula"], family="fine-gray")
    assert_allclose([fit.coef, fit.se], [case["estimate"], case["se"]], rtol=ITERATED)
    assert_allclose(fit.predict(NEW, TIMES).table()["estimate"], case["risk"], rtol=ITERATED)


@cases("multistate")
def test_absolute_risks_equal_survfit_of_a_multistate_coxph(case):
    found = risks(formula=case["formula"], ties="breslow")
    assert_allclose(found["estimate"], case["estimate"], rtol=ITERATED)


@cases("cause_specific")
def test_absolute_risks_are_near_those_of_csc(case):
    """It takes a product limit where we exponentiate, and always the jackknife's variance."""
    found = risks(formula=case["formula"], cluster="row")
    assert ((found["estimate"] - case["estimate"]).abs() < 0.05 * found["se"]).all()
    assert_allclose(found["se"], case["se"], rtol=0.03)
    # Two estimates of one variance, from 85 events.
    assert_allclose(risks(formula=case["formula"])["se"], found["se"], rtol=0.1)


def test_weibull_risk_is_the_integral_of_its_hazards():
    fits = [em.fit(DATA, FORMULA.replace("1", k), family="weibull") for k in "123"]
    rates = np.exp([fit.coef @ [1, 0.5, 1] for fit in fits])
    shapes = np.array([fit.shape()["estimate"].iloc[0] for fit in fits])

    def density(t):
        return rates[0] * shapes[0] * t ** (shapes[0] - 1) * np.exp(-rates @ t**shapes)

    found = fits[0].predict(NEW[1:], [3, 500]).table()["estimate"]
    assert_allclose(found, [quad(density, 0, t)[0] for t in (3, 500)], rtol=ITERATED)


@pytest.mark.parametrize(
    ("family", "terms"), [("cox", "strata(g)"), ("weibull", "g"), ("fine-gray", "strata(g)")]
)
def test_errors_of_risks_are_their_slopes_in_the_clusters_weights(family, terms):
    data = DATA.assign(site=DATA["row"] % 10, status=DATA["status"].clip(upper=2))

    def fitted(site):
        weights = data["w"] * (1 + 1e-4 * (data["site"] == site))
        formula = f"Surv(time, status == 1) ~ x + {terms}"
        return risks(data, formula, family=family, weights=weights, cluster="site")

    plain = fitted(-1)
    slopes = [(fitted(site)["estimate"] - plain["estimate"]) / 1e-4 for site in range(10)]
    # Fine and Gray's part for censoring is the slope of a cumulative hazard, not of a product.
    assert_allclose(plain["se"], np.linalg.norm(slopes, axis=0), rtol=2e-3)


@pytest.mark.parametrize("name", ["g", "id"])
def test_fine_gray_in_strata_is_cox_regression_with_the_competing_kept_at_risk(name):
    """Without censoring, all the weights are one."""
    data = DATA.query("status > 0")
    formula = f"Surv(tied, status == 1) ~ x + strata({name})"
    ours = em.fit(data, formula, family="fine-gray", competing="status > 1")
    kept = data.assign(tied=data["tied"].where(data["status"] == 1, 15))
    cox = em.fit(kept, formula, ties="breslow", competing=False)
    assert_allclose(ours.coef, cox.coef, rtol=ITERATED)


def test_ways_of_naming_the_competing_events_agree():
    two = DATA.assign(status=DATA["status"].clip(upper=2))
    two = two.assign(
        word=two["status"].map({0: "alive", 1: "relapse", 2: "dead"}),
        relapsed=two["status"] == 1,
        died=np.where(two["status"] == 2, "yes", "no"),
        detail=two["status"].where(two["status"] < 2, 2 + two["row"]),
    )
    ways = [
        ('word == "relapse"', 'word == "dead"'), ("relapsed", "died"), ("relapsed", "status > 0"),
        ("detail == 1", None),
    ]  # fmt: skip
    for event, competing in ways:
        found = risks(two, f"Surv(time, {event}) ~ x + g", competing=competing)
        assert_allclose(found, risks(two), err_msg=event)
    assert_allclose(risks(two, competing=False), risks(two, "Surv(time, relapsed) ~ x + g"))


@pytest.mark.parametrize(
    ("codes", "event", "offer"),
    [
        (["alive", "relapse", "dead", "dead"], 's == "relapse"', """'s == "dead"'"""),
        (["death", "relapse", "death", "death"], 's == "relapse"', """'s == "death"'"""),
        ([1, 2, 3, 3], "s == 2", "'s == 3'"),
        ([1, 2, 1, 1], "s == 2", "'s == 1'"),
        ([0, 1, 1, 1], "s == 1 & status == 1", "'died == 1'"),
    ],
)
def test_doubtful_codes_stop_risks_but_not_hazard_ratios(codes, event, offer):
    data, formula = DATA.assign(s=np.array(codes)[DATA["status"]]), f"Surv(time, {event}) ~ g"
    fit = em.fit(data, formula)
    for job in (
        lambda: fit.predict(NEW, 1),
        lambda: em.cumulative_incidence(data, formula),
        lambda: em.fit(data, formula, family="fine-gray"),
    ):
        with pytest.raises(em.EpimendError, match=f"competing={offer}.*competing=False"):
            job()


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        (FORMULA, {"competing": "status == 7"}, "No row has status == 7"),
        (FORMULA, {"competing": True}, "takes a condition"),
        ("x ~ g", {"competing": "status == 2"}, "needs an outcome of the form Surv"),
        (FORMULA, {"family": "fine-gray", "competing": False}, "use family='cox'"),
        ("Surv(entry, time, status == 1) ~ x", {"family": "fine-gray"}, "late entry"),
        (f"{FORMULA} + (1 | id)", {"family": "fine-gray"}, "cluster='id'"),
    ],
)
def test_refusals(formula, options, words):
    with pytest.raises(em.EpimendError, match=words):
        risks(formula=formula, **options)


def test_splitting_follow_up_leaves_risks_alone():
    visits = pd.DataFrame({"row": np.repeat(range(300), 2), "day": [0, 1] * 300, "marker": 1})
    rows = em.time_updated(
        DATA, visits, id="row", time="day", stop="time", event="status == 1", competing="status > 1"
    )
    formula = "Surv(start, stop, event) ~ x + g"
    whole = risks(DATA.assign(status=DATA["status"].clip(upper=2)))
    assert_allclose(risks(rows, formula, competing="competing"), whole, rtol=ITERATED)
    with pytest.raises(em.EpimendError, match="consecutive intervals"):
        risks(rows, formula, competing="status > 1")


def test_imputation_keeps_the_competing_events_hazard_ratio():
    made = em.simulate.scenario("competing", 3000, seed=1)
    data = made.complete.assign(dead=made.complete["status"] == 2, ill=lambda x: x["status"] == 1)
    gappy = data.assign(x=data["x"].mask(data.index % 2 == 0))
    imputed = em.impute(gappy, "Surv(time, ill) ~ x + z", competing="dead", m=4, seed=1, workers=1)
    ours, whole = (em.fit(x, "Surv(time, dead) ~ x + z").coef[0] for x in (imputed, data))
    assert ours == pytest.approx(whole, abs=0.12)  # about three standard errors; it is near 1
