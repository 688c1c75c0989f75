"""The completed data of a running chain, and what its outcomes say of other values."""

from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from epimend.core.arrays import FloatArray, Rows
from epimend.facts.fact import Fact
from epimend.imputation.outcome import OutcomeModel
from epimend.imputation.predictor_matrix import PredictorMatrix
from epimend.imputation.problem import Problem
from epimend.imputation.variables import Variable


@dataclass
class Workspace:
    """The completed data of one chain, in each form that its steps read."""

    problem: Problem
    values: dict[str, FloatArray]  # as the table encodes them
    working: dict[str, FloatArray]  # standardised, or level codes; of steps that look back
    predictors: PredictorMatrix
    outcomes: list[OutcomeModel]  # the analysis model and other witnesses, if any draws are weighed
    unchanging: bool  # its one step is fitted to the same rows every time
    fallbacks: set[Fact] = field(default_factory=set)  # that its models have taken

    def read(self, name: str, rows: Rows) -> FloatArray:
        return self.problem.read(self.values, name, rows)

    def assign(self, name: str, rows: Rows, working: FloatArray) -> None:
        if name in self.working:
            self.working[name][rows] = working
        self.values[name][rows] = self.problem.variables[name].decode(working)
        self.predictors.refresh(self.values, name, rows, working)


class Verdict:
    """The log density of the outcomes of some rows, given one variable's working values there."""

    by_row = True  # each row can be judged without the others

    def __init__(self, space: Workspace, variable: Variable, rows: Rows) -> None:
        self.variable, self.rows = variable, rows
        self.current = space.working[variable.name][rows]
        self.models = [
            (model, *model.lines(variable, rows, self.current, space.values, space.read))
            for model in space.outcomes
        ]

    def on(self, proposed: FloatArray) -> FloatArray:
        each = (x.density(eta(proposed), wide(proposed), self.rows) for x, eta, wide in self.models)
        return reduce(np.add, each)

    def now(self) -> FloatArray:
        rows = self.rows
        each = (x.density(x.eta[rows], x.log_variance[rows], rows) for x, _, _ in self.models)
        return reduce(np.add, each)

    def settle(self, draws: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Take on those draws that stand, and give the values that the rows then have."""
        draws = self.models[0][0].vetted(self.variable, self.rows, self.current, draws, rng)
        for model, eta, wide in self.models:
            model.eta[self.rows], model.log_variance[self.rows] = eta(draws), wide(draws)
        return draws
