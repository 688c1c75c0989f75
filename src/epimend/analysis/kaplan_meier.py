"""Survival curves by group, from a data frame or pooled over imputations."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd

from epimend.analysis.options import KaplanMeierCall
from epimend.analysis.source import Source, recorded_study
from epimend.core.arrays import FloatArray, IntArray
from epimend.core.errors import DataError, FormulaError
from epimend.core.options import takes
from epimend.data.expression import Name, Values
from epimend.data.factor_building import refuse_ids
from epimend.data.formula import Formula, parse_formula
from epimend.data.quoting import takes_backticks
from epimend.data.suspects import refuse_sentinels
from epimend.facts.competing import CompetingCensored
from epimend.facts.derived import EmptyGroups, IntervalScale, SurvivalPooled
from epimend.facts.fact import Fact
from epimend.facts.model import ModelFitted, SurvivalEstimated
from epimend.models.families.response import Response
from epimend.models.model import Specification
from epimend.models.options import Fitting
from epimend.models.pointwise import NotRatios, Pointwise, finite_numbers
from epimend.models.summary import Summary
from epimend.report.document import Block, Paragraph, picture
from epimend.report.masking import is_withheld
from epimend.report.subject import Plots
from epimend.stats.kaplan_meier import ProductLimit, product_limit
from epimend.stats.risk_sets import SAME_TIME, risk_sets, time_ranks

if TYPE_CHECKING:
    from epimend.report.style import Plot

MOST_GROUPS = 100
EVERYONE = "all"
MOST_REPORTED_INTERVALS, ROWS_PER_INTERVAL = 60, 10


@dataclass(frozen=True)
class GroupCurve:
    """One group in one completed data set."""

    steps: ProductLimit
    end: float  # of follow-up
    at_risk: IntArray  # at the tabulated times
    events: IntArray  # up to them

    def at(self, times: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Survival and its variance, which are unknown once no survivor is followed."""
        slack = SAME_TIME * np.abs(times)
        place = np.searchsorted(self.steps.times, times + slack, side="right")
        survival, variance = self.steps.survival[place], self.steps.variance[place]
        unknown = (times - slack > self.end) & (not self.steps.final)
        return np.where(unknown, np.nan, survival), np.where(unknown, np.nan, variance)


