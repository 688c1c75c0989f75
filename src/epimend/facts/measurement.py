"""Facts about what was assumed of the recorded values, and of those that are missing."""

from epimend.core.errors import counted, joined, listing
from epimend.facts.fact import Cite, ErrorModel, Fact, Names

Accuracy = float | tuple[int, ...]  # a proportion, or counts (correct, total)


class GapsFilled(Fact):
    counts: tuple[tuple[str, int], ...]
    rows: int
    shifted: bool

    def prose(self, cite: Cite) -> str:
        parts = (f"{name} ({counted(n, 'row')}, {n / self.rows:.1%})" for name, n in self.counts)
        return (
            f"Values were missing for {joined(parts)}, and were imputed as missing at random"
            f"{', before the shift described below' * self.shifted}."
        )


class Shifted(Fact):
    target: str
    amount: float
    log_odds: bool

    def brief(self) -> str:
        return f"Imputed gaps in {self.target} were shifted by {self.amount:+g}."

    def prose(self, cite: Cite) -> str:
        return (
            f"Imputed gaps in {self.target} were shifted by {self.amount:+g}"
            f"{' on the log odds scale' * self.log_odds}, so that they were missing not at random."
        )


class AdditiveError(ErrorModel):
    target: str
    sd: float | str  # or the column that holds each row's
    reliability: float
    repeats: int = 0  # from which the SD was estimated

    def brief(self) -> str:
        return f"Error in {self.target}: {self._size()}."

    def prose(self, cite: Cite) -> str:
        return (
            f"The error in {self.target} was taken to be additive, normal and independent of all "
            f"true values, with {self._size()}."
        )

    def _size(self) -> str:
        size = f"SDs from {self.sd!r}" if isinstance(self.sd, str) else f"SD {self.sd:g}"
        repeats = f", estimated from {counted(self.repeats, 'repeat measurement')}"
        return f"{size}{repeats * bool(self.repeats)} (reliability {self.reliability:.2f})"


class Calibrated(ErrorModel):
    column: str
    gold: str
    rows: int
    elsewhere: bool = False  # in another study
    covariates: int = 0
    carried_over: bool = False  # to people unlike the validated

    def brief(self) -> str:
        return f"Error in {self.column}: calibrated against {self._source()}."

    def prose(self, cite: Cite) -> str:
        if self.elsewhere or self.carried_over:
            return (
                f"The recorded {self.column} was taken to be linear in the true value, with normal "
                f"error, as calibrated against {self._source()} {cite('Carroll et al. 2006')}."
            )
        return (
            f"The true value of {self.column} was taken from {self._source()}, and was imputed "
            "elsewhere with the recorded value as a predictor."
        )

    def _source(self) -> str:
        where = counted(self.rows, "validated row") + " of another study" * self.elsewhere
        given = f", given {counted(self.covariates, 'covariate')}" * bool(self.covariates)
        return f"{self.gold!r} in {where}{given}"


class ErrorCarriedOver(ErrorModel):
    column: str
    unseen: Names

    def brief(self) -> str:
        return (
            f"The validated rows cannot show how the error in {self.column} depends on "
            f"{listing(self.unseen)}, so it was taken not to."
        )


class MisreadingLearnt(Calibrated):
    def brief(self) -> str:
        return f"Misclassification of {self.column}: learnt from {self._source()}."

    def prose(self, cite: Cite) -> str:
        return f"The misclassification of {self.column} was estimated from {self._source()}."


class MisreadingStated(ErrorModel):
    column: str
    level: str
    sensitivity: Accuracy
    specificity: Accuracy

    def brief(self) -> str:
        return (
            f"Misclassification of {self.column} = {self.level}: sensitivity {self.sensitivity}, "
            f"specificity {self.specificity}."
        )

    def prose(self, cite: Cite) -> str:
        sensitivity, specificity = (
            "estimated as {}/{}".format(*x) if isinstance(x, tuple) else f"{x:g}"
            for x in (self.sensitivity, self.specificity)
        )
        return (
            f"The recording of {self.column} = {self.level} was taken to have sensitivity "
            f"{sensitivity} and specificity {specificity}, whatever the other variables."
        )


class TruthDrawn(Fact):
    method: str

    def prose(self, cite: Cite) -> str:
        sources = {"emb": "Blackwell et al. 2017", "compatible": "Keogh and Bartlett 2019"}
        source = f" {cite(sources[self.method])}" if self.method in sources else ""
        return f"Each imputation replaced mismeasured values by draws of the true ones{source}."


class BeyondLimit(Fact):
    column: str
    values: int

    def brief(self) -> str:
        return f"{self.column}: {counted(self.values, 'value')} imputed beyond the detection limit."

    def prose(self, cite: Cite) -> str:
        return (
            f"For {self.column}, we imputed {counted(self.values, 'value')} as lying beyond the "
            "detection limit."
        )


class CellPriors(Fact):
    column: str
    cells: int

    def brief(self) -> str:
        return f"{self.column}: priors on {counted(self.cells, 'cell')}."

    def prose(self, cite: Cite) -> str:
        return f"For {self.column}, normal priors were placed on {counted(self.cells, 'cell')}."


class LostImputed(Fact):
    untraced: int
    traced: int

    def brief(self) -> str:
        lost = counted(self.untraced, "untraced row")
        return f"Outcomes of {lost} were imputed from {self.traced:,} traced ones."
