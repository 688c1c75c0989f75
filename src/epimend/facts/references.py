"""The papers that Methods paragraphs cite, by the name under which they are cited."""

REFERENCES = {
    "Aalen and Johansen 1978": "Aalen OO, Johansen S (1978). An empirical transition matrix for "
    "non-homogeneous Markov chains based on censored observations. Scandinavian Journal of "
    "Statistics.",
    "Barnard and Rubin 1999": "Barnard J, Rubin DB (1999). Small-sample degrees of freedom with "
    "multiple imputation. Biometrika 86:948–955.",
    "Bartlett and Taylor 2016": "Bartlett JW, Taylor JMG (2016). Missing covariates in competing "
    "risks analysis. Biostatistics.",
    "Bartlett et al. 2015": "Bartlett JW, Seaman SR, White IR, Carpenter JR (2015). Multiple "
    "imputation of covariates by fully conditional specification: accommodating the substantive "
    "model. Statistical Methods in Medical Research 24:462–487.",
    "Benichou and Gail 1990": "Benichou J, Gail MH (1990). Estimates of absolute cause-specific "
    "risk in cohort studies. Biometrics.",
    "Blackwell et al. 2017": "Blackwell M, Honaker J, King G (2017). A unified approach to "
    "measurement error and missing data: overview and applications. Sociological Methods & "
    "Research 46:303–341.",
    "Burgess et al. 2013": "Burgess S, White IR, Resche-Rigon M, Wood AM (2013). Combining "
    "multiple imputation and meta-analysis with individual participant data. Statistics in "
    "Medicine 32:4499–4514.",
    "Carroll et al. 2006": "Carroll RJ, Ruppert D, Stefanski LA, Crainiceanu CM (2006). "
    "Measurement Error in Nonlinear Models: A Modern Perspective, 2nd edition. Chapman & Hall/CRC.",
    "Efron 1977": "Efron B (1977). The efficiency of Cox's likelihood function for censored data. "
    "Journal of the American Statistical Association 72:557–565.",
    "Eilers and Marx 1996": "Eilers PHC, Marx BD (1996). Flexible smoothing with B-splines and "
    "penalties. Statistical Science 11:89–121.",
    "Enders et al. 2020": "Enders CK, Du H, Keller BT (2020). A model-based imputation procedure "
    "for multilevel regression models with random coefficients, interaction effects, and "
    "nonlinear terms. Psychological Methods 25:88–112.",
    "Fibrinogen Studies Collaboration 2009": "Fibrinogen Studies Collaboration (2009). "
    "Systematically missing confounders in individual participant data meta-analysis of "
    "observational cohort studies. Statistics in Medicine 28:1218–1237.",
    "Fine and Gray 1999": "Fine JP, Gray RJ (1999). A proportional hazards model for the "
    "subdistribution of a competing risk. Journal of the American Statistical Association.",
    "Firth 1993": "Firth D (1993). Bias reduction of maximum likelihood estimates. Biometrika "
    "80:27–38.",
    "Gelman and Rubin 1992": "Gelman A, Rubin DB (1992). Inference from iterative simulation "
    "using multiple sequences. Statistical Science 7:457–472.",
    "Grambsch and Therneau 1994": "Grambsch PM, Therneau TM (1994). Proportional hazards tests "
    "and diagnostics based on weighted residuals. Biometrika 81:515–526.",
    "Higgins et al. 2009": "Higgins JPT, Thompson SG, Spiegelhalter DJ (2009). A re-evaluation "
    "of random-effects meta-analysis. Journal of the Royal Statistical Society A 172:137–159.",
    "Honaker and King 2010": "Honaker J, King G (2010). What to do about missing values in "
    "time-series cross-section data. American Journal of Political Science 54:561–581.",
    "Jackson et al. 2013": "Jackson D, White IR, Riley RD (2013). A matrix-based method of "
    "moments for fitting the multivariate random effects model for meta-analysis and "
    "meta-regression. Biometrical Journal 55:231–245.",
    "Jolani et al. 2015": "Jolani S, Debray TPA, Koffijberg H, van Buuren S, Moons KGM (2015). "
    "Imputation of systematically missing predictors in an individual participant data "
    "meta-analysis: a generalized approach using MICE. Statistics in Medicine 34:1841–1863.",
    "Kaplan and Meier 1958": "Kaplan EL, Meier P (1958). Nonparametric estimation from "
    "incomplete observations. Journal of the American Statistical Association 53:457–481.",
    "Keogh and Bartlett 2019": "Keogh RH, Bartlett JW (2019). Measurement error as a missing "
    "data problem. arXiv:1910.06443.",
    "Knapp and Hartung 2003": "Knapp G, Hartung J (2003). Improved tests for a random effects "
    "meta-regression with a single covariate. Statistics in Medicine 22:2693–2710.",
    "Li et al. 1991": "Li KH, Raghunathan TE, Rubin DB (1991). Large-sample significance levels "
    "from multiply imputed data using moment-based statistics and an F reference distribution. "
    "Journal of the American Statistical Association 86:1065–1073.",
    "Little 1988": "Little RJA (1988). Missing-data adjustments in large surveys. Journal of "
    "Business & Economic Statistics 6:287–296.",
    "Morris et al. 2019": "Morris TP, White IR, Crowther MJ (2019). Using simulation studies to "
    "evaluate statistical methods. Statistics in Medicine 38:2074–2102.",
    "Mutsvari et al. 2013": "Mutsvari T, Declerck D, Lesaffre E (2013). Correction for "
    "misclassification of caries experience in the absence of internal validation data. Clinical "
    "Oral Investigations 17:1799–1805.",
    "Resche-Rigon and White 2018": "Resche-Rigon M, White IR (2018). Multiple imputation by "
    "chained equations for systematically and sporadically missing multilevel data. Statistical "
    "Methods in Medical Research 27:1634–1649.",
    "Rubin 1981": "Rubin DB (1981). The Bayesian bootstrap. Annals of Statistics 9:130–134.",
    "Rubin 1987": "Rubin DB (1987). Multiple Imputation for Nonresponse in Surveys. New York: "
    "Wiley.",
    "Vehtari et al. 2021": "Vehtari A, Gelman A, Simpson D, Carpenter B, Bürkner PC (2021). "
    "Rank-normalization, folding, and localization: an improved R-hat for assessing convergence "
    "of MCMC. Bayesian Analysis 16:667–718.",
    "Viechtbauer 2007": "Viechtbauer W (2007). Confidence intervals for the amount of "
    "heterogeneity in meta-analysis. Statistics in Medicine 26:37–52.",
    "von Hippel 2020": "von Hippel PT (2020). How many imputations do you need? A two-stage "
    "calculation using a quadratic rule. Sociological Methods & Research 49:699–718.",
    "White and Royston 2009": "White IR, Royston P (2009). Imputing missing covariate values for "
    "the Cox model. Statistics in Medicine 28:1982–1998.",
}


class Bibliography:
    """Called where prose cites a paper, so that it knows which papers to list."""

    def __init__(self) -> None:
        self._cited: set[str] = set()

    def __call__(self, *names: str, lead: str = "") -> str:
        self._cited.update(REFERENCES[name] for name in names)
        return f"({lead}{'; '.join(names)})"

    @property
    def references(self) -> list[str]:
        return [reference for reference in REFERENCES.values() if reference in self._cited]
