"""A mixed model's rows, standardised and laid out for arithmetic on all groups at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from scipy.linalg import lapack

from epimend.core.arrays import BoolArray, FloatArray, IntArray
from epimend.core.errors import DataError, listing
from epimend.stats.covariance_search import Blocks
from epimend.stats.linalg import cholesky, dependence

# In log-likelihood: fits end within about 1e-4 standard errors of the maximum.
TOLERANCE = 1e-8
# Shares of a sum of squares below these are rounding error.
NO_VARIATION_IN_GROUP = 1e-12
NO_VARIATION_LEFT = 1e-8


@dataclass(frozen=True)
class Tiles:
    """Rows cut into T tiles of L rows, each from one group and padded with zeros.

    Batched matrix products over tiles then suit a few large groups and many small ones alike.
    """

    codes: IntArray  # (K,) the groups that have rows
    group: IntArray  # (T,) each tile's position in ``codes``
    first: IntArray  # (K,) each group's first tile
    source: IntArray  # (T, L) row numbers
    real: BoolArray  # (T, L) false for padding

    @classmethod
    def of(cls, groups: IntArray) -> "Tiles":
        counts = np.bincount(groups)
        codes = np.flatnonzero(counts)
        sizes = counts[codes]
        even = sizes.max() <= 1.25 * sizes.mean()
        length = int(sizes.max() if even else max(sizes.mean() // 4, 2))
        n_tiles = -(-sizes // length)
        first = np.cumsum(n_tiles) - n_tiles
        places = np.arange(len(groups)) + np.repeat(first * length - sizes.cumsum() + sizes, sizes)
        source = np.full((n_tiles.sum(), length), -1)
        # NumPy sorts 16-bit keys in linear time.
        keys = groups.astype(np.uint16) if len(counts) <= 2**16 else groups
        source.ravel()[places] = np.argsort(keys, kind="stable")
        return cls(codes, np.repeat(np.arange(len(codes)), n_tiles), first, source, source >= 0)

    def lay(self, values: FloatArray) -> FloatArray:
        """(..., n) to (..., T, L)."""
        laid = np.ascontiguousarray(values, dtype=float).take(self.source, axis=-1)
        laid *= self.real
        return laid

    def total(self, by_tile: FloatArray) -> FloatArray:
        """(T, ...) to (K, ...)."""
        if len(self.group) == len(self.first):
            return by_tile
        return np.add.reduceat(by_tile, self.first, axis=0)

    def cross(self, left: FloatArray, right: FloatArray) -> FloatArray:
        """Each group's cross-products: (a, T, L) and (b, T, L) give (K, a, b)."""
        return self.total(left.transpose(1, 0, 2) @ right.transpose(1, 2, 0))

    def combine(self, coefs: FloatArray, columns: FloatArray) -> FloatArray:
        """Apply each group's (K, a) coefficients to its rows of (a, T, L) columns."""
        return (coefs[self.group, None, :] @ columns.transpose(1, 0, 2))[:, 0]


def mix(weights: FloatArray, columns: FloatArray) -> FloatArray:
    """Linear combinations, (..., a), of (a, T, L) columns."""
    flat = weights @ columns.reshape(len(columns), -1)
    return flat.reshape(*weights.shape[:-1], *columns.shape[1:])


def products(left: FloatArray, right: FloatArray) -> FloatArray:
    """Cross-products over all rows: (a, T, L) and (b, T, L) give (a, b)."""
    return left.reshape(len(left), -1) @ right.reshape(len(right), -1).T


def roots(zz: FloatArray) -> tuple[FloatArray, FloatArray]:
    """R with R'R = Z'Z for each group, and the matrix that takes Z'v to R's coordinates."""
    values, vectors = np.linalg.eigh(zz)
    varied = values > NO_VARIATION_IN_GROUP * values[:, -1:]
    lengths = np.sqrt(np.where(varied, values, 1.0))[:, :, None]
    directions = varied[:, :, None] * vectors.mT
    return directions * lengths, directions / lengths


