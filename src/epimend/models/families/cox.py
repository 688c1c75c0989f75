"""Cox regression."""

from typing import cast

import numpy as np

from epimend.core.arrays import FloatArray, IntArray
from epimend.core.errors import DataError
from epimend.data.expression import Values
from epimend.data.formula import Formula
from epimend.data.table import Table
from epimend.facts.fact import Cite, Fact
from epimend.models.families.response import Estimates, Fitted
from epimend.models.families.survival import NO_HAZARD, SurvivalResponse, as_hazard
from epimend.stats.likelihood import Outcome
from epimend.stats.risk_sets import SAME_TIME


class EventsTied(Fact):
    method: str

    def brief(self) -> str:
        return f"Tied times by {self.method.title()}'s method."

    def prose(self, cite: Cite) -> str:
        source = f" {cite('Efron 1977')}" if self.method == "efron" else ""
        return f"Tied event times were handled by {self.method.title()}'s method{source}."


class CoxResponse(SurvivalResponse):
    name, adjective = "cox", "Cox"
    is_conditional = takes_random_effects = True

    @classmethod
    def suits(cls, formula: Formula, table: Table) -> bool:
        return formula.survival is not None

    def likelihood(
        self, values: Values, weights: FloatArray | None, groups: IntArray | None = None
    ) -> Outcome:
        from epimend.stats.cox import Cox  # numba is slow to load

        sets = self.risk_sets(values, weights, groups)
        return Cox(sets, weights, self.offset(values), self.options.ties == "efron")

    def facts(self) -> list[Fact]:
        return [EventsTied(self.options.ties), *super().facts()]

    def predicted(
        self, fitted: Fitted, X: FloatArray, new: Values, times: FloatArray | None
    ) -> Estimates:
        """The cumulative hazard itself, which is zero before the first event."""
        from epimend.stats.absolute_risk import cox_risks
        from epimend.stats.cox import Cox
        from epimend.stats.cox_inference import NewPeople, cumulative_hazards

        assert isinstance(fitted.likelihood, Cox) and times is not None
        offset, strata = self.offset(new), self._strata(fitted.values, new, len(X), times.max())
        people = NewPeople(X, np.zeros(len(X)) if offset is None else offset, strata)
        if len(causes := self.each_cause(fitted)) > 1:
            models = [(cast(Cox, each.likelihood), each.found) for each in causes]
            return as_hazard(*cox_risks(models, fitted.matrix.X, people, times))
        return cumulative_hazards(
            fitted.likelihood, fitted.matrix.X, fitted.found, people, times, fitted.penalty,
            self.needs_sandwich,
        )  # fmt: skip

    def linked(self, estimates: FloatArray, variances: FloatArray) -> Estimates:
        """Where some imputation has no event yet, the logarithm is taken to first order."""
        centre = np.where((estimates > 0).all(axis=0), estimates, estimates.mean(axis=0))
        safe = np.where(centre > 0, centre, 1)
        return np.where(
            centre > 0, np.log(safe) + estimates / safe - 1, NO_HAZARD
        ), variances / safe**2

    def _strata(self, own: Values, new: Values, n: int, latest: float) -> IntArray:
        """The stratum of each new row, as the sample numbers them. It must reach ``latest``."""
        stop = self.follow_up(own)[0]
        both = {name: np.append(own[name], new[name]) for name in own.keys() & new.keys()}
        joint = self.strata_codes(both)
        joint = np.zeros(len(stop) + n, dtype=np.intp) if joint is None else joint
        ends = np.full(joint.max() + 1, -np.inf)
        np.maximum.at(ends, joint[: len(stop)], stop)
        end = ends[joint[len(stop) :]].min()
        if end == -np.inf:
            raise DataError(
                "Some new rows lie in a stratum that no analysed row is in. Remove them."
            )
        if latest > end + SAME_TIME * abs(end):
            raise DataError(
                f"Follow-up ends at {end:g}{' in some stratum' * bool(self.strata)}, so a "
                f"{self.adjective} model says nothing about time {latest:g}. Choose earlier times, "
                "or extrapolate with family='weibull'."
            )
        return joint[len(stop) :]


FAMILY = CoxResponse
