"""Facts about how imputations were drawn."""

from epimend.core.errors import counted, joined
from epimend.facts.fact import Cite, Fact, Names, Note

_METHODS = {
    "emb": "EM-bootstrap under a joint normal model",
    "chained": "chained equations",
    "compatible": "chained equations compatible with the analysis model",
}
# By the name that ``Imputations.models`` shows: its words in a paper, and any source.
CONDITIONAL_WORDS = {
    "flexible": ("linear regression",),
    "linear": ("linear regression with normal residuals",),
    "exact relation": ("the exact relation to other columns",),
    "logistic, then pmm": (
        "logistic regression for the side of the threshold, followed by predictive mean matching",
        "Little 1988",
    ),
    "pmm": ("predictive mean matching", "Little 1988"),
    "logistic": ("logistic regression",),
    "multinomial": ("multinomial regression",),
    "ordinal": ("ordinal regression",),
    "count": ("Poisson regression",),
    "multilevel linear": ("multilevel linear regression",),
    "multilevel logistic": ("multilevel logistic regression",),
    "time after last contact": ("matching on the time after last contact",),
}
_ACROSS = {
    "within": "Each study was imputed on its own",
    "stratified": "Imputation gave each study an intercept and shared the other coefficients",
    "mlmi": "Imputation borrowed across studies through mixed models",
    "two-stage": "Imputation borrowed across studies by meta-analysing each study's own models",
}


class Imputed(Fact):
    m: int
    method: str
    seed: int
    cycles: int = 0
    rhat: float | None = None
    by_study: bool = False  # the cycles are then the most that any study took

    def brief(self) -> str:
        how = f"{counted(self.m, 'imputation')} by {_METHODS[self.method]}"
        if self.cycles > 1:
            how += f", after {self.cycles} cycles"
            how += "" if self.rhat is None else f" (largest R-hat {self.rhat:.2f})"
        return f"{how}; seed {self.seed}."

    def prose(self, cite: Cite) -> str:
        method = _METHODS[self.method]
        if self.method == "compatible":
            method += f" {cite('Bartlett et al. 2015')}"
        if self.method == "emb":
            method += (
                f" {cite('Honaker and King 2010')}, with Bayesian-bootstrap weights "
                f"{cite('Rubin 1981')} in place of resampling"
            )
        text = f"We made {counted(self.m, 'imputation')} (seed {self.seed}) by {method}."
        if self.cycles <= 1:
            return text
        text += f" The chains had a burn-in of {'up to ' * self.by_study}{self.cycles} cycles"
        if self.rhat is None:
            return f"{text}."
        return f"{text}; the largest R-hat {cite('Gelman and Rubin 1992')} was {self.rhat:.2f}."


class MadeElsewhere(Fact):
    m: int

    def brief(self) -> str:
        return f"{counted(self.m, 'imputation')} came from a stacked table."

    def prose(self, cite: Cite) -> str:
        return f"We analysed {counted(self.m, 'imputation')} that had been made beforehand."


class ModelUnknown(Note):
    def brief(self) -> str:
        return (
            "The imputations were made elsewhere. They suit this analysis only if their model had "
            "its outcome and all its terms."
        )


class Conditionals(Fact):
    models: tuple[tuple[str, str], ...]  # column, and the name of its model
    own_functions: Names = ()  # the columns whose model the user wrote

    def prose(self, cite: Cite) -> str:
        by_model: dict[str, list[str]] = {}
        for column, model in self.models:
            own = column in self.own_functions
            words, *sources = (f"our own function {model}",) if own else CONDITIONAL_WORDS[model]
            by_model.setdefault(" ".join([words, *map(cite, sources)]), []).append(column)
        parts = [f"{joined(columns)} by {words}" for words, columns in by_model.items()]
        return f"We imputed {'; '.join(parts)}."


