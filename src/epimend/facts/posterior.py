"""Facts about the Bayesian model of a misclassified outcome."""

from epimend.core.errors import counted, listing
from epimend.facts.fact import Cite, ErrorModel, Fact, Fallback, Names, Note


class OutcomeMisread(ErrorModel):
    measures: Names  # sensitivity and specificity, each as it was fixed, counted or modelled
    regressed: bool

    def brief(self) -> str:
        return f"Misclassification: {'; '.join(self.measures)}."

    def prose(self, cite: Cite) -> str:
        return (
            "The recorded outcome was tied to the true one within one Bayesian model "
            f"{cite('Mutsvari et al. 2013')}, with {' and '.join(self.measures)}"
            f"{', where ~ denotes a logistic regression' * self.regressed}."
        )


class Validated(Fact):
    internal: bool
    rows: int
    positive: int

    def brief(self) -> str:
        return (
            f"{'Internal' if self.internal else 'External'} validation: "
            f"{counted(self.rows, 'row')}, {self.positive:,} truly positive."
        )

    def prose(self, cite: Cite) -> str:
        rows, positive = counted(self.rows, "row"), f"({self.positive:,} truly positive)"
        if self.internal:
            return f"The true outcome was known in {rows} of these data {positive}."
        return (
            f"External validation data of {rows} {positive} were assumed to share the main study's "
            "sensitivity and specificity, given any covariates in their models."
        )


class PriorScales(Fact):
    scales: tuple[tuple[str, float], ...]

    def brief(self) -> str:
        return f"Prior scales, with continuous covariates standardised: {self._listed()}."

    def prose(self, cite: Cite) -> str:
        return (
            "Estimated coefficients had zero-centred normal priors and any random-intercept SDs "
            f"half-normal ones, with continuous covariates standardised (scales: {self._listed()})."
        )

    def _listed(self) -> str:
        return ", ".join(f"{name} {scale:g}" for name, scale in self.scales)


class PosteriorSampled(Fact):
    seed: int
    chains: int
    draws: int
    imputations: int
    rhat: float
    effective_size: float
    divergences: int

    def brief(self) -> str:
        return f"No-U-Turn sampler, seed {self.seed}: {self._run()}; {self._checks()}."

    def prose(self, cite: Cite) -> str:
        mixed = ", whose posteriors were mixed" * (self.imputations > 1)
        return (
            f"The No-U-Turn sampler (seed {self.seed}) ran {self._run()}{mixed}. Its diagnostics "
            f"{cite('Vehtari et al. 2021')} were: {self._checks()}."
        )

    def _run(self) -> str:
        each = f" for each of {self.imputations} imputations" * (self.imputations > 1)
        return f"{counted(self.chains, 'chain')} of {self.draws:,} draws{each}"

    def _checks(self) -> str:
        return (
            f"largest R-hat {self.rhat:.3f}, smallest effective size {self.effective_size:,.0f}, "
            f"{counted(self.divergences, 'divergence')}"
        )


class InterceptsIntegrated(Fact):
    column: str

    def brief(self) -> str:
        return f"The intercepts of {self.column} were integrated out by quadrature."


class PosteriorMeans(Fact):
    conditional: bool

    def brief(self) -> str:
        return (
            "Estimates are posterior means, with equal-tailed credible intervals."
            + " Odds ratios are conditional on the random intercepts." * self.conditional
        )


class NotConverged(Fallback):
    failure: str

    def brief(self) -> str:
        return f"DO NOT REPORT THESE NUMBERS. {self.failure}"


class OwnTruthUnused(Note):
    truth: str

    def brief(self) -> str:
        return f"The main data's own {self.truth!r} was not used; to use it, leave out validation=."


class ValidationUnused(Note):
    def brief(self) -> str:
        return "The validation data were not used, as both measures were given."


class CountsJoined(Fallback):
    def brief(self) -> str:
        return "The validated rows were added to the published counts."


class QuadratureFailed(Fallback):
    def brief(self) -> str:
        return "Quadrature was not accurate enough for these data, so every intercept was sampled."


class StepsShortened(Fallback):
    def brief(self) -> str:
        return "The chains were run again with shorter steps, because of divergences."


class TrajectoriesFixed(Fallback):
    def brief(self) -> str:
        return "The chains mixed slowly, and were run again with long trajectories of fixed length."


class Diverged(Note):
    def brief(self) -> str:
        return "Some draws were divergent, so the far tails of the posterior may be under-explored."


class FewPosteriors(Note):
    m: int
    shortfall: float

    def brief(self) -> str:
        return (
            f"Mixing only {self.m} imputations understates a posterior variance by about "
            f"{self.shortfall:.0%}. Use more imputations."
        )


class PriorDriven(Note):
    parameters: Names

    def brief(self) -> str:
        return (
            f"The data say little about {listing(self.parameters)}, or bound it on one side only, "
            "so the prior matters: see prior_sensitivity()."
        )


class NearChance(Note):
    probability: float
    pattern: str

    def brief(self) -> str:
        return (
            f"Sensitivity plus specificity is at most 1 with probability {self.probability:.0%} "
            f"where {self.pattern}."
        )


class FewGroups(Note):
    columns: Names

    def brief(self) -> str:
        return (
            f"With so few groups of {listing(self.columns)}, the prior of its SD pulls the "
            "prevalence towards one half. Consider a fixed effect instead."
        )


class PriorsVaried(Fact):
    factors: tuple[float, ...]

    def brief(self) -> str:
        factors = " and ".join(f"{factor:g}" for factor in self.factors)
        return f"The model was refitted with the coefficients' prior SDs multiplied by {factors}."
