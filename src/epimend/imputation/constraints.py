"""An expression whose value is known in some rows, which imputed cells must then agree with."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from epimend.core.arrays import BoolArray, FloatArray, IntArray
from epimend.data.column import Column
from epimend.data.expression import COMPARISONS, Expression, Values
from epimend.stats.predictive import nearest

NEWTON_STEPS, MOST_CANDIDATES = 25, 100
PRECISION = 2e-6  # of a value, as single precision and six digits keep it


def unit_of(column: Column) -> float:
    """The power of ten to which its values were rounded, or zero."""
    values = column.support[:: len(column.support) // 500 + 1]
    for unit in 10.0 ** -np.arange(7):
        error = np.abs(values / unit - np.rint(values / unit)) * unit
        if (error <= np.minimum(2e-7 * np.abs(values), 1e-2 * unit)).all():
            return float(unit)
    return 0.0


def rounded(values: FloatArray, unit: float) -> FloatArray:
    return np.round(values, round(-np.log10(unit))) if unit else values


def has_test(expression: Expression) -> bool:
    return any(node.calls(*COMPARISONS) for node in expression.walk())


def slopes_of(expression: Expression, values: Values, sizes: dict[str, float]) -> FloatArray:
    """(rows, sources) by central differences, with steps that suit each source's size."""

    def slope(name: str, step: float) -> FloatArray:
        low, high = (expression.evaluate({**values, name: values[name] + x}) for x in (-step, step))
        return np.nan_to_num((high - low) / (2 * step), posinf=0, neginf=0)

    smooth = not has_test(expression)  # a test has no slope, though it jumps
    with np.errstate(all="ignore"):
        return np.array([slope(name, 1e-6 * size) * smooth for name, size in sizes.items()]).T


def spreads(sources: list[Column]) -> dict[str, float]:
    return {column.name: float(column.observed.std()) or 1.0 for column in sources}


