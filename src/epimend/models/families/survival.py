"""What the families of a Surv() outcome share."""

from dataclasses import replace
from functools import partial

import numpy as np

from epimend.core.arrays import FloatArray
from epimend.core.errors import ConvergenceError, DataError, OptionError
from epimend.data.expression import Expression
from epimend.data.table import Table
from epimend.facts.competing import AbsoluteRisk, CauseSpecific, CompetingPenalised
from epimend.facts.fact import Fact
from epimend.models.families.causes import causes_of
from epimend.models.families.outcomes import event_indicator
from epimend.models.families.response import Estimates, Fitted, Link, Response
from epimend.stats.likelihood import Outcome
from epimend.stats.regression import regress
from epimend.stats.risk_sets import SAME_TIME

NO_HAZARD = -745.0  # a log hazard whose exponential is zero
EMPTY_FOLLOW_UP = (
    "Correct any that are in the wrong order. Give an event on the day of entry half a day, since "
    "removing it would understate the risk; rows with neither time nor event can go."
)


def _risk(log_hazard: FloatArray) -> FloatArray:
    return np.where(log_hazard > NO_HAZARD, -np.expm1(-np.exp(log_hazard)), 0)


def _risk_slope(log_hazard: FloatArray) -> FloatArray:
    return np.exp(log_hazard - np.exp(log_hazard))


def as_hazard(risk: FloatArray, variance: FloatArray) -> Estimates:
    """The cumulative hazard that would give an absolute risk, were there no other cause."""
    spared = np.maximum(1 - risk, 1e-15)
    return -np.log1p(-np.minimum(risk, 1 - 1e-15)), variance / spared**2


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
        event, coding = event_indicator(survival.event, table, survival=True)
        if self.options.competing is not False:
            self.causes = causes_of(survival, event, table)
        return event, coding

    def facts(self) -> list[Fact]:
        causes = self.causes
        return [CauseSpecific(causes.labels)] if causes.found and not causes.doubt else []

    def each_cause(self, fitted: Fitted) -> list[Fitted]:
        """The fit of the event, and then one with the same terms for each competing cause."""
        if not (causes := self.causes.settled().found):
            return [fitted]
        if not fitted.further:
            fitted.further[None] = self._refitted(fitted, fitted.likelihood)
            for cause in causes:
                rival = self.of_event(cause.happened)
                own = rival.likelihood(fitted.values, fitted.likelihood.weights)
                if own.effective_size:
                    fitted.further[cause.label] = self._refitted(fitted, own)
        return [each for each, _ in fitted.further.values()]

    def _refitted(self, fitted: Fitted, likelihood: Outcome) -> tuple[Fitted, bool]:
        """With each unit's influence, if robust; and whether it had to be penalised."""
        firth = self.options.penalty == "firth"
        fitter = partial(
            regress, likelihood, fitted.matrix.X, penalty=fitted.penalty, clusters=fitted.clusters,
            robust=self.needs_sandwich, influence=self.needs_sandwich,
        )  # fmt: skip
        found = fitter(start=fitted.found.coef, firth=firth)
        if infinite := bool(found.diverged.any() or not found.converged):
            found = fitter(firth=True)
        if not found.converged:
            raise ConvergenceError(
                f"The model of a competing event ({', '.join(self.causes.labels)}) did not "
                "converge. Use fewer terms, or family='fine-gray', which needs no such model."
            )
        return replace(fitted, likelihood=likelihood, found=found, further={}), infinite

    def prediction_facts(self, fitted: Fitted) -> list[Fact]:
        if len(self.each_cause(fitted)) == 1:
            return []
        penalised = [cause for cause, (_, infinite) in fitted.further.items() if infinite]
        return [AbsoluteRisk(self.causes.labels), *map(CompetingPenalised, penalised)]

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
            f"{stop} does not come after {start} in {table.name_rows(backwards)}. {EMPTY_FOLLOW_UP}"
        )
