"""Which other ends of follow-up compete with the event, and which are censoring."""

import re
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from epimend.core.errors import OptionError
from epimend.data.column import MOST_LABELS_QUOTED, Column
from epimend.data.expression import Call, Expression, Literal, Name, parse_expression
from epimend.data.formula import Formula, Survival
from epimend.data.table import Table
from epimend.models.families.outcomes import event_indicator, yes_or_no

FEWEST_FOR_A_MODEL = 20  # events; rarer causes share one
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
        return _either(*self.found).happened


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
    spared = event.evaluate(table.values(event.variables)) == 0
    if survival.competing is not None:
        if found := _stated(survival.competing, event, spared, table):
            return Causes(found)
        return Causes(
            doubt=f"No row has {survival.competing} without {survival.event}. Correct competing=, "
            "or say competing=False (--competing false) if all the other rows were censored."
        )
    if len(event.variables) > 1:
        both = any(node.calls("&") for node in event.walk())
        return Causes(doubt=_doubt(survival, "the other rows", "died == 1") * both)
    column = table[event.variables[0]]
    codes = np.unique(column.values[spared])
    if not _holds_codes(column) or column.event is not None or _is_yes_or_no(column):
        return Causes()
    censoring = [x for x in codes if _CENSORING.fullmatch(column.label(x).strip().casefold())]
    if not (others := [_coded(column, x) for x in codes if x not in censoring]):
        return Causes()
    named = not any(node.calls("<", "<=", ">", ">=") for node in event.walk())
    if censoring and named and column.storage == "number":
        return Causes(_with_enough_events(others, table))
    if len(codes) == 1 and not named:
        return Causes()
    rows = " or ".join(cause.label for cause in others)
    if not column.is_quotable:
        return Causes(doubt=_doubt(survival, "the other rows", f'{Name(column.name)} == "..."'))
    doubt = _doubt(survival, f"the rows with {rows}", others[-1].label)
    return Causes(_with_enough_events(others, table) if len(codes) > 1 else (), doubt)


def _doubt(survival: Survival, rows: str, example: str) -> str:
    return (
        f"The risk of {survival.event} depends on whether {rows} were censored, or had a competing "
        "event after which it cannot happen. Name those with such an event, as in "
        f"competing={example!r} (--competing), or say competing=False (--competing false) if all "
        "were censored."
    )


def _is_yes_or_no(column: Column) -> bool:
    return column.storage != "labels" and bool(np.isin(column.support, (0, 1)).all())


def _holds_codes(column: Column) -> bool:
    whole = (column.support == np.rint(column.support)).all()
    return column.storage == "labels" or bool(whole and column.storage == "number")


def _coded(column: Column, code: float) -> Cause:
    name, written = Name(column.name), column.label(code) if column.storage == "labels" else code
    return Cause(f"{name} == {Literal(written)}", Call("==", (name, Literal(float(code)))))


def _stated(
    condition: Expression, event: Expression, spared: np.ndarray, table: Table
) -> tuple[Cause, ...]:
    """The event itself never competes, so the condition may well include it."""
    holds = (yes_or_no(table, condition) == 1) & spared
    if not holds.any():
        return ()
    if condition.variables == event.variables and len(event.variables) == 1:
        column = table[event.variables[0]]
        codes = np.unique(column.values[holds])
        if _holds_codes(column) and column.is_quotable and len(codes) <= MOST_LABELS_QUOTED:
            return _with_enough_events([_coded(column, code) for code in codes], table)
    indicator = event_indicator(condition, table, survival=True)[0]
    return (Cause(str(condition), Call("&", (indicator, Call("!", (event,))))),)


def _with_enough_events(causes: list[Cause], table: Table) -> tuple[Cause, ...]:
    def count(cause: Cause) -> float:
        return np.nansum(cause.happened.evaluate(table.values(cause.happened.variables)))

    while len(causes) > 1 and count((ranked := sorted(causes, key=count))[0]) < FEWEST_FOR_A_MODEL:
        causes = [*ranked[2:], _either(*ranked[:2])]
    return tuple(sorted(causes, key=lambda cause: cause.label))


def _either(*causes: Cause) -> Cause:
    happened = reduce(lambda a, b: Call("|", (a, b)), (cause.happened for cause in causes))
    return Cause(" | ".join(sorted(cause.label for cause in causes)), happened)
