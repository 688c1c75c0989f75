"""An imputation problem: the variables, what is known of them, and the analysis they serve."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from epimend.core.arrays import FloatArray, IntArray, Rows
from epimend.data.design import Design
from epimend.data.expression import Expression, Values
from epimend.data.formula import Term
from epimend.data.table import Groups
from epimend.facts.fact import Fact
from epimend.imputation.constraints import Constraint
from epimend.imputation.options import Options
from epimend.imputation.repeats import Repeats
from epimend.imputation.shifts import Shift
from epimend.imputation.variables import Variable
from epimend.models.model import Model
from epimend.stats.codes import compact, share_explained

TIED_TO_TIME = 0.05  # a share of the variance of the times' ranks


@dataclass(frozen=True)
class Problem:
    options: Options
    study: str | None
    model: Model | None
    variables: dict[str, Variable]  # complete ones too
    values: dict[str, FloatArray]  # as the table encodes them; NaN or stale where unknown
    auxiliary: tuple[str, ...]  # variables outside the analysis
    surrogates: dict[str, str]  # readings that only help to predict a variable, and that variable
    weights: FloatArray | None
    clusters: IntArray | None
    studies: Groups | None
    trend: Design | None = None  # terms of time, in longitudinal data
    recodings: dict[str, tuple[str, FloatArray]] = field(default_factory=dict)
    facts: tuple[Fact, ...] = ()
    repeats: Repeats | None = None
    shifts: tuple[Shift, ...] = ()
    conditions: dict[str, Expression] = field(default_factory=dict)  # by variable; bound
    constraints: tuple[Constraint, ...] = ()
    gates: dict[str, Term] = field(default_factory=dict)  # the conditions, as factors of a term

    @property
    def n(self) -> int:
        return len(next(iter(self.values.values())))

    @property
    def size(self) -> tuple[int, int]:
        return self.n, len(self.variables)

    @cached_property
    def uncertain(self) -> dict[str, Variable]:
        """The variables with cells to draw."""
        return {name: variable for name, variable in self.variables.items() if len(variable.rows)}

    @cached_property
    def downstream(self) -> tuple[str, ...]:
        """Auxiliary variables that go with the survival time, and so may result from it. No hazard
        could hold one that does, so they are modelled given the outcome instead."""
        if self.model is None or (stop := self.model.response.stop) is None:
            return ()
        time, names = stop.evaluate(self.values), filter(self.variables.get, self.auxiliary)
        return tuple(x for x in names if share_explained(time, self.values[x]) > TIED_TO_TIME)

    @cached_property
    def conditional(self) -> set[str]:
        """The variables that exist only under a condition, and those that decide it."""
        return {*self.conditions, *(x for test in self.conditions.values() for x in test.variables)}

    def read(self, values: Values, name: str, rows: Rows) -> FloatArray:
        """A variable's working values, which are zero wherever it does not apply."""
        working = self.variables[name].encode(values[name][rows])
        if (test := self.conditions.get(name)) is None:
            return working
        return working * (test.evaluate({x: values[x][rows] for x in test.variables}) != 0)

    def subset(self, rows: IntArray) -> "Problem":
        """One study's rows as a problem of their own."""
        values = {name: column[rows] for name, column in self.values.items()}
        variables = {}
        for name, whole in self.variables.items():
            variable = whole.subset(rows)
            if len(whole.rows) and not variable.latent and _is_constant(variable):
                values[name] = np.full(len(rows), values[name][variable.informed][0])
            else:
                variables[name] = variable
        weights = None if self.weights is None else self.weights[rows]
        clusters = None if self.clusters is None else compact(self.clusters[rows])
        return replace(
            self, variables=variables, values=values, weights=weights, clusters=clusters,
            studies=None, repeats=self.repeats and self.repeats.subset(rows),
            shifts=tuple(x.subset(rows) for x in self.shifts),
            constraints=tuple(x.subset(rows) for x in self.constraints),
        )  # fmt: skip


def _is_constant(variable: Variable) -> bool:
    observed = variable.recorded[variable.informed]
    return len(observed) > 0 and observed.min() == observed.max()
