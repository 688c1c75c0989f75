"""The information of standard random intercepts for several factors: I + L Z'WZ L.

The factor with most groups is eliminated first, as its block is diagonal. What is left falls into
sets of groups that share rows: many small ones if factors are nested, one large one if crossed.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from epimend.core.arrays import FloatArray, IntArray
from epimend.core.compiled import compiled
from epimend.core.errors import DataError

MOST_LINKED = 5000


@dataclass(frozen=True)
class Factors:
    """Effects are numbered through the largest factor, and then through the rest, set by set."""

    index: IntArray  # (F, n) each row's effect of each factor, the largest first
    factor: IntArray  # of each effect
    count: int  # of the first factor's groups
    sets: tuple[tuple[int, int], ...]  # how many there are of each size
    line: IntArray  # for each of the rest, where its row begins among the sets' flattened squares
    column: IntArray  # and its place within its set
    links: sparse.csr_array  # from the first factor's groups to the rest
    link: IntArray  # (F - 1, n) each row's entries of ``links``

    @classmethod
    def of(cls, codes: list[IntArray]) -> Self:
        counts = [int(each.max()) + 1 for each in codes]
        index = np.array(codes) + np.cumsum([0, *counts[:-1]])[:, None]
        count, total = counts[0], sum(counts)
        ends = np.tile(index[0], len(codes) - 1), index[1:].ravel()
        graph = sparse.coo_array((np.ones(len(ends[0])), ends), shape=(total, total))
        labels = connected_components(graph, directed=False)[1][count:]
        sizes = np.bincount(labels)[labels]
        if sizes.max() > MOST_LINKED:
            raise DataError(
                f"Crossed factors may have {MOST_LINKED:,} groups beside those of the largest, "
                f"not {sizes.max():,}. If one lies within another, write (1 | outer/inner)."
            )
        order = np.lexsort((labels, sizes))
        rest, sizes, labels = np.argsort(order)[index[1:] - count], sizes[order], labels[order]
        firsts = np.flatnonzero(np.diff(labels, prepend=-1))
        column = np.arange(len(sizes)) - np.repeat(firsts, sizes[firsts])
        keys, link = np.unique(index[0] * len(sizes) + rest, return_inverse=True)
        links = sparse.csr_array((np.ones(len(keys)), np.divmod(keys, len(sizes))))
        factor = np.repeat(np.arange(len(codes)), counts)
        widths, many = np.unique(sizes[firsts], return_counts=True)
        return cls(
            np.vstack([index[0], rest + count]), np.append(factor[:count], factor[count:][order]),
            count, tuple(zip(many, widths, strict=True)), np.cumsum(sizes) - sizes, column, links,
            link.reshape(rest.shape),
        )  # fmt: skip

    @cached_property
    def indicators(self) -> sparse.csr_array:
        """Z, (n, effects)."""
        size, n = self.index.shape
        return sparse.csr_array((np.ones(size * n), self.index.T.ravel(), size * np.arange(n + 1)))

    @cached_property
    def pairs(self) -> IntArray:
        """(F - 1, F - 1, n) where each row's pairs of effects lie among the squares."""
        rest = self.index[1:] - self.count
        return self.line[rest][:, None] + self.column[rest]

    def squares(self, flat: FloatArray) -> list[FloatArray]:
        parts = np.split(flat, np.cumsum([many * width**2 for many, width in self.sets])[:-1])
        return [x.reshape(-1, w, w) for x, (_, w) in zip(parts, self.sets, strict=True)]


class FactorSystem:
    """Factorised at one set of row weights, and one SD for each factor."""

    def __init__(self, factors: Factors, weights: FloatArray, sd: FloatArray) -> None:
        self.factors, self.sd = factors, sd
        links, count = factors.links, factors.count
        self.pivots = 1 + sd[0] ** 2 * np.bincount(factors.index[0], weights, count)
        shared = np.bincount(factors.link.ravel(), np.outer(sd[0] * sd[1:], weights).ravel())
        absorbed = shared / np.repeat(self.pivots, np.diff(links.indptr))
        self.absorbed = sparse.csr_array((absorbed, links.indices, links.indptr), links.shape)
        products = np.multiply.outer(np.outer(sd[1:], sd[1:]), weights).ravel()
        size = sum(many * width**2 for many, width in factors.sets)
        self.flat = np.bincount(factors.pairs.ravel(), products, size).astype(float)
        self.flat[factors.line + factors.column] += 1
        self._structure = links.indptr, links.indices, factors.line, factors.column
        _eliminate(*self._structure, shared, absorbed, self.flat)
        self.log_determinant = float(np.log(self.pivots).sum())
        self.inverses = factors.squares(self.flat)
        for square in self.inverses:
            self.log_determinant += 2 * np.log(np.linalg.cholesky(square).diagonal(0, 1, 2)).sum()
            square[:] = np.linalg.inv(square)

    def solve(self, right: FloatArray) -> FloatArray:
        """For one vector or several columns."""
        columns = right.reshape(len(right), -1)
        first, rest = columns[: self.factors.count], columns[self.factors.count :]
        rest, at = rest - self.absorbed.T @ first, 0
        for inverse in self.inverses:
            part = slice(at, at := at + inverse.shape[0] * inverse.shape[1])
            stacked = rest[part].reshape(*inverse.shape[:2], -1)
            rest[part] = (inverse @ stacked).reshape(-1, rest.shape[1])
        first = first / self.pivots[:, None] - self.absorbed @ rest
        return np.vstack([first, rest]).reshape(right.shape)

    def with_rows(self) -> FloatArray:
        """(F, n) the conditional covariance of each row's standard effects with their sum there."""
        factors, sd, absorbed = self.factors, self.sd, self.absorbed
        shared, own = np.zeros(absorbed.nnz), 1 / self.pivots
        _substitute(*self._structure, absorbed.data, self.flat, shared, own)
        shared = shared[factors.link]
        rest = sd[0] * shared + np.einsum("abn,b->an", self.flat[factors.pairs], sd[1:])
        return np.vstack([sd[0] * own[factors.index[0]] + sd[1:] @ shared, rest])


@compiled(fast=True)
def _eliminate(
    starts: IntArray,
    linked: IntArray,
    line: IntArray,
    column: IntArray,
    shared: FloatArray,
    absorbed: FloatArray,
    flat: FloatArray,
) -> None:
    for k in range(len(starts) - 1):
        own = slice(starts[k], starts[k + 1])
        places, weights = column[linked[own]].astype(np.uintp), absorbed[own]
        for a in range(starts[k], starts[k + 1]):
            row, weight = flat[line[linked[a]] :], shared[a]
            for b in range(len(places)):
                row[places[b]] -= weight * weights[b]


@compiled(fast=True)
def _substitute(
    starts: IntArray,
    linked: IntArray,
    line: IntArray,
    column: IntArray,
    absorbed: FloatArray,
    inverse: FloatArray,
    shared: FloatArray,
    own: FloatArray,
) -> None:
    """The inverse's entries at the links, and on the first factor's diagonal."""
    for k in range(len(starts) - 1):
        for a in range(starts[k], starts[k + 1]):
            for b in range(starts[k], starts[k + 1]):
                shared[a] -= inverse[line[linked[a]] + column[linked[b]]] * absorbed[b]
            own[k] -= shared[a] * absorbed[a]
