"""Conditional logistic regression, of matched sets or any other strata."""

import numpy as np

from epimend.core.arrays import FloatArray, IntArray
from epimend.core.errors import DataError, FormulaError, OptionError
from epimend.data.design import Design
from epimend.data.expression import Expression, Values
from epimend.data.formula import Formula
from epimend.data.table import Table
from epimend.facts.fact import Cite, Fact
from epimend.models.families.binomial import BinomialResponse
from epimend.stats.codes import compact
from epimend.stats.likelihood import Outcome


class CasesConditioned(Fact):
    strata: str

    def brief(self) -> str:
        return f"Conditional on the number of cases in each {self.strata}."

    def prose(self, cite: Cite) -> str:
        return (
            f"The likelihood was conditional on the number of cases in each {self.strata}, so "
            "those with only cases or only controls added nothing."
        )


class ConditionalLogisticResponse(BinomialResponse):
    name, adjective = "clogit", "conditional logistic"
    takes_random_effects = False
    is_conditional = takes_strata = True

    @classmethod
    def suits(cls, formula: Formula, table: Table) -> bool:
        return bool(formula.strata) and super().suits(formula, table)

    def read_outcome(self, table: Table) -> tuple[Expression, list[Fact]]:
        if not self.strata:
            raise FormulaError("Name the matched sets, as in case ~ exposure + strata(set).")
        if self.weights is not None:
            sets = self._sets(table.values(self.variables))
            typical = (np.bincount(sets, self.weights) / np.bincount(sets))[sets]
            if (odd := ~np.isclose(self.weights, typical)).any():
                raise DataError(
                    f"The weights differ within a set in {table.name_rows(odd)}. Conditional "
                    "logistic regression needs no weights for how cases and controls were sampled; "
                    "give one weight to each whole set, or none."
                )
        return super().read_outcome(table)

    def _sets(self, values: Values, groups: IntArray | None = None) -> IntArray:
        codes = self.strata_codes(values, groups)
        assert codes is not None
        return compact(codes)

    def likelihood(
        self, values: Values, weights: FloatArray | None, groups: IntArray | None = None
    ) -> Outcome:
        from epimend.stats.conditional_logistic import ConditionalLogistic  # numba is slow to load

        y, sets = self.y.evaluate(values), self._sets(values, groups)
        return ConditionalLogistic(y, sets, weights, self.offset(values))

    def require_suitable(self, design: Design, rows: int) -> None:
        pass

    def facts(self) -> list[Fact]:
        return [CasesConditioned(" and ".join(x.label for x in self.formula.strata))]

    def checked_times(self, times: FloatArray | None) -> FloatArray | None:
        raise OptionError(
            "Conditional logistic regression has no baseline risk, so it cannot predict. For odds "
            "ratios between values of an exposure, use curve() or contrast()."
        )


FAMILY = ConditionalLogisticResponse
