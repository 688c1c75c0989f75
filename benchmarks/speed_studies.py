"""Several studies: imputation and FPAMA beside mice, metafor, lme4 and jomo."""

from functools import partial

from harness import peak_megabytes, report, run_r, seconds

import epimend as em

COVARIATES = "education + age + sex + smoking + diet"
PRELUDE = f"""
suppressMessages({{library(metafor); library(lme4)}})
for (name in c("age", "sex", "smoking", "diet")) d[[name]] <- factor(d[[name]])
measured <- d[!is.na(d$hpylori), ]
imputation_model <- hpylori ~ case + {COVARIATES}
"""


def within_studies() -> None:
    data = em.simulate.meta(seed=1).data
    theirs = run_r(
        """
        suppressMessages({library(mice); library(metafor)})
        job <- function() {
          # One cycle, as a single incomplete variable needs no more.
          each <- lapply(split(d[-1], d$study), function(x) pool(with(
            mice(x, m = 5, maxit = 1, method = "norm", printFlag = FALSE), lm(y ~ x1 + x2)))$pooled)
          lapply(1:3, function(k) rma(
            sapply(each, function(x) x$estimate[k]), sapply(each, function(x) x$t[k]),
            test = "knha"))
        }
        job(); answer(time = timed(job()))
        """,
        d=data,
    )
    job = partial(em.analyze, data, "y ~ x1 + x2", study="study", m=5, seed=1, workers=1)
    ours = seconds(lambda: job().table())
    report("30 studies of 200, within, m=5", ours, "mice + metafor", theirs["time"], 20)


def consortium() -> None:
    simulated = em.simulate.consortium(seed=1)
    data, formula = simulated.data, simulated.formula
    impute = partial(em.impute, data, study="study", seed=1, workers=1)
    theirs = run_r(
        PRELUDE
        + f"""
        measured$high <- as.numeric(measured$education == "high")
        d$high <- as.numeric(d$education == "high")
        mixed <- timed(glmer(update(imputation_model, ~ . + (1 + case + high || study)),
                             measured, binomial))
        replicate_fits <- function() for (x in split(measured, measured$study)) {{
          x <- x[sample(nrow(x), replace = TRUE), ]
          glm({formula}, binomial, x); glm(case ~ {COVARIATES}, binomial, x)
        }}
        two_stage <- function() {{
          fits <- lapply(split(measured, measured$study), glm, formula = imputation_model,
                         family = binomial)
          b <- sapply(fits, coef); v <- sapply(fits, function(fit) diag(vcov(fit)))
          lapply(seq_len(nrow(b)), function(k) rma(b[k, ], v[k, ], method = "DL"))
        }}
        X <- model.matrix(imputation_model[-2], d)
        joint <- function(iterations) jomo::jomo1rancat.MCMCchain(
          data.frame(hpylori = factor(d$hpylori)), 2, X = X, Z = X[, 1:2], clus = d$study,
          nburn = iterations, output = 0)
        answer(mixed = mixed, bootstrap = 200 * timed(replicate_fits()),
               two_stage = timed(two_stage()),
               iteration = (timed(joint(22)) - timed(joint(2))) / 20)
        """,
        d=data,
    )
    # The same three random effects as glmer's: the intercept, the outcome and high education.
    levels = data.assign(high=data["education"] == "high", mid=data["education"] == "intermediate")
    three = formula.replace("education", "high + mid")
    draw = seconds(lambda: em.impute(levels, three, study="study", across="mlmi", m=1, seed=1))
    report("One MLMI draw, cold", draw, "glmer", theirs["mixed"], 200)
    ours = seconds(lambda: em.fpama(data, formula, study="study", workers=1).table())
    report("FPAMA", ours, "200 bootstrap replicates of glm, scaled", theirs["bootstrap"], 100)
    # R only fits, as it would again for each imputation; ours also checks the data and draws.
    for m in (1, 20):
        ours = seconds(lambda m=m: impute(formula, across="two-stage", m=m))
        report(f"Two-stage imputation, m={m}", ours, "glm + metafor", m * theirs["two_stage"], 10)
    ours = seconds(lambda: impute(formula, across="mlmi", m=5))
    report("MLMI, m=5", ours, "jomo, 1,000 iterations, scaled", 1000 * theirs["iteration"], 10)
    print(f"  peak memory {peak_megabytes():.0f} MB (target 500)")


if __name__ == "__main__":
    within_studies()
    consortium()
