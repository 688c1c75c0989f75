"""Each feature beside its peer on small, large, wide and many-study inputs.

Run: python benchmarks/speed_shapes.py [words that a job's name must hold]
"""

import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from datasets import COHORT_ERRORS, COHORT_FORMULA, cohort, complete_cohort, mixed, wide
from harness import report, run_r, seconds
from speed_cohort import GROUPS, SPLINE, TIMES
from speed_imputation import AMELIA

import epimend as em

PATIENCE = 60  # seconds; a peer that takes longer is stopped, and its ratio is a lower limit
ALONE = {"seed": 1, "workers": 1}
LOGISTIC = "died ~ log(cd4) + log10(vl) + age + sex + factor(cohort) + year"
LINEAR = "log(cd4) ~ log10(vl) + age + sex + factor(cohort) + year"


@dataclass(frozen=True)
class Job:
    """``theirs`` is R code on the data frame ``d``; ``setup`` runs before it, untimed."""

    name: str
    data: Callable[[], pd.DataFrame]
    ours: Callable[[pd.DataFrame], object]
    peer: str
    theirs: str
    setup: str = "library(survival)"

    def run(self) -> None:
        data = self.data()
        ours = seconds(lambda: self.ours(data))
        script = f"suppressMessages({{{self.setup}}})\nanswer(time = timed({{{self.theirs}}}))"
        try:
            theirs, peer = run_r(script, PATIENCE + 15, d=data)["time"], self.peer
        except subprocess.TimeoutExpired:
            theirs, peer = PATIENCE, f"{self.peer}, stopped after"
        report(self.name, ours, peer, theirs, 3)


def table_of(function, *arguments, **options):
    return lambda data: function(data, *arguments, **options).table()


def fits() -> Iterator[Job]:
    def job(name, data, formula, peer, extra="", **options):
        theirs = f"summary({peer}({formula}, data = d{extra}))"
        return Job(name, data, table_of(em.fit, formula, **options), peer, theirs)

    for n in (300, 292_560):
        data, size = partial(complete_cohort, n), f"{n:,} rows"
        yield job(f"Linear fit, {size}", data, LINEAR, "lm")
        yield job(f"Logistic fit, {size}", data, LOGISTIC, "glm", ", family = binomial")
        yield job(f"Cox fit, {size}", data, COHORT_FORMULA, "coxph")
        yield job(f"P-spline Cox fit, {size}", data, SPLINE, "coxph")
        yield job(f"Weibull fit, {size}", data, COHORT_FORMULA, "survreg", family="weibull")
        ours = table_of(em.kaplan_meier, GROUPS, times=TIMES[:2])
        theirs = f"summary(survfit({GROUPS}, d), c({TIMES[0]}, {TIMES[1]}))"
        yield Job(f"Kaplan-Meier, {size}", data, ours, "survfit", theirs)
    terms = " + ".join(f"x{k}" for k in range(200))
    yield job("Logistic fit, 200 columns", wide, f"died ~ {terms}", "glm", ", family = binomial")
    yield job("Cox fit, 200 columns", wide, f"Surv(time, died) ~ {terms}", "coxph")


def with_sds(n: int) -> pd.DataFrame:
    return cohort(n).assign(sd=np.random.default_rng(1).uniform(0.1, 0.4, n))


