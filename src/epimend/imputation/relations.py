"""Columns that are worked out from others, and columns that exist only under a condition.

Neither kind is imputed as it stands. Imputation keeps to a formula in which a derived column gives
way to its expression, and a conditional one is multiplied by its condition.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from epimend.core.arrays import BoolArray, FloatArray
from epimend.core.errors import DataError, OptionError, listing
from epimend.data.column import Column
from epimend.data.conditions import conditions_of, holds, restrict
from epimend.data.expression import Call, Expression, Literal, Name, Values, parse_expression
from epimend.data.formula import Formula, Term, variables_of
from epimend.data.table import Table
from epimend.facts.columns import OnlyWhere, RelationBroken, WorkedOut
from epimend.facts.fact import Fact
from epimend.imputation.constraints import PRECISION, Constraint, rounded, unit_of
from epimend.imputation.options import Options
from epimend.imputation.relation_search import agreement

MOST_SLIPS = 0.05  # of the rows, that may break a declared relation


def declared_derived(options: Options) -> dict[str, Expression]:
    for name, text in options.derived.items():
        if not isinstance(text, str):
            raise OptionError(f"derived= takes an expression for {name!r}, as text; not {text!r}.")
    return {name: parse_expression(text) for name, text in options.derived.items()}


def with_derived(frame: pd.DataFrame, options: Options) -> pd.DataFrame:
    """With any declared column that it lacks, worked out where its sources allow."""
    derived = declared_derived(options)
    for name in (name for name in derived if name not in frame.columns):
        table = Table(frame, limits=options.limit_ranges)
        frame = frame.assign(**{name: table.evaluate(_in_sources(name, derived))})
    return frame


def declared_conditions(table: Table, options: Options) -> dict[str, Expression]:
    sources = {name: each.variables for name, each in declared_derived(options).items()}
    return conditions_of(options.applies, sources, table)


def substituted(expression: Expression, by: Mapping[str, Expression]) -> Expression:
    if isinstance(expression, Name) and expression.name in by:
        return Call("I", (by[expression.name],))
    if not isinstance(expression, Call):
        return expression
    keywords = tuple((key, substituted(value, by)) for key, value in expression.keywords)
    return Call(
        expression.function, tuple(substituted(x, by) for x in expression.arguments), keywords
    )


def _in_sources(name: str, derived: Mapping[str, Expression]) -> Expression:
    """A column's expression, in columns that are not derived themselves."""
    expression = derived[name]
    for _ in derived:
        expression = substituted(expression, derived)
    if not derived.keys().isdisjoint(expression.variables):
        raise OptionError(f"In derived=, {name!r} depends on itself.")
    return expression


@dataclass(frozen=True)
class Derivation:
    expression: Expression  # bound to the table
    unit: float  # to which the column is rounded
    everywhere: bool  # a source is corrected for error, so even its recorded values change

    def __call__(self, values: Values) -> FloatArray:
        with np.errstate(all="ignore"):
            return rounded(self.expression.evaluate(values), self.unit)


