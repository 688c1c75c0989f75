"""The risk of an event beside those that compete with it, by group and time."""

from dataclasses import dataclass

import pandas as pd

from epimend.analysis.kaplan_meier import KaplanMeier, curves_of
from epimend.analysis.options import KaplanMeierCall
from epimend.core.arrays import FloatArray, IntArray
from epimend.core.options import takes
from epimend.data.expression import Values
from epimend.data.quoting import takes_backticks
from epimend.facts.competing import CompetingEvents, IncidenceEstimated
from epimend.facts.model import ModelFitted
from epimend.models.families.response import Response
from epimend.models.summary import Summary
from epimend.report.subject import Plots
from epimend.stats.kaplan_meier import ProductLimit, aalen_johansen
from epimend.stats.risk_sets import risk_sets


@dataclass(frozen=True, repr=False, eq=False)
class CumulativeIncidence(KaplanMeier):
    """Its ``curves`` hold one minus the risk, so that they are pooled as survival is."""

    quantity = "Cumulative incidence"

    @staticmethod
    def _steps(
        response: Response, values: Values, weights: FloatArray | None, clusters: IntArray | None
    ) -> ProductLimit:
        (stop, event, start), causes = response.follow_up(values), response.causes.settled()
        ended = event + causes.happened.evaluate(values) if causes.found else event
        return aalen_johansen(
            risk_sets(stop, ended, start, None, weights), event, weights, clusters
        )

    @staticmethod
    def _stated(response: Response, fitted: ModelFitted) -> Summary:
        facts = IncidenceEstimated(**vars(fitted)), CompetingEvents(response.causes.labels)
        return Summary("Cumulative incidence", None, facts)

    def _plots(self) -> Plots:
        return {"incidence": self._survival_plot}

    def _pooled(self, grids: dict[str, FloatArray], level: float) -> pd.DataFrame:
        spared = super()._pooled(grids, level)
        return spared.assign(
            estimate=1 - spared["estimate"],
            ci_low=1 - spared["ci_high"],
            ci_high=1 - spared["ci_low"],
        )


@takes_backticks
@takes(KaplanMeierCall)
def cumulative_incidence(call: KaplanMeierCall) -> CumulativeIncidence:
    """The risk of an event by each time, allowing for competing events (Aalen and Johansen).

    It takes a data frame or imputations. ``formula`` is ``Surv(time, status == 1) ~ 1``, or names
    the groups, as in ``~ sex``.

    Returns
    -------
    CumulativeIncidence
        Its table is by group and time, with the risk in ``estimate``.

    Examples
    --------
    >>> import epimend as em
    >>> cohort = em.simulate.scenario("competing", 300, seed=1).complete
    >>> result = em.cumulative_incidence(cohort, "Surv(time, status == 1) ~ I(x > 0)", times=0.5)
    >>> len(result.table())
    2
    """
    return curves_of(call, CumulativeIncidence)
