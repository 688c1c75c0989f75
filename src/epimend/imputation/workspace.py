"""The completed data of a running chain, and what its outcomes say of other values."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from epimend.core.arrays import FloatArray, Rows
from epimend.imputation.outcome import OutcomeModel
from epimend.imputation.predictor_matrix import PredictorMatrix
from epimend.imputation.variables import Variable


@dataclass
class Workspace:
    """The completed data of one chain, in each form that its steps read."""

    values: dict[str, FloatArray]  # as the table encodes them; those that some term reads
    working: dict[str, FloatArray]  # standardised, or level codes; of steps that look back
    predictors: PredictorMatrix
    outcomes: list[OutcomeModel]  # the analysis model and its rivals, if they weigh any draws


class Verdict:
    """The log density of the outcomes of some rows, given one variable's working values there."""

    def __init__(self, space: Workspace, variable: Variable, rows: Rows) -> None:
        self.rows, current = rows, space.working[variable.name][rows]
        self.models = [
            (model, model.predictor(variable, rows, current, space.values))
            for model in space.outcomes
        ]

    def on(self, proposed: FloatArray) -> FloatArray:
        return reduce(np.add, (x.density(eta(proposed), self.rows) for x, eta in self.models))

    def now(self) -> FloatArray:
        return reduce(np.add, (x.density(x.eta[self.rows], self.rows) for x, _ in self.models))

    def settle(self, draws: FloatArray) -> None:
        for model, eta in self.models:
            model.eta[self.rows] = eta(draws)