@dataclass(frozen=True)
class MixedDesign:
    """X, and each block of Z, have orthogonal columns of mean square one."""

    tiles: Tiles
    n: int
    X: FloatArray  # (p, T, L)
    Z: FloatArray  # (q, T, L)
    to_coef: FloatArray  # (p, p) from coefficients here to the caller's
    to_effects: FloatArray  # (q, q) likewise for random effects
    penalty: FloatArray  # (p, p) in these coordinates
    blocks: Blocks
    estimable: BoolArray  # (q,)
    between_df: FloatArray  # (p,) see ``_containment``

    @classmethod
    def of(
        cls,
        X: FloatArray,
        Z: FloatArray,
        tiles: Tiles,
        blocks: Sequence[Sequence[int]],
        penalty: FloatArray,
        terms: Sequence[str],
    ) -> "MixedDesign":
        n, q = Z.shape
        cross = X.T @ X
        to_coef = _orthonormaliser((cross + penalty) / n, terms)
        z_size = np.sqrt(np.einsum("ij,ij->j", Z, Z) / n)
        z_size[z_size == 0] = 1
        x, z = tiles.lay(to_coef.T @ X.T), tiles.lay(Z.T / z_size[:, None])
        zz = tiles.cross(z, z)
        to_unit_columns = np.sqrt(cross.diagonal() / n)[:, None] * to_coef
        estimable, df = _containment(products(x, x), tiles.cross(z, x), zz, n, to_unit_columns)

        free = Blocks.of(q, [[k for k in block if estimable[k]] for block in blocks])
        rotation, pooled = np.eye(q), zz.sum(axis=0) / n
        for block in free.members:
            square = block[:, None], block
            names = [f"random effect {k + 1}" for k in block]
            rotation[square] = _orthonormaliser(pooled[square], names)
        z, to_effects = mix(rotation.T, z), rotation / z_size[:, None]
        penalty = to_coef.T @ penalty @ to_coef
        return cls(tiles, n, x, z, to_coef, to_effects, penalty, free, estimable, df)


def _orthonormaliser(cross: FloatArray, names: Sequence[str]) -> FloatArray:
    """Upper triangular U with U' cross U = I."""
    kept = dependence(cross).kept
    if not kept.all():
        raise DataError(
            f"Cannot estimate {listing(compress(names, ~kept))}: the other "
            "terms already determine it. Leave it, or one of those terms, out of the model."
        )
    return lapack.dtrtri(cholesky(cross), lower=1)[0].T


def _containment(
    xx: FloatArray, zx: FloatArray, zz: FloatArray, n: int, to_unit_columns: FloatArray
) -> tuple[BoolArray, FloatArray]:
    """Which variances the groups can estimate, and each coefficient's between-group df.

    A coefficient that would be inestimable if a random effect were fixed in every group is
    learnt only by comparing groups. Its df are the groups that show the effect, less the
    coefficients learnt from it. Other coefficients get infinite df.
    """
    squares = zz.diagonal(axis1=1, axis2=2)
    shown = squares > 0
    each = (zx / np.sqrt(np.where(shown, squares, 1.0))[:, :, None]).transpose(1, 0, 2)
    jointly = (roots(zz)[1] @ zx).reshape(-1, len(xx))
    left = np.concatenate([xx - each.mT @ each, [xx - jointly.T @ jointly, xx]])
    values, vectors = np.linalg.eigh(left / n)
    absorbed = values < NO_VARIATION_LEFT
    loadings = np.abs(to_unit_columns @ vectors)
    involved = (loadings > 1e-6 * loadings.max(axis=1, keepdims=True)) & absorbed[:, None, :]
    involved, counts = involved.any(axis=2), absorbed.sum(axis=1)
    # The last count is of columns that are dependent to begin with, which a penalty permits.
    spare = shown.sum(axis=0) - (counts[:-2] - counts[-1])
    estimable = spare > 0
    df = np.where(involved[:-2] & estimable[:, None], spare[:, None], np.inf).min(axis=0)
    only_jointly = involved[-2] & ~involved[:-2].any(axis=0)
    if only_jointly.any() and estimable.any():
        df[only_jointly] = np.minimum(spare, shown.sum(axis=0) - 1)[estimable].min()
    return estimable, df


@dataclass(frozen=True)
class Solution:
    """A fit in a design's coordinates, for the groups that have rows."""

    coef: FloatArray
    cov: FloatArray
    between: FloatArray
    residual_variance: float
    modes: FloatArray
    conditional: FloatArray
    loglik: float
    df: FloatArray  # of the caller's coefficients
    singular: bool
    moves: FloatArray  # (r, q, q) independent errors of ``between``
    marginal: FloatArray  # (K, q, q) the inverse covariance of each group's own estimate
    residual_moves: FloatArray | None = None  # (r,) those of the log residual variance
    nodes: int = 1  # of quadrature, along each axis
    roughness: float = 0.0


def roughness(weights: FloatArray, leverage: FloatArray, groups: int) -> float:
    """An index of the error in Laplace's approximation, on the scale of standard errors.

    From the next term of its expansion (Shun and McCullagh 1995), which holds each row's weight
    and the square of the conditional variance of its linear predictor.
    """
    return float(np.vdot(weights * leverage, leverage) / (4 * np.sqrt(groups)))


def df_without_reml(design: MixedDesign) -> FloatArray:
    """One less than the between-group df, which offsets maximum likelihood's low variances."""
    return np.maximum(design.between_df - 1, 1)


def normal_modes(
    zz: FloatArray, ze: FloatArray, between: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Conditional means and covariances, from Z'Z / σ² and Z'(y - Xβ) / σ² by group."""
    conditional = between @ np.linalg.inv(np.eye(len(between)) + zz @ between)
    return (conditional @ ze[:, :, None])[:, :, 0], conditional
