"""The same analysis under a grid of assumptions, and where its conclusion would change."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from epimend.analysis.assumptions import Assumption, assuming, assumptions_of
from epimend.analysis.plan import Plan
from epimend.core.arrays import FloatArray
from epimend.core.errors import ConvergenceError, DataError, OptionError, suggestion
from epimend.core.options import as_names
from epimend.core.progress import track, tracking
from epimend.facts.derived import AssumptionsVaried, NoTippingPoint, UnmixedAt
from epimend.facts.fact import Fact, Failed
from epimend.facts.model import ModelFitted
from epimend.imputation.declare import as_expression
from epimend.imputation.samplers import RHAT_TOLERATED
from epimend.models.model import Model
from epimend.models.result import Result
from epimend.models.summary import Summary
from epimend.models.tables import wald_table
from epimend.report.subject import Plots

if TYPE_CHECKING:
    from epimend.report.style import Plot

MOST_POINTS = 400
PILOT_CHAINS = 10
Point = tuple[float, ...]


@dataclass(frozen=True, repr=False, eq=False)
class Sensitivity(Result):
    """Indexed by term and by each assumption's value; empty where the data rule that value out."""

    assumptions: tuple[str, ...]
    estimates: pd.DataFrame  # estimate, se, df, fmi and mc_error
    null: float
    neutral: float  # the first assumption's value at which nothing is amiss
    about: Summary

    def _table(self, level: float) -> pd.DataFrame:
        own = {name: self.estimates[name].to_numpy() for name in self.estimates}
        estimate, se, df = own.pop("estimate"), own.pop("se"), own["df"]
        table = wald_table([""] * len(se), estimate, se, df, level, own)
        return table.set_axis(self.estimates.index)

    def summary(self) -> Summary:
        points = self.tipping_points()
        if points.isna().all(axis=None):
            return self.about.adding(NoTippingPoint(self.assumptions[0]))
        caption = f"Tipping points: the {self.assumptions[0]} at which each reaches the null"
        return replace(self.about, tables={caption: points})

    def tipping_points(self, level: float = 0.95) -> pd.DataFrame:
        """The value of the first assumption at which a limit of the ``interval``, or the
        ``estimate`` itself, reaches the null; empty if it never does within the grid.

        Interpolated between grid points. Of several, the one nearest to no error or shift.

        Parameters
        ----------
        level
            Of the intervals.

        Examples
        --------
        >>> points = result.sensitivity(shifts={"log(cd4)": [-2, 0]}, m=2).tipping_points()
        """
        table, first = self.table(level=level), self.assumptions[0]
        others = [name for name in table.index.names if name != first]
        rows = {}
        for key, line in table.groupby(others[0] if len(others) == 1 else others, sort=False):
            x = line.index.get_level_values(first).to_numpy()
            low, estimate, high = (
                _crossings(x, line[name].to_numpy() - self.null)
                for name in ("ci_low", "estimate", "ci_high")
            )
            rows[key] = [
                min(found, key=lambda value: abs(value - self.neutral), default=np.nan)
                for found in ([*low, *high], estimate)
            ]
        index = pd.Index(list(rows)).set_names(others)
        return pd.DataFrame(list(rows.values()), index, ["interval", "estimate"])

    def _plots(self) -> Plots:
        return {"sensitivity": self._sensitivity_plot}

    def _sensitivity_plot(self) -> "Plot":
        from epimend.report.curves import sensitivity_plot

        ratio = self.about.ratio
        table = self.table(exponentiate=ratio is not None)
        return sensitivity_plot(table, self.tipping_points(), ratio, self.null)


