"""What the families of a Surv() outcome share."""

import numpy as np

from epimend.core.arrays import FloatArray
from epimend.core.errors import DataError, OptionError
from epimend.data.expression import Expression
from epimend.data.table import Table
from epimend.facts.fact import Fact
from epimend.models.families.outcomes import event_indicator
from epimend.models.families.response import Link, Response
from epimend.stats.risk_sets import SAME_TIME

NO_HAZARD = -745.0  # a log hazard whose exponential is zero


def _risk(log_hazard: FloatArray) -> FloatArray:
    return np.where(log_hazard > NO_HAZARD, -np.expm1(-np.exp(log_hazard)), 0)


def _risk_slope(log_hazard: FloatArray) -> FloatArray:
    return np.exp(log_hazard - np.exp(log_hazard))


class SurvivalResponse(Response):
    ratio = "Hazard ratio"
    link = Link("Risk", "log cumulative hazard", _risk, _risk_slope)
    is_survival = takes_strata = True

    def read_outcome(self, table: Table) -> tuple[Expression, list[Fact]]:
        survival = self.formula.survival
        assert survival is not None
        _check_times(table, survival.start, survival.stop)
        self.start, self.stop = (
            survival.start and table.bind(survival.start),
            table.bind(survival.stop),
        )
        return event_indicator(survival.event, table, survival=True)

    def checked_times(self, times: FloatArray | None) -> FloatArray:
        if times is None:
            raise OptionError(
                "Say by when, in the outcome's units of time, as in times=[365, 730]."
            )
        # Only a baseline without a formula can begin before zero.
        if (times <= 0).any() and not (self.is_conditional and self.start):
            raise OptionError(f"times= must be positive, not {times.min():g}.")
        return times


def _check_times(table: Table, start: Expression | None, stop: Expression) -> None:
    exits = table.evaluate(stop)
    if start is None:
        if table.epoch_count(stop):
            raise DataError(
                f"{stop} holds dates, but a survival time is a length. Subtract the date of "
                "entry, which must be a date too, as in Surv(exit - entry, event)."
            )
        if (exits < 0).any():
            raise DataError(
                f"The survival time {stop} is negative in {table.name_rows(exits < 0)}. "
                "Correct or remove them."
            )
        return
    entries = table.evaluate(start)
    if bool(table.epoch_count(start)) != bool(table.epoch_count(stop)):
        raise DataError(f"One of {start} and {stop} holds dates, and one numbers. Make them alike.")
    backwards = exits - entries <= SAME_TIME * np.nanmean(np.abs(exits))
    if backwards.any():
        raise DataError(
            f"{stop} does not come after {start} in {table.name_rows(backwards)}. "
            "Correct or remove them."
        )
