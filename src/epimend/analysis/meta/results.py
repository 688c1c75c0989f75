"""The results of ``meta``."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from epimend.analysis.meta.estimates import Estimates
from epimend.core.arrays import FloatArray
from epimend.core.errors import DataError, counted, listing, require_choice
from epimend.core.files import PathLike
from epimend.data.design_matrix import DesignMatrix
from epimend.models.result import Result, Summary, exponentiated, require_level, wald_table
from epimend.stats.meta import (
    Heterogeneity,
    MetaFit,
    MetaRegressionFit,
    fit_meta,
    prediction_limits,
    q_profile,
)
from epimend.stats.multivariate_meta import MultivariateFit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ESTIMATORS = {
    "dl": "DerSimonian and Laird's method",
    "pm": "Paule and Mandel's method",
    "ml": "maximum likelihood",
    "reml": "REML",
}
ONE_STUDY = "With one study, heterogeneity is not estimable; the estimate is that study's own."
CELLS_PER_BATCH = 50_000


def meta_table(terms: list[str] | tuple[str, ...], fit: MetaFit, level: float) -> pd.DataFrame:
    """One row for each analysis in a batch."""
    low, high = fit.prediction_interval(level)
    spread = fit.heterogeneity
    extra = {"df": fit.df, "tau2": spread.tau2, "i2": spread.i2, "pi_low": low, "pi_high": high}
    return wald_table(terms, fit.estimate, np.sqrt(fit.variance), fit.df, level, extra)


def describe_method(method: str, interval: str) -> str:
    if method == "fixed":
        return "Fixed effect, weighted by inverse variance, with normal intervals."
    intervals = "modified Hartung-Knapp" if interval == "hk" else "normal"
    return f"Random effects by {ESTIMATORS[method]}, with {intervals} intervals."


@dataclass(frozen=True, repr=False, eq=False)
class _OfStudies(Result):
    given: Estimates
    method: str
    interval: str
    ratio: str | None

    def _studies(self, outcome: int, weights: FloatArray, level: float) -> pd.DataFrame:
        require_level(level)
        y, se = self.given.values[:, outcome], np.sqrt(self.given.variances[:, outcome])
        table = wald_table(self.given.studies, y, se, np.inf, level, {"weight": weights})
        return table.rename_axis("study")

    def _title(self, kind: str) -> str:
        return f"{kind} of {counted(len(self.given.studies), 'study')}"


@dataclass(frozen=True, repr=False, eq=False)
class _OfOneOutcome(_OfStudies):
    fit: MetaFit | MetaRegressionFit

    def studies(self, exponentiate: bool = False, level: float = 0.95) -> pd.DataFrame:
        """Each study's estimate, and its share of the weight."""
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


@dataclass(frozen=True, repr=False, eq=False)
class MetaAnalysis(_OfOneOutcome):
    """One outcome pooled over studies."""

    fit: MetaFit

    def _table(self, level: float) -> pd.DataFrame:
        return meta_table(["Overall"], self.fit, level)

    def heterogeneity(self, level: float = 0.95) -> pd.Series:
        """τ² and I² (a proportion) with Q-profile limits, and Cochran's Q test."""
        return self._heterogeneity(self.fit.heterogeneity, level)

    def leave_one_out(self, exponentiate: bool = False, level: float = 0.95) -> pd.DataFrame:
        """The analysis repeated without each study in turn."""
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

    def forest(self, path: PathLike | None = None, title: str | None = None) -> "Figure":
        """A forest plot, also saved if ``path`` names an SVG, PNG or PDF file."""
        from epimend.report.forest import forest_plot

        pooled, footnotes = self.table().iloc[0], self.summary().methods
        return forest_plot(self.studies(), pooled, self.ratio, footnotes, title, path)

    def summary(self) -> Summary:
        title = self._title("Meta-analysis")
        if len(self.given.studies) == 1:
            return Summary(title, self.ratio, notes=(ONE_STUDY,))
        spread = _describe_heterogeneity("Heterogeneity", self.heterogeneity())
        return Summary(title, self.ratio, (describe_method(self.method, self.interval), spread))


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
        """What the moderators leave unexplained: τ², I² and Q, as for a meta-analysis."""
        return self._heterogeneity(self.fit.heterogeneity, level, self.matrix.X)

    def moderator_test(self) -> pd.Series:
        """The F test that all coefficients but the intercept are zero."""
        first = int(self.matrix.design.intercept)
        coef, cov = self.fit.coef[0, first:], self.fit.cov[0, first:, first:]
        wald, m, df = coef @ np.linalg.solve(cov, coef), len(coef), self.fit.df[0]
        p = special.chdtrc(m, wald) if np.isinf(df) else special.fdtrc(m, df, wald / m)
        return pd.Series({"f": wald / m, "df1": m, "df2": df, "p_value": p})

    def summary(self) -> Summary:
        test = self.moderator_test()
        methods = (
            describe_method(self.method, self.interval),
            f"Moderators together: F({test['df1']:g}, {test['df2']:g}) = {test['f']:.2f}, "
            f"{_p(test['p_value'])}.",
            _describe_heterogeneity("Residual heterogeneity", self.heterogeneity()),
        )
        return Summary(self._title("Meta-regression"), self.ratio, methods)


