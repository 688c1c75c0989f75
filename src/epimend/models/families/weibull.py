"""Weibull regression, in its proportional-hazards form."""

import numpy as np

from epimend.core.arrays import FloatArray, IntArray
from epimend.core.errors import DataError, FormulaError
from epimend.data.expression import Expression, Values
from epimend.data.formula import Formula
from epimend.data.table import Table
from epimend.facts.fact import Cite, Fact
from epimend.models.families.response import Estimates, Extras, Fitted
from epimend.models.families.survival import NO_HAZARD, SurvivalResponse, as_hazard
from epimend.stats.absolute_risk import weibull_risks
from epimend.stats.likelihood import Outcome
from epimend.stats.weibull import Weibull


class WeibullHazard(Fact):
    def brief(self) -> str:
        return "The cumulative hazard is time^shape × exp(linear predictor)."

    def prose(self, cite: Cite) -> str:
        return (
            "Coefficients are log hazard ratios, the cumulative hazard being time to the power of "
            "a shape parameter times the exponential of the linear predictor."
        )


class WeibullResponse(SurvivalResponse):
    name, adjective = "weibull", "Weibull"

    def read_outcome(self, table: Table) -> tuple[Expression, list[Fact]]:
        event, coding = super().read_outcome(table)
        _check_weibull(self.formula, table, event)
        return event, coding

    def likelihood(
        self, values: Values, weights: FloatArray | None, groups: IntArray | None = None
    ) -> Outcome:
        return Weibull(*self.follow_up(values), weights, self.offset(values), groups)

    def facts(self) -> list[Fact]:
        return [WeibullHazard(), *super().facts()]

    def extras(self, fitted: Fitted) -> Extras:
        shape, variance = fitted.found.coef[-1:], fitted.found.cov[-1:, -1:]
        return Extras("Baseline hazard", ("shape",), np.log(shape), variance / shape**2, True)

    def predicted(
        self, fitted: Fitted, X: FloatArray, new: Values, times: FloatArray | None
    ) -> Estimates:
        """The shape is the coefficient of log time."""
        assert times is not None
        X = np.column_stack([np.repeat(X, len(times), axis=0), np.tile(np.log(times), len(X))])
        repeated = {name: np.repeat(values, len(times)) for name, values in new.items()}
        stop, competing = self.follow_up(fitted.values)[0], self.causes.settled()
        if competing.found and competing.happened.evaluate(fitted.values)[stop == 0].any():
            raise DataError(
                f"{self.stop} is zero at a competing event, which a Weibull model cannot give. "
                "Correct those times (half a day for a death on the first day), or use Cox "
                "regression."
            )
        if len(causes := self.each_cause(fitted)) == 1:
            return super().predicted(fitted, X, repeated, None)
        risks = weibull_risks([each.found for each in causes], X, self.offset(repeated))
        hazard, variance = as_hazard(*risks)
        hazard = np.maximum(hazard, np.exp(NO_HAZARD / 3))
        return np.log(hazard), variance / hazard**2


def _check_weibull(formula: Formula, table: Table, event: Expression) -> None:
    assert formula.survival is not None
    if formula.strata or not formula.intercept:
        raise FormulaError(
            "A Weibull model has one baseline hazard, so it needs its intercept and cannot take "
            "strata(). Use Cox regression or, for a few large groups only, C(column)."
        )
    start, stop = formula.survival.start, formula.survival.stop
    if start is None:
        impossible = (table.evaluate(stop) == 0) & (
            event.evaluate(table.values(event.variables)) == 1
        )
    else:
        impossible = table.evaluate(start) < 0
    if impossible.any():
        problem = f"{stop} is zero at an event" if start is None else f"{start} is negative"
        raise DataError(
            f"{problem} in {table.name_rows(impossible)}, which a Weibull model cannot give. "
            "Correct those times (half a day for a death on the first day), or use Cox regression."
        )


FAMILY = WeibullResponse
