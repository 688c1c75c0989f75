"""The results of ``meta``."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from epimend.analysis.meta.estimates import Estimates
from epimend.core.arrays import FloatArray
from epimend.core.errors import DataError, counted
from epimend.core.files import PathLike
from epimend.data.design_matrix import DesignMatrix
from epimend.facts.fact import Fact
from epimend.facts.studies import (
    HeterogeneityMeasured,
    MetaAnalysed,
    Moderated,
    OneStudy,
    PredictionIntervals,
    StudiesCombined,
)
from epimend.models.basis import content_hash
from epimend.models.result import Result
from epimend.models.summary import Summary
from epimend.models.tables import require_level, wald_table
from epimend.report import cells
from epimend.report.document import Block, Paragraph, Section, grid, picture
from epimend.report.ratios import exponentiated
from epimend.report.subject import Plots
from epimend.stats.meta import (
    Heterogeneity,
    MetaFit,
    MetaRegressionFit,
    fit_meta,
    q_profile,
)

if TYPE_CHECKING:
    from epimend.report.style import Plot

MOST_FORESTS = 6
CELLS_PER_BATCH = 50_000


def meta_table(terms: list[str] | tuple[str, ...], fit: MetaFit, level: float) -> pd.DataFrame:
    """One row for each analysis in a batch."""
    low, high = fit.prediction_interval(level)
    spread = fit.heterogeneity
    extra = {"df": fit.df, "tau2": spread.tau2, "i2": spread.i2, "pi_low": low, "pi_high": high}
    return wald_table(terms, fit.estimate, np.sqrt(fit.variance), fit.df, level, extra)


def forests(terms: Sequence[str], forest: Callable[[str], "Plot"]) -> Section:
    blocks = [picture(partial(forest, term)) for term in terms[:MOST_FORESTS]]
    if len(terms) > MOST_FORESTS:
        blocks.append(Paragraph(f"These are the first {MOST_FORESTS} of {len(terms)} terms."))
    return Section("Studies", blocks)


@dataclass(frozen=True, repr=False, eq=False)
class OfStudies(Result):
    given: Estimates
    method: str
    interval: str
    ratio: str | None

    def _studies(self, outcome: int, weights: FloatArray, level: float) -> pd.DataFrame:
        require_level(level)
        y, se = self.given.values[:, outcome], np.sqrt(self.given.variances[:, outcome])
        table = wald_table(self.given.studies, y, se, np.inf, level, {"weight": weights})
        return table.rename_axis("study")

    def _summary(self, kind: str, *facts: Fact) -> Summary:
        k = len(self.given.studies)
        if k > 1 and self.table().filter(["pi_low"]).notna().any(axis=None):
            facts += (PredictionIntervals(),)
        facts = (StudiesCombined(k), *(facts if k > 1 else [OneStudy()]))
        return Summary(f"{kind} of {counted(k, 'study')}", self.ratio, facts)

    def _provenance(self) -> dict[str, str]:
        columns = {
            "estimate": self.given.values.T.ravel(),
            "se": np.sqrt(self.given.variances.T.ravel()),
        }
        return {"SHA-256 of the study estimates": content_hash(pd.DataFrame(columns))}

    def _forest(
        self, studies: pd.DataFrame, pooled: pd.Series, title: str | None, path: PathLike | None
    ) -> "Plot":
        from epimend.report.forest import forest_plot
        from epimend.report.style import saved

        return saved(forest_plot(studies, pooled, self.ratio, self.summary().methods, title), path)


@dataclass(frozen=True, repr=False, eq=False)
class _OfOneOutcome(OfStudies):
    fit: MetaFit | MetaRegressionFit

    def studies(self, exponentiate: bool = False, level: float = 0.95) -> pd.DataFrame:
        """Each study's estimate, and its share of the weight.

        Parameters
        ----------
        exponentiate, level
            As in :meth:`table`.

        Examples
        --------
        >>> len(result.studies())
        4
        """
        table = self._studies(0, self.fit.weights[0], level)
        return exponentiated(table) if exponentiate else table

    def _heterogeneity(
        self, found: Heterogeneity, level: float, design: FloatArray | None = None
    ) -> pd.Series:
        require_level(level)
        limits = q_profile(self.given.values.T, self.given.variances.T, level, design)
        # A fixed effect assumes that tau² is zero; it does not estimate it.
        tau2_limits = np.full(2, np.nan) if self.method == "fixed" else limits.tau2[0]
        values = [found.tau2, tau2_limits, found.i2, limits.i2[0], found.q, found.q_df]
        names = ["tau2", "tau2_low", "tau2_high", "i2", "i2_low", "i2_high", "q", "q_df"]
        return pd.Series(np.concatenate([*values, found.q_p_value]), [*names, "q_p_value"])

    def _measured(self, found: pd.Series, residual: bool) -> Fact:
        tau2, i2 = (tuple(found[[x, f"{x}_low", f"{x}_high"]]) for x in ("tau2", "i2"))
        return HeterogeneityMeasured(
            found["q"], found["q_df"], found["q_p_value"], tau2, i2, residual
        )


@dataclass(frozen=True, repr=False, eq=False)
class MetaAnalysis(_OfOneOutcome):
    """One outcome pooled over studies."""

    fit: MetaFit

    def _table(self, level: float) -> pd.DataFrame:
        return meta_table(["Overall"], self.fit, level)

    def heterogeneity(self, level: float = 0.95) -> pd.Series:
        """τ² and I² (a proportion) with Q-profile limits, and Cochran's Q test.

        Parameters
        ----------
        level
            Of the intervals.

        Examples
        --------
        >>> i2 = result.heterogeneity()["i2"]
        """
        return self._heterogeneity(self.fit.heterogeneity, level)

    def leave_one_out(self, exponentiate: bool = False, level: float = 0.95) -> pd.DataFrame:
        """The analysis repeated without each study in turn.

        Parameters
        ----------
        exponentiate, level
            As in :meth:`table`.

        Examples
        --------
        >>> table = result.leave_one_out(exponentiate=True)
        """
        require_level(level)
        names, y, v = self.given.studies, self.given.values.T, self.given.variances.T
        k = len(names)
        if k < 2:
            raise DataError("Leaving one study out needs at least two studies.")
        parts = []
        for omitted in np.array_split(np.arange(k), min(-(-k * k // CELLS_PER_BATCH), k)):
            rest = np.where(omitted[:, None] == np.arange(k), np.nan, y)
            fit = fit_meta(rest, np.broadcast_to(v, rest.shape), self.method, self.interval)
            parts.append(meta_table([names[s] for s in omitted], fit, level))
        table = pd.concat(parts).rename_axis("omitted")
        return exponentiated(table) if exponentiate else table

    def forest(self, path: PathLike | None = None, title: str | None = None) -> "Plot":
        """A forest plot.

        Parameters
        ----------
        path
            An SVG, PNG or PDF file to save it in.
        title
            Above the plot.

        Examples
        --------
        >>> figure = result.forest()
        """
        return self._forest(self.studies(), self.table().iloc[0], title, path)

    def summary(self) -> Summary:
        if len(self.given.studies) == 1:
            return self._summary("Meta-analysis")
        spread = self._measured(self.heterogeneity(), residual=False)
        return self._summary("Meta-analysis", MetaAnalysed(self.method, self.interval), spread)

    def _plots(self) -> Plots:
        return super()._plots() | {"forest": self.forest}

    def _pictures(self) -> list[Block]:
        return []

    def _sections(self) -> Iterator[Section]:
        yield Section("Studies", [picture(self.forest)])


@dataclass(frozen=True, repr=False, eq=False)
class MetaRegression(_OfOneOutcome):
    """One outcome regressed on study-level variables."""

    fit: MetaRegressionFit
    matrix: DesignMatrix

    def _table(self, level: float) -> pd.DataFrame:
        fit, unscale, each = self.fit, self.matrix.unscale, np.ones(len(self.matrix.unscale))
        se = np.sqrt(np.vecdot(unscale @ fit.cov[0], unscale))
        extra = {"df": fit.df, "tau2": fit.heterogeneity.tau2, "i2": fit.heterogeneity.i2}
        extra = {name: value * each for name, value in extra.items()}
        return wald_table(self.matrix.design.names, unscale @ fit.coef[0], se, fit.df, level, extra)

    def heterogeneity(self, level: float = 0.95) -> pd.Series:
        """What the moderators leave unexplained: τ², I² and Q, as for a meta-analysis.

        Parameters
        ----------
        level
            Of the intervals.

        Examples
        --------
        >>> trend = em.meta([-0.9, -0.2, -0.5, 0.1], se=[0.3] * 4, moderators=[55, 20, 44, 13])
        >>> i2 = trend.heterogeneity()["i2"]
        """
        return self._heterogeneity(self.fit.heterogeneity, level, self.matrix.X)

    def moderator_test(self) -> pd.Series:
        """The F test that all coefficients but the intercept are zero.

        Examples
        --------
        >>> trend = em.meta([-0.9, -0.2, -0.5, 0.1], se=[0.3] * 4, moderators=[55, 20, 44, 13])
        >>> p = trend.moderator_test()["p_value"]
        """
        first = int(self.matrix.design.intercept)
        coef, cov = self.fit.coef[0, first:], self.fit.cov[0, first:, first:]
        wald, m, df = coef @ np.linalg.solve(cov, coef), len(coef), self.fit.df[0]
        p = special.chdtrc(m, wald) if np.isinf(df) else special.fdtrc(m, df, wald / m)
        return pd.Series({"f": wald / m, "df1": m, "df2": df, "p_value": p})

    def summary(self) -> Summary:
        test = self.moderator_test()
        terms = tuple(self.matrix.design.names[self.matrix.design.intercept :])
        return self._summary(
            "Meta-regression",
            MetaAnalysed(self.method, self.interval),
            Moderated(terms, test["f"], test["df2"], test["p_value"]),
            self._measured(self.heterogeneity(), residual=True),
        )

    def _sections(self) -> Iterator[Section]:
        yield Section("Studies", [grid(cells.studies(self.studies(), self.ratio))])
