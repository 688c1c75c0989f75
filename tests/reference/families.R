# R's answers for ordinal, negative binomial and conditional logistic models, in families.json.
# They use regression.csv: Rscript families.R
suppressMessages({library(MASS); library(survival)})
d <- read.csv("regression.csv")
d$grade <- findInterval(d$y, c(-0.5, 0.3, 1))
d$many <- d$visits * (1 + d$id %% 3)^2
d$half <- d$id %% 2

one <- function(ours, family, fit) {
  p <- length(coef(fit))
  se <- sqrt(diag(vcov(fit)))
  extras <- if (family == "ordinal") fit$zeta else if (family == "negbin") log(fit$theta)
  extra_se <- if (family == "ordinal") se[-(1:p)] else if (family == "negbin") fit$SE.theta / fit$theta
  lapply(list(formula = ours, family = family, coef = coef(fit), se = se[1:p], extras = extras,
              extra_se = extra_se), function(x) if (is.numeric(x)) I(unname(x)) else x)
}
ordinal <- function(right) one(paste("grade ~", right), "ordinal", polr(
  as.formula(paste("factor(grade) ~", right)), d, Hess = TRUE, control = list(reltol = 1e-14)))
negbin <- function(f) one(f, "negbin", glm.nb(as.formula(f), d, control = glm.control(1e-12, 100)))
matched <- function(f) one(f, "binomial", clogit(as.formula(f), d))
jsonlite::write_json(list(
  ordinal("x + arm + log(dose)"), ordinal("x + offset(years)"),
  negbin("many ~ x + arm + offset(log(years))"), negbin("I((many + 1) * 300) ~ x"),
  matched("ill ~ x + arm + strata(id)"), matched("ill ~ x + offset(years) + strata(site, half)"),
  matched("ill ~ x + arm + strata(half)"), matched("ill ~ x + arm + strata(pmin(site, 1))")
), "families.json", auto_unbox = TRUE, digits = NA, null = "null", pretty = TRUE)