def sensitivity_of(
    plan: Plan, main: Result, cycles: int, grids: Mapping[str, Any], terms: Any, null: float
) -> Sensitivity:
    """``main`` is the plan's own result, whose chains took ``cycles``."""
    table, m = plan.model.table, int(plan.m)
    if not (isinstance(null, Real) and np.isfinite(null)):
        raise OptionError(f"null={null!r} must be a number on the scale of the table, such as 0.")
    varied = assumptions_of(grids, plan.options, table)
    terms = _terms(plan.model, list(main.table().index), varied, terms)
    if np.prod([len(each.values) for each in varied]) > MOST_POINTS:
        raise OptionError(f"The grid has more than {MOST_POINTS} points; give fewer values.")
    points = list(product(*(each.values.tolist() for each in varied)))
    plan = _frozen(plan, varied, points, cycles)
    rows, failure = [], None
    notes: list[Fact] = []
    for point in track(points, len(points), "Varying assumptions"):
        where = ", ".join(f"{each.label} {x:g}" for each, x in zip(varied, point, strict=True))
        try:
            with tracking(None):
                result, made = _at(plan, varied, point).run()
        except (DataError, ConvergenceError) as error:
            failure = error
            notes.append(Failed.of(f"result at {where}", error))
            rows.append(np.full((len(terms), 5), np.nan))
            continue
        if m >= PILOT_CHAINS and made and made.rhat.max() > RHAT_TOLERATED:
            notes.append(UnmixedAt(where))
        rows.append(_numbers(result, terms))
    if failure is not None and np.isnan(rows).all():
        raise failure
    labels = [each.label for each in varied]
    index = pd.MultiIndex.from_product(
        [terms, *(x.values for x in varied)], names=["term", *labels]
    )
    values = np.swapaxes(rows, 0, 1).reshape(len(index), -1)
    estimates = pd.DataFrame(values, index, ["estimate", "se", "df", "fmi", "mc_error"])
    about = _describe(main.summary(), plan, varied).adding(*notes)
    return Sensitivity(tuple(labels), estimates, float(null), varied[0].neutral, about)


def _at(plan: Plan, varied: list[Assumption], point: Point) -> Plan:
    chosen = list(zip(varied, point, strict=True))
    return replace(plan, options=assuming(plan.options, plan.model.table, chosen))


def _frozen(plan: Plan, varied: list[Assumption], points: list[Point], fewest_cycles: int) -> Plan:
    """Fix what "auto" would choose anew at each point, as it does at the hardest possible one."""

    def strain(point: Point) -> float:
        return sum(each.strain(x) for each, x in zip(varied, point, strict=True))

    for point in sorted(points, key=strain, reverse=True):
        try:
            pilot = _at(plan, varied, point).imputer().draw(PILOT_CHAINS, plan.workers)
        except (DataError, ConvergenceError):
            continue
        cycles = plan.options.cycles or max(pilot.cycles, fewest_cycles, 1)
        options = replace(
            plan.options,
            method=pilot.method,
            across=pilot.across or "auto",
            cycles=None if pilot.method == "emb" else cycles,
        )
        return replace(plan, options=options)
    return plan


def _terms(model: Model, known: list[str], varied: list[Assumption], given: Any) -> list[str]:
    """By default, those of the columns whose assumptions vary; for the outcome, all."""
    if given is None:
        columns = {x for each in varied for x in as_expression(each.target, model.table).variables}
        blocks = model.design.involving(columns) or model.design.blocks
        return [label for block in blocks for label in block.labels] or known
    for term in as_names(given):
        if term not in known:
            raise OptionError(f"There is no term {term!r}. {suggestion(term, known)}")
    return list(dict.fromkeys(as_names(given)))


def _numbers(result: Result, terms: list[str]) -> FloatArray:
    table = result.table().loc[terms]
    absent = {"df": np.inf, "fmi": 0.0, "mc_error": 0.0}
    table = table.assign(**{name: x for name, x in absent.items() if name not in table})
    return table[["estimate", "se", *absent]].to_numpy()


def _crossings(x: FloatArray, y: FloatArray) -> list[float]:
    k = np.flatnonzero((y[:-1] * y[1:] <= 0) & (y[:-1] != y[1:]))
    return (x[k] - y[k] * (x[k + 1] - x[k]) / (y[k + 1] - y[k])).tolist()


def _describe(about: Summary, plan: Plan, varied: list[Assumption]) -> Summary:
    assert about.basis is not None
    grids, options = tuple((x.label, tuple(x.values.tolist())) for x in varied), plan.options
    how = AssumptionsVaried(grids, int(plan.m), options.method, options.cycles or 0, plan.seed)
    stated = [fact for fact in about.facts if isinstance(fact, ModelFitted)]
    # The analysis's own imputations are not among those made here.
    basis = replace(about.basis, checks=tuple, seed=plan.seed)
    return Summary(f"Sensitivity analysis: {about.title}", about.ratio, (*stated, how), basis=basis)
