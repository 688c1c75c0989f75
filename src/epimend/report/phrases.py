"""How each short sentence that a result keeps about its run reads in a paper.

A sentence with no entry here stands as it is, so the Methods cannot claim what did not run.
"""

import re

_PHRASES = {
    # The analysis model
    r"Tied times by (.+)\.": r"Tied event times were handled by \1.",
    r"The cumulative hazard is .*": "Coefficients are log hazard ratios, the cumulative hazard "
    "being time to the power of a shape parameter times the exponential of the linear predictor.",
    r"Firth's penalised likelihood\.": "The likelihood was penalised by Firth's method "
    "(Firth 1993).",
    r"Sandwich standard errors, weighted by (.+?)((?:, clustered by .+)?)\.": r"Rows were weighted "
    r"by \1, and standard errors were of the sandwich form\2.",
    r"Sandwich standard errors(.*)\.": r"Standard errors were of the sandwich form\1.",
    r"Random effects for (.+), by (.+); t intervals .*": r"It had random effects for \1 and was "
    r"fitted by \2, with t intervals that allow for the number of groups.",
    r"A weak normal prior on the fixed effects .*": "The fixed effects had a weak normal prior.",
    r"(.+): (\d+) B-splines with (\S+) effective df .*": r"The term \1 was a penalised spline "
    r"(Eilers and Marx 1996) of \2 cubic B-splines, with \3 effective degrees of freedom.",
    # Errors and imputation
    r"Error in (.+): calibrated against (.+)\.": r"The true value of \1 was taken from \2, and "
    "was imputed elsewhere with the recorded value as a predictor.",
    r"Error in (.+): (SDs? .+) \(reliability (\S+)\)\.": r"The error in \1 was taken to be "
    r"additive, normal and independent of all true values, with \2 (reliability \3).",
    r"Misclassification of (.+): learnt from (.+)\.": r"The misclassification of \1 was estimated "
    r"from \2.",
    r"Misclassification of (.+): sensitivity (.+), specificity (.+)\.": r"The recording of \1 was "
    r"taken to have sensitivity \2 and specificity \3, whatever the other variables.",
    r"(.+): (.+) imputed beyond the detection limit\.": r"For \1, we imputed \2 as lying beyond "
    "the detection limit.",
    r"(.+): priors on (.+)\.": r"For \1, normal priors were placed on \2.",
    r"(.+) is skewed, so it was imputed as (.+)\.": r"Being skewed, \1 was imputed as \2.",
    r"Auxiliary variables: (.+)\.": r"Imputation also used \1.",
    r"(Imputed gaps in .+ were shifted by .+)\.": r"\1 (on the log odds scale, if categorical), so "
    "that they were missing not at random.",
    r"(Each study was imputed on its own)\.": r"\1 (Burgess et al. 2013).",
    r"(Imputation borrowed .+) \(MLMI\)(.*)\.": r"\1 (adapted from Jolani et al. 2015)\2.",
    r"(Imputation borrowed .+ own models)(.*)\.": r"\1 (Resche-Rigon and White 2018)\2.",
    r"Pooled over (\d+) imputations by Rubin's rules\.": r"The \1 sets of estimates were pooled by "
    "Rubin's rules (Rubin 1987).",
    # Several studies
    r"Fitted in each of (.+)\.": r"The model was fitted separately in each study, and \1 "
    "contributed estimates.",
    r"Fixed effect, .*": "Study estimates were pooled by inverse-variance fixed-effect "
    "meta-analysis, with normal confidence intervals.",
    r"Random effects by (.+), with (.+) intervals\.": "Study estimates were pooled by "
    r"random-effects meta-analysis, with the between-study variance estimated by \1 and with \2 "
    "confidence intervals.",
    r"Multivariate random effects by the matrix method of moments \((.+)\), with (.+)\.": "The "
    r"outcomes were pooled by multivariate random-effects meta-analysis (\1), using the matrix "
    r"method of moments (Jackson et al. 2013), with \2.",
    r"Multivariate random effects by (.+) \((.+)\), with (.+)\.": "The outcomes were pooled by "
    r"multivariate random-effects meta-analysis (\2), using \1, with \3.",
    r"Within-study correlations assumed (.+)": r"Within-study correlations were assumed \1",
    r"Heterogeneity over all outcomes: .*": "Heterogeneity was tested by Cochran's Q.",
    r"(Heterogeneity|Residual heterogeneity): .*": r"\1 was tested by Cochran's Q and described "
    "by I², with Q-profile confidence limits (Viechtbauer 2007).",
    r"Moderators together: .*": "The moderators were tested jointly by a Wald test.",
    r"Rubin's rules in each study, .*": "Imputations were pooled by Rubin's rules (Rubin 1987) "
    "within each study, before the meta-analysis (Burgess et al. 2013).",
    r"Meta-analysis of each imputation, .*": "Each completed data set was meta-analysed, and the "
    "results were then pooled by Rubin's rules (Rubin 1987; Burgess et al. 2013).",
    r"(Fully adjusted fits in .+ jointly by .+), with t intervals\.": r"\1 (Fibrinogen Studies "
    "Collaboration 2009), with t intervals.",
    r"Within-study correlations by stacked sandwich\.": "Their within-study correlations came from "
    "a sandwich estimator applied to all of a study's fits together.",
    r"Within-study correlations by (.+)\.": r"Their within-study correlations came from \1.",
    r"Gaps in (.+) in (\S+ stud\w+):": r"Sporadic gaps in \1 in \2 were imputed first, and the "
    "results were pooled by Rubin's rules (Rubin 1987).",
    # A misclassified outcome
    r"Misclassification: (.+ ~ .+)\.": "The recorded outcome was tied to the true one within one "
    r"Bayesian model (Mutsvari et al. 2013): \1, where ~ denotes a logistic regression.",
    r"Misclassification: (.+)\.": "The recorded outcome was tied to the true one within one "
    r"Bayesian model (Mutsvari et al. 2013), with \1.",
    r"Internal validation: (.+), (\S+) truly positive\.": r"The true outcome was known in \1 of "
    r"these data (\2 truly positive).",
    r"External validation: (.+), (\S+) truly positive\.": r"External validation data of \1 (\2 "
    "truly positive) were assumed to share the main study's sensitivity and specificity, given "
    "any covariates in their models.",
    r"Prior scales, .+?: (.+)\.": "Estimated coefficients had zero-centred normal priors and any "
    r"random-intercept SDs half-normal ones, with continuous covariates standardised (scales: \1).",
    r"No-U-Turn sampler, (seed \d+): (.+ imputations); (.+)\.": r"The No-U-Turn sampler (\1) ran "
    r"\2, whose posteriors were mixed. Its diagnostics (Vehtari et al. 2021) were: \3.",
    r"No-U-Turn sampler, (seed \d+): (.+); (.+)\.": r"The No-U-Turn sampler (\1) ran \2. Its "
    r"diagnostics (Vehtari et al. 2021) were: \3.",
    # What follows from a fit
    r"Against (.+); pointwise intervals\.": r"The curve is relative to \1, with pointwise "
    "confidence intervals.",
    r"Intervals pooled and formed on (.+)\.": r"Predictions were pooled by Rubin's rules (Rubin "
    r"1987), and their confidence intervals formed, on \1.",
    r"Intervals formed on (.+)\.": r"Confidence intervals were formed on \1.",
    r"Pooled over (\d+) imputations by Rubin's rules; counts .*": r"Survival was pooled over the "
    r"\1 imputations by Rubin's rules (Rubin 1987), and the numbers at risk were averaged.",
    r"Score tests of (.+)\.": r"Proportional hazards were assessed by score tests of \1 (Grambsch "
    "and Therneau 1994).",
    r"Pooled over (\d+) imputations by the D1 test\.": r"These tests were pooled over the \1 "
    "imputations by the D1 method (Li et al. 1991).",
    r"Terms tested jointly by the D1 test\.": "Terms were tested jointly by the D1 method (Li et "
    "al. 1991).",
    r"Terms tested jointly by (.+)\.": r"Terms were tested jointly by \1.",
    r"At each point, (\d+) imputations .* \((seed \d+)\)\.": r"At each point, \1 imputations were "
    r"drawn from the same random numbers (\2).",
    r"The other options are those of the analysis\.": "",
    r"No conclusion changes with .*": "",
    # Exclusions
    r"Complete cases only, leaving out (.+)\.": r"Only complete cases were analysed, leaving out "
    r"\1.",
    r"Left out for zero weight: (.+)\.": r"We left out \1 with zero weight.",
    r"No weight for (.+)\.": r"No weight was given for \1.",
}
_COUNTS = re.compile(r"(?:(?<=sensitivity)|(?<=specificity)) [(\[](\d+), (\d+)[)\]]")
_COMPILED = {re.compile(pattern, re.DOTALL): prose for pattern, prose in _PHRASES.items()}


def sentences(line: str) -> list[str]:
    return re.split(r"(?<=\.) (?=[A-Z])|(?:(?<=study:)|(?<=studies:)) (?=\d+ imputations)", line)


def in_prose(sentence: str) -> str:
    for pattern, prose in _COMPILED.items():
        if found := pattern.fullmatch(sentence):
            return _COUNTS.sub(r" estimated as \1/\2", found.expand(prose))
    return sentence
