"""Logistic regression."""

import numpy as np
from scipy import special

from epimend.core.arrays import BoolArray, FloatArray, IntArray
from epimend.core.errors import DataError
from epimend.data.design import Design
from epimend.data.expression import Expression, Name, Values
from epimend.data.factors import Distinct
from epimend.data.formula import Formula
from epimend.data.groupings import are_small_sets
from epimend.data.table import Table
from epimend.facts.fact import Fact
from epimend.models.families.outcomes import event_indicator
from epimend.models.families.response import Link, Response
from epimend.stats.glm import Binomial
from epimend.stats.likelihood import Outcome


def _expit_slope(log_odds: FloatArray) -> FloatArray:
    return special.expit(log_odds) * special.expit(-log_odds)


class BinomialResponse(Response):
    name, adjective, ratio = "binomial", "logistic", "Odds ratio"
    link = Link("Risk", "log odds", special.expit, _expit_slope)
    is_binary = takes_random_effects = True
    stratified = "clogit"

    @classmethod
    def suits(cls, formula: Formula, table: Table) -> bool:
        if formula.response is None:
            return False
        if isinstance(formula.response, Name):
            column = table[formula.response.name]
            return column.kind == "binary" or column.storage == "labels"
        values = table.evaluate(formula.response)
        return len(np.unique(values[~np.isnan(values)])) <= 2

    def read_outcome(self, table: Table) -> tuple[Expression, list[Fact]]:
        return event_indicator(self.formula.outcome[-1], table, survival=False)

    def likelihood(
        self, values: Values, weights: FloatArray | None, groups: IntArray | None = None
    ) -> Outcome:
        return Binomial(self.y.evaluate(values), weights, self.offset(values))

    def require_suitable(self, design: Design, rows: int) -> None:
        """With an intercept for each pair, an odds ratio is squared, however many they are."""
        for block in () if self.options.penalty else design.blocks:
            factor, *others = block.factors
            if (
                not others
                and isinstance(factor, Distinct)
                and are_small_sets(len(factor.levels), rows)
            ):
                raise DataError(
                    f"{block.name} has {len(factor.levels):,} levels for {rows:,} rows, and so "
                    "many intercepts inflate every odds ratio. Write "
                    f"strata({factor.argument}) instead, for conditional logistic regression."
                )

    def needed_outcomes(self, y: FloatArray) -> list[BoolArray]:
        return [y > 0, y == 0]


FAMILY = BinomialResponse