def imputations() -> Iterator[Job]:
    def overimputed(name, data, m, errors=COHORT_ERRORS, sds="sds", **options):
        ours = table_of(em.analyze, COHORT_FORMULA, errors=errors, m=m, **ALONE, **options)
        theirs = f"overimputed(d[names(d) != 'sd'], {sds}, {m})"
        return Job(name, data, ours, "Amelia + coxph", theirs, AMELIA)

    small, large = partial(cohort, 300), partial(cohort, 292_560)
    yield overimputed("EM-bootstrap, 300 rows, m=20", small, 20, method="emb")
    yield overimputed("Default, 300 rows, m=20", small, 20)
    yield overimputed("EM-bootstrap, 292,560 rows, m=2", large, 2, method="emb")
    yield overimputed(
        "EM-bootstrap, 29,256 rows with an error SD each, m=2", partial(with_sds, 29_256), 2,
        {"log(cd4)": "sd"}, "list(cd4 = d$sd)", method="emb",
    )  # fmt: skip
    ours = partial(em.impute, formula=COHORT_FORMULA, m=5, cycles=10, **ALONE)
    theirs = """suppressWarnings(smcfcs::smcfcs(
      transform(d, cd4 = log(cd4), vl = log10(vl)), "coxph",
      "Surv(time, died) ~ cd4 + vl + age + sex + cohort + year",
      c("", "", "norm", "norm", "", "", "", ""), m = 5, numit = 10))"""
    yield Job("Compatible, 300 rows, m=5, 10 cycles", small, ours, "smcfcs", theirs)
    ordered = "for (k in seq(10, ncol(d), 10)) d[[k]] <- ordered(d[[k]]); library(mice)"
    for n, columns, m, cycles in ((300, 10, 5, 10), (100_000, 20, 1, 1), (2_000, 200, 1, 1)):
        ours = partial(em.impute, m=m, cycles=cycles, **ALONE)
        theirs = f"mice(d, m = {m}, maxit = {cycles}, printFlag = FALSE)"
        name = f"Chained, {n:,} rows by {columns} columns, m={m}, {cycles} cycles"
        yield Job(name, partial(mixed, n, columns), ours, "mice", theirs, ordered)
    for n, columns in ((10_000, 20), (2_000, 200)):  # nearly every row has its own pattern
        yield Job(
            f"EM-bootstrap, {n:,} rows by {columns} columns, many patterns, m=2",
            lambda n=n, columns=columns: mixed(n, columns * 5 // 3 + 3).select_dtypes(float),
            partial(em.impute, method="emb", m=2, **ALONE),
            "Amelia", "amelia(d, m = 2, p2s = 0)", "library(Amelia)",
        )  # fmt: skip


def studies() -> Iterator[Job]:
    def gappy(**options):
        return em.simulate.meta(500, seed=1, **options).data

    def complete(**options):
        return em.simulate.meta(500, seed=1, **options).complete

    peers = "library(mice); library(metafor); library(lme4)"
    analysis = partial(table_of, em.analyze, study="study", m=5, **ALONE)
    imputed = "mice({}, m = 5, maxit = 1, method = 'norm', printFlag = FALSE)".format
    two_stage = f"""
        each <- lapply(split(d[-1], d$study), function(x) pool(with(
          {imputed("x")}, lm(y ~ x1 + x2)))$pooled)
        lapply(1:3, function(k) rma(
          sapply(each, function(x) x$estimate[k]), sapply(each, function(x) x$t[k])))"""
    ours = analysis("y ~ x1 + x2")
    yield Job("500 studies, two stages, m=5", gappy, ours, "mice + metafor", two_stage, peers)
    fixed, random = "y ~ x1 + x2 + factor(study)", "y ~ x1 + x2 + (1 + x2 | study)"
    theirs = f"pool(with({imputed('transform(d, study = factor(study))')}, lm({fixed})))"
    yield Job("500 studies, stratified, m=5", gappy, analysis(fixed), "mice + lm", theirs, peers)
    ours, theirs = table_of(em.fit, random), f"summary(lmer({random}, d))"
    yield Job("500 studies, linear mixed fit", complete, ours, "lmer", theirs, peers)
    yield Job(
        "500 studies, logistic mixed fit", partial(complete, family="binomial"), ours, "glmmTMB",
        f"summary(glmmTMB({random}, d, binomial))", "library(glmmTMB)",
    )  # fmt: skip
    small = lambda: em.simulate.meta(10, seed=1).complete.groupby("study").head(30)  # noqa: E731
    yield Job("Linear mixed fit, 300 rows", small, ours, "lmer", theirs, peers)
    for k in (5, 500):
        rng = np.random.default_rng(k)
        v = rng.uniform(0.005, 0.05, k)
        estimates = partial(pd.DataFrame, {"y": rng.normal(0, np.sqrt(v + 0.04)), "v": v})
        ours = lambda d: em.meta(d["y"], d["v"]).table()  # noqa: E731
        theirs = "predict(rma(y, v, data = d, test = 'adhoc'))"
        yield Job(f"Meta-analysis, {k} studies", estimates, ours, "metafor", theirs, peers)


if __name__ == "__main__":
    for each in (*fits(), *imputations(), *studies()):
        if all(word in each.name for word in sys.argv[1:]):
            each.run()
