"""Small dense linear algebra, straight on LAPACK: inner loops cannot afford the wrappers."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy.linalg import lapack

from epimend.core.arrays import BoolArray, FloatArray
from epimend.stats.grouped import GroupedMatrix

# A column is dependent when the others leave less than this share of its variance.
DEPENDENT = 1e-11


def cholesky(matrix: FloatArray) -> FloatArray:
    """Lower factor of a positive semi-definite matrix, nudged off singularity if need be."""
    root, failed = lapack.dpotrf(matrix, lower=1)
    nudge = 1e-14
    while failed and nudge < 1:
        diagonal = np.abs(matrix.diagonal())
        ridge = nudge * np.maximum(diagonal, 1e-8 * diagonal.max() + 1e-200)
        root, failed = lapack.dpotrf(matrix + np.diag(ridge), lower=1)
        nudge *= 100
    return np.full_like(matrix, np.nan) if failed else root


def solve(root: FloatArray, right: FloatArray) -> FloatArray:
    """``inverse(root @ root.T) @ right``."""
    return lapack.dpotrs(root, right, lower=1)[0]


def inverse(root: FloatArray) -> FloatArray:
    """``inverse(root @ root.T)``."""
    half = lapack.dtrtri(root, lower=1)[0]
    return half.T @ half


def noise_with_precision(root: FloatArray, rng: np.random.Generator) -> FloatArray:
    """A draw from N(0, inverse(root @ root.T))."""
    return lapack.dtrtrs(root, rng.standard_normal(len(root)), lower=1, trans=1)[0]


def gram(X: FloatArray | GroupedMatrix, weights: FloatArray | None = None) -> FloatArray:
    """X'WX for non-negative weights."""
    if isinstance(X, GroupedMatrix):
        return X.gram(weights)
    if weights is None:
        return X.T @ X
    # The weighted copy is made in pieces that stay in the processor's cache.
    step = max(2**16 // max(X.shape[1], 1), 2048)
    if len(X) > step:
        pieces = (gram(X[k : k + step], weights[k : k + step]) for k in range(0, len(X), step))
        return reduce(np.add, pieces)
    X = X * np.sqrt(weights)[:, None]
    return X.T @ X


def quadratic(X: FloatArray | GroupedMatrix, matrix: FloatArray) -> FloatArray:
    """The diagonal of ``X @ matrix @ X.T``, for a symmetric matrix."""
    if isinstance(X, GroupedMatrix):
        return X.quadratic(matrix)
    return np.einsum("ij,ij->i", X @ matrix, X)


@dataclass(frozen=True)
class Dependence:
    kept: BoolArray  # (p,) the first columns that span the rest
    relations: FloatArray  # (p, dropped) each a combination of columns that is zero


def dependence(
    cross: FloatArray, tolerance: float = DEPENDENT, size: FloatArray | None = None
) -> Dependence:
    """Find the columns that earlier ones determine, from their cross-products.

    What is left of each column is judged against ``size``, by default its own sum of squares.
    """
    p = len(cross)
    floor = tolerance * (cross.diagonal() if size is None else size)
    kept = np.ones(p, dtype=bool)
    root, failed = lapack.dpotrf(cross, lower=1)
    if not failed and (root.diagonal() ** 2 > floor).all():
        return Dependence(kept, np.empty((p, 0)))
    root = np.zeros((p, p))
    for j in range(p):
        rest = cross[j:, j] - root[j:, :j] @ root[j, :j]
        kept[j] = rest[0] > floor[j]
        if kept[j]:
            root[j:, j] = rest / np.sqrt(rest[0])
    relations = np.eye(p)[:, ~kept]
    if kept.any() and not kept.all():
        relations[kept] = -solve(root[np.ix_(kept, kept)], cross[np.ix_(kept, ~kept)])
    return Dependence(kept, relations)
