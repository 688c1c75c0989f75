"""How imputations were made, in the plain values that a file can hold."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from epimend.data.missingness import gaps_in
from epimend.data.table import Table
from epimend.facts.fact import Fact
from epimend.facts.measurement import GapsFilled

STACKED = "stacked"  # the method of imputations that were made elsewhere


@dataclass(frozen=True)
class Record:
    method: str
    seed: int
    formula: str | None = None
    study: str | None = None
    across: str | None = None
    cycles: int = 0
    variables: Sequence[str] = ()  # all that took part, complete ones too
    corrected: Sequence[str] = ()  # those whose measurement error was allowed for
    models: Sequence[Sequence[str]] = ()  # variable, model, predictors
    rhat: dict[str, float] = field(default_factory=dict)
    acceptance: dict[str, float] = field(default_factory=dict)
    facts: tuple[Fact, ...] = ()
    # Of stacked imputations: the columns whose recorded values and gaps are not known exactly,
    # and those among them for which the table holds the first imputation instead.
    inexact: Sequence[str] = ()
    unrecorded: Sequence[str] = ()
    applies: dict[str, str] = field(default_factory=dict)  # by column: where it exists
    derived: dict[str, str] = field(default_factory=dict)  # by column: how it is worked out


def gaps_filled(table: Table, imputed: Collection[str], shifted: bool) -> list[Fact]:
    counts = ((name, int(gaps_in(table[name]).sum())) for name in imputed)
    found = tuple((name, count) for name, count in counts if count)
    return [GapsFilled(found, len(table), shifted)] if found else []
