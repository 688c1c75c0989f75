"""Facts about events that compete with the one of interest."""

from epimend.core.errors import joined
from epimend.facts.fact import Cite, Fact, Fallback, Names
from epimend.facts.model import ModelFitted


class CauseSpecific(Fact):
    causes: Names

    def brief(self) -> str:
        return f"Hazards are cause-specific, with {joined(self.causes)} competing."

    def prose(self, cite: Cite) -> str:
        return (
            "Hazard ratios are cause-specific: follow-up was censored at a competing event "
            f"({joined(self.causes)})."
        )


class AbsoluteRisk(Fact):
    causes: Names

    def brief(self) -> str:
        each = "a model each" if len(self.causes) > 1 else "a model"
        return (
            f"Risks allow for competing events ({joined(self.causes)}), by {each} with the same "
            "terms. If those rows were only censored, say competing=False."
        )

    def prose(self, cite: Cite) -> str:
        return (
            "Absolute risks combined cause-specific models, with the same terms, of the event and "
            f"of {joined(self.causes)} {cite('Benichou and Gail 1990')}. Their cumulative hazard "
            "is that of the subdistribution, −log(1 − risk)."
        )


class CompetingPenalised(Fallback):
    cause: str

    def brief(self) -> str:
        return f"The model of {self.cause} had an infinite estimate, so it took Firth's penalty."


class CompetingCensored(Fallback):
    """``causes`` is empty where the data do not say which they are."""

    causes: Names

    def brief(self) -> str:
        return (
            f"{self.public()} If they rule out the event, one minus survival overstates its risk: "
            "use cumulative_incidence. If not, say competing=False."
        )

    def public(self) -> str:
        which = f"Rows with {joined(self.causes)}" if self.causes else "All other exits"
        return f"{which} were treated as censored."


class CompetingEvents(Fact):
    causes: Names

    def brief(self) -> str:
        return f"Competing events: {joined(self.causes) if self.causes else 'none'}."

    def prose(self, cite: Cite) -> str:
        if not self.causes:
            return "No other event was taken to compete."
        return f"Follow-up that ended with {joined(self.causes)} counted as a competing event."


class IncidenceEstimated(ModelFitted):
    def prose(self, cite: Cite) -> str:
        return (
            f"We estimated cumulative incidence {cite('Aalen and Johansen 1978')}, as "
            f"{self.formula}, in {self._size()}."
        )


class Subdistribution(Fact):
    by_stratum: bool

    def brief(self) -> str:
        return (
            "Those with a competing event stay at risk, weighted by the chance of remaining "
            f"uncensored{' in their stratum' * self.by_stratum}. Tied times by Breslow's method."
        )

    def prose(self, cite: Cite) -> str:
        return (
            f"In this model of the subdistribution hazard {cite('Fine and Gray 1999')}, people "
            "with a competing event stayed at risk, weighted by the Kaplan-Meier probability of "
            f"remaining uncensored{' in their stratum' * self.by_stratum}, which was taken not to "
            "depend on the covariates. Variances allowed for the estimation of these weights, and "
            "tied event times were handled by Breslow's method."
        )


class WeighedByCauses(Fact):
    causes: Names

    def prose(self, cite: Cite) -> str:
        return (
            f"That likelihood included cause-specific Cox models, with the same terms, of "
            f"{joined(self.causes)} {cite('Bartlett and Taylor 2016')}."
        )
