"""Columns that exist only where a condition holds, such as cigarettes a day among smokers."""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce

import numpy as np

from epimend.core.arrays import FloatArray
from epimend.core.errors import DataError, OptionError
from epimend.data.expression import COMPARISONS, Call, Expression, Name, Values, parse_expression
from epimend.data.table import Table

_TESTS = (*COMPARISONS, "&", "|", "!")


def holds(condition: Expression, values: Values) -> FloatArray:
    """One, zero, or NaN where gaps leave it open. One false part settles an "and"."""
    if not (isinstance(condition, Call) and condition.calls("&", "|", "!", "(")):
        found = condition.evaluate(values)
        return np.where(np.isnan(found), np.nan, found != 0)
    parts = [holds(part, values) for part in condition.arguments]

    if condition.calls("&", "|"):
        settling = float(condition.function == "|")
        both = parts[0] * parts[1] if condition.calls("&") else np.maximum(*parts)
        return np.where((parts[0] == settling) | (parts[1] == settling), settling, both)
    return 1 - parts[0] if condition.calls("!") else parts[0]


def all_of(conditions: list[Expression]) -> Expression:
    parts = list(dict.fromkeys(conditions))
    wrapped = [Call("(", (x,)) if x.calls("|") and len(parts) > 1 else x for x in parts]
    return reduce(lambda left, right: Call("&", (left, right)), wrapped)


def conditions_of(
    applies: Mapping[str, str | bool], sources: Mapping[str, tuple[str, ...]], table: Table
) -> dict[str, Expression]:
    """By column. One that is worked out from ``sources``, or asked only after another question,
    takes on their conditions too."""
    own = {name: _parsed(name, text, table) for name, text in applies.items() if text is not True}

    def inherited(name: str, path: tuple[str, ...]) -> list[Expression]:
        if name in path:
            raise OptionError(f"In applies= or derived=, {name!r} depends on itself.")
        parents = (*(own[name].variables if name in own else ()), *sources.get(name, ()))
        found = [x for parent in parents for x in inherited(parent, (*path, name))]
        return [*found, *([own[name]] if name in own else [])]

    every = {name: inherited(name, ()) for name in (*own, *sources)}
    return {name: all_of(parts) for name, parts in every.items() if parts}


def _parsed(name: str, text: object, table: Table) -> Expression:
    table.series(name)
    if not isinstance(text, str):
        raise OptionError(
            f"applies= takes, for {name!r}, a condition such as 'smoker == 1', or True if it "
            f"exists for everyone; not {text!r}."
        )
    condition = Name(text) if text in table else parse_expression(text)
    values = table.evaluate(condition)
    if not (condition.calls(*_TESTS) or np.isin(values[~np.isnan(values)], (0, 1)).all()):
        raise OptionError(
            f"applies= needs a condition for {name!r}, such as 'smoker == 1'; {text!r} is none."
        )
    return condition


def restrict_as_recorded(table: Table, conditions: Mapping[str, str]) -> None:
    restrict(table, {name: parse_expression(text) for name, text in conditions.items()})


def restrict(table: Table, conditions: Mapping[str, Expression]) -> None:
    """Mark where each column does not apply, so that its blanks there are no gaps."""
    marked = []
    for name, condition in conditions.items():
        column = table[name]
        exempt = holds(table.bind(condition), table.values(condition.variables)) == 0
        # Zero is a common way to write that an amount does not apply.
        stray = exempt & ~column.missing & ((column.values != 0) | (column.storage != "number"))
        if stray.any():
            raise DataError(
                f"{name!r} applies only where {condition}, but has a value in "
                f"{table.name_rows(stray)} where that is false. Empty those cells, or correct "
                "the condition."
            )
        values = np.where(exempt, np.nan, column.values)
        marked.append(replace(column, values=values, exempt=exempt))
    table.adopt(marked)
