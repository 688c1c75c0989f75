"""A formula tied to a table, ready to be fitted to any completed version of that table."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from epimend.core.arrays import BoolArray, FloatArray
from epimend.core.errors import (
    DataError,
    FormulaError,
    counted,
    require_choice,
)
from epimend.data.column import Limits
from epimend.data.design import Design
from epimend.data.expression import Name
from epimend.data.factor_building import declared_categorical
from epimend.data.factors import Distinct
from epimend.data.formula import Formula, is_levels_of
from epimend.data.groupings import holds_people
from epimend.data.scales import domain
from epimend.data.table import Table
from epimend.models.response import RATIOS, TITLES, Response
from epimend.models.result import Summary


@dataclass(frozen=True)
class Specification:
    """An analysis model as the user states it."""

    formula: Formula
    family: str | None = None
    weights: Any = None  # a column's name, once ``with_weights`` has seen the data
    cluster: str | None = None
    ties: str = "efron"
    penalty: str | None = None
    reml: bool = True
    needs_terms: bool = True  # survival curves have none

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
        self.formula = formula = specification.formula
        if specification.penalty is not None:
            require_choice("penalty", specification.penalty, ["firth"])
        for name in formula.measured:
            if table[name].kind == "empty":
                raise DataError(f"{name!r} has no values at all. Remove it from the formula.")
        self.response = Response(
            formula, table, specification.family, specification.weights, specification.ties
        )
        self.family = self.response.family
        self.design = Design(
            formula.terms, table, formula.intercept, self.family == "cox", penalised=True
        )
        if specification.needs_terms and not self.design.names:
            raise FormulaError(f"{formula.text!r} has no term to estimate. Add a covariate.")
        if formula.response in formula.factors:
            raise FormulaError(f"{formula.response} is on both sides of the formula. Remove one.")
        self.clusters = (
            None if specification.cluster is None else table.groups(specification.cluster)
        )
        self.robust = bool(specification.cluster or specification.weights)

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

    def describe(self, n: int, events: float, clusters: int | None) -> Summary:
        specification = self.specification
        size = [counted(n, "row")]
        if self.family not in ("gaussian", "poisson"):
            size.append(counted(int(events), "event"))
        if clusters is not None:
            size.append(counted(clusters, "cluster"))
        methods = [f"Model: {self.formula.text} ({', '.join(size)})."]
        if self.family == "cox" and specification.needs_terms:
            methods.append(f"Tied times by {specification.ties.title()}'s method.")
        if self.family == "weibull":
            methods.append("The cumulative hazard is time^shape × exp(linear predictor).")
        if specification.penalty:
            methods.append("Firth's penalised likelihood.")
        if self.robust:
            weighted = f", weighted by {specification.weights}" if specification.weights else ""
            clustered = f", clustered by {specification.cluster}" if specification.cluster else ""
            methods.append(f"Sandwich standard errors{weighted}{clustered}.")
        notes = list(self.response.notes)
        if unweighted := int((~self.counted_rows()).sum()):
            notes.append(f"Left out for zero weight: {counted(unweighted, 'row')}.")
        return Summary(TITLES[self.family], RATIOS.get(self.family), tuple(methods), tuple(notes))
