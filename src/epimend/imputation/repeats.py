"""Rows that belong together, such as a person's visits, and the random effects they share."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial import legendre

from epimend.core.arrays import BoolArray, FloatArray, IntArray, Rows
from epimend.data.design import Design
from epimend.data.expression import Values
from epimend.imputation.variables import Variable
from epimend.stats.codes import FEWEST_REPEATS, compact
from epimend.stats.linalg import cholesky, dependence, gram

MOST_VISITS = 8  # that each get a variance, and a covariance with every other
MOST_EFFECTS = 5  # over time, where visits are more or irregular
GROUPS_PER_EFFECT, GROUPS_PER_COURSE = 15, 40


@dataclass(frozen=True)
class Repeats:
    name: str  # of the column that groups the rows
    codes: IntArray
    time: str | None = None
    times: FloatArray | None = None
    slopes: Design | None = None  # terms whose effect on the outcome differs between groups
    matched: bool = False  # the groups are the strata of the analysis
    others: tuple["Repeats", ...] = ()  # further factors with random intercepts, the widest first

    @property
    def names(self) -> str:
        return " and ".join(each.name for each in (self, *self.others))

    @property
    def other_codes(self) -> tuple[tuple[IntArray, int], ...]:
        return tuple((each.codes, each.count) for each in self.others)

    def described_by(self, variable: Variable) -> "Repeats | None":
        """The factor for each of whose groups the variable has one true value, if any."""
        for each in (self, *self.others):
            if variable.describes(each.codes) and (each.codes[variable.units] == each.codes).all():
                return each
        return None

    def around(self, inner: "Repeats") -> "Repeats | None":
        """Those other factors within whose groups the inner one's are nested, if any."""
        wider = [
            each
            for each in self.others
            if each is not inner
            and len(np.unique(inner.codes * each.count + each.codes)) == inner.count
        ]
        return replace(wider[-1], others=tuple(wider[:-1])) if wider else None

    @property
    def count(self) -> int:
        return int(self.codes.max()) + 1

    @property
    def recur(self) -> bool:
        return self.recur_in(slice(None))

    def recur_in(self, rows: BoolArray | slice) -> bool:
        """Whether enough of some rows have mates among them to show how alike mates are."""
        sizes = np.bincount(self.codes[rows])
        groups = np.count_nonzero(sizes)
        return bool(groups > 1 and sizes.sum() - groups >= FEWEST_REPEATS)

    def subset(self, rows: IntArray) -> "Repeats":
        times = None if self.times is None else self.times[rows]
        others = tuple(each.subset(rows) for each in self.others)
        return replace(self, codes=compact(self.codes[rows]), times=times, others=others)

    def varies(self, columns: FloatArray) -> tuple[bool, bool]:
        """Whether (k, n) columns differ within some group, and whether their means do between."""
        columns = np.nan_to_num(columns, posinf=0, neginf=0)
        means = group_means(columns, self.codes)
        least = 1e-9 * np.ptp(columns, axis=1)
        within = np.abs(columns - means).max(axis=1) > least
        return bool(within.any()), bool((np.ptp(means, axis=1) > least).any())

    @property
    def visits(self) -> int:
        """How many times everyone shares, if each can have its own variance; else zero."""
        distinct = 0 if self.times is None else len(np.unique(self.times))
        return distinct if distinct <= min(MOST_VISITS, self._affordable) else 0

    @property
    def _affordable(self) -> int:
        return 2 + self.count // GROUPS_PER_EFFECT

    def trend(self) -> FloatArray:
        """(k, n) a line in time and then ever finer curves, which span all of a few visits."""
        if self.times is None or not np.ptp(self.times):
            return np.empty((0, len(self.codes)))
        distinct, places, counts = np.unique(self.times, return_inverse=True, return_counts=True)
        rows = int(np.quantile(np.bincount(self.codes), 0.9))
        effects = self.visits or min(MOST_EFFECTS, self._affordable, max(rows, 2))
        rank = (np.cumsum(counts) - counts / 2) / len(places)
        curves = legendre.legvander(2 * rank - 1, len(distinct[: effects + 1])).T
        line = (distinct - distinct.mean()) / distinct.std()
        # A curve may repeat the line, so there is one to spare.
        every = np.vstack([curves[0], line, curves[2:], curves[1]])[:, places]
        return every[dependence(gram(every.T), 1e-6).kept][1:effects]


class Courses:
    """How a group's values of a column may bear on another's: by their mean, and where rows have
    times by their slope too, on both its level and its slope."""

    def __init__(self, repeats: Repeats, columns: int) -> None:
        self.codes, self.name = repeats.codes, repeats.name
        ones, sizes = np.ones(len(self.codes)), np.bincount(self.codes)
        self.weights = (ones / sizes[self.codes])[None]  # (summaries, n)
        self.effects = ones[None]  # likewise: what each summary multiplies
        times = repeats.times
        if times is not None and np.ptp(times) and repeats.count >= GROUPS_PER_COURSE * columns:
            line = (times - times.mean()) / times.std()
            own = line - group_means(line[None], self.codes)[0]
            # One more unit of spread keeps the slope of a short stay from being wild.
            slope = own / (np.bincount(self.codes, own**2) + own.var() + 1e-12)[self.codes]
            self.weights, self.effects = np.vstack([self.weights, slope]), np.vstack([ones, line])

    def summaries(self, columns: FloatArray, rows: Rows = slice(None)) -> FloatArray:
        """(summaries * k, groups) from (k, rows) columns that are zero in other rows."""
        codes, count = self.codes[rows], self.codes.max() + 1
        every = (weights * column for weights in self.weights[:, rows] for column in columns)
        return np.array([np.bincount(codes, each, count) for each in every])

    def __call__(self, columns: FloatArray) -> FloatArray:
        """(effects * summaries * k, n)"""
        own = self.summaries(columns).take(self.codes, axis=1)
        return (self.effects[:, None] * own).reshape(-1, len(self.codes))


def group_means(columns: FloatArray, codes: IntArray) -> FloatArray:
    """Each row's group's means of (k, n) columns."""
    sums = np.array([np.bincount(codes, column) for column in columns])
    return (sums / np.maximum(np.bincount(codes), 1)).take(codes, axis=1)


class RandomTerms:
    """The columns that have random effects: ones, any ``slopes``, and then the trend in time."""

    def __init__(self, trend: FloatArray, slopes: Design | None, values: Values) -> None:
        self.trend, self.slopes = trend, slopes
        raw = self._raw(values)
        seen = raw[:, np.isfinite(raw).all(axis=0)]
        seen = seen if seen.shape[1] else np.nan_to_num(raw)
        centring = np.eye(len(raw))
        centring[1:, 0] = -seen[1:].mean(axis=1)
        cross = gram((centring @ seen).T) / seen.shape[1]
        kept = dependence(cross, 1e-6, cross.diagonal() + 1e-12 * centring[:, 0] ** 2).kept
        # Takes the raw columns to uncorrelated ones of unit size.
        self.transform = np.linalg.solve(cholesky(cross[np.ix_(kept, kept)]), centring[kept])

    def _raw(self, values: Values) -> FloatArray:
        n = self.trend.shape[1]
        own = np.ones((1, n)) if self.slopes is None else self.slopes.matrix(values, n).T
        return np.vstack([own, self.trend])

    def __call__(self, values: Values) -> FloatArray:
        """(q, n)"""
        return self.transform @ self._raw(values)
