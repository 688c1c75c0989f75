"""Facts about what is worked out after a fit: curves, risks, tests and sensitivity analyses."""

from epimend.core.errors import joined, listing
from epimend.facts.fact import Cite, Fact, Fallback, Names, Note


class CurveAgainst(Fact):
    column: str
    ref: float
    given: tuple[tuple[str, str], ...]
    pooled: bool

    def brief(self) -> str:
        return f"Against {self._reference()}; pointwise intervals."

    def prose(self, cite: Cite) -> str:
        text = f"The curve is relative to {self._reference()}, with pointwise confidence intervals."
        if not self.pooled:
            return text
        return f"{text} It was pooled by Rubin's rules {cite('Rubin 1987')} at each point."

    def _reference(self) -> str:
        fixed = "".join(f", where {name} = {value}" for name, value in self.given)
        return f"{self.column} = {self.ref:g}{fixed}"


class Extrapolated(Note):
    column: str
    low: str
    high: str

    def brief(self) -> str:
        return (
            f"{self.column!r} was observed from {self.low} to {self.high}; beyond that, these "
            "estimates are extrapolated."
        )

    def public(self) -> str:
        return f"Some of these estimates are extrapolated beyond the observed {self.column!r}."


class IntervalScale(Fact):
    scale: str
    pooled: bool = False

    def brief(self) -> str:
        return f"Intervals {'pooled and ' * self.pooled}formed on the {self.scale} scale."

    def prose(self, cite: Cite) -> str:
        if not self.pooled:
            return f"Confidence intervals were formed on the {self.scale} scale."
        return (
            f"These estimates were pooled by Rubin's rules {cite('Rubin 1987')}, and their "
            f"confidence intervals formed, on the {self.scale} scale."
        )


class CovariatesHeld(Fact):
    def brief(self) -> str:
        return "Risks run from the start of follow-up, with the covariates held constant."


class TakenAsTrue(Note):
    columns: Names

    def brief(self) -> str:
        names = ", ".join(self.columns)
        return f"The new values of {names} are taken as true, not as noisy readings."


class SurvivalPooled(Fact):
    m: int
    quantity: str = "Survival"

    def brief(self) -> str:
        return f"Pooled over {self.m} imputations by Rubin's rules; counts are averages."

    def prose(self, cite: Cite) -> str:
        return (
            f"{self.quantity} was pooled over the {self.m} imputations by Rubin's rules "
            f"{cite('Rubin 1987')}, and the numbers at risk were averaged."
        )


class EmptyGroups(Note):
    groups: Names

    def brief(self) -> str:
        return f"No curve for {listing(self.groups)}, which is empty in some imputations."


class TestedJointly(Fact):
    pooled: bool

    def brief(self) -> str:
        return "Terms tested jointly by " + ("the D1 test." if self.pooled else "Wald's test.")

    def prose(self, cite: Cite) -> str:
        how = f"the D1 method {cite('Li et al. 1991')}" if self.pooled else "Wald's test"
        return f"Terms were tested jointly by {how}."


class HazardsTested(Fact):
    time_scale: str
    sandwich: bool
    m: int

    def brief(self) -> str:
        return (
            f"Score tests of a trend in each log hazard ratio with {self.time_scale}."
            + " Their variances are sandwich ones." * self.sandwich
            + f" Pooled over {self.m} imputations by the D1 test." * (self.m > 1)
        )

    def prose(self, cite: Cite) -> str:
        text = (
            "Proportional hazards were assessed by score tests of a trend in each log hazard ratio "
            f"with {self.time_scale} {cite('Grambsch and Therneau 1994')}"
            f"{', with sandwich variances' * self.sandwich}."
        )
        if self.m > 1:
            text += (
                f" These tests were pooled over the {self.m} imputations by the D1 method "
                f"{cite('Li et al. 1991')}."
            )
        return text


class HazardsAssumed(Note):
    def brief(self) -> str:
        return "Imputation assumes proportional hazards, which weakens these tests."


class HazardsUntested(Note):
    terms: Names

    def brief(self) -> str:
        return f"Too few events at different times to test {', '.join(self.terms)}."


class AssumptionsVaried(Fact):
    grids: tuple[tuple[str, tuple[float, ...]], ...]
    m: int
    method: str
    cycles: int
    seed: int

    def brief(self) -> str:
        cycles = f" after {self.cycles} cycles" * (self.cycles > 1)
        return (
            f"At each point, {self.m} imputations by method={self.method!r}{cycles}, from the same "
            f"random numbers (seed {self.seed}). The other options are those of the analysis."
        )

    def prose(self, cite: Cite) -> str:
        grids = (f"the {name} ({', '.join(f'{x:g}' for x in own)})" for name, own in self.grids)
        return (
            f"In a sensitivity analysis, we repeated the analysis over {joined(grids)}. At each "
            f"point, {self.m} imputations were drawn from the same random numbers (seed "
            f"{self.seed})."
        )


class UnmixedAt(Fallback):
    point: str

    def brief(self) -> str:
        return f"The chains had not mixed at {self.point}; analyse with more cycles=."

    def prose(self, cite: Cite) -> str:
        return f"The chains had not mixed at {self.point}."


class NoTippingPoint(Fact):
    assumption: str

    def brief(self) -> str:
        return f"No conclusion changes with the {self.assumption}."

    def prose(self, cite: Cite) -> str:
        return ""
