"""Small data sets, and the register of runs with what their facts must say."""

import numpy as np

import epimend as em

QUICK = {"m": 2, "seed": 1, "workers": 1}
RNG, ROW = np.random.default_rng(1), np.arange(300)
COHORT = em.simulate.hiv(300, seed=1)
WHOLE = COHORT.complete.assign(
    w=ROW % 3, pair=ROW // 2, sex=np.where(ROW % 2, "f", "m"), z=RNG.normal(size=300)
)
DATA = WHOLE.assign(cd4=COHORT.data["cd4"], vl=COHORT.data["vl"])
GAPS, EVENTS = DATA["cd4"].isna(), DATA["died"].sum()
STUDIES = em.simulate.meta(4, 100, seed=1)
CASES = em.simulate.meta(6, 100, family="binomial", seed=1).complete
CD4, ERROR = "Surv(time, died) ~ log(cd4)", {"errors": {"log(cd4)": 0.26}}
Y, V = RNG.normal(size=(5, 2)), np.full((5, 2), 0.1)
RUNS = {}


def says(*absent, **words):
    """By fact: what it must say of this run. The run must not record the ``absent`` ones."""

    def register(run):
        RUNS[run.__name__] = run, words, absent
        return run

    return register


def analysed(formula=CD4, data=DATA, **options):
    return em.analyze(data, formula, **QUICK | options)


def scenario(name, n=300, **options):
    made = em.simulate.scenario(name, n, seed=1)
    return analysed(made.formula, made.data, **made.options | options)
