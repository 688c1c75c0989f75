"""The assumptions that a sensitivity analysis varies, and the options each value stands for."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from epimend.core.arrays import FloatArray
from epimend.core.errors import OptionError
from epimend.data.table import Table
from epimend.imputation.declare import as_expression
from epimend.imputation.errors import Error
from epimend.imputation.options import Options
from epimend.imputation.shifts import shift_parts
from epimend.models.pointwise import finite_numbers

_WORDS = {
    "errors": "error SD",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "shifts": "shift",
}


@dataclass(frozen=True)
class Assumption:
    kind: str  # a key of _WORDS
    target: str  # a column, or an expression of one
    values: FloatArray  # ascending

    @property
    def label(self) -> str:
        return f"{_WORDS[self.kind]} of {self.target}"

    @property
    def neutral(self) -> float:
        return float(self.kind in ("sensitivity", "specificity"))

    def strain(self, value: float) -> float:
        """Larger where the data say less, so that chains mix more slowly."""
        return {"errors": value, "shifts": 0}.get(self.kind, -value)


def assumptions_of(given: Mapping[str, Any], options: Options, table: Table) -> list[Assumption]:
    found = []
    for kind, grids in given.items():
        if grids is not None and not isinstance(grids, Mapping):
            raise OptionError(f"{kind}= takes a dict, such as {{'column': [0.8, 0.9, 1]}}.")
        for target, values in (grids or {}).items():
            found.append(Assumption(kind, target, np.unique(finite_numbers(f"{kind}=", values))))
    if not any(len(each.values) > 1 for each in found):
        raise OptionError(
            "Give several values of something to vary: errors=, sensitivity=, specificity= or "
            "shifts=, as in errors={'log(cd4)': [0.1, 0.2, 0.3]}."
        )
    for each in found:
        table.values(as_expression(each.target, table).variables)
        if each.kind in ("sensitivity", "specificity"):
            _check_accuracy(each, found, options)
    return sorted(found, key=lambda each: len(each.values) == 1)


def assuming(options: Options, table: Table, chosen: list[tuple[Assumption, float]]) -> Options:
    """The options, with what they said about the same columns replaced."""

    def column(key: str) -> tuple[Any, ...]:
        target, condition = shift_parts(key, table)
        return target.variables, condition

    def put(entries: Mapping[str, Any], key: str, value: Any) -> dict[str, Any]:
        same = [old for old in entries if column(old) == column(key)]
        renamed = {key if old in same else old: own for old, own in entries.items()}
        return renamed | {key: value}

    errors, shifts = options.errors, options.shifts
    for each, value in chosen:
        if each.kind == "shifts":
            shifts = put(shifts, each.target, value)
        elif each.kind == "errors":
            errors = put(errors, each.target, Error(sd=value))
        else:
            old = errors.get(each.target)
            stated = {x: getattr(old, x, None) or 1.0 for x in ("sensitivity", "specificity")}
            accuracy: dict[str, Any] = stated | {each.kind: value}
            errors = put(errors, each.target, Error(**accuracy))
    return replace(options, errors=errors, shifts=shifts)


def _check_accuracy(own: Assumption, every: list[Assumption], options: Options) -> None:
    if own.values[0] <= 0 or own.values[-1] > 1:
        raise OptionError(f"The {own.label} is a proportion, such as 0.9.")
    other = "specificity" if own.kind == "sensitivity" else "sensitivity"
    varied = any((each.kind, each.target) == (other, own.target) for each in every)
    if not varied and getattr(options.errors.get(own.target), other, None) is None:
        raise OptionError(f"Give the {other} too, as in {other}={{{own.target!r}: 0.95}}.")
