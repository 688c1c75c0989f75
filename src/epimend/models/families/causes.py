"""Which other ends of follow-up compete with the event, and which are censoring."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from epimend.core.arrays import BoolArray
from epimend.core.errors import OptionError
from epimend.data.column import MOST_LABELS_QUOTED, Column
from epimend.data.expression import Call, Expression, Literal, Name, parse_expression
from epimend.data.formula import Formula, Survival
from epimend.data.table import Table
from epimend.models.families.outcomes import event_indicator, yes_or_no

FEWEST_FOR_A_MODEL = 20  # events; rarer causes share one
_ORDERS = ("<", "<=", ">", ">=")
_CENSORING = re.compile(
    r"0|cens(or(ed|ing)?)?|(still )?alive|living|surviv(ed|or)|none|no( .*)?|.*[ -]free|"
    r"lost([ -].*)?|ltfu|end of .*"
)


@dataclass(frozen=True)
class Cause:
    label: str  # a condition, in the user's terms
    happened: Expression  # one in the rows that end so


@dataclass(frozen=True)
class Causes:
    """While there is a ``doubt``, which offers both readings, ``found`` holds all that may be."""

    found: tuple[Cause, ...] = ()
    doubt: str = ""

    def settled(self) -> "Causes":
        if self.doubt:
            raise OptionError(self.doubt)
        return self

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(cause.label for cause in self.found)

    @property
    def happened(self) -> Expression:
        return _joined("|", self.found).happened


def with_competing(formula: Formula, competing: object) -> Formula:
    """The condition becomes part of the outcome, so that its columns are read and imputed."""
    if competing is None or competing is False:
        return formula
    if formula.survival is None:
        raise OptionError("competing= needs an outcome of the form Surv(time, event).")
    if not isinstance(competing, str):
        raise OptionError(
            f"competing= takes a condition, such as 'status == 1', or False; not {competing!r}."
        )
    survival = replace(formula.survival, competing=parse_expression(competing))
    return replace(formula, survival=survival)


def causes_of(survival: Survival, event: Expression, table: Table) -> Causes:
    """``event`` is the checked indicator of the event of interest."""
    if survival.competing is not None:
        return _stated(survival, survival.competing, event, table)
    if len(event.variables) > 1:
        both = any(node.calls("&") for node in event.walk())
        return Causes(doubt=_doubt(survival, "the other rows", "died == 1") * both)
    column = table[event.variables[0]]
    if not _holds_codes(column):
        return Causes()
    is_event = event.evaluate({column.name: column.support}) == 1
    codes, named = column.support[~is_event], not any(x.calls(*_ORDERS) for x in event.walk())
    censoring = [x for x in codes if _means_censoring(column, x)]
    others = [x for x in codes if x not in censoring]
    if not others or (len(codes) == 1 and (not named or _is_yes_or_no(column, is_event))):
        return Causes()
    if not (named or _are_few(column)):  # a measurement beyond a threshold
        return Causes()
    if not (censoring or _are_few(column)):
        return Causes(doubt=_doubt(survival, "the other rows", f"{Name(column.name)} != ..."))
    if _are_few(column):
        causes = [_coded(column, x) for x in others]
    else:
        rest = _joined("&", [_coded(column, x, "!=") for x in censoring])
        causes = [Cause(rest.label, _without(event, rest.happened))]
    found = _with_enough_events(causes, table) if len(codes) > 1 else ()
    if censoring and named and column.storage == "number":
        return Causes(found)
    every = _joined("|", causes).label
    example = every if censoring else causes[-1].label
    return Causes(found, _doubt(survival, f"the other rows with {every}", example))


def _doubt(survival: Survival, rows: str, example: str) -> str:
    return (
        f"The risk of {survival.event} depends on whether {rows} were censored, or had a competing "
        "event after which it cannot happen. Name those with such an event, as in "
        f"competing={example!r} (--competing), or say competing=False (--competing false) if all "
        "were censored."
    )


def _means_censoring(column: Column, code: float) -> bool:
    return bool(_CENSORING.fullmatch(column.label(code).strip().casefold()))


def _is_yes_or_no(column: Column, is_event: BoolArray) -> bool:
    """Whether its two values only say if the event happened, as in alive == 0."""
    affirmed = column.event is not None and is_event[column.event]
    return bool(affirmed) or any(_means_censoring(column, x) for x in column.support)


def _holds_codes(column: Column) -> bool:
    whole = (column.support == np.rint(column.support)).all()
    return column.storage == "labels" or bool(whole and column.storage == "number")


def _are_few(column: Column) -> bool:
    return column.is_quotable and len(column.support) <= MOST_LABELS_QUOTED


def _coded(column: Column, code: float, test: str = "==") -> Cause:
    name, written = Name(column.name), column.label(code) if column.storage == "labels" else code
    return Cause(f"{name} {test} {Literal(written)}", Call(test, (name, Literal(float(code)))))


def _without(event: Expression, happened: Expression) -> Expression:
    return Call("&", (happened, Call("!", (event,))))


def _stated(survival: Survival, condition: Expression, event: Expression, table: Table) -> Causes:
    """The event itself never competes, so the condition may well include it."""
    holds = yes_or_no(table, condition) == 1
    holds &= event.evaluate(table.values(event.variables)) == 0
    if not holds.any():
        return Causes(
            doubt=f"No row has {condition} without {survival.event}. Correct competing=, or say "
            "competing=False (--competing false) if all the other rows were censored."
        )
    if _is_repeated(survival, holds, table):
        return Causes(
            doubt=f"{condition} holds in consecutive intervals of one follow-up, but a competing "
            "event ends it. Mark only the last interval, as time_updated(competing=) does."
        )
    column = table[condition.variables[0]]
    if condition.variables == event.variables == (column.name,) and _are_few(column):
        causes = [_coded(column, code) for code in np.unique(column.values[holds])]
        return Causes(_with_enough_events(causes, table))
    indicator = event_indicator(condition, table, survival=True)[0]
    return Causes((Cause(str(condition), _without(event, indicator)),))


def _is_repeated(survival: Survival, holds: BoolArray, table: Table) -> bool:
    """Whether a person's final status was copied to each of their rows."""
    if survival.start is None:
        return False
    start, stop = table.evaluate(survival.start), table.evaluate(survival.stop)
    continued = (holds[:-1] & holds[1:] & (stop[:-1] == start[1:])).sum()
    return bool(continued > max(2, holds.sum() / 5))


def _with_enough_events(causes: list[Cause], table: Table) -> tuple[Cause, ...]:
    def count(cause: Cause) -> float:
        return np.nansum(cause.happened.evaluate(table.values(cause.happened.variables)))

    while len(causes) > 1 and count((ranked := sorted(causes, key=count))[0]) < FEWEST_FOR_A_MODEL:
        causes = [*ranked[2:], _joined("|", ranked[:2])]
    return tuple(sorted(causes, key=lambda cause: cause.label))


def _joined(word: str, causes: Sequence[Cause]) -> Cause:
    happened = reduce(lambda a, b: Call(word, (a, b)), (cause.happened for cause in causes))
    return Cause(f" {word} ".join(sorted(cause.label for cause in causes)), happened)
