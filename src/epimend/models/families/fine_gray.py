"""Fine and Gray's regression, of the hazard that underlies an event's cumulative incidence."""

import numpy as np

from epimend.core.arrays import FloatArray, IntArray
from epimend.core.errors import FormulaError, OptionError
from epimend.data.expression import Expression, Values
from epimend.data.formula import Formula
from epimend.data.table import Table
from epimend.facts.competing import CompetingEvents, Subdistribution
from epimend.facts.fact import Fact
from epimend.models.families.cox import CoxResponse
from epimend.models.families.response import Fitted
from epimend.stats.likelihood import Outcome

# Smaller strata, such as matched sets, share one estimate of censoring (Zhou et al. 2011).
ROWS_TO_ESTIMATE_CENSORING = 25


class FineGrayResponse(CoxResponse):
    name, adjective, ratio = "fine-gray", "Fine-Gray", "Subdistribution hazard ratio"
    is_working = True
    takes_random_effects = False

    @classmethod
    def suits(cls, formula: Formula, table: Table) -> bool:
        return False

    def read_outcome(self, table: Table) -> tuple[Expression, list[Fact]]:
        event, coding = super().read_outcome(table)
        _check_form(self.formula)
        if not self.causes.settled().found:
            raise OptionError(
                f"A Fine-Gray model needs an event that competes with {self.formula.outcome[-1]}. "
                "Name it, as in competing='died == 1' (--competing); if there is none, use "
                "family='cox'."
            )
        count = np.prod([len(factor.levels) for factor in self.strata], dtype=float)
        self.censors_by_stratum = bool(1 < count <= len(table) / ROWS_TO_ESTIMATE_CENSORING)
        return event, coding

    def likelihood(
        self, values: Values, weights: FloatArray | None, groups: IntArray | None = None
    ) -> Outcome:
        from epimend.stats.fine_gray import FineGray  # numba is slow to load

        strata = self.strata_codes(values, groups)
        return FineGray(
            self.risk_sets(values, weights, groups),
            self.causes.happened.evaluate(values),
            weights,
            self.offset(values),
            strata if self.censors_by_stratum else groups,
            strata,
        )

    def facts(self) -> list[Fact]:
        return [CompetingEvents(self.causes.labels), Subdistribution(self.censors_by_stratum)]

    @property
    def needs_sandwich(self) -> bool:
        return True

    def each_cause(self, fitted: Fitted) -> list[Fitted]:
        """Its own hazard gives the absolute risk."""
        return [fitted]

    def imputed_as(self, table: Table) -> str:
        """It has no likelihood; the causes' own hazards do (Bartlett and Taylor 2016)."""
        return CoxResponse.name


def _check_form(formula: Formula) -> None:
    assert formula.survival is not None
    if formula.survival.start is not None:
        raise FormulaError(
            "A Fine-Gray model takes Surv(time, event), with everyone followed from time zero. For "
            "late entry or time-updated rows, use family='cox': its hazard ratios are "
            "cause-specific, and its predictions allow for the competing events."
        )
    if formula.bars:
        raise FormulaError(
            f"A Fine-Gray model takes no random effects. Give cluster={formula.groups[0]!r} "
            f"instead, or add strata({formula.groups[0]})."
        )


FAMILY = FineGrayResponse
