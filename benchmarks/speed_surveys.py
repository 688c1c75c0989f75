"""A survey's regressions beside R's svyglm, whose design is set up before the clock starts."""

import numpy as np
from harness import report, run_r, seconds

import epimend as em

PEER = """
suppressMessages(library(survey))
design <- svydesign(~unit, strata = ~stratum, weights = ~weight, data = d, nest = TRUE)
took <- timed(fit <- svyglm({formula}, design, family = {family}()))
answer(took = took, coef = unname(coef(fit)), se = unname(sqrt(diag(vcov(fit)))))
"""
DESIGN = {"weights": "weight", "cluster": "unit", "survey_strata": "stratum"}


def compare(data, formula, family):
    peer = run_r(PEER.format(formula=formula, family=family), d=data)
    fit = em.fit(data, formula, **DESIGN)
    ours = seconds(lambda: em.fit(data, formula, **DESIGN).table())
    report(f"{formula}, {len(data):,} rows", ours, "svyglm", peer["took"], 5)
    apart = np.abs(np.array([fit.coef - peer["coef"], fit.se - peer["se"]]) / fit.se).max()
    print(f"  estimates and standard errors differ by at most {apart:.1g} standard errors")


if __name__ == "__main__":
    people = em.simulate.survey(30_000, seed=1).complete
    people[["a", "b", "c"]] = np.random.default_rng(1).normal(size=(len(people), 3))
    compare(people, "y ~ x + z + a + b + c", "quasibinomial")
    compare(people, "x ~ y + z + a + b + c", "gaussian")