@dataclass
class Relations:
    table: Table  # with the values that the relations settle
    expressions: dict[str, Expression] = field(default_factory=dict)  # of the derived columns
    conditions: dict[str, Expression] = field(default_factory=dict)
    derived: dict[str, Derivation] = field(default_factory=dict)
    constraints: list[Constraint] = field(default_factory=list)
    facts: list[Fact] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        table: Table,
        derived: dict[str, Expression],
        conditions: dict[str, Expression],
        noisy: Collection[str],
    ) -> "Relations":
        """``noisy`` columns are corrected for error, or have a detection limit."""
        if not (derived or conditions):
            return cls(table)
        relations = cls(table.subset(np.arange(len(table))))
        relations.expressions = {name: _in_sources(name, derived) for name in derived}
        relations.conditions = conditions
        for name, condition in conditions.items():
            relations._add_condition(name, condition, noisy)
        for name, expression in derived.items():
            relations._add_derived(name, expression, noisy)
        # A value that one relation settles may settle more in another.
        for _ in relations.constraints:
            if not sum(map(relations._deduce, range(len(relations.constraints)))):
                break
        restrict(relations.table, relations.tests)
        return relations

    @cached_property
    def tests(self) -> dict[str, Expression]:
        """The conditions, in columns that are not derived."""
        return {name: substituted(x, self.expressions) for name, x in self.conditions.items()}

    def _constrain(
        self,
        expression: Expression,
        target: FloatArray,
        tolerance: float,
        unsettled: BoolArray | None = None,
    ) -> None:
        table = self.table
        sources = tuple(table[name] for name in expression.variables)
        self.constraints.append(
            Constraint(table.bind(expression), target, tolerance, sources, unsettled)
        )

    def _deduce(self, k: int) -> bool:
        table = self.table

        def current() -> Constraint:
            sources = tuple(table[x.name] for x in self.constraints[k].sources)
            return replace(self.constraints[k], sources=sources)

        before = current()
        table.adopt(before.deduced())
        self.constraints[k] = current()
        return bool(self.constraints[k].open.sum() < before.open.sum())

    def _add_condition(self, name: str, condition: Expression, noisy: Collection[str]) -> None:
        test = substituted(condition, self.expressions)
        if doubtful := [x for x in test.variables if x in noisy]:
            raise OptionError(
                f"{name!r} applies where {condition}, which was decided by {listing(doubtful)} as "
                "recorded, so that cannot also be corrected. Leave it out of errors= and limits=."
            )
        restrict(self.table, {name: test})
        table, blank = self.table, self.table[name].missing
        unsettled = np.isnan(holds(table.bind(test), table.values(test.variables)))
        telling = unsettled if (unsettled & ~blank).any() else None
        self._constrain(test, np.where(blank, np.nan, 1), 0, telling)
        self.facts.append(OnlyWhere(name, str(condition)))

    def _add_derived(self, name: str, stated: Expression, noisy: Collection[str]) -> None:
        table, expression = self.table, self.expressions[name]
        column, sources = table[name], [table[x] for x in stated.variables]
        if name in noisy or column.storage not in ("number", "boolean"):
            raise OptionError(
                f"{name!r} is worked out from {listing(stated.variables)}, so it must hold "
                "numbers, and any error or limit belongs to those. Or leave it out of derived=."
            )
        table.evaluate(stated)
        distance, agrees = agreement(column, table.bind(stated), sources)
        if len(agrees) and 1 - agrees.mean() > MOST_SLIPS:
            raise DataError(
                f"{name!r} is not {stated} in {(~agrees).sum():,} of the {len(agrees):,} rows that "
                f"have them all; it differs by up to {np.nanmax(distance):.3g}. Check the "
                "expression and its units, or leave it out of derived=."
            )
        if not agrees.all():
            self.facts.append(RelationBroken(name, str(stated), int((~agrees).sum())))
        unit, corrected = unit_of(column), not set(noisy).isdisjoint(expression.variables)
        usual = distance[agrees].max(initial=0) if len(agrees) else unit / 2
        # Rounding may not take it further from its expression than the recorded values lie.
        unit = unit if usual > 0.45 * unit else unit / 10 if usual > 0.045 * unit else 1e-9 * unit
        self.derived[name] = Derivation(table.bind(expression), unit * (not corrected), corrected)
        self.facts.append(WorkedOut(name, str(stated)))
        if not corrected:
            self._constrain(
                expression, column.values, usual + PRECISION * 1e-3 * column.observed.std()
            )
        if column.discrete and not corrected:
            self._constrain(_within(expression, column), np.where(column.missing, 1, np.nan), 0)

    def restated(self, formula: Formula) -> Formula:
        """The formula that imputation keeps to."""
        fixed = variables_of(*formula.outcome, *formula.strata, *formula.offsets)
        if barred := [name for name in fixed if name in self.conditions]:
            raise OptionError(
                f"{barred[0]!r} exists only where {self.conditions[barred[0]]}, so it cannot be an "
                "outcome, offset or stratum for everyone. Analyse only the rows where it applies."
            )

        # A condition on two-valued columns alone is spanned by them, and they predict anyway.
        one, terms = self._factor, self.terms
        tests = dict.fromkeys(gate for term in formula.terms for gate in self.gates(term))
        own = [(x,) for x in tests if [len(self.table[y].support) for y in x.variables] != [2]]
        changes: dict[str, Any] = {
            "response": formula.response and one(formula.response),
            "terms": tuple(sorted(dict.fromkeys((*terms(formula.terms), *own)), key=len)),
            "strata": tuple(map(one, formula.strata)),
            "offsets": tuple(map(one, formula.offsets)),
            "bars": tuple(replace(bar, terms=terms(bar.terms)) for bar in formula.bars),
        }
        if survival := formula.survival:
            parts = survival.start and one(survival.start), one(survival.stop), one(survival.event)
            changes["survival"] = type(survival)(*parts)
        return replace(formula, **changes)

    def terms(self, own: tuple[Term, ...]) -> tuple[Term, ...]:
        return tuple(dict.fromkeys((*map(self._factor, x), *self.gates(x)) for x in own))

    def _factor(self, expression: Expression) -> Expression:
        changed = substituted(expression, self.expressions)
        nominal = (
            isinstance(expression, Name) and self.table.kinds.get(expression.name) == "nominal"
        )
        return Call("C", (changed,)) if nominal and changed is not expression else changed

    def gates(self, term: Term) -> Term:
        tests = (self.tests.get(name) for name in variables_of(*term))
        return tuple(dict.fromkeys(Call("I", (test,)) for test in tests if test))

    @property
    def names(self) -> tuple[str, ...]:
        """Every column that takes part."""
        every = {**self.tests, **self.expressions}
        sources = variables_of(*self.tests.values(), *self.expressions.values())
        return tuple(dict.fromkeys((*every, *sources)))

    def complete(self, values: dict[str, FloatArray]) -> None:
        """Make one imputation's columns keep to every relation."""
        for constraint in (each for each in self.constraints if len(each.rows)):
            for name, cells in constraint.mended(values, None).items():
                values[name][constraint.rows] = cells
        for name, derive in self.derived.items():
            column = self.table[name]
            values[name] = np.where(
                column.missing | derive.everywhere, derive(values), column.values
            )
        tests = {name: holds(self.table.bind(test), values) for name, test in self.tests.items()}
        for name, applies in tests.items():
            values[name] = np.where(
                (applies == 1) | ~self.table[name].missing, values[name], np.nan
            )


def _within(expression: Expression, column: Column) -> Expression:
    """The last of some indicators, say, cannot be one less the rest if that is negative."""
    low, high = (Literal(float(end)) for end in column.support[[0, -1]] + [-1e-6, 1e-6])
    return Call("&", (Call(">", (expression, low)), Call("<", (expression, high))))
