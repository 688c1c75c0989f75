"""Shrunken curves and products of variables, which any regression in imputation may gain."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from epimend.core.arrays import FloatArray, IntArray, Rows
from epimend.stats.flexible.features import Features, curves, indicators
from epimend.stats.flexible.shrinkage import Misfit, rough_evidence, squared_scores, worthwhile

MOST_LEVELS = 12  # of a category that may enter products or the variance
MOST_EXTRAS, SHORTLIST = 12, 10
WIDEST_PRODUCT, HIGHEST_ORDER = 24, 6

Read = Callable[[str, Rows], FloatArray]  # a variable's values or level codes in some rows


@dataclass(frozen=True, eq=False)
class Margin:
    """A variable, and the functions of it that extras are made of."""

    name: str
    features: Features

    def at(self, read: Read, rows: Rows, count: int | None = None) -> FloatArray:
        return self.features(read(self.name, rows), count)

    @property
    def bends(self) -> bool:
        return bool(self.features.orders[-1] > 1)


def margin_of(name: str, values: FloatArray, ordered: bool) -> Margin | None:
    if not np.ptp(values) > 1e-8 or not (ordered or values.max() < MOST_LEVELS):
        return None
    return Margin(name, curves(values) if ordered else indicators(values))


@dataclass(frozen=True)
class Extra:
    """The features of one margin, or the plainer products of the features of two."""

    margins: tuple[Margin, ...]
    sd: float = 1.0

    @cached_property
    def picks(self) -> IntArray:
        """(margins, columns): which feature of each margin makes each column."""
        if len(self.margins) == 1:
            return np.arange(len(self.margins[0].features.orders))[None]
        orders = np.outer(*(margin.features.orders for margin in self.margins))
        plainest = np.argsort(orders, axis=None, kind="stable")[:WIDEST_PRODUCT]
        kept = plainest[orders.ravel()[plainest] <= HIGHEST_ORDER]
        return np.array(np.unravel_index(kept, orders.shape))

    @property
    def names(self) -> list[str]:
        return [margin.name for margin in self.margins]


@dataclass(frozen=True)
class Extras:
    """Their columns are scaled so that each coefficient has a standard normal prior."""

    terms: tuple[Extra, ...] = ()

    @cached_property
    def places(self) -> list[slice]:
        ends = np.cumsum([0, *(term.picks.shape[1] for term in self.terms)]).tolist()
        return list(map(slice, ends, ends[1:]))

    @property
    def width(self) -> int:
        return self.places[-1].stop if self.terms else 0

    @property
    def variables(self) -> set[str]:
        return {name for term in self.terms for name in term.names}

    def columns(self, read: Read, rows: Rows, n: int) -> FloatArray:
        """(width, n), for ``n`` rows."""
        found, columns = {}, np.empty((self.width, n))
        for term, place in zip(self.terms, self.places, strict=True):
            columns[place] = term.sd
            for margin, picks in zip(term.margins, term.picks, strict=True):
                if margin not in found:
                    found[margin] = margin.at(read, rows)
                for column, pick in zip(columns[place], picks, strict=True):
                    column *= found[margin][pick]
        return columns

    def along(
        self, name: str, coef: FloatArray, read: Read, rows: Rows, n: int
    ) -> Callable[[FloatArray], FloatArray] | None:
        """What its terms add to a linear predictor, given one variable's working values.

        ``coef`` is (width,), or (width, n) where it differs between the rows.
        """
        own, slopes = None, np.zeros((0, n))
        for term, place in zip(self.terms, self.places, strict=True):
            if name not in term.names:
                continue
            side = term.names.index(name)
            if own is None:
                own = term.margins[side].features
                slopes = np.zeros((len(own.orders), n))
            other = term.margins[1 - side].at(read, rows) if len(term.margins) > 1 else None
            for each, picks in zip(term.sd * coef[place], term.picks.T, strict=True):
                slopes[picks[side]] += each if other is None else each * other[picks[1 - side]]
        return own and (lambda working: np.einsum("jn,jn->n", own(working), slopes))

    def grown(
        self,
        margins: Sequence[Margin],
        of_mean: bool,
        misfit: Misfit,
        X: FloatArray,
        read: Read,
        rows: IntArray,
        lift: Callable[[FloatArray], FloatArray] | None = None,
    ) -> "Extras":
        """With those that the fit to some rows calls for. A mean has its straight terms already."""
        alone = [(margin,) for margin in margins if margin.bends or not of_mean]
        pairs = list(combinations(margins, 2))
        # Each kind is about as likely as not to hold one that matters, however many it offers.
        hurdles: dict[tuple[Margin, ...], float] = {
            each: np.log(len(kind)) + 0.5 for kind in (alone, pairs) if kind for each in kind
        }
        for term in self.terms:
            del hurdles[term.margins]
        if len(hurdles) > SHORTLIST:
            rough = _rough_evidence(margins, of_mean, misfit.take(slice(len(rows))), read, rows)
            # Random effects hide most of the rough evidence for a term that describes groups.
            hopeful = (each for each in hurdles if lift or rough[each] > hurdles[each] - 3)
            best = sorted(hopeful, key=lambda each: hurdles[each] - rough[each])[:SHORTLIST]
            hurdles = {each: hurdles[each] for each in best}
        if not hurdles or len(self.terms) >= MOST_EXTRAS:
            return self
        offered = Extras(tuple(map(Extra, hurdles)))
        columns = offered.columns(read, rows, len(X))
        if lift is not None:
            columns, X = lift(columns), lift(np.asarray(X).T).T
        groups = [columns[place] for place in offered.places]
        chosen = worthwhile(misfit, X, groups, list(hurdles.values()))
        new = (replace(offered.terms[k], sd=np.sqrt(variance)) for k, variance in chosen.items())
        return Extras((*self.terms, *new)[:MOST_EXTRAS]) if chosen else self


def _rough_evidence(
    margins: Sequence[Margin], of_mean: bool, misfit: Misfit, read: Read, rows: IntArray
) -> dict[tuple[Margin, ...], float]:
    """From each one's plainest columns, taken as independent of all others."""
    parts = [x.at(read, rows, 4 if x.bends else None) for x in margins]
    df, ones = misfit.worth * len(misfit.scores), np.ones((1, len(rows)))
    rough: dict[tuple[Margin, ...], float] = {}
    for margin, part in zip(margins, parts, strict=True):
        squares = squared_scores(misfit, part[of_mean and margin.bends :], ones).cumsum()
        rough[margin,] = rough_evidence(squares, np.full(len(squares), df).cumsum()).max()
    leading = [part[:1] if x.bends else part for x, part in zip(margins, parts, strict=True)]
    counts, every = np.array(list(map(len, leading))), np.concatenate(leading)
    starts = counts.cumsum() - counts
    squares = squared_scores(misfit, every, every)
    squares = np.add.reduceat(np.add.reduceat(squares, starts), starts, axis=1)
    evidence = rough_evidence(squares, df * np.outer(counts, counts))
    return rough | {
        (margins[i], margins[j]): evidence[i, j] for i, j in combinations(range(len(margins)), 2)
    }
