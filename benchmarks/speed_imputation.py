"""One study: imputation and Cox fits beside Amelia, mice, smcfcs and survival."""

import numpy as np
from datasets import COHORT_ERRORS, COHORT_FORMULA, cohort, mixed
from harness import peak_megabytes, report, run_r, seconds

import epimend as em

# Overimputation as Amelia's authors describe it: each recorded cell is the mean of a prior.
AMELIA = """
suppressMessages({library(Amelia); library(survival); library(mice)})
overimputed <- function(d, sds, m) {
  x <- transform(d, cd4 = log(cd4), vl = log10(vl), hazard = nelsonaalen(d, time, died))
  priors <- do.call(rbind, lapply(names(sds), function(name) {
    rows <- which(!is.na(x[[name]]))
    cbind(rows, match(name, names(x)), x[rows, name], rep_len(sds[[name]], nrow(x))[rows])
  }))
  completed <- amelia(x, m = m, idvars = "time", priors = priors, overimp = priors[, 1:2], p2s = 0)
  fits <- lapply(completed$imputations, function(x) coxph(Surv(time, died) ~ . - hazard, x))
  mi.meld(t(sapply(fits, coef)), t(sapply(fits, function(fit) sqrt(diag(vcov(fit))))))
}
sds <- c(cd4 = 0.26, vl = 0.255)
"""


def whole_cohort() -> None:
    data = cohort()
    options = {"errors": COHORT_ERRORS, "seed": 1, "workers": 1}

    def emb():
        return em.analyze(data, COHORT_FORMULA, method="emb", m=10, **options).table()

    theirs = run_r(
        AMELIA + "time <- timed(pooled <- overimputed(d, sds, 10))\n"
        "answer(time = time, estimate = c(pooled$q.mi))",
        d=data,
    )
    report("Cohort, EM-bootstrap, m=10", seconds(emb), "Amelia + coxph", theirs["time"], 500)
    gap = np.abs((emb()["estimate"] - theirs["estimate"]) / emb()["se"]).max()
    print(f"  largest difference {gap:.2f} SE; peak memory {peak_megabytes():.0f} MB (target 400)")
    default = seconds(lambda: em.analyze(data, COHORT_FORMULA, m=20, **options).table())
    report("Cohort, default, m=20", default, "Amelia + coxph, m=10", theirs["time"], 10)
    full = em.impute(data, COHORT_FORMULA, method="emb", m=1, seed=1)[0]
    theirs = run_r(f"library(survival); answer(time = timed(coxph({COHORT_FORMULA}, d)))", d=full)
    ours = seconds(lambda: em.fit(full, COHORT_FORMULA).table())
    report("One Cox fit", ours, "coxph", theirs["time"], 3)


def chained() -> None:
    data = mixed()
    theirs = run_r(
        "d$v9 <- ordered(d$v9); d$v19 <- ordered(d$v19)\n"
        "answer(time = timed(mice::mice(d, m = 2, maxit = 10, printFlag = FALSE)))",
        d=data,
    )
    ours = seconds(lambda: em.impute(data, m=2, cycles=10, seed=1, workers=1))
    report("10,000 rows by 20 mixed columns, m=2, 10 cycles", ours, "mice", theirs["time"], 25)


def compatible() -> None:
    """smcfcs takes error only as replicates, so both get a second reading of every marker."""
    simulated, rng = em.simulate.hiv(seed=1), np.random.default_rng(2)
    data, true = simulated.data, simulated.complete
    data["cd4b"] = (true["cd4"] * np.exp(rng.normal(0, 0.26, 5000))).where(data["cd4"].notna())
    data["vlb"] = (true["vl"] * 10 ** rng.normal(0, 0.255, 5000)).where(data["vl"].notna())
    theirs = run_r(
        """
        library(survival)
        x <- with(d, data.frame(time, died, a = log(cd4), b = log10(vl)))
        run <- function(x, method, ...) suppressWarnings(smcfcs::smcfcs(
          x, "coxph", "Surv(time, died) ~ a + b", method, m = 2, numit = 10, ...))
        gaps <- timed(run(x, c("", "", "norm", "norm")))
        x <- with(d, data.frame(
          time, died, a = NA, b = NA,
          a1 = log(cd4), a2 = log(cd4b), b1 = log10(vl), b2 = log10(vlb)))
        measures <- matrix(0, 8, 8); measures[3, 5:6] <- measures[4, 7:8] <- 1
        methods <- c("", "", "latnorm", "latnorm", "", "", "", "")
        answer(gaps = gaps, error = timed(run(x, methods, errorProneMatrix = measures)))
        """,
        d=data,
    )
    replicates = {"log(cd4)": em.Error(replicates="cd4b"), "log10(vl)": em.Error(replicates="vlb")}
    for name, errors in (("gaps", {}), ("error", replicates)):
        options = {"errors": errors, "m": 2, "cycles": 10, "seed": 1, "workers": 1}
        ours = seconds(lambda options=options: em.impute(data, simulated.formula, **options))
        report(f"HIV simulation, {name}, m=2, 10 cycles", ours, "smcfcs", theirs[name], 50)


def simulation_study(runs: int = 1000) -> None:
    theirs = run_r(
        AMELIA
        + """
        one_run <- function() {
          coxph(Surv(time, died) ~ log(cd4) + log10(vl), d)
          x <- transform(d, cd4 = log(cd4), vl = log10(vl), hazard = nelsonaalen(d, time, died))
          for (each in amelia(x, m = 5, idvars = "time", p2s = 0)$imputations)
            coxph(Surv(time, died) ~ cd4 + vl, each)
          overimputed(d, sds, 5)
        }
        answer(time = timed(one_run()))
        """,
        d=em.simulate.hiv(seed=1).data,
    )
    analyses = ["complete cases", "imputation", "overimputation"]
    one, two = (
        seconds(lambda k=k: em.simulate.run("hiv", runs, analyses=analyses, seed=1, workers=k))
        for k in (1, 2)
    )
    report(f"HIV study, {runs} runs", one, "Amelia + coxph, scaled", runs * theirs["time"], 30)
    report("The same on two workers", two, "one worker", one, 1.7)


if __name__ == "__main__":
    whole_cohort()
    chained()
    compatible()
    simulation_study()
