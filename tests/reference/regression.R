# Makes regression.csv, and R's answers on it in regression.json: Rscript regression.R
suppressMessages({library(survival); library(splines); library(sandwich); library(mice)})
set.seed(20270102)
n <- 120
d <- data.frame(
  id = rep(1:40, each = 3), x = round(rnorm(n), 2), dose = round(exp(rnorm(n, 3, 0.5)), 1),
  arm = sample(c("a", "b", "c"), n, TRUE), site = sample(1:3, n, TRUE),
  years = round(runif(n, 0.5, 3), 2), w = sample(c(0, 0.5, 1, 2.5), n, TRUE, c(1, 3, 3, 3))
)
eta <- 0.5 * d$x + 0.4 * (d$arm == "b")
d$y <- round(eta + rnorm(n), 2)
d$ill <- rbinom(n, 1, plogis(eta))
d$visits <- rpois(n, d$years * exp(eta))
d$time <- ceiling(8 * rexp(n, exp(eta)))
d$died <- rbinom(n, 1, 0.7)
d$entry <- floor(d$time * runif(n, 0, 0.8))
write.csv(d, "regression.csv", row.names = FALSE)

one <- function(formula, family, ties = "efron", weights = NULL, cluster = NULL, ours = formula) {
  used <- if (is.null(weights)) d else d[d$w > 0, ]
  used$W <- if (is.null(weights)) 1 else used$w
  used$G <- if (is.null(cluster)) seq_len(nrow(used)) else used$id
  robust <- !is.null(weights) || !is.null(cluster)
  f <- as.formula(formula)
  if (family == "cox") {
    fit <- coxph(f, used, ties = ties, weights = W, cluster = G, eps = 1e-11)
    v <- if (robust) fit$var else fit$naive.var
  } else {
    fit <- suppressWarnings(glm(f, family, used, weights = W, epsilon = 1e-13))
    if (family == "gaussian") fit <- lm(f, used, weights = W)
    v <- if (robust) vcovCL(fit, used$G, type = "HC0", cadjust = FALSE) else vcov(fit)
  }
  options <- list(family = family, ties = ties, weights = weights, cluster = cluster)
  list(formula = ours, options = Filter(length, options), coef = I(unname(coef(fit))),
       se = I(unname(sqrt(diag(v)))))
}
fits <- list(
  one("y ~ x * arm + log(dose) + I(x^2)", "gaussian"),
  one("y ~ arm - 1 + x:arm", "gaussian"),
  one("y ~ (x + arm + dose)^2 - x:dose", "gaussian"),
  one("y ~ arm / x + offset(years)", "gaussian"),
  one("y ~ ns(dose, df = 4) + x", "gaussian"),
  one("y ~ ns(x, knots = c(-0.5, 0.7)):arm + arm", "gaussian"),
  one("y ~ cut(dose, c(0, 15, 25, Inf)) + relevel(factor(site), 2)", "gaussian",
      ours = "y ~ cut(dose, [15, 25]) + C(site, ref=2)"),
  one("visits ~ x + arm + offset(log(years))", "poisson"),
  one("ill ~ x + arm + sqrt(dose) + offset(years / 4)", "binomial")
)
for (weights in list(NULL, "w")) for (cluster in list(NULL, "id")) {
  for (case in list(c("y", "gaussian"), c("ill", "binomial"), c("visits", "poisson")))
    fits <- c(fits, list(one(paste(case[1], "~ x + arm"), case[2], "efron", weights, cluster)))
  for (ties in c("efron", "breslow")) for (formula in c(
    "Surv(time, died) ~ x + arm",
    "Surv(time, died == 1) ~ x * log10(dose) + strata(site) + offset(log(years))",
    "Surv(entry, time, died) ~ x + arm",
    "Surv(entry, time, died) ~ x + strata(site, arm)"
  )) fits <- c(fits, list(one(formula, "cox", ties, weights, cluster)))
}

gaps <- d[c("y", "ill", "time", "died", "x", "arm")]
gaps$arm <- factor(gaps$arm)
gaps$x[1:40] <- NA
imputed <- mice(gaps, m = 6, printFlag = FALSE)
pooled <- function(formula, fitter, null) {
  each <- function(f) as.mira(lapply(complete(imputed, "all"), function(x) fitter(as.formula(f), x)))
  table <- pool(each(formula))
  test <- D1(each(formula), each(null))$result
  limits <- summary(table, conf.int = TRUE)
  list(formula = formula, estimate = limits$estimate, se = limits$std.error, df = limits$df,
       fmi = table$pooled$fmi, p_value = limits$p.value, ci_low = limits$`2.5 %`,
       d1 = list(statistic = test[1], df2 = test[3], p_value = test[4]))
}
pools <- list(
  pooled("y ~ x + arm", function(f, x) lm(f, x), "y ~ 1"),
  pooled("ill ~ x + arm", function(f, x) glm(f, binomial, x, epsilon = 1e-13), "ill ~ 1")
)
jsonlite::write_json(
  list(fits = fits, imputed_x = t(imputed$imp$x), pools = pools), "regression.json",
  auto_unbox = TRUE, digits = I(12)
)