class RowsTogether(Fact):
    group: str
    time: str | None = None
    visits: int = 0  # if so few that each has its own variance

    def brief(self) -> str:
        if self.time is None:
            return f"Imputation had random effects for each {self.group}."
        course = (
            f"an unstructured covariance over the {self.visits} values of {self.time}"
            if self.visits
            else f"a random intercept, slope and curves in {self.time}"
        )
        return f"Imputation gave the rows of each {self.group} {course}."

    def prose(self, cite: Cite) -> str:
        return f"{self.brief()[:-1]} {cite('Enders et al. 2020', lead='adapted from ')}."


class OutcomeMixed(Fact):
    group: str

    def prose(self, cite: Cite) -> str:
        return f"That likelihood was a mixed model's, with random effects for {self.group}."


class CouldGain(Fact):
    def prose(self, cite: Cite) -> str:
        return (
            "Regressions in the imputation could gain shrunken curves and interactions and, if "
            "linear, a log-linear variance and residuals from a normal mixture, each where the "
            "marginal likelihood supported it."
        )


class Gained(Fact):
    model: str
    gains: Names

    def brief(self) -> str:
        return f"In imputation, the model of {self.model} gained: {', '.join(self.gains)}."


class GainedInStudies(Fact):
    count: int
    studies: int

    def brief(self) -> str:
        where = f"{self.count} of {self.studies} studies"
        return f"In imputation, the model of the outcome gained terms in {where}."


class MatchedByRank(Fact):
    columns: Names

    def prose(self, cite: Cite) -> str:
        return f"Draws of {joined(self.columns)} were matched to observed values by rank."


class WeighedByOutcome(Fact):
    columns: Names
    by_metropolis: Names

    def prose(self, cite: Cite) -> str:
        steps = ", through Metropolis steps" * bool(self.by_metropolis)
        if steps and set(self.by_metropolis) != set(self.columns):
            steps += f" for {joined(self.by_metropolis)}"
        columns = joined(self.columns)
        return f"Draws of {columns} were weighted by the likelihood of the outcome{steps}."


class SmoothStandIns(Fact):
    """How the likelihood that weighed the draws differed from the analysis model's."""

    joined_steps: Names
    replaced_steps: Names
    unpenalised: Names

    def prose(self, cite: Cite) -> str:
        parts = {
            "a smooth term joined {}": self.joined_steps,
            "a smooth term replaced {}": self.replaced_steps,
            "an unpenalised spline stood in for {}": self.unpenalised,
        }
        said = (words.format(joined(terms)) for words, terms in parts.items() if terms)
        return f"In that likelihood, {'; '.join(said)}."


class OutcomeStandIn(Fact):
    outcome: str
    model: str

    def brief(self) -> str:
        return f"Imputation modelled {self.outcome} by {self.model}."


class HazardAsPredictor(Fact):
    def prose(self, cite: Cite) -> str:
        return (
            "Where the outcome was a predictor, it entered as the event indicator and the "
            f"Nelson-Aalen cumulative hazard {cite('White and Royston 2009')}."
        )


class NeighbouringVisits(Fact):
    columns: Names

    def prose(self, cite: Cite) -> str:
        columns = joined(self.columns)
        return f"Each person's neighbouring measurements of {columns} were among the predictors."


class AcrossStudies(Fact):
    across: str
    reason: str  # for a choice of ours

    def brief(self) -> str:
        return self._said(" (MLMI)" * (self.across == "mlmi"))

    def prose(self, cite: Cite) -> str:
        source, lead = {
            "within": ("Burgess et al. 2013", ""),
            "mlmi": ("Jolani et al. 2015", "adapted from "),
            "two-stage": ("Resche-Rigon and White 2018", ""),
        }.get(self.across, ("", ""))
        return self._said(source and f" {cite(source, lead=lead)}")

    def _said(self, source: str) -> str:
        return f"{_ACROSS[self.across]}{source}{f', as {self.reason}' * bool(self.reason)}."


class SavedSentence(Fact):
    """From a file that held sentences rather than facts."""

    text: str

    def brief(self) -> str:
        return self.text


class SavedNote(Note):
    """Likewise."""

    text: str

    def brief(self) -> str:
        return self.text
