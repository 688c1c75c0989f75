# Writes random_effects.json: made-up data, and the answers of lme4 and coxme.
# Run in this folder: Rscript random_effects.R
suppressMessages({library(lme4); library(coxme)})
set.seed(1)
n <- 900
d <- data.frame(
  person = sort(c(1:320, sample(320, n - 320, TRUE))), rater = sample(14, n, TRUE),
  x = round(rnorm(n), 2), treated = rbinom(n, 1, 0.5), years = round(runif(n, 0.5, 2), 1)
)
d$clinic <- (d$person - 1) %/% 20 + 1
d$region <- (d$clinic - 1) %/% 2 + 1
d$patient <- (d$person - 1) %% 20 + 1  # numbered within clinics
eta <- with(d, 0.3 * treated + rnorm(320)[person] + rnorm(14, sd = 0.5)[rater] +
  rnorm(16, sd = 0.6)[clinic] + (0.5 + rnorm(16, sd = 0.4)[clinic]) * x)
d$score <- round(eta + rnorm(n), 2)
d$ill <- rbinom(n, 1, plogis(1.5 * eta - 0.5))
d$visits <- rpois(n, exp(eta - 1.5) * d$years)
death <- rexp(n, exp(eta)); censoring <- rexp(n, 0.5)
d$time <- ceiling(20 * pmin(death, censoring))
d$died <- as.integer(death < censoring)
d$entry <- floor(d$time * runif(n) * rbinom(n, 1, 0.3))

fits <- list()
keep <- function(formula, options, fit, variances) {
  fits[[length(fits) + 1]] <<- list(
    formula = formula, options = options, coef = I(unname(fixef(fit))),
    se = I(unname(sqrt(diag(as.matrix(vcov(fit)))))), variances = I(unname(variances))
  )
}
# In the order of the formula, which lme4 does not keep.
variances <- function(fit, factors) {
  parts <- VarCorr(fit)
  sapply(factors, function(name) parts[[name]][1, 1])
}
control <- glmerControl("bobyqa", tolPwrss = 1e-12)
outcomes <- c(binomial = "ill ~ x + treated", poisson = "visits ~ x + offset(log(years))")
for (family in names(outcomes)) for (nodes in c(25, 1)) {
  f <- paste(outcomes[family], "+ (1 | person)")
  fit <- glmer(as.formula(f), d, family, nAGQ = nodes, control = control)
  keep(f, list(family = family, quadrature = nodes > 1), fit, variances(fit, "person"))
}
several <- list(
  "(1 | rater) + (1 | person)" = c("rater", "person"),
  "(1 | clinic/patient)" = c("clinic", "patient:clinic"),
  "(1 | clinic) + (1 | person) + (1 | rater)" = c("clinic", "person", "rater"),
  "(1 | region) + (1 | clinic) + (1 | person)" = c("region", "clinic", "person")
)
for (bars in names(several)) {
  for (reml in c(TRUE, FALSE)) {
    f <- paste("score ~ x + treated +", bars)
    fit <- lmer(as.formula(f), d, REML = reml, control = lmerControl("bobyqa"))
    keep(f, list(reml = reml), fit, c(variances(fit, several[[bars]]), sigma(fit)^2))
  }
  for (family in names(outcomes)) {
    f <- paste(outcomes[family], "+", bars)
    fit <- glmer(as.formula(f), d, family, control = control)
    keep(f, list(family = family), fit, variances(fit, several[[bars]]))
  }
}
frailties <- c(
  "Surv(time, died) ~ x + treated + (1 | clinic)" = "efron",
  "Surv(time, died) ~ x + treated + (1 | person)" = "efron",
  "Surv(time, died) ~ x + treated + (1 + x | clinic)" = "efron",
  "Surv(time, died) ~ x + offset(log(years)) + (1 + x | clinic)" = "breslow",
  "Surv(entry, time, died) ~ x + strata(treated) + (1 + x | clinic)" = "efron",
  "Surv(time, died) ~ x + treated + strata(clinic) + (0 + x | clinic)" = "efron"
)
for (f in names(frailties)) {
  # coxme writes a slope without an intercept as (x | clinic).
  fit <- coxme(as.formula(sub("0 + x", "x", f, fixed = TRUE)), d, ties = frailties[[f]])
  keep(f, list(ties = frailties[[f]]), fit, diag(as.matrix(VarCorr(fit)[[1]])))
}
profile <- confint(lmer(score ~ x + treated + (1 | rater) + (1 | person), d), "theta_")
jsonlite::write_json(
  list(
    source = paste("lme4", packageVersion("lme4"), "and coxme", packageVersion("coxme")),
    data = as.list(d), fits = fits, profile = unname(profile[c(2, 1, 3), ])
  ),
  "random_effects.json", auto_unbox = TRUE, digits = I(8)
)
