# Writes mixed.json: made-up data, and lme4's and glmmTMB's answers.
# Run in this folder: Rscript mixed.R
suppressMessages({library(lme4); library(glmmTMB)})
set.seed(1)
sizes <- c(3, 15, 22, 30, 36, 45, 50, 64, 85, 130)
g <- sample(rep(seq_along(sizes), sizes)); n <- length(g)
d <- data.frame(
  g = g, x = round(rnorm(n), 2), treated = rbinom(n, 1, 0.5), time = round(runif(n, 0.5, 2), 1)
)
b <- matrix(rnorm(30, sd = 0.6), 10)
eta <- with(d, -0.4 + b[g, 1] + (0.5 + b[g, 2]) * x + (0.3 + b[g, 3]) * treated)
d$gaussian <- round(eta + rnorm(n), 2)
d$binomial <- rbinom(n, 1, plogis(eta))
d$poisson <- rpois(n, exp(eta / 2) * d$time)

structures <- c(
  intercept = "(1 | g)", slope = "(1 + x | g)", three = "(1 + x + treated | g)",
  independent = "(1 | g) + (0 + x | g)", blocks = "(1 + x | g) + (0 + treated | g)"
)
describe <- function(fit, fixed, cov, parts, modes) list(
  coef = unname(fixed), se = unname(sqrt(diag(as.matrix(cov)))),
  between = unname(as.matrix(Matrix::bdiag(lapply(parts, function(m) m[, , drop = FALSE])))),
  residual_variance = sigma(fit)^2, loglik = as.numeric(logLik(fit)),
  modes = unname(as.matrix(modes$g))
)
from_lme4 <- function(fit) describe(fit, fixef(fit), vcov(fit), VarCorr(fit), ranef(fit))
from_tmb <- function(fit) {
  describe(fit, fixef(fit)$cond, vcov(fit)$cond, VarCorr(fit)$cond, ranef(fit)$cond)
}

# Satterthwaite's degrees of freedom by brute force: dense matrices and numerical derivatives.
satterthwaite <- function(fit) {
  X <- getME(fit, "X"); Zt <- getME(fit, "Zt"); y <- getME(fit, "y")
  parts <- function(par) {
    Lt <- getME(fit, "Lambdat"); Lt@x <- par[-1][getME(fit, "Lind")]
    U <- chol(par[1]^2 * (diag(n) + as.matrix(Matrix::crossprod(Lt %*% Zt))))
    qr <- qr(backsolve(U, X, transpose = TRUE))
    squares <- sum(qr.resid(qr, backsolve(U, y, transpose = TRUE))^2)
    list(
      variances = diag(chol2inv(qr.R(qr))),
      minus_loglik = sum(log(diag(U))) + sum(log(abs(diag(qr.R(qr))))) + squares / 2
    )
  }
  par <- c(sigma(fit), getME(fit, "theta"))
  cov <- solve(numDeriv::hessian(function(p) parts(p)$minus_loglik, par))
  slopes <- numDeriv::jacobian(function(p) parts(p)$variances, par)
  2 * parts(par)$variances^2 / rowSums(slopes %*% cov * slopes)
}

fits <- list()
keep <- function(peer, family, structure, reml, answer) {
  about <- list(peer = peer, family = family, structure = structure, reml = reml)
  fits[[length(fits) + 1]] <<- c(about, answer)
}
for (name in names(structures)) {
  formula <- function(left) as.formula(paste(left, "+ x + treated +", structures[name]))
  for (reml in c(TRUE, FALSE)) {
    fit <- lmer(formula("gaussian ~ 1"), d, REML = reml, control = lmerControl("bobyqa"))
    df <- if (reml && name %in% c("intercept", "slope")) list(df = satterthwaite(fit))
    keep("lme4", "gaussian", name, reml, c(from_lme4(fit), df))
  }
  for (family in c("binomial", "poisson")) {
    f <- formula(c(binomial = "binomial ~ 1", poisson = "poisson ~ offset(log(time))")[family])
    # At its default tolerance glmer's modes are too rough for its Hessian.
    control <- glmerControl("bobyqa", tolPwrss = 1e-12)
    keep("lme4", family, name, FALSE, from_lme4(glmer(f, d, family, control = control)))
    fit <- glmmTMB(f, d, family)
    if (fit$sdr$pdHess) keep("glmmTMB", family, name, FALSE, from_tmb(fit))
  }
}
versions <- paste("lme4", packageVersion("lme4"), "and glmmTMB", packageVersion("glmmTMB"))
jsonlite::write_json(
  list(source = versions, data = as.list(d), fits = fits), "mixed.json",
  auto_unbox = TRUE, digits = I(8)
)
