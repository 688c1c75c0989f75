"""Columns as imputation sees them: what is known about each cell, on a working scale."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from epimend.core.arrays import BoolArray, FloatArray, IntArray
from epimend.data.expression import Values
from epimend.data.scales import Scale
from epimend.imputation.error_model import Misreading, Noise
from epimend.stats.predictive import Bounds


@dataclass(frozen=True)
class Variable:
    name: str
    recorded: FloatArray  # (n,) standardised values, or level codes; NaN where there is none
    units: IntArray | None  # (n,) for each row, the first row that shares its one true value
    _: KW_ONLY
    noise: Noise | None = None  # only of a continuous variable
    censoring: Bounds | None = None  # likewise; (n,) each: the range of a reading past a limit
    misreading: Misreading | None = None  # only of a discrete one
    exists: BoolArray | None = None  # the rows where it may apply, if not all

    @cached_property
    def unknown(self) -> BoolArray:
        gaps = np.isnan(self.recorded)
        if self.noise is not None:
            gaps |= self.noise.variance() > 0
        return gaps if self.exists is None else gaps & self.exists

    @cached_property
    def rows(self) -> IntArray:
        """The rows to be drawn."""
        return np.flatnonzero(self.unknown)

    @cached_property
    def informed(self) -> BoolArray:
        """The rows in which something was observed, however imperfectly."""
        return ~np.isnan(self.recorded)

    @property
    def leading(self) -> BoolArray:
        """One row for each true value."""
        n = len(self.recorded)
        first = np.ones(n, dtype=bool) if self.units is None else self.units == np.arange(n)
        return first if self.exists is None else first & self.exists

    @property
    def uncertain_error(self) -> bool:
        """Whether a parameter of its error is an estimate, which must vary between imputations."""
        if self.noise is not None:
            return bool(np.isfinite(self.noise.df)) or self.noise.calibration is not None
        return self.misreading is not None and self.misreading.estimated

    @cached_property
    def latent(self) -> bool:
        """Whether some cells are neither known nor simply missing."""
        return bool((self.informed & self.unknown).any())

    @property
    def is_scale(self) -> bool:
        """Whether it goes with other variables by its value, rather than by its levels."""
        return True

    def describes(self, groups: IntArray) -> bool:
        """Whether it has just one true value in each of some groups, coded from zero."""
        if self.units is None:
            return False
        return bool(np.count_nonzero(self.units == np.arange(len(groups))) == groups.max() + 1)

    def decode(self, working: FloatArray) -> FloatArray:
        """Working values as the table encodes them."""
        raise NotImplementedError

    def encode(self, values: FloatArray) -> FloatArray:
        raise NotImplementedError

    def can_be(self, values: FloatArray) -> BoolArray:
        return np.isfinite(self.encode(values))

    def basis(self, values: Values) -> FloatArray:
        """Its columns as a predictor of others, (k, n)."""
        return self.columns(self.encode(values[self.name]))

    def columns(self, working: FloatArray) -> FloatArray:
        """The same, from working values."""
        return working[None]

    def take(self, rows: IntArray, units: IntArray | None) -> Self:
        exists = None if self.exists is None else self.exists[rows]
        return replace(self, recorded=self.recorded[rows], units=units, exists=exists)

    def subset(self, rows: IntArray) -> Self:
        """The variable in some rows, given in ascending order."""
        return self.take(rows, None if self.units is None else rows.searchsorted(self.units[rows]))


@dataclass(frozen=True)
class Continuous(Variable):
    scale: Scale
    centre: float
    spread: float
    bounds: tuple[float, float] = (-np.inf, np.inf)  # of true values
    count: bool = False

    @cached_property
    def censored(self) -> BoolArray:
        if self.censoring is None:
            return np.zeros(len(self.recorded), dtype=bool)
        return np.isfinite(self.censoring[0]) | np.isfinite(self.censoring[1])

    @cached_property
    def informed(self) -> BoolArray:
        return ~np.isnan(self.recorded) | self.censored

    def bounds_of(self, rows: IntArray) -> Bounds | None:
        """Where the true values lie. A noisy reading past a limit does not bound its true value."""
        if self.censoring is None and self.bounds == (-np.inf, np.inf):
            return None
        low, high = (np.full(len(rows), end) for end in self.bounds)
        if self.censoring is None:
            return low, high
        exact = True if self.noise is None else self.noise.variance()[rows] == 0
        low = np.where(exact, np.maximum(low, self.censoring[0][rows]), low)
        return low, np.where(exact, np.minimum(high, self.censoring[1][rows]), high)

    def evidence(
        self, variance: FloatArray, rows: IntArray, readings: FloatArray | None = None
    ) -> tuple[FloatArray, FloatArray]:
        """The readings of some unknown rows and their precisions, both zero where there is none."""
        recorded = (self.recorded if readings is None else readings)[rows]
        read = ~np.isnan(recorded)
        return np.where(read, recorded, 0), read / np.where(read, variance[rows], 1)

    def decode(self, working: FloatArray) -> FloatArray:
        return self.scale.backward(self.centre + self.spread * working)

    def encode(self, values: FloatArray) -> FloatArray:
        return (self.scale.forward(values) - self.centre) * (1 / self.spread)

    def take(self, rows: IntArray, units: IntArray | None) -> Self:
        return replace(
            super().take(rows, units),
            noise=self.noise and self.noise.subset(rows),
            censoring=self.censoring and (self.censoring[0][rows], self.censoring[1][rows]),
        )


@dataclass(frozen=True)
class Discrete(Variable):
    support: FloatArray  # the table's value for each level
    ordered: bool
    numeric: bool  # whether it predicts others by its value rather than by indicators

    @cached_property
    def informed(self) -> BoolArray:
        known = ~np.isnan(self.recorded)
        return known if self.misreading is None else known | (self.misreading.recorded >= 0)

    @property
    def is_scale(self) -> bool:
        return self.numeric or len(self.support) == 2

    def decode(self, working: FloatArray) -> FloatArray:
        return self.support[working.astype(np.intp)]

    def encode(self, values: FloatArray) -> FloatArray:
        return np.searchsorted(self.support, values).astype(np.float64)

    def can_be(self, values: FloatArray) -> BoolArray:
        return np.isin(values, self.support)

    def basis(self, values: Values) -> FloatArray:
        if self.numeric:
            return values[self.name][None]
        return (values[self.name] == self.support[1:, None]).astype(np.float64)

    def columns(self, working: FloatArray) -> FloatArray:
        return self.basis({self.name: self.decode(working)})

    def take(self, rows: IntArray, units: IntArray | None) -> Self:
        read = self.misreading
        misreading = read and replace(read, recorded=read.recorded[rows])
        return replace(super().take(rows, units), misreading=misreading)

    def subset(self, rows: IntArray) -> Self:
        """Only the levels seen in those rows stay possible."""
        part = super().subset(rows)
        if self.misreading is not None or not part.informed.any():
            return part
        seen = np.unique(part.recorded[part.informed])
        codes = np.where(part.informed, np.searchsorted(seen, part.recorded), np.nan)
        return replace(part, recorded=codes, support=self.decode(seen))
