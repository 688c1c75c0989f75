"""Loops over many small groups, each with a few random effects."""

import numpy as np

from epimend.core.arrays import FloatArray, IntArray
from epimend.core.compiled import compiled


@compiled(fast=True)
def cross_by_group(
    left: FloatArray, right: FloatArray, weights: FloatArray, codes: IntArray, count: int
) -> FloatArray:
    """(count, a, b) weighted sums of the products of (a, n) and (b, n) columns."""
    sums = np.zeros((count, len(left), len(right)))
    for i in range(len(codes)):
        k = codes[i]
        for a in range(len(left)):
            weighted = weights[i] * left[a, i]
            for b in range(len(right)):
                sums[k, a, b] += weighted * right[b, i]
    return sums


@compiled(fast=True)
def to_rows(Z: FloatArray, effects: FloatArray, codes: IntArray) -> FloatArray:
    """(b, n) from (q, n) columns and each group's (q, b) coefficients."""
    found = np.empty((effects.shape[2], len(codes)))
    for i in range(len(codes)):
        k = codes[i]
        for b in range(effects.shape[2]):
            total = 0.0
            for a in range(len(Z)):
                total += Z[a, i] * effects[k, a, b]
            found[b, i] = total
    return found


@compiled(fast=True)
def conditional_roots(information: FloatArray) -> FloatArray:
    """For each group, the lower triangle R with R'R = inverse(identity + information)."""
    count, q, _ = information.shape
    roots, factor = np.zeros((count, q, q)), np.zeros((q, q))
    for k in range(count):
        for a in range(q):
            for b in range(a + 1):
                rest = information[k, a, b] + (a == b)
                for c in range(b):
                    rest -= factor[a, c] * factor[b, c]
                factor[a, b] = rest * roots[k, b, b] if b < a else np.sqrt(max(rest, 1.0))
            roots[k, a, a] = 1 / factor[a, a]
            for b in range(a):
                rest = 0.0
                for c in range(b, a):
                    rest -= factor[a, c] * roots[k, c, b]
                roots[k, a, b] = rest * roots[k, a, a]
    return roots
