"""Rows in groups, as the sampler of a mixed model sees them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from epimend.core.arrays import FloatArray, IntArray
from epimend.stats.group_kernels import cross_by_group, to_rows


@dataclass(frozen=True)
class Layout:
    """Rows in groups. The first column of ``Z`` is ones, and all have a mean square near one."""

    codes: IntArray  # (n,)
    count: int
    Z: FloatArray  # (q, n)
    weights: FloatArray | None = None  # (n,) sampling weights
    robust: bool = False  # the fixed effects are drawn from their sandwich covariance
    present: FloatArray | None = None  # (n,) zero in rows that are only to be predicted
    others: tuple[tuple[IntArray, int], ...] = ()  # codes and counts of further random intercepts

    def take(self, rows: IntArray | slice) -> "Layout":
        weights, present = (None if x is None else x[rows] for x in (self.weights, self.present))
        Z = np.ascontiguousarray(self.Z[:, rows])
        others = tuple((codes[rows], count) for codes, count in self.others)
        return replace(
            self, codes=self.codes[rows], Z=Z, weights=weights, present=present, others=others
        )

    @cached_property
    def beside(self) -> list["Layout"]:
        """The same rows by each of the other factors."""
        return [replace(self, codes=x, count=k, Z=self.Z[:1], others=()) for x, k in self.others]

    def parents_in(self, outer: "Layout") -> IntArray | None:
        """The outer group of each of these, if they are nested."""
        parents = np.zeros(self.count, dtype=np.intp)
        parents[self.codes] = outer.codes
        return parents if (parents[self.codes] == outer.codes).all() else None

    @cached_property
    def sizes(self) -> IntArray:
        return np.bincount(self.codes, minlength=self.count)

    def means(self, values: FloatArray) -> FloatArray:
        return np.bincount(self.codes, values, self.count) / np.maximum(self.sizes, 1)

    @cached_property
    def worth(self) -> FloatArray:
        """Of each group, summing to their effective number; zero without rows."""
        own = 1.0 * (self.sizes > 0) if self.weights is None else self.means(self.weights)
        own = own if self.present is None else own * (self.means(self.present) > 0)
        return own * own.sum() / (own @ own)

    @cached_property
    def shares(self) -> FloatArray:
        """Of each row within its group, averaging one."""
        present = np.ones(len(self.codes)) if self.present is None else self.present
        if self.weights is None:
            return present
        typical = self.means(self.weights)[self.codes]
        return present * np.divide(
            self.weights, typical, out=np.ones(len(typical)), where=typical > 0
        )

    @cached_property
    def counted(self) -> FloatArray:
        return self.shares * self.worth[self.codes]

    def cross(self, columns: FloatArray, weights: FloatArray) -> FloatArray:
        """(K, q, k) sums of Z times (k, n) columns."""
        columns = np.ascontiguousarray(columns)
        return cross_by_group(self.Z, columns, weights * self.shares, self.codes, self.count)

    def totals(self, values: FloatArray) -> FloatArray:
        """(K, q) sums of Z times the values."""
        return cross_by_group(self.Z, values[None], self.shares, self.codes, self.count)[:, :, 0]

    def spread(self, effects: FloatArray) -> FloatArray:
        """What (K, q) effects add to each row."""
        return to_rows(self.Z, np.ascontiguousarray(effects[:, :, None]), self.codes)[0]
