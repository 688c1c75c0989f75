# Rscript tests/reference/surveys.R, from the repository's root. Needs survey, sandwich and
# clubSandwich. It adds a design to the data of regression.R.
suppressMessages({library(survey); library(clubSandwich)})
d <- read.csv("tests/reference/regression.csv", stringsAsFactors = TRUE)
row <- seq_len(nrow(d)) - 1
d$stratum <- row %% 8
d$unit <- (row %/% 8) %% (2 + d$stratum %% 2) + 1
d$lonely <- ifelse(d$stratum == 0, 1, d$unit)
d$few <- row %% 11
d$weight <- 0.5 + row %% 7
options(survey.lonely.psu = "adjust")
models <- list(gaussian = y ~ x + arm, binomial = ill ~ x + arm, poisson = visits ~ x + arm)
quasi <- list(gaussian = gaussian(), binomial = quasibinomial(), poisson = quasipoisson())
cases <- list()
add <- function(name, family, fit, cov, df, ...) cases[[length(cases) + 1]] <<- list(
  name = name, formula = deparse(models[[family]]), options = list(family = family, ...),
  coef = unname(coef(fit)), se = unname(sqrt(diag(cov))), df = df)
for (family in names(models)) {
  f <- models[[family]]
  for (unit in c("unit", "lonely")) {
    design <- svydesign(reformulate(unit), strata = ~stratum, weights = ~weight, data = d, nest = TRUE)
    fit <- svyglm(f, design, family = quasi[[family]], epsilon = 1e-13)
    add("svyglm", family, fit, vcov(fit), degf(design), weights = "weight", cluster = unit,
        survey_strata = "stratum")
  }
  design <- svydesign(~unit, strata = ~stratum, weights = ~weight, data = d, nest = TRUE)
  part <- subset(design, !(stratum < 3 & unit == 1))
  fit <- svyglm(f, part, family = quasi[[family]], epsilon = 1e-13)
  add("domain", family, fit, vcov(fit), degf(part), weights = "weight", cluster = "unit",
      survey_strata = "stratum")
  fit <- glm(f, quasi[[family]], d, weights = weight, epsilon = 1e-13)
  add("HC2", family, fit, sandwich::vcovHC(fit, "HC2"), NULL, weights = "weight")
}
fit <- lm(models$gaussian, d)
for (cluster in c("few", "id")) {
  cov <- vcovCR(fit, d[[cluster]], "CR2")
  add("CR2", "gaussian", fit, as.matrix(cov), coef_test(fit, cov)$df_Satt, cluster = cluster)
}
jsonlite::write_json(cases, "tests/reference/surveys.json", auto_unbox = TRUE, digits = 10, null = "null")
