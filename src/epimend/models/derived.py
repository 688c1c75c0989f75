"""Estimates that follow from a fit: worked out in each imputation, then pooled on one scale."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from epimend.core.parallel import single_threaded
from epimend.facts.derived import IntervalScale
from epimend.facts.fact import Fact
from epimend.models.families.response import Estimates, Fitted, Link
from epimend.models.fit import Fit
from epimend.models.model import Model
from epimend.models.pointwise import NotRatios, Pointwise
from epimend.models.summary import Summary

BLIND_SHARE_DERIVED = 0.05  # an average over everyone owes a little to each person

Estimator = Callable[[Model, Fitted], Estimates]


def in_each_imputation(fit: Fit, purpose: str, estimator: Estimator) -> Estimates:
    """Estimates and variances, with the data sets along the first axis."""
    with single_threaded():
        each = [
            _supported(estimator, x.model, x.fitted(found)) for x, found in fit._with_data(purpose)
        ]
    estimates, variances = np.array(each).swapaxes(0, 1)
    return estimates, variances


def _supported(estimator: Estimator, model: Model, fitted: Fitted) -> Estimates:
    """The variance is NaN where it would rest on a row or cluster that is fitted exactly."""
    found, (estimates, variances) = fitted.found, estimator(model, fitted)
    if found.blind is None:
        return estimates, variances
    # Whatever leans on those directions shows it when their variance is raised.
    raised = replace(fitted, found=replace(found, cov=found.cov + found.blind))
    unseen = estimator(model, raised)[1] - variances > BLIND_SHARE_DERIVED * variances
    return estimates, np.where(unseen, np.nan, variances)


@dataclass(frozen=True, repr=False, eq=False)
class Derived(NotRatios):
    """Pooled on the scale of ``link``, where its intervals are formed, and shown on its own."""

    linear: Pointwise
    link: Link
    index: pd.Index
    about: Summary

    @classmethod
    def of(
        cls, fit: Fit, each: Estimates, link: Link, index: pd.Index, name: str, *facts: Fact
    ) -> Self:
        linear = Pointwise.of(*each, fit.df.min(), fit.df_complete.min())
        about = fit.about.adding(IntervalScale(link.scale, len(fit.each) > 1), *facts)
        return cls(linear, link, index, replace(about, title=f"{about.title}: {name}", ratio=None))

    @property
    def quantity(self) -> str:  # type: ignore[override]
        return self.link.quantity

    def summary(self) -> Summary:
        return self.about

    def _table(self, level: float) -> pd.DataFrame:
        table = self.linear.table(self.index, level).drop(columns="p_value")
        with np.errstate(over="ignore"):
            table["se"] *= self.link.slope(table["estimate"].to_numpy())
            for name in ("estimate", "ci_low", "ci_high"):
                table[name] = self.link.inverse(table[name].to_numpy())
        return table
