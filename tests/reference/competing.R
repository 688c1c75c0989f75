# Writes competing.csv and competing.json. Run it in this folder: Rscript competing.R
suppressMessages({library(survival); library(cmprsk); library(riskRegression); library(prodlim)})
set.seed(1)
n <- 300
d <- data.frame(x = round(rnorm(n), 3), g = rbinom(n, 1, 0.5), w = round(runif(n, 0.5, 3), 2),
                id = rep(1:100, each = 3))
latent <- cbind(runif(n, 1, 14), rexp(n, 0.10 * exp(0.5 * d$x - 0.4 * d$g)),
                rweibull(n, 1.4, 11 * exp(-0.4 * d$x)), rexp(n, 0.04 * exp(0.5 * d$g)))
d$time <- round(apply(latent, 1, min), 6)
d$status <- apply(latent, 1, which.min) - 1
d$tied <- ceiling(4 * d$time) / 4
d$entry <- round(d$time * runif(n, 0, 0.6) * rbinom(n, 1, 0.4), 6)
write.csv(d, "competing.csv", row.names = FALSE)
d$state <- factor(d$status)
times <- c(1, 3, 7)
new <- data.frame(x = c(-1, 0.5), g = c(0, 1))

curves <- function(outcome, options = NULL, ...) {
  fit <- survfit(as.formula(sprintf("Surv(%s, state) ~ g", outcome)), d, ...)
  at <- summary(fit, times)
  list(formula = sprintf("Surv(%s, status == 1) ~ g", outcome), options = options,
       estimate = at$pstate[, 2], se = at$std.err[, 2])
}
d$row <- 1:n
# survfit's own influences, summed within clusters.
clustered <- function() {
  each <- lapply(0:1, function(level) {
    own <- d[d$g == level, ]
    fit <- survfit(Surv(tied, state) ~ 1, own, influence = TRUE)
    at <- findInterval(times, fit$time)
    list(fit$pstate[at, 2], sqrt(colSums(rowsum(fit$influence.pstate[, at + 1, 2], own$id)^2)))
  })
  list(formula = "Surv(tied, status == 1) ~ g", options = list(cluster = "id"),
       estimate = unlist(lapply(each, `[[`, 1)), se = unlist(lapply(each, `[[`, 2)))
}

fine_gray <- function(time) {
  fit <- crr(d[[time]], d$status, d[c("x", "g")], gtol = 1e-10)
  risks <- predict(fit, as.matrix(new))
  list(formula = sprintf("Surv(%s, status == 1) ~ x + g", time), estimate = unname(fit$coef),
       se = sqrt(diag(fit$var)), risk = c(risks[findInterval(times, risks[, 1]), -1]))
}

cause_specific <- function(terms) {
  fit <- CSC(as.formula(paste("Hist(time, status) ~", terms)), d)
  risks <- predict(fit, new, times, cause = 1, se = TRUE)
  list(formula = paste("Surv(time, status == 1) ~", terms), estimate = c(t(risks$absRisk)),
       se = c(t(risks$absRisk.se)))
}

multistate <- function(outcome) {
  fit <- coxph(as.formula(sprintf("Surv(%s, state) ~ x + g", outcome)), d, id = row,
               ties = "breslow")
  list(formula = sprintf("Surv(%s, status == 1) ~ x + g", outcome),
       estimate = c(summary(survfit(fit, new), times)$pstate[, , 2]))
}

jsonlite::write_json(list(
  times = times, new = new,
  curves = list(curves("time"), curves("tied"), curves("entry, time", id = d$row),
                curves("tied", list(weights = "w"), weights = d$w), clustered()),
  fine_gray = list(fine_gray("time"), fine_gray("tied")),
  cause_specific = list(cause_specific("x + g"), cause_specific("x + strata(g)")),
  multistate = list(multistate("time"), multistate("tied"), multistate("entry, time"))
), "competing.json", auto_unbox = TRUE, digits = 10, null = "list")
