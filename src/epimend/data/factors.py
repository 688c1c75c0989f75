"""The factors of model terms, with their levels, cut points and knots frozen from the data."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from epimend.core.arrays import BoolArray, FloatArray, IntArray
from epimend.data.expression import Expression, Values
from epimend.data.splines import natural_basis


@dataclass(frozen=True)
class Factor(ABC):
    name: str
    argument: Expression  # bound to the table

    @property
    @abstractmethod
    def labels(self) -> list[str]: ...

    @abstractmethod
    def basis(self, values: Values) -> FloatArray:
        """Its columns, transposed: (len(labels), n)."""

    def times(self, values: Values, coef: FloatArray) -> FloatArray:
        return coef @ self.basis(values)

    def unseen(self, values: Values) -> BoolArray:
        """Which rows of new data have a level that the factor lacks."""
        return np.zeros(len(self.argument.evaluate(values)), dtype=bool)


@dataclass(frozen=True)
class Numeric(Factor):
    @property
    def labels(self) -> list[str]:
        return [self.name]

    def basis(self, values: Values) -> FloatArray:
        return self.argument.evaluate(values)[None]

    def times(self, values: Values, coef: FloatArray) -> FloatArray:
        return coef[0] * self.argument.evaluate(values)


@dataclass(frozen=True)
class Categorical(Factor):
    """Indicators of levels; those in ``references`` get no column."""

    levels: tuple[str, ...]
    references: tuple[int, ...]

    @abstractmethod
    def codes(self, values: Values) -> IntArray: ...

    @property
    def shown(self) -> IntArray:
        return np.delete(np.arange(len(self.levels)), self.references)

    @property
    def labels(self) -> list[str]:
        return [f"{self.name}[{self.levels[level]}]" for level in self.shown]

    def basis(self, values: Values) -> FloatArray:
        return (self.codes(values) == self.shown[:, None]).astype(np.float64)


@dataclass(frozen=True)
class Distinct(Categorical):
    support: FloatArray

    def codes(self, values: Values) -> IntArray:
        return np.searchsorted(self.support, self.argument.evaluate(values))

    def basis(self, values: Values) -> FloatArray:
        return (self.argument.evaluate(values) == self.support[self.shown, None]).astype(np.float64)

    def unseen(self, values: Values) -> BoolArray:
        return ~np.isin(self.argument.evaluate(values), self.support)


@dataclass(frozen=True)
class Binned(Categorical):
    breaks: FloatArray
    right: bool

    def codes(self, values: Values) -> IntArray:
        side: Any = "left" if self.right else "right"
        return np.searchsorted(self.breaks, self.argument.evaluate(values), side)


@dataclass(frozen=True)
class BinnedByGroup(Categorical):
    group: Distinct
    breaks: FloatArray  # (groups, levels - 1)

    def codes(self, values: Values) -> IntArray:
        limits = self.breaks[self.group.codes(values)]
        return (self.argument.evaluate(values)[:, None] > limits).sum(axis=1)

    def unseen(self, values: Values) -> BoolArray:
        return self.group.unseen(values)


@dataclass(frozen=True)
class Nested(Categorical):
    """Levels of a column within those of another, each of which has its own reference."""

    inner: Distinct
    outer: Distinct
    pairs: IntArray

    def codes(self, values: Values) -> IntArray:
        return np.searchsorted(self.pairs, pair_codes(self.inner, self.outer, values))

    def unseen(self, values: Values) -> BoolArray:
        inner = self.inner.unseen(values) & ~np.isnan(self.argument.evaluate(values))
        pairs = pair_codes(self.inner, self.outer, values)
        return inner | self.outer.unseen(values) | ~np.isin(pairs, self.pairs)


@dataclass(frozen=True)
class Spline(Factor):
    polynomials: Any  # a vector-valued scipy.interpolate.PPoly

    @property
    def labels(self) -> list[str]:
        return [f"{self.name}[{k + 1}]" for k in range(self.polynomials.c.shape[2])]

    def basis(self, values: Values) -> FloatArray:
        return self.polynomials(self.argument.evaluate(values)).T

    def times(self, values: Values, coef: FloatArray) -> FloatArray:
        pieces = self.polynomials
        return pieces.construct_fast(pieces.c @ coef, pieces.x)(self.argument.evaluate(values))


@dataclass(frozen=True)
class PenalisedSpline(Spline):
    df: float
    strength: float | None  # of the penalty, where the formula fixes it
    quantiles: FloatArray  # of the observed argument, evenly spaced from least to greatest

    @property
    def spread(self) -> FloatArray:
        """The covariance of its columns over the data."""
        return np.cov(self.polynomials(self.quantiles).T)

    def unpenalised(self) -> Spline:
        """The natural spline that is about as flexible."""
        shares = np.linspace(0, 1, int(np.ceil(self.df)) + 1)
        knots = np.unique(np.quantile(self.quantiles, shares))
        name = "ns" + self.name.removeprefix("pspline")
        return Spline(name, self.argument, natural_basis(knots[1:-1], knots[[0, -1]]))


def pair_codes(inner: Distinct, outer: Distinct, values: Values) -> IntArray:
    # A missing inner value sorts last, and so makes a level of its own.
    return outer.codes(values) * (len(inner.levels) + 1) + inner.codes(values)
