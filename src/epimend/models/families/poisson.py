"""Poisson regression, of counts or of risks."""

import numpy as np

from epimend.core.arrays import FloatArray, IntArray
from epimend.data.expression import Expression, Values
from epimend.data.table import Table
from epimend.facts.fact import Fact
from epimend.models.families.outcomes import counts_in
from epimend.models.families.response import Link, Response
from epimend.stats.glm import Poisson
from epimend.stats.likelihood import Outcome


class PoissonResponse(Response):
    name, adjective, ratio = "poisson", "Poisson", "Rate ratio"
    link = Link("Expected count", "log", np.exp, np.exp)
    is_count = takes_random_effects = True

    def read_outcome(self, table: Table) -> tuple[Expression, list[Fact]]:
        return counts_in(self.formula.outcome[-1], table, self.adjective), []

    def likelihood(
        self, values: Values, weights: FloatArray | None, groups: IntArray | None = None
    ) -> Outcome:
        return Poisson(self.y.evaluate(values), weights, self.offset(values))

    def imputed_as(self, table: Table) -> str:
        """For risk ratios, Poisson's is only a working likelihood."""
        risks = not self.offsets and np.nanmax(table.evaluate(self.formula.outcome[-1])) <= 1
        return "binomial" if risks else self.name


FAMILY = PoissonResponse
