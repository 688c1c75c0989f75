"""Other ways for follow-up to end: censoring, and competing events (Bartlett and Taylor 2016).

A Cox analysis may ignore them. Imputation may not, if they depend on what it imputes: those who
stay long are then unusual for that reason too.
"""

import numpy as np
from scipy import special

from epimend.core.arrays import FloatArray, IntArray
from epimend.data.expression import Name
from epimend.imputation.outcome import OutcomeModel
from epimend.imputation.problem import Problem
from epimend.stats.likelihood import Outcome
from epimend.stats.linalg import inverse
from epimend.stats.risk_sets import SAME_TIME, risk_sets

FEWEST_EXITS = 30
# Imputed values make the test too keen, so it is strict; and the dependence must be worth a model.
P_VALUE, SMALLEST_SPREAD = 1e-5, 0.1


def other_exits(problem: Problem) -> dict[str, Outcome]:
    """A Cox likelihood for each, by name."""
    model, values = problem.model, problem.values
    if model is None or model.formula.survival is None:
        return {}
    response, event = model.response, model.formula.survival.event
    intervals = response.start is not None and problem.clusters is not None
    if intervals or not problem.uncertain.keys().isdisjoint(response.variables):
        return {}
    from epimend.stats.cox import Cox  # numba is slow to load

    stop, failed, start = response.follow_up(values)
    causes = {"Censoring": failed == 0}
    if len(event.variables) == 1 and not isinstance(event, Name):
        column = model.table[event.variables[0]]
        if column.discrete:
            codes = np.unique(column.values[failed == 0])
            causes = {
                f"Exit with {column.name} = {column.label(x)}": column.values == x for x in codes
            }
    # At a tie the event comes first; and all who are left at the very end go alike.
    earlier = stop - 4 * SAME_TIME * np.abs(stop).mean() * failed
    strata = response.strata_codes(
        values, None if problem.studies is None else problem.studies.codes
    )
    exits = {name: (ends & (stop < stop.max())).astype(float) for name, ends in causes.items()}
    return {
        name: Cox(risk_sets(earlier, ends, start, strata, problem.weights), problem.weights)
        for name, ends in exits.items()
        if ends.sum() >= FEWEST_EXITS
    }


def depends_on(likelihood: Outcome, model: OutcomeModel, columns: IntArray) -> bool:
    """Whether its hazard depends on some columns of the design, by Wald's test."""
    X, prior = model.matrix.X, model.prior
    best = likelihood.maximise(X, None, prior, 1.0)
    coef: FloatArray = best.coef[columns]
    weights = likelihood.weights
    worth = 1 if weights is None else weights.sum() / (weights @ weights)
    wald = worth * coef @ np.linalg.solve(inverse(best.root)[np.ix_(columns, columns)], coef)
    clear = special.chdtrc(len(columns), wald) < P_VALUE
    return bool(clear and (X[:, columns] @ coef).std() > SMALLEST_SPREAD)


class RivalModel(OutcomeModel):
    """Shares the design matrix of the analysis model."""

    def __init__(self, main: OutcomeModel, likelihood: Outcome) -> None:
        self.problem, self.design, self.slopes = main.problem, main.design, main.slopes
        self.matrix, self.prior, self.likelihood = main.matrix, main.prior, likelihood
