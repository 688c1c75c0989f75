"""The result of ``fpama``."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from epimend.analysis.fpama.study_estimates import Adjusted
from epimend.analysis.meta.results import MOST_FORESTS
from epimend.core.arrays import FloatArray, IntArray
from epimend.core.errors import OptionError, suggestion
from epimend.data.quoting import takes_backticks
from epimend.models.comparison import Analyses, Compared
from epimend.models.summary import Summary
from epimend.models.tables import wald_table, with_prediction
from epimend.report.document import Block, Section, grid, picture
from epimend.report.subject import Plots
from epimend.stats.meta import prediction_limits

if TYPE_CHECKING:
    from epimend.report.style import Plot


@dataclass(frozen=True, repr=False, eq=False)
class Fpama(Compared):
    """The fully adjusted effect. Arrays by study are (studies, terms, ...)."""

    terms: tuple[str, ...]
    coef: FloatArray  # (terms, adjustments); the first adjustment is the full one
    variance: FloatArray  # (terms,)
    df: FloatArray
    tau2: FloatArray
    labels: tuple[str, ...]
    adjustments: tuple[str, ...]
    own_adjustment: IntArray  # (studies,) the fullest that each can make
    by_study: Adjusted
    weights: FloatArray
    about: Summary
    seed: int
    others: Callable[[], Analyses] = dict

    def _table(self, level: float) -> pd.DataFrame:
        coef, counts = self.coef[:, 0], (self.weights > 0).sum(axis=0)
        low, high = prediction_limits(coef, self.tau2 + self.variance, counts, level)
        extra = {"df": self.df, "tau2": self.tau2}
        table = wald_table(self.terms, coef, np.sqrt(self.variance), self.df, level, extra)
        return with_prediction(table, low, high)

    def summary(self) -> Summary:
        return replace(self.about, tables={"Share of the information": self.contributions()})

    def contributions(self) -> pd.DataFrame:
        """For each group of studies: how many there are, and their weight in each estimate.

        Examples
        --------
        >>> result.contributions()["count"].tolist()
        [4, 4]
        """
        groups = pd.Index(np.array(self.adjustments)[self.own_adjustment], name="studies")
        table = pd.DataFrame(self.weights, groups, self.terms)
        table.insert(0, "count", 1)
        return table.groupby(level=0).sum().reindex(self.adjustments).rename_axis("studies")

    @takes_backticks
    def studies(self, term: str) -> pd.DataFrame:
        """Each study's estimates of one term, and their correlation with the fully adjusted one.

        Parameters
        ----------
        term
            As in :meth:`table`.

        Examples
        --------
        >>> table = result.studies(result.terms[0])
        """
        if term not in self.terms:
            raise OptionError(f"There is no term {term!r}. {suggestion(term, self.terms)}")
        k = self.terms.index(term)
        estimates, covariances = self.by_study.estimates[:, k], self.by_study.covariances[:, k]
        se = np.sqrt(covariances.diagonal(axis1=1, axis2=2)) + 0 * estimates
        columns = {
            "estimate": estimates,
            "se": se,
            "correlation": covariances[:, 0] / se / se[:, :1],
        }
        index = pd.MultiIndex.from_product(
            [self.labels, self.adjustments], names=["study", "model"]
        )
        table = pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index)
        return table.dropna(subset="estimate")

    def _analyses(self) -> Analyses:
        return self.others() or {"FPAMA": self}

    def _own_label(self) -> str:
        return "FPAMA"

    def _plots(self) -> Plots:
        return {"adjustment": self._adjustment_plot} | super()._plots()

    def _adjustment_plot(self) -> "Plot":
        from epimend.report.adjustment import adjustment_plot

        own, ratio = self.by_study, self.about.ratio
        variances = own.covariances.diagonal(axis1=2, axis2=3)
        return adjustment_plot(
            own.estimates, variances, self.coef, self.terms, self.adjustments[1:], ratio
        )

    def _pictures(self) -> list[Block]:
        return [picture(self._coefficient_plot)]

    def _sections(self) -> Iterator[Section]:
        yield self._comparison()
        scale = ", on the log scale" * bool(self.about.ratio)
        caption = f"{scale}. Correlations are with the study's fully adjusted estimate."
        tables = [grid(self.studies(term), term + caption) for term in self.terms[:MOST_FORESTS]]
        yield Section("Studies", [picture(self._adjustment_plot, "Each mark is a study."), *tables])
