"""Facts about where imputation departed from its usual method, and cautions that follow."""

from epimend.facts.fact import Cite, Fact, Fallback, Names, Note


class RidgeAdded(Fallback):
    rows: float
    reason: str

    def brief(self) -> str:
        return f"A ridge prior worth {self.rows:.3g} rows was added: {self.reason}."


class RidgeRaised(Fallback):
    rows: float

    def brief(self) -> str:
        return (
            "For some bootstrap samples, EM converged only under a larger ridge prior, worth up to "
            f"{self.rows:.3g} rows."
        )


class Collinear(Fallback):
    def brief(self) -> str:
        return "Some columns are exactly collinear; imputed values keep to that."


class Regularised(Fallback):
    column: str

    def brief(self) -> str:
        return (
            f"{self.column!r} has few observed values for its predictors, so its model was "
            "regularised."
        )


class MixedSlowly(Fallback):
    quantity: str
    rhat: float

    def brief(self) -> str:
        return f"The chains mixed slowly for the {self.quantity} (R-hat {self.rhat:.2f})."


class CountsWidened(Fallback):
    column: str

    def brief(self) -> str:
        return (
            f"Where {self.column} varied more than Poisson counts do, it was drawn from a negative "
            "binomial distribution."
        )


class OutcomeWidened(Fallback):
    def brief(self) -> str:
        return (
            "Where the outcome varied more than Poisson counts do, a negative binomial likelihood "
            "weighted the draws."
        )


class OrderDefied(Fallback):
    column: str

    def brief(self) -> str:
        return (
            f"The levels of {self.column} did not behave as ordered, so its model was multinomial "
            "rather than ordinal."
        )


class LevelEmpty(Fallback):
    column: str

    def brief(self) -> str:
        return (
            f"Where a level of {self.column} had no rows to learn from, multinomial regression "
            "stood in for its ordinal model."
        )


class SideEmpty(Fallback):
    column: str

    def brief(self) -> str:
        return (
            f"Where all values of {self.column} lay on one side of the threshold, it was imputed "
            "by predictive mean matching alone."
        )


class TwoStageInstead(Fallback):
    column: str
    one_study: bool

    def brief(self) -> str:
        why = "only one study informed it" if self.one_study else "no mixed model could be fitted"
        return f"For {self.column}, two-stage imputation stood in for MLMI, as {why}."


class KeptNonNegative(Fallback):
    column: str

    def brief(self) -> str:
        return f"As {self.column} was never recorded below zero, its draws were kept non-negative."


class InStudy(Fallback):
    study: str
    fact: Fact

    def brief(self) -> str:
        return f"Study {self.study}: {self.fact.brief()}"

    def prose(self, cite: Cite) -> str:
        text = self.fact.prose(cite)
        return text and f"{text.removesuffix('.')} (study {self.study})."


class AverageIntercept(Fallback):
    columns: Names

    def brief(self) -> str:
        return f"{self._said()}, which ignores how studies differ; across='mlmi' does not."

    def prose(self, cite: Cite) -> str:
        return f"{self._said()}."

    def _said(self) -> str:
        columns = ", ".join(self.columns)
        return f"Studies that never measured {columns} were given the average intercept"


class CurvesWeakened(Note):
    method: str

    def brief(self) -> str:
        return (
            f"method={self.method!r} can weaken curves and interactions in imputed variables; "
            "method='compatible' does not."
        )
