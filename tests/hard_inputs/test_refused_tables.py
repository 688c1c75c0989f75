"""A table without a right answer gets an error that names the column and the remedy."""

import numpy as np
import pandas as pd
import pytest
from hard_inputs.routes import BENIGN, OF_SURVIVAL, ROUTES, Given, N

import epimend as em

pytestmark = pytest.mark.filterwarnings("error")
SOME = np.arange(N) % 20 == 3


def spoilt(name, value):
    return BENIGN.assign(**{name: BENIGN[name].astype(type(value)).mask(SOME, value)})


ANY_MODEL = {
    "constant": (BENIGN.assign(z=0.1), "'z' (does not vary|is the same in every).*Remove"),
    "collinear": (BENIGN.assign(z=2 * np.log(BENIGN["dose"])), r"'log\(dose\)', 'z'.*Remove"),
    "ID": (BENIGN.assign(z=[f"p{k}" for k in range(N)]), "'z'.*ID or free text"),
    "repeated name": (
        pd.concat([BENIGN, BENIGN["z"]], axis=1),
        "(?i)more than one column is named 'z'",
    ),
    "sentinel": (spoilt("z", -999.0), "'z' holds -999.*missing"),
    "stray text": (spoilt("z", "refused"), "'z'.*'refused'.*missing"),
    "detection limit": (spoilt("z", "<-20"), "'z'.*detection limit"),
    "zero under log": (spoilt("dose", 0.0), r"log\(dose\) is undefined in \d+ rows.*offset"),
    "infinity": (spoilt("z", np.inf), r"'z' is infinite in \d+ rows"),
    "no values": (BENIGN.assign(z=np.nan), "'z' (has no values|is missing in).*[Rr]emove"),
}
SURVIVAL_MODEL = {
    "event codes": (BENIGN.assign(died=BENIGN["died"] + SOME), "died == 2"),
    "negative times": (spoilt("time", -1.5), r"time is negative in \d+ rows"),
    "no events": (BENIGN.assign(died=0), "no events in died"),
}
# These report no coefficients, so a redundant term leaves their answer as it is.
FITTED_VALUES_ONLY = ("linkage_weights", "linkage command", "kaplan_meier")
REDUNDANT = ("constant", "collinear")
TRIALS = [
    (route, case)
    for route in ROUTES
    for case in ANY_MODEL
    if not (route in FITTED_VALUES_ONLY and case in REDUNDANT)
]
TRIALS += [(route, case) for route in OF_SURVIVAL for case in SURVIVAL_MODEL]
ONE_STAGE = [
    *("fit cox", "fit weibull", "fit weighted", "fit poisson", "fit mixed logistic", "fit command"),
    *("pool", "analyze compatible", "analyze chained", "analyze stratified"),
]


@pytest.mark.parametrize(("route", "case"), TRIALS)
def test_refused(route, case):
    data, message = (ANY_MODEL | SURVIVAL_MODEL)[case]
    with pytest.raises(em.EpimendError, match=message):
        ROUTES[route](Given(data))


@pytest.mark.parametrize("route", ONE_STAGE)
def test_separation(route):
    outcomes = {x: BENIGN[x].mask(BENIGN["group"] == "c", 0) for x in ("ill", "count", "died")}
    with pytest.raises(em.EpimendError, match=r"'group\[c\]' is infinite.*firth"):
        ROUTES[route](Given(BENIGN.assign(**outcomes)))


@pytest.mark.parametrize("case", REDUNDANT)
def test_a_redundant_term_leaves_linkage_weights_alone(case):
    data = ANY_MODEL[case][0]
    found = em.linkage_weights(data, "ill ~ log(dose) + z", lost="lost")
    np.testing.assert_allclose(found, em.linkage_weights(data, "ill ~ log(dose)", lost="lost"))
