"""Facts about how studies were combined, and which were left out."""

import math

from epimend.core.errors import counted, joined, listing
from epimend.facts.fact import Cite, Exclusion, Fact, Fallback, Names, Note, methods_in, paragraph

_ESTIMATORS = {
    "dl": "DerSimonian and Laird's method",
    "pm": "Paule and Mandel's method",
    "ml": "maximum likelihood",
    "reml": "REML",
}


class StudiesCombined(Fact):
    studies: int

    def prose(self, cite: Cite) -> str:
        return f"We combined the estimates of {counted(self.studies, 'study')}."


class FittedByStudy(Fact):
    studies: int

    def brief(self) -> str:
        return f"Fitted in each of {counted(self.studies, 'study')}."

    def prose(self, cite: Cite) -> str:
        return (
            f"The model was fitted separately in each study, and {counted(self.studies, 'study')} "
            "contributed estimates."
        )


class MetaAnalysed(Fact):
    method: str
    interval: str

    def brief(self) -> str:
        if self.method == "fixed":
            return "Fixed effect, weighted by inverse variance, with normal intervals."
        return f"Random effects by {_ESTIMATORS[self.method]}, with {self._intervals()} intervals."

    def prose(self, cite: Cite) -> str:
        if self.method == "fixed":
            return (
                "Study estimates were pooled by inverse-variance fixed-effect meta-analysis, with "
                "normal confidence intervals."
            )
        source = f" {cite('Knapp and Hartung 2003')}" if self.interval == "hk" else ""
        return (
            "Study estimates were pooled by random-effects meta-analysis, with the between-study "
            f"variance estimated by {_ESTIMATORS[self.method]} and with {self._intervals()} "
            f"confidence intervals{source}."
        )

    def _intervals(self) -> str:
        return "modified Hartung-Knapp" if self.interval == "hk" else "normal"


class JointlyMetaAnalysed(Fact):
    method: str
    structure: str
    df: float

    def brief(self) -> str:
        return (
            f"Multivariate random effects by {self._estimator()} ({self.structure} covariance), "
            f"with {self._intervals()} intervals."
        )

    def prose(self, cite: Cite) -> str:
        source = f" {cite('Jackson et al. 2013')}" if self.method == "dl" else ""
        return (
            "The outcomes were pooled by multivariate random-effects meta-analysis "
            f"({self.structure} covariance), using {self._estimator()}{source}, with "
            f"{self._intervals()} intervals."
        )

    def _estimator(self) -> str:
        return "the matrix method of moments" if self.method == "dl" else _ESTIMATORS[self.method]

    def _intervals(self) -> str:
        return "normal" if math.isinf(self.df) else f"t({self.df:g})"


class PredictionIntervals(Fact):
    def prose(self, cite: Cite) -> str:
        return f"Prediction intervals used the t distribution {cite('Higgins et al. 2009')}."


class HeterogeneityTested(Fact):
    q: float
    df: float
    p_value: float

    def brief(self) -> str:
        return f"Heterogeneity over all outcomes: {self._test()}."

    def prose(self, cite: Cite) -> str:
        return "Heterogeneity was tested by Cochran's Q."

    def _test(self) -> str:
        return f"Q = {self.q:.1f} on {self.df:.0f} df, {_p(self.p_value)}"


class HeterogeneityMeasured(HeterogeneityTested):
    tau2: tuple[float, ...]  # with its limits, which a fixed effect lacks
    i2: tuple[float, ...]
    residual: bool

    def brief(self) -> str:
        tau2 = "τ² = {:.3g} ({:.3g} to {:.3g}), ".format(*self.tau2)
        i2 = "I² = {:.0%} ({:.0%} to {:.0%})".format(*self.i2)
        return f"{self._name()}: {'' if math.isnan(self.tau2[1]) else tau2}{i2}; {self._test()}."

    def prose(self, cite: Cite) -> str:
        return (
            f"{self._name()} was tested by Cochran's Q and described by I², with Q-profile "
            f"confidence limits {cite('Viechtbauer 2007')}."
        )

    def _name(self) -> str:
        return "Residual heterogeneity" if self.residual else "Heterogeneity"


class Moderated(Fact):
    terms: Names
    f: float
    df: float
    p_value: float

    def brief(self) -> str:
        test = f"F({len(self.terms)}, {self.df:g}) = {self.f:.2f}, {_p(self.p_value)}"
        return f"Moderators together: {test}."

    def prose(self, cite: Cite) -> str:
        return (
            f"The estimates were regressed on {joined(self.terms)}, and these moderators were "
            "tested jointly by a Wald test."
        )


class CorrelationAssumed(Fact):
    correlation: float

    def brief(self) -> str:
        return f"Within-study correlations assumed to be {self.correlation:g}."

    def prose(self, cite: Cite) -> str:
        return f"Within-study correlations were assumed to be {self.correlation:g}."


class SingularBetween(Note):
    def brief(self) -> str:
        return (
            "The between-study covariance is singular: a variance is zero, or the outcomes are "
            "perfectly correlated. This is a valid estimate, and common with few studies."
        )


