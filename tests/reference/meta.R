# Writes meta.json: made-up studies and metafor's answers. Run in this folder: Rscript meta.R
suppressMessages(library(metafor))
set.seed(1)
tight <- list(threshold = 1e-12, tol = 1e-12, maxiter = 10000)

k <- 9
studies <- data.frame(
  v = round(exp(rnorm(k, -2.5, 1)), 4), dose = round(runif(k, 10, 60)),
  design = rep(c("cohort", "survey", "trial"), 3)
)
studies$y <- round(rnorm(k, 0.01 * studies$dose, sqrt(studies$v + 0.25)), 3)

describe <- function(method, mods = ~1) {
  fit <- rma(y, v, mods = mods, data = studies, method = method, control = tight)
  answer <- list(
    estimate = I(unname(coef(fit))), se = I(fit$se), tau2 = fit$tau2, i2 = fit$I2 / 100,
    q = fit$QE, q_p_value = fit$QEp, weights = unname(weights(fit)) / 100, wald_p = fit$QMp
  )
  if (method == "EE") return(answer)
  hk <- rma(y, v, mods = mods, data = studies, method = method, test = "adhoc", control = tight)
  limits <- confint(fit, control = tight)$random
  c(answer, list(
    hk_low = I(hk$ci.lb), hk_high = I(hk$ci.ub), hk_p = I(hk$pval), f_p = hk$QMp,
    tau2_limits = unname(limits[1, 2:3]), i2_limits = unname(limits[3, 2:3]) / 100
  ))
}
methods <- c(fixed = "EE", dl = "DL", pm = "PM", ml = "ML", reml = "REML")
omitted <- leave1out(rma(y, v, data = studies, control = tight))

# Three outcomes, some unreported.
k <- 12
within <- lapply(1:k, function(s) round(crossprod(matrix(rnorm(18), 6)) / 80, 4))
between <- 0.1 + diag(c(0.1, 0.2, 0.15))
y <- t(sapply(within, function(S) round(c(0.2, -0.3, 0.5) + rnorm(3) %*% chol(S + between), 3)))
y[1:3, 1] <- NA; y[3:4, 3] <- NA
long <- data.frame(y = c(t(y)), outcome = factor(rep(1:3, k)), study = rep(1:k, each = 3))
seen <- !is.na(long$y)
joint <- function(method, struct) {
  fit <- rma.mv(
    y, bldiag(within)[seen, seen], mods = ~ outcome - 1, random = ~ outcome | study,
    struct = struct, data = long[seen, ], method = method, control = list(REMLf = FALSE)
  )
  list(
    estimate = unname(coef(fit)), se = fit$se, between = unname(fit$G), q = fit$QE,
    loglik = as.numeric(logLik(fit))
  )
}

# The BCG trials (Colditz et al. 1994), as log risk ratios; only the answers are kept.
bcg <- escalc("RR", tpos, tneg, cpos, cneg, data = metadat::dat.bcg)
answers <- list(
  source = paste("metafor", packageVersion("metafor")), studies = studies,
  pooled = lapply(methods, describe), regression = lapply(methods, describe, ~ dose + design),
  omitted = list(estimate = omitted$estimate, se = omitted$se, tau2 = omitted$tau2),
  multivariate = list(
    y = y, within = within,
    unstructured = list(ml = joint("ML", "UN"), reml = joint("REML", "UN")),
    diagonal = list(ml = joint("ML", "DIAG"), reml = joint("REML", "DIAG"))
  )
)
studies <- transform(bcg, y = yi, v = vi)
answers$bcg <- list(pooled = lapply(methods, describe), regression = lapply(methods, describe, ~ablat))
jsonlite::write_json(answers, "meta.json", auto_unbox = TRUE, digits = I(10), na = "null")
