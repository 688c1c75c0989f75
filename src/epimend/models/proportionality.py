"""Tests of proportional hazards, for one data set or pooled over imputations."""

from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from epimend.core.arrays import FloatArray
from epimend.core.errors import DataError, OptionError, require_choice
from epimend.core.parallel import single_threaded
from epimend.data.factors import Spline
from epimend.facts.derived import HazardsAssumed, HazardsTested, HazardsUntested
from epimend.facts.fact import Fact
from epimend.models.fit import Fit
from epimend.models.pointwise import NotRatios, Pointwise
from epimend.models.sample import Sample
from epimend.models.summary import Summary
from epimend.report.subject import Plots
from epimend.stats.cox import Cox
from epimend.stats.cox_inference import Trend, time_trend
from epimend.stats.kaplan_meier import product_limit
from epimend.stats.linalg import dependence
from epimend.stats.regression import Regression
from epimend.stats.risk_sets import risk_sets, time_ranks
from epimend.stats.rubin import JointTest, d1_test, wald_test

if TYPE_CHECKING:
    from epimend.report.style import Plot

SCALES = {
    "km": "the Kaplan-Meier risk",
    "rank": "the rank of time",
    "identity": "time",
    "log": "log time",
}
OVERALL = "Overall"
PERIODS = 5


@dataclass(frozen=True, repr=False, eq=False)
class ProportionalHazards(NotRatios):
    """``statistic`` is chi-squared on ``df``; when pooled, ``statistic / df`` is F on ``df2``."""

    fit: Fit
    tests: dict[str, JointTest]
    about: Summary

    def summary(self) -> Summary:
        return self.about

    def _table(self, level: float) -> pd.DataFrame:
        ratio, df, df2, p_value = np.array([astuple(test) for test in self.tests.values()]).T
        columns = {"statistic": ratio * df, "df": df.astype(int), "df2": df2, "p_value": p_value}
        if len(self.fit.each) == 1:
            del columns["df2"]
        return pd.DataFrame(columns, pd.Index(list(self.tests), name="term"))

    def _plots(self) -> Plots:
        return {"periods": self._period_plot}

    def _period_plot(self) -> "Plot":
        """Splines' columns are left out."""
        from epimend.report.curves import proportionality_plot

        blocks = self.fit.model.design.blocks if self.fit.model else []
        shown = [b for b in blocks if not any(isinstance(f, Spline) for f in b.factors)] or blocks
        coef = dict(zip(self.fit.terms, self.fit.coef, strict=True))
        terms = {
            x: (coef[x], self.tests[block.name].p_value) for block in shown for x in block.labels
        }
        return proportionality_plot(self.periods, terms)

    @cached_property
    def periods(self) -> pd.DataFrame:
        """Approximate log hazard ratios in five periods with equal numbers of events.

        Each is the fitted value plus the period's mean scaled Schoenfeld residual.
        """
        each, edges = [], None
        for sample, found in self.fit._with_data("A plot of proportional hazards"):
            cox = _cox(sample)
            if edges is None:
                edges = np.quantile(cox.sets.times, np.linspace(0, 1, PERIODS + 1), method="lower")
                edges = np.append(edges[0], np.unique(edges[1:]))
            each.append(_by_period(sample, found, edges))
        assert edges is not None
        estimates, variances = np.array(each).transpose(1, 0, 3, 2)
        index = pd.MultiIndex.from_product([self.fit.terms, edges[1:]], names=["term", "until"])
        table = Pointwise.of(estimates, variances).table(index, 0.95)
        return table.assign(since=np.tile(edges[:-1], len(self.fit.terms)))