@dataclass(frozen=True, repr=False, eq=False)
class KaplanMeier(NotRatios):
    """Survival by group and time. Counts are unweighted, and averaged over any imputations."""

    curves: dict[str, list[GroupCurve]]
    times: FloatArray
    origin: float
    time_name: str
    about: Summary
    dated: bool = False  # ``times`` are then days since 1970, and tables show them as dates
    quantity = "Survival"

    @staticmethod
    def _steps(
        response: Response, values: Values, weights: FloatArray | None, clusters: IntArray | None
    ) -> ProductLimit:
        """The curve of one group's rows."""
        sets = risk_sets(*response.follow_up(values), None, weights)
        return product_limit(sets, weights, clusters)

    @staticmethod
    def _stated(response: Response, fitted: ModelFitted) -> Summary:
        causes = response.causes
        censored = [CompetingCensored(() if causes.doubt else causes.labels)]
        facts = SurvivalEstimated(**vars(fitted)), *censored * bool(causes.found or causes.doubt)
        return Summary("Kaplan-Meier survival", None, facts)

    def summary(self) -> Summary:
        return self.about

    def _table(self, level: float) -> pd.DataFrame:
        table = self._pooled(dict.fromkeys(self.curves, self.times), level)
        for name in ("at_risk", "events"):
            counts = [[getattr(curve, name) for curve in each] for each in self.curves.values()]
            table[name] = np.mean(counts, axis=1).ravel()
        return table

    def steps(self, level: float = 0.95) -> pd.DataFrame:
        """The whole curves: at the start, at every event and at the end of follow-up.

        Parameters
        ----------
        level
            Of the intervals.

        Examples
        --------
        >>> steps = result.steps()
        """
        grids = {}
        for group, each in self.curves.items():
            times = np.concatenate([[self.origin], *(curve.steps.times for curve in each)])
            times = np.union1d(times, max(self.origin, min(curve.end for curve in each)))
            # The latest stands for times that differ only by rounding.
            grids[group] = times[np.diff(time_ranks(times), append=len(times)) > 0]
        return self._pooled(grids, level).dropna(subset="estimate")

    def _plots(self) -> Plots:
        return {"survival": self._survival_plot}

    def _survival_plot(self, intervals: int | None = None) -> "Plot":
        from epimend.report.survival import survival_plot

        days = replace(self, dated=False)
        counts = days.table()["at_risk"]
        names = self.time_name, self.quantity
        return survival_plot(days.steps(), counts, *names, self.dated, intervals)

    def _pictures(self) -> list[Block]:
        """The curve of one person, or a step at each event, would mark the day of a death."""
        if not (shown := {x: own for x, own in self.curves.items() if not is_withheld(x)}):
            return [Paragraph("The curves are left out, as their labels could identify people.")]
        public = replace(self, curves=shown)
        fewest = public.table()["at_risk"].groupby(level="group").max().min()
        count = int(min(max(fewest // ROWS_PER_INTERVAL, 1), MOST_REPORTED_INTERVALS))
        caption = f"{self.quantity}, read at {count + 1} evenly spaced times and joined by lines."
        return [picture(partial(public._survival_plot, count), caption)]

    def _pooled(self, grids: dict[str, FloatArray], level: float) -> pd.DataFrame:
        """Survival itself is pooled, as some imputations may still have it at exactly one."""
        each = [[curve.at(times) for curve in self.curves[group]] for group, times in grids.items()]
        survival, variance = np.concatenate(each, axis=2).swapaxes(0, 1)
        groups = np.repeat(list(grids), [len(times) for times in grids.values()])
        times = np.concatenate(list(grids.values()))
        shown = pd.to_datetime(times, unit="D").round("s") if self.dated else times
        index = pd.MultiIndex.from_arrays([groups, shown], names=["group", "time"])
        table = Pointwise.of(survival, variance).table(index, level).drop(columns="p_value")
        estimate = table["estimate"].to_numpy()
        with np.errstate(all="ignore"):
            # The same half-width, carried to the log cumulative hazard.
            width = (table["ci_high"].to_numpy() - estimate) / (-estimate * np.log(estimate))
            width = np.where(estimate == 1, 0, width)
            low, high = estimate ** np.exp(width), estimate ** np.exp(-width)
            # An event in only some imputations is a fraction of one, at which that scale would
            # stretch the lower limit to zero. Take the limit of a whole event of equal variance.
            fraction = np.minimum((1 - estimate) / table["se"].to_numpy(), 1)
            whole = estimate ** (np.exp(width * fraction) / fraction)
            low = np.where((survival == 1).any(axis=0) & (estimate < 1), whole, low)
        return table.assign(ci_low=low, ci_high=high)


Curves = TypeVar("Curves", bound=KaplanMeier)


@takes_backticks
@takes(KaplanMeierCall)
def kaplan_meier(call: KaplanMeierCall) -> KaplanMeier:
    """Survival curves with numbers at risk, from a data frame or pooled over imputations.

    ``formula`` is ``Surv(time, died) ~ 1``, or names the groups, as in ``~ sex`` or
    ``~ cut(cd4, [50, 200])``. Groups are formed anew in each imputation.

    Returns
    -------
    KaplanMeier
        Its table is by group and time.

    Examples
    --------
    >>> import epimend as em
    >>> cohort = em.simulate.hiv(300, seed=1)
    >>> result = em.kaplan_meier(cohort.complete, "Surv(time, died) ~ cut(cd4, [100])", times=1)
    >>> len(result.table())
    2
    """
    return curves_of(call, KaplanMeier)


def curves_of(call: KaplanMeierCall, kind: type[Curves]) -> Curves:
    parsed, times, data = parse_formula(call.formula), call.times, call.data
    specification = Specification(_as_strata(parsed), **call.keywords(Fitting), needs_terms=False)
    source = Source.of(data, specification, call.kinds, recorded_study(data), call.complete_cases)
    model, response = source.model, source.model.response
    for bare in parsed.factors if source.imputations is None else ():
        # Strata may hold any value, but a code such as -99 is no group.
        if isinstance(bare, Name) and bare.name not in call.kinds:
            refuse_sentinels(model.table[bare.name])
    labels = _labels(source)
    rows = source.rows[model.counted_rows()[source.rows]]
    curves: list[list[GroupCurve]] = [[] for _ in labels]
    for k in range(source.m):
        values = {name: column[rows] for name, column in source.values(k).items()}
        stop, event, start = response.follow_up(values)
        if not k:
            origin, events = 0.0 if start is None else float(start.min()), event.sum()
            times = round_times(origin, stop.max()) if times is None else times
            times = np.unique(finite_numbers("times=", times))
        groups = np.zeros(len(rows), dtype=np.intp)
        for factor in response.strata:
            groups = groups * len(factor.levels) + factor.codes(values)
        for group, each in enumerate(curves):
            own = np.flatnonzero(groups == group)
            each.append(_curve(kind, source, rows[own], response.part(values, own), times, origin))
    found = {
        label: each
        for label, each in zip(labels, curves, strict=True)
        if any(np.isfinite(curve.end) for curve in each)
    }
    assert model.formula.survival is not None
    about = _describe(kind, source, found, rows, events)
    clock = model.formula.survival.stop
    dated = isinstance(clock, Name) and model.table[clock.name].storage == "date"
    return kind(found, times, origin, clock.label, about, dated)


def round_times(first: float, last: float, most: int = 7) -> FloatArray:
    span = (last - first) or 1.0
    power = 10 ** np.floor(np.log10(span / most))
    step = next(k * power for k in (1, 2, 5, 10) if span / (k * power) <= most)
    multiples = np.arange(np.ceil(first / step), np.floor(last / step + 1e-9) + 1)
    return np.array([float(f"{k * step:.12g}") for k in multiples])


def _as_strata(formula: Formula) -> Formula:
    if formula.survival is None or formula.offsets or formula.bars:
        raise FormulaError(
            "Survival curves take a formula such as 'Surv(time, died) ~ sex', or '~ 1' for "
            "everyone, without offsets or random effects."
        )
    return replace(formula, terms=(), strata=(*formula.factors, *formula.strata))


def _labels(source: Source) -> list[str]:
    labels = [""]
    for factor in source.model.response.strata:
        if len(labels) * len(factor.levels) > MOST_GROUPS:
            raise DataError(
                f"{factor.name} makes more than {MOST_GROUPS} curves. Group its values, as in "
                f"cut({factor.argument}, [50, 200])."
            )
        refuse_ids(factor, len(source.rows))
        if any(factor.unseen(source.values(k))[source.rows].any() for k in range(source.m)):
            raise DataError(
                f"Some imputed values of {factor.name} lie between its observed ones. Group them "
                "with cut()."
            )
        labels = [f"{label}, {factor.name}[{x}]" for label in labels for x in factor.levels]
    return [label.removeprefix(", ") or EVERYONE for label in labels]


def _curve(
    kind: type[KaplanMeier],
    source: Source,
    rows: IntArray,
    values: Values,
    times: FloatArray,
    origin: float,
) -> GroupCurve:
    stop, event, start = source.model.response.follow_up(values)
    if not len(rows):
        nobody = np.zeros(len(times), dtype=np.intp)
        return GroupCurve(ProductLimit(stop, np.ones(1), np.zeros(1)), -np.inf, nobody, nobody)
    model, slack = source.model, SAME_TIME * np.abs(times)
    weights = None if model.response.weights is None else model.response.weights[rows]
    clusters = None if model.clusters is None else model.clusters.codes[rows]
    entered: Any = len(rows)
    if start is not None:  # at the origin itself, count those about to be followed
        first = np.abs(times - origin) <= slack
        before = np.where(first, np.nextafter(times + slack, np.inf), times - slack)
        entered = np.searchsorted(np.sort(start), before)
    at_risk = entered - np.searchsorted(np.sort(stop), times - slack)
    events = np.searchsorted(np.sort(stop[event > 0]), times + slack, side="right")
    steps = kind._steps(model.response, values, weights, clusters)
    return GroupCurve(steps, stop.max(), at_risk, events)


def _describe(
    kind: type[KaplanMeier],
    source: Source,
    curves: dict[str, list[GroupCurve]],
    rows: IntArray,
    events: float,
) -> Summary:
    model, clusters = source.model, None
    if model.clusters is not None:
        clusters = int(np.count_nonzero(np.bincount(model.clusters.codes[rows])))
    if clusters == 1:
        raise DataError(f"{model.specification.cluster!r} has one cluster; remove cluster=.")
    fitted = ModelFitted(model.formula.text, "", len(rows), int(events), clusters)
    about = source.describe(kind._stated(model.response, fitted).adding(*model.sampling()))
    facts: list[Fact] = [
        *[SurvivalPooled(source.m, kind.quantity)] * (source.m > 1),
        IntervalScale(model.response.link.scale),
    ]
    if empty := [x for x, each in curves.items() if any(np.isinf(curve.end) for curve in each)]:
        facts.append(EmptyGroups(tuple(empty)))
    return about.adding(*facts)
