"""The rows whose true outcome is known: another study's, or some of the main study's own."""

from dataclasses import dataclass

import numpy as np

from epimend.core.arrays import BoolArray, FloatArray
from epimend.core.errors import DataError, OptionError, listing
from epimend.data.column import Column
from epimend.data.expression import Expression, Name, parse_expression
from epimend.data.table import Table
from epimend.facts.fact import Fact
from epimend.facts.model import EventChosen
from epimend.facts.posterior import OwnTruthUnused
from epimend.models.model import Model


@dataclass(frozen=True)
class Validation:
    table: Table  # the main table itself if internal
    internal: bool
    truth: FloatArray  # 0 or 1 for each row of the table; NaN where not validated
    recorded: FloatArray
    facts: tuple[Fact, ...]

    @property
    def rows(self) -> BoolArray:
        return ~np.isnan(self.truth)


def read_validation(outcome: Model, external: Table | None, truth: str | None) -> Validation | None:
    if truth is None:
        if external is not None:
            raise OptionError("Name the validation data's column of true values with truth=.")
        return None
    if not isinstance(truth, str):
        raise OptionError(f"truth= is the name of a column, not {type(truth).__name__}.")
    # With imputations this is the table before imputing: an imputed truth validates nothing.
    main, response = outcome.table, outcome.response
    table = main if external is None else external
    expression = _truth_expression(truth, table)
    if set(expression.variables) & set(outcome.formula.variables):
        raise OptionError(
            f"truth={truth!r} is also in the formula. Put the recorded outcome on the formula's "
            "left side, and give truth= the column that holds the true one."
        )
    require_columns(table, response.outcome_variables, "the recorded outcome")
    for name in response.outcome_variables:
        if not _coded_like(table[name], main[name]) and len(main[name].support) == 2:
            raise DataError(
                f"{name!r} takes {table[name].quoted()} in the validation data but "
                f"{main[name].quoted()} in the main data. Code it the same way in both."
            )
    recorded = response.y.evaluate(main.values_of(table.frame, response.outcome_variables))
    true_values, facts = _true_values(expression, table, outcome)
    unread = np.where(np.isnan(true_values), 0.0, recorded)
    reason = "a reading is needed to compare with the truth"
    table.require_complete(Column(str(outcome.formula.response), "", unread), reason)
    if external is not None:
        for name in expression.variables:
            table.require_complete(table[name], "every validation row needs its true value")
        if all(name in main for name in expression.variables):
            facts.append(OwnTruthUnused(truth))
    elif np.isnan(true_values).all():
        raise DataError(f"{truth!r} is empty. Fill it in for the rows that were validated.")
    return Validation(table, external is None, true_values, recorded, tuple(facts))


def require_columns(table: Table, names: tuple[str, ...], purpose: str) -> None:
    if absent := [name for name in names if name not in table]:
        raise DataError(
            f"There is no column {listing(absent)} for {purpose}: the main and the validation "
            "data both need it, under the same name."
        )


def _truth_expression(truth: str, table: Table) -> Expression:
    is_comparison = truth not in table and any(sign in truth for sign in "=<>")
    expression = parse_expression(truth) if is_comparison else Name(truth)
    for name in expression.variables:
        table.series(name)
    return expression


def _true_values(truth: Expression, table: Table, outcome: Model) -> tuple[FloatArray, list[Fact]]:
    """A column with the recorded outcome's own two codes is read as that outcome is."""
    if not isinstance(truth, Name):
        column = Column(truth.label, "", table.evaluate(truth))
    else:
        column = table[truth.name]
        name, *others = outcome.response.outcome_variables
        recorded = outcome.table[name]
        if not others and len(recorded.support) == 2 and _coded_like(column, recorded):
            meaning = outcome.response.y.evaluate({name: recorded.support})
            event = _levels(recorded)[int(meaning.argmax())]
            is_event = [*(level == event for level in _levels(column)), np.nan]
            values = np.array(is_event)[np.searchsorted(column.support, column.values)]
            return values, [] if event == "1" else [EventChosen(truth.label, event, true=True)]
    if column.storage == "labels" or not set(column.support) <= {0, 1}:
        last = _levels(column)[-1] if column.is_quotable else "..."
        example = f'"{last}"' if column.storage == "labels" else last
        raise DataError(
            f"{truth.label!r} takes {column.quoted()}. Code it like the "
            f"recorded outcome, or say which value is the event, as in "
            f"truth='{truth} == {example}'."
        )
    return column.values, []


def _levels(column: Column) -> list[str]:
    """As text, with False and True the same as 0 and 1."""
    if column.storage == "boolean":
        return [str(int(value)) for value in column.support]
    return [column.label(value) for value in column.support]


def _coded_like(column: Column, model: Column) -> bool:
    return set(_levels(column)) <= set(_levels(model))
