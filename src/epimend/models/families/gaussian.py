"""Linear regression."""

import numpy as np

from epimend.core.arrays import BoolArray, FloatArray, IntArray
from epimend.data.expression import Expression, Values
from epimend.data.formula import Formula
from epimend.data.table import Table
from epimend.facts.fact import Fact
from epimend.models.families.outcomes import varying_numbers
from epimend.models.families.response import Link, Response
from epimend.stats.glm import Gaussian
from epimend.stats.likelihood import Outcome


class GaussianResponse(Response):
    name, adjective = "gaussian", "linear"
    link = Link("Mean", "outcome's own", np.positive, np.ones_like)
    is_linear = takes_random_effects = True

    @classmethod
    def suits(cls, formula: Formula, table: Table) -> bool:
        return formula.survival is None

    def read_outcome(self, table: Table) -> tuple[Expression, list[Fact]]:
        return varying_numbers(self.formula.outcome[-1], table), []

    def likelihood(
        self, values: Values, weights: FloatArray | None, groups: IntArray | None = None
    ) -> Outcome:
        return Gaussian(self.y.evaluate(values), weights, self.offset(values))

    def needed_outcomes(self, y: FloatArray) -> list[BoolArray]:
        return []


FAMILY = GaussianResponse
