"""Facts about how the rows were sampled, and the variances that follow."""

from epimend.core.errors import counted, listing
from epimend.facts.fact import Cite, Fact, Fallback, Names, Note


class SmallSampleSandwich(Fact):
    clustered: bool

    def brief(self) -> str:
        return f"They are corrected for leverage ({self._name}), with Satterthwaite's df."

    def prose(self, cite: Cite) -> str:
        return (
            f"They were corrected for leverage ({self._name}), and intervals used t distributions "
            f"with approximate Satterthwaite degrees of freedom {cite('Bell and McCaffrey 2002')}."
        )

    @property
    def _name(self) -> str:
        return "CR2" if self.clustered else "HC2"


class PrecisionWeights(Fact):
    weights: str

    def brief(self) -> str:
        return f"Each row's variance was taken to be inversely proportional to {self.weights}."


class SurveyDesign(Fact):
    weights: str | None
    cluster: str | None
    strata: str

    def brief(self) -> str:
        return f"Survey standard errors, for {self._design()}."

    def prose(self, cite: Cite) -> str:
        return (
            f"Standard errors were by linearisation {cite('Binder 1983')}, for a survey with "
            f"{self._design()}, taking units as drawn with replacement."
        )

    def _design(self) -> str:
        parts = {"strata": self.strata, "sampling units": self.cluster, "weights": self.weights}
        return ", ".join(f"{what} {name}" for what, name in parts.items() if name)


class DesignDf(Fact):
    units: int
    strata: int

    def brief(self) -> str:
        return f"{self._sizes()} give {self.units - self.strata:,} design df."

    def prose(self, cite: Cite) -> str:
        return (
            f"The {self._sizes()} gave {self.units - self.strata:,} design degrees of freedom; an "
            "estimate that rested on very few units was given fewer."
        )

    def _sizes(self) -> str:
        return f"{counted(self.units, 'unit')} in {_strata(self.strata)}"


class LonelyUnits(Fallback):
    strata: int

    def brief(self) -> str:
        return (
            f"In {_strata(self.strata)} with one sampling unit, it was compared with the overall "
            "mean, which overstates the variance."
        )


class StrataUnused(Fallback):
    strata: str

    def brief(self) -> str:
        return (
            f"The strata of {self.strata} only told the sampling units apart; the intervals claim "
            "no gain in precision from them."
        )


class MaybeNumberedWithin(Note):
    cluster: str
    count: int

    def brief(self) -> str:
        return (
            f"{self.cluster} gives only {self.count} clusters. If they are a survey's sampling "
            "units, numbered within strata, name the strata in survey_strata=."
        )


class NoSandwich(Fallback):
    terms: Names
    unit: str  # "row" or "cluster"
    model_would_do: bool

    def brief(self) -> str:
        other = ", or trust the model's own variance with variance='model'" * self.model_would_do
        return f"{self._reason(listing(self.terms))} Merge sparse categories{other}."

    def public(self) -> str:
        return self._reason(counted(len(self.terms), "term"))

    def _reason(self, terms: str) -> str:
        return (
            f"No interval or test is given for {terms}: a single {self.unit} decides the estimate, "
            "so nothing shows how much it would vary."
        )


class RowsCounted(Fact):
    by: Names

    def brief(self) -> str:
        return f"Each person counted by {' and '.join(self.by)} is a row."

    def prose(self, cite: Cite) -> str:
        return f"The table was expanded to one row for each person, by {' and '.join(self.by)}."


def _strata(count: int) -> str:
    return "1 stratum" if count == 1 else f"{count:,} strata"
