"""Finds columns that seem to be asked only of some people, as cigarettes a day are of smokers."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property, reduce

import numpy as np

from epimend.core.arrays import BoolArray
from epimend.core.errors import DataError, EpimendError
from epimend.data.column import MOST_LABELS_QUOTED, Column
from epimend.data.conditions import all_of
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
        """Outside which the column is never observed: the test that explains most of its blanks,
        and any that explain more among the rest."""
        column = self.table[name]
        tests: list[Expression] = []
        if not column.gaps.any():
            return None
        others = [
            x for x in self.questions if x.name != name and (among is None or x.name in among)
        ]
        rows = np.ones(len(column.values), dtype=bool)
        while found := [each for other in others if (each := _levels_with(column, other, rows))]:
            unasked, test = max(found, key=lambda each: each[0].sum())
            rows, tests = rows & ~unasked, [*tests, test]
        return all_of(tests) if tests else None

    def require_declared(self, name: str, among: Collection[str] | None) -> None:
        if (condition := self.condition(name, among)) is not None:
            raise DataError(
                f"{name!r} is recorded only where {condition}, and the data cannot tell why. If it "
                f"does not exist elsewhere, say applies={{{name!r}: {str(condition)!r}}}; it then "
                "adds nothing there. If it exists but was not measured, say "
                f"applies={{{name!r}: True}} to impute it for everyone (--applies)."
            )


def _levels_with(
    column: Column, other: Column, rows: BoolArray
) -> tuple[BoolArray, Expression] | None:
    """Among some rows: those whose blanks another column's levels explain; a test for the rest."""
    known, count = rows & ~other.missing, len(other.support)
    codes = np.searchsorted(other.support, other.values[known])
    sizes, seen = np.bincount(codes, None, count), np.bincount(codes, ~column.gaps[known], count)
    asked, inside = seen > 0, seen.sum()
    outside = sizes[~asked].sum()
    if not (outside and inside) or inside < 0.5 * np.count_nonzero(~column.gaps):
        return None
    if asked.sum() > 1 and count > FEW_ANSWERS:
        return None
    # Were it missing as often as it is in the other levels, some value would have turned up.
    share = (seen[asked] / (sizes[asked] + 1)).min()
    if max(outside * np.log1p(-share), inside * np.log1p(-outside / sizes.sum())) > np.log(CHANCE):
        return None

    def test(level: float) -> Expression:
        value = other.label(level) if other.storage == "labels" else float(level)
        return Call("==", (Name(other.name), Literal(value)))

    either = reduce(lambda left, right: Call("|", (left, right)), map(test, other.support[asked]))
    return known & ~np.isin(other.values, other.support[asked]), either
