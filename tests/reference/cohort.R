# R's answers on regression.csv, and on a small table of visits made here: Rscript cohort.R
suppressMessages(library(survival))
d <- read.csv("regression.csv")
d$seq <- seq_len(nrow(d))
times <- c(1, 3, 4.5, 8)
new <- data.frame(x = c(-1, 0.5), arm = c("a", "c"), dose = c(15, 30), site = c(1, 3), years = 2)

# Every fit takes the same options. Zero weights are dropped, as R refuses them.
rows <- function(weights, cluster) {
  used <- if (weights) d[d$w > 0, ] else d
  used$W <- if (weights) used$w / mean(used$w) else 1
  used$G <- if (cluster) used$id else used$seq
  used
}
stated <- function(formula, weights, cluster, ...) {
  options <- list(weights = if (weights) "w", cluster = if (cluster) "id", ...)
  list(formula = formula, options = Filter(length, options))
}

curves <- function(formula, weights = FALSE, cluster = FALSE) {
  used <- rows(weights, cluster)
  fit <- survfit(as.formula(formula), used, weights = W, cluster = G, id = seq,
                 robust = TRUE, conf.type = "log-log")
  if (!weights && !cluster) fit <- survfit(as.formula(formula), used, conf.type = "log-log")
  s <- summary(fit, times = times)
  c(stated(formula, weights, cluster),
    list(estimate = s$surv, se = s$std.err, ci_low = s$lower, ci_high = s$upper, at_risk = s$n.risk))
}

# survreg models log time; divide by its scale for log hazard ratios, by the delta method.
weibull <- function(formula, weights = FALSE, cluster = FALSE) {
  used <- rows(weights, cluster)
  fit <- survreg(as.formula(formula), used, weights = W, model = TRUE,
                 control = survreg.control(rel.tolerance = 1e-12))
  # In survival 3.5-3, robust = TRUE gives the sum over unweighted dfbetas. The weighted ones are
  # those that agree with differentiating the fit by each weight.
  influence <- rowsum(residuals(fit, "dfbeta", weighted = TRUE), used$G)
  v <- if (weights || cluster) crossprod(influence) else fit$var
  b <- coef(fit)
  jacobian <- cbind(-diag(length(b)), b) / fit$scale
  c(stated(formula, weights, cluster, family = "weibull"),
    list(estimate = unname(-b / fit$scale), se = unname(sqrt(diag(jacobian %*% v %*% t(jacobian)))),
         shape = 1 / fit$scale, log_shape_se = sqrt(v[length(v)]),
         risk = psurvreg(4.5, predict(fit, new, type = "lp"), fit$scale)))
}

cox <- function(formula, ties = "efron") {
  fit <- coxph(as.formula(formula), d, ties = ties, eps = 1e-11, model = TRUE)
  tests <- lapply(c(km = "km", rank = "rank", identity = "identity", log = "log"),
                  function(scale) as.list(as.data.frame(cox.zph(fit, scale)$table)))
  each <- lapply(1:2, function(k) summary(survfit(fit, new[k, ], conf.type = "log-log"), times))
  taken <- function(name) unlist(lapply(each, `[[`, name))
  c(stated(formula, FALSE, FALSE, ties = ties),
    list(tests = tests, estimate = 1 - taken("surv"), se = taken("std.err"),
         ci_low = 1 - taken("upper"), ci_high = 1 - taken("lower")))
}

spline <- function(term) {
  formula <- paste("Surv(time, died) ~ arm +", term)
  fit <- coxph(as.formula(formula), d, eps = 1e-11)
  at <- data.frame(arm = "a", x = c(-4, -1.5, -0.5, 0.7, 1.5, 0))
  X <- model.matrix(fit, at)
  contrast <- sweep(X[-6, ], 2, X[6, ])
  list(formula = formula, at = at$x[-6], df = fit$df[2], estimate = drop(contrast %*% coef(fit)),
       se = sqrt(diag(contrast %*% fit$var %*% t(contrast))))
}

set.seed(20270103)
people <- data.frame(id = 1:25, entry = sample(0:3, 25, TRUE), exit = sample(5:30, 25, TRUE),
                     died = rbinom(25, 1, 0.5))
visits <- unique(data.frame(id = sample(1:23, 110, TRUE), day = sample(-2:32, 110, TRUE)))
gappy <- function() ifelse(runif(nrow(visits)) < 0.3, NA, round(rnorm(nrow(visits)), 2))
visits$a <- gappy()
visits$b <- gappy()
# A lapse is a visit with a code for "missing", unless the next measurement comes in time.
merged <- function(gap) {
  result <- tmerge(people["id"], people, id, died = event(exit, died), tstart = entry, tstop = exit)
  for (name in c("a", "b")) {
    seen <- data.frame(id = visits$id, day = visits$day, value = visits[[name]])
    seen <- na.omit(seen[order(seen$id, seen$day), ])
    following <- ave(seen$day, seen$id, FUN = function(day) c(day[-1], Inf))
    lapses <- transform(seen, day = day + gap, value = -999)[seen$day + gap < following, ]
    result <- tmerge(result, rbind(seen, lapses), id, marker = tdc(day, value))
    result[[name]] <- ifelse(result$marker == -999, NA, result$marker)
    result$marker <- NULL
  }
  list(gap = gap, rows = with(result, list(id = id, start = tstart, stop = tstop, died = died, a = a, b = b)))
}

jsonlite::write_json(list(
  times = times, new = as.list(new),
  curves = list(
    curves("Surv(time, died) ~ 1"), curves("Surv(time, died) ~ arm"),
    curves("Surv(entry, time, died) ~ arm"), curves("Surv(time, died) ~ arm", weights = TRUE),
    curves("Surv(time, died) ~ 1", cluster = TRUE),
    curves("Surv(entry, time, died) ~ arm", weights = TRUE, cluster = TRUE)
  ),
  weibull = list(
    weibull("Surv(time, died) ~ x + arm + log(dose)"),
    weibull("Surv(time, died) ~ x + arm", weights = TRUE),
    weibull("Surv(time, died) ~ x + arm", weights = TRUE, cluster = TRUE)
  ),
  cox = list(
    cox("Surv(time, died) ~ x + arm + log(dose)"),
    cox("Surv(time, died) ~ x * arm", ties = "breslow"),
    cox("Surv(entry, time, died) ~ x + arm + strata(site)"),
    cox("Surv(time, died) ~ x + arm + offset(log(years))")
  ),
  splines = list(
    spline("pspline(x, theta = 0.6, nterm = 8)"), spline("pspline(x, df = 4)"),
    spline("pspline(x, df = 2.5, nterm = 12, Boundary.knots = c(-2, 2))")
  ),
  people = as.list(people), visits = as.list(visits), merged = list(merged(100), merged(4))
), "cohort.json", auto_unbox = TRUE, digits = 10, na = "null")
