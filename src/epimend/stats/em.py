"""The multivariate normal model with missing and mismeasured cells: EM, and draws of the cells.

Honaker and King (2010); Blackwell, Honaker and King (2017). Rows carry a leading 1, so the
model is one matrix of second moments, and its inverse gives every conditional distribution.
The E step is linear in a row. A large group of rows with the same unknown cells and error
variances can therefore be replaced by the square root of its cross-products.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from epimend.core.arrays import FloatArray, IntArray
from epimend.stats.em_kernels import condition, iterate, precision_of
from epimend.stats.linalg import gram

TOLERANCE = 1e-4
MOST_ITERATIONS = 3_000

Variances = Mapping[int, FloatArray]  # by column: each row's error variance, 0 if exact


@dataclass(frozen=True)
class Moments:
    second: FloatArray  # (p, p); its first row holds 1 and the means
    change: FloatArray  # (p, p) in the last iteration

    @property
    def converged(self) -> bool:
        return bool(np.abs(self.change).max() < TOLERANCE)

    @property
    def mean(self) -> FloatArray:
        return self.second[0]

    @property
    def cov(self) -> FloatArray:
        return self.second - np.outer(self.mean, self.mean)

    @cached_property
    def precision(self) -> FloatArray:
        """The inverse of ``second``; past its first row and column, that of the covariance."""
        return precision_of(self.second)


class IncompleteNormal:
    """``data`` is (p, n): ones, then columns of size about one with NaN for missing cells."""

    def __init__(self, data: FloatArray, variances: Variances) -> None:
        self.data = data
        p, n = data.shape
        missing = np.isnan(data)
        self.observed = n - missing.sum(axis=1)
        order, starts = _group(missing, self.observed < n, variances)
        sizes = np.diff(starts)
        large = sizes > 64 + 4 * p
        if large.any() and not large.all():  # put the large groups first
            order = order[np.argsort(np.repeat(~large, sizes), kind="stable")]
            sizes = np.concatenate([sizes[large], sizes[~large]])
            starts = np.concatenate([[0], np.cumsum(sizes)])
        self.order, self.starts, self.large = order, starts, int(large.sum())
        self.rows = np.where(missing, 0.0, data).T[order]
        self.leaders = order[starts[:-1]]
        absent = missing.T[self.leaders]
        unknown = absent.copy()
        for column, variance in variances.items():
            unknown[:, column] |= variance[self.leaders] > 0
        self.cell_groups, self.cells = (np.ascontiguousarray(x) for x in np.nonzero(unknown))
        self.cell_starts = np.concatenate([[0], np.cumsum(unknown.sum(axis=1))])
        self.measured = ~absent[unknown]
        self.unknown_count = int(sizes @ np.diff(self.cell_starts))
        sizes[: self.large] = p
        self.reduced_starts = np.concatenate([[0], np.cumsum(sizes)])
        self.known = np.repeat(~unknown, sizes, axis=0)

    def independent(self) -> FloatArray:
        """Second moments with the observed means and variances, and no correlation."""
        mean = self.rows.sum(axis=0) / self.observed
        second = np.outer(mean, mean)
        np.fill_diagonal(second, np.einsum("ij,ij->j", self.rows, self.rows) / self.observed)
        return second

    def fit(
        self, start: FloatArray, variances: Variances, weights: FloatArray | None, ridge: float = 0
    ) -> Moments:
        """Run EM. A ``ridge`` adds that many rows with the same variances and no correlation."""
        n = len(self.rows)
        rows = self._reduced(np.ones(n) if weights is None else weights[self.order])
        second, change = start.copy(), np.empty_like(start)
        # Stop well within a standard error of the maximum, or the bootstrap would lose spread.
        distance = min(10 * TOLERANCE, 0.02 / np.sqrt(n))
        iterate(
            rows, self.reduced_starts, self.cells, self.cell_starts, self._precisions(variances),
            gram(rows * self.known), ridge / (n + ridge), TOLERANCE, distance, MOST_ITERATIONS,
            second, change,
        )  # fmt: skip
        return Moments(second, change)

    def draw(
        self, moments: Moments, variances: Variances, spread: FloatArray, rng: np.random.Generator
    ) -> FloatArray:
        """The data with each row's unknown cells drawn jointly; ``spread`` scales their noise."""
        completed = self.data.copy()
        condition(
            self.rows, self.starts, self.cells, self.cell_starts, self._precisions(variances),
            moments.precision, rng.standard_normal(self.unknown_count), spread, self.order,
            completed,
        )  # fmt: skip
        return completed

    def _precisions(self, variances: Variances) -> FloatArray:
        precisions = np.zeros(len(self.cells))
        for column, variance in variances.items():
            chosen = self.measured & (self.cells == column)
            precisions[chosen] = 1 / variance[self.leaders[self.cell_groups[chosen]]]
        return precisions

    def _reduced(self, weights: FloatArray) -> FloatArray:
        """Fewer rows with the same weighted cross-products in every group."""
        parts = []
        for begin, end in zip(self.starts[: self.large], self.starts[1:], strict=False):
            values, vectors, _ = lapack.dsyevd(gram(self.rows[begin:end], weights[begin:end]))
            parts.append((vectors * np.sqrt(np.maximum(values, 0))).T)
        rest = self.starts[self.large]
        return np.concatenate([*parts, self.rows[rest:] * np.sqrt(weights[rest:, None])])


def _group(
    missing: np.ndarray, gaps: np.ndarray, variances: Variances
) -> tuple[IntArray, IntArray]:
    """Sort rows by their missing cells and error variances; give the order and the groups."""
    n = missing.shape[1]
    key, size = np.zeros(n, dtype=np.intp), 1
    parts = [(missing[column], 2) for column in np.flatnonzero(gaps)]
    for variance in variances.values():
        if variance.min() < variance.max():
            distinct, codes = np.unique(variance, return_inverse=True)
            parts.append((codes, len(distinct)))
    for codes, count in parts:
        if size * count >= 2**62:
            key, size = np.unique(key, return_inverse=True)[1], n
        key, size = key * count + codes, size * count
    order = np.argsort(key.astype(np.uint16) if size <= 2**16 else key, kind="stable")
    key = key[order]
    return order, np.concatenate([[0], np.flatnonzero(key[1:] != key[:-1]) + 1, [n]])
