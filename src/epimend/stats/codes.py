"""Arithmetic on groups of rows, which are coded from zero."""

import numpy as np

from epimend.core.arrays import BoolArray, FloatArray, IntArray

FEWEST_REPEATS = 10  # of a pattern, before it is taken for a rule of the data


def compact(codes: IntArray) -> IntArray:
    """Renumber codes from zero without gaps."""
    return (np.cumsum(np.bincount(codes) > 0) - 1)[codes]


def rows_by_code(codes: IntArray, count: int) -> list[IntArray]:
    """The positions of each group's rows."""
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.cumsum(np.bincount(codes, minlength=count))[:-1])


def constant_by_group(values: FloatArray, codes: IntArray, count: int) -> FloatArray:
    """For each group, the one value that all its many rows have; else NaN."""
    example = np.zeros(count)
    example[codes] = values
    same = np.bincount(codes, values != example[codes], count) == 0
    return np.where(same & (np.bincount(codes, None, count) >= FEWEST_REPEATS), example, np.nan)


def sum_by(groups: IntArray | None, values: FloatArray) -> FloatArray:
    """Sum the rows of a matrix within groups."""
    if groups is None:
        return values
    return np.column_stack([np.bincount(groups, column) for column in values.T])


def bootstrap_weights(n: int, clusters: IntArray | None, rng: np.random.Generator) -> FloatArray:
    """Rubin's (1981) Bayesian bootstrap of rows, or of whole clusters."""
    if clusters is None:
        return rng.standard_exponential(n)
    return rng.standard_exponential(clusters.max() + 1)[clusters]


def share_explained(values: FloatArray, by: FloatArray) -> float:
    """Of the variance of the ranks of ``values``, by the tenths of another column; less chance."""
    seen = ~np.isnan(values + by)
    if seen.sum() < 20:
        return 0.0
    ranks = np.sort(values[seen]).searchsorted(values[seen]).astype(float)
    groups = compact(np.sort(by[seen]).searchsorted(by[seen]) * 10 // len(ranks))
    between = np.bincount(groups, ranks - ranks.mean()) ** 2 @ (1 / np.bincount(groups))
    return float(between / max(ranks.var(), 1) - groups.max()) / len(ranks)


def mean_of_mates(values: FloatArray, seen: BoolArray, clusters: IntArray) -> FloatArray | None:
    """The best linear prediction of each row's cluster effect from the other rows seen there.

    None where rows of a cluster are no more alike than any others.
    """
    deviations = np.where(seen, values - values[seen].mean(), 0)
    sums, counts = np.bincount(clusters, deviations), np.bincount(clusters, seen)
    squares, pairs = deviations @ deviations, counts @ (counts - 1)
    shared = (sums @ sums - squares) / max(pairs, 1)  # the mean product over pairs of mates
    if not shared > 1e-9 * squares / seen.sum():
        return None
    ratio = max(squares / seen.sum() / shared - 1, 0.01)  # variance within to between clusters
    return (sums[clusters] - deviations) / (counts[clusters] - seen + ratio)
