"""How a model with random effects was fitted."""

from epimend.core.errors import counted, listing
from epimend.facts.fact import Cite, Fact, Fallback, Names


class RandomEffects(Fact):
    factors: tuple[tuple[str, int], ...]  # each with its number of groups
    method: str

    @property
    def _groups(self) -> str:
        return " and ".join(f"{counted(n, 'group')} of {name}" for name, n in self.factors)

    def brief(self) -> str:
        return (
            f"Random effects for {self._groups}, by {self.method}; t intervals allow for the "
            "number of groups."
        )

    def prose(self, cite: Cite) -> str:
        return (
            f"It had normal random effects for {self._groups} and was fitted by {self.method}, "
            "with t intervals that allow for the number of groups. Intervals for variance "
            "components were from Satterthwaite's chi-squared approximation."
        )


class LaplaceRough(Fallback):
    avoidable: bool  # quadrature was turned off

    def brief(self) -> str:
        return self.public() + " Leave quadrature on to avoid this." * self.avoidable

    def public(self) -> str:
        return (
            "Groups hold too little information for the Laplace approximation to be exact, which "
            "tends to understate variances and effects."
        )


class QuadratureUnsettled(Fallback):
    def brief(self) -> str:
        return (
            "The estimates still moved between the two finest quadrature rules, as they do when "
            "the outcome hardly varies within groups."
        )


class EffectsAbsorbed(Fallback):
    effects: Names

    def brief(self) -> str:
        return f"The fixed effects absorb the random {listing(self.effects)}; its variance is zero."


class SingularVariance(Fallback):
    def brief(self) -> str:
        return "A variance was estimated at zero, or a correlation at ±1."


class TypicalGroup(Fact):
    def brief(self) -> str:
        return (
            "Predictions are for a group whose random effects are zero: the median over groups, "
            "which for a risk or a rate is not the mean."
        )
