"""Runs that record the facts of competing events."""

import numpy as np
from facts.runs import analysed, says

import epimend as em

MADE = em.simulate.fine_gray(300, seed=1)
EVERYONE = "Surv(time, status == 1) ~ 1"


@says(
    "EventsTied", "CauseSpecific",
    Subdistribution="(Fine and Gray 1999)", CompetingEvents="status == 2 counted as a competing",
    WeighedByCauses="of status == 2 (Bartlett and Taylor 2016)",
)  # fmt: skip
def fine_gray():
    return analysed(MADE.formula, MADE.data, family="fine-gray")


@says(
    CauseSpecific="censored at a competing event (status == 2)",
    AbsoluteRisk="of the event and of status == 2",
    CompetingPenalised="status == 2 had an infinite",
)  # fmt: skip
def absolute_risks():
    data = MADE.complete.assign(g=np.arange(300) % 2 * (MADE.complete["status"] < 2))
    return em.fit(data, "Surv(time, status == 1) ~ g").predict({"g": 1}, 1)


@says("CompetingCensored", IncidenceEstimated="(Aalen and Johansen 1978)")
def cumulative_incidence():
    return em.cumulative_incidence(MADE.complete, EVERYONE)


@says(CompetingCensored="Rows with status == 2 were treated as censored.")
def survival_beside_another_event():
    return em.kaplan_meier(MADE.complete, EVERYONE)


@says("CompetingCensored")
def survival_with_that_event_declared_censoring():
    return em.kaplan_meier(MADE.complete, EVERYONE, competing=False)
