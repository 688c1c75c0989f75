"""Negative binomial regression, for counts that vary more than Poisson's."""

import numpy as np

from epimend.core.arrays import FloatArray, IntArray
from epimend.data.expression import Expression, Values
from epimend.data.table import Table
from epimend.facts.fact import Cite, Fact
from epimend.models.families.outcomes import counts_in
from epimend.models.families.response import Estimates, Extras, Fitted, Link, Response
from epimend.stats.likelihood import Outcome
from epimend.stats.negative_binomial import NegativeBinomial


class CountsDispersed(Fact):
    def brief(self) -> str:
        return "The variance is mean + mean² / theta."

    def prose(self, cite: Cite) -> str:
        return (
            "The variance of a count was its mean plus its squared mean over a parameter theta, "
            "which was estimated by maximum likelihood."
        )


class NegativeBinomialResponse(Response):
    name, adjective, ratio = "negbin", "negative binomial", "Rate ratio"
    link = Link("Expected count", "log", np.exp, np.exp)
    is_count = True

    def read_outcome(self, table: Table) -> tuple[Expression, list[Fact]]:
        return counts_in(self.formula.outcome[-1], table, self.adjective), []

    def likelihood(
        self, values: Values, weights: FloatArray | None, groups: IntArray | None = None
    ) -> Outcome:
        return NegativeBinomial(self.y.evaluate(values), weights, self.offset(values))

    def facts(self) -> list[Fact]:
        return [CountsDispersed()]

    def extras(self, fitted: Fitted) -> Extras:
        found = fitted.found
        return Extras("Dispersion", ("theta",), -found.coef[-1:], found.cov[-1:, -1:], True)

    def predicted(
        self, fitted: Fitted, X: FloatArray, new: Values, times: FloatArray | None
    ) -> Estimates:
        return super().predicted(fitted, np.pad(X, ((0, 0), (0, 1))), new, times)


FAMILY = NegativeBinomialResponse