@dataclass(frozen=True, repr=False, eq=False)
class MultivariateMetaAnalysis(_OfStudies):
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
        """The covariance matrix of the pooled estimates."""
        return self._square(self.fit.cov)

    def between(self) -> pd.DataFrame:
        """The between-study covariance matrix; NaN for an outcome that one study reports."""
        known = np.outer(self.fit.estimable, self.fit.estimable)
        return self._square(np.where(known, self.fit.between, np.nan))

    def studies(self, exponentiate: bool = False, level: float = 0.95) -> pd.DataFrame:
        """By outcome and study. A study that omits an outcome has weight through the others."""
        tables = {
            outcome: self._studies(j, self.fit.weights[:, j], level)
            for j, outcome in enumerate(self.given.outcomes)
        }
        table = pd.concat(tables, names=["outcome"])
        return exponentiated(table) if exponentiate else table

    def heterogeneity(self) -> pd.Series:
        """Cochran's Q test over all outcomes."""
        q, df = (self.fit.q, self.fit.q_df) if self.fit.q_df else (np.nan, np.nan)
        return pd.Series({"q": q, "q_df": df, "q_p_value": special.chdtrc(df, q)})

    def forest(
        self, outcome: str, path: PathLike | None = None, title: str | None = None
    ) -> "Figure":
        """One outcome's forest plot, also saved if ``path`` names an SVG, PNG or PDF file."""
        from epimend.report.forest import forest_plot

        require_choice("outcome", outcome, self.given.outcomes)
        studies, pooled = self.studies().loc[outcome], self.table().loc[outcome].rename("Overall")
        return forest_plot(
            studies, pooled, self.ratio, self.summary().methods, title or outcome, path
        )

    def summary(self) -> Summary:
        title = self._title("Multivariate meta-analysis")
        if len(self.given.studies) == 1:
            return Summary(title, self.ratio, notes=(ONE_STUDY,))
        methods, notes, tables = [self._describe_method()], [], {}
        if self.fit.q_df:
            methods.append(f"Heterogeneity over all outcomes: {_q_test(self.heterogeneity())}.")
        if self.assumed_correlation is not None:
            methods.append(f"Within-study correlations assumed to be {self.assumed_correlation:g}.")
        if self.method != "fixed" and self.structure == "unstructured":
            sd = np.sqrt(self.fit.between.diagonal())
            sd = np.where(sd > 0, sd, np.nan)
            tables["Between-study correlations"] = self._square(self.fit.between / np.outer(sd, sd))
        if self.fit.singular:
            notes.append(
                "The between-study covariance is singular: a variance is zero, or the outcomes "
                "are perfectly correlated. This is a valid estimate, and common with few studies."
            )
        if not self.fit.estimable.all():
            alone = listing(np.array(self.given.outcomes)[~self.fit.estimable])
            notes.append(
                f"One study alone reports {alone}, so its heterogeneity is not estimable and its "
                "interval allows for none."
            )
        return Summary(title, self.ratio, tuple(methods), tuple(notes), tables)

    def _describe_method(self) -> str:
        if self.method == "fixed":
            return describe_method(self.method, self.interval)
        estimator = "the matrix method of moments" if self.method == "dl" else None
        intervals = "normal" if np.isinf(self._df) else f"t({self._df:g})"
        return (
            f"Multivariate random effects by {estimator or ESTIMATORS[self.method]} "
            f"({self.structure} covariance), with {intervals} intervals."
        )

    def _square(self, matrix: FloatArray) -> pd.DataFrame:
        return pd.DataFrame(matrix, list(self.given.outcomes), list(self.given.outcomes))


def _describe_heterogeneity(heading: str, h: pd.Series) -> str:
    tau2 = f"τ² = {h['tau2']:.3g} ({h['tau2_low']:.3g} to {h['tau2_high']:.3g}), "
    i2 = f"I² = {h['i2']:.0%} ({h['i2_low']:.0%} to {h['i2_high']:.0%})"
    return f"{heading}: {'' if np.isnan(h['tau2_low']) else tau2}{i2}; {_q_test(h)}."


def _q_test(h: pd.Series) -> str:
    return f"Q = {h['q']:.1f} on {h['q_df']:.0f} df, {_p(h['q_p_value'])}"


def _p(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"
