"""A treatment cohort with visits, a U-shaped hazard and informative loss to follow-up."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from epimend.analysis.linkage import linkage_weights
from epimend.analysis.time_updated import time_updated
from epimend.core.arrays import BoolArray, FloatArray
from epimend.imputation.errors import Error
from epimend.simulate.simulated import Seed, Simulated, random_numbers, require_sizes

VISIT_DAYS, MOST_VISITS = 182, 10
CD4_ERROR, SBP_ERROR, ACCURACY = 0.26, 8.0, 0.985
SBP_MEAN, SBP_SD = 125.0, 18.0
CURVATURE = 0.35  # of the log hazard, per squared SD of blood pressure
EFFECTS = {"log(cd4)": -0.7, "suppressed": -0.6, "age": 0.02, "male": 0.3}
TRACING = "traced ~ age + male + year + site"


@dataclass(frozen=True)
class Cohort(Simulated):
    """``data`` is ``people``, or with visits their (start, stop] rows."""

    people: pd.DataFrame = field(default_factory=pd.DataFrame)  # with markers as at entry
    visits: pd.DataFrame = field(default_factory=pd.DataFrame)

    @staticmethod
    def sbp_effect(sbp: Any) -> FloatArray:
        """The true log hazard ratio against 125 mmHg."""
        return CURVATURE * ((np.asarray(sbp) - SBP_MEAN) / SBP_SD) ** 2


def cohort(
    n: int = 29_256, *, visits: bool = False, loss: bool = False, seed: Seed = None
) -> Cohort:
    """Days to death given CD4 count, systolic blood pressure, age and sex, at four sites.

    Both markers are noisy, CD4 is sometimes missing, and the hazard is U-shaped in pressure.

    Parameters
    ----------
    visits
        CD4 and viral suppression change every 182 days, and the hazard follows them. Visits are
        missed, and suppression is often unmeasured and sometimes misread.
    loss
        People drop out, above all men who are about to die. Some are traced, and the rest are
        censored at ``last_contact``. Adds ``lost``, ``traced`` and ``linkage_weight``.
    n
        People.
    seed
        A number, or a NumPy generator.

    Examples
    --------
    >>> import epimend as em
    >>> len(em.simulate.cohort(500, seed=1).data)
    500
    """
    require_sizes(n=n)
    rng = random_numbers(seed)
    true = _people(n, rng)
    log_cd4, suppressed = _markers(true, visits, rng)
    true["time"], true["died"] = _survival(true, log_cd4, suppressed, rng)
    people = true.assign(sbp=true["sbp"] + SBP_ERROR * rng.standard_normal(n))
    recorded_cd4 = np.exp(log_cd4 + CD4_ERROR * rng.standard_normal(log_cd4.shape))
    recorded_cd4[rng.random(log_cd4.shape) < _chance_unmeasured(true)] = np.nan
    misread = rng.random(log_cd4.shape) > ACCURACY
    recorded = np.where(rng.random(log_cd4.shape) < 0.3, np.nan, suppressed ^ misread)
    recorded[np.isnan(recorded_cd4)] = np.nan
    options: dict[str, Any] = {"errors": {"log(cd4)": CD4_ERROR, "sbp": SBP_ERROR}}
    if loss:
        people = _with_losses(people, rng)
        options["weights"] = "linkage_weight"
    truth = {name: x for name, x in EFFECTS.items() if visits or name != "suppressed"}
    terms = " + ".join([*truth, "pspline(sbp, df=4)"])
    seen = _visits(people, recorded_cd4, recorded) if visits else pd.DataFrame()
    data = baseline = people.assign(cd4=recorded_cd4[:, 0])
    complete, outcome = true.assign(cd4=np.exp(log_cd4[:, 0])), "Surv(time, died)"
    if visits:
        data = _rows(people, seen)
        complete = _rows(true, _visits(true, np.exp(log_cd4), suppressed.astype(float)))
        outcome, options["cluster"] = "Surv(start, stop, died)", "id"
        options["errors"]["suppressed"] = Error(sensitivity=ACCURACY, specificity=ACCURACY)
    return Cohort(data, f"{outcome} ~ {terms}", pd.Series(truth), complete, options, baseline, seen)


def _people(n: int, rng: np.random.Generator) -> pd.DataFrame:
    age = rng.normal(36, 9, n).clip(16).round(1)
    columns = {
        "id": np.arange(1, n + 1),
        "site": pd.Categorical.from_codes(rng.integers(4, size=n), list("ABCD")),
        "year": rng.integers(2003, 2011, n),
        "age": age,
        "male": (rng.random(n) < 0.35).astype(int),
        "sbp": SBP_MEAN + SBP_SD * (0.2 * (age - 36) / 9 + np.sqrt(0.96) * rng.standard_normal(n)),
    }
    return pd.DataFrame(columns)


def _markers(
    people: pd.DataFrame, changing: bool, rng: np.random.Generator
) -> tuple[FloatArray, BoolArray]:
    """True values by person and scheduled visit. CD4 recovers; the suppressed tend to stay so."""
    n, visit = len(people), np.arange(MOST_VISITS if changing else 1)
    own = 4.6 - 0.2 * people["male"].to_numpy() + 0.55 * rng.standard_normal(n)
    log_cd4 = own[:, None] + 0.8 * (1 - 0.6**visit) + 0.35 * rng.standard_normal((n, len(visit)))
    adherence = 0.8 * rng.standard_normal((n, 1)) + 0.6 * (log_cd4 - 5)
    suppressed = rng.logistic(size=log_cd4.shape) < adherence + 1.5 - 2 * 0.4**visit
    return log_cd4, suppressed & changing


def _survival(
    people: pd.DataFrame, log_cd4: FloatArray, suppressed: BoolArray, rng: np.random.Generator
) -> tuple[FloatArray, np.ndarray]:
    n = len(people)
    fixed = Cohort.sbp_effect(people["sbp"]) + EFFECTS["age"] * (people["age"].to_numpy() - 36)
    fixed += EFFECTS["male"] * people["male"].to_numpy()
    eta = (
        fixed[:, None] + EFFECTS["log(cd4)"] * (log_cd4 - 4.6) + EFFECTS["suppressed"] * suppressed
    )
    # The hazard is constant between visits, and highest at the start of treatment.
    hazard = 2e-4 * np.exp(eta) * (0.6 + 0.8 * 0.5 ** np.arange(MOST_VISITS))
    waits = rng.standard_exponential(hazard.shape) / hazard
    death = np.where(waits < VISIT_DAYS, waits + VISIT_DAYS * np.arange(MOST_VISITS), np.inf)
    death, closure = death.min(axis=1), rng.integers(30, VISIT_DAYS * MOST_VISITS + 1, n)
    return np.ceil(np.minimum(death, closure)), (death <= closure).astype(int)


def _chance_unmeasured(people: pd.DataFrame) -> FloatArray:
    return special.expit(
        -2.2 + 0.5 * people["male"].to_numpy() - 0.02 * (people["age"].to_numpy() - 36)
    )[:, None]


def _with_losses(people: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    n, male, died = len(people), people["male"], people["died"]
    lost = rng.random(n) < special.expit(-1.8 + died * (1.3 + 1.3 * male))
    last_contact = np.ceil(people["time"] * rng.uniform(0.5, 1, n))
    by_site = np.array([0, 0.4, -0.3, 0.2])[people["site"].cat.codes]
    log_odds = 0.02 * (people["age"] - 36) - 0.4 * male + 0.15 * (people["year"] - 2006) + by_site
    traced = rng.random(n) < special.expit(log_odds)
    people = people.assign(
        time=people["time"].mask(lost & ~traced, last_contact),
        died=died.mask(lost & ~traced, 0),
        lost=lost.astype(int),
        traced=np.where(lost, traced, np.nan),
        last_contact=last_contact.where(lost),
    )
    return people.assign(linkage_weight=linkage_weights(people, TRACING, lost="lost"))


def _visits(people: pd.DataFrame, cd4: FloatArray, suppressed: FloatArray) -> pd.DataFrame:
    days = VISIT_DAYS * np.arange(MOST_VISITS)
    who, when = np.nonzero((days < people["time"].to_numpy()[:, None]) & ~np.isnan(cd4))
    columns = {"cd4": cd4[who, when], "suppressed": suppressed[who, when]}
    return pd.DataFrame({"id": people["id"].to_numpy()[who], "day": days[when]} | columns)


def _rows(people: pd.DataFrame, visits: pd.DataFrame) -> pd.DataFrame:
    return time_updated(
        people, visits, id="id", time="day", stop="time", event="died", gap=VISIT_DAYS
    )
