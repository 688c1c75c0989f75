"""The result of ``two_stage``."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from epimend.analysis.meta.results import forests
from epimend.analysis.study_fits import FIRTH, REASONS
from epimend.core.arrays import FloatArray, IntArray
from epimend.core.errors import (
    OptionError,
    suggestion,
)
from epimend.core.files import PathLike
from epimend.data.quoting import takes_backticks
from epimend.facts.studies import FittedByStudy, MetaAnalysed
from epimend.models.result import Result, effects_of
from epimend.models.summary import Summary
from epimend.models.tables import wald_table, with_prediction
from epimend.report.document import Section
from epimend.stats.meta import prediction_limits

if TYPE_CHECKING:
    from epimend.report.style import Plot


@dataclass(frozen=True)
class ByStudy:
    """Each is (studies, terms); estimates are pooled over any imputations."""

    labels: tuple[str, ...]
    sizes: IntArray  # (studies,)
    estimates: FloatArray
    variances: FloatArray
    weights: FloatArray
    status: IntArray

    def reasons(self) -> np.ndarray:
        """Why a study has no ordinary estimate; empty where it has one."""
        reasons = np.array(REASONS, dtype=object)[self.status]
        reasons[(self.status > FIRTH) & (self.weights > 0)] += ", in some imputations"
        return reasons


@dataclass(frozen=True, repr=False, eq=False)
class TwoStage(Result):
    terms: tuple[str, ...]
    coef: FloatArray
    variance: FloatArray
    df: FloatArray
    fmi: FloatArray | None
    mc_error: FloatArray | None
    tau2: FloatArray
    i2: FloatArray
    prediction_variance: FloatArray
    by_study: ByStudy
    order: str | None
    about: Summary
    m: int  # imputations

    @property
    def se(self) -> FloatArray:
        return np.sqrt(self.variance)

    def _table(self, level: float) -> pd.DataFrame:
        counts = (self.by_study.weights > 0).sum(axis=0)
        low, high = prediction_limits(self.coef, self.prediction_variance, counts, level)
        extra = {
            "df": self.df,
            "fmi": self.fmi,
            "mc_error": self.mc_error,
            "tau2": self.tau2,
            "i2": self.i2,
        }
        shown = {name: values for name, values in extra.items() if values is not None}
        table = wald_table(self.terms, self.coef, self.se, self.df, level, shown)
        return with_prediction(table, low, high).assign(studies=counts)

    def summary(self) -> Summary:
        return self.about

    @takes_backticks
    def studies(self, term: str | None = None, level: float = 0.95) -> pd.DataFrame:
        """Each study's estimate and weight, and why any has none.

        Parameters
        ----------
        term
            By default, all.
        level
            Of the intervals.

        Examples
        --------
        >>> round(result.studies("x1")["weight"].sum())
        1
        """
        if term is None:
            return pd.concat(
                {each: self.studies(each, level) for each in self.terms}, names=["term"]
            )
        if term not in self.terms:
            raise OptionError(f"There is no term {term!r}. {suggestion(term, self.terms)}")
        own, k = self.by_study, self.terms.index(term)
        se = np.where(np.isnan(own.estimates[:, k]), np.nan, np.sqrt(own.variances[:, k]))
        table = wald_table(own.labels, own.estimates[:, k], se, np.inf, level)
        notes = own.reasons()[:, k]
        return table.assign(weight=own.weights[:, k], n=own.sizes, note=notes).rename_axis("study")

    @takes_backticks
    def forest(self, term: str, path: PathLike | None = None, title: str | None = None) -> "Plot":
        """One term's forest plot.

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
        >>> figure = result.forest("x1")
        """
        from epimend.report.forest import forest_plot
        from epimend.report.style import saved

        studies, pooled = self.studies(term), self.table().loc[term].rename("Overall")
        marked = self.by_study.status[:, self.terms.index(term)] == FIRTH
        studies.index = studies.index + np.where(marked, " *", "")
        footnotes = [
            " ".join(
                x.brief() for x in self.about.facts if isinstance(x, FittedByStudy | MetaAnalysed)
            )
        ]
        if np.isfinite(pooled["tau2"]):
            footnotes.append(f"Heterogeneity: τ² = {pooled['tau2']:.3g}, I² = {pooled['i2']:.0%}.")
        footnotes += [f"* {REASONS[FIRTH]}."] * bool(marked.any())
        return saved(forest_plot(studies, pooled, self.about.ratio, footnotes, title or term), path)

    def _sections(self) -> Iterator[Section]:
        yield forests(effects_of(self), self.forest)
        yield from super()._sections()