@dataclass(frozen=True)
class Constraint:
    expression: Expression  # bound to the table
    target: FloatArray  # (n,) NaN where it may be anything
    tolerance: float
    sources: tuple[Column, ...]
    # Of a question's condition: the rows that left it open, where some of them answered anyway.
    unsettled: BoolArray | None = None

    def subset(self, rows: IntArray) -> "Constraint":
        sources = tuple(replace(x, values=x.values[rows]) for x in self.sources)
        unsettled = None if self.unsettled is None else self.unsettled[rows]
        return replace(self, target=self.target[rows], sources=sources, unsettled=unsettled)

    @cached_property
    def open(self) -> BoolArray:
        """(n, sources) the gaps that it bears on."""
        return np.array([x.missing for x in self.sources]).T & ~np.isnan(self.target)[:, None]

    @cached_property
    def rows(self) -> IntArray:
        return np.flatnonzero(self.open.any(axis=1))

    def _met(self, cells: FloatArray, rows: IntArray) -> tuple[BoolArray, FloatArray]:
        """Whether (..., rows, sources) cells agree with it, and by how much they fall short."""
        target = self.target[rows]
        with np.errstate(all="ignore"):
            short = target - self.expression.evaluate(self._named(cells))
        return np.abs(short) <= self.tolerance + 1e-9 * np.abs(target), short

    def _named(self, cells: FloatArray) -> dict[str, FloatArray]:
        return {x.name: cells[..., k] for k, x in enumerate(self.sources)}

    @property
    def is_test(self) -> bool:
        """Whether it bears on some cell, and leaves that room to be drawn from."""
        bears = len(self.rows) or self.unsettled is not None
        return bool(bears) and has_test(self.expression)

    def chance_of_a_blank(
        self, values: Values, strata: IntArray | None, rng: np.random.Generator
    ) -> FloatArray:
        """(n,) where the condition holds: a draw, from how many of the open rows did answer.

        The more did, the likelier it is that the rest were not asked.
        """
        if (rows := self.unsettled) is None:
            return np.ones(len(self.target))
        strata = np.zeros(len(rows), dtype=np.intp) if strata is None else strata
        blank = np.isnan(self.target)
        asked = rows & blank & (self.expression.evaluate(values) != 0)
        silent, answered = (np.bincount(strata, x) + 0.5 for x in (asked, rows & ~blank))
        return np.where(rows, np.take(rng.beta(silent, answered), strata), 1.0)

    def chance(
        self, values: Values, name: str, rows: IntArray, own: FloatArray, blanks: FloatArray
    ) -> FloatArray:
        """Of what was recorded in some rows, if one source had these values there."""
        at = {x.name: own if x.name == name else values[x.name][rows] for x in self.sources}
        met = self._met(np.array(list(at.values())).T, rows)[0]
        free = np.where(self.expression.evaluate(at) != 0, blanks[rows], 1)
        return np.where(np.isnan(self.target[rows]), free, met)

    def deduced(self) -> list[Column]:
        """The sources, with each gap filled that it leaves one value for."""
        rows = np.flatnonzero(self.open.sum(axis=1) == 1)
        if not len(rows):
            return []
        free, cells = self.open[rows], np.array([x.values[rows] for x in self.sources]).T
        ends = np.array([x.support[[0, -1]] for x in self.sources]).T
        low, high = (self._moved(np.where(free, end, cells), rows, None) for end in ends)
        alike = np.abs(high - low) <= 0.05 * np.array(list(spreads(list(self.sources)).values()))
        sure = free & (alike.all(axis=1) & self._met(low, rows)[0])[:, None]
        found = []
        for k, column in enumerate(self.sources):
            values = column.values.copy()
            values[rows[sure[:, k]]] = low[sure[:, k], k]
            found.append(replace(column, values=values))
        return found

    def mended(self, values: Values, rng: np.random.Generator | None) -> dict[str, FloatArray]:
        """Each source's cells in ``rows``, with imputed ones moved as little as will meet it."""
        cells = np.array([values[x.name][self.rows] for x in self.sources]).T
        wrong = ~self._met(cells, self.rows)[0]
        if wrong.any():
            cells[wrong] = self._moved(cells[wrong], self.rows[wrong], rng)
        return self._named(cells)

    def _moved(
        self, cells: FloatArray, rows: IntArray, rng: np.random.Generator | None
    ) -> FloatArray:
        free, discrete = self.open[rows], np.array([x.discrete for x in self.sources])
        exact = self._projected(cells, rows, free)
        if (free & discrete).any():
            for k in np.flatnonzero(discrete).tolist():
                exact[:, k] = nearest(self.sources[k].support, exact[:, k])
            exact = self._projected(exact, rows, free & ~discrete)
        tidy = np.array([rounded(*each) for each in zip(exact.T, self._units, strict=True)]).T
        cells = np.where(free & ~discrete, tidy, exact)
        order = range(len(self.sources)) if rng is None else rng.permutation(len(self.sources))
        for k in map(int, order):
            if len(own := np.flatnonzero(free[:, k] & ~self._met(cells, rows)[0])):
                cells[own, k] = self._best(k, cells[own], rows[own], rng)
        # Rounding gives way to the relation.
        better = ~self._met(cells, rows)[0] & self._met(exact, rows)[0]
        return np.where(better[:, None], exact, cells)

    @cached_property
    def _units(self) -> list[float]:
        return list(map(unit_of, self.sources))

    def _projected(self, cells: FloatArray, rows: IntArray, free: BoolArray) -> FloatArray:
        """Shared out by the sources' covariance, which for normal ones and a sum is exactly a draw
        given that sum."""
        sizes = spreads(list(self.sources))
        unit = np.array(list(sizes.values()))
        every = np.array([x.values - x.observed.mean() for x in self.sources]) / unit[:, None]
        every = np.nan_to_num(every)
        precision = np.linalg.inv(every @ every.T / every.shape[1] + 0.01 * np.eye(len(unit)))
        both = free[:, :, None] & free[:, None]
        covariance = np.linalg.inv(np.where(both, precision, np.eye(len(unit)))) * both
        covariance *= np.outer(unit, unit)
        positive = np.array([x.support[0] >= 0 for x in self.sources])
        for _ in range(NEWTON_STEPS):
            short, slopes = (
                self._met(cells, rows)[1],
                slopes_of(self.expression, self._named(cells), sizes),
            )
            along = np.einsum("rab,rb->ra", covariance, slopes)
            reach = np.einsum("ra,ra->r", along, slopes)
            step = along * np.divide(short, reach, out=0 * reach, where=reach > 0)[:, None]
            moved = cells + np.nan_to_num(step, posinf=0, neginf=0)
            moved = np.where(positive & free, np.maximum(moved, np.abs(cells) / 4), moved)
            if (np.abs(moved - cells) < 1e-12 * unit).all():
                break
            cells = moved
        return cells.copy()

    def _best(
        self, k: int, cells: FloatArray, rows: IntArray, rng: np.random.Generator | None
    ) -> FloatArray:
        """Of one source's usual values: any that meets it, as often as it is seen, or without
        ``rng`` the nearest. Failing those, the one that comes closest."""
        column = self.sources[k]
        usual, counts = np.unique(column.observed, return_counts=True)
        if len(usual) > MOST_CANDIDATES:
            usual = np.quantile(column.observed, np.linspace(0, 1, MOST_CANDIDATES), method="lower")
            counts = np.ones(MOST_CANDIDATES, dtype=np.intp)
        tried = np.repeat(cells[None], len(usual) + 1, axis=0)
        tried[1:, :, k] = usual[:, None]
        met, short = self._met(tried, rows)
        cost = np.abs(tried[..., k] - cells[:, k])
        if rng is not None:
            cost = rng.standard_exponential(cost.shape) / np.append(1, counts)[:, None]
        chosen = np.where(met, cost, np.inf).argmin(axis=0)
        chosen = np.where(
            met.any(axis=0), chosen, np.nan_to_num(np.abs(short), nan=np.inf).argmin(0)
        )
        return tried[chosen, np.arange(len(cells)), k]
