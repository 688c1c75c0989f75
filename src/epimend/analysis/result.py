"""The result of ``analyze``."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NoReturn

import pandas as pd

from epimend.analysis.consortium import consortium_alternatives
from epimend.analysis.plan import MOST_AUTOMATIC_M, PILOT_M, Plan, require_poolable
from epimend.analysis.sensitivity import Sensitivity, sensitivity_of
from epimend.analysis.two_stage.result import TwoStage
from epimend.core.arrays import FloatArray
from epimend.core.errors import DataError, EpimendError, OptionError
from epimend.core.files import PathLike
from epimend.data.quoting import takes_backticks
from epimend.facts.model import CountChosen, NothingImputed
from epimend.imputation.imputations import Imputations
from epimend.imputation.review import CHECKS
from epimend.models.comparison import Analyses, Compared, attempted
from epimend.models.curve import Curve, curve_of
from epimend.models.fit import Fit, PooledFit
from epimend.models.model import Model
from epimend.models.questions import OfModel
from epimend.models.result import Result
from epimend.models.summary import Summary
from epimend.report.document import Section
from epimend.report.subject import Plots

if TYPE_CHECKING:
    from epimend.report.style import Plot

MOST_AUTOMATIC_M_TO_COMPARE = 40


@dataclass(frozen=True, repr=False, eq=False)
class Analysis(OfModel, Compared):
    """The estimates, with the plan and the imputations that they came from."""

    plan: Plan
    fit: Fit | TwoStage
    imputations: Imputations | None

    def _table(self, level: float) -> pd.DataFrame:
        return self.fit.table(level=level)

    def summary(self) -> Summary:
        about = self.fit.summary().adding(*self.plan.cautions)
        if self.imputations is None:
            return about.adding(NothingImputed())
        return about.adding(*[CountChosen(PILOT_M, MOST_AUTOMATIC_M)] * (self.plan.m == "auto"))

    @property
    def model(self) -> Model:
        return self.plan.model

    @property
    def terms(self) -> tuple[str, ...]:
        return self.fit.terms

    @property
    def coef(self) -> FloatArray:
        return self.fit.coef

    @property
    def se(self) -> FloatArray:
        return self.fit.se

    @property
    def cov(self) -> FloatArray:
        return self._one_model("A covariance matrix").cov

    @property
    def df(self) -> FloatArray:
        return self.fit.df

    @property
    def fmi(self) -> FloatArray | None:
        """Each term's fraction of missing information; None if nothing was imputed."""
        return self.table()["fmi"].to_numpy() if self.m else None

    @property
    def order(self) -> str | None:
        """Of Rubin's rules and meta-analysis."""
        return self._by_study("The order of pooling").order

    @property
    def seed(self) -> int:
        return self.plan.seed

    @property
    def m(self) -> int:
        return 0 if self.imputations is None else len(self.imputations)

    @property
    def rhat(self) -> pd.Series:
        return pd.Series(dtype=float) if self.imputations is None else self.imputations.rhat

    def traces(self) -> pd.DataFrame:
        """Each traced quantity of the imputation, by chain and cycle.

        Examples
        --------
        >>> traces = result.traces()
        """
        return pd.DataFrame() if self.imputations is None else self.imputations.traces()

    def analyses(self) -> dict[str, Result | EpimendError]:
        """The results behind :meth:`compare`, this one last; an error where one is impossible.

        With ``m="auto"``, the analysis that ignores the error takes at most 40 imputations.

        Examples
        --------
        >>> list(result.analyses())
        ['complete cases', 'imputed', 'corrected']
        """
        return dict(self._compared)

    def studies(self, term: str | None = None, level: float = 0.95) -> pd.DataFrame:
        """Of a two-stage analysis: each study's estimate and weight, and why any has none.

        Parameters
        ----------
        term
            By default, all.
        level
            Of the intervals.

        Examples
        --------
        >>> pooled = em.simulate.meta(5, 100, seed=1)
        >>> len(em.analyze(pooled.complete, pooled.formula, study="study").studies("x1"))
        5
        """
        return self._by_study("A table of studies").studies(term, level)

    def forest(self, term: str, path: PathLike | None = None, title: str | None = None) -> "Plot":
        """Of a two-stage analysis: one term's forest plot.

        Parameters
        ----------
        term
            As in :meth:`table`.
        path
            An SVG, PNG or PDF file to save it in.
        title
            By default, the term.

        Examples
        --------
        >>> pooled = em.simulate.meta(5, 100, seed=1)
        >>> figure = em.analyze(pooled.complete, pooled.formula, study="study").forest("x1")
        """
        return self._by_study("A forest plot").forest(term, path, title)

    @takes_backticks
    def curve(
        self,
        column: str,
        at: Any = None,
        ref: float | None = None,
        given: Mapping[str, Any] | None = None,
        compare: bool = False,
    ) -> Curve:
        """The effect of a column along its range, through all its terms.

        Parameters
        ----------
        column, at, ref, given
            A column of numbers; the values to show and the one to compare with, by default its
            percentiles and median; and a value for each column that it interacts with.
        compare
            Give a curve for each analysis that :meth:`compare` shows.

        Examples
        --------
        >>> curves = result.curve("cd4", at=[50, 200], ref=100, compare=True)
        """
        own = self._one_model("A curve").curve(column, at, ref, given)
        if not compare:
            return own
        fits = {x: fit for x, fit in self._compared.items() if isinstance(fit, Fit | EpimendError)}
        return curve_of(fits, column, own.at, own.ref, given)

    @takes_backticks
    def sensitivity(
        self,
        *,
        errors: Mapping[str, Any] | None = None,
        sensitivity: Mapping[str, Any] | None = None,
        specificity: Mapping[str, Any] | None = None,
        shifts: Mapping[str, Any] | None = None,
        terms: str | Sequence[str] | None = None,
        null: float = 0.0,
        m: int | None = None,
    ) -> Sensitivity:
        """Repeat the analysis at every combination of some assumed values.

        Parameters
        ----------
        errors, sensitivity, specificity, shifts
            By column or expression: the error SDs, accuracies or not-at-random shifts to try.
            Tipping points are sought along the first, in this order.
        terms
            Those to report; by default, the terms of the columns concerned.
        null
            The estimate at which the conclusion tips, on the scale of :meth:`table`.
        m
            Imputations at each point; by default, as many as this analysis has.

        Examples
        --------
        >>> varied = result.sensitivity(errors={"log(cd4)": [0.1, 0.3]}, m=2)
        """
        if self.plan.supplied:
            raise OptionError(
                "A sensitivity analysis imputes anew, and ready imputations do not keep all their "
                "options. Analyse the data instead."
            )
        if m is None:
            m = (self.m or PILOT_M) if isinstance(self.plan.m, str) else self.plan.m
        require_poolable(m)
        cycles = 0 if self.imputations is None else self.imputations.cycles
        grids = {"errors": errors, "sensitivity": sensitivity, "specificity": specificity}
        return sensitivity_of(
            replace(self.plan, m=m), self.fit, cycles, grids | {"shifts": shifts}, terms, null
        )

    def _one_model(self, purpose: str) -> Fit:
        if not isinstance(self.fit, Fit):
            raise OptionError(
                f"{purpose} needs one model for all studies, but a two-stage analysis pools each "
                "term on its own. Add strata(study) or C(study) to the formula."
            )
        return self.fit

    def _by_study(self, purpose: str) -> TwoStage:
        if not isinstance(self.fit, TwoStage):
            raise OptionError(
                f"{purpose} comes from a two-stage analysis, which needs study= (--study) and a "
                "formula that does not name the study."
            )
        return self.fit

    def _analyses(self) -> Analyses:
        return self._compared

    @cached_property
    def _compared(self) -> Analyses:
        plan, made = self.plan, self.imputations
        if made and any(name in made.record.inexact for name in plan.model.formula.variables):
            lost = DataError("The stacked imputations do not hold the data as they were recorded.")
            return {"complete cases": lost, "imputed": self.fit}
        runs = consortium_alternatives(plan) or {"complete cases": partial(plan.fit, None)}
        if plan.options.errors:
            uncorrected = replace(plan, options=replace(plan.options, errors={}))
            if plan.m == "auto" and "complete cases" in runs:
                uncorrected = replace(uncorrected, m=min(self.m, MOST_AUTOMATIC_M_TO_COMPARE))
            runs["imputed"] = uncorrected.result
        own = "corrected" if made and made.record.corrected else "imputed"
        return attempted(runs) | {own: self.fit}

    def _plots(self) -> Plots:
        def refuse() -> NoReturn:
            raise DataError("Nothing needed imputing, so there is no such plot.")

        basis = self.fit.about.basis
        assert basis is not None
        checks = self.imputations._plots() if self.imputations else dict.fromkeys(CHECKS, refuse)
        return {**super()._plots(), **checks, "missingness": basis.missingness_plot}

    def _sections(self) -> Iterator[Section]:
        if self.m:
            counts = {label: _imputations_in(other) for label, other in self._compared.items()}
            others = ((label, m) for label, m in counts.items() if m not in (0, self.m))
            yield self._comparison(
                "".join(f" The analysis '{x}' used {m} imputations." for x, m in others)
            )
        yield from self.fit._sections()


def _imputations_in(result: Result | EpimendError) -> int:
    if isinstance(result, TwoStage):
        return result.m
    return result.m if isinstance(result, PooledFit) else 0
