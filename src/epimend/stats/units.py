"""The units that were sampled independently: clusters, perhaps within a survey's strata."""

from dataclasses import dataclass

import numpy as np

from epimend.core.arrays import FloatArray, IntArray, Rows
from epimend.stats.codes import compact


@dataclass(frozen=True)
class Units:
    codes: IntArray  # (n,) each row's unit
    strata: IntArray | None = None  # (units,) each unit's stratum

    @classmethod
    def nested(cls, codes: IntArray, strata: IntArray) -> "Units":
        """From each row's unit and stratum."""
        of_unit = np.zeros(codes.max() + 1, dtype=np.intp)
        of_unit[codes] = strata
        return cls(codes, of_unit)

    @property
    def count(self) -> int:
        return int(self.codes.max()) + 1 if self.strata is None else len(self.strata)

    def domain(self, rows: Rows) -> "Units":
        """Some rows. A survey keeps the units that have none, since they might have had some."""
        return self.alone(rows) if self.strata is None else Units(self.codes[rows], self.strata)

    def alone(self, rows: Rows) -> "Units":
        """Some rows as a study of their own."""
        codes = self.codes[rows]
        if self.strata is None:
            return Units(compact(codes))
        return Units.nested(compact(codes), compact(self.strata[codes]))

    @property
    def occupied(self) -> tuple[int, int]:
        """How many units have rows, and how many strata."""
        used = np.flatnonzero(np.bincount(self.codes))
        if self.strata is None:
            return len(used), 1
        return len(used), int(np.count_nonzero(np.bincount(self.strata[used])))

    @property
    def df(self) -> int:
        units, strata = self.occupied
        return units - strata

    @property
    def lonely(self) -> int:
        """How many strata have one unit."""
        return 0 if self.strata is None else int((np.bincount(self.strata) == 1).sum())

    def totals(self, values: FloatArray) -> FloatArray:
        """(units, k) from (n, k)."""
        count = self.count
        return np.column_stack([np.bincount(self.codes, column, count) for column in values.T])

    def deviations(self, values: FloatArray) -> FloatArray:
        """Rows whose cross-product estimates the variance of the sum of some scores.

        Units count as drawn with replacement. One that is alone in its stratum is compared with
        zero, the mean of all scores, which overstates its variance.
        """
        totals = self.totals(values)
        if self.strata is None:
            return totals
        sizes = np.bincount(self.strata)[self.strata, None]
        means = Units(self.strata).totals(totals)[self.strata] / sizes
        return (totals - means * (sizes > 1)) * np.sqrt(sizes / np.maximum(sizes - 1, 1))


def by_unit(units: Units | None, values: FloatArray) -> FloatArray:
    """Their deviations; without units, each row is one."""
    return values if units is None else units.deviations(values)