def proportional_hazards(fit: Fit, transform: str) -> ProportionalHazards:
    require_choice("transform", transform, SCALES)
    trends, robust = [], False
    with single_threaded():
        for sample, found in fit._with_data("A test of proportional hazards"):
            cox, robust = _cox(sample), robust or _needs_sandwich(sample)
            trend = time_trend(
                cox, sample.matrix.X, found.coef, _time_scale(sample, transform), sample.penalty,
                robust, sample.clusters,
            )  # fmt: skip
            trends.append(_in_units(trend, sample.matrix.spread))
    blocks, every = sample.model.design.blocks, range(len(fit.terms))
    chosen = {block.name: every[block.columns] for block in blocks} | {OVERALL: every}
    tests = {name: _test(trends, fit._testable(positions)) for name, positions in chosen.items()}
    facts: list[Fact] = [HazardsTested(SCALES[transform], robust, len(trends))]
    facts += [HazardsAssumed()] * (len(trends) > 1)
    if untested := tuple(name for name, test in tests.items() if np.isnan(test.p_value)):
        facts.append(HazardsUntested(untested))
    about = replace(fit.about.adding(*facts), title="Proportional hazards", ratio=None)
    return ProportionalHazards(fit, tests, about)


def _cox(sample: Sample) -> Cox:
    if not isinstance(sample.likelihood, Cox):
        raise OptionError("This test needs a Cox model: a Surv() outcome, without family=.")
    return sample.likelihood


def _needs_sandwich(sample: Sample) -> bool:
    """Rows that only split one person's time to a single event need none."""
    cox, clusters = _cox(sample), sample.clusters
    repeated = clusters is not None and np.bincount(clusters[cox.sets.rows]).max() > 1
    return bool(cox.weights is not None or repeated or not cox.is_likelihood)


def _time_scale(sample: Sample, transform: str) -> FloatArray:
    """The scale's value at each event."""
    sets, response = _cox(sample).sets, sample.model.response
    stop, event, start = response.follow_up(sample.outcome_values)
    if transform == "identity":
        return sets.tie_means(sets.times)
    if transform == "log":
        if sets.times.min() <= 0:
            raise DataError("Some events are at time zero or before; use transform='km'.")
        return sets.tie_means(np.log(sets.times))
    if transform == "rank":
        ranks = time_ranks(stop)
        sizes = np.bincount(ranks)
        return (np.cumsum(sizes) - sizes / 2)[ranks[sets.rows]]
    everyone = risk_sets(stop, event, start) if response.strata else sets
    risk = np.zeros(len(stop))
    risk[everyone.rows] = np.repeat(1 - product_limit(everyone).survival[:-1], everyone.tie_sizes)
    return risk[sets.rows]


def _in_units(trend: Trend, spread: FloatArray) -> Trend:
    """Separately fitted data sets scale their columns differently."""
    square = np.outer(spread, spread)
    return Trend(trend.score * spread, trend.information * square, trend.variance * square)


def _test(trends: list[Trend], contrasts: FloatArray) -> JointTest:
    matrices = [matrix for trend in trends for matrix in (trend.information, trend.variance)]
    if not all(dependence(contrasts @ x @ contrasts.T, 1e-9).kept.all() for x in matrices):
        return JointTest(np.nan, len(contrasts), np.nan, np.nan)
    coefs, covs = map(np.array, zip(*(trend.estimate(contrasts) for trend in trends), strict=True))
    return d1_test(coefs, covs) if len(trends) > 1 else wald_test(coefs[0], covs[0], np.inf)


def _by_period(
    sample: Sample, found: Regression, edges: FloatArray
) -> tuple[FloatArray, FloatArray]:
    cox, X, spread = _cox(sample), sample.matrix.X, sample.matrix.spread
    sets, at = cox.sets, cox.hazards(X, cox.shifted(X @ found.coef))
    information = cox.derivatives(X, found.coef).information
    information = information + (0 if sample.penalty is None else sample.penalty)
    period = np.searchsorted(edges[1:-1], sets.times)
    shares = (period == np.arange(len(edges) - 1)[:, None]) * cox.observed[sets.rows]
    size = np.where(shares.any(axis=1), shares.sum(axis=1), np.nan)[:, None] / shares.sum()
    residuals = shares @ (X[sets.rows] - sets.tie_means(at.means))
    estimates = found.coef + np.linalg.solve(information, residuals.T).T / size
    return estimates / spread, found.cov.diagonal() / size / spread**2
