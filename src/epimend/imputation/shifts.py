"""Delta adjustment: supposing that the missing values differ from what the data predict."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from epimend.core.arrays import BoolArray, FloatArray, IntArray
from epimend.core.errors import DataError, OptionError
from epimend.data.expression import Call, Expression, Name
from epimend.data.scales import Scale, as_scale
from epimend.data.table import Table
from epimend.imputation.declare import as_expression
from epimend.imputation.variables import Continuous, Discrete, Variable


@dataclass(frozen=True)
class Shift:
    scale: Scale
    amount: float
    rows: BoolArray  # (n,) the gaps that it moves

    def subset(self, rows: IntArray) -> "Shift":
        return replace(self, rows=self.rows[rows])


def shift_parts(key: str, table: Table) -> tuple[Expression, Expression | None]:
    """What ``y | arm == 1`` shifts, and in which rows."""

    def parts(whole: Expression) -> tuple[Expression, Expression | None]:
        if not (isinstance(whole, Call) and whole.calls("|")):
            return whole, None
        (target, first), last = parts(whole.arguments[0]), whole.arguments[1]
        return target, last if first is None else Call("|", (first, last))

    return parts(as_expression(key, table))


def declared_shifts(
    shifts: Mapping[str, float], variables: Mapping[str, Variable], table: Table
) -> tuple[Shift, ...]:
    found = []
    for key, amount in shifts.items():
        target, condition = shift_parts(key, table)
        scale = as_scale(target)
        variable = variables.get(scale.name) if scale else None
        if scale is None or variable is None or not (variable.unknown & ~variable.informed).any():
            raise OptionError(
                f"Cannot shift {key!r}. Name an imputed column of the analysis that has missing "
                "values, alone or on a scale such as log(x); for a derived one, shift its sources."
            )
        if isinstance(variable, Discrete) and not isinstance(target, Name):
            raise OptionError(f"Shift the log odds of {variable.name!r} by its name alone.")
        # Cells with a reading, however noisy, are not missing, and stay as drawn.
        rows = variable.unknown & ~variable.informed
        if condition is not None:
            for name in condition.variables:
                table.require_complete(table[name], f"it says which rows {key!r} shifts")
            rows &= table.evaluate(condition) != 0
            if not rows.any():
                raise OptionError(f"{scale.name!r} has no gaps where {condition}. Check that test.")
        found.append(Shift(scale, float(amount), rows))
    return tuple(found)


def shifted(variable: Continuous, cells: FloatArray, shift: Shift) -> FloatArray:
    scale, gaps, cells = shift.scale, shift.rows[variable.rows], cells.copy()
    cells[:, gaps] = scale.backward(scale.forward(cells[:, gaps]) + shift.amount)
    working = variable.encode(cells)
    if not ((working > variable.bounds[0] - 1e-9) & (working < variable.bounds[1] + 1e-9)).all():
        raise DataError(
            f"A shift of {shift.amount:g} takes {scale.expression.label} outside its possible "
            "values. Shift it on a log or logit scale, or by less."
        )
    return cells


def odds_shift(variable: Discrete, shifts: list[Shift], reverse: bool) -> FloatArray:
    """(levels, n): towards the affirmative of two levels, or by each step up an ordered scale."""
    levels = np.arange(len(variable.support), dtype=float)
    if len(levels) > 2 and not variable.ordered:
        raise OptionError(f"The categories of {variable.name!r} have no order to shift along.")
    amounts = np.sum([shift.amount * shift.rows for shift in shifts], axis=0)
    return np.outer(levels[::-1] if reverse else levels, amounts)
