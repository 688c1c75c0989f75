"""Reading an outcome column as events or as numbers."""

import numpy as np

from epimend.core.arrays import FloatArray
from epimend.core.errors import DataError
from epimend.data.column import Column
from epimend.data.expression import Call, Expression, Literal, Name, parse_expression
from epimend.data.table import Table
from epimend.facts.fact import Fact
from epimend.facts.model import EventChosen


def event_indicator(
    outcome: Expression, table: Table, survival: bool
) -> tuple[Expression, list[Fact]]:
    """An expression that is 1 for an event or case and otherwise 0, and any choice that took."""
    if isinstance(outcome, Name) and table[outcome.name].storage == "labels":
        column = table[outcome.name]
    else:
        column = Column(outcome.label, "", table.evaluate(outcome))
    levels = [column.label(value) for value in column.support]
    if column.storage != "labels" and set(levels) <= {"0", "1"}:
        if levels != ["0", "1"] and not (survival and levels == ["1"]):
            problem = "events" if "1" not in levels else "rows without the event"
            raise DataError(f"There are no {problem} in {outcome}. Check how it is coded.")
        return table.bind(outcome), []
    # Of two numbers, the higher is the event.
    event = column.event if survival or column.storage == "labels" else 1
    if len(levels) != 2 or event is None:
        raise _undeclared_event(outcome, column)
    argument = outcome if isinstance(outcome, Name) else table.bind(outcome)
    indicator = Call("==", (argument, Literal(float(column.support[event]))))
    return indicator, [EventChosen(outcome.label, levels[event])]


def yes_or_no(table: Table, condition: str | Expression) -> FloatArray:
    """One, zero or NaN, from a condition or from a column whose values say which is yes."""
    if isinstance(condition, str):
        condition = Name(condition) if condition in table else parse_expression(condition)
    if isinstance(condition, Name) and table[condition.name].storage == "labels":
        column = table[condition.name]
        if column.event is not None:
            yes = column.values == column.support[column.event]
            return np.where(column.missing, np.nan, yes)
    else:
        column = Column(condition.label, "", table.evaluate(condition))
        if np.isin(column.support, (0, 1)).all():
            return column.values
    raise _undeclared_event(condition, column)


def _undeclared_event(outcome: Expression, column: Column) -> DataError:
    levels = [column.label(value) for value in column.support]
    if len(levels) == 1 and column.event is None:
        return DataError(
            f"{outcome} is {levels[0]!r} in every row, so none is an event. Check its coding."
        )
    examples = [f'"{x}"' if column.storage == "labels" else x for x in levels]
    examples = examples[-2 if len(levels) == 2 else -1 :] if column.is_quotable else ['"..."']
    return DataError(
        f"{outcome} takes {column.quoted()}, not just 0 and 1. Say which one is the event, as "
        f"in {' or '.join(f'{outcome} == {x}' for x in examples[::-1])}."
    )


def counts_in(outcome: Expression, table: Table, adjective: str) -> Expression:
    y = table.evaluate(outcome)
    if (wrong := (y < 0) | (np.abs(y - np.rint(y)) > 1e-8)).any():
        raise DataError(
            f"A {adjective} outcome is a count, but {outcome} is negative or fractional in "
            f"{table.name_rows(wrong)}. For rates, model the count and add offset(log(time))."
        )
    return varying_numbers(outcome, table)


def varying_numbers(outcome: Expression, table: Table) -> Expression:
    y = table.evaluate(outcome)
    if np.nanmin(y) == np.nanmax(y):
        raise DataError(f"The outcome {outcome} is the same in every row. Check how it is coded.")
    return table.bind(outcome)
