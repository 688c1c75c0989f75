import re

import numpy as np
import pytest
from epimend.report.basis import Basis
from epimend.report.methods import methods_of
from epimend.report.references import cited_in

import epimend as em

QUICK = {"m": 2, "seed": 1, "workers": 1}
COHORT = em.simulate.hiv(300, seed=1)
DATA = COHORT.data.assign(
    w=np.arange(300) % 3,
    pair=np.arange(300) // 2,
    high=(COHORT.data["vl"] > 5e4) + 0 * COHORT.data["vl"],
)
STUDIES = em.simulate.meta(8, 150, seed=1).data
CD4 = "Surv(time, died) ~ log(cd4)"
ERROR = {"errors": {"log(cd4)": 0.26}}


def cohort(formula=CD4, data=DATA, **options):
    return lambda: em.analyze(data, formula, **QUICK | options)


def studies(**options):
    return cohort("y ~ x1 + x2", STUDIES, study="study", **options)


@pytest.mark.parametrize(
    ("run", "said", "unsaid"),
    [
        (cohort(), ["Metropolis", "Bartlett et al.", "Efron", "at random"], ["Bayesian", "Keogh"]),
        (cohort(**ERROR), ["Keogh", "SD 0.26"], ["Blackwell", "von Hippel"]),
        (
            cohort(method="emb", ties="breslow", **ERROR),
            ["Bayesian-bootstrap", "Blackwell", "Nelson-Aalen", "Breslow"],
            ["Metropolis", "Bartlett", "burn-in", "Efron"],
        ),
        (cohort(method="chained"), ["normal mixture", "Royston"], ["Metropolis", "compatible"]),
        (cohort(method="emb", survival_time="log"), ["Honaker"], ["Nelson-Aalen"]),
        (cohort("Surv(time, died) ~ high"), ["logistic regression for high"], ["Metropolis"]),
        (cohort(method="emb", m="auto"), ["von Hippel"], []),
        (cohort(shifts={"log(cd4)": -1}), ["shifted by -1", "not at random"], []),
        (
            cohort(weights="w", cluster="pair"),
            ["weighted by w", "clustered by pair", "100 rows with zero weight"],
            [],
        ),
        (
            cohort("high ~ time", penalty="firth"),
            ["logistic regression model high ~ time to 300 rows.", "Firth 1993"],
            ["events"],  # they differ between imputations
        ),
        (
            cohort("died ~ time", errors={"died": em.Error(sensitivity=(95, 100), specificity=1)}),
            ["sensitivity estimated as 95/100"],
            ["at random", "events"],
        ),
        (cohort(data=COHORT.complete, family="weibull"), ["Weibull"], ["Rubin", "imput", "Efron"]),
        (
            lambda: em.analyze(cohort()().imputations, "died ~ log(cd4)"),
            ["logistic regression model died", f"compatible with the analysis model {CD4}"],
            [],
        ),
        (studies(), ["on its own", "before the meta-analysis", "REML", "Higgins"], ["Jolani"]),
        (studies(across="mlmi"), ["Jolani", "Each completed data set"], ["on its own"]),
        (
            studies(across="two-stage", meta_method="fixed"),
            ["Resche-Rigon and White", "fixed-effect"],
            ["Jolani", "REML", "Higgins"],
        ),
        (cohort("y ~ x2 + (1 | study)", STUDIES), ["linear mixed model", "8 groups"], ["meta-"]),
    ],
)
def test_methods_say_what_ran(run, said, unsaid):
    analysis = run()
    text = methods_of(analysis, Basis.of(analysis))
    assert [words for words in said if words not in text] == []
    assert [words for words in unsaid if words in text] == []
    # The terse forms, which would show that a sentence changed and its phrase did not.
    assert not re.search(r"Model:|Error in|Pooled over|Random effects by|; seed", text)
    assert len(cited_in(text)) == len(set(re.findall(r"\w+\.? (?:19|20)\d\d(?=[);])", text)))


def test_further_results_add_only_their_own_methods():
    analysis = cohort(**ERROR)()

    def added(result):
        return methods_of(result, Basis.of(result), analysis)

    assert "We fitted" not in added(analysis.curve("cd4"))
    assert "as above" in added(em.kaplan_meier(analysis.imputations, "Surv(time, died) ~ 1"))
    complete = added(em.fit(DATA, CD4, complete_cases=True))
    assert ("Only complete cases" in complete, "as above" in complete) == (True, False)
    assert "We made 2 imputations" in added(cohort()())