class ReportedOnce(Fallback):
    outcomes: Names

    def brief(self) -> str:
        return (
            f"One study alone reports {listing(self.outcomes)}, so its heterogeneity is not "
            "estimable and its interval allows for none."
        )


class OneStudy(Fallback):
    def brief(self) -> str:
        return "With one study, heterogeneity is not estimable; the estimate is that study's own."


class PoolingOrder(Fact):
    order: str

    def brief(self) -> str:
        if self.order == "rubin-first":
            return "Rubin's rules in each study, then meta-analysis (rubin-first)."
        return "Meta-analysis of each imputation, then Rubin's rules (meta-first)."

    def prose(self, cite: Cite) -> str:
        if self.order == "rubin-first":
            return (
                f"Imputations were pooled by Rubin's rules {cite('Rubin 1987')} within each study, "
                f"before the meta-analysis {cite('Burgess et al. 2013')}."
            )
        return (
            "Each completed data set was meta-analysed, and the results were then pooled by "
            f"Rubin's rules {cite('Rubin 1987', 'Burgess et al. 2013')}."
        )


class OrderOverruled(Note):
    asked: str
    valid: str

    def brief(self) -> str:
        return f"order={self.asked!r} was asked for; these imputations call for {self.valid!r}."


class NeverMeasured(Note):
    column: str
    studies: Names

    def brief(self) -> str:
        where = listing(self.studies, 12)
        return f"Estimates for {self.column!r} in {where} rest on imputed values."

    def prose(self, cite: Cite) -> str:
        return (
            f"In {_studies(self.studies)}, {self.column} was never measured and was wholly imputed."
        )


class NoWeight(Exclusion):
    terms: Names  # empty for all
    studies: Names
    reason: str
    fullest_only: bool = False  # a study's less adjusted estimates still count

    def brief(self) -> str:
        return f"No weight for {self._what()}: {self.reason}."

    def prose(self, cite: Cite) -> str:
        return f"No weight was given to {self._what()} ({self.reason})."

    def _what(self) -> str:
        return "the fullest adjustment of " * self.fullest_only + _where(self.terms, self.studies)


class FirthInStudies(Fallback):
    terms: Names  # empty for all
    studies: Names

    def brief(self) -> str:
        where = _where(self.terms, self.studies)
        return f"For {where}: Firth estimate, as the term separates the outcome."

    def prose(self, cite: Cite) -> str:
        return (
            f"Because of separation, Firth's penalised estimate {cite('Firth 1993')} was used for "
            f"{listing(self.terms) or 'every term'} in {_studies(self.studies)}."
        )


class IdleStudies(Exclusion):
    studies: Names
    reason: str

    def brief(self) -> str:
        return f"No weight for {listing(self.studies, 12)}, {self.reason}."

    def prose(self, cite: Cite) -> str:
        return f"We left out {_studies(self.studies)}, {self.reason}."


class OneAdjustment(Note):
    term: str
    study: str

    def brief(self) -> str:
        return (
            f"Only one adjustment is used for {self.term!r} in study {self.study!r}: too little "
            "information to correlate its estimates."
        )

    def prose(self, cite: Cite) -> str:
        return (
            f"Study {self.study!r} gave only its most adjusted estimate of {self.term}, having too "
            "little information to correlate several."
        )


class AdjustedJointly(Fact):
    full: int
    studies: int
    method: str
    replicates: int  # of the bootstrap; 0 for the sandwich

    def brief(self) -> str:
        how = f"{self.replicates} bootstrap samples" if self.replicates else "stacked sandwich"
        return f"{self._fits()}, with t intervals. Within-study correlations by {how}."

    def prose(self, cite: Cite) -> str:
        how = "a sandwich estimator applied to all of a study's fits together"
        how = f"{self.replicates} bootstrap samples" if self.replicates else how
        return (
            f"{self._fits()} {cite('Fibrinogen Studies Collaboration 2009')}, with t intervals. "
            f"Their within-study correlations came from {how}."
        )

    def _fits(self) -> str:
        return (
            f"Fully adjusted fits in {counted(self.full, 'study')} and partially adjusted fits in "
            f"all {self.studies} were meta-analysed jointly by {self.method.upper()}"
        )


class GapsImputedFirst(Fact):
    columns: Names
    studies: int
    how: tuple[Fact, ...]

    def brief(self) -> str:
        return f"Gaps in {self._where()}: {' '.join(methods_in(self.how))}"

    def prose(self, cite: Cite) -> str:
        return (
            f"Sporadic gaps in {self._where()} were imputed first, and the results were pooled by "
            f"Rubin's rules {cite('Rubin 1987')}. {paragraph(self.how, cite)}"
        )

    def _where(self) -> str:
        return f"{listing(self.columns)} in {counted(self.studies, 'study')}"


def _studies(labels: Names) -> str:
    return f"{'study' if len(labels) == 1 else 'studies'} {listing(labels, 12)}"


def _where(terms: Names, studies: Names) -> str:
    return f"{listing(terms) or 'any term'} in {_studies(studies)}"


def _p(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"
