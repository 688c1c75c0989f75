"""Finds columns that seem to be asked only of some people, as cigarettes a day are of smokers."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property, reduce

import numpy as np

from epimend.core.errors import DataError, EpimendError
from epimend.data.column import MOST_LABELS_QUOTED, Column
from epimend.data.expression import Call, Expression, Literal, Name
from epimend.data.table import Table

FEW_ANSWERS = 5  # a question with more is a list of places or times, of which some lack a column
CHANCE = 1e-4
GLIMPSE = 200


class Skips:
    """``barred`` columns, such as the studies', set no conditions."""

    def __init__(self, table: Table, barred: Collection[str]) -> None:
        self.table, self.barred = table, barred

    @cached_property
    def questions(self) -> list[Column]:
        return list(self._questions())

    def _questions(self) -> Iterator[Column]:
        table = self.table
        for name in (name for name in table.names if name not in self.barred):
            # It need not be a column that an analysis could use.
            with suppress(EpimendError, TypeError):
                few = len(set(table.series(name).array[:GLIMPSE].dropna())) <= MOST_LABELS_QUOTED
                if few and 1 < len(table[name].support) <= MOST_LABELS_QUOTED:
                    yield from [table[name]] * table[name].discrete

    def condition(self, name: str, among: Collection[str] | None = None) -> Expression | None:
        """Outside which the column is never observed; of several, the one that explains most."""
        column = self.table[name]
        if not column.gaps.any():
            return None
        others = [
            x for x in self.questions if x.name != name and (among is None or x.name in among)
        ]
        found = [each for other in others if (each := _levels_with(column, other))]
        return max(found, key=lambda each: each[0])[1] if found else None

    def require_declared(self, name: str, among: Collection[str] | None) -> None:
        if (condition := self.condition(name, among)) is not None:
            raise DataError(
                f"{name!r} is recorded only where {condition}, and the data cannot tell why. If it "
                f"does not exist elsewhere, say applies={{{name!r}: {str(condition)!r}}}; it then "
                "adds nothing there. If it exists but was not measured, say "
                f"applies={{{name!r}: True}} to impute it for everyone (--applies)."
            )


def _levels_with(column: Column, other: Column) -> tuple[int, Expression] | None:
    """The number of blanks that some levels of another column explain, and a test for the rest."""
    known = ~other.missing
    codes = np.searchsorted(other.support, other.values[known])
    sizes, seen = np.bincount(codes), np.bincount(codes, ~column.gaps[known])
    asked, inside = seen > 0, seen.sum()
    if asked.all() or inside < 0.5 * np.count_nonzero(~column.gaps):
        return None
    if asked.sum() > 1 and len(asked) > FEW_ANSWERS:
        return None
    # Were it missing as often as it is in the other levels, some value would have turned up.
    outside = sizes[~asked].sum()
    share = (seen[asked] / (sizes[asked] + 1)).min()
    if outside * np.log1p(-share) > np.log(CHANCE) or inside * np.log1p(
        -outside / sizes.sum()
    ) > np.log(CHANCE):
        return None

    def test(function: str, level: float) -> Expression:
        value = other.label(level) if other.storage == "labels" else float(level)
        return Call(function, (Name(other.name), Literal(value)))

    tests = [test("==", level) for level in other.support[asked]]
    return outside, reduce(lambda left, right: Call("|", (left, right)), tests)
