"""Facts about the analysis model, and about the rows that it was fitted to."""

from epimend.core.errors import counted, listing
from epimend.facts.fact import Cite, Exclusion, Fact, Names, Note

Counts = tuple[tuple[str, int], ...]


class ModelFitted(Fact):
    formula: str
    kind: str  # such as "logistic regression"
    rows: int
    events: int | None = None
    clusters: int | None = None
    groups: Counts = ()
    outcome_imputed: bool = False  # the events are then those of the first imputation

    def brief(self) -> str:
        sizes = [counted(self.rows, "row"), *self._sizes(self.events)]
        return f"Model: {self.formula} ({', '.join(sizes)})."

    def prose(self, cite: Cite) -> str:
        return f"We fitted the {self.kind} model {self.formula} to {self._size()}."

    def _size(self) -> str:
        sizes = self._sizes(None if self.outcome_imputed else self.events)
        return counted(self.rows, "row") + f" ({', '.join(sizes)})" * bool(sizes)

    def _sizes(self, events: int | None) -> list[str]:
        counts = {"event": events, "cluster": self.clusters}
        sizes = [counted(n, noun) for noun, n in counts.items() if n is not None]
        return sizes + [f"{counted(n, 'group')} of {name}" for name, n in self.groups]


class SurvivalEstimated(ModelFitted):
    def prose(self, cite: Cite) -> str:
        return (
            f"We estimated survival by the product-limit method {cite('Kaplan and Meier 1958')}, "
            f"as {self.formula}, in {self._size()}."
        )


class FirthPenalty(Fact):
    def brief(self) -> str:
        return "Firth's penalised likelihood."

    def prose(self, cite: Cite) -> str:
        return f"The likelihood was penalised by Firth's method {cite('Firth 1993')}."


class Sandwich(Fact):
    weights: str | None
    cluster: str | None

    def brief(self) -> str:
        weighted = f", weighted by {self.weights}" * bool(self.weights)
        return f"Sandwich standard errors{weighted}{self._clustered()}."

    def prose(self, cite: Cite) -> str:
        start = f"Rows were weighted by {self.weights}, and s" if self.weights else "S"
        return f"{start}tandard errors were of the sandwich form{self._clustered()}."

    def _clustered(self) -> str:
        return f", clustered by {self.cluster}" * bool(self.cluster)


class SplinePenalised(Fact):
    term: str
    splines: int
    df: float
    strength: float

    def brief(self) -> str:
        return (
            f"{self.term}: {self.splines} B-splines with {self.df:.1f} effective df "
            f"(penalty {self.strength:.4g}); read it with curve()."
        )

    def prose(self, cite: Cite) -> str:
        return (
            f"The term {self.term} was a penalised spline {cite('Eilers and Marx 1996')} of "
            f"{self.splines} cubic B-splines, with {self.df:.1f} effective degrees of freedom."
        )


class WeakPrior(Fact):
    def brief(self) -> str:
        return "A weak normal prior on the fixed effects stands in for Firth's."

    def prose(self, cite: Cite) -> str:
        return "The fixed effects had a weak normal prior."


class EventChosen(Exclusion):
    outcome: str
    level: str
    true: bool = False  # of a validated outcome, rather than the recorded one

    def brief(self) -> str:
        return f"The {'true ' * self.true}event is {self.outcome} = {self.level}."

    def prose(self, cite: Cite) -> str:
        return f"The {'true ' * self.true}event was {self.outcome} = {self.level}."


class ZeroWeight(Exclusion):
    rows: int

    def brief(self) -> str:
        return f"Left out for zero weight: {counted(self.rows, 'row')}."

    def prose(self, cite: Cite) -> str:
        return f"We left out {counted(self.rows, 'row')} with zero weight."


