"""The predictors' columns in one chain, kept up to date as its values are redrawn."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from epimend.core.arrays import FloatArray, IntArray, Rows
from epimend.data.design_matrix import is_indicator
from epimend.data.expression import Values
from epimend.imputation.predictors import Predictor


class PredictorMatrix:
    """Ones, then every predictor's centred and scaled columns, as the rows of ``Z``."""

    def __init__(self, predictors: Iterable[Predictor], values: Values, n: int) -> None:
        predictors = list(predictors)
        parts = [np.ones((1, n)), *(predictor.compute(values) for predictor in predictors)]
        ends = np.cumsum([len(part) for part in parts]).tolist()
        self.places = dict(zip(predictors, (slice(*pair) for pair in pairwise(ends)), strict=True))
        self.readers = defaultdict(list)  # by variable
        for predictor in predictors:
            for name in predictor.variables:
                self.readers[name].append(predictor)
        self.Z = Z = np.concatenate(parts)
        del parts
        self.indicator = is_indicator(Z.T)
        varies = Z.min(axis=1) < Z.max(axis=1)
        self.centre = Z.sum(axis=1) / n
        self.centre[0] = 0
        Z -= self.centre[:, None]
        spread = np.sqrt(np.einsum("ij,ij->i", Z, Z) / n)
        self.spread = np.where(self.indicator | ~varies, 1, spread)
        Z /= self.spread[:, None]

    def refresh(self, values: Values, name: str, rows: Rows, working: FloatArray) -> None:
        """After one variable took new ``working`` values in some rows."""
        for predictor in self.readers[name]:
            columns = self.places[predictor]
            if predictor.own is not None:
                for at, column in enumerate(predictor.own.columns(working), columns.start):
                    self.Z[at][rows] = (column - self.centre[at]) * (1 / self.spread[at])
                continue
            target = self.Z[columns]
            np.subtract(predictor.compute(values), self.centre[columns, None], out=target)
            target *= 1 / self.spread[columns, None]

    def gathered(self, columns: IntArray, rows: Rows) -> FloatArray:
        """``Z[columns][:, rows].T``, without the copy in between."""
        if isinstance(rows, slice):
            return self.Z.take(columns, axis=0).T
        part, rows = np.empty((len(columns), len(rows))), rows.astype(np.intp, copy=False)
        breaks = (columns[1:] != columns[:-1] + 1).nonzero()[0] + 1
        for begin, end in pairwise([0, *breaks.tolist(), len(columns)]):
            run = self.Z[columns[begin] : columns[end - 1] + 1]
            run.take(rows, axis=1, out=part[begin:end], mode="clip")  # other modes make a buffer
        return part.T

    def columns_of(self, chosen: Iterable[Predictor]) -> IntArray:
        """The ones, and then the columns of those predictors."""
        places = map(self.places.__getitem__, chosen)
        return np.array([0, *(k for place in places for k in range(place.start, place.stop))])
