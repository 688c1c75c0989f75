"""A design's matrix for one set of values, kept up to date as imputed values change."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from epimend.core.arrays import BoolArray, FloatArray
from epimend.data.design import Block, Design
from epimend.data.expression import Values
from epimend.data.factors import Categorical
from epimend.stats.grouped import FEWEST_SHARED, GroupedMatrix


class DesignMatrix:
    """Centred and scaled, so that units never matter to a fit.

    With ``grouping``, a factor of many levels makes ``X`` a :class:`GroupedMatrix`.
    """

    def __init__(self, design: Design, values: Values, n: int, grouping: bool = False) -> None:
        self.design = design
        self._grouped = _many_levels(design) if grouping else None
        dense = [block for block in design.blocks if block is not self._grouped]
        X = design.matrix(values, n, dense)
        self.indicator = is_indicator(X)
        self.centre = X.sum(axis=0) * (design.centred / n)
        self.centre[: design.intercept] = 0
        X -= self.centre
        spread = np.sqrt(np.einsum("ij,ij->j", X, X) / n)
        # A constant column must stay recognisably constant, not become its rounding error.
        self.spread = np.where(self.indicator, 1, np.maximum(spread, 1e-7 * np.abs(self.centre)))
        for columns, _ in design.smooths:  # free of units already, and their penalty assumes so
            self.spread[self._stored(columns)] = 1
        X /= self.spread
        self.X: Any = X
        if self._grouped is not None:
            self._add_groups(self._grouped, values)
        # Takes coefficients of X to coefficients in the user's units.
        self.unscale = np.diag(1 / self.spread)
        if design.intercept:
            self.unscale[0] -= self.centre / self.spread

    def _add_groups(self, block: Block, values: Values) -> None:
        factor, at = _levels_of(block), block.columns.start
        codes, levels = factor.codes(values), len(factor.levels)
        shares = np.bincount(codes, minlength=levels)[factor.shown] / len(codes)
        centre = shares * self.design.centred
        self.X = GroupedMatrix(self.X, codes, np.eye(levels)[:, factor.shown] - centre, at)
        self.centre = np.insert(self.centre, at, centre)
        self.spread = np.insert(self.spread, at, np.ones(len(centre)))
        self.indicator = np.insert(self.indicator, at, np.ones(len(centre), dtype=bool))

    def _stored(self, columns: slice) -> slice:
        """Where some columns lie among those that are stored in full."""
        if self._grouped is None or columns.start < self._grouped.columns.start:
            return columns
        return slice(columns.start - self._grouped.width, columns.stop - self._grouped.width)

    def refresh(self, values: Values, blocks: Sequence[Block]) -> None:
        for block in blocks:
            if self._grouped is not None and block.columns == self._grouped.columns:
                self.X = replace(self.X, codes=_levels_of(block).codes(values))
                continue
            columns, stored = block.columns, self.X if self._grouped is None else self.X.own
            target = stored.T[self._stored(columns)]
            np.subtract(block.basis(values), self.centre[columns, None], out=target)
            target *= 1 / self.spread[columns, None]

    def refreshed(self, values: Values, blocks: Sequence[Block]) -> Self:
        other = copy(self)
        other.X = self.X.copy(order="F")
        other.refresh(values, blocks)
        return other

    def rows_for(self, values: Values, n: int) -> FloatArray:
        """The matrix of other data, centred and scaled as this one is."""
        return (self.design.matrix(values, n) - self.centre) / self.spread


def is_indicator(X: FloatArray) -> BoolArray:
    """Which columns hold only zeros and ones."""
    return ((X == 0) | (X == 1)).all(axis=0)


def _many_levels(design: Design) -> Block | None:
    plain = [b for b in design.blocks if len(b.term) == 1 and isinstance(b.factors[0], Categorical)]
    wide = (b for b in plain if b.width >= FEWEST_SHARED and not b.conditional)
    return max(wide, key=lambda b: b.width, default=None)


def _levels_of(block: Block) -> Categorical:
    (factor,) = block.factors
    assert isinstance(factor, Categorical)
    return factor
