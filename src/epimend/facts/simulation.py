"""Facts about a simulation study."""

from epimend.core.errors import counted
from epimend.facts.fact import Cite, Fact, Note


class RunsAnalysed(Fact):
    runs: int
    seed: int

    def brief(self) -> str:
        return "Monte Carlo standard errors are in brackets."

    def prose(self, cite: Cite) -> str:
        return (
            f"We analysed {counted(self.runs, 'simulated data set')} (seed {self.seed}), and "
            "measured each analysis's bias, standard errors, mean squared error, coverage and "
            f"interval width, with Monte Carlo standard errors {cite('Morris et al. 2019')}, over "
            "the runs in which it gave an estimate."
        )


class Rehearsed(Fact):
    largest_shifts: tuple[tuple[str, float], ...]  # by analysis

    def brief(self) -> str:
        shifts = ", ".join(f"{name} {size:.1f}" for name, size in self.largest_shifts)
        return (
            "A shift is the mean distance from the estimate on the same rows unspoiled, in its "
            f"standard errors. The largest, intercept aside: {shifts}."
        )

    def prose(self, cite: Cite) -> str:
        return (
            "Each was a resample of the complete rows, spoilt by hiding values or adding error, "
            "and the estimates from the unspoilt rows stood for the truth."
        )


class RunsFailed(Note):
    analysis: str
    runs: int
    first_error: str

    def brief(self) -> str:
        return f"{self.public()} First: {self.first_error}"

    def public(self) -> str:
        """A rehearsal's errors may quote the user's own rows."""
        return f"{self.analysis} failed in {counted(self.runs, 'run')}."
