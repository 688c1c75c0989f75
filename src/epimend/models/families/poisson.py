"""Poisson regression, of counts or of risks."""

from dataclasses import replace

import numpy as np

from epimend.core.arrays import FloatArray, IntArray
from epimend.data.expression import Expression, Name, Values
from epimend.data.table import Table
from epimend.facts.fact import Fact
from epimend.models.families.outcomes import counts_in, event_indicator
from epimend.models.families.response import Link, Response
from epimend.stats.glm import Poisson
from epimend.stats.likelihood import Outcome


class PoissonResponse(Response):
    name, adjective, ratio = "poisson", "Poisson", "Rate ratio"
    link = Link("Expected count", "log", np.exp, np.exp)
    is_count = is_working = takes_random_effects = True

    def read_outcome(self, table: Table) -> tuple[Expression, list[Fact]]:
        outcome = self.formula.outcome[-1]
        if isinstance(outcome, Name) and table[outcome.name].storage == "labels":
            y, coding = event_indicator(outcome, table, survival=False)
        else:
            y, coding = counts_in(outcome, table, self.adjective), []
        self.of_risks = not self.offsets and np.nanmax(y.evaluate(table.values(y.variables))) <= 1
        if self.of_risks:
            self.ratio, self.link = "Risk ratio", replace(self.link, quantity="Risk")
        return y, coding

    def likelihood(
        self, values: Values, weights: FloatArray | None, groups: IntArray | None = None
    ) -> Outcome:
        return Poisson(self.y.evaluate(values), weights, self.offset(values))

    def imputed_as(self, table: Table) -> str:
        """For risk ratios, Poisson's is only a working likelihood."""
        return "binomial" if self.of_risks else self.name


FAMILY = PoissonResponse