class CompleteCases(Exclusion):
    lost: int
    rows: int
    by_column: Counts
    grouping: str | None = None
    by_group: tuple[tuple[str, int, int], ...] = ()  # of studies: label, rows lost, rows

    def losses(self, by_group: bool) -> str:
        counts = ", ".join(f"{name}: {n:,}" for name, n in self.by_column)
        groups = "; ".join(f"{label}: {lost:,} of {n:,}" for label, lost, n in self.by_group)
        studies = f" By {self.grouping}: {groups}." * bool(by_group and groups)
        return f"{counted(self.lost, 'row')} of {self.rows:,} ({counts}).{studies}"

    def brief(self) -> str:
        return f"Complete cases only, leaving out {self.losses(True)}"

    def prose(self, cite: Cite) -> str:
        return f"Only complete cases were analysed, leaving out {self.losses(False)}"


class SilentGroups(Exclusion):
    column: str
    groups: int
    rows: int
    labels: Names  # unless they may be people's
    new_reference: str | None

    def brief(self) -> str:
        return (
            f"The outcome never varies in {self._where()}, so those rows bear on no other estimate "
            f"and have no intercept of their own.{self._reference('is')}"
        )

    def prose(self, cite: Cite) -> str:
        return (
            f"We left out {counted(self.rows, 'row')} in {self._where()}, where the outcome never "
            f"varied; they bear on no other estimate.{self._reference('was')}"
        )

    def _where(self) -> str:
        if self.labels:
            return f"{self.column} {listing(self.labels, 12)}"
        return f"{counted(self.groups, 'group')} of {self.column}"

    def _reference(self, verb: str) -> str:
        level = self.new_reference
        return "" if level is None else f" The reference level {verb} therefore {level!r}."


class Pooled(Fact):
    m: int
    small_sample: bool

    def brief(self) -> str:
        return f"Pooled over {self.m} imputations by Rubin's rules."

    def prose(self, cite: Cite) -> str:
        text = f"The {self.m} sets of estimates were pooled by Rubin's rules {cite('Rubin 1987')}"
        if not self.small_sample:
            return f"{text}."
        return f"{text}, with small-sample degrees of freedom {cite('Barnard and Rubin 1999')}."


class VisitsAbsent(Note):
    cluster: str
    time: str
    short: int
    everyone: int

    def brief(self) -> str:
        return (
            f"{self.short:,} of the {self.everyone:,} values of {self.cluster} have no row at the "
            f"last {self.time}, so the estimates there describe those who stayed. To allow for "
            "drop-out, add a row with an empty outcome for each missed visit."
        )


class NothingImputed(Note):
    def brief(self) -> str:
        return "Nothing needed imputing."

    def prose(self, cite: Cite) -> str:
        return "No value was missing in the rows analysed."


class CountChosen(Fact):
    pilot: int
    most: int

    def prose(self, cite: Cite) -> str:
        return (
            f"The number of imputations was chosen from a pilot of {self.pilot} "
            f"{cite('von Hippel 2020')}, between that and a cap of {self.most}."
        )


class ImputedFor(Fact):
    """Told where the imputations stand alone, or were made for another formula."""

    formula: str

    def prose(self, cite: Cite) -> str:
        return f"The imputations were made for the analysis model {self.formula}."


class ImputedAsAbove(Fact):
    def prose(self, cite: Cite) -> str:
        return "Imputation was as above."


class LeftOutOfImputation(Note):
    columns: Names

    def brief(self) -> str:
        return (
            f"{listing(self.columns)} took no part in the imputation, which weakens its "
            "association with imputed variables. Impute with this formula."
        )

    def prose(self, cite: Cite) -> str:
        return f"The imputation models did not include {listing(self.columns)}."


class TermsUnforeseen(Note):
    terms: Names

    def brief(self) -> str:
        return (
            f"The imputation was not told of {listing(self.terms)} as this model has them, which "
            "can weaken their estimates. Impute with this formula."
        )

    def prose(self, cite: Cite) -> str:
        return f"The imputation was not tailored to {listing(self.terms)} as this model has them."


class OriginalsLacking(Note):
    columns: Names

    def brief(self) -> str:
        return (
            f"The stacked table lacks {listing(self.columns)} as first recorded, so its gaps may "
            "be miscounted."
        )


class EventsImputed(Note):
    def brief(self) -> str:
        return "Outcomes were imputed; the count of events is the first imputation's."
