"""The result of ``meta`` for several outcomes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from epimend.analysis.meta.results import OfStudies, forests
from epimend.core.arrays import FloatArray
from epimend.core.errors import require_choice
from epimend.core.files import PathLike
from epimend.facts.fact import Fact
from epimend.facts.studies import (
    CorrelationAssumed,
    HeterogeneityTested,
    JointlyMetaAnalysed,
    MetaAnalysed,
    ReportedOnce,
    SingularBetween,
)
from epimend.models.summary import Summary
from epimend.models.tables import wald_table
from epimend.report.document import Section
from epimend.report.ratios import exponentiated
from epimend.stats.meta import fit_meta, prediction_limits
from epimend.stats.multivariate_meta import MultivariateFit

if TYPE_CHECKING:
    from epimend.report.style import Plot


@dataclass(frozen=True, repr=False, eq=False)
class MultivariateMetaAnalysis(OfStudies):
    """Several outcomes pooled jointly, so that each borrows from the others."""

    fit: MultivariateFit
    structure: str
    assumed_correlation: float | None

    @property
    def _df(self) -> float:
        k = len(self.given.studies)
        return k - 1 if self.interval == "hk" and self.method != "fixed" and k > 1 else np.inf

    def _table(self, level: float) -> pd.DataFrame:
        fit, variance = self.fit, self.fit.cov.diagonal()
        separate = fit_meta(self.given.values.T, self.given.variances.T, "fixed")
        tau2 = np.where(fit.estimable, fit.between.diagonal(), np.nan)
        i2, spread = tau2 / (tau2 + separate.heterogeneity.typical_variance), tau2 + variance
        if self.method == "fixed":
            i2, spread = separate.heterogeneity.i2, spread * np.nan
        low, high = prediction_limits(fit.coef, spread, separate.n_studies, level)
        df = np.full(len(tau2), self._df)
        extra = {"df": df, "tau2": tau2, "i2": i2, "pi_low": low, "pi_high": high}
        return wald_table(self.given.outcomes, fit.coef, np.sqrt(variance), df, level, extra)

    def covariance(self) -> pd.DataFrame:
        """The covariance matrix of the pooled estimates.

        Examples
        --------
        >>> pairs = [[0.5, 0.1], [0.2, 0.4], [0.9, 0.3], [0.1, -0.2]]
        >>> both = em.meta(pairs, se=[[0.2, 0.2]] * 4, correlation=0.3)
        >>> both.covariance().shape
        (2, 2)
        """
        return self._square(self.fit.cov)

    def between(self) -> pd.DataFrame:
        """The between-study covariance matrix; NaN for an outcome that one study reports.

        Examples
        --------
        >>> pairs = [[0.5, 0.1], [0.2, 0.4], [0.9, 0.3], [0.1, -0.2]]
        >>> both = em.meta(pairs, se=[[0.2, 0.2]] * 4, correlation=0.3)
        >>> both.between().shape
        (2, 2)
        """
        known = np.outer(self.fit.estimable, self.fit.estimable)
        return self._square(np.where(known, self.fit.between, np.nan))

    def studies(self, exponentiate: bool = False, level: float = 0.95) -> pd.DataFrame:
        """By outcome and study. A study that omits an outcome has weight through the others.

        Parameters
        ----------
        exponentiate, level
            As in :meth:`table`.

        Examples
        --------
        >>> pairs = [[0.5, 0.1], [0.2, 0.4], [0.9, 0.3], [0.1, -0.2]]
        >>> both = em.meta(pairs, se=[[0.2, 0.2]] * 4, correlation=0.3)
        >>> len(both.studies())
        8
        """
        tables = {
            outcome: self._studies(j, self.fit.weights[:, j], level)
            for j, outcome in enumerate(self.given.outcomes)
        }
        table = pd.concat(tables, names=["outcome"])
        return exponentiated(table) if exponentiate else table

    def heterogeneity(self) -> pd.Series:
        """Cochran's Q test over all outcomes.

        Examples
        --------
        >>> pairs = [[0.5, 0.1], [0.2, 0.4], [0.9, 0.3], [0.1, -0.2]]
        >>> both = em.meta(pairs, se=[[0.2, 0.2]] * 4, correlation=0.3)
        >>> p = both.heterogeneity()["q_p_value"]
        """
        q, df = (self.fit.q, self.fit.q_df) if self.fit.q_df else (np.nan, np.nan)
        return pd.Series({"q": q, "q_df": df, "q_p_value": special.chdtrc(df, q)})

    def forest(
        self, outcome: str, path: PathLike | None = None, title: str | None = None
    ) -> "Plot":
        """One outcome's forest plot.

        Parameters
        ----------
        outcome
            As in :meth:`table`.
        path
            An SVG, PNG or PDF file to save it in.
        title
            Above the plot.

        Examples
        --------
        >>> pairs = [[0.5, 0.1], [0.2, 0.4], [0.9, 0.3], [0.1, -0.2]]
        >>> both = em.meta(pairs, se=[[0.2, 0.2]] * 4, correlation=0.3)
        >>> figure = both.forest("y1")
        """
        require_choice("outcome", outcome, self.given.outcomes)
        studies, pooled = self.studies().loc[outcome], self.table().loc[outcome].rename("Overall")
        return self._forest(studies, pooled, title or outcome, path)

    def summary(self) -> Summary:
        fit, fixed, tables = self.fit, self.method == "fixed", {}
        facts: list[Fact] = [
            MetaAnalysed(self.method, self.interval)
            if fixed
            else JointlyMetaAnalysed(self.method, self.structure, self._df)
        ]
        if fit.q_df:
            facts.append(HeterogeneityTested(*self.heterogeneity()))
        if self.assumed_correlation is not None:
            facts.append(CorrelationAssumed(self.assumed_correlation))
        if not fixed and self.structure == "unstructured" and len(self.given.studies) > 1:
            sd = np.sqrt(fit.between.diagonal())
            sd = np.where(sd > 0, sd, np.nan)
            tables["Between-study correlations"] = self._square(fit.between / np.outer(sd, sd))
        facts += [SingularBetween()] * bool(fit.singular)
        if not fit.estimable.all():
            facts.append(ReportedOnce(tuple(compress(self.given.outcomes, ~fit.estimable))))
        return replace(self._summary("Multivariate meta-analysis", *facts), tables=tables)

    def _sections(self) -> Iterator[Section]:
        yield forests(self.given.outcomes, self.forest)

    def _square(self, matrix: FloatArray) -> pd.DataFrame:
        return pd.DataFrame(matrix, list(self.given.outcomes), list(self.given.outcomes))
