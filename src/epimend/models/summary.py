"""What goes around a result's main table."""

from dataclasses import dataclass, field, replace

import pandas as pd

from epimend.facts.fact import Fact, methods_in, notes_in
from epimend.facts.model import ImputedAsAbove
from epimend.models.basis import Basis


@dataclass(frozen=True)
class Summary:
    title: str
    ratio: str | None = None  # "Hazard ratio" or the like where estimates are its logarithm
    facts: tuple[Fact, ...] = ()  # in the order in which a paper would tell them
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)  # by caption
    basis: Basis | None = field(default=None, repr=False, compare=False)

    @property
    def methods(self) -> tuple[str, ...]:
        """What ran, a sentence each."""
        return methods_in(self.facts)

    @property
    def notes(self) -> tuple[str, ...]:
        """Every exclusion, fallback and caution, a sentence each."""
        return notes_in(self.facts)

    def adding(self, *facts: Fact) -> "Summary":
        return replace(self, facts=tuple(dict.fromkeys((*self.facts, *facts))))

    def beyond(self, main: "Summary") -> list[Fact]:
        """The facts that a reader of another result's Methods has yet to be told."""
        own, theirs = self.basis, main.basis
        if own is None or theirs is None:
            return list(self.facts)
        if own.model is theirs.model:
            return [fact for fact in self.facts if fact not in main.facts]
        if own.how_imputed is not theirs.how_imputed:
            return list(self.facts)
        facts = (ImputedAsAbove() if fact in own.how_imputed else fact for fact in self.facts)
        return list(dict.fromkeys(facts))
