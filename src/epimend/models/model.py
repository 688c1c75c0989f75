"""A formula tied to a table, ready to be fitted to any completed version of that table."""

from collections.abc import Mapping
from dataclasses import field
from typing import Annotated, Any

import numpy as np

from epimend.core.arrays import BoolArray, FloatArray
from epimend.core.errors import (
    DataError,
    FormulaError,
    OptionError,
)
from epimend.core.options import Group, Option
from epimend.data.column import Limits
from epimend.data.design import Design
from epimend.data.expression import Name
from epimend.data.factor_building import declared_categorical
from epimend.data.factors import Distinct
from epimend.data.formula import Formula, is_levels_of, parse_formula
from epimend.data.groupings import holds_people
from epimend.data.scales import domain
from epimend.data.table import Table
from epimend.facts.fact import Fact
from epimend.facts.model import FirthPenalty, ModelFitted, Sandwich, ZeroWeight
from epimend.models.families import NAMES, family_named
from epimend.models.families.causes import with_competing
from epimend.models.families.response import Response
from epimend.models.options import Fitting
from epimend.models.summary import Summary


class Specification(Fitting):
    """An analysis model as the user states it; ``weights`` is the name of a column."""

    formula: Annotated[Formula, Option("The parsed formula.", None)] = field(kw_only=False)
    weights: Annotated[str | None, Option("Once ``with_weights`` has seen the data.", None)] = None
    needs_terms: Annotated[bool, Option("Survival curves have none.", None)] = True

    @classmethod
    def of(cls, formula: str, options: Group, **changes: Any) -> "Specification":
        return cls(parse_formula(formula), **options.keywords(Fitting) | changes)

    def table(
        self,
        data: object,
        kinds: Mapping[str, str] | None = None,
        limits: Mapping[str, Limits] | None = None,
        study: str | None = None,
    ) -> Table:
        """The data, with the columns that this model treats as categories marked as such."""
        formula = self.formula
        strata = [stratum.name for stratum in formula.strata if isinstance(stratum, Name)]
        named = [*declared_categorical(formula.factors), *strata, *formula.groups]
        return Table(
            data, {**(kinds or {}), **({study: "nominal"} if study else {})}, limits, named
        )


class Model:
    def __init__(self, specification: Specification, table: Table) -> None:
        self.specification, self.table = specification, table
        self.formula = formula = with_competing(specification.formula, specification.competing)
        for name in formula.measured:
            if table[name].kind == "empty":
                raise DataError(f"{name!r} has no values at all. Remove it from the formula.")
        self.response = _family(specification, table)(
            formula, table, specification, specification.weights
        )
        self.design = Design(
            formula.terms, table, formula.intercept, self.response.is_conditional, penalised=True
        )
        self.response.require_suitable(self.design, len(table))
        if specification.needs_terms and not self.design.names:
            raise FormulaError(f"{formula.text!r} has no term to estimate. Add a covariate.")
        if formula.response in formula.factors:
            raise FormulaError(f"{formula.response} is on both sides of the formula. Remove one.")
        self.clusters = (
            None if specification.cluster is None else table.groups(specification.cluster)
        )
        self.robust = self.response.needs_sandwich

    def values(self) -> dict[str, FloatArray]:
        return self.table.values(self.formula.variables)

    def counted_rows(self) -> BoolArray:
        weights = self.response.weights
        return np.ones(len(self.table), dtype=bool) if weights is None else weights > 0

    def complete_rows(self) -> BoolArray:
        gaps = [self.table[name].gaps for name in self.formula.measured]
        return ~np.any(gaps, axis=0)

    def named(self, chosen: BoolArray) -> list[str]:
        """Some coefficients, for a message. Those of people go by the name of their term."""
        names = np.array(self.design.names, dtype=object)
        for block in self.design.blocks:
            for factor in (factor for factor in block.factors if isinstance(factor, Distinct)):
                column = self.table[factor.argument.variables[0]]
                if holds_people(column.name, np.unique(column.observed, return_counts=True)[1]):
                    names[block.columns] = block.name
        return list(dict.fromkeys(names[chosen[: len(names)]]))

    def require_possible(self, name: str, cells: FloatArray) -> None:
        """Refuse imputed values that this formula cannot take, as when made for another."""
        formula, column = self.formula, self.table[name]
        if column.exempt is not None and not len(cells := cells[~np.isnan(cells)]):
            return
        uses = [*formula.outcome, *formula.factors, *formula.offsets, *formula.strata]
        for use in (use for use in uses if name in use.variables):
            low, high = domain(use, name)
            if formula.survival and use == formula.survival.stop and not formula.survival.start:
                low = max(low, 0)
            as_levels = is_levels_of(use, name) and (use != Name(name) or use in formula.strata)
            outside = (low, high) != (-np.inf, np.inf) and (cells.min() < low or cells.max() > high)
            if outside or (as_levels and not np.isin(cells, column.support).all()):
                raise DataError(
                    f"Some imputed values of {name!r} are impossible for {use}. Impute with this "
                    "formula, so that they respect it."
                )

    def stated(
        self,
        rows: int,
        events: float | None = None,
        kind: str = "regression",
        clusters: int | None = None,
    ) -> ModelFitted:
        response = self.response
        count = int(events) if response.counts_events and events is not None else None
        return ModelFitted(self.formula.text, f"{response.adjective} {kind}", rows, count, clusters)

    def describe(self, rows: int, events: float | None, clusters: int | None = None) -> Summary:
        response = self.response
        penalised = self.specification.penalty is not None and not response.is_linear
        stated = self.stated(rows, events, clusters=clusters)
        facts = (stated, *response.facts(), *[FirthPenalty()] * penalised, *self.sampling())
        return Summary(response.title(), response.ratio, facts)

    def sampling(self) -> list[Fact]:
        """Which rows count, and as what."""
        own, facts = self.specification, [*self.response.coding]
        if self.robust:
            facts.append(Sandwich(own.weights, own.cluster))
        if unweighted := int((~self.counted_rows()).sum()):
            facts.append(ZeroWeight(unweighted))
        return facts


def _family(specification: Specification, table: Table) -> type[Response]:
    formula, name = specification.formula, specification.family
    if name is None:
        name = next(x for x in NAMES if family_named(x).suits(formula, table))
    family = family_named(name)
    if family.is_survival != bool(formula.survival):
        need = "needs" if family.is_survival else "cannot take"
        raise OptionError(f"family={name!r} {need} an outcome of the form Surv(time, event).")
    if formula.strata and not family.takes_strata:
        if family.stratified is None:
            raise FormulaError(
                f"strata() needs a Surv() or two-valued outcome, not a {family.adjective} model. "
                "Add C(column) for a few large strata; with many small ones, that is valid only in "
                "linear and Poisson models."
            )
        return family_named(family.stratified)
    return family
